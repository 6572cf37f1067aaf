"""Runs batches side by side on threads. The kernels release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Shared = TypeVar("Shared")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def batches(count: int, size: int) -> list[slice]:
    return [slice(at, min(at + size, count)) for at in range(0, count, size)]


def in_order(submitted: Iterable[Future[Result]], room: int) -> Iterator[Result]:
    """Yield the results. Few jobs are queued, so memory is flat and Ctrl-C is prompt."""
    waiting: deque[Future[Result]] = deque()
    for future in submitted:
        waiting.append(future)
        if len(waiting) > room:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def in_parallel(
    job: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Yield job(item) in order."""
    if threads == 1:
        yield from map(job, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order((pool.submit(job, item) for item in items), 2 * threads)


class Workers:
    """Where bulk work runs: on this machine's threads, unless this is a `Cluster`."""

    remote = False

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def map(
        self, job: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield job(shared, item) in order. All three must be picklable, and the job pure."""
        return in_parallel(partial(job, shared), items, self.threads)

    def close(self) -> None:
        """Let go of the workers."""
