"""`forecast` against a plain, row-by-row reading of `Memory`'s definition."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxnet
from jaxnet.core.initial import small_normal
from jaxnet.core.network import propagate
from jaxnet.models.columns import Column
from jaxnet.models.encoding import Encoding, Feature
from jaxnet.models.memory import Memory
from jaxnet.models.model import Decoding, Members, Model

NARX = Memory((0, 2), (1, 3))


def random_model(memory, inputs=2):
    fed = 2 if memory.feedback_layer == -1 else 3
    width = inputs * len(memory.input_lags) + fed * len(memory.feedback_lags)
    net = jaxnet.Network((width, 3, 2), skips=[(0, 2)])
    params = jax.tree.map(lambda *each: np.stack(each) / 2, *(small_normal(net, s) for s in (0, 1)))
    encoding = Encoding(
        tuple(Column(name) for name in "ab"[:inputs]),
        tuple(Feature(k, centre=k + 1.0, scale=2.0) for k in range(inputs)),
    )
    numbers = np.array([[1.0, -2.0], [3.0, 0.5], [-np.inf, -2.2], [2.0, np.inf]])
    members = Members(net, params, np.array([0.3, 0.7]))
    return Model(encoding, (members,), Decoding(("p", "q"), *numbers), memory)


def plain_forecast(model, u, start):
    memory, (members,), d = model.memory, model.committee, model.decoding
    features = (u - 1 - np.arange(u.shape[1])) / 2
    measured = np.full((len(u), 2), np.nan)
    measured[: len(start)] = start
    scaled, mean = (measured - d.centre) / d.scale, np.zeros((len(u), 2))
    for member, share in enumerate(members.shares):
        params = jax.tree.map(lambda leaf, m=member: leaf[m], members.params)
        narx = memory.feedback_layer == -1
        fed = dict.fromkeys(range(-9, 0), np.nan_to_num(scaled[0]) if narx else np.zeros(3))
        for t in range(len(u)):
            taps = [features[max(t - lag, 0)] for lag in memory.input_lags]
            taps += [fed[t - lag] for lag in memory.feedback_lags]
            hidden, last = propagate(members.net, params, np.concatenate(taps)[:, None])
            o = last.output[:, 0].clip((d.low - d.centre) / d.scale, (d.high - d.centre) / d.scale)
            fed[t] = np.where(np.isnan(scaled[t]), o, scaled[t]) if narx else hidden.output[:, 0]
            mean[t] += share * o
    return np.where(np.isnan(measured), d.centre + d.scale * mean, measured)


@pytest.fixture
def record():
    rng = np.random.default_rng(0)
    start = rng.normal([1, -2], 0.1, (6, 2))
    start[[0, 3, 4], [1, 0, 1]] = np.nan
    return rng.normal(1, 2, (530, 2)), start


@pytest.mark.parametrize("memory", [NARX, Memory((0, 1, 4), ()), Memory((0,), (1,), 1)])
def test_forecast_follows_the_definition(memory, record):
    model = random_model(memory)
    np.testing.assert_allclose(jaxnet.forecast(model, *record), plain_forecast(model, *record))


def test_a_single_series_carries_on_past_its_end(record):
    model = random_model(Memory((), (1, 2)), inputs=0)
    expected = plain_forecast(model, np.zeros((16, 0)), record[1])
    np.testing.assert_allclose(jaxnet.forecast(model, None, record[1], ahead=10), expected)


def test_inputs_hold_their_last_values_past_the_end(record):
    (u, start), model = record, random_model(NARX)
    held = np.vstack([u[:20], u[[19] * 5]])
    np.testing.assert_array_equal(
        jaxnet.forecast(model, u[:20], start, ahead=5), jaxnet.forecast(model, held, start)
    )


def test_columns_are_matched_by_name(record):
    (u, start), model = record, random_model(NARX)
    inputs = pd.DataFrame({"b": u[:, 1], "other": 0, "a": u[:, 0]})
    outputs = pd.DataFrame({"q": start[:, 1], "p": start[:, 0]})
    np.testing.assert_array_equal(
        jaxnet.forecast(model, inputs, outputs), jaxnet.forecast(model, u, start)
    )


def test_an_interval_adds_the_members_spread_to_the_variance_of_its_step(record):
    model = random_model(NARX._replace(variance=np.array([[0.01, 0.04], [0.09, 0.16]])))
    model.decoding.low[:], model.decoding.high[:] = -np.inf, np.inf
    u, start = record[0][:9], record[1]
    run, (_, high) = jaxnet.free_run(model, u, start), jaxnet.forecast_interval(model, u, start)
    variance = model.memory.variance[[0, 1, 1]] * model.decoding.scale**2 + run.spread[6:] ** 2
    np.testing.assert_allclose(high[6:] - run.values[6:], 1.644854 * np.sqrt(variance), rtol=1e-6)


def test_a_member_that_diverges_is_left_out_and_counted(record):
    model, sound = random_model(NARX._replace(limit=50.0)), random_model(NARX)
    model.committee[0].params[1].weights[0, 1, 5] = 3.0  # q(t − 1) into q(t)
    model.committee[0].params[1].bias[0, 1] = 5.0
    sound.committee[0].shares[:] = 0, 1
    with pytest.warns(RuntimeWarning, match="1 of 2 members diverged"):
        run = jaxnet.forecast(model, *record)
    np.testing.assert_allclose(run[30:], jaxnet.forecast(sound, *record)[30:])


@pytest.mark.parametrize(
    ("u", "start", "message"),
    [
        (None, None, "needs its inputs"),
        (np.zeros((2, 2)), np.zeros((3, 2)), "u must cover"),
        (np.zeros((5, 2)), np.zeros(3), "the model has 2 outputs"),
        (np.array([[0, 0], [0, np.nan]]), None, "'b' has a gap at row 1"),
    ],
)
def test_bad_input_is_named(u, start, message):
    with pytest.raises(ValueError, match=message):
        jaxnet.forecast(random_model(NARX), u, start)
