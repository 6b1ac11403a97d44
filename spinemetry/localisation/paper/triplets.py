"""From corners to outlines, by fitting three bodies at a time (Bromiley, section 2.8)."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from spinemetry.landmarks.local_model import likeliest_shape
from spinemetry.localisation.checks import LEAST_QUALITY, POOR_FIT
from spinemetry.localisation.outline import LOWER_BACK, LOWER_ENDPLATE, POINTS, UPPER_ENDPLATE
from spinemetry.localisation.paper.model import ForestModel
from spinemetry.localisation.paper.sagittal import slab_greys, usual_gaps
from spinemetry.localisation.slab import Slab
from spinemetry.localisation.spine import Body

TRIPLET = 3
TRUSTED_SUPPORT = 0.0136
"""The density of votes under which most fits to unseen patients are over 2 mm off."""
LOW_END, LOW_END_SUPPORT = 0.7, 0.021
"""An end body this low beside the central one needs more: it is often a disc, or a cut-off body's stump."""
ROOM_FOR_TWO = 1.25
"""Corners fewer usual gaps apart than this have no room for another between, even a collapsed body's."""


def outline_bodies(slab: Slab, corners_lps: np.ndarray, model: ForestModel) -> tuple[Body, ...]:
    """A body for each corner, head to foot, but for those that are NaN or prove false."""
    corners = np.full((max(len(corners_lps), TRIPLET), 2), np.nan)
    defined = np.flatnonzero(np.isfinite(corners_lps[:, 0]))
    corners[defined] = slab.midplane.to_slab(corners_lps[defined])
    picture = slab_greys(slab.pixels)

    @cache
    def fit(*three: int) -> list[Body | None]:
        return _fit_triplet(picture, corners[list(three)], model)

    chain = list(range(len(corners)))
    while True:
        bodies = _joined(chain, fit)
        false = _false_corner(corners[chain], bodies)
        if false is None:
            return tuple(body for body in bodies if body)
        del chain[false]


def _joined(chain: Sequence[int], fit: Callable[..., Sequence[Body | None]]) -> list[Body | None]:
    """Each body is the centre of its own triplet, or else the end of another. Nothing is averaged."""
    fits = {first: fit(*chain[first : first + TRIPLET]) for first in range(len(chain) - TRIPLET + 1)}
    covering = (
        [fits[i - place][place] for place in (1, 0, 2) if i - place in fits] for i in range(len(chain))
    )
    return [next(filter(None, candidates), None) for candidates in covering]


def _fit_triplet(picture: np.ndarray, corners: np.ndarray, model: ForestModel) -> list[Body | None]:
    """A fit needs two defined corners, and gives a body for those alone."""
    defined = np.isfinite(corners[:, 0])
    if defined.sum() < 2:
        return [None] * TRIPLET
    known = np.flatnonzero(defined) * POINTS + LOWER_BACK
    points = likeliest_shape(model.coarse.shapes, known, corners[defined])
    for stage in (model.coarse, model.fine, model.fine):
        points, support = stage.fit(picture, points)
    outlines, supports = np.split(points, TRIPLET), np.split(support, TRIPLET)
    heights = [np.linalg.norm(o[UPPER_ENDPLATE] - o[LOWER_ENDPLATE], axis=1).mean() for o in outlines]
    needed = np.where(np.less(heights, LOW_END * heights[1]), LOW_END_SUPPORT, TRUSTED_SUPPORT)
    return [_body(outlines[i], supports[i] / needed[i]) if defined[i] else None for i in range(TRIPLET)]


def _body(outline: np.ndarray, support: np.ndarray) -> Body:
    """A support of 1 is just enough. By the geometric mean, a few points without votes condemn the whole."""
    ratio = np.exp(np.log(support + 1e-3).mean())
    quality = float(1 - (1 - LEAST_QUALITY) ** ratio**2)
    return Body(outline, None, quality, POOR_FIT if quality < LEAST_QUALITY else None)


def _false_corner(corners: np.ndarray, bodies: Sequence[Body | None]) -> int | None:
    """A corner that there is no room for and that spoils a fit, such as an upper corner taken for a lower."""
    found = np.flatnonzero(np.isfinite(corners[:, 0]))
    if len(found) <= TRIPLET:
        return None
    spans = np.linalg.norm(corners[found[2:]] - corners[found[:-2]], axis=1) / usual_gaps(corners[found])[1:]
    for span, i in sorted(zip(spans.tolist(), found[1:-1].tolist(), strict=True)):
        if span < ROOM_FOR_TWO and any(body and body.flaw for body in bodies[i : i + 2]):
            return i
    return None
