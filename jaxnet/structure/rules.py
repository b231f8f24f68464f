"""The perceptron rule (Rosenblatt 1958) and the delta rule (Widrow and Hoff 1960)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxnet.core import checks
from jaxnet.core.network import Network, Params, unflatten
from jaxnet.core.pytrees import pytree, static
from jaxnet.engine import runner
from jaxnet.engine.ensemble import Ensemble
from jaxnet.engine.loop import Task
from jaxnet.engine.machine import Size
from jaxnet.structure import members
from jaxnet.structure.shared import (
    Seeds,
    for_raw_inputs,
    standardisation,
    threshold_examples,
    with_ones,
)
from jaxnet.trainers.base import State, Stop, stationary

_FLAT = 1e-10  # the errors' correlation with the inputs, at which the delta rule has arrived


@pytree
class Sides:
    """The objective of a layer of threshold units: the share of rows on the wrong side."""

    x: Any  # (rows, inputs + 1)
    signs: Any  # (rows, units): 1 where a unit should fire, and otherwise −1
    tie: float  # a net input this near 0 is a mistake, since rounding would decide its side
    net: Network = static()

    def errors(self, units: Array) -> Array:
        """Each unit's errors, and a trace for each tie, so that none is left at the goal."""
        net_inputs = self.x @ units.T
        wrong = (net_inputs >= 0) != (self.signs > 0)
        return jnp.sum(wrong + 1e-9 * (jnp.abs(net_inputs) <= self.tie), axis=0)

    def params(self, weights: Array) -> Params:
        return unflatten(self.net, weights)


@pytree
class PerceptronRule:
    """The trainer behind `perceptron`. Its memory holds the moving weights, beside the pocket's."""

    rate: float
    rate_decay: float
    pocket: bool = static()

    def init(self, sides: Sides, weights: Array, key: Array) -> State:
        units = weights.reshape(sides.net.sizes[-1], -1)
        errors = sides.errors(units)
        figures = {"mistakes": jnp.zeros(())}
        return State(weights, errors.sum() / sides.signs.size, figures, (units, errors, key))

    def step(self, sides: Sides, state: State) -> tuple[State, Stop]:
        units, least, key = state.memory
        rate = _decayed(self.rate, self.rate_decay, state)
        key, shuffle = jax.random.split(key)
        order = shuffled(shuffle, len(sides.x))

        def present(carry: Any, row: Array) -> tuple[Any, None]:
            units, mistakes, run, longest, steadiest = carry
            x, signs = sides.x[row][None], sides.signs[row]
            wrong = signs * jnp.sum(units * x, axis=1) <= sides.tie
            run = jnp.where(wrong, 0.0, run + 1)
            if self.pocket:
                steadiest = jnp.where((run > longest)[:, None], units, steadiest)
            units += jnp.where(wrong, rate * signs, 0.0)[:, None] * x
            return (units, mistakes + wrong, run, jnp.maximum(run, longest), steadiest), None

        zeros = jnp.zeros(len(units))
        (units, mistakes, _, _, steadiest), _ = jax.lax.scan(
            present, (units, zeros, zeros, zeros, units), order
        )
        kept = state.weights.reshape(units.shape)
        for rival in (steadiest, units) if self.pocket else (units,):
            errors = sides.errors(rival)
            taken = (errors < least) | (not self.pocket)
            kept, least = jnp.where(taken[:, None], rival, kept), jnp.where(taken, errors, least)
        return State(
            kept.ravel(),
            least.sum() / sides.signs.size,
            {"mistakes": state.figures["mistakes"] + mistakes.sum()},
            (units, least, key),
            state.evaluations + 1,
        ), Stop.RUNNING


def shuffled(key: Array, count: int) -> Array:
    """A random order. Sorting one array of keyed indices is far faster than `permutation`."""
    keyed = jax.random.bits(key, (count,), jnp.uint64) << 32 | jnp.arange(count, dtype=jnp.uint64)
    return jax.lax.sort(keyed, is_stable=False).astype(jnp.uint32)


def perceptron(
    x: ArrayLike,
    y: ArrayLike,
    *,
    seeds: Seeds = 1,
    epochs: int = 1000,
    rate: float = 1.0,
    rate_decay: float = 0.0,
    pocket: bool = True,
    spread: float = 0.0,
    record: Callable[[Any], Any] | None = None,
) -> Ensemble:
    """Train a threshold unit for each output by the perceptron rule, Δw = rate·(t − o)·x.

    Rows come in an order that the seed shuffles each epoch. A seed's `stop` is "goal met" if it
    separated the classes, and "epoch limit reached" if not. `history["mistakes"]` counts the
    updates: from weights of 0 at a constant rate, separable rows need at most (R/γ)².

    Args:
        x: Inputs, (rows, inputs).
        y: Targets, (rows, outputs) or (rows,): 0 or 1, or −1 or 1. The outputs take the same form.
        seeds: Such as `range(50)`; a number N means seeds 0 to N − 1.
        epochs: The most passes over the rows.
        rate: The learning rate.
        rate_decay: The rate in epoch k, from 0, is rate/(1 + rate_decay·k).
        pocket: Return the weights with the fewest errors, not the last (Gallant 1990). Each epoch
            tries its last weights and those that had its longest run without a mistake.
        spread: Weights start uniform on (−spread, spread).
        record: As for `train`.
    """
    x, on, transfer = threshold_examples(x, y)
    seeds, spread = checks.seed_list(seeds), checks.number("spread", spread, "[0, inf)")
    rate, rate_decay = (
        checks.number("rate", rate),
        checks.number("rate_decay", rate_decay, "[0, inf)"),
    )
    net, signs = Network((x.shape[1], on.shape[1]), [transfer]), 2.0 * on - 1
    sides: Any = Sides(with_ones(x), signs, 1e-10 * rate, net)
    rule: Any = PerceptronRule(rate, rate_decay, bool(pocket))
    task = Task(sides, rule, checks.whole_number("epochs", epochs), goal=0.0, record=record)
    outcome = _run(task, net, seeds, spread, on.size)
    targets = on if transfer == "hardlim" else signs
    return members.trained(net, unflatten(net, outcome.best.weights), seeds, outcome, x, targets)


@pytree
class Plane:
    """The objective of a layer of linear units, whose weights act on standardised inputs."""

    x: Any  # (rows, inputs + 1)
    y: Any  # (rows, units)
    to_raw: Any  # (inputs + 1, inputs + 1): turns a unit's weights into those on the raw inputs
    net: Network = static()

    def params(self, weights: Array) -> Params:
        return unflatten(self.net, (weights.reshape(self.net.sizes[-1], -1) @ self.to_raw).ravel())


@pytree
class DeltaRule:
    """The trainer behind `delta_rule`. Its memory holds the errors, t − o."""

    rate: float
    rate_decay: float
    online: bool = static()

    def init(self, plane: Plane, weights: Array, key: Array) -> State:
        errors = plane.y - plane.x @ weights.reshape(plane.y.shape[1], -1).T
        return State(weights, jnp.mean(errors**2), {}, (errors, key))

    def step(self, plane: Plane, state: State) -> tuple[State, Array]:
        errors, key = state.memory
        rate = _decayed(self.rate, self.rate_decay, state)
        units, downhill = state.weights.reshape(plane.y.shape[1], -1), errors.T @ plane.x

        def present(units: Array, row: Array) -> tuple[Array, None]:
            x = plane.x[row][None]
            return units + rate * (plane.y[row] - jnp.sum(units * x, axis=1))[:, None] * x, None

        if self.online:
            key, shuffle = jax.random.split(key)
            units, _ = jax.lax.scan(present, units, shuffled(shuffle, len(plane.x)))
        else:
            units += rate * downhill / len(plane.x)
        moved = self.init(plane, units.ravel(), key)._replace(evaluations=state.evaluations + 1)
        return moved, stationary(downhill, _FLAT * jnp.linalg.norm(errors) * len(errors) ** 0.5)


def _decayed(rate: float, rate_decay: float, state: State) -> Any:
    return rate / (1 + rate_decay * (state.evaluations - 1))  # an epoch evaluates the loss once


def delta_rule(
    x: ArrayLike,
    y: ArrayLike,
    *,
    seeds: Seeds = 1,
    epochs: int = 1000,
    online: bool = False,
    rate: float | None = None,
    rate_decay: float | None = None,
    standardise: bool = True,
    record: Callable[[Any], Any] | None = None,
) -> Ensemble:
    """Train a linear unit for each output by the delta rule, Δw = rate·(t − o)·x.

    This is gradient descent on the squared error, so it approaches the least-squares weights
    whether or not the classes can be separated. A seed that got there stops at "gradient vanished".

    Args:
        x: Inputs, (rows, inputs).
        y: Targets, (rows, outputs) or (rows,).
        seeds: Such as `range(50)`; a number N means seeds 0 to N − 1.
        epochs: The most passes over the rows.
        online: Update after each row, in shuffled order, not by the mean over all rows.
        rate: By default one that cannot diverge: 1 over the largest eigenvalue of the mean of
            xxᵀ, or on-line, 1 over the largest |x|².
        rate_decay: The rate in epoch k, from 0, is rate/(1 + rate_decay·k). By default 0, and
            on-line 1, because at a constant rate the weights would never settle.
        standardise: Learn on inputs of mean 0 and spread 1, without which the rule is very slow
            on most tables. The weights returned are for x as given.
        record: As for `train`.
    """
    x, y = checks.as_examples(x, checks.as_table("y", y, None), None, None)
    seeds, net = checks.seed_list(seeds), Network((x.shape[1], y.shape[1]))
    to_raw = np.eye(x.shape[1] + 1)
    if standardise:
        to_raw = for_raw_inputs(to_raw, *standardisation(x))
    rows = with_ones(x) @ to_raw.T
    if rate is None:
        rate = 1 / (np.max(np.sum(rows**2, 1)) if online else np.linalg.norm(rows, 2) ** 2 / len(x))
    decay = float(online) if rate_decay is None else rate_decay
    plane: Any = Plane(rows, y, to_raw, net)
    rule: Any = DeltaRule(
        checks.number("rate", rate), checks.number("rate_decay", decay, "[0, inf)"), bool(online)
    )
    task = Task(plane, rule, checks.whole_number("epochs", epochs), record=record)
    outcome = _run(task, net, seeds, 0.1 * y.std(), y.size)
    units = outcome.best.weights.reshape(len(seeds), y.shape[1], -1) @ to_raw
    return members.trained(net, unflatten(net, units.reshape(len(seeds), -1)), seeds, outcome, x, y)


def _run(task: Task, net: Network, seeds: np.ndarray, spread: float, errors: int) -> runner.Outcome:
    starts = np.stack([np.random.default_rng(s).uniform(-spread, spread, net.size) for s in seeds])
    return runner.run([runner.Job(task, starts, seeds, Size(errors, net.size, False))])[0]
