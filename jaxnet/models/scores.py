"""How good predictions are."""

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
) -> list[dict[str, Any]]:
    """Rows for `Model.scores`, one an output. Classes come one-hot, against probabilities."""
    if classes:
        known = ~np.isnan(measured).any(axis=1)
        scores = [_of_classes(measured[known], predicted[known])]
    else:
        scores = [
            _of_numbers(truth[~np.isnan(truth)], guess[~np.isnan(truth)])
            for truth, guess in zip(measured.T, predicted.T, strict=True)
        ]
    return [
        {"output": name, "split": split, "method": method, **score}
        for name, score in zip(names, scores, strict=True)
    ]


def row_losses(measured: np.ndarray, predicted: np.ndarray, classes: bool) -> np.ndarray:
    """The log loss of each row, (rows, 1), or the squared error of each target; NaN in a gap."""
    if not classes:
        return (measured - predicted) ** 2
    return -np.sum(measured * np.log(np.maximum(predicted, 1e-15)), axis=1, keepdims=True)


def _of_classes(measured: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    return {
        "rows": len(measured),
        "accuracy": float(np.mean(measured.argmax(axis=1) == predicted.argmax(axis=1))),
        "log_loss": float(row_losses(measured, predicted, classes=True).mean()),
    }


def _of_numbers(measured: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    if not len(measured):
        return {"rows": 0, "r2": np.nan, "rmse": np.nan, "mae": np.nan}
    spread = centre_and_spread(measured)[1]
    errors = (measured - predicted) / spread  # squares of the errors themselves could overflow
    return {
        "rows": len(measured),
        "r2": 1 - float(np.mean(errors**2)) if measured.min() < measured.max() else np.nan,
        "rmse": spread * float(np.sqrt(np.mean(errors**2))),
        "mae": spread * float(np.mean(np.abs(errors))),
    }
