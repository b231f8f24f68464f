"""Noticing that a genFunction file's own `tansig_apply` or the like has been edited.

A network is rebuilt from the names of these functions. So each one's formula is worked out here
for a few numbers, and compared with what its name promises.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxnet.files.matlab.m_syntax import Function, Tree

PROBE = np.array([[-40.0, -3.0, -0.6, 0.0, 0.4, 1.7, 40.0]])

# These are generated as plain arithmetic, so anything more in them is an edit.
_ARITHMETIC = ("tansig", "logsig", "mapminmax", "mapstd")
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["+", "@plus"], operator.add),
    **dict.fromkeys(["-", "@minus"], operator.sub),
    **dict.fromkeys(["*", ".*", "@times"], operator.mul),
    **dict.fromkeys(["/", "./", "@rdivide"], np.divide),
    **dict.fromkeys(["^", ".^"], np.power),
    "exp": lambda n: np.exp(n),
    "tanh": lambda n: np.tanh(n),
    "abs": abs,
    "max": lambda a, b: np.maximum(a, b),
    "min": lambda a, b: np.minimum(a, b),
}


def is_edited(function: Function, given: Mapping[str, np.ndarray], expected: np.ndarray) -> bool:
    """Whether the function, for these values of its arguments, gives something unexpected."""
    values = dict(given)
    try:
        for _, name, target, value, conditional in function.body:
            match target:
                case ("()", _, ("()", "isnan", _)):
                    continue
                case str() if not conditional:
                    values[name] = _worked_out(value, values)
                case _:
                    raise LookupError(name)
        # Loosely, because an offset far larger than its range leaves few digits.
        errors = np.abs(values[function.results[0]] - expected)
        return not np.all(errors <= 1e-7 * np.abs(expected).max(axis=1, keepdims=True))
    except (LookupError, TypeError, ValueError, RecursionError):
        return function.name.rpartition("_")[0] in _ARITHMETIC


def _worked_out(tree: Tree, values: Mapping[str, np.ndarray]) -> Any:
    match tree:
        case float():
            return tree
        case str():
            return values[tree]
        case ("-", operand):
            return -_worked_out(operand, values)
        case ("()", "size", *_):
            return 1.0  # only ever a count of copies, which broadcasting makes needless
        case ("()", "repmat", operand, *_):
            return _worked_out(operand, values)
        case ("()", "bsxfun", name, *operands) | ("()", name, *operands) | (name, *operands):
            return _OPERATIONS[name](*(_worked_out(operand, values) for operand in operands))
    raise LookupError(tree)
