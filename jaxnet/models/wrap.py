"""An ensemble as a model."""

from collections.abc import Sequence

import numpy as np

from jaxnet.core.network import Network
from jaxnet.engine.ensemble import Ensemble
from jaxnet.models.columns import Column
from jaxnet.models.encoding import Encoding, Feature
from jaxnet.models.model import Decoding, Members, Model
from jaxnet.trainers.base import Stop


def as_model(
    ensemble: Ensemble, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None
) -> Model:
    """Return the plain mean of an ensemble as a model, for `predict`, `save` and `export`.

    Nothing is scaled, and members that diverged are left out. `ensemble[3]` gives one network.

    Args:
        ensemble: Trained networks.
        inputs: Names for the input columns. Without them, columns are matched by position.
        outputs: Names for the outputs.
    """
    if not isinstance(ensemble, Ensemble):
        raise TypeError(f"expected an ensemble, as from `train`, not {type(ensemble).__name__}")
    net = ensemble.net
    if not isinstance(net, Network):
        raise TypeError("only networks can become a model, not a custom model's functions")
    sound = ensemble[ensemble.stop != Stop.DIVERGED.words]
    if not len(sound):
        raise ValueError("every member diverged")
    columns = tuple(map(Column, _names("inputs", inputs, "x", net.sizes[0])))
    names, ones = _names("outputs", outputs, "y", net.sizes[-1]), np.ones(net.sizes[-1])
    return Model(
        Encoding(columns, tuple(map(Feature, range(len(columns)))), named=inputs is not None),
        (Members(net, sound.params, np.full(len(sound), 1 / len(sound))),),
        Decoding(names, 0 * ones, ones, -np.inf * ones, np.inf * ones),
    )


def _names(what: str, given: Sequence[str] | None, letter: str, count: int) -> tuple[str, ...]:
    if given is None:
        return (letter,) if count == 1 else tuple(f"{letter}{n + 1}" for n in range(count))
    if len(set(given)) != count or len(given) != count:
        raise ValueError(f"{what} must be {count} different names, not {given!r}")
    return tuple(map(str, given))
