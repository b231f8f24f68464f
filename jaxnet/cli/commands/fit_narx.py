"""Fit a model with memory to a time series, and report how well it runs free.

Chooses the lags and the networks on held-out blocks of time, so no setting is needed. With
no column but the target and the time, it models the series from its own past. Prints the
scores, and writes model.npz, report.html, metrics.csv, predictions.csv (free runs on the
held-out blocks) and runs.csv (each final network).
"""

import argparse
import dataclasses
import re
from typing import TYPE_CHECKING, Any

from jaxnet.cli import series, shared

if TYPE_CHECKING:
    from jaxnet.models.model import Model

EXAMPLES = """examples:
  jaxnet fit-narx tanks.csv --target level --out results
  jaxnet fit-narx batches.xlsx --target yield --time minute --record batch --out results
  jaxnet fit-narx sales.csv --target sales --feedback-lags 1-3,12 --hidden 4 --out results"""

_FILES = ("model.npz", "runs.csv", "predictions.csv", "metrics.csv", "report.html")
_HELD = 2  # missing rows through which the inputs are taken to hold; more end a record


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_output_options(parser)
    shared.add_column_options(parser)
    series.add_time_options(parser)
    add = parser.add_argument_group("the model (chosen for you unless given)").add_argument
    add("--input-lags", metavar="LAGS", help="such as 0-2,10; a lone N means 0 to N")
    add("--feedback-lags", metavar="LAGS", help="such as 1-3,12; a lone N means 1 to N, 0 none")
    add(
        "--hidden",
        metavar="SIZES",
        help="tanh units beside the linear path: 4, or 0,4,8 to compare",
    )
    add("--seeds", type=int, metavar="N", help="start each candidate from seeds 0 to N-1")
    add("--horizon", type=int, metavar="N", help="the most steps ahead to train and score on")
    add("--bounds", metavar="LOW:HIGH", help="keep forecasts within these; an end may be left out")


def run(arguments: argparse.Namespace) -> None:
    settings = _settings(arguments)
    shared.check_output(arguments, _FILES)
    labels = [] if arguments.record is None else [arguments.record]
    data = shared.read_data(arguments, [*labels, *series.time_words(arguments.time)])

    import numpy as np

    import jaxnet
    from jaxnet.files import model_file
    from jaxnet.files.tables import csv_bytes
    from jaxnet.report.series import series_report

    record, clock, inputs = _roles(arguments, data)
    frame = data.y.assign(**{**data.x, **data.others})
    records, notes = series.records(frame, clock, record)
    notes.append(f"Inputs: {', '.join(inputs) or 'none, so the series is modelled from its past'}")
    shared.say(notes)

    u = [series.held(each.frame[inputs], _HELD) for each in records] if inputs else None
    y = [each.frame[data.y.columns].squeeze("columns") for each in records]
    model = jaxnet.fit_narx(u, y, **settings)
    step = records[0].step if records[0].step > 0 else None
    about: dict[str, Any] = {
        "table": data.conventions,
        "command": shared.command_line(arguments, "data"),
    }
    about |= {"time": tuple(clock), "record": (record,) * len(labels), "step": step}
    model = dataclasses.replace(model, about=model.about | about)
    contents = (
        model_file.to_bytes(model),
        csv_bytes(model.runs),
        csv_bytes(_predictions(model, np.concatenate([each.frame.index for each in records]))),
        csv_bytes(model.scores),
        series_report(model, notes=[*data.notes, *notes]).html().encode(),
    )
    shared.write_output(arguments, dict(zip(_FILES, contents, strict=True)))
    shared.print_text(str(model))


def _roles(
    arguments: argparse.Namespace, data: shared.Data
) -> tuple[str | None, list[str], list[str]]:
    """The column of records, those of the clock, and the inputs."""
    from jaxnet.models import timing

    clock, record, first = list(data.others), None, data.x
    if arguments.record is not None:
        record = clock.pop(0)
        first = first[data.others[record] == data.others[record].iloc[0]]
    clocks = [name for name, cells in first.items() if timing.is_time(name, cells)]
    if arguments.time is None and clocks:
        dates = [name for name in clocks if first[name].dtype.kind == "M"]
        hours = [name for name in clocks if name not in dates and first[name].between(0, 24).all()]
        split = dates and first[dates[0]].duplicated().any()
        clock = [dates[0], *hours[:1]] if split else (dates or clocks)[:1]
    # As an input a clock would only fit a trend that cannot last, so it is one only if named.
    return record, clock, [name for name in data.x if arguments.inputs or name not in clocks]


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `jaxnet.fit_narx` that options give."""
    settings = {"seeds": arguments.seeds, "horizon": arguments.horizon}
    for name in ("input_lags", "feedback_lags"):
        if (text := getattr(arguments, name)) is not None:
            settings[name] = _lags(f"--{name.replace('_', '-')}", text.replace(" ", ""))
    if arguments.hidden is not None:
        settings["hidden"] = shared.hidden_sizes(arguments.hidden)
    if arguments.bounds is not None:
        settings["bounds"] = shared.number_range("--bounds", arguments.bounds)
    return settings


def _lags(option: str, text: str) -> int | list[int]:
    if text.isdecimal():
        return int(text)
    if re.fullmatch(r"\d{1,6}([-:]\d{1,6})?(,\d{1,6}([-:]\d{1,6})?)*", text):
        ends = [[int(end) for end in re.split("[-:]", part)] for part in text.split(",")]
        if all(pair[0] <= pair[-1] for pair in ends):
            return [lag for pair in ends for lag in range(pair[0], pair[-1] + 1)]
    raise ValueError(f"{option} takes lags such as 3, or 1-3,12, not {text!r}")


def _predictions(model: "Model", numbers: Any) -> dict[str, Any]:
    from jaxnet.cli import predicting

    rows: Any = model.held_out
    columns = [("row", numbers[rows.rows]), ("fold", rows.fold)]
    for place, name in enumerate(model.decoding.names):
        parts = ("measured", "predicted", "low", "high")
        columns += [(f"{name}_{part}", getattr(rows, part)[:, place]) for part in parts]
    return predicting.distinct([(name, cells[numbers[rows.rows] > 0]) for name, cells in columns])
