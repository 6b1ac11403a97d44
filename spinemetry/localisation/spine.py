"""What localisation gives: a picture of the midplane, and the bodies on it."""

from dataclasses import dataclass

import numpy as np

from spinemetry.imaging.levels import is_screened
from spinemetry.localisation.slab import Slab

CUT_OFF = "cut off by the edge of the scan"
SAME_BODY_MM = 10.0
"""Two centres this close are one body's. Even a flattened body's is further from its neighbour's."""
USUAL_STEP_MM = 28.0
"""From one body's centre to the next in the lower thorax, for where a scan shows too few to measure it."""


@dataclass(frozen=True, eq=False)
class Body:
    outline: np.ndarray
    """(33, 2): (column, row) on the slab."""
    level: str | None = None
    quality: float = 1.0
    """From 0 to 1: how well the image supports the outline."""
    flaw: str | None = None
    """Why the outline can't be measured, if it can't."""
    only_clipped: bool = False
    """It is cut off, but fits well and shows both its endplates."""
    sign_odds: tuple[float, ...] | None = None
    """The log odds of each of `fractures.signs.SIGNS`, once its picture has been read."""

    @property
    def is_screened(self) -> bool:
        return is_screened(self.level)


@dataclass(frozen=True, eq=False)
class Spine:
    slab: Slab
    bodies: tuple[Body, ...]
    """Head to foot."""
    levels_certain: bool = False
    doubt: str | None = None
    """Why a vertebra in view may be missing from the bodies, if one may."""
