"""Cases a minute with one job on one core, and with two jobs on two. Linux only; wants an idle machine.

Usage: python benchmarks/throughput.py INPUT...
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def cases_per_minute(inputs: list[str], jobs: int) -> float:
    cores = sorted(os.sched_getaffinity(0))[:jobs]
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "spinemetry", "screen", *inputs, "--out", out, "--jobs", str(jobs)],
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
            check=True,
        )
        return 60 * len(list(Path(out).glob("*/result.json"))) / (time.perf_counter() - start)


def main() -> None:
    one, two = (cases_per_minute(sys.argv[1:], jobs) for jobs in (1, 2))
    sys.stdout.write(f"One job: {one:.1f} cases a minute. Two: {two:.1f}, which is {two / one:.2f} times.\n")


if __name__ == "__main__":
    main()
