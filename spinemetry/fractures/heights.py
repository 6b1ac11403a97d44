"""Six-point morphometry: a body's front, middle and back height."""

from dataclasses import dataclass

import numpy as np

from spinemetry.localisation.centreline import unit
from spinemetry.localisation.outline import CORNERS, LOWER_ENDPLATE, UPPER_ENDPLATE, body_axis

FRONT, BACK = 1, 9
"""Places along the endplates: on the bony rim, inside the rounded corners and their osteophytes."""
MIDDLES = np.arange(3, 8)
FRONT_WALL, BACK_WALL = [29, 30], [13]
"""The outline's points halfway down each wall."""
CUP_OF_HEIGHT, CUP_OF_SAG = 0.11, 0.65
"""Of a sag across the whole endplate, at most half lies in the two fifths about its lowest point."""


@dataclass(frozen=True, eq=False)
class Morphometry:
    heights: np.ndarray
    """Anterior, middle and posterior, in mm."""
    lines: np.ndarray
    """(3, 2, 3): the two ends of each."""
    middle_at: float
    """Where the middle height was taken, from 0 at the front rim to 1 at the back rim."""
    depth: float
    """From wall to wall, halfway down."""


def measure(outline_lps: np.ndarray) -> Morphometry:
    """The middle height is taken where the body is thinnest."""
    profile = _height_profile(outline_lps)
    straight = np.interp(np.arange(len(profile)), [FRONT, BACK], profile[[FRONT, BACK]])
    profile = _without_cup(profile, straight)
    middle = int(MIDDLES[np.argmin(profile[MIDDLES])])
    places = [FRONT, middle, BACK]
    return Morphometry(
        profile[places],
        np.stack([outline_lps[UPPER_ENDPLATE[places]], outline_lps[LOWER_ENDPLATE[places]]], axis=1),
        (middle - FRONT) / (BACK - FRONT),
        float(np.linalg.norm(outline_lps[FRONT_WALL].mean(axis=0) - outline_lps[BACK_WALL].mean(axis=0))),
    )


def relative_sags(outline_lps: np.ndarray, height_mm: float) -> np.ndarray:
    """(2, 11): how far each endplate lies under the line between its rims, as a share of this height."""
    depths = []
    for side, opposite in ((UPPER_ENDPLATE, LOWER_ENDPLATE), (LOWER_ENDPLATE, UPPER_ENDPLATE)):
        plate = outline_lps[side]
        along, inward = unit(plate[BACK] - plate[FRONT]), (outline_lps[opposite] - plate).mean(axis=0)
        depths.append((plate - plate[FRONT]) @ unit(inward - (inward @ along) * along))
    return np.pad(np.array(depths)[:, FRONT : BACK + 1], [(0, 0), (1, 1)]) / height_mm


def _height_profile(outline_lps: np.ndarray) -> np.ndarray:
    """The distance between the endplates at each place from front to back, square to the body's axis."""
    axis = unit(body_axis(outline_lps[CORNERS]))
    spans = outline_lps[UPPER_ENDPLATE] - outline_lps[LOWER_ENDPLATE]
    upright = unit(spans.mean(axis=0) - (spans.mean(axis=0) @ axis) * axis)
    return np.maximum(spans @ upright, 0.1)


def _without_cup(profile: np.ndarray, straight: np.ndarray) -> np.ndarray:
    """Bridge a Schmorl node: a dip that is deep, and narrow for its depth. A broken endplate sags broadly."""
    deepest = MIDDLES[np.argmax((straight - profile)[MIDDLES])]
    bridge = np.linspace(profile[deepest - 2], profile[deepest + 2], 5)
    dip, sag = bridge[2] - profile[deepest], straight[deepest] - profile[deepest]
    if dip < max(CUP_OF_HEIGHT * straight[deepest], CUP_OF_SAG * sag):
        return profile
    return np.r_[profile[: deepest - 2], bridge, profile[deepest + 3 :]]
