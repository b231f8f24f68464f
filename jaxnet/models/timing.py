"""From a table with a column of times to evenly spaced rows in time order."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnet.models import columns

_TIME_NAME = re.compile(r"(?i)(time|timestamp|date|datetime)(\s*[(\[].*|_[a-z]{1,3})?")
_TOLERANCE = 0.15  # of a step; months differ by a tenth
_MOST_UNEVEN = 0.25  # of the steps
_MOST_MISSING = 400  # rows put into one gap; no model remembers across more
_NAMED = 5
_MONTH = 365.25 / 12  # days


class Timeline(NamedTuple):
    """One record's rows, a step apart."""

    places: np.ndarray  # each step's position in the table, or −1 where it has no row
    step: float  # in the column's own units, or days; NaN if it is unknown
    notes: list[str]


def is_time(name: str, cells: pd.Series) -> bool:
    """Whether a column is a clock: dates, or named as one, or counting up in even steps."""
    kind = columns.kind_of(cells)
    if kind != "number" or _TIME_NAME.fullmatch(name):
        return kind != "category"
    steps = np.diff(np.sort(columns.to_numbers(name, cells)))
    if len(steps) < 8 or not steps.min() > 0:
        return False
    return bool(np.mean(np.abs(steps / np.median(steps) - 1) < _TOLERANCE) > 0.9)


def timeline(cells: pd.Series) -> Timeline:
    """Sort a record by its times, and name the uneven steps. The index numbers the rows."""
    name, kind = str(cells.name), columns.kind_of(cells)
    if kind == "category":
        raise ValueError(f"column {name!r} should hold times, as numbers or dates")
    times = columns.to_codes(columns.Column(name, kind), cells)
    if np.isnan(times).any():
        raise ValueError(f"column {name!r} has no time in row {cells.isna().idxmax()}")
    order = np.argsort(times, kind="stable")
    steps, rows = np.diff(times[order]), cells.index[order]
    if not len(steps):
        return Timeline(order, np.nan, [])
    if steps.min() == 0:
        first, second = rows[steps.argmin() :][:2]
        raise ValueError(
            f"rows {first} and {second} have the same {name!r}; if the file holds several "
            f"records, give --record the column that tells them apart"
        )

    step = float(np.quantile(steps, 0.5, method="lower"))
    notes = [f"Sorted the rows by {name}"] * bool(np.any(np.diff(times) < 0))
    counts = np.clip(np.round(steps / step), 1, _MOST_MISSING).astype(int)
    uneven = np.flatnonzero(np.abs(steps / step - 1) > _TOLERANCE)
    if len(uneven):
        listed = ", ".join(
            f"{steps[k] / step:.3g} steps after row {rows[k]}" for k in uneven[:_NAMED]
        )
        listed += f" and {len(uneven) - _NAMED:,} more" * (len(uneven) > _NAMED)
        if np.mean(np.abs(steps / step - np.round(steps / step)) > _TOLERANCE) > _MOST_UNEVEN:
            raise ValueError(
                f"the steps in {name!r} are too uneven for lags to have a meaning ({listed}); "
                f"resample the table, or take its rows as they stand with --time none"
            )
        notes.append(f"Uneven steps in {name}: {listed}; missing rows count as gaps")
    places = np.full(counts.sum() + 1, -1)
    places[np.append(0, counts.cumsum())] = order
    return Timeline(places, step, notes)


def later(cells: pd.Series, step: float, count: int) -> np.ndarray:
    """The `count` times that follow a sorted column. Months stay months."""
    if count and not step > 0:
        raise ValueError(f"one row does not tell the step in {cells.name!r}; use --time none")
    last, steps = cells.iloc[-1], np.arange(1, count + 1)
    if cells.dtype.kind != "M":
        return np.round(last + step * steps, 10)
    spacing, months = pd.Timedelta(days=step if count else 0).round("ms"), np.round(step / _MONTH)
    if months >= 1 and cells.dt.is_month_end.all():
        spacing = pd.offsets.MonthEnd(int(months))
    elif months >= 1 and cells.dt.day.nunique() == 1:
        spacing = pd.DateOffset(months=int(months))
    return pd.Series([last + spacing * int(k) for k in steps]).to_numpy()
