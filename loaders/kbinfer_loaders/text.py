"""Opens files, compressed or not, and reads them as blocks of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from kbinfer_loaders.errors import LoadError

STDIN = "-"
MOST_LINE_CHARACTERS = 16_000_000
_BLOCK = 1 << 22
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def suffix_of(path: Path) -> str:
    """Return the suffix that tells the format: the one before any compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        if str(path) == STDIN:
            yield sys.stdin.buffer
        else:
            with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
                yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise LoadError(f"{path}: cannot be unpacked ({error}). Fetch or pack it again.") from error
    except OSError as error:
        raise LoadError(
            f"{path}: {error.strerror or error}. Give a file that can be read."
        ) from error


def blocks(
    stream: IO[bytes], origin: str, encoding: str, allow_nul: bool = False
) -> Iterator[tuple[int, str]]:
    """Yield (number of the first line, lines joined by "\\n"), whatever the line endings were."""
    try:
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    except LookupError:
        raise LoadError(f"There is no encoding called {encoding}. Try utf-8 or cp1252.") from None
    line, rest, more = 1, "", True
    while more:
        data = stream.read(_BLOCK)
        more = bool(data)
        try:
            text = rest + decoder.decode(data, final=not more)
        except UnicodeError as error:
            line += getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n")
            raise LoadError(
                f"{origin}:{line}: this is not {encoding} text. Name the file's encoding with "
                "--encoding, such as cp1252 or utf-16."
            ) from None
        if "\0" in text and not allow_nul:
            line += text[: text.index("\0")].count("\n")
            raise LoadError(
                f"{origin}:{line}: there is a NUL byte, so this is not {encoding} text. Save it "
                "as text, or name its encoding with --encoding, such as utf-16-le."
            )
        text = text.removeprefix("\ufeff") if line == 1 else text
        whole, found, rest = text.rpartition("\n") if more else (text, text, "")
        if len(rest) > MOST_LINE_CHARACTERS:
            raise LoadError(
                f"{origin}:{line}: the line is longer than {MOST_LINE_CHARACTERS:,} characters. "
                "Write one fact a line."
            )
        if found:
            yield line, whole
            line += whole.count("\n") + 1
