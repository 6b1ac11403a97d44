"""Share work among a few threads. NumPy and the decoders let go of Python's lock while they compute."""

import os
from collections.abc import Callable, Collection, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")
MOST_THREADS = 4


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[Item], Value], items: Collection[Item]) -> Generator[Value]:
    """Like `map`. It heeds OMP_NUM_THREADS, by which batches and clusters share out a machine."""
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    count = min(int(allowed) if allowed.isdecimal() else usable_cores(), MOST_THREADS, len(items))
    if count < 2:
        yield from map(function, items)
    else:
        with ThreadPoolExecutor(count) as threads:
            yield from threads.map(function, items)
