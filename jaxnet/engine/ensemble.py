"""Trained members, and their outputs."""

import collections
import dataclasses
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnet.core import checks, connections
from jaxnet.core.custom import Custom
from jaxnet.core.network import Layer, Network, Params, propagate
from jaxnet.engine import machine
from jaxnet.engine.runner import Outcome

_CHUNK = 4096  # rows a compiled call
_CACHED = 2**14  # activations that NumPy computes at once, over as many members as that allows
_WORTH_COMPILING = 2**18  # activations a member; below this NumPy finishes before XLA has compiled


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Ensemble:
    """What `train` returns. Every array is NumPy's, with one entry a seed on its first axis.

    Attributes:
        net: The network, or the user's own model.
        seeds: In the order given.
        params: The parameters' pytree: the last weights or, with validation rows, the best.
        mse: Mean squared error of `params` on the training rows.
        loss: What training minimised; the same as `mse` unless there is a penalty or another loss.
        validation_loss: Loss of `params` on the validation rows; NaN without them.
        epochs: How many epochs ran.
        best_epoch: The epoch that `params` come from.
        stop: Why training ended, in words.
        history: Arrays of (seeds, epochs + 1), where entry 0 is the untrained network and NaN
            follows a seed's last epoch. It has "loss", "validation_loss" if any, the running
            counts "evaluations" (of the loss) and "derivatives" (gradients or Jacobians), the
            trainer's own figures such as "damping" or "rate", and whatever `record` returned.
    """

    net: Network | Custom
    seeds: np.ndarray
    params: Any
    mse: np.ndarray
    loss: np.ndarray
    validation_loss: np.ndarray
    epochs: np.ndarray
    best_epoch: np.ndarray
    stop: np.ndarray
    history: dict[str, Any]

    @property
    def units(self) -> np.ndarray:
        """How many hidden units each member has that affect an output."""
        if not isinstance(self.net, Network):
            raise TypeError("a custom model has no hidden units to count")
        hidden = connections.live_units(self.net, self.params)[1:-1]
        return sum((live.sum(axis=-1) for live in hidden), start=np.zeros(len(self), int))

    @property
    def weights(self) -> np.ndarray:
        """How many weights each member has that affect an output, biases included."""
        if not isinstance(self.net, Network):
            raise TypeError("a custom model has no network whose weights could be counted")
        return connections.count_weights(self.net, self.params)

    @classmethod
    def of(
        cls, net: Any, seeds: np.ndarray, params: Any, mse: np.ndarray, outcome: Outcome
    ) -> Self:
        """The members that the runner trained."""
        _, loss, validation_loss, epoch = outcome.best
        record = outcome.epochs, epoch.astype(int), outcome.stop, outcome.history
        return cls(net, seeds, params, mse, loss, validation_loss, *record)

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, members: Any) -> "Ensemble":
        """The ensemble of some members, chosen by position, slice or mask."""
        chosen = np.atleast_1d(np.arange(len(self))[members])
        arrays = {name: value for name, value in vars(self).items() if name != "net"}
        return dataclasses.replace(self, **jax.tree.map(lambda leaf: leaf[chosen], arrays))

    def __repr__(self) -> str:
        what = f"{self.net} networks" if isinstance(self.net, Network) else "custom models"
        stops = collections.Counter(self.stop.tolist()).most_common()
        return (
            f"Ensemble of {len(self)} {what}: median MSE {np.median(self.mse):.4g} after "
            f"{np.median(self.epochs):g} epochs ({', '.join(f'{n} {why}' for why, n in stops)})"
        )


def simulate(ensemble: Ensemble, x: ArrayLike) -> np.ndarray:
    """Return every member's outputs on the rows of x: (seeds, rows, outputs)."""
    if not isinstance(ensemble, Ensemble):
        kind = type(ensemble).__name__
        raise TypeError(f"simulate takes an ensemble, not {kind}; for a model, use `predict`")
    net = ensemble.net
    if isinstance(net, Network):
        return outputs(net, ensemble.params, checks.as_table("x", x, net.sizes[0]))
    if net.predict is None:
        raise ValueError("to simulate a custom model, give it a predict(params, x) function")
    x = checks.as_floats("x", x)
    with machine.full_precision():
        predictions = jax.jit(jax.vmap(net.predict, (0, None)))(ensemble.params, x)
    return np.array(predictions).reshape(len(ensemble), len(x), -1)


def outputs(net: Network, params: Params, x: np.ndarray) -> np.ndarray:
    """(members, rows, outputs) for stacked parameters and a checked table, in bounded memory."""
    result = np.empty((len(params[0].bias), len(x), net.sizes[-1]))
    activations = len(x) * sum(net.sizes[1:])
    if activations < _WORTH_COMPILING and net.all_named:
        step = max(_CACHED // max(activations, 1), 1)
        with np.errstate(all="ignore"):
            for members in (slice(at, at + step) for at in range(0, len(result), step)):
                own = tuple(Layer(weights[members], bias[members]) for weights, bias in params)
                columns = x.T[None].repeat(len(own[0].bias), axis=0)
                result[members] = propagate(net, own, columns)[-1].output.mT
        return result

    with machine.full_precision():
        each = [
            jax.device_put(tuple(Layer(*(leaf[n].astype(float) for leaf in ly)) for ly in params))
            for n in range(len(result))
        ]
        example = each[0], np.zeros((net.sizes[0], _CHUNK))
        edition = "" if net.all_named else machine.fingerprint(_Outputs(net), *example)
        code = machine.compiled(_Outputs(net, edition), *example)
        for start in range(0, len(x), _CHUNK):
            rows = x[start : start + _CHUNK]
            columns = jax.device_put(np.pad(rows, ((0, _CHUNK - len(rows)), (0, 0))).T.copy())
            for member, chunk in enumerate([code(own, columns) for own in each]):
                result[member, start : start + _CHUNK] = np.asarray(chunk).T[: len(rows)]
    return result


def mean_squared_errors(net: Network, params: Params, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each member's, over the targets that are not NaN, with one member in memory at a time."""
    known, seeds = ~np.isnan(y), range(len(params[0].bias))
    members = (jax.tree.map(lambda leaf, n=n: leaf[n : n + 1], params) for n in seeds)
    with np.errstate(all="ignore"):
        return np.array([np.mean((outputs(net, each, x)[0] - y)[known] ** 2) for each in members])


@dataclasses.dataclass(frozen=True)
class _Outputs:
    """The forward pass as a function that equals itself for equal networks."""

    net: Network
    fingerprint: str = ""

    def __call__(self, params: Params, columns: jax.Array) -> jax.Array:
        return propagate(self.net, params, columns)[-1].output
