"""The paper's stages, end to end."""

from dataclasses import replace

import numpy as np

from spinemetry.errors import InputError
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.paper.coronal import coronal_mip, filter_arches, find_arches, midplane_through
from spinemetry.localisation.paper.model import ForestModel
from spinemetry.localisation.paper.sagittal import filter_corners, find_corners, with_missing
from spinemetry.localisation.paper.triplets import extended, outline_bodies
from spinemetry.localisation.slab import HALF_THICKNESS_MM, PIXEL_MM, Slab, cut_slab
from spinemetry.localisation.spine import Spine
from spinemetry.progress import Progress, silent

MISSING = "a gap between the vertebrae found suggests that one was missed"
BESIDE_CORNERS_MM = 80.0
"""The slab is kept this far in front of the corners and behind them."""
LEAST_GAP_MM = 3.0


def locate_with_forests(
    volume: Volume,
    model: ForestModel,
    half_thickness_mm: float = HALF_THICKNESS_MM,
    corners_lps: np.ndarray | None = None,
    progress: Progress = silent,
) -> Spine | None:
    """Outline the bodies, unnamed. None means that the paper's filters reject the scan.

    Given the bodies' lower back corners, (n, 3) in any order, the midplane runs through them and nothing is
    searched for.
    """
    if corners_lps is not None:
        given = _checked(corners_lps, volume)
        slab = cut_slab(volume, midplane_through(given, volume), half_thickness_mm)
        return _outlined(slab, with_missing(given), model, progress)
    progress("Finding the spine", 0.0)
    arches = filter_arches(find_arches(coronal_mip(volume), model.arches))
    if arches is None:
        return None
    progress("Finding the vertebrae", 0.0)
    slab = cut_slab(volume, midplane_through(arches, volume), half_thickness_mm)
    corners = filter_corners(find_corners(slab, model.corners), arches)
    if corners is None:
        return None
    spine = _outlined(slab, corners, model, progress)
    return replace(spine, bodies=extended(spine.slab, spine.bodies, model))


def _checked(corners_lps: np.ndarray, volume: Volume) -> np.ndarray:
    """A user's corners, head to foot."""
    if len(corners_lps) < 2:
        raise InputError("Mark the lower back corners of at least two neighbouring vertebrae.")
    corners = np.asarray(corners_lps, float)
    outside = np.flatnonzero(~volume.contains(corners))
    if len(outside):
        raise InputError(f"Corner point {outside[0] + 1} lies outside the scan.")
    corners = corners[np.argsort(-corners[:, 2])]
    if -np.diff(corners[:, 2]).max() < LEAST_GAP_MM:
        raise InputError("Two corner points lie at the same height. Mark one lower back corner a vertebra.")
    return corners


def _outlined(slab: Slab, corners_lps: np.ndarray, model: ForestModel, progress: Progress) -> Spine:
    progress("Outlining the vertebrae", 0.0)
    found = np.isfinite(corners_lps[:, 0])
    slab = _narrowed(slab, corners_lps[found])
    bodies = outline_bodies(slab, corners_lps, model)
    progress("Outlining the vertebrae", 1.0)
    return Spine(slab, bodies, doubt=None if found.all() else MISSING)


def _narrowed(slab: Slab, corners_lps: np.ndarray) -> Slab:
    """The columns about the spine, without the rest of the trunk."""
    midplane = slab.midplane
    columns, margin = midplane.to_slab(corners_lps)[:, 0], BESIDE_CORNERS_MM / PIXEL_MM
    first = max(int(columns.min() - margin), 0)
    kept = slice(first, int(columns.max() + margin))
    pixels, slices = slab.pixels[:, kept], None if slab.slices is None else slab.slices[..., kept]
    starts = midplane.starts + first * PIXEL_MM * midplane.backward
    return Slab(pixels, replace(midplane, starts=starts, columns=pixels.shape[1]), slices)
