"""Training runs that MATLAB saved, replayed from the weights they started with."""

import numpy as np
import scipy.io

import jaxnet


def read(path):
    return scipy.io.loadmat(path, mat_dtype=True, struct_as_record=False, squeeze_me=True)


def layers(stored):
    """The (weights, bias) pairs of a two-layer network, or of its `revert` field."""
    weights = stored.IW[0], stored.LW[1, 0]
    return [(np.atleast_2d(w), np.atleast_1d(b)) for w, b in zip(weights, stored.b, strict=True)]


def mapminmax(settings, columns):
    return (np.atleast_2d(columns).T - settings.xoffset) * settings.gain + settings.ymin


def assert_same_weights(ensemble, stored, tolerance):
    for ours, theirs in zip(ensemble.params, layers(stored), strict=True):
        for one, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(one[0], other, rtol=0, atol=tolerance)


def test_trainlm(data):
    saved = read(data / "matlab/chemical_trainlm.mat")
    net, record = saved["net"], saved["tr"]
    scaling = net.outputs[-1].processSettings
    x, y = mapminmax(net.inputs.processSettings, saved["x"]), mapminmax(scaling, saved["t"])
    train, held = record.trainInd.astype(int) - 1, record.valInd.astype(int) - 1
    # MATLAB takes the mean error in the target's own units, which only rescales the damping.
    unit = len(train) * scaling.gain**2
    ensemble = jaxnet.train(
        jaxnet.Network((8, 10, 1)),
        x[train],
        y[train],
        jaxnet.lm(1e-3 * unit),
        params=layers(net.revert),
        validation=(x[held], y[held]),
    )
    history = {name: values[0] for name, values in ensemble.history.items()}
    assert (ensemble.epochs[0], ensemble.best_epoch[0]) == (21, record.best_epoch)
    assert ensemble.stop[0] == "validation loss stopped falling"
    np.testing.assert_allclose(history["loss"] / scaling.gain**2, record.perf, rtol=2e-9)
    np.testing.assert_allclose(history["validation_loss"] / scaling.gain**2, record.vperf, 1e-8)
    np.testing.assert_allclose(history["damping"] / unit, record.mu, rtol=1e-12)
    assert_same_weights(ensemble, net, 5e-9)


def test_traingdx(data):
    net = read(data / "matlab/debt_traingdx.mat")["net_keluaran"]
    table = np.loadtxt(data / "matlab/debt_traingdx.csv", delimiter=",", skiprows=1)
    ensemble = jaxnet.train(
        jaxnet.Network((5, 8, 1), ["logsig", "purelin"]),
        table[:, :5],
        table[:, 5],
        jaxnet.gdx(0.4, momentum=0.7),
        params=layers(net.revert),
        epochs=2000,
    )
    assert ensemble.epochs[0] == 2000
    assert_same_weights(ensemble, net, 2e-5)


def test_trainscg(data):
    results = read(data / "matlab/koi_trainscg.mat")["results"]
    net, rows = results.net, results.info.train.indices.astype(int) - 1
    x = mapminmax(net.inputs.processSettings, results.input)
    ensemble = jaxnet.train(
        jaxnet.Network((3675, 10, 2), ["tansig", "softmax"]),
        x[rows],
        results.target.T[rows],
        jaxnet.scg(),
        loss="crossentropy",
        params=layers(net.revert),
        epochs=22,
    )
    assert_same_weights(ensemble, net, 1e-10)
