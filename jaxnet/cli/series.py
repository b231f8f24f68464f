"""What the series commands share: from a file's rows to evenly spaced records."""

import argparse
from collections.abc import Sequence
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
        help="the times to sort by (default: what looks like a clock); DATE,HOURS for two; or none",
    )
    add("--record", metavar="COLUMN", help="rows with one label here are a record of their own")


def time_words(option: str | None) -> list[str]:
    """The columns that --time names."""
    words = [] if option in (None, "none") else str(option).split(",")
    if len(words) > 2:
        raise ValueError("--time takes one column, or a date's and a time of day's")
    return words


def records(
    frame: "pd.DataFrame", clock: Sequence[str], record: str | None
) -> tuple[list[Record], list[str]]:
    """The table's records, with an empty row for each missing step, and what was done.

    The `clock` is no column, one, or a date and the hours that are added to it.
    """
    import numpy as np
    import pandas as pd

    from jaxnet.models import timing

    if record is not None and frame[record].isna().any():
        raise ValueError(f"column {record!r} has no value in row {frame[record].isna().idxmax()}")
    if len(clock) == 2:
        date, hours = (frame[name] for name in clock)
        if date.dtype.kind != "M" or hours.dtype.kind not in "fi":
            raise ValueError(f"{' and '.join(clock)} should hold a date and a time of day")
        frame = frame.assign(**{clock[0]: date + pd.to_timedelta(hours, "h").dt.round("ms")})
    parts = [frame] if record is None else [part for _, part in frame.groupby(record, sort=False)]
    if not clock:
        return [Record(part, np.nan) for part in parts], ["Took the rows as evenly spaced steps"]
    found, notes = [], [f"Took {' and '.join(clock)} as the time"]
    for part in parts:
        places, step, own = timing.timeline(part[clock[0]])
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
    sources = np.arange(len(inputs)) - np.where(waited <= (most or np.inf), waited, 0)
    return inputs.iloc[sources].set_axis(inputs.index)
