"""How far apart vertebral bodies lie, and how the line through them bends."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from spinemetry.imaging.levels import rank
from spinemetry.landmarks.storage import Arrays


def surprise(deviation: np.ndarray | float, spread: np.ndarray | float) -> np.ndarray:
    """The negative log density, but for a constant, of Student's t with 3 degrees of freedom.

    Its heavy tails forgive the odd collapsed or slipped body.
    """
    return 2 * np.log1p(np.square(deviation / spread) / 3)


def robust_spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation of each column, from its median absolute deviation."""
    return 1.4826 * np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def steps_between(centres_lps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log length of each step down the spine, and its slope toward the back in radians."""
    steps = np.diff(centres_lps, axis=0)
    return np.log(np.linalg.norm(steps, axis=1)), np.arctan2(steps[:, 1], -steps[:, 2])


@dataclass(frozen=True, eq=False)
class Spacing:
    log_lengths: np.ndarray
    """By rank: the median log distance to the next body down."""
    slopes: np.ndarray
    size_spread: float
    """Of the log distances between people."""
    ratio_spread: float
    """Of the change in log distance from one step to the next."""
    turn_spread: float

    @classmethod
    def learn(cls, spines: Iterable[tuple[Sequence[str], np.ndarray]]) -> "Spacing":
        """From each spine's levels and centres, head to foot."""
        rows, changes = [], []
        for levels, centres in spines:
            labels = np.array([rank(level) for level in levels])
            steps = np.c_[labels[:-1], *steps_between(centres)]
            adjacent = np.diff(labels) == 1
            rows.append(steps[adjacent])
            changes.append(np.diff(steps[:, 1:], axis=0)[adjacent[1:] & adjacent[:-1]])
        label, log_length, slope = np.concatenate(rows).T
        seen, every = np.unique(label), np.arange(rank("S1") + 1)
        log_lengths, slopes = (
            np.interp(every, seen, [np.median(values[label == i]) for i in seen])
            for values in (log_length, slope)
        )
        size_spread = robust_spread(log_length - log_lengths[label.astype(int)])
        return cls(log_lengths, slopes, float(size_spread), *robust_spread(np.concatenate(changes)))

    def misfit(self, labels: np.ndarray, centres_lps: np.ndarray) -> float:
        """How unlike these levels the bodies' size, its change down the spine, and the curvature are."""
        if len(labels) < 2:
            return 0.0
        log_lengths, slopes = steps_between(centres_lps)
        size = log_lengths - self.log_lengths[labels[:-1]]
        bend = np.diff(slopes - self.slopes[labels[:-1]])
        changes = surprise(np.diff(size), self.ratio_spread).sum() + surprise(bend, self.turn_spread).sum()
        return float(surprise(np.median(size), self.size_spread) + changes / 2)

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(value) for name, value in asdict(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Spacing":
        spreads = (float(arrays[f"{name}_spread"]) for name in ("size", "ratio", "turn"))
        return cls(arrays["log_lengths"], arrays["slopes"], *spreads)
