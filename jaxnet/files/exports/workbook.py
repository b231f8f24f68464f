"""An Excel workbook with live formulas: a row for each case, or for each time step."""

import datetime
import io
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xlsxwriter
from xlsxwriter.utility import xl_range_abs

from jaxnet.files.exports import legend
from jaxnet.files.exports.cell_formulas import Row, cell, on_row
from jaxnet.files.exports.program import Program, describe
from jaxnet.models.columns import Column
from jaxnet.models.model import Model

_MAX_COLUMNS, _MAX_FORMULA, _MAX_TEXT = 16_384, 8_192, 32_767  # Excel's limits
_MOST_ROWS, _CELL_BUDGET = 200, 20_000  # rows are laid out ready, as far as these allow
_SPARE_ROWS = 9  # at least, after the example
_DAY_0 = 25_569  # 1970-01-01, as spreadsheets count days
_LARGEST = 9.9e307  # stands for infinity

_RULED = {"border": 1, "border_color": "#D0D0D0"}
_TYPED = _RULED | {"bg_color": "#FFF9DB"}
_STYLES: dict[str, dict[str, Any]] = {
    "plain": {},
    "title": {"bold": True},
    "heading": {"bold": True, "bottom": 1, "text_wrap": True, "align": "right"},
    "number": _TYPED,
    "unused": _RULED | {"bg_color": "#EEEEEE"},
    "category": _TYPED | {"num_format": "@", "align": "right"},
    "date": _TYPED | {"num_format": "yyyy-mm-dd"},
    "output": _RULED | {"bg_color": "#DFF0E0", "bold": True, "align": "right"},
    "working": {"font_color": "#808080"},
}
_STATIC = ["On the sheet Predict, type a case into the yellow cells of a row; read the green ones."]
_SERIES = [
    "On the sheet Predict, each row is a time step. Type the inputs into the yellow cells, and the",
    "outputs that were measured, at least on the first rows. Where none was, the model runs on",
    "its own forecasts. On a measured row, 'expected' is what was forecast, one step ahead.",
]
_ALWAYS = [
    "An empty cell is a gap. #N/A means a gap that the model cannot fill, or an unknown label.",
    "For more rows, select the whole of the last row and fill it down.",
    "The working is in hidden columns to the right; the + above them shows it.",
    "On the sheet Weights, W2_3 and b2_3 belong to layer 2 of network 3, with a row of W a unit.",
]


class _Book:
    """The sheets, and a way to write on them that never takes the user's text for a formula."""

    def __init__(self, file: io.BytesIO) -> None:
        self.book = xlsxwriter.Workbook(file, {"in_memory": True})
        self.book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # for equal bytes
        self.styles = {name: self.book.add_format(style) for name, style in _STYLES.items()}
        self.predict, self.about, self.labels, self.weights = map(
            self.book.add_worksheet, ("Predict", "About", "Labels", "Weights")
        )
        self._lists = 0

    def put(self, sheet: Any, row: int, column: int, value: Any, style: str = "plain") -> None:
        look = self.styles[style]
        if not isinstance(value, str):
            sheet.write(row, column, value, look)
        elif len(value) > _MAX_TEXT:
            raise _too_large(f"a label of {len(value):,} characters")
        elif value.startswith("<r>"):  # XlsxWriter would take it for markup of its own
            sheet.write_rich_string(row, column, value[0], look, value[1:], look)
        else:
            sheet.write_string(row, column, value, look)

    def put_row(self, sheet: Any, row: int, values: Iterable[Any], style: str = "plain") -> None:
        for column, value in enumerate(values):
            self.put(sheet, row, column, value, style)

    def put_labels(self, heading: str, labels: Sequence[Any]) -> str:
        """List labels in a column of their own from its second row, and return their range."""
        column, self._lists = self._lists, self._lists + 1
        self.labels.set_column(column, column, 20)
        for row, label in enumerate([heading, *labels]):
            self.put(self.labels, row, column, label, "plain" if row else "title")
        return f"Labels!{xl_range_abs(1, column, len(labels), column)}"


def write(model: Model, name: str | None) -> bytes:
    program, example, file = describe(model), legend.example(model), io.BytesIO()
    typed = list(model.encoding.columns if "x" in program.arguments else ())
    if model.memory:
        typed += [Column(f"{output} (measured)") for output in model.decoding.names]
    headings = [column.name for column in typed] + _output_headings(model)
    layout = Row(program, first_column=len(headings) + 1)
    if layout.end > _MAX_COLUMNS:
        raise _too_large(f"{layout.end:,} columns")
    rows = max(min(_MOST_ROWS, _CELL_BUDGET // layout.end), len(example.x) + _SPARE_ROWS)

    book = _Book(file)
    cases, answers = _example_cells(model, typed, example)
    codes = [_input(book, column, place, cases, rows) for place, column in enumerate(typed)]
    working = list(layout.working(codes))
    if (longest := max(len(on_row(formula, 10**6)) for _, formula in working)) > _MAX_FORMULA:
        raise _too_large(f"a formula of {longest:,} characters")
    outputs = _outputs(book, model, layout, len(typed) if "x" in program.arguments else 0)

    sheet, gap = book.predict, len(headings)
    book.put_row(sheet, 0, headings, "heading")
    for column, (heading, _) in enumerate(working, start=gap + 1):
        book.put(sheet, 0, column, heading, "working")
    for row in range(1, rows + 1):
        # A result left as "" is calculated on opening. The example's show in a preview too.
        shown = itertools.zip_longest(outputs, *answers[row - 1 : row] or [[]], fillvalue="")
        for column, (formula, value) in enumerate(shown, start=len(typed)):
            stored = value if str(value).isprintable() else ""  # it would not be escaped
            sheet.write_formula(row, column, on_row(formula, row), book.styles["output"], stored)
        for column, (_, formula) in enumerate(working, start=gap + 1):
            sheet.write_formula(row, column, on_row(formula, row), book.styles["working"], "")
    for column, heading in enumerate(headings):
        sheet.set_column(column, column, min(max(12, 1.2 * len(heading) + 2), 30))
    sheet.set_column(gap, gap, 3, None, {"collapsed": True})
    sheet.set_column(gap + 1, layout.end - 1, 12, None, {"level": 1, "hidden": True})
    sheet.outline_settings(symbols_right=False)
    sheet.freeze_panes(1, 0)

    _weights(book, program, layout)
    _about(book, model, headings[len(typed) :], answers)
    book.book.close()
    return file.getvalue()


def _too_large(need: str) -> ValueError:
    return ValueError(
        f"a workbook cannot hold this model, which needs {need}; fit it with fewer members, "
        f"or export it to another format"
    )


def _output_headings(model: Model) -> list[str]:
    names = list(model.decoding.names)
    expected = [f"{name} (expected)" for name in names if model.memory]
    return names + expected + [f"P({label})" for label in legend.labels(model)]


def _classes(model: Model) -> list[Any]:
    classes = model.decoding.classes
    if classes is not None and classes.dtype.kind in "iuf":
        return classes.tolist()
    return legend.labels(model)


def _example_cells(
    model: Model, typed: Sequence[Column], example: legend.Example
) -> tuple[np.ndarray, list[list[Any]]]:
    """The codes that are typed into the example's rows, and the results that jaxnet gave."""
    cases = example.x if example.measured is None else np.hstack([example.x, example.measured])
    answers = np.where(np.isfinite(example.y), example.y.astype(object), "").tolist()
    if example.probabilities is not None:
        answers = [[_classes(model)[int(example.y[0, 0])], *example.probabilities[0].tolist()]]
    return cases[:, -len(typed) :], answers


def _input(book: _Book, column: Column, place: int, cases: np.ndarray, rows: int) -> str:
    """Lay out one column to type into, and return the formula of its code."""
    codes = np.pad(cases[:, place], (0, rows - len(cases)), constant_values=np.nan)
    for row, code in enumerate(codes.tolist(), start=1):
        value: Any = None
        if not math.isnan(code) and column.kind != "unused":
            value = column.levels[int(code)] if column.levels else code
            value = code + _DAY_0 if column.kind == "date" else value
        book.put(book.predict, row, place, value, column.kind)
    if column.kind == "unused":
        return "NA()"
    code = f"{cell(place)}-{_DAY_0 if column.kind == 'date' else 0}"
    if column.levels:
        levels = book.put_labels(column.name, column.levels)
        book.predict.data_validation(1, place, rows, place, {"validate": "list", "source": levels})
        # MATCH would take * and ? in a label for wildcards. No match gives −2, and so #N/A.
        distinct = len({" ".join(text.upper().split()) for text in column.levels})
        fold = "UPPER(TRIM({}))" if distinct == len(column.levels) else "{}"
        code = (
            f"SUMPRODUCT(EXACT({fold.format(cell(place))},{fold.format(levels)})*ROW({levels}))-2"
        )
    return f'IF(TRIM({cell(place)})="",NA(),{code})'


def _outputs(book: _Book, model: Model, layout: Row, inputs: int) -> list[str]:
    """The formulas of the green cells, which stay blank until something is typed beside them."""
    formulas = layout.result("y")
    if model.memory:
        formulas += layout.result("expected")
    elif classes := _classes(model):
        labels = book.put_labels(model.decoding.names[0], classes)
        formulas = [f"INDEX({labels},{formulas[0]}+1)", *layout.result("probabilities")]
    if not inputs:
        return formulas
    return [f'IF(COUNTA({cell(0)}:{cell(inputs - 1)})=0,"",{formula})' for formula in formulas]


def _weights(book: _Book, program: Program, layout: Row) -> None:
    for name, values in program.constants.items():
        first = layout.constant_rows[name]
        book.put(book.weights, first - 1, 0, name, "title")
        for (row, column), value in np.ndenumerate(np.atleast_2d(values).clip(-_LARGEST, _LARGEST)):
            if math.isnan(value):
                book.weights.write_formula(first + row, column, "=NA()", None, "#N/A")
            else:
                book.weights.write_number(first + row, column, value)


def _about(book: _Book, model: Model, outputs: list[str], answers: list[list[Any]]) -> None:
    lines: list[tuple[list[Any], str]] = [([legend.title(model)], "title"), ([], "plain")]
    lines += [([line], "plain") for line in [*(_SERIES if model.memory else _STATIC), *_ALWAYS]]
    if model.encoding.features:
        lines += [([], "plain"), (["Inputs"], "title")]
        lines += [([c.name, legend.remark(c)], "plain") for c in model.encoding.columns]
    lines += [([], "plain"), (["What jaxnet gave for the example that Predict came with"], "title")]
    lines += [(outputs[: len(answers[0])], "plain"), *((answer, "plain") for answer in answers)]
    for row, (values, style) in enumerate(lines):
        book.put_row(book.about, row, values, style)
    book.about.set_column(0, 10, 24)
