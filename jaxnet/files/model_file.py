"""The model file: one .npz, holding arrays and a JSON description of where each belongs.

The description names each record's type and fields, so renaming one changes the format. Raise
`FORMAT` then, and migrate older descriptions in `read`. Nothing in a file is ever run.
"""

import dataclasses
import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from jaxnet.core.network import Layer, Network, as_params
from jaxnet.files.atomic import write_atomically
from jaxnet.files.exports import FORMATS
from jaxnet.models.columns import Column
from jaxnet.models.encoding import Encoding, Feature
from jaxnet.models.memory import Memory
from jaxnet.models.model import Decoding, Members, Model, Region, Uncertainty

FORMAT = 1
MAX_BYTES = 2 * 10**9  # unpacked

_RECORDS = (
    Model,
    Encoding,
    Column,
    Feature,
    Members,
    Network,
    Layer,
    Decoding,
    Memory,
    Uncertainty,
    Region,
)
_BY_NAME = {record.__name__: record for record in _RECORDS}
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
    OSError,
)


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model to one .npz file, replacing any file there only once it is complete.

    The file holds no training rows, so `model.held_out` is left out.
    """
    content = to_bytes(model)
    if Path(path).suffix.lower() in (".mat", *FORMATS):  # such as the file it was imported from
        raise ValueError(f"{path} names another format: `save` writes .npz; see also `export`")
    write_atomically({Path(path): content})


def to_bytes(model: Model) -> bytes:
    """The contents of a model file."""
    if not isinstance(model, Model):
        raise TypeError(f"save takes a model, not {type(model).__name__}; see `as_model`")
    arrays: dict[str, Any] = {}
    description = _describe(dataclasses.replace(model, held_out=None), arrays)
    text = json.dumps({"format": FORMAT, "model": description})
    buffer = io.BytesIO()
    np.savez_compressed(buffer, jaxnet=np.frombuffer(text.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def read(path: str | os.PathLike[str]) -> Model:
    """Read a model file."""
    with Path(path).open("rb") as file:
        try:
            size = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            with np.lib.npyio.NpzFile(file) as arrays:
                if size > MAX_BYTES:
                    problem = f"unpacks to {size:,} bytes, past the limit of {MAX_BYTES:,}"
                elif "jaxnet" not in arrays:
                    problem = "is not a jaxnet model file"
                elif (stored := json.loads(arrays["jaxnet"].tobytes()))["format"] > FORMAT:
                    problem = (
                        f"is in format {stored['format']}, from a newer jaxnet; upgrade jaxnet-lm"
                    )
                else:
                    return _checked(_rebuild(stored["model"], arrays))
        except _DAMAGE as error:
            problem = f"is damaged, or not a jaxnet model file ({error})"
    raise ValueError(f"{path} {problem}")


def _describe(value: Any, arrays: dict[str, Any]) -> Any:
    if type(value) in _RECORDS:
        names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]
        fields = {name: _describe(getattr(value, name), arrays) for name in names}
        return {type(value).__name__: fields}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": _describe(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, dict):
        return {"dict": {key: _describe(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_describe(item, arrays) for item in value]
    if callable(value):
        raise ValueError("a model file holds no code, so it cannot hold your own transfer function")
    return value.item() if isinstance(value, np.generic) else value


def _rebuild(description: Any, arrays: Any) -> Any:
    if isinstance(description, list):
        return tuple(_rebuild(item, arrays) for item in description)
    if not isinstance(description, dict):
        return description
    ((kind, content),) = description.items()
    if kind == "array":
        return arrays[content]
    if kind == "objects":
        return np.array(content, dtype=object)
    fields = {name: _rebuild(item, arrays) for name, item in content.items()}
    return fields if kind == "dict" else _BY_NAME[kind](**fields)


def _checked(model: Model) -> Model:
    for members in model.committee:
        as_params(members.net, members.params)
        if (len(members.shares), len(model.decoding.scale)) != members.params[-1].bias.shape:
            raise ValueError("its parts do not fit together")
    return model
