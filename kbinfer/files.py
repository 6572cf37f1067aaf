"""Files that are replaced whole or not at all, and the format that holds JSON plus arrays.

An array file is one line of JSON, then the raw little-endian arrays, each on a 64-byte boundary
counted from the end of that line's padding. In the JSON an array is {"$array": [dtype, shape,
offset]}. If the JSON ends with the key "$checksum", the file ends with the little-endian CRC-32 of
all that comes before. Reading maps the file into memory and never runs code from it.
"""

import json
import math
import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kbinfer.errors import DamagedFileError

_ALIGN = 64
_CHECKED_HEADER = b'"$checksum": "crc32"}\n'
_CHECKSUM_BYTES = 4
_ALWAYS_CHECKED = 8 << 20  # bytes; checking so many takes a few milliseconds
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


def file_version(path: Path) -> str | None:
    """Return text that differs after any write to the file, or None if there is no such file."""
    try:
        return _version(path.stat())
    except FileNotFoundError:
        return None


def _version(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _receipt(path: Path, status: os.stat_result) -> tuple[Path, str]:
    """Return the file, and its text, that says that this version was found whole today."""
    return path.with_name(f".{path.name}.checked"), f"{_version(status)} {date.today()}"


def _note_whole(path: Path, status: os.stat_result) -> None:
    if status.st_size > _ALWAYS_CHECKED:
        with suppress(OSError):
            write_text(*_receipt(path, status))


def _is_whole(path: Path, file: BinaryIO) -> bool:
    """Compare the checksum. A large file is read once a day, and after any write to it."""
    status = os.fstat(file.fileno())
    receipt, text = _receipt(path, status)
    with suppress(OSError):
        if receipt.read_bytes() == text.encode():
            return True
    checksum, end = 0, status.st_size - _CHECKSUM_BYTES
    file.seek(0)
    while block := file.read(min(1 << 20, end - file.tell())):
        checksum = zlib.crc32(block, checksum)
    if file.read() != checksum.to_bytes(_CHECKSUM_BYTES, "little"):
        return False
    _note_whole(path, status)
    return True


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

    header, checksum = json.dumps(describe(content) | {"$checksum": "crc32"}).encode() + b"\n", 0
    with replacing(path) as file:
        for part in (memoryview(header), *(array.ravel().data for array in arrays)):
            padding = bytes(-part.nbytes % _ALIGN)
            file.writelines([part, padding])
            checksum = zlib.crc32(padding, zlib.crc32(part, checksum))
        file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))
    _note_whole(path, path.stat())


def load_arrays(path: Path) -> dict[str, Any]:
    """Return what `save_arrays` saved, with named tuples as dicts."""

    def restore(value: dict[str, Any]) -> Any:
        if list(value) != ["$array"]:
            return value
        kind, shape, offset = value["$array"]
        size = math.prod(shape) * np.dtype(kind).itemsize
        return data[offset : offset + size].view(kind).reshape(shape)

    try:
        with path.open("rb") as file:
            header = file.readline()
            if header.endswith(_CHECKED_HEADER) and not _is_whole(path, file):
                raise ValueError("the checksum differs")
            data = np.asarray(np.memmap(file, np.uint8, "c"))[len(header) + -len(header) % _ALIGN :]
        content = dict(json.loads(header, object_hook=restore))
    except (ValueError, TypeError) as error:
        raise DamagedFileError(f"{path} is damaged. Restore it from a backup.") from error
    content.pop("$checksum", None)
    return content
