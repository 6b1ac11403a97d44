"""Link the network's likely centres into one chain of vertebrae."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from spinemetry.endplates import channels as c
from spinemetry.endplates.maps import Guess, Maps, below

VERTEBRAE = 17
"""T1 to L5."""
MAX_CANDIDATES = 80
PITCH_PER_HEIGHT = 1.33
"""From one centre to the next, over a body's height."""
WORTH_LINKING = 0.05
"""A centre must be this likely to lengthen the chain by its own merit."""
FAINT = 0.35
GAP_COST = 0.5


@dataclass(frozen=True, eq=False)
class Chain:
    centres: np.ndarray
    """(n, 2), from head to foot, in the pixels of the maps."""
    strengths: np.ndarray
    """How likely each centre is, from 0 to 1."""

    @property
    def steps(self) -> np.ndarray:
        return np.linalg.norm(np.diff(self.centres, axis=0), axis=1)

    @property
    def evidence(self) -> float:
        """How much there is of a spine. A clear, whole one has about 7, and faint centres count against."""
        return float((self.strengths - FAINT).sum())


def endplates_around(maps: Maps, centre: np.ndarray) -> tuple[Guess, Guess]:
    """A body's two endplates. The network is asked near each, where it can't mistake a neighbour's for it."""
    middle = maps.guess(0, centre)
    step = below(middle.tilt) * middle.width / 4
    return maps.guess(0, centre - step), maps.guess(1, centre + step)


def height_between(upper: Guess, lower: Guess) -> float:
    return max(float(np.linalg.norm(lower.midpoint - upper.midpoint)), 0.25 * c.PITCH)


def find_chain(maps: Maps) -> Chain:
    """The best path down through the candidates, by dynamic programming. A link may step over vertebrae."""
    centres, strengths = _candidates(maps)
    if not len(centres):
        return Chain(centres, strengths)
    gains, counts = _links(maps, centres)
    totals, previous = strengths - WORTH_LINKING, np.full(len(centres), -1)
    for i in range(1, len(centres)):
        options = totals[:i] + gains[:i, i]
        if options.max() > 0:
            previous[i] = options.argmax()
            totals[i] += options.max()
    i = int(totals.argmax())
    path = [centres[i]]
    while (before := previous[i]) >= 0:
        path += list(np.linspace(centres[i], centres[before], counts[before, i] + 1)[1:])
        i = before
    points = np.array(path[::-1])
    strengths = expit(maps.at(c.CENTRE, points))
    first = np.convolve(strengths, np.ones(VERTEBRAE), "valid").argmax() if len(points) > VERTEBRAE else 0
    return Chain(points[first : first + VERTEBRAE], strengths[first : first + VERTEBRAE])


def _candidates(maps: Maps) -> tuple[np.ndarray, np.ndarray]:
    """The peaks of the centre map from top to bottom, each placed between its pixels."""
    heat = np.pad(expit(maps.values[c.CENTRE]), 1)
    peaks = np.argwhere((heat == ndimage.maximum_filter(heat, 3)) & (heat > 0.04))
    peaks = peaks[np.sort(np.argsort(-heat[tuple(peaks.T)])[:MAX_CANDIDATES])]
    around = peaks[:, None] + np.argwhere(np.ones((3, 3))) - 1
    weights = heat[around[..., 0], around[..., 1], None] ** 2
    centres = (around * weights).sum(axis=1) / weights.sum(axis=1)
    return (centres[:, ::-1] - 1) * c.STRIDE, heat[tuple(peaks.T)].astype(float)


def _links(maps: Maps, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, what linking them is worth and how many steps of one vertebra that takes."""
    bodies = [endplates_around(maps, centre) for centre in centres]
    pitches = PITCH_PER_HEIGHT * np.array([height_between(*body) for body in bodies])
    tilts = np.radians([(upper.tilt + lower.tilt) / 2 for upper, lower in bodies])
    spans = centres[None] - centres[:, None]
    steps = np.maximum(np.linalg.norm(spans, axis=2) / ((pitches[None] + pitches[:, None]) / 2), 0.01)
    counts = np.clip(np.round(steps), 1, 4).astype(int)
    skew = np.arctan2(-spans[..., 0], spans[..., 1]) - (tilts[None] + tilts[:, None]) / 2
    support = maps.on_spine(centres[:, None] + np.multiply.outer([0.25, 0.5, 0.75], spans)).mean(axis=0)
    misfit = 4 * np.log(steps / counts) ** 2 + 1.5 * skew**2
    return counts * (0.3 * (support - 0.4) - misfit) - GAP_COST * (counts - 1), counts
