"""The network that reads each body's region and rough level from its surroundings."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from spinemetry.imaging.levels import rank
from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.network import Network, u_net
from spinemetry.landmarks.pose import Pose, resample
from spinemetry.localisation.naming import ANSWER_CELL, LEVEL_UNIT, LEVEL_ZERO, REGIONS, SIDEWAYS_MM
from spinemetry.localisation.slab import network_input
from spinemetry.progress import Progress
from spinemetry.training.ct.appearance import add_blob, field_of_view, vary_scanner, vary_tissue
from spinemetry.training.ct.views import NamingView
from spinemetry.training.network_fitting import fit_network

BOUNDARY_LEVELS = ("C7", "T1", "T12", "L1", "L5", "S1")
NARROW_SHARE, NARROW_MM = 0.12, (15.0, 45.0)
"""A sagittal reformat may reach only this far to each side of the spine, and show little of the ribs."""


def fit_namer(
    views: Sequence[NamingView], steps: int, seed: int, progress: Progress, start: Network | None = None
) -> Network:
    def loss(outputs: torch.Tensor, regions: torch.Tensor, levels: torch.Tensor) -> torch.Tensor:
        answers = outputs[:, *ANSWER_CELL]
        region_loss = functional.cross_entropy(answers[:, :-1], regions.long(), label_smoothing=0.02)
        return region_loss + functional.smooth_l1_loss(answers[:, -1], levels, beta=0.1)

    layers = u_net([16, 32, 48], outputs=len(REGIONS) + 1, first_stride=2, rises=0)
    example = partial(namer_example, views)
    return fit_network(
        "naming", start or layers, example, loss, steps, rate=4e-3, seed=seed, progress=progress
    )


def namer_example(views: Sequence[NamingView], random: np.random.Generator) -> tuple[np.ndarray, ...]:
    view = views[int(random.integers(len(views)))]
    interest = np.where(np.isin(view.levels, BOUNDARY_LEVELS), 3.0, 1.0)
    body = random.choice(len(interest), p=interest / interest.sum())
    shape = view.pictures.shape[1:]
    turn, middle = np.exp(complex(*random.normal(0, 0.08, 2))), complex(shape[1] // 2, shape[0] // 2)
    pose = Pose(turn, middle + complex(*random.normal(0, 0.7, 2)) - turn * middle)

    image = np.full((*shape, 3), AIR_HU, np.float32)
    for channel, i in enumerate(range(body - 1, body + 2)):
        if i == body or (0 <= i < len(view.levels) and random.random() < 0.75):  # or else the scan ends here
            image[..., channel] = resample(view.pictures[i], pose, shape, AIR_HU)
    scanned = image > AIR_HU
    if random.random() < 0.5:  # what lies outside the scan reads as air, and mustn't pass for lung
        kept = field_of_view(shape, random, least=0.12)
        slanted = ndimage.rotate(kept, random.normal(0, 20), reshape=False, order=0, mode="nearest")
        scanned &= slanted[..., None]
    if random.random() < NARROW_SHARE:
        half_width = random.uniform(*NARROW_MM)
        scanned &= np.abs(SIDEWAYS_MM - random.normal(0, 4))[:, None] < half_width
    image = vary_tissue(image, random)
    for _ in range(random.choice([0, 0, 1, 2])):  # contrast, implants and calcium
        centre, gain = random.uniform(0, shape[::-1]), np.exp(random.uniform(np.log(100), np.log(1500)))
        image = add_blob(image, centre, random.uniform(1, 6, 2), gain, random.uniform(0, 3))
    image = vary_scanner(np.where(scanned, image, AIR_HU), random)[:, :: random.choice([-1, 1])]
    level = view.levels[body]
    return (
        network_input(image),
        np.array(REGIONS.index(level[0])),
        np.array((rank(level) - LEVEL_ZERO) / LEVEL_UNIT),
    )
