"""The loop and the runner: stopping, history, reproducibility, threads and devices."""

import _thread
import concurrent.futures
import dataclasses
import os
import signal
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import jaxnet
from jaxnet.core.network import flatten

NET = jaxnet.Network((2, 4, 1))
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (40, 2))
Y = np.sin(2 * X[:, :1]) * X[:, 1:] + 0.05 * RNG.normal(size=(40, 1))


def train(trainer="lm", **options):
    return jaxnet.train(NET, X, Y, trainer, **options)


def python(program, **environment):
    command = [sys.executable, "-c", program]
    environment = os.environ | environment
    return subprocess.check_output(command, text=True, env=environment, timeout=200).strip()


@pytest.mark.parametrize("trainer", ["lm", "gdx"])
def test_a_seed_gives_the_same_bits_alone_among_others_and_in_any_order(trainer):
    order = RNG.permutation(70)
    many, shuffled, alone = (train(trainer, seeds=s, goal=0.004) for s in (70, order, [37]))
    np.testing.assert_array_equal(flatten(shuffled.params), flatten(many.params)[order])
    np.testing.assert_array_equal(flatten(alone.params)[0], flatten(many.params)[37])
    curve = alone.history["loss"][0]
    np.testing.assert_array_equal(curve, many.history["loss"][37, : len(curve)])


def test_a_seed_gives_every_trainer_the_same_start():
    starts = [flatten(train(name, seeds=[3], epochs=0).params)[0] for name in ("lm", "gdx")]
    expected = flatten(jaxnet.init(NET, 3, np.column_stack([X.min(0), X.max(0)])))
    np.testing.assert_array_equal(starts, [expected, expected])


def test_new_settings_and_data_compile_nothing():
    train(jaxnet.lm()), train(jaxnet.gdx())
    events = []

    def listen(event, seconds, **_):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        jaxnet.train(NET, 2 * X, -Y, jaxnet.lm(0.5), seeds=50, epochs=7, goal=0.1)
        train(jaxnet.gdx(0.2, momentum=0.5), seeds=3)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not [event for event in events if "compile" in event]


@pytest.mark.parametrize(
    ("trainer", "options", "reason"),
    [
        (jaxnet.lm(), {"goal": 0.02}, "goal met"),
        (jaxnet.lm(), {"epochs": 2}, "epoch limit reached"),
        (jaxnet.lm(min_grad=0.1), {}, "gradient vanished"),
        (jaxnet.lm(max_damping=1e-3), {}, "damping limit reached"),
        (jaxnet.gdx(min_grad=0), {"time_limit": 1e-6, "epochs": 10**6}, "time limit reached"),
        (jaxnet.gd(1e6), {}, "diverged"),
    ],
)
def test_each_stop_reason_can_be_reached(trainer, options, reason):
    assert train(trainer, **options).stop[0] == reason


def test_validation_keeps_the_best_weights_and_record_sees_each_epoch():
    held = X[:10] / 2, Y[:10]
    ensemble = train(seeds=5, validation=held, patience=3, record=lambda p: p[1].bias[0])
    curves = ensemble.history["validation_loss"]
    assert set(ensemble.stop) == {"validation loss stopped falling"}
    np.testing.assert_array_equal(ensemble.best_epoch, np.nanargmin(curves, axis=1))
    np.testing.assert_array_equal(ensemble.epochs, ensemble.best_epoch + 3)
    errors = jaxnet.simulate(ensemble, held[0]) - held[1]
    np.testing.assert_allclose(np.mean(errors**2, axis=(1, 2)), np.nanmin(curves, axis=1))
    recorded = ensemble.history["record"][np.arange(5), ensemble.best_epoch]
    np.testing.assert_array_equal(recorded, ensemble.params[1].bias[:, 0])


def test_one_diverging_seed_spoils_no_other():
    starts = train(jaxnet.gd(0.1), seeds=3, epochs=0).params
    starts[1].weights[1] = 1e200
    mixed, clean = train(jaxnet.gd(0.1), params=starts), train(jaxnet.gd(0.1), seeds=3)
    assert mixed.stop[1] == "diverged"
    np.testing.assert_array_equal(flatten(mixed.params)[::2], flatten(clean.params)[::2])


def test_a_users_own_model():
    def predict(params, x):
        return params["height"] * jnp.exp(-params["rate"] * x)

    def init(key):
        return {"height": jax.random.uniform(key), "rate": 1.0}

    model, x = jaxnet.Custom(init, lambda p, x, y: predict(p, x) - y, predict), np.linspace(0, 2, 9)
    ensemble = jaxnet.train(model, x, 3 * np.exp(-0.7 * x), seeds=3)
    np.testing.assert_allclose(ensemble.params["rate"], 0.7)
    np.testing.assert_allclose(jaxnet.simulate(ensemble, [0.0]), 3)


def test_a_changed_global_is_not_hidden_by_compiled_code():
    settings, t = {}, np.ones(4)

    class Jump:
        def init(self, objective, weights, key):
            return jaxnet.State(weights, objective.loss(weights), {})

        def step(self, objective, state):
            return state._replace(weights=0 * state.weights + settings["to"]), jaxnet.Stop.RUNNING

    shifted = jaxnet.Custom(lambda key: 0.0, lambda level, t, y: level + settings["to"] * t - y)
    net, jump = jaxnet.Network((1, 1), [lambda n: n + settings["to"]]), Jump()
    for settings["to"] in (1.0, 2.0):
        assert jaxnet.train(shifted, t, t).params == pytest.approx(1 - settings["to"])
        jumped = jaxnet.train(jaxnet.Network((1, 1)), t, t, jump, epochs=1)
        outputs = jaxnet.simulate(dataclasses.replace(jumped, net=net), t)
        np.testing.assert_allclose(outputs, 3 * settings["to"])


def test_a_trainers_memory_survives_between_segments():
    class Counter:
        def init(self, objective, weights, key):
            memory = jnp.uint64(2**63 + 1), 1j, jax.random.key(3)
            return jaxnet.State(weights, objective.loss(weights), {}, memory)

        def step(self, objective, state):
            count, turn, key = state.memory
            seen = count % 1000 + 1000 * turn.imag + jax.random.uniform(key)
            memory = count + 1, turn, key
            return state._replace(weights=0 * state.weights + seen, memory=memory), 0

    with jax.disable_jit(), jax.debug_nans():  # which the runner must not inherit
        ensemble = jaxnet.train(jaxnet.Network((1, 1)), [0, 1], [0, 1], Counter(), epochs=300)
    with jax.enable_x64(True):
        expected = (2**63 + 300) % 1000 + 1000 + float(jax.random.uniform(jax.random.key(3)))
    assert ensemble.params[0].bias == pytest.approx(expected, abs=1e-9)


def test_a_users_own_loss_in_float32():
    def counts(outputs, targets):  # Poisson, least where exp(output) is the targets' mean
        return jnp.exp(outputs) - targets * outputs

    net, y = jaxnet.Network((1, 1)), np.array([1.0, 2, 6])
    ensemble = jaxnet.train(net, np.zeros(3), y, loss=counts, dtype=np.float32)
    assert ensemble.params[0].bias.dtype == np.float32
    assert ensemble.params[0].bias[0, 0] == pytest.approx(np.log(3), abs=1e-3)


def test_several_user_threads_neither_hang_nor_change_the_bits():
    def job(_):
        return flatten(train(seeds=60, epochs=20).params)

    expected, threads = job(0), threadpoolctl.threadpool_info()
    pool = concurrent.futures.ThreadPoolExecutor(4)
    for weights in pool.map(job, range(16), timeout=120):
        np.testing.assert_array_equal(weights, expected)
    assert threadpoolctl.threadpool_info() == threads


def test_several_devices_give_the_same_bits():
    program = (
        "from tests.test_engine import *; from jaxnet.engine import machine;"
        "print(len(set(machine.lanes())), flatten(train(seeds=40).params).tobytes().hex())"
    )
    devices, bits = python(program, JAX_NUM_CPU_DEVICES="2").split()
    assert (devices, bits) == ("2", flatten(train(seeds=40).params).tobytes().hex())


def test_ctrl_c_stops_a_long_run():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    train("gdx")
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        train(jaxnet.gdx(min_grad=0), seeds=1000, epochs=10**8, time_limit=0.5)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("jaxnet")]


def test_importing_changes_nothing_and_loads_little():
    program = (
        "import sys, jaxnet; light = 'jax' not in sys.modules;"
        "jaxnet.train, jaxnet.fit; import jax, jax._src.xla_bridge as bridge;"
        "print(light, jax.config.jax_enable_x64, bridge.backends_are_initialized(),"
        " {'pandas', 'matplotlib', 'sklearn', 'distributed'} & set(sys.modules))"
    )
    assert python(program) == "True False False set()"


def test_a_job_that_cannot_fit_is_refused_with_advice():
    with pytest.raises(MemoryError, match=r"would need about .* GB.*gdx"):
        jaxnet.train(jaxnet.Network((1, 1000, 1000, 1)), np.ones(600_000), np.ones(600_000))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": X[:, :1]}, r"shape \(rows, 2\)"),
        ({"x": X.T}, "transposed"),
        ({"y": Y[:-1]}, "40 rows but y has 39"),
        ({"x": np.where(X > 0.9, np.nan, X)}, "NaN at row"),
        ({"y": np.inf * Y}, "infinite"),
        ({"x": X[:0], "y": Y[:0]}, "no rows"),
        ({"y": 1e300 * Y}, "squares overflow"),
        ({"x": pd.DataFrame(X), "y": pd.DataFrame(Y)[::-1]}, "different orders"),
        ({"seeds": []}, "no seeds"),
        ({"seeds": [-1]}, "whole numbers from 0"),
        ({"trainer": "lmm"}, "did you mean 'lm'"),
        ({"loss": "crossentropy"}, "logsig output"),
        ({"weights": -np.ones(40)}, "not negative"),
        ({"slopes": np.ones((40, 3))}, "slopes must have shape"),
    ],
)
def test_bad_input_names_the_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        jaxnet.train(NET, **({"x": X, "y": Y} | change))
