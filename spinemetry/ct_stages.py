"""The stages from one volume to its result: locate the bodies, name them, check them, judge them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spinemetry.ct_model import CtModel, NetworkModel
from spinemetry.fractures.bone import with_bone
from spinemetry.fractures.grading import graded
from spinemetry.fractures.judging import judged, with_signs_at_edge
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.fractures.signs import with_signs_read
from spinemetry.fractures.verdict import verdict_on
from spinemetry.imaging.markups import markup_points
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.arches import with_collapsed_bodies
from spinemetry.localisation.centreline import midplane_along
from spinemetry.localisation.checks import unfit_for_screening
from spinemetry.localisation.from_mask import spine_of_mask
from spinemetry.localisation.layout import FRONT_TO_BACK, HEAD_TO_FOOT, evidence_on_slab, is_reversed
from spinemetry.localisation.naming import name_levels, named, with_names
from spinemetry.localisation.outline import body_centre
from spinemetry.localisation.paper import locate_with_forests
from spinemetry.localisation.sagittal import midplane_of_slice
from spinemetry.localisation.slab import HALF_THICKNESS_MM, Slab, cut_slab, head_to_foot_mm
from spinemetry.localisation.spine import Body, Spine
from spinemetry.localisation.tracking import track_spine
from spinemetry.localisation.with_networks import find_bodies
from spinemetry.progress import Progress, silent

NO_SPINE = "no spine was found"
UPSIDE_DOWN = "the spinous processes point toward the head, so the header seems to have head and feet swapped"


def spine_in(
    volume: Volume | None,
    mask: Volume | None,
    model: CtModel,
    slab_mm: float,
    corners: Path | str | None,
    progress: Progress,
) -> Spine | str:
    """The spine of the mask or else of the CT, not yet checked. Or the reason why there is none to assess."""
    if reason := unfit_for_screening(volume, mask):
        return reason
    if mask is not None:
        return spine_of_mask(mask, volume, slab_mm) or NO_SPINE
    assert volume is not None
    spine = locate(volume, model, slab_mm, markup_points(Path(corners)) if corners else None, progress)
    if spine and is_reversed(spine, HEAD_TO_FOOT, model.networks.layout):
        return UPSIDE_DOWN
    return spine or NO_SPINE


def locate(
    volume: Volume,
    model: CtModel,
    slab_mm: float = HALF_THICKNESS_MM,
    corners_lps: np.ndarray | None = None,
    progress: Progress = silent,
) -> Spine | None:
    """Every body in view, outlined and named, the neck's and the sacrum's first included."""
    nets, spine = model.networks, None
    progress("Following the spine", 0.0)
    if volume.is_sagittal_sliver:
        spine = _in_slice(volume, nets, slab_mm)
    elif model.forests:
        spine = locate_with_forests(volume, model.forests, slab_mm, corners_lps, progress)
    elif centreline := track_spine(volume, nets.tracker):
        progress("Outlining the vertebrae", 0.4)
        spine = _on_slab(cut_slab(volume, midplane_along(centreline, volume), slab_mm), nets)
    progress("Naming the levels", 0.9)
    if spine is None or not spine.bodies:
        return None
    spine = with_levels(spine, volume, nets)
    if volume.is_sagittal_sliver:
        return spine
    fuller = with_collapsed_bodies(spine, volume, nets.outliner, nets.shapes)
    return with_levels(fuller, volume, nets) if fuller.bodies != spine.bodies else spine


def _on_slab(slab: Slab, nets: NetworkModel) -> Spine:
    return Spine(slab, find_bodies(slab, nets.detector, nets.outliner, nets.shapes, nets.spacing))


def _in_slice(volume: Volume, nets: NetworkModel, slab_mm: float) -> Spine:
    """As in a whole scan, the patient may face either way."""
    spine = _on_slab(cut_slab(volume, midplane_of_slice(volume), slab_mm), nets)
    if not spine.bodies or is_reversed(spine, FRONT_TO_BACK, nets.layout):
        spine = _on_slab(cut_slab(volume, midplane_of_slice(volume, turned=True), slab_mm), nets)
    return spine


def with_levels(spine: Spine, volume: Volume, nets: NetworkModel) -> Spine:
    """A sagittal slice shows no ribs, so its names are never certain."""
    if not volume.is_sagittal_sliver:
        return named(spine, volume, nets.namer, nets.spacing)
    names, _ = name_levels(evidence_on_slab(spine, nets.layout), nets.spacing)
    return with_names(spine, names, certain=False)


def screening_of(spine: Spine, volume: Volume | None, model: CtModel) -> Screening:
    """Judge the thoracic and lumbar bodies of a checked spine."""
    spine = replace(spine, bodies=tuple(body for body in spine.bodies if body.is_screened))
    if volume:
        spine = with_signs_read(spine, model.networks.signs)
    slice_mm = head_to_foot_mm(volume) if volume else None
    outlined = [_vertebra(body, spine.slab, slice_mm) for body in spine.bodies]
    clipped = [body.only_clipped for body in spine.bodies]
    vertebrae = with_signs_at_edge(regraded(outlined, model), clipped, model.networks.norms)
    verdict, reason = verdict_on(vertebrae, spine.doubt)
    result = Screening(
        verdict,
        reason,
        spine.levels_certain,
        vertebrae,
        models=model.versions,
        spine=spine,
        doubt=spine.doubt,
    )
    return with_bone(replace(result, scan=volume.info) if volume else result, volume)


def _vertebra(body: Body, slab: Slab, slice_mm: float | None) -> Vertebra:
    outline = slab.midplane.to_lps(body.outline)
    return Vertebra(
        body.level,
        False,
        body.flaw,
        body_centre(outline),
        outline,
        body.quality,
        sign_odds=body.sign_odds,
        slice_mm=slice_mm,
    )


def regraded(vertebrae: Sequence[Vertebra], model: CtModel) -> tuple[Vertebra, ...]:
    """Measure and judge one spine's vertebrae, as again after a renumbering. This needs no pixels."""
    return judged(graded(vertebrae, model.networks.norms), model.networks.judge)
