"""Name the levels, from the ribs, pelvis and organs that a network sees, and from size and curvature."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special

from spinemetry.cores import in_threads
from spinemetry.errors import InputError
from spinemetry.imaging.levels import rank
from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.landmarks.network import Network
from spinemetry.localisation.centreline import unit
from spinemetry.localisation.outline import CORNERS, LOWER_BACK, UPPER_BACK, body_axis, body_centre
from spinemetry.localisation.slab import PIXEL_MM, Midplane, network_input
from spinemetry.localisation.spacing import Spacing, surprise
from spinemetry.localisation.spine import Spine

REGIONS = "CTLS"
SIDEWAYS_MM, BACKWARD_MM = np.arange(-32, 33) * 2.25, np.arange(-24, 25) * 2.25
LAYERS = np.linspace(-0.2, 0.4, 10)
"""Heights above the body's middle, as shares of its depth."""
ANSWER_CELL = (3, 4)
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


def naming_pictures(volume: Volume, midplane: Midplane, outlines: np.ndarray) -> np.ndarray:
    """Each vertebra seen along the spine, in HU: a MIP through its pedicles, where ribs and pelvis join."""
    axes = np.array([body_axis(outline[CORNERS]) for outline in outlines])
    axes = ndimage.gaussian_filter1d(axes, 1.0, axis=0, mode="nearest")  # a wedged body's own axis misleads
    back_walls = outlines[:, [UPPER_BACK, LOWER_BACK]].mean(axis=1)

    def picture(body: int) -> np.ndarray:
        wall, axis = back_walls[body], axes[body]
        origin = midplane.to_lps(wall)
        backward, across = midplane.to_lps(wall + unit(axis)) - origin, midplane.to_lps(wall, 1.0) - origin
        plane = origin + SIDEWAYS_MM[:, None] * across + BACKWARD_MM[:, None, None] * backward
        upward = np.cross(across, backward) * np.linalg.norm(axis) * PIXEL_MM
        layers = volume.sample(plane + LAYERS[:, None, None, None] * upward)
        return ndimage.uniform_filter1d(layers, 3, axis=0).max(axis=0)  # noise would drown a thin rib

    return np.array(list(in_threads(picture, range(len(outlines)))))


def read_evidence(volume: Volume, midplane: Midplane, outlines: np.ndarray, network: Network) -> Evidence:
    """The network sees each body between its neighbours, as it is and mirrored."""
    pictures = np.pad(
        naming_pictures(volume, midplane, outlines), ((1, 1), (0, 0), (0, 0)), constant_values=AIR_HU
    )
    triples = network_input(sliding_window_view(pictures, 3, axis=0))
    outputs = (network(triples) + network(triples[:, :, ::-1]))[:, *ANSWER_CELL] / 2
    regions, labels = special.softmax(outputs[:, :-1], axis=1), LEVEL_ZERO + LEVEL_UNIT * outputs[:, -1]
    return Evidence(midplane.to_lps(body_centre(outlines)), regions, labels)


def named(spine: Spine, volume: Volume, network: Network, spacing: Spacing) -> Spine:
    outlines = np.array([body.outline for body in spine.bodies])
    return with_names(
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
    return with_names(spine, names, certain=True)


def with_names(spine: Spine, names: Sequence[str], certain: bool) -> Spine:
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
