"""Register a line to one endplate: as the thesis does, or on the learned membership with a prior."""

from dataclasses import dataclass

import numpy as np

from spinemetry.endplates.levels import SACRUM
from spinemetry.endplates.maps import Maps, along, below, sample
from spinemetry.endplates.quality import THESIS_FEATURES, thesis_features
from spinemetry.endplates.starts import Start
from spinemetry.registration.alignment import Comparison, Grid
from spinemetry.registration.measures import CombinedFuzzyJaccard, Measure, fuzzy_jaccard
from spinemetry.registration.optimiser import GradientDescent, differences_of
from spinemetry.registration.transforms import shifting

LENGTH = 80.0
"""Regions are scaled so that the endplate is this many pixels long."""
REGION = np.stack(np.meshgrid(np.arange(-50.0, 51), np.arange(-20.0, 21)), axis=-1)
"""(41, 101, 2): each pixel's place along and across the starting line."""
CANVAS = np.stack(np.meshgrid(np.arange(-70.0, 71), np.arange(-60.0, 61)), axis=-1)
"""The model's pixels cover the region at any turn. Otherwise turning would pay, by shrinking the overlap."""
STRIP = REGION[8:-8:2, 12:-12:4]
"""The learned membership is smooth, so these pixels are enough for it."""

THESIS_MEASURE = CombinedFuzzyJaccard(alpha=0.5, sigma=2.0)
THESIS_ERROR_DEG = 5.6
"""That method's mean error on labelled films."""
LEARNED_FEATURES = (
    *THESIS_FEATURES,
    "overlap",
    "expected error",
    "turn from the network's tilt",
    "turn from the neighbours' tilt",
    "shift across",
    "shift along",
    "body wedge",
    "on the spine",
    "steepness",
)


@dataclass(frozen=True, eq=False)
class Line:
    """In the pixels of the maps."""

    midpoint: np.ndarray
    tilt: float
    width: float

    @property
    def ends(self) -> np.ndarray:
        return self.place(np.array([[-LENGTH / 2, 0], [LENGTH / 2, 0]]))

    def place(self, points: np.ndarray) -> np.ndarray:
        """Where points (..., 2) of the region around this line lie."""
        return self.midpoint + points @ np.stack([along(self.tilt), below(self.tilt)]) * self.width / LENGTH


@dataclass(frozen=True, eq=False)
class Fit:
    line: Line
    features: np.ndarray
    error: float
    """The error to expect of the tilt, in degrees."""


def line_image(points: np.ndarray, thickness: float = 1.5) -> np.ndarray:
    """The model: a bright level line through the origin, with a Gaussian profile and round ends."""
    beyond = np.maximum(np.abs(points[..., 0]) - LENGTH / 2, 0)
    return np.exp(-0.5 * (beyond**2 + points[..., 1] ** 2) / thickness**2)


MODEL = line_image(REGION)


def features_of(image: np.ndarray, line: Line) -> np.ndarray:
    return thesis_features(sample(image, line.place(REGION)), MODEL)


@dataclass(frozen=True)
class ThesisFit:
    """Rigid registration of the model to the film's own pixels, from the spline's normal."""

    measure: Measure = THESIS_MEASURE
    first_step: float = 5.0

    def __call__(self, maps: Maps, start: Start) -> Fit:
        first = Line(start.point, start.normal, maps.guess(start.side, start.point).width)
        line = self.register(maps.image, first)
        return Fit(line, features_of(maps.image, line), THESIS_ERROR_DEG)

    def register(self, image: np.ndarray, first: Line) -> Line:
        region = Grid(sample(image, first.place(REGION)), REGION[0, 0], np.eye(2)[::-1])
        model = Grid(line_image(CANVAS), CANVAS[0, 0], np.eye(2)[::-1])
        descent = GradientDescent(self.first_step, least_step=0.1, max_iterations=30)
        origin = np.zeros(2)
        to_model = Comparison(region, model, self.measure, samples=2000).improve(
            shifting(origin, origin), "rigid", descent
        )
        midpoint = first.place(-to_model.translation @ to_model.matrix)
        return Line(midpoint, first.tilt - float(np.degrees(to_model.rotation[0])), first.width)


@dataclass(frozen=True)
class LearnedFit:
    """The same overlap on the learned membership, held near the tilt that network and neighbours suggest."""

    neighbours_error: float = 5.0
    """The error to expect of the neighbours' tilt. The prior weighs the two by their inverse variances."""
    stiffness: float = 0.01
    """The overlap that a turn of one degree from the prior has to gain. It grows with the turn's square."""

    def __call__(self, maps: Maps, start: Start) -> Fit:
        guess = maps.guess(start.side, maps.guess(start.side, start.point).midpoint)
        down = below(guess.tilt)
        # The line stays where it was pointed at, even if the network prefers another endplate.
        miss = np.stack([along(guess.tilt), down]) @ (guess.midpoint - start.point) / guess.width
        slide, shift = np.clip(miss, [-0.25, -0.1], [0.25, 0.1]) * guess.width
        # The disc above the sacrum is a wedge, so the spine's course says little of that endplate.
        share = 0 if start.level in SACRUM else guess.error**2 / (guess.error**2 + self.neighbours_error**2)
        tilt = guess.tilt + share * (start.neighbours - guess.tilt)
        prior = Line(start.point + slide * along(guess.tilt) + shift * down, tilt, guess.width)
        line, overlap = self.register(maps.membership(start.side, prior.place(STRIP)), prior)

        opposite = maps.guess(1 - start.side, line.midpoint + down * guess.width * (0.5 - start.side))
        features = [
            *features_of(maps.image, line),
            overlap,
            np.log(guess.error),
            np.log1p(abs(line.tilt - guess.tilt)),
            np.log1p(abs(line.tilt - start.neighbours)),
            abs(miss[1]),
            abs(miss[0]),
            np.log1p(abs(line.tilt - opposite.tilt)),
            maps.on_spine(line.midpoint),
            abs(line.tilt),
        ]
        return Fit(line, np.array(features), guess.error)

    def register(self, membership: np.ndarray, prior: Line) -> tuple[Line, float]:
        """Turn and shift the model across the strip. A shift along the line would change nothing."""
        membership = membership / max(membership.max(), 0.05)
        degrees_per_unit, thickness = 2.0, 3.5

        def overlap(parameters: np.ndarray) -> float:
            turn, shift = np.radians(parameters[0] * degrees_per_unit), parameters[1]
            across = (STRIP[..., 1] - shift) * np.cos(turn) - STRIP[..., 0] * np.sin(turn)
            return float(fuzzy_jaccard(membership, np.exp(-0.5 * (across / thickness) ** 2)))

        def cost(parameters: np.ndarray) -> float:
            turn, shift = parameters
            return self.stiffness * (turn * degrees_per_unit) ** 2 + 0.005 * shift**2 - overlap(parameters)

        descent = GradientDescent(0.5, least_step=0.02, max_iterations=40)
        turn, shift = best = descent.minimise(differences_of(cost), np.zeros(2))
        line = Line(prior.place(np.array([0, shift])), prior.tilt + turn * degrees_per_unit, prior.width)
        return line, overlap(best)
