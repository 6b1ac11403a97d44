"""Haar-like features: differences between the mean grey levels of two boxes (Bromiley, section 2.1).

Pictures hold grey levels from 0 to 255, and are black beyond their edges. The integral image gives the mean
of every box once, so that a feature then costs two look-ups rather than eight.
"""

import numpy as np
from scipy import ndimage

from spinemetry.landmarks.pose import Pose, resample

BOXES = np.array([(1, 1), (3, 3), (5, 1), (1, 5), (5, 5), (9, 3), (3, 9), (9, 9)])
"""The width and height of each kind of box. Model files refer to them by their place here."""
NO_BOX = len(BOXES)
"""A kind whose mean is always zero, which makes a feature of the other box's own grey level."""


def box_means(picture: np.ndarray) -> np.ndarray:
    """The mean of each kind of box about each pixel, (kinds, rows, columns), in whole grey levels."""
    rows, columns = picture.shape
    margin = BOXES.max() // 2 + 1
    integral = np.pad(np.rint(picture).astype(np.int32), margin).cumsum(0, np.int32).cumsum(1, np.int32)
    means = np.zeros((NO_BOX + 1, rows, columns), np.uint8)
    for kind, (width, height) in enumerate(BOXES.tolist()):
        top, left = margin - height // 2 - 1, margin - width // 2 - 1
        strips = integral[top + height :][:rows] - integral[top:][:rows]
        sums = strips[:, left + width :][:, :columns] - strips[:, left:][:, :columns]
        means[kind] = (sums + width * height // 2) // (width * height)
    return means


def frame_boxes(picture: np.ndarray, pose: Pose, shape: tuple[int, int]) -> np.ndarray:
    """The box means of a picture seen in a reference frame. The pose takes the frame to the picture."""
    if abs(pose.turn) > 1.2:  # coarser pixels would step over thin lines
        picture = ndimage.gaussian_filter(picture, 0.4 * np.sqrt(abs(pose.turn) ** 2 - 1), truncate=2.5)
    return box_means(resample(picture, pose, shape, 0))


def random_features(count: int, reach: int, random: np.random.Generator) -> np.ndarray:
    """Features (count, 2 boxes, 3) as each box's kind, x and y, within `reach` of the patch's centre.

    Half are Viola and Jones's edges, two like boxes side by side. Most others compare any two boxes.
    """
    kinds = random.integers(len(BOXES), size=(count, 2))
    centres = np.rint(random.triangular(-reach, 0, reach, (count, 2, 2))).astype(int)
    edge, lone = np.arange(count) < count // 2, np.arange(count) >= count * 0.9
    steps = np.maximum(BOXES[kinds[:, 0]], 2) * np.eye(2, dtype=int)[random.integers(2, size=count)]
    kinds[edge, 1] = kinds[edge, 0]
    centres[edge, 1] = (centres[:, 0] + steps * random.choice([-1, 1], (count, 1)))[edge]
    kinds[lone, 1] = NO_BOX
    return np.dstack([kinds, centres.clip(-reach, reach)]).astype(np.int8)


def feature_reach(features: np.ndarray) -> int:
    """How far from a patch's centre the features look things up."""
    return int(np.abs(features[..., 1:]).max())


def box_addresses(features: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Where each feature's two boxes lie in the flattened box means, from a patch: (2, features)."""
    rows, columns = boxes.shape[-2:]
    kind, x, y = features.astype(np.intp).T
    return np.ascontiguousarray((kind * rows + y) * columns + x)


def patch_addresses(frames: np.ndarray | int, centres: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Where patches lie in the flattened box means (frames, kinds, rows, columns), given whole (x, y)."""
    kinds, rows, columns = boxes.shape[-3:]
    return (frames * kinds * rows + centres[..., 1]) * columns + centres[..., 0]


def feature_values(
    boxes: np.ndarray, patches: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """The features with these box addresses, on the patches with these addresses."""
    return np.subtract(boxes.take(patches + first), boxes.take(patches + second), dtype=np.int16)
