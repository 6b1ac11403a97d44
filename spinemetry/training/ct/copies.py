"""Altered copies of an annotated CT, to try the screening on: broken, thickened, cut short, upturned."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from spinemetry.fractures.result import Shape
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.annotations import Annotation
from spinemetry.localisation.centreline import UP, Centreline, midplane_along
from spinemetry.localisation.outline import body_centre
from spinemetry.localisation.slab import head_to_foot_mm
from spinemetry.training.ct.collapse import Collapse

KEPT_AROUND_MM = 90.0
THIN_MM = 2.6
"""A scan up to this thick stands for the truth that its degraded copies are held against."""


def about_the_spine(ct: Volume, truth: Annotation) -> Volume:
    """Axial slices from foot to head with 1 mm pixels. All the functions below take such a volume."""
    low, high = ct.bounds()
    centres = body_centre(truth.outlines_lps)
    x, y = (
        np.arange(
            max(low[i], centres[:, i].min() - KEPT_AROUND_MM),
            min(high[i], centres[:, i].max() + KEPT_AROUND_MM),
        )
        for i in (0, 1)
    )
    heights = np.arange(low[2], high[2] + 0.01, head_to_foot_mm(ct))
    voxels = [ct.sample(np.stack(np.broadcast_arrays(x, y[:, None], z), axis=-1)) for z in heights]
    return Volume(np.array(voxels), [x[0], y[0], 0] + heights[:, None] * UP, np.eye(3)[1], np.eye(3)[0])


def with_fracture(
    ct: Volume, truth: Annotation, index: int, shape: Shape, loss: float, random: np.random.Generator
) -> tuple[Volume, Annotation]:
    """The scan with one body collapsed in 3D, and its annotation moved to match."""
    midplane = midplane_along(Centreline.through(truth.outlines_lps), ct)
    outlines = midplane.to_slab(truth.outlines_lps)
    collapse = Collapse.draw(outlines[index], shape, loss, random)
    moved = midplane.to_lps(collapse.moved(outlines))
    return collapse.on_volume(ct, midplane), replace(truth, outlines_lps=moved)


def thickened(ct: Volume, slice_mm: float, random: np.random.Generator) -> Volume:
    """Averaged into slices that start at a random height."""
    low, high = _ends(ct)
    edges = np.arange(low + random.uniform(0, slice_mm), high, slice_mm)
    return _averaged(ct, edges, edges[:-1] + slice_mm / 2)


def pressed(ct: Volume, truth: Annotation, index: int, share: float) -> Volume:
    """The slices that hold one body, pressed to a share of their height, in slices as thick as before."""
    (low, high), step = _ends(ct), ct.slice_step_mm
    bottom, top = np.percentile(truth.outlines_lps[index, :, 2], [5, 95]).clip(low, high)
    before = np.array([low, bottom, top, high])
    after = before - (1 - share) * (top - bottom) * np.array([0, 0, 1, 1])
    edges = np.arange(low, after[-1], step)
    return _averaged(ct, np.interp(edges, after, before), edges[:-1] + step / 2)


def with_another_kernel(ct: Volume, random: np.random.Generator) -> Volume:
    """Softer or sharper, and with up to 50 HU more noise."""
    detail = ct.voxels - ndimage.gaussian_filter(ct.voxels, 1.0, axes=(1, 2))
    noise = random.uniform(0, 50) * random.standard_normal(ct.voxels.shape, np.float32)
    return replace(ct, voxels=ct.voxels + random.uniform(-1, 1) * detail + noise)


def cut_short(ct: Volume, truth: Annotation, index: int, share: float) -> Volume:
    """Ending within a body, so that this share of its height is lost with the spine's shorter part."""
    bottom, top = np.percentile(truth.outlines_lps[index, :, 2], [5, 95])
    heights, lost = ct.origins[:, 2], share * (top - bottom)
    kept = heights < top - lost if index < len(truth.levels) / 2 else heights > bottom + lost
    return replace(ct, voxels=ct.voxels[kept], origins=ct.origins[kept])


def narrowed(ct: Volume, truth: Annotation, margin_mm: float) -> Volume:
    """Reaching only this far to each side of the bodies' centres, as a sagittal reformat of the spine may."""
    x, centres = ct.origins[0, 0] + np.arange(ct.voxels.shape[2]), body_centre(truth.outlines_lps)[:, 0]
    kept = np.flatnonzero((x > centres.min() - margin_mm) & (x < centres.max() + margin_mm))
    return replace(ct, voxels=ct.voxels[..., kept], origins=ct.origins + kept[0] * ct.column_step)


def upturned(ct: Volume) -> Volume:
    return replace(ct, voxels=ct.voxels[::-1])


def _ends(ct: Volume) -> tuple[float, float]:
    return ct.origins[0, 2] - ct.slice_step_mm / 2, ct.origins[-1, 2] + ct.slice_step_mm / 2


def _averaged(ct: Volume, edges: np.ndarray, heights: np.ndarray) -> Volume:
    """The mean between each two edges, as a slice at each of the heights."""
    old, half = ct.origins[:, 2], ct.slice_step_mm / 2
    overlaps = (np.minimum(edges[1:, None], old + half) - np.maximum(edges[:-1, None], old - half)).clip(0)
    weights = (overlaps / overlaps.sum(axis=1, keepdims=True)).astype(np.float32)
    origins = ct.origins[0] * [1, 1, 0] + heights[:, None] * UP
    return replace(ct, voxels=np.tensordot(weights, ct.voxels, 1), origins=origins)
