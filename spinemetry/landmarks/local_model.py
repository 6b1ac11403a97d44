"""The forest-voting constrained local model, RFRV-CLM (Bromiley, sections 2.3 and 2.4)."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spinemetry.landmarks.constrained_fit import fit_to_votes
from spinemetry.landmarks.forest import Forest
from spinemetry.landmarks.haar import frame_boxes, patch_addresses
from spinemetry.landmarks.pose import Pose, as_complex, as_points
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.landmarks.storage import Arrays, nest, part

GRID_STEP = 2
SMOOTHING = 1.0
SLACK = 0.1
"""A frame leaves room for shapes that overstep the mean shape by this share of its longer side."""
POINT_ERROR = 0.003
"""The error expected of a starting point, in the shape model's units."""


@dataclass(frozen=True, eq=False)
class Frame:
    """The reference frame: an image in which the mean shape always lies at the same place and size."""

    mean: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def around(cls, shapes: ShapeModel, width: int, margin: int) -> "Frame":
        """The frame in which the mean shape is `width` pixels wide, with a margin for the patches."""
        mean = (shapes.mean - shapes.mean.min(axis=0)) * width / np.ptp(shapes.mean[:, 0])
        border = margin + SLACK * mean.max()
        columns, rows = np.ceil(mean.max(axis=0) + 2 * border).astype(int).tolist()
        return cls(mean + border, (rows, columns))

    def pose(self, points: np.ndarray) -> Pose:
        """From the frame to the picture that holds this shape."""
        return Pose.between(self.mean, points)


@dataclass(frozen=True, eq=False)
class LocalModel:
    """One stage. A shape made of like parts may have trees for one part only, which then serve each."""

    shapes: ShapeModel
    forest: Forest
    width: int
    """Of the mean shape in the reference frame, which sets the resolution."""
    search: int
    """How far from its start a point is looked for, in the frame's pixels."""

    def fit(self, picture: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fitted points, and for each the density of its votes there."""
        frame = Frame.around(self.shapes, self.width, self.forest.reach + self.search)
        pose = frame.pose(start)
        start = pose.inverse()(start)
        votes, origins = self._vote_images(frame_boxes(picture, pose, frame.shape), start)
        points = fit_to_votes(self.shapes, votes, origins, start, self.search)
        support = ndimage.map_coordinates(
            votes, [np.arange(len(votes)), *(points - origins).T[::-1]], order=1
        )
        return pose(points), support

    def _vote_images(self, boxes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's smoothed votes from a grid of patches about it, and that image's first pixel."""
        centres, reach = np.rint(points).astype(int)[:, None], self.forest.reach
        steps = slice(-self.search, self.search + 1, GRID_STEP)
        patches = centres + np.mgrid[steps, steps].T.reshape(-1, 2)
        patches = patches.clip(reach, np.array(boxes.shape[:0:-1]) - 1 - reach)
        each = np.arange(len(points))[:, None]
        landmarks = each % len(self.forest.roots)
        offsets, weights = self.forest.vote(boxes, patch_addresses(0, patches, boxes), landmarks)

        half = self.search + 3
        size, origins = 2 * half + 1, centres - half
        x, y = np.moveaxis(np.rint(patches - origins + offsets).astype(int), -1, 0)
        inside = (x >= 0) & (x < size) & (y >= 0) & (y < size)
        sums = np.bincount(((each * size + y) * size + x)[inside], weights[inside], len(points) * size**2)
        votes = sums.reshape(-1, size, size) * len(points) / weights.size
        return ndimage.gaussian_filter(votes, SMOOTHING, mode="constant", truncate=3, axes=(1, 2)), origins[
            :, 0
        ]

    def to_arrays(self) -> Arrays:
        settings = {"width": np.array(self.width), "search": np.array(self.search)}
        return nest("shapes", self.shapes.to_arrays()) | nest("forest", self.forest.to_arrays()) | settings

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "LocalModel":
        shapes, forest = (
            ShapeModel.from_arrays(part("shapes", arrays)),
            Forest.from_arrays(part("forest", arrays)),
        )
        return cls(shapes, forest, int(arrays["width"]), int(arrays["search"]))


def likeliest_shape(shapes: ShapeModel, known: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The most probable shape, in any pose, whose points of index `known` lie at two or more given points."""
    pose, mean = Pose.between(shapes.mean[known], points), as_complex(shapes.mean)
    poses = as_points(np.array([mean, 1j * mean, 0 * mean + 1, 0 * mean + 1j]))
    moves = np.concatenate([shapes.modes.reshape(len(shapes.modes), -1, 2), poses])
    seen = moves[:, known].reshape(len(moves), -1)
    stiffness = np.diag(np.r_[POINT_ERROR**2 / shapes.variances, np.zeros(len(poses))])
    amounts = np.linalg.solve(
        seen @ seen.T + stiffness, seen @ (pose.inverse()(points) - shapes.mean[known]).ravel()
    )
    return pose(shapes.mean + np.tensordot(amounts, moves, 1))
