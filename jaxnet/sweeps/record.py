"""The record of what a sweep is, and whether a request may join the one in its folder."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxnet.sweeps import folder, identity
from jaxnet.sweeps.blocks import Plan
from jaxnet.sweeps.folder import Columns, Record
from jaxnet.sweeps.grid import Key

_PARTS = (("model", "model", "hidden"), ("algorithm", "trainer", "variant"))


def of_plan(plan: Plan, varied: Mapping[str, list[Any]]) -> Record:
    """The record of a sweep that has listed no runs yet."""
    data = plan.data
    cells = {
        cell.key: cell.key._asdict()
        | {"settings": dict(cell.key.settings), "id": cell.key.id, "seeds": []}
        | identity.describe(plan, cell)
        for cell in plan.cells
    }
    task = "regression" if data.decoding.classes is None else "classification"
    return {
        "format": folder.FORMAT,
        "data": {
            "sha256": data.digest,
            "inputs": data.encoding.names,
            "targets": list(data.decoding.names),
            "rows": {split: len(x) for split, (x, _) in data.encoded.items()},
            "split_sha256": identity.digest(data.places),
        },
        "measure": data.measure,
        "settings": plan.settings._replace(task=task)._asdict(),
        "varied": dict(varied),
        "versions": identity.versions(),
        "earlier": [],
        "cells": cells,
    }


def listing(record: Record, keys: Collection[Key], seeds: np.ndarray) -> Record:
    """The record with these seeds added to those that these cells list as finished."""
    cells = dict(record["cells"])
    for key in keys:
        listed = np.union1d(folder.from_spans(cells[key]["seeds"]), seeds)
        cells[key] = cells[key] | {"seeds": folder.as_spans(listed)}
    return record | {"cells": cells}


def joined(
    old: Record,
    new: Record,
    done: Mapping[str, list[Columns]],
    adding: bool,
    mix_versions: bool,
    path: Path,
) -> Record:
    """The record of a folder that holds `old` and the blocks `done`, once `new` has joined it."""
    # What has no runs binds nobody: a trainer that failed at once may be mended and tried again.
    cells = {key: cell for key, cell in old["cells"].items() if cell["seeds"] or cell["id"] in done}
    if not cells:
        return new
    old = old | {"cells": cells}
    check(old, new, adding, mix_versions, path)
    if adding and (old["versions"] != new["versions"] or _recoded(old, new)):
        runs = {c["id"]: folder.as_spans(folder.seeds_in(done, c["id"])) for c in cells.values()}
        earlier = [*old["earlier"], {"versions": old["versions"], "seeds": runs}]
        old |= {"versions": new["versions"], "earlier": earlier}
        cells = {
            key: cell | {"code": new["cells"].get(key, {}).get("code")}
            for key, cell in cells.items()
        }
    return old | {"varied": new["varied"], "cells": new["cells"] | cells}


def check(old: Record, new: Record, adding: bool, mix_versions: bool, path: Path) -> None:
    """Refuse a request that does not belong with `old`. `adding` says that it has runs to train."""
    for difference in _differences(old, new):
        raise ValueError(f"{path} holds a sweep with {difference}; use another folder")

    recoded = _recoded(old, new)
    own = [key for key in recoded if identity.OWN in (new["cells"][key][p] for p, *_ in _PARTS)]
    changed = [name for name, now in new["versions"].items() if old["versions"].get(name) != now]
    # Other versions compile the same source to other code, which is then no sign of an edit.
    for key in [] if changed else own if mix_versions else recoded:
        model = f" or model {key.hidden!r}" if new["cells"][key]["model"] == identity.OWN else ""
        raise ValueError(
            f"{path} holds a sweep with trainer {key.trainer!r}{model} as it was before an edit; "
            f"use another folder"
        )
    if changed and (adding or own) and not mix_versions:
        name = changed[0]
        raise ValueError(
            f"{path} holds runs from {name} {old['versions'].get(name)}, and those from "
            f"{new['versions'][name]} could differ; install that version, use another folder, "
            f"or allow both with --mix-versions (mix_versions=True)"
        )


def _recoded(old: Record, new: Record) -> list[Key]:
    return [
        key
        for key, cell in new["cells"].items()
        if old["cells"].get(key, cell)["code"] not in (cell["code"], None)
    ]


def _differences(old: Record, new: Record) -> Iterator[str]:
    if old["data"]["sha256"] != new["data"]["sha256"]:
        yield f"other data ({_data_difference(old['data'], new['data'])})"
    for name, was in old["settings"].items():
        if was != new["settings"][name]:
            yield f"{name.replace('_', ' ')} = {was}, not {new['settings'][name]}"
    if old["data"]["split_sha256"] != new["data"]["split_sha256"]:
        yield "its rows split in another way"
    was, now = old["varied"], new["varied"]
    if was.keys() != now.keys() or any(set(was[name]) - set(now[name]) for name in was):
        hint = " (to add values, list the old ones too)" * (was.keys() == now.keys())
        yield f"trainer settings {was or 'at their defaults'}, not {now or 'the defaults'}{hint}"
    yield from _namesakes(old["cells"], new["cells"], old["versions"] == new["versions"])


def _data_difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    for part in ("targets", "inputs"):
        if old[part] != new[part]:
            return f"its {part} are {', '.join(old[part][:12])}"
    if (rows := sum(old["rows"].values())) != sum(new["rows"].values()):
        return f"{rows:,} rows, not {sum(new['rows'].values()):,}"
    return "the values, their order, the task, the groups or the test rows differ"


def _namesakes(old: Mapping[Key, Any], new: Mapping[Key, Any], one_release: bool) -> Iterator[str]:
    """Models and trainers that have the name of an old one, but may not be the same."""
    for part, what, field in _PARTS:
        before = {getattr(key, field): cell[part] for key, cell in old.items()}
        for key, cell in new.items():
            name, now = getattr(key, field), cell[part]
            then = before.get(name, now)
            for each in then | now:
                was, new_value = then.get(each), now.get(each)
                # A later release may add or drop a field.
                if was != new_value and (one_release or None not in (was, new_value)):
                    yield f"another {what} named {name!r}, whose {each} is {was}, not {new_value}"

        # A user's code is known only by what it computes in a cell, so one cell must be in both.
        field = "trainer" if what == "trainer" else field
        own = {getattr(key, field) for key, cell in new.items() if cell[part] == identity.OWN}
        unchecked = own - {getattr(key, field) for key in new if key in old}
        for key in old:
            if getattr(key, field) in unchecked:
                yield (
                    f"a {what} named {getattr(key, field)!r} that may have been edited, which can "
                    f"be checked only while {key.hidden} with {key.variant} stays in the request"
                )
