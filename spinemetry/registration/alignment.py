"""Register one image to another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spinemetry.registration.measures import Measure, brightness
from spinemetry.registration.optimiser import Descent
from spinemetry.registration.transforms import Kind, Transform, shifting

MAX_SAMPLES = 40_000
"""Of a larger fixed image, a seeded random choice of pixels is compared."""


@dataclass(frozen=True, eq=False)
class Grid:
    """An image and where its pixels lie."""

    pixels: np.ndarray
    origin: np.ndarray
    steps: np.ndarray
    """Row i is the step in space along the array's axis i."""

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Grid":
        """With unit pixels from the origin, x along the last axis."""
        return cls(pixels, np.zeros(pixels.ndim), np.eye(pixels.ndim)[::-1])

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.steps, axis=1)

    @property
    def centre_of_mass(self) -> np.ndarray:
        return self.origin + np.array(ndimage.center_of_mass(brightness(self.pixels) + 1e-9)) @ self.steps


class Comparison:
    """A measure between a fixed and a moving image, taken where they overlap."""

    def __init__(self, fixed: Grid, moving: Grid, measure: Measure, samples: int = MAX_SAMPLES) -> None:
        size = fixed.pixels.size
        chosen = np.sort(np.random.default_rng(0).choice(size, min(size, samples), replace=False))
        self.points = fixed.origin + np.transpose(np.unravel_index(chosen, fixed.pixels.shape)) @ fixed.steps
        self.fixed = measure.layers(fixed.pixels, fixed.spacing).reshape(-1, size)[:, chosen]
        self.moving = measure.layers(moving.pixels, moving.spacing)
        self.measure, self.pixel = measure, float(fixed.spacing.mean())
        self._origin, self._to_indices = moving.origin, np.linalg.inv(moving.steps).T
        self._last = np.array(moving.pixels.shape)[:, None] - 1

    def _apply(self, function: Callable[..., float], transform: Transform) -> float:
        indices = self._to_indices @ (transform(self.points) - self._origin).T
        inside = ((indices >= 0) & (indices <= self._last)).all(axis=0)
        if not inside.any():
            return np.nan
        indices = indices.compress(inside, axis=1)
        moved = np.stack([ndimage.map_coordinates(layer, indices, order=1) for layer in self.moving])
        return function(self.fixed.compress(inside, axis=1), moved)

    def value(self, transform: Transform) -> float:
        """NaN if the images don't overlap."""
        return self._apply(self.measure.value, transform)

    def cost(self, transform: Transform) -> float:
        return self._apply(self.measure.cost, transform)

    def improve(self, start: Transform, kind: Kind, descent: Descent) -> Transform:
        radius = float(np.sqrt(((self.points - start.centre) ** 2).sum(axis=1).mean()))

        def cost(parameters: np.ndarray) -> float:
            return self.cost(start.stepped(parameters, self.pixel, radius))

        return start.stepped(
            descent.minimise(cost, np.zeros(start.parameter_count(kind))), self.pixel, radius
        )


def register(
    fixed: Grid, moving: Grid, measure: Measure, kind: Kind = "similarity"
) -> tuple[Transform, float]:
    """The transform from fixed to moving points, and the measure that it reaches.

    Long steps on few pixels start from the images as they lie and with their centres of mass together.
    Short steps on many pixels finish the better of the two.
    """
    centre = fixed.centre_of_mass
    rough = Comparison(fixed, moving, measure, MAX_SAMPLES // 8)
    long_steps = Descent(
        first_step=max(fixed.pixels.shape) / 50, relaxation=0.9, least_step=0.2, max_iterations=200
    )
    starts = (shifting(centre, shift) for shift in (moving.centre_of_mass - centre, np.zeros_like(centre)))
    ends = [rough.improve(start, kind, long_steps) for start in starts]
    best = ends[int(np.nanargmin([rough.cost(end) for end in ends]))]
    fine = Comparison(fixed, moving, measure)
    best = fine.improve(best, kind, Descent(first_step=0.5, max_iterations=100))
    return best, fine.value(best)


def translation_surface(comparison: Comparison, around: Transform, reach: int = 10) -> np.ndarray:
    """The measure after each further shift of up to `reach` pixels, with y in rows and x in columns."""
    shifts = np.arange(-reach, reach + 1)
    rest = np.zeros(around.parameter_count("rigid") - 2)
    return np.array(
        [
            [comparison.value(around.stepped(np.r_[x, y, rest], comparison.pixel, 1)) for x in shifts]
            for y in shifts
        ]
    )
