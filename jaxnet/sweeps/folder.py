"""A sweep's folder: its record, its blocks, and who may add to them. docs/sweeps.md has the format.

Every file appears whole or not at all, and a block's file is its only mark of being finished, so
no moment of a sweep is a bad one to be killed in.
"""

import contextlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from jaxnet.files.atomic import write_atomically
from jaxnet.sweeps.grid import Key

FORMAT = 1
RECORD, REPORT, BLOCKS, CURVE = "sweep.json", "report.html", "blocks", "curve:"
_OURS = (RECORD, REPORT, "runs.csv", "summary.csv", "differences.csv", "curves.csv", "split.csv")

Record = dict[str, Any]
Columns = dict[str, np.ndarray]  # one entry a run, except that CURVE columns have one an epoch


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder against other sweeps. The system frees the lock if this process dies."""
    if folder.is_file():
        raise ValueError(f"{folder} is a file, not a folder")
    if not (folder / RECORD).exists():
        for path in (*(folder / name for name in _OURS), *folder.glob(f"{BLOCKS}/*.npz")):
            if path.exists() and not (folder / RECORD).exists():  # a rival may have just begun
                raise ValueError(f"{path} is not from a sweep with a record; use another folder")
    (folder / BLOCKS).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"another sweep is running in {folder}; wait for it to end") from None
    with lock:
        for pattern in (*(f".{name}.*.tmp" for name in _OURS), f"{BLOCKS}/.*.tmp"):
            for draft in folder.glob(pattern):  # left by a kill in the middle of a write
                draft.unlink()
        yield


def read_record(folder: Path) -> Record:
    """The contents of sweep.json."""
    path = folder / RECORD
    if not path.exists():
        raise ValueError(f"{folder} holds no sweep: it has no {RECORD}")
    try:
        record = json.loads(path.read_bytes())
        if record["format"] <= FORMAT:
            cells = {key_of(cell): cell for cell in record["cells"]}
            parts = ("format", "data", "measure", "settings", "varied", "versions", "earlier")
            return {part: record[part] for part in parts} | {"cells": cells}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged ({error})") from None
    raise ValueError(
        f"{path} is in format {record['format']}, from a newer jaxnet; upgrade jaxnet-lm"
    )


def record_bytes(record: Record) -> bytes:
    """The inverse of `read_record`."""
    cells = [record["cells"][key] for key in sorted(record["cells"], key=lambda key: key.rank)]
    return (json.dumps(record | {"cells": cells}, indent=1, ensure_ascii=False) + "\n").encode()


def key_of(cell: Mapping[str, Any]) -> Key:
    """The key of a cell in the record."""
    return Key(cell["hidden"], cell["trainer"], tuple(cell["settings"].items()))


def as_spans(seeds: np.ndarray) -> list[list[int]]:
    """Sorted seeds as the first and last of each unbroken stretch."""
    stretches = np.split(seeds, np.flatnonzero(np.diff(seeds) > 1) + 1)
    return [[int(stretch[0]), int(stretch[-1])] for stretch in stretches if len(stretch)]


def from_spans(spans: list[list[int]]) -> np.ndarray:
    """The inverse of `as_spans`."""
    stretches = (first + np.arange(last - first + 1, dtype=np.int64) for first, last in spans)
    return np.concatenate([np.empty(0, np.int64), *stretches])


def seeds_in(blocks: Mapping[str, list[Columns]], cell_id: str) -> np.ndarray:
    """The sorted seeds of a cell's blocks."""
    seeds = (block["seed"] for block in blocks.get(cell_id, []))
    return np.unique(np.concatenate([np.empty(0, np.int64), *seeds]))


def write_block(folder: Path, cell_id: str, columns: Columns) -> None:
    """Save a finished block."""
    buffer, names = io.BytesIO(), np.array(list(columns))  # a target's name may suit no zip entry
    np.savez(buffer, *columns.values(), names=names)
    write_atomically({folder / BLOCKS / f"{cell_id}-{columns['seed'][0]}.npz": buffer.getvalue()})


def read_blocks(folder: Path) -> dict[str, list[Columns]]:
    """The finished blocks, by their cell's id. A damaged one counts as unfinished."""
    blocks: dict[str, list[Columns]] = {}
    for path in sorted(folder.glob(f"{BLOCKS}/*.npz")):
        content = io.BytesIO(path.read_bytes())
        damage = (zipfile.BadZipFile, EOFError, LookupError, ValueError, RuntimeError)
        with contextlib.suppress(*damage), np.lib.npyio.NpzFile(content) as arrays:
            columns = {name: arrays[f"arr_{n}"] for n, name in enumerate(arrays["names"].tolist())}
            blocks.setdefault(path.stem.partition("-")[0], []).append(columns)
    return blocks
