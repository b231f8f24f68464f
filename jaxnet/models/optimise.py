"""The best settings according to a model, within the range of its data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from jaxnet.models import columns, predict, region, uncertainty
from jaxnet.models.model import Model
from jaxnet.models.targets import Bounds

_GENERATIONS = 300
_PENALTY = 1e3  # for each standard deviation past a limit, so that limits come first
_MARGIN = 1e-6  # of a standard deviation inside each limit, where the search aims


class Optimum(NamedTuple):
    """What `optimise` returns."""

    settings: dict[str, Any]  # by input
    predicted: dict[str, float]  # by output; for a classifier, each class's probability
    interval: dict[str, tuple[float, float]]  # by output; empty if the model has no intervals
    distance: float  # from the data: 95 % of the training rows are below 1; NaN if unknown


def optimise(
    model: Model,
    maximise: Any = None,
    minimise: Any = None,
    *,
    fixed: Mapping[str, Any] | None = None,
    limits: Mapping[str, Bounds] | None = None,
    level: float = 0.9,
) -> Optimum:
    """Return the inputs that give the highest or lowest prediction.

    Each input stays within its training range. Their combination may still be one that the data
    never had: then `distance` is well above 1, and the interval is wide.

    Args:
        model: From `fit` or `load`.
        maximise: The output to make large or, for a classifier, the class to make probable.
        minimise: The same, to make small. Give one of the two.
        fixed: Values at which to hold some inputs, by name.
        limits: (low, high) for other outputs, by name; None is an open end.
        level: Of the interval.
    """
    predict.require_static(model)
    if (maximise is None) == (minimise is None):
        raise ValueError("give either maximise or minimise, with the name of an output")
    decoding = model.decoding
    classes = decoding.classes
    names = list(decoding.names) if classes is None else [columns.as_text(c) for c in classes]
    what = "output" if classes is None else "class"
    goal = columns.position(names, minimise if maximise is None else maximise, what)
    low, high = np.full(len(names), -np.inf), np.full(len(names), np.inf)
    for name, (least, most) in (limits or {}).items():
        place = columns.position(names, name, what)
        low[place], high[place] = (
            -np.inf if least is None else least,
            np.inf if most is None else most,
        )
    unit = np.abs(decoding.scale) if classes is None else np.ones(len(names))
    margin = np.minimum(_MARGIN * unit, (high - low) / 2)

    def outputs(codes: np.ndarray) -> np.ndarray:
        values = predict.evaluate(model, codes)
        return values if classes is None else predict.all_classes(values)

    def cost(codes: np.ndarray) -> np.ndarray:
        values = outputs(codes)
        excess = np.maximum(np.maximum(low + margin - values, values - high + margin), 0) / unit
        gain = (values[:, goal] - centre[goal]) / unit[goal] * (-1 if maximise is None else 1)
        return _PENALTY * excess.sum(axis=1) - gain

    start, free = _search_space(model, fixed or {})
    centre = outputs(start[None])[0]
    best = _minimum(cost, start, free, model) if free else start
    values = outputs(best[None])[0]
    for name, value, least, most, slack in zip(names, values, low, high, 1e-4 * unit, strict=True):
        if not least - slack <= value <= most + slack:
            raise ValueError(
                f"no settings within the data's range keep {name!r} within [{least:g}, {most:g}]; "
                f"the nearest give {value:.4g}"
            )
    return _optimum(model, best, dict(zip(names, values.tolist(), strict=True)), level)


def _search_space(model: Model, fixed: Mapping[str, Any]) -> tuple[np.ndarray, list[int]]:
    """A typical row with the fixed values in place, and the columns that may vary."""
    inputs = model.encoding.columns
    start = np.array([column.typical for column in inputs])
    held = [columns.position(model.encoding.names, name, "input") for name in fixed]
    start[held] = [
        columns.to_codes(inputs[p], [v])[0] for p, v in zip(held, fixed.values(), strict=True)
    ]
    free = [p for p, c in enumerate(inputs) if p not in held and not c.note and c.low < c.high]
    for column in (inputs[place] for place in free):
        if not np.isfinite([column.low, column.high]).all():
            raise ValueError(f"the model does not know the range of {column.name!r}; fix its value")
    return start, free


def _minimum(cost: Any, start: np.ndarray, free: list[int], model: Model) -> np.ndarray:
    """Differential evolution, which copes with categories and with several local optima."""
    inputs = [model.encoding.columns[place] for place in free]

    def rows(settings: np.ndarray) -> np.ndarray:
        codes = np.tile(start, (settings.size // len(free), 1))
        codes[:, free] = settings.T
        return codes

    found = scipy.optimize.differential_evolution(
        lambda settings: cost(rows(settings)),
        [(column.low, column.high) for column in inputs],
        integrality=[column.kind == "category" or column.binary for column in inputs],
        popsize=max(120 // len(free), 5),
        maxiter=_GENERATIONS,
        tol=0,
        atol=1e-9,
        vectorized=True,
        updating="deferred",
        polish=False,
        rng=0,
    )
    # Evolution only approaches the edge of a range, where optima often lie.
    best = rows(found.x)[0]
    for place, column in zip(free, inputs, strict=True):
        trials = np.tile(best, (3, 1))
        trials[1:, place] = column.low, column.high
        best = trials[cost(trials).argmin()]
    return best


def _optimum(model: Model, codes: np.ndarray, predicted: dict[str, float], level: float) -> Optimum:
    pairs = zip(model.encoding.columns, codes, strict=True)
    settings = {c.name: columns.from_code(c, code) for c, code in pairs if c.kind != "unused"}
    interval, distance = {}, np.nan
    if model.uncertainty is not None:
        low, high = uncertainty.bounds(model, codes[None], level)
        interval = dict(
            zip(predicted, zip(low[0].tolist(), high[0].tolist(), strict=True), strict=True)
        )
    if model.region is not None:
        distance = float(region.distance(model.region, model.encoding.apply(codes[None]))[0])
    return Optimum(settings, predicted, interval, distance)
