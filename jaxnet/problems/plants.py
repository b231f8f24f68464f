"""Simulated plants with one input and one output, for trying out system identification.

Each function returns a `Record`. A seed fixes the input and the noise, so two seeds make a
training record and a test record of the same plant. The noise is white and only on the output, so
no model can do better than an RMSE of `sigma`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.signal

from jaxnet.core import checks

_SETTLING = 200  # rows simulated first and dropped, so that a record does not start at rest


class Record(NamedTuple):
    """An experiment on a plant."""

    u: np.ndarray
    y: np.ndarray
    sigma: float  # the standard deviation of the noise in y


def duffing(rows: int = 2000, seed: int = 0, sigma: float = 0.02) -> Record:
    """A mass on a hardening spring, ÿ + 0.4ẏ + y + y³ = u, sampled every 0.4 time units."""
    rng = np.random.default_rng(seed)
    u = _random_steps(rng, rows, -1.0, 1.0, longest=8)

    def slope(state: np.ndarray, force: float) -> np.ndarray:
        y, speed = state
        return np.array([speed, force - 0.4 * speed - y - y**3])

    return _measured(rng, u, _integrate(slope, (0.0, 0.0), u, 0.4, substeps=2), sigma)


def stirred_tank(rows: int = 2000, seed: int = 0, sigma: float = 0.001) -> Record:
    """An exothermic reactor: the coolant flow (l/min) sets the concentration left (mol/l).

    It is sampled every 0.1 min, and rings more the more it is cooled.
    """
    rng = np.random.default_rng(seed)
    u = _random_steps(rng, rows, 92.0, 108.0, longest=30)

    def slope(state: np.ndarray, flow: float) -> np.ndarray:
        left, kelvin = state
        reaction = 7.2e10 * np.exp(-1e4 / kelvin) * left
        cooling = 0.01 * flow * (1 - np.exp(-700 / flow))
        return np.array([1 - left - reaction, (1 + cooling) * (350 - kelvin) + 200 * reaction])

    return _measured(rng, u, _integrate(slope, (0.088, 441.2), u, 0.1, substeps=4), sigma)


def wiener_hammerstein(rows: int = 2000, seed: int = 0, sigma: float = 0.02) -> Record:
    """A lopsided saturation between two second-order low-pass filters."""
    rng = np.random.default_rng(seed)
    u = _random_steps(rng, rows, -2.0, 2.0, longest=5)
    inner = scipy.signal.lfilter(*scipy.signal.butter(2, 0.3), u)
    y = scipy.signal.lfilter(*scipy.signal.cheby1(2, 1.0, 0.2), np.tanh(inner + 0.5))
    return _measured(rng, u, y, sigma)


def _random_steps(
    rng: np.random.Generator, rows: int, low: float, high: float, longest: int
) -> np.ndarray:
    """Random levels, each held for 1 to `longest` rows."""
    rows = checks.whole_number("rows", rows, least=1) + _SETTLING
    return np.repeat(rng.uniform(low, high, rows), rng.integers(1, longest + 1, rows))[:rows]


def _integrate(
    slope: Callable[[np.ndarray, float], np.ndarray],
    start: tuple[float, ...],
    u: np.ndarray,
    period: float,
    substeps: int,
) -> np.ndarray:
    """The first state at each sample, by Runge-Kutta, with the input held between samples."""
    state, step, y = np.array(start), period / substeps, np.empty(len(u))
    for row, held in enumerate(u):
        y[row] = state[0]
        for _ in range(substeps):
            a = slope(state, held)
            b = slope(state + step / 2 * a, held)
            c = slope(state + step / 2 * b, held)
            state = state + step / 6 * (a + 2 * b + 2 * c + slope(state + step * c, held))
    return y


def _measured(rng: np.random.Generator, u: np.ndarray, y: np.ndarray, sigma: float) -> Record:
    sigma = checks.number("sigma", sigma, "[0, inf)")
    return Record(u[_SETTLING:], (y + rng.normal(0, sigma, len(y)))[_SETTLING:], sigma)
