"""The network, its starting weights and its curvature, against plain rewrites and `jacfwd`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnet
from experiments import plain
from jaxnet.core.curvature import Dual, Primal
from jaxnet.core.losses import as_loss
from jaxnet.core.network import flatten, unflatten
from jaxnet.core.network_objective import NetworkObjective

pytestmark = pytest.mark.usefixtures("x64")


def test_forward_and_sse_match_a_plain_stack():
    rng, net = np.random.default_rng(0), jaxnet.Network((3, 5, 4, 2))
    params, x, y = jaxnet.init(net, 0), rng.normal(size=(9, 3)), rng.normal(size=(9, 2))
    expected = plain.activations(net.sizes, plain.vector(params), x)[-1]
    np.testing.assert_allclose(jaxnet.forward(net, params, x), expected, rtol=1e-13)
    assert jaxnet.sse(net, params, x, y) == pytest.approx(np.sum((expected - y) ** 2))


def test_a_skip_puts_the_earlier_layer_first():
    net = jaxnet.Network((1, 1, 1), ["logsig", "poslin"], skips=[(0, 2)])
    params = (jaxnet.Layer([[2.0]], [1.0]), jaxnet.Layer([[3.0, 5.0]], [-4.0]))
    params = tuple(jaxnet.Layer(*map(np.array, layer)) for layer in params)
    expected = [[3 + 5 / (1 + np.exp(-3)) - 4], [0.0]]
    np.testing.assert_allclose(jaxnet.forward(net, params, [[1.0], [-1.0]]), expected)


@pytest.mark.parametrize(("transfer", "active"), [("tansig", 2), ("logsig", 4)])
def test_nguyen_widrow_tiles_the_ranges(transfer, active):
    ranges = np.array([[0, 1], [7, 7], [-30, 10], [2, 3]])
    net = jaxnet.Network((4, 6, 1), [transfer, "purelin"])
    (weights, bias), output = jaxnet.init(net, 5, ranges)
    length, on_unit_ranges = 0.7 * active * 6 ** (1 / 3), weights * np.ptp(ranges, axis=1) / 2
    np.testing.assert_allclose(np.linalg.norm(on_unit_ranges, axis=1), length)
    at_centre = weights @ ranges.mean(axis=1) + bias
    offsets = length * np.linspace(-1, 1, 6) * np.sign(weights[:, 0])
    np.testing.assert_allclose(at_centre, offsets, atol=1e-12)
    assert not weights[:, 1].any()
    assert np.abs(output.weights).max() < 1


def test_init_under_vmap_gives_the_same_draws():
    net = jaxnet.Network((2, 3, 1))
    stacked = jax.vmap(lambda seed: jaxnet.init(net, seed))(jnp.arange(3))
    np.testing.assert_array_equal(flatten(stacked)[2], flatten(jaxnet.init(net, 2)))


CASES = {
    "no hidden layer": (jaxnet.Network((3, 2)), 20),
    "pair tables over chunks": (jaxnet.Network((9, 12, 2)), 500),
    "deep, with skips and a user's function": (
        jaxnet.Network(
            (3, 4, 3, 2),
            ["poslin", lambda n: jnp.cumsum(jnp.sin(n), -1), "logsig"],
            [(0, 2), (1, 3)],
        ),
        40,
    ),
    "more weights than errors": (jaxnet.Network((20, 4, 2)), 10),
}


@pytest.mark.parametrize(("net", "rows"), CASES.values(), ids=CASES)
def test_fast_curvature_equals_jacfwd_over_the_whole_pytree(net, rows):
    rng, params = np.random.default_rng(1), jaxnet.init(net, 1)
    x, y = rng.normal(size=(rows, net.sizes[0])), rng.normal(size=(rows, net.sizes[-1]))
    emphasis = rng.uniform(0.5, 2, y.shape)
    y[3, 1] = np.nan
    root = np.sqrt(emphasis * ~np.isnan(y))

    def residuals(params):
        return (root * (jaxnet.forward(net, params, x) - np.nan_to_num(y))).ravel()

    errors, slopes = jax.jit(lambda p: (residuals(p), flatten(jax.jacfwd(residuals)(p))))(params)
    objective = NetworkObjective.on_table(net, x, y, emphasis)
    curvature = jax.jit(NetworkObjective.curvature)(objective, flatten(params))
    assert isinstance(curvature, Dual if rows == 10 else Primal)
    gram = curvature.jacobian.T @ curvature.jacobian if rows == 10 else curvature.gram
    np.testing.assert_allclose(gram, slopes.T @ slopes, atol=1e-10)
    np.testing.assert_allclose(curvature.gradient, errors @ slopes, atol=1e-10)


@pytest.mark.parametrize(("output", "classes"), [("logsig", 1), ("softmax", 3)])
def test_cross_entropy_curvature_is_the_hessian_of_a_linear_model(output, classes):
    rng, net = np.random.default_rng(2), jaxnet.Network((2, classes), [output])
    x, y = rng.normal(size=(30, 2)), np.eye(3)[rng.integers(3, size=30)][:, :classes]

    def half_loss(weights):
        p = jaxnet.forward(net, unflatten(net, weights), x)
        return -jnp.sum(y * jnp.log(p) + (classes == 1) * (1 - y) * jnp.log1p(-p)) / 2

    weights = rng.normal(size=net.size)
    objective = NetworkObjective.on_table(net, x, y, error=as_loss("crossentropy", net))
    gram, gradient = jax.jit(NetworkObjective.curvature)(objective, weights)
    np.testing.assert_allclose(gram, jax.jit(jax.hessian(half_loss))(weights), atol=1e-10)
    np.testing.assert_allclose(gradient, jax.jit(jax.grad(half_loss))(weights), atol=1e-10)


def test_the_inverse_diagonal_of_a_matrix_large_enough_to_halve():
    slopes = np.random.default_rng(0).normal(size=(300, 211))
    gram = slopes.T @ slopes
    diagonal = jax.jit(Primal.inverse_diagonal)(Primal(gram, gram[0]), 0.5)
    np.testing.assert_allclose(diagonal, np.diag(np.linalg.inv(gram + 0.5 * np.eye(211))))


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_damped_step_equals_stacked_least_squares(form):
    rng = np.random.default_rng(3)
    slopes, errors = rng.normal(size=(5, 12)), rng.normal(size=5)
    weights, decay = rng.normal(size=12), rng.uniform(0.1, 1, 12)
    model = Dual(slopes, errors) if form == "dual" else Primal(slopes.T @ slopes, errors @ slopes)

    @jax.jit
    def solve(model):
        return model.penalised(decay, weights).step(0.3), model.inverse_diagonal(decay)

    step, diagonal = solve(model)
    stacked = np.vstack([slopes, np.diag(decay**0.5), 0.3**0.5 * np.eye(12)])
    target = -np.concatenate([errors, decay**0.5 * weights, np.zeros(12)])
    np.testing.assert_allclose(step, np.linalg.lstsq(stacked, target)[0], rtol=1e-10)
    inverse = np.linalg.inv(slopes.T @ slopes + np.diag(decay))
    np.testing.assert_allclose(diagonal, np.diag(inverse), rtol=1e-10)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (((8,),), "inputs and outputs"),
        (((8, 0, 1),), "at least 1"),
        (((8, 3, 1), ["tansig"]), "must list 2"),
        (((8, 3, 1), ["tansg", "purelin"]), "did you mean 'tansig'"),
        (((8, 3, 1), None, [(2, 0)]), "jump forward"),
    ],
)
def test_a_bad_network_names_the_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        jaxnet.Network(*arguments)
