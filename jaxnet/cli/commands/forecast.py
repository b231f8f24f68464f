"""Run a series model free over a table, as CSV on standard output.

Each row of DATA gives one row out, in time order: its row number, its time, the forecast
under the target's name, an interval, and what was measured. The model is told the measured
outputs and fills in the empty cells. If there is nothing to fill in, it is told only the
first 50 rows, and its error on the rest is printed.
"""

import argparse
import contextlib
from typing import TYPE_CHECKING, Any

from jaxnet.cli import series, shared

if TYPE_CHECKING:
    from jaxnet.files.tables import Table
    from jaxnet.models.model import Model
    from jaxnet.models.series import FreeRun

EXAMPLES = """examples:
  jaxnet forecast results/model.npz test.csv > simulated.csv
  jaxnet forecast results/model.npz sales.csv --ahead 12 --level 0.8
  jaxnet forecast narxnet.mat plant.csv --inputs valve,speed --target level --given 20"""

_GIVEN = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model.npz from fit-narx, or a network that MATLAB saved")
    add("data", metavar="DATA", help="a CSV, text, Excel or Parquet file")
    add(
        "--given", type=int, metavar="N", help="tell the model the outputs of the first N rows only"
    )
    add("--ahead", type=int, default=0, metavar="N", help="go on for N rows, with the inputs held")
    add("--level", type=shared.level, default=0.9, help="of the intervals (default: 0.9)")
    for option, what in (("--inputs", "inputs"), ("--target", "measured outputs")):
        text = f"the {what} in the model's order, if their names differ from its own"
        add(option, action="append", metavar="COLUMNS", help=text)
    series.add_time_options(parser)
    shared.add_table_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if min(arguments.given or 0, arguments.ahead) < 0:
        raise ValueError("--given and --ahead must not be negative")

    import jaxnet
    from jaxnet.cli import predicting

    model = jaxnet.load(arguments.model)
    if model.memory is None:
        raise ValueError(f"{arguments.model} has no memory; use jaxnet predict")
    defaults = predicting.reading_defaults(model.about.get("table", {}))
    table = shared.open_table(arguments, arguments.data, **defaults)
    used = [column for column in model.encoding.columns if not column.note]
    inputs = _matched(model, table, arguments.inputs, "--inputs", [column.name for column in used])
    outputs = [] if arguments.given == 0 else _outputs(model, table, arguments.target, inputs)
    clock = _role(model, table, "time", arguments.time and series.time_words(arguments.time))
    labels = _role(model, table, "record", arguments.record and [arguments.record])
    time, record = (names[0] if names else None for names in (clock, labels))
    kinds = predicting.input_kinds(used, inputs) | dict.fromkeys(outputs, "number")
    frame = table.frame(list(dict.fromkeys([*labels, *clock, *inputs, *outputs])), kinds)
    notes = frame.attrs.pop("notes")
    for name in inputs:
        if frame[name].isna().any():
            raise ValueError(f"input {name!r} has no value in row {frame[name].isna().idxmax()}")
    records, more = series.records(frame, clock, record)
    notes += more
    if (step := model.about.get("step")) and abs(records[0].step / step - 1) > 0.2:
        raise ValueError(
            f"the model was trained on steps of {step:g}, but {time!r} has steps of "
            f"{records[0].step:g}; if only its unit differs, use --time none"
        )
    if inputs and (outside := jaxnet.out_of_range(model, _as_inputs(model, frame[inputs])).sum()):
        notes.append(f"Rows with an input outside its training range: {outside:,}")
    if step:  # a single row has none of its own
        records = [each if each.step > 0 else each._replace(step=step) for each in records]

    runs = [_run(model, each, inputs, outputs, arguments) for each in records]
    if diverged := max(free.diverged for free, _ in runs):
        notes.append(f"Networks that diverged and were left out: {diverged}")
    columns, places = _labels(records, time, record, arguments.ahead), []
    answers = _answers(model, runs, arguments.level, notes)
    for output, name in enumerate(model.decoding.names):
        places.append(len(columns))
        columns += [(name + end, values[:, output]) for end, values in answers.items()]
    shown = columns[0][1] != 0
    shared.say(notes)
    shared.print_csv(predicting.distinct([(name, cells[shown]) for name, cells in columns], places))


def _matched(
    model: "Model", table: "Table", words: Any, option: str, wanted: list[str]
) -> list[str]:
    """The file's columns for some of the model's."""
    from jaxnet.cli import predicting

    if chosen := shared.column_names(table, words):
        if len(chosen) != len(wanted):
            raise ValueError(f"{option} names {len(chosen)} columns; the model has {len(wanted)}")
        return chosen
    trained, inputs, outputs = (
        model.about.get("table", {}),
        model.encoding.names,
        model.decoding.names,
    )
    whole = trained.get("columns", [*inputs, *outputs])
    layouts = [
        each for each in (whole, [n for n in whole if n not in outputs]) if {*wanted} <= {*each}
    ]
    by_name = table.headed and model.encoding.named and trained.get("headed", True)
    try:
        return predicting.match_columns(table, wanted, None if by_name else layouts)
    except ValueError as error:
        raise ValueError(f"{error} ({option} gives them in the model's order)") from None


def _outputs(model: "Model", table: "Table", words: Any, inputs: list[str]) -> list[str]:
    """The columns of measured outputs. A file that holds only inputs has none."""
    try:
        return _matched(model, table, words, "--target", list(model.decoding.names))
    except ValueError:
        known = {*inputs, *model.about.get("table", {}).get("columns", ())}
        if words or not inputs or (table.headed and not known >= set(table.names)):
            raise
        return []


def _role(model: "Model", table: "Table", role: str, words: list[str] | None) -> list[str]:
    """The columns of times or records: those named, or those of training if they are here too."""
    if words is not None:
        return list(map(table.name, words))
    with contextlib.suppress(ValueError):
        return _matched(model, table, None, role, list(model.about.get(role, ())))
    return []


def _run(
    model: "Model",
    record: series.Record,
    inputs: list[str],
    outputs: list[str],
    arguments: argparse.Namespace,
) -> tuple["FreeRun", Any]:
    """One record's run, and all that was measured on its rows."""
    import numpy as np

    from jaxnet.models.series import free_run

    frame, given = record.frame, arguments.given
    y = np.full((len(frame), len(model.decoding.names)), np.nan)
    if outputs:
        y = frame[outputs].to_numpy(float)
    complete = not frame.loc[frame.index > 0, outputs].isna().any(axis=None)
    if given is None and complete and not arguments.ahead:
        given = min(_GIVEN, len(y) // 2)
    u = _as_inputs(model, series.held(frame[inputs])) if inputs else None
    start = np.where(np.arange(len(y))[:, None] < (len(y) if given is None else given), y, np.nan)
    free = free_run(model, u, start, arguments.ahead)
    return free, np.pad(y, ((0, arguments.ahead), (0, 0)), constant_values=np.nan)


def _as_inputs(model: "Model", frame: Any) -> Any:
    """The columns that the model uses, under its names and beside those that it does not."""
    used = [column.name for column in model.encoding.columns if not column.note]
    return frame.set_axis(used, axis=1).reindex(columns=model.encoding.names)


def _labels(
    records: list[series.Record], time: str | None, record: str | None, ahead: int
) -> list[tuple[str, Any]]:
    """The columns that say which row is which. Rows past the end have no number."""
    import numpy as np

    from jaxnet.models import timing

    rows: list[Any] = [[*each.frame.index, *[None] * ahead] for each in records]
    columns = [("row", np.concatenate(rows))]
    if record is not None:
        names = [each.frame[record].iloc[0] for each in records]
        columns.append((record, np.repeat(np.array(names, object), list(map(len, rows)))))
    if time is not None:
        times = [(f[time], timing.later(f[time].dropna(), step, ahead)) for f, step in records]
        columns.append(
            (time, np.concatenate([part for pair in times for part in pair if len(part)]))
        )
    return columns


def _answers(
    model: "Model", runs: list[tuple["FreeRun", Any]], level: float, notes: list[str]
) -> dict[str, Any]:
    """Tables of (rows, outputs) by the ends of their columns' names. Notes gain the errors."""
    import numpy as np

    from jaxnet.models.scores import rows_for
    from jaxnet.models.series import band

    answers = {"": np.vstack([free.values for free, _ in runs])}
    if model.memory and model.memory.variance is not None:
        answers["_low"], answers["_high"] = np.hstack(
            [band(model, free, level) for free, _ in runs]
        )
    measured = np.vstack([y for _, y in runs])
    if np.isnan(measured).all():
        notes.append("No output was measured, so the run starts from a typical one")
        return answers
    untold = np.where(np.isnan(np.vstack([free.measured for free, _ in runs])), measured, np.nan)
    for score in rows_for(model.decoding.names, "", "", untold, answers[""]):
        if score["rows"]:
            notes.append(
                f"Free-run RMSE of {score['output']} on the {score['rows']:,} rows that the model "
                f"was not told: {score['rmse']:.4g}"
            )
    return answers | {"_measured": measured}
