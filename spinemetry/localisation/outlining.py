"""One body's 33 points: a network votes for each point, and the shape model joins the votes."""

import numpy as np
from scipy import special

from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.constrained_fit import fit_to_votes
from spinemetry.landmarks.network import Network
from spinemetry.landmarks.pose import Pose, as_complex, pixel_grid, resample
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.localisation.outline import CORNERS, POINTS, body_axis, straight_outline
from spinemetry.localisation.slab import Slab, network_input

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


def fit_outline(
    slab: Slab, corners: np.ndarray, network: Network, shapes: ShapeModel
) -> tuple[np.ndarray, float]:
    """The outline of the body near these corners, and its quality: the cubed share of votes on it."""
    outline, _ = _fit_once(slab, straight_outline(corners), patch_pose(corners), network, shapes)
    fits = [_fit_once(slab, outline, patch_pose(outline[CORNERS], *look), network, shapes) for look in LOOKS]
    outlines, supports = zip(*fits, strict=True)
    return np.mean(outlines, axis=0), float(np.mean(supports)) ** 3


def _fit_once(
    slab: Slab, start: np.ndarray, pose: Pose, network: Network, shapes: ShapeModel
) -> tuple[np.ndarray, float]:
    patch = network_input(resample(slab.pixels, pose, (PATCH, PATCH), AIR_HU))
    votes = special.softmax(np.moveaxis(network(patch[None, ..., None])[0], -1, 0), axis=(1, 2))
    points = fit_to_votes(shapes, votes, np.zeros((POINTS, 2)), pose.inverse()(start) / STRIDE, SEARCH_RADIUS)
    distances = np.abs(as_complex(pixel_grid(votes.shape[1:])) - as_complex(points)[:, None, None])
    support = (votes * np.clip(SUPPORT_RADIUS + 0.5 - distances, 0, 1)).sum(axis=(1, 2))
    return pose(points * STRIDE), float(np.exp(np.log(support + 1e-3).mean()))
