"""`spinemetry train`."""

import argparse

from spinemetry.cli import _ct_training, _radiograph_training


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("train", help="train the models on your own data")
    kinds = parser.add_subparsers(metavar="KIND", required=True)
    _ct_training.add_train_parser(kinds)
    _radiograph_training.add_train_parser(kinds)


def run(arguments: argparse.Namespace) -> int:
    try:
        return arguments.work(arguments)
    except ModuleNotFoundError as error:
        return arguments.usage_error(f"this needs {error.name}: install Spinemetry with its [train] extra")
