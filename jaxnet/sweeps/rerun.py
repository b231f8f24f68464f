"""`retrain`: one row of a sweep trained again alone, for the weights that sweeps do not keep."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnet.core import checks
from jaxnet.core.network import Network
from jaxnet.engine.ensemble import Ensemble
from jaxnet.models.model import Members, Model
from jaxnet.sweeps import folder, record
from jaxnet.sweeps.blocks import Plan
from jaxnet.sweeps.data import Data
from jaxnet.sweeps.grid import Key
from jaxnet.sweeps.settings import Settings
from jaxnet.trainers.registry import NAMES


class Retrained(NamedTuple):
    """What `retrain` returns."""

    row: dict[str, Any]  # as in runs.csv, from the seed on
    ensemble: Ensemble  # of one member, with its history, in the network's units
    model: Model | None  # for `predict`, `save` and `export`; None for a `Custom`


def retrain(
    path: str | os.PathLike[str],
    row: Mapping[str, Any],
    x: Any,
    y: Any,
    *,
    trainers: Mapping[str, Any] | None = None,
    models: Mapping[str, Any] | None = None,
    groups: Any = None,
    test: tuple[Any, Any] | None = None,
    mix_versions: bool = False,
) -> Retrained:
    """Train one run of the sweep in `path` again, to the same bits.

    `row` is one of its runs, or a dict of "hidden", "trainer", "seed" and any varied settings.
    The folder supplies the settings. It holds no data or code, so give the rest as `sweep` had it.
    """
    kept = folder.read_record(Path(path))
    key, seed = _key_of(row, kept["cells"]), checks.whole_number("seed", row["seed"])
    trainer = (trainers if isinstance(trainers, Mapping) else {}).get(key.trainer, key.trainer)
    if trainer is key.trainer and trainer not in NAMES:
        raise ValueError(f"trainer {key.trainer!r} is your own; pass the sweep's `trainers`")
    if not key.sizes and key.hidden not in (models or {}):
        raise ValueError(f"model {key.hidden!r} is your own; pass the sweep's `models`")

    common = Settings(**kept["settings"])
    data = Data.of(x, y, groups, test, common)
    own = None if key.sizes or not models else {key.hidden: models[key.hidden]}
    varied = {name: [value] for name, value in key.settings}
    plan = Plan.of(data, common, key.sizes or None, own, {key.trainer: trainer}, varied)
    record.check(kept, record.of_plan(plan, kept["varied"]), True, mix_versions, Path(path))

    ensemble = plan.train(plan.cells[0], np.array([seed]))
    scores = {name: column.item() for name, column in plan.scores(plan.cells[0], ensemble).items()}
    if not isinstance(ensemble.net, Network):
        return Retrained(scores, ensemble, None)
    committee = (Members(ensemble.net, ensemble.params, np.ones(1)),)
    # Unbounded, so that its predictions have the errors that the sweep reported.
    unbounded = np.full(data.sizes[1], np.inf)
    decoding = data.decoding._replace(low=-unbounded, high=unbounded)
    return Retrained(scores, ensemble, Model(data.encoding, committee, decoding))


def _key_of(row: Mapping[str, Any], keys: Mapping[Key, Any]) -> Key:
    for key in keys:
        if (key.hidden, key.trainer) == (str(row["hidden"]), row["trainer"]) and all(
            (None if pd.isna(row.get(name)) else row[name]) == value for name, value in key.settings
        ):
            return key
    raise ValueError(f"the sweep has no {row['hidden']} with {row['trainer']} at those settings")
