"""Arithmetic written down instead of done, and its spelling in any language.

A formula stands for a vector, and answers the same operators as an array. So the transfer
functions and a model's decoding write their own formulas when they are handed one.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

# How tightly each operator binds; a function call or a name binds tightest.
_BINDING = {"<": 1, "<=": 1, ">": 1, "==": 1, "+": 2, "-": 2, "neg": 2, "*": 3, "/": 3}
_ATOM = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Formula:
    """An operation on operands, entry by entry. An operand of size 1 serves every entry.

    Three operations have only a `value`: a "number"; a "constant", a name and an array; and a
    "vector", the name of something that a program has stored. Three work on whole vectors:
    "largest"; "affine", of weights, a bias and a vector; and "pick", whose `value` lists the
    entries to take from its operands laid end to end.
    """

    operation: str
    operands: tuple["Formula", ...] = ()
    size: int = 1
    value: Any = None

    __array_ufunc__ = None  # so that array × formula comes here

    def __array_namespace__(self) -> SimpleNamespace:
        return _NAMESPACE

    def __add__(self, other: Any) -> "Formula":
        return call("+", self, other)

    def __radd__(self, other: Any) -> "Formula":
        return call("+", other, self)

    def __sub__(self, other: Any) -> "Formula":
        return call("-", self, other)

    def __rsub__(self, other: Any) -> "Formula":
        return call("-", other, self)

    def __mul__(self, other: Any) -> "Formula":
        return call("*", self, other)

    def __rmul__(self, other: Any) -> "Formula":
        return call("*", other, self)

    def __truediv__(self, other: Any) -> "Formula":
        return call("/", self, other)

    def __neg__(self) -> "Formula":
        return call("neg", self)

    def __abs__(self) -> "Formula":
        return call("abs", self)

    def __lt__(self, other: Any) -> "Formula":
        return call("<", self, other)

    def __le__(self, other: Any) -> "Formula":
        return call("<=", self, other)

    def __gt__(self, other: Any) -> "Formula":
        return call(">", self, other)

    def clip(self, low: Any, high: Any) -> "Formula":
        return call("minimum", call("maximum", self, low), high)

    def max(self, **_: Any) -> "Formula":
        return Formula("largest", (self,))

    def sum(self, **_: Any) -> "Formula":
        return affine(constant("ones", np.ones((1, self.size))), constant("zero", [0.0]), self)

    def __getitem__(self, entries: Any) -> "Formula":
        return pick([self], np.ravel(np.arange(self.size)[entries]))


def call(operation: str, *operands: Any) -> Formula:
    """An operation on formulas and numbers, left out where it would change nothing."""
    parts = tuple(
        part if isinstance(part, Formula) else Formula("number", value=float(part))
        for part in operands
    )
    neutral = {"+": 0, "-": 0, "*": 1, "/": 1, "maximum": -math.inf, "minimum": math.inf}
    if operation in neutral and _all_equal(parts[1], neutral[operation]):
        return parts[0]
    if operation in ("+", "*") and _all_equal(parts[0], neutral[operation]):
        return parts[1]
    return Formula(operation, parts, max(part.size for part in parts))


def _all_equal(formula: Formula, number: float) -> bool:
    if formula.operation == "constant":
        return bool(np.all(formula.value[1] == number))
    return formula.operation == "number" and formula.value == number


def constant(name: str, values: Any) -> Formula:
    """A vector or matrix of numbers. A program stores it under this name, as a "vector"."""
    array = np.asarray(values, dtype=float)
    return Formula("constant", size=len(array), value=(name, array))


def affine(weights: Formula, bias: Formula, source: Formula) -> Formula:
    return Formula("affine", (weights, bias, source), bias.size)


def pick(sources: list[Formula], entries: np.ndarray | None = None) -> Formula:
    """Some entries, or all, of several vectors laid end to end."""
    everything = np.arange(sum(source.size for source in sources))
    entries = everything if entries is None else entries
    if len(sources) == 1 and np.array_equal(entries, everything):
        return sources[0]
    return Formula("pick", tuple(sources), len(entries), entries)


def runs(picked: Formula) -> list[tuple[Formula, int, int]]:
    """A pick as stretches of its sources: (source, first entry, count)."""
    starts = np.cumsum([0, *(source.size for source in picked.operands)])
    owners = np.searchsorted(starts, picked.value, side="right") - 1
    breaks = np.flatnonzero((np.diff(picked.value) != 1) | (np.diff(owners) != 0)) + 1
    return [
        (picked.operands[owners[at]], int(picked.value[at] - starts[owners[at]]), int(end - at))
        for at, end in zip([0, *breaks], [*breaks, picked.size], strict=True)
    ]


where, isnan, equal = (functools.partial(call, name) for name in ("where", "isnan", "=="))

_FUNCTIONS = ("where", "isnan", "tanh", "exp", "sin", "arcsinh", "sign", "minimum", "maximum")
_NAMESPACE = SimpleNamespace(**{name: functools.partial(call, name) for name in _FUNCTIONS})

# For languages that lack an operation, or whose own would drop a NaN in the first operand.
IN_SIMPLER_TERMS: dict[str, Callable[..., Formula]] = {
    "maximum": lambda a, b: where(a < b, b, a),
    "minimum": lambda a, b: where(a > b, b, a),
    "sign": lambda a: where(a > 0, 1, where(a < 0, -1, a)),
    "arcsinh": lambda a: call("sign", a) * call("log", abs(a) + call("sqrt", a * a + 1)),
}
INFIX = {operator: f"{{}} {operator} {{}}" for operator in _BINDING} | {"neg": "-{}"}


def spell(
    formula: Formula,
    templates: Mapping[str, str],
    leaf: Callable[[Formula], str],
    brackets: str = "({})",
) -> str:
    """A formula as text, given a template for each operation and a spelling of the leaves."""

    def spelt(part: Formula, tightness: int) -> str:
        operation = part.operation
        if not part.operands:
            text = leaf(part)
            binding = _BINDING["neg"] if text.startswith("-") else _ATOM
        elif operation not in templates:
            return spelt(IN_SIMPLER_TERMS[operation](*part.operands), tightness)
        elif operation in _BINDING and not templates[operation].startswith("\\frac"):
            # Rounding depends on the order of operations, so a right operand keeps its brackets.
            binding, (*left, right) = _BINDING[operation], part.operands
            operands = [*(spelt(each, binding) for each in left), spelt(right, binding + 1)]
            text = templates[operation].format(*operands)
        else:
            binding = _ATOM
            text = templates[operation].format(*(spelt(each, 0) for each in part.operands))
        return brackets.format(text) if binding < tightness else text

    return spelt(formula, 0)


def literal(value: float, nan: str = "NaN", infinity: str = "Inf") -> str:
    """The shortest text that reads back as exactly this number."""
    if math.isfinite(value):
        return repr(float(value))
    return nan if math.isnan(value) else "-" * (value < 0) + infinity
