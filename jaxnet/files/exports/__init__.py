"""Writing a model for use without jaxnet.

`program` describes the computation once, in the terms of `formula`, and `legend` says what goes
in and out. Each other module writes one format.
"""

import importlib
import os
from pathlib import Path

from jaxnet.files.atomic import write_atomically
from jaxnet.models.model import Model

FORMATS = {
    ".c": "c",
    ".py": "python",
    ".m": "matlab",
    ".onnx": "onnx_graph",
    ".xlsx": "workbook",
    ".md": "equation",
}
MAX_WEIGHTS = 5_000_000


def export(model: Model, path: str | os.PathLike[str], *, name: str | None = None) -> None:
    """Write a model as code, a graph, a workbook or an equation; the suffix picks the format.

    The result takes raw inputs in the order of the training table's columns and gives raw
    outputs. It lists both, and carries an example to check against.

    Args:
        model: From `fit`, `fit_narx`, `load` or `as_model`.
        path: Ending in .c, .py, .m, .onnx, .xlsx or .md. A file there is replaced.
        name: Of the function, in C or Python. A MATLAB function takes its file's name.
    """
    write_atomically({Path(path): to_bytes(model, Path(path), name)})


def to_bytes(model: Model, path: Path, name: str | None = None) -> bytes:
    """The contents of an export."""
    suffix = path.suffix.lower()
    if not isinstance(model, Model):
        raise TypeError(f"export takes a model, not {type(model).__name__}; see `as_model`")
    if suffix not in FORMATS:
        raise ValueError(f"{path} must end in one of {', '.join(FORMATS)}, which picks the format")
    if name is not None and suffix not in (".c", ".py") and (suffix, name) != (".m", path.stem):
        raise ValueError("a name is for .c and .py; a MATLAB function takes its file's name")
    weights = sum(len(members.shares) * members.net.size for members in model.committee)
    if weights > MAX_WEIGHTS:
        raise ValueError(f"{weights:,} weights is past an export's limit of {MAX_WEIGHTS:,}")
    if any(callable(each) for members in model.committee for each in members.net.transfers):
        raise ValueError("an export cannot hold your own transfer function, only the named ones")
    writer = importlib.import_module(f"{__name__}.{FORMATS[suffix]}")
    return writer.write(model, path.stem if suffix == ".m" else name)
