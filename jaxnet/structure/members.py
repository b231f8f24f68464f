"""Making ensembles of the classical methods' results, and looking inside them."""

import dataclasses

import jax
import numpy as np

from jaxnet.core import checks, connections
from jaxnet.core.network import Network, Params
from jaxnet.engine.ensemble import Ensemble, mean_squared_errors
from jaxnet.engine.runner import Outcome


def snapshot(params: Params) -> dict[str, Params]:
    """Pass as `record=` to keep every epoch's parameters, for `at_epoch` and the pictures."""
    return {"params": params}


def at_epoch(ensemble: Ensemble, epoch: int) -> Ensemble:
    """Return the members as they were after an epoch, or their last if they stopped before it.

    The ensemble comes from `prune`, or from training with `record=snapshot`.
    """
    if "params" not in ensemble.history:
        raise ValueError("earlier weights were not kept; train with record=structure.snapshot")
    return at_epochs(ensemble, np.minimum(checks.whole_number("epoch", epoch), ensemble.epochs))


def at_epochs(ensemble: Ensemble, epochs: np.ndarray) -> Ensemble:
    """Each member at an epoch of its own."""
    then = jax.tree.map(lambda table: table[np.arange(len(epochs)), epochs], ensemble.history)
    unknown = np.full(len(epochs), np.nan)
    return dataclasses.replace(
        ensemble,
        params=then["params"],
        mse=then.get("mse", unknown),
        loss=then["loss"],
        validation_loss=then.get("validation_loss", unknown),
        best_epoch=epochs,
    )


def dropped_inputs(ensemble: Ensemble) -> np.ndarray:
    """Return (seeds, inputs): whether each input has no path left to an output."""
    return ~connections.live_units(network_of(ensemble), ensemble.params)[0]


def compact(ensemble: Ensemble) -> Ensemble:
    """Return the same members without their unused units, in the smallest network that fits all."""
    net, params = connections.compact(network_of(ensemble), ensemble.params)
    history = {name: table for name, table in ensemble.history.items() if name != "params"}
    return dataclasses.replace(ensemble, net=net, params=params, history=history)


def network_of(ensemble: Ensemble) -> Network:
    """The network that the members share."""
    if not (isinstance(ensemble, Ensemble) and isinstance(ensemble.net, Network)):
        raise TypeError(
            "expected an ensemble of networks, such as `train` or `from_weights` returns"
        )
    return ensemble.net


def single(ensemble: Ensemble) -> tuple[Network, Params]:
    """The network and parameters of an ensemble's only member."""
    net = network_of(ensemble)
    if len(ensemble) != 1:
        raise ValueError(f"choose one of the {len(ensemble)} members, as in ensemble[0]")
    return net, jax.tree.map(lambda leaf: leaf[0], ensemble.params)


def untrained(net: Network, params: Params) -> Ensemble:
    """The ensemble of one network that was built, not trained."""
    zero, unknown = np.zeros(1, int), np.full(1, np.nan)
    stacked = jax.tree.map(lambda leaf: leaf[None], params)
    stop = np.array(["not trained"])
    return Ensemble(net, zero, stacked, unknown, unknown, unknown, zero, zero, stop, {})


def trained(
    net: Network, params: Params, seeds: np.ndarray, outcome: Outcome, x: np.ndarray, y: np.ndarray
) -> Ensemble:
    """The members that a run made, with their error on its training rows."""
    return Ensemble.of(net, seeds, params, mean_squared_errors(net, params, x, y), outcome)
