"""The one place that writes CSV. A user's text stays text when a spreadsheet opens it."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

_CHUNK = 20_000  # rows
_FORMULA = re.compile(r"(?![-+][\d.]*([eE][-+]?\d+)?\Z)\s*[-+=@]")  # a signed number is none

Rows = Iterable[Mapping[str, Any]]


def csv_bytes(table: Any) -> bytes:
    """A table as UTF-8 CSV: a DataFrame (less its index), a dict of columns, or rows as dicts.

    Numbers keep every bit, and None and NaN are empty cells. Text that a spreadsheet would run
    as a formula gets a leading apostrophe, which `read_table` takes off again.
    """
    return b"".join(csv_chunks(table))


def csv_chunks(table: Any) -> Iterator[bytes]:
    """`csv_bytes` a piece at a time, for a table too long to hold as text."""
    if not hasattr(table, "items"):
        table = _as_columns(table)
    names, columns = zip(*table.items(), strict=True)
    columns = tuple(c if isinstance(c, Sequence) else np.asarray(c) for c in columns)
    yield _lines([map(_cell, names)])
    for start in range(0, len(columns[0]), _CHUNK):
        yield _lines(zip(*(_cells(c[start : start + _CHUNK]) for c in columns), strict=True))


def _as_columns(rows: Rows) -> dict[str, list[Any]]:
    rows = list(rows)
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    return {name: [row.get(name) for row in rows] for name in names}


def _cells(column: Any) -> Iterable[Any]:
    kind = column.dtype.kind if isinstance(column, np.ndarray) else "O"
    if kind in "iub" or (kind == "f" and not np.isnan(column).any()):
        return column.tolist()
    return map(_cell, column)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # Before Python 3.13, the csv module leaves a lone carriage return unquoted.
        return ("'" if _FORMULA.match(value) else "") + value.replace("\r", "\n")
    if isinstance(value, np.datetime64):
        return "" if np.isnat(value) else str(value.astype("datetime64[s]"))
    return "" if isinstance(value, float | np.floating) and np.isnan(value) else value


def _lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
