"""Tables as people really bring them: each gives a right result, or an error that names why."""

import concurrent.futures

import matplotlib
import numpy as np
import pandas as pd
import pytest
from test_fit import NEW, NEW_Y, ROWS, X, Y, held_out, quick, table, truth

import jaxnet
from jaxnet.models import outliers
from jaxnet.models.sample import Sample
from jaxnet.report.page import Page

THIRDS = np.digitize(X.a, [-0.33, 0.33])


@pytest.fixture(scope="module")
def model():
    return quick()


def with_cell(cells, value):
    return cells.where(cells.index != 7, value)


def decimal_commas(cells):
    return cells.round(2).astype(str).str.replace(".", ",")


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.to_numpy().tolist(),
        lambda x: x.to_dict("records"),
        lambda x: x.to_records(index=False),
        lambda x: x.convert_dtypes(),
        lambda x: pytest.importorskip("pyarrow").table(x),
        lambda x: x.assign(constant=1, empty=None),
    ],
)
def test_the_form_of_a_table_does_not_matter(model, form):
    same = quick(form(X), Y.tolist())
    np.testing.assert_array_equal(jaxnet.predict(same, form(NEW)), jaxnet.predict(model, NEW))


@pytest.mark.parametrize("c", [X.a, X.a + X.b, X.idle > 0, (99 * X.idle).astype("int8")])
def test_a_redundant_column_does_no_harm(c):
    assert held_out(quick(X.astype("float32").assign(idle=c)))["rmse"] < 0.08


def test_an_input_that_spans_many_decades_is_resolved_in_all_of_them():
    assert held_out(quick(X.assign(a=10 ** (6 * X.a))))["rmse"] < 0.12


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x": X.assign(a=decimal_commas(X.a))}, "'a' should hold numbers, but has '0,27'"),
        ({"y": decimal_commas(Y)}, "'yield' should hold numbers"),
        ({"y": Y.round(2).astype(str).where(Y > 10, "<10")}, "'<10' at row"),
        ({"x": X.assign(a=X.a.round(3).astype(str) + " kg")}, "should hold numbers"),
        ({"x": X.assign(a=[f"{n % 12 + 1:02}/02/2024" for n in range(ROWS)])}, "dates like"),
        ({"x": X.assign(a=with_cell(X.a, 999999))}, "'a' has 999999 at row 7"),
        ({"y": with_cell(Y, -1e300)}, r"'yield' has -1e\+300 at row 7"),
        ({"x": X * 1.7e308}, "past the limit of 1e"),
        ({"x": X.assign(t=Y), "y": {"t": Y}}, "also a column of x"),
        ({"y": "a"}, "not the name 'a'"),
        ({"weights": Y[::-1]}, "x and weights hold the same rows in different orders"),
        ({"groups": Y.round()[::-1]}, "x and groups hold the same rows in different orders"),
        ({"split": 0.2, "folds": None}, "three positive shares"),
        ({"x": X[:3], "y": Y[:3], "structure": "grow"}, "must leave two rows"),
    ],
)
def test_a_misleading_table_is_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        quick(**arguments)


@pytest.mark.parametrize("seed", range(20))
def test_heavy_tails_and_spikes_are_not_taken_for_slips(seed):
    rng = np.random.default_rng(seed)
    x = {
        "lognormal": rng.lognormal(0, 3, ROWS),
        "decades": 10 ** rng.uniform(-30, 30, ROWS),
        "spike": 1e9 * (np.arange(ROWS) == 7),
        "saturated": np.where(X.a > 0, 1, 1e-17 * X.b),
    }
    assert len(Sample.of(x, Y, None, None, None).rows) == ROWS


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (THIRDS + 1, [1, 2, 3]),
        (with_cell(pd.Series(THIRDS, dtype="Int64"), pd.NA), [0, 1, 2]),
        (with_cell(pd.Series(1.0 + (THIRDS > 0)), np.nan), [1, 2]),
        (np.where(X.a > 0, 1.5, 2.5).tolist(), None),
        (10 * THIRDS, None),
    ],
)
def test_labels_are_known_by_their_values_and_not_by_how_they_are_stored(y, classes):
    found = Sample.of(X, y, None, None, None).decoding.classes
    assert (found if found is None else found.tolist()) == classes


def test_the_notes_say_how_a_doubtful_target_was_read():
    assert "read as a quantity" in repr(quick(X, 10 * THIRDS))
    constant = quick(X, 0 * Y + 5)
    assert "yield is constant, so every prediction of it is 5" in repr(constant)
    assert np.all(np.array(jaxnet.interval(constant, NEW)) == 5)


def test_an_input_may_be_called_y_and_weights_may_be_huge(model):
    same = quick(X.rename(columns={"b": "y"}), Y.rename(None), weights=np.full(ROWS, 1e308))
    np.testing.assert_array_equal(jaxnet.predict(same, NEW.to_numpy()), jaxnet.predict(model, NEW))


def test_an_interval_allows_for_a_gap_that_training_never_had(model):
    low, high = jaxnet.interval(model, NEW.assign(a=np.nan))
    assert np.mean((low <= NEW_Y) & (high >= NEW_Y)) > 0.86
    idle, whole = (np.ptp(jaxnet.interval(model, x), 0) for x in (NEW.assign(idle=None), NEW))
    assert np.median(idle / whole) < 1.2


@pytest.mark.parametrize("rows", [3, 8])
def test_intervals_from_very_few_rows_are_neither_empty_nor_endless(rows):
    covered = []
    for seed in range(6):
        low, high = jaxnet.interval(quick(*table(rows, seed), hidden=4), NEW)
        covered.append(np.mean((low <= NEW_Y) & (high >= NEW_Y)))
        assert np.median(high - low) < 100 * np.ptp(truth(NEW))
    assert np.mean(covered) > 0.85


@pytest.mark.parametrize("use", [jaxnet.predict, jaxnet.probabilities, jaxnet.out_of_range])
def test_what_is_no_model_is_refused(use):
    with pytest.raises(TypeError, match="expected a model"):
        use("model.npz", X)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_a_sweep_refuses_errors_that_it_could_not_square(scale):
    with pytest.raises(ValueError, match="other units"):
        jaxnet.sweep(X, Y * scale)


def test_threads_get_the_same_models_and_plots_and_leave_the_style_alone(model):
    def work(_):
        page = Page("")
        page.plots({"": lambda ax: ax.plot([0, 1])})
        return jaxnet.interval(quick(), NEW), page.html()

    style = dict(matplotlib.rcParams)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        intervals, pages = zip(*pool.map(work, range(8)), strict=True)
    assert np.all(np.array(intervals) == np.array(jaxnet.interval(model, NEW)))
    assert len(set(pages)) == 1
    assert dict(matplotlib.rcParams) == style


def error_of(model):
    return np.sqrt(np.mean((jaxnet.predict(model, NEW) - truth(NEW)) ** 2))


def test_a_slipped_target_is_scored_and_named_but_not_trained_on(model):
    slipped = with_cell(Y, 10 * Y[7])
    dropped, kept = quick(X, slipped), quick(X, slipped, outliers="keep")
    assert error_of(dropped) < 1.2 * error_of(model) < 0.2 * error_of(kept)
    assert "Outliers of yield, scored but not trained on: row 7." in str(dropped)
    assert held_out(dropped)["rows"] == ROWS and held_out(dropped)["r2"] < 0.1
    assert "Outliers" not in str(kept) + str(model)
    low, high = jaxnet.interval(dropped, NEW)
    assert 0.8 < np.mean((low < NEW_Y) & (high > NEW_Y)) < 0.97


def test_a_lone_far_input_spoils_neither_the_model_nor_its_score(model):
    fitted = quick(X.assign(b=with_cell(X.b, 300.0)))
    assert error_of(fitted) < 2 * error_of(model) and held_out(fitted)["r2"] > 0.5


def test_a_target_that_its_replicates_or_its_weight_vouch_for_is_no_outlier():
    x, y = (pd.concat([each, each[7:8]], ignore_index=True) for each in (X, with_cell(Y, 30.0)))
    assert "Outliers" not in str(quick(x, y))
    assert "Outliers" not in str(quick(X, with_cell(Y, 30.0), weights=with_cell(Y**0, 50.0)))


def test_long_tails_rare_events_and_doubtful_rows_are_seldom_suspects():
    rng = np.random.default_rng(0)
    noise, sure = rng.normal(size=(500, 100)), np.ones((500, 100))
    skewed = np.exp(1.2 * noise)
    assert outliers.suspects(skewed - skewed.mean(), sure, skewed).mean() < 0.001
    events = 50.0 * (noise > 2)
    assert not outliers.suspects(events - events.mean(), sure, events).any()
    slips = np.zeros_like(noise, bool)
    slips[:5] = True
    errors = noise + 50 * slips
    np.testing.assert_array_equal(outliers.suspects(errors, sure, errors), slips)
    assert not outliers.suspects(errors, sure + 30 * slips, errors).any()


def test_suspects_side_by_side_in_one_input_are_a_peak():
    x = np.column_stack([np.arange(200), np.random.default_rng(0).normal(0, 1000, 200)])
    for rows, left in ([88, 89, 90], 0), ([20, 89, 150], 3):
        y = 5.0 * np.isin(np.arange(200), rows)[:, None]
        assert outliers.unsupported(y > 0, x, -y, y).sum() == left


def test_dropping_must_help_the_ordinary_rows_and_not_hurt_the_total():
    errors = np.random.default_rng(0).normal(size=(100, 1))
    slip = 50.0 * (np.arange(100) == 7)[:, None]
    assert outliers.confirmed(errors + slip, errors / 2 + slip)
    assert not outliers.confirmed(errors + slip, 0.99 * errors + slip)
    assert not outliers.confirmed(errors + slip, errors / 2 + 2 * slip)
