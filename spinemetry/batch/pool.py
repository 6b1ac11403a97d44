"""Worker processes that can crash or hang at the cost of one job.

The standard library's pools lose every pending job when a worker dies, and can't stop one that hangs. These
workers are plain child processes that take pickled jobs on their standard input, so they also start from
Slicer's Python and from a Dask worker.
"""

import contextlib
import errno
import itertools
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from spinemetry.cores import usable_cores
from spinemetry.errors import InputError
from spinemetry.progress import Progress, silent

Item = TypeVar("Item")
Value = TypeVar("Value")
TIMEOUT_S = 600.0
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPJ_NUM_THREADS")
_MATRIX_THREADS = {"OPENBLAS_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}
"""The networks' matrices are too small to gain from more."""


@dataclass(frozen=True)
class Failure:
    message: str
    expected: bool = False
    """Whether it is an `InputError`, whose message already names a file."""
    trace: str | None = None
    disk_full: bool = False

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, InputError):
            return cls(str(error), expected=True)
        if isinstance(error, MemoryError):
            return cls("there isn't enough memory for it")
        if isinstance(error, OSError):
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            return cls(message, disk_full=error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
        message = f"a fault in Spinemetry: {type(error).__name__}: {str(error).partition(chr(10))[0]}"
        return cls(message, trace="".join(traceback.format_exception(error)))

    def naming(self, source: object) -> str:
        return self.message if self.expected else f"{source}: {self.message}"


class Runner(Protocol):
    def map(
        self, function: Callable[[Item, Progress], Value], items: Iterable[Item], progress: Progress = silent
    ) -> Iterator[tuple[Item, Value | Failure]]:
        """Each item with its outcome, as they finish. Items are drawn only when there is room for them."""

    def close(self) -> None: ...


class _Worker:
    def __init__(self, threads: int, inbox: queue.SimpleQueue) -> None:
        settings = dict.fromkeys(_THREAD_SETTINGS, str(threads)) | _MATRIX_THREADS | dict(os.environ)
        settings["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "spinemetry.batch.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # C libraries chatter there, and quote headers
            env=settings,
        )
        threading.Thread(target=self._listen, args=[inbox], daemon=True).start()

    def _listen(self, inbox: queue.SimpleQueue) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put((self, *pickle.load(pipe)))
        inbox.put((self, "ended", self.process.wait()))

    def send(self, job: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError):  # its listener reports that it has died
            pickle.dump(pickle.dumps(job), self.process.stdin)
            self.process.stdin.flush()

    def stop(self) -> None:
        assert self.process.stdin
        self.process.kill()
        with contextlib.suppress(OSError):
            self.process.stdin.close()


class Pool:
    """A `Runner` on this machine. Workers start when needed, and last from one `map` to the next."""

    def __init__(self, jobs: int = 1, timeout_s: float = TIMEOUT_S, threads: int | None = None) -> None:
        self._jobs, self._timeout_s = jobs, timeout_s
        self._threads = threads or max(1, usable_cores() // jobs)
        self._inbox: queue.SimpleQueue = queue.SimpleQueue()
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, tuple[Any, float]] = {}

    def start(self) -> None:
        """Start a worker before it is needed, so that it loads while this process does."""
        self._idle.append(self._free_worker())

    def map(
        self, function: Callable[[Item, Progress], Value], items: Iterable[Item], progress: Progress = silent
    ) -> Iterator[tuple[Item, Value | Failure]]:
        waiting = iter(items)
        try:
            while True:
                for item in itertools.islice(waiting, self._jobs - len(self._busy)):
                    worker = self._free_worker()
                    self._busy[worker] = item, time.monotonic() + self._timeout_s
                    worker.send((function, item))
                if not self._busy:
                    return
                yield self._next_outcome(progress)
        finally:
            while self._busy:
                self._busy.popitem()[0].stop()

    def _free_worker(self) -> _Worker:
        while self._idle:
            if (worker := self._idle.pop()).process.poll() is None:
                return worker
            worker.stop()
        return _Worker(self._threads, self._inbox)

    def _next_outcome(self, progress: Progress) -> tuple[Any, Any]:
        while True:
            oldest = min(self._busy, key=lambda worker: self._busy[worker][1])
            try:
                worker, kind, content = self._inbox.get(
                    timeout=max(0, self._busy[oldest][1] - time.monotonic())
                )
            except queue.Empty:
                oldest.stop()
                return self._busy.pop(oldest)[0], Failure(
                    f"stopped after {self._timeout_s:g} s without a result"
                )
            if worker not in self._busy:
                continue
            if kind == "progress":
                progress(*content)
                continue
            if kind == "ended":
                worker.stop()
                content = Failure(f"its worker crashed or ran out of memory (status {content})")
            else:
                self._idle.append(worker)
            return self._busy.pop(worker)[0], content

    def close(self) -> None:
        for worker in self._idle:
            worker.stop()
            worker.process.wait()
        self._idle.clear()
