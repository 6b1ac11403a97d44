"""The attenuation of a body's trabecular bone."""

import numpy as np

from spinemetry.localisation.outline import LOWER_ENDPLATE, UPPER_ENDPLATE
from spinemetry.localisation.slab import Slab

FIRST, LAST = 3, 5
"""Places on the endplates: clear of the front wall, and in front of the basivertebral vein."""
DOWN = np.linspace(0.25, 0.75, 11)


def trabecular_hu(slab: Slab, outline: np.ndarray) -> float:
    """The mean over the middle half of the body's height, across the slab's thickness."""
    upper, lower = (
        np.linspace(outline[side[FIRST]], outline[side[LAST]], 9) for side in (UPPER_ENDPLATE, LOWER_ENDPLATE)
    )
    return float(slab.values(upper + DOWN[:, None, None] * (lower - upper)).mean())
