"""Upstart (Frean 1990): a tree of threshold units, each correcting its parent's mistakes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxnet.core import checks
from jaxnet.core.network import Layer, Network, Params
from jaxnet.core.pytrees import pytree, static
from jaxnet.engine import runner
from jaxnet.engine.ensemble import Ensemble
from jaxnet.engine.loop import Task
from jaxnet.engine.machine import Size
from jaxnet.structure import members, shared
from jaxnet.trainers.base import State, Stop


class Patterns(NamedTuple):
    """The rows to learn."""

    x: Any  # (rows, inputs + 1), each input scaled to [0, 1]
    signs: Any  # (rows,): 1 where the output should fire, and otherwise −1


class Queue(NamedTuple):
    """The units in the order they were asked for. Those before `trained` are frozen."""

    signs: Array  # (capacity, rows): each unit's targets, with 0 on rows that it may ignore
    parents: Array
    effects: Array  # 1 if a unit turns its parent on, −1 if off
    trained: Array
    length: Array
    key: Array


@pytree
class Upstart:
    """The trainer behind `upstart`. An epoch trains one unit and queues its daughters.

    The loss is the corrections still owed, for each row; at 0 the tree is exact.
    """

    passes: int
    temperature: float
    restarts: int = static()

    def init(self, patterns: Patterns, weights: Array, key: Array) -> State:
        capacity, zero = len(weights) // patterns.x.shape[1], jnp.int32(0)
        signs = jnp.zeros((capacity, len(patterns.x)), jnp.int8).at[0].set(patterns.signs)
        links = jnp.zeros(capacity, jnp.int32)
        queue = Queue(signs, links, links, zero, zero + 1, key)
        owed = jnp.mean(patterns.signs > 0, dtype=weights.dtype)
        return State(weights, owed, {"parent": zero, "effect": zero}, queue)

    def step(self, patterns: Patterns, state: State) -> tuple[State, jax.typing.ArrayLike]:
        queue, x = state.memory, patterns.x
        unit, signs = queue.trained, queue.signs[queue.trained]
        weights = self._best_unit(x, signs, jax.random.fold_in(queue.key, unit))
        fired = jnp.where(x @ weights >= 0, 1, -1)
        wrong = signs * fired < 0
        for effect in (-1, 1):
            # A daughter may ignore rows that are right already, and that its firing keeps right.
            targets = jnp.where(fired == effect, -(signs == -effect).astype(int), signs * effect)
            queue = queue._replace(
                signs=queue.signs.at[queue.length].set(targets.astype(jnp.int8), mode="drop"),
                parents=queue.parents.at[queue.length].set(unit, mode="drop"),
                effects=queue.effects.at[queue.length].set(effect, mode="drop"),
                length=queue.length + jnp.any(targets > 0),
            )
        owed = jnp.round(state.loss * len(x)) - jnp.sum(signs > 0) + jnp.sum(wrong)
        return State(
            jax.lax.dynamic_update_slice(state.weights, weights, (unit * len(weights),)),
            owed / len(x),
            {"parent": queue.parents[unit], "effect": queue.effects[unit]},
            queue._replace(trained=unit + 1),
        ), Stop.RUNNING

    def _best_unit(self, x: Array, signs: Array, key: Array) -> Array:
        """The best that several thermal perceptrons (Frean 1992) reach at the end of any pass.

        Each follows Δw = rate·(t − o)·x·exp(−|net input|/T), as the rate and T fall to 0.
        """
        wanted, count = jnp.argsort(signs == 0), jnp.sum(signs != 0)  # its own rows come first
        x, signs = x[wanted], signs[wanted].astype(x.dtype)

        def one_pass(carry: Any) -> Any:
            done, units, best, least = carry
            rate = 1 - done / self.passes
            rows = jax.random.bits(jax.random.fold_in(key, done), (len(x),), jnp.uint32) % count
            drawn = x[rows] * signs[rows, None]

            def present(place: Array, units: Array) -> Array:
                row = drawn[place][:, None]
                margin = jnp.sum(units * row, axis=0, keepdims=True)
                heat = jnp.exp(margin / (rate * self.temperature))
                return units + jnp.where(margin <= 0, rate * heat, 0.0) * row

            units = jax.lax.fori_loop(0, count, present, units)
            errors = _errors(x @ units, signs)
            better = errors.min() < least
            best = jnp.where(better, units[:, errors.argmin()], best)
            return done + 1, units, best, jnp.minimum(least, errors.min())

        units = jax.random.uniform(key, (x.shape[1], self.restarts), x.dtype, -0.5, 0.5)
        sure = _sure_units(x, signs)
        errors = _errors(x @ sure, signs)
        return jax.lax.while_loop(
            lambda carry: (carry[0] < self.passes) & (carry[3] > 0),
            one_pass,
            (jnp.zeros((), int), units, sure[:, errors.argmin()], errors.min()),
        )[2]


def _errors(net_inputs: Array, signs: Array) -> Array:
    """Each unit's errors, or infinity if it has no row of some class right.

    A daughter of such a unit would face all of its parent's rows again, and so on for ever.
    """
    on, off = (signs > 0)[:, None], (signs < 0)[:, None]
    hits, passed = jnp.sum(on & (net_inputs >= 0), 0), jnp.sum(off & (net_inputs < 0), 0)
    errors = jnp.sum(signs != 0) - hits - passed
    return jnp.where((errors == 0) | ((hits > 0) & (passed > 0)), errors, jnp.inf)


def _sure_units(x: Array, signs: Array) -> Array:
    """Units that guarantee progress, as columns.

    The first fires on the outermost row that should; if the inputs are binary, on that row alone.
    The second parts it from the nearest row that should not. The third always fires.
    """
    x = x[:, :-1]
    row = x[jnp.argmax(jnp.where(signs > 0, jnp.sum((x - 0.5) ** 2, axis=1), -1))]
    other = x[jnp.argmin(jnp.where(signs < 0, jnp.sum((x - row[None]) ** 2, axis=1), jnp.inf))]
    directions = jnp.stack([2 * row - 1, row - other, 0 * row], axis=1)
    return jnp.vstack([directions, (jnp.array([0, 0, 1]) - (row + other) / 2 @ directions)[None]])


def upstart(
    x: ArrayLike,
    y: ArrayLike,
    *,
    seeds: shared.Seeds = 1,
    max_units: int = 500,
    passes: int = 300,
    restarts: int = 8,
    temperature: float = 1.0,
) -> Ensemble:
    """Grow a tree of threshold units until every row is right.

    A unit that is wrongly on, or wrongly off, gets a daughter that learns to fire on just those
    rows and overrule it. It is made for binary inputs; real ones work, but need more units than
    `cascade` does. A member's `epochs` is its number of units, the output included.

    Args:
        x: Inputs, (rows, inputs).
        y: One target a row: 0 or 1, or −1 or 1. The output takes the same form.
        seeds: Such as `range(50)`; a number N means seeds 0 to N − 1.
        max_units: The most hidden units. A seed that needs more stops at "epoch limit reached".
        passes: Over the rows, in training one unit.
        restarts: Units trained for each place in the tree. The published method has 1.
        temperature: Where T starts, for inputs scaled to [0, 1].
    """
    x, on, transfer = shared.threshold_examples(x, y)
    if on.shape[1] != 1:
        raise ValueError(f"upstart learns one output at a time, but y has {on.shape[1]} columns")
    shared.require_consistent(x, on)
    seeds, capacity = checks.seed_list(seeds), checks.whole_number("max_units", max_units) + 1
    trainer: Any = Upstart(
        checks.whole_number("passes", passes, least=1),
        checks.number("temperature", temperature),
        checks.whole_number("restarts", restarts, least=1),
    )
    low, span = x.min(axis=0), np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1.0)
    signs = 2 * on.astype(np.int8) - 1
    patterns: Any = Patterns(shared.with_ones((x - low) / span), signs[:, 0])
    silent = np.tile(np.append(np.zeros(x.shape[1]), -1.0), capacity)
    size = Size(len(x) * capacity // 8, silent.size, False)
    starts = np.broadcast_to(silent, (len(seeds), silent.size))
    (outcome,) = runner.run(
        [runner.Job(Task(patterns, trainer, capacity, 0.0), starts, seeds, size, vmapped=False)]
    )

    units = outcome.best.weights.reshape(len(seeds), capacity, -1)[
        :, : max(outcome.epochs.max(), 1)
    ]
    # A daughter's weight exceeds any net input that inputs within their range can give.
    overrule = np.abs(units).sum(axis=-1) + 1
    net, params = _layered(shared.for_raw_inputs(units, low, span), overrule, outcome, transfer)
    return members.trained(net, params, seeds, outcome, x, on if transfer == "hardlim" else signs)


def _layered(
    units: np.ndarray, overrule: np.ndarray, outcome: runner.Outcome, transfer: str
) -> tuple[Network, Params]:
    """The trees as one network: a layer for each generation, youngest first, all fed the inputs."""
    count, inputs = len(units), units.shape[-1] - 1
    parents, effects = (outcome.history[name][:, 1:] for name in ("parent", "effect"))
    generation, place = np.zeros((2, *units.shape[:2]), int)
    widths = np.zeros(units.shape[:2], int)
    widths[:, 0] = 1
    daughters = [(m, unit) for m in range(count) for unit in range(1, outcome.epochs[m])]
    for m, unit in daughters:
        level = generation[m, unit] = generation[m, int(parents[m, unit])] + 1
        place[m, unit] = widths[m, level]
        widths[m, level] += 1

    depth = generation.max() + 1
    net = Network(
        (inputs, *widths.max(axis=0)[:depth][::-1]),
        ["hardlim"] * (depth - 1) + [transfer],
        [(0, layer) for layer in range(2, depth + 1)],
    )
    blocks = [np.zeros((count, size, fan_in + 1)) for size, fan_in in net.shapes[::-1]]
    own = [*range(inputs), -1]
    blocks[0][:, 0, own] = units[:, 0]
    for m, unit in daughters:
        level, parent = generation[m, unit], int(parents[m, unit])
        blocks[level][m, place[m, unit], own] = units[m, unit]
        link = effects[m, unit] * overrule[m, parent]
        blocks[level - 1][m, place[m, parent], inputs + place[m, unit]] = link
    return net, tuple(Layer(block[..., :-1], block[..., -1]) for block in blocks[::-1])
