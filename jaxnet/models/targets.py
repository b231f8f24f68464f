"""The user's targets: numbers or classes, their bounds, and their scaling."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxnet.core import checks
from jaxnet.models import columns
from jaxnet.models.encoding import centre_and_spread
from jaxnet.models.model import Decoding

MAX_CLASSES = 100
_EVIDENT_ROWS = 20  # fewer rows may be all positive by chance

Bounds = tuple[float | None, float | None]


def describe(
    y: Any, task: str | None = None, bounds: Bounds | Mapping[str, Bounds] | None = None
) -> tuple[Decoding, np.ndarray]:
    """The unscaled decoding of y, and y as (rows, outputs) with NaN for a gap.

    Two classes become one column of 0 and 1; more become one column each.
    """
    if task is not None:
        checks.one_of("task", task, ("regression", "classification"))
    if y is None:
        raise ValueError("y is None: give the targets")
    names, cells = columns.split(y, "y")
    if not cells or not len(cells[0]):
        raise ValueError("y has no rows")
    names = names or (["y"] if len(cells) == 1 else [f"y{n + 1}" for n in range(len(cells))])
    vector = np.ndim(y) == 1

    if task == "classification" or (
        task is None and len(cells) == 1 and _holds_classes(names[0], cells[0])
    ):
        if len(cells) > 1 or bounds is not None:
            raise ValueError("a classifier takes one column of labels, and no bounds")
        labels, values = _classes(names[0], cells[0])
        ones = np.ones(values.shape[1])
        return Decoding(tuple(names), 0 * ones, ones, 0 * ones, ones, labels, vector), values

    for name, column in zip(names, cells, strict=True):
        if columns.kind_of(column) == "date":
            raise ValueError(f"target {name!r} holds dates; give it as a number, such as days")
    values = np.column_stack(list(map(columns.to_numbers, names, cells)))
    given = dict.fromkeys(range(len(names)), bounds)
    if isinstance(bounds, Mapping):
        given = {columns.position(names, name, "target"): pair for name, pair in bounds.items()}
    low, high = np.transpose([_bounds(n, values[:, k], given.get(k)) for k, n in enumerate(names)])
    ones = np.ones(len(names))
    return Decoding(tuple(names), 0 * ones, ones, low, high, None, vector), values


def scaled(decoding: Decoding, values: np.ndarray) -> Decoding:
    """The decoding that standardises these rows. A constant target is always predicted exactly."""
    if decoding.classes is not None:
        return decoding
    known = [column[~np.isnan(column)] for column in values.T]
    centre, scale = np.transpose([centre_and_spread(column) for column in known])
    constant = np.array([len(column) > 0 and column.min() == column.max() for column in known])
    low, high = np.where(constant, centre, decoding.low), np.where(constant, centre, decoding.high)
    return decoding._replace(centre=centre, scale=scale, low=low, high=high)


def _holds_classes(name: str, cells: Any) -> bool:
    """Text, a yes-or-no column, or whole numbers from 0 or 1 that are each about as common."""
    kind = columns.kind_of(cells)
    if kind != "number":
        return kind == "category"
    values = columns.to_numbers(name, cells)
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if np.asarray(cells).dtype.kind == "b" or levels.tolist() in ([0, 1], [-1, 1]):
        return True
    if not 2 <= len(levels) <= 20 or np.any(levels % 1) or np.abs(levels).max() > 2**53:
        return False
    if len(levels) == 2:
        return bool(counts.sum() > 4)
    coded = levels[0] in (0, 1) and np.all(np.diff(levels) == 1)
    return bool(coded and counts.min() >= max(5, counts.max() / 2))


def _classes(name: str, cells: Any) -> tuple[np.ndarray, np.ndarray]:
    index, texts = columns.factorise(cells)
    if len(texts) < 2:
        raise ValueError(f"target {name!r} has only one class, {texts}; a classifier needs two")
    if len(texts) > MAX_CLASSES:
        raise ValueError(
            f"target {name!r} has {len(texts):,} classes, past the limit of {MAX_CLASSES}; "
            f"if it holds measurements, give it as numbers"
        )
    labels = np.asarray(cells)[[np.argmax(index == place) for place in range(len(texts))]]
    if labels.dtype == object:  # plain values where they are of one kind, so that they can be saved
        numeric = all(isinstance(label, int | float | np.number | np.bool_) for label in labels)
        labels = np.array(labels.tolist()) if numeric else np.array(texts, dtype=object)
    order = np.argsort(labels)
    one_hot = np.where(index[:, None] < 0, np.nan, index[:, None] == order[None])
    return labels[order], one_hot[:, 1:] if len(texts) == 2 else one_hot


def _bounds(name: str, values: np.ndarray, given: Any) -> tuple[float, float]:
    known = values[~np.isnan(values)]
    if not len(known):
        raise ValueError(f"target {name!r} has no values")
    if given is None:
        if len(known) < _EVIDENT_ROWS or known.min() < 0:
            return -np.inf, np.inf
        # Positive stays above 0. A fraction or a percentage stays below a top that it crowds.
        top = 1.0 if known.max() <= 1 else 100.0
        crowding = np.sum(known > top - 0.02 * np.ptp(known)) >= max(4, 0.06 * len(known))
        capped = known.max() <= top and (crowding or np.sum(known == top) > 1)
        return 1e-3 * known.min(), top if capped else np.inf
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise ValueError(f"bounds must be (low, high), with None for an open end, not {given!r}")
    low, high = (
        (-np.inf if given[0] is None else given[0]),
        np.inf if given[1] is None else given[1],
    )
    if not low <= known.min() <= known.max() <= high:
        raise ValueError(
            f"target {name!r} runs from {known.min():g} to {known.max():g}, "
            f"outside its bounds {given}"
        )
    return low, high
