"""What a network has to beat: linear and quadratic response surfaces, with a ridge penalty."""

import numpy as np
import scipy.optimize
import scipy.special

from jaxnet.models.predict import all_classes

_MOST_TERMS = 600  # past this the quadratic surface keeps its squares and drops its cross terms
_MOST_ROWS = 20_000  # plenty to fix that many terms


def surfaces(
    x: np.ndarray, y: np.ndarray, emphasis: np.ndarray, new: np.ndarray, classes: bool
) -> dict[str, np.ndarray]:
    """Fit both surfaces to standardised rows, and predict the `new` ones."""
    kept = np.unique(np.linspace(0, len(x) - 1, _MOST_ROWS).astype(int))
    x, y, emphasis = x[kept], y[kept], emphasis[kept]
    predictions = {}
    for name, terms in (("linear", np.asarray), ("quadratic", _quadratic)):
        if classes:
            slopes, intercept = _logistic(terms(x), all_classes(y), emphasis)
        else:
            fits = [_ridge(terms(x), column, emphasis) for column in y.T]
            slopes, intercept = (
                np.column_stack([f[0] for f in fits]),
                np.array([f[1] for f in fits]),
            )
        pieces = np.array_split(new, len(new) // _MOST_ROWS + 1)
        values = np.vstack([terms(piece) @ slopes + intercept for piece in pieces])
        predictions[name] = scipy.special.softmax(values, axis=1) if classes else values
    return predictions


def _quadratic(x: np.ndarray) -> np.ndarray:
    i, j = (
        np.triu_indices(x.shape[1])
        if x.shape[1] ** 2 < 2 * _MOST_TERMS
        else [np.arange(x.shape[1])] * 2
    )
    return np.hstack([x, x[:, i] * x[:, j]])


def _ridge(x: np.ndarray, y: np.ndarray, emphasis: np.ndarray) -> tuple[np.ndarray, float]:
    """Least squares, with the penalty that has the least leave-one-out error."""
    known = ~np.isnan(y)
    if not known.any():
        return np.zeros(x.shape[1]), 0.0
    x, y, emphasis = x[known], y[known], emphasis[known]
    x_mean, y_mean, root = np.average(x, 0, emphasis), np.average(y, 0, emphasis), np.sqrt(emphasis)
    left, singular, right = np.linalg.svd(root[:, None] * (x - x_mean), full_matrices=False)
    target = root * (y - y_mean)
    penalties = np.logspace(-10, 6, 33)[:, None]
    kept, projection = singular**2 / (singular**2 + penalties), target @ left
    leverage = kept @ left.T**2 + emphasis / emphasis.sum()
    errors = (target - (kept * projection) @ left.T) / np.maximum(1 - leverage, 1e-9)
    penalty = penalties[np.mean(errors**2, axis=1).argmin()]
    slopes = (singular / (singular**2 + penalty) * projection) @ right
    return slopes, y_mean - x_mean @ slopes


def _logistic(x: np.ndarray, y: np.ndarray, emphasis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Softmax regression with unit-variance priors on the slopes."""

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, y.shape[1])
        log_p = scipy.special.log_softmax(x @ weights[1:] + weights[0], axis=1)
        errors = emphasis[:, None] * (np.exp(log_p) - y)
        gradient = np.vstack([errors.sum(axis=0), x.T @ errors + weights[1:]])
        return np.sum(weights[1:] ** 2) / 2 - emphasis @ np.sum(y * log_p, axis=1), gradient.ravel()

    start = np.zeros((x.shape[1] + 1) * y.shape[1])
    best = scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}
    ).x.reshape(-1, y.shape[1])
    return best[1:], best[0]
