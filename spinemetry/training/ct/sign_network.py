"""The network that reads a body's signs, from simulated ones and from real graded fractures."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from spinemetry.fractures.signs import MIDDLE_CELLS, SIGNS
from spinemetry.imaging.levels import is_screened
from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.network import Layer, Network
from spinemetry.landmarks.pose import pixel_grid, resample
from spinemetry.localisation.outline import CORNERS, body_axis, body_centre
from spinemetry.localisation.point_votes import PATCH, patch_pose
from spinemetry.localisation.slab import network_input
from spinemetry.progress import Progress
from spinemetry.training.ct.slab_augmentation import SlabPool
from spinemetry.training.ct.training_scans import TrainingScan
from spinemetry.training.ct.views import ROUTINE_MM, SlabView
from spinemetry.training.network_fitting import fit_network

LAYERS = (
    Layer(16, size=5, stride=2),
    Layer(24, stride=2),
    Layer(24),
    Layer(48, stride=2),
    Layer(48),
    Layer(64, stride=2),
    Layer(len(SIGNS), size=1),
)
REAL_FRACTURE_SHARE = 0.12
CUT_OFF_SHARE = 0.2


def fit_sign_readers(
    training: Sequence[TrainingScan], steps: int, seed: int, progress: Progress
) -> dict[int, Network]:
    """For each fold, a network that has learned from the others, or from all where there is only one."""
    scanned = [each for each in training if each.scan.ct and each.slabs]
    readers = {}
    for fold in sorted({each.scan.fold for each in scanned}):
        others = [each for each in scanned if each.scan.fold != fold] or scanned
        readers[fold] = fit_sign_reader([view for m in others for view in m.slabs], steps, seed, progress)
    return readers


def fit_sign_reader(views: Sequence[SlabView], steps: int, seed: int, progress: Progress) -> Network:
    weights = torch.tensor([2.0 if sign == "fracture" else 1.0 for sign in SIGNS])

    def loss(outputs: torch.Tensor, signs: torch.Tensor) -> torch.Tensor:
        odds = outputs[:, MIDDLE_CELLS, MIDDLE_CELLS].mean(dim=(1, 2))
        entropy = functional.binary_cross_entropy_with_logits(odds, signs.nan_to_num(), reduction="none")
        return (entropy * weights * signs.isfinite()).sum() / len(odds)

    how = {"usual_loss": 0.22, "slice_share": 0.8, "thick_share": 0.35}
    views = [view for view in views if view.slice_mm <= ROUTINE_MM] or views
    broken = [view for view in views if _real_fractures(view).any()]
    real = SlabPool(broken, uses=3, fracture_rate=0, **how) if broken else None
    example = partial(sign_example, SlabPool(views, uses=12, fracture_rate=0.35, **how), real)
    return fit_network("signs", LAYERS, example, loss, steps, rate=5e-3, seed=seed, progress=progress)


def _real_fractures(view: SlabView) -> np.ndarray:
    return view.exact & (view.grades > 0)


def sign_example(
    pool: SlabPool, real: SlabPool | None, random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    is_real = real is not None and random.random() < REAL_FRACTURE_SHARE
    view = (real if real and is_real else pool).draw(random)
    usable = view.exact & np.isfinite(view.signs[:, 0]) & [is_screened(level) for level in view.levels]
    if not (usable := usable & _real_fractures(view) if is_real else usable).any():
        return sign_example(pool, real, random)
    body = random.choice(np.flatnonzero(usable))
    outline, signs = view.outlines[body], view.signs[body]
    depth = np.linalg.norm(body_axis(outline[CORNERS]))
    corners = outline[CORNERS] + depth * random.normal(0, 0.025, 2)
    pose = patch_pose(corners, np.exp(random.normal(0, 0.04)), random.normal(0, 0.05))
    image = resample(view.pixels, pose, (PATCH, PATCH), AIR_HU)
    if random.random() < CUT_OFF_SHARE:  # the scan ends beside the body, or leaves as little as a sliver
        way = random.choice([-1, 1]) * np.array([random.normal(0, 0.1), 1])
        reach = ((outline - body_centre(outline)) @ way).max()
        beyond = (pose(pixel_grid(image.shape)) - body_centre(outline)) @ way
        image = np.where(beyond < reach * random.uniform(-0.8, 1.4), image, AIR_HU)
    return network_input(image)[..., None], signs
