"""Each trainer's steps, against a plain rewrite or a closed form."""

import math
import pickle

import jax
import numpy as np
import optax
import pytest

import jaxnet
from experiments import plain

NET = jaxnet.Network((2, 4, 1))
LINE = jaxnet.Network((2, 1))
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (40, 2))
CLEAN = np.sin(2 * X[:, :1]) * X[:, 1:]
Y = CLEAN + 0.05 * RNG.normal(size=CLEAN.shape)
DESIGN = np.column_stack([X, np.ones(len(X))])
START = jaxnet.init(NET, 0)


def weights_after(trainer, epochs, net=NET, **options):
    params = START if net == NET else None
    ensemble = jaxnet.train(net, X, Y, trainer, params=params, epochs=epochs, **options)
    return plain.vector((weights[0], bias[0]) for weights, bias in ensemble.params)


def gradient(weights):
    return plain.gradient(NET.sizes, weights, plain.activations(NET.sizes, weights, X), Y)


@pytest.mark.parametrize(("name", "epochs"), [("lm", 15), ("gdx", 300)])
def test_matches_a_plain_loop(name, epochs):
    weights, losses = getattr(plain, name)(NET.sizes, plain.vector(START), X, Y, epochs)
    ensemble = jaxnet.train(NET, X, Y, name, params=START, epochs=epochs)
    np.testing.assert_allclose(ensemble.history["loss"][0], losses, rtol=1e-7)
    np.testing.assert_allclose(weights_after(name, epochs), weights, atol=1e-6)


@pytest.mark.parametrize("rows", [40, 8])  # with 8, the dual system
def test_an_accelerated_step_follows_the_bend_of_the_errors(rows):
    start, x, y, damping, decay = plain.vector(START), X[:rows], Y[:rows], 3.0, 0.1

    def errors(weights):
        return np.append(plain.activations(NET.sizes, weights, x)[-1] - y, decay**0.5 * weights)

    nudges = 1e-6 * np.eye(len(start))
    slopes = np.column_stack([errors(start + h) - errors(start - h) for h in nudges]) / 2e-6
    solve = -np.linalg.inv(slopes.T @ slopes + damping * np.eye(len(start))) @ slopes.T
    step = solve @ errors(start)
    bend = errors(start + step) - errors(start) - slopes @ step
    trainer = jaxnet.lm(damping, accelerated=True)
    ensemble = jaxnet.train(NET, x, y, trainer, params=START, epochs=1, decay=decay)
    moved = plain.vector((weights[0], bias[0]) for weights, bias in ensemble.params)
    np.testing.assert_allclose(moved, start + step + solve @ bend, atol=1e-7)


def test_lm_gets_as_low_as_plain_float64_on_noise_free_data():
    teacher = plain.vector(START)
    y, start = plain.activations(NET.sizes, teacher, X)[-1], 1.02 * teacher
    params = jax.tree.map(lambda leaf: 1.02 * leaf, START)
    ours = jaxnet.train(NET, X, y, jaxnet.lm(min_grad=0), params=params, epochs=200).mse[0]
    assert ours <= max(plain.lm(NET.sizes, start, X, y, 200)[1][-1], 1e-28)


@pytest.mark.usefixtures("x64")
def test_gdx_works_in_a_users_own_optax_loop():
    optimiser = pickle.loads(pickle.dumps(jaxnet.gdx(0.5)))

    def loss(params):
        return jaxnet.sse(NET, params, X, Y) / Y.size

    @jax.jit
    def step(params, state):
        value, grads = jax.value_and_grad(loss)(params)
        updates, state = optimiser.update(grads, state, params, value=value, value_fn=loss)
        return optax.apply_updates(params, updates), state

    params, state = START, optimiser.init(START)
    for _ in range(150):
        params, state = step(params, state)
    expected, losses = plain.gdx(NET.sizes, plain.vector(START), X, Y, 150, rate=0.5)
    assert np.any(np.diff(losses) == 0), "the run should include a vetoed step"
    np.testing.assert_allclose(plain.vector(params), expected, atol=1e-9)


@pytest.mark.parametrize("momentum", [0.0, 0.9])
def test_gd_follows_its_formula(momentum):
    weights = plain.vector(START)
    step = -0.1 * gradient(weights)
    for _ in range(5):
        step = momentum * step - (1 - momentum) * 0.1 * gradient(weights)
        weights = weights + step
    np.testing.assert_allclose(weights_after(jaxnet.gd(0.1, momentum=momentum), 5), weights)


def test_an_optax_optimiser_takes_its_own_steps():
    weights = plain.vector(START)
    for _ in range(3):
        weights = weights - 0.1 * gradient(weights)
    np.testing.assert_allclose(weights_after(optax.sgd(0.1), 3), weights)


def test_rprop_follows_its_formula():
    weights = plain.vector(START)
    sizes, last = np.full(len(weights), 0.07), gradient(weights)
    for _ in range(12):
        now = gradient(weights)
        sizes = sizes * np.where(now * last > 0, 1.2, 0.5)
        weights, last = weights - sizes * np.sign(now), now
    np.testing.assert_allclose(weights_after("rprop", 12), weights)


@pytest.mark.parametrize(
    ("trainer", "tolerance"),
    [("lm", 1e-9), ("scg", 1e-5), (optax.lbfgs(), 1e-6), (jaxnet.gd(0.02, batch=7), 0.02)],
    ids=["lm", "scg", "lbfgs", "mini-batches"],
)
def test_reaches_the_weighted_ridge_solution(trainer, tolerance):
    emphasis = np.linspace(0.5, 2, len(X))
    weighted = DESIGN.T * emphasis
    expected = np.linalg.solve(weighted @ DESIGN + 3 * np.eye(3), weighted @ Y[:, 0])
    ours = weights_after(trainer, 200, LINE, weights=emphasis, decay=3.0)
    np.testing.assert_allclose(ours, expected, atol=tolerance)


def test_br_ends_at_the_fixed_point_of_the_evidence():
    y = DESIGN @ [0.5, -0.3, 0.1] + 5 * (Y - CLEAN)[:, 0]
    ensemble = jaxnet.train(LINE, X, y, jaxnet.br(pooling=math.inf), epochs=300)
    decay, eigenvalues = 1.0, np.linalg.eigvalsh(DESIGN.T @ DESIGN)
    for _ in range(200):
        weights = np.linalg.solve(DESIGN.T @ DESIGN + decay * np.eye(3), y @ DESIGN)
        determined = np.sum(eigenvalues / (eigenvalues + decay))
        noise = np.sum((DESIGN @ weights - y) ** 2) / (len(y) - determined)
        decay = noise * determined / (weights @ weights)
    np.testing.assert_allclose(ensemble.history["decay"][0, -1], decay, rtol=2e-3)
    assert ensemble.history["effective_weights"][0, -1] == pytest.approx(determined, abs=2e-3)


def test_br_is_safe_without_noise_and_with_more_weights_than_rows():
    ensemble = jaxnet.train(jaxnet.Network((2, 25, 1)), X, CLEAN, "br", seeds=2, epochs=150)
    new = 0.8 * X[::-1]
    errors = jaxnet.simulate(ensemble, new) - np.sin(2 * new[:, :1]) * new[:, 1:]
    assert np.abs(errors).max() < 0.03
    assert np.nanmax(ensemble.history["effective_weights"]) <= len(X) + 1e-6


def test_slopes_fix_what_values_alone_cannot():
    x = np.zeros((1, 2))
    slopes = np.array([[[2.0, np.nan]]])
    start = [(np.array([[0.0, 0.7]]), np.zeros(1))]
    weights, bias = jaxnet.train(LINE, x, [5.0], slopes=slopes, params=start).params[0]
    np.testing.assert_allclose([*weights[0, 0], bias[0, 0]], [2, 0.7, 5], atol=1e-8)


@pytest.mark.parametrize(
    "build",
    [lambda: jaxnet.lm(-1), lambda: jaxnet.gdx(momentum=1), lambda: jaxnet.gd(batch=0.5)],
)
def test_a_bad_setting_is_quoted(build):
    with pytest.raises(ValueError, match=r"must be .*, not "):
        build()
