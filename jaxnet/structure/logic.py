"""Threshold networks that are built, not trained (McCulloch and Pitts 1943)."""

import numpy as np
from numpy.typing import ArrayLike

from jaxnet.core import checks
from jaxnet.engine.ensemble import Ensemble
from jaxnet.structure.shared import is_binary, require_consistent, threshold_examples
from jaxnet.structure.teaching import from_weights


def gate(name: str, inputs: int | None = None, *, signed: bool = False) -> Ensemble:
    """Return a logic gate as one threshold unit.

    Args:
        name: "and", "or" or "not".
        inputs: How many; by default two, and "not" has one.
        signed: Inputs and output are −1 and 1, not 0 and 1.
    """
    checks.one_of("gate", name, ("and", "or", "not"))
    usual = 1 if name == "not" else 2
    count = usual if inputs is None else checks.whole_number("inputs", inputs, least=1)
    if name == "not" and count != 1:
        raise ValueError(f"a 'not' gate has one input, not {count}")
    weight, bias = {"and": (1.0, 0.5 - count), "or": (1.0, -0.5), "not": (-1.0, 0.5)}[name]
    layer = _reading(np.full((1, count), weight), np.array([bias]), signed)
    return from_weights([layer], ["hardlims" if signed else "hardlim"])


def truth_table(x: ArrayLike, y: ArrayLike) -> Ensemble:
    """Return a threshold network with one hidden layer that reproduces any truth table.

    Each row with a true output gets a hidden unit that fires on that row alone, and each output
    is the OR of its rows. So a row that is not listed comes out false.

    Args:
        x: (rows, inputs), all 0 or 1, or all −1 or 1.
        y: (rows, outputs) or (rows,), likewise.
    """
    x, on, transfer = threshold_examples(x, y)
    signed = not is_binary(x)
    if signed and np.any(np.abs(x) != 1):
        raise ValueError("the inputs of a truth table must be all 0 or 1, or all -1 or 1")
    require_consistent(x, on)
    rows = np.sort(np.unique(x, axis=0, return_index=True)[1])
    rows = rows[on[rows].any(axis=1)] if on.any() else rows[:1]  # a layer cannot be empty
    bits = x[rows] > 0
    detectors = _reading(2.0 * bits - 1, 0.5 - bits.sum(axis=1), signed)
    return from_weights(
        [detectors, (on[rows].T, np.full(on.shape[1], -0.5))], ["hardlim", transfer]
    )


def _reading(weights: np.ndarray, bias: np.ndarray, signed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Units written for inputs of 0 and 1, made to read −1 and 1 if `signed`."""
    return (weights, 2 * bias + weights.sum(axis=1)) if signed else (weights, bias)
