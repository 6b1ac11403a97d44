"""Spinemetry's commands in 3D Slicer, without a window:

    Slicer --no-splash --no-main-window --python-script slicer_headless.py screen INPUT... --out DIR

`screen` and `cobb` take two more options. `--scenes` saves a scene with each result, and `--database` takes
the cases from Slicer's DICOM database.
"""

import argparse
import sys
import traceback
from dataclasses import fields
from pathlib import Path

import slicer


def main(argv: list[str]) -> int:
    from spinemetry import cli
    from spinemetry.batch.running import UsageError
    from spinemetry.cli.terminal import complain
    from spinemetry.errors import InputError

    if argv[:1] not in (["screen"], ["cobb"]):
        return cli.main(argv)
    scenes, database = "--scenes" in argv, "--database" in argv
    words = [word for word in argv[1:] if word not in ("--scenes", "--database")]
    arguments = cli.build_parser().parse_args([argv[0], *(["."] if database else []), *words])
    if database and len(arguments.inputs) > 1:
        arguments.usage_error("give either inputs or --database")
    if not arguments.inputs and not arguments.segmentation:
        arguments.usage_error("give an INPUT, a --segmentation or --database")
    if arguments.jobs > 1 or arguments.scheduler:
        arguments.usage_error("in Slicer, cases run one at a time; for more, use the spinemetry command")
    try:
        return (
            1
            if run(task_of(argv[0], arguments, scenes), None if database else arguments.inputs, arguments.out)
            else 0
        )
    except (InputError, OSError) as error:
        complain(str(error))
        return 2 if isinstance(error, UsageError) else 1


def task_of(command: str, arguments: argparse.Namespace, scenes: bool):
    from spinemetry.batch.tasks import CobbTask, ScreenTask
    from spinemetry.scene.batches import CobbWithScene, ScreenWithScene

    kind = {"screen": (ScreenTask, ScreenWithScene), "cobb": (CobbTask, CobbWithScene)}[command][scenes]
    return kind(**{field.name: getattr(arguments, field.name) for field in fields(kind)})


def run(task, inputs: list[Path] | None, out: Path) -> int:
    """How many cases failed."""
    from spinemetry.batch.results import write_worklist
    from spinemetry.batch.running import Batch, UsageError, run_batch, run_cases
    from spinemetry.cli.batch_options import reporter
    from spinemetry.cli.terminal import TerminalProgress, say
    from spinemetry.scene.batches import ThisProcess, database_cases

    with TerminalProgress() as progress:
        if inputs is not None:
            failed = run_batch(task, inputs, out, ThisProcess(), progress, reporter(progress))
        elif task.one_case_only:
            raise UsageError(f"{task.one_case_only} belongs to one case, not to a database")
        else:
            cases = database_cases(task.films)
            failed = run_cases(Batch.prepare(task, out, ThisProcess()), cases, progress, reporter(progress))
            write_worklist(out)
    say(f"Worklist: {out / 'index.html'}")
    return failed


if __name__ == "__main__":
    status = 1
    try:  # Slicer would keep running after an exception, so nothing may escape
        sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
        status = main(sys.argv[1:])
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        slicer.util.exit(status)
