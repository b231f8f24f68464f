"""Every file goes through `write_atomically`: whatever fails, nothing is lost or exposed."""

import errno
import os
from pathlib import Path

import pytest

import jaxnet
from jaxnet.files.atomic import write_atomically

STORED = Path(__file__).parent / "stored" / "models"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / name for name in "abc"]
    write_atomically(dict.fromkeys(paths, b"old"))
    return dict.fromkeys(paths, b"new")


def contents(folder):
    return [path.read_bytes() for path in sorted(folder.iterdir()) if path.is_file()]


def fail_once(monkeypatch, owner, name, call, error):
    real, calls = getattr(owner, name), iter(range(100))

    def failing(*arguments):
        if next(calls) == call:
            raise error
        return real(*arguments)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize("call", range(3))
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_while_writing_keeps_every_old_file(files, tmp_path, monkeypatch, call, error):
    fail_once(monkeypatch, os, "fsync", call, error)
    with pytest.raises(type(error)):
        write_atomically(files)
    assert contents(tmp_path) == [b"old"] * 3


@pytest.mark.parametrize("call", range(3))
def test_ctrl_c_while_moving_in_never_mixes_old_and_new(files, tmp_path, monkeypatch, call):
    fail_once(monkeypatch, Path, "replace", call, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        write_atomically(files)
    assert contents(tmp_path) == [b"new"] * 3


def test_a_folder_in_the_way_is_named_before_anything_is_replaced(files, tmp_path):
    (tmp_path / "d").mkdir()
    with pytest.raises(IsADirectoryError) as caught:
        write_atomically(files | {tmp_path / "d": b"new"})
    assert caught.value.filename == str(tmp_path / "d")
    assert contents(tmp_path) == [b"old"] * 3


@posix_only
@pytest.mark.parametrize("locked", [".", "c"])
def test_what_is_read_only_is_left_alone(files, tmp_path, locked):
    if os.getuid() == 0:
        pytest.skip("root may write anywhere")
    (tmp_path / locked).chmod(0o500)
    with pytest.raises(PermissionError):
        write_atomically(files)
    (tmp_path / locked).chmod(0o700)
    assert contents(tmp_path) == [b"old"] * 3


@posix_only
def test_a_private_file_stays_private_and_a_link_stays_a_link(files, tmp_path):
    link = tmp_path / ("n" * 255)
    link.symlink_to(tmp_path / "a")
    (tmp_path / "a").chmod(0o600)
    write_atomically({link: b"new", tmp_path / ("m" * 255): b"long"})
    assert contents(tmp_path) == [b"new", b"old", b"old", b"long", b"new"]
    assert link.is_symlink()
    assert link.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["net.mat", "net.m", "data.xlsx"])
def test_save_does_not_write_over_a_file_of_another_format(tmp_path, name):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(ValueError, match="another format"):
        jaxnet.save(jaxnet.load(STORED / "imported.npz"), tmp_path / name)
    assert contents(tmp_path) == [b"old"]
