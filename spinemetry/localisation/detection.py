"""Candidate bodies on the slab, each with rough corners, from a network's votes."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from spinemetry.landmarks.network import Network
from spinemetry.localisation.slab import Slab, network_input

STRIDE = 2
CORNER_UNIT = 10.0
"""At every second pixel the network gives a centre's presence, whether it is the sacrum's, and the offsets to
the four corners in this many pixels."""
LEAST_PRESENCE = 0.08


@dataclass(frozen=True, eq=False)
class Candidate:
    corners: np.ndarray
    presence: float
    sacral: float
    """The probability that this is the top of the sacrum."""

    @property
    def centre(self) -> np.ndarray:
        return self.corners.mean(axis=0)


def find_candidates(slab: Slab, network: Network) -> list[Candidate]:
    """Every mode of the votes, head to foot. Faint ones are kept, for the chain to judge."""
    votes = network(network_input(slab.pixels)[None, ..., None])[0]
    presence = special.expit(votes[..., 0])
    modes = np.argwhere((presence == ndimage.maximum_filter(presence, 5)) & (presence > LEAST_PRESENCE))
    return [
        Candidate(
            STRIDE * np.array([column, row]) + CORNER_UNIT * votes[row, column, 2:].reshape(4, 2),
            float(presence[row, column]),
            float(special.expit(votes[row, column, 1])),
        )
        for row, column in modes
    ]
