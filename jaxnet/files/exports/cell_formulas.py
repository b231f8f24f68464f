"""A program as spreadsheet formulas, all along one row.

In a formula, {row} stands for that row's number and {above} for the one before. The constants
are on the sheet Weights: each has a heading and then its rows, and a vector is one row.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from xlsxwriter.utility import xl_col_to_name, xl_range_abs, xl_rowcol_to_cell

from jaxnet.files.exports.formula import Formula, literal, spell
from jaxnet.files.exports.program import Program

_TEMPLATES = {
    **{operator: f"{{}}{operator}{{}}" for operator in ("+", "-", "*", "/", "<", "<=", ">")},
    **{name: f"{name.upper()}({{}})" for name in ("tanh", "exp", "sin", "sign", "abs")},
    "==": "{}={}",
    "neg": "-{}",
    "arcsinh": "ASINH({})",
    "floor": "INT({})",
    "isnan": "ISNA({})",  # #N/A spreads as NaN does
    "minimum": "MIN({},{})",
    "maximum": "MAX({},{})",
    "where": "IF({},{},{})",
}


class Row:
    """Where each vector of a program lies: its arguments first, then its steps."""

    def __init__(self, program: Program, first_column: int) -> None:
        self._program = program
        self.constant_rows, row = {}, 0
        for name, values in program.constants.items():
            self.constant_rows[name] = row + 1
            row += 2 + (len(values) if values.ndim == 2 else 1)

        self.columns: dict[str, Sequence[int]] = {}
        self.end = first_column
        for name, size in program.arguments.items():
            self._place(name, size)
        for name, step in program.steps.items():
            if step.operation == "pick":  # it needs no cells of its own
                sources = [column for part in step.operands for column in self.columns[part.value]]
                self.columns[name] = [sources[entry] for entry in step.value]
            else:
                self._place(name, step.size)

    def _place(self, name: str, size: int) -> None:
        self.columns[name] = range(self.end, self.end + size)
        self.end += size

    def result(self, name: str) -> list[str]:
        """The cells of one of the program's results."""
        return [cell(column) for column in self.columns[self._program.results[name].value]]

    def working(self, typed: Sequence[str]) -> Iterator[tuple[str, str]]:
        """The heading and formula of every column, given those of the arguments that are typed."""
        program, formulas = self._program, list(typed)
        if "next_state" in program.results:
            # N makes 0 of the heading above the first row, and that is how a state starts.
            formulas += [f"N({c.replace('{row}', '{above}')})" for c in self.result("next_state")]
        sizes = dict(program.arguments)
        for name, step in program.steps.items():
            if step.operation != "pick":
                sizes[name] = step.size
                formulas += [self._formula(step, entry) for entry in range(step.size)]
        headings = (f"{name}({n + 1})" for name, size in sizes.items() for n in range(size))
        return zip(headings, formulas, strict=True)

    def _formula(self, step: Formula, entry: int) -> str:
        if step.operation == "largest":
            return f"MAX({','.join(cells for cells, *_ in self._ranges(step.operands[0]))})"
        if step.operation != "affine":
            return spell(step, _TEMPLATES, lambda leaf: self._leaf(leaf, entry))
        weights, bias, source = step.operands
        row = self.constant_rows[weights.value] + entry
        products = (
            f"SUMPRODUCT({cells},Weights!{xl_range_abs(row, first, row, last)})"
            for cells, first, last in self._ranges(source)
        )
        return "+".join([self._leaf(bias, entry), *products])

    def _ranges(self, vector: Formula) -> Iterator[tuple[str, int, int]]:
        """Each stretch of neighbouring cells, with its first and last entry in the vector."""
        pairs = enumerate(self.columns[vector.value])
        for _, stretch in itertools.groupby(pairs, lambda pair: pair[1] - pair[0]):
            entries, columns = zip(*stretch, strict=True)
            yield f"{cell(columns[0])}:{cell(columns[-1])}", entries[0], entries[-1]

    def _leaf(self, leaf: Formula, entry: int) -> str:
        if leaf.operation == "number":
            return "NA()" if math.isnan(leaf.value) else literal(leaf.value).upper()
        entry = entry if leaf.size > 1 else 0
        if leaf.value in self.constant_rows:
            return f"Weights!{xl_rowcol_to_cell(self.constant_rows[leaf.value], entry, True, True)}"
        return cell(self.columns[leaf.value][entry])


def cell(column: int) -> str:
    return f"{xl_col_to_name(column)}{{row}}"


def on_row(formula: str, row: int) -> str:
    """A formula for the row that is numbered this from 0."""
    return "=" + formula.replace("{row}", str(row + 1)).replace("{above}", str(row))
