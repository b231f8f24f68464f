"""Pictures of a network: its weights, its decision boundary, its hidden units and its pruning."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jaxnet.core import checks, connections
from jaxnet.core.network import Network, Params, propagate
from jaxnet.engine import machine
from jaxnet.engine.ensemble import Ensemble, simulate
from jaxnet.models.model import Model
from jaxnet.report.drawing import BLUE, GREY, ORANGE, axes, plain, plain_names
from jaxnet.structure import members

_MOST_LINKS = 3000
_MOST_LABELS = 24  # more numbers than this would hide one another
_GRID = 200
_STAGES = 6


def network(
    source: Ensemble | Model, inputs: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a network. A link is blue if positive, orange if negative, and as thick as it is strong.

    A small network also shows each weight, and in each unit its bias. Dropped inputs are grey.

    Args:
        source: An ensemble of one, or a model, whose first member is drawn.
        inputs: Names for the inputs.
        ax: Where to draw; by default on a new figure.
    """
    if isinstance(source, Model):
        net, stacked = source.committee[0].net, source.committee[0].params
        inputs = _feature_names(source) if inputs is None else inputs
    else:
        net, stacked = members.single(source)[0], source.params
    inputs = [f"x{n + 1}" for n in range(net.sizes[0])] if inputs is None else inputs
    if len(inputs) != net.sizes[0]:
        raise ValueError(f"inputs must be {net.sizes[0]} names, not {len(inputs)}")
    net, stacked = connections.compact(net, jax.tree.map(lambda leaf: leaf[:1], stacked))
    params = jax.tree.map(lambda leaf: leaf[0], stacked)
    count = sum(int(np.count_nonzero(layer.weights)) for layer in params)
    if count > _MOST_LINKS:
        raise ValueError(f"{count:,} links is past the limit of {_MOST_LINKS:,} for a picture")

    ax, labelled = axes(ax), count <= _MOST_LABELS
    heights = [1 - (np.arange(size) + 0.5) / size for size in net.sizes]
    _draw_links(ax, net, params, heights, labelled)
    for layer, (_, bias) in zip(net.layers, params, strict=True):
        area = 650 if labelled else min(200, 40_000 / max(*net.sizes, len(net.sizes)) ** 2)
        ax.scatter([layer] * len(bias), heights[layer], area, "white", edgecolors="black", zorder=3)
        for height, value in zip(heights[layer], bias, strict=True):
            if labelled and value:
                ax.text(layer, height, _short(value), ha="center", va="center", size=8, zorder=4)
    live = connections.live_units(net, params)[0]
    ax.scatter(np.zeros(len(live)), heights[0], 20, np.where(live, "black", "lightgrey"), zorder=3)
    names = [
        n + " (dropped)" * (not on) for n, on in zip(plain_names(inputs, 24), live, strict=True)
    ]
    ax.set_yticks(heights[0], names, size=min(10, 220 / len(live)))
    for label, on in zip(ax.get_yticklabels(), live, strict=True):
        label.set_color("black" if on else GREY)
    ax.set(xticks=[], ylim=(0, 1), frame_on=False)
    ax.margins(x=0.08)
    ax.tick_params(length=0)
    return ax


def _draw_links(
    ax: Axes, net: Network, params: Params, heights: list[np.ndarray], labelled: bool
) -> None:
    for layer, (weights, _) in zip(net.layers, params, strict=True):
        for source, block in connections.by_source(net, layer, weights).items():
            for unit, origin in np.argwhere(block):
                weight = block[unit, origin]
                start = np.array([source, heights[source][origin]])
                end = np.array([layer, heights[layer][unit]])
                # A link that skips layers bends round them, to the side on which it starts.
                bend = 0.0 if source == layer - 1 else 0.3 if start[1] >= 0.5 else -0.3
                control = (start + end) / 2 + [0, bend]
                style = {"color": BLUE if weight > 0 else ORANGE}
                width = 0.4 + 2.6 * abs(weight) / np.abs(weights).max()
                curve = Path([start, control, end], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
                ax.add_patch(PathPatch(curve, fill=False, lw=width, alpha=0.7, **style))
                if labelled:
                    t = 0.2 + 0.3 * (unit + 0.5) / len(block)  # staggered, to keep labels apart
                    spot = (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end
                    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
                    ax.annotate(_short(weight), spot, ha="center", va="center", size=8, bbox=box)


def _short(value: float) -> str:
    return f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def _feature_names(model: Model) -> list[str]:
    names = []
    for feature in model.encoding.features:
        column = model.encoding.columns[feature.column]
        level = f" = {column.levels[int(feature.origin)]}" if feature.kind == "level" else ""
        names.append(column.name + level + " known" * (feature.kind == "known"))
    if (memory := model.memory) is None:
        return names
    units = range(model.committee[0].net.sizes[memory.feedback_layer])
    fed_back = model.decoding.names if memory.feedback_layer == -1 else [f"h{n + 1}" for n in units]
    lagged = [(names, memory.input_lags), (fed_back, memory.feedback_lags)]
    return [
        f"{name}(t − {lag})" if lag else f"{name}(t)"
        for sources, lags in lagged
        for lag in lags
        for name in sources
    ]


def boundary(
    ensemble: Ensemble,
    x: ArrayLike,
    y: ArrayLike,
    epochs: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw two classes in the plane, and the line where a network changes its answer.

    If it was trained with `record=structure.snapshot`, the line is drawn as it moved.

    Args:
        ensemble: One network, with two inputs and one output.
        x: (rows, 2).
        y: Each row's class: 0 or 1, or −1 or 1.
        epochs: After which to draw the line; by default up to six, closer together at first.
        ax: Where to draw; by default on a new figure.
    """
    net, _ = members.single(ensemble)
    if (net.sizes[0], net.sizes[-1]) != (2, 1):
        raise ValueError(f"a boundary needs two inputs and one output, not a {net} network")
    x, y = checks.as_examples(x, y, 2, 1)
    if epochs is None and "params" in ensemble.history:
        epochs = (
            np.unique(np.geomspace(1, ensemble.epochs[0] + 1, _STAGES).round() - 1)
            .astype(int)
            .tolist()
        )
    stages = {
        epoch: members.at_epoch(ensemble, epoch) for epoch in ([] if epochs is None else epochs)
    }

    ax, middle = axes(ax), 0.0 if np.nanmin(y) < 0 else 0.5
    pad = 0.15 * np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1.0)
    grid = np.meshgrid(*np.linspace(x.min(axis=0) - pad, x.max(axis=0) + pad, _GRID).T)
    points = np.reshape(grid, (2, -1)).T

    def sides(stage: Ensemble) -> np.ndarray:
        return np.tanh(simulate(stage, points).reshape(_GRID, _GRID) - middle)

    ax.contourf(*grid, sides(ensemble), [-2, 0, 2], colors=[ORANGE, BLUE], alpha=0.15)
    colours = colormaps["Greys"](np.linspace(1, 0.3, len(stages))[::-1])
    for (epoch, stage), colour in zip(stages.items(), colours, strict=True):
        if (surface := sides(stage)).min() < 0 < surface.max():
            ax.contour(*grid, surface, [0], colors=[colour], linewidths=1.3)
            ax.add_line(Line2D([], [], color=colour, label=f"epoch {epoch}"))
    for chosen, colour, marker in ((y[:, 0] < middle, ORANGE, "s"), (y[:, 0] > middle, BLUE, "o")):
        ax.scatter(
            x[chosen, 0],
            x[chosen, 1],
            s=14 if len(x) > 20 else 60,
            c=colour,
            marker=marker,
            zorder=3,
        )
    if ax.lines:
        ax.legend(fontsize="small")
    ax.set(xlabel="x1", ylabel="x2")
    return ax


def activations(ensemble: Ensemble, x: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw each hidden unit's output on each row of x, for an ensemble of one network."""
    net, _ = members.single(ensemble)
    x = checks.as_table("x", x, net.sizes[0])
    if not ensemble.units[0]:
        raise ValueError("this network has no hidden units")
    net, params = members.single(members.compact(ensemble))
    with machine.full_precision():
        values = np.vstack([layer.output for layer in propagate(net, params, x.T)[:-1]]).T
    ax, reach = axes(ax), max(np.abs(values).max(), 1.0)
    extent = (0.5, values.shape[1] + 0.5, len(x) - 0.5, -0.5)
    image = ax.imshow(values, "RdBu", aspect="auto", vmin=-reach, vmax=reach, extent=extent)
    ax.figure.colorbar(image, ax=ax, label="output")
    if len(x) <= 16 and values.shape[1] <= 8:
        for (row, unit), value in np.ndenumerate(values):
            colour = "white" if abs(value) > 0.6 * reach else "black"
            ax.text(unit + 1, row, f"{value:z.2f}", ha="center", va="center", color=colour)
    if len(x) <= 16 and x.shape[1] <= 8:
        ax.set_yticks(range(len(x)), [" ".join(f"{cell:.3g}" for cell in row) for row in x])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="hidden unit", ylabel="row")
    return ax


def pruning_path(pruned: Ensemble, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw training error against size: the members' median, and a dot for the best choice."""
    if "weights" not in pruned.history:
        raise ValueError("this ensemble has no pruning path; pass the result of `prune`")
    ax, history, best = axes(ax), pruned.history, pruned.loss.argmin()
    classes, sizes = "wrong" in history, np.arange(np.nanmax(history["weights"]) + 1)
    errors: Any = 100 * history["wrong"] if classes else history["mse"]
    # A member's error at a size is that of the first network on its path that is so small.
    places = [np.argmax(own[None] <= sizes[:, None], axis=1) for own in history["weights"]]
    median = np.median(np.take_along_axis(errors, np.array(places), axis=1), axis=0)
    (line,) = ax.plot(sizes, median, label=None if label is None else plain(label))
    ax.plot(pruned.weights[best], errors[best, pruned.best_epoch[best]], "o", c=line.get_color())
    ax.set(xlabel="weights", ylabel="training rows wrong (%)" if classes else "training MSE")
    ax.set_yscale("linear" if classes else "log")
    if label is not None:
        ax.legend(fontsize="small")
    return ax
