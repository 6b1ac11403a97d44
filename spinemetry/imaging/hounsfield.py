"""Stored values to the 16-bit Hounsfield units that a `Volume` holds."""

import numpy as np

from spinemetry.imaging.volume import AIR_HU

_DENSEST_HU = np.iinfo(np.int16).max
_BRIGHT_PADDING_HU = 3000
"""A negative padding value that is read as unsigned comes out at least this high."""
_LUNG_HU = -500
_ENDS = slice(3), slice(-3, None)
"""Noise never leaves a corner of three pixels by three all at 0."""


def store_hu(
    out: np.ndarray,
    stored: np.ndarray,
    slope: float = 1.0,
    intercept: float = 0.0,
    padding: tuple[int, int] | None = None,
) -> None:
    """Write one frame's HU into `out`, with nothing below air. `padding` is a range of stored values."""
    if slope == 1 and intercept.is_integer() and stored.dtype.kind in "iu" and stored.itemsize <= 2:
        values = np.add(stored, int(intercept), dtype=np.int32)
    else:
        values = np.nan_to_num(np.rint(stored * np.float32(slope) + np.float32(intercept)), nan=AIR_HU)
    out[:] = values.clip(values.dtype.type(AIR_HU), values.dtype.type(_DENSEST_HU), out=values)

    corners = stored[[0, 0, -1, -1], [0, -1, 0, -1]]
    if padding is None and out[0, 0] >= _BRIGHT_PADDING_HU and (corners == corners[0]).all():
        padding = corners[0], corners[0]  # undeclared, but no patient has metal in all four corners
    if padding is not None and max(value * slope + intercept for value in padding) > AIR_HU:
        out[_joined_to_a_corner((stored >= padding[0]) & (stored <= padding[1]))] = AIR_HU


def _joined_to_a_corner(region: np.ndarray) -> np.ndarray:
    """Padding lies outside the scan circle. Tissue that happens to have its value doesn't."""
    from scipy import ndimage

    parts, _ = ndimage.label(region)
    return region & np.isin(parts, parts[[0, 0, -1, -1], [0, -1, 0, -1]])


def clear_zero_padding(voxels: np.ndarray) -> None:
    """Resampling fills what lies outside a scan with 0, which would pass for water. It becomes air."""
    corners = [voxels[:, rows, columns] for rows in _ENDS for columns in _ENDS]
    padded = np.flatnonzero(np.any([~corner.any(axis=(1, 2)) for corner in corners], axis=0))
    if padded.size and voxels[:, ::4, ::4].min() < _LUNG_HU:  # without air, these may not be HU at all
        for frame in padded:
            voxels[frame][_joined_to_a_corner(voxels[frame] == 0)] = AIR_HU


def as_hu(voxels: np.ndarray) -> np.ndarray:
    """A copy of a whole volume's values, a frame at a time to spare memory."""
    out = np.empty(voxels.shape, np.int16)
    for frame, values in zip(out, voxels, strict=True):
        store_hu(frame, values)
    clear_zero_padding(out)
    return out
