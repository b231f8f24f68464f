"""`fit_narx`: its objective, its reading of records, and what it learns."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.signal

import jaxnet
from jaxnet.dynamic import lags, narx
from jaxnet.dynamic.runs import Shape, correlation_time, cut
from jaxnet.models import narx_assessment, narx_committee, narx_search, records
from jaxnet.models.narx_plan import Plan
from jaxnet.models.series import forecast_interval
from jaxnet.problems import plants

SMALL = {"input_lags": 2, "feedback_lags": 2, "hidden": 4, "seeds": 1}
NOISE = np.random.default_rng(0).normal(size=(600, 4))
HOURS = pd.date_range("2024", periods=600, freq="h")


def series_of(u, y):
    return records.read(u, y, None).series


def rmse(a, b):
    return np.sqrt(np.mean((a - b)[50:] ** 2))


@pytest.fixture(scope="module")
def duffing():
    return jaxnet.fit_narx(*plants.duffing(1000, 2)[:2], **SMALL), plants.duffing(1000, 3)


def test_curvature_through_time_equals_jacfwd_of_a_plain_run(x64):
    y = NOISE[:9, 2:].copy()
    y[4, 0] = np.nan
    series, shape = series_of(NOISE[:9, :2], y), Shape((0, 1), (1, 2), 3)
    objective = cut(series, shape, series.usable(2), horizon=4, lane=7).objective
    weights = np.random.default_rng(1).normal(0, 0.4, objective.loop.net.size)

    def residuals(weights):
        past, errors = list(series.y[:2]), []
        for t in range(2, 9):
            if t == 6:  # a new run starts from what was measured
                past = [jnp.where(np.isnan(series.y[k]), past[k - 6], series.y[k]) for k in (4, 5)]
            inputs = jnp.concatenate([series.x[t], series.x[t - 1], past[-1], past[-2]])
            past.append(jaxnet.forward(objective.loop.net, objective.params(weights), inputs))
            errors.append(past[-1] - np.nan_to_num(series.y[t]))
        return jnp.stack(errors)[~np.isnan(series.y[2:])]

    errors, jacobian = jax.jit(lambda w: (residuals(w), jax.jacfwd(residuals)(w)))(weights)
    loss, (gram, gradient) = jax.jit(lambda o, w: (o.loss(w), o.curvature(w)))(objective, weights)
    np.testing.assert_allclose(loss, np.mean(errors**2))
    np.testing.assert_allclose(gram, jacobian.T @ jacobian, atol=1e-10)
    np.testing.assert_allclose(gradient, errors @ jacobian, atol=1e-10)


def test_the_free_run_is_near_the_noise_and_far_below_arx(duffing):
    model, (u, y, sigma) = duffing
    assert rmse(jaxnet.forecast(model, u, y[:50]), y) < 1.5 * sigma
    free, linear = model.scores[:2]
    assert (free["split"], linear["method"]) == ("held-out free run", "linear ARX")
    assert free["rmse"] < linear["rmse"] / 3


def test_intervals_hold_about_their_level(duffing):
    model, (u, y, _) = duffing
    low, high = forecast_interval(model, u, y[:50], level=0.8)
    np.testing.assert_array_equal(low[:50], y[:50])
    assert 0.75 < np.mean(((low <= y) & (y <= high))[50:]) < 0.95
    held = model.held_out
    assert 0.86 < np.mean((held.low <= held.measured) & (held.measured <= held.high)) < 0.95


def test_an_interval_counts_the_disagreement_of_members_once():
    _, decoding, series, _ = records.read(NOISE[:, 0], NOISE[:, 1], None)
    plan, shape = Plan.of(series, 0, np.inf, None), Shape((0,), ())
    member = narx.start(series, shape, plan.whole.rows)
    pair = [member._replace(origin=np.array([0.0, bias])) for bias in (-0.5, 0.5)]
    trials = [narx_search.tested(plan, narx.SMOOTH, shape, [pair] * 4)]
    verdict = narx_assessment.assess(plan, decoding, trials, trials)
    assert verdict.variance[0, 0] == pytest.approx(1 - 0.5**2)


def test_rows_after_a_gap_do_not_bias_the_linear_start():
    y = scipy.signal.lfilter([1], [1, -0.5], NOISE[:, 0])
    series = series_of(None, np.where(np.arange(600) % 4 == 0, np.nan, y))
    member = narx.start(series, Shape((), (1,)), series.usable(1))
    assert member.weights[0] == pytest.approx(0.5, abs=0.08)


def test_repeating_the_last_value_is_scored_as_defined(duffing):
    y = plants.duffing(1000, 2).y
    assert duffing[0].scores[-1]["rmse"] == pytest.approx(np.sqrt(np.mean(np.diff(y)[1:] ** 2)))


def test_a_saved_model_forecasts_the_same(duffing, tmp_path):
    model, (u, y, _) = duffing
    jaxnet.save(model, tmp_path / "model.npz")
    loaded = jaxnet.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(
        forecast_interval(loaded, u, y[:9]), forecast_interval(model, u, y[:9])
    )


def test_units_do_not_matter(duffing):
    (model, (u, y, _)), train = duffing, plants.duffing(1000, 2)
    scaled = jaxnet.fit_narx(train.u * 1024, train.y / 1024, **SMALL)
    np.testing.assert_allclose(
        1024 * jaxnet.forecast(scaled, 1024 * u, y[:9] / 1024), jaxnet.forecast(model, u, y[:9])
    )


def test_records_of_unequal_length_with_gaps(duffing):
    parts = [plants.duffing(rows, seed) for seed, rows in enumerate((500, 160, 344), 4)]
    for part in parts:
        part.y[5:][NOISE[: len(part.y) - 5, 0] > 0.7] = np.nan
    model, (u, y, sigma) = (
        jaxnet.fit_narx([p.u for p in parts], [p.y for p in parts], **SMALL),
        duffing[1],
    )
    assert rmse(jaxnet.forecast(model, u, y[:50]), y) < 2 * sigma
    assert not {500, 501, 660, 661} & set(model.held_out.rows)  # no lag reaches into another record


def test_a_linear_plant_with_two_inputs_and_outputs_is_recovered():
    def plant(u):
        filters = [([0, 1], [1, -0.7]), ([1], [1, 0.4])]
        return np.column_stack(
            [scipy.signal.lfilter(*f, u @ [1, k - 2]) for k, f in enumerate(filters)]
        )

    u, new = NOISE[:200, :2], NOISE[:200, 2:]
    model = jaxnet.fit_narx(u, plant(u), input_lags=1, feedback_lags=1, hidden=0)
    np.testing.assert_allclose(jaxnet.forecast(model, new, plant(new)[:1]), plant(new), atol=1e-4)


def test_time_delays_alone():
    u = NOISE[:300, 0]
    y = np.tanh(u + np.roll(u, 1))
    model = jaxnet.fit_narx(u, y, input_lags=1, feedback_lags=0, hidden=2, seeds=1)
    assert rmse(jaxnet.forecast(model, -u), -y) < 0.02


def test_a_dead_time_and_a_season_are_found():
    late = scipy.signal.lfilter([0] * 25 + [1], [1, -0.6], NOISE[:, 0]) + 0.05 * NOISE[:, 1]
    assert 25 in lags.proposals(series_of(NOISE[:, 0], late))[0][-1].input_lags
    seasonal = scipy.signal.lfilter([1], [1] + [0] * 23 + [-0.9], NOISE[:, 2])
    assert 24 in lags.proposals(series_of(None, seasonal))[0][-1].feedback_lags
    assert max(shape.depth for shape in lags.proposals(series_of(None, NOISE[:, 3]))[0]) == 4


@pytest.mark.parametrize("rows", [400, 4000])
def test_no_training_row_reads_a_held_out_one(rows):
    series = series_of(None, np.random.default_rng(rows).normal(size=rows))
    plan = Plan.of(series, 5, np.inf, None)
    for number, block in enumerate(plan.blocks):
        read = plan.folds[number % len(plan.folds)].rows[:, None] - np.arange(6)[None]
        assert not np.isin(read, block).any()
        assert np.all(np.diff(block) == 1)  # blocks of time, not scattered rows


def test_a_block_is_scored_by_the_candidate_that_the_other_blocks_chose():
    _, decoding, series, _ = records.read(NOISE[:, 0], NOISE[:, 1], None)
    plan, shapes = Plan.of(series, 9, np.inf, None), [Shape((k,), ()) for k in range(10)]
    arx = narx_search.least_squares(plan, shapes)
    verdict = narx_assessment.assess(plan, decoding, arx, arx)

    u, y = series.x[:, 0], series.y[:, 0]
    sums = np.zeros((len(shapes), len(plan.blocks)))
    for lag, number in np.ndindex(sums.shape):
        rows, block = plan.folds[number].rows, plan.blocks[number]
        line = np.polyfit(u[rows - lag], y[rows], 1)
        sums[lag, number] = np.sum((np.polyval(line, u[block - lag]) - y[block]) ** 2)
    chosen = np.argmin(sums.sum(axis=1, keepdims=True) - sums, axis=0)
    blind = sums[chosen, range(len(plan.blocks))].sum()
    assert blind > sums.sum(axis=1).min()  # which is what choosing on the same rows would claim
    for score in verdict.scores[:2]:
        assert score["rmse"] == pytest.approx(decoding.scale[0] * np.sqrt(blind / len(plan.held)))


def test_drift_is_measured_and_steady_noise_is_none():
    steps = np.random.default_rng(0).normal(0, 2, (400, 300))
    assert narx_assessment.drift_rate(list(steps)) == 0
    # The walk's own wiggles pass for steady noise, so the estimate errs low.
    assert 0.5 * 4 < narx_assessment.drift_rate(list(steps.cumsum(axis=1))) < 4


def test_intervals_keep_widening_only_if_the_plant_drifts():
    u, settings = NOISE[:300, 0], {"input_lags": 0, "feedback_lags": 0, "hidden": 0}
    growth = []
    for disturbance in (0.1 * NOISE[:300, 1], np.linspace(0, 1, 300)):
        low, high = forecast_interval(jaxnet.fit_narx(u, u + disturbance, **settings), u, [0.0])
        growth.append((high - low)[-1] / (high - low)[75])
    assert growth[0] == pytest.approx(1, abs=0.05) and growth[1] > 2


def test_rows_without_a_measurement_do_not_narrow_the_interval():
    u, y = NOISE[:90, 0], np.append(NOISE[:60, 0] + NOISE[:60, 1], [np.nan] * 30)
    model = jaxnet.fit_narx(u, y, input_lags=0, feedback_lags=0, hidden=0)
    low, high = forecast_interval(model, u)
    assert np.min(high - low) > 2 * 1.645 * 0.75  # the noise has a standard deviation of 1


@pytest.mark.parametrize("step", ["B", "MS", "D"])
def test_calendar_steps_count_as_even(step):
    days = pd.date_range("2024", periods=100, freq=step, tz="Europe/Oslo")
    assert len(series_of(None, pd.Series(NOISE[:100, 0], list(days))).y) == 100


def test_a_member_that_runs_wild_gets_no_weight():
    series, shape = series_of(*plants.duffing(1000, 2)[:2]), Shape((0, 1, 2), (1, 2), 4)
    plan = Plan.of(series, 2, np.inf, None)
    members = [narx.start(series, shape, plan.whole.rows, seed=seed) for seed in range(5)]
    members[2] = members[2]._replace(origin=1.5 * members[2].origin)
    trust = narx_committee.trust([(narx_search.tested(plan, None, shape, [members]), 1.0)])
    assert trust[2] == 0 and np.count_nonzero(trust) >= 3 and trust.sum() == pytest.approx(1)


def test_a_member_that_stalled_or_diverged_gets_no_weight():
    series, shape = series_of(NOISE[:, 0], NOISE[:, 1]), Shape((0,), ())
    plan = Plan.of(series, 0, np.inf, None)
    member = narx.start(series, shape, plan.whole.rows)
    members = [member._replace(curve=np.array([loss])) for loss in (1.0, 1.1, 9.0)]
    shares = [(narx_search.tested(plan, None, shape, [members, members[::-1]]), 1.0)]
    trust = [narx_committee.trust(shares, block) for block in (0, 1)]
    np.testing.assert_allclose(trust, [[0.5, 0.5, 0], [0, 0.5, 0.5]])
    assert narx_search.mean(np.array([1.0, 3.0, 10.0])[:, None, None], np.ones(3), limit=10) == 2


@pytest.mark.parametrize(
    ("losses", "shares"),
    [
        ((1.0, 1.05, 2.0, 4.0), (0.62, 0.38, 0, 0)),  # 600 rows make the exponent about 10
        ((1.0, 2.0, 2.0, 1.02), (0, 0, 0, 1)),
    ],
)
def test_shares_fall_with_the_loss_and_a_tie_goes_to_the_linear_model(losses, shares):
    series = series_of(NOISE[:, 0], NOISE[:, 1])
    plan = Plan.of(series, 0, np.inf, None)
    (arx,), trials = narx_search.least_squares(plan, [Shape((0,), ())]), []
    for hidden, loss in zip((1, 2, 3, 0), losses, strict=True):
        errors = np.sqrt(loss) * NOISE[:, 2:3]
        runs = plan.by_block((series.y + errors)[None], 1)
        shape = arx.shape._replace(hidden=hidden)
        trials.append(
            arx._replace(shape=shape, prior=narx.SMOOTH, runs=runs, errors=plan.by_block(errors))
        )
    table = narx_assessment.candidate_table(series, trials, narx_committee.choose(plan, trials))
    np.testing.assert_allclose([row["share"] for row in table], shares, atol=0.01)


def test_longer_lags_are_tried_only_if_the_short_ones_gain_from_length():
    u, deepest = NOISE[:, 0], []
    for taps in ([1, 1], [1] * 12):
        y = scipy.signal.lfilter(taps, [1], u) + 0.1 * NOISE[:, 1]
        model = jaxnet.fit_narx(u, y, feedback_lags=0, hidden=0)
        deepest.append(max(row["weights"] for row in model.candidates) - 2)
    assert deepest == [12, 30]


def test_a_long_record_is_scored_on_blocks_that_its_final_networks_never_saw():
    u, noise = np.random.default_rng(0).normal(size=(2, 3600))
    y = 2 * u + 0.1 * noise
    model = jaxnet.fit_narx(u, y, input_lags=0, feedback_lags=0, hidden=0)
    rest = np.setdiff1d(range(3600), model.held_out.rows)
    line = np.polyval(np.polyfit(u[rest], y[rest], 1), u)
    np.testing.assert_allclose(jaxnet.forecast(model, u), line, atol=1e-4)
    np.testing.assert_allclose(model.held_out.predicted[:, 0], line[model.held_out.rows], atol=1e-4)
    assert np.bincount(model.held_out.fold).tolist() == [120] * 5


def test_the_penalty_grows_with_the_size_and_persistence_of_the_errors():
    white = 0.01 * NOISE[:, :1]
    assert narx._decay(white) == pytest.approx(5 * np.mean(white**2), rel=0.3)
    assert narx._decay(np.repeat(white, 4, axis=0)) == pytest.approx(
        4**1.7 * narx._decay(white), rel=0.3
    )


def test_correlation_time_of_a_first_order_process():
    noise = np.random.default_rng(0).normal(size=(100_000, 1))
    values = scipy.signal.lfilter([1], [1, -0.8], noise, axis=0)
    assert correlation_time(values) == pytest.approx((1 + 0.8) / (1 - 0.8), rel=0.1)


def test_only_true_saturation_bounds_an_output():
    u = NOISE[:, 0]
    assert records.read(u, np.minimum(u, 1.0), None).decoding.high == 1.0
    at_rest = np.append(np.zeros(100), np.abs(u[100:]))
    for y in (at_rest, np.round(u)):
        decoding = records.read(u, y, None).decoding
        assert (decoding.low, decoding.high) == (-np.inf, np.inf)


def test_a_gap_in_an_input_ends_a_record_and_a_date_is_no_input():
    u = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=40), "u": NOISE[:40, 0]})
    u.loc[20, "u"] = np.nan
    series = series_of(u, NOISE[:40, 1])
    assert series.x.shape == (40, 1)
    assert series.usable(2).tolist() == [*range(2, 20), *range(23, 40)]


@pytest.mark.parametrize(
    ("u", "y", "settings", "message"),
    [
        (NOISE[:50, 0], NOISE[:40, 1], {}, "u has 50 rows but y has 40"),
        ([NOISE[:, 0]] * 2, NOISE[:, 1], {}, "u has 2 records but y has 1"),
        (NOISE[:9, 0], NOISE[:9, 1], {}, "at least 16 measured rows"),
        (NOISE[:, 0], NOISE[:, 1], {"feedback_lags": [0, 1]}, "at least 1, not 0"),
        (NOISE[:, 0], NOISE[:, 1], {"input_lags": 10**9}, "past the limit"),
        (NOISE[:, 0], NOISE[:, 1], {"hidden": 10**6}, "past the limit"),
        (NOISE[:, 0], NOISE[:, 1], {"hidden": (8, 4)}, "one layer"),
        (None, NOISE[:, 1], {"feedback_lags": 0}, "a single series needs"),
        (NOISE[:, 0], None, {}, "fit_narx\\(None, y\\)"),
        (None, pd.Series(NOISE[:, 0], pd.date_range("2024", periods=600)[::-1]), {}, "time order"),
        (
            None,
            pd.Series(NOISE[:, 0], pd.period_range("2024", periods=600)[::-1]),
            {},
            "time order",
        ),
        (None, pd.Series(NOISE[1:, 0], HOURS.delete(5)), {}, "04:00:00 is followed by .* 06:00"),
        (pd.DataFrame({"t": HOURS, "u": NOISE[:, 0]}).drop(5), NOISE[1:, 1], {}, "evenly spaced"),
        (pd.Series(NOISE[:, 0]), pd.Series(NOISE[:, 1])[::-1], {}, "different orders"),
        (NOISE[:, 0], np.append(NOISE[1:, 1], 999999), {}, "999999 at row 599"),
    ],
)
def test_bad_input_is_named(u, y, settings, message):
    with pytest.raises(ValueError, match=message):
        jaxnet.fit_narx(u, y, **settings)
