"""Starting weights. Drawn by NumPy in float64, so they need no compiling and suit any device."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxnet.core import checks
from jaxnet.core.network import Layer, Network, Params
from jaxnet.core.transfers import lookup


def init(net: Network, seed: int, ranges: ArrayLike | None = None) -> Params:
    """Return Nguyen-Widrow starting weights, as MATLAB's `newff` draws them.

    Each unit gets a random direction and an evenly spaced offset, so that the units' active
    regions tile the range of the layer's inputs (Nguyen and Widrow 1990). A layer that never
    saturates, such as a linear one, gets values uniform on (−1, 1).

    Args:
        net: The network.
        seed: Fixes the draw.
        ranges: (inputs, 2): each input's lowest and highest value. By default −1 and 1.
    """
    if isinstance(seed, jax.core.Tracer):  # under `jit` or `vmap`: the same draw, made on the host
        like = jax.eval_shape(lambda: init(net, 0))

        def draw(seed: Any, ranges: Any) -> Params:
            return jax.tree.map(lambda a, b: a.astype(b.dtype), init(net, int(seed), ranges), like)

        ranges = None if ranges is None else jnp.asarray(ranges)
        return jax.pure_callback(draw, like, seed, ranges, vmap_method="sequential")

    return initialiser(net, ranges)(checks.whole_number("seed", seed))


def initialiser(net: Network, ranges: ArrayLike | None) -> Callable[[int], Params]:
    """`init` as a function of the seed, with the work that all seeds share done once."""
    spans, draws = [_input_ranges(net, ranges)], []
    for layer, transfer in zip(net.layers, map(lookup, net.transfers), strict=True):
        low, high = np.concatenate([spans[source] for source in net.sources(layer)]).T
        draws.append(_layer_draw(net.sizes[layer], transfer.active, low, high))
        spans.append(np.full((net.sizes[layer], 2), transfer.bounds))

    def draw(seed: int) -> Params:
        rng = np.random.default_rng(seed)
        return tuple(layer(rng) for layer in draws)

    return draw


def small_normal(net: Network, seed: int) -> Params:
    """Normal weights of variance 1/fan-in: on standardised inputs, a smooth start."""
    rng = np.random.default_rng(seed)
    return tuple(
        Layer(*(rng.normal(0, fan_in**-0.5, shape) for shape in ((units, fan_in), units)))
        for units, fan_in in net.shapes
    )


def _input_ranges(net: Network, ranges: ArrayLike | None) -> np.ndarray:
    if ranges is None:
        return np.full((net.sizes[0], 2), (-1.0, 1.0))
    ranges = checks.as_floats("ranges", ranges)
    if ranges.shape != (net.sizes[0], 2):
        raise ValueError(f"ranges must have shape ({net.sizes[0]}, 2), not {ranges.shape}")
    if not np.isfinite(ranges).all() or np.any(ranges[:, 0] > ranges[:, 1]):
        raise ValueError("each row of ranges must be finite, with the lowest value first")
    return ranges


def _layer_draw(
    units: int, active: float | None, low: np.ndarray, high: np.ndarray
) -> Callable[[np.random.Generator], Layer]:
    varying = high > low  # a constant input gets no weight
    if active is None or not varying.any():
        return lambda rng: Layer(rng.uniform(-1, 1, (units, len(low))), rng.uniform(-1, 1, units))
    centre, half_width = (high / 2 + low / 2)[varying], (high / 2 - low / 2)[varying]
    length = 0.7 * active * units ** (1 / len(centre))
    offsets = length * np.linspace(-1, 1, units) if units > 1 else np.zeros(1)

    def nguyen_widrow(rng: np.random.Generator) -> Layer:
        directions = rng.uniform(-1, 1, (units, len(centre)))
        directions /= np.sqrt((directions**2).sum(axis=1, keepdims=True))
        weights = np.zeros((units, len(low)))
        weights[:, varying] = length * directions / half_width
        bias = offsets * np.sign(directions[:, 0]) - (weights[:, varying] * centre).sum(axis=1)
        return Layer(weights, bias)

    return nguyen_widrow
