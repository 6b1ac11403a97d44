"""`spinemetry train ct` and `spinemetry evaluate ct`."""

import argparse
from importlib import import_module
from typing import Final

from spinemetry.cli.batch_options import path, positive
from spinemetry.cli.terminal import TerminalProgress, complain, say
from spinemetry.errors import InputError

METHODS: Final = ("network", "forest")


def _add_parser(subparsers: argparse._SubParsersAction, purpose: str, out: str) -> argparse.ArgumentParser:
    parser = subparsers.add_parser("ct", help=purpose, description=purpose)
    parser.add_argument(
        "data", type=path, metavar="DATA", help="VerSe, TotalSegmentator, or a folder with scans.csv"
    )
    parser.add_argument("--out", type=path, required=True, metavar="DIR", help=out)
    parser.add_argument(
        "--annotations", type=path, metavar="DIR", help="outlines of the scans, as SCAN.mrk.json"
    )
    parser.add_argument("--method", choices=METHODS, help="only this one (both)")
    parser.add_argument("--effort", type=positive(float), default=1.0, help="scales the training time (1)")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def add_train_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = _add_parser(subparsers, "train the CT models", "gets the models; give it to screen as --model")
    parser.add_argument("--hold-out", type=int, metavar="FOLD", help="leave this fold out")
    parser.add_argument(
        "--from",
        dest="start",
        metavar="MODEL",
        help="adapt this model, or `shipped`, and compare old and new",
    )
    parser.set_defaults(work=lambda arguments: _adapt(arguments) if arguments.start else _train(arguments))


def add_evaluate_parser(subparsers: argparse._SubParsersAction) -> None:
    purpose = "train without each quarter of the patients and screen that quarter"
    parser = _add_parser(
        subparsers, purpose, "gets the figures, plots and each fold's models, which a rerun reuses"
    )
    parser.add_argument("--fold", type=int, action="append", help="only this fold; may be repeated (all)")
    parser.set_defaults(work=_evaluate)


def _train(arguments: argparse.Namespace) -> int:
    from spinemetry.training.ct.fitting import train
    from spinemetry.training.ct.pictures import all_grades, all_scans
    from spinemetry.training.ct.training_scans import gather

    methods: tuple = (arguments.method,) if arguments.method else METHODS
    scans = [
        scan for scan in all_scans(arguments.data, arguments.annotations) if scan.fold != arguments.hold_out
    ]
    for library in ("sklearn", "torch") if "network" in methods else ("sklearn",):
        import_module(library)  # so that a missing one is named before the scans are read
    arguments.out.mkdir(parents=True, exist_ok=True)
    with TerminalProgress() as progress:
        training = gather(scans, all_grades(arguments.data), arguments.seed, progress, _left_out)
        for method in methods:
            train(method, training, arguments.data, arguments.out, arguments.seed, arguments.effort, progress)
    say(f"Trained on {sum(m.is_real for m in training)} scans. The models are in {arguments.out}")
    return 0


def _adapt(arguments: argparse.Namespace) -> int:
    from spinemetry.ct_model import load_model, model_file
    from spinemetry.training.ct.adapting import adapt, scans_to_hold_out
    from spinemetry.training.ct.pictures import all_grades, all_scans

    source, out = None if arguments.start == "shipped" else path(arguments.start), arguments.out
    if arguments.method == "forest":
        raise InputError("--from adapts the networks; forests can only be grown anew")
    if model_file("network", source).resolve() == (out / "ct-network.npz").resolve():
        raise InputError(f"{out}: holds the model to start from, which the new one mustn't replace")
    start, scans = load_model("network", source), all_scans(arguments.data, arguments.annotations)
    held_out, grades = scans_to_hold_out(scans, arguments.hold_out), all_grades(arguments.data)
    with TerminalProgress() as progress:
        text = adapt(
            start, scans, held_out, grades, out, arguments.seed, arguments.effort, progress, _left_out
        )
    for line in (*text.splitlines(), f"The new model is in {out}"):
        say(line)
    return 0


def _evaluate(arguments: argparse.Namespace) -> int:
    from spinemetry.training.ct.evaluation import Protocol, cross_validate
    from spinemetry.training.ct.pictures import all_scans

    methods: tuple = (arguments.method,) if arguments.method else METHODS
    protocol = Protocol(arguments.data, arguments.out, methods, arguments.seed, arguments.effort)
    with TerminalProgress() as progress:
        scans = all_scans(arguments.data, arguments.annotations)
        summary = cross_validate(protocol, scans, arguments.fold, progress, _left_out)
    for line in summary.splitlines():
        say(line)
    return 0


def _left_out(cause: str) -> None:
    complain(f"left out: {cause}")
