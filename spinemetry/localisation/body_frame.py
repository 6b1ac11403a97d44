"""A vertebral body's own directions."""

import numpy as np

from spinemetry.localisation.centreline import unit
from spinemetry.localisation.outline import CORNERS, LOWER_ENDPLATE, UPPER_ENDPLATE, body_axis


def body_frame(outline_lps: np.ndarray) -> np.ndarray:
    """Unit vectors toward the body's back wall, its upper endplate and the patient's left, as rows."""
    backward = unit(body_axis(outline_lps[CORNERS]))
    span = (outline_lps[UPPER_ENDPLATE] - outline_lps[LOWER_ENDPLATE]).mean(axis=0)
    up = unit(span - (span @ backward) * backward)
    return np.stack([backward, up, np.cross(backward, up)])
