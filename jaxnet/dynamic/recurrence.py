"""A network that reads its own past, run through time.

Time comes first and lanes last. Lanes are independent runs side by side, which share the fixed
cost of each step.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnet.core.network import Network, Params, propagate


class Drive(NamedTuple):
    """What reaches a run from outside. Before each step, the past becomes `keep`·past + `push`.

    So with `keep` off, a measurement takes the place of the network's own value, or a new run
    starts in the middle of a lane. With it on, a push is noise.
    """

    x: Any  # (steps, inputs, lanes)
    keep: Any  # (steps, depth, fed-back units, lanes); the middle axes may have a length of 1
    push: Any  # (steps, depth, fed-back units, lanes)


class Loop(NamedTuple):
    """A network whose last inputs are earlier outputs of one of its layers; static and hashable."""

    net: Network
    lags: tuple[int, ...]
    layer: int = -1

    @property
    def feeds_output(self) -> bool:
        return self.layer in (-1, self.net.layers[-1])

    @property
    def units(self) -> int:
        """How many values are fed back from each step."""
        return self.net.sizes[self.layer]

    @property
    def depth(self) -> int:
        """How many steps the past must hold."""
        return max(self.lags, default=0)

    def taps(self, past: Array) -> Array:
        """(lags × units, ...) from the past, which is (depth, units, ...), newest first."""
        chosen = past if len(self.lags) == self.depth else past[np.array(self.lags) - 1]
        return chosen.reshape(len(self.lags) * self.units, *past.shape[2:])

    def step(self, params: Params, bounds: Any, x: Array, taps: Array) -> tuple[Array, Array]:
        """The value to feed back and the output, which `bounds`, (2, outputs), clip."""
        signals = propagate(self.net, params, jnp.concatenate([x, taps]))
        output = jnp.clip(signals[-1].output, bounds[0][:, None], bounds[1][:, None])
        return output if self.feeds_output else signals[self.layer - 1].output, output

    def run(
        self, params: Params, bounds: Any, drive: Drive, past: Array | None = None
    ) -> tuple[Array, tuple[Array, Array]]:
        """The past after the last step, and every step's outputs and the taps that it read."""
        if past is None:
            past = jnp.zeros(drive.push.shape[1:], drive.push.dtype)

        def advance(past: Array, now: Drive) -> tuple[Array, tuple[Array, Array]]:
            past = jnp.where(now.keep, past, 0) + now.push
            taps = self.taps(past)
            fed, output = self.step(params, bounds, now.x, taps)
            return remember(past, fed), (output, taps)

        return jax.lax.scan(advance, past, drive)


def remember(past: Array, newest: Array) -> Array:
    """The past one step later."""
    return jnp.concatenate([newest[None], past])[:-1]


def lagged(values: np.ndarray, lags: Sequence[int], rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, the values so many rows earlier, side by side. Row 0 precedes itself."""
    earlier = np.maximum(rows[..., None] - np.array(lags, int).reshape((1,) * rows.ndim + (-1,)), 0)
    return values[earlier].reshape(*rows.shape, len(lags) * values.shape[1])
