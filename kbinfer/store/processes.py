"""Finds and ends kbinfer's own Java processes.

They are known by a mark on their command line, so there is no pid file that could go stale or
name someone else's process.
"""

import contextlib
import time
from pathlib import Path
from typing import NamedTuple

import psutil

_MARK = "-Dkbinfer.process="
_GRACE = 60  # seconds for a server to write its checkpoint


class Marked(NamedTuple):
    """role: "server" or "admin". home: where it was started. folder: where that folder is now."""

    process: psutil.Process
    role: str
    workspace: str
    port: int
    home: Path
    folder: Path
    command_line: list[str]


def mark(role: str, workspace: str, port: int, home: Path) -> str:
    return f"{_MARK}{role},{workspace},{port},{home}"


def marked() -> list[Marked]:
    """Return this user's marked processes."""
    found, user = [], psutil.Process().username()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            line = process.cmdline() if process.name().startswith("java") else []
            for argument in line:
                if argument.startswith(_MARK) and process.username() == user:
                    role, workspace, port, home = argument.removeprefix(_MARK).split(",", 3)
                    folders = Path(home), Path(process.cwd())
                    found.append(Marked(process, role, workspace, int(port), *folders, line))
    return found


def alive(process: psutil.Process) -> bool:
    """A dead Java process keeps its files and ports until the last of its threads has gone."""
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


def end(process: psutil.Process, gently: bool = True) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        for signal in (process.terminate, process.kill) if gently else (process.kill,):
            deadline = time.monotonic() + _GRACE
            signal()
            while alive(process) and time.monotonic() < deadline:
                time.sleep(0.02)
