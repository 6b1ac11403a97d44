"""Order the modes that repeat along a line, and leave out the others (Bromiley, section 2.2)."""

import numpy as np

from spinemetry.landmarks.pose import as_complex
from spinemetry.landmarks.voting import Votes

SEEDS = 8


def link(modes: Votes, most_angle: float, least_step: float = 0.0) -> Votes:
    """The chain of modes, from the top down. Of those grown from the strongest few, the heaviest wins.

    A link goes to the closest mode that lies within `most_angle` of straight up or down, in the pose of the
    mode that it leaves. A mode within `least_step` of a stronger one, in that one's frame, is only its echo.
    """
    modes = modes[np.argsort(-modes.weights, kind="stable")]
    places = as_complex(modes.points)
    modes = modes[
        ~np.tril(np.abs(places - places[:, None]) < least_step * np.abs(modes.turns), -1).any(axis=1)
    ]
    chains = [
        [*_follow(modes, seed, -1j, most_angle)[::-1], seed, *_follow(modes, seed, 1j, most_angle)]
        for seed in range(min(SEEDS, len(modes)))
    ]
    return modes[np.array(max(chains, key=lambda chain: modes.weights[chain].sum(), default=[]), int)]


def _follow(modes: Votes, start: int, direction: complex, most_angle: float) -> list[int]:
    """The modes met on the way up (-1j) or down (1j). Each lies further that way in the picture too."""
    places, chain = as_complex(modes.points), [start]
    while True:
        steps = places - places[chain[-1]]
        ahead = np.abs(np.angle(steps / (direction * modes.turns[chain[-1]]))) <= most_angle
        ahead &= (steps / direction).real > 0
        if not ahead.any():
            return chain[1:]
        chain.append(int(np.where(ahead, np.abs(steps), np.inf).argmin()))
