"""The reports' figures and labels, and both reports in a browser."""

import dataclasses
import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxnet
from jaxnet import report
from jaxnet.models import scores
from jaxnet.models.columns import from_code
from jaxnet.models.model import HeldOut
from jaxnet.report import drawing, effects

STORED = Path(__file__).parent / "stored"


def stored(kind):
    return jaxnet.load(STORED / "models" / f"{kind}.npz")


def new_axes():
    return Figure().add_subplot()


def with_errors(outputs, errors):
    """A model that misses each of ten rows by errors["jaxnet"], and its held-out rows."""
    names = [f"output {n}" for n in range(outputs)]
    model = jaxnet.as_model(jaxnet.structure.from_weights([(np.ones((outputs, 1)), [0] * outputs)]))
    truth = np.tile(10.0 * np.arange(10)[:, None], outputs)
    table = [
        row
        for method, error in errors.items()
        for row in scores.rows_for(names, "held out", method, truth, truth + error, False)
    ]
    said = truth + errors["jaxnet"]
    low = np.where(truth < 30, said, truth)  # so that seven rows in ten are inside
    rows = HeldOut(np.arange(10), np.zeros(10), truth, said, {}, low, said + 1)
    decoding = model.decoding._replace(names=tuple(names))
    return dataclasses.replace(model, decoding=decoding, scores=tuple(table)), rows


@pytest.mark.parametrize(
    ("error", "verdict"), [(3, "is 25% below that"), (4.01, "is about that"), (6, "is 50% above")]
)
def test_the_verdict_is_against_the_better_baseline(error, verdict):
    model, _ = with_errors(1, {"jaxnet": error, "linear": 9, "quadratic": 4})
    page = report.model_report(model).html()
    assert verdict in page
    assert ("The quadratic model is simpler" in page) == (error > 4)


def test_only_test_rows_vouch_for_the_intervals():
    model, rows = with_errors(1, {"jaxnet": 1, "linear": 2})
    assert "Inside the" not in report.model_report(dataclasses.replace(model, held_out=rows)).html()
    assert "interval</dt><dd>70.0%" in report.model_report(model, test=rows).html()


def test_many_outputs_share_one_table():
    model, _ = with_errors(6, {"jaxnet": np.arange(1, 7), "linear": 4.5, "quadratic": 5})
    page = report.model_report(model).html()
    assert "beats both baselines on 4 of its 6 outputs" in page
    (last,) = re.findall(r"<tr><td>output 5.*?</tr>", page)
    assert re.findall(r">([^<]+)<", last)[3:] == ["6", "6", "linear", "4.5"]


def test_a_classifiers_learning_curve_is_its_log_loss():
    model = stored("classifier")
    untrained = np.full_like(model.curves, np.log(3) / 3)  # as training counts an even guess
    ax = report.learning_curves(dataclasses.replace(model, curves=untrained), ax=new_axes())
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 1], np.log(3), rtol=1e-6)


def test_calibration_bars_are_wilsons_intervals():
    true, given = np.eye(2)[[1] * 7 + [0] * 3], np.tile([0.3, 0.7], (10, 1))
    rows = HeldOut(np.arange(10), np.zeros(10), true, given, {})
    (bar,) = report.calibration(stored("classifier"), rows=rows, ax=new_axes()).collections
    expected = stats.binomtest(7, 10).proportion_ci(0.9, "wilson")
    np.testing.assert_allclose(bar.get_segments()[0][:, 1], expected, rtol=1e-3)


def test_curves_made_together_are_the_models_predictions_and_intervals():
    model = stored("regression")
    names, described = effects.plottable(model), model.encoding.columns
    for name, curve in zip(names, effects.curves(model, names, None, None), strict=True):
        x = {c.name: [from_code(c, c.typical)] * len(curve.steps) for c in described}
        x[name] = [from_code(curve.column, step) for step in curve.steps]
        np.testing.assert_allclose(curve.values, jaxnet.predict(model, x).ravel(), atol=1e-4)
        np.testing.assert_allclose(
            curve.band, np.reshape(jaxnet.interval(model, x), (2, -1)), atol=1e-4
        )


@pytest.mark.parametrize("lines", [1, 2])
@pytest.mark.parametrize("place", [0, 9, 30, 60, 85])
def test_long_names_fit_and_stay_apart_wherever_they_differ(place, lines):
    stem = "Reactor 2 / inlet manifold temperature, by_the_sensor_with_no_spaces_in_its_name (°C)"
    names = [stem[:place] + mark + stem[place:] for mark in ("7", "8", "71")]
    labels = drawing.plain_names([*names, "short"], 14, lines)
    assert len(set(labels)) == 4 and labels[-1] == "short"
    assert all(re.fullmatch(r".{5,14}|.{1,14}\n.{1,14}", label) for label in labels)
    assert max(label.count("\n") for label in labels) < lines


@pytest.mark.parametrize("ends", [(-3e-7, 9e-7), (1e6, 1e6 + 1), (0, 4e12), (-0.3, 0.7)])
def test_a_tick_reads_as_its_whole_value(ends):
    ax = new_axes()
    drawing.few_ticks(ax.xaxis)
    ax.set_xlim(ends)
    read = [float(label.get_text().replace("−", "-")) for label in ax.get_xticklabels()]
    np.testing.assert_allclose(read, ax.get_xticks(), rtol=1e-11)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_both_reports_fit_a_phone_and_a_desktop_in_chromium(tmp_path):
    results = jaxnet.sweeps.read(STORED / "sweep")
    results.record["data"]["targets"] = ["<b>no_spaces" * 9]
    pages = [
        report.model_report(stored("regression"), notes=["no_spaces" * 20]),
        report.sweep_report(results, "jaxnet sweep " + "long/" * 40),
    ]
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(page.html())}"></iframe>'
        for page in pages
        for width in (360, 1280)
    )
    script = """onload = () => document.body.textContent = JSON.stringify(
        [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            drawn: [...page.images].map(image => image.naturalWidth > 0 && image.width > 250),
        })))"""
    harness = tmp_path / "harness.html"
    harness.write_text(f'<meta charset="utf-8"><script>{script}</script>{frames}', "utf-8")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = ["chromium", *options, f"--user-data-dir={tmp_path / 'profile'}", harness.as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    seen = json.loads(shown.partition("<body>")[2].partition("</body>")[0])
    assert [frame["overflow"] for frame in seen] == [0] * 4
    assert [frame["drawn"] for frame in seen] == [[True] * 7] * 2 + [[True] * 5] * 2
