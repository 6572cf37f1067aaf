"""How much memory there is, so that work which cannot fit is refused before it starts."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from kbinfer.errors import StoreError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # of cgroups 2 and 1
_FIXED_BYTES, _SERVER_BYTES = 500 << 20, 80  # the latter for each fact or entity
SERVER_SHARE = 1 / 6  # of the memory, at most, for Neo4j's heap, and as much for its page cache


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


class Appetite(NamedTuple):
    """The bytes that some work holds for each fact and each entity, rounded up from benchmarks."""

    work: str
    fact: int
    entity: int

    def require(self, facts: int, entities: int, remedy: str = "Load a part of the graph") -> None:
        usable = usable_memory()
        server = min(_SERVER_BYTES * (facts + entities), 2 * SERVER_SHARE * usable)
        needed = _FIXED_BYTES + self.fact * facts + self.entity * entities + server
        if needed > usable:
            raise StoreError(
                f"{self.work} {facts:,} facts needs about {needed / 2**30:,.1f} GB of memory, and "
                f"this machine allows {usable / 2**30:,.1f} GB. {remedy}, or use a larger machine."
            )


LOADING = Appetite("Loading", 70, 250)
READING = Appetite("Reading", 70, 250)
TRAINING = Appetite("Training on", 120, 220)
ANALYZING = Appetite("Analyzing", 110, 150)
CLUSTERING = Appetite("Finding communities in", 130, 400)
INFERRING = Appetite("Inferring up to", 4000, 0)
