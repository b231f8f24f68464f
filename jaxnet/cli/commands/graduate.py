"""Reproduce "Will I Graduate?" (2006), or ask it about one student.

Trains an 8-12-1 network from each seed by GDX and by Levenberg-Marquardt. Prints the
paper's Appendix A beside our own, and writes appendix_a.csv and runs.csv.
"""

import argparse
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxnet.files.atomic import write_atomically
from jaxnet.problems.graduation import QUESTIONS

EXAMPLES = "\n".join(
    [
        "the eight questions, each answered from 0 (no, never, none) to 1 (yes, always, all):",
        *(f"  {number}. {text}" for number, text in enumerate(QUESTIONS.values(), start=1)),
        "",
        "examples:",
        "  jaxnet graduate",
        "  jaxnet graduate --seeds 1000 --out study",
        "  jaxnet graduate 1 1 0.7 0.9 1 0 0.1 0.1",
    ]
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("answers", nargs="*", metavar="ANSWER", help="one student's eight answers")
    parser.add_argument(
        "--seeds", type=int, default=100, metavar="N", help="use seeds 0 to N-1 (default: 100)"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="where the tables go (default: ./graduate, or nowhere for one student)",
    )
    parser.add_argument("--force", action="store_true", help="replace different earlier results")


def run(arguments: argparse.Namespace) -> None:
    answers = _parse_answers(arguments.answers)
    from jaxnet import study
    from jaxnet.files.tables import csv_bytes

    ensembles = study.train_both(arguments.seeds)
    table = study.appendix_a(ensembles)
    if answers:
        print(f"Chance of graduating, from {arguments.seeds} networks a trainer:")
        for name, ensemble in ensembles.items():
            (mean,), (spread,) = study.mean_and_spread(ensemble, [answers])
            print(f"  {name:<4} mean {mean:.3f}  spread {spread:.3f}")
    else:
        _print_appendix(table, list(ensembles))
        for name, ensemble in ensembles.items():
            print(f"{name}: {study.summary(name, ensemble)}")

    if folder := arguments.out or (None if answers else Path("graduate")):
        tables = {"appendix_a.csv": table, "runs.csv": study.runs(ensembles)}
        files = {folder / name: csv_bytes(rows) for name, rows in tables.items()}
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content and not arguments.force:
                raise ValueError(f"{path} holds a different result; use another --out, or --force")
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(files)
        print(f"\nWrote {' and '.join(map(str, files))}")


def _parse_answers(words: Sequence[str]) -> list[float]:
    if len(words) not in (0, len(QUESTIONS)):
        raise ValueError(f"give eight answers, not {len(words)}; --help lists the questions")
    answers = []
    for number, (word, question) in enumerate(zip(words, QUESTIONS.values(), strict=False), 1):
        try:
            answer = float(word)
        except ValueError:
            answer = math.nan
        if not 0 <= answer <= 1:
            raise ValueError(f"answer {number} ({question}) must be from 0 to 1, not {word}")
        answers.append(answer)
    return answers


def _print_appendix(table: Sequence[Mapping[str, Any]], trainers: Sequence[str]) -> None:
    print("Appendix A: the chance of graduating, as mean (spread) over the seeds\n")
    columns = [(name, source) for name in trainers for source in ("", "paper_")]
    headings = (f"{name} {'paper' if source else 'ours'}" for name, source in columns)
    print(f"{'answers':<32}" + "".join(f"{heading:>16}" for heading in headings))
    for row in table:
        cells = (
            f"{row[f'{source}{name}_mean']:.3f} ({row[f'{source}{name}_std']:.3f})"
            for name, source in columns
        )
        answers = " ".join(f"{row[question]:g}" for question in QUESTIONS)
        print(f"{answers:<32}" + "".join(f"{cell:>16}" for cell in cells))
    print()
