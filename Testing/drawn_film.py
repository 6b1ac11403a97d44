"""A simulated frontal film with known tilts: the CT phantom, projected and then bent into an arc."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from spinemetry.imaging.phantom import SPINE, synthetic_ct
from spinemetry.training.films.projections import FROM_THE_FRONT, project

PIXEL_MM = 0.6


@dataclass(frozen=True)
class DrawnFilm:
    pixels: np.ndarray
    midpoints: np.ndarray
    """(34, 2): of each upper and lower endplate, from head to foot."""
    tilts: np.ndarray


@cache
def drawn_film(radius_px=1200.0):
    """Convex to the image's right. Rows of the straight film become rays from the arc's centre."""
    phantom = synthetic_ct(SPINE, {}, spacing=(1.2, 3.0, 1.2))
    straight = np.asarray(project(phantom.ct, FROM_THE_FRONT, PIXEL_MM))
    low, high = phantom.ct.bounds()
    middles = np.concatenate([lines[[0, 2]].mean(axis=0) for lines in phantom.height_lines_lps.values()])
    rows = (high[2] - middles[:, 2] + 0.6) / PIXEL_MM - 0.5
    spine_x, middle_y = (middles[0, 0] - low[0] + 0.6) / PIXEL_MM - 0.5, len(straight) / 2

    y, x = np.indices(straight.shape)
    dx, dy = x - spine_x + radius_px, y - middle_y
    sources = middle_y + radius_px * np.arctan2(dy, dx), spine_x + np.hypot(dx, dy) - radius_px
    pixels = ndimage.map_coordinates(straight, sources, order=1, mode="nearest")
    angles = (rows - middle_y) / radius_px
    midpoints = np.c_[spine_x + radius_px * (np.cos(angles) - 1), middle_y + radius_px * np.sin(angles)]
    return DrawnFilm(np.round(255 * pixels.clip(0, 1)).astype(np.uint8), midpoints, np.degrees(angles))
