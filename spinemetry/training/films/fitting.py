"""Train the radiograph model: a network for each fold, then the classifiers on lines that it never saw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from spinemetry.endplates.checking import ATTEMPTS
from spinemetry.endplates.model import FilmModel
from spinemetry.endplates.quality import Classifier
from spinemetry.endplates.result import Endplate, Method
from spinemetry.endplates.search import FoundSpine, find_spine
from spinemetry.endplates.starts import starts_for
from spinemetry.errors import InputError
from spinemetry.imaging.radiograph import read_radiograph
from spinemetry.landmarks.network import Network
from spinemetry.progress import Progress, silent
from spinemetry.training.films.classifiers import fit_classifier
from spinemetry.training.films.data import LabelledFilm, read_films, rough_clicks
from spinemetry.training.films.projections import read_projections

ACCEPT: Mapping[Method, float | None] = {"learned": 0.85, "thesis": None}
"""The share of lines that each classifier is set to accept. The thesis keeps the SVC's own boundary."""
LEAST_PATIENTS = 10
THESIS_LINES = 3
"""The thesis's registration is slow, so only this many lines of each film are drawn for it."""


@dataclass(frozen=True, eq=False)
class Lines:
    """Registered endplates with their features, and how far each tilt is from its label."""

    features: np.ndarray
    errors_deg: np.ndarray
    patients: np.ndarray

    def classifier(self, method: Method) -> Classifier:
        return fit_classifier(self.features, self.errors_deg, self.patients, ACCEPT[method])


def train(data: Path, steps: int, folds: Sequence[int] = (), progress: Progress = silent) -> FilmModel:
    """Fit a network for each of the folds, by default all, on the films of every other fold."""
    from spinemetry.training.films.network import fit_film_network

    films = read_films(data)
    present = sorted({film.fold for film in films})
    folds = sorted(set(folds or present))
    if len(present) < 2 or not set(folds) <= set(present):
        raise InputError(f"{data}: training needs two folds and any that --folds names, but has {present}")
    if len({film.patient for film in films if film.fold in folds}) < LEAST_PATIENTS:
        raise InputError(f"{data}: training needs at least {LEAST_PATIENTS} patients in the held-out folds")
    projections = read_projections(data, present, progress)
    networks = {}
    for fold in folds:
        others = [projection.lateral for projection in projections if projection.fold != fold]
        networks[fold] = fit_film_network([f for f in films if f.fold != fold], others, steps, fold, progress)
    return with_classifiers(films, networks, steps, progress)


def with_classifiers(
    films: Sequence[LabelledFilm],
    networks: Mapping[int, Network],
    steps: int,
    progress: Progress = silent,
) -> FilmModel:
    """Complete a model from networks, each under the fold that it never saw."""
    found = list(found_spines([film for film in films if film.fold in networks], networks, progress))
    provenance = {
        "folds": list(networks),
        "steps": steps,
        "films": len(films),
        "patients": len({film.patient for film in films}),
    }
    classifiers = {method: clicked_lines(found, method).classifier(method) for method in get_args(Method)}
    return FilmModel(tuple(networks.values()), classifiers, provenance)


def found_spines(
    films: Sequence[LabelledFilm], networks: Mapping[int, Network], progress: Progress = silent
) -> Iterator[tuple[LabelledFilm, FoundSpine]]:
    """Each film's spine around its clicks, as read by the network that never saw it."""
    for n, film in enumerate(films):
        progress("Reading held-out films", n / len(films))
        if spine := find_spine(read_radiograph(film.path), [networks[film.fold]], rough_clicks(film)):
            yield film, spine


def chosen_lines(film: LabelledFilm, method: Method) -> np.ndarray:
    order = np.random.default_rng(film.seed).permutation(film.tilts.size)
    return np.sort(order[:THESIS_LINES] if method == "thesis" else order)


def clicked_lines(found: Sequence[tuple[LabelledFilm, FoundSpine]], method: Method) -> Lines:
    """The first attempt at each endplate, from a simulated click."""
    rows = []
    for film, spine in found:
        starts = starts_for(spine, rough_clicks(film))
        for i in chosen_lines(film, method):
            fit = ATTEMPTS[method][0](spine.maps, starts[i])
            rows.append((fit.features, fit.line.tilt - film.tilts.flat[i], film.patient))
    if not rows:
        raise InputError("The networks found no spine in any held-out film; train them for more steps")
    return Lines(*map(np.array, zip(*rows, strict=True)))


def corrected_lines(spine: FoundSpine, endplates: Sequence[Endplate], patient: str, method: Method) -> Lines:
    """What the method makes of the endplates that a person placed on a film, to retrain its classifier on."""
    starts = starts_for(spine, np.array([endplate.ends_px.mean(axis=0) for endplate in endplates]))
    fits = [ATTEMPTS[method][0](spine.maps, start) for start in starts]
    errors = [fit.line.tilt - endplate.tilt_deg for fit, endplate in zip(fits, endplates, strict=True)]
    return Lines(np.array([fit.features for fit in fits]), np.array(errors), np.full(len(fits), patient))


def joined(parts: Sequence[Lines]) -> Lines:
    return Lines(*(np.concatenate(column) for column in zip(*map(astuple, parts), strict=True)))
