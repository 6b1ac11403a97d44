"""From corners to outlines, by fitting three bodies at a time (Bromiley, section 2.8)."""

import numpy as np

from spinemetry.landmarks.local_model import likeliest_shape
from spinemetry.localisation.checks import LEAST_QUALITY, POOR_FIT
from spinemetry.localisation.outline import LOWER_BACK, POINTS
from spinemetry.localisation.paper.model import ForestModel
from spinemetry.localisation.paper.sagittal import slab_greys
from spinemetry.localisation.slab import Slab
from spinemetry.localisation.spine import Body

TRIPLET = 3
TRUSTED_SUPPORT = 0.006


def outline_bodies(slab: Slab, corners_lps: np.ndarray, model: ForestModel) -> tuple[Body, ...]:
    """A body for each corner that isn't NaN: the centre of its own triplet, or else the end of a neighbour's."""
    corners = np.full((max(len(corners_lps), TRIPLET), 2), np.nan)
    defined = np.flatnonzero(np.isfinite(corners_lps[:, 0]))
    corners[defined] = slab.midplane.to_slab(corners_lps[defined])
    picture = slab_greys(slab.pixels)
    fits = {
        first: _fit_triplet(picture, corners[first : first + TRIPLET], model)
        for first in range(len(corners) - TRIPLET + 1)
        if np.isfinite(corners[first : first + TRIPLET, 0]).sum() >= 2
    }
    bodies = []
    for i in defined.tolist():
        covering = [fits[i - place][place] for place in (1, 0, 2) if i - place in fits]
        bodies += covering[:1]
    return tuple(bodies)


def _fit_triplet(picture: np.ndarray, corners: np.ndarray, model: ForestModel) -> list[Body]:
    known = np.flatnonzero(np.isfinite(corners[:, 0]))
    points = likeliest_shape(model.coarse.shapes, known * POINTS + LOWER_BACK, corners[known])
    for stage in (model.coarse, model.coarse, model.fine):
        points, support = stage.fit(picture, points)
    return [
        _body(*parts) for parts in zip(np.split(points, TRIPLET), np.split(support, TRIPLET), strict=True)
    ]


def _body(outline: np.ndarray, support: np.ndarray) -> Body:
    quality = float(np.exp(np.log(support + 1e-5).mean())) * 50
    return Body(outline, None, quality, POOR_FIT if quality < LEAST_QUALITY else None)
