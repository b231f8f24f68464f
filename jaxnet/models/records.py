"""A user's records of inputs and outputs, as one series in the networks' units."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxnet.core import checks
from jaxnet.dynamic.runs import Series, since
from jaxnet.models import columns, encoding, extremes, targets
from jaxnet.models.encoding import Encoding
from jaxnet.models.model import Decoding


class Records(NamedTuple):
    """The series, and the maps between its units and the user's."""

    encoding: Encoding
    decoding: Decoding
    series: Series
    notes: tuple[str, ...]


def read(u: Any, y: Any, bounds: Any) -> Records:
    """Check and scale one record, or a list of them. A row with a gap in an input ends a record."""
    if y is None:
        raise ValueError("y is None: give the outputs; for a single series call fit_narx(None, y)")
    outputs = _as_list(y)
    joined, lengths = _joined(outputs, "y")
    vector = np.ndim(outputs[0]) == 1
    decoding, values = targets.describe(joined, "regression", bounds)
    for name, cells in zip(decoding.names, values.T, strict=True):  # an input may be an impulse
        extremes.require_tame(name, cells, np.arange(len(cells)))
    first = np.isin(np.arange(len(values)), np.cumsum([0, *lengths]))

    learnt, x, notes = Encoding((), ()), np.zeros((len(values), 0)), []
    if u is not None:
        learnt, x = _inputs(_as_list(u), outputs, lengths, first)
        if shared := set(learnt.names) & set(decoding.names) if learnt.named else None:
            raise ValueError(f"the output {shared.pop()!r} is also a column of u; drop it from u")
    if (broken := np.isnan(x).any(axis=1)).any():
        notes.append(f"Rows left out for a gap in an input: {broken.sum():,}.")
        first, values[broken], x[broken] = first | broken | np.roll(broken, 1), np.nan, 0.0

    low, high = decoding.low.copy(), decoding.high.copy()
    given = (
        [columns.position(decoding.names, name, "output") for name in bounds]
        if isinstance(bounds, Mapping)
        else range(0 if bounds is None else len(low))
    )
    for k in set(range(len(low))) - set(given):
        low[k], high[k] = -_ceiling(-values[:, k], x, first), _ceiling(values[:, k], x, first)
    for name, *ends in zip(decoding.names, low, high, strict=True):
        if np.isfinite(ends).any():
            notes.append(f"Forecasts of {name} are kept within [{ends[0]:.6g}, {ends[1]:.6g}].")
    decoding = targets.scaled(decoding._replace(low=low, high=high, vector=vector), values)
    y, limits = (
        (a - decoding.centre) / decoding.scale
        for a in (values, np.array([decoding.low, decoding.high]))
    )
    return Records(learnt, decoding, Series(x, y, since(first), limits), tuple(notes))


def _as_list(data: Any) -> list[Any]:
    """Records. A plain list of numbers, or of equally long rows of them, is one record."""
    if not isinstance(data, list | tuple) or not data or not hasattr(data[0], "__len__"):
        return [data]
    if isinstance(data[0], str):
        return [data]
    plain = all(isinstance(each, list | tuple) and np.ndim(each) == 1 for each in data)
    return [data] if plain and len({len(each) for each in data}) == 1 else list(data)


def _joined(records: list[Any], name: str) -> tuple[Any, list[int]]:
    """One table of all the records' rows, and how many each has."""
    import pandas as pd

    parts = [columns.split(record, name) for record in records]
    names, first = parts[0]
    tables = []
    for number, (record, (own, cells)) in enumerate(zip(records, parts, strict=True)):
        require_even_steps(record, name)
        if names is not None and own is not None and max(len(names), len(own)) > 1:
            cells = [cells[columns.position(own, each, f"column of {name}")] for each in names]
        if not cells or not len(cells[0]):
            raise ValueError(f"{name} has no rows" + f" in record {number}" * (len(records) > 1))
        if len(cells) != len(first):
            raise ValueError(
                f"record {number} of {name} has {len(cells)} columns, but record 0 has {len(first)}"
            )
        tables.append(cells)
    joined = [
        pieces[0] if len(pieces) == 1 else pd.concat(map(pd.Series, pieces), ignore_index=True)
        for pieces in zip(*tables, strict=True)
    ]
    return dict(zip(names or range(len(first)), joined, strict=True)), [len(t[0]) for t in tables]


def require_even_steps(record: Any, name: str) -> None:
    """Refuse a pandas object whose dates, in its index or a column, are not one step apart."""
    if not hasattr(record, "iloc"):
        return
    import pandas as pd

    index = record.index
    clocks = [index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index]
    if record.ndim == 2:
        dates = record.select_dtypes(["datetime", "datetimetz"])
        clocks += [pd.Index(cells) for _, cells in dates.items()]
    for times in clocks:
        if times.dtype.kind not in "Mm" or len(times) < 2 or times.hasnans:
            continue
        if not times.is_monotonic_increasing:
            raise ValueError(f"the rows of {name} are not in time order; sort them")
        steps = np.diff(times.asi8)
        usual = np.quantile(steps, 0.5, method="lower")  # 0 for a clock coarser than the rows
        uneven = np.flatnonzero(np.abs(steps - usual) > usual / 2)
        if usual and len(uneven) and not _follows_a_calendar(times):
            raise ValueError(
                f"the rows of {name} are not evenly spaced: {times[uneven[0]]} is followed by "
                f"{times[uneven[0] + 1]}; resample them, or drop the times to take the rows as "
                f"they stand"
            )


def _follows_a_calendar(times: Any) -> bool:
    """Whether times that are uneven in seconds have a pandas frequency, or are the weekdays."""
    import pandas as pd

    dated = times.dtype.kind == "M"
    return bool(times.freq) or (dated and times.normalize().equals(pd.bdate_range(*times[[0, -1]])))


def _inputs(
    inputs: list[Any], outputs: list[Any], lengths: list[int], first: np.ndarray
) -> tuple[Encoding, np.ndarray]:
    """The encoding of the inputs, and their features with NaN for a gap."""
    if len(inputs) != len(outputs):
        raise ValueError(f"u has {len(inputs)} records but y has {len(outputs)}")
    for pair in zip(inputs, outputs, strict=True):
        checks.require_aligned(*pair, beside="u")
    joined, own = _joined(inputs, "u")
    for number, (rows, expected) in enumerate(zip(own, lengths, strict=True)):
        if rows != expected:
            where = f" in record {number}" if len(own) > 1 else "; rows are time steps"
            raise ValueError(f"u has {rows} rows but y has {expected}{where}")

    described, codes, named = columns.describe(joined)
    kept = []
    for column, cells in zip(described, codes.T, strict=True):
        if column.kind == "date":  # as an input, a clock would only fit a trend that cannot last
            if np.any(np.diff(cells)[~first[1:]] < 0):  # it may have come as text
                raise ValueError(f"the rows are not in time order; sort them by {column.name!r}")
            column = columns.Column(column.name, "unused", note="the time")
        kept.append(column._replace(gaps=0))
    learnt = encoding.learn(encoding.lay_out(kept, codes, named), codes)
    features = tuple(feature._replace(fill=math.nan) for feature in learnt.features)
    learnt = dataclasses.replace(learnt, features=features)
    return learnt, learnt.apply(codes)


def _ceiling(y: np.ndarray, x: np.ndarray, first: np.ndarray) -> float:
    """The highest value, if the output saturates there; otherwise infinity.

    It does if it keeps that exact value, after having had others, while the inputs move on.
    """
    levels, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    if len(levels) < 2:
        return math.inf
    moving = np.diff(x, axis=0, prepend=x[:1]).any(axis=1) | (not x.shape[1])
    stuck = (y == levels[-1]) & moving & (since(y < levels[-1]) <= since(first))
    # A coarse sensor repeats every value, so the top must stand out from the next one too.
    return levels[-1] if stuck.sum() >= max(5, 0.005 * len(y), 2 * counts[-2]) else math.inf
