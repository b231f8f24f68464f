"""How good predictions are."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet.models.encoding import centre_and_spread


def rows_for(
    names: Sequence[str],
    split: str,
    method: str,
    measured: np.ndarray,
    predicted: np.ndarray,
    classes: bool = False,
    weights: np.ndarray | None = None,
) -> list[dict[str, Any]]:
    """Rows for `Model.scores`, one an output. Classes come one-hot, against probabilities."""
    weights = np.ones(len(measured)) if weights is None else weights
    if classes:
        known = ~np.isnan(measured).any(axis=1)
        scores = [_of_classes(measured[known], predicted[known], weights[known])]
    else:
        scores = [of_numbers(*pair, weights) for pair in zip(measured.T, predicted.T, strict=True)]
    return [
        {"output": name, "split": split, "method": method, **score}
        for name, score in zip(names, scores, strict=True)
    ]


def row_losses(measured: np.ndarray, predicted: np.ndarray, classes: bool) -> np.ndarray:
    """The log loss of each row, (rows, 1), or the squared error of each target; NaN in a gap."""
    if not classes:
        return (measured - predicted) ** 2
    return -np.sum(measured * np.log(np.maximum(predicted, 1e-15)), axis=1, keepdims=True)


def _of_classes(measured: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    right = measured.argmax(axis=1) == predicted.argmax(axis=1)
    return {
        "rows": len(measured),
        "accuracy": float(np.average(right, weights=weights)),
        "log_loss": float(np.average(row_losses(measured, predicted, True)[:, 0], weights=weights)),
    }


def of_numbers(measured: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """The scores of one output, on the rows where it was measured."""
    if not (known := ~np.isnan(measured)).any():
        return {"rows": 0, "r2": np.nan, "rmse": np.nan, "mae": np.nan}
    measured, mean = measured[known], functools.partial(np.average, weights=weights[known])
    centre, spread = centre_and_spread(measured)  # unscaled squares could overflow
    errors, values = (measured - predicted[known]) / spread, (measured - centre) / spread
    variance = float(mean((values - mean(values)) ** 2))
    return {
        "rows": len(measured),
        "r2": 1 - float(mean(errors**2)) / variance if variance else np.nan,
        "rmse": spread * float(np.sqrt(mean(errors**2))),
        "mae": spread * float(mean(np.abs(errors))),
    }
