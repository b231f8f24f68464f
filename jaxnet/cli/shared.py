"""What the commands share: the options that read a table, and folders of results.

Options stay text until a command runs, so that `command_line` can write them out again.
"""

import argparse
import contextlib
import math
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxnet.files.atomic import write_atomically

if TYPE_CHECKING:
    import pandas as pd

    from jaxnet.files.tables import Table


class Data(NamedTuple):
    """The columns that the options chose. Each index holds the file's row numbers."""

    x: "pd.DataFrame"
    y: "pd.DataFrame"
    others: "pd.DataFrame"  # such as a column of groups
    notes: list[str]  # what was read, in words
    conventions: dict[str, Any]  # for `model.about["table"]`, so that later files are read alike


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `open_table` reads."""
    add = parser.add_argument_group("reading a table (seldom needed)").add_argument
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or number")
    add("--rows", metavar="RANGES", help="the rows to read, as the file numbers them: 2-100,150-")
    add("--header", metavar="ROW", help="the row that holds the column names, or none")
    add("--separator", metavar="CHAR", help="between cells: a character, tab or space")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--dates", choices=["dmy", "mdy", "ymd"], help="the order of day, month and year")
    add(
        "--missing", action="append", metavar="CODE", help="what marks a gap, such as -999, or none"
    )
    add("--encoding", metavar="NAME", help="of text that is not UTF-8, UTF-16 or Windows-1252")


def add_column_options(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Add the file and the options that `read_data` reads, with those of `open_table`."""
    parser.add_argument(
        "data",
        nargs=None if required else "?",
        metavar="DATA",
        help="a CSV, text, Excel or Parquet file",
    )
    add = parser.add_argument_group(
        "columns (by name, or by number: 1 is the first and -1 the last; commas between several)"
    ).add_argument
    several: dict[str, Any] = {"action": "append", "metavar": "COLUMNS"}
    add("--target", required=required, help="what to predict", **several)
    add("--inputs", help="what to predict it from (default: all the others)", **several)
    add("--drop", help="columns to leave out", **several)
    add("--categories", help="columns whose numbers are labels", **several)
    add_table_options(parser)


def add_output_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `check_output` and `write_output` read."""
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--force", action="store_true", help="replace earlier results there")


def open_table(arguments: argparse.Namespace, path: str, **defaults: Any) -> "Table":
    """Find the samples in a file. `defaults` stand in for options that were not given."""
    from jaxnet.files.tables import Table

    names = ("sheet", "rows", "header", "separator", "decimal", "dates", "missing", "encoding")
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if "header" in given:
        header = given["header"].lower()
        if not re.fullmatch(r"none|[1-9]\d*", header):
            raise ValueError(f"--header must be a row's number or none, not {header!r}")
        given["header"] = header != "none" and int(header)
    if given.get("missing") == ["none"]:
        given["missing"] = []
    return Table(path, **defaults | given)


def column_names(table: "Table", words: Iterable[str] | None) -> list[str]:
    """The columns that an option names. Commas separate them, unless one name holds the commas."""
    names = []
    for word in words or ():
        try:
            names.append(table.name(word))
        except ValueError:
            names += [table.name(part) for part in word.split(",") if part.strip()]
    return list(dict.fromkeys(names))


def read_data(
    arguments: argparse.Namespace, others: Sequence[str] = (), kinds: Sequence[str] = ()
) -> Data:
    """Read the inputs and targets, and say what was read.

    `others` are columns with another part to play, which are inputs only if --inputs names them.
    `kinds` may say of each that it is a "number" or a "category".
    """
    table = open_table(arguments, arguments.data)
    targets, inputs, dropped, categories = (
        column_names(table, getattr(arguments, option))
        for option in ("target", "inputs", "drop", "categories")
    )
    others = [table.name(word) for word in others]
    if not targets:
        raise ValueError("--target must name a column")
    if both := [name for name in targets if name in (*inputs, *dropped, *others)]:
        raise ValueError(f"{both[0]!r} is the target, so it can have no other part")
    inputs = inputs or [name for name in table.names if name not in (*targets, *others)]
    inputs = [name for name in inputs if name not in dropped]
    used = list(dict.fromkeys([*inputs, *targets, *others]))
    known = {name: kind for name, kind in zip(others, kinds, strict=False) if name not in inputs}
    frame = table.frame(used, known | dict.fromkeys(categories, "category"))
    notes = frame.attrs.pop("notes")
    if unused := [name for name in table.names if name not in used]:
        notes.append(f"Left out, as asked: {', '.join(unused)}")
    say(notes)
    for name in others:
        if (gaps := frame[name].isna()).any():
            raise ValueError(
                f"{arguments.data}: column {name!r} has no value in row {gaps.idxmax()}"
            )
    conventions = {
        "columns": table.names,
        "headed": table.headed,
        "missing": table.missing,
        "dates": table.dates,
        "sha256": table.sha256,
    }
    return Data(frame[inputs], frame[targets], frame[others], notes, conventions)


def say(notes: Sequence[str]) -> None:
    """Tell the user what was read, on standard error: a first line, and its details."""
    print("\n  ".join(notes), file=sys.stderr)


def check_output(arguments: argparse.Namespace, names: Iterable[str]) -> None:
    """Refuse, before any work is done, a folder that is in use or cannot be written to."""
    folder = Path(arguments.out)
    there = [folder / name for name in names if os.path.lexists(folder / name)]
    for path in there:
        for option in ("data", "test", "model"):
            source = getattr(arguments, option, None)
            if source and path.exists() and Path(source).exists() and path.samefile(source):
                raise ValueError(f"the results would replace {source}; use another --out")
        if path.is_dir():
            raise ValueError(f"{path} is a folder; use another --out")
    if there and not arguments.force:
        raise ValueError(f"{there[0]} holds an earlier result; use another --out, or --force")
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(nearest)) from None


def write_output(arguments: argparse.Namespace, files: Mapping[str, bytes]) -> None:
    """Write all the files or none, and say so."""
    check_output(arguments, files)  # another run may have finished meanwhile
    folder = Path(arguments.out)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically({folder / name: content for name, content in files.items()})
    say([f"Wrote {', '.join(files)} in {folder}"])


def print_text(text: str) -> None:
    """Print to standard output, whose encoding may lack some letters of a user's names."""
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def print_csv(table: Any) -> None:
    """Write a table to standard output, as UTF-8 whatever the console's own encoding."""
    from jaxnet.files.tables import csv_chunks

    sys.stdout.buffer.writelines(csv_chunks(table))
    sys.stdout.buffer.flush()


def hidden_sizes(text: str) -> list[int | tuple[int, ...]]:
    """Sizes from "4,8,8x4", where 8x4 is two layers."""
    if not re.fullmatch(r"\d+([,x]\d+)*", text := text.replace(" ", "").lower()):
        raise ValueError(f"--hidden takes sizes such as 8, or 4,8,8x4, not {text!r}")
    sizes = [tuple(map(int, size.split("x"))) for size in text.split(",")]
    return [size if len(size) > 1 else size[0] for size in sizes]


def split_shares(text: str) -> list[float]:
    """Shares of 1, from "70,15,15" or "0.7,0.15,0.15"."""
    with contextlib.suppress(ValueError):
        if len(shares := [float(share) for share in text.split(",")]) == 3:
            return [share / 100 for share in shares] if sum(shares) > 2 else shares
    raise ValueError(f"--split takes three shares, such as 70,15,15, not {text!r}")


def level(text: str) -> float:
    """The type of a --level option."""
    if not 0 < (share := float(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be between 0 and 1, such as 0.95, not {text}")
    return share


def assignments(option: str, words: Iterable[str] | None) -> dict[str, str]:
    """Values by name, from words such as age=28."""
    pairs = {}
    for word in words or ():
        name, _, value = word.rpartition("=")
        if not name.strip() or not value.strip():
            raise ValueError(f"{option} takes NAME=VALUE, not {word!r}")
        pairs[name.strip()] = value.strip()
    return pairs


def number_range(option: str, text: str) -> tuple[float | None, float | None]:
    """(low, high) from LOW:HIGH, with None for an end that is left out."""
    with contextlib.suppress(ValueError):
        low, high = (float(end) if end.strip() else None for end in text.split(":"))
        if (-math.inf if low is None else low) <= (math.inf if high is None else high):
            return low, high
    raise ValueError(f"{option} takes a range such as 0:100, 0: or :100, not {text!r}")


def command_line(arguments: argparse.Namespace, *positional: str) -> str:
    """The command again, from the names of its positional arguments and the options it got."""
    words = [*arguments.prog.split(), *(str(getattr(arguments, name)) for name in positional)]
    for name, value in vars(arguments).items():
        if name in (*positional, "run", "prog", "force") or value is None or value is False:
            continue
        option = f"--{name.replace('_', '-')}"
        for each in value if isinstance(value, list) else [value]:
            if each is True:
                words.append(option)
            else:
                words += [f"{option}={each}"] if str(each).startswith("-") else [option, str(each)]
    return shlex.join(words)
