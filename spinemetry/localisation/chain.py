"""Choose the chain of bodies as a whole: the candidates that are best supported and most evenly spaced."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from spinemetry.landmarks.pose import as_complex
from spinemetry.localisation.detection import Candidate
from spinemetry.localisation.outline import body_axis
from spinemetry.localisation.spacing import Spacing, surprise

PRESENCE_WORTH, NEUTRAL_PRESENCE = 12.0, 0.25
MISSING_COST = 2.0
MOST_STEPS = 6
SURELY_SACRAL = 0.9
"""The chain ends with the sacrum's first body."""
DISC_RANGE = (-0.15, 0.6)
"""The room between neighbouring bodies, as a fraction of their depth."""
MOST_LEAN = np.radians(50)
"""Between the bodies' own axes and the line that joins them."""


@dataclass(frozen=True)
class _Link:
    """From one candidate down to another, over `steps - 1` bodies that weren't detected."""

    upper: int
    lower: int
    steps: int
    step: complex


def best_chain(candidates: Sequence[Candidate], spacing: Spacing) -> list[Candidate]:
    """Head to foot. Where the spacing calls for an undetected body, one with no presence is put in."""
    if not candidates:
        return []
    gains = [PRESENCE_WORTH * (candidate.presence - NEUTRAL_PRESENCE) for candidate in candidates]
    ending_at: list[list[tuple[float, list[_Link]]]] = [[] for _ in candidates]
    for link in _links(candidates):
        options = [
            (total - _change_cost(links[-1], link, spacing), links) for total, links in ending_at[link.upper]
        ]
        total, links = max([(gains[link.upper], []), *options], key=lambda option: option[0])
        total += gains[link.lower] - MISSING_COST * np.sqrt(link.steps - 1)
        ending_at[link.lower].append((total, [*links, link]))

    total, links = max((o for options in ending_at for o in options), key=lambda o: o[0], default=(0.0, []))
    if total <= max(*gains, 0):
        return [candidates[int(np.argmax(gains))]] if max(gains) > 0 else []
    chain = [candidates[links[0].upper]]
    for link in links:
        upper, lower = candidates[link.upper], candidates[link.lower]
        between = np.linspace(upper.corners, lower.corners, link.steps + 1)[1:-1]
        chain += [*(Candidate(corners, 0.0, 0.0) for corners in between), lower]
    return chain


def _links(candidates: Sequence[Candidate]) -> Iterator[_Link]:
    """Every way that two candidates could belong to one spine, in order of the upper one."""
    centres = [complex(as_complex(candidate.centre)) for candidate in candidates]
    axes = [complex(as_complex(body_axis(candidate.corners))) for candidate in candidates]
    heights = [np.linalg.norm(c.corners[:2].mean(axis=0) - c.corners[2:].mean(axis=0)) for c in candidates]
    for upper, lower in combinations(range(len(candidates)), 2):
        span, axis = centres[lower] - centres[upper], (axes[upper] + axes[lower]) / 2
        if abs(np.angle(span / (1j * axis))) > MOST_LEAN or candidates[upper].sacral > SURELY_SACRAL:
            continue
        room = (abs(span) - (heights[upper] + heights[lower]) / 2) / abs(axis)
        if DISC_RANGE[0] < room < DISC_RANGE[1]:
            yield _Link(upper, lower, 1, span)
        for missing in range(1, MOST_STEPS):
            if 0.35 * missing < room < 1.4 * missing + DISC_RANGE[1]:
                yield _Link(upper, lower, missing + 1, span / (missing + 1))


def _change_cost(above: _Link, below: _Link, spacing: Spacing) -> float:
    change = np.log(below.step / above.step)
    return float(
        surprise(change.real, 2 * spacing.ratio_spread) + surprise(change.imag, 2 * spacing.turn_spread)
    )
