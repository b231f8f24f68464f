"""From the codes of the user's columns to a network's inputs, and how that map is learnt."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxnet.models.columns import Column

_MOST_LEVELS = 64  # rarer levels than these share the effect of "any other"
_SKEWED = 1.0  # a column more skewed than this has its long tail drawn in
_MOST_WARPED, _ROWS_TO_JUDGE = 200, 5000  # features, and rows: these bound the cost of warping
_PERIODS = (1.0, 7.0, 365.2425)  # days


class Feature(NamedTuple):
    """One input of a network: (raw − centre) / scale, from the code c of one column.

    By `kind`, raw is: "value", c; "asinh", asinh((c − origin) / width); "sine",
    sin((c − origin) / width); "level", 1 if c = origin, else 0; "known", 1. In a gap raw is `fill`.
    """

    column: int
    kind: Literal["value", "asinh", "sine", "level", "known"] = "value"
    origin: float = 0.0
    width: float = 1.0
    fill: float = math.nan  # NaN lets a gap through to the outputs
    centre: float = 0.0
    scale: float = 1.0


@dataclasses.dataclass(frozen=True, eq=False)
class Encoding:
    """The user's columns, and the features that are made of them."""

    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    named: bool = True  # if not, columns are matched by position

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def apply(self, codes: Any) -> Any:
        """(rows, features) from (rows, columns), in NumPy or JAX."""
        xp, (fields, kinds) = codes.__array_namespace__(), self._arrays
        column, _, origin, width, fill, centre, scale = (field[None] for field in fields)
        raw = codes[:, column[0]]
        gaps = xp.isnan(raw)
        raw = known = xp.where(gaps, 0.0, raw)
        for kind, chosen in kinds.items():
            raw = xp.where(chosen[None], _RAW[kind](xp, (known - origin) / width), raw)
        return (xp.where(gaps, fill, raw) - centre) / scale

    @functools.cached_property
    def _arrays(self) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
        fields = [np.array(field) for field in zip(*self.features, strict=True)]
        return fields, {kind: fields[1] == kind for kind in _RAW if kind in fields[1]}


_RAW = {
    "asinh": lambda xp, c: xp.arcsinh(c),
    "sine": lambda xp, c: xp.sin(c),
    "level": lambda xp, c: xp.where(c == 0, 1.0, 0.0),
    "known": lambda xp, c: xp.ones_like(c),
}


def lay_out(columns: Sequence[Column], codes: np.ndarray, named: bool) -> Encoding:
    """Choose the features, unscaled. Every fold has these, so that all share one network shape."""
    features = [
        feature
        for index, column in enumerate(columns)
        if not column.note
        for feature in _features_of(index, column, codes[:, index])
    ]
    if not features:
        reasons = ", ".join(
            f"{c.name!r} is {c.note or 'different in every row'}" for c in columns[:8]
        )
        raise ValueError(f"no input can be used: {reasons}")
    return Encoding(tuple(columns), tuple(features), named)


def _features_of(index: int, column: Column, codes: np.ndarray) -> Iterator[Feature]:
    known = codes[~np.isnan(codes)]
    if column.kind == "category":
        counts = np.bincount(known.astype(int))
        commonest = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MOST_LEVELS]
        yield from (Feature(index, "level", float(level)) for level in np.sort(commonest))
    else:
        yield Feature(index)
    if column.kind == "date":
        for period in _PERIODS:
            phases = np.unique(np.round(known / period % 1, 4))
            if column.high - column.low >= 2 * period and len(phases) > 1:
                yield from (
                    Feature(index, "sine", o, period / math.tau) for o in (0.0, -period / 4)
                )
    if column.gaps:
        yield Feature(index, "known", fill=0.0)


def learn(layout: Encoding, codes: np.ndarray, *, warp: bool = False) -> Encoding:
    """Scale the features on these rows alone. `warp` also draws in the long tails of numbers."""
    features = []
    for feature in layout.features:
        cells = codes[:, [feature.column]]
        if warp and feature.kind == "value":
            feature = _warped(feature, cells[~np.isnan(cells)])
        raw = Encoding((), (feature._replace(column=0),)).apply(cells)
        centre, spread = centre_and_spread(raw[~np.isnan(raw)])
        # Dividing an indicator by its spread would make a rare level an extreme input.
        scale = 0.5 if feature.kind in ("level", "known") else spread
        fill = 0.0 if feature.kind == "known" else centre
        features.append(feature._replace(fill=fill, centre=centre, scale=scale))
    return dataclasses.replace(layout, features=tuple(features))


def learn_with_warps(layout: Encoding, codes: np.ndarray, y: np.ndarray) -> Encoding:
    """`learn`, drawing in each long tail unless that clearly spoils a straight line to y."""
    plain = learn(layout, codes)
    if len(layout.features) > _MOST_WARPED:
        return plain
    warped, count = learn(layout, codes, warp=True), len(layout.features)
    some = slice(None, None, len(codes) // _ROWS_TO_JUDGE + 1)
    both, y = np.hstack([warped.apply(codes[some]), plain.apply(codes[some])]), y[some]
    y = np.nan_to_num(y - known_mean(y))
    gram, moments = both.T @ both + 0.1 * np.eye(2 * count), both.T @ y

    def misfit(chosen: np.ndarray) -> float:
        slopes = np.linalg.solve(gram[np.ix_(chosen, chosen)], moments[chosen])
        return np.sum(y**2) - np.sum(slopes * moments[chosen])

    chosen = np.arange(count)
    # Twice over, because one column's misfit can hide a smaller one's.
    for place in 2 * [n for n, feature in enumerate(warped.features) if feature.kind == "asinh"]:
        straight = np.where(chosen == place, place + count, chosen)
        chosen = straight if misfit(straight) < (1 - 4 / len(y)) * misfit(chosen) else chosen
    features = warped.features + plain.features
    return dataclasses.replace(layout, features=tuple(features[place] for place in chosen))


def known_mean(values: np.ndarray, axis: int | None = 0) -> Any:
    """The mean without the gaps. Unlike `np.nanmean`, it is 0 where everything is a gap."""
    return np.nansum(values, axis) / np.maximum(np.sum(~np.isnan(values), axis), 1)


def centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation, without overflow. A constant's spread is its size."""
    size = float(np.abs(values).max(initial=0.0))
    if size == 0 or values.min() == values.max():
        return float(values[0]) if size else 0.0, size or 1.0
    return size * float(np.mean(values / size)), size * float(np.std(values / size))


def _warped(feature: Feature, values: np.ndarray) -> Feature:
    """The mildest asinh that makes a skewed column nearly symmetric; a logarithm, in the limit."""
    skew = _skewness(values)
    by_chance = 3 * math.sqrt(6 / max(len(values), 1))  # in that many rows of normal data
    if abs(skew) < max(_SKEWED, by_chance) or len(np.unique(values)) < 5:
        return feature
    origin, spread = float(values.min() if skew > 0 else values.max()), centre_and_spread(values)[1]
    for width in spread * 0.5 ** np.arange(8.0):
        if _skewness(np.arcsinh((values - origin) / width)) * np.sign(skew) < 0.25:
            break
    else:
        # Over many decades, even the sharpest of those leaves the smaller values all alike.
        distances = np.unique(np.abs(values - origin))[1:]
        if np.quantile(distances, 0.25) < 0.1 * width:
            width = max(np.quantile(distances, 0.02, method="lower"), 1e-100 * width)
    return feature._replace(kind="asinh", origin=origin, width=float(width))


def _skewness(values: np.ndarray) -> float:
    centre, spread = centre_and_spread(values)
    return float(np.sum(((values - centre) / spread) ** 3)) / max(len(values), 1)
