"""`load`: a model from any file that holds one."""

import os

from jaxnet.files import model_file
from jaxnet.models.model import Model


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` wrote."""
    return model_file.read(path)
