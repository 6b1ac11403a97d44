"""A mask as a file that lies on its scan, voxel for voxel."""

import gzip
import io
import struct
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from spinemetry.imaging.volume import Volume

EVEN_ENOUGH = 0.1
"""Headers round their positions, so frames count as evenly spaced within this share of a step."""
_LPS_TO_RAS = np.array([-1.0, -1.0, 1.0])
_HEADER_BYTES, _VOXELS_AT = 348, 352
_LABELS, _UINT8, _MILLIMETRES, _SCANNER = 1002, 2, 2, 1
"""NIfTI-1's codes for the intent, the data type, the unit and the coordinate system."""


def mask_as_nifti(labels: Volume) -> bytes:
    """A `.nii.gz`, with its axes in the order of the file that the scan came from.

    ITK's writer would square up the slanted axes of a tilted gantry, and so move the labels off the bone.
    """
    even, order = _evenly_spaced(labels), np.argsort(labels.file_axes)
    steps = np.stack([even.origins[1] - even.origins[0], even.row_step, even.column_step])[order]
    voxels = even.voxels.astype(np.uint8, copy=False).transpose(order)
    header = _header(voxels.shape[::-1], steps[::-1] * _LPS_TO_RAS, even.origins[0] * _LPS_TO_RAS)
    content = io.BytesIO()
    with gzip.GzipFile(fileobj=content, mode="wb", compresslevel=1, mtime=0) as file:
        file.write(header)
        file.writelines(plane.tobytes() for plane in voxels)
    return content.getvalue()


def _header(shape: tuple[int, ...], steps: np.ndarray, origin: np.ndarray) -> bytearray:
    """The sform is exact. The qform is the nearest that has square axes."""
    sizes, handedness = np.linalg.norm(steps, axis=1), np.sign(np.linalg.det(steps))
    turn, _ = Rotation.align_vectors(steps / sizes[:, None] * [[1], [1], [handedness]], np.eye(3))
    header = bytearray(_VOXELS_AT)
    struct.pack_into("<i", header, 0, _HEADER_BYTES)
    struct.pack_into("<8h", header, 40, 3, *shape, 1, 1, 1, 1)
    struct.pack_into("<3h", header, 68, _LABELS, _UINT8, 8)
    struct.pack_into("<8f", header, 76, handedness, *sizes, 1, 1, 1, 1)
    struct.pack_into("<3f3xB", header, 108, _VOXELS_AT, 1, 0, _MILLIMETRES)
    struct.pack_into("<2h6f", header, 252, _SCANNER, _SCANNER, *turn.as_quat(canonical=True)[:3], *origin)
    struct.pack_into("<12f16x4s", header, 280, *np.c_[steps.T, origin].ravel(), b"n+1")
    return header


def _evenly_spaced(labels: Volume) -> Volume:
    """NIfTI has one slice step. Where a scan has gaps or several, the usual step is kept throughout."""
    first, last = labels.origins[[0, -1]]
    origins = np.linspace(first, last, len(labels.origins))
    if np.abs(origins - labels.origins).max() < EVEN_ENOUGH * labels.slice_step_mm:
        return replace(labels, origins=origins)
    count = round(labels.frame_steps.sum() / labels.slice_step_mm) + 1
    origins = np.linspace(first, last, count)
    nearest, *shifts = np.rint(labels.indices(origins)).astype(int)
    voxels = [
        np.roll(labels.voxels[frame], np.negative(shift), (0, 1))
        for frame, *shift in zip(nearest, *shifts, strict=True)
    ]
    return replace(labels, voxels=np.array(voxels), origins=origins)
