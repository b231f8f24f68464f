"""One column of text cells as numbers, dates, times or labels."""

import functools
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxnet.files.tables import spelling
from jaxnet.files.tables.spelling import Cells

_SAMPLE = 10_000  # cells that decide a column's kind; every cell is then checked against it
_RATIO = re.compile(r"(?i)(?<![a-z])ratio|dilution")
# Hours, days and bearings also have leading zeros, so a code's name must say what it is.
_CODE = re.compile(
    r"((?i:(?<![a-z])(id|zip|lot|batch|serial|part|sample|subject|patient|site|station)|code)"
    r"|[a-z]I[dD])(?i:[ _]?(no\.?|number))?$"
)
_CLOCK = re.compile(r"(\d+)[:.](\d\d)(?:[:.]([\d.,]+))? ?([ap]m)?")


class Source(NamedTuple):
    """A column's cells, and what a message needs to point at them."""

    name: str
    cells: Cells
    rows: np.ndarray

    def refuse(self, wrong: np.ndarray, kind: str, advice: str) -> None:
        """Raise an error that lists the wrong cells, if there are any."""
        if not len(places := np.flatnonzero(wrong)):
            return
        listed = ", ".join(
            f"{self.cells[place].as_py()[:40]!r} in row {self.rows[place]}" for place in places[:5]
        )
        more = f" and {len(places) - 5:,} more" if len(places) > 5 else ""
        raise ValueError(
            f"column {self.name!r} should hold {kind}, but has {listed}{more}; {advice}"
        )


def kind_of(cells: Cells, values: np.ndarray) -> str:
    """ "number", "date", "time" or "category". Numbers with some typos are still numbers."""
    if not np.isnan(values).any():
        # Serial numbers that are too long for a float would run together.
        serial = np.abs(values).min() >= 2**53 and spelling.matches(cells, r"\d+").all()
        return "category" if serial and len(np.unique(values)) < len(cells.unique()) else "number"
    cells = cells.filter(pc.not_equal(cells, ""))
    cells = cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE + 1))
    cells = cells.filter(pa.array(~spelling.matches(cells, spelling.NO_NUMBER)))
    if not len(cells):
        return "number"
    dates, times = spelling.matches(cells, spelling.DATE), spelling.matches(cells, spelling.TIME)
    # 10.03.04 could be either, and is a date unless another cell shows otherwise.
    if times.mean() > 0.5 and not spelling.matches(cells, r"\d\d?\.(0[1-9]|1[0-2])\.\d\d").all():
        return "time"
    if dates.mean() > 0.5:
        return "date"
    if spelling.matches(cells, r"\d+([A-Za-z]|st|nd|rd|th)").all():
        return "category"  # 1A, 2B or 1st, 2nd
    distinct = cells.unique()
    figures = spelling.matches(distinct, spelling.NUMBER_LIKE)
    # A column of readings may be mostly "n.d.", but it has few different words.
    varied = figures.sum() > max(2, (~figures).sum())
    return (
        "number"
        if varied or spelling.matches(cells, spelling.NUMBER_LIKE).mean() > 0.5
        else "category"
    )


def are_labels(source: Source, kind: str) -> bool:
    """Whether what looks like numbers or times is codes, such as 007, or ratios, such as 70:30."""
    if kind == "time":
        parts = _distinct(source.cells).str.extract(r"^(\d+):(\d+)$").dropna().astype(float)
        return not parts.empty and bool(
            _RATIO.search(source.name) or (parts.sum(axis=1) == 100).all()
        )
    return bool(
        kind == "number"
        and _CODE.search(source.name)
        and spelling.matches(source.cells, r"0\d+").any()
        and spelling.matches(source.cells, rf"\d+|{spelling.NO_LABEL}").all()
    )


def without_symbol(cells: Cells) -> tuple[Cells, bool]:
    """Cells without the % or currency sign of a spreadsheet's format, and whether it was %."""
    start = "".join(cells.filter(pc.not_equal(cells, ""))[:100].to_pylist())
    for sign in (sign for sign in "%$€£¥" if sign in start):
        signed = np.asarray(pc.match_substring(cells, sign))
        if (signed | spelling.matches(cells, f"{spelling.NO_NUMBER}|0")).all():
            bare = pc.replace_substring_regex(cells, f"^(-?)[{sign}] ?| ?[{sign}]$", r"\1")
            return pc.if_else(pa.array(signed), bare, cells), sign == "%"
    return cells, False


def check_numbers(source: Source, values: np.ndarray) -> np.ndarray:
    """The values, once it is sure that each NaN among them is a gap. True and false are 1 and 0."""
    wrong = ~np.isfinite(values)
    others = source.cells.filter(pa.array(wrong))
    if (truths := spelling.matches(others, spelling.TRUTH)).any():
        values = values.copy()
        values[np.flatnonzero(wrong)[truths]] = spelling.matches(others, "(?i:true)")[truths]
    wrong[wrong] = ~truths & ~spelling.matches(others, spelling.NO_NUMBER)
    advice = (
        "mend them, or see --missing (for gaps), --categories (for labels), --header and --rows"
    )
    source.refuse(wrong, "numbers", advice)
    return values


def labels(source: Source) -> pd.Categorical:
    """Labels, in which 2.0 is 2 and TRUE is True, as a spreadsheet may write either."""
    encoded = source.cells.dictionary_encode()
    texts = pc.replace_substring_regex(encoded.dictionary, r"^(-?\d+)[.,]0$", r"\1")
    gaps = spelling.matches(texts, spelling.NO_LABEL)
    if (gaps | spelling.matches(texts, spelling.TRUTH)).all():
        texts = pc.utf8_capitalize(texts)
    distinct = pd.Categorical(np.where(gaps, None, np.array(texts.to_pylist(), dtype=object)))  # type: ignore[call-overload]
    return distinct.take(np.asarray(encoded.indices))


def respelt(labels: pd.Categorical) -> dict[str, str]:
    """The usual spelling of each label that differs from another only by case or a full stop.

    Case can matter, as in Co and CO or the genotype AaBb, so short or mixed spellings count as
    slips only if they are rare.
    """
    usual: dict[str, tuple[str, int]] = {}
    slips = {}
    for label, count in labels.value_counts().sort_values(ascending=False, kind="stable").items():
        key = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
        commonest, most = usual.setdefault(key, (label, count))
        if label != commonest:
            words = all(s.islower() or s.isupper() or s[1:].islower() for s in (label, commonest))
            word = words and (len(key) > 2 or key in ("no", "ok")) and len(set(key)) > len(key) / 2
            if word or count == 1 < most or 20 * count <= most:
                slips[label] = commonest
    return slips


def hours(source: Source) -> np.ndarray:
    """Times of day, or durations, in hours."""

    def in_hours(text: str) -> float:
        if not re.fullmatch(spelling.TIME, text) or not (parts := _CLOCK.fullmatch(text.lower())):
            return np.nan
        hour = int(parts[1]) % 12 + 12 * (parts[4] == "pm") if parts[4] else int(parts[1])
        return hour + int(parts[2]) / 60 + float((parts[3] or "0").replace(",", ".")) / 3600

    # Beside 1:02:03, 59:10 could be minutes and seconds.
    if spelling.matches(source.cells, r"\d+:\d+:[\d.,]+").any():
        short = spelling.matches(source.cells, r"\d+:\d+")
        source.refuse(short, "times of one form", "write each as hours:minutes:seconds")
    return _parsed(source, "times", lambda texts: texts.map(in_hours).astype(float))


def date_orders(cells: Cells) -> set[str]:
    """The orders that dates such as 01/02/24 could be in: "dmy", "mdy" or "ymd"."""
    days = pc.replace_substring_regex(cells, r"[T ,].*", "")  # far fewer than days with times
    parts = _distinct(days).str.extract(f"^{spelling.DAY_AND_MONTH}$").dropna()
    first, second, third = (parts[place].astype(int) for place in range(3))
    if first.equals(second):
        return set()  # no order is needed, and none is shown
    if max(first.max(), second.max()) <= 12:
        dotted = spelling.matches(cells, r"\d+\.\d+\..*").any()  # nobody writes 12.31.2024
        return {"dmy"} if dotted else {"dmy", "mdy"}
    if (first > 12).sum() < (second > 12).sum():
        return {"mdy"}
    # In 24-01-15, 24-01-16 the part that changes less is likely to be the year.
    if third.max() <= 31 and (first.max() > 31 or first.nunique() < third.nunique()):
        return {"dmy", "ymd"}
    return {"dmy"}


def dates(source: Source, order: str | None) -> np.ndarray:
    """Dates, with any time zone converted to UTC."""

    @functools.cache
    def as_iso(*parts: str) -> str:
        part = dict(zip(order or "dmy", parts, strict=True))
        century = "" if len(part["y"]) == 4 else "19" if int(part["y"]) > 68 else "20"
        return f"{century}{part['y']:0>2}-{part['m']:0>2}-{part['d']:0>2}"

    def parse(texts: pd.Series) -> pd.Series:
        texts = texts.where(spelling.matches(pa.array(texts, pa.string()), spelling.DATE))
        numbered = f"^{spelling.DAY_AND_MONTH}(?!\\d)"
        texts = texts.str.replace(numbered, lambda day: as_iso(*day.groups()), regex=True)
        found = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        if (rest := found.isna() & texts.notna()).any():  # slower, and knows months by name
            swapped = texts.str.match(r"\d{4}.(1[3-9]|[2-9]\d)", na=False)  # it would take y-d-m
            loose = texts.where(rest & ~swapped)
            found = found.dt.as_unit("us").fillna(
                pd.to_datetime(loose, format="mixed", utc=True, errors="coerce")
            )
        return found.dt.tz_localize(None).dt.as_unit("us")

    return _parsed(source, "dates", parse)


def _distinct(cells: Cells) -> pd.Series:
    return pd.Series(cells.unique().to_pylist(), dtype=object)


def _parsed(source: Source, kind: str, parse: Callable[[pd.Series], Any]) -> np.ndarray:
    """Parse each different cell once, and refuse those that gave nothing but are not gaps."""
    encoded = source.cells.dictionary_encode()
    values, index = parse(_distinct(encoded.dictionary)).to_numpy(), np.asarray(encoded.indices)
    wrong = pd.isna(values) & ~spelling.matches(encoded.dictionary, spelling.NO_NUMBER)
    source.refuse(wrong[index], kind, "mend them, or see --categories (for labels) and --drop")
    return values[index]
