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
        self.runs, self.entries = Layout.of(jax.eval_shape(_narrowed, run)), Layout.of(entry)
        self.like: Run = run  # the shape and type of each part
        self.epoch_seconds = np.inf  # as last measured; it decides when Python looks in, no more
        block = np.zeros((len(starts), sum(self.runs.sizes)))
        with jax.default_device(device):
            self.code = machine.compile_anew(
                *(task, block, starts, np.zeros(len(starts), np.int64), np.zeros(2, np.int32)),
                function=functools.partial(_advance, self, start),
                quick=quick,
            )


def _advance(
    segment: Segment,
    start: Callable[..., Any],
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
        return jnp.where(fresh, _packed(_narrowed(begun)), block), _packed(first)

    blank = jnp.zeros((len(block), sum(segment.entries.sizes)))
    block, first = jax.lax.cond(fresh.any(), with_starts, lambda: (block, blank))
    runs = jax.tree.map(_restored, segment.runs.unflatten(block), segment.like)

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
    return _packed(_narrowed(runs)), history


def _packed(members: Any) -> Array:
    leaves = jax.tree.leaves(members)
    return jnp.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves], 1, dtype=float)


def _narrowed(run: Run) -> Run:
    """A run whose memory float64 holds exactly: keys, complex and 64-bit numbers become pairs."""

    def narrowed(leaf: Array) -> Array:
        if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return jax.random.key_data(leaf)
        if jnp.iscomplexobj(leaf):
            return jnp.stack([leaf.real, leaf.imag], -1)
        wide = leaf.dtype in (np.int64, np.uint64)
        return jax.lax.bitcast_convert_type(leaf, np.uint32) if wide else leaf

    return run._replace(state=run.state._replace(memory=jax.tree.map(narrowed, run.state.memory)))


def _restored(members: Array, like: Any) -> Array:
    """A leaf of the unpacked block, in its own type again."""
    if members.shape[1:] == like.shape:
        return members.astype(like.dtype)
    if jnp.issubdtype(like.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(members.astype(np.uint32), dtype=like.dtype)
    if jnp.issubdtype(like.dtype, np.complexfloating):
        return jax.lax.complex(members[..., 0], members[..., 1]).astype(like.dtype)
    return jax.lax.bitcast_convert_type(members.astype(np.uint32), like.dtype)


def _over_members(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap`, except that a block of one drops its axis, for which XLA would copy tables."""

    def mapped(*block: Any) -> Any:
        if len(jax.tree.leaves(block)[0]) > 1:
            return jax.vmap(function)(*block)
        member = function(*jax.tree.map(lambda leaf: leaf[0], block))
        return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), member)

    return mapped
