"""What unbroken bodies measure, level by level, and from that what a given body should measure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinemetry.fractures.heights import Morphometry, measure
from spinemetry.fractures.paper_score import Whitening, height_ratios
from spinemetry.imaging.levels import rank
from spinemetry.landmarks.storage import Arrays
from spinemetry.localisation.spacing import robust_spread

RANKS = np.arange(rank("T1"), rank("L5") + 1)
NEIGHBOURHOOD = 4
SOUND_MARGIN = 0.07
"""A neighbour serves as a reference unless it is this much lower than the tall ones around."""
DEPTH_WEIGHT = 0.25
SQUAT_SPREADS = 2.0
"""However low its neighbours are, no body is expected to be squatter than the norm by more spreads."""


@dataclass(frozen=True, eq=False)
class Norms:
    log_sizes: np.ndarray
    """By rank: the median log of the three heights and of the depth."""
    squat_spread: float
    """Of the log of height over depth."""
    whitening: Whitening

    @classmethod
    def learn(cls, spines: Sequence[tuple[Sequence[str], np.ndarray]]) -> "Norms":
        """From each spine's levels and outlines in LPS. Medians pass over the fractured few.

        People differ in size and are scanned over different levels, so size and level are fitted in turn.
        """
        sizes = [_sizes([measure(outline) for outline in outlines]) for _, outlines in spines]
        ranks = np.concatenate([[rank(level) for level in levels] for levels, _ in spines])
        people = np.repeat(np.arange(len(spines)), [len(levels) for levels, _ in spines])
        logs, seen = np.log(np.concatenate(sizes)), np.unique(ranks)
        stature = np.zeros((len(spines), 1))
        for _ in range(4):
            medians = np.array([np.median((logs - stature[people])[ranks == r], axis=0) for r in seen])
            table = np.stack(
                [np.interp(np.arange(RANKS[-1] + 1), seen, column) for column in medians.T], axis=-1
            )
            stature = np.array([[np.median((logs - table[ranks])[people == i])] for i in range(len(spines))])
        inner = RANKS[1:-1]
        table[inner] = (table[inner - 1] + 2 * table[inner] + table[inner + 1]) / 4
        residuals = logs - table[ranks]
        whitening = Whitening.learn(np.concatenate([height_ratios(size[:, :3]) for size in sizes]))
        return cls(table, float(robust_spread(residuals[:, 2] - residuals[:, 3])), whitening)

    def expected_heights(self, levels: Sequence[str], bodies: Sequence[Morphometry]) -> np.ndarray:
        """Each body's three heights had it not broken: its level's wedging, at its likely size.

        That is the size of its own taller wall or of its sound neighbours, whichever is greater, tempered by
        the spine's depth, which no fracture lessens. As in Genant's reading, the middle height is held
        against the straight line between the rims.
        """
        ranks = np.array([rank(level) for level in levels])
        usual = self.log_sizes[ranks]
        front, _, back, depth = (np.log(_sizes(bodies)) - usual).T
        build = np.median(depth)
        floor = np.full_like(depth, build - SQUAT_SPREADS * self.squat_spread)
        size = np.max([front, back, _neighbours_size(ranks, (front + back) / 2), floor], axis=0)
        size += DEPTH_WEIGHT * (build - size)
        anterior, _, posterior = np.exp(usual[:, :3] + size[:, None]).T
        middle = anterior + (posterior - anterior) * [body.middle_at for body in bodies]
        return np.stack([anterior, middle, posterior], axis=-1)

    def to_arrays(self) -> Arrays:
        return {
            "log_sizes": self.log_sizes,
            "squat_spread": np.array(self.squat_spread),
            **vars(self.whitening),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Norms":
        return cls(
            arrays["log_sizes"], float(arrays["squat_spread"]), Whitening(arrays["median"], arrays["matrix"])
        )


def _sizes(bodies: Sequence[Morphometry]) -> np.ndarray:
    return np.array([[*body.heights, body.depth] for body in bodies])


def _neighbours_size(ranks: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each body, the mean size of the sound bodies near it, the nearest counting most."""
    result = sizes.copy()
    for i, distances in enumerate(np.abs(ranks[:, None] - ranks)):
        near = (distances <= NEIGHBOURHOOD) & (np.arange(len(ranks)) != i)
        if near.any():
            sound = near & (sizes >= np.quantile(sizes[near], 0.85, method="nearest") - SOUND_MARGIN)
            result[i] = np.average(sizes[sound], weights=1 / np.maximum(distances[sound], 1))
    return result
