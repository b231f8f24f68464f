"""The loss of a network in closed loop, with its exact curvature through time.

`jacfwd` through the whole run would push one tangent a weight through every layer at every step.
But once the run is known, its derivatives obey a linear recurrence (Williams and Zipser 1989):

    dz(t)/dw = ∂z(t)/∂w + Σ_lags ∂z(t)/∂z(t − lag) · dz(t − lag)/dw.

The partial derivatives are those of a static network, found for all steps at once, and only that
one small sum is left to do step by step.
"""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxnet.core.curvature import Primal
from jaxnet.core.losses import Loss, SquaredError
from jaxnet.core.network import Params, flatten, unflatten
from jaxnet.core.network_objective import weight_groups
from jaxnet.core.objective import ChunkedLoss, sum_over_chunks
from jaxnet.core.pytrees import pytree, static
from jaxnet.dynamic.recurrence import Drive, Loop, remember
from jaxnet.engine import machine

_CHUNK = 4096  # steps × lanes whose Jacobian is held at once


class Chunk(NamedTuple):
    """Some lanes. Padding and missing targets have an emphasis of 0."""

    drive: Drive
    y: Any  # (steps, outputs, lanes)
    emphasis: Any


def in_lanes(rows: np.ndarray, steps: int) -> np.ndarray:
    """Cut a list of row numbers into lanes: (chunks, steps, lanes), padded with −1."""
    lanes = math.ceil(len(rows) / steps)
    chunks = math.ceil(lanes / math.ceil(_CHUNK / steps))
    padding = chunks * math.ceil(lanes / chunks) * steps - len(rows)
    return np.pad(rows, (0, padding), constant_values=-1).reshape(chunks, -1, steps).swapaxes(1, 2)


@pytree
class RecurrentObjective(ChunkedLoss):
    """The loss of a loop on lanes that each start from a past of zeros. Build it with `packed`."""

    chunks: Chunk  # each field has a leading axis of chunks
    count: ArrayLike
    bounds: Any  # (2, outputs)
    loop: Loop = static()
    error: Loss = static()

    @classmethod
    def packed(
        cls,
        loop: Loop,
        places: np.ndarray,
        drive: Drive,
        y: np.ndarray,
        bounds: np.ndarray | None = None,
        error: Loss | None = None,
    ) -> Self:
        """Hold tables, rows first, where `in_lanes` placed their rows. NaN targets are skipped."""

        def lay(table: np.ndarray) -> np.ndarray:
            padded = np.concatenate([table, np.zeros_like(table[:1])])  # row −1
            return np.ascontiguousarray(np.moveaxis(padded[places], 2, -1))

        known = ~np.isnan(y)
        chunks = jax.tree.map(lay, Chunk(drive, np.nan_to_num(y), known.astype(float)))
        bounds = np.outer([-np.inf, np.inf], np.ones(y.shape[1])) if bounds is None else bounds
        return cls(chunks, float(known.sum()), bounds, loop, error or SquaredError())

    @property
    def rows(self) -> int:
        """Lanes, since a batch cannot split one."""
        return len(self.chunks.y) * self.chunks.y.shape[-1]

    @property
    def groups(self) -> np.ndarray:
        return weight_groups(self.loop.net)

    @property
    def is_likelihood(self) -> bool:
        return self.error.on_logits

    def size(self, second_order: bool) -> machine.Size:
        held = self.chunks.y[0].size * (1 + self.loop.units)
        weights = self.loop.net.size
        # The curvature is JᵀJ however few the errors are.
        return machine.Size(max(self.chunks.y.size, weights), weights, second_order, held)

    def params(self, weights: Array) -> Params:
        return unflatten(self.loop.net, weights)

    def answers(self, weights: Array, chunk: Chunk) -> Array:
        return self._run(weights, chunk)[0]

    def judge(self, answers: Array, chunk: Chunk) -> Array:
        return jnp.sum(chunk.emphasis * jax.vmap(self.error)(answers, chunk.y))

    def outputs(self, weights: np.ndarray, places: np.ndarray) -> np.ndarray:
        """(members, rows, outputs) for (members, weights), in the order `packed` was given."""
        with machine.full_precision():
            code, held = machine.compiled(_outputs, self, weights[0]), jax.device_put(self)
            laid = (np.asarray(code(held, member)).transpose(0, 3, 1, 2) for member in weights)
            return np.stack([each[places.swapaxes(1, 2) >= 0] for each in laid])

    def on_rows(self, rows: Array) -> Self:
        chunk, lane = jnp.divmod(jnp.minimum(rows, self.rows - 1), self.chunks.y.shape[-1])
        chosen = jax.tree.map(lambda a: jnp.moveaxis(a[chunk, ..., lane], 0, -1)[None], self.chunks)
        real = (rows < self.rows).astype(chosen.y.dtype)
        chosen = chosen._replace(emphasis=chosen.emphasis * real[None, None, None])
        return dataclasses.replace(self, chunks=chosen, count=self.count * real.sum() / self.rows)

    def curvature(self, weights: Array) -> Primal:
        def weigh(outputs: Array, y: Array, emphasis: Array, slopes: Array) -> tuple[Array, Array]:
            residuals, stretch = self.error.linearise(outputs, y)
            root = jnp.sqrt(emphasis)
            return root * residuals, root[..., None] * jax.vmap(stretch, 2, 2)(slopes)

        def normal_equations(chunk: Chunk) -> Primal:
            outputs, taps = self._run(weights, chunk)
            slopes = self._slopes(weights, chunk.drive, taps)
            residuals, jacobian = jax.vmap(weigh)(outputs, chunk.y, chunk.emphasis, slopes)
            # Left to itself XLA folds this transpose into the product, which halves its speed.
            transposed = jax.lax.optimization_barrier(jacobian.reshape(-1, weights.size).T)
            return Primal(transposed @ transposed.T, transposed @ residuals.ravel())

        return sum_over_chunks(normal_equations, self.chunks)

    def _run(self, weights: Array, chunk: Chunk) -> tuple[Array, Array]:
        return self.loop.run(self.params(weights), self.bounds, chunk.drive)[1]

    def _slopes(self, weights: Array, drive: Drive, taps: Array) -> Array:
        """The outputs' derivatives through time: (steps, outputs, lanes, weights)."""
        loop, (units, lanes) = self.loop, drive.push.shape[-2:]

        def at_one_step(params: Params, taps: Array, x: Array) -> Array:
            own, output = loop.step(params, self.bounds, x[:, None], taps[:, None])
            return (output if loop.feeds_output else jnp.concatenate([own, output]))[:, 0]

        in_each_lane = jax.vmap(jax.jacrev(at_one_step, (0, 1)), (None, 1, 1), 1)
        at_all_steps = jax.vmap(in_each_lane, (None, 0, 0))
        by_params, by_taps = at_all_steps(self.params(weights), taps, drive.x)

        def advance(past: Array, now: tuple[Array, ...]) -> tuple[Array, Array]:
            direct, by_taps, keep = now
            past = jnp.where(keep[..., None], past, 0)
            through = (by_taps[..., i, None] * tap[None] for i, tap in enumerate(loop.taps(past)))
            slopes = sum(through, start=direct)
            return remember(past, slopes[:units]), slopes[-loop.net.sizes[-1] :]

        past = jnp.zeros((loop.depth, units, lanes, weights.size), weights.dtype)
        return jax.lax.scan(advance, past, (flatten(by_params), by_taps, drive.keep))[1]


def _outputs(objective: RecurrentObjective, weights: Array) -> Array:
    return jax.lax.map(lambda chunk: objective.answers(weights, chunk), objective.chunks)
