"""Gates, typed networks, the perceptron and delta rules, and Upstart."""

import itertools

import numpy as np
import pytest
import scipy.optimize

import jaxnet
from experiments import plain_classical
from jaxnet import structure
from jaxnet.problems import toys


def answers(ensemble, x):
    return jaxnet.simulate(ensemble, x)[..., 0]


def with_ones(x):
    return np.column_stack([x, np.ones(len(x))])


def vectors(ensemble):
    ((weights, bias),) = ensemble.params
    return np.column_stack([weights[:, 0], bias])


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("name", "bits", "rule"), [("and", 3, all), ("or", 4, any), ("not", 1, lambda row: not row[0])]
)
def test_gates(name, bits, rule, signed):
    x = toys.patterns(bits)
    coded = (lambda a: 2 * a - 1) if signed else (lambda a: a)
    outputs = answers(structure.gate(name, bits, signed=signed), coded(x))[0]
    np.testing.assert_array_equal(outputs, coded(np.array([rule(row) for row in x], float)))


def test_one_hidden_layer_reproduces_every_truth_table_of_three_bits():
    x = toys.patterns(3)
    for y in map(np.array, itertools.product((0, 1), repeat=8)):
        network = structure.truth_table(x, y)
        np.testing.assert_array_equal(answers(network, x)[0], y)
        assert network.units[0] == y.sum()
    both = 2 * toys.patterns(3)[::-1, :2] - 1
    signed = structure.truth_table(2 * x - 1, both)
    np.testing.assert_array_equal(jaxnet.simulate(signed, 2 * x - 1)[0], both)


def test_trace_matches_backpropagation_by_hand():
    first, second, row = np.array([[0.6, 0.1], [-0.2, 0.3]]), np.array([0.5, -0.8]), [1.0, 2.0]
    network = structure.from_weights([(first, [0.1, 0]), (second, 0.2)], ["logsig", "logsig"])
    hidden = 1 / (1 + np.exp(-(first @ row + [0.1, 0])))
    output = 1 / (1 + np.exp(-(second @ hidden + 0.2)))
    delta = (1 - output) * output * (1 - output)
    table = structure.trace(network, row, 1)
    np.testing.assert_allclose(table.net_input[:2], [0.9, 0.4])
    np.testing.assert_allclose(table.output, [*hidden, output])
    np.testing.assert_allclose(table.error, [*(delta * second * hidden * (1 - hidden)), delta])


@pytest.mark.parametrize("table", range(5))
def test_perceptron_converges_within_the_mistake_bound(table):
    x, y = toys.two_clouds(40, gap=0.2, seed=table)
    rows = with_ones(x) * (2 * y - 1)
    margins = scipy.optimize.LinearConstraint(rows, lb=1)
    widest = scipy.optimize.minimize(lambda w: w @ w, np.ones(3), constraints=margins)
    units = jaxnet.perceptron(x, y, seeds=20)
    assert set(units.stop) == {"goal met"}
    assert np.all(answers(units, x) == y.T)
    assert np.nanmax(units.history["mistakes"]) <= np.sum(rows**2, axis=1).max() * widest.fun
    np.testing.assert_array_equal(vectors(jaxnet.perceptron(x, y, seeds=[17])), vectors(units[17]))


def test_perceptron_reports_failure_on_xor_and_pockets_the_best_line():
    x, y = (np.tile(table, (10, 1)) for table in toys.xor())
    units = jaxnet.perceptron(x, 2 * y - 1, seeds=10, epochs=100)
    assert set(units.stop) == {"epoch limit reached"}
    np.testing.assert_array_equal(np.mean(answers(units, x) == 2 * y.T - 1, axis=1), 0.75)


def test_perceptron_rate_decays():
    # One row, wrong by far: each epoch adds its own rate times (x, 1).
    settings = {"seeds": [3], "spread": 100, "rate_decay": 1, "pocket": False, "epochs": 3}
    units = jaxnet.perceptron([[2.0]], [1], record=structure.snapshot, **settings)
    path = np.vstack([vectors(structure.at_epoch(units, epoch)) for epoch in range(4)])
    np.testing.assert_allclose(np.diff(path, axis=0), np.outer([1, 1 / 2, 1 / 3], [2, 1]))


def test_batch_delta_rule_follows_a_plain_loop():
    x, y = toys.two_clouds(40, gap=-1)
    start = vectors(structure.delta_rule(x, y, epochs=0, standardise=False))[0]
    units = structure.delta_rule(x, y, epochs=5, rate=0.1, standardise=False)
    weights, losses = plain_classical.delta_rule(with_ones(x), y[:, 0], start, 0.1, 5)
    np.testing.assert_allclose(vectors(units)[0], weights)
    np.testing.assert_allclose(units.history["loss"][0, :5], losses)


@pytest.mark.parametrize(("online", "tolerance"), [(False, 1e-8), (True, 2e-3)])
def test_delta_rule_reaches_least_squares_on_any_scale(online, tolerance):
    x, y = toys.two_clouds(40, gap=-1)
    x = x * [1e-3, 50] + [0, 2000]
    best = with_ones(x) @ np.linalg.lstsq(with_ones(x), y)[0]
    units = structure.delta_rule(x, y, seeds=5, online=online)
    assert np.abs(answers(units, x) - best.T).max() < tolerance


def test_upstart_needs_one_unit_a_bit_for_parity():
    x, y = toys.parity(5)
    trees = jaxnet.upstart(x, y, seeds=10)
    assert np.all(answers(trees, x) == y.T)
    np.testing.assert_array_equal(trees.units + 1, 5)


@pytest.mark.parametrize("table", range(4))
def test_upstart_is_exact_even_when_its_units_barely_train(table):
    x, y = toys.random_boolean(5, table)
    real = np.random.default_rng(table).normal(size=x.shape) * 100
    for inputs, targets in ((x, y), (real, 2 * y - 1), (x, 0 * y), (x, 0 * y + 1)):
        trees = jaxnet.upstart(inputs, targets, seeds=3, passes=2)
        assert np.all(answers(trees, inputs) == targets.T)


def test_a_tree_is_an_ordinary_model(tmp_path):
    x, y = toys.parity(5)
    jaxnet.save(jaxnet.as_model(jaxnet.upstart(x, y)), tmp_path / "tree.npz")
    np.testing.assert_array_equal(jaxnet.predict(jaxnet.load(tmp_path / "tree.npz"), x), y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxnet.perceptron([[0], [1]], [1, 2]), "all 0 or 1"),
        (lambda: jaxnet.perceptron([[0], [1]], [1, np.nan]), "NaN at row 1"),
        (lambda: jaxnet.upstart([[0], [1], [0]], [0, 1, 1]), "rows 0 and 2"),
        (lambda: jaxnet.upstart([[0], [1]], np.eye(2)), "one output"),
        (lambda: structure.gate("xor"), "unknown gate"),
        (lambda: structure.gate("not", 2), "one input"),
        (lambda: structure.truth_table([[0.5], [1]], [0, 1]), "inputs of a truth table"),
        (lambda: structure.from_weights([([1, 1], 0), ([1, 1], 0)]), "layer 2"),
        (lambda: structure.trace(structure.gate("or"), [1, 0, 1]), r"\(rows, 2\)"),
        (lambda: structure.at_epoch(structure.gate("or"), 1), "snapshot"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
