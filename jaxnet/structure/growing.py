"""Cascade correlation (Fahlman and Lebiere 1990): hidden units added one at a time, then frozen."""

import dataclasses
import itertools
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxnet.core import checks
from jaxnet.core.losses import as_loss
from jaxnet.core.network import Layer, Network, Params
from jaxnet.core.network_objective import Chunk, NetworkObjective
from jaxnet.core.pytrees import pytree, static
from jaxnet.core.transfers import lookup
from jaxnet.engine import runner
from jaxnet.engine.ensemble import Ensemble
from jaxnet.engine.loop import Task
from jaxnet.engine.machine import Size
from jaxnet.structure import members, shared
from jaxnet.structure.recruiting import Newton, Quickprop
from jaxnet.trainers.base import State, Stop

_PATIENCE = 4.0  # units added without a better held-out loss, before growth stops
_MOST_DECADES = 100
_EXACT = 1e-9  # of the targets' variance: an error this small is the ridge's own


class Frame(NamedTuple):
    """The room that a cascade has to grow in.

    Its weights are one matrix, with a row for each hidden unit and then each output, and a column
    for each input, then each hidden unit, then the bias. A unit not yet added is a row of zeros.
    """

    inputs: int
    capacity: int
    outputs: int
    transfer: str
    output: str

    def matrix(self, weights: Any) -> Any:
        return weights.reshape(*weights.shape[:-1], self.capacity + self.outputs, -1)

    def network(self, matrices: np.ndarray) -> tuple[Network, Params]:
        """Members' matrices as one network, with a layer for each unit that any of them has."""
        depth = int(matrices[:, : self.capacity].any(axis=(0, 2)).sum())
        net = Network(
            (self.inputs, *[1] * depth, self.outputs),
            [self.transfer] * depth + [self.output],
            [(a, b) for a, b in itertools.combinations(range(depth + 2), 2) if b > a + 1],
        )
        blocks = [*np.split(matrices, self.capacity + self.outputs, axis=1)[:depth]]
        blocks.append(matrices[:, self.capacity :])
        return net, tuple(
            Layer(block[..., : self.inputs + place].copy(), block[..., -1].copy())
            for place, block in enumerate(blocks)
        )


@pytree
class Cascade:
    """The loss of a cascade on a table, or with a `price` on each weight its GCV estimate."""

    table: Chunk
    price: float
    frame: Frame = static()

    @classmethod
    def on_table(cls, frame: Frame, x: np.ndarray, y: np.ndarray, emphasis: np.ndarray) -> Any:
        emphasis = np.where(np.isnan(y), 0.0, emphasis[:, None])
        if not emphasis.any():
            raise ValueError("every target is missing or has a weight of 0")
        return cls(Chunk(x.T, np.nan_to_num(y).T, emphasis.T), 0.0, frame)

    def output_layer(self, weights: Array) -> tuple[NetworkObjective, Array]:
        """The outputs as a network of their own, on inputs and hidden units; and its weights."""
        frame, (x, y, emphasis) = self.frame, self.table
        matrix = frame.matrix(weights)

        def add(unit: Array, sources: Array) -> Array:
            values = lookup(frame.transfer).apply(matrix[unit, :-1] @ sources + matrix[unit, -1])
            return sources.at[frame.inputs + unit].set(values)

        units = jnp.any(matrix[: frame.capacity] != 0, axis=1).sum()
        sources = jax.lax.fori_loop(0, units, add, jnp.pad(x, ((0, frame.capacity), (0, 0))))
        net = Network((len(sources), frame.outputs), [frame.output])
        error = as_loss("mse" if frame.output == "purelin" else "crossentropy", net)
        chunks = Chunk(sources[None], y[None], emphasis[None])
        layer = NetworkObjective(chunks, emphasis.sum(), net, error, x.shape[1])
        return layer, matrix[frame.capacity :].ravel()

    def loss(self, weights: Array) -> Array:
        layer, own = self.output_layer(weights)
        return layer.loss(own) / jnp.maximum(1 - self.price * jnp.count_nonzero(weights), 0) ** 2


@pytree
class Growth:
    """The trainer behind `cascade`. An epoch adds one unit.

    For classes the loss is the share of outputs that are wrong; otherwise it is the mean squared
    error, with each output's multiplied by `variance`.
    """

    recipe: Newton | Quickprop
    variance: Any
    margin: float = static()

    def init(self, cascade: Cascade, weights: Array, key: Array) -> State:
        return self._refitted(cascade, weights, (jnp.int32(0), key))

    def step(self, cascade: Cascade, state: State) -> tuple[State, Stop]:
        (unit, key), frame = state.memory, cascade.frame
        layer, own = cascade.output_layer(state.weights)
        incoming, outgoing = self.recipe.recruit(layer, own, jax.random.fold_in(key, unit))
        matrix = frame.matrix(state.weights).at[unit].set(incoming)
        matrix = matrix.at[frame.capacity :, frame.inputs + unit].set(outgoing)
        return self._refitted(cascade, matrix.ravel(), (unit + 1, key)), Stop.RUNNING

    def _refitted(self, cascade: Cascade, weights: Array, memory: Any) -> State:
        layer, own = cascade.output_layer(weights)
        own = self.recipe.refit(layer, own)
        if layer.is_likelihood:
            middle = None if cascade.frame.output == "softmax" else 0.5
            layer = shared.scored_by(layer, shared.WrongSide(middle, self.margin))
        else:
            emphasis = layer.chunks.emphasis * self.variance[None, :, None]
            layer = dataclasses.replace(layer, chunks=layer.chunks._replace(emphasis=emphasis))
        return State(weights.at[-len(own) :].set(own), layer.loss(own), {}, memory)


def job(
    training: Any,
    validation: Any,
    seeds: np.ndarray,
    method: str = "newton",
    candidates: int | None = None,
    goal: float = _EXACT,
    variance: Any = 1.0,
) -> runner.Job:
    """Growth on one `Cascade`, to the size that does best on another, if there is one."""
    frame = training.frame
    if method == "quickprop":
        recipe: Any = Quickprop(candidates or 8, frame.transfer)
    else:
        recipe = Newton(candidates or 32, frame.transfer)
    margin = 0.1 if method == "quickprop" else 0.0  # published: every output within 0.4
    trainer: Any = Growth(recipe, variance + np.zeros(frame.outputs), margin)
    task = Task(training, trainer, frame.capacity, goal, validation, _PATIENCE)
    width = frame.inputs + frame.capacity + 1
    errors = training.table.y.shape[1] * (width + recipe.pool)
    starts = np.zeros((len(seeds), (frame.capacity + frame.outputs) * width))
    return runner.Job(task, starts, seeds, Size(errors, frame.outputs * width, True), vmapped=False)


def cascade(
    x: ArrayLike,
    y: ArrayLike,
    *,
    seeds: shared.Seeds = 1,
    max_units: int = 30,
    transfer: Literal["tansig", "radbas"] = "tansig",
    method: Literal["newton", "quickprop"] = "newton",
    candidates: int | None = None,
    goal: float | None = None,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    weights: ArrayLike | None = None,
) -> Ensemble:
    """Grow a network one hidden unit at a time, each fed by the inputs and all earlier units.

    Targets of 0 and 1, or −1 and 1, are classes: an output above their middle means 1, and growth
    ends when every row is right, so noisy classes need `validation` rows. Any others are
    quantities: growth ends at `goal`, or without one at the size that generalised cross-validation
    prefers. An epoch adds one unit, so `history["loss"]` is the share wrong, or the mean squared
    error, at each size.

    Args:
        x: Inputs, (rows, inputs), on any scale.
        y: Targets, (rows, outputs) or (rows,). Each NaN is skipped.
        seeds: Such as `range(50)`; a number N means seeds 0 to N − 1.
        max_units: The most hidden units.
        transfer: Of the hidden units: sigmoid, or "radbas" for Gaussian.
        method: "newton" trains candidates by Adam on whitened inputs, and outputs by Newton's
            method. "quickprop" is the published algorithm, which needs more units.
        candidates: Units trained in each round, of which the best stays: 32, or 8 for quickprop.
        goal: Stop when the loss is this low.
        validation: Held-out (x, y). The size that did best on them is the one returned.
        weights: One for each row. A weight of 2 counts a row twice.
    """
    x, y = checks.as_examples(x, y, None, None)
    seeds, signed = checks.seed_list(seeds), shared.is_signed(y)
    classes = signed or shared.is_binary(y)
    checks.one_of("method", method, ("newton", "quickprop"))
    frame = Frame(
        x.shape[1],
        checks.whole_number("max_units", max_units, least=1),
        y.shape[1],
        checks.one_of("transfer", transfer, ("tansig", "radbas")),
        "logsig" if classes else "purelin",
    )
    x_centre, x_scale = shared.standardisation(x)
    y_centre, y_scale = shared.standardisation(y)
    if classes:  # onto 0 and 1
        y_centre[:], y_scale[:] = (-1, 2) if signed else (0, 1)
    checks.require_squarable("cascade", y_scale, _MOST_DECADES)

    def on_table(x: np.ndarray, y: np.ndarray, weights: Any = None) -> Any:
        emphasis = checks.as_weights("weights", weights, len(x))
        return Cascade.on_table(frame, (x - x_centre) / x_scale, (y - y_centre) / y_scale, emphasis)

    training, judge = on_table(x, y, weights), None
    if validation is not None:
        judge = on_table(*shared.held_out(validation, x, y))
    elif goal is None and not classes:
        judge = dataclasses.replace(training, price=1 / np.count_nonzero(training.table.emphasis))
    if candidates is not None:
        candidates = checks.whole_number("candidates", candidates, least=1)
    goal = checks.number("goal", _EXACT * y_scale.min() ** 2 if goal is None else goal, "[0, inf)")
    (outcome,) = runner.run([job(training, judge, seeds, method, candidates, goal, y_scale**2)])

    matrices = shared.for_raw_inputs(frame.matrix(outcome.best.weights), x_centre, x_scale)
    if signed:  # 2·logsig(n) − 1 = tansig(n/2)
        matrices[:, frame.capacity :] /= 2
        frame = frame._replace(output="tansig")
    else:
        matrices[:, frame.capacity :] *= y_scale[:, None]
        matrices[:, frame.capacity :, -1] += y_centre
    return members.trained(*frame.network(matrices), seeds, outcome, x, y)
