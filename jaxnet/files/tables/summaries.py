"""Numbers that are not measurements: rows of means and totals, and codes for a missing value."""

import decimal
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxnet.files.tables import spelling

_SUMMARY = (
    r"(?i:((grand|sub|overall|column)[- ]?)?(mean|total|sum)s?|avg|median|variance"
    r"|st(an)?d?(ard)?[. ]*(dev|deviation|err|error)|std|summe|gesamt|mittelwert|moyenne)"
)
_ALSO_A_LABEL = r"(?i:averages?|min(imum)?|max(imum)?|count|n|s\.?d|se|sem|var|.+ (total|mean))"
_AFTER = r"[.:]*( ?[(±].*| values?)?"
_TAIL = 8  # rows at the foot, where a summary may stand with any label or none
_MOST_SUBTOTALS = 1000

_Statistics = Sequence[Callable[[np.ndarray], Any]]
_TOTALS: _Statistics = (np.mean, np.sum)
_ALL: _Statistics = (*_TOTALS, np.median, np.min, np.max, np.std, lambda v: v.std(ddof=1), len)

_NINES = (-99999.0, -9999.0, -999.25, -999.0, -999.9, -999.99, -9999.9, -32768.0)
_SOMETIMES_REAL = (-200.0, -99.0, -99.9, -99.99, 999.0, 9999.0, 99999.0)


def summary_rows(columns: Sequence[spelling.Cells], values: Sequence[np.ndarray]) -> list[int]:
    """The rows that sum up others. `values` has NaN wherever a cell is not a number."""
    count = len(values[0])
    found: set[int] = set()
    labelled: set[int] = set()
    once: set[int] = set()  # at the foot; a label that comes again may be a level
    for cells, numbers in zip(columns, values, strict=True):
        texts = np.flatnonzero(np.isnan(numbers))
        rows = texts[spelling.matches(cells.take(texts), f"({_SUMMARY}|{_ALSO_A_LABEL}){_AFTER}")]
        sure = rows[spelling.matches(cells.take(rows), _SUMMARY + _AFTER)].tolist()
        foot = rows[rows >= max(count - _TAIL, 2)].tolist()
        labelled.update(rows.tolist() if len(rows) <= _MOST_SUBTOTALS else foot)
        once.update(row for row in foot if spelling.count(cells, cells[row].as_py()) == 1)
        # Where the other cells are numbers, the label cannot be a level.
        found.update(sure + foot if 2 * len(texts) < count else once.intersection(sure))

    start, samples = 0, np.ones(count, bool)
    for row in sorted({*found, *labelled, *range(max(count - _TAIL, 0), count)}):
        follows = row > 0 and not samples[row - 1]
        statistics = _ALL if row in once or (follows and row not in labelled) else _TOTALS
        spans = {start, 0} if row >= count - _TAIL else {start}  # a subtotal, or a total
        aboves = (first + np.flatnonzero(samples[first:row]) for first in spans)
        chances = (_luck(columns, values, row, a, statistics, row in labelled) for a in aboves)
        odds = 1e-2 if row in labelled else 1e-5
        if row in found or (follows and row in once) or min(chances) < odds:
            samples[row], start = False, row + 1
    return np.flatnonzero(~samples).tolist()


def _luck(
    columns: Sequence[spelling.Cells],
    values: Sequence[np.ndarray],
    row: int,
    above: np.ndarray,
    statistics: _Statistics,
    labelled: bool,
) -> float:
    """Roughly the chance that a sample would match one statistic of the rows above this well."""
    chances = dict.fromkeys(statistics, 1.0)
    for cells, numbers in zip(columns, values, strict=True):
        known = numbers[above]
        known = known[np.isfinite(known)]
        if not np.isfinite(numbers[row]) or len(known) < (
            2 if labelled else 4
        ):  # or 1, 2, 3 is a sum
            continue
        slack = _rounding(cells[row].as_py(), numbers[row])
        chances = {f: c for f, c in chances.items() if abs(f(known) - numbers[row]) <= slack}
        if not chances:
            return 1.0
        # The centre point of a designed experiment is its mean, and may be a sample all the same.
        designed = len(np.unique(known[:1000])) <= 5 and known.min() <= numbers[row] <= known.max()
        if labelled or not (designed or numbers[row] in known):
            chances = {
                f: c * min(2 * slack / (known.std() or slack), 1) for f, c in chances.items()
            }
    return min(chances.values())


def _rounding(text: str, value: float) -> float:
    """How far a number may be from what it was rounded from."""
    digits = sum(map(str.isdigit, text.lower().partition("e")[0].lstrip("-+−0.,")))
    magnitude = decimal.Decimal(value).adjusted()
    return 0.5001 * 10.0 ** (magnitude + 1 - min(max(digits, 1), 12))


def missing_codes(values: Mapping[str, np.ndarray]) -> tuple[list[float], dict[str, float]]:
    """The numbers that clearly stand for a gap, and the columns where one only might.

    A code lies far outside the rest of its column. That settles it for −999 and its like, but
    −200 can be a temperature, so it must be as far out in a second column.
    """
    far: dict[float, list[str]] = {}
    real = set()
    for name, numbers in values.items():
        coded = np.isin(numbers, _NINES + _SOMETIMES_REAL)
        if not coded.any():
            continue
        rest = np.unique(numbers[~coded & ~np.isnan(numbers)])
        for code in np.unique(numbers[coded]).tolist() if len(rest) > 5 else ():
            gap = max(rest[0] - code, code - rest[-1])
            only_negative = code < 0 <= rest[0] and gap > 3 * np.median(np.diff(rest))
            if gap < 0:
                real.add(code)
            elif only_negative or gap > 3 * np.ptp(rest):
                far.setdefault(code, []).append(name)
    clear = [
        code
        for code, names in far.items()
        if code not in real and (code in _NINES or (code < 0 and len(names) > 1))
    ]
    return clear, {name: code for code in far.keys() - set(clear) for name in far[code]}
