"""Checksummed downloads into a per-user cache."""

import hashlib
import http.client
import os
import shutil
import ssl
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import IO

from platformdirs import user_cache_path

from kbinfer_loaders.errors import LoadError

_TRIES = 3
_TIMEOUT = 30
_ABANDONED = 3600  # seconds after which a partial file belongs to no running download


def cache_folder() -> Path:
    return Path(os.environ.get("KBINFER_CACHE") or user_cache_path("kbinfer")).absolute()


def install(
    source: Callable[[], AbstractContextManager[IO[bytes]]], origin: str, sha256: str, target: Path
) -> None:
    """Copy a stream to `target`, which appears only once it is whole and has been checked."""
    target.parent.mkdir(parents=True, exist_ok=True)
    for partial in target.parent.glob(f"{target.name}.*.part"):
        if time.time() - partial.stat().st_mtime > _ABANDONED:
            partial.unlink(missing_ok=True)
    handle, name = tempfile.mkstemp(".part", f"{target.name}.", target.parent)
    try:
        with open(handle, "w+b") as file, source() as stream:
            shutil.copyfileobj(stream, file)
            file.seek(0)
            found = hashlib.file_digest(file, "sha256").hexdigest()
            os.fsync(handle)
        if found != sha256:
            raise LoadError(
                f"{origin}: its SHA-256 is {found}, not {sha256}, so it was not used. "
                "Check the mirror or proxy, and try again."
            )
        Path(name).chmod(0o644)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)


@cache
def _opener() -> urllib.request.OpenerDirector:
    """Share one TLS context, since reading the system's certificates is slow."""
    return urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=ssl.create_default_context())
    )


def download(url: str, sha256: str, target: Path, remedy: str) -> None:
    """Fetch `url` with the system's proxies and certificates, trying again after a failure."""
    for attempt in range(1, _TRIES + 1):
        try:
            install(lambda: _opener().open(url, timeout=_TIMEOUT), url, sha256, target)
        except (OSError, ValueError, http.client.HTTPException, LoadError) as error:
            if attempt == _TRIES:
                raise LoadError(
                    f"Could not download {url}: {str(error).rstrip('.')}. {remedy}"
                ) from error
            time.sleep(attempt / 2)
        else:
            return
