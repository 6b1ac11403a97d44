"""Rigid and similarity transforms of 2D or 3D points."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["rigid", "similarity"]


@dataclass(frozen=True, eq=False)
class Transform:
    """Turn and scale about a centre, then translate, as ITK does."""

    centre: np.ndarray
    translation: np.ndarray
    rotation: np.ndarray
    """In radians: one angle in 2D, a rotation vector in 3D."""
    scale: float = 1.0

    @property
    def matrix(self) -> np.ndarray:
        if len(self.centre) == 2:
            cos, sin = np.cos(self.rotation[0]), np.sin(self.rotation[0])
            return self.scale * np.array([[cos, -sin], [sin, cos]])
        from scipy.spatial.transform import Rotation

        return self.scale * Rotation.from_rotvec(self.rotation).as_matrix()

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) @ self.matrix.T + self.centre + self.translation

    def stepped(self, parameters: np.ndarray, pixel: float, radius: float) -> "Transform":
        """Add a translation, a rotation and perhaps a scaling, each in pixels moved at this radius."""
        shift, turn, growth = np.split(parameters * pixel, np.cumsum([len(self.centre), len(self.rotation)]))
        scale = self.scale * float(np.exp(growth.sum() / radius))
        return Transform(self.centre, self.translation + shift, self.rotation + turn / radius, scale)

    def gradient(self, places: np.ndarray, slopes: np.ndarray, pixel: float, radius: float) -> np.ndarray:
        """A cost's gradient by the parameters of `stepped`, from its slopes at the places that points go to.

        Both are (dimensions, n). Were the slopes forces, it would be their sum, torque and outward pull.
        """
        moments = slopes @ (places.T - self.centre - self.translation) / radius
        torque = (moments - moments.T)[([1], [0]) if len(self.centre) == 2 else ([2, 0, 1], [1, 2, 0])]
        return pixel * np.concatenate([slopes.sum(axis=1), torque, [np.trace(moments)]])

    def parameter_count(self, kind: Kind) -> int:
        return len(self.centre) + len(self.rotation) + (kind == "similarity")


def shifting(centre: np.ndarray, translation: np.ndarray) -> Transform:
    return Transform(centre, translation, np.zeros(1 if len(centre) == 2 else 3))
