"""The vertebral bodies in 3D, without their arches: the bone in front of each outline's back wall."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import ndimage

from spinemetry.cores import in_threads
from spinemetry.imaging.levels import LABELS, rank
from spinemetry.imaging.masks import relabelled, voxel_ml
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.body_frame import body_frame
from spinemetry.localisation.body_surface import find_surface
from spinemetry.localisation.centreline import unit
from spinemetry.localisation.outline import (
    LOWER_BACK,
    LOWER_ENDPLATE,
    UPPER_BACK,
    UPPER_ENDPLATE,
    body_centre,
)
from spinemetry.localisation.usual_sizes import DEPTH, WIDTH, usual_sizes, wall_to_wall

CELL_MM = 1.25
"""A surface is turned into voxels through a grid of distances this fine."""
WIDTH_WITH_DEPTH = 0.7
"""A body 10% deeper than is usual for its level is taken to be about 7% wider."""
MARGIN_MM = 10.0
"""How far a mask's body may reach beyond its outline, with its osteophytes."""

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Solid:
    """One body, on no grid yet."""

    corners: np.ndarray
    """(8, 3): of a box around it, in LPS."""
    holds: Callable[[np.ndarray], np.ndarray]
    """Whether each of some LPS points (n, 3) lies in it."""

    def voxels_in(self, grid: Volume) -> tuple[Box, np.ndarray]:
        """A box of the grid's voxels, and which of them have their centre in the body."""
        indices = grid.indices(self.corners)
        starts = np.clip(np.floor(indices.min(axis=1)), 0, grid.voxels.shape).astype(int)
        stops = np.clip(np.ceil(indices.max(axis=1)) + 1, starts, grid.voxels.shape).astype(int)
        frames, rows, columns = map(np.arange, starts, stops)
        in_frame = rows[:, None, None] * grid.row_step + columns[:, None] * grid.column_step
        points = grid.origins[frames, None, None].astype(np.float32) + in_frame.astype(np.float32)
        inside = self.holds(points.reshape(-1, 3)) if points.size else np.zeros(0, bool)
        return tuple(map(slice, starts, stops)), inside.reshape(points.shape[:-1])


@dataclass(frozen=True, eq=False)
class BodyMasks:
    labels: Volume
    """VerSe's numbers, on the scan's own grid."""
    volumes_ml: tuple[float | None, ...]
    """For each outline. None for a body that reaches the edge of the scan."""
    levels: tuple[str | None, ...]

    def renamed(self, levels: Sequence[str | None]) -> "BodyMasks":
        """The same bodies with other levels, one for each outline."""
        if tuple(levels) == self.levels:
            return self
        labels = {
            LABELS[old]: LABELS.get(new or "", 0) for old, new in zip(self.levels, levels, strict=True) if old
        }
        voxels = relabelled(self.labels.voxels, labels)
        return BodyMasks(replace(self.labels, voxels=voxels), self.volumes_ml, tuple(levels))


def body_masks(
    volume: Volume | None,
    outlines_lps: Sequence[np.ndarray],
    levels: Sequence[str | None],
    mask: Volume | None = None,
) -> BodyMasks:
    """The bodies of a CT or, if it is given, of a mask. Where two meet, a voxel goes to the first."""
    grid = volume or mask
    if grid is None:
        raise TypeError("body_masks() needs a CT, a mask or both")
    labels = np.zeros(grid.voxels.shape, np.uint8)
    frames_ml = voxel_ml(grid) * np.gradient(np.r_[0, np.cumsum(grid.frame_steps)]) / grid.slice_step_mm
    volumes: list[float | None] = []
    solids = body_solids(volume, outlines_lps, levels, mask)
    for level, (box, inside) in zip(levels, in_threads(lambda s: s.voxels_in(grid), solids), strict=True):
        own = inside & (labels[box] == 0)
        labels[box][own] = LABELS.get(level or "", 0)
        whole = own.any() and not _reaches_edge(inside, box, labels.shape)
        volumes.append(float(own.sum(axis=(1, 2)) @ frames_ml[box[0]]) if whole else None)
    return BodyMasks(replace(grid, voxels=labels), tuple(volumes), tuple(levels))


def body_solids(
    volume: Volume | None,
    outlines_lps: Sequence[np.ndarray],
    levels: Sequence[str | None],
    mask: Volume | None = None,
) -> list[Solid]:
    """One for each outline. An outline that lies on no label of the mask is followed into the CT."""

    def solid(body: tuple[np.ndarray, str | None]) -> Solid:
        outline, level = body
        if mask is not None and ((label := _label_under(outline, mask)) or volume is None):
            return _solid_in_mask(mask, label, outline)
        assert volume is not None
        return _solid_in_ct(volume, outline, level)

    return list(in_threads(solid, list(zip(outlines_lps, levels, strict=True))))


def _solid_in_ct(ct: Volume, outline: np.ndarray, level: str | None) -> Solid:
    usual = usual_sizes(np.array(rank(level or "T12")))
    surface = find_surface(
        ct, outline, usual[WIDTH] * (wall_to_wall(outline) / usual[DEPTH]) ** WIDTH_WITH_DEPTH
    )
    reach = surface.radii.max()
    low, high = np.array([[-reach, -reach, surface.plates.min()], [reach, reach, surface.plates.max()]])
    x, y, z = np.ix_(*map(np.arange, low - CELL_MM, high + 2 * CELL_MM, [CELL_MM] * 3))
    depths = np.minimum(surface.depth_inside(x, y, z), _in_front_mm(surface.to_lps(x, y, z), outline))
    [box] = ndimage.find_objects((depths > min(-CELL_MM, depths.max() - CELL_MM)).view(np.uint8))
    ends = [axis.ravel()[side][[0, -1]] for axis, side in zip((x, y, z), box, strict=True)]
    corners = surface.to_lps(*np.transpose(list(product(*ends))))
    to_cells, first = (surface.axes / CELL_MM).astype(np.float32), corners[0].astype(np.float32)

    def holds(points: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(depths[box], to_cells @ (points - first).T, order=1, cval=-1) > 0

    return Solid(corners, holds)


def _solid_in_mask(mask: Volume, label: int, outline: np.ndarray) -> Solid:
    centre, axes = body_centre(outline), body_frame(outline)
    depth, height, _ = np.abs((outline - centre) @ axes.T).max(axis=0)
    half_sizes = np.array([depth, height, 1.5 * depth]) + MARGIN_MM

    def holds(points: np.ndarray) -> np.ndarray:
        inside = (_in_front_mm(points, outline) > 0) & (np.abs((points - centre) @ axes.T) < half_sizes).all(
            axis=1
        )
        if inside.any():
            inside[inside] = mask.sample(points[inside], outside=0, order=0) == (label or -1)
        return inside

    return Solid(centre + np.array(list(product([-1, 1], repeat=3))) * half_sizes @ axes, holds)


def _label_under(outline: np.ndarray, mask: Volume) -> int:
    """The commonest label between the endplates. The level may have been renamed since it was read."""
    between = np.linspace(outline[UPPER_ENDPLATE], outline[LOWER_ENDPLATE], 7)[1:-1]
    values = mask.sample(between, outside=0, order=0).astype(int)
    return int(np.bincount(values[values > 0], minlength=1).argmax())


def _in_front_mm(points: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """How far points lie in front of the plane through the two back corners, square to the midplane."""
    _, _, left = body_frame(outline)
    return (points - outline[LOWER_BACK]) @ unit(np.cross(left, outline[UPPER_BACK] - outline[LOWER_BACK]))


def _reaches_edge(inside: np.ndarray, box: Box, shape: tuple[int, ...]) -> bool:
    [own] = ndimage.find_objects(inside.view(np.uint8))
    sides = zip(box, own, shape, strict=True)
    return any(
        outer.start + inner.start == 0 or outer.start + inner.stop == size for outer, inner, size in sides
    )
