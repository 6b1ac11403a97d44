"""The paper's leave-a-quarter-out protocol."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from spinemetry.ct_model import Method, load_model, model_file
from spinemetry.errors import InputError
from spinemetry.landmarks.storage import read_model
from spinemetry.progress import Progress
from spinemetry.training.ct.dataset import Scan
from spinemetry.training.ct.figures import summary_of
from spinemetry.training.ct.fitting import train
from spinemetry.training.ct.pictures import all_grades, grades_of
from spinemetry.training.ct.plots import draw_plots
from spinemetry.training.ct.training_scans import gather
from spinemetry.training.ct.trials import trials_of


@dataclass(frozen=True)
class Protocol:
    data: Path
    out: Path
    methods: tuple[Method, ...]
    seed: int
    effort: float


def cross_validate(
    protocol: Protocol,
    scans: Sequence[Scan],
    folds: Sequence[int] | None,
    progress: Progress,
    skipped: Callable[[str], None],
) -> str:
    """Run these folds, then sum up every fold that has been run into the folder. Returns the summary."""
    every = sorted({scan.fold for scan in scans})
    if unknown := set(folds or ()) - set(every):
        raise InputError(f"{protocol.data}: no scan is in fold {min(unknown)}")
    for fold in folds or every:
        _run_fold(protocol, scans, fold, progress, skipped)
    trials = [
        trial
        for path in sorted(protocol.out.glob("fold-*/trials.json"))
        for trial in json.loads(path.read_text())
    ]
    draw_plots(trials, protocol.out)
    summary = summary_of(trials)
    (protocol.out / "summary.md").write_text(summary, encoding="utf-8")
    return summary


def _run_fold(
    protocol: Protocol, scans: Sequence[Scan], fold: int, progress: Progress, skipped: Callable[[str], None]
) -> None:
    folder, held_out = protocol.out / f"fold-{fold}", [scan for scan in scans if scan.fold == fold]
    folder.mkdir(parents=True, exist_ok=True)
    grades = all_grades(protocol.data)
    if untrained := [method for method in protocol.methods if not model_file(method, folder).exists()]:
        training = gather(
            [scan for scan in scans if scan.fold != fold], grades, protocol.seed, progress, skipped
        )
        for method in untrained:
            train(method, training, protocol.data, folder, protocol.seed, protocol.effort, progress)
    for method in protocol.methods:
        path = model_file(method, folder)
        if seen := {scan.name for scan in held_out} & set(read_model(path, f"ct-{method}")[1]["scans"]):
            raise InputError(f"{path}: was trained on {min(seen)}, which it is to be tested on")

    models = {str(method): load_model(method, folder) for method in protocol.methods}
    trials = []
    for i, scan in enumerate(held_out):
        progress(f"Screening fold {fold}", i / len(held_out))
        try:
            trials += list(trials_of(scan, models, grades_of(scan, grades), protocol.seed))
        except InputError as error:
            skipped(str(error))
    (folder / "trials.json").write_text(json.dumps(trials, indent=1))
