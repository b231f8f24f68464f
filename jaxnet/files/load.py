"""`load`: a model from any file that holds one."""

import os
import re
from pathlib import Path

import numpy as np

from jaxnet.files import model_file
from jaxnet.models.model import Model

_MATLAB = re.compile(r"(?P<file>.*\.(?P<suffix>mat|m))(?::(?P<choice>[^:/\\]+))?", re.I | re.S)


def file_of(path: str) -> Path:
    """The file that `load` reads, without the name after a colon."""
    return Path(matlab["file"] if (matlab := _MATLAB.fullmatch(path)) else path)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` wrote, or a MATLAB network from a .mat or genFunction .m file.

    Where a .mat file holds several networks, name one after a colon: "nets.mat:results.net".
    Nothing in a file is ever run.
    """
    matlab = _MATLAB.fullmatch(os.fspath(path))
    if matlab is None:
        return model_file.read(path)

    from jaxnet.files.matlab import convert, m_file, mat_file  # SciPy's reader is slow to import

    reader = mat_file if matlab["suffix"].lower() == "mat" else m_file
    try:
        with np.errstate(all="ignore"):  # damaged numbers are refused, not warned about
            return convert.to_model(reader.read(Path(matlab["file"]), matlab["choice"]))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
