"""Count arches against bodies. A collapsed body may pass for a disc, but its pedicles stay."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from spinemetry.imaging.volume import Volume
from spinemetry.landmarks.network import Network
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.localisation.centreline import unit
from spinemetry.localisation.checks import LEAST_QUALITY
from spinemetry.localisation.outline import (
    CORNERS,
    LOWER_BACK,
    LOWER_ENDPLATE,
    LOWER_FRONT,
    UPPER_BACK,
    UPPER_ENDPLATE,
    UPPER_FRONT,
    body_axis,
    straight_outline,
)
from spinemetry.localisation.point_votes import outlined_bodies
from spinemetry.localisation.slab import PIXEL_MM, Midplane, Slab
from spinemetry.localisation.spine import Body, Spine

PLATE = 0.4
"""A body this low for its depth may be a disc."""
MOST_STRAY = 0.15
BEHIND_WALL_MM = np.array([3.0, 4.5, 6.0])
SIDEWAYS_MM = np.arange(8.0, 19, 2) * [[-1], [1]]
"""The pedicles are sought this far behind the bodies' back walls, and this far to each side."""
FORAMEN_HU, PEDICLE_HU = 0, 220
SMOOTHING_MM = 1.2
LEAST_RISE = 0.12
"""A pair of pedicles stands out from its foramina by at least this share of the spine's usual."""
ABOVE_WALL_MM = 2.0
"""A body's own pedicles lie no further above its back wall."""
WIDER = 1.6
"""A hollow pedicle can count twice, so the disc must also be this much wider than those around it."""


def with_collapsed_bodies(spine: Spine, volume: Volume, outliner: Network, shapes: ShapeModel) -> Spine:
    """Put a body in front of each spare arch, in place of any plate there that fitted too poorly to count."""
    screened = [body for body in spine.bodies if body.is_screened]
    sure = [
        body
        for i, body in enumerate(screened)
        if not (0 < i < len(screened) - 1 and _is_doubtful_plate(body))
    ]
    bodies = list(spine.bodies)
    for i in spare_arches(volume, spine.slab.midplane, [body.outline for body in sure]) if sure[2:] else ():
        if max(sure[i].quality, sure[i + 1].quality) < LEAST_QUALITY:
            continue  # between two poor fits, the room may be no disc, and the bone no spine
        between = slice(bodies.index(sure[i]) + 1, bodies.index(sure[i + 1]))
        bodies[between] = [_plate_between(sure[i], sure[i + 1], spine.slab, outliner, shapes)]
    return replace(spine, bodies=tuple(bodies))


def _is_doubtful_plate(body: Body) -> bool:
    height = np.linalg.norm(body.outline[UPPER_ENDPLATE] - body.outline[LOWER_ENDPLATE], axis=1).mean()
    return bool(
        body.quality < LEAST_QUALITY and height < PLATE * np.linalg.norm(body_axis(body.outline[CORNERS]))
    )


def _plate_between(upper: Body, lower: Body, slab: Slab, outliner: Network, shapes: ShapeModel) -> Body:
    """If its endplates can't be seen, it gets the middle half of the room, and the least quality."""
    room = np.linspace(upper.outline[[LOWER_FRONT, LOWER_BACK]], lower.outline[[UPPER_FRONT, UPPER_BACK]], 5)
    corners = np.r_[room[1], room[3, ::-1]]
    [body] = outlined_bodies(slab, [corners], outliner, shapes, MOST_STRAY)
    return body if body.quality >= LEAST_QUALITY else Body(straight_outline(corners), quality=LEAST_QUALITY)


def spare_arches(volume: Volume, midplane: Midplane, outlines: Sequence[np.ndarray]) -> list[int]:
    """The bodies above a wide disc that have two pairs of pedicles between their top and the next body's."""
    walls = np.concatenate([outline[[UPPER_BACK, LOWER_BACK]] for outline in outlines])
    backward = np.array([unit(body_axis(outline[CORNERS])) for outline in outlines]).repeat(2, axis=0)
    corners_mm = np.r_[0, np.cumsum(np.linalg.norm(np.diff(walls, axis=0), axis=1))] * PIXEL_MM
    down = np.arange(corners_mm[-1])
    line, back = (
        np.stack([np.interp(down, corners_mm, axis) for axis in each.T], axis=-1)
        for each in (walls, backward)
    )
    points = line[:, None] + BEHIND_WALL_MM[:, None] / PIXEL_MM * back[:, None]
    hu = volume.sample(midplane.to_lps(points[:, :, None], SIDEWAYS_MM.ravel())).mean(axis=1)
    places, rises = _peaks(
        ndimage.gaussian_filter1d(hu.clip(FORAMEN_HU, PEDICLE_HU).mean(axis=1), SMOOTHING_MM)
    )
    if len(places) < len(outlines):
        return []
    pedicles = places[rises > LEAST_RISE * np.median(np.sort(rises)[-len(outlines) :])]
    counts, _ = np.histogram(pedicles, np.r_[corners_mm[::2] - ABOVE_WALL_MM, np.inf])
    discs = np.diff(corners_mm)[1::2]
    wide = discs > WIDER * ndimage.median_filter(discs, 5, mode="reflect")
    return np.flatnonzero(wide & (counts[:-1] > 1) & (counts[1:] > 0)).tolist()


def _peaks(profile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each local maximum, and its prominence. SciPy's signal package has this, but is slow to import."""
    places = np.flatnonzero((profile[1:-1] > profile[:-2]) & (profile[1:-1] >= profile[2:])) + 1

    def dip(side: np.ndarray) -> float:
        return side[0] - side[: np.argmax(np.r_[side > side[0], True])].min()

    return places, np.array([min(dip(profile[place::-1]), dip(profile[place:])) for place in places])
