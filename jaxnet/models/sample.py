"""A user's table as arrays, and any part of it scaled by its own rows alone."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import numpy as np

from jaxnet.core import checks
from jaxnet.models import columns, encoding, extremes, folds, targets
from jaxnet.models.encoding import Encoding
from jaxnet.models.model import Decoding
from jaxnet.models.predict import all_classes

MAX_FEATURES = 20_000


class Part(NamedTuple):
    """Rows to train on, in the networks' units, with the maps that those rows decided."""

    encoding: Encoding
    decoding: Decoding
    x: np.ndarray
    y: np.ndarray
    emphasis: np.ndarray  # of each row; about 1
    folds: np.ndarray  # for holding out some of these rows in turn
    precision: np.ndarray  # of each output, relative to the others

    @property
    def classes(self) -> bool:
        return self.decoding.classes is not None

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Targets in the networks' units."""
        return (values - self.decoding.centre) / self.decoding.scale


@dataclasses.dataclass(frozen=True)
class Sample:
    """The rows of a table that have a target and a weight."""

    layout: Encoding
    decoding: Decoding
    codes: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    rows: np.ndarray  # positions in the user's table
    given: int  # how many rows that had

    @classmethod
    def of(cls, x: Any, y: Any, weights: Any, task: str | None, bounds: Any) -> Self:
        described, codes, named = columns.describe(x)
        decoding, values = targets.describe(y, task, bounds)
        if len(codes) != len(values):
            hint = "; x looks transposed: rows are samples" if codes.shape[1] == len(values) else ""
            raise ValueError(f"x has {len(codes)} rows but y has {len(values)}{hint}")
        checks.require_aligned(x, y)
        checks.require_aligned(x, weights, "weights")
        for name in set(columns.split(y)[0] or ()) & {c.name for c in described if named}:
            raise ValueError(
                f"the target {name!r} is also a column of x; drop it from x, or rename y"
            )
        weights = checks.as_weights("weights", weights, len(codes))
        weights = weights / weights.max()  # so that their sum is finite
        rows = np.flatnonzero(~np.isnan(values).all(axis=1) & (weights > 0))
        if len(rows) < 3:
            raise ValueError(f"fit needs at least 3 rows with a target, not {len(rows)}")
        if len(rows) < len(codes):  # a row that is left out must not stretch the training range
            described = tuple(map(columns.with_range, described, codes[rows].T))
        for column, cells in zip(described, codes[rows].T, strict=True):
            if column.kind == "number":
                extremes.require_tame(column.name, cells, rows)
        for name, cells in zip(decoding.names, values[rows].T, strict=False):
            extremes.require_tame(name, cells, rows)
        layout = encoding.lay_out(described, codes[rows], named)
        if len(layout.features) > MAX_FEATURES:
            raise ValueError(
                f"{len(layout.features):,} inputs is past the limit of {MAX_FEATURES:,}"
            )
        return cls(layout, decoding, codes[rows], values[rows], weights[rows], rows, len(codes))

    @property
    def classes(self) -> bool:
        return self.decoding.classes is not None

    def without(self, cells: np.ndarray) -> Self:
        """The same rows, with gaps in place of these targets."""
        return dataclasses.replace(self, values=np.where(cells, np.nan, self.values))

    @functools.cached_property
    def _tamed(self) -> Encoding:
        """The layout for `fit`, with lone, far values drawn in for every fold alike.

        Left as it is, such a value squeezes the rest together, and the fold without it runs wild.
        """
        features = list(self.layout.features)
        for place, feature in enumerate(features):
            cells = self.codes[:, feature.column]
            if feature.kind == "value" and (far := extremes.strays(cells)).any():
                middle = float(np.nanmedian(cells))
                width = float(np.nanmax(np.abs(cells[~far] - middle)))
                features[place] = feature._replace(kind="asinh", origin=middle, width=width)
        return dataclasses.replace(self.layout, features=tuple(features))

    def divider(self, groups: Any, ordered: bool) -> folds.Divider:
        """What deals these rows into folds; `groups` has a label for each row that was given."""
        if groups is not None:
            if np.shape(groups) != (self.given,):
                raise ValueError(f"groups must have one label a row, not shape {np.shape(groups)}")
            groups = np.asarray(groups, dtype=object)[self.rows]
            if len(set(groups)) < 2:
                raise ValueError(
                    "groups must have at least two labels, so that one can be held out"
                )
        strata = all_classes(self.values).argmax(axis=1) if self.classes else None
        return folds.Divider(self.codes, groups, ordered, strata)

    def part(self, chosen: np.ndarray, labels: np.ndarray, *, warp: bool = True) -> Part:
        """The chosen rows, with their folds, and scaling that no other row has influenced."""
        codes, values, weights = self.codes[chosen], self.values[chosen], self.weights[chosen]
        decoding = targets.scaled(self.decoding, values)
        y = (values - decoding.centre) / decoding.scale
        learnt = (
            encoding.learn_with_warps(self._tamed, codes, y)
            if warp
            else encoding.learn(self.layout, codes)
        )
        return Part(
            learnt,
            decoding,
            learnt.apply(codes),
            y,
            weights / weights.mean() / _copies(codes, values),
            labels,
            np.ones(values.shape[1]),
        )


def _copies(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How often each row occurs, if repeats never disagree: they are then copies, not evidence.

    Counted again, they would look like measurements without noise, and invite overfitting.
    """
    inputs, whole = folds.repeats(codes), folds.repeats(np.hstack([codes, values]))
    repeated, disagreeing = len(codes) - inputs.max() - 1, whole.max() - inputs.max()
    return np.bincount(whole)[whole] if disagreeing <= 0.01 * repeated else np.ones(len(codes))
