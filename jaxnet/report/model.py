"""The report on a model of a table."""

import importlib.metadata
import itertools
import platform
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxnet.models import explain, predict
from jaxnet.models.model import HeldOut, Model
from jaxnet.report import accuracy, effects
from jaxnet.report.drawing import output_names
from jaxnet.report.page import Page, shown

_MOST_OUTPUTS = 4  # that get plots
_MOST_EFFECTS = 6
_MOST_INPUTS = 60  # in the table of inputs
_MOST_RANKED = 500  # inputs; ranking takes time that grows as their square
_HEADINGS = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
}


def model_report(
    model: Model,
    x: Any = None,
    *,
    test: HeldOut | None = None,
    notes: Sequence[str] = (),
) -> Page:
    """Return the report on a model. Its `save(path)` writes one self-contained HTML file.

    Args:
        model: From `fit`. One from `load` has its scores, but no held-out rows to plot.
        x: The training inputs, for ranking the inputs and showing where the data lie.
        test: Predictions of the test rows that `model.scores` covers, to plot.
        notes: Sentences about the data.
    """
    predict.require_static(model)
    names, used = model.decoding.names, [c for c in model.encoding.columns if not c.note]
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    networks = sum(len(members.shares) for members in model.committee)
    page = Page(
        f"A model of {listed}",
        f"{'One neural network' if networks == 1 else f'A committee of {networks} neural networks'}"
        f" that predicts from {len(used):,} input{'s' * (len(used) != 1)}",
    )
    rows = test or model.held_out
    _add_scores(page, model, rows)
    if rows is not None:
        _add_errors(page, model, rows, "test" if test else "held-out")
    _add_training(page, model)
    _add_effects(page, model, x)
    add_data(page, model, notes)
    add_recipe(page, model)
    return page


def _add_scores(page: Page, model: Model, rows: HeldOut | None) -> None:
    page.heading("How good it is on rows it did not train on")
    scores = model.scores
    if all(row["split"] == "training" for row in scores):
        page.text("Unknown: this model was not scored on held-out rows, as jaxnet.fit does.")
        return
    tested, folds = any(row["split"] == "test" for row in scores), model.about.get("folds", 1)
    for place, name in enumerate(model.decoding.names):
        own = [row for row in scores if row["output"] == name]
        best = {r["method"]: r for r in own if r["split"] == ("test" if tested else "held out")}
        if len(model.decoding.names) > 1:
            page.heading(name, 3)
        page.cards(_headlines(best["jaxnet"], rows, place))
        page.text(_verdict(best, rows))
        table = [
            {
                "Rows": f"{row['split']} ({row['rows']:,})",
                "Method": "this model" if row["method"] == "jaxnet" else row["method"],
                **{label: row[key] for key, label in _HEADINGS.items() if key in row},
            }
            for row in own
        ]
        page.table(table, marked=[own.index(best["jaxnet"])])
    page.text(
        ("Test rows come from a separate table. " if tested else "")
        + (
            f"Held-out scores come from {folds}-fold cross-validation: each row is predicted by "
            "networks that never saw it. "
            if folds > 1
            else "Held-out rows were set aside before training. "
        )
        + "The baselines are linear and quadratic response surfaces, scored on the same rows. "
        "Scores on training rows flatter every method."
    )


def _headlines(score: dict[str, Any], rows: HeldOut | None, place: int) -> dict[str, Any]:
    cards = {label: score[key] for key, label in _HEADINGS.items() if key in score}
    if "accuracy" in score:
        cards["Accuracy"] = f"{score['accuracy']:.1%}"
    if rows is not None and rows.low is not None and rows.high is not None and score["rows"]:
        inside = (rows.low <= rows.measured) & (rows.measured <= rows.high)
        cards["Inside the 90 % interval"] = f"{inside[:, place].sum() / score['rows']:.1%}"
    return cards


def _verdict(methods: dict[str, dict[str, Any]], rows: HeldOut | None) -> str:
    """The model against the better baseline, in a sentence that also says when it lost."""
    own = methods["jaxnet"]
    key, words = ("rmse", "error (RMSE)") if "rmse" in own else ("log_loss", "log loss")
    rival = min((m for m in methods if m != "jaxnet"), key=lambda method: methods[method][key])
    if not own["rows"] or not methods[rival][key] > 0:
        return ""
    gain = 1 - own[key] / methods[rival][key]
    how = f"{abs(gain):.0%} {'below' if gain > 0 else 'above'}" if abs(gain) >= 0.02 else "about"
    verdict = (
        f"On {own['rows']:,} rows that it did not train on, the model's {words} is {how} that of "
        f"the better baseline, the {rival} one ({shown(own[key])} against "
        f"{shown(methods[rival][key])})."
    )
    if own.get("r2", 1) < 0.05:
        verdict += " It predicts little better than the mean does, if at all."
    elif gain < 0.02:
        verdict += f" The {rival} model is simpler, and does at least as well."
    if key == "log_loss" and rows is not None:
        commonest = rows.measured.mean(axis=0).max()
        verdict += f" Always naming the commonest class would be right {commonest:.1%} of the time."
    return verdict


def _add_errors(page: Page, model: Model, rows: HeldOut, which: str) -> None:
    page.heading(f"Predictions of the {which} rows")
    if model.decoding.classes is not None:
        page.plots(
            {
                "Confusion matrix": _drawer(accuracy.confusion, model, rows=rows),
                "Calibration": _drawer(accuracy.calibration, model, rows=rows),
            },
            "In the matrix, right answers lie on the diagonal. In the calibration plot, honest "
            "probabilities follow the grey line; bars are 90 % intervals.",
        )
        return
    draws = {}
    for name in model.decoding.names[:_MOST_OUTPUTS]:
        draws[f"Predicted against measured {name}"] = _drawer(
            accuracy.predicted_against_measured, model, name, rows=rows
        )
        draws[f"Residuals of {name}"] = _drawer(accuracy.residuals, model, name, rows=rows)
    page.plots(
        draws,
        "Perfect predictions lie on the grey line. About one row in ten should be orange, outside "
        "its interval. A curve in the residuals is something that the model has missed."
        + _others_left_out(model.decoding.names),
    )


def _add_training(page: Page, model: Model) -> None:
    if not model.candidates or model.curves is None:
        return
    page.heading("Training")
    draws = {"Held-out loss of the sizes tried": _drawer(accuracy.sizes, model)}
    if model.curves.shape[1] > 1:  # growing and pruning keep no curves
        draws = {"Learning curves": _drawer(accuracy.learning_curves, model), **draws}
    loss = "the squared error of standardised targets"
    page.plots(
        draws,
        f"{len(model.runs):,} networks were trained, over seeds and folds. Blue sizes are in the "
        f"model, with the share shown. The loss is "
        f"{loss if model.decoding.classes is None else 'the log loss'}.",
    )


def _add_effects(page: Page, model: Model, x: Any) -> None:
    if not (inputs := effects.plottable(model)):
        return
    page.heading("What the inputs do")
    page.text("These plots show what the model has learnt, which need not be cause and effect.")
    names = output_names(model)[-len(model.decoding.scale) :]
    ranked = x is not None and len(inputs) <= _MOST_RANKED
    table = explain.importance(model, x) if ranked else None
    for name in names[:_MOST_OUTPUTS]:
        if len(names) > 1:
            page.heading(name, 3)
        if table is not None:
            own = table[table["output"] == table["output"].unique()[names.index(name)]]
            inputs = [each for each in own["input"] if each in inputs]
        numeric = [each for each in inputs if each in effects.plottable(model, continuous=True)]
        overview = {}
        if table is not None:
            overview[f"Importance for {name}"] = partial(effects.importance_bars, own)
        for pair in itertools.islice(
            itertools.combinations(numeric[:3], 2), 3 if len(names) == 1 else 1
        ):
            overview[f"{name} over {' and '.join(pair)}"] = _drawer(
                effects.contour, model, *pair, x, name
            )
        if overview:
            page.plots(overview, _overview_caption(table is not None, len(numeric) > 1, x))
        _add_curves(page, model, x, name, inputs[: _MOST_EFFECTS if len(names) < 3 else 3], ranked)
    if rest := _others_left_out(names):
        page.text(rest)


def _overview_caption(bars: bool, contour: bool, x: Any) -> str:
    caption = bars * (
        "A bar is the standard deviation of the prediction that is due to that input, and its "
        "whisker the spread between networks. Blue inputs mostly raise the prediction, orange "
        "ones lower it, and grey ones do both. "
    )
    if contour and x is not None:
        caption += "Dots on a map are training rows; far from them, the model is guessing."
    return caption


def _add_curves(
    page: Page, model: Model, x: Any, name: str, inputs: Sequence[str], ranked: bool
) -> None:
    curves = [effects.curve(model, each, x, name) for each in inputs]
    averaged = x is not None and model.decoding.classes is not None
    page.plots(
        {
            f"Effect of {each} on {name}": partial(effects.draw_curve, curve, beside=curves)
            for each, curve in zip(inputs, curves, strict=True)
        },
        f"The {'most important' if ranked else 'first'} inputs, one at a time, "
        + ("averaged over training rows." if averaged else "with the others at typical values.")
        + (" Bands are 90 % intervals." if model.uncertainty else "")
        + (" Marks along the foot show where the data lie." if x is not None else ""),
        "small",
    )


def add_data(page: Page, model: Model, notes: Sequence[str]) -> None:
    page.heading("The data")
    page.bullets([*notes, *model.about.get("notes", ())])
    rows = []
    for column in model.encoding.columns[:_MOST_INPUTS]:
        ends = [column.low, column.high]
        if column.note:
            extent = f"not used: {column.note}"
        elif column.kind == "category":
            extent = ", ".join(column.levels[:8]) + (", …" if len(column.levels) > 8 else "")
        elif not np.isfinite(ends).all():
            extent = "unknown"
        elif column.kind == "date":
            extent = " to ".join(str(np.datetime64(int(np.floor(end)), "D")) for end in ends)
        else:
            extent = " to ".join(map(shown, ends))
        rows.append({"Input": column.name, "Range in training": extent, "Gaps": column.gaps})
    page.table(rows)
    if (more := len(model.encoding.columns) - _MOST_INPUTS) > 0:
        page.text(f"And {more:,} more inputs.")


def add_recipe(page: Page, model: Model) -> None:
    page.heading("To reproduce it")
    if "settings" in model.about:
        settings = "".join(f", {name}={value}" for name, value in model.about["settings"].items())
        page.code(model.about.get("command", f"jaxnet.fit(x, y{settings})"))
    versions = model.about.get("versions") or {"jaxnet-lm": importlib.metadata.version("jaxnet-lm")}
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    page.text(f"Versions: {listed}. This report was written by Python {platform.python_version()}.")
    if digest := model.about.get("table", {}).get("sha256"):
        page.text(f"SHA-256 of the data file: {digest}")


def _others_left_out(names: Sequence[str]) -> str:
    return f" Only the first {_MOST_OUTPUTS} outputs are plotted." * (len(names) > _MOST_OUTPUTS)


def _drawer(plot: Any, *arguments: Any, **options: Any) -> Any:
    def draw(ax: Axes) -> None:
        plot(*arguments, **options, ax=ax)

    return draw
