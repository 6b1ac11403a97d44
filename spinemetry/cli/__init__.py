"""The command line.

Each module here that has `add_parser(subparsers)` and `run(arguments) -> int` is a command. It imports what
is slow inside `run`, so that `--help` is quick.
"""

import argparse
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from spinemetry.cli.terminal import complain
from spinemetry.errors import InputError
from spinemetry.version import VERSION

_FIRST = ("screen", "cobb", "demo")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="spinemetry",
        description="Vertebral fracture screening in CT, and Cobb angles on radiographs.",
        epilog="Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"spinemetry {VERSION}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in dict.fromkeys([*_FIRST, *(module.name for module in pkgutil.iter_modules(__path__))]):
        module = import_module(f"{__name__}.{name}")
        if hasattr(module, "add_parser"):
            module.add_parser(subparsers)
            command = list(subparsers.choices.values())[-1]
            command.set_defaults(run=module.run, usage_error=command.error)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 for success, 1 if an input failed, and 2 for wrong usage."""
    try:
        arguments = build_parser().parse_args(sys.argv[1:] if argv is None else argv)
        return arguments.run(arguments)
    except SystemExit as stop:
        if isinstance(stop.code, str):
            raise
        return stop.code or 0
    except InputError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    return 1
