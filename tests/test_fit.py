"""`fit` on generated tables whose truth is known, and everything that reads its model."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest

import jaxnet
from jaxnet.models import committee, folds, noise, targets
from jaxnet.models.sample import Sample
from jaxnet.models.search import Search
from jaxnet.models.training import Trained

ROWS = 120


def truth(x):
    return 10 + np.sin(2 * x["a"]) - (x["b"] - 0.5) ** 2


def table(rows=ROWS, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["a", "b", "idle"])
    return x, (truth(x) + 0.05 * rng.normal(size=rows)).rename("yield")


X, Y = table()
NEW, NEW_Y = table(2000, seed=1)


@pytest.fixture(scope="module")
def model():
    return jaxnet.fit(X, Y)


def quick(x=X, y=Y, **options):
    return jaxnet.fit(x, y, **({"hidden": 4, "folds": 2, "seeds": 4} | options))


def held_out(model, method="jaxnet"):
    return next(s for s in model.scores if (s["split"], s["method"]) == ("held out", method))


def test_the_default_finds_the_truth_and_knows_how_well(model):
    assert np.sqrt(np.mean((jaxnet.predict(model, NEW) - truth(NEW)) ** 2)) < 0.04
    assert 0.045 < held_out(model)["rmse"] < 0.1 < held_out(model, "quadratic")["rmse"]
    assert "yield" in repr(model)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_their_share(model, level):
    low, high = jaxnet.interval(model, NEW, level)
    assert np.mean((low <= NEW_Y) & (high >= NEW_Y)) == pytest.approx(level, abs=0.09)


def test_far_rows_are_flagged_and_get_wider_intervals(model):
    rows = {"a": [0, 4], "b": [0, 0], "idle": [0, 0]}
    near, far = np.ptp(jaxnet.interval(model, rows), axis=0)
    assert jaxnet.out_of_range(model, rows).tolist() == [False, True]
    assert far > 3 * near


def test_pure_noise_shows_no_skill():
    noise = np.random.default_rng(2).normal(size=ROWS)
    model = jaxnet.fit(X, noise)
    assert -0.25 < held_out(model)["r2"] < 0.03
    assert jaxnet.predict(model, NEW).std() < 0.25


def test_a_folds_targets_do_not_influence_its_own_predictions(model):
    first = model.held_out.fold == 0
    changed = jaxnet.fit(X, Y.where(~first, Y + 3 * X.idle))
    np.testing.assert_array_equal(
        changed.held_out.predicted[first], model.held_out.predicted[first]
    )


def test_columns_are_matched_by_name(model):
    shuffled = NEW[["idle", "b", "a"]].rename(columns={"a": " A "}).assign(extra="text")
    np.testing.assert_array_equal(jaxnet.predict(model, shuffled), jaxnet.predict(model, NEW))
    with pytest.raises(ValueError, match="no input column 'b'"):
        jaxnet.predict(model, NEW.drop(columns="b"))


def test_one_row_and_many_agree(model):
    many = jaxnet.predict(model, np.tile(NEW.to_numpy(), (20, 1)))
    np.testing.assert_allclose(jaxnet.predict(model, NEW.to_numpy()[-1:]), many[-1:], rtol=1e-13)


def test_derivatives_importance_and_the_pure_function(model):
    inside = 0.8 * NEW[:50]
    slopes = jaxnet.derivatives(model, inside)[:, 0]
    expected = np.column_stack([2 * np.cos(2 * inside.a), 1 - 2 * inside.b, 0 * inside.a])
    assert np.abs(slopes - expected).mean() < 0.08
    found = jaxnet.importance(model, NEW).set_index("input")
    assert found.importance["a"] == pytest.approx(np.sin(2 * NEW.a).std(), rel=0.12)
    assert found.importance["idle"] < 0.05 * found.importance["a"]
    assert (found.sign["a"], found.sign["b"]) == (1, 1)
    with jax.enable_x64(True):
        pure = jax.jit(jaxnet.function(model))(inside.to_numpy())
    np.testing.assert_allclose(pure[:, 0], jaxnet.predict(model, inside), rtol=1e-12)


def test_optimise_finds_the_peak(model):
    best = jaxnet.optimise(model, maximise="yield", fixed={"idle": 0})
    assert best.settings == pytest.approx({"a": np.pi / 4, "b": 0.5, "idle": 0}, abs=0.15)
    low, high = best.interval["yield"]
    assert low < 11 < high
    with pytest.raises(ValueError, match="no settings"):
        jaxnet.optimise(model, maximise="yield", limits={"yield": (20, None)})


def test_saving_keeps_every_bit(model, tmp_path):
    jaxnet.save(model, tmp_path / "model.npz")
    for copy in (jaxnet.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(jaxnet.interval(copy, NEW), jaxnet.interval(model, NEW))
        assert repr(copy) == repr(model)


def test_a_damaged_foreign_or_newer_file_is_named(model, tmp_path):
    jaxnet.save(model, tmp_path / "cut.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "cut.npz").read_bytes()[:-200])
    np.savez(tmp_path / "foreign.npz", x=[1])
    np.savez(tmp_path / "newer.npz", jaxnet=np.frombuffer(b'{"format": 99}', np.uint8))
    for name, cause in {"cut": "damaged", "foreign": "not a jaxnet", "newer": "upgrade"}.items():
        with pytest.raises(ValueError, match=cause):
            jaxnet.load(tmp_path / f"{name}.npz")


def test_every_kind_of_column():
    rng = np.random.default_rng(3)
    x = pd.DataFrame(
        {
            "sample_id": np.arange(ROWS),
            "lab": rng.choice(["north", "south", "east"], ROWS),
            "dried": rng.random(ROWS) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) % 6, "D"),
            "constant": 7.0,
            "empty": np.nan,
            "dose": X.a.where(rng.random(ROWS) > 0.1),
        }
    )
    y = 2 * (x.lab == "east") - x.dried + x.day.dt.day / 3 + x.dose.fillna(5)
    model = quick(x, y, hidden=0)
    np.testing.assert_allclose(jaxnet.predict(model, x.drop(columns="sample_id")), y, atol=1e-4)
    assert "sample_id (an identifier), constant (constant), empty (empty)" in repr(model)
    with pytest.raises(ValueError, match=r"'lab' = 'west'"):
        jaxnet.predict(model, x.assign(lab="west"))


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_units_do_not_matter(scale):
    expected = jaxnet.predict(quick(), NEW)
    scaled = quick(X * scale, Y * scale)
    np.testing.assert_allclose(jaxnet.predict(scaled, NEW * scale) / scale, expected, atol=1e-3)
    assert np.isfinite(jaxnet.interval(scaled, NEW * scale)).all()


def test_a_long_tail_is_drawn_in_only_where_that_helps():
    x = np.exp(3 * X)
    model = quick(x, x.a + 5 * np.log(x.b) + Y - truth(X), hidden=0)
    assert [feature.kind for feature in model.encoding.features[:2]] == ["value", "asinh"]


def test_several_outputs_with_gaps_and_bounds():
    y = pd.DataFrame({"yield": Y.where(X.index % 4 > 0), "loss": np.maximum(X.a, 0)})
    predicted = jaxnet.predict(quick(X, y, hidden=6), 1.1 * NEW)
    assert np.abs(predicted[:, 0] - truth(1.1 * NEW)).mean() < 0.1
    assert predicted[:, 1].min() == 0


def test_only_a_top_that_the_rows_crowd_is_a_bound():
    line, saturating = (X.a + 1) / 2, 1 / (1 + np.exp(-8 * X.a))
    assert [targets.describe(y)[0].high[0] for y in (line, saturating)] == [np.inf, 1]


def test_a_weight_of_zero_drops_a_row():
    spoilt = pd.concat([X, X[:5] * 9]), pd.concat([Y, Y[:5] * 0])
    weighted = quick(*spoilt, weights=[1] * ROWS + [0] * 5)
    np.testing.assert_array_equal(jaxnet.predict(weighted, NEW), jaxnet.predict(quick(), NEW))


def test_classes_come_back_as_their_labels():
    def label(x):
        return np.select([x.a * x.b > 0.1, x.a * x.b < -0.1], ["same", "opposite"], "edge")

    model = jaxnet.fit(X, label(X), folds=2)
    chances = jaxnet.probabilities(model, NEW)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert np.mean(jaxnet.predict(model, NEW) == label(NEW)) > 0.85
    assert held_out(model)["log_loss"] < held_out(model, "linear")["log_loss"] / 2


@pytest.mark.parametrize(
    ("options", "networks"),
    [
        ({"trainer": "lm", "folds": None, "split": (0.7, 0.15, 0.15), "members": 1}, 1),
        ({"trainer": "lm", "stopping": "epochs", "committee": "plain"}, 4),
        ({"hidden": [0, 4], "ordered": True, "members": 1}, 1),
    ],
)
def test_the_lectures_ways_of_choosing(options, networks):
    model = quick(**options)
    (members,) = model.committee
    assert (members.net.sizes, len(members.shares)) == ((3, 4, 1), networks)
    assert np.abs(jaxnet.predict(model, NEW) - truth(NEW)).mean() < 0.08


@pytest.mark.parametrize("seed", range(5))
def test_groups_and_repeats_share_a_fold(seed):
    rng = np.random.default_rng(seed)
    codes, groups = rng.integers(0, 30, (80, 2)).astype(float), rng.integers(0, 25, 80)
    frame = pd.DataFrame({"fold": folds.assign(codes, 4, seed, groups), "group": groups})
    assert frame.fold.nunique() == 4
    assert frame.groupby("group").fold.nunique().max() == 1
    assert frame.groupby([*codes.T]).fold.nunique().max() == 1


def test_stacking_weighs_independent_errors_by_their_precision():
    errors = np.random.default_rng(0).normal(size=(2, 4000, 1)) * [[[1]], [[2]]]
    shares = committee.stack(errors, 0 * errors, np.ones((4000, 1)), np.zeros(2))
    np.testing.assert_allclose(shares, [0.8, 0.2], atol=0.02)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (X[:2], Y[:2], "at least 3 rows"),
        (X, ["one"] * ROWS, "only one class"),
        (X.to_numpy().T, Y, "transposed"),
        (X, Y[::-1], "different orders"),
        (X.assign(**{"yield": Y}), Y, "also a column of x"),
        (X.assign(a=[*X.a[1:], "<0.05"]), Y, r"'<0\.05' at row 119"),
        (X.assign(a=np.inf), Y, "infinite"),
        (0 * X, Y, "no input can be used"),
        (X, Y * np.nan, "no values"),
    ],
)
def test_a_bad_table_names_the_cause(x, y, cause):
    with pytest.raises(ValueError, match=cause):
        jaxnet.fit(x, y)


def test_growing_keeps_a_linear_model_that_needs_no_unit():
    model = quick(X, 2 * X.a - X.b, hidden=None, seeds=2, structure="grow")
    np.testing.assert_allclose(jaxnet.predict(model, NEW), 2 * NEW.a - NEW.b, atol=1e-4)


def test_scores_match_their_definitions(model):
    errors = model.held_out.predicted[:, 0] - Y.to_numpy()
    expected = {"rmse": np.mean(errors**2) ** 0.5, "mae": np.abs(errors).mean()}
    expected["r2"] = 1 - np.mean(errors**2) / Y.var(ddof=0)
    assert {name: held_out(model)[name] for name in expected} == pytest.approx(expected)


def test_scores_count_each_row_by_its_weight():
    metrics = pytest.importorskip("sklearn.metrics")
    weights = np.where(X.a > 0, 9.0, 1.0)
    model = quick(weights=weights)
    pair = Y, model.held_out.predicted[:, 0]
    assert held_out(model)["r2"] == pytest.approx(metrics.r2_score(*pair, sample_weight=weights))
    mae = metrics.mean_absolute_error(*pair, sample_weight=weights)
    assert held_out(model)["mae"] == pytest.approx(mae)


def test_a_linear_models_posterior_is_the_textbook_one():
    model = quick(hidden=0)
    design = np.column_stack([model.encoding.apply(X.to_numpy()), np.ones(ROWS)])
    factor, noise = model.uncertainty.posterior, model.uncertainty.noise[0]
    expected = noise * np.linalg.inv(design.T @ design)  # the prior is slight beside these rows
    np.testing.assert_allclose(factor.T @ factor, expected, atol=0.02 * expected.max())


def test_copies_count_once_and_replicates_in_full():
    x, everyone = np.repeat(X.to_numpy(), 2, axis=0), np.ones(2 * ROWS, bool)
    for y, total in ((np.repeat(Y.to_numpy(), 2), ROWS), (NEW_Y[: 2 * ROWS], 2 * ROWS)):
        assert Sample.of(x, y, None, None, None).part(everyone, everyone).emphasis.sum() == total


def test_the_first_member_is_of_the_shape_that_matters_most():
    line, curve = (Trained(jaxnet.Network(sizes), None, 1.0) for sizes in ((1, 1), (1, 3, 1)))
    shares = committee.strongest([(line, 0.4), (curve, 0.3), (curve, 0.3)], None)
    assert [network.net for network, _ in shares] == [curve.net, curve.net, line.net]
    assert committee.strongest(shares, 1) == [(line, 1.0)]


def test_noisier_rows_count_less_and_even_noise_changes_nothing():
    rng = np.random.default_rng(0)
    x, errors = rng.uniform(-1, 1, (4000, 2)), rng.normal(size=(4000, 1))
    assert np.all(noise.row_weights(x, x[:, 1:] ** 3, x[:, 1:] ** 3 + errors) == 1)
    weights = noise.row_weights(x, x[:, 1:] ** 3, x[:, 1:] ** 3 + errors * np.exp(x[:, :1] / 2))
    assert np.polyfit(x[:, 0], np.log(weights), 1)[0] == pytest.approx(-0.75, abs=0.15)


def test_the_final_model_is_nearer_weighted_than_plain_least_squares():
    spread = np.exp(2 * X.a)
    y = 50 * X.b + spread * np.random.default_rng(0).normal(size=ROWS)
    predicted = jaxnet.predict(quick(X, y, hidden=0, outliers="keep"), X)
    design = np.column_stack([X, np.ones(ROWS)])
    weighted, plain = (
        design @ np.linalg.lstsq(design * root[:, None], y * root)[0]
        for root in (spread.to_numpy() ** -0.75, np.ones(ROWS))
    )
    assert np.abs(predicted - weighted).mean() < np.abs(predicted - plain).mean()


def test_a_row_that_every_candidate_misses_by_far_does_not_choose_among_them():
    errors = np.random.default_rng(0).normal(size=(2, ROWS, 1)) * [[[1]], [[2]]]
    errors[:, 7, 0] = 100, 90
    search = Search(Sample.of(X, Y, None, None, None), *[None] * 5, weighted=False, members=None)
    assert search._mixed(errors, 0 * errors, np.ones((ROWS, 1))).tolist() == [1, 0]
