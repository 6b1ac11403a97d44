"""The bodies' lower back corners on the slab, and the filters on them (Bromiley, section 2.7)."""

import numpy as np

from spinemetry.landmarks.forest import Forest
from spinemetry.landmarks.linking import link
from spinemetry.landmarks.voting import Search, find_modes
from spinemetry.localisation.slab import PIXEL_MM, Slab, network_input

ENDPLATE_PIXELS = 14
"""The length of the lower endplate in the corner forest's frame."""
CORNER_SEARCH = Search(
    angles=(-0.6, -0.3, 0.0, 0.3, 0.6),
    scales=tuple(endplate_mm / PIXEL_MM / ENDPLATE_PIXELS for endplate_mm in (18, 24, 31, 40)),
    smoothing=2.5,
)
LINK_ANGLE = 0.5
LEAST_STEP = 0.5 * ENDPLATE_PIXELS
"""Even a collapsed body and its disc keep two corners this far apart."""
LEAST_CORNERS = 3
NEARBY_GAPS = 7
"""A gap is compared with the median of this many about it, as a lumbar gap is twice a cervical one."""
ARCH_MARGIN_MM = 40.0


def slab_greys(hu: np.ndarray) -> np.ndarray:
    """From 0 for air to 255 for cortex and metal, in steps of about 5 HU over marrow."""
    black, white = network_input(np.array([-np.inf, np.inf]))
    return (network_input(hu) - black) * (255 / (white - black))


def find_corners(slab: Slab, forest: Forest) -> np.ndarray:
    """The linked corners in LPS, head to foot, before filtering."""
    modes = find_modes(slab_greys(slab.pixels), forest, CORNER_SEARCH)
    return slab.midplane.to_lps(link(modes, LINK_ANGLE, LEAST_STEP).points)


def filter_corners(corners: np.ndarray, arches: np.ndarray) -> np.ndarray | None:
    """The corners that can be relied on, with a row of NaN for each one missed. Too few reject the scan."""
    if len(corners) < LEAST_CORNERS:
        return None
    corners = _without_stragglers(with_missing(corners))
    heights = corners[:, 2]
    beside = (heights <= arches[:, 2].max() + ARCH_MARGIN_MM) & (
        heights >= arches[:, 2].min() - ARCH_MARGIN_MM
    )
    kept = np.flatnonzero(beside)
    return corners[kept[0] : kept[-1] + 1] if len(kept) >= LEAST_CORNERS else None


def with_missing(corners: np.ndarray) -> np.ndarray:
    """Equation 3: a gap of about n usual gaps hides n - 1 corners. Each becomes a row of NaN."""
    gaps = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    missed = np.maximum(np.floor(gaps / usual_gaps(corners) + 0.5).astype(int) - 1, 0)
    return np.insert(corners, np.repeat(np.arange(1, len(corners)), missed), np.nan, axis=0)


def usual_gaps(corners: np.ndarray) -> np.ndarray:
    """For each gap between corners, the median of those near it."""
    gaps = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    firsts = np.clip(np.arange(len(gaps)) - NEARBY_GAPS // 2, 0, max(len(gaps) - NEARBY_GAPS, 0))
    return np.array([np.median(gaps[first : first + NEARBY_GAPS]) for first in firsts])


def _without_stragglers(corners: np.ndarray) -> np.ndarray:
    """Drop the singlets and doublets that missing corners cut off at either end."""
    found = np.isfinite(corners[:, 0])
    runs = np.flatnonzero(found[:-2] & found[1:-1] & found[2:])
    return corners[runs[0] : runs[-1] + 3] if len(runs) else corners[:0]
