"""Which lags are worth trying on a series."""

import math

import numpy as np
import scipy.linalg

from jaxnet.dynamic.runs import Series, Shape, union

# (longest input lag, longest feedback lag), short and then long. The last suits a filter in front
# of a nonlinearity.
_ORDERS = (((2, 2), (3, 3), (5, 4)), ((8, 8), (12, 3)))
_DELAYS = (((2, 0), (5, 0), (12, 0)), ((30, 0),))  # without feedback, the inputs hold all memory
_MOST_INPUTS = 64  # of a network; many columns leave room for few lags
_FARTHEST = 400  # reaches a year of days, or two weeks of hours
_MOST_CELLS = 8_000_000  # in the table of lags that is searched
_WORTHWHILE = 0.05  # the least share of the one-step error that a far lag must explain
_MOST_FOUND = 6


def proposals(series: Series, *, feedback: bool = True) -> tuple[list[Shape], list[Shape]]:
    """Lags to try first, with any dead time or season, and longer ones for if those fall short."""
    lengths = series.age[np.append(series.age[1:] == 0, True)] + 1
    # Each record loses its first rows to the lags, so they must be short beside a typical one.
    reach = max(int(np.median(np.repeat(lengths, lengths))) // 4, 1)
    room = min(_MOST_INPUTS, int(series.known.sum()) // 8)
    short, long = (
        [
            shape
            for shape in (_recent(series, *order) for order in orders)
            if shape.depth <= reach and series.width(shape) <= room
        ]
        for orders in (_ORDERS if feedback else _DELAYS)
    )
    short = short or [_recent(series, 1, int(feedback))]
    found = _found(series, short[0], min(reach, _FARTHEST))
    return short if found | short[-1] == short[-1] else [*short, found], long


def _recent(series: Series, inputs: int, feedback: int) -> Shape:
    return Shape(
        tuple(range(inputs + 1)) if series.x.shape[1] else (), tuple(range(1, feedback + 1))
    )


def _found(series: Series, base: Shape, reach: int) -> Shape:
    """Add lags to a linear model greedily, each time the one that lowers its error most."""
    columns = series.x.shape[1] + series.y.shape[1]
    reach = max(min(reach, 2000 // columns), base.depth)
    rows = series.usable(reach)
    rows = rows[~np.isnan(series.y[rows]).any(axis=1)]
    rows = rows[:: math.ceil(len(rows) * reach * columns / _MOST_CELLS) or 1]
    if len(rows) < 3 * series.width(base):
        return base

    pool, y = _recent(series, reach, reach if base.feedback_lags else 0), series.filled()
    lags = [Shape((lag,), ()) for lag in pool.input_lags for _ in series.x.T]
    lags += [Shape((), (lag,)) for lag in pool.feedback_lags for _ in y.T]
    table = np.hstack([series.regressors(pool, rows, y), y[rows]])
    table -= table.mean(axis=0)
    # Past this, the best of so many columns is unlikely to be a fluke.
    needed = max(_WORTHWHILE, (2 * math.log(len(lags)) + 6) / len(rows))
    chosen = base
    for _ in range(_MOST_FOUND):
        taken = scipy.linalg.orth(
            table[:, [k for k, lag in enumerate(lags) if lag | chosen == chosen]]
        )
        rest, errors = np.hsplit(table - taken @ (taken.T @ table), [len(lags)])
        sizes = np.outer(*(np.sum(part**2, axis=0) + 1e-9 * len(rows) for part in (rest, errors)))
        explained = np.max((rest.T @ errors) ** 2 / sizes, axis=1)
        if explained.max() < needed:
            break
        best = lags[explained.argmax()]
        # A dead time or a season seldom falls on one whole step.
        alike = [lag for lag in lags if bool(lag.input_lags) == bool(best.input_lags)]
        chosen = union([chosen, *(lag for lag in alike if abs(lag.depth - best.depth) <= 1)])
    return chosen
