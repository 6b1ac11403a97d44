"""A shape model: a mean shape and its principal modes, under a similarity (Bromiley, equation 1)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from spinemetry.landmarks.pose import Pose
from spinemetry.landmarks.storage import Arrays

PLAUSIBLE_FRACTION = 0.98


@dataclass(frozen=True, eq=False)
class ShapeModel:
    mean: np.ndarray
    """(points, 2), centred and of unit size."""
    modes: np.ndarray
    """(modes, 2 * points), orthonormal."""
    variances: np.ndarray

    @classmethod
    def learn(cls, shapes: np.ndarray, explained: float = 0.99) -> "ShapeModel":
        """Align shapes (n, points, 2) to their mean by Procrustes analysis, and keep the main modes."""
        mean = shapes[0]
        for _ in range(4):
            mean = mean - mean.mean(axis=0)
            mean = mean / np.linalg.norm(mean)
            aligned = np.array([Pose.between(mean, shape).inverse()(shape) for shape in shapes])
            mean = aligned.mean(axis=0)
        _, spreads, modes = np.linalg.svd((aligned - mean).reshape(len(shapes), -1), full_matrices=False)
        variances = spreads**2 / (len(shapes) - 1)
        count = np.searchsorted(np.cumsum(variances), explained * variances.sum()) + 1
        return cls(mean, modes[:count], variances[:count])

    @cached_property
    def bound(self) -> float:
        """The squared Mahalanobis distance within which 98% of shapes fall."""
        return float(special.chdtri(len(self.variances), 1 - PLAUSIBLE_FRACTION))

    def parameters(self, points: np.ndarray) -> tuple[Pose, np.ndarray]:
        """The pose and the mode weights b that describe these points best."""
        pose = Pose.between(self.mean, points)
        return pose, self.modes @ (pose.inverse()(points) - self.mean).ravel()

    def nearest_plausible(self, points: np.ndarray) -> np.ndarray:
        pose, b = self.parameters(points)
        return pose(self.mean + (self._onto_ellipsoid(b) @ self.modes).reshape(-1, 2))

    def _onto_ellipsoid(self, b: np.ndarray) -> np.ndarray:
        """The nearest point within the bound: Newton's method on the Lagrange multiplier."""
        multiplier, bound = 0.0, self.bound
        while True:
            nearest = b * self.variances / (self.variances + multiplier)
            terms = nearest**2 / self.variances
            if not terms.sum() > bound * 1.0001:
                return nearest
            multiplier += (terms.sum() - bound) / (2 * terms / (self.variances + multiplier)).sum()

    def to_arrays(self) -> Arrays:
        return {"mean": self.mean, "modes": self.modes, "variances": self.variances}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "ShapeModel":
        return cls(arrays["mean"], arrays["modes"], arrays["variances"])
