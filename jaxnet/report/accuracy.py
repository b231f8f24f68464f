"""Plots of how well a model predicts rows that it did not train on, and of its training."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from jaxnet.models.model import HeldOut, Model
from jaxnet.report.drawing import (
    BLUE,
    GREY,
    ORANGE,
    axes,
    log_if_wide,
    output_names,
    output_place,
    plain,
    plain_names,
)

_MOST_POINTS = 3000
_MOST_CURVES = 200
_MOST_EPOCHS = 400  # points on one curve
FEW_CLASSES = 8  # a matrix of more needs a large plot, and leaves out its zeros
_MOST_CLASSES = 26  # past which it has no room for its numbers, or for every name


def predicted_against_measured(
    model: Model, output: Any = None, *, rows: HeldOut | None = None, ax: Axes | None = None
) -> Axes:
    """Plot held-out predictions, with their 90 % intervals, against the measurements."""
    name, measured, predicted, low, high = _points(model, output, rows)
    ax, faint = axes(ax), min(1.0, 14 / np.sqrt(len(measured) + 1))
    if low is not None:
        # One broken line draws many times faster than a bar for each point.
        bars = np.column_stack([low, high, np.full(len(low), np.nan)]).ravel()
        style: dict[str, Any] = {"color": BLUE, "alpha": 0.35 * faint, "linewidth": 0.8}
        ax.plot(measured.repeat(3), bars, label="90 % interval", **style)
    _dots(ax, measured, predicted, low, high, measured)
    middle = float(np.mean(measured)) if len(measured) else 0.0
    ax.axline((middle, middle), slope=1, color=GREY, linewidth=1)
    ax.set(xlabel=plain(f"Measured {name}"), ylabel=plain(f"Predicted {name}", 36))
    if low is not None:
        ax.legend(loc="upper left").get_lines()[0].set_alpha(0.6)
    return ax


def residuals(
    model: Model, output: Any = None, *, rows: HeldOut | None = None, ax: Axes | None = None
) -> Axes:
    """Plot held-out errors against the predictions. A pattern is something the model missed."""
    name, measured, predicted, low, high = _points(model, output, rows)
    ax = axes(ax)
    _dots(ax, predicted, measured - predicted, low, high, measured)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.set(xlabel=plain(f"Predicted {name}"), ylabel="Measured − predicted")
    return ax


def confusion(model: Model, *, rows: HeldOut | None = None, ax: Axes | None = None) -> Axes:
    """Count held-out rows by their true and predicted class."""
    rows, ax = _classified(model, rows), axes(ax)
    few = len(names := output_names(model)) <= FEW_CLASSES
    labels = plain_names(names, 14 if few else 22)
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (rows.measured.argmax(axis=1), rows.predicted.argmax(axis=1)), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for true, said in np.argwhere(counts + few) if len(labels) <= _MOST_CLASSES else ():
        colour = "white" if shares[true, said] > 0.55 else "black"
        style: dict[str, Any] = {"color": colour, "size": None if few else "x-small"}
        ax.text(said, true, counts[true, said], ha="center", va="center", **style)
    step = (len(labels) - 1) // _MOST_CLASSES + 1
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if len("".join(labels)) > 30 else {}
    ax.set_xticks(range(0, len(labels), step), labels[::step], **slanted)
    ax.set_yticks(range(0, len(labels), step), labels[::step])
    ax.set(xlabel="Predicted class", ylabel="True class")
    return ax


def calibration(model: Model, *, rows: HeldOut | None = None, ax: Axes | None = None) -> Axes:
    """Plot how often held-out rows were in a class against the probability they were given."""
    rows, ax = _classified(model, rows), axes(ax)
    two = rows.predicted.shape[1] == 2
    given, true = (values[:, int(two) :].ravel() for values in (rows.predicted, rows.measured))
    count = 5 if len(rows.rows) < 500 else 10
    _, bins, sizes = np.unique(
        np.minimum(given * count, count - 1).astype(int), return_inverse=True, return_counts=True
    )
    said, seen = np.bincount(bins, given) / sizes, np.bincount(bins, true) / sizes
    # Wilson's interval, which stays inside [0, 1] however few rows a bin has.
    pull = 1.645**2 / sizes
    centre = (seen + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * seen * (1 - seen) + pull**2 / 4) / (1 + pull)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    ax.vlines(said, centre - reach, centre + reach, color=BLUE, alpha=0.4)
    ax.plot(said, seen, "o-", color=BLUE)
    subject = f" of {output_names(model)[1]}" if two else ", of every class"
    ax.set(xlabel=plain(f"Predicted probability{subject}"), ylabel="Share of rows in that class")
    return ax


def learning_curves(model: Model, *, ax: Axes | None = None) -> Axes:
    """Plot the training loss of each seed by epoch, with a colour for each size of network."""
    if model.curves is None or not model.runs:
        raise ValueError("this model has no learning curves, because it did not come from `fit`")
    ax, networks = axes(ax), np.array([run["network"] for run in model.runs])
    epochs = np.unique(np.geomspace(1, model.curves.shape[1], _MOST_EPOCHS).round().astype(int) - 1)
    names = list(dict.fromkeys(networks))
    # Training averages the loss over a classifier's outputs, and log loss is their sum.
    unit = 1 if model.decoding.classes is None else len(model.decoding.scale)
    for place, name in enumerate(names):
        curves = unit * model.curves[networks == name][: _MOST_CURVES // len(names) + 1, epochs]
        lines = [np.column_stack([epochs, curve])[curve > 0] for curve in curves]
        style: dict[str, Any] = {"color": f"C{place}", "alpha": 0.6, "linewidth": 0.9}
        ax.add_collection(LineCollection(lines, label=name, **style))
    log_if_wide(ax.yaxis)
    ax.autoscale_view()
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel="Epoch", ylabel="Training loss")
    ax.legend(loc="upper right", ncols=len(names) // 7 + 1)
    return ax


def sizes(model: Model, *, ax: Axes | None = None) -> Axes:
    """Plot the held-out loss of each size of network that was tried, and its share of the model."""
    if not model.candidates:
        raise ValueError("this model has no sizes to compare, because it did not come from `fit`")
    ax, tried = axes(ax), sorted(model.candidates, key=lambda row: row["weights"])
    bars = ax.barh(
        range(len(tried)),
        [row["held_out_loss"] if np.isfinite(row["held_out_loss"]) else 0 for row in tried],
        color=[BLUE if row["share"] else "#c3cad2" for row in tried],
        height=0.6,
    )
    ax.bar_label(bars, [f"{row['share']:.0%}" * bool(row["share"]) for row in tried], padding=3)
    ax.set_yticks(range(len(tried)), plain_names((row["network"] for row in tried), 24))
    ax.margins(x=0.15)
    ax.set_ylim(max(len(tried), 4) - 0.5, -0.5)
    ax.set(xlabel="Held-out loss", ylabel="Units in each layer")
    return ax


def _held_out(model: Model, rows: HeldOut | None) -> HeldOut:
    if (rows := rows or model.held_out) is None:
        raise ValueError("a model keeps its held-out rows only from `fit` until it is saved")
    return rows


def _classified(model: Model, rows: HeldOut | None) -> HeldOut:
    if model.decoding.classes is None:
        raise ValueError("this model predicts numbers; use `predicted_against_measured`")
    return _held_out(model, rows)


def _points(model: Model, output: Any, rows: HeldOut | None) -> tuple[Any, ...]:
    """An output's name, and its measurements, predictions and intervals on a drawable few rows."""
    if model.decoding.classes is not None:
        raise ValueError("this model predicts classes; use `confusion` or `calibration`")
    rows, place = _held_out(model, rows), output_place(model, output)
    known = np.flatnonzero(~np.isnan(rows.measured[:, place]))
    if len(known) > _MOST_POINTS:
        errors = np.abs(rows.measured - rows.predicted)[known, place]
        worst = known[np.argsort(errors)[-10:]]  # a sample must not hide these
        known = np.union1d(np.random.default_rng(0).choice(known, _MOST_POINTS, False), worst)
    columns = (rows.measured, rows.predicted, rows.low, rows.high)
    return model.decoding.names[place], *(c if c is None else c[known, place] for c in columns)


def _dots(ax: Axes, x: np.ndarray, y: np.ndarray, low: Any, high: Any, measured: Any) -> None:
    missed = np.zeros(len(x), bool) if low is None else (measured < low) | (measured > high)
    size = 5 if len(x) < 200 else 3.2
    style: dict[str, Any] = {"markersize": size, "markeredgewidth": 0, "rasterized": len(x) > 1500}
    ax.plot(x[~missed], y[~missed], "o", color=BLUE, alpha=0.6, **style)
    ax.plot(x[missed], y[missed], "o", color=ORANGE, alpha=0.9, label="outside it", **style)
