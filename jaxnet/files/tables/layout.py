"""Where the table is in a grid: its header, its samples, and the rows that are neither."""

import collections
import itertools
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jaxnet.files.tables import spelling
from jaxnet.files.tables.grid import Grid

_JOINED_CELLS = 100_000
_TOP = 1000  # rows in which a header is looked for


class Layout(NamedTuple):
    """Rows and columns are places in the grid, from 0."""

    header: int | None
    names: dict[int, str]  # of the table's columns
    rows: np.ndarray
    left_out: dict[int, str]  # rows that hold something, and why they are not samples
    notes: list[str]


class Shape:
    """What sort of thing each cell of a grid holds, as (rows, columns) masks."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        # Short columns are joined, so that a table of spectra compiles each pattern only once.
        step = _JOINED_CELLS // (len(grid.columns[0]) + 1) + 1
        joined = [
            spelling.Figures(pa.concat_arrays(some) if len(some) > 1 else some[0])
            for some in (grid.columns[at : at + step] for at in range(0, len(grid.columns), step))
        ]

        def table(masks: Iterable[np.ndarray]) -> np.ndarray:
            return np.concatenate(list(masks)).reshape(len(grid.columns), -1).T

        figure = f"{spelling.NUMBER_LIKE}|{spelling.DATE}|{spelling.TIME}"
        self.filled = table(~cells.unplain("") for cells in joined)
        self.known = table(~cells.unplain(spelling.NO_NUMBER) for cells in joined)
        self.figure = table(cells.plain | cells.unplain(figure) for cells in joined)
        self.word = self.known & ~self.figure

    def texts(self, row: int) -> list[str]:
        return [cells[row].as_py() for cells in self.grid.columns]

    def numeric(self, rows: np.ndarray) -> np.ndarray:
        """The columns of figures. In a very short table, most cells may be headings."""
        figures = self.figure[rows].sum(axis=0)
        return (figures > 0) & (2 * figures >= self.word[rows].sum(axis=0))


def find_layout(shape: Shape, chosen: np.ndarray, header: Any) -> Layout:
    """Lay out the chosen rows. `header` is a row number, False for none, or None to find it."""
    grid, occupied = shape.grid, np.asarray(shape.filled.any(axis=1))
    rows = np.flatnonzero(occupied & chosen)
    if grid.names is not None:
        return Layout(None, _distinct(dict(enumerate(grid.names))), np.flatnonzero(chosen), {}, [])
    if not len(rows):
        raise ValueError("it has no rows of data" + ("" if chosen.all() else " among --rows"))
    if header is None:
        top, start = _find_top(shape, rows)
        if top is None and occupied[: rows[0]].any():
            top, _ = _find_top(shape, np.flatnonzero(occupied[: rows[-1] + 1]))
    elif header is False:
        top, start = None, rows[0]
    elif header > len(occupied) or not occupied[header - 1]:
        raise ValueError(f"row {header} is empty, so it cannot be the header")
    else:
        top = header - 1

    first = start if top is None else top + 1
    left_out = {row: "above the table" for row in rows[rows < first] if row != top}
    rows = rows[rows >= first]
    left_out |= _not_samples(shape, rows, top)
    rows = rows[~np.isin(rows, list(left_out))]
    if not len(rows):
        raise ValueError("it has no rows of data")
    texts, other = ([], None) if top is None else _two_rows(shape, rows, top)
    left_out = {row: reason for row, reason in left_out.items() if row != other}
    names, notes = _name_columns(shape, rows, top, texts)
    return Layout(top, _distinct(names), rows, left_out, notes)


def _find_top(shape: Shape, rows: np.ndarray) -> tuple[int | None, int]:
    """The header's row, if there is one, and the row where the samples would begin without it."""
    numeric, rows = shape.numeric(rows), rows[:_TOP]
    counts = shape.filled[rows].sum(axis=1)
    width = np.median(counts[len(counts) // 2 :])
    full = rows[2 * counts > width]
    if not numeric.any():  # only labels: a name does not come again in its own column
        later = zip(shape.texts(full[0]), shape.grid.columns, strict=True)
        again = sum(
            name in cells[full[0] + 1 :][:_TOP].to_pylist() for name, cells in later if name
        )
        return (None if 2 * again > width else full[0]), full[0]

    figures, words = (mask[full][:, numeric].sum(axis=1) for mask in (shape.figure, shape.word))
    # Settings such as "Gain,5" may stand above the names, but not between them and the samples.
    before = np.argmax((figures > 0) & (words == 0))
    for place in np.flatnonzero(((figures > 0) & (figures >= words))[:before])[::-1]:
        names = (full[n] for n in range(place + 1, before) if not figures[n])
        if any(len(set(shape.texts(row)) - {""}) >= width for row in names):
            full, figures, words = (each[place + 1 :] for each in (full, figures, words))
            break
    start = full[np.argmax(figures > words)] if (figures > words).any() else full[-1]
    above = [row for row in full[full < start] if shape.word[row, numeric].any()]
    if shape.grid.separator == " " and (lengths := shape.grid.lengths) is not None:
        above = [row for row in above if 0 <= lengths[start] - lengths[row] <= 1]  # not sentences
    if above:
        block = np.flatnonzero(~shape.filled[:start].any(axis=1)).max(initial=-1)
        nearer = [row for row in above if row > block and not shape.figure[row, numeric].any()]
        above = nearer or above  # an empty row ends a title
        # Units and group headings repeat themselves or leave cells empty, and names do not.
        return max(above, key=lambda row: len(set(shape.texts(row)) - {""})), start
    if _is_header_of_numbers(shape, start, numeric):
        return start, start
    sparse = rows[rows < start]
    sparse = sparse[shape.figure[sparse].any(axis=1) & ~shape.word[sparse][:, numeric].any(axis=1)]
    return None, min([start, *sparse])


def _is_header_of_numbers(shape: Shape, row: int, numeric: np.ndarray) -> bool:
    """Whether a row of figures names the columns, as wavelengths and years do."""
    texts = np.array(shape.texts(row))[numeric & shape.figure[row]]
    plain = all(re.fullmatch(r"\d+([.,]\d+)?", text) for text in texts)
    values = np.array([float(text.replace(",", ".")) for text in texts] if plain else [])
    steps = np.diff(values)
    ordered = len(steps) >= 2 and bool((steps > 0).all() or (steps < 0).all())
    has_words = shape.word[row, numeric].any()
    worded = all(re.search(r"[^\W\deE]", text) for text in texts)  # such as 2theta and 10mm
    if has_words and (ordered or worded):
        return True
    if has_words or (ordered and len(steps) >= 3 and not np.ptp(steps) and len(shape.word) > 5):
        shown = ", ".join([text for text in shape.texts(row) if text][:6])
        raise ValueError(
            f"row {row + 1} ({shown}) could be the header or a sample; give the header's row, as "
            f"in --header {row + 1}, or --header none"
        )
    return False


def _not_samples(shape: Shape, rows: np.ndarray, top: int | None) -> dict[int, str]:
    numeric = shape.numeric(rows)
    figures = shape.figure[rows][:, numeric].sum(axis=1)
    words = shape.word[rows][:, numeric].sum(axis=1)
    found = {}
    if top is not None:
        names = shape.texts(top)
        for row, figure_count, word_count in zip(rows[:3], figures, words, strict=False):
            dashes = not shape.known[row].any() and "-" in "".join(shape.texts(row))
            if not dashes and (
                word_count <= figure_count or _has_usual_label(shape, rows, row, numeric)
            ):
                break
            found[row] = "units"
        for row in rows[words > figures][:_TOP]:
            if shape.texts(row) == names:
                found[row] = "the header again"

    used = shape.filled[rows].any(axis=0)
    lone = (shape.filled[rows].sum(axis=1) == 1) & (used.sum() > 2)
    last = rows[figures > 0].max(initial=-1) if numeric.any() else rows[~lone].max(initial=-1)
    for row in rows[(figures == 0) & (lone | (rows > last))][:_TOP]:
        text = next(filter(None, shape.texts(row)))
        remark = (
            row > last and shape.word[row].any() and not _has_usual_label(shape, rows, row, numeric)
        )
        if (remark and not shape.filled[row, used].all()) or text.startswith(("#", "%", "//")):
            found.setdefault(row, "a remark")
    return found


def _has_usual_label(shape: Shape, rows: np.ndarray, row: int, numeric: np.ndarray) -> bool:
    """Whether the row has a label that comes again, or that is numbered as samples are."""
    return any(
        spelling.count(cells[rows[0] :], cells[row].as_py()) > 1
        or re.fullmatch(r"[^\W\d]+[-_ ]?\d+", cells[row].as_py())
        for cells, label in zip(shape.grid.columns, shape.word[row] & ~numeric, strict=True)
        if label
    )


def _name_columns(
    shape: Shape, rows: np.ndarray, top: int | None, texts: list[str]
) -> tuple[dict[int, str], list[str]]:
    shares = shape.filled[rows].mean(axis=0)
    if top is None:
        used = np.flatnonzero(shares)
        places = range(used[0] if shape.grid.separator is None else 0, used[-1] + 1)
        return {place: f"column{number}" for number, place in enumerate(places, 1)}, []
    lengths = shape.grid.lengths
    texts[0] = texts[0].removeprefix("# ")
    if lengths is not None and (lengths[rows] == lengths[top] + 1).all() and shares[lengths[top]]:
        if not _are_row_names(shape.grid, rows):
            raise ValueError(
                f"the header in row {top + 1} has {lengths[top]} names, but the rows have "
                f"{lengths[top] + 1} cells; add the missing name, or give --separator "
                f"(with decimal commas, commas cannot also separate the cells)"
            )
        texts = ["", *texts[:-1]]  # R writes no heading above its row names
    names, notes = {}, []
    for place, (text, share) in enumerate(zip(texts, shares, strict=True)):
        if text or share > 0.5:
            names[place] = text or f"Unnamed: {place}"  # as pandas has it
        elif share:
            notes.append(f"Left out column {place + 1}: it has no name, and is mostly empty")
    return names, notes


def _are_row_names(grid: Grid, rows: np.ndarray) -> bool:
    """Whether the first column could be R's. Between commas, 3,5 is more likely one number."""
    cells = grid.columns[0].take(rows)
    if grid.separator == "," and not spelling.matches(cells, r"\D.*").all():
        return cells.to_pylist() == [str(number + 1) for number in range(len(rows))]
    return len(cells.unique()) == len(rows) and all(spelling.matches(cells, r"[1-9]\d*|\D.*"))


def _two_rows(shape: Shape, rows: np.ndarray, top: int) -> tuple[list[str], int | None]:
    """The header's texts, and the row above or below it that is needed to tell columns apart.

    A heading stands over the first column of its group: Inlet over T, P gives Inlet T, Inlet P.
    """
    texts, used = shape.texts(top), shape.filled[rows].mean(axis=0) > 0.5
    for other in (top + 1, top - 1):
        if not (0 <= other < rows[0] and shape.word[other].sum() > 1):
            continue
        groups, names = map(shape.texts, sorted([top, other]))
        for place in range(1, len(groups)):
            groups[place] = groups[place] or groups[place - 1]
        own = groups if other > top else names
        counts = collections.Counter(itertools.compress(own, used))
        joined = [
            f"{group} {name}".strip() if wanted and (counts[key] > 1 or not key) else text
            for group, name, key, text, wanted in zip(groups, names, own, texts, used, strict=True)
        ]
        if joined != texts and len(set(itertools.compress(joined, used))) == used.sum():
            return joined, other
    return texts, None


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """Tell columns of one name apart by their numbers."""
    counts = collections.Counter(names.values())
    return {
        place: name if counts[name] == 1 else f"{name} (column {number})"
        for number, (place, name) in enumerate(names.items(), 1)
    }


def check_lengths(shape: Shape, layout: Layout) -> None:
    """Refuse a row of text whose cells may have slipped into the wrong columns."""
    if (lengths := shape.grid.lengths) is None:
        return
    rows = layout.rows
    usual = np.bincount(lengths[rows]).argmax()
    needed = max(place for place in layout.names if shape.filled[rows, place].any()) + 1
    allowed = max(usual, 0 if layout.header is None else lengths[layout.header])
    wrong = rows[(lengths[rows] < needed) | shape.filled[rows, allowed:].any(axis=1)]
    if len(wrong):
        more = f" ({len(wrong) - 1:,} more rows differ)" if len(wrong) > 1 else ""
        raise ValueError(
            f"row {wrong[0] + 1} has {lengths[wrong[0]]} cells, but the table has {needed} "
            f"columns{more}; mend it, leave it out with --rows, or give --separator"
        )
