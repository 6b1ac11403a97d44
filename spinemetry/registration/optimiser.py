"""Regular-step gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Gradient = Callable[[np.ndarray, float], np.ndarray]
"""Of a cost at these parameters, from differences over about this distance to either side."""


@dataclass(frozen=True)
class GradientDescent:
    """Steps of one length downhill, shortened by `relaxation` whenever the direction turns back."""

    first_step: float = 1.0
    relaxation: float = 0.5
    least_step: float = 1e-2
    least_gradient: float = 1e-9
    max_iterations: int = 500

    def minimise(self, gradient_at: Gradient, start: np.ndarray) -> np.ndarray:
        """The parameters must be scaled so that one unit of each moves the image by about a pixel."""
        position, step, previous = np.array(start, float), self.first_step, np.zeros(len(start))
        for _ in range(self.max_iterations):
            gradient = gradient_at(position, max(step / 2, 0.1))
            steepness = np.linalg.norm(gradient)
            if gradient @ previous < 0:
                step *= self.relaxation
            if step < self.least_step or not self.least_gradient < steepness < np.inf:
                break
            position, previous = position - step * gradient / steepness, gradient
        return position


def differences_of(cost: Callable[[np.ndarray], float]) -> Gradient:
    def gradient(position: np.ndarray, reach: float) -> np.ndarray:
        probes = reach * np.eye(len(position))
        return np.array([cost(position + probe) - cost(position - probe) for probe in probes]) / (2 * reach)

    return gradient
