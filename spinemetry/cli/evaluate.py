"""`spinemetry evaluate`."""

import argparse

from spinemetry.cli import _ct_training, _radiograph_training
from spinemetry.cli.train import run

__all__ = ["add_parser", "run"]


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("evaluate", help="cross-validate the models by patient")
    kinds = parser.add_subparsers(metavar="KIND", required=True)
    _ct_training.add_evaluate_parser(kinds)
    _radiograph_training.add_evaluate_parser(kinds)
