"""`spinemetry screen`."""

import argparse

from spinemetry.cli.batch_options import add_batch_options, path, positive, run_task
from spinemetry.imaging.levels import LABELS


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "screen",
        help="screen CT scans for vertebral fractures",
        description="Screen CT scans for vertebral fractures. Run it again to finish a stopped batch.",
    )
    parser.add_argument(
        "inputs",
        nargs="*",
        type=path,
        metavar="INPUT",
        help="a DICOM folder or zip, a NIfTI, NRRD or MetaImage file, or a tree of them",
    )
    add_batch_options(parser)
    parser.add_argument("--dicom", action="store_true", help="also write a DICOM report and key picture")
    add_model_options(parser)
    group = parser.add_argument_group("one scan")
    group.add_argument(
        "--segmentation",
        type=path,
        metavar="MASK",
        help="measure this vertebra mask; the CT is then optional",
    )
    group.add_argument(
        "--anchor",
        type=_anchor,
        metavar="N=LEVEL",
        help="name the Nth vertebra from the top, as in 1=T10; the rest follow",
    )
    group.add_argument(
        "--corners", type=path, metavar="FILE", help="start from these lower back corners (Slicer markups)"
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method", choices=("network", "forest"), default="network", help="forest is Bromiley's (network)"
    )
    parser.add_argument("--model", type=path, metavar="FILE", help="use a model of your own")
    parser.add_argument(
        "--slab-mm", type=positive(float), default=5.0, metavar="MM", help="half the slab's thickness (5)"
    )


def _anchor(text: str) -> tuple[int, str]:
    number, _, level = (part.strip() for part in text.upper().partition("="))
    if not number.isdecimal() or int(number) < 1 or level not in LABELS:
        raise argparse.ArgumentTypeError(f"{text} isn't a count from 1 and a level, such as 1=T10")
    return int(number) - 1, level


def run(arguments: argparse.Namespace) -> int:
    from spinemetry.batch.tasks import ScreenTask

    if not arguments.inputs and not arguments.segmentation:
        arguments.usage_error("give an INPUT, a --segmentation, or both")
    names = ("segmentation", "method", "model", "slab_mm", "anchor", "corners", "dicom")
    return run_task(
        ScreenTask(**{name: getattr(arguments, name) for name in names}), arguments.inputs, arguments
    )
