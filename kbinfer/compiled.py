"""How kernels are compiled and cached, and where their random numbers come from."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from platformdirs import user_cache_path


@cache
def _fingerprint(file: Path) -> bytes:
    """Numba only watches a kernel's own file, but kernels inline code from the files it imports."""
    source = file.read_bytes()
    imported = re.findall(rb"^from (kbinfer\.(?:compiled|graph|walks\.\S+)) import", source, re.M)
    root = Path(__file__).parent.parent
    parts = (_fingerprint(root / f"{name.decode().replace('.', '/')}.py") for name in imported)
    return hashlib.sha256(source + b"".join(parts)).digest()


_CACHE = Path(numba.config.CACHE_DIR or user_cache_path("kbinfer") / "kernels")
_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls."""
    folder = _CACHE / _fingerprint(Path(function.__code__.co_filename)).hex()[:16]
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = usual


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a part of a kernel. It cannot allocate, and so pays for no reference counts."""
    return cast(Function, numba.njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small routine that runs in inner loops."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))


@inlined
def mix(a: int, b: int) -> int:
    """Hash two integers to a non-negative one, with the SplitMix64 finaliser."""
    x = np.uint64(a) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(b) + np.uint64(1)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inlined
def uniform(key: int, draw: int) -> float:
    """Return a number in [0, 1) that depends on the arguments alone, never on the thread."""
    return (mix(key, draw) >> 23) / 2.0**40
