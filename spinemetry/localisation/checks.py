"""Reasons not to measure a body, and signs that a body is missing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.localisation.outline import CORNERS, LOWER_ENDPLATE, UPPER_ENDPLATE, body_axis, body_centre
from spinemetry.localisation.slab import PIXEL_MM, Slab
from spinemetry.localisation.spine import CUT_OFF, Body, Spine
from spinemetry.localisation.track import unit

THICKEST_SLICE_MM = 5.05
FAT_HU, BONE_HU = -20, 260
WIDEST_GAP_MM = 6.5
SHRINKING = 0.025
"""The share of their depth that bodies may lose with each level down."""
LEAST_QUALITY = 0.3
POOR_FIT = "the outline fits poorly"
IMPLANT_HU, IMPLANT_SHARE = 1150.0, 0.04
"""Bone, even sclerotic, is rarely this dense; cement and metal are."""
EDGE_TOLERANCE_MM, ON_EDGE_MM, NEAR_EDGE_MM = 0.5, 1.0, 2.5
WIDEST_DISC, WIDER_THAN_USUAL = 0.42, 1.9
"""A disc over this share of the bodies' depth, and this many times the spine's usual, may hide a body."""


def unfit_for_screening(volume: Volume | None, mask: Volume | None) -> str | None:
    """Why no vertebra of this CT or mask can be assessed, if none can."""
    for scan in filter(None, (volume, mask)):
        pixel = np.linalg.norm([scan.row_step, scan.column_step], axis=1).max()
        thickness = max(scan.slice_step_mm, pixel, scan.info.slice_thickness_mm or 0)
        if thickness > THICKEST_SLICE_MM:
            return f"the slices are {thickness:.3g} mm thick or apart, and the limit is 5 mm"
    if volume is None:
        return None
    if volume.info.modality not in (None, "CT"):
        return f"the modality is {volume.info.modality}, not CT"
    darkest, brightest = np.percentile(volume.voxels[::2, ::5, ::5], [0.5, 100])
    if darkest > FAT_HU or brightest < BONE_HU:
        return "the values are not Hounsfield units, or the scan shows no bone"
    return None


def is_upside_down(spine: Spine) -> bool:
    """Bodies grow toward the feet. Where they plainly shrink, the header has head and feet swapped."""
    depths = np.log(
        [np.linalg.norm(body_axis(body.outline[CORNERS])) for body in spine.bodies if body.is_screened]
    )
    upper, lower = np.triu_indices(len(depths), 1)
    return len(depths) >= 7 and bool(
        np.median((depths[lower] - depths[upper]) / (lower - upper)) < -SHRINKING
    )


def checked(spine: Spine, volume: Volume | None, complete: bool = True) -> Spine:
    """The spine with its flaws and doubts. A mask isn't `complete`: it may end where its maker stopped."""
    bodies = spine.bodies
    if volume is not None:
        bodies = tuple(_checked_body(body, spine.slab, volume) for body in bodies)
    gap = _gap_in(bodies)
    doubt = spine.doubt or gap
    if complete and volume is not None:
        doubt = doubt or _loose_end(bodies, spine.slab, volume)
    return replace(spine, bodies=bodies, doubt=doubt, levels_certain=spine.levels_certain and not gap)


def _checked_body(body: Body, slab: Slab, volume: Volume) -> Body:
    flaw, sound = _flaw_of(body, slab, volume), not body.flaw and body.quality >= LEAST_QUALITY
    only_clipped = flaw == CUT_OFF and sound and _shows_both_endplates(body.outline, slab, volume)
    return replace(body, flaw=flaw, only_clipped=only_clipped)


def _flaw_of(body: Body, slab: Slab, volume: Volume) -> str | None:
    """Why this body can't be measured in this CT, if it can't."""
    outline, poor = body.outline, body.quality < LEAST_QUALITY
    outer, inner = _grown(outline, slab, NEAR_EDGE_MM, -EDGE_TOLERANCE_MM)
    if (
        not _shows_both_endplates(outline, slab, volume)
        or (poor and not volume.contains(outer).all())
        or not _in_view(inner, volume)
    ):
        return CUT_OFF
    if volume.step_at(inner).max() > WIDEST_GAP_MM:
        return "slices are missing"
    if (_values_inside(outline, slab, volume) > IMPLANT_HU).mean() > IMPLANT_SHARE:
        return "metal or cement in the body"
    return body.flaw or (POOR_FIT if poor else None)


def _shows_both_endplates(outline: np.ndarray, slab: Slab, volume: Volume) -> bool:
    """An endplate whose whole middle lies on the scan's edge is that edge: the true one is beyond it."""
    [clear] = volume.contains(_grown(outline, slab, ON_EDGE_MM))
    return all(clear[side[3:8]].mean() > 0.5 for side in (UPPER_ENDPLATE, LOWER_ENDPLATE))


def _values_inside(outline: np.ndarray, slab: Slab, volume: Volume) -> np.ndarray:
    """HU throughout the body, clear of its cortex."""
    upper, lower = outline[UPPER_ENDPLATE[2:-2]], outline[LOWER_ENDPLATE[2:-2]]
    across = np.linspace(-0.4, 0.4, 11) * np.linalg.norm(body_axis(outline[CORNERS])) * PIXEL_MM
    return volume.sample(slab.midplane.to_lps(np.linspace(upper, lower, 13)[2:-2, :, None], across))


def _grown(outline: np.ndarray, slab: Slab, *margins_mm: float) -> np.ndarray:
    """LPS of the outline, moved outward by each margin."""
    outward = unit(outline - body_centre(outline)) / PIXEL_MM
    return slab.midplane.to_lps(outline + np.multiply.outer(margins_mm, outward))


def _in_view(outline_lps: np.ndarray, volume: Volume) -> bool:
    """Whether an outline lies in the scan and, as padding reads as air, within its reconstructed circle."""
    values = volume.sample(outline_lps, outside=np.nan)
    return bool(np.isfinite(values).all() and (values < AIR_HU + 30).sum() < 3)


def _gap_in(bodies: Sequence[Body]) -> str | None:
    """Where a disc has room for another body."""
    discs = [_disc_share(upper.outline, lower.outline) for upper, lower in pairwise(bodies)]
    for i, disc in enumerate(discs):
        usual = np.median(discs[max(i - 3, 0) : i] + discs[i + 1 : i + 4] or [0])
        if (
            disc > max(WIDEST_DISC, WIDER_THAN_USUAL * usual)
            and bodies[i].is_screened
            and bodies[i + 1].is_screened
        ):
            return f"a vertebra may be missing between {bodies[i].level} and {bodies[i + 1].level}"
    return None


def _loose_end(bodies: Sequence[Body], slab: Slab, volume: Volume) -> str | None:
    """Where the chain stops short of the neck, the sacrum and the scan's edge."""
    if len(bodies) < 2:
        return None
    for end, inner, word, last in (
        (bodies[0], bodies[1], "above", "C"),
        (bodies[-1], bodies[-2], "below", "S"),
    ):
        beyond = end.outline + body_centre(end.outline) - body_centre(inner.outline)
        finished = (end.level or "").startswith(last) or (word, end.level) in (
            ("above", "T1"),
            ("below", "L6"),
        )
        if (
            not finished
            and volume.contains(_grown(beyond, slab, NEAR_EDGE_MM)).all()
            and _in_view(_grown(beyond, slab, -2 * NEAR_EDGE_MM), volume)
        ):
            return f"the spine {word} {end.level} is in view, but wasn't found"
    return None


def _disc_share(upper: np.ndarray, lower: np.ndarray) -> float:
    """The disc's least height, as a share of the bodies' depth."""
    axis = (body_axis(upper[CORNERS]) + body_axis(lower[CORNERS])) / 2
    heights = (lower[UPPER_ENDPLATE] - upper[LOWER_ENDPLATE]) @ (axis[::-1] * [-1, 1]) / (axis @ axis)
    return float(heights[1:-1].min())
