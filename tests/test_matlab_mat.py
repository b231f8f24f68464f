"""`network` objects in .mat files: real ones, and others written here and run by a plain `sim`."""

import struct
import zlib

import numpy as np
import pytest
import scipy.io

import jaxnet
from jaxnet.cli.main import main
from jaxnet.files.matlab import mat_variables, processing
from jaxnet.files.matlab.blueprint import Step
from jaxnet.models.series import free_run
from tests.matlab_files import (
    NETS,
    as_object,
    assert_same,
    cells,
    fields_of,
    reverse,
    rows_for,
    save_mat,
    sim,
    through_jaxnet,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "nets.mat"


@pytest.mark.parametrize("name", NETS)
def test_an_import_gives_what_sim_does(name, path):
    save_mat(path, net=as_object(fields_of(NETS[name])), x=np.eye(3), note="other variables")
    assert_same(through_jaxnet(NETS[name], path), sim(NETS[name], *rows_for(NETS[name])))


@pytest.mark.parametrize("name", [n for n, net in NETS.items() if net.depth and net.inputs])
def test_predict_is_sim_from_delays_that_hold_zeros(name, path, capsys):
    net = NETS[name]
    x, closed = rows_for(net)
    x[6, -1] = np.nan
    zeros = None if closed is None else [reverse(net.outputs[2], np.zeros(2))] * net.depth
    wanted = sim(net, np.pad(x, ((net.depth, 0), (0, 0))), zeros)
    save_mat(path, net=as_object(fields_of(net)))
    np.testing.assert_allclose(jaxnet.predict(jaxnet.load(path), x), wanted, atol=1e-11)
    np.savetxt(path.with_suffix(".csv"), x, delimiter=",")
    assert main(["predict", str(path), str(path.with_suffix(".csv"))]) == 0
    printed = np.genfromtxt(capsys.readouterr().out.splitlines()[1:], delimiter=",")
    np.testing.assert_allclose(printed[:, 1:-1], wanted, atol=1e-11)


def test_an_open_loop_runs_free_as_its_closed_loop_does(path):
    net = NETS["narx"]
    (transfer, bias, links), output = net.layers
    hidden = transfer, bias, {("x", 1): links["x", 1], ("a", 2): links["x", 2]}
    closed = net._replace(inputs=net.inputs[:1], layers=[hidden, output], open_loop=False)
    save_mat(path, net=as_object(fields_of(net)))
    assert_same(through_jaxnet(closed, path), sim(closed, *rows_for(closed)))


def test_a_measured_output_may_have_a_scaling_of_its_own(path):
    net = NETS["narx"]._replace(inputs=[NETS["narx"].inputs[0], (2, [])])
    save_mat(path, net=as_object(fields_of(net)))
    assert_same(through_jaxnet(net, path), sim(net, *rows_for(net)))


def test_an_elman_network_starts_from_zero_as_in_matlab(path):
    net = NETS["fitnet"]
    (transfer, bias, links), output = net.layers
    recurrent = links | {("a", 1): ([1, 2], np.random.default_rng(0).normal(0, 0.4, (4, 8)))}
    net = net._replace(layers=[(transfer, bias, recurrent), output])
    x = np.random.default_rng(1).normal(size=(9, 3))
    model = jaxnet.load(save_mat(path, net=as_object(fields_of(net))))
    assert_same(jaxnet.forecast(model, x[2:]), sim(net, x))


def test_layers_may_be_numbered_in_any_order(path):
    net = NETS["fitnet"]
    hidden, (transfer, bias, links) = net.layers
    layers = [(transfer, bias, {("a", 2): links["a", 1]}), hidden]
    save_mat(
        path, net=as_object(fields_of(net._replace(layers=layers, outputs={1: net.outputs[2]})))
    )
    assert_same(through_jaxnet(net, path), sim(net, *rows_for(net)))


def test_the_settings_of_old_releases_and_steps_that_change_nothing(path):
    net, fields = NETS["fitnet"], fields_of(NETS["fitnet"])
    ((_, inward),), ((_, outward),) = net.inputs[0][1], net.outputs[2]
    ends = {"xmin": inward["xoffset"], "xmax": inward["xoffset"] + 2 / inward["gain"]}
    moments = {"xmean": outward["xoffset"], "xstd": 3 / outward["gain"], "ymean": -1, "ystd": 3}
    fields["inputs"][0, 0] |= {
        "processFcns": cells(["processpca", "mapminmax"]),
        "processSettings": cells([{"no_change": True}, ends | {"ymin": -1, "ymax": 1}]),
    }
    fields["outputs"][0, 1] = {
        "processFcns": cells(["mapstd"]),
        "processSettings": cells([moments]),
    }
    save_mat(path, net=as_object(fields))
    assert_same(through_jaxnet(net, path), sim(net, *rows_for(net)))


def test_old_settings_let_a_constant_row_pass_unchanged():
    settings = {"xmin": [0, 5], "xmax": [4, 5], "ymin": -1, "ymax": 1}
    step = Step("mapminmax", {name: np.array(value, float) for name, value in settings.items()})
    np.testing.assert_array_equal(processing.scaling(step, 2), [[2, 0], [2, 1]])


def test_after_removedelay_the_measured_output_stays_an_input(path):
    fields = fields_of(NETS["narx"])
    fields["outputs"][0, 1] |= {"feedbackDelay": 1}
    assert len(jaxnet.load(save_mat(path, net=as_object(fields))).encoding.columns) == 3


def test_one_network_among_several_is_named_after_a_colon(path, tmp_path):
    fit, bare, classify = (as_object(fields_of(NETS[n])) for n in ("fitnet", "bare", "patternnet"))
    save_mat(path, net=fit, results={"best": {"net": bare}}, all=cells([None, classify]))
    with pytest.raises(ValueError, match=r"several.*net, results.best.net, all\{2\}, as in nets"):
        jaxnet.load(path)
    with pytest.raises(ValueError, match="no network 'results'"):
        jaxnet.load(f"{path}:results")
    for name, shape in (("net", "3-4-2"), ("results.best.net", "1-1"), ("all{2}", "3-4-3")):
        assert str(jaxnet.load(f"{path}:{name}").committee[0].net) == shape
    runs = np.array([(1, fit), (2, bare)], dtype=[("seed", object), ("net", object)])
    assert (
        str(jaxnet.load(f"{save_mat(path, net=fit, runs=runs)}:runs(2).net").committee[0].net)
        == "1-1"
    )
    assert main(["export", f"{path}:net", str(tmp_path / "net.md")]) == 0
    assert "3-4-2" in (tmp_path / "net.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["old_patternnet", "closed_narx"])
def test_an_import_can_be_saved(name, path, tmp_path):
    save_mat(path, net=as_object(fields_of(NETS[name])))
    jaxnet.save(jaxnet.load(path), tmp_path / "model.npz")
    wanted = through_jaxnet(NETS[name], path)
    np.testing.assert_array_equal(through_jaxnet(NETS[name], tmp_path / "model.npz"), wanted)


def changed(field, place, value):
    fields = fields_of(NETS["fitnet"])
    fields[field][place] = fields[field][place] | value if isinstance(value, dict) else value
    return fields


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (changed("inputWeights", (0, 0), {"weightFcn": "negdist"}), "self-organising map"),
        (changed("layers", (0, 0), {"netInputFcn": "netprod"}), "radial basis network"),
        (changed("layers", (0, 0), {"transferFcn": "netinv"}), "uses netinv"),
        (changed("inputs", (0, 0), {"processFcns": cells(["lvqoutputs"])}), "uses lvqoutputs"),
        (changed("inputs", (0, 0), {"size": 10**9}), "past the limit"),
        (changed("inputWeights", (0, 0), {"delays": 10**9}), "past the limit"),
        (changed("inputWeights", (0, 0), {"delays": [0, 1]}), r"\(4, 3\), where \(4, 6\)"),
        (changed("IW", (0, 0), np.zeros((4, 0))), "no weights yet"),
        (changed("b", (1, 0), np.array([1, np.nan])), "NaN"),
        (changed("layers", (0, 0), "text"), "damaged"),
    ],
)
def test_what_cannot_be_imported_exactly_is_refused_by_name(fields, message, path):
    with pytest.raises(ValueError, match=message):
        jaxnet.load(save_mat(path, net=as_object(fields)))


def test_other_files_are_refused_with_what_to_do(path):
    for variables, message in (
        ({"x": np.eye(2), "tr": {"epochs": 3}}, "no `network` object"),
        ({"net": scipy.io.matlab.MatlabObject(as_object({"a": 1}), "dlnetwork")}, "a dlnetwork"),
    ):
        with pytest.raises(ValueError, match=message):
            jaxnet.load(save_mat(path, **variables))
    for content, message in (
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400), "version 7.3.*-v7"),
        (b"", "not a .mat file"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            jaxnet.load(path)


def test_a_huge_struct_is_refused_unread_and_a_huge_array_is_passed_over(path):
    whole = save_mat(path, net=as_object(fields_of(NETS["bare"]))).read_bytes()

    def with_variable(category):
        size = mat_variables.MAX_BYTES + 8
        packed = zlib.compress(struct.pack("<6I", 14, size, 6, 8, category, 0) + bytes(999))
        path.write_bytes(whole + struct.pack("<II", 15, len(packed)) + packed)
        return path

    assert str(jaxnet.load(with_variable(6)).committee[0].net) == "1-1"
    with pytest.raises(ValueError, match="more than the limit"):
        jaxnet.load(with_variable(2))


@pytest.mark.parametrize("compress", [True, False])
def test_damage_is_refused_and_never_crashes(compress, path):
    rng, net = np.random.default_rng(0), as_object(fields_of(NETS["narx"]))
    whole, refused = save_mat(path, compress, net=net).read_bytes(), 0
    for trial in range(400):
        content = bytearray(whole[: rng.integers(len(whole)) if trial % 10 == 0 else None])
        for place in rng.integers(128, len(whole), 2) if trial % 10 else ():
            content[place] ^= 1 << rng.integers(8)
        path.write_bytes(content)
        try:
            jaxnet.load(path)
        except ValueError as error:
            refused += str(error).startswith(str(path))
    # Only a compressed file has a checksum; in another, a changed weight is just another weight.
    assert refused == 400 if compress else refused > 200


@pytest.mark.parametrize("name", ["chemical_trainlm", "caesarian_nan", "koi_trainscg"])
def test_real_networks_give_the_outputs_that_matlab_saved(name, data):
    file = data / "matlab" / f"{name}.mat"
    saved = scipy.io.loadmat(file, mat_dtype=True, simplify_cells=True)
    x, y = (
        (saved[k] for k in "xy") if "x" in saved else map(saved["results"].get, ("input", "output"))
    )
    model = jaxnet.load(file)
    assert_same(jaxnet.predict(model, x.T), np.atleast_2d(y).T)
    assert not jaxnet.out_of_range(model, x.T)[~np.isnan(x).any(axis=0)].any()


def test_other_real_networks_give_what_their_fields_say(data):
    def fields(file, name):
        options = {"mat_dtype": True, "struct_as_record": False, "variable_names": [name]}
        found = scipy.io.loadmat(data / "matlab" / file, **options)
        return found[name][0, 0]

    def scaled(end, values):
        settings = end[0, 0].processSettings[0, -1][0, 0]
        return (values - settings.xoffset.T) * settings.gain.T - 1

    rng, net = np.random.default_rng(0), fields("poslin_3hidden.mat", "net1")
    x = rng.uniform(*net.inputs[0, 0][0, 0].range.T, (5, 3))
    signal = scaled(net.inputs[0, 0], x).T
    for layer, weights in enumerate([net.IW[0, 0], net.LW[1, 0], net.LW[2, 1], net.LW[3, 2]]):
        signal = weights @ (np.maximum(signal, 0) if layer else signal) + net.b[layer, 0]
    got = jaxnet.predict(jaxnet.load(data / "matlab" / "poslin_3hidden.mat"), x)
    assert_same(scaled(net.outputs[0, 3], got), signal.T)

    net = fields("narx_open.mat", "net")
    u, y = (rng.uniform(*end[0, 0].range.T, (27, len(end[0, 0].range))) for end in net.inputs.flat)
    taps = scaled(net.inputs[0, 0], u)[25:8:-1].ravel(), scaled(net.inputs[1, 0], y)[25::-1].ravel()
    hidden = np.tanh(net.IW[0, 0] @ taps[0] + net.IW[0, 1] @ taps[1] + net.b[0, 0][:, 0])
    got = free_run(jaxnet.load(data / "matlab" / "narx_open.mat"), u, y).predicted[26:]
    assert_same(scaled(net.outputs[0, 1], got), net.LW[1, 0] @ hidden + net.b[1, 0])
