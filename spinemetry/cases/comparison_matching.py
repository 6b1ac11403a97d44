"""Which vertebra of one scan is which in another, by look, shape and spacing. Names play no part.

The two chains of vertebrae are aligned as two overlapping sequences are. Each pairing and each step scores
roughly the log of the odds that it gives for being the same bones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spinemetry.fractures.result import Vertebra
from spinemetry.fractures.surroundings import LOOK_SHAPE, look_cells
from spinemetry.localisation.centreline import unit
from spinemetry.localisation.outline import LOWER_BACK, POINTS, UPPER_BACK

DETAIL_CELLS = 0.8
"""What is coarser than this in a look is common to all vertebrae."""
SPACING_MM, SPACING_SCORES = 1.5, (-2.0, 0.5)
SKIP = 4.0
"""The cost of passing over bodies that only one scan found."""
SAME_SPINE, SAME_OUTLINES = 4.0, 9.0
"""The least score of a match: with looks, and from outlines alone."""
CLEAR_LEAD = 2.5
"""By this much the best alignment must beat any that gives a vertebra another partner."""


@dataclass(frozen=True)
class Cue:
    """How a distance between two bodies is scored."""

    even: float
    """The distance that speaks neither for nor against, in a usual spine."""
    of_neighbours: float
    """Where neighbours are much alike it is less: this share of the distance between them."""
    weight: float
    scores: tuple[float, float]
    """No one body counts for more, or against more: it may have broken since."""

    def scored(self, distances: np.ndarray, count: int) -> np.ndarray:
        """Of the first `count` bodies against the rest, from the distances among all. NaN scores 0."""
        neighbours = np.delete(np.diagonal(distances, 1), count - 1)
        neighbours = neighbours[np.isfinite(neighbours)]
        even = min(self.even, self.of_neighbours * np.median(neighbours)) if len(neighbours) else self.even
        ratios = max(even, 1e-3) / np.maximum(distances[:count, count:], 1e-3)
        return np.nan_to_num(np.clip(self.weight * np.log(ratios), *self.scores))


LOOK = Cue(even=0.72, of_neighbours=0.95, weight=8.0, scores=(-3.0, 5.0))
SHAPE = Cue(even=0.6, of_neighbours=0.5, weight=4.0, scores=(-1.5, 4.0))


@dataclass(frozen=True)
class Match:
    pairs: tuple[tuple[int, int], ...]
    """Indices in the earlier and the later scan, head to foot, without those that are in doubt."""
    same_spine: bool
    score: float


def matched(earlier: Sequence[Vertebra], later: Sequence[Vertebra]) -> Match:
    rows, columns = (
        [i for i, v in enumerate(scan) if np.isfinite(v.outline_lps).all()] for scan in (earlier, later)
    )
    if not rows or not columns:
        return Match((), False, 0.0)
    first, second = [earlier[i] for i in rows], [later[j] for j in columns]
    looks = LOOK.scored(_look_distances([*first, *second]), len(first))
    pairings = looks + SHAPE.scored(_shape_distances([*first, *second]), len(first))
    steps = _step_scores(_spacings(first), _spacings(second))

    # The best score of any alignment through each pairing, from the best ways to it and on from it.
    onward = _best_ways(np.flip(pairings), np.flip(steps).transpose(2, 3, 0, 1))
    through = _best_ways(pairings, steps) + np.flip(onward) - pairings
    best = float(through.max())
    rivals = through > best - CLEAR_LEAD
    alone = (rivals.sum(axis=0) == 1) & (rivals.sum(axis=1, keepdims=True) == 1)
    pairs = tuple((rows[i], columns[j]) for i, j in np.argwhere(np.isclose(through, best) & alone))
    enough = SAME_SPINE if looks.any() else SAME_OUTLINES
    return Match(pairs, bool(best >= enough and best > pairings.max()), best)


def _best_ways(pairings: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The best score of an alignment that starts at the top of either chain and ends in each pairing."""
    best = pairings.copy()
    for i, j in np.ndindex(best.shape):
        if i and j:
            best[i, j] += (best[:i, :j] + steps[:i, :j, i, j]).max()
    return best


def _step_scores(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """From pairing [i, j] to pairing [k, l]. Only one chain at a time may skip."""
    differences = earlier[:, None, :, None] - later[None, :, None, :]
    agreement = np.clip(SPACING_SCORES[1] - (differences / SPACING_MM) ** 2 / 2, *SPACING_SCORES)
    first, second = (
        np.abs(np.subtract.outer(*[np.arange(len(chain))] * 2)) > 1 for chain in (earlier, later)
    )
    skips = first[:, None, :, None].astype(int) + second[None, :, None, :]
    return np.where(skips > 1, -np.inf, np.nan_to_num(agreement) - SKIP * skips)


def _spacings(chain: Sequence[Vertebra]) -> np.ndarray:
    """Between all back walls, which bending moves little. Unknown from one series to another."""
    walls = np.array([v.outline_lps[UPPER_BACK : LOWER_BACK + 1].mean(axis=0) for v in chain])
    series = np.array([v.series if v.heights_mm else np.nan for v in chain])
    return np.where(series[:, None] == series, np.linalg.norm(walls[:, None] - walls, axis=-1), np.nan)


def _shape_distances(bodies: Sequence[Vertebra]) -> np.ndarray:
    """The root mean square distance in mm between each two outlines, once laid on each other."""
    outlines = np.array([v.outline_lps - v.outline_lps.mean(axis=0) for v in bodies])
    overlaps = np.linalg.norm(np.einsum("apx,bpy->abxy", outlines, outlines), "nuc", axis=(2, 3))
    sizes = np.array(
        [(outline**2).sum() if v.heights_mm else np.nan for v, outline in zip(bodies, outlines, strict=True)]
    )
    return np.sqrt(np.maximum(sizes[:, None] + sizes - 2 * overlaps, 0) / POINTS)


def _look_distances(bodies: Sequence[Vertebra]) -> np.ndarray:
    """The share of each look's detail that another can't explain, even when slightly shifted and turned."""
    cells = [look_cells(v.look) if v.heights_mm else None for v in bodies]
    known = [i for i, look in enumerate(cells) if look is not None]
    distances = np.full((len(bodies),) * 2, np.nan)
    if known:
        looks = np.array([cells[i] for i in known])
        looks -= ndimage.gaussian_filter(looks, (0, *[DETAIL_CELLS] * 3))
        slopes = np.stack(np.gradient(looks, axis=(1, 2, 3)), axis=-1)
        turns = np.cross(np.moveaxis(np.indices(LOOK_SHAPE), 0, -1), slopes)
        ways = np.concatenate([looks[..., None], slopes, turns], axis=-1).reshape(len(known), -1, 7)
        explained = ((unit(ways[..., 0]) @ np.linalg.qr(ways)[0]) ** 2).sum(axis=-1)
        distances[np.ix_(known, known)] = np.sqrt(np.maximum(1 - (explained + explained.T) / 2, 0))
    return distances
