"""Runs whole processes, and measures their wall time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    def then(self, other: "Cost") -> "Cost":
        return Cost(
            self.seconds + other.seconds, max(self.megabytes, other.megabytes), other.output
        )

    def json(self) -> Any:
        return json.loads(self.output)


def run(*command: object, folder: Path | None = None, success: int = 0) -> Cost:
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=errors, cwd=folder
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != success:
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
        return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024, output.read())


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
