"""Every instance of a landmark: a search over poses, a Hough array and its modes (Bromiley, section 2.2)."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spinemetry.landmarks.forest import Forest
from spinemetry.landmarks.haar import frame_boxes, patch_addresses
from spinemetry.landmarks.pose import Pose, as_complex, as_points

GRID_STEP = 3
LEAST_SHARE = 0.2
"""Modes weaker than this share of the strongest are discarded."""


@dataclass(frozen=True)
class Search:
    angles: tuple[float, ...]
    scales: tuple[float, ...]
    """The picture's pixels in one of the forest's."""
    smoothing: float
    """The standard deviation of the Hough array's Gaussian, in the picture's pixels."""

    @property
    def turns(self) -> np.ndarray:
        return np.outer(self.scales, np.exp(1j * np.array(self.angles))).ravel()


@dataclass(frozen=True, eq=False)
class Votes:
    """Weighted places in a picture: single votes, or the modes that they form."""

    points: np.ndarray
    weights: np.ndarray
    turns: np.ndarray
    """The scale and rotation at which each was seen, as in `Pose`."""

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Votes":
        return Votes(self.points[chosen], self.weights[chosen], self.turns[chosen])


def find_modes(picture: np.ndarray, forest: Forest, search: Search) -> Votes:
    points, weights = zip(*(_votes_at(picture, forest, turn) for turn in search.turns), strict=True)
    turns = np.repeat(search.turns, [len(cast) for cast in weights])
    votes = Votes(np.concatenate(points), np.concatenate(weights), turns)
    return modes_of(votes, picture.shape, search.smoothing)


def _votes_at(picture: np.ndarray, forest: Forest, turn: complex) -> tuple[np.ndarray, np.ndarray]:
    """Turn the picture into the forest's frame, and let every tree vote from every point of a grid."""
    last = np.array(picture.shape[::-1]) - 1
    corners = Pose(turn).inverse()(last * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]))
    pose = Pose(turn, turn * complex(as_complex(corners.min(axis=0) - forest.reach)))
    columns, rows = np.ceil(np.ptp(corners, axis=0)).astype(int) + 1
    boxes = frame_boxes(picture, pose, (rows + 2 * forest.reach, columns + 2 * forest.reach))
    grid = np.mgrid[:columns:GRID_STEP, :rows:GRID_STEP].T.reshape(-1, 2) + forest.reach
    grid = grid[_within(pose(grid), picture.shape)]
    offsets, weights = forest.vote(boxes, patch_addresses(0, grid, boxes))
    trees, patches = np.nonzero(weights)
    return pose(grid[patches] + offsets[trees, patches]), weights[trees, patches] / len(weights)


def modes_of(votes: Votes, shape: tuple[int, ...], smoothing: float) -> Votes:
    """The nine-way maxima of the smoothed Hough array, each with the mean place and pose of its votes."""
    votes = votes[_within(votes.points, shape)]
    cells = np.ravel_multi_index(tuple(np.rint(votes.points).astype(int).T[::-1]), shape)

    def gathered(values: np.ndarray | float) -> np.ndarray:
        sums = np.bincount(cells, votes.weights * values, np.prod(shape)).reshape(shape)
        return ndimage.gaussian_filter(sums, smoothing, output=np.float32, mode="constant", truncate=3)

    hough = gathered(1.0)
    peaks = (hough == ndimage.maximum_filter(hough, 3)) & (hough > LEAST_SHARE * hough.max())
    points, turns = (
        np.stack([gathered(axis)[peaks] / hough[peaks] for axis in vectors.T], axis=-1).astype(float)
        for vectors in (votes.points, as_points(votes.turns))
    )
    return Votes(points, hough[peaks] * 2 * np.pi * smoothing**2, as_complex(turns))


def _within(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    x, y = points.T
    return (x > -0.5) & (x < shape[1] - 0.5) & (y > -0.5) & (y < shape[0] - 0.5)
