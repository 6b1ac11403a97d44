"""Whether a vertebra has lost more height than two scans of an unchanged one differ by."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import get_args

import numpy as np

from spinemetry.fractures.result import Height, Vertebra

FALLS = np.array([[1, 0.75, 0.25], [0.4, 1, 0.3], [0.85, 1, 1]])
"""How the three heights fall together in a wedge, a biconcave and a crush fracture: a row for each height."""
SPREADS = 2.8
"""A fall of one of these shapes is real if it amounts to this many standard deviations."""
REPEAT_MM, OF_RANGES = 0.5, 0.4
"""Two sources of a height's error: any repeat scan, and the share of a range that doesn't recur in both."""
LEAST_MM = 1.2
USUAL_SHARE, USUAL_MM = 0.20, 4.0
"""The usual rule for an incident fracture (Black 1996). No threshold is stricter."""
WIDEST_MM = 0.9
"""Slices of 5 mm shift and scatter the heights this much. More means that many bodies have changed."""
GAINS = 1.5
"""No body grows. One that seems to, this many times as plainly, was wrongly outlined or has been treated."""
_SPREADS_IN_RANGE, _SPREAD_OF_MEDIAN = 3.29, 1.48


@dataclass(frozen=True)
class HeightChange:
    """Of the height that fell furthest for its threshold."""

    height: Height
    earlier_mm: float
    change_mm: float
    threshold_mm: float
    gained: bool

    @property
    def lost(self) -> bool:
        return -self.change_mm >= self.threshold_mm


def height_changes(pairs: Sequence[tuple[Vertebra, Vertebra]]) -> list[HeightChange]:
    """For each vertebra as it was and is, both measured. The others show how well these two scans agree."""
    heights = np.array([[astuple(v.heights_mm) for v in pair if v.heights_mm] for pair in pairs])
    earlier, later = heights.reshape(-1, 2, 3).swapaxes(0, 1)
    changes, found = later - earlier, []
    for i, pair in enumerate(pairs):
        shift, scatter = _disagreement(np.delete(changes, i, axis=0))
        spread = np.linalg.norm([REPEAT_MM, scatter, OF_RANGES * _spread_of_ranges(pair) * earlier[i].mean()])
        found.append(_height_change(earlier[i], changes[i], shift, float(spread)))
    return found


def _height_change(earlier: np.ndarray, changes: np.ndarray, shift: float, spread: float) -> HeightChange:
    """A height's threshold is the fall that would make its shape real, given what the other two did."""
    fallen, needed = FALLS @ (shift - changes), SPREADS * spread * np.linalg.norm(FALLS, axis=1)
    thresholds = np.clip(needed - fallen - changes, LEAST_MM, np.maximum(USUAL_SHARE * earlier, USUAL_MM))
    worst = int((changes / thresholds).argmin())
    was, change, threshold = (float(row[worst]) for row in (earlier, changes, thresholds))
    return HeightChange(get_args(Height)[worst], was, change, threshold, bool(any(-fallen > GAINS * needed)))


def _disagreement(changes: np.ndarray) -> tuple[float, float]:
    """The change that all these bodies share, as thick slices cause, and the scatter about it."""
    if not len(changes):
        return 0.0, WIDEST_MM
    shift = np.clip(np.median(changes.mean(axis=1)), -WIDEST_MM, WIDEST_MM)
    return float(shift), min(_SPREAD_OF_MEDIAN * float(np.median(np.abs(changes - shift))), WIDEST_MM)


def _spread_of_ranges(pair: tuple[Vertebra, Vertebra]) -> float:
    """Of the difference, as a share of the height. Where only one has a range, it stands for both."""
    widths = [np.ptp(vertebra.height_loss_range) for vertebra in pair if vertebra.height_loss_range]
    return float(np.sqrt(2 * np.mean(np.square(widths)))) / _SPREADS_IN_RANGE if widths else 0.0
