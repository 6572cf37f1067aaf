"""Tables and progress for a terminal. Users' text is never read as markup or control codes."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kbinfer.progress import Advance, Progress
from kbinfer.wording import printable

_PIPED_WIDTH = 10_000  # so that nothing is wrapped for a program
_QUIET_SECONDS = 1.0


def say(text: str = "") -> None:
    print(printable(text))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1 else repr(value)
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return "\n".join(map(printable, value))
    return "" if value is None else printable(str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        drawn.add_column(Text(printable(title)), overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(_cell(value)) for value in row))
    console = Console(
        width=None if sys.stdout.isatty() else _PIPED_WIDTH, highlight=False, emoji=False
    )
    with console.capture() as captured:
        console.print(drawn)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def findings(rows: list[dict[str, Any]]) -> None:
    """Show facts, each with its reasons beneath it."""

    def described(row: dict[str, Any]) -> list[str]:
        lines = [f"{row['subject_name']}  {row['relation']}  {row['object_name']}"]
        lines += [f"  - {reason}" for reason in row["reasons"]]
        if fix := row.get("correction"):
            lines.append(
                f"  Likely correction: {fix['subject_name']}  {fix['relation']}  "
                f"{fix['object_name']}"
            )
        return lines

    several = len({row.get("query") for row in rows}) > 1
    extra = (
        ["query"] * several
        + ["probability"]
        + ["verdict"] * any(row.get("verdict") for row in rows)
    )
    table(
        [*extra, "fact and reasons"],
        ([*(row[key] for key in extra), described(row)] for row in rows),
    )


class TerminalProgress(Progress):
    """Bars on a terminal. In a log, a line for each stage that takes a while."""

    def __init__(self) -> None:
        self._bars: Any = None
        self._lock = threading.Lock()

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    @contextmanager
    def task(self, label: str, total: int | None = None) -> Iterator[Advance]:
        with (self._bar if sys.stderr.isatty() else self._line)(label, total) as advance:
            yield advance

    @contextmanager
    def _line(self, label: str, total: int | None) -> Iterator[Advance]:
        began, timer = time.monotonic(), threading.Timer(_QUIET_SECONDS, self.note, [f"{label}..."])
        timer.daemon = True
        timer.start()
        try:
            yield lambda units: None
        finally:
            timer.cancel()
        if (seconds := time.monotonic() - began) > _QUIET_SECONDS:
            self.note(f"{label}: done in {seconds:.1f} s")

    @contextmanager
    def _bar(self, label: str, total: int | None) -> Iterator[Advance]:
        from rich import progress
        from rich.console import Console

        with self._lock:
            if self._bars is None:
                columns = *progress.Progress.get_default_columns()[:3], progress.TimeElapsedColumn()
                self._bars = progress.Progress(
                    *columns,
                    console=Console(stderr=True),
                    transient=True,
                    redirect_stdout=False,
                    refresh_per_second=4,
                )
                self._bars.start()
            bars, bar = self._bars, self._bars.add_task(label, total=total)
        try:
            yield lambda units: bars.advance(bar, units)
        finally:
            with self._lock:
                bars.remove_task(bar)
                if not bars.tasks:
                    bars.stop()
                    self._bars = None
