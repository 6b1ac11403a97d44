"""From corners to outlines, by fitting three bodies at a time (Bromiley, section 2.8)."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import dropwhile

import numpy as np

from spinemetry.landmarks.local_model import likeliest_shape
from spinemetry.localisation.checks import LEAST_QUALITY, POOR_FIT
from spinemetry.localisation.outline import (
    CORNERS,
    LOWER_BACK,
    LOWER_ENDPLATE,
    POINTS,
    UPPER_BACK,
    UPPER_ENDPLATE,
    body_axis,
    body_centre,
)
from spinemetry.localisation.paper.model import ForestModel
from spinemetry.localisation.paper.sagittal import slab_greys
from spinemetry.localisation.slab import PIXEL_MM, Slab
from spinemetry.localisation.spine import Body

TRIPLET = 3
TRUSTED_SUPPORT = 0.0136
"""The density of votes under which most fits to unseen patients are over 2 mm off."""
LOW_END, LOW_END_SUPPORT = 0.7, 0.021
"""An end body this low beside the central one needs more: it is often a disc, or a cut-off body's stump."""
ON_WALL = -0.05, 0.8
"""Where a false corner lies, from a back wall's top (0) to its foot (1). One outside may be a flat body's."""
DOUBTFUL, AS_GOOD = 0.5, 0.8
"""Under this quality a body may be a part. The whole needs this share of each part's, or is two fused."""
TALLEST = 1.25
"""No single body is this many times as high as it is deep."""
LEAST_STEP_MM = 10.0

_Fit = Callable[..., Sequence[Body | None]]
"""From the indices of three corners to their bodies."""


def outline_bodies(slab: Slab, corners_lps: np.ndarray, model: ForestModel) -> tuple[Body, ...]:
    """A body for each corner, head to foot, but for those that are NaN or prove false."""
    corners = np.full((max(len(corners_lps), TRIPLET), 2), np.nan)
    defined = np.flatnonzero(np.isfinite(corners_lps[:, 0]))
    corners[defined] = slab.midplane.to_slab(corners_lps[defined])
    picture = slab_greys(slab.pixels)

    @cache
    def fit(*three: int) -> list[Body | None]:
        given = corners[list(three)]
        defined = np.isfinite(given[:, 0])
        bodies = _fit_triplet(picture, given, model) if defined.sum() > 1 else [None] * TRIPLET
        return [body if has_corner else None for body, has_corner in zip(bodies, defined, strict=True)]

    chain = list(range(len(corners)))
    while (false := _false_corner(corners, chain, fit)) is not None:
        del chain[false]
    return tuple(body for body in _joined(chain, fit) if body)


def extended(slab: Slab, bodies: Sequence[Body], model: ForestModel) -> tuple[Body, ...]:
    """Go on from both ends of the chain, where corners are often missed, while further bodies fit well."""
    picture, chain = slab_greys(slab.pixels), list(bodies)
    for way in (1, -1):
        chain = chain[::way]
        grown = list(dropwhile(lambda body: body.flaw, chain))
        sound = len(grown)
        while len(grown) > 1:
            corners = np.array([[np.nan, np.nan], *(body.outline[LOWER_BACK] for body in grown[:2])])
            body = _fit_triplet(picture, corners[::way], model)[::way][0]
            step = body_centre(grown[0].outline - body.outline)[1] * way
            if body.quality < DOUBTFUL or step < LEAST_STEP_MM / PIXEL_MM:
                break
            grown.insert(0, body)
        chain = (grown if len(grown) > sound else chain)[::way]
    return tuple(chain)


def _joined(chain: Sequence[int], fit: _Fit) -> list[Body | None]:
    return [_body_at(i, chain, fit) for i in range(len(chain))]


def _body_at(i: int, chain: Sequence[int], fit: _Fit) -> Body | None:
    """The centre of its own triplet or, if that fits poorly, the best of any. Nothing is averaged."""
    fitted = []
    for first in (i - 1, i, i - 2):
        if 0 <= first <= len(chain) - TRIPLET and (body := fit(*chain[first : first + TRIPLET])[i - first]):
            if not body.flaw:
                return body
            fitted.append(body)
    return max(fitted, key=lambda body: body.quality, default=None)


def _fit_triplet(picture: np.ndarray, corners: np.ndarray, model: ForestModel) -> list[Body]:
    """Three bodies from their corners, of which one may be NaN."""
    defined = np.isfinite(corners[:, 0])
    known = np.flatnonzero(defined) * POINTS + LOWER_BACK
    points = likeliest_shape(model.coarse.shapes, known, corners[defined])
    for stage in (model.coarse, model.fine, model.fine):
        points, support = stage.fit(picture, points)
    outlines, supports = np.split(points, TRIPLET), np.split(support, TRIPLET)
    heights = [np.linalg.norm(o[UPPER_ENDPLATE] - o[LOWER_ENDPLATE], axis=1).mean() for o in outlines]
    needed = np.where(np.less(heights, LOW_END * heights[1]), LOW_END_SUPPORT, TRUSTED_SUPPORT)
    return [_body(outlines[i], supports[i] / needed[i]) for i in range(TRIPLET)]


def _body(outline: np.ndarray, support: np.ndarray) -> Body:
    """A support of 1 is just enough. By the geometric mean, a few points without votes condemn the whole."""
    ratio = np.exp(np.log(support + 1e-3).mean())
    quality = float(1 - (1 - LEAST_QUALITY) ** ratio**2)
    return Body(outline, None, quality, POOR_FIT if quality < LEAST_QUALITY else None)


def _false_corner(corners: np.ndarray, chain: Sequence[int], fit: _Fit) -> int | None:
    """A corner that cuts a body in two, as an upper corner or the notch of the vein in the back wall does.

    Its two parts fit poorly, or its body repeats a neighbour, and without it the whole fits well.
    """
    if np.isfinite(corners[chain, 0]).sum() <= TRIPLET:
        return None
    bodies = _joined(chain, fit)
    for i, (above, upper, lower) in enumerate(zip([None, *bodies], bodies, bodies[1:], strict=False)):
        if not (upper and lower):
            continue
        if min(upper.quality, lower.quality) < DOUBTFUL or _coincide(upper, lower) or _coincide(above, upper):
            whole = _body_at(i, [*chain[:i], *chain[i + 1 :]], fit)
            needed = max(LEAST_QUALITY, AS_GOOD * upper.quality, AS_GOOD * lower.quality)
            if whole and whole.quality >= needed and _is_single(whole) and _divides(corners[chain[i]], whole):
                return i
    return None


def _coincide(upper: Body | None, lower: Body) -> bool:
    return upper is not None and _divides(body_centre(upper.outline), lower)


def _is_single(body: Body) -> bool:
    wall, depth = body.outline[UPPER_BACK] - body.outline[LOWER_BACK], body_axis(body.outline[CORNERS])
    return bool(np.linalg.norm(wall) < TALLEST * np.linalg.norm(depth))


def _divides(point: np.ndarray, body: Body) -> bool:
    top, bottom = body.outline[[UPPER_BACK, LOWER_BACK]]
    return bool(ON_WALL[0] < (point - top) @ (bottom - top) / ((bottom - top) ** 2).sum() < ON_WALL[1])
