"""What the series commands share: from a file's rows to evenly spaced records."""

import argparse
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd


class Record(NamedTuple):
    """Rows in time order. The index holds the file's row numbers, or 0 where it lacks a step."""

    frame: "pd.DataFrame"
    step: float


def add_time_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("time").add_argument
    add(
        "--time",
        metavar="COLUMN",
        help="the times to sort by (default: the column that looks like a clock), or none",
    )
    add("--record", metavar="COLUMN", help="rows with one label here are a record of their own")


def records(
    frame: "pd.DataFrame", time: str | None, record: str | None
) -> tuple[list[Record], list[str]]:
    """The table's records, with an empty row for each missing step, and what was done."""
    import numpy as np

    from jaxnet.models import timing

    if record is not None and frame[record].isna().any():
        raise ValueError(f"column {record!r} has no value in row {frame[record].isna().idxmax()}")
    parts = [frame] if record is None else [part for _, part in frame.groupby(record, sort=False)]
    if time is None:
        return [Record(part, np.nan) for part in parts], ["Took the rows as evenly spaced steps"]
    found, notes = [], [f"Took {time} as the time"]
    for part in parts:
        places, step, own = timing.timeline(part[time])
        found.append(Record(part.reindex(np.append(part.index, 0)[places]), step))
        notes += own
    steps = [each.step for each in found if each.step > 0]
    if steps and max(steps) > 1.2 * min(steps):
        raise ValueError(f"the records differ in their step, from {min(steps):g} to {max(steps):g}")
    return found, list(dict.fromkeys(notes))[:12]


def held(inputs: "pd.DataFrame", most: int | None = None) -> "pd.DataFrame":
    """The inputs, keeping their last values through at most so many missing steps in a row."""
    import numpy as np

    from jaxnet.dynamic.runs import since

    waited = since(inputs.index.to_numpy() > 0)
    return inputs.iloc[np.arange(len(inputs)) - np.where(waited <= (most or np.inf), waited, 0)]
