"""Of a very large series, only what lies near the spine is decoded and kept."""

import math
from dataclasses import replace

import numpy as np

from spinemetry.imaging.dicom.stacks import Stack
from spinemetry.imaging.dicom.study import DicomStudy
from spinemetry.imaging.dicom.volume import DicomVolume, read_stack
from spinemetry.landmarks.network import Network
from spinemetry.localisation.tracking import AXIAL_STEP_MM, track_spine
from spinemetry.progress import Progress

MOST_VOXELS = 200_000_000
"""About 760 slices of 512 x 512, or 400 MB."""
REACH_MM = 110
"""From the middle of a body, this takes in the ribs and hips that name it, the aorta and two more bodies."""


def read_near_spine(study: DicomStudy, stack: Stack, tracker: Network, progress: Progress) -> DicomVolume:
    """A few slices show where the spine is. If they show none, the whole series has its chance."""
    stride = int(AXIAL_STEP_MM / stack.step_mm)
    if math.prod(stack.shape) <= MOST_VOXELS or not stack.is_axial or stride < 2:
        return read_stack(study, stack, progress)
    glance = read_stack(study, Stack(stack.frames[::stride]), progress)
    if (track := track_spine(glance.volume, tracker)) is None:
        del glance
        return read_stack(study, stack, progress)
    corners = track.centres[:, None] + REACH_MM * (2 * np.argwhere(np.ones((2, 2, 2))) - 1)
    _, *across = glance.volume.indices(corners).reshape(3, -1)
    rows, columns = (slice(max(0, int(places.min())), int(places.max()) + 1) for places in across)
    lost = glance.lost
    del glance
    heights = stack.centres[:, 2]
    near = np.flatnonzero((heights >= corners[..., 2].min()) & (heights <= corners[..., 2].max()))
    scan = read_stack(
        study, Stack(stack.frames[near[0] : near[-1] + 1], stack.left_out), progress, (rows, columns)
    )
    return replace(scan, lost=scan.lost | lost)
