"""Sensitivity, specificity and agreement, each with its 95% interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np

from spinemetry.endplates.angles import SCOLIOSIS_DEG
from spinemetry.intervals import (
    Estimate,
    area_under_roc,
    bootstrap,
    clustered_proportion,
    intraclass_correlation,
    weighted_kappa,
)
from spinemetry.validation.pairs import Pair, Pairs
from spinemetry.validation.reference import UNGRADED

ANGLE_NAMES = {
    "cobb": "Largest Cobb angle",
    "kyphosis": "Kyphosis",
    "lordosis": "Lordosis",
    "sacral_slope": "Sacral slope",
}
CLOSE_DEG, FAR_DEG = 5, 10
"""Two readers differ by up to the first. An error beyond the second may change the treatment."""
Test = Callable[[Pair], object]


@dataclass(frozen=True)
class Figure:
    key: str
    """Its name in `validation.json`."""
    name: str
    estimate: Estimate
    total: int
    hits: int | None = None
    """Set for a share."""
    unit: str = ""

    @property
    def value(self) -> str:
        return self._written(self.estimate.value)

    @property
    def interval(self) -> str:
        low, high = self.estimate.low, self.estimate.high
        return "" if isnan(low) else f"{self._written(low)} to {self._written(high)}"

    @property
    def count(self) -> str:
        return str(self.total) if self.hits is None else f"{self.hits} of {self.total}"

    def _written(self, value: float) -> str:
        if self.hits is not None:
            return f"{value:.1%}"
        return f"{value:.1f}{self.unit}" if self.unit else f"{value:.2f}"


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    pairs: Sequence[Pair]
    figures: Sequence[Figure]
    """Those that these pairs can give."""


def sections_of(pairs: Pairs) -> list[Section]:
    sections = [
        ("scans", "Scans", pairs.scans, _of_scans),
        ("vertebrae", "Vertebrae", pairs.vertebrae, _of_vertebrae),
        *(
            (a, title, [p for p in pairs.angles if p.subject == a], _of_angles)
            for a, title in ANGLE_NAMES.items()
        ),
    ]
    return [
        Section(key, title, own, [figure for figure in figures_of(own) if not isnan(figure.estimate.value)])
        for key, title, own, figures_of in sections
        if own
    ]


def truths_and_scores(pairs: Sequence[Pair]) -> tuple[np.ndarray, np.ndarray]:
    """Which are fractured, and their scores. One that wasn't assessed scores below all others."""
    return np.array([p.reference != 0 for p in pairs]), np.array(
        [-1 if p.score is None else p.score for p in pairs]
    )


def _share(key: str, name: str, pairs: Sequence[Pair], test: Test) -> Figure:
    hits = [bool(test(pair)) for pair in pairs]
    return Figure(
        key, name, clustered_proportion(hits, [pair.patient for pair in pairs]), len(hits), sum(hits)
    )


def _between(
    key: str, name: str, pairs: Sequence[Pair], statistic: Callable[..., float], unit: str = ""
) -> Figure:
    """A statistic of the measured values and the reference's."""
    ours, theirs = np.array([pair.measured for pair in pairs]), np.array([pair.reference for pair in pairs])
    estimate = bootstrap(lambda rows: float(statistic(ours[rows], theirs[rows])), [p.patient for p in pairs])
    return Figure(key, name, estimate, len(pairs), unit=unit)


def _assessed(pairs: Sequence[Pair]) -> list[Pair]:
    return [pair for pair in pairs if pair.measured is not None]


def _of_grades(pairs: Sequence[Pair]) -> list[Figure]:
    graded = [pair for pair in _assessed(pairs) if pair.reference != UNGRADED]
    if any(pair.reference == UNGRADED for pair in pairs) and not any(pair.reference for pair in graded):
        graded = []  # a table of yes and no has no grades to agree with
    positive, scores = truths_and_scores(pairs)
    area = bootstrap(lambda rows: area_under_roc(positive[rows], scores[rows]), [p.patient for p in pairs])
    return [
        _share("same_grade", "Agreement: the same grade", graded, lambda p: p.measured == p.reference),
        _between("kappa", "Agreement: kappa with quadratic weights", graded, weighted_kappa),
        Figure("auc", "Area under the ROC curve, any fracture", area, len(pairs)),
        _share("assessed", "Assessed", pairs, lambda p: p.measured is not None),
    ]


def _of_scans(pairs: Sequence[Pair]) -> list[Figure]:
    def alert(pair: Pair) -> bool:
        return pair.said == "suspected_fracture"

    def cleared(pair: Pair) -> bool:
        return pair.said == "no_fracture_found"

    grave, broken = [p for p in pairs if p.reference >= 2], [p for p in pairs if p.reference]
    sound = [pair for pair in _assessed(pairs) if not pair.reference]
    return [
        _share("sensitivity", "Sensitivity: grade 2-3, an alert", grave, alert),
        _share(
            "sensitivity_flagged", "Sensitivity: grade 2-3, an alert or a review", grave, lambda p: p.flagged
        ),
        _share(
            "sensitivity_any", "Sensitivity: any fracture, an alert or a review", broken, lambda p: p.flagged
        ),
        _share("specificity", "Specificity: no fracture, no alert", sound, lambda p: not alert(p)),
        _share("specificity_cleared", "Specificity: no fracture, cleared", sound, cleared),
        _share("ppv", "Alerts with a fracture", list(filter(alert, pairs)), lambda p: p.reference),
        _share("npv", "Cleared scans without one", list(filter(cleared, pairs)), lambda p: not p.reference),
        *_of_grades(pairs),
    ]


def _of_vertebrae(pairs: Sequence[Pair]) -> list[Figure]:
    def called_grave(pair: Pair) -> bool:
        return (pair.measured or 0) >= 2

    grave, broken = [p for p in pairs if p.reference >= 2], [p for p in pairs if p.reference]
    sound = [pair for pair in _assessed(pairs) if not pair.reference]
    return [
        _share("sensitivity", "Sensitivity: grade 2-3, called grade 2-3", grave, called_grave),
        _share("sensitivity_flagged", "Sensitivity: grade 2-3, flagged", grave, lambda p: p.flagged),
        _share("sensitivity_any", "Sensitivity: any fracture, flagged", broken, lambda p: p.flagged),
        _share(
            "specificity",
            "Specificity: no fracture, not called grade 2-3",
            sound,
            lambda p: not called_grave(p),
        ),
        _share(
            "specificity_cleared", "Specificity: no fracture, not flagged", sound, lambda p: not p.flagged
        ),
        *_of_grades(pairs),
    ]


def limits_of_agreement(differences: np.ndarray) -> tuple[float, float]:
    """Bland and Altman's: the mean, less and plus 1.96 standard deviations."""
    spread = 1.96 * differences.std(ddof=1) if len(differences) > 1 else np.nan
    return differences.mean() - spread, differences.mean() + spread


def _of_angles(pairs: Sequence[Pair]) -> list[Figure]:
    def off(pair: Pair) -> float:
        return abs((pair.measured or 0) - pair.reference)

    def mean_off(ours: np.ndarray, theirs: np.ndarray) -> float:
        return np.abs(ours - theirs).mean()

    def curved(pair: Pair) -> bool:
        return (pair.measured or 0) >= SCOLIOSIS_DEG

    given = _assessed(pairs)
    trusted, cobb = [pair for pair in given if not pair.flagged], [p for p in pairs if p.subject == "cobb"]
    curves = [pair for pair in cobb if pair.reference >= SCOLIOSIS_DEG]
    straight = [pair for pair in _assessed(cobb) if pair.reference < SCOLIOSIS_DEG]
    return [
        _between("mean_error", "Mean absolute difference", given, mean_off, "°"),
        _between("mean_error_measured", "The same, where no review was asked", trusted, mean_off, "°"),
        _between("bias", "Bias: measured less reference", given, lambda a, b: (a - b).mean(), "°"),
        _between(
            "lower_limit", "Lower limit of agreement", given, lambda a, b: limits_of_agreement(a - b)[0], "°"
        ),
        _between(
            "upper_limit", "Upper limit of agreement", given, lambda a, b: limits_of_agreement(a - b)[1], "°"
        ),
        _between("icc", "Agreement: ICC(2,1)", given, intraclass_correlation),
        _share("close", f"Within {CLOSE_DEG}°", given, lambda p: off(p) <= CLOSE_DEG),
        _share("far", f"Over {FAR_DEG}° off, where no review was asked", trusted, lambda p: off(p) > FAR_DEG),
        _share("sensitivity", f"Sensitivity: {SCOLIOSIS_DEG:.0f}° or more", curves, curved),
        _share("specificity", f"Specificity: under {SCOLIOSIS_DEG:.0f}°", straight, lambda p: not curved(p)),
        _share("assessed", "Given an angle", pairs, lambda p: p.measured is not None),
    ]
