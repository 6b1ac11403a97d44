"""The process at the other end of a `Pool`."""

import gc
import os
import pickle
import queue
import signal
import threading
import time
from typing import BinaryIO

from spinemetry.batch.pool import Failure
from spinemetry.progress import Progress

_SECONDS_BETWEEN_REPORTS = 0.1
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
"""Python's 700 has it search the libraries for garbage hundreds of times while they load."""


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C stops
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[requests, jobs], daemon=True).start()
    reported = 0.0

    def reply(kind: str, content: object) -> None:
        replies.write(pickle.dumps((kind, content)))
        replies.flush()

    def progress(task: str, fraction: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            reported = time.monotonic()
            reply("progress", (task, float(fraction)))

    while True:
        reply("done", _attempt(jobs.get(), progress))


def _listen(requests: BinaryIO, jobs: queue.SimpleQueue[bytes]) -> None:
    """The pipe closes when the parent dies, however it dies, and then this process goes too."""
    try:
        while True:
            jobs.put(pickle.load(requests))
    finally:
        os._exit(0)


def _attempt(job: bytes, progress: Progress) -> object:
    try:
        function, item = pickle.loads(job)
        return function(item, progress)
    except Exception as error:
        return Failure.of(error)


if __name__ == "__main__":
    serve()
