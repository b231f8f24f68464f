"""The report on a model of a table."""

import collections
import importlib.metadata
import itertools
import platform
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxnet.models import explain, predict
from jaxnet.models.model import HeldOut, Model
from jaxnet.models.notes import OUTLIERS
from jaxnet.report import accuracy, effects
from jaxnet.report.drawing import output_names
from jaxnet.report.page import Page, listed, shown

_MOST_OUTPUTS = 4  # that get plots; with more, the scores share one table
_MOST_EFFECTS = 6
_MOST_INPUTS = 60  # in the table of inputs
_MOST_RANKED = 500  # inputs; ranking takes time that grows as their square
_TIE = 0.02  # errors that differ by less than this share count as equal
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
    networks = sum(len(members.shares) for members in model.committee)
    page = Page(
        f"A model of {listed(names)}",
        f"{'One neural network' if networks == 1 else f'A committee of {networks} neural networks'}"
        f" that predicts from {len(used):,} input{'s' * (len(used) != 1)}",
    )
    rows = test or model.held_out
    _add_scores(page, model, test)
    if rows is not None:
        _add_errors(page, model, rows, tested=test is not None)
    _add_training(page, model)
    _add_effects(page, model, x)
    add_data(page, model, notes)
    add_recipe(page, model)
    return page


def _add_scores(page: Page, model: Model, test: HeldOut | None) -> None:
    page.heading("How good it is on rows it did not train on")
    if all(row["split"] == "training" for row in model.scores):
        page.text("Unknown: this model was not scored on held-out rows, as jaxnet.fit does.")
        return
    tested = any(row["split"] == "test" for row in model.scores)
    folds, split = model.about.get("folds", 1), "test" if tested else "held out"
    scores, overview = collections.defaultdict(list), []
    for row in model.scores:
        scores[row["output"]].append(row)
    for place, (name, own) in enumerate(scores.items()):
        methods = {row["method"]: row for row in own if row["split"] == split}
        headlines = _headlines(methods["jaxnet"], test, place)
        if len(scores) > _MOST_OUTPUTS:
            rival = methods[_better_baseline(methods, "rmse")]
            against = {"Better baseline": rival["method"], "Its RMSE": rival["rmse"]}
            overview.append({"Output": name, "Rows": rival["rows"]} | headlines | against)
            continue
        if len(scores) > 1:
            page.heading(name, 3)
        page.cards(headlines)
        page.text(_verdict(methods, test or model.held_out))
        page.table(map(_score_row, own), marked=[own.index(methods["jaxnet"])])
    if overview:
        wins = sum(row["RMSE"] < (1 - _TIE) * row["Its RMSE"] for row in overview)
        page.text(f"The model beats both baselines on {wins:,} of its {len(overview):,} outputs.")
        page.table(overview)
    for note in model.about.get("notes", ()):
        if note.startswith(OUTLIERS):
            page.text(note)
    page.text(
        ("Test rows come from a separate table. " if tested else "")
        + (
            f"Held-out scores come from {folds}-fold cross-validation: each row is predicted by "
            "networks that never saw it. "
            if folds > 1
            else "Held-out rows were set aside before training. "
        )
        + "The baselines are linear and quadratic response surfaces, scored on the same rows."
        + (" Scores on training rows flatter every method." if not overview else "")
    )


def _figures(score: dict[str, Any]) -> dict[str, Any]:
    return {label: score[key] for key, label in _HEADINGS.items() if key in score}


def _score_row(score: dict[str, Any]) -> dict[str, Any]:
    method = "this model" if score["method"] == "jaxnet" else score["method"]
    return {"Rows": f"{score['split']} ({score['rows']:,})", "Method": method} | _figures(score)


def _headlines(score: dict[str, Any], test: HeldOut | None, place: int) -> dict[str, Any]:
    cards = _figures(score)
    if "accuracy" in score:
        cards["Accuracy"] = f"{score['accuracy']:.1%}"
    # The held-out rows set the intervals' width, so only test rows can put it to the test.
    if test is not None and test.low is not None and test.high is not None and score["rows"]:
        inside = (test.low <= test.measured) & (test.measured <= test.high)
        cards["Inside the 90 % interval"] = f"{inside[:, place].sum() / score['rows']:.1%}"
    return cards


def _better_baseline(methods: dict[str, dict[str, Any]], key: str) -> str:
    return min((name for name in methods if name != "jaxnet"), key=lambda name: methods[name][key])


def _verdict(methods: dict[str, dict[str, Any]], rows: HeldOut | None) -> str:
    """The model against the better baseline, in a sentence that also says when it lost."""
    own = methods["jaxnet"]
    key, words = ("rmse", "error (RMSE)") if "rmse" in own else ("log_loss", "log loss")
    rival = _better_baseline(methods, key)
    if not own["rows"] or not methods[rival][key] > 0:
        return ""
    gain = 1 - own[key] / methods[rival][key]
    how = f"{abs(gain):.0%} {'below' if gain > 0 else 'above'}" if abs(gain) >= _TIE else "about"
    verdict = (
        f"On {own['rows']:,} rows that it did not train on, the model's {words} is {how} that of "
        f"the better baseline, the {rival} one ({shown(own[key])} against "
        f"{shown(methods[rival][key])})."
    )
    if own.get("r2", 1) < 0.05:
        verdict += " It predicts little better than the mean does, if at all."
    elif gain < _TIE:
        verdict += f" The {rival} model is simpler, and does at least as well."
    if key == "log_loss" and rows is not None:
        commonest = rows.measured.mean(axis=0).max()
        verdict += f" Always naming the commonest class would be right {commonest:.1%} of the time."
    return verdict


def _add_errors(page: Page, model: Model, rows: HeldOut, *, tested: bool) -> None:
    page.heading(f"Predictions of the {'test' if tested else 'held-out'} rows")
    if model.decoding.classes is not None:
        matrix = {"Confusion matrix": partial(accuracy.confusion, model, rows=rows)}
        calibration = {"Calibration": partial(accuracy.calibration, model, rows=rows)}
        counts = "Right answers lie on the diagonal. A darker cell holds more of its true class. "
        honesty = "Honest probabilities follow the grey line; bars are 90 % intervals."
        if len(model.decoding.classes) <= accuracy.FEW_CLASSES:
            page.plots({**matrix, **calibration}, counts + honesty)
        else:
            page.plots(matrix, counts, "large")
            page.plots(calibration, honesty)
        return
    draws = {}
    for name in model.decoding.names[:_MOST_OUTPUTS]:
        draws[f"Predicted against measured {name}"] = partial(
            accuracy.predicted_against_measured, model, name, rows=rows
        )
        draws[f"Residuals of {name}"] = partial(accuracy.residuals, model, name, rows=rows)
    page.plots(
        draws,
        "Perfect predictions lie on the grey line, and orange rows outside their interval. "
        + ("About one in ten should. " if tested else "These rows set the intervals' width. ")
        + "A curve in the residuals is something that the model has missed."
        + _others_left_out(model.decoding.names, "outputs"),
    )


def _add_training(page: Page, model: Model) -> None:
    if not model.candidates or model.curves is None:
        return
    page.heading("Training")
    draws = {"Held-out loss of the sizes tried": partial(accuracy.sizes, model)}
    if model.curves.shape[1] > 1:  # growing and pruning keep no curves
        draws = {"Learning curves": partial(accuracy.learning_curves, model), **draws}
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
    continuous = set(effects.plottable(model, continuous=True))
    for name in names[:_MOST_OUTPUTS]:
        if len(names) > 1:
            page.heading(name, 3)
        overview = {}
        if table is not None:
            own = table[table["output"] == table["output"].unique()[names.index(name)]]
            inputs = [each for each in own["input"] if each in inputs]
            overview[f"Importance for {name}"] = partial(effects.importance_bars, own)
        numeric = [each for each in inputs if each in continuous]
        for pair in itertools.islice(
            itertools.combinations(numeric[:3], 2), 3 if len(names) == 1 else 1
        ):
            overview[f"{name} over {' and '.join(pair)}"] = partial(
                effects.contour, model, *pair, x, name
            )
        if overview:
            page.plots(overview, _overview_caption(table is not None, len(numeric) > 1, x))
        _add_curves(page, model, x, name, inputs[: _MOST_EFFECTS if len(names) < 3 else 3], ranked)
    if rest := _others_left_out(names, "outputs" if model.decoding.classes is None else "classes"):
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
    curves = effects.curves(model, inputs, x, name)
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
    page.bullets([*notes, *(n for n in model.about.get("notes", ()) if not n.startswith(OUTLIERS))])
    rows = []
    for column in model.encoding.columns[:_MOST_INPUTS]:
        ends = [column.low, column.high]
        if column.note:
            extent = f"not used: {column.note}"
        elif column.kind == "category":
            extent = listed(column.levels, 8)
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
    each = ", ".join(f"{name} {version}" for name, version in versions.items())
    page.text(f"Versions: {each}. This report was written by Python {platform.python_version()}.")
    if digest := model.about.get("table", {}).get("sha256"):
        page.text(f"SHA-256 of the data file: {digest}")


def _others_left_out(names: Sequence[str], what: str) -> str:
    return f" Only the first {_MOST_OUTPUTS} {what} are plotted." * (len(names) > _MOST_OUTPUTS)
