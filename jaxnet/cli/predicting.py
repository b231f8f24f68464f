"""From a file to a model's inputs, and from its answers to the columns of a CSV."""

import argparse
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxnet.cli import shared
from jaxnet.models.columns import Column, as_text, kind_of, position

if TYPE_CHECKING:
    from jaxnet.files.tables import Table
    from jaxnet.models.model import Model

Named = list[tuple[str, Any]]


def load_static(path: str) -> "Model":
    """A model that answers each row by itself."""
    from jaxnet.files.load import load

    model = load(path)
    if model.memory is not None:
        raise needs_forecast(path)
    return model


def needs_forecast(path: str) -> ValueError:
    return ValueError(f"{path} is a series model, which needs the past; use jaxnet forecast")


def reading_defaults(conventions: dict[str, Any]) -> dict[str, Any]:
    """What the training file settled, which a few new rows may be unable to show."""
    return {"like": conventions}


def match_columns(
    table: "Table", wanted: Sequence[str], layouts: Iterable[Sequence[str]] | None
) -> list[str]:
    """The file's column for each wanted name.

    Without `layouts` they are matched by name. With them, the file is taken to have the columns
    of the first layout that is as wide as it is.
    """
    if layouts is None:
        with table.explained():
            return [table.names[position(table.names, name)] for name in wanted]
    for layout in layouts:
        if len(layout) == len(table.names):
            return [table.names[layout.index(name)] for name in wanted]
    turned = "; each sample must be a row" if len(table.rows) == len(wanted) > 1 else ""
    raise ValueError(
        f"{table.path} has {len(table.names)} columns where {len(wanted)} are needed, and "
        f"they cannot be matched by name{turned}"
    )


def input_kinds(columns: Iterable[Column], found: Iterable[str]) -> dict[str, str]:
    """How to read each matched column: as it was read for training."""
    return {name: column.kind for column, name in zip(columns, found, strict=True)}


def labels(model: "Model", probabilities: np.ndarray) -> np.ndarray:
    """The most probable class of each row, as text; empty where the model has no answer."""
    classes = np.array([*_classes(model), ""], dtype="O")
    return classes[np.where(np.isnan(probabilities).any(axis=1), -1, probabilities.argmax(axis=1))]


def probability_columns(model: "Model", probabilities: np.ndarray) -> Named:
    """A column for each class."""
    names = (f"probability_{label}" for label in _classes(model))
    return list(zip(names, probabilities.T, strict=True))


def _classes(model: "Model") -> list[str]:
    classes = model.decoding.classes
    return [] if classes is None else [as_text(label) for label in classes]


def distinct(columns: Named, reserved: Sequence[int] = ()) -> dict[str, Any]:
    """Columns by name. A name that is taken gains an underscore, except at the reserved places."""
    table: dict[str, Any] = {}
    kept = [columns[place][0] for place in reserved]
    for place, (name, values) in enumerate(columns):
        while name in table or (name in kept and place not in reserved):
            name += "_"
        table[name] = values
    return table


def read_test(
    arguments: argparse.Namespace, data: shared.Data
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The test file's inputs and targets, read as the training file's were."""
    place = {"sheet": arguments.test_sheet, "rows": arguments.test_rows}
    options = argparse.Namespace(**vars(arguments) | place)
    defaults = reading_defaults(data.conventions)
    table = shared.open_table(options, arguments.test, **defaults)
    columns = {**data.x, **data.y}
    by_name = table.headed and data.conventions["headed"]
    layouts = None if by_name else [data.conventions["columns"]]
    found = match_columns(table, list(columns), layouts)
    frame = table.frame(found, dict(zip(found, map(kind_of, columns.values()), strict=True)))
    notes = frame.attrs.pop("notes")
    frame = frame.set_axis(list(columns), axis=1)
    trained = set(data.x.join(data.y).itertuples(index=False, name=None))
    if seen := sum(row in trained for row in frame.itertuples(index=False, name=None)):
        if seen == len(frame):
            raise ValueError(f"every row of {arguments.test} is a training row, so it is no test")
        notes.append(f"{seen:,} of the test rows are also training rows, which flatters the test")
    shared.say(notes)
    data.notes.extend([f"{notes[0]}, for testing", *notes[-1:] * bool(seen)])
    return frame[data.x.columns], frame[data.y.columns]
