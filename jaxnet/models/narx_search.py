"""Training a series model's candidates, and running each on the blocks that it never saw."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnet.dynamic import narx
from jaxnet.dynamic.narx import CAUTIOUS, SMOOTH, Member, Prior
from jaxnet.dynamic.runs import Shape, correlation_time, union
from jaxnet.models.encoding import known_mean
from jaxnet.models.narx_plan import Fold, Plan

HIDDEN = (4, 8, 16)  # the lags are tried with the first; the best go on while it pays

_PAYS = 0.9  # of the loss so far
_ROWS_A_WEIGHT = 2  # independent ones, for a larger network to be worth trying
_PROBES = (1.25, -1.0)  # what the standardised inputs are multiplied by, to see who runs wild

Stages = Sequence[tuple[float, int]]  # (horizon, epochs); a horizon is at most a lane
_GROWING = ((1, 8), (8, 6), (32, 6), (math.inf, 15))
_REFIT = ((math.inf, 15),)
_REFIT_LONG = ((math.inf, 30), (math.inf, 50))


class Trial(NamedTuple):
    """One shape's networks, and how they ran."""

    shape: Shape
    prior: Prior | None  # None for the least-squares ARX model
    frame: Shape  # a larger shape, whose compiled code it shares
    members: list[list[Member]]  # by fold
    runs: list[np.ndarray]  # by block: (members, rows, outputs), from the fold that hid it
    errors: list[np.ndarray]  # by block: (rows, outputs), of those members' mean
    probed: np.ndarray  # (folds, members, probes, outputs on all blocks)

    def loss(self, without: int | None = None) -> float:
        """The mean squared error on all the blocks, or on all but one."""
        return float(known_mean(others(self.errors, without) ** 2, None))


def others(by_block: list[np.ndarray], without: int | None) -> np.ndarray:
    """The rows of every block but one, joined."""
    return np.concatenate([rows for block, rows in enumerate(by_block) if block != without])


def best(trials: list[Trial], without: int | None = None) -> Trial:
    return min(trials, key=lambda trial: trial.loss(without))


def least_squares(plan: Plan, lags: list[Shape]) -> list[Trial]:
    """The linear ARX model with each set of lags."""
    folds, frame = [plan.whole] if plan.long else plan.folds, union(lags)
    fits = ([[narx.start(fold.series, shape, fold.rows)] for fold in folds] for shape in lags)
    return [tested(plan, None, frame, members) for members in fits]


def explore(
    plan: Plan, rounds: list[list[Shape]], hidden: list[int] | None, arx: list[Trial]
) -> list[Trial]:
    """Try ever longer lags on a small network, then another prior and sizes on the best."""
    small, *larger = [size for size in hidden or HIDDEN if size] or [0]
    usual, other = (SMOOTH, CAUTIOUS) if plan.long else (CAUTIOUS, SMOOTH)
    trials: list[Trial] = []
    for lags in rounds:
        shapes = [shape._replace(hidden=small) for shape in lags]
        trials += _try(plan, shapes, usual, union(shapes))
        if best(trials).shape in shapes[:2] and len(shapes) > 2:  # longer lags did not pay
            break
    if not small:
        return trials
    trials += _try(plan, [best(trials).shape], other, best(trials).frame)
    last = best(trials)
    if hidden is None or 0 in hidden:
        frames = {trial.shape._replace(hidden=0): trial.frame for trial in trials}
        linear = best([trial for trial in arx if trial.shape in frames])
        trials += [*_try(plan, [linear.shape], SMOOTH, frames[linear.shape]), *arx]
    for size in larger:
        shape = last.shape._replace(hidden=size)
        if hidden is None and not (last is best(trials) and _has_room(plan, shape, last)):
            break
        trials += _try(plan, [shape], SMOOTH if plan.long else last.prior or usual, shape)
        if hidden is None and trials[-1].loss() > _PAYS * last.loss():
            break
        last = trials[-1]
    return trials


def refit(plan: Plan, trial: Trial) -> Trial:
    """Carry each fold's networks on over the rows of `plan.whole`."""
    if trial.prior is None:
        fitted = narx.start(plan.whole.series, trial.shape, plan.whole.rows)
        return tested(plan, None, trial.frame, [[fitted]])
    members = [member for fold in trial.members for member in fold]
    work = [(member, 0) for member in members[: None if trial.shape.hidden else 1]]
    frame, stages = (trial.shape, _REFIT_LONG) if plan.long else (trial.frame, _REFIT)
    return tested(plan, trial.prior, frame, [_train(plan, frame, [plan.whole], work, stages)])


def tested(plan: Plan, prior: Prior | None, frame: Shape, members: list[list[Member]]) -> Trial:
    """The trial of these networks, which are listed by fold."""
    runs = held_out_runs(plan, frame, members, plan.horizon)
    errors = [
        mean(outputs, np.ones(len(outputs)), plan.limit) - plan.series.y[block]
        for outputs, block in zip(runs, plan.blocks, strict=True)
    ]
    weights = narx.framed(plan.series, [member for fold in members for member in fold], frame)
    probed = np.stack([plan.testing(frame, plan.horizon, k).outputs(weights) for k in _PROBES], 1)
    probed = probed.reshape(len(members), len(members[0]), len(_PROBES), -1)
    return Trial(members[0][0].shape, prior, frame, members, runs, errors, probed)


def held_out_runs(
    plan: Plan, frame: Shape, members: list[list[Member]], horizon: float
) -> list[np.ndarray]:
    """For each block, (members, rows, outputs) from the fold that hid it."""
    runs = plan.testing(frame, horizon)
    by_fold = [plan.by_block(runs.outputs(narx.framed(plan.series, m, frame)), 1) for m in members]
    return [by_fold[block % len(members)][block] for block in range(len(plan.blocks))]


def sound(outputs: np.ndarray, weights: np.ndarray, limit: float) -> np.ndarray:
    """The weights for (members, rows, outputs), with 0 for one that diverged, unless all did."""
    kept = weights * np.all(np.abs(outputs) < limit, axis=(1, 2))
    return kept if kept.any() else weights


def mean(outputs: np.ndarray, weights: np.ndarray, limit: float) -> np.ndarray:
    return np.average(outputs, 0, sound(outputs, weights, limit))


def _has_room(plan: Plan, shape: Shape, trial: Trial) -> bool:
    independent = np.sum(~np.isnan(plan.series.y)) / correlation_time(np.concatenate(trial.errors))
    return bool(_ROWS_A_WEIGHT * plan.series.loop(shape).net.size <= independent)


def _try(plan: Plan, shapes: list[Shape], prior: Prior, frame: Shape) -> list[Trial]:
    """Train several shapes on every fold, all as parts of one frame."""
    # Every network gets a start of its own, since a committee gains from their differences.
    work = [
        (narx.start(fold.series, shape, fold.rows, prior, int(seed), (k, shape.depth)), k)
        for shape in shapes
        for k, fold in enumerate(plan.folds)
        for seed in plan.seeds[: None if shape.hidden else 1]
    ]
    members: dict[Shape, list[list[Member]]] = {s: [[] for _ in plan.folds] for s in shapes}
    for member, (_, k) in zip(_train(plan, frame, plan.folds, work, _GROWING), work, strict=True):
        members[member.shape][k].append(member)
    return [tested(plan, prior, frame, members[shape]) for shape in shapes]


def _train(
    plan: Plan, frame: Shape, folds: list[Fold], work: list[tuple[Member, int]], stages: Stages
) -> list[Member]:
    """Take each member, with the number of its fold, through the stages."""
    members = [member for member, _ in work]
    for horizon, epochs in stages:
        runs = [plan.training(fold, frame, horizon) for fold in folds]
        pairs = [(member, runs[k]) for member, (_, k) in zip(members, work, strict=True)]
        members = narx.advance(plan.series, frame, pairs, epochs)
    return members
