"""Train every size with every trainer from many seeds, and compare them.

Writes runs.csv (a row a run), summary.csv, differences.csv and report.html. If it is
killed, the same command resumes; more seeds, sizes or trainers extend the folder.
"""

import argparse
import contextlib
import copy
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxnet.cli import shared

EXAMPLES = """examples:
  jaxnet sweep concrete.csv --target strength --hidden 4,8,16 --trainer lm,br --seeds 100 --out s
  jaxnet sweep concrete.csv --target strength --trainer gdx --set rate=0.01,0.1 --curves --out r
  jaxnet sweep --paper --hidden 6,12 --trainer lm,gdx --seeds 1000 --out paper
  jaxnet sweep --paper --seeds 100000 --out big --scheduler tcp://head-node:8786"""

_PASSED = ("task", "split_seed", "epochs", "goal", "seeds", "ordered", "curves", "mix_versions")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="the sweep's folder, new or to carry on in")
    add("--paper", action="store_true", help='in place of DATA, the task of "Will I Graduate?"')
    add("--hidden", metavar="SIZES", help="such as 4,8,8x4, where 8x4 is two layers (default: 10)")
    add("--trainer", metavar="NAMES", help="of lm, br, gdx, gd, scg, rprop (default: lm)")
    add("--seeds", type=int, metavar="N", help="use seeds 0 to N-1 (default: 10)")
    add("--set", action="append", metavar="NAME=VALUES", help="a trainer setting to vary")
    add("--curves", action="store_true", help="also write every epoch's errors to curves.csv")
    add("--scheduler", metavar="ADDRESS", help="train on this Dask scheduler's workers")
    add("--mix-versions", action="store_true", help="add to a sweep that other versions began")

    add = parser.add_argument_group("training").add_argument
    add("--task", choices=["regression", "classification"], help="default: judged from the target")
    add("--epochs", type=int, metavar="N", help="the most epochs a run (default: 500)")
    add("--goal", type=float, metavar="ERROR", help="stop at this training error")
    add("--patience", metavar="N", help="epochs past the best on validation rows, or none")
    add("--no-scale", action="store_true", help="do not standardise the inputs and targets")

    add = parser.add_argument_group("held-out rows").add_argument
    add("--split", metavar="SHARES", help="training, validation and test (default: 70,15,15)")
    add("--split-seed", type=int, metavar="N", help="fixes the split (default: 0)")
    add("--group", metavar="COLUMN", help="rows with the same label stay together")
    add("--ordered", action="store_true", help="the rows are in time order: hold out the last")
    add("--test", metavar="FILE", help="separate test rows")
    parser.set_defaults(test_sheet=None, test_rows=None)

    shared.add_column_options(parser, required=False)  # --paper needs no table


def run(arguments: argparse.Namespace) -> None:
    if arguments.paper and (
        arguments.data or arguments.target or arguments.test or arguments.group
    ):
        raise ValueError("--paper has its own data; drop DATA, --target, --test and --group")
    if not arguments.paper and not (arguments.data and arguments.target):
        raise ValueError("give DATA and --target, or --paper")
    options, out = _options(arguments), Path(arguments.out)
    table = {} if arguments.paper else _table(arguments)
    from jaxnet import sweeps
    from jaxnet.report.sweep import sweep_report
    from jaxnet.sweeps.folder import REPORT

    if arguments.paper:
        table = sweeps.paper() | {"hidden": 12}
    # If the scheduler dies, Dask logs pages of tracebacks ahead of our one line.
    logging.getLogger("distributed.client").disabled = True
    try:
        asked = sweeps.sweep(**table | options, out=out, client=arguments.scheduler)
    except KeyboardInterrupt:
        shared.say(["The finished runs are saved; the same command resumes."])
        raise
    results = sweeps.read(out)

    # Where the runs were trained, and the folder's name, are no part of the result.
    shown = copy.copy(arguments)
    shown.scheduler, shown.out = None, "DIR"
    command = shared.command_line(shown, *(() if arguments.paper else ("data",)))
    if len(asked) < len(results.runs):
        command += f"\n# gives {len(asked):,} of these runs; earlier commands gave the others"
    sweep_report(results, command).save(out / REPORT)
    shared.print_text(str(results))
    shared.say([f"Wrote runs.csv ({len(results.runs):,} runs), summary.csv, report.html in {out}"])


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {name: given for name in _PASSED if (given := getattr(arguments, name)) is not None}
    if arguments.hidden is not None:
        options["hidden"] = shared.hidden_sizes(arguments.hidden)
    if arguments.trainer is not None:
        options["trainers"] = [name.strip().lower() for name in arguments.trainer.split(",")]
    if arguments.patience is not None:
        options["patience"] = _value(arguments.patience)
    if arguments.no_scale:
        options["scale"] = False
    if arguments.split is not None:
        options["split"] = shared.split_shares(arguments.split)
    return options | {"settings": _settings(arguments.set or ())}


def _table(arguments: argparse.Namespace) -> dict[str, Any]:
    data = shared.read_data(arguments, [arguments.group] if arguments.group else [])
    table = {"x": data.x, "y": data.y}
    if arguments.group:
        table["groups"] = data.others.iloc[:, 0]
    if arguments.test:
        from jaxnet.cli import predicting

        table["test"] = predicting.read_test(arguments, data)
    return table


def _settings(words: Sequence[str]) -> dict[str, list[Any]]:
    settings: dict[str, list[Any]] = {}
    for word in words:
        name, equals, values = word.partition("=")
        if not equals:
            raise ValueError(f"--set takes a name and values, such as rate=0.01,0.1, not {word!r}")
        settings.setdefault(name.strip(), []).extend(map(_value, values.split(",")))
    return settings


def _value(text: str) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return None if text.strip().lower() == "none" else text.strip()
