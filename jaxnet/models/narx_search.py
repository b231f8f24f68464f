"""Choosing a series model's lags and size on held-out blocks of time, and training the choice."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from jaxnet.dynamic import narx
from jaxnet.dynamic.narx import CAUTIOUS, SMOOTH, Member, Prior
from jaxnet.dynamic.runs import Series, Shape, correlation_time, cut, union

HIDDEN = (4, 8, 16)  # all lags are tried with the first; the best go on while it pays

_FOLDS = 4
_LONG = 3000  # rows; past this one set of held-out blocks scores well enough
_SEARCHED = 6144  # rows of a long record that candidates are trained on, and the most held out
_LANE = 256  # steps in the longest training run, unless the plant is slow
_ROWS_A_WEIGHT = 2  # independent ones, for a larger network to be worth trying
_LEAST_SHARE = 0.15  # of the best candidate's
_CLEARLY = 0.95  # of a linear model's loss
_PROBES = (1.25, -1.0)  # what the standardised inputs are multiplied by; see `trust`
_STALLED, _WILD = 4.0, 10.0  # times the typical training loss, and the typical squared straying

Stages = Sequence[tuple[float, int]]  # (horizon, epochs); a horizon is at most a lane
_GROWING = ((1, 15), (8, 10), (32, 10), (math.inf, 30))
_REFIT = ((32, 5), (math.inf, 25))
_REFIT_LONG = ((math.inf, 30), (math.inf, 50))


class Fold(NamedTuple):
    """Rows to train on, in a series that hides the rows to score on."""

    series: Series
    rows: np.ndarray
    held: np.ndarray


class Trial(NamedTuple):
    """One shape's networks, and how they ran on rows that they never saw."""

    shape: Shape
    prior: Prior | None  # None for the least-squares ARX model
    frame: Shape  # a larger shape, whose compiled code it shares
    members: list[list[Member]]  # by fold
    errors: np.ndarray = np.zeros(0)  # (held-out rows, outputs), of the members' mean

    @property
    def loss(self) -> float:
        return float(np.nanmean(self.errors**2))


@dataclasses.dataclass(frozen=True)
class Search:
    """The plan for one series. Build it with `of`."""

    series: Series
    folds: list[Fold]
    whole: Fold  # what the final networks are trained on; a long record keeps its blocks hidden
    horizon: float  # of the runs that count, in training and in scores
    lane: int
    limit: float  # an output past this has diverged
    seeds: np.ndarray

    @classmethod
    def of(cls, series: Series, depth: int, horizon: float, seeds: np.ndarray | None) -> Self:
        rows = series.usable(depth)
        known = rows[~np.isnan(series.y[rows]).all(axis=1)]
        lane = max(_LANE, 2 ** math.ceil(math.log2(4 * correlation_time(series.y))))

        def fold(held: np.ndarray) -> Fold:
            rest = series.hiding(held)
            return Fold(rest, np.setdiff1d(rest.usable(depth), held), held)

        if len(rows) <= _LONG:
            edges = np.searchsorted(rows, known[len(known) * np.arange(1, _FOLDS) // _FOLDS])
            folds, whole = list(map(fold, np.split(rows, edges))), Fold(series, rows, rows[:0])
        else:
            whole = fold(_blocks(rows, 5, min(len(rows) // 6, max(_SEARCHED, 4 * lane))))
            searched = max(_SEARCHED * len(rows) // len(known), 8 * lane)
            folds = [whole._replace(rows=_blocks(whole.rows, 8, searched))]
        if min(len(each.rows) for each in folds) < 4:
            raise ValueError(f"{len(known)} usable rows are too few for a lag of {depth}")
        seeds = np.arange(2 if len(folds) > 1 else 4) if seeds is None else seeds
        limit = 10 * max(1.0, np.nanmax(np.abs(series.y)))
        return cls(series, folds, whole, horizon, min(lane, len(rows)), limit, seeds)

    @property
    def long(self) -> bool:
        return len(self.folds) == 1

    @property
    def held(self) -> np.ndarray:
        return np.concatenate([fold.held for fold in self.folds])

    def linear(self, lags: list[Shape]) -> Trial:
        """The least-squares ARX model whose lags run best."""
        folds = [self.whole] if self.long else self.folds
        fits = ([[narx.start(f.series, shape, f.rows)] for f in folds] for shape in lags)
        return best([self._scored(Trial(fit[0][0].shape, None, union(lags), fit)) for fit in fits])

    def explore(self, lags: list[Shape], hidden: list[int] | None, arx: Trial) -> list[Trial]:
        """Try every set of lags on a small network, then another prior and sizes on the best."""
        small, *larger = [size for size in hidden or HIDDEN if size] or [0]
        shapes = [shape._replace(hidden=small) for shape in lags]
        frame, (usual, other) = (
            union(shapes),
            (SMOOTH, CAUTIOUS) if self.long else (CAUTIOUS, SMOOTH),
        )
        trials = self._try(shapes, usual, frame)
        if not small:
            return trials
        trials += self._try([best(trials).shape], other, frame)
        last = best(trials)
        if hidden is None or 0 in hidden:
            trials += [*self._try([arx.shape], SMOOTH, frame), arx]
        for size in larger:
            shape = last.shape._replace(hidden=size)
            if hidden is None and not (last is best(trials) and self._has_room(shape, last)):
                break
            trials += self._try([shape], SMOOTH if self.long else last.prior or usual, shape)
            if hidden is None and trials[-1].loss > 0.9 * last.loss:
                break
            last = trials[-1]
        return trials

    def refit(self, trial: Trial) -> Trial:
        """Carry each fold's networks on over all the rows. A long record's are scored again."""
        members = [member for fold in trial.members for member in fold]
        if trial.prior is None:
            members = [narx.start(self.whole.series, trial.shape, self.whole.rows)]
        else:
            work = [(member, 0) for member in members[: None if trial.shape.hidden else 1]]
            frame, stages = (trial.shape, _REFIT_LONG) if self.long else (trial.frame, _REFIT)
            members = self._train(frame, [self.whole], work, stages)
        trial = trial._replace(members=[members])
        return self._scored(trial) if self.long else trial

    def shares(self, trials: list[Trial]) -> np.ndarray:
        """Each candidate's part in the committee: the more surely it trails the best, the less.

        A linear model stands alone unless that committee clearly runs better.
        """
        errors = best(trials).errors
        errors = errors[~np.isnan(errors).all(axis=1)]
        # The log of a mean square has a standard error near √(2 / independent rows). With few such
        # rows the ranking says little about which refit will be best, so all count nearly alike.
        sharpness = max(math.sqrt(len(errors) / correlation_time(errors)) / 2 - 2, 1)
        losses = np.array([trial.loss for trial in trials]) + 1e-30
        weights = (losses.min() / losses) ** sharpness
        weights[weights < _LEAST_SHARE] = 0
        weights /= weights.sum()
        if linear := [trial for trial in trials if not trial.shape.hidden]:
            mixed = [trial for trial, weight in zip(trials, weights, strict=True) if weight]
            trust = self.trust(mixed, weights[weights > 0])
            errors = self.predict(mixed, trust, self.horizon)[0] - self.series.y[self.held]
            if np.nanmean(errors**2) >= _CLEARLY * best(linear).loss:
                return np.array([float(trial is best(linear)) for trial in trials])
        return weights

    def trust(self, trials: list[Trial], shares: np.ndarray) -> list[np.ndarray]:
        """For each fold, the weight of every member of these trials in their mean.

        A network can fit its record and still go wild on inputs a little unlike it. So all run on
        stretched and on mirrored inputs, which needs no measurements, and count for less the
        farther they stray from the median. That gives a mean the robustness of a median.
        """
        field = "x" if self.series.x.shape[1] else "y"
        probes = [self.series._replace(**{field: k * getattr(self.series, field)}) for k in _PROBES]
        by_fold = []
        for group in zip(*(trial.members for trial in trials), strict=True):
            strays = np.zeros(sum(map(len, group)))
            for probe in probes:
                runs = [
                    self._run(probe, trials, group, f.held, self.horizon)[0] for f in self.folds
                ]
                outputs = np.concatenate(runs, axis=1)
                squares = np.mean((outputs - np.median(outputs, axis=0)) ** 2, axis=(1, 2)) + 1e-12
                strays += squares / _typical(squares) / len(probes)
            losses = [np.array([member.curve[-1] for member in members]) for members in group]
            fitted = np.concatenate([loss <= _STALLED * _typical(loss) for loss in losses])
            own = np.concatenate(
                [np.full(len(m), s / len(m)) for m, s in zip(group, shares, strict=True)]
            )
            weights = np.where(fitted, own, 0) / (strays + _typical(strays))
            weights[strays > _WILD * _typical(strays[fitted])] = 0
            by_fold.append(weights / weights.sum())
        return by_fold

    def predict(
        self, trials: list[Trial], trust: list[np.ndarray] | None, horizon: float
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """On the held-out rows: the members' mean, each row's step, and how many diverged."""
        means, steps, diverged = [], [], 0
        for k, fold in enumerate(self.folds):
            group = [trial.members[k] for trial in trials]
            outputs, own = self._run(self.series, trials, group, fold.held, horizon)
            weights = np.ones(len(outputs)) if trust is None else trust[k]
            sound = weights * np.all(np.abs(outputs) < self.limit, axis=(1, 2))
            means.append(np.average(outputs, 0, sound if sound.any() else weights))
            steps.append(own)
            diverged += int(np.count_nonzero(weights - sound))
        return np.concatenate(means), np.concatenate(steps), diverged

    def _run(
        self,
        series: Series,
        trials: list[Trial],
        group: Sequence[list[Member]],
        rows: np.ndarray,
        horizon: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """(members, rows, outputs) of some members of each trial, and each row's step."""
        lane = max(len(fold.held) for fold in self.folds)
        # Clipping far out keeps a member that diverges finite, so that it can be counted.
        series = series._replace(bounds=series.bounds.clip(-self.limit, self.limit))
        frames, steps = {trial.frame for trial in trials}, int(min(horizon, lane))
        runs = {frame: cut(series, frame, rows, steps, lane, lane) for frame in frames}
        outputs = [
            runs[trial.frame].outputs(narx.framed(series, members, trial.frame))
            for trial, members in zip(trials, group, strict=True)
        ]
        return np.concatenate(outputs), runs[trials[0].frame].steps

    def _has_room(self, shape: Shape, trial: Trial) -> bool:
        independent = np.sum(~np.isnan(self.series.y)) / correlation_time(trial.errors)
        return bool(_ROWS_A_WEIGHT * self.series.loop(shape).net.size <= independent)

    def _try(self, shapes: list[Shape], prior: Prior, frame: Shape) -> list[Trial]:
        """Train several shapes on every fold, all as parts of one frame."""
        # Every network gets a start of its own, since a committee gains from their differences.
        work = [
            (narx.start(fold.series, shape, fold.rows, prior, int(seed), (k, shape.depth)), k)
            for shape in shapes
            for k, fold in enumerate(self.folds)
            for seed in self.seeds[: None if shape.hidden else 1]
        ]
        trials = {shape: Trial(shape, prior, frame, [[] for _ in self.folds]) for shape in shapes}
        for member, (_, k) in zip(
            self._train(frame, self.folds, work, _GROWING), work, strict=True
        ):
            trials[member.shape].members[k].append(member)
        return list(map(self._scored, trials.values()))

    def _train(
        self, frame: Shape, folds: list[Fold], work: list[tuple[Member, int]], stages: Stages
    ) -> list[Member]:
        """Take each member, with the number of its fold, through the stages."""
        members = [member for member, _ in work]
        # A short record's folds are padded to the whole, so that the refit compiles nothing.
        capacity = len((folds[0] if self.long else self.whole).rows)
        for horizon, epochs in stages:
            steps = int(min(horizon, self.horizon, self.lane))
            runs = [cut(f.series, frame, f.rows, steps, self.lane, capacity) for f in folds]
            pairs = [(member, runs[k]) for member, (_, k) in zip(members, work, strict=True)]
            members = narx.advance(self.series, frame, pairs, epochs)
        return members

    def _scored(self, trial: Trial) -> Trial:
        return trial._replace(
            errors=self.predict([trial], None, self.horizon)[0] - self.series.y[self.held]
        )


def best(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)


def _typical(values: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, method="lower"))


def _blocks(rows: np.ndarray, count: int, total: int) -> np.ndarray:
    """`total` of the rows, as the ends of `count` equal parts."""
    return np.concatenate(
        [part[-math.ceil(total / count) :] for part in np.array_split(rows, count)]
    )
