"""Regular-step gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Descent:
    """Steps of one length downhill, shortened by `relaxation` whenever the direction turns back."""

    first_step: float = 1.0
    relaxation: float = 0.5
    least_step: float = 1e-2
    least_gradient: float = 1e-9
    max_iterations: int = 500

    def minimise(self, cost: Callable[[np.ndarray], float], start: np.ndarray) -> np.ndarray:
        """The parameters must be scaled so that one unit of each moves the image by about a pixel."""
        position, step, previous = np.array(start, float), self.first_step, np.zeros(len(start))
        for _ in range(self.max_iterations):
            probes = np.eye(len(position)) * max(step / 2, 0.1)
            gradient = np.array([(cost(position + p) - cost(position - p)) / (2 * p.sum()) for p in probes])
            steepness = np.linalg.norm(gradient)
            if gradient @ previous < 0:
                step *= self.relaxation
            if step < self.least_step or not self.least_gradient < steepness < np.inf:
                break
            position, previous = position - step * gradient / steepness, gradient
        return position
