"""Simulated fractures: a real vertebra warped into a wedge, biconcave or crush shape of known height loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
from scipy import ndimage

from spinemetry.fractures.result import Shape
from spinemetry.imaging.volume import Volume
from spinemetry.landmarks.pose import Pose, as_complex, pixel_grid
from spinemetry.localisation.outline import CORNERS, LOWER_ENDPLATE, UPPER_ENDPLATE, body_axis
from spinemetry.localisation.slab import PIXEL_MM, Midplane

SHAPES: tuple[Shape, ...] = get_args(Shape)
ALONG = np.linspace(0, 1, len(UPPER_ENDPLATE))
CORTEX = 1.0 / PIXEL_MM
"""This much on either side of an endplate moves with it, unsqueezed."""
FAR = 1e4
MOST_BY_ONE_ENDPLATE = 0.5
DISC_HU = 75.0


@dataclass(frozen=True, eq=False)
class Collapse:
    """A warp of the slab along one body's axis. The endplates sink, and the spine above settles on them."""

    outline: np.ndarray
    upper_fall: np.ndarray
    lower_rise: np.ndarray
    """How far each endplate moves into the body, in pixels, at each of its points from front to back."""
    bulge: float = 0.0
    """The fraction by which the body spreads from front to back."""
    sclerosis_hu: float = 0.0
    filling: float = 0.0
    """How fully disc fills the room that an endplate leaves. The rest is that endplate's blur."""

    @classmethod
    def draw(cls, outline: np.ndarray, shape: Shape, loss: float, random: np.random.Generator) -> "Collapse":
        """A fracture that takes `loss` of the front, the middle or the whole height.

        As in the real ones, the upper endplate mostly gives way more and often alone, a wedge sags in its
        middle, a sag is round, pointed or stepped, and a collapsed body spreads.
        """
        bowl = _sag(random)
        back, front = random.uniform(0, 0.3), random.uniform(0, 0.45)
        if shape == "wedge":
            profile = 1 + (back - 1) * np.maximum(ALONG - 0.1, 0) / 0.9 + random.uniform(0, 0.5) * bowl
        elif shape == "biconcave":
            rim = front + (back - front) * ALONG
            profile = rim + (1 - rim) * bowl
        else:
            profile = 1 - back * ALONG * (1 - bowl)
        lost = loss * np.minimum(profile, 1) * _heights(outline)
        alone = loss < MOST_BY_ONE_ENDPLATE and random.random() < 0.45
        share = float(random.random() < 0.8) if alone else random.beta(3, 1.5)
        share = (share + ndimage.gaussian_filter1d(random.normal(0, 0.12, len(ALONG)), 1)).clip(0, 1)
        return cls(
            outline,
            lost * share,
            lost * (1 - share),
            loss * random.uniform(0, 0.4),
            loss * random.uniform(0, 350) * (random.random() < 0.7),
            min(random.uniform(0.2, 1.4), 0.9),
        )

    @classmethod
    def even_wedge(cls, outline: np.ndarray, loss: float) -> "Collapse":
        """A wedge that grew or wore so: both endplates stay straight, and share the loss."""
        lost = loss * (1 - ALONG) * _heights(outline).mean()
        return cls(outline, lost / 2, lost / 2)

    @cached_property
    def _frame(self) -> Pose:
        """From the slab to the body's own axes: x toward the back and y toward the feet."""
        axis = complex(as_complex(body_axis(self.outline[CORNERS])))
        return Pose(axis / abs(axis), complex(as_complex(self.outline.mean(axis=0)))).inverse()

    @cached_property
    def _settling(self) -> float:
        """How far the spine above comes down."""
        return float(self.upper_fall.min() + self.lower_rise.min())

    def _knots(self, x: np.ndarray, strength: float | np.ndarray) -> tuple[list, list]:
        """Depths along the axis before and after the collapse, between which the warp is linear."""
        upper, lower = (self._frame(self.outline[side]) for side in (UPPER_ENDPLATE, LOWER_ENDPLATE))
        half_depth = np.ptp(upper[:, 0]) / 2
        disc = 0.1 * half_depth + 1.5 * CORTEX
        top, bottom = np.interp(x, *upper.T), np.interp(x, *lower.T)
        least = self._settling
        within = strength * np.clip(1 - (np.abs(x) - half_depth) / 8, 0, 1)
        fall = within * np.interp(x, upper[:, 0], self.upper_fall - self.upper_fall.min()) + least
        rise = within * np.interp(x, lower[:, 0], self.lower_rise - self.lower_rise.min())
        before = [top - FAR, top - disc, top - CORTEX, top + CORTEX, bottom - CORTEX, bottom + CORTEX]
        moves = [least, least, fall, fall, -rise, -rise]
        after = [knot + move for knot, move in zip(before, moves, strict=True)]
        after[3] = np.minimum(after[3], after[4] - 0.2)
        return [*before, bottom + disc, bottom + FAR], [*after, bottom + disc, bottom + FAR]

    def _spread(self, y: np.ndarray) -> np.ndarray:
        half_height = np.ptp(self._frame(self.outline)[:, 1]) / 2
        return 1 + self.bulge * np.clip(1.25 - np.abs(y) / half_height, 0, 0.5) * 2

    def _widen(self, x: np.ndarray, spread: np.ndarray, inverse: bool) -> np.ndarray:
        half = np.ptp(self._frame(self.outline)[:, 0]) / 2
        before, after = [0, half, 2 * half, FAR], [0, half * spread, 2 * half, FAR]
        return np.sign(x) * _interpolate(np.abs(x), *((after, before) if inverse else (before, after)))

    def moved(self, points: np.ndarray) -> np.ndarray:
        """Where slab points go."""
        x, y = np.moveaxis(self._frame(points), -1, 0)
        depth = _interpolate(y, *self._knots(x, 1.0))
        return self._frame.inverse()(np.stack([self._widen(x, self._spread(depth), False), depth], axis=-1))

    def warped(
        self,
        points: np.ndarray,
        hu_at: Callable[[np.ndarray], np.ndarray],
        strength: float | np.ndarray = 1.0,
    ) -> np.ndarray:
        """HU at slab points after the collapse, given those before it. Squeezed bone grows denser."""
        local = self._frame(points)
        half_depth, half_height = np.ptp(self._frame(self.outline), axis=0) / 2
        near = np.abs(local[..., 1]) < half_height + half_depth / 2
        (wide, depth), strength = local[near].T, np.broadcast_to(strength, near.shape)[near]
        x = self._widen(wide, self._spread(depth), True)
        before, after = self._knots(x, strength)
        y = _interpolate(depth, after, before)
        local[..., 1] -= self._settling * (local[..., 1] < 0)
        local[near] = np.stack([x, y], axis=-1)
        hu = hu_at(self._frame.inverse()(local))

        marrow = np.minimum(np.minimum(y - before[2], before[5] - y), half_depth - np.abs(x))
        vacated = np.maximum(
            np.minimum(depth - before[2] - self._settling, after[2] - depth),
            np.minimum(before[5] - depth, depth - after[5]),
        )
        disc = self.filling * np.clip(vacated / 2, 0, 1) * np.maximum(hu[near] - DISC_HU, 0)
        hu[near] += self.sclerosis_hu * np.clip(marrow / 3, 0, 1) * strength - disc
        return hu

    def on_volume(self, volume: Volume, midplane: Midplane) -> Volume:
        """The same warp in 3D, in the body's own plane, fading out toward its sides."""
        centre = self.outline.mean(axis=0)
        origin = midplane.to_lps(centre)
        axes = midplane.to_lps(centre + np.eye(2)) - origin
        to_plane, across = np.linalg.pinv(axes), midplane.across[round(centre[1])]
        half_width = 0.65 * np.linalg.norm(body_axis(self.outline[CORNERS])) * PIXEL_MM
        in_frame = pixel_grid(volume.voxels.shape[1:]) @ np.stack([volume.column_step, volume.row_step])

        def collapsed_slice(first: np.ndarray) -> np.ndarray:
            offsets = first + in_frame - origin
            points = centre + offsets @ to_plane
            return self.warped(
                points,
                lambda sources: volume.sample(origin + offsets + (sources - points) @ axes),
                np.clip(1.5 - np.abs(offsets @ across) / half_width, 0, 1),
            )

        return replace(volume, voxels=np.array([collapsed_slice(first) for first in volume.origins]))


def _heights(outline: np.ndarray) -> np.ndarray:
    return np.linalg.norm(outline[UPPER_ENDPLATE] - outline[LOWER_ENDPLATE], axis=1)


def _sag(random: np.random.Generator) -> np.ndarray:
    """A broken endplate's profile from front to back, from 0 at the rims to 1 at its lowest."""
    kind, lowest = random.random(), random.uniform(0.35, 0.65)
    if kind < 0.45:
        return np.sin(np.pi * ALONG ** random.uniform(0.8, 1.15)) ** random.uniform(0.7, 1.3)
    front, back = random.uniform(0, 0.15, 2)
    if kind < 0.75:
        sag = np.interp(ALONG, [front, lowest, 1 - back], [0, 1, 0]) ** random.uniform(0.7, 1.1)
    else:
        step = random.uniform(0.08, 0.3)
        sag = np.interp(ALONG, [step, step + 0.1, lowest + 0.1, 1 - back], [0, 0.85, 1, 0])
        sag = sag if random.random() < 0.75 else sag[::-1]
    return sag / sag.max()


def _interpolate(values: np.ndarray, knots: list, targets: list) -> np.ndarray:
    """Piecewise-linear interpolation in which each value has knots of its own."""
    result = targets[0] + np.zeros_like(values, float)
    for start, end, low, high in zip(knots, knots[1:], targets, targets[1:], strict=False):
        result += (high - low) * np.clip((values - start) / np.maximum(end - start, 1e-6), 0, 1)
    return result
