"""Predict the rows of a table, as CSV on standard output.

Each row of DATA gives one row out, in order: its row number, the prediction under the
target's name, an interval or each class's probability, and out_of_range, which is true
where an input lies outside what the model was trained on.
"""

import argparse
from typing import TYPE_CHECKING

from jaxnet.cli import shared

if TYPE_CHECKING:
    import pandas as pd

    from jaxnet.files.tables import Table
    from jaxnet.models.model import Model

EXAMPLES = """examples:
  jaxnet predict results/model.npz new.csv > predicted.csv
  jaxnet predict results/model.npz new.xlsx --keep "sample,batch" --level 0.95
  jaxnet predict net.mat new.csv --inputs 2,3,4"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model.npz, or a network that MATLAB saved")
    add("data", metavar="DATA", help="a CSV, text, Excel or Parquet file")
    add("--level", type=shared.level, default=0.9, help="of the intervals (default: 0.9)")
    add("--no-intervals", action="store_true", help="leave them out, which is faster")
    add("--keep", action="append", metavar="COLUMNS", help="columns of DATA to copy to the output")
    add(
        "--inputs",
        action="append",
        metavar="COLUMNS",
        help="the columns to use, in the model's order, if their names differ from its own",
    )
    shared.add_table_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import jaxnet
    from jaxnet.cli import predicting

    model = jaxnet.load(arguments.model)
    if model.memory is not None and model.memory.variance is not None:
        raise predicting.needs_forecast(arguments.model)
    defaults = predicting.reading_defaults(model.about.get("table", {}))
    table = shared.open_table(arguments, arguments.data, **defaults)
    columns = [("row", table.rows)]
    columns += [(name, table.text(name)) for name in shared.column_names(table, arguments.keep)]
    chosen = shared.column_names(table, arguments.inputs)
    x, notes = _inputs(model, table, chosen) if model.memory is None else _record(table, chosen)
    del table  # its text is larger than everything else here

    names, places = model.decoding.names, []
    if model.decoding.classes is not None:
        probabilities = jaxnet.probabilities(model, x)
        places.append(len(columns))
        columns.append((names[0], predicting.labels(model, probabilities)))
        columns += predicting.probability_columns(model, probabilities)
    else:
        if model.uncertainty is None or arguments.no_intervals:
            answers = {"": jaxnet.predict(model, x)}
        else:
            from jaxnet.models import predict, uncertainty

            found = uncertainty.with_prediction(model, predict.read(model, x), arguments.level)
            answers = dict(zip(("", "_low", "_high"), found, strict=True))
        for output, name in enumerate(names):
            places.append(len(columns))
            columns += [
                (name + end, v.reshape(len(x), -1)[:, output]) for end, v in answers.items()
            ]
    flags = jaxnet.out_of_range(model, x.iloc[:, : len(model.encoding.columns)])
    if flags.any():
        notes.append(f"Rows with an input outside its training range: {flags.sum():,}")
    shared.say(notes)
    shared.print_csv(predicting.distinct([*columns, ("out_of_range", flags)], places))


def _record(table: "Table", chosen: list[str]) -> tuple["pd.DataFrame", list[str]]:
    """For a network with delays: its inputs, and in open loop the measured outputs after them."""
    x = table.frame(chosen or table.names, dict.fromkeys(table.names, "number"))
    notes = [
        *x.attrs.pop("notes"),
        "The delays start from zeros, as in sim; see also jaxnet forecast",
    ]
    return x.set_axis(range(x.shape[1]), axis=1), notes


def _inputs(model: "Model", table: "Table", chosen: list[str]) -> tuple["pd.DataFrame", list[str]]:
    """The model's inputs under its own names, and what was read."""
    from jaxnet.cli import predicting

    every, trained = model.encoding.names, model.about.get("table", {})
    needed = [column for column in model.encoding.columns if not column.note]
    wanted = [column.name for column in needed]
    by_name = table.headed and model.encoding.named and trained.get("headed", True) and not chosen
    if chosen:
        layout = next((each for each in (every, wanted) if len(each) == len(chosen)), None)
        if layout is None:
            raise ValueError(f"--inputs names {len(chosen)} columns; the model takes {len(every)}")
        found = [chosen[layout.index(name)] for name in wanted]
    else:
        whole = trained.get("columns", every)
        layouts = [whole, [name for name in whole if name not in model.decoding.names], every]
        try:
            found = predicting.match_columns(table, wanted, None if by_name else layouts)
        except ValueError as error:
            raise ValueError(f"{error} (--inputs gives them in the model's order)") from None

    for column, name in zip(needed, found, strict=True):
        if name in table.percent and column.kind == "number" and 5 < column.high < float("inf"):
            raise ValueError(
                f"{table.path}: the % in column {name!r} makes 50 into 0.5, but the model was "
                f"trained from {column.low:g} to {column.high:g}; write its cells without %"
            )
    x = table.frame(found, predicting.input_kinds(needed, found))
    notes = x.attrs.pop("notes")
    x = x.set_axis(wanted, axis=1).reindex(columns=every)
    for column in needed:  # a spreadsheet turns 007 into 7
        codes = {level.lstrip("0"): level for level in column.levels if level.isdigit()}
        if codes and len(codes) == sum(map(str.isdigit, column.levels)):
            given = x[column.name].cat.categories
            spelt = {text: codes.get(text.lstrip("0"), text) for text in given}
            x[column.name] = x[column.name].map(spelt)
    # A constant's value has no effect, but a different one is still outside the training range.
    for column in model.encoding.columns if by_name else ():
        if (column.note, column.kind) == ("constant", "number") and column.name in table.names:
            x[column.name] = table.frame([column.name], {column.name: "number"})[column.name]
    if not by_name:
        notes.append("Matched the columns to the model's inputs by position")
    return x, notes
