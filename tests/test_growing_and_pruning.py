"""Cascade correlation, pruning, both as choices in `fit`, and their pictures."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxnet
from experiments import plain_classical
from jaxnet import report, structure
from jaxnet.core.network import flatten, unflatten
from jaxnet.models import structured
from jaxnet.problems import toys


def is_exact(ensemble, x, y, middle=0.5):
    return np.all((jaxnet.simulate(ensemble, x) > middle) == (y > middle), axis=(1, 2))


@pytest.fixture(scope="module")
def spirals():
    return jaxnet.cascade(*toys.two_spirals(), seeds=8)


@pytest.fixture(scope="module")
def rule():
    """A truth table that ignores its last two inputs, and networks that have learnt it."""
    x = toys.patterns(6)
    y = 1.0 * ((x[:, :1] != x[:, 1:2]) | (x[:, 2:3] * x[:, 3:4] == 1))
    net = jaxnet.Network((6, 3, 1), ["tansig", "logsig"])
    trained = jaxnet.train(net, x, y, seeds=6, decay=1e-3)
    return x, y, trained[is_exact(trained, x, y)]


@pytest.fixture(scope="module")
def pruned(rule):
    x, y, trained = rule
    return jaxnet.prune(trained, x, y)


def test_cascade_fits_the_spirals_with_few_units(spirals):
    x, y = toys.two_spirals()
    assert is_exact(spirals, x, y).all()
    assert spirals.units.mean() <= 9
    np.testing.assert_array_equal(spirals.units, spirals.epochs)
    np.testing.assert_array_equal(spirals.weights, [sum(range(3, n + 4)) for n in spirals.units])
    alone = jaxnet.cascade(x, y, seeds=[5])
    np.testing.assert_array_equal(
        flatten(alone.params), flatten(structure.compact(spirals[5]).params)
    )


def test_cascade_takes_signed_classes_on_any_scale():
    x, y = toys.two_spirals()
    x, y = x * [1e-200, 1e-3] + [0, -5e4], 2 * y - 1
    grown = jaxnet.cascade(x, y, seeds=2)
    assert is_exact(grown, x, y, middle=0).all()
    assert grown.mse.max() < 0.1


def test_published_cascade_needs_its_published_size():
    grown = jaxnet.cascade(*toys.two_spirals(), seeds=8, method="quickprop")
    assert np.abs(jaxnet.simulate(grown, toys.two_spirals()[0]) - toys.two_spirals()[1]).max() < 0.4
    assert 12 <= grown.units.mean() <= 19


def test_gaussian_units_halve_parity():
    x, y = toys.parity(6)
    grown = jaxnet.cascade(x, y, seeds=10, transfer="radbas")
    assert is_exact(grown, x, y).all()
    np.testing.assert_array_equal(grown.units, 3)


def test_cascade_regression_stops_near_the_noise():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-2, 2, (2, 200, 2))

    def truth(x):
        return np.column_stack([500 + 100 * np.sin(2 * x[:, 0]), 0.01 * x[:, 0] * x[:, 1]])

    noise = np.array([5, 1e-3])
    y = truth(x) + noise * rng.normal(size=(200, 2))
    y[::7, 1] = np.nan
    grown = jaxnet.cascade(x, y, seeds=3)
    assert np.all(np.sqrt(np.mean((jaxnet.simulate(grown, new) - truth(new)) ** 2, 1)) < 2 * noise)
    assert grown.units.max() < 20
    np.testing.assert_allclose(grown.loss, grown.mse)
    scaled = np.nanmean(((jaxnet.simulate(grown, x) - y) / np.nanstd(y, axis=0)) ** 2, axis=(1, 2))
    gcv = scaled / (1 - grown.weights / np.isfinite(y).sum()) ** 2
    np.testing.assert_allclose(grown.validation_loss, gcv)
    assert jaxnet.cascade(x, x @ [[1, 2], [3, 4]] + 5).units[0] == 0


def test_surgeon_follows_a_plain_rewrite(rule):
    x, y, trained = rule
    start, table = flatten(trained.params)[0], np.column_stack([x, np.ones(len(x))])
    for settings in ({"epochs": 0, "share": 0.1, "trials": 1}, {"epochs": 3, "trials": 4}):
        ours = jaxnet.prune(trained[0], x, y, decay=0.01, **settings)
        path = plain_classical.prune(table, y[:, 0], start, decay=0.01, **settings)
        theirs = dataclasses.replace(ours, params=unflatten(ours.net, path[:10]), seeds=range(10))
        errors = np.mean((jaxnet.simulate(theirs, x) - y) ** 2, axis=(1, 2))
        first = 1 if settings["epochs"] else 0  # a first epoch of retraining removes nothing
        np.testing.assert_allclose(ours.history["mse"][0, first : first + 10], errors, rtol=1e-3)


@pytest.mark.parametrize("method", ["obs", "obd", "magnitude"])
def test_each_method_removes_its_own_first_choice_from_a_linear_fit(method):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(50, 4)) * [1, 1, 0.01, 100]
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]  # either of these two can stand in for the other
    y = x @ [1, 2, 30, 0.05] + 7
    fitted = structure.from_weights([([1, 2, 30, 0.05], 7)])
    path = jaxnet.prune(fitted, x, y, method=method, epochs=0, trials=1, decay=0)
    smaller = flatten(structure.at_epoch(path, 1).params)[0]
    assert np.flatnonzero(smaller == 0) == {"obs": 0, "obd": 2, "magnitude": 3}[method]
    left, mse = path.history["weights"][0, 1], path.history["mse"][0, 1]
    length = left * (1 + np.log(50) / 2 + np.log(5 / left)) + 50 / 2 * np.log(mse)
    assert path.history["loss"][0, 1] == pytest.approx(length / 50)
    if method == "obs":  # on a quadratic loss its step is the exact refit
        refit = np.linalg.lstsq(np.column_stack([x[:, 1:], np.ones(50)]), y)[0]
        np.testing.assert_allclose(smaller[1:], refit, rtol=1e-4)


def test_pruning_keeps_a_truth_table_exact_and_drops_idle_inputs(rule, pruned):
    x, y, trained = rule
    assert is_exact(pruned, x, y).all()
    assert pruned.weights.max() < 0.7 * trained.net.size
    assert np.all(structure.dropped_inputs(pruned) == [0, 0, 0, 0, 1, 1])
    sizes = pruned.history["weights"]
    assert np.all(sizes[:, 0] == trained.net.size) and np.all(np.nanmin(sizes, axis=1) == 0)
    for epoch in (0, 12, 20):
        then = structure.at_epoch(pruned, epoch)
        np.testing.assert_array_equal(then.weights, sizes[:, epoch])
        outputs = jaxnet.simulate(structure.compact(then), x)
        np.testing.assert_allclose(np.mean((outputs - y) ** 2, axis=(1, 2)), then.mse)


def test_compact_members_compute_the_same():
    rng, x = np.random.default_rng(0), toys.patterns(3)
    net = jaxnet.Network((3, 5, 4, 2), skips=[(0, 2), (1, 3)])
    one = structure.from_weights(jaxnet.init(net, 0), skips=net.skips)[[0, 0, 0]]
    for density in np.linspace(0, 0.6, 30):
        weights = rng.normal(size=(3, net.size)) * (rng.random((3, net.size)) < density)
        sparse = dataclasses.replace(one, params=unflatten(net, weights))
        small = structure.compact(sparse)
        np.testing.assert_allclose(jaxnet.simulate(small, x), jaxnet.simulate(sparse, x))
        np.testing.assert_array_equal(small.weights, sparse.weights)
        assert sum(structure.compact(sparse[0]).net.sizes[1:-1]) == sparse.units[0]


def test_fit_prunes_a_table_to_the_columns_that_matter():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(-2, 2, (240, 3)), columns=["dose", "heat", "idle"])
    y = np.sin(2 * x.dose) + x.heat + 0.05 * rng.normal(size=240)
    model = jaxnet.fit(x, y, structure="prune", hidden=4, split=(0.6, 0.2, 0.2), members=1)
    assert model.scores[0]["rmse"] < 0.08
    assert structured.dropped_columns(model) == ["idle"]
    labels = report.network(model, ax=Figure().subplots()).get_yticklabels()
    assert [label.get_text() for label in labels] == ["dose", "heat", "idle (dropped)"]


def test_fit_grows_a_classifier_only_as_far_as_held_out_rows_allow():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-1, 1, (2, 240, 2))

    def kind(x):
        return np.where(np.abs(x[:, 0]) < 0.35, "middle", np.where(x[:, 1] > 0, "up", "down"))

    model = jaxnet.fit(x, kind(x), structure="grow", split=(0.6, 0.2, 0.2))
    assert np.mean(jaxnet.predict(model, new) == kind(new)) > 0.9
    noise = jaxnet.fit(x, rng.permutation(kind(x)), structure="grow", split=(0.6, 0.2, 0.2))
    assert len(noise.committee[0].net.sizes) <= 3


def test_pictures_show_the_network(spirals, pruned):
    def new():
        return Figure().subplots()

    gate = structure.from_weights([([2, 0, -3], 0.5)], ["hardlim"])
    drawn = report.network(gate, ["$a$", "b", "c"], new())
    assert {text.get_text() for text in drawn.texts} == {"2", "-3", "0.5"}
    assert [t.get_text() for t in drawn.get_yticklabels()] == [r"\$a\$", "b (dropped)", "c"]
    links = spirals.weights[0] - spirals.units[0] - 1
    assert len(report.network(spirals[0], ax=new()).patches) == links

    x, y = toys.xor()
    image = report.activations(structure.truth_table(x, y), x, new()).images[0]
    np.testing.assert_array_equal(image.get_array(), [[0, 0], [1, 0], [0, 1], [0, 0]])
    region = report.boundary(structure.gate("and"), x, y, ax=new()).collections[0].get_paths()[1]
    assert region.contains_points(x).tolist() == [False, False, False, True]
    best = pruned.loss.argmin()
    dot = report.pruning_path(pruned, ax=new()).lines[1]
    assert dot.get_xydata().tolist() == [[pruned.weights[best], 0]]


def test_mistakes_are_named(spirals):
    x, y = toys.xor()
    with pytest.raises(ValueError, match="threshold units"):
        jaxnet.prune(structure.gate("and"), x, y)
    with pytest.raises(TypeError, match="ensemble of networks"):
        jaxnet.prune(jaxnet.Network((2, 1)), x, y)
    with pytest.raises(ValueError, match="did you mean 'obs'"):
        jaxnet.prune(spirals, x, y, method="obss")
    with pytest.raises(ValueError, match="other units"):
        jaxnet.cascade(x, 1e-200 * (y + 2))
    with pytest.raises(ValueError, match="must be a pair"):
        jaxnet.cascade(x, y, validation=x)
    with pytest.raises(ValueError, match="choose one of the 8"):
        report.network(spirals)
