"""Checks on what users pass in. Each error names the argument and the cause."""

import difflib
import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

MAX_SEEDS = 10_000_000
_LARGEST = 1e150


def whole_number(name: str, value: Any, least: int = 0) -> int:
    """Return `value` as an int, refusing fractions and anything below `least`."""
    value = value.item() if _is_scalar(value) else value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def number(name: str, value: Any, within: str = "(0, inf)") -> float:
    """Return `value` as a float, refusing it outside an interval written like "[0, 1)"."""
    low, high = (float(end) for end in within[1:-1].split(","))
    given = float(value) if isinstance(value, numbers.Real) or _is_scalar(value) else math.nan
    above = given >= low if within[0] == "[" else given > low
    below = given <= high if within[-1] == "]" else given < high
    if not (above and below):
        raise ValueError(f"{name} must be a number in {within}, not {value!r}")
    return given


def _is_scalar(value: Any) -> bool:
    return getattr(value, "shape", None) == ()


def one_of(what: str, value: Any, choices: Collection[str]) -> str:
    """Return `value` if it is among `choices`; otherwise suggest the nearest."""
    if isinstance(value, str) and value in choices:
        return value
    nearest = difflib.get_close_matches(str(value), choices, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    raise ValueError(f"unknown {what} {value!r}; {hint}")


def seed_list(seeds: int | Iterable[int]) -> np.ndarray:
    """Return the seeds as an array. A bare number N means seeds 0 to N − 1."""
    if not isinstance(seeds, Iterable):
        seeds = range(whole_number("the number of seeds", seeds))
    if isinstance(seeds, range) and len(seeds) > MAX_SEEDS:
        raise ValueError(f"{len(seeds):,} seeds is past the limit of {MAX_SEEDS:,}")
    given = np.asarray(seeds if hasattr(seeds, "shape") else list(seeds))
    if given.size == 0:
        raise ValueError("no seeds: give at least one")
    if given.ndim != 1 or given.dtype.kind not in "iu" or given.astype(np.int64).min() < 0:
        raise ValueError("seeds must be whole numbers from 0 to 2**63 - 1, such as range(100)")
    return given.astype(np.int64)


def as_floats(name: str, values: ArrayLike) -> np.ndarray:
    """Return a float64 array, with masked entries as NaN."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        if np.ma.isMaskedArray(values):
            return np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a table of real numbers: {error}") from None


def as_table(
    name: str, values: ArrayLike, columns: int | None, *, gaps: bool = False
) -> np.ndarray:
    """Return a finite (rows, columns) array; `gaps` lets NaN through. A vector is one column."""
    table = as_floats(name, values)
    given = table.shape
    if table.ndim in (1, 2) and len(table) == 0:
        raise ValueError(f"{name} has no rows")
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2 or columns not in (None, table.shape[1]):
        hint = ""
        if table.ndim == 2 and len(table) == columns:
            hint = (
                f"; write a single row as [{name}]"
                if len(given) == 1
                else f"; it looks transposed: rows are samples, so pass {name}.T"
            )
        raise ValueError(
            f"{name} must have shape (rows, {columns or 'columns'}), not {given}{hint}"
        )
    bad = np.isinf(table) if gaps else ~np.isfinite(table)
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        kind = "NaN" if np.isnan(table[row, column]) else "an infinite value"
        raise ValueError(
            f"{name} has {kind} at row {row}, column {column} (counting from 0); "
            f"values that are not finite: {bad.sum():,}"
        )
    return table


def require_aligned(x: Any, y: Any, name: str = "y", beside: str = "x") -> None:
    """Refuse pandas objects whose rows would be paired wrongly by position."""
    unaligned = hasattr(x, "iloc") and hasattr(y, "iloc") and not x.index.equals(y.index)
    if unaligned and set(x.index) == set(y.index):
        raise ValueError(
            f"{beside} and {name} hold the same rows in different orders; "
            f"use {name}.loc[{beside}.index]"
        )


def as_examples(
    x: ArrayLike, y: ArrayLike, inputs: int | None, outputs: int | None, prefix: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    """Return matching tables of inputs and targets. A NaN target is a missing one."""
    require_aligned(x, y, f"{prefix}y", f"{prefix}x")
    x = as_table(f"{prefix}x", x, inputs)
    y = as_table(f"{prefix}y", y, outputs, gaps=True)
    for name, table in (("x", x), ("y", y)):
        if np.any(table > _LARGEST) or np.any(table < -_LARGEST):
            raise ValueError(
                f"{prefix}{name} has values past {_LARGEST:g}, whose squares overflow; "
                f"scale it, or use `fit`, which does"
            )
    if len(x) != len(y):
        hint = "; one looks transposed" if x.shape[1] == len(y) or y.shape[1] == len(x) else ""
        raise ValueError(f"{prefix}x has {len(x)} rows but {prefix}y has {len(y)}{hint}")
    if np.isnan(y).all():
        raise ValueError(f"every target in {prefix}y is NaN")
    return x, y


def as_weights(name: str, values: ArrayLike | None, length: int) -> np.ndarray:
    """Return `length` non-negative weights, all 1 if none are given."""
    if values is None:
        return np.ones(length)
    weights = as_floats(name, values)
    if weights.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},), not {weights.shape}")
    if not np.isfinite(weights).all() or weights.min() < 0 or weights.max() == 0:
        raise ValueError(f"{name} must be finite and not negative, and not all zero")
    return weights


def require_squarable(who: str, spreads: np.ndarray, decades: int) -> None:
    """Refuse targets whose squared errors would overflow or vanish."""
    if np.any(np.abs(np.log10(spreads)) > decades):
        raise ValueError(
            f"{who} reports squared errors, so a target's spread must be between "
            f"1e-{decades} and 1e{decades}; give it in other units"
        )
