"""`sweep`: train the runs that a folder lacks, save them as they finish, and write its tables."""

import contextlib
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from tqdm import tqdm

from jaxnet.core import checks
from jaxnet.files.atomic import write_atomically
from jaxnet.files.tables.write import csv_bytes
from jaxnet.problems import graduation
from jaxnet.sweeps import cluster, folder, grid, record
from jaxnet.sweeps.blocks import Block, Plan
from jaxnet.sweeps.data import Data
from jaxnet.sweeps.folder import Columns, Record
from jaxnet.sweeps.results import Results
from jaxnet.sweeps.settings import SPLITS, Settings


def sweep(
    x: Any,
    y: Any,
    *,
    hidden: Any = None,
    trainers: Any = "lm",
    seeds: int | Iterable[int] = 10,
    settings: Mapping[str, Any] | None = None,
    models: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    task: Literal["regression", "classification"] | None = None,
    split: Sequence[float] | None = None,
    split_seed: int = 0,
    groups: Any = None,
    ordered: bool = False,
    test: tuple[Any, Any] | None = None,
    scale: bool = True,
    epochs: int = 500,
    goal: float | None = None,
    patience: int | Literal["auto"] | None = "auto",
    curves: bool = False,
    client: Any = None,
    mix_versions: bool = False,
) -> pd.DataFrame:
    """Train every size with every trainer from every seed, and return a row for each run.

    With `out`, the same call resumes a sweep that was killed, and more seeds, sizes or trainers
    extend one. `jaxnet.sweeps.read(out)` gives the summary and the paired differences.

    Args:
        x: Inputs, in any form that `fit` takes.
        y: Targets.
        hidden: A list of sizes, such as [4, 8, (8, 4)], where a tuple is several layers and 0
            is none. By default 10, unless there are `models`.
        trainers: Names, such as ["lm", "gdx"]; or a dict from your own names to trainers, optax
            optimisers, or functions that make one from `settings`.
        seeds: Such as `range(100)`; a number N means seeds 0 to N − 1.
        settings: Trainer settings to vary, such as {"rate": [0.01, 0.1]}. Each goes to every
            trainer that takes it, and "gdx.rate" to that trainer alone.
        models: A dict from your own names to a `Network`, a `Custom`, or a function of
            (inputs, outputs) that returns one. A `Custom` gets the rows unscaled.
        out: The folder. Without one nothing is written. New runs remove its outdated report.
        task: By default, judged from y as `fit` does.
        split: (training, validation, test) shares; by default (0.7, 0.15, 0.15).
        split_seed: Fixes the split, which all runs share.
        groups: A label for each row. A group is never split.
        ordered: The rows are in time order, so validate and test on the last ones.
        test: Separate test rows, as (x, y). The split is then (0.85, 0.15, 0) by default.
        scale: Standardise inputs and targets, by the training rows alone.
        epochs: The most epochs a run.
        goal: Stop when the training error is this low, in the units of the results.
        patience: Stop after this many epochs worse than the best on the validation rows. "auto"
            is 6 for a second-order trainer and 50 for others, whose steps are smaller.
        curves: Also keep the errors of every epoch, in curves.csv.
        client: A Dask `Client`, or a scheduler's address, to train on.
        mix_versions: Add to a folder that other versions of the libraries began.
    """
    if curves and out is None:
        raise ValueError("curves are kept in the sweep's folder, so give `out` too")
    common = Settings(task, split, split_seed, ordered, scale, epochs, goal, patience, curves)
    common, varied = common.checked(test is not None), grid.setting_values(settings)
    wanted = np.unique(checks.seed_list(seeds))
    plan = Plan.of(Data.of(x, y, groups, test, common), common, hidden, models, trainers, varied)
    if (total := len(wanted) * len(plan.cells)) > checks.MAX_SEEDS:
        raise ValueError(f"{total:,} runs is past the limit of {checks.MAX_SEEDS:,}")
    asked = record.of_plan(plan, varied)

    if out is None:
        done: dict[str, list[Columns]] = {}
        with cluster.connected(client) as client:
            _train(plan, _missing(plan, wanted, done), client, done, None)
    else:
        with cluster.connected(client) as client, folder.claimed(Path(out)):
            done = _extend(Path(out), plan, asked, wanted, client, mix_versions)
    return Results.gather(record.listing(asked, asked["cells"], wanted), done).runs


def paper() -> dict[str, Any]:
    """The arguments of the task in "Will I Graduate?": `sweep(**paper(), hidden=[6, 12])`."""
    x, y = graduation.patterns()
    return {
        "x": pd.DataFrame(x, columns=list(graduation.QUESTIONS)),
        "y": pd.Series(y[:, 0], name="graduates"),
        "task": "regression",
        "split": (1, 0, 0),
        "scale": False,
        "epochs": graduation.EPOCHS,
        "goal": graduation.GOAL,
    }


def _extend(
    out: Path, plan: Plan, asked: Record, seeds: np.ndarray, client: Any, mix_versions: bool
) -> dict[str, list[Columns]]:
    """Bring a claimed folder up to the request, and return all its blocks."""
    done = folder.read_blocks(out)
    blocks, whole = _missing(plan, seeds, done), asked
    if (out / folder.RECORD).exists():
        whole = record.joined(folder.read_record(out), asked, done, bool(blocks), mix_versions, out)
    _update(out, {folder.RECORD: folder.record_bytes(whole)})  # before any block that it explains
    _train(plan, blocks, client, done, out)

    before, whole = whole, record.listing(whole, asked["cells"], seeds)
    if whole != before:  # a report on the earlier runs must not pass for one on these
        (out / folder.REPORT).unlink(missing_ok=True)
    results, places = Results.gather(whole, done), plan.data.places
    tables = {
        "runs.csv": results.runs,
        "summary.csv": results.summary,
        "differences.csv": results.differences,
        "curves.csv": results.curves,
        "split.csv": {"sample": np.arange(len(places)), "split": np.array([*SPLITS, ""])[places]},
    }
    files = {name: csv_bytes(table) for name, table in tables.items() if table is not None}
    _update(out, files | {folder.RECORD: folder.record_bytes(whole)})
    return done


def _update(out: Path, files: Mapping[str, bytes]) -> None:
    paths = {out / name: content for name, content in files.items()}
    write_atomically(
        {p: new for p, new in paths.items() if not p.exists() or p.read_bytes() != new}
    )


def _missing(plan: Plan, seeds: np.ndarray, done: Mapping[str, list[Columns]]) -> list[Block]:
    return [
        block
        for place, cell in enumerate(plan.cells)
        for block in plan.blocks(place, np.setdiff1d(seeds, folder.seeds_in(done, cell.key.id)))
    ]


def _train(
    plan: Plan, blocks: list[Block], client: Any, done: dict[str, list[Columns]], out: Path | None
) -> None:
    """Add the blocks to `done`, and to the folder, as each one finishes."""
    total = sum(len(block.seeds) for block in blocks)
    with (
        contextlib.closing(_finished(plan, blocks, client)) as finished,
        tqdm(desc="sweep", total=total, unit=" runs", delay=1.0, leave=False, disable=None) as bar,
    ):
        for block, columns in finished:
            cell_id = plan.cells[block.cell].key.id
            if out is not None:
                folder.write_block(out, cell_id, columns)
            done.setdefault(cell_id, []).append(columns)
            bar.update(len(block.seeds))


def _finished(plan: Plan, blocks: list[Block], client: Any) -> Generator[tuple[Block, Columns]]:
    if client is None or not blocks:
        yield from ((block, plan.run(block)) for block in blocks)
    else:
        yield from cluster.run(client, plan, blocks)
