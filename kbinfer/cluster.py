"""Workers on a Dask cluster. They need kbinfer installed, but no shared disk and no database."""

import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from kbinfer.errors import InputError, KbinferError
from kbinfer.parallel import Workers, in_order

_CONNECT_SECONDS = 4
_QUEUED = 4  # jobs for each of the cluster's threads


class _Parcel(WorkerPlugin):
    """What all jobs share. Dask gives a plugin to each worker once, and to any that joins."""

    def __init__(self, shared: object) -> None:
        self.packed: bytes | None = pickle.dumps(shared)

    def setup(self, worker: object) -> None:
        self.lock = threading.Lock()

    def opened(self) -> Any:
        with self.lock:
            if self.packed is not None:
                self.value, self.packed = pickle.loads(self.packed), None
        return self.value


def _run[Item, Result](job: Callable[[Any, Item], Result], parcel: str, item: bytes) -> Result:
    """Items are pickled by hand, since Dask would make their arrays read-only."""
    return job(get_worker().plugins[parcel].opened(), pickle.loads(item))


class Cluster(Workers):
    """`threads` are this machine's, for the work that stays here."""

    remote = True

    def __init__(self, address: str, threads: int) -> None:
        super().__init__(threads)
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask cluster with a worker answers at {address}: {error}. Start one, or leave "
                "out --cluster."
            ) from error
        self._sent: tuple[object, str] | None = None

    def _parcel(self, shared: object) -> str:
        if self._sent is None or self._sent[0] is not shared:
            self._withdraw()
            self._sent = shared, f"kbinfer-{uuid.uuid4().hex}"
            self._client.register_plugin(_Parcel(shared), name=self._sent[1])
        return self._sent[1]

    def _withdraw(self) -> None:
        if self._sent:
            self._client.unregister_worker_plugin(self._sent[1])

    def map[Shared, Item, Result](
        self, job: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        parcel, room = self._parcel(shared), _QUEUED * sum(self._client.nthreads().values())
        submit = partial(self._client.submit, _run, job, parcel, pure=False)
        try:
            yield from in_order((submit(pickle.dumps(item)) for item in items), room)
        except KilledWorker as error:
            raise KbinferError(
                "A job ended several workers in turn. Give them more memory, and read their logs."
            ) from error

    def close(self) -> None:
        self._withdraw()
        self._client.close()
