"""`spinemetry cobb`."""

import argparse

from spinemetry.cli.batch_options import add_batch_options, path, run_task


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "cobb",
        help="measure Cobb and wedge angles on radiographs",
        description="Measure Cobb and wedge angles on frontal radiographs of the spine.",
    )
    parser.add_argument(
        "inputs",
        nargs="+",
        type=path,
        metavar="IMAGE",
        help="a DICOM, PNG, JPEG or TIFF film, or a tree of them",
    )
    add_batch_options(parser)
    parser.add_argument("--dicom", action="store_true", help="also write a DICOM report and key picture")
    parser.add_argument(
        "--method", choices=("learned", "thesis"), default="learned", help="thesis is Ramirez's (learned)"
    )
    parser.add_argument("--model", type=path, metavar="FILE", help="use a model of your own")
    group = parser.add_argument_group("one film")
    group.add_argument(
        "--points",
        type=path,
        metavar="FILE",
        help="a rough midpoint for each endplate: CSV with columns x,y in pixels, or Slicer markups",
    )
    group.add_argument(
        "--end-vertebrae",
        type=int,
        nargs=2,
        metavar=("UPPER", "LOWER"),
        help="measure between these two, numbered as in the report, from 0 at the top",
    )


def run(arguments: argparse.Namespace) -> int:
    from spinemetry.batch.tasks import CobbTask

    ends = arguments.end_vertebrae and tuple(arguments.end_vertebrae)
    task = CobbTask(arguments.points, arguments.method, ends, arguments.model, arguments.dicom)
    return run_task(task, arguments.inputs, arguments)
