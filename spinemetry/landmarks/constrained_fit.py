"""A constrained local model's search for the plausible shape with most votes (Bromiley, equation 2)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spinemetry.landmarks.shape_model import ShapeModel

SHRINK = 0.7
LAST_RADIUS = 1.5


def fit_to_votes(
    model: ShapeModel, votes: np.ndarray, origins: np.ndarray, start: np.ndarray, radius: float
) -> np.ndarray:
    """Alternate between each point's best vote nearby and the nearest plausible shape, in a shrinking radius.

    `votes` holds a smooth image for each point, whose first pixel lies at that point's `origins`. The points
    of several shapes may follow one another. The last move to the votes is kept: it is the residual that
    the shape model allows.
    """
    points = start
    while radius > LAST_RADIUS:
        shapes = (_best_votes(votes, points - origins, radius) + origins).reshape(-1, *model.mean.shape)
        points = np.concatenate([model.nearest_plausible(shape) for shape in shapes])
        radius *= SHRINK
    return _best_votes(votes, points - origins, LAST_RADIUS) + origins


def votes_near(
    votes: np.ndarray, points: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's part around its point: the votes, their distances from it, and the part's first pixel."""
    size = np.minimum(int(2 * radius) + 2, votes.shape[1:])
    firsts = np.floor(points - radius).astype(int).clip(0, (votes.shape[1:] - size)[::-1])
    windows = sliding_window_view(votes, size.tolist(), axis=(1, 2))  # type: ignore[call-overload]
    x, y = (points - firsts).astype(np.float32).T[..., None, None]
    rows, columns = np.indices(size.tolist(), np.float32, sparse=True)
    distances = np.sqrt((columns - x) ** 2 + (rows - y) ** 2)
    return windows[np.arange(len(votes)), firsts[:, 1], firsts[:, 0]], distances, firsts


def _best_votes(votes: np.ndarray, points: np.ndarray, radius: float) -> np.ndarray:
    """Each image's highest place within the radius of its point. A point with no vote in reach stays."""
    near, distances, firsts = votes_near(votes, points, radius)
    reachable = (near * (distances <= radius)).reshape(len(votes), -1)
    best = firsts + np.stack(np.unravel_index(reachable.argmax(axis=1), near.shape[1:])[::-1], axis=-1)
    return np.where(reachable.max(axis=1, keepdims=True) > 0, best + _subpixel(votes, best), points)


def _subpixel(votes: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Offsets to the top of the Gaussian through each peak and its neighbours, along x and along y."""
    steps = np.array([-1, 0, 1])[:, None, None, None] * np.eye(2, dtype=int)
    places = np.clip(peaks[:, None] + steps, 0, np.subtract(votes.shape[:0:-1], 1))
    before, here, after = np.log(votes[np.arange(len(votes))[:, None], places[..., 1], places[..., 0]] + 1e-9)
    return np.clip((after - before) / (2 * np.maximum(2 * here - before - after, 1e-6)), -0.5, 0.5)
