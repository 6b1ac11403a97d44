"""Train the paper's forests and shape model, and measure its two initialisation stages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from spinemetry.errors import InputError
from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.landmarks.local_model import Frame, LocalModel
from spinemetry.localisation.annotations import Annotation
from spinemetry.localisation.outline import LOWER_BACK, LOWER_MIDDLE, UPPER_MIDDLE
from spinemetry.localisation.paper import ForestModel
from spinemetry.localisation.paper.coronal import coronal_mip, filter_arches, find_arches, midplane_through
from spinemetry.localisation.paper.sagittal import filter_corners, find_corners
from spinemetry.localisation.slab import cut_slab
from spinemetry.progress import Progress, silent
from spinemetry.training.ct.coronal_views import CoronalView, arch_points, varied_mip
from spinemetry.training.ct.forest_examples import (
    arch_examples,
    corner_examples,
    triplet_examples,
    triplet_shapes,
    triplets_of,
)
from spinemetry.training.ct.slab_augmentation import varied
from spinemetry.training.ct.views import SlabView
from spinemetry.training.forest_fitting import ForestSettings, grow_forest

MIPS, SLABS, TRUNKS = 400, 550, 200
"""How many varied pictures of each kind are learned from."""
LEAST_VIEWS = 12
ARCHES = ForestSettings(trees=12, samples=50_000, reach=16, displacement=6)
CORNERS = ForestSettings(trees=10, samples=110_000, reach=11, displacement=5, surround=2)
COARSE = ForestSettings(trees=3, samples=26_000, reach=9, displacement=7)
FINE = ForestSettings(trees=5, samples=32_000, reach=10, displacement=5)
COARSE_WIDTH, FINE_WIDTH = 23, 40
"""Of the mean triplet in each stage's reference frame, in pixels."""
EXPLAINED = 0.998
"""The share of variance that the shape model keeps. Fractures lie in its smaller modes."""
FRACTURE_RATE = 0.3
CORONAL, SAGITTAL = [0, 2], [1, 2]

View = TypeVar("View")


def fit_forests(
    coronal_views: Sequence[CoronalView],
    slab_views: Sequence[SlabView],
    seed: int = 0,
    progress: Progress = silent,
    effort: float = 1.0,
) -> ForestModel:
    """Time and size grow in proportion to the effort."""
    random = np.random.default_rng(seed)
    if not any(len(view.arches) > 1 for view in coronal_views) or not any(
        len(triplets_of(view)) for view in slab_views
    ):
        raise InputError("The forests need a CT scan with three neighbouring vertebrae outlined.")
    mips = _varied(
        varied_mip, coronal_views, MIPS * effort, random, partial(progress, "Varying the projections")
    )
    arches = grow_forest(
        arch_examples(mips, ARCHES, random),
        _scaled(ARCHES, effort),
        random,
        partial(progress, "Growing the arch forest"),
    )

    trunks = [trunk for view in coronal_views for trunk in view.trunk_slabs]
    slabs = [
        *_varied(_varied_slab, slab_views, SLABS * effort, random, partial(progress, "Varying the slabs")),
        *_varied(
            _varied_slab, trunks, TRUNKS * effort, random, partial(progress, "Varying the trunk's slabs")
        ),
    ]
    corners = grow_forest(
        corner_examples(slabs, CORNERS, random),
        _scaled(CORNERS, effort),
        random,
        partial(progress, "Growing the corner forest"),
    )

    shapes = triplet_shapes([*slab_views, *slabs], EXPLAINED)

    def stage(name: str, width: int, settings: ForestSettings) -> LocalModel:
        examples = triplet_examples(slabs, Frame.around(shapes, width, settings.margin), random)
        forest = grow_forest(
            examples, _scaled(settings, effort), random, partial(progress, f"Growing the {name} forests")
        )
        return LocalModel(shapes, forest, width, settings.displacement)

    return ForestModel(
        arches, corners, stage("coarse", COARSE_WIDTH, COARSE), stage("fine", FINE_WIDTH, FINE)
    )


def _varied(
    vary: Callable[[View, np.random.Generator], View],
    views: Sequence[View],
    count: float,
    random: np.random.Generator,
    done: Callable[[float], None],
) -> Iterator[View]:
    """Variations on each of the views in turn."""
    order = np.resize(random.permutation(len(views)), max(round(count), LEAST_VIEWS))
    for made, i in enumerate(order, start=1):
        yield vary(views[int(i)], random)
        done(made / len(order))


def _scaled(settings: ForestSettings, effort: float) -> ForestSettings:
    return replace(settings, samples=max(round(settings.samples * effort), 100))


def _varied_slab(view: SlabView, random: np.random.Generator) -> SlabView:
    """Varied, and often as if the scan ended sooner, which it may do in the middle of a body."""
    view = varied(view, random, FRACTURE_RATE)
    top, bottom = random.uniform(-0.25, 0.25, 2).clip(0) * len(view.pixels) * [1, -1] + [0, len(view.pixels)]
    rows, middles = np.arange(len(view.pixels))[:, None], view.outlines[..., 1].mean(axis=1)
    pixels = np.where((rows >= top) & (rows < bottom), view.pixels, AIR_HU)
    return replace(view, pixels=pixels, exact=view.exact & (middles > top) & (middles < bottom - 5))


def stage_errors(volume: Volume, annotation: Annotation, model: ForestModel) -> dict[str, float]:
    """A scan's mean errors in mm as in the paper's figure 3, or NaN from the filter that rejects it onward.

    Coronal errors run from the arch points to the annotated curve, and sagittal ones from corner to corner,
    each in its own picture's plane.
    """
    linked_arches = find_arches(coronal_mip(volume), model.arches)
    arches = filter_arches(linked_arches)
    linked_corners = corners = None
    if arches is not None:
        linked_corners = find_corners(cut_slab(volume, midplane_through(arches, volume)), model.corners)
        corners = filter_corners(linked_corners, arches)

    outlines, true_arches = annotation.outlines_lps, arch_points(volume, annotation)
    margin = np.median(np.linalg.norm(outlines[:, UPPER_MIDDLE] - outlines[:, LOWER_MIDDLE], axis=1)) / 2
    finely = np.linspace(0, len(true_arches) - 1, 1000 * len(true_arches))
    true_corners = outlines[:, LOWER_BACK]
    curve = np.stack([np.interp(finely, np.arange(len(axis)), axis) for axis in true_arches.T], axis=-1)
    return {
        "Coronal P2C, before filtering": _mean_error(linked_arches, curve, CORONAL, margin),
        "Coronal P2C, after filtering": _mean_error(arches, curve, CORONAL, margin),
        "Sagittal P2P, before filtering": _mean_error(linked_corners, true_corners, SAGITTAL, margin),
        "Sagittal P2P, after filtering": _mean_error(corners, true_corners, SAGITTAL, margin),
    }


def _mean_error(found: np.ndarray | None, truth: np.ndarray, plane: list[int], margin: float) -> float:
    """To the nearest true point. Points found above or below the annotated stretch don't count."""
    if found is None:
        return np.nan
    found = found[(found[:, 2] >= truth[:, 2].min() - margin) & (found[:, 2] <= truth[:, 2].max() + margin)]
    distances = np.linalg.norm((found[:, None] - truth)[..., plane], axis=-1)
    return float(distances.min(axis=1).mean()) if len(found) else np.nan
