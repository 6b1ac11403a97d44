"""Fit the judge: a fracture's probability to radiologists' grades, and a loss's range to degraded scans."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression, QuantileRegressor

from spinemetry.fractures.grading import graded
from spinemetry.fractures.judging import Judge, doubt_terms, picture_terms, shape_terms
from spinemetry.fractures.norms import Norms
from spinemetry.fractures.result import Vertebra
from spinemetry.fractures.signs import SignReaders
from spinemetry.imaging.levels import is_screened
from spinemetry.landmarks.network import Network
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.localisation.checks import LEAST_QUALITY
from spinemetry.localisation.outline import CORNERS, body_centre
from spinemetry.localisation.point_votes import outlined_bodies
from spinemetry.localisation.slab import PIXEL_MM, Slab
from spinemetry.localisation.spine import Body
from spinemetry.localisation.with_networks import MOST_STRAY
from spinemetry.progress import Progress
from spinemetry.training.ct.copies import THIN_MM
from spinemetry.training.ct.slab_augmentation import USUAL_LOSS, degraded, with_lesions
from spinemetry.training.ct.training_scans import TrainingScan
from spinemetry.training.ct.views import SlabView

LEAST_FRACTURES, LEAST_PAIRS = 10, 50
FRACTURE_RATES = (0.0, 0.0, 0.1, 0.25)
"""Of each copy's bodies, this share gets a simulated fracture. Or else a great loss would pass for blur."""


@dataclass(frozen=True, eq=False)
class Measurer:
    """Outlines and grades a view's whole thoracic and lumbar bodies, as screening would."""

    outliner: Network
    shapes: ShapeModel
    norms: Norms
    random: np.random.Generator

    def __call__(self, view: SlabView, from_picture: bool = True) -> dict[int, Vertebra]:
        whole = [i for i, level in enumerate(view.levels) if view.exact[i] and is_screened(level)]
        bodies = tuple(Body(view.outlines[i]) for i in whole)
        if from_picture:
            starts = [body.outline[CORNERS] + self.random.normal(0, 1, (4, 2)) for body in bodies]
            bodies = outlined_bodies(_slab_of(view), starts, self.outliner, self.shapes, MOST_STRAY)
        kept = {i: body for i, body in zip(whole, bodies, strict=True) if body.quality >= LEAST_QUALITY}
        return dict(zip(kept, graded(list(_vertebrae(view, kept)), self.norms), strict=True))


def fit_judge(
    training: Sequence[TrainingScan], measured: Measurer, readers: Mapping[int, Network], progress: Progress
) -> Judge | None:
    """`readers` has, by fold, a sign network that hasn't seen it. None means too few graded fractures."""
    shaped, pictured, doubted = [], [], []
    for number, each in enumerate(real := [each for each in training if each.is_real and each.slabs]):
        progress("Calibrating", number / len(real))
        view, has_ct = each.slabs[0], each.scan.ct is not None
        if not (vertebrae := measured(view, has_ct)):
            continue
        terms, broken = shape_terms(list(vertebrae.values())), view.signs[list(vertebrae), 0]
        shaped.append(np.c_[terms[:, :2], broken])
        if not has_ct:
            continue
        outlines = [vertebra.outline_lps[:, :2] / PIXEL_MM for vertebra in vertebrae.values()]
        odds = SignReaders((readers[each.scan.fold],)).read(_slab_of(view), outlines)
        pictured.append(np.c_[terms, [picture_terms(body) for body in odds], broken])
        doubted += [
            [*doubt_terms(coarse), (thin.height_loss or 0) - (coarse.height_loss or 0)]
            for thin, coarse in thin_and_degraded(each.slabs, measured)
        ]
    if sum(np.nansum(rows[:, -1]) for rows in pictured) < LEAST_FRACTURES or len(doubted) < LEAST_PAIRS:
        return None
    return Judge(
        _logistic(np.concatenate(shaped)), _logistic(np.concatenate(pictured)), _quantiles(np.array(doubted))
    )


def thin_and_degraded(views: Sequence[SlabView], measured: Measurer) -> Iterator[tuple[Vertebra, Vertebra]]:
    """Each body of a thin scan as measured there, and in a degraded copy along another midplane."""
    random = measured.random
    for number, rate in enumerate(FRACTURE_RATES if views[0].slice_mm <= THIN_MM else ()):
        seed = random.integers(2**32)
        first, second = (
            with_lesions(view, rate, USUAL_LOSS, False, np.random.default_rng(seed))
            for view in (views[0], views[(number + 1) % len(views)])
        )
        thin = measured(first)
        coarse = measured(degraded(second, random.choice([0, random.uniform(2, 5), 5]), random))
        yield from ((thin[i], coarse[i]) for i in coarse if i in thin)


def _slab_of(view: SlabView) -> Slab:
    """Outlining and reading signs need no midplane."""
    return Slab(view.pixels, None, view.slices)  # type: ignore[arg-type]


def _vertebrae(view: SlabView, bodies: Mapping[int, Body]) -> Iterator[Vertebra]:
    for i, body in bodies.items():
        outline = np.pad(body.outline * PIXEL_MM, [(0, 0), (0, 1)])
        vertebra = Vertebra(view.levels[i], False, None, body_centre(outline), outline, body.quality)
        yield replace(vertebra, slice_mm=view.slice_mm)


def _logistic(rows: np.ndarray) -> np.ndarray:
    """Each row holds a 1, the other terms, and the label or NaN. The penalty is on standardised terms."""
    rows = rows[np.isfinite(rows[:, -1])]
    terms, spreads = rows[:, 1:-1], rows[:, 1:-1].std(axis=0)
    fit = LogisticRegression().fit((terms - terms.mean(axis=0)) / spreads, rows[:, -1])
    weights = fit.coef_[0] / spreads
    return np.r_[fit.intercept_ - weights @ terms.mean(axis=0), weights]


def _quantiles(rows: np.ndarray) -> np.ndarray:
    fits = (QuantileRegressor(quantile=q, alpha=0, fit_intercept=False) for q in (0.05, 0.95))
    return np.array([fit.fit(rows[:, :-1], rows[:, -1]).coef_ for fit in fits])
