"""Following a genFunction file's assignments to see what its results are made of.

Nothing is run: each variable holds a description. A statement that is not understood spoils only
its own variable, so added printing does no harm, and an edit that changes the result is refused.
"""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnet.core.transfers import TRANSFERS
from jaxnet.files.matlab import m_helpers, processing
from jaxnet.files.matlab.blueprint import Step, unsupported
from jaxnet.files.matlab.m_syntax import Assignment, Function, Matrix, Tree

_MOST_TERMS = 1_000  # in a layer's sum, and delays in a range
_STEPS = (*processing.SCALINGS, "removeconstantrows", "removerows", "fixunknowns", "processpca")
_FIELDS = (
    *("gain", "xoffset", "ymin", "ymean"),
    *("keep", "remove", "constants", "xrows", "unknown", "xmeans"),
    *("keep_ind", "remove_ind", "transform"),
)


class Argument(NamedTuple):
    """One of the network's inputs, as the function receives it."""

    position: int
    row: int = 1  # of a cell array
    names: tuple[str, ...] = ()  # if it is put together from several arguments


@dataclasses.dataclass(frozen=True)
class Signal:
    """An input after some steps, a layer's output after undoing some, or a buffer's past."""

    origin: Any  # an Argument, a Sum, or the name of a buffer
    steps: tuple[Step, ...] = ()
    delays: tuple[int, ...] = (0,)


@dataclasses.dataclass(frozen=True, eq=False)
class Sum:
    """A layer: transfer(Σ weights × signal + Σ bias)."""

    terms: tuple[tuple[np.ndarray, Signal], ...] = ()
    biases: tuple[np.ndarray, ...] = ()
    transfer: str = "purelin"


class _UnclearError(Exception):
    """The statement at hand is none that genFunction writes."""


def _is_current_step(tree: Tree) -> bool:
    """Whether this is a record or a buffer at the step that the time loop has reached."""
    match tree:
        case ("()", _, ":", clock) | ("()", _, clock, ":") | ("{}", _, clock):
            return clock in ("ts", "xdts", "adts")
    return False


class Trace:
    """The variables of a function once all its statements have been followed."""

    def __init__(self, main: Function, helpers: Mapping[str, Function], lines: Sequence[str]):
        self._helpers, self._lines = helpers, lines
        self._variables: dict[str, Any] = {
            name: Signal(Argument(position)) for position, name in enumerate(main.arguments)
        }
        if main.detour:
            raise self._unclear(main.detour)
        for statement in main.body:
            try:
                self._assign(statement)
            except (_UnclearError, RecursionError):
                self._variables[statement.name] = self._unclear(statement.line)
            except ValueError as refusal:
                self._variables[statement.name] = refusal

    def __getitem__(self, name: str) -> Any:
        value = self._variables.get(name, ValueError(f"{name} is used, but never set"))
        if isinstance(value, ValueError):
            raise value.with_traceback(None)
        return value

    def _unclear(self, line: int) -> ValueError:
        statement = self._lines[line - 1].strip()[:60]
        return ValueError(
            f"line {line} is not as genFunction writes it, and jaxnet does not run code: "
            f"{statement!r}; undo the edit, or load the network from a .mat file"
        )

    def _assign(self, statement: Assignment) -> None:
        value, name = self._value(statement.value), statement.name
        if self._already_holds(statement.target, value):
            return
        if statement.conditional:
            raise _UnclearError
        match statement.target:
            case str():
                self._variables[name] = value
            case target if _is_current_step(target):
                self._variables[name] = value
            case ("{}", _, float(row), "ts"):
                cells = self._variables.get(name)
                self._variables[name] = (cells if isinstance(cells, dict) else {}) | {row: value}
            case _:
                raise _UnclearError

    def _already_holds(self, target: Tree, value: Any) -> bool:
        """Transposing, or wrapping in a cell, changes nothing that is described here."""
        try:
            held = self._value(target)
        except (_UnclearError, ValueError):
            return False
        return held is value or (type(held) is type(value) is Signal and held == value)

    def _value(self, tree: Tree) -> Any:
        match tree:
            case float():
                return np.array([[tree]])
            case Matrix(values):
                return values
            case str():
                return self[tree]
            case ("-", float(number)):
                return np.array([[-number]])
            case (":", float(first), float(last)) if abs(last - first) < _MOST_TERMS:
                return np.arange(first, last + 1)[None]
            case ("'", operand) | ("()", "transpose", operand):
                value = self._value(operand)
                return value.T if isinstance(value, np.ndarray) else value
            case ("{" | "[", operand) | ("()", "cell2mat" | "double", operand):
                return self._value(operand)
            case ("[", *parts):
                return self._stacked(parts)
            case ("()", "repmat", bias, 1.0, _) | ("*", bias, ("()", "ones", 1.0, _)):
                return self._constant(bias)
            case ("+", left, right) | ("()", "bsxfun", "@plus", left, right):
                return self._added(left, right)
            case ("*", weights, source):
                return Sum(((self._constant(weights), self._signal(source)),))
            case ("()", "cat", 1.0, taps) | ("()", "reshape", taps, _, _):
                return self._taps(taps)
            case ("()", str(name), *operands) if re.fullmatch(r"\w+_(apply|reverse)", name):
                return self._call(name, operands)
            case (_, str(name), *_) if _is_current_step(tree):
                return self[name]
            case ("{}", name, float(row), "ts"):
                return self._cell(self[name], row)
        return self._taps(tree)

    def _constant(self, tree: Tree) -> np.ndarray:
        if not isinstance(value := self._value(tree), np.ndarray):
            raise _UnclearError
        return value

    def _signal(self, tree: Tree) -> Signal:
        value = self._value(tree)
        if not isinstance(value, Signal | Sum):
            raise _UnclearError
        return value if isinstance(value, Signal) else Signal(value)

    def _cell(self, cells: Any, row: float) -> Any:
        match cells:
            case dict() if row in cells:
                return cells[row]
            case Signal(Argument(position, 1, names), ()) if row.is_integer():
                return Signal(Argument(position, int(row), names))
        raise _UnclearError

    def _stacked(self, parts: list[Tree]) -> Signal:
        """[speed; load], where the header was edited to take each input by itself."""
        signals = [self._signal(part) for part in parts if isinstance(part, str)]
        origins = {s.origin for s in signals if isinstance(s.origin, Argument) and not s.steps}
        if not parts or len(origins) != len(parts):
            raise _UnclearError
        return Signal(min(origins)._replace(names=tuple(parts)))

    def _added(self, *operands: Tree) -> Sum:
        terms: list[tuple[np.ndarray, Signal]] = []
        biases = []
        for value in map(self._value, operands):
            if isinstance(value, np.ndarray):
                biases.append(value)
            elif isinstance(value, Sum) and value.transfer == "purelin":
                terms += value.terms
                biases += value.biases
            else:
                raise _UnclearError
        if not terms or len(terms) + len(biases) > _MOST_TERMS:
            raise _UnclearError
        return Sum(tuple(terms), tuple(biases))

    def _taps(self, tree: Tree) -> Signal:
        """buffer{mod(now − delays − 1, length) + 1}. A layer may fill the buffer further down."""
        match tree:
            case ("{}", str(buffer), index) | ("()", str(buffer), ":", index):
                match index:
                    case (
                        "+",
                        ("()", "mod", ("-", ("-", "xdts" | "adts", lags), 1.0), length),
                        1.0,
                    ):
                        delays = self._constant(lags).ravel()
                        whole = np.all(delays % 1 == 0)
                        if whole and np.all(delays < self._constant(length).min(initial=np.inf)):
                            return Signal(buffer, delays=tuple(map(int, delays)))
        raise _UnclearError

    def _call(self, function: str, operands: list[Tree]) -> Signal | Sum:
        name, _, direction = function.rpartition("_")
        if not operands:
            raise _UnclearError
        if name not in (*TRANSFERS, *_STEPS):
            self._value(operands[0])  # an earlier refusal, as of negdist, names the network better
            raise unsupported(name)
        if name in TRANSFERS:
            net_input = self._value(operands[0])
            if not isinstance(net_input, Sum) or net_input.transfer != "purelin":
                raise _UnclearError
            probe = m_helpers.PROBE
            self._check(function, [probe], TRANSFERS[name].apply(probe.T).T)
            return dataclasses.replace(net_input, transfer=name)

        signal, settings = self._signal(operands[0]), list(map(self._settings, operands[1:]))
        if not isinstance(signal.origin, Argument if direction == "apply" else Sum):
            raise _UnclearError
        step = Step(name, {key: value for given in settings for key, value in given.items()})
        if name in processing.SCALINGS:
            size = np.size(step.settings.get("gain", ()))
            centre, scale = (part[:, None] for part in processing.scaling(step, size))
            raw, scaled = centre + scale * m_helpers.PROBE, m_helpers.PROBE
            given, expected = (raw, scaled) if direction == "apply" else (scaled, raw)
            self._check(function, [given, *settings], expected)
        if len(signal.steps) >= _MOST_TERMS:
            raise _UnclearError
        return Signal(signal.origin, (*signal.steps, step))

    def _settings(self, name: Tree) -> dict[str, np.ndarray]:
        """The fields of x1_step1, or the one that x1_step1_gain is in files from 2015."""
        if not isinstance(name, str):
            raise _UnclearError
        if name in self._variables:
            return {re.split("[._](?!ind$)", name)[-1]: self._constant(name)}
        fields = (field for field in _FIELDS if f"{name}.{field}" in self._variables)
        return {field: self._constant(f"{name}.{field}") for field in fields}

    def _check(self, function: str, operands: Sequence[Any], expected: np.ndarray) -> None:
        if (helper := self._helpers.get(function)) is None:
            return
        given: dict[str, Any] = {}
        for name, operand in zip(helper.arguments, operands, strict=False):
            if isinstance(operand, dict):
                given |= {f"{name}.{field}": value for field, value in operand.items()}
                operand = next(iter(operand.values()), None)
            given[name] = operand
        if m_helpers.is_edited(helper, given, expected):
            raise ValueError(
                f"its function {function} has been edited, and jaxnet does not run code; "
                f"undo the edit, or load the network from a .mat file"
            )
