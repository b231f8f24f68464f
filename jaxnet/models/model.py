"""A fitted model: plain data, which `predict`, `save`, the report and the exporters all read."""

import dataclasses
import importlib.metadata
from typing import Any, NamedTuple

import numpy as np

from jaxnet.core.network import Network, Params
from jaxnet.models.encoding import Encoding
from jaxnet.models.memory import Memory

Table = tuple[dict[str, Any], ...]  # rows of plain values; `pandas.DataFrame` takes it


class Members(NamedTuple):
    """The committee's networks of one shape."""

    net: Network
    params: Params  # with a leading axis of members
    shares: np.ndarray  # each one's weight in the mean; over the committee they add up to 1


class Decoding(NamedTuple):
    """From the committee's mean output o to the user's units: clip(centre + scale·o, low, high).

    For a classifier o holds each class's probability, or with two classes only the second's.
    """

    names: tuple[str, ...]  # of the targets
    centre: np.ndarray  # these four have one entry for each output of the networks
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    classes: np.ndarray | None = None  # the labels, as the user gave them
    vector: bool = False  # y had one axis, so predictions have one

    def apply(self, outputs: Any) -> Any:
        """(rows, outputs) in the user's units, in NumPy or JAX."""
        xp = outputs.__array_namespace__()
        values = self.centre[None] + self.scale[None] * outputs
        low, high = self.low[None], self.high[None]
        # A constant target stays so even where an input is NaN, as in MATLAB.
        return xp.where(low < high, xp.minimum(xp.maximum(values, low), high), low)


class Uncertainty(NamedTuple):
    """What intervals need, in the networks' units. `jaxnet.models.uncertainty` has the formula."""

    noise: np.ndarray  # (outputs,): the variance of the noise
    posterior: np.ndarray | None  # F, where FᵀF is the covariance of the first member's weights
    unevenness: np.ndarray  # (features + 2, outputs): how the log of the variance varies
    stretch: np.ndarray  # (outputs,): with `degrees`, the Student's t that held-out errors follow
    degrees: np.ndarray


class Region(NamedTuple):
    """Where the training rows lie among the features, without the rows themselves."""

    centres: np.ndarray  # (clusters, features): each the mean of several rows
    reach: float  # 95 % of the training rows are this near a centre


class HeldOut(NamedTuple):
    """Each row's prediction by networks that never saw it. A model file does not keep these."""

    rows: np.ndarray  # positions in the table that `fit` was given
    fold: np.ndarray
    measured: np.ndarray  # (rows, outputs); for a classifier (rows, classes), one-hot
    predicted: np.ndarray  # shaped alike; for a classifier, probabilities
    baselines: dict[str, np.ndarray]  # the predictions of "linear" and "quadratic" models
    low: np.ndarray | None = None  # the 90 % interval, for regression
    high: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` and `load` return. Print it to see what it is and how good.

    Attributes:
        encoding: The input columns with their training ranges, and the features made of them.
        committee: The networks. The model's output is their weighted mean.
        decoding: The targets' names, units, bounds and classes.
        memory: The lags, in a series model.
        uncertainty: What `interval` needs, if the model has it.
        region: Where the training rows lie.
        scores: A row for each "output", "split" ("held out" or "training") and "method"
            ("jaxnet", "linear" or "quadratic"): "rows" and "r2", "rmse", "mae", or for a
            classifier "accuracy" and "log_loss".
        candidates: A row for each shape tried: "network", "weights", "held_out_loss", "share".
        runs: A row for each network trained: "network", "fold" (None on all rows), "seed",
            "epochs", "loss", "held_out_loss", "stop". Losses are in the networks' units.
        curves: (runs, epochs + 1): each run's training loss, NaN after its last epoch.
        held_out: Out-of-fold predictions; None once saved and loaded.
        about: Plain values: the settings, the library versions, and "notes" for the user.
    """

    encoding: Encoding
    committee: tuple[Members, ...]
    decoding: Decoding
    memory: Memory | None = None
    uncertainty: Uncertainty | None = None
    region: Region | None = None
    scores: Table = ()
    candidates: Table = ()
    runs: Table = ()
    curves: np.ndarray | None = None
    held_out: HeldOut | None = None
    about: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __repr__(self) -> str:
        from jaxnet.models.summary import summary  # it reads models, so it imports this module

        return summary(self)


def library_versions() -> dict[str, str]:
    """What a newly fitted model keeps as `about["versions"]`."""
    return {name: importlib.metadata.version(name) for name in ("jaxnet-lm", "jax", "numpy")}


def settings_as_written(function: Any, arguments: dict[str, Any]) -> dict[str, str]:
    """The settings that differ from the defaults. Columns are data, so they go by name alone."""
    defaults = function.__kwdefaults__ or {}
    given = {name: arguments[name] for name in defaults if arguments[name] is not None}
    written = {
        name: name if name in ("weights", "groups") else repr(v) for name, v in given.items()
    }
    return {name: text for name, text in written.items() if text != repr(defaults[name])}
