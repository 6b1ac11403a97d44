"""Fit the CT models to the training scans."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spinemetry.ct_model import Method, NetworkModel, load_model, save_model
from spinemetry.errors import InputError
from spinemetry.fractures.norms import Norms
from spinemetry.fractures.signs import SignReaders
from spinemetry.imaging.levels import is_screened
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.localisation.outline import body_centre
from spinemetry.localisation.paper import ForestModel
from spinemetry.localisation.spacing import Spacing
from spinemetry.progress import Progress
from spinemetry.training.ct.dataset import read_centres
from spinemetry.training.ct.pictures import is_picture
from spinemetry.training.ct.slab_augmentation import varied
from spinemetry.training.ct.training_scans import TrainingScan
from spinemetry.version import VERSION

STEPS = {"tracker": 6400, "detector": 4800, "outliner": 14400, "namer": 8000, "layout": 6000, "signs": 7000}
SHAPE_SLABS = 400


def train(
    method: Method,
    training: Sequence[TrainingScan],
    data: Path,
    out: Path,
    seed: int,
    effort: float,
    progress: Progress,
) -> None:
    """Fit one method's model and write it into the folder `out`. Time grows in proportion to the effort."""
    if not any(each.namings and each.is_real for each in training):
        raise InputError(f"{data}: training needs a CT with outlined bodies whose levels are certain")
    model: NetworkModel | ForestModel
    if method == "network":
        model = _fit_networks(training, data, seed, effort, progress)
    else:
        from spinemetry.training.ct.forests import fit_forests

        coronals = [each.coronal for each in training if each.coronal]
        model = fit_forests(
            coronals,
            [slab for m in training if not is_picture(m.scan) for slab in m.slabs],
            seed,
            progress,
            effort,
        )
    save_model(model, out, provenance_of(training, seed, effort))


def provenance_of(training: Sequence[TrainingScan], seed: int, effort: float) -> dict[str, Any]:
    return {
        "software": VERSION,
        "seed": seed,
        "effort": effort,
        "scans": [each.scan.name for each in training],
    }


def _fit_networks(
    training: Sequence[TrainingScan], data: Path, seed: int, effort: float, progress: Progress
) -> NetworkModel:
    from spinemetry.training.ct.calibration import Measurer, fit_judge
    from spinemetry.training.ct.layout_network import fit_layout_reader
    from spinemetry.training.ct.naming_network import fit_namer
    from spinemetry.training.ct.networks import fit_detector, fit_outliner, fit_tracker
    from spinemetry.training.ct.sign_network import fit_sign_readers

    steps = {name: max(round(count * effort), 20) for name, count in STEPS.items()}
    slabs = [slab for m in training for slab in m.slabs * _emphasis(m)]
    decoys = [slab for m in training for slab in m.decoys]
    axials = [m.axial for m in training if m.axial for _ in range(_emphasis(m))]
    namings = [view for m in training for view in m.namings * _emphasis(m)]
    annotations = [each.annotation for each in training if each.annotation]
    random = np.random.default_rng(seed)
    shaped = (
        varied(slabs[i], random)
        for i in random.integers(len(slabs), size=round(SHAPE_SLABS * min(effort, 1)) + 5)
    )
    shapes = ShapeModel.learn(np.concatenate([view.outlines[view.exact] for view in shaped]))
    outliner, norms = fit_outliner(slabs + decoys, steps["outliner"], seed, progress), learn_norms(training)
    readers = fit_sign_readers(training, steps["signs"], seed, progress)
    judge = fit_judge(training, Measurer(outliner, shapes, norms, random), readers, progress)
    pictured = [slab for m in training if m.scan.ct or not m.is_real for slab in m.slabs * _emphasis(m)]
    return NetworkModel(
        fit_tracker(axials, steps["tracker"], seed, progress),
        fit_detector(slabs + decoys, steps["detector"], seed, progress),
        outliner,
        shapes,
        fit_namer(namings, steps["namer"], seed, progress),
        Spacing.learn(read_centres(data) or [(a.levels, body_centre(a.outlines_lps)) for a in annotations]),
        norms,
        fit_layout_reader(pictured, steps["layout"], seed, progress),
        SignReaders(tuple(readers.values())) if judge else load_model().networks.signs,
        judge or load_model().networks.judge,
    )


def _emphasis(each: TrainingScan) -> int:
    """Most CTs end above the sacrum, so those that show it are drawn more often."""
    return 2 if each.scan.ct and each.annotation and "L5" in each.annotation.levels else 1


def learn_norms(training: Sequence[TrainingScan]) -> Norms:
    """Not from sagittal pictures, whose scale may be a guess and whose plane may be off the midline."""
    spines = []
    for annotation in filter(
        None,
        (each.annotation for each in training if each.is_real and not is_picture(each.scan)),
    ):
        kept = [
            i for i, level in enumerate(annotation.levels) if is_screened(level) and not annotation.flaws[i]
        ]
        if len(kept) > 1:
            spines.append(([annotation.levels[i] for i in kept], annotation.outlines_lps[kept]))
    return Norms.learn(spines)
