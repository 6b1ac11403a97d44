"""From the volume to its midplane, by the neural arches on a coronal projection (Bromiley, section 2.6)."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.landmarks.forest import Forest
from spinemetry.landmarks.linking import link
from spinemetry.landmarks.pose import pixel_grid
from spinemetry.landmarks.voting import Search, find_modes
from spinemetry.localisation.centreline import BEYOND_SCAN_MM
from spinemetry.localisation.slab import PIXEL_MM, Midplane

MIP_PIXEL_MM = 2.0
MOST_SMEAR_MM = 3.0
LEAST_DEPTH_MM = 105.0
"""This much of the patient's back is always projected."""
LEFT, BACK, DOWN = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, -1]])
ARCH_SEARCH = Search(angles=(-0.3, 0.0, 0.3), scales=(0.9, 1.1), smoothing=2.0)
LINK_ANGLE = 0.5
LEAST_STEP_MM = 10.0
LEAST_ARCHES = 4
MOST_GAP = 3.0
"""In median gaps."""


@dataclass(frozen=True, eq=False)
class Projection:
    """The coronal maximum intensity projection (MIP), as seen from the front."""

    pixels: np.ndarray
    origin: np.ndarray
    """LPS of the first pixel. A projection has no depth, so its points are given the scan's middle one."""

    def to_lps(self, points: np.ndarray) -> np.ndarray:
        return self.origin + MIP_PIXEL_MM * points @ np.stack([LEFT, DOWN])

    def to_pixels(self, points_lps: np.ndarray) -> np.ndarray:
        return (points_lps - self.origin) @ np.stack([LEFT, DOWN]).T / MIP_PIXEL_MM


def coronal_mip(volume: Volume) -> Projection:
    """Take maxima along the voxel axis nearest to front-to-back, and resample only the resulting picture.

    Where that axis is tilted, it is cut into blocks so short that each one's maximum is hardly smeared.
    """
    low, high = volume.bounds()
    shape = ((high - low)[[2, 0]] // MIP_PIXEL_MM).astype(int) + 1
    mip = Projection(np.full(shape, AIR_HU, np.float32), np.array([low[0], (low[1] + high[1]) / 2, high[2]]))
    rays = mip.to_lps(pixel_grid(mip.pixels.shape))

    frame_step = (volume.origins[-1] - volume.origins[0]) / (len(volume.origins) - 1)
    steps = np.stack([frame_step, volume.row_step, volume.column_step])
    lengths = np.linalg.norm(steps, axis=1)
    axis = int(np.argmax(np.abs(steps @ BACK) / lengths))
    others, voxels = np.delete(np.arange(3), axis), np.moveaxis(volume.voxels, axis, 0)
    normal = np.cross(*steps[others])
    layers = _back_half(voxels, steps[axis] @ BACK)
    smear = len(layers) * np.linalg.norm(np.cross(steps[axis], BACK))
    for block in np.array_split(layers, min(int(smear / MOST_SMEAR_MM) + 1, len(layers))):
        maxima = voxels[block[0] : block[-1] + 1].max(axis=0).astype(np.float32)
        maxima = ndimage.gaussian_filter(maxima, 0.3 * MIP_PIXEL_MM / lengths[others])
        middle = volume.positions(np.eye(3, dtype=int)[[axis]] * block[len(block) // 2])
        crossings = rays + ((middle - rays) @ normal / (BACK @ normal))[..., None] * BACK
        indices = volume.indices(crossings)[others].round(3)
        np.maximum(mip.pixels, ndimage.map_coordinates(maxima, indices, order=1, cval=AIR_HU), out=mip.pixels)
    return mip


def _back_half(voxels: np.ndarray, step_back_mm: float) -> np.ndarray:
    """Which layers to project. Those in front hold no arch, but sternum, jaw, wires and contrast in veins."""
    backward = np.arange(len(voxels))[:: int(np.sign(step_back_mm))]
    tissue = np.cumsum((voxels[:, ::4, ::4] > AIR_HU / 2).sum(axis=(1, 2))[backward])
    middle, back = np.searchsorted(tissue, np.array([0.5, 0.97]) * tissue[-1])
    return np.sort(backward[max(min(middle, back - int(LEAST_DEPTH_MM / abs(step_back_mm))), 0) :])


def mip_greys(hu: np.ndarray) -> np.ndarray:
    """The logarithm of the bone's density, in which an edge is as strong on pale bone as on dense."""
    return (255 * np.log(np.clip(hu, 0, 2000) / 200 + 1) / np.log(11)).astype(np.float32)


def find_arches(mip: Projection, forest: Forest) -> np.ndarray:
    """The linked arch points in LPS, head to foot, before filtering."""
    modes = find_modes(mip_greys(mip.pixels), forest, ARCH_SEARCH)
    return mip.to_lps(link(modes, LINK_ANGLE, LEAST_STEP_MM / MIP_PIXEL_MM).points)


def filter_arches(arches: np.ndarray) -> np.ndarray | None:
    """Keep the longest run without a leap, as to the jaw or the pelvis. Too few points reject the scan."""
    if len(arches) < LEAST_ARCHES:
        return None
    gaps = np.linalg.norm(np.diff(arches, axis=0), axis=1)
    return max(np.split(arches, np.flatnonzero(gaps > MOST_GAP * np.median(gaps)) + 1), key=len)


def midplane_through(points_lps: np.ndarray, volume: Volume) -> Midplane:
    """Front-to-back lines through the points' piecewise-linear curve, extended vertically at its ends."""
    low, high = volume.bounds()
    heights = np.arange(high[2] + BEYOND_SCAN_MM, low[2] - BEYOND_SCAN_MM, -PIXEL_MM)
    upward = points_lps[np.argsort(points_lps[:, 2])]
    sideways = np.interp(heights, upward[:, 2], upward[:, 0])
    starts = np.stack([sideways, np.full_like(heights, low[1]), heights], axis=-1)
    backward, across = (np.tile(way, (len(heights), 1)) for way in (BACK, LEFT))
    return Midplane(starts, backward, across, int((high - low)[1] / PIXEL_MM) + 1)
