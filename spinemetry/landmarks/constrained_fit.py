"""A constrained local model's search for the plausible shape with most votes (Bromiley, equation 2)."""

import numpy as np

from spinemetry.landmarks.shape_model import ShapeModel

SHRINK = 0.7
LAST_RADIUS = 1.5


def fit_to_votes(
    model: ShapeModel, votes: np.ndarray, origins: np.ndarray, start: np.ndarray, radius: float
) -> np.ndarray:
    """Alternate between each point's best vote nearby and the nearest plausible shape, in a shrinking radius.

    `votes` holds a smooth image for each point, whose first pixel lies at that point's `origins`.
    The last move to the votes is kept: it is the residual that the shape model allows.
    """
    points = start
    while radius > LAST_RADIUS:
        points = model.nearest_plausible(_best_votes(votes, points - origins, radius) + origins)
        radius *= SHRINK
    return _best_votes(votes, points - origins, LAST_RADIUS) + origins


def distances_from(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For each point, an image of every pixel's distance from it."""
    x, y = points.astype(np.float32).T[..., None, None]
    rows, columns = np.indices(shape, np.float32, sparse=True)
    return np.sqrt((columns - x) ** 2 + (rows - y) ** 2)


def _best_votes(votes: np.ndarray, points: np.ndarray, radius: float) -> np.ndarray:
    """Each image's highest place within the radius of its point. A point with no vote in reach stays."""
    reachable = (votes * (distances_from(points, votes.shape[1:]) <= radius)).reshape(len(votes), -1)
    best = np.stack(np.unravel_index(reachable.argmax(axis=1), votes.shape[1:])[::-1], axis=-1)
    return np.where(reachable.max(axis=1, keepdims=True) > 0, best + _subpixel(votes, best), points)


def _subpixel(votes: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Offsets to the top of the Gaussian through each peak and its neighbours, along x and along y."""
    steps = np.array([-1, 0, 1])[:, None, None, None] * np.eye(2, dtype=int)
    places = np.clip(peaks[:, None] + steps, 0, np.subtract(votes.shape[:0:-1], 1))
    before, here, after = np.log(votes[np.arange(len(votes))[:, None], places[..., 1], places[..., 0]] + 1e-9)
    return np.clip((after - before) / (2 * np.maximum(2 * here - before - after, 1e-6)), -0.5, 0.5)
