"""Reasons not to measure a body, and signs that a body is missing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from spinemetry.imaging.volume import THICKEST_SLICE_MM, WIDEST_GAP_MM, Volume
from spinemetry.landmarks.pose import sample
from spinemetry.localisation.centreline import unit
from spinemetry.localisation.outline import CORNERS, LOWER_ENDPLATE, UPPER_ENDPLATE, body_axis, body_centre
from spinemetry.localisation.slab import PIXEL_MM, Slab, padding_in
from spinemetry.localisation.spine import CUT_OFF, Body, Spine

FAT_HU, BONE_HU = -20, 260
LEAST_QUALITY = 0.3
ONE_PLANE = "only one sagittal plane was given, which can't exclude a fracture"
POOR_FIT = "the outline fits poorly"
IMPLANT_HU, IMPLANT_SHARE = 1150.0, 0.04
"""Bone, even sclerotic, is rarely this dense; cement and metal are."""
EDGE_TOLERANCE_MM, ON_EDGE_MM, NEAR_EDGE_MM = 0.5, 1.0, 2.5
FADING_PIXELS, FADED_HU = 3, -400
WIDE_DISC, WIDER_THAN_USUAL = 0.2, 2.1
"""A disc over this share of the bodies' depth, and this many times the nearest discs, may hide a body."""
MOSTLY_IN_VIEW = 0.6
"""A body with over half of its outline in view is found, so room for more than that is unaccounted for."""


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


def with_flaws(spine: Spine, volume: Volume | None, complete: bool = True) -> Spine:
    """The spine with its flaws and doubts. A mask isn't `complete`: it may end where its maker stopped."""
    view = None if volume is None else _FieldOfView.of(spine.slab, volume)
    bodies = tuple(_checked_body(body, view) for body in spine.bodies) if view else spine.bodies
    gap = gap_in(bodies)
    doubt = spine.doubt or gap or (_loose_end(bodies, view) if view and complete else None)
    if volume is not None and volume.is_sagittal_sliver:
        doubt = "; ".join(filter(None, [doubt, ONE_PLANE]))
    return replace(spine, bodies=bodies, doubt=doubt, levels_certain=spine.levels_certain and not gap)


@dataclass(frozen=True, eq=False)
class _FieldOfView:
    """Where a slab shows the patient: within the scan, and clear of its padding."""

    slab: Slab
    volume: Volume
    padding: np.ndarray

    @classmethod
    def of(cls, slab: Slab, volume: Volume) -> "_FieldOfView":
        """A resampled scan fades into its padding, and the darker half of that edge counts as padding too.

        So does a dark wedge along the scan's end, too thin to be flat, which resampling at a slant leaves.
        """
        blank = padding_in(slab.pixels)
        fading = ndimage.maximum_filter(blank, 2 * FADING_PIXELS + 1) & (slab.pixels < FADED_HU)
        return cls(slab, volume, (blank | fading) & volume.contains(slab.midplane.grid()))

    def shows(self, outline: np.ndarray, margin_mm: float) -> np.ndarray:
        """For each point of the outline, moved outward by the margin."""
        inside = self.volume.contains(self.slab.midplane.to_lps(_grown(outline, margin_mm)))
        return inside & ~self._is_padded(outline, margin_mm)

    def _is_padded(self, outline: np.ndarray, margin_mm: float) -> np.ndarray:
        return sample(self.padding, _grown(outline, margin_mm), outside=0) > 0.5

    def shows_both_endplates(self, outline: np.ndarray) -> bool:
        """An endplate whose whole middle lies on the scan's edge is that edge: the true one is beyond it.

        Padding's edge is blurred, so it needs a wider berth.
        """
        berths = ON_EDGE_MM + PIXEL_MM * np.arange(FADING_PIXELS + 1)
        clear = self.shows(outline, ON_EDGE_MM) & ~np.any(
            [self._is_padded(outline, b) for b in berths], axis=0
        )
        return all(clear[side[3:8]].mean() > 0.5 for side in (UPPER_ENDPLATE, LOWER_ENDPLATE))


def _grown(outline: np.ndarray, margin_mm: float) -> np.ndarray:
    return outline + margin_mm / PIXEL_MM * unit(outline - body_centre(outline))


def _checked_body(body: Body, view: _FieldOfView) -> Body:
    flaw, sound = _flaw_of(body, view), not body.flaw and body.quality >= LEAST_QUALITY
    only_clipped = flaw == CUT_OFF and sound and view.shows_both_endplates(body.outline)
    return replace(body, flaw=flaw, only_clipped=only_clipped)


def _flaw_of(body: Body, view: _FieldOfView) -> str | None:
    """Why this body can't be measured in this CT, if it can't."""
    outline, poor = body.outline, body.quality < LEAST_QUALITY
    if (
        not view.shows_both_endplates(outline)
        or not view.shows(outline, NEAR_EDGE_MM if poor else -EDGE_TOLERANCE_MM).all()
    ):
        return CUT_OFF
    if view.volume.step_at(view.slab.midplane.to_lps(outline)).max() > WIDEST_GAP_MM:
        return "slices are missing"
    if (_values_inside(outline, view.slab, view.volume) > IMPLANT_HU).mean() > IMPLANT_SHARE:
        return "metal or cement in the body"
    return body.flaw or (POOR_FIT if poor else None)


def _values_inside(outline: np.ndarray, slab: Slab, volume: Volume) -> np.ndarray:
    """HU throughout as much of the body as was scanned, clear of its cortex."""
    upper, lower = outline[UPPER_ENDPLATE[2:-2]], outline[LOWER_ENDPLATE[2:-2]]
    across = np.linspace(-0.4, 0.4, 11) * np.linalg.norm(body_axis(outline[CORNERS])) * PIXEL_MM
    values = volume.sample(slab.midplane.to_lps(np.linspace(upper, lower, 13)[2:-2, :, None], across), np.nan)
    return values[np.isfinite(values)]


def gap_in(bodies: Sequence[Body]) -> str | None:
    """Where a disc has room for another body."""
    discs = [_disc_share(upper.outline, lower.outline) for upper, lower in pairwise(bodies)]
    for i, disc in enumerate(discs):
        usual = np.median(discs[max(i - 2, 0) : i] + discs[i + 1 : i + 3] or [WIDE_DISC])
        if disc > max(WIDE_DISC, WIDER_THAN_USUAL * usual) and all(b.is_screened for b in bodies[i : i + 2]):
            return f"a vertebra may be missing between {bodies[i].level} and {bodies[i + 1].level}"
    return None


def _loose_end(bodies: Sequence[Body], view: _FieldOfView) -> str | None:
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
        if not finished and view.shows(beyond, 0).mean() > MOSTLY_IN_VIEW:
            return f"the spine {word} {end.level} is in view, but wasn't found"
    return None


def _disc_share(upper: np.ndarray, lower: np.ndarray) -> float:
    """The disc's mean height over the bodies' depth. Its least can be small even around a flat body."""
    axis = (body_axis(upper[CORNERS]) + body_axis(lower[CORNERS])) / 2
    heights = (lower[UPPER_ENDPLATE] - upper[LOWER_ENDPLATE]) @ (axis[::-1] * [-1, 1]) / (axis @ axis)
    return float(heights[1:-1].mean())
