"""Adapt a CT model to a site's own scans, and try the old and the new on patients that neither has seen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spinemetry.ct_model import CtModel, NetworkModel, load_model, save_model
from spinemetry.errors import InputError
from spinemetry.landmarks.network import Network
from spinemetry.progress import Progress
from spinemetry.training.ct.dataset import FOLDS, Scan
from spinemetry.training.ct.fitting import provenance_of
from spinemetry.training.ct.naming_network import fit_namer
from spinemetry.training.ct.networks import fit_detector, fit_outliner, fit_tracker
from spinemetry.training.ct.old_against_new import comparison
from spinemetry.training.ct.pictures import Grades, grades_of
from spinemetry.training.ct.training_scans import TrainingScan, gather
from spinemetry.training.ct.trials import trial_as_it_is

STEPS = {"tracker": 400, "detector": 400, "outliner": 1200, "namer": 600}
NEW_SHARE = 0.6
"""The result lies this far from the old weights toward the tuned ones, which keeps most of what each knows
(Wortsman et al., 2022). The scans that the old weights learned from aren't at hand to be rehearsed."""


def adapt(
    start: CtModel,
    scans: Sequence[Scan],
    held_out: Sequence[Scan],
    grades: Grades,
    out: Path,
    seed: int,
    effort: float,
    progress: Progress,
    skipped: Callable[[str], None],
) -> str:
    """Write the adapted model into the folder `out`, with its comparison to the old, which is returned."""
    tested = {scan.subject for scan in held_out}
    training = gather([scan for scan in scans if scan.subject not in tested], grades, seed, progress, skipped)
    if not any(each.slabs for each in training) or not held_out:
        raise InputError("adapting needs two patients with outlines: one to learn from and one to test on")
    provenance = provenance_of(training, seed, effort) | {"adapted from": start.versions}
    save_model(_adapted(start.networks, training, seed, effort, progress), out, provenance)

    models, trials = (start, load_model("network", out)), []
    for i, scan in enumerate(held_out):
        progress("Trying both models", i / len(held_out))
        try:
            trials.append([trial_as_it_is(scan, model, grades_of(scan, grades)) for model in models])
        except InputError as error:
            skipped(str(error))
    text = comparison([old for old, _ in trials], [new for _, new in trials])
    (out / "comparison.md").write_text(text, encoding="utf-8")
    return text


def scans_to_hold_out(scans: Sequence[Scan], fold: int | None) -> list[Scan]:
    """The outlined CTs of that fold. Or else those kept for evaluation, or those of every fourth patient."""
    usable = [scan for scan in scans if scan.ct and not scan.shows_no_spine]
    if fold is not None:
        return [scan for scan in usable if scan.fold == fold]
    kept = {scan.subject for scan in usable if not scan.trainable}
    subjects = kept or sorted({scan.subject for scan in usable})[::FOLDS]
    return [scan for scan in usable if scan.subject in subjects]


def _adapted(
    old: NetworkModel, training: Sequence[TrainingScan], seed: int, effort: float, progress: Progress
) -> NetworkModel:
    """Only the networks that locate are tuned. Norms and probabilities need far more patients."""

    def tuned(name: str, fit: Callable[..., Network], views: list) -> Network:
        before = getattr(old, name)
        return _blended(before, fit(views, max(round(STEPS[name] * effort), 20), seed, progress, before))

    slabs = [slab for each in training for slab in each.slabs + each.decoys]
    new = replace(
        old, detector=tuned("detector", fit_detector, slabs), outliner=tuned("outliner", fit_outliner, slabs)
    )
    if any(each.is_real and each.axial for each in training):
        new = replace(new, tracker=tuned("tracker", fit_tracker, [e.axial for e in training if e.axial]))
    if any(each.is_real and each.namings for each in training):
        new = replace(new, namer=tuned("namer", fit_namer, [v for each in training for v in each.namings]))
    return new


def _blended(old: Network, new: Network) -> Network:
    def between(before: Sequence[np.ndarray], after: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        return tuple(a + NEW_SHARE * (b - a) for a, b in zip(before, after, strict=True))

    return Network(old.layers, between(old.weights, new.weights), between(old.biases, new.biases))
