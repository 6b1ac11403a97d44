"""What is wrong with a mask: labels that don't hold one whole body, numbers that don't fit, another CT."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from spinemetry.imaging.levels import HEAD_TO_FOOT, LABELS, NAMES, rank
from spinemetry.imaging.masks import UnusableMask, voxel_ml
from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.localisation.body_frame import body_frame
from spinemetry.localisation.centreline import unit
from spinemetry.localisation.outline import LOWER_ENDPLATE, UPPER_ENDPLATE
from spinemetry.localisation.spine import Spine
from spinemetry.localisation.usual_sizes import DEPTH, HEIGHT, PITCH, WIDTH, usual_sizes, wall_to_wall

TWO_BODIES = "the label covers more than one body"
PART_OF_BODY = "the label seems to cover only part of the body"
OFF_THE_BONE = "the label doesn't lie on the CT's bone"

BUILD_SPREAD, SHAPE_SPREAD, BODY_SPREAD = 0.07, 0.05, 0.08
"""Of log sizes: between people in all at once, between people in each, and between one's bodies."""
LEAST_SHIFT, PLAINLY_BETTER = 3, 5.0
"""Numbers are doubted if some this many levels away are likelier by this much, in natural logs."""
DOUBLED, LOW, HALVED, NARROW = 1.45, 0.8, 0.62, 0.65
"""Shares of the size that a body should have. No collapse makes a body taller or narrower."""
EVEN = 0.7
"""A collapse that deep leaves a quarter of the body under this share of its greatest height."""
WIDEST_GAP, WIDE_GAP, WIDER_GAP = 0.45, 0.35, 0.2
"""As shares of a body's height: no disc is wider than the widest, nor both wide and wider than the next."""
FLAT_MM = 0.6
"""A real endplate is never this flat."""
REACH_MM, STEP_MM = 70.0, 0.5
NEAR_EDGE_MM, LEAST_ML = 5.0, 3.0
"""Masks often stop a slice or two short of the scan's edge. A label with less volume is a speck."""
ON_BONE, LABEL_ON_BONE = 0.74, 0.66
"""The least chance that the CT is brighter just inside a label than just outside: overall, and for one.

Sound masks reach 0.9, and other patients' stay under 0.6.
"""
SHELL_MM = 2.0


@dataclass(frozen=True, eq=False)
class _Extent:
    """How far one label reaches, in mm, along lines through its body."""

    heights: np.ndarray
    """From front to back."""
    depth: float
    width: float
    gaps: np.ndarray
    """(2, lines): up and down to the next label, or infinity."""
    flat: tuple[bool, bool]
    """Whether the upper and the lower endplate each lie in one axial plane."""
    trimmed: bool
    """Whether the edge of the scan may have taken some of its depth or width."""

    @property
    def sizes(self) -> np.ndarray:
        """As `usual_sizes` gives them."""
        discs = [gap for gap in np.median(self.gaps, axis=1) if gap < self.depth / 2]
        pitch = np.median(self.heights) + np.mean(discs or [self.heights.max() / 5])
        return np.maximum([self.heights.max(), self.depth, self.width, pitch], STEP_MM)


def checked_mask(spine: Spine, mask: Volume, ct: Volume | None) -> Spine:
    """The spine of a mask, with the mask's faults as flaws and doubts. Another scan's mask is refused."""
    coarse = mask.thinned(SHELL_MM)
    flaws = {} if ct is None else dict.fromkeys(_labels_off_the_bone(coarse, ct), OFF_THE_BONE)
    bodies = {str(body.level): body for body in spine.bodies}
    flaws |= {level: body.flaw for level, body in bodies.items() if body.flaw}
    extents = {
        level: _extent(spine.slab.midplane.to_lps(body.outline), LABELS[level], mask)
        for level, body in bodies.items()
        if level not in ("C2", "S1")  # neither has a usual body's shape
    }
    flaws |= (faults := _faults(extents, flaws.keys()))

    sizes = {level: each.sizes for level, each in extents.items() if level not in flaws and not each.trimmed}
    misnumbered = _out_of_order(list(extents))
    if shift := 0 if misnumbered else _likelier_shift(sizes):
        first = next(iter(sizes))
        misnumbered = (
            "the mask's numbers don't fit the bodies' sizes, so the levels are estimated: "
            f"its {first} is taken for {_shifted(first, shift)}"
        )
    return replace(
        spine,
        bodies=tuple(
            replace(b, level=_shifted(level, shift), flaw=flaws.get(level)) for level, b in bodies.items()
        ),
        doubt="; ".join(filter(None, [misnumbered, _without_body(coarse, bodies.keys())])) or None,
        levels_certain=not misnumbered and not faults,
    )


def _extent(outline_lps: np.ndarray, label: int, mask: Volume) -> _Extent:
    _, up, left = body_frame(outline_lps)
    endplates = outline_lps[UPPER_ENDPLATE[1:-1]], outline_lps[LOWER_ENDPLATE[1:-1]]
    middles = np.mean(endplates, axis=0)
    steps = np.arange(-REACH_MM, REACH_MM, STEP_MM)[:, None]
    heights, gaps = [], []
    for line in mask.sample(middles[:, None] + steps * up, outside=0, order=0):
        if len(own := np.flatnonzero(line == label)):
            heights.append(STEP_MM * (own[-1] - own[0] + 1))
            beyond = line[own[-1] + 1 :], line[: own[0]][::-1]
            gaps.append([STEP_MM * (side > 0).argmax() if side.any() else np.inf for side in beyond])
    centre = middles[len(middles) // 2] + np.multiply.outer([-2, 0, 2], up)
    width = np.median((mask.sample(centre[:, None] + steps * left, outside=0, order=0) == label).sum(axis=1))
    sides = centre[1] + np.multiply.outer([-1, 1], (STEP_MM * width / 2 + NEAR_EDGE_MM) * left)
    margin = np.vstack([sides, outline_lps + NEAR_EDGE_MM * unit(outline_lps - centre[1])])
    upper_flat, lower_flat = (bool(np.ptp(side[:, 2]) < FLAT_MM) for side in endplates)
    return _Extent(
        np.array(heights or [0.0]),
        wall_to_wall(outline_lps),
        STEP_MM * float(width),
        np.transpose(gaps or [[np.inf, np.inf]]),
        (upper_flat, lower_flat),
        not mask.contains(margin).all(),
    )


def _faults(by_level: Mapping[str, _Extent], flawed: Collection[str]) -> dict[str, str]:
    """Which labels hold more or less than one body. One that is cut off can only hold more."""
    extents, ranks = by_level.values(), np.array([rank(level) for level in by_level])
    if not (whole := np.array([level not in flawed for level in by_level])).any():
        return {}
    sizes = np.array([extent.sizes for extent in extents])
    expected = usual_sizes(ranks) * np.median((sizes / usual_sizes(ranks))[whole])
    doubled = np.array([np.median(extent.heights) for extent in extents]) > DOUBLED * expected[:, HEIGHT]
    low = whole & (sizes[:, HEIGHT] < LOW * expected[:, HEIGHT])
    narrow = whole & (sizes < NARROW * expected)[:, [DEPTH, WIDTH]].any(axis=1)
    odd = np.pad(doubled | low, 1)
    faults = {}
    for i, (level, extent) in enumerate(by_level.items()):
        shares_a_body = ((np.median(extent.gaps, axis=1) <= STEP_MM) & odd[[i, i + 2]]).any()
        sliced = low[i] and (shares_a_body or _is_sliced(extent, expected[i, HEIGHT]))
        if doubled[i]:
            faults[level] = TWO_BODIES
        elif sliced or (narrow[i] and not extent.trimmed):
            faults[level] = PART_OF_BODY
    return faults


def _is_sliced(extent: _Extent, height: float) -> bool:
    """Whether a low body has lost part of its label, and not of its bone.

    The neighbours close in on a collapse, but a label that stops short leaves a gap on one side. Where there
    is no neighbour, it shows by ending in a plane, or by being evenly halved.
    """
    gaps = extent.gaps.min(axis=1) / height
    tallest = extent.heights.max()
    halved = tallest < HALVED * height and np.quantile(extent.heights, 0.25) > EVEN * tallest
    return any(
        (flat or halved) if gap == np.inf else gap > min(WIDEST_GAP, max(WIDE_GAP, other + WIDER_GAP))
        for gap, other, flat in zip(gaps, gaps[::-1], extent.flat, strict=True)
    )


def _out_of_order(levels: Sequence[str]) -> str | None:
    """One level may be skipped, as T12 is in a spine with eleven ribs."""
    for upper, lower in pairwise(levels):
        if HEAD_TO_FOOT.index(lower) < HEAD_TO_FOOT.index(upper) or rank(lower) - rank(upper) > 2:
            return f"the mask's labels are out of order or missing: {lower} follows {upper}"
    return None


def _likelier_shift(by_level: Mapping[str, np.ndarray]) -> int:
    """How many levels further down the bodies' sizes fit plainly better than at their own, or else 0."""
    if len(by_level) < 2:
        return 0
    sizes, ranks = np.array(list(by_level.values())), np.array([rank(level) for level in by_level])
    shifts = range(rank("C3") - ranks.min(), rank("S1") - ranks.max() + 1)
    misfits = {shift: _misfit(sizes, ranks + shift) for shift in shifts}
    best = min(misfits, key=misfits.__getitem__)
    return best if abs(best) >= LEAST_SHIFT and misfits[0] - misfits[best] >= PLAINLY_BETTER else 0


def _shifted(level: str, shift: int) -> str:
    return level if level == "S1" or not shift else NAMES[int(np.clip(rank(level) + shift, 1, LABELS["S1"]))]


def _misfit(sizes: np.ndarray, ranks: np.ndarray) -> float:
    """The negative log likelihood of the sizes at these levels. A broken body counts as an outlier."""
    residuals = np.log(sizes / usual_sizes(ranks))
    person = np.median(residuals, axis=0)
    person[[HEIGHT, PITCH]] = np.quantile(residuals[:, [HEIGHT, PITCH]], 0.75, axis=0)  # above the collapsed
    covariance = BUILD_SPREAD**2 + np.eye(len(person)) * (SHAPE_SPREAD**2 + BODY_SPREAD**2 / len(ranks))
    bodies = np.minimum(((residuals - person) / BODY_SPREAD) ** 2, 2.5**2)
    return float(person @ np.linalg.solve(covariance, person) + bodies.sum()) / 2


def _without_body(mask: Volume, traced: Collection[str]) -> str | None:
    """A doubt about labels that gave no body, unless they are specks, or come last where the scan ends."""
    lost = []
    places = [HEAD_TO_FOOT.index(level) for level in traced]
    margins = 2 * NEAR_EDGE_MM * np.vstack([np.eye(3), -np.eye(3)])
    for label, box in enumerate(ndimage.find_objects(mask.voxels), start=1):
        if box and (level := NAMES.get(label, "S1"))[0] in "TL" and level not in traced:
            cloud = mask.positions(np.argwhere(mask.voxels[box] == label) + [side.start for side in box])
            inner = min(places) < HEAD_TO_FOOT.index(level) < max(places)
            if len(cloud) * voxel_ml(mask) > LEAST_ML and (
                inner or mask.contains(cloud[:, None] + margins).all()
            ):
                lost.append(level)
    return f"{', '.join(lost)}: the label holds no whole body" if lost else None


def _labels_off_the_bone(mask: Volume, ct: Volume) -> set[str]:
    """The levels whose surface the CT doesn't show. If that holds overall, the mask is refused."""
    chances = {}
    for label, box in enumerate(ndimage.find_objects(mask.voxels), start=1):
        if box and label in NAMES and (chance := _brighter_inside(mask, label, box, ct)) is not None:
            chances[NAMES[label]] = chance
    if not chances:
        raise UnusableMask(
            "the segmentation lies outside the CT, so it is another scan's or has lost its position"
        )
    if np.median(list(chances.values())) < ON_BONE:
        raise UnusableMask(
            "the segmentation doesn't lie on the CT's bone, so it is another scan's, shifted or mirrored"
        )
    return {level for level, chance in chances.items() if chance < LABEL_ON_BONE}


def _brighter_inside(mask: Volume, label: int, box: tuple[slice, ...], ct: Volume) -> float | None:
    """The chance that a voxel just inside a label is brighter than one a little outside. None off the CT."""
    box = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in box)
    own, free = mask.voxels[box] == label, mask.voxels[box] == 0
    near = ndimage.binary_dilation(own)
    shells = own & ~ndimage.binary_erosion(own, border_value=1), ndimage.binary_dilation(near) & ~near & free
    values = []
    for shell in shells:
        indices = np.argwhere(shell) + [side.start for side in box]
        hu = ct.sample(mask.positions(indices[:: len(indices) // 1000 + 1]))
        values.append(np.sort(hu[hu > AIR_HU]))
    inside, outside = values
    if min(len(inside), len(outside)) < 100:
        return None
    return float(np.searchsorted(outside, inside).mean() / len(outside))
