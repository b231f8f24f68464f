"""A sweep's runs as tidy tables."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnet.sweeps import folder, summary
from jaxnet.sweeps.folder import CURVE, Columns, Record
from jaxnet.sweeps.grid import Key


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What `read` returns. Each table is a DataFrame that matches the CSV file of its name.

    Attributes:
        record: The contents of sweep.json: "data", "measure", "settings", "versions", "cells".
        cells: The columns of each size, trainer and setting, in the order of the seeds.
    """

    record: Record
    cells: dict[Key, Columns]

    @classmethod
    def gather(cls, record: Record, blocks: Mapping[str, list[Columns]]) -> "Results":
        """The runs that a record lists, out of the blocks that hold them."""
        cells = {}
        for key in sorted(record["cells"], key=lambda key: key.rank):
            cell = record["cells"][key]
            if len(seeds := folder.from_spans(cell["seeds"])):
                cells[key] = _chosen(key, blocks.get(cell["id"], []), seeds)
        return cls(record, cells)

    def __repr__(self) -> str:
        rows = self.summary[self.summary["measure"] == self.errors[-1]]
        shown = [*self._names, "runs", "failed", "mean", "median", "median_low", "median_high"]
        table = rows[shown].to_string(index=False, float_format="{:.4g}".format, na_rep="")
        return f"{self.errors[-1]} over the seeds, with the median's 95 % interval:\n{table}"

    @property
    def errors(self) -> list[str]:
        """The error columns of those of train, validation and test that have rows."""
        return [f"{split}_{self.record['measure']}" for split in self.record["data"]["rows"]]

    @functools.cached_property
    def ranked(self) -> list[Key]:
        """The cells, best first: by median error on the validation rows, or else in training."""
        return summary.ranked(self.cells, self.errors)

    @functools.cached_property
    def runs(self) -> pd.DataFrame:
        """A row a run."""
        table = self._stacked(
            {
                key: {name: column for name, column in runs.items() if not name.startswith(CURVE)}
                for key, runs in self.cells.items()
            }
        )
        table.insert(2, "seed", table.pop("seed"))
        return table

    @functools.cached_property
    def curves(self) -> pd.DataFrame | None:
        """A row for each epoch of each run, if the sweep kept them."""
        if not self.record["settings"]["curves"]:
            return None
        parts = {}
        for key, runs in self.cells.items():
            lengths = runs["epochs"] + 1
            parts[key] = {
                "seed": np.repeat(runs["seed"], lengths),
                "epoch": np.concatenate([np.arange(length) for length in lengths]),
            } | {n.removeprefix(CURVE): c for n, c in runs.items() if n.startswith(CURVE)}
        table = self._stacked(parts)
        table.insert(2, "seed", table.pop("seed"))
        return table

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each cell and measure: counts, and the mean and median with 95 % intervals."""
        details = [name for name in self.runs if name.endswith("_accuracy") or "_mse:" in name]
        measures = [*self.errors, *details, "epochs"]
        return self._labelled(
            [
                (key, row)
                for key, runs in self.cells.items()
                for row in summary.describe(runs, self.errors, measures)
            ]
        )

    @functools.cached_property
    def differences(self) -> pd.DataFrame | None:
        """A row for each size, pair of trainers and error, if there are two to compare."""
        rows = summary.differences(self.cells, self.errors)
        return self._labelled(rows) if rows else None

    @property
    def _names(self) -> list[str]:
        return ["hidden", "trainer", *self.record["varied"]]

    def _labels(self, keys: Sequence[Key]) -> pd.DataFrame:
        one_layer = all(len(key.sizes) == 1 for key in self.cells)
        labels: dict[str, Any] = {
            "hidden": [key.sizes[0] if one_layer else key.hidden for key in keys],
            "trainer": [key.trainer for key in keys],
        }
        for name in self._names[2:]:
            values = [dict(key.settings).get(name) for key in keys]
            labels[name] = [np.nan if value is None else value for value in values]
        return pd.DataFrame(labels)

    def _labelled(self, rows: Sequence[tuple[Key, dict[str, Any]]]) -> pd.DataFrame:
        keys, values = zip(*rows, strict=True)
        return self._labels(keys).join(pd.DataFrame(list(values)))

    def _stacked(self, parts: Mapping[Key, Columns]) -> pd.DataFrame:
        owner = np.repeat(np.arange(len(parts)), [len(part["seed"]) for part in parts.values()])
        labels = self._labels(list(parts)).iloc[owner].reset_index(drop=True)
        return labels.join(pd.DataFrame(_joined(list(parts.values()))))


def read(path: str | os.PathLike[str]) -> Results:
    """Open a sweep's folder: `.runs`, `.summary`, `.differences`, `.curves` and `.record`."""
    results = Results.gather(folder.read_record(Path(path)), folder.read_blocks(Path(path)))
    if not results.cells:
        raise ValueError(f"the sweep in {path} is unfinished; run it again to resume")
    return results


def _joined(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _chosen(key: Key, blocks: Sequence[Columns], seeds: np.ndarray) -> Columns:
    """The runs of these seeds, in their order."""
    columns = _joined(blocks) if blocks else {"seed": seeds[:0]}
    _, places, _ = np.intersect1d(columns["seed"], seeds, return_indices=True)
    if len(places) < len(seeds):
        raise ValueError(
            f"the sweep's {folder.BLOCKS} folder has lost {len(seeds) - len(places):,} runs of "
            f"{key.hidden} with {key.variant}; sweep all their seeds again to restore them"
        )
    chosen = {}
    for name, column in columns.items():
        if name.startswith(CURVE):
            curves = np.split(column, np.cumsum(columns["epochs"] + 1))
            chosen[name] = np.concatenate([curves[place] for place in places])
        else:
            chosen[name] = column[places]
    return chosen
