"""A network from typed weights, and one row's way through it and back."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnet.core import checks
from jaxnet.core.network import Network, TransferSpec, as_params, propagate, sse
from jaxnet.engine import machine
from jaxnet.engine.ensemble import Ensemble
from jaxnet.structure import members

if TYPE_CHECKING:
    import pandas as pd


def from_weights(
    layers: Iterable[tuple[ArrayLike, ArrayLike]],
    transfers: Sequence[TransferSpec] | None = None,
    skips: Iterable[tuple[int, int]] = (),
) -> Ensemble:
    """Return an ensemble of the one network that has these weights.

    Args:
        layers: (weights, bias) for each layer, where `weights` has a row for each unit. A single
            unit may be written as a list of weights and a number. A threshold T is a bias of −T.
        transfers: As for `Network`.
        skips: As for `Network`.
    """
    pairs = list(layers)
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("layers must list (weights, bias) pairs, such as [([1, 1], -1.5)]")
    typed = [
        (
            checks.as_table("weights", np.atleast_2d(checks.as_floats("weights", weights)), None),
            checks.as_table("bias", np.atleast_1d(checks.as_floats("bias", bias)), 1)[:, 0],
        )
        for weights, bias in pairs
    ]
    net = Network([typed[0][0].shape[1], *(len(weights) for weights, _ in typed)], transfers, skips)
    return members.untrained(net, as_params(net, typed))


def trace(network: Ensemble, row: ArrayLike, target: ArrayLike | None = None) -> "pd.DataFrame":
    """Return each unit's net input and output on one row and, given a target, its error.

    The error is backpropagation's δ = −∂E/∂(net input) for E = ½Σ(target − output)². A step of
    gradient descent adds rate·δ·input to each of the unit's weights.

    Args:
        network: An ensemble of one, such as `ensemble[3]` or the result of `from_weights`.
        row: One value for each input.
        target: One value for each output.
    """
    import pandas as pd

    net, params = members.single(network)
    x = checks.as_table("row", np.reshape(row, (1, -1)), net.sizes[0])
    with machine.full_precision():
        signals = propagate(net, params, x.T)
        table = {
            "layer": np.repeat(net.layers, net.sizes[1:]),
            "unit": np.concatenate([np.arange(1, size + 1) for size in net.sizes[1:]]),
            "net_input": np.vstack([layer.net_input for layer in signals])[:, 0],
            "output": np.vstack([layer.output for layer in signals])[:, 0],
        }
        if target is not None:
            y = checks.as_table("target", np.reshape(target, (1, -1)), net.sizes[-1])
            # On one row, the derivative by a unit's bias is the derivative by its net input.
            slopes = jax.jit(jax.grad(sse, argnums=1), static_argnums=0)(net, params, x, y)
            table["error"] = np.concatenate([layer.bias for layer in slopes]) / -2
    return pd.DataFrame(table)
