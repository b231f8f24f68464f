"""Plots of what a model does with its inputs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from jaxnet.models import columns, explain, predict, uncertainty
from jaxnet.models.model import Model
from jaxnet.report.drawing import (
    BLUE,
    GREY,
    ORANGE,
    axes,
    few_ticks,
    output_names,
    output_place,
    plain,
    plain_names,
)

if TYPE_CHECKING:
    import pandas as pd

_MOST_BARS = 12
_MOST_LEVELS = 12
_STEPS = 60  # along a curve; a contour has half as many each way
_AVERAGED = 30  # rows, over which a classifier's effects are averaged


def importance(model: Model, x: Any, output: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot how much each input moves an output over the rows of x; see `jaxnet.importance`."""
    table = explain.importance(model, x)
    outputs = list(dict.fromkeys(table["output"]))  # of two classes, only the second
    name = outputs[min(output_place(model, output), len(outputs) - 1)]
    return importance_bars(table[table["output"] == name], ax=axes(ax))


def importance_bars(table: "pd.DataFrame", *, ax: Axes) -> Axes:
    """Plot one output's rows from `jaxnet.importance`."""
    table = table[:_MOST_BARS]
    colours = [{1: BLUE, -1: ORANGE, 0: GREY}[sign] for sign in table["sign"]]
    ax.barh(
        range(len(table)),
        table["importance"],
        xerr=table["spread"],
        color=colours,
        height=0.65,
        error_kw={"linewidth": 0.9},
    )
    lines = 2 if len(table) <= 8 else 1
    ax.set_yticks(range(len(table)), plain_names(table["input"], 24, lines))
    ax.set(xlim=(0, None), ylim=(max(len(table), 4) - 0.5, -0.5))
    ax.set_xlabel(plain(f"Effect on {table['output'].iloc[0]}", 32))
    return ax


def effect(
    model: Model, column: Any, x: Any = None, output: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Plot an output along one input's range, with the others at their typical values.

    A band shows the 90 % interval. x, the training inputs, adds marks where the data lie; a
    classifier's probability is then averaged over its rows, as one typical row is often certain.
    """
    return draw_curve(curves(model, [column], x, output)[0], axes(ax))


class Curve(NamedTuple):
    """An output along one input."""

    column: columns.Column
    quantity: str
    steps: np.ndarray
    values: np.ndarray
    band: list[np.ndarray]  # low and high, or empty
    marks: np.ndarray  # some of the input's training values


def curves(model: Model, names: Sequence[Any], x: Any, output: Any) -> list[Curve]:
    """What `effect` draws, for several inputs in one pass through the committee."""
    places, output = [_input(model, name) for name in names], output_place(model, output)
    codes, described = _codes(model, x), model.encoding.columns
    steps = [_curve_steps(described[place], place, codes) for place in places]
    each = [_varied(model, codes, {place: own}) for place, own in zip(places, steps, strict=True)]
    rows = np.concatenate(each, axis=1)
    ends = uncertainty.bounds(model, rows[0], 0.9) if model.uncertainty else ()
    lines = np.array([_mean_output(model, rows, output), *(end[:, output] for end in ends)])
    parts = np.split(lines, np.cumsum([len(own) for own in steps[:-1]], dtype=int), axis=1)
    marks = np.zeros((0, len(described))) if codes is None else _sample(codes, 200)
    return [
        Curve(described[at], _quantity(model, output), own, values, band, np.unique(marks[:, at]))
        for at, own, (values, *band) in zip(places, steps, parts, strict=True)
    ]


def _curve_steps(column: columns.Column, place: int, codes: np.ndarray | None) -> np.ndarray:
    """Of a category, the commonest levels."""
    steps = _steps(column, _STEPS)
    if column.levels and codes is not None:
        counts = [np.sum(codes[:, place] == step) for step in steps]
        return np.sort(steps[np.argsort(counts, kind="stable")[-_MOST_LEVELS:]])
    return steps[:_MOST_LEVELS] if column.levels else steps


def draw_curve(curve: Curve, ax: Axes, beside: Sequence[Curve] = ()) -> Axes:
    """Plot a curve, on a scale that also holds the curves beside it, so that they compare."""
    column, quantity, steps, values, band, marks = curve
    few_ticks(ax.xaxis, ax.yaxis)
    if _is_discrete(column):
        places = range(len(steps))
        ax.plot(places, values, "o", color=BLUE)
        if band:
            ax.vlines(places, band[0], band[1], color=BLUE, alpha=0.25, linewidth=6)
        labels = plain_names((columns.as_text(columns.from_code(column, s)) for s in steps), 14)
        slanted: dict[str, Any] = {"rotation": 40, "ha": "right"}
        ax.set_xticks(places, labels, **(slanted if len("".join(labels)) > 24 else {}))
        ax.set_xlim(-0.5, len(steps) - 0.5)
    else:
        ax.plot(steps, values, color=BLUE)
        if band:
            ax.fill_between(steps, band[0], band[1], color=BLUE, alpha=0.15, linewidth=0)
        rug: dict[str, Any] = {"color": GREY, "transform": ax.get_xaxis_transform()}
        ax.plot(marks, np.full(len(marks), 0.02), "|", alpha=0.5, **rug)
        _ticks_for(ax.xaxis, column)
    for other in beside:
        ax.update_datalim([(0, y) for y in np.ravel([other.values, *other.band])], updatex=False)
    ax.autoscale_view()
    ax.set(
        xlabel=plain(column.name, 36), ylabel=plain(quantity, 20 if _is_discrete(column) else 28)
    )
    return ax


def contour(
    model: Model,
    first: Any,
    second: Any,
    x: Any = None,
    output: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot an output over two numeric inputs. The other inputs, and x, are as for `effect`."""
    places, output = [_input(model, first), _input(model, second)], output_place(model, output)
    across, up = (model.encoding.columns[place] for place in places)
    if across is up or _is_discrete(across) or _is_discrete(up):
        raise ValueError("a contour needs two different inputs that are numbers or dates")
    ax, codes = axes(ax), _codes(model, x)
    grid = np.meshgrid(_steps(across, _STEPS // 2), _steps(up, _STEPS // 2))
    rows = _varied(model, codes, {place: g.ravel() for place, g in zip(places, grid, strict=True)})
    values = _mean_output(model, rows, output).reshape(grid[0].shape)
    filled = ax.contourf(*grid, values, levels=10, cmap="viridis")
    filled.set_edgecolor("face")  # or seams show between the bands
    bar = ax.figure.colorbar(filled, ax=ax, label=plain(_quantity(model, output), 36))
    few_ticks(ax.xaxis, ax.yaxis, bar.ax.yaxis)
    bar.outline.set_visible(False)  # type: ignore[operator]
    if codes is not None:
        points = np.unique(_sample(codes, 400)[:, places], axis=0).T
        style: dict[str, Any] = {"markeredgecolor": "#222", "markeredgewidth": 0.3}
        ax.plot(*points, "o", color="white", markersize=2.8, scalex=False, scaley=False, **style)
    _ticks_for(ax.xaxis, across)
    _ticks_for(ax.yaxis, up)
    ax.set(xlabel=plain(across.name, 36), ylabel=plain(up.name, 36))
    return ax


def plottable(model: Model, *, continuous: bool = False) -> list[str]:
    """The inputs that are used and have a known range."""
    return [
        column.name
        for column in model.encoding.columns
        if not column.note
        and -np.inf < column.low < column.high < np.inf
        and not (continuous and _is_discrete(column))
    ]


def _input(model: Model, name: Any) -> int:
    predict.require_static(model)
    place = columns.position(model.encoding.names, name, "input")
    if model.encoding.names[place] not in plottable(model):
        raise ValueError(f"the model does not use {name!r}, or does not know its range")
    return place


def _codes(model: Model, x: Any) -> np.ndarray | None:
    return None if x is None else predict.read(model, x)


def _is_discrete(column: columns.Column) -> bool:
    return column.kind == "category" or column.binary


def _steps(column: columns.Column, count: int) -> np.ndarray:
    if _is_discrete(column):
        return np.arange(column.low, column.high + 1)
    return np.linspace(column.low, column.high, count)


def _sample(codes: np.ndarray, count: int) -> np.ndarray:
    return codes[np.random.default_rng(0).choice(len(codes), min(count, len(codes)), False)]


def _varied(model: Model, codes: np.ndarray | None, steps: dict[int, np.ndarray]) -> np.ndarray:
    """(rows to average over, steps, columns), with these columns set to their steps."""
    if codes is None or model.decoding.classes is None:
        base = np.array([[column.typical for column in model.encoding.columns]])
    else:
        base = _sample(codes, _AVERAGED)
    rows = base[:, None].repeat(len(next(iter(steps.values()))), axis=1)
    rows[..., list(steps)] = np.column_stack(list(steps.values()))
    return rows


def _mean_output(model: Model, rows: np.ndarray, output: int) -> np.ndarray:
    values = np.mean([predict.evaluate(model, each) for each in rows], axis=0)
    return (values if model.decoding.classes is None else predict.all_classes(values))[:, output]


def _quantity(model: Model, output: int) -> str:
    name = output_names(model)[output]
    return name if model.decoding.classes is None else f"Probability of {name}"


def _ticks_for(axis: Any, column: columns.Column) -> None:
    if column.kind == "date":  # its code counts days from 1970, as matplotlib's own dates do
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif max(-column.low, column.high) >= 1e5:  # long numbers need more room
        axis.get_major_locator().set_params(nbins=3)
