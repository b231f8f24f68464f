"""How people write numbers, dates and missing values, as patterns over a column of cells."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells = Any  # an Arrow array of strings, with "" for an empty cell

# Among labels, "None", "Na" and "-" can be real ones, so fewer spellings count as a gap there.
NO_LABEL = r"|NA|<NA>|\?|(?i:#?n/a|nan|nat|null|#[a-z]+[!?]|#div/0!)"
NO_NUMBER = rf"{NO_LABEL}|[-–—.]+|(?i:na|n\.a\.?|none|nil|missing|-nan)"

DAY_AND_MONTH = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)"
_CLOCK = r"([T ,]+\d\d?:\d\d.*)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|{DAY_AND_MONTH}"
    rf"|\d\d?[- ]{_MONTH}[- ](\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}){_CLOCK}"
)
TIME = r"\d+:[0-5]\d(:[0-5]\d([.,]\d+)?)?( ?[AaPp][Mm])?|[0-2]?\d\.[0-5]\d\.[0-5]\d"

# What was meant as a number, though it may not be one: <0.05, 12 kg, $5, (3.1), 1..2, n.d.
_AFTER_NUMBER = (
    r" ?[^\d\s]{0,8}| [^\d\s]{1,8}-?[123]"  # a unit, such as kg or kg/m3
    r"| ?(±|\+/?-).+|\(\d+\)"  # an uncertainty
    r"| ?[x×*·] ?10[-−^⁻⁰¹²³⁴-⁹].*|:\d\d[.,]\d+"  # a power of ten; minutes and seconds
)
NUMBER_LIKE = (
    rf"-?[<>≤≥=~≈$€£¥( ]*[-+−]?[.,]?\d([\d.,']| \d{{3}})*([eEdD][-+−]?\d+)?({_AFTER_NUMBER})"
    r"|[-+]?(?i:inf|infinity)|(?i:n\.d\.?|n/d|bdl|<? ?lo[dq])"
)
TRUTH = r"(?i:true|false)"
_PLAIN = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
_EVIDENCE = 10_000  # cells that decide a decimal mark; every cell is then checked against it


def number(decimal: str) -> str:
    """The pattern of a number with this decimal mark, its thousands grouped or not."""
    group = "," if decimal == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)"
    return rf"[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+−]?\d+|[dD][-+]\d+)?"


def matches(cells: Cells, pattern: str) -> np.ndarray:
    """Which cells match a pattern from end to end."""
    if not len(cells):  # compiling a pattern costs more than matching a short column
        return np.zeros(0, bool)
    return np.asarray(pc.match_substring_regex(cells, f"^({pattern})$"))


class Figures:
    """A column of cells, sorted by how each one could be read as a number."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        # Most cells are plain numbers, and need to meet only the one cheap pattern.
        self.plain = matches(cells, _PLAIN)
        self._others = np.flatnonzero(~self.plain)

    def unplain(self, pattern: str) -> np.ndarray:
        """Which cells, other than plain numbers, match a pattern."""
        found = np.zeros(len(self.plain), bool)
        found[self._others] = matches(self.cells.take(self._others), pattern)
        return found

    def valid(self, decimal: str) -> np.ndarray:
        """Which cells are numbers, given the decimal mark."""
        if decimal == ".":
            return self.plain | self.unplain(number("."))
        return matches(self.cells, number(","))

    def values(self, decimal: str) -> np.ndarray:
        """Correctly rounded floats, with NaN for a cell that is not a number."""
        valid = self.valid(decimal)
        cells = self.cells.filter(pa.array(valid))
        if decimal == "," or not np.array_equal(valid, self.plain):
            cells = pc.replace_substring_regex(cells, "[, '+]" if decimal == "." else "[. '+]", "")
            for old, new in ((",", "."), ("−", "-"), ("d", "e"), ("D", "e")):
                cells = pc.replace_substring(cells, old, new)
        values = np.full(len(valid), np.nan)
        values[valid] = np.asarray(cells.cast(pa.float64()))
        return values

    def mark(self) -> str | None:
        """The decimal mark that the cells prove; "" if 1,234 or 1.234 leaves it open."""
        marked = pc.or_(*(pc.match_substring(self.cells, decimal) for decimal in ".,"))
        sample = self.cells.filter(marked)[:_EVIDENCE]
        if self.plain.all() and any(
            len(cell) - cell.find(".") != 4 for cell in sample[:9].to_pylist()
        ):
            return "."
        points, commas = (matches(sample, number(decimal)) for decimal in ".,")
        if (points != commas).any():
            return "." if points.sum() >= commas.sum() else ","
        return "" if points.any() else None

    def looks_grouped(self) -> bool:
        """Whether 1.200 stands beside 950, which a format with decimals would write 950.000."""
        some = self.cells[:_EVIDENCE]
        return all(matches(some, form).any() for form in (r".*\.\d\d0", r"-?[1-9]\d?\d?"))


def count(cells: Cells, text: str) -> int:
    """How many cells hold this text."""
    return pc.sum(pc.equal(cells, text), min_count=0).as_py()
