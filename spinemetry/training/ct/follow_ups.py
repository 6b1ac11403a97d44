"""Simulated later scans of a real spine: thicker, noisier, cropped or turned, and with one body lowered.

They are made from the annotation, so every model is tried on the same ones.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from spinemetry.imaging.volume import Volume
from spinemetry.landmarks.pose import pixel_grid
from spinemetry.localisation.annotations import Annotation
from spinemetry.localisation.centreline import UP
from spinemetry.localisation.outline import body_centre
from spinemetry.training.ct import copies
from spinemetry.training.ct.collapse import SHAPES

THICK_MM, TURNED_MM = 5.0, 3.0
NOISE_HU, TURN_DEG = 40.0, 5.0
LOSSES = 0.15, 0.20
KEPT_BODIES = 5
KEPT_ALONG_MM = 85.0
"""A spine with a lowered body is cut down to this either side of it, since warping all of it is slow."""


@dataclass(frozen=True, eq=False)
class FollowUp:
    kind: str
    ct: Volume
    lowered_lps: np.ndarray | None = None
    """In the first scan, the centre of the body that has lost height."""
    turn: np.ndarray = field(default_factory=lambda: np.eye(3))
    pivot: np.ndarray = field(default_factory=lambda: np.zeros(3))

    def in_first_scan(self, points: np.ndarray) -> np.ndarray:
        """But for the few mm by which a spine settles on a lowered body."""
        return (points - self.pivot) @ self.turn + self.pivot


def follow_ups(
    ct: Volume, truth: Annotation, grades: Mapping[str, int], random: np.random.Generator
) -> Iterator[FollowUp]:
    same, heights = FollowUp("", copies.about_the_spine(ct, truth)), body_centre(truth.outlines_lps)[:, 2]
    yield replace(same, kind="5 mm", ct=copies.thickened(same.ct, THICK_MM, random))
    yield replace(_turned(same, random), kind="3 mm, turned")
    yield replace(_noisy(same, random), kind="noisy")
    if len(heights) > KEPT_BODIES:
        top = random.integers(len(heights) - KEPT_BODIES + 1)
        ends = heights[[top, top + KEPT_BODIES - 1]] + random.uniform(0, 20, 2) * [1, -1]
        yield replace(same, kind="cropped", ct=_between(same.ct, *ends))
    if sound := [
        i
        for i, (level, flaw, outline) in enumerate(
            zip(truth.levels, truth.flaws, truth.outlines_lps, strict=True)
        )
        if level[0] in "TL" and not flaw and not grades.get(level) and ct.contains(outline).all()
    ]:
        one, other = (_lowered(same.ct, truth, int(random.choice(sound)), random) for _ in range(2))
        yield replace(one, kind="lowered")
        yield replace(_noisy(_turned(other, random), random), kind="lowered, 3 mm, turned, noisy")
        yield replace(one, kind="lowered, 5 mm", ct=copies.thickened(one.ct, THICK_MM, random))


def _between(ct: Volume, top: float, bottom: float) -> Volume:
    kept = (ct.origins[:, 2] <= top) & (ct.origins[:, 2] >= bottom)
    return replace(ct, voxels=ct.voxels[kept], origins=ct.origins[kept])


def _noisy(scan: FollowUp, random: np.random.Generator) -> FollowUp:
    noise = NOISE_HU * random.standard_normal(scan.ct.voxels.shape, np.float32)
    return replace(scan, ct=replace(scan.ct, voxels=scan.ct.voxels + noise))


def _turned(scan: FollowUp, random: np.random.Generator) -> FollowUp:
    """Axial slices, at any offset, of a patient who lies turned about each axis."""
    ct, (low, high) = scan.ct, scan.ct.bounds()
    turn = Rotation.from_euler("xyz", TURN_DEG * random.choice([-1, 1], 3), degrees=True).as_matrix()
    turned = replace(scan, turn=turn, pivot=(low + high) / 2)
    heights = np.arange(low[2] + TURNED_MM * random.uniform(0.5, 1.5), high[2] - TURNED_MM / 2, TURNED_MM)
    first = ct.origins[0] * [1, 1, 0]
    plane = first + pixel_grid(ct.voxels.shape[1:]) @ np.stack([ct.column_step, ct.row_step])
    layers = max(round(TURNED_MM / ct.slice_step_mm), 1)
    within = ((np.arange(layers) + 0.5) / layers - 0.5) * TURNED_MM
    frames = [
        np.mean([ct.sample(turned.in_first_scan(plane + z * UP)) for z in height + within], axis=0)
        for height in heights
    ]
    return replace(turned, ct=replace(ct, voxels=np.array(frames), origins=first + heights[:, None] * UP))


def _lowered(ct: Volume, truth: Annotation, index: int, random: np.random.Generator) -> FollowUp:
    centre = body_centre(truth.outlines_lps[index])
    ct = _between(ct, centre[2] + KEPT_ALONG_MM, centre[2] - KEPT_ALONG_MM)
    shape, loss = SHAPES[random.integers(len(SHAPES))], random.uniform(*LOSSES)
    return FollowUp("", copies.with_fracture(ct, truth, index, shape, loss, random)[0], centre)
