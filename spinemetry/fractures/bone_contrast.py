"""Whether a scan is enhanced, told from the blood in the aorta."""

import numpy as np
from scipy import ndimage

from spinemetry.fractures.surroundings import depth_mm, frame_on_slab, once_per_outline
from spinemetry.imaging.levels import rank
from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.localisation.outline import body_centre
from spinemetry.localisation.slab import Slab
from spinemetry.localisation.spine import Spine

PLAIN_HU, ENHANCED_HU = 65, 80
"""Unenhanced blood reads under the first. Between the two, only the header can tell."""
FIRST, LAST, MOST_LEVELS = "T6", "L3", 6
"""The aorta runs beside these, between its arch and its fork."""
STEP_MM = 2.0
LEFT_MM, FORWARD_MM = np.meshgrid(np.arange(-14, 63, STEP_MM), np.arange(-20, 65, STEP_MM))
NEAREST_MM, FURTHEST_MM, USUAL_MM = 9.0, 32.0, 18.0
"""From the body's wall to the aorta's middle."""
WIDTH_OVER_DEPTH = 1.2
LUMEN_MM = 5.0
"""Any adult's aorta holds a circle of this radius. Its calcified wall, or a vein on the spine, doesn't."""
BEYOND_MM = 4.0
"""The blood is read this far above and below where it was found, since noise helped to choose that place."""
LEAST_SEEN, THINNEST_BLOOD_HU = 0.8, 15


def aorta_hu(spine: Spine, volume: Volume) -> float | None:
    """The lower quartile of several levels, as spurs and swallowed contrast only add. None if not in view."""
    beside = [body for body in spine.bodies if body.level and rank(FIRST) <= rank(body.level) <= rank(LAST)]
    spread = np.linspace(0, len(beside) - 1, min(len(beside), MOST_LEVELS)).round().astype(int)
    values = [hu for i in spread if (hu := _blood_beside(spine.slab, volume, beside[i].outline))]
    return float(np.quantile(values, 0.25)) if len(values) > 1 else None


def is_enhanced(aorta: float | None, header: bool | None) -> bool | None:
    """The blood overrules the header, which often speaks of the whole study, or of swallowed contrast."""
    if aorta is None or PLAIN_HU < aorta < ENHANCED_HU:
        return header
    return aorta >= ENHANCED_HU


@once_per_outline
def _blood_beside(slab: Slab, volume: Volume, outline: np.ndarray) -> float | None:
    """The brightest lumen that fits in front of a body or on its left.

    With contrast that is the aorta. Without, it may be the crus or the heart, which read as blood does.
    """
    centre, (left, backward, up) = frame_on_slab(slab, outline, body_centre(outline))
    plane = centre + LEFT_MM[..., None] * left - FORWARD_MM[..., None] * backward
    hu = volume.sample(plane)

    from_wall = np.hypot(LEFT_MM / WIDTH_OVER_DEPTH, FORWARD_MM) - depth_mm(outline) / 2
    sector = (from_wall > NEAREST_MM) & (LEFT_MM > -8) & (FORWARD_MM > -0.3 * LEFT_MM)
    if (hu[sector & (from_wall < USUAL_MM)] > AIR_HU + 10).mean() < LEAST_SEEN:
        return None
    circle = np.hypot(*np.mgrid[-2:3, -2:3]) * STEP_MM < LUMEN_MM
    darkest = ndimage.minimum_filter(ndimage.gaussian_filter(hu, 0.7), footprint=circle)
    brightest = np.where(sector & (from_wall < FURTHEST_MM), darkest, -np.inf).argmax()
    lumen = plane[
        np.hypot(LEFT_MM - LEFT_MM.flat[brightest], FORWARD_MM - FORWARD_MM.flat[brightest]) < LUMEN_MM
    ]
    blood = float(np.median(volume.sample(np.array([lumen + BEYOND_MM * up, lumen - BEYOND_MM * up]))))
    return blood if blood > THINNEST_BLOOD_HU else None
