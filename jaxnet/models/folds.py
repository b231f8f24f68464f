"""Dividing rows into folds, so that nothing in one fold gives away another."""

import heapq
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jaxnet.models import columns


def assign(
    codes: np.ndarray,
    count: int,
    seed: int,
    groups: Any = None,
    ordered: bool = False,
    strata: np.ndarray | None = None,
) -> np.ndarray:
    """Each row's fold, from 0. There are fewer than `count` folds if there are fewer units.

    Rows of one group share a fold, and so do repeats of the same inputs unless they are all
    there is. `ordered` rows are cut into consecutive blocks instead of being dealt at random.
    `strata`, such as classes, are spread evenly. Stored sweeps rely on this exact deal.
    """
    units = np.arange(len(codes)) if groups is None else _groups(groups)
    if not ordered:
        joined = _joined(units, repeats(codes))
        units = joined if joined.max() + 1 >= min(count, units.max() + 1) else units
    _, first, units, sizes = np.unique(
        units, return_index=True, return_inverse=True, return_counts=True
    )
    count, folds = min(count, len(sizes)), np.empty(len(sizes), int)
    if ordered:
        folds[np.argsort(first)] = np.arange(len(sizes)) * count // len(sizes)
        return folds[units]

    kinds = np.zeros(len(sizes)) if strata is None else strata[first]
    loads = [(0, fold) for fold in range(count)]
    for unit in np.lexsort((np.random.default_rng(seed).random(len(sizes)), kinds, -sizes)):
        load, folds[unit] = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[unit]), loads[0][1]))
    return folds[units]


class Divider(NamedTuple):
    """What decides the folds of a table, and of any part of it."""

    codes: np.ndarray
    groups: np.ndarray | None
    ordered: bool
    strata: np.ndarray | None

    def divide(self, count: int, chosen: Any = ...) -> np.ndarray:
        """The fold of each chosen row."""
        groups, strata = (None if a is None else a[chosen] for a in (self.groups, self.strata))
        return assign(self.codes[chosen], count, 0, groups, self.ordered, strata)

    def split(self, shares: Sequence[float], seed: int = 0) -> np.ndarray:
        """Each row's place among the shares, such as training, validation and test."""
        aims = np.array(shares)
        used = np.flatnonzero(aims)
        if len(used) == 1:
            return np.zeros(len(self.codes), int)
        # The fewer the slices, the more evenly each one holds the classes.
        count = 20 if np.allclose(aims * 20, np.round(aims * 20)) else 100
        slices = assign(self.codes, count, seed, self.groups, self.ordered, self.strata)
        if not self.ordered:
            slices = np.random.default_rng(seed).permutation(slices.max() + 1)[slices]
        ends = np.cumsum(np.bincount(slices)) / len(slices)
        if len(ends) < len(used):
            raise ValueError(f"there are too few groups to split {len(used)} ways")
        lasts = [-1]
        for later, aim in zip(range(len(used) - 1, 0, -1), np.cumsum(aims[used]), strict=False):
            nearest = np.abs(ends - aim).argmin()
            lasts.append(int(np.clip(nearest, lasts[-1] + 1, len(ends) - 1 - later)))
        return used[np.searchsorted(lasts[1:], slices)]


def _groups(groups: Any) -> np.ndarray:
    index, _ = columns.factorise(groups)
    if index.min() < 0:
        raise ValueError(f"groups has no label at row {index.argmin()} (counting from 0)")
    return index


def repeats(codes: np.ndarray) -> np.ndarray:
    """A label from 0 up for each row, shared by equal rows."""
    cells = np.ascontiguousarray(np.where(np.isnan(codes), np.inf, codes + 0.0))  # −0 becomes 0
    return np.unique(cells.view(f"V{cells[0].nbytes}").ravel(), return_inverse=True)[1]


def _joined(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The finest division of the rows that splits a unit of neither."""
    rows = len(one)
    links = scipy.sparse.coo_array((np.ones(rows), (one, rows + other)), shape=(2 * rows, 2 * rows))
    labels = scipy.sparse.csgraph.connected_components(links, directed=False)[1]
    return np.unique(labels[one], return_inverse=True)[1]
