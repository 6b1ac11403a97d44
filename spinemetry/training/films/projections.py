"""Simulated radiographs, made by adding up a CT along one direction."""

import numpy as np
from PIL import Image

from spinemetry.imaging.volume import Volume

FROM_THE_SIDE, FROM_THE_FRONT = 0, 1


def project(volume: Volume, direction: int, pixel_mm: float = 0.8) -> Image.Image:
    """The CT seen along one LPS axis, head up, with values from 0 to 1."""
    steps = np.stack([np.diff(volume.origins, axis=0).mean(axis=0), volume.row_step, volume.column_step])
    across, along, up = (int(np.abs(steps[:, axis]).argmax()) for axis in (1 - direction, direction, 2))
    hu = np.arange(-1024, 3072, dtype=np.float32)
    attenuation = np.maximum(hu + 1000, 0) + 1.5 * np.maximum(hu - 100, 0)
    total = attenuation[np.clip(volume.voxels, -1024, 3071) + 1024].transpose(along, up, across).sum(axis=0)
    total = total[::-1] if steps[up, 2] > 0 else total
    size = np.array(total.shape[::-1]) * np.linalg.norm(steps[[across, up]], axis=1) / pixel_mm
    picture = Image.fromarray(np.ascontiguousarray(total / total.max()))
    return picture.resize((round(size[0]), round(size[1])), Image.Resampling.BICUBIC)
