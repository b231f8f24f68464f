"""Writing files so that a failure, at any moment, leaves the earlier ones whole."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path


def write_atomically(files: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and only when all are on disk move them in.

    A file that is replaced keeps its permissions, and a link is followed.
    """
    places = {path: Path(os.path.realpath(path)) for path in files}
    drafts = {
        path: place.parent / f".{place.name[:40]}.{secrets.token_hex(4)}.tmp"
        for path, place in places.items()
    }
    try:
        for path, content in files.items():
            try:
                _write_draft(drafts[path], places[path], content)
            except OSError as error:  # name the user's file, not the draft
                raise OSError(error.errno, error.strerror, str(path)) from None
        _move_in({drafts[path]: places[path] for path in files})
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()


def _write_draft(draft: Path, place: Path, content: bytes) -> None:
    if place.exists():
        # Moving a file in would get past both of these, which writing to it would not.
        if not place.is_file():
            raise OSError(errno.EISDIR if place.is_dir() else errno.EINVAL, "Not a plain file")
        place.open("r+b").close()
    with draft.open("xb") as file:
        if place.exists():
            shutil.copymode(place, draft)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _move_in(places: Mapping[Path, Path]) -> None:
    """Once begun, Ctrl-C lets this finish, so that no old file is left among the new."""
    try:
        for draft, place in places.items():
            draft.replace(place)
    except KeyboardInterrupt:
        _move_in({draft: place for draft, place in places.items() if draft.exists()})
        raise
