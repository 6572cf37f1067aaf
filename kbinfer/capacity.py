"""How much memory there is, so that work which cannot fit is refused before it starts."""

from pathlib import Path

import psutil

from kbinfer.errors import StoreError

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_memory() -> int:
    """Return the bytes that this process may use: the machine's, or its container's."""
    limits = (Path(path).read_text().strip() for path in _CGROUP_LIMITS if Path(path).exists())
    return min(
        [psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())]
    )


def require_memory(work: str, needed: float, remedy: str) -> None:
    if needed > (usable := usable_memory()):
        raise StoreError(
            f"{work} needs about {needed / 2**30:,.1f} GB of memory, and this machine allows "
            f"{usable / 2**30:,.1f} GB. {remedy}, or use a larger machine."
        )
