"""The network that reads each body's region and rough level from its surroundings."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from spinemetry.imaging.levels import rank
from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.network import Network, u_net
from spinemetry.landmarks.pose import pixel_grid, sample
from spinemetry.localisation.naming import LEVEL_UNIT, LEVEL_ZERO, MARGIN_BODIES, REGIONS, ROWS_PER_BODY
from spinemetry.localisation.slab import network_input
from spinemetry.progress import Progress
from spinemetry.training.ct.appearance import add_blob, vary_scanner, vary_tissue
from spinemetry.training.ct.views import NamingView
from spinemetry.training.network_fitting import fit_network

BODIES = 9


def fit_namer(views: Sequence[NamingView], steps: int, seed: int, progress: Progress) -> Network:
    def loss(outputs: torch.Tensor, regions: torch.Tensor, levels: torch.Tensor) -> torch.Tensor:
        middle, named = outputs[:, :, outputs.shape[2] // 2], regions >= 0
        logits, guesses = middle[named][:, :-1], middle[named][:, -1]
        region_loss = functional.cross_entropy(logits, regions[named].long(), label_smoothing=0.01)
        return region_loss + functional.smooth_l1_loss(guesses, levels[named], beta=0.1)

    layers = u_net([12, 24, 40], outputs=len(REGIONS) + 1, first_stride=2, rises=0)
    return fit_network(
        "naming", layers, partial(namer_example, views), loss, steps, seed=seed, progress=progress
    )


def namer_example(views: Sequence[NamingView], random: np.random.Generator) -> tuple[np.ndarray, ...]:
    view = views[random.integers(len(views))]
    bodies = random.integers(len(view.levels)) - BODIES // 2 + np.arange(BODIES)
    shape = (BODIES * ROWS_PER_BODY, view.picture.shape[1])
    x, y = np.moveaxis(pixel_grid(shape) - [shape[1] // 2, 0], -1, 0)
    rows = y + (bodies[0] + MARGIN_BODIES) * ROWS_PER_BODY + random.normal(0, 0.5)
    droop = random.normal(0, 0.1) * np.abs(x) + random.normal(0, 0.07) * x
    scale, shift = np.exp(random.normal(0, 0.1)), shape[1] // 2 + random.normal(0, 0.5)
    coronal = np.stack([shift + random.choice([-1, 1]) * scale * x, rows + droop], axis=-1)
    places = coronal, coronal, np.stack([shift + scale * x, rows + random.normal(0, 0.1) * x], axis=-1)
    image = np.stack([sample(view.picture[..., i], place, AIR_HU) for i, place in enumerate(places)], axis=-1)
    image = vary_tissue(image, random)
    if random.random() < 0.3:  # noise lifts a MIP's soft tissue
        image[..., 0] = np.where(
            image[..., 0] > -200, np.maximum(image[..., 0], random.uniform(60, 200)), image[..., 0]
        )
    for _ in range(random.choice([0, 0, 1, 3])):  # contrast in the kidneys, implants and calcium
        channel, gain = random.integers(3), np.exp(random.uniform(np.log(100), np.log(1500)))
        centre, radii = random.uniform(0, shape[::-1]), random.uniform(1, 7, 2)
        image[..., channel] = add_blob(image[..., channel], centre, radii, gain, random.uniform(0, 3))

    first, last = (random.uniform(0, 4) if random.random() < 0.3 else -1 for _ in range(2))
    last = BODIES - 1 - last
    image[(y < first * ROWS_PER_BODY) | (y > last * ROWS_PER_BODY)] = AIR_HU
    if random.random() < 0.35:  # a field of view held close to the spine, or ending beside it
        left, right = random.uniform(12, 22, 2) if random.random() < 0.7 else random.permutation([99, 9])
        image[(x < -left) | (x > right), :2] = AIR_HU
    if random.random() < 0.3:  # the organs are a hint, and mustn't become the answer
        image[..., 1] = AIR_HU

    named = (
        (bodies >= 0)
        & (bodies < len(view.levels))
        & (np.arange(BODIES) >= first)
        & (np.arange(BODIES) <= last)
    )
    names = [view.levels[i] for i in bodies.clip(0, len(view.levels) - 1)]
    regions = np.where(named, [REGIONS.index(name[0]) for name in names], -1)
    labels = np.array([rank(name) for name in names])
    return network_input(vary_scanner(image, random)), regions, (labels - LEVEL_ZERO) / LEVEL_UNIT
