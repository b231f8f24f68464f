"""A sweep's folder: killed, resumed, extended, refused, and opened by later releases."""

import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import jaxnet
from jaxnet import sweeps
from jaxnet.sweeps import folder, identity
from jaxnet.sweeps.blocks import Plan

STORED = Path(__file__).parent / "stored" / "sweep"

# Exact in binary, so that every platform has the stored folder's very data.
_n = np.arange(60)
X = np.column_stack([_n * 7 % 61 / 32, _n * 23 % 67 / 32])
Y = X[:, 0] * (X[:, 0] - X[:, 1]) + _n * 5 % 7 / 16
GRID = {"hidden": 2, "seeds": 4, "settings": {"damping": [0.1, 1]}, "epochs": 8, "curves": True}


def sweep(out, x=X, y=Y, **changes):
    return jaxnet.sweep(x, y, out=out, **GRID | changes)


def contents(out, pattern="**/[!.]*.*"):
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in out.glob(pattern)}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    sweep(out := tmp_path_factory.mktemp("unbroken"))
    return out


@pytest.fixture
def out(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "copy")


@pytest.fixture
def trained(monkeypatch):
    """The seeds of each block that gets trained."""
    seeds, run = [], Plan.run
    monkeypatch.setattr(Plan, "run", lambda p, b: seeds.append(b.seeds.tolist()) or run(p, b))
    return seeds


@pytest.fixture
def later_release(monkeypatch):
    later = identity.versions() | {"jaxnet-lm": "99.0", "jax": "99.0"}
    monkeypatch.setattr(identity, "versions", lambda: later)
    monkeypatch.setattr(identity, "_source", lambda module: "rewritten")


@pytest.mark.parametrize("call", [(os, "fsync"), (Path, "replace")])
def test_a_full_disk_at_any_write_loses_no_finished_block(call, unbroken, tmp_path, trained):
    real = getattr(*call)
    for moment in itertools.count():
        out, calls = tmp_path / str(moment), itertools.count()

        def failing(*args, calls=calls, moment=moment):
            if next(calls) == moment:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*args)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(*call, failing)
            try:
                sweep(out)
                break
            except OSError as error:
                assert error.errno == errno.ENOSPC
        saved = len(contents(out, "blocks/*.npz"))
        (out / "blocks" / ".torn.npz.0.tmp").write_bytes(b"PK")  # as a kill would leave it
        trained.clear()
        sweep(out)
        assert len(trained) == 2 - saved
        assert contents(out) == contents(unbroken)
        assert not contents(out, "**/.*.tmp")
    assert moment == 9  # the record, two blocks, five tables and the record again


def test_a_damaged_block_is_trained_again(out, unbroken):
    block, rng = next(out.glob("blocks/*")), np.random.default_rng(0)
    whole, (expected,) = block.read_bytes(), folder.read_blocks(out)[block.stem.partition("-")[0]]
    for place in rng.integers(len(whole), size=100):
        block.write_bytes(whole[:place] + bytes([rng.integers(256)]) + whole[place + 1 :])
        for columns in folder.read_blocks(out).get(block.stem.partition("-")[0], []):
            np.testing.assert_equal(columns, expected)
    block.write_bytes(whole[:-40])
    with pytest.raises(ValueError, match="has lost 4 runs"):
        sweeps.read(out)
    sweep(out)
    assert contents(out) == contents(unbroken)


def test_extending_trains_only_what_is_new_and_gives_the_same_tables(out, tmp_path, trained):
    wider = {"hidden": [2, 0], "settings": {"damping": [10, 1.0, 0.1]}, "seeds": 6}
    assert sweep(out, seeds=[5, 4, 5])["seed"].tolist() == [4, 5, 4, 5]
    sweep(out, **wider)
    assert trained == [[4, 5]] * 2 + [list(range(6))] * 4
    sweep(tmp_path / "at once", **wider)
    assert contents(out, "[!.]*.*") == contents(tmp_path / "at once", "[!.]*.*")


def test_a_report_stays_until_it_lacks_some_runs(out):
    (out / "report.html").write_text("of four seeds")
    sweep(out, seeds=3)
    assert (out / "report.html").exists()
    sweep(out, seeds=5)
    assert not (out / "report.html").exists()


def test_a_trainer_with_a_further_field_is_another_trainer(out):
    record = json.loads((out / "sweep.json").read_bytes())
    del record["cells"][0]["algorithm"]["increase"]
    (out / "sweep.json").write_text(json.dumps(record))
    with pytest.raises(ValueError, match="whose increase is None, not 10"):
        sweep(out, seeds=5)


def test_asking_for_less_drops_nothing(out, unbroken, trained):
    assert len(sweep(out, seeds=2)) == 4
    assert not trained
    assert contents(out) == contents(unbroken)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": Y + 1e-9 * (_n == 3)}, "other data"),
        ({"x": X[:50], "y": Y[:50]}, "60 rows, not 50"),
        ({"groups": _n // 2}, "other data"),
        ({"epochs": 9}, "epochs = 8, not 9"),
        ({"split_seed": 1}, "split seed = 0, not 1"),
        ({"settings": {"damping": 5}}, "trainer settings"),
        ({"settings": None}, "not the defaults"),
        (
            {"trainers": {"lm": lambda damping: jaxnet.lm(damping, increase=2)}},
            "whose increase is 10.0, not 2.0",
        ),
    ],
)
def test_another_sweep_is_refused_and_changes_nothing(changes, message, out, unbroken):
    with pytest.raises(ValueError, match=message):
        sweep(out, **changes)
    assert contents(out) == contents(unbroken)


def test_an_edited_trainer_or_model_is_refused(tmp_path):
    def attempt(rate=0.1, power=1, name="line"):
        line = jaxnet.Custom(lambda key: jnp.ones(2), lambda p, x, y: x**power @ p - y)
        own = {"trainers": {"mine": optax.sgd(rate)}, "models": {name: line}}
        return jaxnet.sweep(X, Y, **own, seeds=1, epochs=2, split=(1, 0, 0), out=tmp_path)

    first = attempt()
    pd.testing.assert_frame_equal(attempt(), first)  # new objects with the same arithmetic
    for edit in ({"rate": 0.2}, {"power": 2}):
        with pytest.raises(ValueError, match="'mine' or model 'line' as it was before an edit"):
            attempt(**edit)
    with pytest.raises(ValueError, match="may have been edited"):
        attempt(rate=0.2, name="other")


def test_a_sweep_that_saved_no_run_binds_nobody(tmp_path, unbroken, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Plan, "run", lambda *_: 1 / 0)
        sweep(tmp_path, epochs=3)
    with pytest.raises(ValueError, match="unfinished"):
        sweeps.read(tmp_path)
    sweep(tmp_path)
    assert contents(tmp_path) == contents(unbroken)


def test_other_results_are_never_overwritten(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(ValueError, match="not from a sweep"):
        sweep(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 2}', "newer jaxnet"), ('{"format": 1', "damaged")]
)
def test_a_newer_or_damaged_record_is_named(text, message, out):
    (out / "sweep.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        sweep(out)


def test_format_1_opens_whole(later_release):
    results = sweeps.read(STORED)
    for name in ("runs", "curves", "summary", "differences"):
        stored = pd.read_csv(STORED / f"{name}.csv", engine="pyarrow")
        pd.testing.assert_frame_equal(getattr(results, name)[list(stored)], stored)


def test_format_1_resumes_in_a_later_release(later_release, tmp_path, trained):
    out = shutil.copytree(STORED, tmp_path / "sweep")
    (out / "runs.csv").unlink()
    stored = sweep(out)
    assert not trained
    assert (out / "runs.csv").read_text() == (STORED / "runs.csv").read_text()

    with pytest.raises(ValueError, match=r"jaxnet-lm 0\.1\.0, and those from 99\.0 could differ"):
        sweep(out, seeds=5)
    sweep(out, seeds=5, mix_versions=True)
    runs = sweep(out, seeds=6)
    assert trained == [[4], [4], [5], [5]]
    pd.testing.assert_frame_equal(runs.query("seed < 4").reset_index(drop=True), stored)
    (earlier,) = json.loads((out / "sweep.json").read_bytes())["earlier"]
    assert earlier["versions"]["jaxnet-lm"] == "0.1.0"
    assert list(earlier["seeds"].values()) == [[[0, 3]]] * 2
