"""Find the inputs that give a model's highest or lowest prediction.

Every input stays within its training range. The answer is one row of CSV on standard
output: the settings, the predictions with their intervals, and the distance from the
data, which is below 1 for 95 % of the training rows.
"""

import argparse

from jaxnet.cli import shared

EXAMPLES = """examples:
  jaxnet optimise results/model.npz --maximise strength --fix age=28
  jaxnet optimise results/model.npz --minimise cost --limit yield=90: --limit impurity=:0.5"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model.npz, or a network that MATLAB saved")
    goal = parser.add_mutually_exclusive_group(required=True).add_argument
    goal("--maximise", "--maximize", metavar="COLUMN", help="a target, or a class to make probable")
    goal("--minimise", "--minimize", metavar="COLUMN", help="the same, to make small")
    add("--fix", action="append", metavar="INPUT=VALUE", help="hold an input at a value")
    add(
        "--limit",
        action="append",
        metavar="TARGET=LOW:HIGH",
        help="keep a target within limits; leave out an end that is open",
    )
    add("--level", type=shared.level, default=0.9, help="of the intervals (default: 0.9)")


def run(arguments: argparse.Namespace) -> None:
    fixed = shared.assignments("--fix", arguments.fix)
    limits = shared.assignments("--limit", arguments.limit)
    ranges = {name: shared.number_range("--limit", text) for name, text in limits.items()}
    import jaxnet
    from jaxnet.cli import predicting

    model = predicting.load_static(arguments.model)
    best = jaxnet.optimise(
        model,
        arguments.maximise,
        arguments.minimise,
        fixed=fixed,
        limits=ranges,
        level=arguments.level,
    )
    columns = list(best.settings.items())
    for name, value in best.predicted.items():
        columns.append((name if model.decoding.classes is None else f"probability_{name}", value))
        if name in best.interval:
            columns += zip((f"{name}_low", f"{name}_high"), best.interval[name], strict=True)
    shared.print_csv([predicting.distinct([*columns, ("distance", best.distance)])])
    if best.distance > 1:
        shared.say(
            [
                f"These settings are {best.distance:.1f} times as far from the data as nearly all "
                f"training rows are; check them by experiment"
            ]
        )
