"""Noise that is larger on some rows than on others.

The log of its variance is taken to be linear in a row's features, its prediction and the square of
that. Held-out errors give the slopes, which widen intervals and weight the final training.
"""

import numpy as np

_LARGEST_EXPONENT = 5.0
_TRUST = 0.75  # of the log variance; part of it is the networks' own error, which needs the weight
_LARGEST_LOG_WEIGHT = 2.25


def unevenness(features: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The slopes, (features + 2, outputs), that fit these squared errors. NaN is a gap."""
    each = zip(mean.T, squares.T, ~np.isnan(squares.T), strict=True)
    return np.column_stack(
        [_slopes(np.column_stack([features, m, m**2])[known], s[known]) for m, s, known in each]
    )


def factor(slopes: np.ndarray, features: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """What multiplies the variance of each prediction."""
    return np.exp(np.clip(_exponent(slopes, features, mean), -_LARGEST_EXPONENT, _LARGEST_EXPONENT))


def row_weights(features: np.ndarray, mean: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Weighted least squares: noisier rows count less. Even noise gives weights of 1."""
    slopes = unevenness(features, mean, (measured - mean) ** 2)
    logs = -_TRUST * _exponent(slopes, features, mean).mean(axis=1)
    weights = np.exp(np.clip(logs - logs.mean(), -_LARGEST_LOG_WEIGHT, _LARGEST_LOG_WEIGHT))
    return weights / weights.mean()


def _exponent(slopes: np.ndarray, features: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return features @ slopes[:-2] + mean * slopes[-2] + mean**2 * slopes[-1]


def _slopes(clues: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Slopes of the log of the squared errors, shrunk to 0 unless they are clearly there."""
    rows, count = clues.shape
    if rows < 10 * count or not np.median(squares):
        return np.zeros(count)
    logs = np.log(squares + 0.02 * np.median(squares))
    clues, logs = clues - clues.mean(axis=0), logs - logs.mean()
    slopes = np.linalg.solve(clues.T @ clues + 0.02 * rows * np.eye(count), clues.T @ logs)
    explained = np.sum((clues @ slopes) ** 2) / (count * logs.var() + 1e-300)
    return slopes * max(1 - 2 / (explained + 1e-300), 0)
