"""How much each candidate, and each of its networks, counts in a series model."""

import math

import numpy as np

from jaxnet.dynamic.runs import correlation_time
from jaxnet.models.encoding import known_mean
from jaxnet.models.narx_plan import Plan
from jaxnet.models.narx_search import Trial, best, mean, others

_LEAST_SHARE = 0.15  # of the best candidate's
_CLEARLY = 0.95  # of a linear model's loss
_STALLED, _WILD = 4.0, 10.0  # times the typical training loss, and the typical squared straying

Shares = list[tuple[Trial, float]]


def choose(plan: Plan, trials: list[Trial], without: int | None = None) -> Shares:
    """The committee that the blocks choose, or all blocks but one.

    The more surely a candidate trails the best, the less its share. A linear model stands alone
    unless the committee clearly runs better.
    """
    trained = [trial for trial in trials if trial.prior] or trials
    errors = others(best(trained, without).errors, without)
    # The log of a mean square has a standard error near √(2 / independent rows). With few such
    # rows the ranking says little about which refit will be best, so all count nearly alike.
    sharpness = max(math.sqrt(independent_rows(errors)) / 2 - 2, 1)
    losses = np.array([trial.loss(without) for trial in trained]) + 1e-30
    weights = (losses.min() / losses) ** sharpness
    weights[weights < _LEAST_SHARE] = 0
    shares = [(t, w) for t, w in zip(trained, weights / weights.sum(), strict=True) if w]
    if linear := [trial for trial in trials if not trial.shape.hidden]:
        mixed = [
            mean(outputs(shares, block), trust(shares, block), plan.limit) - plan.series.y[rows]
            for block, rows in enumerate(plan.blocks)
        ]
        rival = best(linear, without)
        if known_mean(others(mixed, without) ** 2, None) >= _CLEARLY * rival.loss(without):
            return [(rival, 1.0)]
    return shares


def trust(shares: Shares, block: int = 0) -> np.ndarray:
    """The weight of each network that was trained without this block, trial by trial.

    A network can fit its record and still go wild on inputs a little unlike it. So all run on
    stretched and on mirrored inputs, which needs no measurements, and count for less the
    farther they stray from the median. That gives a mean the robustness of a median.
    """
    fold = block % len(shares[0][0].members)
    probed = np.concatenate([trial.probed[fold] for trial, _ in shares])
    squares = np.mean((probed - np.median(probed, axis=0)) ** 2, axis=2) + 1e-12
    strays = np.mean(squares / _typical(squares), axis=1)
    own = []
    for trial, share in shares:
        losses = np.array([member.curve[-1] for member in trial.members[fold]])
        own.append((losses <= _STALLED * _typical(losses)) * share / len(losses))
    weights = np.concatenate(own) / (strays + _typical(strays))
    weights[strays > _WILD * _typical(strays[weights > 0])] = 0
    return weights / weights.sum()


def outputs(shares: Shares, block: int) -> np.ndarray:
    """(networks, rows, outputs) on a block, in the order of `trust`."""
    return np.concatenate([trial.runs[block] for trial, _ in shares])


def independent_rows(errors: np.ndarray) -> float:
    """How many independent rows would tell as much as the measured ones of these."""
    errors = errors[~np.isnan(errors).all(axis=1)]
    return len(errors) / correlation_time(errors) if len(errors) else 0.0


def _typical(values: np.ndarray) -> np.ndarray:
    return np.quantile(values, 0.5, axis=0, method="lower")
