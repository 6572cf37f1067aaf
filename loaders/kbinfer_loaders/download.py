"""Checksummed downloads into a per-user cache."""

import hashlib
import http.client
import os
import shutil
import ssl
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import IO

import tenacity
from platformdirs import user_cache_path

from kbinfer_loaders.errors import LoadError

_TRIES = 6
_BACK_OFF = tenacity.wait_exponential_jitter()  # 1, 2, 4, 8 and 16 s, and up to 1 s more
_LONGEST_WAIT = 120  # seconds that a server may ask for
#: Client errors that can pass. Maven Central answers 403 as well as 429 when it throttles.
_PASSING = (403, 408, 425, 429)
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
    from importlib.metadata import version

    handler = urllib.request.HTTPSHandler(context=ssl.create_default_context())
    opener = urllib.request.build_opener(handler)
    opener.addheaders = [("User-Agent", f"kbinfer/{version('kbinfer')}")]
    return opener


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        return error.code >= 500 or error.code in _PASSING
    if isinstance(error, urllib.error.URLError):
        return not isinstance(error.reason, FileNotFoundError | ssl.SSLCertVerificationError | str)
    broken = ConnectionError | TimeoutError | ssl.SSLError | http.client.HTTPException | LoadError
    return isinstance(error, broken)


def _wait(state: tenacity.RetryCallState) -> float:
    """Back off, and for longer if the server's Retry-After says so."""
    error = state.outcome and state.outcome.exception()
    asked = getattr(error, "headers", {}).get("Retry-After", "")
    return max(_BACK_OFF(state), min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else 0)


def download(url: str, sha256: str, target: Path, remedy: str) -> None:
    """Fetch `url` with the system's proxies and certificates, trying again after a failure."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        wait=_wait,
        stop=tenacity.stop_after_attempt(_TRIES),
        reraise=True,
    )
    try:
        retrying(install, lambda: _opener().open(url, timeout=_TIMEOUT), url, sha256, target)
    except (OSError, ValueError, http.client.HTTPException, LoadError) as error:
        raise LoadError(f"Could not download {url}: {str(error).rstrip('.')}. {remedy}") from error
