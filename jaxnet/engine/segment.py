"""The loop as one compiled call, which takes a block of members some epochs further.

Every array that enters or leaves compiled code costs Python about as much as a small epoch. So a
block travels as one float64 array with a row for each member, and its history as another.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnet.core.pytrees import Layout
from jaxnet.engine import machine
from jaxnet.engine.loop import Run, Task
from jaxnet.trainers.base import Stop

LONGEST = 256  # epochs, which bounds the buffer for the history
# In place of a seed. An empty place computes a real start, since a trainer may hang on zeros.
CARRY_ON, EMPTY = -1, -2


class Segment:
    """Compiled code for tasks like this one, and for as many members as `starts` has rows."""

    def __init__(self, task: Task, starts: np.ndarray, *, device: Any, quick: bool) -> None:
        start = jax.jit(functools.partial(Task.start))  # so that it is traced once
        run, entry = jax.eval_shape(start, task, starts[0], np.int64(0))
        self.runs, self.entries = Layout.of(run), Layout.of(entry)
        self.dtypes: Run = jax.tree.map(lambda leaf: leaf.dtype, run)
        self.epoch_seconds = np.inf  # as last measured; it decides when Python looks in, no more
        block, seeds = (
            np.zeros((len(starts), sum(self.runs.sizes))),
            np.zeros(len(starts), np.int64),
        )
        with jax.default_device(device):
            self.code = machine.compile_anew(
                *(task, block, starts, seeds, np.zeros(2, np.int32)),
                function=functools.partial(_advance, start, self.runs, self.entries, self.dtypes),
                quick=quick,
            )


def _advance(
    start: Callable[..., Any],
    layout: Layout,
    entries: Layout,
    dtypes: Run,
    task: Task,
    block: Array,
    starts: Array,
    seeds: Array,
    limits: Array,
) -> tuple[Array, Array]:
    """Start the members that have a seed, then run the block until either limit is reached.

    The limits are a number of epochs, and how few members may be left running. Returns the block
    and its history, (1 + LONGEST, members, entry). Row 0 is for the members that started; after
    it, each member has as many rows as it gained epochs.
    """
    epochs, spare = limits[0], limits[1]
    fresh = seeds[:, None] != CARRY_ON

    def with_starts() -> tuple[Array, Array]:
        begun, first = _over_members(functools.partial(start, task))(starts, seeds)
        begun = begun._replace(stop=Stop.EPOCHS.when(seeds == EMPTY, begun.stop))
        return jnp.where(fresh, _packed(begun), block), _packed(first)

    blank = jnp.zeros((len(block), sum(entries.sizes)))
    block, first = jax.lax.cond(fresh.any(), with_starts, lambda: (block, blank))
    runs = jax.tree.map(jnp.astype, layout.unflatten(block), dtypes)

    def unfinished(carry: tuple[Array, Run, Array]) -> Array:
        done, runs, _ = carry
        return (done < epochs) & (jnp.sum(runs.stop == Stop.RUNNING) > spare)

    def epoch(carry: tuple[Array, Run, Array]) -> tuple[Array, Run, Array]:
        done, runs, history = carry
        runs, entry = _over_members(task.epoch)(runs)
        write = jax.lax.dynamic_update_index_in_dim
        return done + 1, runs, write(history, _packed(entry), done + 1, 0)

    history = jnp.broadcast_to(first, (1 + LONGEST, *first.shape))
    _, runs, history = jax.lax.while_loop(unfinished, epoch, (jnp.int32(0), runs, history))
    return _packed(runs), history


def _packed(members: Any) -> Array:
    leaves = jax.tree.leaves(members)
    return jnp.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves], 1, dtype=float)


def _over_members(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap`, except that a block of one drops its axis, for which XLA would copy tables."""

    def mapped(*block: Any) -> Any:
        if len(jax.tree.leaves(block)[0]) > 1:
            return jax.vmap(function)(*block)
        member = function(*jax.tree.map(lambda leaf: leaf[0], block))
        return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), member)

    return mapped
