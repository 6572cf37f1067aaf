"""How a command that may write its results begins."""

from collections.abc import Iterator
from contextlib import contextmanager

from kbinfer.api.context import Context
from kbinfer.store import decisions, repair, runs


@contextmanager
def writer(context: Context, write: bool, kind: str) -> Iterator[None]:
    """Be the one writer, and fail now if the names for this kind of run are taken."""
    if not write:
        yield
        return
    with repair.writing(context.database):
        before = context.view()
        runs.check_names(context.database, kind)
        yield
        after = context.view()  # spares the next command the new snapshot
        if after.decided != before.decided:  # in another workspace, while this one worked
            decisions.settle_findings(context.database, after.decided.values(), after.stored)
