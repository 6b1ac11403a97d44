"""Six-point morphometry: a body's front, middle and back height."""

import numpy as np

from spinemetry.localisation.outline import CORNERS, LOWER_ENDPLATE, UPPER_ENDPLATE, body_axis
from spinemetry.localisation.track import unit

FRONT, BACK = 1, 9
"""Places along the endplates: on the bony rim, inside the rounded corners and their osteophytes."""
MIDDLES = np.arange(3, 8)


def height_profile(outline_lps: np.ndarray) -> np.ndarray:
    """The distance between the endplates at each place from front to back, square to the body's axis."""
    axis = unit(body_axis(outline_lps[CORNERS]))
    spans = outline_lps[UPPER_ENDPLATE] - outline_lps[LOWER_ENDPLATE]
    upright = unit(spans.mean(axis=0) - (spans.mean(axis=0) @ axis) * axis)
    return np.maximum(spans @ upright, 0.1)


def measure_heights(outline_lps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The three heights, and the two ends of each (3, 2, 3).

    The middle one is taken where the body sags most under the line between its rims. It is the median of
    three neighbouring heights there, so that the narrow cup of a Schmorl node doesn't count.
    """
    profile = height_profile(outline_lps)
    straight = np.interp(MIDDLES, [FRONT, BACK], profile[[FRONT, BACK]])
    bridged = np.median([profile[MIDDLES + shift] for shift in (-1, 0, 1)], axis=0)
    deepest = int(np.argmin(bridged / straight))
    places = [FRONT, MIDDLES[deepest], BACK]
    lines = np.stack([outline_lps[UPPER_ENDPLATE[places]], outline_lps[LOWER_ENDPLATE[places]]], axis=1)
    return np.array([profile[FRONT], bridged[deepest], profile[BACK]]), lines


def body_depth(outline_lps: np.ndarray) -> float:
    """From the middle of the front wall to the middle of the back wall."""
    front = outline_lps[CORNERS[3] + 3 : CORNERS[3] + 5].mean(axis=0)
    return float(np.linalg.norm(front - outline_lps[CORNERS[1] + 3]))
