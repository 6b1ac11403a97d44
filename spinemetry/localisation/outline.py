"""The 33 points of a vertebral body's outline in the midplane. The layout is Spinemetry's own.

They run from the upper front corner back along the upper endplate, down the back wall, forward along the
lower endplate and up the front wall, evenly spaced between the corners.
"""

import numpy as np

POINTS = 33
UPPER_FRONT, UPPER_MIDDLE, UPPER_BACK, LOWER_BACK, LOWER_MIDDLE, LOWER_FRONT = 0, 5, 10, 16, 21, 26
CORNERS = [UPPER_FRONT, UPPER_BACK, LOWER_BACK, LOWER_FRONT]
UPPER_ENDPLATE = np.arange(UPPER_FRONT, UPPER_BACK + 1)
LOWER_ENDPLATE = np.arange(LOWER_FRONT, LOWER_BACK - 1, -1)
"""Both endplates are listed front to back, so that equal places in them face each other."""


def body_centre(outlines: np.ndarray) -> np.ndarray:
    """The mean point of an outline, or of each of many."""
    return outlines.mean(axis=-2)


def body_axis(corners: np.ndarray) -> np.ndarray:
    """From the middle of the front wall to the middle of the back wall, given the four corners."""
    upper_front, upper_back, lower_back, lower_front = corners
    return (upper_back + lower_back - upper_front - lower_front) / 2


def straight_outline(corners: np.ndarray) -> np.ndarray:
    """The outline with these four corners and straight sides."""
    knots, closed = [*CORNERS, POINTS], np.vstack([corners, corners[:1]])
    return np.stack([np.interp(np.arange(POINTS), knots, axis) for axis in closed.T], axis=-1)


def side_normals(corners: np.ndarray) -> np.ndarray:
    """For each point of a 2D outline, the outward unit normal of the chord of its side."""
    chords = np.roll(corners, -1, axis=0) - corners
    normals = chords[:, ::-1] * [1, -1] / np.linalg.norm(chords, axis=1, keepdims=True)
    return np.repeat(normals, np.diff([*CORNERS, POINTS]), axis=0)


def evenly_spaced(outline: np.ndarray) -> np.ndarray:
    """The same corners and sides, with the points evenly spaced along each side's chord."""
    closed, spaced = np.vstack([outline, outline[:1]]), []
    for start, end in zip(CORNERS, [*CORNERS[1:], POINTS], strict=True):
        side = closed[start : end + 1]
        along = np.maximum.accumulate((side - side[0]) @ (side[-1] - side[0]))
        places = np.linspace(0, along[-1], end - start, endpoint=False)
        spaced.append(np.stack([np.interp(places, along, axis) for axis in side.T], axis=-1))
    even = np.concatenate(spaced)
    even[CORNERS] = outline[CORNERS]
    return even
