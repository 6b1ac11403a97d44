"""The course of the spine through the scan, and the midplane that follows it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spinemetry.imaging.volume import Volume
from spinemetry.localisation.outline import CORNERS, body_axis, body_centre
from spinemetry.localisation.slab import PIXEL_MM, Midplane

UP = np.array([0.0, 0.0, 1.0])
BEYOND_CENTRELINE_MM = 70.0
BEYOND_SCAN_MM = 12.0
IN_FRONT_MM, BEHIND_MM = 50.0, 70.0
SMOOTH_COURSE_MM, SMOOTH_TWIST_MM = 8.0, 25.0


@dataclass(frozen=True, eq=False)
class Centreline:
    """Points down the middle of the bodies, head to foot, and at each the way toward the arch."""

    centres: np.ndarray
    backward: np.ndarray

    @classmethod
    def through(cls, outlines_lps: np.ndarray) -> "Centreline":
        axes = np.array([body_axis(outline[CORNERS]) for outline in outlines_lps])
        return cls(body_centre(outlines_lps), unit(axes * [1, 1, 0]))

    def at(self, heights: np.ndarray) -> "Centreline":
        """The centreline at other heights. It runs straight up and down beyond its ends."""
        order = np.argsort(self.centres[:, 2])
        known = np.c_[self.centres[:, :2], self.backward][order]
        x, y, *backward = (np.interp(heights, self.centres[order, 2], column) for column in known.T)
        return Centreline(np.stack([x, y, heights], axis=-1), unit(np.stack(backward, axis=-1)))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def midplane_along(centreline: Centreline, volume: Volume) -> Midplane:
    """Unroll the spine's sideways curve and its twist, but keep its profile, so that heights stay true."""
    low, high = volume.bounds()
    top = min(centreline.centres[:, 2].max() + BEYOND_CENTRELINE_MM, high[2] + BEYOND_SCAN_MM)
    bottom = max(centreline.centres[:, 2].min() - BEYOND_CENTRELINE_MM, low[2] - BEYOND_SCAN_MM)
    fine = centreline.at(np.arange(top, bottom, -1.0))
    back = unit(centreline.backward.mean(axis=0))
    left = np.cross(back, UP)

    sideways, depth = (_smooth(fine.centres @ axis, SMOOTH_COURSE_MM) for axis in (left, back))
    twist = _smooth(np.arctan2(fine.backward @ left, fine.backward @ back), SMOOTH_TWIST_MM)
    travelled = np.r_[0, np.cumsum(np.hypot(np.diff(sideways), 1.0))]
    rows = np.arange(0, travelled[-1], PIXEL_MM)
    sideways, depth, twist, height = (
        np.interp(rows, travelled, values)[:, None] for values in (sideways, depth, twist, fine.centres[:, 2])
    )

    curve = sideways * left + height * UP
    normal = unit(np.cross(np.gradient(curve, axis=0), back))
    backward = np.cos(twist) * back + np.sin(twist) * normal
    across = np.cos(twist) * normal - np.sin(twist) * back
    front = depth.min() - IN_FRONT_MM
    starts = curve + depth * back - (depth - front) * backward
    return Midplane(starts, backward, across, round((depth.max() + BEHIND_MM - front) / PIXEL_MM))


def _smooth(values: np.ndarray, sigma_mm: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(values, sigma_mm, mode="nearest")
