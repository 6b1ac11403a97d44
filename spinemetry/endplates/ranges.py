"""How far an angle between endplates may be off."""

import numpy as np

from spinemetry.endplates.result import Endplate

READER_ERROR_DEG = 2.0
"""The error to expect of a line that a person placed."""
RANGE_PER_ERROR = 2.0
USUAL_MARGIN_DEG = RANGE_PER_ERROR * READER_ERROR_DEG * 2**0.5


def expected_error(*lines: Endplate) -> float:
    """Of an angle between these lines, in degrees."""
    return float(np.linalg.norm([line.error_deg or READER_ERROR_DEG for line in lines]))


def range_between(upper: Endplate, lower: Endplate) -> tuple[float, float]:
    """Where nine in ten readings of the angle between two lines would fall."""
    angle, margin = abs(lower.tilt_deg - upper.tilt_deg), RANGE_PER_ERROR * expected_error(upper, lower)
    return max(angle - margin, 0.0), angle + margin
