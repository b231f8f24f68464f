"""Records of a plant, cut into free runs that each start from measured outputs."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from jaxnet.core.network import Network
from jaxnet.dynamic.objective import RecurrentObjective, in_lanes
from jaxnet.dynamic.recurrence import Drive, Loop, lagged

_SHORT_GAP = 20  # rows without a measurement that a run is trusted to cross


class Shape(NamedTuple):
    """A NARX network: a linear path, and beside it `hidden` tanh units."""

    input_lags: tuple[int, ...]
    feedback_lags: tuple[int, ...]
    hidden: int = 0

    @property
    def depth(self) -> int:
        """The longest lag."""
        return max((*self.input_lags, *self.feedback_lags))

    def __or__(self, other: "Shape") -> "Shape":
        """The smallest shape that holds both."""
        return Shape(
            tuple(sorted({*self.input_lags, *other.input_lags})),
            tuple(sorted({*self.feedback_lags, *other.feedback_lags})),
            max(self.hidden, other.hidden),
        )


def union(shapes: list[Shape]) -> Shape:
    return functools.reduce(Shape.__or__, shapes)


class Series(NamedTuple):
    """Records joined end to end, in the networks' units."""

    x: np.ndarray  # (rows, features)
    y: np.ndarray  # (rows, outputs), NaN in a gap
    age: np.ndarray  # each row's position in its own record
    bounds: np.ndarray  # (2, outputs)

    @property
    def known(self) -> np.ndarray:
        """Whether each row has a measured output."""
        return ~np.isnan(self.y).all(axis=1)

    def width(self, shape: Shape) -> int:
        """How many inputs a network of this shape has."""
        return len(shape.input_lags) * self.x.shape[1] + len(shape.feedback_lags) * self.y.shape[1]

    def loop(self, shape: Shape) -> Loop:
        width, outputs = self.width(shape), self.y.shape[1]
        if not shape.hidden:
            return Loop(Network((width, outputs)), shape.feedback_lags)
        return Loop(Network((width, shape.hidden, outputs), skips=[(0, 2)]), shape.feedback_lags)

    def hiding(self, rows: np.ndarray) -> "Series":
        """The series without the outputs of some rows. What follows them is a new record."""
        hidden = np.isin(np.arange(len(self.y)), rows)
        age = np.minimum(self.age, np.maximum(since(np.roll(hidden, 1) | (self.age == 0)), 0))
        return self._replace(y=np.where(hidden[:, None], np.nan, self.y), age=age)

    def usable(self, depth: int) -> np.ndarray:
        """The rows that a run can start on, and cross: those with `depth` known rows before."""
        spacing = np.diff(np.flatnonzero(self.known))
        longest = max(_SHORT_GAP, 2 * np.median(spacing) if len(spacing) else 0)
        lost = since(self.known) > np.minimum(longest, self.age)
        return np.flatnonzero((self.age >= depth) & (since(lost) > depth))

    def filled(self) -> np.ndarray:
        """The outputs, with straight lines across the gaps."""
        rows = np.arange(len(self.y))
        lines = [(rows[~np.isnan(column)], column[~np.isnan(column)]) for column in self.y.T]
        return np.column_stack(
            [np.interp(rows, *line) if len(line[0]) else 0.0 * rows for line in lines]
        )

    def regressors(self, shape: Shape, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        """A network's inputs on these rows, with `y` fed back."""
        return np.hstack(
            [lagged(self.x, shape.input_lags, rows), lagged(y, shape.feedback_lags, rows)]
        )


class Runs(NamedTuple):
    """Some rows of a series as an objective."""

    objective: RecurrentObjective
    places: np.ndarray
    measured: np.ndarray  # (rows, outputs)
    steps: np.ndarray  # how far each row is into its run, from 1

    def outputs(self, weights: np.ndarray) -> np.ndarray:
        return self.objective.outputs(weights, self.places)


def cut(series: Series, shape: Shape, slots: np.ndarray, horizon: int, lane: int) -> Runs:
    """Runs of at most `horizon` steps, in lanes of `lane` slots. A slot is a usable row, or −1.

    The horizon is data, not structure: all cuts of one shape, lane and number of slots share
    their compiled code.
    """
    loop, used = series.loop(shape), slots >= 0
    rows = slots[used]
    fresh = (np.flatnonzero(used) % lane == 0) | (np.diff(rows, prepend=-2) != 1)
    steps = since(fresh) % horizon + 1

    def past(values: np.ndarray) -> np.ndarray:
        earlier = lagged(values, range(1, loop.depth + 1), rows)
        return earlier.reshape(len(rows), loop.depth, loop.units)

    # A run that follows on from another knows better than a straight line what a gap held.
    keep = ~fresh[:, None, None] & ((steps > 1)[:, None, None] | past(np.isnan(series.y)))
    drive = Drive(lagged(series.x, shape.input_lags, rows), keep, ~keep * past(series.filled()))
    places = in_lanes(np.where(used, np.cumsum(used) - 1, -1), lane)
    objective = RecurrentObjective.packed(loop, places, drive, series.y[rows], series.bounds)
    return Runs(objective, places, series.y[rows], steps)


def since(events: np.ndarray) -> np.ndarray:
    """How many rows ago the last event was, along the first axis: 0 at one, huge before any."""
    rows = np.arange(len(events)).reshape(-1, *[1] * (events.ndim - 1))
    return rows - np.maximum.accumulate(np.where(events, rows, -(2**40)))


def correlation_time(values: np.ndarray) -> float:
    """How many rows of (rows, columns) tell as much as one independent row would."""
    values = np.nan_to_num(values)
    size = scipy.fft.next_fast_len(2 * len(values), real=True)
    power = np.sum(np.abs(scipy.fft.rfft(values, size, axis=0)) ** 2, axis=1)
    covariance = scipy.fft.irfft(power, size)[: len(values)]
    lasting = np.logical_and.accumulate(covariance > 0.05 * covariance[0])
    return max(1.0, 2 * covariance[lasting].sum() / (covariance[0] or math.inf) - 1)
