"""From a graded body to its finding: the probability of a fracture, and how far its loss can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from spinemetry.fractures.grading import MILD, MODERATE, graded
from spinemetry.fractures.heights import relative_sags
from spinemetry.fractures.norms import Norms
from spinemetry.fractures.result import Finding, Vertebra
from spinemetry.fractures.sign_names import TOO_COARSE, named_signs, signs_in_picture
from spinemetry.fractures.signs import SIGNS
from spinemetry.landmarks.storage import Arrays
from spinemetry.localisation.spine import CUT_OFF

LIKELY, POSSIBLE = 0.5, 0.17
"""The least probabilities for `fracture` and `uncertain`. One normal body in twenty passes the second."""
USUAL_HOLLOWNESS, PLAIN_HOLLOWNESS = 0.1, 0.16
"""The sum of a body's two sags, as a share of its height. Beyond the second, it says no more of the bone."""
PLAIN_LOSS = 0.35
LEAST_MARGIN = 0.015
BROKEN_AT_EDGE, BROKEN_AT_EDGE_OF_MASK = 0.2, 1.2
"""The log odds from which a cut-off body's picture alone sends a scan to review.

A mask outlines only the part that it holds, so the networks see that body off centre, and read it higher.
"""


@dataclass(frozen=True, eq=False)
class Judge:
    by_shape: np.ndarray
    """The weights of a logistic model on 1 and the height loss, for a body without a picture."""
    by_picture: np.ndarray
    """The same on `shape_terms` and `picture_terms`."""
    margins: np.ndarray
    """(2, terms): from `doubt_terms` to the 5th and 95th percentile of what thin slices add to a loss."""

    def to_arrays(self) -> Arrays:
        return vars(self)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Judge":
        return cls(**arrays)


def shape_terms(vertebrae: Sequence[Vertebra]) -> np.ndarray:
    """For each of a spine's graded bodies: 1, its loss, and the mean hollowness of the others.

    Endplates sag throughout a weak spine, and stay flat in a stiff one. The mean starts from a usual body, so
    that a short spine says little.
    """
    sags = [relative_sags(v.outline_lps, v.unbroken_height_mm).max(axis=1).sum() for v in vertebrae]
    hollowness = np.minimum(sags, PLAIN_HOLLOWNESS)
    others = (hollowness.sum() - hollowness + USUAL_HOLLOWNESS) / len(vertebrae)
    return np.stack([np.ones_like(others), [v.height_loss for v in vertebrae], others], axis=-1)


def picture_terms(sign_odds: Sequence[float]) -> list[float]:
    """The log odds that the body looks broken, and that bone bridges it to a neighbour."""
    return [sign_odds[SIGNS.index(sign)] for sign in ("fracture", "bridge")]


def doubt_terms(vertebra: Vertebra) -> list[float]:
    """1, slice thickness over body height, the scatter of the outline's votes, and thickness times loss.

    The last says that a great loss, seen in thick slices, is partly their blur.
    """
    thickness = (vertebra.slice_mm or 0) / vertebra.unbroken_height_mm
    scatter = -np.log(max(vertebra.fit_quality, 0.1))
    return [1, thickness, scatter, thickness * min(vertebra.height_loss or 0, PLAIN_LOSS)]


def judged(vertebrae: Sequence[Vertebra], judge: Judge) -> tuple[Vertebra, ...]:
    """One spine's vertebrae, each graded one with its probability, range, finding and signs."""
    result = list(vertebrae)
    if not (
        measured := [i for i, vertebra in enumerate(vertebrae) if vertebra.heights_mm and not vertebra.reason]
    ):
        return tuple(result)
    for i, terms in zip(measured, shape_terms([vertebrae[i] for i in measured]), strict=True):
        vertebra = vertebrae[i]
        score = _probability(terms, vertebra.sign_odds, judge)
        vertebra = replace(vertebra, score=score, height_loss_range=_range_of(vertebra, judge))
        finding = finding_for(vertebra)
        by_range = finding != finding_for(replace(vertebra, height_loss_range=None))
        signs = () if finding == "normal" else named_signs(vertebrae, i, broken=score >= POSSIBLE)
        result[i] = replace(vertebra, finding=finding, signs=(*signs, *[TOO_COARSE] * by_range))
    return tuple(result)


def finding_for(vertebra: Vertebra) -> Finding:
    """An alert needs a range that is at least mild throughout, and a clearance one short of moderate."""
    loss, score = vertebra.height_loss or 0, vertebra.score or 0
    if vertebra.sign_odds is None and loss < MILD:  # without a picture, only Genant's threshold can speak
        score = 0
    low, high = vertebra.height_loss_range or (loss, loss)
    if score >= LIKELY:
        return "uncertain" if loss > MODERATE and low < MILD else "fracture"
    if score >= POSSIBLE or loss <= MODERATE < high:
        return "uncertain"
    return "deformity" if loss >= MILD else "normal"


def with_signs_at_edge(
    vertebrae: Sequence[Vertebra], only_clipped: Sequence[bool], norms: Norms
) -> tuple[Vertebra, ...]:
    """A cut-off body gets no grade. But it gets signs if what shows of it looks broken, or measures so."""
    as_whole = vertebrae
    if any(only_clipped):
        as_whole = graded(
            [replace(v, reason=None) if c else v for v, c in zip(vertebrae, only_clipped, strict=True)], norms
        )

    def is_suspect(vertebra: Vertebra, whole: Vertebra) -> bool:
        odds = vertebra.sign_odds[SIGNS.index("fracture")] if vertebra.sign_odds else -np.inf
        least = BROKEN_AT_EDGE_OF_MASK if vertebra.fit_quality == 1 else BROKEN_AT_EDGE
        return vertebra.reason == CUT_OFF and (odds > least or (whole.grade or 0) >= 2)

    return tuple(
        replace(v, signs=signs_in_picture(v)) if is_suspect(v, whole) else v
        for v, whole in zip(vertebrae, as_whole, strict=True)
    )


def _probability(terms: np.ndarray, sign_odds: Sequence[float] | None, judge: Judge) -> float:
    """Without a picture, hollowness is left out too, since masks trace endplates more deeply."""
    if sign_odds is None:
        return float(special.expit(judge.by_shape @ terms[:2]))
    return float(special.expit(judge.by_picture @ [*terms, *picture_terms(sign_odds)]))


def _range_of(vertebra: Vertebra, judge: Judge) -> tuple[float, float] | None:
    if vertebra.slice_mm is None or vertebra.height_loss is None:
        return None
    below, above = (judge.margins @ doubt_terms(vertebra)).tolist()
    loss = vertebra.height_loss
    return max(loss + min(below, -LEAST_MARGIN), 0.0), min(loss + max(above, LEAST_MARGIN), 1.0)
