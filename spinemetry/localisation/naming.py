"""Name the levels, from the ribs, pelvis and organs that a network sees, and from size and curvature."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
from scipy import special

from spinemetry.errors import InputError
from spinemetry.imaging.levels import rank
from spinemetry.imaging.volume import Volume
from spinemetry.landmarks.network import Network
from spinemetry.localisation.outline import CORNERS, body_axis, body_centre
from spinemetry.localisation.slab import Midplane, network_input
from spinemetry.localisation.spacing import Spacing, surprise
from spinemetry.localisation.spine import Spine
from spinemetry.localisation.track import unit

REGIONS = "CTLS"
ROWS_PER_BODY, MARGIN_BODIES = 8, 2
SIDEWAYS_MM = np.arange(-32, 33) * 3.0
RIB_DEPTHS_MM, ORGAN_DEPTHS_MM = np.arange(-4, 56, 2.5), np.arange(-45, -14, 10.0)
LEVEL_ZERO, LEVEL_UNIT = 16.0, 5.0
"""For each body the network gives the log odds of each region, and its label less the zero, in units."""
LEVEL_SPREAD = 0.8
THORACIC_COUNTS = {11: 0.02, 12: 0.97, 13: 0.01}
LUMBAR_COUNTS = {4: 0.02, 5: 0.94, 6: 0.04}
REGION_DOUBT = 0.004
"""No single body's region is believed more firmly than this allows."""
CERTAIN, PLAIN_REGION = 0.97, 0.7


@dataclass(frozen=True, eq=False)
class Evidence:
    centres_lps: np.ndarray
    regions: np.ndarray
    """(bodies, 4): the probability of each of REGIONS."""
    labels: np.ndarray
    """Each body's label as guessed from its surroundings, unrounded."""


def naming_picture(volume: Volume, midplane: Midplane, outlines: np.ndarray) -> np.ndarray:
    """The straightened spine in HU, with as many rows for each body. Its channels: the ribs and pelvis as a
    coronal MIP, the organs in front, and the midplane."""
    centres, axes = body_centre(outlines), np.array([body_axis(outline[CORNERS]) for outline in outlines])
    downward = axes[:, ::-1] * [-1, 1] * MARGIN_BODIES
    places = np.r_[-MARGIN_BODIES, np.arange(len(centres)), len(centres) - 1 + MARGIN_BODIES]
    rows = np.arange(places[0], places[-1], 1 / ROWS_PER_BODY)
    known = np.c_[
        np.r_[centres[:1] - downward[:1], centres, centres[-1:] + downward[-1:]],
        np.r_[axes[:1], axes, axes[-1:]],
    ]
    centre, axis = np.split(
        np.stack([np.interp(rows, places, column) for column in known.T], axis=-1), 2, axis=1
    )

    origin = midplane.to_lps(centre)
    backward, across = midplane.to_lps(centre + unit(axis)) - origin, midplane.to_lps(centre, 1.0) - origin
    coronal = origin[:, None] + SIDEWAYS_MM[:, None] * across[:, None]
    nudge = 0.75 * (across + np.cross(backward, across))[:, None]
    behind, in_front = (
        depths[:, None, None, None] * backward[:, None] for depths in (RIB_DEPTHS_MM, ORGAN_DEPTHS_MM)
    )
    ribs = (volume.sample(coronal + behind + nudge) + volume.sample(coronal + behind - nudge)) / 2
    ribs = (ribs[1:] + ribs[:-1]) / 2  # a MIP of unsmoothed noise would drown a thin last rib
    sagittal = origin[:, None] + SIDEWAYS_MM[:, None] / 2 * backward[:, None]
    midline = volume.sample(sagittal + np.linspace(-4, 4, 5)[:, None, None, None] * across[:, None])
    return np.stack(
        [ribs.max(axis=0), volume.sample(coronal + in_front).mean(axis=0), midline.mean(axis=0)], axis=-1
    )


def read_evidence(volume: Volume, midplane: Midplane, outlines: np.ndarray, network: Network) -> Evidence:
    picture = network_input(naming_picture(volume, midplane, outlines))
    mirrored = np.dstack([picture[:, ::-1, :2], picture[..., 2]])
    outputs = network(np.stack([picture, mirrored])).mean(axis=0)
    outputs = outputs[MARGIN_BODIES : MARGIN_BODIES + len(outlines), outputs.shape[1] // 2]
    regions, labels = special.softmax(outputs[:, :-1], axis=1), LEVEL_ZERO + LEVEL_UNIT * outputs[:, -1]
    return Evidence(midplane.to_lps(body_centre(outlines)), regions, labels)


def named(spine: Spine, volume: Volume, network: Network, spacing: Spacing) -> Spine:
    outlines = np.array([body.outline for body in spine.bodies])
    return _with_names(
        spine, *name_levels(read_evidence(volume, spine.slab.midplane, outlines, network), spacing)
    )


def renamed(spine: Spine, index: int, level: str) -> Spine:
    """Name one screened body, counted from the top. The rest follow as in the commonest spine."""
    screened = [i for i, body in enumerate(spine.bodies) if body.is_screened]
    if not 0 <= index < len(screened):
        raise InputError(f"there is no vertebra {index + 1} to name: {len(screened)} were found")
    options = [option for option in _namings(len(spine.bodies)) if option[0][screened[index]] == level]
    if not options:
        raise InputError(f"vertebra {index + 1} of {len(screened)} can't be {level}")
    names, _ = max(options, key=lambda option: option[1])
    return _with_names(spine, names, certain=True)


def _with_names(spine: Spine, names: Sequence[str], certain: bool) -> Spine:
    bodies = tuple(replace(body, level=name) for body, name in zip(spine.bodies, names, strict=True))
    return replace(spine, bodies=bodies, levels_certain=certain)


def name_levels(evidence: Evidence, spacing: Spacing) -> tuple[tuple[str, ...], bool]:
    """The likeliest names, and whether they are certain.

    A spine may have a rib or a lumbar body more or fewer, so one boundary between regions settles nothing:
    names are certain only when two boundaries are in view and agree.
    """
    priors: dict[tuple[str, ...], float] = defaultdict(float)
    for names, prior in _namings(len(evidence.labels)):
        priors[names] += prior
    chances = special.softmax(
        [np.log(p) + _log_likelihood(names, evidence, spacing) for names, p in priors.items()]
    )
    names = list(priors)[chances.argmax()]
    anchored = len({name[0] for name in names}) > 2 and _is_usual(names)
    plain = _region_chances(names, evidence).min() > PLAIN_REGION
    return names, bool(anchored and plain and chances.max() > CERTAIN)


def _namings(count: int) -> Iterator[tuple[tuple[str, ...], float]]:
    """Every run of names of this length, in every kind of spine, with that kind's frequency."""
    for thoracic, lumbar in product(THORACIC_COUNTS, LUMBAR_COUNTS):
        spine = [
            f"{region}{i + 1}" for region, n in (("C", 7), ("T", thoracic), ("L", lumbar)) for i in range(n)
        ]
        spine = ["C1"] * count + spine[1:] + ["S1"] * count
        for first in range(len(spine) - count + 1):
            yield tuple(spine[first : first + count]), THORACIC_COUNTS[thoracic] * LUMBAR_COUNTS[lumbar]


def _is_usual(names: Sequence[str]) -> bool:
    joins = {(upper, lower) for upper, lower in pairwise(names) if upper[0] != lower[0]}
    return joins <= {("C7", "T1"), ("T12", "L1"), ("L5", "S1")}


def _log_likelihood(names: Sequence[str], evidence: Evidence, spacing: Spacing) -> float:
    labels = np.array([rank(name) for name in names])
    shift = np.median(
        evidence.labels - labels
    )  # the guesses along one spine err together, so they count once
    misfit = surprise(shift, LEVEL_SPREAD) + spacing.misfit(labels, evidence.centres_lps)
    return float(np.log(_region_chances(names, evidence) + REGION_DOUBT).sum() - misfit)


def _region_chances(names: Sequence[str], evidence: Evidence) -> np.ndarray:
    return evidence.regions[np.arange(len(names)), [REGIONS.index(name[0]) for name in names]]
