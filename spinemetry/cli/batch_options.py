"""What the commands that run many cases have in common."""

import argparse
import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from spinemetry.cli.terminal import TerminalProgress, complain, say

if TYPE_CHECKING:
    from spinemetry.batch.pool import Runner
    from spinemetry.batch.running import Outcome
    from spinemetry.batch.tasks import Task


def positive(kind: type) -> Callable[[str], float]:
    def convert(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} isn't above zero")
        return value

    convert.__name__ = "number"
    return convert


def path(text: str) -> Path:
    """Absolute, so that it means the same to a cluster's workers."""
    return Path(text).expanduser().absolute()


def add_batch_options(parser: argparse.ArgumentParser, cluster: bool = True) -> None:
    parser.add_argument("--out", type=path, required=True, metavar="DIR", help="the folder for the results")
    group = parser.add_argument_group("many cases")
    group.add_argument("--jobs", type=positive(int), default=1, metavar="N", help="cases at a time (1)")
    group.add_argument(
        "--timeout",
        type=positive(float),
        default=600,
        metavar="S",
        help="seconds before a case is given up (600)",
    )
    if cluster:
        group.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


@contextmanager
def runner_for(arguments: argparse.Namespace) -> Iterator["Runner"]:
    runner: Runner
    if getattr(arguments, "scheduler", None):
        from spinemetry.batch.cluster import Cluster

        runner = Cluster(arguments.scheduler, arguments.timeout)
    else:
        from spinemetry.batch.pool import Pool

        runner = Pool(arguments.jobs, arguments.timeout)
        runner.start()
    with closing(runner):
        yield runner


def reporter(progress: TerminalProgress) -> Callable[["Outcome"], None]:
    """One line for each case. Failures go to standard error."""

    def report(outcome: "Outcome") -> None:
        progress.clear()
        row = outcome.row
        if outcome.failed:
            complain(row.reason)
            return
        verdict = ": ".join(filter(None, [row.verdict.replace("_", " "), row.finding]))
        remarks = (words[0].upper() + words[1:].rstrip(".") for words in (row.change, row.reason) if words)
        line = ". ".join([f"{row.source}: {verdict}", *remarks])
        say(f"{line} (done before)" if outcome.reused else line)

    return report


def run_task(task: "Task", inputs: Sequence[Path], arguments: argparse.Namespace) -> int:
    with runner_for(arguments) as runner, TerminalProgress() as progress:
        from spinemetry.batch.running import UsageError, run_batch

        try:
            failed = run_batch(task, inputs, arguments.out, runner, progress, reporter(progress))
        except UsageError as error:
            arguments.usage_error(str(error))
    say_where(arguments.out)
    return 1 if failed else 0


def say_where(out: Path) -> None:
    say(f"Worklist: {out / 'index.html'}")
    say(f"To read the cases: spinemetry review {shlex.quote(str(out))}")
