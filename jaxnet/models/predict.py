"""A model's answers for new rows, in the user's own units and labels."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.core.network import forward
from jaxnet.engine.ensemble import outputs
from jaxnet.models import columns
from jaxnet.models.model import Members, Model

_CHUNK = 16384  # rows at a time, so that memory does not grow with the members


def predict(model: Model, x: Any) -> np.ndarray:
    """Return a prediction for each row of x, shaped like the y that `fit` was given.

    x is a DataFrame or a dict of columns, matched by name, or an array with the training
    table's columns in order. A classifier returns the most probable labels. A MATLAB network
    with delays takes a row for each time step, and gives what `sim` does.
    """
    _require_model(model)
    if model.memory is not None and model.memory.variance is None:  # not from `fit_narx`
        from jaxnet.models.delayed import simulate  # series models import this module

        return simulate(model, model.memory, x)
    require_static(model)
    decoding = model.decoding
    if decoding.classes is not None:
        values = decoding.classes[probabilities(model, x).argmax(axis=1)][:, None]
    else:
        values = evaluate(model, read(model, x))
    return values[:, 0] if decoding.vector else values


def probabilities(model: Model, x: Any) -> np.ndarray:
    """Return (rows, classes), with the classes in the order of `model.decoding.classes`."""
    require_static(model)
    if model.decoding.classes is None:
        raise ValueError(
            "this model predicts numbers, not classes; "
            'use `interval`, or fit with task="classification"'
        )
    return all_classes(evaluate(model, read(model, x)))


def out_of_range(model: Model, x: Any) -> np.ndarray:
    """Flag each row that has an input outside its training range, or a gap where none was seen."""
    _require_model(model)
    if not model.encoding.columns:
        return np.zeros(len(x), bool)
    codes = columns.read(model.encoding.columns, x, model.encoding.named)
    low, high = np.transpose([(column.low, column.high) for column in model.encoding.columns])
    return np.any((codes < low) | (codes > high) | strange_gaps(model, codes), axis=1)


def strange_gaps(model: Model, codes: np.ndarray) -> np.ndarray:
    """Which cells are gaps in a column that the model uses, and that had none in training."""
    return np.isnan(codes) & [not (c.gaps or c.note) for c in model.encoding.columns]


def function(model: Model) -> Callable[[Any], jax.Array]:
    """Return the model as a pure JAX function, for `jit`, `grad` and `vmap`.

    It maps (columns,) or (rows, columns) to (outputs,) or (rows, outputs), in the user's units.
    Give a category as its index among the column's `levels`, and a date as days since 1970.
    A classifier's outputs are probabilities. It computes in the caller's precision.
    """
    require_static(model)

    def apply(x: Any) -> jax.Array:
        x = jnp.asarray(x, float)
        if x.ndim not in (1, 2) or x.shape[-1] != len(model.encoding.columns):
            raise ValueError(f"x must have {len(model.encoding.columns)} columns, not {x.shape}")
        features = model.encoding.apply(jnp.atleast_2d(x))
        each = jax.vmap(forward, (None, 0, None))
        mean = sum(
            jnp.tensordot(m.shares, each(m.net, m.params, features), 1) for m in model.committee
        )
        values = model.decoding.apply(mean)
        values = values if model.decoding.classes is None else all_classes(values)
        return values if x.ndim == 2 else values[0]

    return apply


def read(model: Model, x: Any) -> np.ndarray:
    """The codes of x, for a model without memory."""
    require_static(model)
    return columns.read(model.encoding.columns, x, model.encoding.named)


def evaluate(model: Model, codes: np.ndarray) -> np.ndarray:
    """The decoded mean of the committee, (rows, outputs)."""

    def on_chunk(codes: np.ndarray) -> np.ndarray:
        return model.decoding.apply(mean_output(model.committee, model.encoding.apply(codes)))

    return in_chunks(on_chunk, codes)


def mean_output(committee: Sequence[Members], features: np.ndarray) -> np.ndarray:
    """The weighted mean of the networks' outputs, in their own units."""
    parts = (
        np.einsum("m,mrk->rk", m.shares, outputs(m.net, m.params, features)) for m in committee
    )
    return sum(parts, start=np.zeros(()))


def in_chunks(
    compute: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, size: int = _CHUNK
) -> np.ndarray:
    """`compute` on a few rows at a time."""
    if len(rows) <= size:
        return compute(rows)
    return np.concatenate([compute(rows[at : at + size]) for at in range(0, len(rows), size)])


def all_classes(outputs: Any) -> Any:
    """A classifier's outputs with a column for every class; of two, it computes only the second."""
    xp = outputs.__array_namespace__()
    return xp.concatenate([1 - outputs, outputs], axis=-1) if outputs.shape[-1] == 1 else outputs


def _require_model(model: Model) -> None:
    if not isinstance(model, Model):
        raise TypeError(
            f"expected a model from `fit` or `load`, not {type(model).__name__}; "
            f"for an ensemble use `simulate`, or `as_model`"
        )


def require_static(model: Model) -> None:
    _require_model(model)
    if model.memory is not None:
        raise ValueError(
            "this is a series model, whose outputs depend on the past; "
            "use `forecast`, or `free_run` for one step ahead"
        )
