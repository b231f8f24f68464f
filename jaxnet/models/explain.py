"""What a model does with its inputs: which matter, which way, and how steeply."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxnet.engine import machine
from jaxnet.engine.ensemble import outputs
from jaxnet.models import predict
from jaxnet.models.model import Model

if TYPE_CHECKING:
    import pandas as pd

_PAIRS = 500  # of rows, which fix an importance to about 5 %


def derivatives(model: Model, x: Any) -> np.ndarray:
    """Return ∂output/∂input on each row, in the user's units: (rows, outputs, columns).

    A date's is for each day, and a classifier's are of its probabilities. It is NaN for a
    category and in a gap.
    """
    codes, slope_fn = predict.read(model, x), jax.jacrev(predict.function(model))
    with machine.full_precision():
        slopes = np.array(jax.jit(lambda rows: jax.lax.map(slope_fn, rows, batch_size=256))(codes))
    categories = np.array([column.kind == "category" for column in model.encoding.columns])
    return np.where((categories | np.isnan(codes))[:, None], np.nan, slopes)


def importance(model: Model, x: Any) -> "pd.DataFrame":
    """Return how much each input moves each output over rows like x, most important first.

    Each row of x swaps one input with another row. The columns of the result are "output",
    "input", and:
        importance: The standard deviation of the output that is due to that input, alone or
            with others, in the output's units (Sobol's total effect).
        spread: The standard deviation of that figure over the committee's members.
        sign: +1 if raising the input mostly raises the output, −1 if it mostly lowers it, and 0
            if it does both, or is a category.
    """
    import pandas as pd

    codes, rng = predict.read(model, x), np.random.default_rng(0)
    if len(codes) < 2:
        raise ValueError("importance compares rows, so x needs at least two")
    first = np.resize(rng.permutation(len(codes)), _PAIRS)
    base, other = codes[first], codes[(first + rng.integers(1, len(codes), _PAIRS)) % len(codes)]
    shares = np.concatenate([members.shares for members in model.committee])
    decoding, before = model.decoding, _member_outputs(model, base)
    names = list(decoding.names)
    if decoding.classes is not None:
        names = [str(label) for label in decoding.classes[-len(decoding.scale) :]]

    table = []
    for index, column in enumerate(model.encoding.columns):
        if column.note:
            continue
        swapped = np.where(np.arange(codes.shape[1]) == index, other, base)
        changes = _member_outputs(model, swapped) - before
        change = np.tensordot(shares, changes, 1)
        each = np.sqrt(np.mean(changes**2, axis=1) / 2)
        spread = np.sqrt(shares @ (each - shares @ each) ** 2)
        direction = np.nan_to_num(np.sign(other[:, index] - base[:, index]))
        trend = direction @ change / (np.abs(change).sum(axis=0) + 1e-300) * np.sign(decoding.scale)
        clear = (np.abs(trend) > 0.5) & (column.kind != "category")
        size, unit = np.sqrt(np.mean(change**2, axis=0) / 2), np.abs(decoding.scale)
        table += [
            (
                k,
                name,
                column.name,
                size[k] * unit[k],
                spread[k] * unit[k],
                int(np.sign(trend[k]) * clear[k]),
            )
            for k, name in enumerate(names)
        ]
    table.sort(key=lambda row: (row[0], -row[3]))
    return pd.DataFrame(
        [row[1:] for row in table], columns=["output", "input", "importance", "spread", "sign"]
    )


def _member_outputs(model: Model, codes: np.ndarray) -> np.ndarray:
    features = model.encoding.apply(codes)
    return np.concatenate([outputs(m.net, m.params, features) for m in model.committee])
