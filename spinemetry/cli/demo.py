"""`spinemetry demo`."""

import argparse

from spinemetry.cli.batch_options import path, run_task
from spinemetry.cli.terminal import say


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="screen a synthetic CT that has one fracture",
        description="Build a synthetic CT with one fracture, screen it and write the report.",
    )
    parser.add_argument(
        "--out", type=path, required=True, metavar="DIR", help="the folder for the CT and results"
    )
    parser.set_defaults(jobs=1, timeout=600)


def run(arguments: argparse.Namespace) -> int:
    import SimpleITK as sitk

    from spinemetry.batch.tasks import ScreenTask
    from spinemetry.imaging.image_files import image_of
    from spinemetry.imaging.phantom import synthetic_ct

    arguments.out.mkdir(parents=True, exist_ok=True)
    scan = arguments.out / "synthetic-ct.nii.gz"
    try:
        sitk.WriteImage(image_of(synthetic_ct().ct), str(scan), compressionLevel=1)
    except RuntimeError as error:
        raise OSError(f"{scan}: can't be written") from error
    say("Screening a synthetic CT with a simulated wedge fracture of L1.")
    return run_task(ScreenTask(), [scan], arguments)
