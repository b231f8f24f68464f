"""Which rows of a series train a network, and which blocks of time test it."""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np

from jaxnet.dynamic.runs import Runs, Series, Shape, correlation_time, cut

_FOLDS = 4
_LONG = 3000  # rows; past this one set of held-out blocks scores well enough
_SEARCHED = 6144  # rows of a long record that candidates are trained on, and the most held out
_LANE = 256  # steps in the longest training run, unless the plant is slow


class Fold(NamedTuple):
    """Rows to train on, in a series that hides the rows to score on."""

    series: Series
    rows: np.ndarray


@dataclasses.dataclass(frozen=True)
class Plan:
    """The plan for one series. Build it with `of`."""

    series: Series
    blocks: list[np.ndarray]  # the held-out rows
    folds: list[Fold]  # one for each block, or in a long record one that hides them all
    whole: Fold  # what the final networks are trained on; a long record keeps its blocks hidden
    horizon: float  # of the runs that count, in training and in scores
    lane: int
    limit: float  # an output past this has diverged
    seeds: np.ndarray

    @classmethod
    def of(cls, series: Series, depth: int, horizon: float, seeds: np.ndarray | None) -> Self:
        rows = series.usable(depth)
        known = rows[series.known[rows]]
        lane = max(_LANE, 2 ** math.ceil(math.log2(4 * correlation_time(series.y))))

        def without(held: np.ndarray) -> Fold:
            rest = series.hiding(held)
            return Fold(rest, np.setdiff1d(rest.usable(depth), held))

        if len(rows) <= _LONG:
            edges = np.searchsorted(rows, known[len(known) * np.arange(1, _FOLDS) // _FOLDS])
            blocks = np.split(rows, edges)
            folds, whole = list(map(without, blocks)), Fold(series, rows)
        else:
            blocks = _ends(rows, 5, min(len(rows) // 6, max(_SEARCHED, 4 * lane)))
            whole = without(np.concatenate(blocks))
            searched = _ends(whole.rows, 8, max(_SEARCHED * len(rows) // len(known), 8 * lane))
            folds = [whole._replace(rows=np.concatenate(searched))]
        if min(len(each.rows) for each in folds) < 4:
            raise ValueError(f"{len(known)} usable rows are too few for a lag of {depth}")
        seeds = np.arange(2 if len(folds) > 1 else 4) if seeds is None else seeds
        limit = 10 * max(1.0, np.nanmax(np.abs(series.y)))
        return cls(series, blocks, folds, whole, horizon, min(lane, len(rows)), limit, seeds)

    @property
    def long(self) -> bool:
        return len(self.folds) == 1

    @property
    def held(self) -> np.ndarray:
        return np.concatenate(self.blocks)

    def training(self, fold: Fold, frame: Shape, horizon: float) -> Runs:
        """A fold's rows, as runs of at most `horizon` steps."""
        # A short record's folds are padded to the whole, so that the refit compiles nothing.
        capacity = len((fold if self.long else self.whole).rows)
        steps = int(min(horizon, self.horizon, self.lane))
        return cut(fold.series, frame, _padded(fold.rows, capacity), steps, self.lane)

    def testing(self, frame: Shape, horizon: float, stretch: float = 1.0) -> Runs:
        """The blocks side by side. `stretch` multiplies the inputs, or a single series itself."""
        series, lane = self.series, max(map(len, self.blocks))
        driver = "x" if series.x.shape[1] else "y"
        series = series._replace(
            # Clipping far out keeps a member that diverges finite, so that it can be counted.
            bounds=series.bounds.clip(-self.limit, self.limit),
            **{driver: stretch * getattr(series, driver)},
        )
        rows = np.concatenate([_padded(block, lane) for block in self.blocks])
        return cut(series, frame, rows, int(min(horizon, lane)), lane)

    def by_block(self, table: np.ndarray, axis: int = 0) -> list[np.ndarray]:
        """A table of the held-out rows, cut into its blocks."""
        return np.split(table, np.cumsum([len(block) for block in self.blocks[:-1]]), axis)


def _ends(rows: np.ndarray, count: int, total: int) -> list[np.ndarray]:
    """`total` of the rows, as the ends of `count` equal parts."""
    return [part[-math.ceil(total / count) :] for part in np.array_split(rows, count)]


def _padded(rows: np.ndarray, length: int) -> np.ndarray:
    return np.pad(rows, (0, length - len(rows)), constant_values=-1)
