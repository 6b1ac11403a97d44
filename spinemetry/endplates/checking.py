"""Fit one endplate, have it checked, and try again with other parameters if it is rejected."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from spinemetry.endplates.angles import tilt_of
from spinemetry.endplates.line_model import LENGTH, Fit, LearnedFit, Line, ThesisFit
from spinemetry.endplates.maps import Maps, View, read_maps
from spinemetry.endplates.quality import Classifier
from spinemetry.endplates.result import SIDES, Endplate, Method
from spinemetry.endplates.starts import Start, spline_normals
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.registration.measures import CombinedFuzzyJaccard

MAX_TILT_DEG: Mapping[Method, float] = {"learned": 65.0, "thesis": 45.0}
"""A steeper line goes to a person."""
LEAST_ON_SPINE = 0.05
UNRECOGNISED = "no vertebra was recognised here"

ATTEMPTS: Mapping[Method, Sequence[Callable[[Maps, Start], Fit]]] = {
    "learned": (LearnedFit(), LearnedFit(neighbours_error=3.0, stiffness=0.005)),
    "thesis": (ThesisFit(), ThesisFit(CombinedFuzzyJaccard(alpha=1.0, sigma=1.0), first_step=1.0)),
}
ThesisParameters = tuple[float, float, float]
"""The measure's alpha and sigma, and the optimiser's first step."""


def fit_endplate(
    maps: Maps, start: Start, method: Method, classifier: Classifier, thesis: ThesisParameters | None = None
) -> Endplate:
    """The first attempt that the classifier accepts. If it accepts none, the first, marked as rejected.

    With parameters of its own, the thesis's method makes just that attempt.
    """
    attempts = ATTEMPTS[method]
    if thesis and method == "thesis":
        attempts = [ThesisFit(CombinedFuzzyJaccard(*thesis[:2]), thesis[2])]
    tried = []
    for attempt in attempts:
        fit = attempt(maps, start)
        tried.append(checked_endplate(maps, start, fit, classifier, MAX_TILT_DEG[method]))
        if tried[-1].accepted:
            return tried[-1]
    return tried[0]


def checked_endplate(maps: Maps, start: Start, fit: Fit, classifier: Classifier, steepest: float) -> Endplate:
    quality, tilt = float(classifier(fit.features)), float((fit.line.tilt + 90) % 180 - 90)
    reason = None
    if maps.on_spine(fit.line.midpoint) < LEAST_ON_SPINE:
        reason = UNRECOGNISED
    elif abs(tilt) > steepest:
        reason = f"tilted by over {steepest:.0f} degrees"
    elif quality < 0:
        reason = "the film doesn't show it clearly"
    ends = maps.to_film(fit.line.ends)
    ends, error = ends[np.argsort(ends[:, 0])], fit.error
    return Endplate(
        start.vertebra, SIDES[start.side], ends, tilt, not reason, reason, quality, start.level, error
    )


def unaided_endplates(film: Radiograph, points: np.ndarray) -> list[Endplate]:
    """Lines at a user's points where no spine was recognised, by the thesis's registration. All are rejected.

    Nothing tells sides or widths then. Sides alternate from the top, and the width is a guess from the
    film's width or, if that is less, from the points' spacing.
    """
    order = np.argsort(points[:, 1], kind="stable")
    gaps = np.linalg.norm(np.diff(points[order], axis=0), axis=1)
    width = max(min(film.size[0] / 5, 3 * gaps.mean() if len(gaps) else np.inf), film.size.max() / 40)
    maps = read_maps(film, View(LENGTH / width * film.aspect, inverted=False), networks=())
    places, fit = (
        maps.from_film(points),
        ThesisFit(CombinedFuzzyJaccard(alpha=1.0, sigma=2.0), first_step=2.0),
    )
    endplates = []
    for place, normal, rank in zip(
        places, spline_normals(places, LENGTH / 2), np.argsort(order), strict=True
    ):
        ends = maps.to_film(fit.register(maps.image, Line(place, normal, LENGTH)).ends)
        vertebra = int(rank if len(points) == 2 else rank // 2)
        endplates.append(
            Endplate(vertebra, SIDES[rank % 2], ends, tilt_of(ends, film.aspect), False, UNRECOGNISED)
        )
    return endplates
