"""Runs whole processes, and measures their wall time and peak memory."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    def then(self, other: Cost) -> Cost:
        return Cost(
            self.seconds + other.seconds, max(self.megabytes, other.megabytes), other.output
        )

    def json(self) -> Any:
        return json.loads(self.output)


#: A child inherits the peak memory of its parent, so a small process starts each command.
LAUNCH = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(code)
"""


def run(*command: object, folder: Path | None = None, success: int = 0) -> Cost:
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCH, *map(str, command)],
        capture_output=True,
        text=True,
        cwd=folder,
    )
    if done.returncode != success:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return Cost(time.perf_counter() - began, int(done.stderr.split()[-1]) / 1024, done.stdout)


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def kbinfer(workspace: Path, *arguments: object) -> Cost:
    return run(sys.executable, "-m", "kbinfer", "--workspace", workspace, "--json", *arguments)


@contextmanager
def workspace() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workspace")
        try:
            yield path
        finally:
            kbinfer(path, "db", "stop")


def row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print(
        "|",
        " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def header(*cells: object) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
