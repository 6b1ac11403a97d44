"""Simulated later scans of a real spine: thicker, noisier, cropped or turned, and with one body lowered."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from spinemetry.fractures.result import Screening
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.centreline import UP
from spinemetry.localisation.outline import body_centre
from spinemetry.training.ct.collapse import SHAPES, Collapse

AROUND_MM, PIXEL_MM = 85.0, 1.0
NOISE_HU, TURN_DEG = 40.0, 5.0
LOSSES = 0.15, 0.20
KEPT_ALONG_MM = 85.0
"""A spine with a lowered body is cut down to this either side of it, since warping all of it is slow."""


@dataclass(frozen=True, eq=False)
class FollowUp:
    kind: str
    ct: Volume
    centres_lps: np.ndarray
    """Where each vertebra of the first scan now lies."""
    lowered: int | None = None
    """The vertebra of the first scan that has lost height."""


def follow_ups(ct: Volume, first: Screening, random: np.random.Generator) -> Iterator[FollowUp]:
    centres = np.array([vertebra.centre_lps for vertebra in first.vertebrae])
    same = FollowUp("", _around(ct, centres), centres)
    yield replace(_resliced(same, 5.0, 0.0, random), kind="5 mm")
    yield replace(_resliced(same, 3.0, TURN_DEG, random), kind="3 mm, turned")
    yield replace(_noisy(same, random), kind="noisy")
    if len(centres) > 5:
        top = random.integers(len(centres) - 4)
        heights = centres[[top, top + 4], 2] + random.uniform(0, 20, 2) * [1, -1]
        yield replace(same, kind="cropped", ct=_between(same.ct, *heights))
    if sound := [i for i, vertebra in enumerate(first.vertebrae) if vertebra.finding == "normal"]:
        one, other = (_lowered(same, first, int(random.choice(sound)), random) for _ in range(2))
        yield replace(one, kind="lowered")
        yield replace(
            _noisy(_resliced(other, 3.0, TURN_DEG, random), random), kind="lowered, 3 mm, turned, noisy"
        )
        yield replace(_resliced(one, 5.0, 0.0, random), kind="lowered, 5 mm")


def _around(ct: Volume, centres: np.ndarray) -> Volume:
    """The voxels about the spine."""
    reach = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-9, 9)]) * AROUND_MM
    places = ct.indices(centres.mean(axis=0) + reach)
    frames, rows, columns = (slice(max(int(axis.min()), 0), int(axis.max()) + 1) for axis in places)
    origins = ct.origins[frames] + rows.start * ct.row_step + columns.start * ct.column_step
    return replace(ct, voxels=np.ascontiguousarray(ct.voxels[frames, rows, columns]), origins=origins)


def _between(ct: Volume, top: float, bottom: float) -> Volume:
    """The axial frames between two heights. Other stacks are kept whole."""
    if np.ptp(ct.origins[:, 2]) < np.ptp(ct.origins[:, :2], axis=0).max():
        return ct
    kept = (ct.origins[:, 2] <= top) & (ct.origins[:, 2] >= bottom)
    return replace(ct, voxels=ct.voxels[kept], origins=ct.origins[kept])


def _noisy(scan: FollowUp, random: np.random.Generator) -> FollowUp:
    noise = NOISE_HU * random.standard_normal(scan.ct.voxels.shape, np.float32)
    return replace(scan, ct=replace(scan.ct, voxels=(scan.ct.voxels + noise).round().astype(np.int16)))


def _resliced(scan: FollowUp, thickness_mm: float, turn_deg: float, random: np.random.Generator) -> FollowUp:
    """Axial slices of this thickness, at any offset, of a patient who lies turned about each axis."""
    turn = Rotation.from_euler("xyz", turn_deg * random.choice([-1, 1], 3), degrees=True).as_matrix()
    low, high = scan.ct.bounds()
    middle = (low + high) / 2
    x, y = (np.arange(low[axis], high[axis], PIXEL_MM) for axis in (0, 1))
    heights = np.arange(
        low[2] + thickness_mm * random.uniform(0.5, 1.5), high[2] - thickness_mm / 2, thickness_mm
    )
    plane = np.stack(np.broadcast_arrays(x, y[:, None], 0.0), axis=-1)
    layers = max(round(thickness_mm / scan.ct.slice_step_mm), 1)
    within = ((np.arange(layers) + 0.5) / layers - 0.5) * thickness_mm
    frames = [
        np.mean([scan.ct.sample((plane + z * UP - middle) @ turn + middle) for z in height + within], axis=0)
        for height in heights
    ]
    ct = Volume(
        np.round(frames).astype(np.int16),
        np.stack(np.broadcast_arrays(x[0], y[0], heights), axis=-1),
        np.array([0, PIXEL_MM, 0]),
        np.array([PIXEL_MM, 0, 0]),
        replace(scan.ct.info, slice_thickness_mm=None),
    )
    return replace(scan, ct=ct, centres_lps=(scan.centres_lps - middle) @ turn.T + middle)


def _lowered(scan: FollowUp, first: Screening, index: int, random: np.random.Generator) -> FollowUp:
    assert first.spine
    midplane, height = first.spine.slab.midplane, scan.centres_lps[index, 2]
    outlines = np.array([body.outline for body in first.spine.bodies])
    collapse = Collapse.draw(outlines[index], SHAPES[random.integers(3)], random.uniform(*LOSSES), random)
    ct = collapse.on_volume(_between(scan.ct, height + KEPT_ALONG_MM, height - KEPT_ALONG_MM), midplane)
    return FollowUp("", ct, midplane.to_lps(body_centre(collapse.moved(outlines))), index)
