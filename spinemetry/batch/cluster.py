"""The same jobs on a Dask cluster whose workers see the inputs and the results at the same paths."""

import itertools
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from spinemetry.batch.pool import TIMEOUT_S, Failure, Item, Pool, Value
from spinemetry.errors import InputError
from spinemetry.progress import Progress, silent

_CONNECT_S = 10
_thread = threading.local()


class Cluster:
    """A `Runner`. Dask gives a lost worker's jobs to another."""

    def __init__(self, address: str, timeout_s: float = TIMEOUT_S) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError("--scheduler needs Dask: pip install distributed") from error
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_S)
        except (OSError, ValueError) as error:
            raise InputError(f"{address}: no Dask scheduler answers there") from error
        self._address, self._timeout_s = address, timeout_s

    def map(
        self, function: Callable[[Item, Progress], Value], items: Iterable[Item], progress: Progress = silent
    ) -> Iterator[tuple[Item, Value | Failure]]:
        import distributed

        waiting = iter(items)
        running: dict[Any, Item] = {}
        staffed = time.monotonic()
        while True:
            if self._client.status != "running":
                raise InputError(f"{self._address}: the connection to the scheduler was lost")
            if threads := sum(self._client.nthreads().values()):
                staffed = time.monotonic()
            elif time.monotonic() - staffed > self._timeout_s:
                raise InputError(f"{self._address}: the cluster has had no workers for {self._timeout_s:g} s")
            for item in itertools.islice(waiting, max(0, 2 * max(threads, 1) - len(running))):
                job = partial(_isolated, function, item, self._timeout_s)
                running[self._client.submit(job, key=f"spinemetry-{uuid.uuid4().hex}")] = item
            if not running:
                return
            try:
                finished = distributed.wait(list(running), timeout=1, return_when="FIRST_COMPLETED").done
            except TimeoutError:
                continue
            for future in finished:
                try:
                    outcome = future.result()
                except Exception as error:  # such as three workers dying under it
                    outcome = Failure(f"the cluster couldn't run it: {type(error).__name__}")
                yield running.pop(future), outcome

    def close(self) -> None:
        self._client.close()


def _isolated(function: Callable[[Item, Progress], Value], item: Item, timeout_s: float) -> Value | Failure:
    """Run in a child of the Dask worker, which then survives a crash and can end a hang."""
    if getattr(_thread, "timeout_s", None) != timeout_s:
        if hasattr(_thread, "pool"):
            _thread.pool.close()
        _thread.pool, _thread.timeout_s = Pool(1, timeout_s, threads=1), timeout_s
    [(_, outcome)] = _thread.pool.map(function, [item])
    return outcome
