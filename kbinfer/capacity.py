"""How much memory there is, so that work which cannot fit is refused before it starts."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from kbinfer.errors import StoreError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # of cgroups 2 and 1


def _limits() -> Iterator[str]:
    """Yield the memory limit of this process's control group, and of each one above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in _LIMIT_FILES else ():
            with contextlib.suppress(OSError):
                yield (_CGROUPS / controller / folder / _LIMIT_FILES[controller]).read_text()


def usable_memory() -> int:
    """Return the bytes that this process may use: the machine's, or its container's or job's."""
    limits = (int(limit) for limit in _limits() if limit.strip().isdigit())
    return min([psutil.virtual_memory().total, *limits])


def require_memory(work: str, needed: float, remedy: str) -> None:
    if needed > (usable := usable_memory()):
        raise StoreError(
            f"{work} needs about {needed / 2**30:,.1f} GB of memory, and this machine allows "
            f"{usable / 2**30:,.1f} GB. {remedy}, or use a larger machine."
        )
