"""`jaxnet fit-narx` and `forecast`, and the series report, as a user meets them."""

import io

import numpy as np
import pandas as pd
import pytest

import jaxnet
from jaxnet.cli.main import main
from jaxnet.models import timing
from jaxnet.problems import plants
from jaxnet.report.series import series_report

SMALL = ["--input-lags", "2", "--feedback-lags", "1-2", "--hidden", "4", "--seeds", "1"]
OUTPUT = "<b>$y_{$"


def log(rows, seed):
    u, y, _ = plants.duffing(rows, seed)
    return pd.DataFrame({"clock": 0.5 * np.arange(rows), "force": u, OUTPUT: y})


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    log(1000, 2).drop(index=300).sample(frac=1, random_state=0).to_csv(
        folder / "log.csv", index=False
    )
    assert not main(
        ["fit-narx", str(folder / "log.csv"), "--target", OUTPUT, "--out", str(folder), *SMALL]
    )
    return folder


@pytest.fixture
def forecast(fitted, tmp_path, capsys):
    def run(table, *options, model=fitted / "model.npz"):
        table.to_csv(tmp_path / "new.csv", index=False)
        capsys.readouterr()
        status = main(["forecast", str(model), str(tmp_path / "new.csv"), *options])
        out, err = capsys.readouterr()
        return None if status else pd.read_csv(io.StringIO(out)), err

    return run


def test_a_shuffled_log_is_sorted_and_its_uneven_step_named(fitted):
    model, page = jaxnet.load(fitted / "model.npz"), (fitted / "report.html").read_text("utf-8")
    assert model.encoding.names == ["force"] and model.scores[0]["rmse"] < 0.04
    assert "Uneven steps in clock: 2 steps after row" in page and "<b>" not in page
    assert page.index("held-out free run") < page.index("held-out one step")
    rows, data = pd.read_csv(fitted / "predictions.csv"), pd.read_csv(fitted / "log.csv")
    np.testing.assert_allclose(rows[f"{OUTPUT}_measured"], data[OUTPUT][rows["row"] - 2])
    assert "Free-run RMSE" in series_report(model).html()


def test_a_long_hole_in_the_times_ends_a_record(tmp_path):
    log(100, 2).drop(index=range(40, 45)).to_csv(tmp_path / "log.csv", index=False)
    options = ["--target", OUTPUT, "--out", str(tmp_path), *SMALL[:4], "--hidden", "0"]
    assert not main(["fit-narx", str(tmp_path / "log.csv"), *options])
    rows = pd.read_csv(tmp_path / "predictions.csv")["row"] - 2
    assert rows.tolist() == [*range(2, 40), *range(42, 95)]  # each record's first two are lags


def test_forecast_equals_the_library_and_prints_its_error(fitted, forecast):
    new = log(200, 3)
    table, err = forecast(new[::-1])
    run = jaxnet.forecast(jaxnet.load(fitted / "model.npz"), new["force"], new[OUTPUT][:50])
    np.testing.assert_allclose(table[OUTPUT], run)
    assert table["row"].tolist() == list(range(201, 1, -1))
    assert f"{np.sqrt(np.mean((run - new[OUTPUT])[50:] ** 2)):.4g}" in err


def test_empty_outputs_are_filled_in_and_records_run_apart(forecast):
    one = log(80, 3)
    one.loc[60:, OUTPUT] = np.nan
    table, _ = forecast(pd.concat([one.assign(run="a"), one.assign(run="b")]), "--record", "run")
    first, second = (part[OUTPUT].to_numpy() for _, part in table.groupby("run"))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, log(80, 3)[OUTPUT], atol=0.15)
    np.testing.assert_allclose(first[:60], one[OUTPUT][:60])


def test_inputs_alone_can_be_simulated(forecast):
    new = log(200, 3)
    table, _ = forecast(new.drop(columns=OUTPUT))
    assert np.std((table[OUTPUT] - new[OUTPUT])[50:]) < 0.04


def test_one_row_carries_on_by_the_step_of_training_and_strange_inputs_are_counted(forecast):
    table, err = forecast(log(1, 3).assign(force=1.1), "--ahead", "2")
    assert table["clock"].tolist() == [0, 0.5, 1]
    assert "outside its training range: 1" in err


def test_a_monthly_series_carries_on_by_months(forecast, tmp_path):
    months = pd.date_range("2010-01-01", periods=126, freq="MS")
    sales = pd.DataFrame({"month": months, "sales": 10 + np.sin(np.arange(126) * np.pi / 6)})
    sales[:120].to_csv(tmp_path / "sales.csv", index=False)
    options = ["--target", "sales", "--feedback-lags", "2", "--hidden", "0", "--out", str(tmp_path)]
    assert not main(["fit-narx", str(tmp_path / "sales.csv"), *options])
    table, _ = forecast(sales[:120], "--ahead", "6", model=tmp_path / "model.npz")
    assert pd.to_datetime(table["month"]).tolist() == months.tolist()
    np.testing.assert_allclose(table["sales"], sales["sales"], atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(clock=t["clock"] * 4), "trained on steps of 0.5"),
        (lambda t: t.assign(clock=t["clock"] // 1), "rows 2 and 3 have the same 'clock'"),
        (lambda t: t.assign(force=t["force"].mask(t.index == 5)), "no value in row 7"),
        (lambda t: t.rename(columns={OUTPUT: "position"}), "--target"),
    ],
)
def test_a_table_that_does_not_suit_is_refused(forecast, change, message):
    table, err = forecast(change(log(60, 3)))
    assert table is None and message in err


def test_times_that_are_all_over_the_place_are_refused():
    with pytest.raises(ValueError, match="too uneven"):
        timing.timeline(pd.Series(np.random.default_rng(0).random(50), name="t"))


def test_a_measurement_is_not_taken_for_a_clock():
    assert not timing.is_time("T", log(100, 0)[OUTPUT])
    assert timing.is_time("T", log(100, 0)["clock"])


def test_a_date_and_a_time_of_day_make_one_clock(forecast):
    new, times = (
        log(60, 3).drop(columns="clock"),
        pd.date_range("2024-01-01", periods=60, freq="12h"),
    )
    new = new.assign(day=times.strftime("%Y-%m-%d"), hour=times.strftime("%H:%M"))
    table, _ = forecast(new[::-1], "--time", "day,hour")
    assert pd.to_datetime(table["day"]).tolist() == times.tolist()
