"""Runs batches side by side on threads. The kernels release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial


def usable_cores() -> int:
    return os.process_cpu_count() or 1


def batches(count: int, size: int) -> list[slice]:
    return [slice(at, min(at + size, count)) for at in range(0, count, size)]


def in_order[Result](submitted: Iterable[Future[Result]], room: int) -> Iterator[Result]:
    """Yield the results. Few jobs are queued, so memory is flat and Ctrl-C is prompt."""
    waiting: deque[Future[Result]] = deque()
    for future in submitted:
        waiting.append(future)
        if len(waiting) > room:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def in_parallel[Item, Result](
    job: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Yield job(item) in order."""
    if threads == 1:
        yield from map(job, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        try:
            yield from in_order((pool.submit(job, item) for item in items), 2 * threads)
        finally:
            pool.shutdown(cancel_futures=True)


class Workers:
    """Where bulk work runs: on this machine's threads, unless this is a `Cluster`."""

    remote = False

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def map[Shared, Item, Result](
        self, job: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield job(shared, item) in order. All three must be picklable, and the job pure."""
        return in_parallel(partial(job, shared), items, self.threads)

    def close(self) -> None:
        """Let go of the workers."""
