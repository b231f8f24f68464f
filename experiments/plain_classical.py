"""The classical methods as plain NumPy loops over one seed, sharing no code with jaxnet.

They are the baseline of `speed_classical.py` and the independent check of the tests. Each has one
output, and reads a table `x` whose last column is ones.
"""

import numpy as np
import scipy.linalg
from scipy.special import expit


def perceptron(x, y, rng, epochs):
    """The pocket algorithm; returns the weights with the fewest errors."""
    signs, weights = 2 * y - 1, np.zeros(x.shape[1])
    rows, pocket, least = x * signs[:, None], weights, len(x)
    for _ in range(epochs):
        run, longest, steadiest = 0, 0, weights
        for row in rng.permutation(rows):
            run += 1
            if row @ weights <= 0:
                weights, run = weights + row, 0
            elif run > longest:
                longest, steadiest = run, weights
        for rival in (steadiest, weights):
            if (errors := np.sum(rows @ rival <= 0)) < least:
                pocket, least = rival, errors
        if least == 0:
            break
    return pocket


def delta_rule(x, y, weights, rate, epochs, rng=None):
    """In batch, or given `rng` on-line at a falling rate; returns the weights and the losses."""
    losses = []
    for epoch in range(epochs):
        errors = y - x @ weights
        losses.append(np.mean(errors**2))
        if rng is None:
            weights = weights + rate * errors @ x / len(x)
            continue
        for row in rng.permutation(len(x)):
            weights = weights + rate / (1 + epoch) * (y[row] - x[row] @ weights) * x[row]
    return weights, losses


def upstart(x, y, rng, passes=300, restarts=8):
    """The number of units in an exact tree."""
    rows, units = x * (2 * y - 1)[:, None], rng.uniform(-0.5, 0.5, (restarts, x.shape[1]))
    lone = x[y.argmax(), :-1]
    best = np.append(2 * lone - 1, 0.5 - lone.sum())  # fires on one row alone
    least = np.sum((x @ best >= 0) != y)
    for rate in 1 - np.arange(passes) / passes:
        if least == 0:
            break
        for row in rows[rng.integers(len(rows), size=len(rows))]:
            margins = units @ row
            units += np.outer((margins <= 0) * rate * np.exp(-np.abs(margins) / rate), row)
        right = (units @ x.T >= 0) == y
        useful = right[:, y == 1].any(axis=1) & right[:, y == 0].any(axis=1)
        errors = np.where(useful, np.sum(~right, axis=1), len(x))
        if errors.min() < least:
            best, least = units[errors.argmin()].copy(), errors.min()
    fired, count = x @ best >= 0, 1
    for wrong, spared in (
        (fired & (y == 0), ~fired & (y == 0)),
        (~fired & (y == 1), fired & (y == 1)),
    ):
        if wrong.any():
            count += upstart(x[~spared], 1.0 * wrong[~spared], rng, passes, restarts)
    return count


def cascade(x, y, rng, pool=32, steps=100, rate=0.5):
    """The number of tanh units that it takes to get every row right."""

    def model(weights):
        logits = x @ weights
        p, loss = expit(logits), np.sum(np.logaddexp(0, logits) - y * logits)
        return loss, lambda: (x.T * (p * (1 - p) / 2) @ x, (p - y) @ x / 2)

    weights, inputs = np.zeros(x.shape[1]), x.shape[1]
    while True:
        weights, _ = _settle(model, weights, 1e-4, 50)
        errors = expit(x @ weights) - y
        if np.all(np.abs(errors) < 0.5) or x.shape[1] - inputs == 30:
            return x.shape[1] - inputs
        white, errors = np.linalg.qr(x)[0] * len(x) ** 0.5, errors / np.linalg.norm(errors)
        candidates, mean, square = rng.uniform(-0.5, 0.5, (pool, x.shape[1])), 0.0, 0.0
        for step in range(1, steps + 1):
            if step == 26:  # only the best four go on
                best = np.argsort(-np.abs(np.tanh(candidates @ white.T) @ errors))[:4]
                candidates, mean, square = candidates[best], mean[best], square[best]
            values = np.tanh(candidates @ white.T)
            slope = np.sign(values @ errors)[:, None] * ((1 - values**2) * errors @ white)
            mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
            stride = rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            candidates += stride * mean / (np.sqrt(square) + 1e-10)
        values = np.tanh(candidates @ white.T)
        x = np.column_stack([x, values[np.abs(values @ errors).argmax()]])
        weights = np.append(weights, 0.0)


def logistic_network(x, y, weights, live):
    """Squared error of tanh units under a logistic output, and a function for its JᵀJ and Jᵀe."""
    units = (len(weights) - 1) // (x.shape[1] + 1)
    first, second = weights[: -units - 1].reshape(units, -1), weights[-units - 1 :]
    hidden = np.tanh(x @ first.T)
    outputs = expit(hidden @ second[:-1] + second[-1])

    def curvature():
        slope = (outputs * (1 - outputs))[:, None]
        deltas = slope * second[:-1] * (1 - hidden**2)
        inner = (deltas[:, :, None] * x[:, None]).reshape(len(x), -1)
        jacobian = np.hstack([inner, slope * hidden, slope])[:, live]
        return jacobian.T @ jacobian, (outputs - y) @ jacobian

    return np.sum((outputs - y) ** 2), curvature


def prune(x, y, weights, method="obs", epochs=30, share=0.05, trials=8, decay=1e-3):
    """Every network on the way from these weights to none."""

    def retrained(weights):
        live, whole = weights != 0, weights.copy()

        def model(own):
            whole[live] = own
            return logistic_network(x, y, whole, live)

        whole[live], loss = _settle(model, weights[live], decay, epochs)
        return whole, loss

    def without(own, hessian, rank, count):
        own, inverse = own.copy(), np.linalg.inv(hessian) if method == "obs" else None
        for _ in range(count):
            alive = np.flatnonzero(own)
            scale = np.diag(hessian)[alive] if method == "obd" else 1.0
            scale = 1 / np.diag(inverse)[alive] if method == "obs" else scale
            victim = alive[np.argsort(own[alive] ** 2 * scale)[rank]]
            if method == "obs":
                column = inverse[victim] * (own != 0)
                own -= own[victim] * column / column[victim]
                inverse -= np.outer(column, column) / column[victim]
            own[victim] = 0.0
        return own

    path = [retrained(weights)[0]]
    while (size := np.count_nonzero(weights := path[-1])) > 1:
        live, tried = weights != 0, []
        hessian = logistic_network(x, y, weights, live)[1]()[0] + decay * np.eye(size)
        for rank in range(min(trials, size) if size <= 22 else 1):
            smaller = weights.copy()
            smaller[live] = without(weights[live], hessian, rank, max(int(share * size), 1))
            tried.append(retrained(smaller))
        path.append(min(tried, key=lambda pair: pair[1])[0])
    return np.array(path)


def _settle(model, weights, decay, epochs, damping=1e-2):
    """Levenberg-Marquardt on a penalised loss, until an epoch gains less than 0.01 %."""
    loss, curvature = model(weights)
    loss += decay * weights @ weights
    for _ in range(epochs):
        (gram, gradient), before = curvature(), loss
        while loss >= before and damping <= 1e6:
            system = gram + (decay + damping) * np.eye(len(gram))
            trial = weights - scipy.linalg.lapack.dposv(system, gradient + decay * weights)[1]
            trial_loss, trial_curvature = model(trial)
            trial_loss += decay * trial @ trial
            if trial_loss < loss:
                weights, loss, curvature = trial, trial_loss, trial_curvature
            damping *= 0.2 if loss < before else 5.0
        if loss >= (1 - 1e-4) * before:
            break
    return weights, loss
