"""The curved slab as it looks from the patient's left.

Slicer's volumes and views are flat. Seen from the side, each point of the midplane still has a place of its
own, so outlines can stay where they truly are in the patient and yet lie exactly on the picture.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from spinemetry.cases.slices import Slices
from spinemetry.imaging.volume import AIR_HU
from spinemetry.localisation.centreline import UP, unit
from spinemetry.localisation.slab import PIXEL_MM, Midplane, Slab

MARGIN_MM = 10.0


@dataclass(frozen=True, eq=False)
class SideView:
    midplane: Midplane

    @cached_property
    def axes(self) -> np.ndarray:
        """Rows: backward, down, and along the line of sight."""
        back = unit(self.midplane.backward.mean(axis=0) * [1, 1, 0])
        return np.stack([back, -UP, np.cross(back, -UP)])

    def to_slab(self, points_lps: np.ndarray) -> np.ndarray:
        """Where the lines of sight through points (..., 3) meet the slab, by Newton's method."""
        plane, starts = self.axes[:2].T, self.midplane.starts
        wanted = points_lps @ plane
        middles = starts + self.midplane.backward * self.midplane.columns * PIXEL_MM / 2
        row = np.interp(wanted[..., 1], -middles[:, 2], np.arange(len(starts)))
        found = np.stack([np.full_like(row, self.midplane.columns / 2), row], axis=-1)
        for _ in range(4):
            here = self.midplane.to_lps(found) @ plane
            slopes = np.stack([self.midplane.to_lps(found + s) @ plane - here for s in np.eye(2)], axis=-1)
            found = found + np.linalg.solve(slopes, (wanted - here)[..., None])[..., 0]
        return found

    def picture(self, slab: Slab) -> tuple[np.ndarray, np.ndarray]:
        """Voxels, and the matrix from column, row and slice to LPS. The one slice holds the whole curve."""
        places, matrix = self._grid(PIXEL_MM)
        return _sampled([slab.pixels], places), matrix

    def stack(self, slices: Slices) -> tuple[np.ndarray, np.ndarray]:
        """The same for the thin slices that a case keeps, laid flat side by side."""
        places, matrix = self._grid(slices.pixel_mm)
        offsets, leftward = slices.offsets_mm, -self.axes[2]
        matrix[:3, 2] = leftward * (np.diff(offsets).min() if len(offsets) > 1 else 1.0)
        matrix[:3, 3] += leftward * offsets[0]
        return _sampled(slices.hu, (places - slices.corner) * PIXEL_MM / slices.pixel_mm), matrix

    def _grid(self, pixel_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Where each pixel of a picture lies on the slab, and the picture's matrix."""
        seen = self.midplane.grid()[:, [0, -1]].reshape(-1, 3) @ self.axes.T
        low, high = seen.min(axis=0), seen.max(axis=0)
        matrix = np.eye(4)
        matrix[:3, :3] = self.axes.T * [pixel_mm, pixel_mm, high[2] - low[2] + 2 * MARGIN_MM]
        matrix[:3, 3] = np.r_[low[:2], (low[2] + high[2]) / 2] @ self.axes
        size = ((high - low)[:2] / pixel_mm).round().astype(int) + 1
        indices = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1)
        return self.to_slab(indices @ matrix[:3, :2].T + matrix[:3, 3]), matrix


def _sampled(pictures: Iterable[np.ndarray], places: np.ndarray) -> np.ndarray:
    rows_and_columns = [places[..., 1], places[..., 0]]
    values = [ndimage.map_coordinates(each, rows_and_columns, order=1, cval=AIR_HU) for each in pictures]
    return np.round(values).astype(np.int16)
