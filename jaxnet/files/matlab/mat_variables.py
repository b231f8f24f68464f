"""The variables of a .mat file that could hold a network, as plain Python values.

SciPy does the reading, but it trusts a file's own sizes and type codes: a damaged one can crash
the interpreter. So each variable is unpacked and checked here first. The layout is that of
MathWorks' "MAT-File Format", level 5.
"""

import io
import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io

MAX_BYTES = 500_000_000  # of structs, cells and objects, unpacked; plain arrays are never read

_HEADER = 128
_MATRIX, _COMPRESSED = 14, 15
_NUMBERS_AND_TEXT = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _OBJECT, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 5, 16, 17
_CONTAINERS = (_CELL, _STRUCT, _OBJECT, _FUNCTION, _OPAQUE)
_COMPLEX = 0x800
_OTHER_MODELS = (
    "dlnetwork",
    "SeriesNetwork",
    "DAGNetwork",
    "RegressionNeuralNetwork",
    "ClassificationNeuralNetwork",
    "Autoencoder",
)
_DAMAGE = (
    ArithmeticError,
    LookupError,
    OSError,
    RecursionError,
    TypeError,
    ValueError,
    scipy.io.matlab.MatReadError,
    struct.error,
    zlib.error,
)


class _TooLargeError(Exception):
    pass


def read(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The variables by name, and the classes of any other kinds of model that the file holds.

    A struct or object becomes a dict, text a str, and a cell or struct array an array of objects.
    """
    with path.open("rb") as file:
        header = file.read(_HEADER)
        if header.startswith(b"MATLAB 7.3") or header[124:] == b"\0\2IM":
            raise ValueError(
                "this is a version 7.3 file, which jaxnet does not read; in MATLAB, save the "
                "network again with save('net.mat', 'net', '-v7')"
            )
        if header[126:] not in (b"IM", b"MI"):
            raise ValueError("this is not a .mat file of version 6 or 7")
        order = "<" if header[126:] == b"IM" else ">"
        variables: dict[str, Any] = {}
        others = set()
        try:
            for element in _containers(file, order):
                others |= {name for name in _OTHER_MODELS if name.encode() in element}
                if b"inputConnect" in element:
                    _check(memoryview(element)[8:], order)
                    variables |= _load(header + element)
        except _TooLargeError:
            raise ValueError(
                f"its structs and objects unpack to more than the limit of {MAX_BYTES:,} bytes; "
                f"in MATLAB, save the network alone with save('net.mat', 'net')"
            ) from None
        except _DAMAGE as error:
            raise ValueError(f"the file is damaged or cut short ({error})") from None
    return variables, sorted(others)


def _containers(file: BinaryIO, order: str) -> Iterator[bytes]:
    """Each variable that can hold others, unpacked."""
    budget, end = MAX_BYTES, file.seek(0, io.SEEK_END)
    start = _HEADER
    while start < end:
        file.seek(start)
        kind, size = struct.unpack(f"{order}II", file.read(8))
        if kind not in (_MATRIX, _COMPRESSED) or not 0 < size <= end - start - 8:
            raise ValueError("a variable is incomplete")
        packed = kind == _COMPRESSED
        file.seek(start + 8 * packed)
        head = zlib.decompressobj().decompress(file.read(1024), 20) if packed else file.read(20)
        _, unpacked, _, _, flags = struct.unpack(f"{order}5I", head)
        if flags & 0xFF in _CONTAINERS:
            budget -= max(unpacked, size)
            if budget < 0:
                raise _TooLargeError
            file.seek(start + 8 * packed)
            yield _inflate(file.read(size), unpacked + 8) if packed else file.read(size + 8)
        start += 8 + size


def _inflate(packed: bytes, size: int) -> bytes:
    stream = zlib.decompressobj()
    element = stream.decompress(packed, size + 1)
    if not stream.eof:  # only at its end is the checksum compared
        raise ValueError("a variable is not as long as it says")
    return element


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    start = 0
    while start < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, start)
        if kind >> 16:  # up to four bytes share eight with their tag
            yield kind & 0xFFFF, data[start + 4 : start + 8][: kind >> 16]
            start += 8
        elif start + 8 + size > len(data):
            raise ValueError("a value is incomplete")
        else:
            yield kind, data[start + 8 : start + 8 + size]
            start += 8 + size + -size % 8


def _check(matrix: memoryview, order: str) -> None:
    """Refuse an array whose parts are not those that its class and shape promise."""
    if not len(matrix):
        return
    parts = list(_elements(matrix, order))
    children = [data for kind, data in parts if kind == _MATRIX]
    own = parts[: len(parts) - len(children)]
    flags, _ = struct.unpack(f"{order}II", own[0][1])
    category = flags & 0xFF
    count = 1 if category == _OPAQUE else math.prod(np.frombuffer(own[1][1], f"{order}i4").tolist())
    if category in (_STRUCT, _OBJECT):
        fields = len(own[-1][1]) // struct.unpack(f"{order}i", own[-2][1])[0]
        expected = (5 if category == _STRUCT else 6, count * fields)
    elif category in _CONTAINERS:
        expected = (4 if category == _OPAQUE else 3, count)
    else:
        expected = ((6 if category == _SPARSE else 4) + bool(flags & _COMPLEX), 0)
    known = all(kind in _NUMBERS_AND_TEXT for kind, _ in own) and 0 < category <= _OPAQUE
    plausible = category == _SPARSE or 0 <= count <= len(matrix)
    if not (known and plausible and (len(own), len(children)) == expected):
        raise ValueError("a value is not laid out as it says")
    for child in children:
        _check(child, order)


def _load(file: bytes) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # about other values beside the network
        found = scipy.io.loadmat(io.BytesIO(file), mat_dtype=True, struct_as_record=False)
    return {name: _plain(value) for name, value in found.items() if not name.startswith("__")}


def _plain(value: Any) -> Any:
    if isinstance(value, scipy.io.matlab.mat_struct):
        return {name: _plain(getattr(value, name)) for name in value._fieldnames}
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.kind == "U":
        return "".join(value.flat)
    if value.dtype != object:
        return value.astype(float) if value.dtype.kind in "fiub" else None
    if value.size == 1 and isinstance(value.flat[0], scipy.io.matlab.mat_struct):
        return _plain(value.flat[0])
    return np.frompyfunc(_plain, 1, 1)(np.asarray(value))
