"""What a sweep computes: its rows, its split and its statistics."""

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import stats

import jaxnet
from jaxnet import study, sweeps
from jaxnet.sweeps import summary
from jaxnet.sweeps.data import Data
from jaxnet.sweeps.grid import Key
from jaxnet.sweeps.settings import Settings

_rng = np.random.default_rng(0)
X = pd.DataFrame({"a": _rng.normal(size=60), "b": 100 + 20 * _rng.normal(size=60)})
Y = (50 + 10 * np.sin(X.a) + X.b / 20 + _rng.normal(size=60)).rename("strength")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    grid = {"hidden": 2, "trainers": ["lm", "gdx"], "settings": {"rate": [0.01, 0.1]}}
    jaxnet.sweep(X, Y, **grid, seeds=20, curves=True, out=out)
    return out


def split_of(folder):
    return pd.read_csv(folder / "split.csv")["split"].to_numpy()


def data_of(x=X, y=Y, groups=None, test=None, **chosen):
    settings = Settings(None, None, 0, False, True, 5, None, 6, False)._replace(**chosen)
    return Data.of(x, y, groups, test, settings.checked(test is not None))


def test_runs_csv_is_tidy_and_keeps_every_bit(folder):
    runs = pd.read_csv(folder / "runs.csv", engine="pyarrow")
    errors = ["train_mse", "validation_mse", "test_mse"]
    assert list(runs) == [
        *["hidden", "trainer", "seed", "rate"],
        *[*errors, "epochs", "best_epoch", "stop"],
    ]
    assert runs.groupby("trainer").size().to_dict() == {"gdx": 40, "lm": 20}
    pd.testing.assert_frame_equal(runs, sweeps.read(folder).runs, check_exact=True)


def test_rows_match_train_on_rows_scaled_by_hand(folder):
    split, table = split_of(folder), np.column_stack([X, Y])
    training = table[split == "train"]
    z = (table - training.mean(axis=0)) / training.std(axis=0)
    part = {name: (z[split == name, :2], z[split == name, 2]) for name in set(split)}
    net = jaxnet.Network((2, 2, 1))
    ensemble = jaxnet.train(
        net, *part["train"], seeds=20, epochs=500, validation=part["validation"]
    )
    runs = sweeps.read(folder).runs.query("trainer == 'lm'")
    for name, (x, y) in part.items():
        errors = (jaxnet.simulate(ensemble, x)[..., 0] - y) * training[:, 2].std()
        np.testing.assert_allclose(runs[f"{name}_mse"], np.mean(errors**2, axis=1), rtol=1e-4)


def test_a_row_is_the_same_alone(folder):
    row = sweeps.read(folder).runs.iloc[33]
    alone = jaxnet.sweep(X, Y, hidden=2, trainers="gdx", settings={"rate": 0.1}, seeds=[13])
    assert alone.iloc[0].to_dict() == row.to_dict()

    again, tested = sweeps.retrain(folder, row, X, Y), split_of(folder) == "test"
    assert again.row == row[list(again.row)].to_dict()
    errors = jaxnet.predict(again.model, X[tested]) - Y[tested]
    assert np.mean(errors**2) == pytest.approx(row["test_mse"])
    with pytest.raises(ValueError, match="other data"):
        sweeps.retrain(folder, row, X, Y + 1)
    with pytest.raises(ValueError, match="has no 7 with lm"):
        sweeps.retrain(folder, {"hidden": 7, "trainer": "lm", "seed": 0}, X, Y)


def test_curves_pass_through_each_runs_errors(folder):
    results, keys = sweeps.read(folder), ["hidden", "trainer", "seed", "rate"]
    assert len(results.curves) == np.sum(results.runs["epochs"] + 1)
    best = results.runs.merge(results.curves, on=keys).query("epoch == best_epoch")
    assert len(best) == 60
    np.testing.assert_array_equal(best["validation_mse_x"], best["validation_mse_y"])


def test_summary_and_differences_match_scipy(folder):
    results = sweeps.read(folder)
    gdx, lm = (results.runs.query(q)["test_mse"] for q in ("rate == 0.1", "trainer == 'lm'"))
    row = results.summary.query("trainer == 'lm' and measure == 'test_mse'").iloc[0]
    assert (row["runs"], row["failed"]) == (20, 0)
    mean, median = stats.ttest_1samp(lm, 0), stats.quantile_test(lm)
    assert (row["mean_low"], row["mean_high"]) == pytest.approx(mean.confidence_interval())
    assert (row["median_low"], row["median_high"]) == tuple(median.confidence_interval())

    gap = results.differences.query("rate == 0.1 and versus == 'lm'").iloc[-1]
    paired = stats.ttest_rel(gdx, lm).confidence_interval()
    assert (gap["mean_low"], gap["mean_high"]) == pytest.approx(paired)
    assert gap["wins"] == np.sum(gdx.to_numpy() < lm.to_numpy())


def test_the_best_cell_is_chosen_on_validation_rows_and_has_trained():
    def cell(validation, test, best_epoch=1):
        columns = {"validation_mse": validation, "test_mse": test, "best_epoch": best_epoch}
        return {name: np.array([v]) for name, v in (columns | {"epochs": 2, "stop": ""}).items()}

    cells = {Key("2", "lm"): cell(2, 1), Key("3", "lm"): cell(1, 2), Key("4", "lm"): cell(0, 0, 0)}
    ranked = summary.ranked(cells, ["validation_mse", "test_mse"])
    assert [key.hidden for key in ranked] == ["3", "2", "4"]


def test_each_trainer_has_its_own_patience(folder):
    runs = sweeps.read(folder).runs.query("stop == 'validation loss stopped falling'")
    waited = (runs["epochs"] - runs["best_epoch"]).groupby(runs["trainer"]).min()
    assert waited.to_dict() == {"gdx": 50, "lm": 6}
    (never,) = jaxnet.sweep(X, Y, hidden=2, trainers="br", seeds=1, patience=1).itertuples()
    assert never.best_epoch == never.epochs and "validation" not in never.stop


def test_the_goal_is_in_the_units_of_the_results(folder):
    curve = sweeps.read(folder).curves.query("trainer == 'lm' and seed == 0")["train_mse"]
    (run,) = jaxnet.sweep(X, Y, hidden=2, seeds=1, goal=1.001 * curve.iloc[2]).itertuples()
    assert (run.stop, run.epochs) == ("goal met", 2)


def test_failed_runs_are_counted_and_left_out_of_the_means(tmp_path):
    trainers = {"good": "lm", "wild": optax.sgd(1e200)}
    runs = jaxnet.sweep(X, Y, hidden=2, trainers=trainers, seeds=3, out=tmp_path)
    assert set(runs.query("trainer == 'wild'")["stop"]) == {"diverged"}
    results = sweeps.read(tmp_path)
    table = results.summary.query("measure == 'test_mse'")
    assert table["failed"].tolist() == [0, 3]
    assert table["mean"].isna().tolist() == [False, True]
    assert set(results.differences["pairs"]) == {0}


def test_the_papers_task_gives_the_studys_own_runs():
    runs = jaxnet.sweep(**sweeps.paper(), hidden=12, seeds=3)
    np.testing.assert_array_equal(runs["train_mse"], study.train_as_published("lm", 3).mse)
    assert runs["test_mse"].isna().all()


def test_own_model_gets_the_rows_as_given(tmp_path):
    line = jaxnet.Custom(lambda key: jnp.zeros(2), lambda p, x, y: p[0] * x + p[1] - y)
    x, y = X["b"].to_numpy(), Y.to_numpy()
    runs = jaxnet.sweep(x, y, models={"line": line}, split=(0.8, 0, 0.2), seeds=1, out=tmp_path)
    held = split_of(tmp_path) == "test"
    errors = np.polyval(np.polyfit(x[~held], y[~held], 1), x[held]) - y[held]
    assert runs["hidden"].tolist() == ["line"]
    assert runs["test_mse"].item() == pytest.approx(np.mean(errors**2))


def test_classes_are_scored_by_log_loss_and_accuracy(tmp_path):
    labels = pd.qcut(Y, 3, labels=["low", "mid", "high"]).astype(str)
    rows = {"x": X[:45], "y": labels[:45], "test": (X[45:][["b", "a"]], labels[45:])}
    row = jaxnet.sweep(**rows, hidden=0, seeds=1, out=tmp_path).iloc[0]
    model = sweeps.retrain(tmp_path, row, **rows).model
    truth = labels[45:].to_numpy()[:, None] == model.decoding.classes
    chances = jaxnet.probabilities(model, X[45:])[truth]
    assert row["test_log_loss"] == pytest.approx(-np.log(chances).mean())
    assert row["test_accuracy"] == np.mean(jaxnet.predict(model, X[45:]) == labels[45:])


def test_several_targets_keep_their_own_units(tmp_path):
    y = pd.DataFrame({"small": Y / 1000, "gappy": Y.where(X.a < 1) ** 2})
    row = jaxnet.sweep(X, y, hidden=0, seeds=1, out=tmp_path).iloc[0]
    errors = y - jaxnet.predict(sweeps.retrain(tmp_path, row, X, y).model, X)
    expected = (errors[split_of(tmp_path) == "test"] ** 2).mean()
    assert [row["test_mse:small"], row["test_mse:gappy"]] == pytest.approx(expected.tolist())
    assert "test_scaled_mse" in row


def test_held_out_rows_do_not_touch_the_scaling():
    data = data_of()
    other = data_of(X.mask(pd.Series(data.places > 0), 9 * X, axis=0), Y.mask(data.places > 0, -Y))
    for before, after in zip(data.encoded["train"], other.encoded["train"], strict=True):
        np.testing.assert_array_equal(before, after)


@pytest.mark.parametrize("seed", range(5))
def test_the_split_keeps_its_shares_groups_classes_and_order(seed):
    places = data_of(split_seed=seed).places
    assert np.bincount(places).tolist() == [42, 9, 9]
    assert np.any(places != data_of(split_seed=seed + 1).places)

    groups = np.random.default_rng(seed).integers(3 + 5 * seed, size=60)
    grouped = pd.Series(data_of(groups=groups, split_seed=seed).places)
    assert grouped.nunique() == 3
    assert grouped.groupby(groups).nunique().max() == 1

    labels = np.array(["p", "q", "r"] * 20)
    counts = pd.crosstab(data_of(y=labels, split_seed=seed).places, labels)
    assert counts.to_numpy().tolist() == [[14] * 3, [3] * 3, [3] * 3]
    assert np.all(np.diff(data_of(ordered=True, split_seed=seed).places) >= 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trainers": ["gdxx"]}, "did you mean 'gdx'"),
        ({"settings": {"dampin": [1]}}, "did you mean 'damping'"),
        ({"settings": {"damping": [-1]}}, "damping must be a number"),
        ({"hidden": [2.5]}, "a hidden size must be a whole number"),
        ({"hidden": []}, "nothing to sweep"),
        ({"split": (70, 15, 15)}, "adding up to 1"),
        ({"split": (0.7, 0.2, 0.1), "test": (X, Y)}, "last share"),
        ({"groups": ["p", "q"] * 30}, "too few groups"),
        ({"seeds": 0}, "no seeds"),
        ({"hidden": range(1, 12), "seeds": 10**6}, "past the limit"),
        ({"models": {"m": jaxnet.Network((5, 1))}}, "has 2 inputs"),
    ],
)
def test_a_mistake_is_refused_before_the_folder_is_made(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        jaxnet.sweep(X, Y, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
