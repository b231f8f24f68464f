"""Training NARX networks that stay sound in closed loop.

A network starts as the least-squares linear ARX model, with tanh units that barely contribute.
LM then minimises the error of ever longer free runs (multiple shooting), plus a penalty on the
departure from that start. Far outside the data the tanh units level off, and what is left
is close to the linear model, so a stable plant seldom gives an unstable network.

Neighbouring lags are nearly equal, and the dynamics lie in their small differences. So the penalty
is measured in partly whitened inputs: the weights are origin + basis·θ, with the penalty on θ².
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from jax import Array

from jaxnet.core.curvature import Primal
from jaxnet.core.network import Layer, flatten
from jaxnet.core.objective import Penalised
from jaxnet.core.pytrees import pytree
from jaxnet.dynamic.objective import RecurrentObjective
from jaxnet.dynamic.runs import Runs, Series, Shape, correlation_time
from jaxnet.engine import runner
from jaxnet.engine.loop import Task
from jaxnet.trainers.lm import lm

# These were set on held-out blocks of training records, and on simulated plants.
_FLOOR = 0.15  # added to each variance before whitening, which would otherwise magnify noise
_FIRST_DECAY = 10.0  # times the ARX model's mean squared error
_DECAY, _PERSISTENCE, _MOST_DECAY = 5.0, 1.7, 0.5  # see `_decay`
_WORTH_OPTIMISING = 10_000  # errors; below this, compiling takes longer than training
_TRAINER = lm(0.1, decrease=1 / 3, increase=4.0, max_damping=1e8, min_grad=1e-6)


class Prior(NamedTuple):
    """The sizes that the penalty expects of a network's parts."""

    name: str
    inner: float  # of a tanh unit's net input
    outer: float  # of the units' sum
    linear: float  # of the change in the linear path, as a multiple of the ARX model's error


CAUTIOUS = Prior("cautious", 1.0, 0.3, 2.0)
# Large multiples of gently bent units are nearly polynomials: precise, but they need more data.
SMOOTH = Prior("smooth", 0.4, 3.0, 10.0)


class Member(NamedTuple):
    """One network in training."""

    shape: Shape
    seed: int
    origin: np.ndarray  # the linear ARX model, beside random units that have no say
    basis: np.ndarray
    theta: np.ndarray
    decay: float  # for the next stage
    curve: np.ndarray  # the penalised loss at each epoch, through all stages
    stop: str = "least squares"

    @property
    def weights(self) -> np.ndarray:
        return self.origin + self.basis @ self.theta


def start(
    series: Series,
    shape: Shape,
    rows: np.ndarray,
    prior: Prior = CAUTIOUS,
    seed: int = 0,
    stream: tuple[int, ...] = (),
) -> Member:
    """A member that computes the linear ARX model of these rows. A seed has many streams."""
    x, y = series.regressors(shape, rows, series.filled()), series.y[rows]
    complete = ~np.isnan(series.regressors(shape, rows, series.y)).any(axis=1)
    # A line drawn across a gap has seen the value it is to predict, so such rows count for little.
    slopes, errors = _least_squares(x, y, np.where(complete, 1.0, 0.03))
    noise = float(np.sum(errors**2) / max(np.count_nonzero(errors), 1))

    (outputs, width), hidden = slopes[:, :-1].shape, shape.hidden
    variances, axes = np.linalg.eigh(x.T @ x / len(x))
    floored = np.maximum(variances, 0) + _FLOOR
    whiten = (axes / np.sqrt(floored)) @ axes.T / math.sqrt(max(np.sum(variances / floored), 1))
    unit = scipy.linalg.block_diag(prior.inner * whiten, 1.0)
    linear = prior.linear * max(math.sqrt(noise), 0.01) * whiten
    output = scipy.linalg.block_diag(
        linear, prior.outer * np.eye(hidden) / math.sqrt(hidden or 1), 1.0
    )

    rng = np.random.default_rng([seed, *stream])
    last = np.zeros((outputs, width + hidden + 1))
    last[:, width:-1] = rng.normal(0, 1e-3, (outputs, hidden))
    # Units drawn toward zero would die early, while the errors are still mostly noise.
    anchors = rng.normal(size=(hidden, width + 1)) @ unit
    return Member(
        shape,
        seed,
        np.append(anchors, np.insert(slopes, [width] * hidden, 0.0, axis=1)),
        scipy.linalg.block_diag(*[unit] * hidden, *[output] * outputs),
        np.append(np.zeros_like(anchors), last),
        _FIRST_DECAY * noise,
        np.array([noise]),
    )


def _least_squares(
    x: np.ndarray, y: np.ndarray, emphasis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(outputs, inputs + 1) slopes, the intercept last, and the errors, which are 0 in a gap."""
    x = np.column_stack([x, np.ones(len(x))])
    slopes = []
    for column in y.T:
        weighted = x.T * np.where(np.isnan(column), 0, emphasis)[None]
        ridge = 1e-9 * len(x) * np.eye(x.shape[1])  # noise-free lags can be exactly collinear
        slopes.append(np.linalg.solve(weighted @ x + ridge, weighted @ np.nan_to_num(column)))
    return np.array(slopes), np.nan_to_num(x @ np.transpose(slopes) - y)


def _places_in(series: Series, shape: Shape, frame: Shape) -> np.ndarray:
    """Where the weights of a shape stand among those of a larger one."""
    by_input = np.repeat(np.isin(frame.input_lags, shape.input_lags), series.x.shape[1])
    by_output = np.repeat(np.isin(frame.feedback_lags, shape.feedback_lags), series.y.shape[1])
    inputs, units = np.append(by_input, by_output), np.arange(frame.hidden) < shape.hidden
    outputs = np.ones(series.y.shape[1], bool)
    layers = (
        Layer(np.outer(units, inputs), units),
        Layer(np.outer(outputs, np.append(inputs, units)), outputs),
    )
    return np.flatnonzero(flatten(layers if frame.hidden else layers[1:]))


def framed(series: Series, members: Sequence[Member], frame: Shape) -> np.ndarray:
    """(members, weights) of a larger network that computes the same, with zeros for the rest."""
    weights = np.zeros((len(members), series.loop(frame).net.size))
    for row, member in zip(weights, members, strict=True):
        row[_places_in(series, member.shape, frame)] = member.weights
    return weights


@pytree
class _Departure:
    """An objective in θ. Unused weights have no basis, so that shapes can share compiled code."""

    inner: RecurrentObjective
    origin: Any
    basis: Any

    @property
    def count(self) -> Any:
        return self.inner.count

    def loss(self, theta: Array) -> Array:
        return self.inner.loss(self.origin + self.basis @ theta)

    def curvature(self, theta: Array) -> Primal:
        gram, gradient = self.inner.curvature(self.origin + self.basis @ theta)
        return Primal(self.basis.T @ gram @ self.basis, gradient @ self.basis)


def advance(
    series: Series, frame: Shape, work: Sequence[tuple[Member, Runs]], epochs: int
) -> list[Member]:
    """Train each member on its own runs, which were cut for `frame`."""
    size = series.loop(frame).net.size
    jobs, places = [], [_places_in(series, member.shape, frame) for member, _ in work]
    for (member, runs), own in zip(work, places, strict=True):
        origin, basis, theta = np.zeros(size), np.zeros((size, size)), np.zeros((1, size))
        origin[own], basis[np.ix_(own, own)], theta[0, own] = (
            member.origin,
            member.basis,
            member.theta,
        )
        objective: Any = _Departure(runs.objective, origin, basis)
        task = Task(Penalised(objective, member.decay), _TRAINER, epochs)
        seed, work_size = np.array([member.seed]), runs.objective.size(True)
        quick = work_size.errors < _WORTH_OPTIMISING
        jobs.append(runner.Job(task, theta, seed, work_size, vmapped=False, quick=quick))

    trained = []
    for (member, runs), own, outcome in zip(work, places, runner.run(jobs), strict=True):
        member = member._replace(
            theta=outcome.best.weights[0, own],
            curve=np.append(member.curve, outcome.history["loss"][0, 1:]),
            stop=str(outcome.stop[0]),
        )
        errors = runs.outputs(framed(series, [member], frame))[0] - runs.measured
        trained.append(member._replace(decay=_decay(errors[~np.isnan(errors).all(axis=1)])))
    return trained


def _decay(errors: np.ndarray) -> float:
    """The penalty that suits these errors: their variance, times more the longer they persist."""
    if not len(errors):
        return _MOST_DECAY
    return min(
        _DECAY * float(np.nanmean(errors**2)) * correlation_time(errors) ** _PERSISTENCE,
        _MOST_DECAY,
    )
