"""The networks that track, detect and outline: for each its layers, its examples and its loss."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.network import Network, u_net
from spinemetry.landmarks.pose import Pose, as_complex, pixel_grid, resample
from spinemetry.localisation import detection, point_votes, tracking
from spinemetry.localisation.outline import CORNERS, POINTS, body_axis, body_centre
from spinemetry.localisation.slab import network_input
from spinemetry.progress import Progress
from spinemetry.training.ct.appearance import add_blob, field_of_view, vary_scanner, vary_tissue
from spinemetry.training.ct.slab_augmentation import SlabPool
from spinemetry.training.ct.views import END_MARGIN_MM, AxialView, SlabView
from spinemetry.training.network_fitting import fit_network

AXIAL_CROP = (56, 56)
SLAB_CROP = (112, 80)
PATCH = (point_votes.PATCH, point_votes.PATCH)
VOTE_SPREAD = 0.6
CORRECTED_WEIGHT = 5
"""A body that a reader corrected is drawn this many times as often as another."""


def _presence_loss(
    logits: torch.Tensor, presence: torch.Tensor, weights: torch.Tensor | float
) -> torch.Tensor:
    """Cross-entropy that attends to the places still wrong (the quality focal loss)."""
    entropy = functional.binary_cross_entropy_with_logits(logits, presence, reduction="none")
    return (entropy * weights * ((logits.sigmoid() - presence).abs() + 0.05)).sum() / len(logits)


def _offset_loss(outputs: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    errors = functional.smooth_l1_loss(outputs, targets, reduction="none", beta=0.05).mean(dim=-1)
    return (errors * weights).sum() / (weights.sum() + 1)


def fit_tracker(
    views: Sequence[AxialView], steps: int, seed: int, progress: Progress, start: Network | None = None
) -> Network:
    def loss(outputs: torch.Tensor, presence: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return _presence_loss(outputs[..., 0], presence, 1.0) + 8 * _offset_loss(
            outputs[..., 1:], targets, presence**2
        )

    layers = u_net([12, 28, 48], outputs=5, first_stride=tracking.STRIDE)
    example = partial(tracker_example, [view for view in views if len(view.known)])
    return fit_network("tracking", start or layers, example, loss, steps, seed=seed, progress=progress)


def tracker_example(views: Sequence[AxialView], random: np.random.Generator) -> tuple[np.ndarray, ...]:
    view = views[int(random.integers(len(views)))]
    index = random.choice(view.known)
    slices, centre = view.slices[tracking.with_neighbours(len(view.slices))[index]], view.centres[index]
    if np.isfinite(centre[0]) and random.random() < 0.8:
        middle = centre + random.uniform(-14, 14, 2)
    else:
        bone = np.argwhere(slices[1] >= min(slices[1].max(), random.choice([-200, 200, 200, 400])))
        middle = bone[random.integers(len(bone)), ::-1] + random.uniform(-14, 14, 2)
    angle = random.uniform(-np.pi, np.pi) if random.random() < 0.5 else random.normal(0, 0.25)
    pose = Pose.about(middle, AXIAL_CROP, np.exp(random.normal(0, 0.1)), angle)
    image = vary_tissue(np.stack([resample(s, pose, AXIAL_CROP, AIR_HU) for s in slices], axis=-1), random)

    place = np.nan_to_num(pose.inverse()(centre), nan=-99)
    for _ in range(random.choice([0, 0, 0, 1, 3])):  # implants, contrast and calcium
        gain = np.exp(random.uniform(np.log(150), np.log(3000)))
        image = add_blob(
            image, place + random.normal(0, 9, 2), random.uniform(1, 5, 2), gain, random.uniform(0, 3)
        )
    kept = field_of_view(AXIAL_CROP, random) if random.random() < 0.3 else np.ones(AXIAL_CROP, bool)
    image = np.where(kept[..., None], vary_scanner(image, random, noise_hu=110), AIR_HU)

    offsets = (
        place / tracking.STRIDE
        - pixel_grid(AXIAL_CROP)[:: tracking.STRIDE, :: tracking.STRIDE] / tracking.STRIDE
    )
    presence = np.exp(-(offsets**2).sum(axis=-1) / 2) * kept[:: tracking.STRIDE, :: tracking.STRIDE]
    backward = Pose(np.exp(-1j * angle))(np.nan_to_num(view.backward[index]))
    targets = np.concatenate([offsets, np.broadcast_to(backward, offsets.shape)], axis=-1)
    if random.random() < 0.5:  # mirrored about the column under the vote image's last
        image, presence, targets = (
            np.roll(image[:, ::-1], -1, axis=1),
            presence[:, ::-1],
            targets[:, ::-1] * [-1, 1, -1, 1],
        )
    return network_input(image), presence, targets


def fit_detector(
    views: Sequence[SlabView], steps: int, seed: int, progress: Progress, start: Network | None = None
) -> Network:
    def loss(outputs: torch.Tensor, maps: torch.Tensor, corners: torch.Tensor) -> torch.Tensor:
        presence, known, sacral = maps.unbind(dim=-1)
        near = presence**2 * known
        kind = functional.binary_cross_entropy_with_logits(outputs[..., 1], sacral, reduction="none")
        return (
            _presence_loss(outputs[..., 0], presence, known) / 10
            + 2 * (kind * near).sum() / (near.sum() + 1)
            + 8 * _offset_loss(outputs[..., 2:], corners, near)
        )

    layers = u_net([12, 24, 48, 64], outputs=10, first_stride=detection.STRIDE)
    example = partial(detector_example, SlabPool(views, uses=16))
    return fit_network("detection", start or layers, example, loss, steps, seed=seed, progress=progress)


def detector_example(pool: SlabPool, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    view = pool.draw(random)
    centres, size = body_centre(view.outlines), np.array(view.pixels.shape[::-1])
    middle = random.uniform(0, size)
    on_view = centres[(centres[:, 1] > 0) & (centres[:, 1] < size[1])]
    if len(on_view) and random.random() < 0.9:
        chosen = int(np.clip(random.integers(-1, len(on_view) + 1), 0, len(on_view) - 1))
        middle = on_view[chosen] + random.uniform([-15, -30], [22, 30])
    pose = Pose.about(middle, SLAB_CROP, np.exp(random.normal(0, 0.1)), random.normal(0, 0.2))
    image = resample(view.pixels, pose, SLAB_CROP, AIR_HU)
    if random.random() < 0.3:
        image = np.where(field_of_view(SLAB_CROP, random), image, AIR_HU)

    cells = pixel_grid(SLAB_CROP)[:: detection.STRIDE, :: detection.STRIDE]
    maps, corners = np.zeros((*cells.shape[:2], 3)), np.zeros((*cells.shape[:2], 4, 2))
    maps[..., 1] = 1
    if len(centres):
        distances = np.abs(as_complex(cells)[..., None] - as_complex(pose.inverse()(centres)))
        nearest, rows = distances.argmin(axis=-1), pose(cells)[..., 1]
        scanned = image[:: detection.STRIDE, :: detection.STRIDE] > AIR_HU + 1
        labelled = (rows > centres[0, 1] - END_MARGIN_MM) | (view.levels[0] == "C2")
        labelled &= (rows < centres[-1, 1] + END_MARGIN_MM) | (view.levels[-1] == "S1")
        maps[..., 0] = np.exp(-(distances.min(axis=-1) ** 2) / (2 * 3.0**2)) * scanned
        maps[..., 1] = labelled | ~scanned
        maps[..., 2] = np.equal(view.levels, "S1")[nearest]
        corners = (
            pose.inverse()(view.outlines[:, CORNERS])[nearest] - cells[:, :, None]
        ) / detection.CORNER_UNIT
    return network_input(image)[..., None], maps, corners.reshape(*cells.shape[:2], 8)


def fit_outliner(
    views: Sequence[SlabView], steps: int, seed: int, progress: Progress, start: Network | None = None
) -> Network:
    cells = torch.arange(point_votes.PATCH // point_votes.STRIDE)

    def loss(outputs: torch.Tensor, points: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
        """Cross-entropy of each point's votes against a Gaussian at the point."""
        x, y = (-0.5 * ((cells - points[..., None]) / spread[:, None, None, None]) ** 2).softmax(-1).unbind(2)
        logits = outputs.permute(0, 3, 1, 2).contiguous()
        at_point = ((logits @ x[..., None])[..., 0] * y).sum(dim=-1)
        return (logits.flatten(2).logsumexp(dim=-1) - at_point).mean()

    layers = u_net([24, 32, 48, 64], outputs=POINTS, first_stride=point_votes.STRIDE)
    example = partial(outliner_example, SlabPool(views, uses=16))
    return fit_network("outlining", start or layers, example, loss, steps, seed=seed, progress=progress)


def outliner_example(pool: SlabPool, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A body in a rough pose or, now and then, a decoy, on which the votes are to scatter."""
    view = pool.draw(random)
    if not view.exact.any() or random.random() < 0.03:
        return _decoy_example(view, random) if random.random() < 0.5 else outliner_example(pool, random)
    odds = view.exact * np.where(np.isin(view.levels, view.corrected), CORRECTED_WEIGHT, 1)
    outline = view.outlines[random.choice(len(odds), p=odds / odds.sum())]
    depth = np.linalg.norm(body_axis(outline[CORNERS]))
    corners = outline[CORNERS] + depth * random.normal(0, 0.05, 2)
    pose = point_votes.patch_pose(corners, np.exp(random.normal(0, 0.08)), random.normal(0, 0.1))
    image = resample(view.pixels, pose, PATCH, AIR_HU)
    if random.random() < 0.15:  # the scan ends beside the body or within it
        rows = pose(pixel_grid(PATCH))[..., 1] - body_centre(outline)[1]
        image = np.where(random.choice([-1, 1]) * rows < random.uniform(0.05, 0.7) * depth, image, AIR_HU)
    return (
        network_input(image)[..., None],
        pose.inverse()(outline) / point_votes.STRIDE,
        np.array(VOTE_SPREAD),
    )


def _decoy_example(view: SlabView, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A patch about some bone that is no body."""
    bone = np.argwhere(view.pixels[::3, ::3] >= min(150, view.pixels[::3, ::3].max()))[:, ::-1] * 3
    middle = bone[random.integers(len(bone))] + random.normal(0, 6, 2)
    if len(view.outlines):  # behind the bodies, among the arches
        nearest = view.outlines[np.abs(body_centre(view.outlines)[:, 1] - middle[1]).argmin()]
        middle = body_centre(nearest) + random.uniform(0.9, 1.6) * body_axis(nearest[CORNERS])
    pose = Pose.about(middle, PATCH, random.uniform(0.5, 1.2), random.normal(0, 0.3))
    image = resample(view.pixels, pose, PATCH, AIR_HU)
    return network_input(image)[..., None], np.zeros((POINTS, 2)), np.array(1000.0)
