"""`jaxnet fit`, `predict` and `optimise`, and the report, as a user meets them."""

import base64
import dataclasses
import html.parser
import io
import shlex
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxnet
from jaxnet.cli.main import main
from jaxnet.models.memory import Memory

AWKWARD = "<script>$a_{$ & 温度"
SMALL = ["--hidden", "3", "--folds", "2", "--seeds", "2", "--epochs", "40"]


def experiment(rows, seed):
    """Yield peaks at temp = 60, and is higher with the second catalyst."""
    rng = np.random.default_rng(seed)
    temp, other = rng.uniform(20, 100, rows).round(1), rng.uniform(0, 1, rows).round(4)
    catalyst = rng.choice(["+Pd", "Pt"], rows)
    crop = 50 - (temp - 60) ** 2 / 80 + 5 * (catalyst == "Pt") + 10 * other
    return pd.DataFrame(
        {
            "batch": np.arange(rows) // 8,
            "temp": temp,
            AWKWARD: other,
            "catalyst": catalyst,
            "yield": (crop + rng.normal(0, 0.5, rows)).round(3),
            "cost, net": (temp / 10 + rng.normal(0, 0.05, rows)).round(3),
            "grade": np.where(temp + rng.normal(0, 5, rows) > 60, "@hot", "cold$x$"),
        }
    )


TRAIN, TEST = experiment(96, 0), experiment(30, 1)
INPUTS, TARGETS = ["temp", AWKWARD, "catalyst"], ["yield", "cost, net"]


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two files as a spreadsheet might save them, and a model of two targets."""
    folder = tmp_path_factory.mktemp("commands")
    saved = TRAIN.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
    (folder / "train.csv").write_text("Trials\n\n" + saved, "utf-16")
    TEST.rename(columns=str.upper).iloc[:, ::-1].to_excel(folder / "test.xlsx", index=False)
    columns = ["--target", "yield", "--target", "cost, net", "--drop", "grade", "--group", "batch"]
    files = [folder / "train.csv", "--test", folder / "test.xlsx", "--out", folder / "fit"]
    assert run("fit", *files, *columns, *SMALL) == 0
    return folder


@pytest.fixture(scope="module")
def model(folder):
    settings = {"hidden": 3, "folds": 2, "seeds": 2, "epochs": 40}
    return jaxnet.fit(TRAIN[INPUTS], TRAIN[TARGETS], groups=TRAIN["batch"], **settings)


@pytest.fixture(scope="module")
def classified(folder):
    columns = ["--target", "grade", "--inputs", "2,3,4", "--test", folder / "test.xlsx"]
    assert run("fit", folder / "train.csv", *columns, *SMALL, "--out", folder / "grade") == 0
    return folder / "grade"


@pytest.fixture
def output(capsys):
    def output(*words):
        capsys.readouterr()
        assert run(*words) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    return output


def test_the_command_fits_the_model_that_the_clean_table_gives(folder, model):
    saved = jaxnet.load(folder / "fit" / "model.npz")
    np.testing.assert_array_equal(jaxnet.predict(saved, TEST), jaxnet.predict(model, TEST))
    assert len(pd.read_csv(folder / "fit" / "runs.csv")) == len(model.runs)


def test_predictions_have_the_files_row_numbers_and_keep_groups_together(folder):
    rows = pd.read_csv(folder / "fit" / "predictions.csv").query("split == 'held out'")
    assert rows["row"].tolist() == list(range(4, 100))
    np.testing.assert_allclose(rows["yield_measured"], TRAIN["yield"])
    assert rows.groupby(TRAIN["batch"])["fold"].nunique().max() == 1


def test_metrics_follow_from_the_predictions(folder):
    metrics = pd.read_csv(folder / "fit" / "metrics.csv", index_col=[0, 1, 2])
    assert metrics.index.is_unique and len(metrics) == 2 * 3 * 3
    for split, rows in pd.read_csv(folder / "fit" / "predictions.csv").groupby("split"):
        errors = rows["yield_measured"] - rows["yield_predicted"]
        r2 = 1 - (errors**2).mean() / rows["yield_measured"].var(ddof=0)
        expected = [len(rows), r2, (errors**2).mean() ** 0.5, errors.abs().mean()]
        np.testing.assert_allclose(metrics.loc["yield", split, "jaxnet"], expected)
    assert metrics.loc[("yield", "test", "quadratic"), "rmse"] < 0.8  # the truth is quadratic
    assert metrics.loc[("yield", "test", "linear"), "rmse"] > 3


def test_predict_keeps_the_order_and_flags_rows_out_of_range(folder, model, output, tmp_path):
    new = TEST.assign(temp=[500, *np.linspace(30, 90, 29)], row="x")
    new.to_csv(tmp_path / "new.csv", index=False)
    options = ["--level", 0.5, "--keep", "batch,row"]
    rows = output("predict", folder / "fit" / "model.npz", tmp_path / "new.csv", *options)
    assert rows["row"].tolist() == list(range(2, 32))
    assert rows[["batch", "row_"]].to_numpy().tolist() == new[["batch", "row"]].to_numpy().tolist()
    np.testing.assert_allclose(rows[TARGETS], jaxnet.predict(model, new))
    np.testing.assert_allclose(rows["yield_high"], jaxnet.interval(model, new, 0.5)[1][:, 0])
    assert rows["out_of_range"][0] and rows["out_of_range"].mean() < 0.2


@pytest.mark.parametrize("columns", [list(TEST), INPUTS])
def test_predict_matches_a_file_without_a_header(folder, model, output, tmp_path, columns):
    TEST[columns].to_csv(tmp_path / "new.csv", index=False, header=False)
    rows = output("predict", folder / "fit" / "model.npz", tmp_path / "new.csv")
    np.testing.assert_allclose(rows[TARGETS], jaxnet.predict(model, TEST))


def test_predict_remembers_the_code_for_a_gap(model, output, tmp_path):
    jaxnet.save(dataclasses.replace(model, about={"table": {"missing": ["-200"]}}), tmp_path / "m")
    TEST[:1].assign(temp=-200).to_csv(tmp_path / "new.csv", index=False)
    expected = jaxnet.predict(model, TEST[:1].assign(temp=np.nan))
    np.testing.assert_allclose(
        output("predict", tmp_path / "m", tmp_path / "new.csv")[TARGETS], expected
    )


def test_predict_refuses_percent_signs_that_training_lacked(folder, capsys, tmp_path):
    TEST.assign(temp=TEST["temp"].map("{}%".format)).to_csv(tmp_path / "new.csv", index=False)
    assert run("predict", folder / "fit" / "model.npz", tmp_path / "new.csv") == 1
    assert "the % in column 'temp'" in capsys.readouterr().err


def test_predict_finds_codes_that_lost_their_zeros(model, output, tmp_path):
    *others, catalyst = model.encoding.columns
    coded = (*others, catalyst._replace(levels=("007", "010")))
    encoding = dataclasses.replace(model.encoding, columns=coded)
    jaxnet.save(dataclasses.replace(model, encoding=encoding), tmp_path / "m")
    new = TEST.assign(catalyst=np.where(TEST["catalyst"] == "Pt", 10, 7))
    new.to_csv(tmp_path / "new.csv", index=False)
    rows = output("predict", tmp_path / "m", tmp_path / "new.csv")
    np.testing.assert_allclose(rows[TARGETS], jaxnet.predict(model, TEST))


def test_predict_with_unnamed_columns_and_no_intervals(model, output, tmp_path):
    unnamed = dataclasses.replace(model.encoding, named=False)
    bare = dataclasses.replace(model, encoding=unnamed, uncertainty=None, about={})
    jaxnet.save(bare, tmp_path / "m")
    TEST.set_axis([*"abcdefg"], axis=1).to_csv(tmp_path / "new.csv", index=False)
    assert run("predict", tmp_path / "m", tmp_path / "new.csv") == 1
    rows = output("predict", tmp_path / "m", tmp_path / "new.csv", "--inputs", "b,c,d")
    assert list(rows) == ["row", *TARGETS, "out_of_range"]
    np.testing.assert_allclose(rows[TARGETS], jaxnet.predict(model, TEST))


def test_classes_come_with_probabilities_and_stay_text(folder, classified, output):
    rows = output("predict", classified / "model.npz", folder / "test.xlsx")
    assert set(rows["grade"]) == {"'@hot", "cold$x$"}
    assert (rows["grade"].str.lstrip("'") == TEST["grade"]).mean() > 0.8
    np.testing.assert_allclose(rows["probability_@hot"] + rows["probability_cold$x$"], 1)
    tested = pd.read_csv(classified / "predictions.csv").query("split == 'test'")
    right = (tested["grade_measured"] == tested["grade_predicted"]).mean()
    assert pd.read_csv(classified / "metrics.csv")["accuracy"][0] == pytest.approx(right)


def test_optimise_finds_the_peak_and_obeys_limits(folder, output):
    words = ["optimise", folder / "fit" / "model.npz", "--maximise", "yield"]
    best = output(*words).iloc[0]
    assert best["temp"] == pytest.approx(60, abs=6) and best["catalyst"] == "Pt"
    assert best["yield_low"] < best["yield"] < best["yield_high"]
    held = output(*words, "--limit", "cost, net=:4", "--fix", f"{AWKWARD}=0.5").iloc[0]
    assert held["temp"] == pytest.approx(40, abs=2) and held[AWKWARD] == 0.5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit train.csv --target yeild --out new", "did you mean 'yield'?"),
        ("fit absent.csv --target yield --out new", "absent.csv"),
        ("fit train.csv --target yield --out fit", "earlier result"),
        ("fit train.csv --target yield --out train.csv", "train.csv"),
        ("fit fit/runs.csv --target loss --out fit --force", "would replace"),
        ("fit train.csv --target yield --drop yield --out new", "is the target"),
        ("fit train.csv --target yield --hidden big --out new", "--hidden takes"),
        ("fit train.csv --target yield --bounds 9:1 --out new", "--bounds takes"),
        ("fit train.csv --target yield --split most --out new", "--split takes"),
        ("fit train.csv --target yield --weights catalyst --out new", "catalyst"),
        ("fit train.csv --target yield --test fit/runs.csv --out new", "no column 'batch'"),
        ("fit train.csv --target yield --trainer newton --out fit --force", "newton"),
        ("fit train.csv --target yield --test train.csv --out new", "is no test"),
        ("predict fit/model.npz fit/runs.csv", "no column 'temp'"),
        ("predict train.csv train.csv", "train.csv"),
        ("optimise fit/model.npz --maximise yeild", "did you mean 'yield'?"),
        ("optimise fit/model.npz --maximise yield --fix temp", "NAME=VALUE"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(folder, capsys, monkeypatch, line, message):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    monkeypatch.chdir(folder)
    before = files()
    capsys.readouterr()
    assert run(*line.split()) == 1
    said = capsys.readouterr()
    assert said.out == "" and message in said.err.splitlines()[-1]
    assert files() == before


def test_a_series_model_is_sent_to_forecast(model, capsys, monkeypatch):
    series = dataclasses.replace(model, memory=Memory((0,), (1,), 2, 10.0, np.ones((1, 2))))
    monkeypatch.setattr("jaxnet.load", lambda path: series)
    assert run("predict", "series.npz", "new.csv") == 1
    assert "jaxnet forecast" in capsys.readouterr().err


class Parsed(html.parser.HTMLParser):
    """A page's tags, its text, its command, and the text in each of its plots."""

    def __init__(self, page):
        super().__init__()
        self.tags, self.texts, self.plots = [], [], {}
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "img":
            attributes = dict(attributes)
            image = base64.b64decode(attributes["src"].removeprefix("data:image/svg+xml;base64,"))
            self.plots[attributes["alt"]] = " ".join(ElementTree.fromstring(image).itertext())

    def handle_data(self, text):
        self.texts.append(text)


def test_the_report_has_every_part_and_keeps_names_as_text(folder, classified):
    page = Parsed((folder / "fit" / "report.html").read_text("utf-8"))
    assert not {"script", "link", "a"} & set(page.tags) and AWKWARD in page.texts
    assert AWKWARD in page.plots[f"Effect of {AWKWARD} on yield"]
    for plot in ("Predicted against", "Residuals", "Learning", "Held-out loss", "Importance"):
        assert any(name.startswith(plot) for name in page.plots)
    assert f"yield over temp and {AWKWARD}" in page.plots
    rmse = pd.read_csv(folder / "fit" / "metrics.csv")["rmse"][0]
    assert page.texts[page.texts.index("RMSE") + 1] == f"{rmse:.4g}"
    page = Parsed((classified / "report.html").read_text("utf-8"))
    assert "cold$x$" in page.plots["Confusion matrix"] and "Calibration" in page.plots


def test_the_command_in_the_report_gives_the_same_files_again(classified):
    before = {path.name: path.read_bytes() for path in classified.iterdir()}
    texts = Parsed(before["report.html"].decode()).texts
    (command,) = (text for text in texts if text.startswith("jaxnet fit "))
    assert run(*shlex.split(command)[1:], "--force") == 0
    for name in ("predictions.csv", "metrics.csv", "runs.csv", "report.html"):
        assert (classified / name).read_bytes() == before[name]


def test_plots_draw_the_models_numbers_on_the_axes_given(model):
    def drawn(plot, *arguments):
        ax = Figure().add_subplot()
        assert plot(model, *arguments, ax=ax) is ax
        return ax

    dots = np.vstack([line.get_xydata() for line in drawn(jaxnet.report.residuals).lines[:2]])
    errors = TRAIN["yield"] - model.held_out.predicted[:, 0]
    np.testing.assert_allclose(np.sort(dots[:, 1]), np.sort(errors))
    temp, cost = drawn(jaxnet.report.effect, "temp", None, "cost, net").lines[0].get_data()
    np.testing.assert_allclose(cost, temp / 10, atol=0.4)
    bars = drawn(jaxnet.report.importance, TRAIN, "yield")
    assert bars.get_yticklabels()[0].get_text() == "temp"
    with pytest.raises(ValueError, match="predicts numbers"):
        jaxnet.report.confusion(model)


def test_the_confusion_matrix_and_calibration_count_the_rows(model, classified):
    classifier = jaxnet.load(classified / "model.npz")
    true, given = np.array([0, 0, 0, 1, 1]), np.array([0.1, 0.1, 0.9, 0.9, 0.9])
    rows = model.held_out._replace(
        measured=np.eye(2)[true], predicted=np.column_stack([1 - given, given])
    )
    ax = jaxnet.report.confusion(classifier, rows=rows, ax=Figure().add_subplot())
    assert [text.get_text() for text in ax.texts] == ["2", "1", "0", "2"]
    ax = jaxnet.report.calibration(classifier, rows=rows, ax=Figure().add_subplot())
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.1, 0], [0.9, 2 / 3]])


def test_a_loaded_model_gets_a_report_without_its_rows(classified, tmp_path):
    jaxnet.report.model_report(jaxnet.load(classified / "model.npz")).save(tmp_path / "r.html")
    page = Parsed((tmp_path / "r.html").read_text("utf-8"))
    assert "Accuracy" in page.texts and "Confusion matrix" not in page.plots
