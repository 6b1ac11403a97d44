"""What the radiograph network takes in and gives out."""

import numpy as np
from scipy import ndimage

PITCH = 30.0
"""The network sees films at a scale where vertebrae follow each other every so many pixels."""
STRIDE = 4
"""Input pixels to an output pixel."""

CENTRE, COLUMN, LEVEL = 0, 1, 2
"""Logits of a body's centre and of the line through all centres; and the level, from -1 at T1 to 1 at L5."""
UPPER, LOWER = slice(3, 12), slice(12, 21)
"""The channels that describe the nearest endplate of each side, in the order below."""
OUTPUTS = 21

MEMBERSHIP = slice(0, 4)
"""Logits of "lies on an endplate" at the four `SUBPIXELS`."""
TILT, LOG_ERROR = 4, 5
"""The tilt in units of `TILT_UNIT`, and the logarithm of its expected error in degrees."""
OFFSET = slice(6, 8)
"""(x, y) to the endplate's midpoint, in units of `OFFSET_UNIT`."""
LOG_WIDTH = 8
"""The logarithm of the endplate's length over `WIDTH_UNIT`."""

SUBPIXELS = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])
TILT_UNIT, OFFSET_UNIT, WIDTH_UNIT = 10.0, 8.0, 45.0


def local_contrast(pixels: np.ndarray) -> np.ndarray:
    """Detail over its local strength, so that exposure hardly matters. Pixels run from 0 to 1."""
    detail = pixels - ndimage.uniform_filter(pixels, 19)
    return np.clip(detail / (1.5 * ndimage.uniform_filter(np.abs(detail), 31) + 0.003), -3, 3)
