"""The check of a registered line: its features, and the support vector classifier that judges them."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from spinemetry.landmarks.storage import Arrays
from spinemetry.registration.measures import edgeness, fuzzy_jaccard

GOOD_DEG = 3.0
"""A line is good when its tilt is within this of the label's."""
THESIS_FEATURES = ("FJIG", "MeanG", "RangeG", "StDevG")


def thesis_features(region: np.ndarray, line: np.ndarray) -> np.ndarray:
    """The overlap of a region's edges with the registered line model, and their strength under its crest."""
    edges = edgeness(region, sigma=1.0)
    under = edges[line >= 0.9 * line.max()]
    return np.array([fuzzy_jaccard(edges, line), under.mean(), np.ptp(under), under.std()])


@dataclass(frozen=True, eq=False)
class Classifier:
    """A support vector classifier with a radial kernel, on features scaled to [-1, 1]."""

    low: np.ndarray
    high: np.ndarray
    vectors: np.ndarray
    weights: np.ndarray
    gamma: float
    offset: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """A score for each row of features. From 0 up, the line is accepted."""
        points, (vectors, lengths) = scaled(features, self.low, self.high), self._columns
        distances = (points**2).sum(axis=-1, keepdims=True) - 2 * points @ vectors + lengths
        return np.exp(-self.gamma * distances) @ self.weights + self.offset

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The support vectors as columns, and their squared lengths."""
        vectors = self.vectors.T.astype(float, order="C")
        return vectors, (vectors**2).sum(axis=0)

    def to_arrays(self) -> Arrays:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Classifier":
        low, high, vectors, weights, gamma, offset = (arrays[field.name] for field in fields(cls))
        return cls(low, high, vectors, weights, float(gamma), float(offset))


def scaled(features: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Values beyond those seen in training count as the nearest seen, since the kernel forgets far points."""
    return np.clip(2 * (features - low) / np.maximum(high - low, 1e-9) - 1, -1, 1)
