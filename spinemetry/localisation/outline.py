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
