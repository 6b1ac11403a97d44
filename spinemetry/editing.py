"""The corrections of a CT's result that need the networks: fitting an outline, and moving the midplane.

What a reader then makes of the outlines is a decision, which `cases` applies.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinemetry.ct_model import CtModel
from spinemetry.ct_stages import screening_of, with_levels
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.centreline import Centreline, midplane_along, unit
from spinemetry.localisation.checks import LEAST_QUALITY, POOR_FIT, with_flaws
from spinemetry.localisation.naming import renamed
from spinemetry.localisation.outline import CORNERS, body_centre
from spinemetry.localisation.point_votes import outlined_bodies
from spinemetry.localisation.slab import PIXEL_MM, Slab, cut_slab
from spinemetry.localisation.spine import SAME_BODY_MM, Body, Spine
from spinemetry.localisation.with_networks import find_bodies

USUAL_CORNERS = np.array([[-15, -11], [15, -11], [15, 11], [-15, 11]]) / PIXEL_MM
MOST_STRAY = 0.5
"""A reader's click is a rougher start than a detection."""


def fitted(slab: Slab, corners: np.ndarray, volume: Volume | None, model: CtModel) -> Body:
    """The body near four corners on the slab. A fit that slides off gives way to a box there, with a flaw."""
    nets = model.networks
    [body] = outlined_bodies(slab, [corners], nets.outliner, nets.shapes, MOST_STRAY)
    [body] = with_flaws(Spine(slab, (body,)), volume, complete=False).bodies
    return replace(body, flaw=body.flaw or (POOR_FIT if body.quality < LEAST_QUALITY else None))


def body_around(spine: Spine, point: np.ndarray, volume: Volume | None, model: CtModel) -> Body:
    """Outline the body around a point of the slab, starting from the shape of the nearest."""
    midplane = spine.slab.midplane
    if not (0 <= point[0] < midplane.columns and 0 <= point[1] < len(midplane.starts)):
        raise InputError("That point is off the slab. Click the middle of a vertebral body.")
    nearest = min(spine.bodies, key=lambda body: _distance_mm(body, point), default=None)
    corners = nearest.outline[CORNERS] - body_centre(nearest.outline) if nearest else USUAL_CORNERS
    body = fitted(spine.slab, corners + point, volume, model)
    for place in (point, body_centre(body.outline)):
        if taken := _body_at(spine.bodies, place):
            raise InputError(f"That vertebra already has an outline, {taken.level}.")
    return body


def along_course(
    screening: Screening,
    course_lps: np.ndarray,
    volume: Volume,
    model: CtModel,
    slab_mm: float,
    from_mask: bool = False,
) -> Screening:
    """Move the midplane to pass through these points, and outline the bodies on it anew.

    One that isn't found again is fitted where it lay. A mask's outlines are only carried across.
    """
    assert screening.spine
    spine, old, nets = screening.spine, screening.spine.slab.midplane, model.networks
    if len(course_lps) < 2 or not volume.contains(course_lps).any():
        raise InputError("The midplane needs at least two points, and must pass through the scan.")
    rows = np.clip(old.to_slab(course_lps)[:, 1].round().astype(int), 0, len(old.starts) - 1)
    new = midplane_along(Centreline(course_lps, unit(old.backward[rows] * [1, 1, 0])), volume)
    slab = cut_slab(volume, new, slab_mm)
    carried = tuple(Body(new.to_slab(old.to_lps(b.outline)), b.level, b.quality) for b in spine.bodies)
    if from_mask:
        flawed = (replace(b, flaw=v.reason) for b, v in zip(carried, screening.vertebrae, strict=True))
        spine = replace(spine, slab=slab, bodies=tuple(flawed))
    else:
        bodies = list(find_bodies(slab, nets.detector, nets.outliner, nets.shapes, nets.spacing))
        lost = [body for body in carried if not _body_at(bodies, body_centre(body.outline))]
        bodies += [fitted(slab, body.outline[CORNERS], volume, model) for body in lost]
        bodies.sort(key=lambda body: body_centre(body.outline)[1])
        spine = with_levels(Spine(slab, tuple(bodies)), volume, nets)
        if screening.levels_certain and carried and (level := carried[0].level):
            nameless = replace(spine, bodies=tuple(replace(body, level=None) for body in bodies))
            top = min(bodies, key=lambda body: _distance_mm(body, body_centre(carried[0].outline)))
            spine = renamed(nameless, bodies.index(top), level)
    return screening_of(with_flaws(spine, volume, complete=not from_mask), volume, model)


def _distance_mm(body: Body, point: np.ndarray) -> float:
    return float(np.linalg.norm(body_centre(body.outline) - point)) * PIXEL_MM


def _body_at(bodies: Sequence[Body], point: np.ndarray) -> Body | None:
    return next((body for body in bodies if _distance_mm(body, point) < SAME_BODY_MM), None)
