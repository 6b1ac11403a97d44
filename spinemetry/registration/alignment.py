"""Register one image to another."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from spinemetry.progress import Progress, silent
from spinemetry.registration.measures import (
    CombinedFuzzyJaccard,
    Measure,
    brightness,
    fuzzy_jaccard,
    toned_like,
)
from spinemetry.registration.optimiser import GradientDescent
from spinemetry.registration.transforms import Kind, Transform, shifting

ROUGH_SAMPLES, FINE_SAMPLES = 5_000, 20_000
"""Of a larger fixed image, a seeded random choice of pixels is compared."""
FIRST_SAMPLES, FIRST_TURN = 1_200, math.radians(15)
"""Each start is tried on this few pixels. In 2D the starts are also turned this far either way."""
OTHER_MODALITY = 0.8
"""Images are of two modalities if matching their tones leaves less than this share of their mismatch."""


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
        step = 2 if self.pixels.size > 1e6 else 1
        sparse = brightness(self.pixels[(slice(None, None, step),) * self.pixels.ndim]) + 1e-9
        return self.origin + step * np.array(ndimage.center_of_mass(sparse)) @ self.steps


class Comparison:
    """A measure between a fixed and a moving image, taken where they overlap."""

    def __init__(self, fixed: Grid, moving: Grid, measure: Measure, samples: int = FINE_SAMPLES) -> None:
        size = fixed.pixels.size
        chosen = np.sort(np.random.default_rng(0).choice(size, min(size, samples), replace=False))
        self.points = fixed.origin + np.transpose(np.unravel_index(chosen, fixed.pixels.shape)) @ fixed.steps
        self.fixed = measure.layers(fixed.pixels, fixed.spacing).reshape(-1, size)[:, chosen]
        self.moving = measure.layers(moving.pixels, moving.spacing)
        self.measure, self.pixel = measure, float(fixed.spacing.mean())
        self._origin, self._steps = moving.origin, moving.steps
        self._to_indices = np.linalg.inv(moving.steps).T
        self._last = np.array(moving.pixels.shape)[:, None] - 1

    def thinned(self, samples: int) -> "Comparison":
        """The same on about this many of the points."""
        fewer, step = copy.copy(self), max(1, len(self.points) // samples)
        fewer.points, fewer.fixed = self.points[::step].copy(), self.fixed[:, ::step].copy()
        return fewer

    def in_matched_tones(self, transform: Transform) -> "Comparison | None":
        """The index on brightness alone, with the fixed image in the moving one's tones. None if it is.

        A tissue that is bright in one modality is dark in another, so their strongest edges lie a pixel or
        two apart. Once the images nearly agree, they show which tone of one goes with which of the other.
        """
        fixed, moved, _ = self._overlap(transform)
        own, other = fixed[-1], moved[-1]
        if not own.size:
            return None
        toned = toned_like(own, other)
        if 1 - fuzzy_jaccard(toned(own), other) >= OTHER_MODALITY * (1 - fuzzy_jaccard(own, other)):
            return None
        matched = copy.copy(self)
        matched.measure = CombinedFuzzyJaccard(alpha=0)
        matched.fixed = np.stack([self.fixed[0], toned(self.fixed[-1])])
        return matched

    def _overlap(self, transform: Transform) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Both images' layers at the points that land in the moving one, and their indices there."""
        indices = self._to_indices @ (transform(self.points) - self._origin).T
        inside = ((indices >= 0) & (indices <= self._last)).all(axis=0)
        indices = indices.compress(inside, axis=1)
        moved = np.stack([ndimage.map_coordinates(layer, indices, order=1) for layer in self.moving])
        return self.fixed.compress(inside, axis=1), moved, indices

    def value(self, transform: Transform) -> float:
        """NaN if the images don't overlap."""
        fixed, moved, _ = self._overlap(transform)
        return self.measure.value(fixed, moved) if moved.size else np.nan

    def cost(self, transform: Transform) -> float:
        fixed, moved, _ = self._overlap(transform)
        return self.measure.cost(fixed, moved) if moved.size else np.nan

    def improve(self, start: Transform, kind: Kind, descent: GradientDescent) -> Transform:
        radius = float(np.sqrt(((self.points - start.centre) ** 2).sum(axis=1).mean()))

        def gradient(parameters: np.ndarray, reach: float) -> np.ndarray:
            """The chain rule, from the measure through the moving image to the transform."""
            transform = start.stepped(parameters, self.pixel, radius)
            fixed, moved, indices = self._overlap(transform)
            by_index = (self.measure.slopes(fixed, moved) * self._differences(indices, reach)).sum(axis=1)
            places = self._origin[:, None] + self._steps.T @ indices
            slopes = self._to_indices.T @ by_index
            return transform.gradient(places, slopes, self.pixel, radius)[: len(parameters)]

        best = descent.minimise(gradient, np.zeros(start.parameter_count(kind)))
        return start.stepped(best, self.pixel, radius)

    def _differences(self, indices: np.ndarray, reach: float) -> np.ndarray:
        """(axes, layers, points): how the moving layers change along each axis, at the nearest pixels."""
        pixels, reach = np.rint(indices).astype(int), math.ceil(reach)
        layers, shape = self.moving.reshape(len(self.moving), -1), self.moving.shape[1:]
        strides = np.array([[math.prod(shape[axis + 1 :])] for axis in range(len(shape))])
        ahead, behind = np.minimum(self._last - pixels, reach), np.minimum(pixels, reach)
        here = (strides * pixels).sum(axis=0)
        change = layers.take(here + strides * ahead, axis=1) - layers.take(here - strides * behind, axis=1)
        return change.swapaxes(0, 1) / (2 * reach)


def register(
    fixed: Grid, moving: Grid, measure: Measure, kind: Kind = "similarity", progress: Progress = silent
) -> tuple[Transform, float]:
    """The transform from fixed to moving points, and the measure that it reaches.

    Long steps on few pixels are tried from several starts, and shorter steps on more pixels finish the best.
    Across modalities, the fuzzy index is then taken again with the images' tones matched.
    """
    progress("Registering", 0.0)
    fine = Comparison(fixed, moving, measure)
    first, rough = fine.thinned(FIRST_SAMPLES), fine.thinned(ROUGH_SAMPLES)
    progress("Registering", 0.5)
    long_steps = GradientDescent(
        max(fixed.pixels.shape) / 50, relaxation=0.9, least_step=0.5, max_iterations=100
    )
    ends = [first.improve(start, kind, long_steps) for start in _starts(fixed, moving)]
    best = ends[int(np.nanargmin([rough.cost(end) for end in ends]))]
    best = rough.improve(
        best, kind, GradientDescent(2.0, relaxation=0.85, least_step=0.2, max_iterations=100)
    )
    progress("Registering", 0.8)
    short_steps = GradientDescent(first_step=0.5, max_iterations=100)
    fuzzy = isinstance(measure, CombinedFuzzyJaccard) and measure.alpha < 1
    for _ in range(2):
        matched = fine.in_matched_tones(best) if fuzzy else None
        best = (matched or fine).improve(best, kind, short_steps)
        if not matched:
            break
    return best, fine.value(best)


def _starts(fixed: Grid, moving: Grid) -> list[Transform]:
    """The images as they lie, and with their centres of mass together."""
    centre = fixed.centre_of_mass
    together = shifting(centre, moving.centre_of_mass - centre)
    turns = (-FIRST_TURN, FIRST_TURN) if len(centre) == 2 else ()
    turned = [replace(together, rotation=np.array([turn])) for turn in turns]
    return [together, *turned, shifting(centre, np.zeros_like(centre))]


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
