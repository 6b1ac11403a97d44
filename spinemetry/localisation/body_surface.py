"""A vertebral body's surface in 3D, from its outline in the midplane and the edges in the CT.

The outline is swept sideways into a body of the usual shape. Its endplates and then its wall move to where
the bone ends, first in large patches and then in smaller ones. Nothing here is trained.

Coordinates are mm from the body's centre: x backward, y to the patient's left and z up.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, special

from spinemetry.imaging.volume import Volume
from spinemetry.localisation.body_frame import body_frame
from spinemetry.localisation.outline import (
    LOWER_BACK,
    LOWER_ENDPLATE,
    LOWER_FRONT,
    POINTS,
    UPPER_BACK,
    UPPER_ENDPLATE,
    UPPER_FRONT,
    body_centre,
)

WALL_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
WALL_HEIGHTS = np.linspace(0.06, 0.94, 9)
"""Where the wall is sought: around from straight behind, and from 0 at one endplate to 1 at the other."""
PLATE_PLACES = np.linspace(-1.3, 1.3, 17)
"""Where an endplate is sought, as shares of half the body's depth and of half its width."""
FRONT_POWER, BACK_POWER = 2.3, 4.6
"""The usual cross-section is a superellipse, which is squarer behind than in front."""
FLARE = 0.2
"""The usual body is this much wider at its endplates than at its waist."""
NO_BONE_HU, CORTEX_HU = 30, 450
"""Values are clipped to these, so that neither lung nor metal makes a stronger edge than bone does."""
STEP_MM, EDGE_MM = 0.5, 0.8
WALL_REACH_MM, PLATE_REACH_MM = 10.0, 5.0
EVIDENCE = 12.0
"""The log odds that an edge of the usual strength adds to its place."""


@dataclass(frozen=True)
class Pass:
    patch: tuple[float, float]
    """The Gaussian over which neighbouring profiles are pooled, in samples along the surface's two axes."""
    spread_mm: float
    """How far the surface is likely to move."""


WALL_PASSES = (Pass((2.5, 4.0), 4.0), Pass((1.0, 2.0), 3.0), Pass((0.6, 1.0), 2.0))
PLATE_PASSES = (Pass((2.5, 2.5), 1.5), Pass((1.2, 1.2), 1.0))


@dataclass(frozen=True, eq=False)
class Surface:
    centre: np.ndarray
    axes: np.ndarray
    """The directions of x, y and z in LPS, as rows."""
    half_sizes: np.ndarray
    """Half the depth and half the width."""
    plates: np.ndarray
    """(2, places, places): z of the lower and the upper endplate, by x and y."""
    radii: np.ndarray
    """(heights, angles): how far the wall is from the z axis."""

    def to_lps(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self.centre + np.stack(np.broadcast_arrays(x, y, z), axis=-1) @ self.axes

    def plates_at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        shares = np.broadcast_arrays(x / self.half_sizes[0], y / self.half_sizes[1])
        places = np.interp(shares, PLATE_PLACES, np.arange(len(PLATE_PLACES)))
        return np.array([ndimage.map_coordinates(plate, places, order=1) for plate in self.plates])

    def depth_inside(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """About how far inside the surface points lie. The coordinates broadcast together."""
        lower, upper = self.plates_at(x, y)
        height = np.interp((z - lower) / np.maximum(upper - lower, 1), WALL_HEIGHTS, range(len(WALL_HEIGHTS)))
        angle = np.arctan2(y, x) % (2 * np.pi) / WALL_ANGLES[1]
        closed = np.c_[self.radii, self.radii[:, 0]]
        wall = ndimage.map_coordinates(closed, np.broadcast_arrays(height, angle), order=1, mode="nearest")
        return np.minimum(wall - np.hypot(x, y), np.minimum(z - lower, upper - z))


def find_surface(ct: Volume, outline_lps: np.ndarray, waist_mm: float) -> Surface:
    """`waist_mm` is a first guess at the body's least width."""
    surface = _swept(outline_lps, waist_mm)
    surface = replace(surface, plates=_plates_in(ct, surface))
    return replace(surface, radii=_wall_in(ct, surface))


def _swept(outline_lps: np.ndarray, waist_mm: float) -> Surface:
    """The usual body with this outline. An endplate's hollow fades toward the sides, where its rim stands."""
    centre, (backward, up, left) = body_centre(outline_lps), body_frame(outline_lps)
    x, z = [backward, up] @ (outline_lps - centre).T
    half_sizes = np.array([np.ptp(x), waist_mm * (1 + FLARE)]) / 2
    plates = []
    for side in (LOWER_ENDPLATE, UPPER_ENDPLATE):
        middle, rim = (
            np.interp(PLATE_PLACES * half_sizes[0], np.maximum.accumulate(x[points]), z[points])
            for points in (side[1:-1], side[[1, -2]])
        )
        plates.append(middle[:, None] + np.outer(rim - middle, np.minimum(PLATE_PLACES**2, 1)))

    front, back = (
        np.interp(WALL_HEIGHTS, np.linspace(0, 1, len(wall)), np.abs(x[wall]))[:, None]
        for wall in (np.r_[LOWER_FRONT:POINTS, UPPER_FRONT], np.arange(LOWER_BACK, UPPER_BACK - 1, -1))
    )
    cos, sin = np.cos(WALL_ANGLES), np.sin(WALL_ANGLES)
    along, power = np.where(cos > 0, back, front).clip(1), np.where(cos > 0, BACK_POWER, FRONT_POWER)
    across = waist_mm / 2 * (1 + FLARE * (2 * WALL_HEIGHTS[:, None] - 1) ** 2)
    radii = (np.abs(cos / along) ** power + np.abs(sin / across) ** power) ** (-1 / power)
    return Surface(centre, np.stack([backward, left, up]), half_sizes, np.array(plates), radii)


def _plates_in(ct: Volume, surface: Surface) -> np.ndarray:
    """The endplates tilt and bend sideways, but keep the outline, which is what is measured and corrected."""
    x, y = np.outer(surface.half_sizes, PLATE_PLACES)
    within = np.hypot.outer(PLATE_PLACES, PLATE_PLACES)[..., None] < 0.95
    offsets = np.arange(-PLATE_REACH_MM, PLATE_REACH_MM + STEP_MM, STEP_MM)
    plates = []
    for plate, outward in zip(surface.plates, (-1, 1), strict=True):
        points = surface.to_lps(x[:, None, None], y[:, None], plate[..., None] + outward * offsets)
        moves = _moves(_edges(ct.sample(points)) * within, offsets, PLATE_PASSES, closed=False)
        plates.append(plate + outward * (moves - moves[:, [len(y) // 2]]))
    return np.array(plates)


def _wall_in(ct: Volume, surface: Surface) -> np.ndarray:
    offsets = np.arange(-WALL_REACH_MM, WALL_REACH_MM + STEP_MM, STEP_MM)
    radii = np.maximum(surface.radii[..., None] + offsets, 0)
    x, y = radii * np.cos(WALL_ANGLES)[:, None], radii * np.sin(WALL_ANGLES)[:, None]
    lower, upper = surface.plates_at(x, y)
    profiles = ct.sample(surface.to_lps(x, y, lower + WALL_HEIGHTS[:, None, None] * (upper - lower)))
    return surface.radii + _moves(_edges(profiles), offsets, WALL_PASSES, closed=True)


def _edges(profiles: np.ndarray) -> np.ndarray:
    """How steeply the bone falls away along each profile, with the surface's usual edge at 1."""
    bone = np.sqrt(np.clip(profiles, NO_BONE_HU, CORTEX_HU))
    fall = -ndimage.gaussian_filter1d(bone, EDGE_MM / STEP_MM, order=1, mode="nearest")
    return fall / max(float(np.median(fall.max(axis=-1))), 0.1)


def _moves(edges: np.ndarray, offsets: np.ndarray, passes: tuple[Pass, ...], closed: bool) -> np.ndarray:
    """How far along its profile each point of a surface moves: to where the edge is expected to be."""
    moves, ends = np.zeros(edges.shape[:2]), ("nearest", "wrap" if closed else "nearest")
    for each in passes:
        places = np.arange(len(offsets)) + np.rint(moves / STEP_MM).astype(int)[..., None]
        about_surface = np.take_along_axis(edges, places.clip(0, len(offsets) - 1), axis=-1)
        pooled = ndimage.gaussian_filter(about_surface, (*each.patch, 0), mode=(*ends, "nearest"))
        chances = special.softmax(EVIDENCE * pooled - (offsets / each.spread_mm) ** 2 / 2, axis=-1)
        moves += ndimage.gaussian_filter(chances @ offsets, np.divide(each.patch, 2), mode=ends)
    return moves
