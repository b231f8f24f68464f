"""`read_table`: a table as people save it, as a DataFrame, or an error that says what is wrong."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxnet.files.tables import kinds, summaries
from jaxnet.files.tables.grid import Grid, find, read_bytes, read_grid, tidy_text
from jaxnet.files.tables.layout import Shape, check_lengths, find_layout
from jaxnet.files.tables.spelling import Figures

Name = str | int  # a number that is not a name counts from 1, or back from −1


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[Name] | None = None,
    categories: Iterable[Name] = (),
    sheet: Name | None = None,
    header: int | Literal[False] | None = None,
    rows: str | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    missing: Iterable[str | float] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read delimited text, a workbook or Parquet. No option is needed unless an error names it.

    The index holds the file's own row numbers. Columns are numbers, dates or categories, and
    `attrs["notes"]` says in words what was read, and what was left out.

    Args:
        path: The file.
        columns: The columns to read, by name or by number from 1; by default all.
        categories: Columns whose numbers are labels.
        sheet: A workbook's sheet, by name or number; by default the first that holds a table.
        header: The row number of the column names, or False if there are none.
        rows: The rows to read, as the file numbers them, such as "2-100,150-".
        separator: Between the cells of a text file: one character, "tab" or "space".
        decimal: The decimal mark.
        dates: The order of day, month and year in dates such as 01/02/24.
        missing: More spellings or codes of a missing value. By default a code such as −999 is
            found where it is evident; [] takes every number as it stands.
        encoding: Of text that is not in UTF-8, UTF-16 or Windows-1252.
    """
    table = Table(path, sheet, header, rows, separator, decimal, dates, missing, encoding)
    names = table.names if columns is None else [table.name(each) for each in _listed(columns)]
    return table.frame(names, {table.name(each): "category" for each in _listed(categories)})


class Table:
    """The samples of a file, found but still text. A column is checked only if it is asked for.

    The options are those of `read_table`. `like` holds the "missing" and "dates" of an earlier
    file, for what a few new rows may be unable to show.

    Attributes:
        names: Of the columns.
        headed: Whether the file gave those names.
        sha256: Of the file.
        rows: The file's number for each sample's row.
        missing: Codes of a missing value, as given or found; None if there were neither.
        dates: The order of day and month, as given or as found by `frame`.
        percent: The columns whose cells end in %.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        sheet: Name | None = None,
        header: int | None = None,
        rows: str | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
        missing: Iterable[str | float] | None = None,
        encoding: str | None = None,
        like: Mapping[str, Any] | None = None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be a point or a comma, not {decimal!r}")
        if dates not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"dates must be dmy, mdy or ymd, not {dates!r}")
        if not (header is None or header is False or (type(header) is int and header > 0)):
            raise ValueError(f"header must be a row's number, counting from 1, not {header!r}")
        like = like or {}
        self.path, self.dates, self._given_dates = Path(path), dates or like.get("dates"), dates
        missing = like.get("missing") if missing is None else missing
        self.missing = None if missing is None else [tidy_text(str(m)) for m in _listed(missing)]
        with self._named_errors():
            data = read_bytes(self.path)
            self.sha256 = hashlib.sha256(data).hexdigest()
            grid = read_grid(data, sheet, separator, encoding)
            del data
            self._find_samples(grid, header, rows)
            self._read_numbers(grid.separator, decimal)
            self._drop_summaries()
            self._find_codes()

    def name(self, wanted: Name) -> str:
        """A column's name as the file spells it."""
        with self.explained():
            return self.names[find(self.names, wanted)]

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Add to an error about a column's name the reason why the names may be the wrong ones."""
        try:
            yield
        except ValueError as error:
            plain = self.headed and "--sheet" not in self._form and not self._above
            doubt = "" if plain else f" (read as {self._form}{self._above})"
            raise ValueError(f"{self.path}: {error}{doubt}") from None

    def text(self, name: str) -> np.ndarray:
        """A column's cells as they stand."""
        return self._cells[name].to_numpy(zero_copy_only=False)

    def frame(self, names: Sequence[str], known: Mapping[str, str] | None = None) -> pd.DataFrame:
        """These columns. `known` holds the kind of some: "number", "date" or "category"."""
        known = {**self._known, **(known or {})}
        notes: list[str] = []
        with self._named_errors():
            columns = {name: self._column(name, known.get(name), notes) for name in names}
        frame = pd.DataFrame(columns, pd.Index(self.rows, name="row"), copy=False)
        size = f"{_counted(len(frame), 'row')} and {_counted(len(self.names), 'column')}"
        frame.attrs["notes"] = [
            f"Read {size} from {self.path.name} ({self._form})",
            *_kinds_in_words(frame),
            *notes,
            *self._notes,
            *(
                f"Left out {_numbered(rows)}: {reason}"
                for reason, rows in _by_reason(self._left_out).items()
            ),
        ]
        return frame

    def _find_samples(self, grid: Grid, header: int | None, rows: str | None) -> None:
        if not grid.columns:
            raise ValueError("it is empty")
        chosen = _chosen_rows(rows, len(grid.columns[0]))
        gaps = pa.array(self.missing or [], pa.string())
        if len(gaps):  # before the layout, where a row of them would look like a row of units
            columns = [pc.if_else(pc.is_in(cells, gaps), "NA", cells) for cells in grid.columns]
            grid = grid._replace(columns=columns)
        shape = Shape(grid)
        layout = find_layout(shape, chosen, header)
        check_lengths(shape, layout)
        self.names, self.rows = list(layout.names.values()), layout.rows + 1
        self.headed = layout.header is not None or grid.names is not None
        first, count = int(layout.rows[0]), len(layout.rows)
        whole = layout.rows[-1] - first + 1 == count  # a slice copies nothing
        self._cells = {
            name: grid.columns[j].slice(first, count)
            if whole
            else grid.columns[j].take(layout.rows)
            for j, name in layout.names.items()
        }
        self._form = grid.form + ("" if self.headed else "; no header")
        above = [row for row in layout.left_out if row < first]
        where = "" if layout.header is None else f"; the header is row {layout.header + 1}"
        self._above = f"{where}; see --header" if above else ""
        self._stored = {name for j, name in layout.names.items() if j in grid.stored}
        self._known = dict.fromkeys(grid.categories, "category")
        self._notes = layout.notes
        self._left_out = {row + 1: reason for row, reason in layout.left_out.items()}

    def _read_numbers(self, separator: str | None, decimal: str | None) -> None:
        bare = {name: kinds.without_symbol(cells) for name, cells in self._cells.items()}
        figures = {name: Figures(cells) for name, (cells, _) in bare.items()}
        # A format's own numbers arrive with points, whatever its language, so they prove nothing.
        marks = {
            name: (Figures(each.cells.filter(~each.plain)) if name in self._stored else each).mark()
            for name, each in figures.items()
        }
        proven = {mark for mark in marks.values() if mark}
        self._numbers, self._doubtful, self.percent = {}, set(), set()
        for name, column in figures.items():
            mark = marks[name]
            if mark is not None and (decimal or (not mark and len(proven) == 1)):
                mark = decimal or min(proven)
            elif mark == "" and (
                separator == ";"
                or proven
                or pc.any(pc.match_substring(column.cells, ",")).as_py()
                or (separator != "," and column.looks_grouped())
            ):
                self._doubtful.add(name)
            values = column.values(mark or ".")
            if mark == "," and name in self._stored:
                values = np.where(column.plain, column.values("."), values)
            self._numbers[name] = values / 100 if bare[name][1] else values
            if bare[name][1]:
                self.percent.add(name)

    def _drop_summaries(self) -> None:
        found = summaries.summary_rows(list(self._cells.values()), list(self._numbers.values()))
        if not found:
            return
        self._left_out |= dict.fromkeys(self.rows[found].tolist(), "a summary of other rows")
        kept = np.delete(np.arange(len(self.rows)), found)
        self.rows = self.rows[kept]
        self._cells = {name: cells.take(kept) for name, cells in self._cells.items()}
        self._numbers = {name: values[kept] for name, values in self._numbers.items()}

    def _find_codes(self) -> None:
        self._maybe_codes: dict[str, float] = {}
        if self.missing is not None:
            codes = Figures(pa.array(self.missing, pa.string())).values(".").tolist()
        else:
            codes, self._maybe_codes = summaries.missing_codes(self._numbers)
            self.missing = [f"{code:g}" for code in codes] or None
            for code in codes:
                count = sum(np.sum(values == code) for values in self._numbers.values())
                self._notes.append(
                    f"Took {code:g} as the code for a missing value, in {_counted(count, 'cell')} "
                    f"(--missing none keeps it)"
                )
        self._codes = codes

    def _column(self, name: str, kind: str | None, notes: list[str]) -> Any:
        source = kinds.Source(name, self._cells[name], self.rows)
        found = kinds.kind_of(source.cells, self._numbers[name])
        trusted = kind is not None
        if not trusted and kinds.are_labels(source, found):
            found = "category"
        kind = found if kind is None or (kind, found) == ("number", "time") else kind
        if kind == "category":
            labels = kinds.labels(source)
            if trusted or not (slips := kinds.respelt(labels)):
                return labels
            listed = ", ".join(f"{slip!r} as {slips[slip]!r}" for slip in list(slips)[:5])
            notes.append(f"Read {listed} in {name!r} (--categories keeps them apart)")
            return pd.Categorical(labels.map(lambda s: slips.get(s, s), na_action="ignore"))
        if kind == "time":
            notes.append(f"Read the times in {name!r} as hours")
            return kinds.hours(source)
        if kind == "date":
            return kinds.dates(source, self._date_order(name))

        values = kinds.check_numbers(source, self._numbers[name])
        if name in self._doubtful:
            raise ValueError(
                f"the mark in {self._example(name, '[.,]')} could set off decimals or thousands; "
                f"give the decimal mark, as --decimal . or --decimal ,"
            )
        if (code := self._maybe_codes.get(name)) is not None:
            raise ValueError(
                f"{code:g} in row {self.rows[np.argmax(values == code)]} is far from the rest of "
                f"column {name!r}, and may stand for a gap; "
                f"give --missing {code:g} or --missing none"
            )
        if name in self.percent:
            notes.append(f"Read the percentages in {name!r} as fractions")
        if self._codes:
            values = np.where(np.isin(values, self._codes), np.nan, values)
        whole = np.all(values == values.round()) and np.abs(values).max() < 2**53
        return values.astype(np.int64) if whole else values

    def _date_order(self, name: str) -> str | None:
        """As given; or as the column shows; or as another column, or an earlier file, does."""
        orders = kinds.date_orders(self._cells[name])
        if self._given_dates or not orders or self.dates in orders:
            return self.dates
        for other, cells in self._cells.items():
            if len(orders) > 1 and kinds.kind_of(cells, self._numbers[other]) == "date":
                orders = orders & kinds.date_orders(cells) or orders
        if len(orders) > 1:
            first, second = sorted(orders)
            raise ValueError(
                f"dates such as {self._example(name, '.')} could be in either order; "
                f"give --dates {first} or --dates {second}"
            )
        (self.dates,) = orders
        return self.dates

    def _example(self, name: str, pattern: str) -> str:
        place = pc.index(
            pc.match_substring_regex(self._cells[name], rf"\d{pattern}\d"), True
        ).as_py()
        return f"{self._cells[name][place].as_py()!r} (row {self.rows[place]} of column {name!r})"

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | int | float) else list(values)


def _chosen_rows(ranges: str | None, count: int) -> np.ndarray:
    chosen = np.full(count, ranges is None)
    for part in () if ranges is None else str(ranges).split(","):
        found = re.fullmatch(r"\s*([1-9]\d*)\s*([-:]\s*(\d*))?\s*", part)
        if not found or int(found[3] or found[1]) < int(found[1]):
            raise ValueError(f"rows must be row numbers and ranges, as in 2-100,150-, not {part!r}")
        chosen[int(found[1]) - 1 : int(found[3] or (count if found[2] else found[1]))] = True
    return chosen


def _kinds_in_words(frame: pd.DataFrame) -> Iterator[str]:
    found: dict[str, list[str]] = {}
    for name, dtype, gaps in zip(frame, frame.dtypes, frame.isna().sum(), strict=True):
        kind = {"f": "Numbers", "i": "Numbers", "M": "Dates"}.get(dtype.kind, "Categories")
        about = [_counted(len(dtype.categories), "level")] if kind == "Categories" else []
        about += [f"{gaps:,} missing"] if gaps else []
        found.setdefault(kind, []).append(f"{name} ({', '.join(about)})" if about else str(name))
    for kind, names in found.items():
        more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
        yield f"{kind}: {', '.join(names[:20])}{more}"


def _by_reason(left_out: Mapping[int, str]) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row in sorted(left_out):
        rows.setdefault(left_out[row], []).append(row)
    return rows


def _numbered(rows: Sequence[int]) -> str:
    more = f" and {len(rows) - 8:,} more" if len(rows) > 8 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:8]))}{more}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"
