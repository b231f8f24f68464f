"""What an export says about itself: its inputs, its outputs, and an example to check against."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxnet.files.exports.formula import literal
from jaxnet.models import columns, predict
from jaxnet.models.columns import Column
from jaxnet.models.model import Model

_FREE_ROWS = 3  # of a series example, after the measured ones


class Example(NamedTuple):
    """Rows that jaxnet itself has answered. Categories and classes are indices."""

    x: np.ndarray  # (rows, columns)
    y: np.ndarray
    measured: np.ndarray | None = None  # of a series: its first outputs, and then NaN
    probabilities: np.ndarray | None = None


def example(model: Model) -> Example:
    """One typical row, or for a series a short run."""
    encoding, decoding, memory = model.encoding, model.decoding, model.memory
    if memory is None:
        x = _rows(encoding.columns, 1)
        values = predict.evaluate(model, x)
        if decoding.classes is None:
            return Example(x, values)
        chances = predict.all_classes(values)
        return Example(x, chances.argmax(axis=1)[:, None].astype(float), None, chances)

    from jaxnet.models.series import free_run  # only a series needs SciPy

    known = max((*memory.input_lags, *memory.feedback_lags, 1))
    x = _rows(encoding.columns, known + _FREE_ROWS)
    start = np.tile([_short(centre) for centre in decoding.centre], (known, 1))
    cells = [
        [columns.from_code(*pair) for pair in zip(encoding.columns, row, strict=True)] for row in x
    ]
    u = np.array(cells, dtype=object) if encoding.features else None
    run = free_run(model, u, start, ahead=_FREE_ROWS if u is None else 0)
    return Example(x, run.values, run.measured)


def _rows(described: tuple[Column, ...], count: int) -> np.ndarray:
    """Plausible rows that differ from each other, so that a mistake in the order shows."""
    rows = np.empty((count, len(described)))
    for place, column in enumerate(described):
        wave = np.sin(np.arange(count))
        if column.kind in ("category", "date") or column.binary:
            rows[:, place] = column.typical if column.kind != "date" else round(column.typical)
        elif column.kind == "unused":
            rows[:, place] = 0.0
        elif np.isfinite([column.low, column.high]).all():
            values = column.typical + wave * (column.high / 4 - column.low / 4)
            rows[:, place] = np.clip(list(map(_short, values)), column.low, column.high)
        else:
            rows[:, place] = np.round(column.typical + (place % 9 + 1) / 10 + wave / 4, 2)
    return rows


def _short(value: float) -> float:
    return float(f"{value:.6g}")


def title(model: Model) -> str:
    """What the model is, in words of ours alone."""
    kind = (
        "series model"
        if model.memory
        else "model"
        if model.decoding.classes is None
        else "classifier"
    )
    count = sum(len(members.shares) for members in model.committee)
    shapes = ", ".join(dict.fromkeys(str(members.net) for members in model.committee))
    networks = f"the weighted mean of {count} networks" if count > 1 else "one network"
    return f"A {kind} exported by jaxnet: {networks} ({shapes})."


def remark(column: Column) -> str:
    """What a user should know about an input, apart from its levels."""
    if column.kind == "unused" or column.note:
        return "ignored"
    if column.kind == "category":
        return "a category"
    if column.kind == "date":
        first, last = (np.datetime64(int(day // 1), "D") for day in (column.low, column.high))
        return f"a date, trained from {first} to {last}"
    if np.isfinite([column.low, column.high]).all():
        return f"trained from {column.low:.6g} to {column.high:.6g}"
    return ""


def labels(model: Model) -> list[str]:
    """A classifier's classes as text."""
    classes = model.decoding.classes
    return [] if classes is None else [columns.as_text(label) for label in classes.tolist()]


def comment(model: Model, first: int = 0) -> list[str]:
    """The inputs and outputs as lines for a comment, with their positions counted from `first`.

    The user's text is quoted by `repr`, so it can neither end a line nor stand at the end of one.
    """
    lines = ["Inputs, in the units of the training data:"] if model.encoding.features else []
    for place, column in enumerate(model.encoding.columns if lines else (), start=first):
        days = "; give it as days since 1970-01-01" if column.kind == "date" else ""
        lines.append(f"  {place:>3}  {column.name!r}  {remark(column)}{days}".rstrip())
        lines += _table(column.levels)
    if lines:
        filled = not any(np.isnan(feature.fill) for feature in model.encoding.features)
        lines.append(f"NaN marks a gap, which {'is filled in' if filled else 'can give NaN'}.")
    lines.append("Outputs:")
    for place, name in enumerate(model.decoding.names, start=first):
        lines.append(f"  {place:>3}  {name!r}{'  a class' if labels(model) else ''}")
    return lines + _table(labels(model))


def _table(texts: Iterable[str]) -> list[str]:
    return [f"         {index} = {text!r}" for index, text in enumerate(texts)]


def example_comment(rows: Example, nan: str = "NaN") -> list[str]:
    """The example as lines for a comment."""
    lines = ["Example:" if len(rows.x) == 1 else "Example, a line for each time step:"]
    for row in range(len(rows.x)):
        parts = [
            f"{name} = [{', '.join(literal(value, nan) for value in table[row])}]"
            for name in ("x", "measured", "y", "probabilities")
            if (table := getattr(rows, name)) is not None and table.size
        ]
        lines += [f"  {part}" for part in (parts if len(rows.x) == 1 else ["  ".join(parts)])]
    return lines


def checked_name(name: str, language: str, taken: Iterable[str]) -> str:
    """A name for the exported function, which the language and the code leave free."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        problem = "start with a letter, and use only letters, digits and _"
    elif name in set(taken):
        problem = "it means something else there"
    else:
        return name
    raise ValueError(f"{name!r} cannot name a function in {language}: {problem}")


def words(code: Iterable[str]) -> set[str]:
    """Every name in some lines of code."""
    return {word for line in code for word in re.findall(r"\b[A-Za-z]\w*", line)}


def wrapped(values: np.ndarray, nan: str, infinity: str) -> list[str]:
    """A vector's numbers, with commas between them, a few to a line."""
    texts = [literal(value, nan, infinity) for value in values.tolist()]
    return [", ".join(texts[start : start + 4]) for start in range(0, len(texts), 4)]
