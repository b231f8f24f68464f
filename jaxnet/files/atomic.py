"""Writing files so that a failure, at any moment, leaves the earlier ones whole."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path


def write_atomically(files: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and only when all are on disk move them in."""
    drafts = {path: path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp") for path in files}
    try:
        for path, content in files.items():
            try:
                with drafts[path].open("xb") as draft:
                    draft.write(content)
                    draft.flush()
                    os.fsync(draft.fileno())
            except OSError as error:  # name the user's file, not the draft
                raise OSError(error.errno, error.strerror, str(path)) from None
        for path, draft_path in drafts.items():
            draft_path.replace(path)
    finally:
        for draft_path in drafts.values():
            if draft_path.exists():
                draft_path.unlink()
