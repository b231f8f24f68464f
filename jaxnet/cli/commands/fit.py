"""Fit a model to a table, and report how good it is.

Chooses the networks by cross-validation, so no setting is needed. Prints the scores, and
writes model.npz, report.html, metrics.csv, predictions.csv (each row predicted by networks
that never saw it) and runs.csv (each network that was trained).
"""

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from jaxnet.cli import shared

if TYPE_CHECKING:
    import pandas as pd

    from jaxnet.models.model import HeldOut, Model

EXAMPLES = """examples:
  jaxnet fit concrete.xlsx --target strength --out results
  jaxnet fit runs.csv --target "yield,purity" --drop operator --group batch --out results
  jaxnet fit train.dat --target -1 --test test.dat --hidden 4,8,8x4 --seeds 20 --out results"""

_FILES = ("model.npz", "runs.csv", "predictions.csv", "metrics.csv", "report.html")
_PASSED_ON = "task seeds members folds ordered trainer epochs stopping committee structure outliers"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_output_options(parser)
    shared.add_column_options(parser)
    whole: dict[str, Any] = {"type": int, "metavar": "N"}

    add = parser.add_argument_group("scoring").add_argument
    add("--test", metavar="FILE", help="a separate table to score the finished model on")
    add("--test-sheet", metavar="NAME", help="as --sheet, for the test file")
    add("--test-rows", metavar="RANGES", help="as --rows, for the test file")
    add("--group", metavar="COLUMN", help="rows that share a label here are held out together")
    add("--ordered", action="store_true", help="the rows are in time order: hold out blocks")
    add("--folds", help="of cross-validation (default: 5, or 3 for a large table)", **whole)
    add(
        "--split",
        metavar="SHARES",
        help="training, validation and test in place of folds: 70,15,15",
    )

    add = parser.add_argument_group("the model (chosen for you unless given)").add_argument
    add("--task", choices=["regression", "classification"])
    add(
        "--hidden",
        metavar="SIZES",
        help="hidden units: 8, 8x4 for two layers, or 4,8,8x4 to compare",
    )
    add("--structure", choices=["grow", "prune"], help="find the size by growing or by pruning")
    add("--seeds", help="start each size from seeds 0 to N-1", **whole)
    add("--members", help="the most networks to keep", **whole)
    add("--committee", choices=["weighted", "plain"], help="how the networks are averaged")
    add("--trainer", metavar="NAME", help="br (the default), lm, scg, rprop, gdx or gd")
    add("--epochs", help="the most epochs a run", **whole)
    add("--stopping", choices=["early", "epochs"], help="how a trainer other than br is stopped")
    add("--outliers", choices=["drop", "keep"], help="keep: train on every target")
    add("--weights", metavar="COLUMN", help="how much each row matters")
    add(
        "--bounds",
        action="append",
        metavar="[TARGET=]LOW:HIGH",
        help="keep predictions within these; leave out an end that is open",
    )


def run(arguments: argparse.Namespace) -> None:
    settings = _settings(arguments)
    if not arguments.test and (arguments.test_sheet or arguments.test_rows):
        raise ValueError("--test-sheet and --test-rows need --test, which may name DATA again")
    shared.check_output(arguments, _FILES)
    roles = {"groups": (arguments.group, "category"), "weights": (arguments.weights, "number")}
    roles = {role: pair for role, pair in roles.items() if pair[0] is not None}
    data = shared.read_data(arguments, *zip(*roles.values(), strict=True))
    settings |= {role: data.others.iloc[:, place] for place, role in enumerate(roles)}

    import jaxnet
    from jaxnet.cli import predicting
    from jaxnet.files import model_file
    from jaxnet.files.tables import csv_bytes
    from jaxnet.models import testing
    from jaxnet.models.sample import Sample

    test_table = predicting.read_test(arguments, data) if arguments.test else None
    sample = Sample.of(data.x, data.y, *map(settings.get, ("weights", "task", "bounds")))
    if test_table:
        testing.read(sample, *test_table)  # a mistake here should not wait for the training
    model = jaxnet.fit(data.x, data.y, **settings)
    test = testing.tested(model, sample, *test_table) if test_table else None
    about = {"table": data.conventions, "command": shared.command_line(arguments, "data")}
    model = dataclasses.replace(
        model, scores=testing.all_scores(model, sample, test), about=model.about | about
    )

    predictions: list[Any] = [("held out", model.held_out, data.x.index)]
    predictions += [("test", test, test_table[0].index)] if test_table else []
    page = jaxnet.report.model_report(model, data.x.iloc[sample.rows], test=test, notes=data.notes)
    contents = (
        model_file.to_bytes(model),
        csv_bytes(model.runs),
        csv_bytes(_joined([_predictions(model, *each) for each in predictions])),
        csv_bytes(model.scores),
        page.html().encode(),
    )
    shared.write_output(arguments, dict(zip(_FILES, contents, strict=True)))
    shared.print_text(str(model))


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `jaxnet.fit` that options give."""
    names = _PASSED_ON.split()
    settings = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if arguments.hidden is not None:
        sizes = shared.hidden_sizes(arguments.hidden)
        settings["hidden"] = sizes if len(sizes) > 1 else sizes[0]
    if arguments.split is not None:
        settings["split"] = shared.split_shares(arguments.split)
    if (bounds := arguments.bounds) and len(bounds) == 1 and "=" not in bounds[0]:
        settings["bounds"] = shared.number_range("--bounds", bounds[0])
    elif bounds:
        ranges = shared.assignments("--bounds", bounds).items()
        settings["bounds"] = {name: shared.number_range("--bounds", text) for name, text in ranges}
    return settings


def _predictions(
    model: "Model", split: str, rows: "HeldOut", numbers: "pd.Index"
) -> dict[str, Any]:
    from jaxnet.cli import predicting

    columns = [
        ("row", numbers[rows.rows]),
        ("split", [split] * len(rows.rows)),
        ("fold", rows.fold),
    ]
    parts = {"measured": rows.measured, "predicted": rows.predicted}
    if model.decoding.classes is not None:
        name = model.decoding.names[0]
        columns += [(f"{name}_{part}", predicting.labels(model, v)) for part, v in parts.items()]
        return predicting.distinct(columns + predicting.probability_columns(model, rows.predicted))
    if rows.low is not None and rows.high is not None:
        parts |= {"low": rows.low, "high": rows.high}
    for place, name in enumerate(model.decoding.names):
        columns += [(f"{name}_{part}", values[:, place]) for part, values in parts.items()]
    return predicting.distinct(columns)


def _joined(tables: list[dict[str, Any]]) -> dict[str, Any]:
    import numpy as np

    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
