"""How long work tells its caller where it stands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Progress:
    """Reports nothing. The command line has a subclass that draws on stderr."""

    @contextmanager
    def task(self, label: str, total: int | None = None) -> Iterator[Advance]:
        """Mark a stage of the work. The function that it yields counts finished units."""
        yield lambda units: None

    def note(self, text: str) -> None:
        """Tell the user something that is not part of the result."""


SILENT = Progress()
