"""One body's 33 points: a network votes for each point, and the shape model joins the votes."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.constrained_fit import distances_from, fit_to_votes
from spinemetry.landmarks.network import Network
from spinemetry.landmarks.pose import Pose, as_complex, resample
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.localisation.outline import CORNERS, POINTS, body_axis, body_centre, straight_outline
from spinemetry.localisation.slab import Slab, network_input
from spinemetry.localisation.spine import Body

PATCH = 64
BODY_DEPTH = 34
"""The patch is scaled so that the body is this many pixels from front to back."""
STRIDE = 2
SEARCH_RADIUS = 8.0
SUPPORT_RADIUS = 1.5
"""Votes this near to a fitted point, in cells of the vote image, support it."""
LOOKS = ((1.0, 0.0), (0.93, 0.08), (1.07, -0.08))
"""The last fit averages views at these scales and angles."""


def patch_pose(corners: np.ndarray, scale: float = 1.0, angle: float = 0.0) -> Pose:
    """From the patch to the slab, with the body level and in the middle."""
    turn = complex(as_complex(body_axis(corners))) / BODY_DEPTH * scale * np.exp(1j * angle)
    return Pose(turn, complex(as_complex(corners.mean(axis=0))) - turn * (PATCH - 1) / 2 * (1 + 1j))


def outlined_bodies(
    slab: Slab, corners: Sequence[np.ndarray], network: Network, shapes: ShapeModel, most_stray: float
) -> tuple[Body, ...]:
    """The body near each set of corners. Its quality is the cubed share of the votes that lie on its outline.

    An outline that ends further from its start than `most_stray` of its depth has slid onto something else,
    and gives way to a box of no quality.
    """
    if not corners:
        return ()
    boxes = [straight_outline(each) for each in corners]
    rough, _ = _fit(slab, boxes, LOOKS[0], network, shapes)
    outlines, supports = zip(*(_fit(slab, rough, look, network, shapes) for look in LOOKS), strict=True)
    return tuple(
        Body(box, quality=0.0) if _stray(outline, box) > most_stray else Body(outline, quality=support**3)
        for box, outline, support in zip(
            boxes, np.mean(outlines, axis=0), np.mean(supports, axis=0).tolist(), strict=True
        )
    )


def _stray(outline: np.ndarray, start: np.ndarray) -> float:
    return float(np.linalg.norm(body_centre(outline - start)) / np.linalg.norm(body_axis(start[CORNERS])))


def _fit(
    slab: Slab, starts: Sequence[np.ndarray], look: tuple[float, float], network: Network, shapes: ShapeModel
) -> tuple[list[np.ndarray], list[float]]:
    """Move each outline to its votes. Returns the outlines, and how well the votes support each."""
    poses = [patch_pose(start[CORNERS], *look) for start in starts]
    patches = np.array([resample(slab.pixels, pose, (PATCH, PATCH), AIR_HU) for pose in poses])
    logits = np.ascontiguousarray(np.moveaxis(network(network_input(patches)[..., None]), -1, 1))
    outlines, supports = [], []
    for start, pose, votes in zip(starts, poses, special.softmax(logits, axis=(2, 3)), strict=True):
        points = pose.inverse()(start) / STRIDE
        points = fit_to_votes(shapes, votes, np.zeros((POINTS, 2)), points, SEARCH_RADIUS)
        nearness = np.clip(SUPPORT_RADIUS + 0.5 - distances_from(points, votes.shape[1:]), 0, 1)
        outlines.append(pose(points * STRIDE))
        supports.append(float(np.exp(np.log((votes * nearness).sum(axis=(1, 2)) + 1e-3).mean())))
    return outlines, supports
