"""A block of voxels about each vertebra, in its own axes: how it looks, and whether it holds metal."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from spinemetry.imaging.volume import SOFT_TISSUE_HU, Volume
from spinemetry.localisation.centreline import unit
from spinemetry.localisation.outline import CORNERS, LOWER_BACK, UPPER_BACK, body_axis
from spinemetry.localisation.slab import PIXEL_MM, Slab

LOOK_SHAPE, LOOK_MM = (5, 20, 14), 5.0
"""Cells upward, backward and leftward. With the next two, this is part of the format of `result.json`."""
LOOK_HU = -100, 600
LOOK_BEHIND_MM = 10.0
"""The block's middle lies this far behind the back wall, so that it holds both the body and its arch."""
METAL_HU, LEAST_METAL = 2500, 5
"""No bone is this dense. Fewer samples than this, of 16 cubic mm each, are noise or a clip."""

_BLOCK = (
    (np.moveaxis(np.indices(2 * np.array(LOOK_SHAPE)), 0, -1) + 0.5 - LOOK_SHAPE)[..., ::-1] * LOOK_MM / 2
)
_BLOCK[..., 1] += LOOK_BEHIND_MM
"""Eight samples to a cell: mm to the left of the back wall's middle, behind it and above it."""

Value = TypeVar("Value")
OfBody = Callable[[Slab, Volume, np.ndarray], Value]


@dataclass(frozen=True, eq=False)
class Surroundings:
    look: str
    metal_lps: np.ndarray
    """(n, 3)."""


def once_per_outline(measure: OfBody[Value]) -> OfBody[Value]:
    """Remember each body's value while its slab lives, so that a drag measures only what it moved."""
    known: WeakKeyDictionary[Slab, dict[bytes, Value]] = WeakKeyDictionary()

    @wraps(measure)
    def remembered(slab: Slab, volume: Volume, outline: np.ndarray) -> Value:
        values, key = known.setdefault(slab, {}), outline.tobytes()
        if key not in values:
            values[key] = measure(slab, volume, outline)
        return values[key]

    return remembered


def frame_on_slab(slab: Slab, outline: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """LPS of a slab point, and the body's own leftward, backward and upward unit vectors."""
    at, behind = slab.midplane.to_lps(np.array([origin, origin + unit(body_axis(outline[CORNERS]))]))
    left, backward = unit(slab.midplane.to_lps(origin, 1.0) - at), unit(behind - at)
    return at, np.array([left, backward, np.cross(left, backward)])


def depth_mm(outline: np.ndarray) -> float:
    return float(np.linalg.norm(body_axis(outline[CORNERS]))) * PIXEL_MM


@once_per_outline
def surroundings_of(slab: Slab, volume: Volume, outline: np.ndarray) -> Surroundings:
    """The block hangs on the back wall, which a fracture moves least."""
    wall, axes = frame_on_slab(slab, outline, outline[UPPER_BACK : LOWER_BACK + 1].mean(axis=0))
    points = wall + _BLOCK @ axes
    hu = volume.sample(points, outside=SOFT_TISSUE_HU)
    layers, rows, columns = LOOK_SHAPE
    cells = np.interp(hu, LOOK_HU, (0, 255)).reshape(layers, 2, rows, 2, columns, 2).mean(axis=(1, 3, 5))

    # Undiluted contrast is as dense as metal, but runs in veins that lie to the front and side of the body.
    sideways, behind = np.abs(_BLOCK[..., 0]) / depth_mm(outline), _BLOCK[..., 1] / depth_mm(outline)
    metal = points[(hu > METAL_HU) & ((behind > 0) | ((sideways < 0.8) & (behind > -1.3)))]
    look = base64.b64encode(cells.round().astype(np.uint8).tobytes()).decode()
    return Surroundings(look, metal if len(metal) >= LEAST_METAL else metal[:0])


def look_cells(look: str | None) -> np.ndarray | None:
    """A stored look as an array, unless there is none or it is damaged."""
    try:
        return np.frombuffer(base64.b64decode(look or ""), np.uint8).reshape(LOOK_SHAPE).astype(float)
    except ValueError:
        return None
