"""Files that are replaced whole or not at all, and the format that holds JSON plus arrays.

An array file is one line of JSON, then the raw little-endian arrays, each on a 64-byte boundary
counted from the end of that line's padding. In the JSON an array is {"$array": [dtype, shape,
offset]}. Reading maps the file into memory and never runs code from it.
"""

import json
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

_ALIGN = 64
UNFINISHED = ".unfinished"


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, mode: int = 0o666) -> None:
    with replacing(path, mode) as file:
        file.write(text.encode())


def save_arrays(path: Path, content: dict[str, Any]) -> None:
    """Save JSON values, arrays, and dicts or named tuples of them. An array is saved once."""
    arrays: list[np.ndarray] = []

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if not any(value is array for array in arrays):
                arrays.append(value)
            before = takewhile(lambda array: array is not value, arrays)
            offset = sum(array.nbytes + -array.nbytes % _ALIGN for array in before)
            return {"$array": [value.dtype.str, value.shape, offset]}
        if hasattr(value, "_asdict"):
            value = value._asdict()
        return {k: describe(v) for k, v in value.items()} if isinstance(value, dict) else value

    header = json.dumps(describe(content)).encode() + b"\n"
    with replacing(path) as file:
        for part in (memoryview(header), *(array.ravel().data for array in arrays)):
            file.write(part)
            file.write(bytes(-file.tell() % _ALIGN))


def load_arrays(path: Path) -> dict[str, Any]:
    """Return what `save_arrays` saved, with named tuples as dicts. Raises ValueError if damaged."""
    with path.open("rb") as file:
        header = file.readline()
        data = np.asarray(np.memmap(file, np.uint8, "c"))[len(header) + -len(header) % _ALIGN :]

    def restore(value: dict[str, Any]) -> Any:
        if list(value) != ["$array"]:
            return value
        kind, shape, offset = value["$array"]
        size = math.prod(shape) * np.dtype(kind).itemsize
        return data[offset : offset + size].view(kind).reshape(shape)

    return json.loads(header, object_hook=restore)
