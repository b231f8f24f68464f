"""The user's input columns: what kind each is, and its cells as numbers.

A table becomes *codes*, an array of (rows, columns): a number as itself, a date as days since
1970, a category as its index among the levels, and a gap as NaN.
"""

import datetime
import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

_IDENTIFIER = re.compile(
    r"(?i:(.*[\s_.-])?(id|index|idx)|row|no\.?|#|unnamed: \d+"
    r"|(row|sample|run|case)[\s_]?(no\.?|number)?)|.*[a-z]I[dD]"
)
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ].*)?")
_QUANTITY = re.compile(r"\W{0,3}\d+([.,]\d{3})*[.,]\d+\D{0,6}")  # 1,5 or $1,200 or <0.1 or 2.5 kg
_FEW_LABELS = 10
_TRUTH = {"true": 1.0, "false": 0.0}


class Column(NamedTuple):
    """One input column, as it was in the training rows."""

    name: str
    kind: Literal["number", "date", "category", "unused"] = "number"
    levels: tuple[str, ...] = ()
    low: float = -np.inf  # the range of its codes
    high: float = np.inf
    typical: float = 0.0  # the median code, or the commonest level
    gaps: int = 0
    note: str = ""  # why it is not used
    binary: bool = False  # it holds only 0 and 1, so nothing between them means anything


def split(table: Any, name: str = "x") -> tuple[list[str] | None, list[Any]]:
    """The names, if it has any, and the cells of each column of a DataFrame, dict or array."""
    table = _by_column(table)
    if hasattr(table, "columns") or isinstance(table, Mapping):
        labels = list(table if isinstance(table, Mapping) else table.columns)
        names = [str(label).strip() for label in labels]
        if repeated := sorted({label for label in names if names.count(label) > 1}):
            raise ValueError(f"{name} has more than one column named {repeated[0]!r}")
        columns = [table[label] for label in labels]
        columns = [cells if np.ndim(cells) else [cells] for cells in columns]
        if len({len(cells) for cells in columns}) > 1:
            raise ValueError(f"the columns of {name} differ in length")
        return (None if labels == list(range(len(labels))) else names), columns
    if hasattr(table, "toarray"):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    if getattr(table, "ndim", 0) == 1 and hasattr(table, "name"):  # a pandas Series
        return (None if table.name is None else [str(table.name).strip()]), [table]
    array = np.asarray(table, dtype=object if isinstance(table, list | tuple) else None)
    if isinstance(table, str):
        raise ValueError(f"{name} must hold the values themselves, not the name {table!r}")
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (rows, columns), not {array.shape}")
    if np.ma.isMaskedArray(table):
        array = np.where(np.ma.getmaskarray(table), np.nan, array)
    return None, [array] if array.ndim == 1 else list(array.T)


def _by_column(table: Any) -> Any:
    """An Arrow table, a record array or rows as dicts, as a dict of columns."""
    fields = getattr(getattr(table, "dtype", None), "names", None)
    if names := table.column_names if hasattr(type(table), "column_names") else fields:
        return {name: np.asarray(table[name]) for name in names}
    if isinstance(table, list | tuple) and table and all(isinstance(r, Mapping) for r in table):
        names = dict.fromkeys(name for row in table for name in row)
        return {name: [row.get(name) for row in table] for name in names}
    return table


def describe(table: Any) -> tuple[tuple[Column, ...], np.ndarray, bool]:
    """The columns of a training table, its codes, and whether the columns had names."""
    names, cells = split(table)
    if not cells or not len(cells[0]):
        raise ValueError(f"x has no {'rows' if cells else 'columns'}")
    labels = names or [f"x{number + 1}" for number in range(len(cells))]
    columns, codes = zip(*map(_describe, labels, cells), strict=True)
    return columns, np.column_stack(codes), names is not None


def read(columns: Sequence[Column], table: Any, named: bool) -> np.ndarray:
    """The codes of new rows. Columns are matched by name if both sides have names."""
    plain = type(table) is np.ndarray and table.dtype.kind == "f" and table.ndim == 2
    plain = plain and table.shape[1] == len(columns) and all(c.kind == "number" for c in columns)
    if plain and not np.isinf(table).any():
        return table.astype(float, copy=False)
    if getattr(table, "ndim", 0) == 1 and hasattr(table, "to_dict") and len(columns) > 1:
        table = table.to_dict()  # one row of a DataFrame
    names, cells = split(table)
    rows = len(cells[0]) if cells else 0
    if names is not None and named:
        cells = [_find(column, names, cells, rows) for column in columns]
    elif len(cells) != len(columns):
        hint = "; rows are samples, so one row is [[...]]" if rows == len(columns) else ""
        raise ValueError(f"x has {len(cells)} columns, but the model takes {len(columns)}{hint}")
    return np.column_stack([to_codes(*pair) for pair in zip(columns, cells, strict=True)])


def position(names: Sequence[str], name: Any, what: str = "column") -> int:
    """Where a name stands, ignoring letter case and stray spaces if that leaves no doubt."""
    folded = [_fold(each) for each in names]
    if str(name) in names:
        return names.index(str(name))
    if folded.count(_fold(name)) == 1:
        return folded.index(_fold(name))
    nearest = difflib.get_close_matches(_fold(name), folded, n=1)
    shown = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    hint = f"did you mean {names[folded.index(nearest[0])]!r}?" if nearest else f"there are {shown}"
    raise ValueError(f"no {what} {str(name)!r}; {hint}")


def to_codes(column: Column, cells: Any) -> np.ndarray:
    """One column's cells as codes."""
    if column.kind == "unused":
        return np.full(len(cells), np.nan)
    if column.kind == "date":
        return _days(column.name, cells)
    if column.kind == "number":
        return to_numbers(column.name, cells)
    index, texts = factorise(cells)
    what = f"training row had {column.name!r} ="
    return np.array([*(position(column.levels, text, what) for text in texts), np.nan])[index]


def from_code(column: Column, code: float) -> Any:
    """A code as the user would write it."""
    if np.isnan(code) or column.kind in ("number", "unused"):
        return float(code)
    if column.kind == "date":
        return np.datetime64(round(code * 86400), "s")
    return column.levels[int(code)]


def factorise(cells: Any) -> tuple[np.ndarray, list[str]]:
    """The distinct cells as text, and each cell's index among them: −1 for a gap."""
    import pandas as pd

    index, distinct = pd.factorize(np.asarray(cells, dtype=object))
    texts = [as_text(cell) for cell in distinct]
    kept = {text: place for place, text in enumerate(sorted(set(texts) - {""}))}
    return np.array([*(kept.get(text, -1) for text in texts), -1])[index], list(kept)


def as_text(cell: Any) -> str:
    """A cell as text, the same for 3 and 3.0."""
    whole = isinstance(cell, float | np.floating) and float(cell).is_integer()
    return str(int(cell) if whole else cell).strip()


def to_numbers(name: str, cells: Any) -> np.ndarray:
    """Cells as floats, with NaN for a gap. Anything else is an error that lists the cells."""
    array = np.asarray(cells)
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    if array.dtype.kind in "fiub":
        values = array.astype(float)
    else:
        index, texts = factorise(cells)
        parsed = [_number(text) for text in texts]
        if None in parsed:
            rows = np.flatnonzero(np.array([*(value is None for value in parsed), False])[index])
            listed = ", ".join(f"{texts[index[row]]!r} at row {row}" for row in rows[:5])
            raise ValueError(
                f"column {name!r} should hold numbers, but has {listed} (counting from 0)"
                + (f" and {len(rows) - 5} more" if len(rows) > 5 else "")
            )
        values = np.array([*parsed, np.nan])[index]
    if np.isinf(values).any():
        row = np.isinf(values).argmax()
        raise ValueError(f"column {name!r} has an infinite value at row {row} (counting from 0)")
    return values


def kind_of(cells: Any) -> Literal["number", "date", "category"]:
    """What a column holds. Numbers with typos or units are still numbers, to be refused as such."""
    if str(getattr(cells, "dtype", "")).lower().startswith("categor"):
        return "category"
    array = np.asarray(cells)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if array.dtype.kind in "fiubmM":
        return "date" if array.dtype.kind == "M" else "number"
    index, texts = factorise(cells)
    known = index[index >= 0]
    if not len(known) or np.array([_number(t) is not None for t in texts])[known].mean() > 0.5:
        return "number"
    if sum(bool(_QUANTITY.fullmatch(text)) for text in texts) > max(_FEW_LABELS, len(texts) / 2):
        return "number"
    first = array[np.argmax(index >= 0)]
    dated = isinstance(first, datetime.date) or all(map(_DATE.fullmatch, texts))
    return "date" if dated else "category"


def _describe(name: str, cells: Any) -> tuple[Column, np.ndarray]:
    column = Column(name, kind_of(cells))
    if column.kind == "category":
        index, levels = factorise(cells)
        column, codes = column._replace(levels=tuple(levels)), np.where(index < 0, np.nan, index)
    else:
        codes = to_codes(column, cells)
    known = codes[~np.isnan(codes)]
    if _is_identifier(column, np.unique(known), len(known)):
        return Column(name, "unused", note="an identifier"), np.full(len(codes), np.nan)
    return with_range(column, codes), codes


def with_range(column: Column, codes: np.ndarray) -> Column:
    """The column, described by these rows."""
    known = np.sort(codes[~np.isnan(codes)])
    if not len(known):
        return Column(column.name, "unused", note=column.note or "empty")
    values, counts = np.unique(known, return_counts=True)
    return column._replace(
        low=float(known[0]),
        high=float(known[-1]),
        typical=float(values[counts.argmax()] if column.levels else known[len(known) // 2]),
        gaps=len(codes) - len(known),
        binary=values.tolist() == [0, 1],
        note="constant" if len(values) == 1 and len(known) == len(codes) else "",
    )


def _is_identifier(column: Column, values: np.ndarray, rows: int) -> bool:
    if column.kind == "category":
        return len(values) == rows >= 8 or len(values) > max(20, 0.7 * rows)
    # A count can be a real input, such as a cycle number, so its name must say that it is none.
    counts = column.kind == "number" and len(values) == rows > 0 and np.all(values % 1 == 0)
    return bool(counts and _IDENTIFIER.fullmatch(column.name))


def _find(column: Column, names: list[str], cells: list[Any], rows: int) -> Any:
    if column.note and _fold(column.name) not in map(_fold, names):
        return np.full(rows, np.nan)
    return cells[position(names, column.name, "input column")]


def _fold(name: Any) -> str:
    return " ".join(str(name).split()).casefold()


def _number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return _TRUTH.get(text.lower())


def _days(name: str, cells: Any) -> np.ndarray:
    import pandas as pd

    try:
        if np.asarray(cells).dtype.kind in "iuf" and not pd.isna(cells).all():
            raise ValueError("it holds numbers")
        dates = pd.to_datetime(pd.Series(cells), format="ISO8601", utc=True)
    except (ValueError, TypeError) as error:
        reason = str(error).partition(". ")[0]
        raise ValueError(f"column {name!r} should hold dates like 2024-01-31: {reason}") from None
    return ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(dtype=float)
