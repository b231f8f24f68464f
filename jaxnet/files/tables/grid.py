"""A file of any format as a grid of text cells, with nothing yet interpreted."""

import collections
import csv
import datetime
import io
import itertools
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import python_calamine
from bs4.dammit import UnicodeDammit

from jaxnet.files.tables.spelling import Cells, matches
from jaxnet.models.columns import as_text, position

MAX_BYTES = 10**9  # of a file, and of a workbook once unpacked
MAX_CELLS = 10**8
MAX_COLUMNS = 20_000

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_ORDINARY_SHEET = python_calamine.SheetVisibleEnum.Visible, python_calamine.SheetTypeEnum.WorkSheet
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # for text without a byte-order mark
_SAMPLE = 200  # lines that decide the separator
_BATCH = 500  # rows held as Python strings at a time; more wake the garbage collector


class Grid(NamedTuple):
    """Cell i of every column is in the file's row i + 1."""

    columns: list[Cells]
    form: str  # the format, in words
    separator: str | None = None  # of a text file
    lengths: np.ndarray | None = None  # how many cells each row of a text file has
    names: list[str] | None = None  # where the format keeps them apart from the rows
    categories: tuple[str, ...] = ()  # the columns that the format marks as such
    stored: frozenset[int] = frozenset()  # columns with fractions kept as numbers, not as text


def read_bytes(path: Path) -> bytes:
    """A file's contents, unless it is too large."""
    _limit(path.stat().st_size, MAX_BYTES, "bytes")
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    _limit(len(data), MAX_BYTES, "bytes")  # a pipe has no size until it is read
    return data


def read_grid(
    data: bytes, sheet: str | int | None, separator: str | None, encoding: str | None
) -> Grid:
    """Read a file by what it holds, as instruments often give text the suffix .xls."""
    if not data:
        raise ValueError("it is empty")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _workbook(data, sheet)
    if sheet is not None:
        raise ValueError("it is not a workbook, so it has no sheets")
    return _parquet(data) if data.startswith(b"PAR1") else _text(data, separator, encoding)


def _limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"it is past the limit of {limit:,} {what}")


def _text(data: bytes, separator: str | None, encoding: str | None) -> Grid:
    encoding = encoding or UnicodeDammit(data, user_encodings=_ENCODINGS).original_encoding
    try:
        lines = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    except LookupError:
        raise ValueError(f"there is no encoding named {encoding!r}") from None
    head = [line.lstrip("\ufeff") for line in itertools.islice(lines, _SAMPLE)]
    if head and (hint := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):  # Excel's own convention
        separator, head[0] = separator or hint[1], ""
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(separator or "", separator)
    separator = separator or _find_separator(head)
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"--separator must be one character, tab or space, not {separator!r}")
    records = _records(itertools.chain(head, lines), separator, strict=True)
    try:
        columns, lengths = _columns(records)
    except csv.Error as error:
        raise ValueError(
            f"a quotation mark on or before line {records.line_num} is not closed, or this is "
            f"not a table ({error})"
        ) from None
    if any(matches(cells[:_SAMPLE], r".*[\x00-\x08].*").any() for cells in columns[:20]):
        raise ValueError(
            f"it is not a workbook, Parquet, or text in {encoding}; "
            "if it is text, name its encoding with --encoding"
        )
    form = f"{encoding} text, separated by "
    return Grid(columns, form + SEPARATORS.get(separator, repr(separator)), separator, lengths)


def _records(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = map(_spaced, lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _spaced(line: str) -> str:
    """Without the comment mark that NumPy puts before a header, and with `t (s)` as one cell."""
    line = re.sub(r"^[#%] +(?=\D)", "", line.replace("\t", " ").strip())
    if ("(" in line or "[" in line) and '"' not in line:
        return re.sub(r"(?<!\S)[^\W\d]\S* [(\[]\S*[)\]](?!\S)", r'"\g<0>"', line)
    return line


def _find_separator(head: Sequence[str]) -> str:
    """The first separator that gives most rows the same number of cells."""
    lines = [line[:100_000] for line in head if line.strip()]
    one_name = len(lines) > 1 and not re.search(r"[,;\t]|^\s*-?\d", lines[0])
    if one_name and all(re.fullmatch(r"\s*-?\d+(,\d+)?\s*", line) for line in lines[1:]):
        return ";"  # one column, so any commas are decimal ones
    lines = lines[len(lines) // 3 :]  # titles are at the top
    if all(re.fullmatch(r"\s*(-?\d+(,\d+)? +)+-?\d+(,\d+)?\s*", line) for line in lines):
        return " "  # any commas are decimal ones
    agreeing = {}
    for separator in SEPARATORS:
        widths = collections.Counter(len(next(_records([line], separator))) for line in lines)
        agreeing[separator] = max((n for width, n in widths.items() if width > 1), default=0)
    best = max(agreeing.values())
    if best <= len(lines) / 3:
        return ","  # one column
    # Spaces also occur inside cells, so they must do clearly better than a real separator.
    return next(s for s, count in agreeing.items() if count >= (0.5 if s == "," else 0.7) * best)


def _columns(rows: Iterable[Sequence[str]]) -> tuple[list[Cells], np.ndarray]:
    rows = iter(rows)
    lengths = [np.zeros(0, int)]
    pieces: list[list[Cells]] = []
    count = 0
    while len(batch := pa.array(list(itertools.islice(rows, _BATCH)), pa.list_(pa.string()))):
        starts = np.asarray(batch.offsets)
        lengths.append(np.diff(starts))
        width = max(len(pieces), int(lengths[-1].max()))
        _limit(width, MAX_COLUMNS, "columns")
        _limit(width * (count + len(batch)), MAX_CELLS, "cells")
        pieces += [[pa.repeat("", count)] for _ in range(len(pieces), width)]
        cells = pa.concat_arrays([batch.values, pa.array([""])])  # the last pads the short rows
        for place, column in enumerate(pieces):
            column.append(
                cells.take(np.where(place < lengths[-1], starts[:-1] + place, starts[-1]))
            )
        count += len(batch)
    # Popping frees each column's pieces as soon as they are joined.
    columns = [_tidy(pa.chunked_array(pieces.pop(0))) for _ in range(len(pieces))]
    return columns, np.concatenate(lengths)


def _tidy(cells: Cells) -> Cells:
    """The same text for cells that look the same, and without the guard that `csv_bytes` adds."""
    cells = cells.combine_chunks()
    if pc.any(pc.match_substring_regex(cells, r"[^ -~]|^['= ]| $|  ")).as_py():
        encoded = cells.dictionary_encode()
        texts = [tidy_text(text) for text in encoded.dictionary.to_pylist()]
        cells = pa.array(texts, pa.string()).take(encoded.indices)
    return cells


def tidy_text(text: str) -> str:
    """One cell with single spaces inside, none around it, and its accents composed."""
    text = " ".join(unicodedata.normalize("NFC", text).strip("\0\x1a\ufeff\u200b").split())
    if text.startswith('="') and text.endswith('"'):  # how exports keep Excel from eating zeros
        return text[2:-1]
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def _workbook(data: bytes, sheet: str | int | None) -> Grid:
    try:
        excel = True
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                _limit(sum(e.file_size for e in archive.infolist()), MAX_BYTES, "bytes unpacked")
                excel = "content.xml" not in archive.namelist()  # or else OpenDocument
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        name, others = _choose_sheet(book, sheet)
        chosen = book.get_sheet_by_name(name, load_merged_cells=excel)
        last_row, last_column = chosen.end or (0, 0)
        _limit((last_row + 1) * (last_column + 1), MAX_CELLS, "cells")
        rows: list[list[Any]] = chosen.to_python(skip_empty_area=False)
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is damaged, locked, too large, or not a workbook ({error})") from None
    for (top, left), (bottom, _) in chosen.merged_cell_ranges if excel else ():
        for row in rows[top + 1 : bottom + 1] if left <= last_column else ():
            row[left] = rows[top][left]  # a cell merged down several rows belongs to each
    columns, _ = _columns([_workbook_cell(cell) for cell in row] for row in rows)
    stored = frozenset(
        place
        for place in range(len(columns))
        if any(type(row[place]) is float and row[place] % 1 for row in rows)
    )
    rest = f"; --sheet chooses among the others: {', '.join(map(repr, others))}" if others else ""
    return Grid(columns, f"sheet {name!r}{rest}", stored=stored)


def _choose_sheet(book: Any, wanted: str | int | None) -> tuple[str, list[str]]:
    """The sheet asked for, or else the first that shows a table; and the others that do."""
    names = book.sheet_names
    if wanted is not None:
        return names[find(names, wanted, "sheet")], []

    def shows_table(about: Any) -> bool:
        if (about.visible, about.typ) != _ORDINARY_SHEET:
            return False
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
        return min(sheet.height, sheet.width) > 1

    tables = names[1:] and [about.name for about in book.sheets_metadata if shows_table(about)]
    return (tables or names)[0], tables[1:]


def _workbook_cell(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return as_text(cell)


def _parquet(data: bytes) -> Grid:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        _limit(file.metadata.num_columns, MAX_COLUMNS, "columns")
        _limit(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
        stored = [f for f in file.schema_arrow if not f.name.startswith("__index_level_")]
        odd = [f.name for f in stored if pa.types.is_nested(f.type) or "binary" in str(f.type)]
        fields = [field for field in stored if field.name not in odd]
        columns = [_stored_cells(file.read([field.name])[0]) for field in fields]
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is damaged, or not a Parquet table ({error})") from None
    of_pandas = (file.schema_arrow.pandas_metadata or {}).get("columns", ())
    categories = [about["name"] for about in of_pandas if about["pandas_type"] == "categorical"]
    return Grid(
        columns,
        "Parquet" + (f", without the nested or binary columns {', '.join(odd)}" if odd else ""),
        names=[tidy_text(field.name) for field in fields],
        categories=tuple(tidy_text(str(name)) for name in categories),
        stored=frozenset(n for n, field in enumerate(fields) if "string" not in str(field.type)),
    )


def _stored_cells(column: Any) -> Cells:
    """Floats survive the trip through text exactly, and every format then meets the same rules."""
    if pa.types.is_duration(column.type):
        column = pc.divide(column, pa.scalar(datetime.timedelta(seconds=1)))
    return _tidy(column.cast(pa.string()).fill_null(""))


def find(names: Sequence[str], wanted: str | int, what: str = "column") -> int:
    """Where a name stands. A number that is not a name counts from 1, or back from −1."""
    text = tidy_text(str(wanted))
    if text in names or not re.fullmatch(r"-?\d+", text):
        longer = [name for name in names if text.casefold() in name.casefold()]
        if len(longer) == 1 and len(longer[0]) > len(text) > 3:
            raise ValueError(f"no {what} {text!r}; did you mean {longer[0]!r}?")
        return position(names, text, what)
    if not 1 <= abs(number := int(text)) <= len(names):
        raise ValueError(f"no {what} {text}; they are numbered 1 to {len(names)}")
    return number - 1 if number > 0 else len(names) + number
