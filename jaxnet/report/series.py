"""The report on a series model, and its plots."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxnet.models.model import Model
from jaxnet.models.narx_assessment import FREE_RUN, spans
from jaxnet.report import accuracy
from jaxnet.report import model as static_report
from jaxnet.report.drawing import BLUE, ORANGE, axes, output_place, plain
from jaxnet.report.page import Page, shown

_MOST_OUTPUTS = 4  # that get plots
_MOST_ROWS = 1500  # in a plot; more would be a solid block of ink


def series_report(model: Model, *, notes: Sequence[str] = ()) -> Page:
    """Return the report on a model from `fit_narx`. Its `save(path)` writes one HTML file.

    A model from `load` has its scores, but no held-out runs to plot.
    """
    if (memory := model.memory) is None:
        raise ValueError("this model has no memory; use `model_report`")
    names, networks = model.decoding.names, sum(len(each.shares) for each in model.committee)
    page = Page(
        f"A series model of {', '.join(names)}",
        f"{'One network' if networks == 1 else f'A committee of {networks} networks'}. "
        f"Input lags: {spans(memory.input_lags)}. Feedback lags: {spans(memory.feedback_lags)}.",
    )
    page.heading("How well it runs free on rows it did not train on")
    page.text(
        "In a free run the model sees the inputs and its own outputs, but no measurements. One "
        "step ahead it is told every earlier measurement, which flatters any model."
        if model.scores
        else "Unknown: this model did not come from jaxnet.fit_narx, so it has no scores."
    )
    for place, name in enumerate(names if model.scores else ()):
        if len(names) > 1:
            page.heading(name, 3)
        _add_scores(page, [row for row in model.scores if row["output"] == name])
        if model.held_out is not None and place < _MOST_OUTPUTS:
            page.plots(
                {
                    f"Held-out free runs of {name}": lambda ax, name=name: free_runs(
                        model, name, ax=ax
                    )
                },
                "Each block of time is run from the measurements just before it, by networks that "
                "were trained and chosen on the others. The band is the 90 % interval.",
                "wide",
            )
    if model.candidates:
        _add_training(page, model)
    static_report.add_data(page, model, notes)
    if "settings" in model.about:  # the recipe's own default is a call of `fit`
        settings = "".join(f", {name}={value}" for name, value in model.about["settings"].items())
        call = {"command": f"jaxnet.fit_narx(u, y{settings})"}
        model = dataclasses.replace(model, about=call | model.about)
    static_report.add_recipe(page, model)
    return page


def _add_scores(page: Page, scores: list[dict[str, Any]]) -> None:
    own, linear = (row for row in scores if row["split"] == FREE_RUN)
    page.cards(
        {"Free-run RMSE": own["rmse"], "Linear ARX's": linear["rmse"], "Free-run R²": own["r2"]}
    )
    if own["rmse"] < 0.98 * linear["rmse"]:
        verdict = f"is {1 - own['rmse'] / linear['rmse']:.0%} below that of a linear ARX model"
    else:
        verdict = f"is no lower than that of a linear ARX model ({shown(linear['rmse'])})"
    poor = " It runs little better than the mean does, if at all." * (own["r2"] < 0.05)
    page.text(f"On {own['rows']:,} held-out rows, the free-run error {verdict}.{poor}")
    table = (
        {
            "Test": row["split"],
            "Method": "this model" if row["method"] == "jaxnet" else row["method"],
            "RMSE": row["rmse"],
            "MAE": row["mae"],
            "R²": row["r2"],
        }
        for row in scores
    )
    page.table(table, marked=[0])


def _add_training(page: Page, model: Model) -> None:
    page.heading("Horizon and training")
    draws: dict[str, Any] = {
        f"Error of {name} by steps ahead": lambda ax, name=name: error_growth(model, name, ax=ax)
        for name in model.decoding.names[:_MOST_OUTPUTS]
    }
    if model.curves is not None and model.curves.shape[1] > 1:
        draws["Learning curves"] = lambda ax: accuracy.learning_curves(model, ax=ax)
    page.plots(
        draws,
        "Intervals widen as the held-out error does, and past the length of a block as fast as the "
        "plant drifts. The training loss jumps each time that the training runs get longer.",
    )
    page.heading("The candidates")
    page.text("The loss is the mean squared error of held-out free runs, on standardised outputs.")
    page.table(
        (
            {key.replace("_", " ").capitalize(): value for key, value in row.items()}
            for row in model.candidates
        ),
        marked=[place for place, row in enumerate(model.candidates) if row["share"]],
    )


def free_runs(model: Model, output: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot the first held-out free runs over the measurements, beside linear ARX."""
    if (held := model.held_out) is None or model.memory is None:
        raise ValueError("only a model fresh from `fit_narx` has held-out runs to plot")
    ax, place, rows = axes(ax), output_place(model, output), held.rows[:_MOST_ROWS]
    if len(held.rows) > _MOST_ROWS:  # a long record's blocks are far apart
        rows = rows[rows - rows[0] < _MOST_ROWS]
    breaks = 1 + np.flatnonzero((np.diff(rows) > 1) | (np.diff(held.fold[: len(rows)]) > 0))

    def broken(table: Any) -> np.ndarray:
        return np.insert(table[: len(rows), place], breaks, np.nan)

    steps, line = np.insert(rows, breaks, rows[breaks]), partial(ax.plot, linewidth=1.1)
    ax.fill_between(steps, broken(held.low), broken(held.high), color=BLUE, alpha=0.15, linewidth=0)
    ax.plot(steps, broken(held.measured), ".", color="black", markersize=2, label="measured")
    line(steps, broken(held.predicted), color=BLUE, label="this model", zorder=3)
    ax.set_ylim(ax.get_ylim())  # a linear model that blows up must not set the scale
    line(steps, broken(held.baselines["linear ARX"]), color=ORANGE, alpha=0.7, label="linear ARX")
    ax.set(xlabel="Step", ylabel=plain(model.decoding.names[place]))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, markerscale=3)
    return ax


def error_growth(model: Model, output: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot the error that intervals rest on, against the steps since the last measurement."""
    if model.memory is None or model.memory.variance is None:
        raise ValueError(
            "this model has no held-out errors, because it did not come from `fit_narx`"
        )
    ax, place = axes(ax), output_place(model, output)
    errors = np.sqrt(model.memory.variance[:, place]) * model.decoding.scale[place]
    ax.plot(np.arange(len(errors)) + 1, errors, color=BLUE, marker="o", markevery=[0])
    ax.set(
        xscale="log", xlabel="Steps ahead", ylabel=plain(f"RMSE of {model.decoding.names[place]}")
    )
    ax.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    ax.set_ylim(bottom=0)
    return ax
