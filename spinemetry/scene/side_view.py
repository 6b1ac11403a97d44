"""The curved slab as it looks from the patient's left.

Slicer's volumes and views are flat. Seen from the side, each point of the midplane still has a place of its
own, so outlines can stay where they truly are in the patient and yet lie exactly on the picture.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spinemetry.imaging.volume import AIR_HU
from spinemetry.localisation.slab import PIXEL_MM, Midplane, Slab
from spinemetry.localisation.track import UP, unit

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
        """Pixels, and the matrix from column, row and slice to LPS. The one slice holds the whole curve."""
        seen = self.midplane.grid()[:, [0, -1]].reshape(-1, 3) @ self.axes.T
        low, high = seen.min(axis=0), seen.max(axis=0)
        matrix = np.eye(4)
        matrix[:3, :3] = self.axes.T * [PIXEL_MM, PIXEL_MM, high[2] - low[2] + 2 * MARGIN_MM]
        matrix[:3, 3] = np.r_[low[:2], (low[2] + high[2]) / 2] @ self.axes
        size = ((high - low)[:2] / PIXEL_MM).round().astype(int) + 1
        indices = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1)
        places = self.to_slab(indices @ matrix[:3, :2].T + matrix[:3, 3])
        inside = ((places > -1) & (places < slab.pixels.shape[::-1])).all(axis=-1)
        return np.where(inside, slab.values(places), AIR_HU).round().astype(np.int16), matrix
