"""`jaxnet sweep` and its report, with real processes: one that is killed, and a Dask cluster."""

import base64
import os
import re
import socket
import subprocess
import sys
import time

import jax.numpy as jnp
import numpy as np
import pandas as pd
import psutil
import pytest
from matplotlib.figure import Figure

import jaxnet
from experiments import loopback
from jaxnet import sweeps
from jaxnet.cli.main import main
from jaxnet.report import sweep as report
from jaxnet.sweeps import cluster, folder, identity

TARGET = "<b>$y_$</b>"
X = pd.DataFrame(np.random.default_rng(0).integers(99, size=(60, 2)) / 8, columns=["a", "b"])
Y = (X.a * X.b + np.arange(60) % 7).rename(TARGET)
DAMPINGS = list(range(1, 17))  # a block each, on one compiled loop
GRID = {"hidden": 2, "seeds": 30, "settings": {"damping": DAMPINGS}, "curves": True}
CACHE_ALL = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}


def contents(out, pattern="**/[!.]*.*"):
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in out.glob(pattern)}


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    data = tmp_path_factory.mktemp("data") / "table.csv"
    X.join(Y).to_csv(data, index=False)
    grid = f"--hidden 2 --seeds 30 --curves --set damping={','.join(map(str, DAMPINGS))}"
    return ["sweep", str(data), "--target", TARGET, *grid.split()]


@pytest.fixture(scope="module")
def unbroken(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert main([*command, "--out", str(out)]) == 0
    return out


@pytest.fixture(scope="module")
def dask():
    pytest.importorskip("distributed")
    with loopback.cluster(**CACHE_ALL) as started:
        yield started


def test_a_killed_command_resumes_to_the_same_bytes(command, unbroken, tmp_path, capsys):
    words = [*command, "--out", str(tmp_path)]
    with subprocess.Popen(
        [sys.executable, "-m", "jaxnet", *words], env=os.environ | CACHE_ALL
    ) as first:
        try:
            while first.poll() is None and not any(tmp_path.glob("blocks/*.npz")):
                time.sleep(0.002)
            psutil.Process(first.pid).suspend()
            assert main(words) == 1
            assert "another sweep is running" in capsys.readouterr().err
        finally:
            first.kill()
    saved = {path: path.stat().st_mtime_ns for path in tmp_path.glob("blocks/*.npz")}
    assert 0 < len(saved) < len(DAMPINGS)

    assert main(words) == 0
    assert contents(tmp_path) == contents(unbroken)
    assert saved == {path: path.stat().st_mtime_ns for path in saved}


def test_dask_gives_the_same_bytes_though_a_worker_is_killed(dask, unbroken, tmp_path, monkeypatch):
    (client, workers), write, transfers = dask, folder.write_block, {}

    def received(dask_worker):
        return [key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]]

    def write_and_kill(*block):
        write(*block)
        if len(contents(tmp_path, "blocks/*.npz")) == 8:
            transfers.update(client.run(received))
            workers[0].kill()

    monkeypatch.setattr(folder, "write_block", write_and_kill)
    jaxnet.sweep(X, Y, **GRID, out=tmp_path, client=client.scheduler.address)
    assert workers[0].wait(10) != 0
    assert contents(tmp_path) | contents(unbroken, "report.html") == contents(unbroken)
    assert sorted(map(len, transfers.values())) == [0, 1]  # the data: made on one, copied once


def test_dask_runs_a_users_own_trainer_and_model(dask):
    class Halving:
        def init(self, objective, weights, key):
            return jaxnet.State(weights, objective.loss(weights), {})

        def step(self, objective, state):
            return self.init(objective, state.weights / 2, None), jaxnet.Stop.RUNNING

    level = jaxnet.Custom(lambda key: jnp.array(8.0), lambda p, x, y: p - y)
    own = {"trainers": {"halving": Halving()}, "models": {"level": level}}
    runs = jaxnet.sweep(X, Y, **own, seeds=1, epochs=3, split=(1, 0, 0), client=dask[0])
    assert runs["train_mse"].item() == pytest.approx(np.mean((1 - Y) ** 2))


def test_a_worker_with_other_versions_is_refused(dask, monkeypatch):
    other = identity.versions() | {"jax": "0.1"}
    monkeypatch.setattr(identity, "versions", lambda: other)
    with pytest.raises(ValueError, match="a Dask worker has jax"):
        jaxnet.sweep(X, Y, client=dask[0])


def test_a_silent_scheduler_is_named(command, tmp_path, monkeypatch, capsys):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert main([*command, "--out", str(tmp_path), "--scheduler", address]) == 1
    assert capsys.readouterr().err.endswith(f"no Dask scheduler answers at {address}\n")


def test_a_test_file_and_a_group_column_reach_the_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, groups = X.assign(y=Y), np.arange(51) // 3
    table[:51].assign(batch=groups).to_csv("train.csv", index=False)
    table[51:][["y", "b", "a"]].to_csv("test.csv", index=False, sep=";", decimal=",")
    words = "train.csv --target y --test test.csv --group batch --hidden 2 --seeds 1 --out out"
    assert main(["sweep", *words.split()]) == 0
    held = {"groups": groups, "test": (X[51:], Y[51:])}
    expected = jaxnet.sweep(X[:51], Y[:51], **held, hidden=2, seeds=1)
    pd.testing.assert_frame_equal(sweeps.read("out").runs, expected, check_exact=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give DATA and --target, or --paper"),
        ("--paper --target y", "--paper has its own data"),
        ("--paper --set rate", "--set takes a name and values"),
        ("--paper --set damping=big", "damping must be a number"),
        ("--paper --split 70,30", "--split takes three shares"),
        ("--paper --patience soon", "patience must be a whole number"),
        ("--paper --trainer lm,adam", "unknown trainer 'adam'"),
    ],
)
def test_a_mistake_gets_one_line(words, message, tmp_path, capsys):
    assert main(["sweep", *words.split(), "--out", str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_the_report_has_the_figures_and_keeps_names_as_text(unbroken):
    html, results = (unbroken / "report.html").read_text("utf-8"), sweeps.read(unbroken)
    medians = results.runs.groupby("damping").median(numeric_only=True)
    best = medians["validation_mse"].idxmin()
    assert f"<dd>2 with lm damping={best}</dd>" in html
    assert f"<dd>{medians['test_mse'][best]:.4g}</dd>" in html
    assert TARGET not in html
    assert "&lt;b&gt;$y_$" in html
    images = re.findall(r'base64,([^"]+)', html)
    assert [b"<svg" in base64.b64decode(image) for image in images] == [True] * 5


def test_the_learning_curve_is_the_median_of_the_runs(unbroken):
    results = sweeps.read(unbroken)
    ax = report.plot_curves(results, ax=Figure().add_subplot())
    damping = int(ax.get_legend().get_texts()[0].get_text().rpartition("=")[2])
    curves = results.curves[results.curves["damping"] == damping]
    medians = curves.pivot(index="epoch", columns="seed", values="train_mse").ffill().median(axis=1)
    epochs, drawn = ax.lines[0].get_data()
    np.testing.assert_allclose(drawn, medians[epochs])
