"""The default way to the bodies on a slab: choose a chain of candidates, and outline each."""

from spinemetry.landmarks.network import Network
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.localisation.chain import best_chain
from spinemetry.localisation.detection import find_candidates
from spinemetry.localisation.point_votes import outlined_bodies
from spinemetry.localisation.slab import Slab
from spinemetry.localisation.spacing import Spacing
from spinemetry.localisation.spine import Body

SPINE_QUALITY = 0.45
"""A chain in which no body fits this well runs through some other bone."""
MOST_STRAY = 0.3


def find_bodies(
    slab: Slab, detector: Network, outliner: Network, shapes: ShapeModel, spacing: Spacing
) -> tuple[Body, ...]:
    chain = best_chain(find_candidates(slab, detector), spacing)
    bodies = outlined_bodies(slab, [candidate.corners for candidate in chain], outliner, shapes, MOST_STRAY)
    return bodies if any(body.quality >= SPINE_QUALITY for body in bodies) else ()
