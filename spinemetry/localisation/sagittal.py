"""A sagittal slice, or a thin stack of them, taken as the midplane."""

import numpy as np

from spinemetry.imaging.volume import Volume
from spinemetry.localisation.centreline import BEYOND_SCAN_MM, UP, unit
from spinemetry.localisation.slab import PIXEL_MM, Midplane


def midplane_of_slice(volume: Volume, turned: bool = False) -> Midplane:
    """The stack's middle plane. The patient faces as the header says, or else the other way."""
    left = unit(np.cross(volume.row_step, volume.column_step))
    left *= np.sign(left[0]) * (-1 if turned else 1)
    back = unit(np.cross(UP, left))
    axes = np.array([back, np.cross(back, left), left])
    corners = volume.positions(np.argwhere(np.ones((2, 2, 2))) * (np.array(volume.voxels.shape) - 1)) @ axes.T
    (front, top, right), (rear, bottom, far) = corners.min(axis=0), corners.max(axis=0)
    downs = np.arange(top - BEYOND_SCAN_MM, bottom + BEYOND_SCAN_MM, PIXEL_MM)
    starts = np.stack(np.broadcast_arrays(front, downs, (right + far) / 2), axis=-1) @ axes
    backward, across = (np.tile(axis, (len(starts), 1)) for axis in (back, left))
    return Midplane(starts, backward, across, round((rear - front) / PIXEL_MM) + 1)
