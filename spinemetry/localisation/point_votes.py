"""One body's 33 points: a network votes for each point, and the shape model joins the votes."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.constrained_fit import fit_to_votes, votes_near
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
    votes = special.softmax(logits, axis=(2, 3)).reshape(-1, *logits.shape[2:])
    points = (
        np.concatenate([pose.inverse()(start) for start, pose in zip(starts, poses, strict=True)]) / STRIDE
    )
    points = fit_to_votes(shapes, votes, np.zeros_like(points), points, SEARCH_RADIUS)
    near, distances, _ = votes_near(votes, points, SUPPORT_RADIUS + 0.5)
    shares = (near * np.clip(SUPPORT_RADIUS + 0.5 - distances, 0, 1)).sum(axis=(1, 2)).reshape(-1, POINTS)
    outlines = [pose(own * STRIDE) for pose, own in zip(poses, points.reshape(-1, POINTS, 2), strict=True)]
    return outlines, np.exp(np.log(shares + 1e-3).mean(axis=1)).tolist()
