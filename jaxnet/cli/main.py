"""The entry point: parse the arguments, run a command, and turn mistakes into one clear line."""

import argparse
import gc
import importlib.metadata
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

import platformdirs

from jaxnet.cli import commands

_CACHE_BYTES = 500_000_000
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # importing and tracing make many, and hardly any garbage


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="jaxnet", description="Train small neural networks from many seeds.")
    parser.add_argument(
        "--version", action="version", version=importlib.metadata.version("jaxnet-lm")
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        description = module.__doc__ or ""
        command = subparsers.add_parser(
            found.name.replace("_", "-"),
            help=description.partition("\n")[0],
            description=description,
            epilog=module.EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run, prog=command.prog)
    return parser


def _cache_compiled_code() -> None:
    """Keep compiled code between runs. JAX runs what it finds there, so the folder is private."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:  # the user's own, which is not ours to cap
        return
    folder = platformdirs.user_cache_path("jaxnet", appauthor=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return  # a read-only home only costs time
    if os.name == "posix" and (
        folder.stat().st_uid != os.getuid() or folder.stat().st_mode & 0o022
    ):
        return
    # JAX reads these when it is imported, which a command that fails early never pays for.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = _parser().parse_args(argv)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        _cache_compiled_code()
        arguments.run(arguments)
    except KeyboardInterrupt:
        print(f"{arguments.prog}: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if named else error  # type: ignore[union-attr]
        print(f"{arguments.prog}: {message}", file=sys.stderr)
        return 1
    return 0
