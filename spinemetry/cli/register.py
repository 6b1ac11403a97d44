"""`spinemetry register`."""

import argparse
import math
from importlib.util import find_spec
from pathlib import Path

from spinemetry.cli.terminal import say


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "register",
        help="align two images by their fuzzy overlap",
        description="Align two 2D or two 3D images, and write the ITK transform from fixed to moving points.",
    )
    parser.add_argument("fixed", type=Path, metavar="FIXED")
    parser.add_argument("moving", type=Path, metavar="MOVING")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.tfm", help="the transform to write")
    parser.add_argument(
        "--metric",
        choices=["cfji", "mse"],
        default="cfji",
        help="combined fuzzy Jaccard index (default) or mean squared error",
    )
    parser.add_argument(
        "--transform", choices=["rigid", "similarity"], default="similarity", help="default: similarity"
    )
    parser.add_argument(
        "--alpha",
        type=float,
        default=0.5,
        metavar="A",
        help="weight of edges against brightness (default: 0.5)",
    )
    parser.add_argument(
        "--sigma", type=float, default=1.0, metavar="S", help="scale of the edges, in pixels (default: 1)"
    )
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE.png",
        help="also plot the measure over translations (needs matplotlib)",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.out.suffix not in (".tfm", ".txt", ".h5", ".mat"):
        arguments.usage_error("--out must end in .tfm, .txt, .h5 or .mat")
    if arguments.plot:
        if arguments.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            arguments.usage_error("--plot must end in .png, .svg or .pdf")
        if arguments.plot.resolve() in (arguments.fixed.resolve(), arguments.moving.resolve()):
            arguments.usage_error("--plot would overwrite one of the images")
        if not find_spec("matplotlib"):
            arguments.usage_error("--plot needs matplotlib: pip install matplotlib")

    from spinemetry.registration.alignment import Comparison, register
    from spinemetry.registration.files import plot_surface, read_pair, write_transform
    from spinemetry.registration.measures import measure_named

    try:
        measure = measure_named(arguments.metric, arguments.alpha, arguments.sigma)
    except ValueError as error:
        arguments.usage_error(f"--{error}")
    fixed, moving = read_pair(arguments.fixed, arguments.moving)
    transform, value = register(fixed, moving, measure, arguments.transform)
    write_transform(arguments.out, transform, arguments.transform)
    name = arguments.metric.upper()
    angles = ", ".join(f"{math.degrees(angle):.2f}" for angle in transform.rotation)
    centre, image = (
        ", ".join(f"{x:.2f}" for x in point) for point in (transform.centre, transform(transform.centre))
    )
    say(f"{name} {value:.4g}: scale {transform.scale:.4f}, turn {angles} degrees, ({centre}) to ({image})")
    if arguments.plot:
        plot_surface(arguments.plot, Comparison(fixed, moving, measure), transform, name)
    return 0
