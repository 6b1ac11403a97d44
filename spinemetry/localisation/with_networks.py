"""The default way to the bodies on a slab: choose a chain of candidates, and outline each."""

import numpy as np

from spinemetry.landmarks.network import Network
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.localisation.chain import best_chain
from spinemetry.localisation.detection import Candidate, find_candidates
from spinemetry.localisation.outline import body_axis, body_centre, straight_outline
from spinemetry.localisation.outlining import fit_outline
from spinemetry.localisation.slab import Slab
from spinemetry.localisation.spacing import Spacing
from spinemetry.localisation.spine import Body

SPINE_QUALITY = 0.45
"""A chain in which no body fits this well runs through some other bone."""
MOST_STRAY = 0.3
"""An outline further than this share of its depth from its candidate has slid onto something else."""


def find_bodies(
    slab: Slab, detector: Network, outliner: Network, shapes: ShapeModel, spacing: Spacing
) -> tuple[Body, ...]:
    chain = best_chain(find_candidates(slab, detector), spacing)
    bodies = tuple(_outlined(slab, candidate, outliner, shapes) for candidate in chain)
    return bodies if any(body.quality >= SPINE_QUALITY for body in bodies) else ()


def _outlined(slab: Slab, candidate: Candidate, outliner: Network, shapes: ShapeModel) -> Body:
    outline, quality = fit_outline(slab, candidate.corners, outliner, shapes)
    stray = np.linalg.norm(body_centre(outline) - candidate.centre) / np.linalg.norm(
        body_axis(candidate.corners)
    )
    if stray > MOST_STRAY:
        return Body(straight_outline(candidate.corners), quality=0.0)
    return Body(outline, quality=quality)
