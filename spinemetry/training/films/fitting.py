"""Train the radiograph model: networks for each fold, then the classifiers on lines that they never saw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np

from spinemetry.endplates.checking import ATTEMPTS
from spinemetry.endplates.line_model import LEARNED_FEATURES
from spinemetry.endplates.model import GROUPS, FilmModel
from spinemetry.endplates.quality import GOOD_DEG, Classifier
from spinemetry.endplates.result import Endplate, FilmView, Method
from spinemetry.endplates.search import FoundSpine, find_spine
from spinemetry.endplates.starts import starts_for
from spinemetry.errors import InputError
from spinemetry.imaging.radiograph import read_radiograph
from spinemetry.landmarks.network import Network
from spinemetry.progress import Progress, silent
from spinemetry.training.films.classifiers import fit_classifier
from spinemetry.training.films.data import LabelledFilm, read_films, read_laterals, rough_clicks
from spinemetry.training.films.training_set import TrainingSet

ACCEPT: Mapping[Method, float | None] = {"learned": 0.85, "thesis": None}
"""The share of lines that each classifier is set to accept. The thesis keeps the SVC's own boundary."""
LEEWAY = 0.08
"""A good line may be off by this share of its tilt as well, lest the check reject severe curves as such."""
LATERAL_ACCEPT, LATERAL_GOOD_DEG = 0.92, 5.0
"""The same share for lateral films, and the error up to which their lines count as good."""
STEPS = {"frontal": 15_000, "lateral": 3500, "naming": 2000}
ADAPTING_STEPS = 1500
"""For a network that goes on from one of its own kind."""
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
        errors = self.errors_deg
        if method == "learned":
            steepness = self.features[:, LEARNED_FEATURES.index("steepness")]
            errors = errors * GOOD_DEG / (GOOD_DEG + LEEWAY * steepness)
        return fit_classifier(self.features, errors, self.patients, ACCEPT[method])


def train(
    data: Path,
    steps: int | None = None,
    folds: Sequence[int] = (),
    progress: Progress = silent,
    start: FilmModel | None = None,
) -> FilmModel:
    """Fit networks for each of the folds, by default all, on the films of every other fold.

    With `start`, each goes on from the one of that model that held out the same fold.
    """
    films = read_films(data)
    present = sorted({film.fold for film in films})
    folds = sorted(set(folds or present))
    if len(present) < 2 or not set(folds) <= set(present):
        raise InputError(f"{data}: training needs two folds and any that --folds names, but has {present}")
    if len({film.patient for film in films if film.fold in folds}) < LEAST_PATIENTS:
        raise InputError(f"{data}: training needs at least {LEAST_PATIENTS} patients in the held-out folds")
    training_set = TrainingSet.read(data, present, progress)
    parts = [
        fitted_networks(training_set, fold, _start_for(start, fold, n), steps, progress)
        for n, fold in enumerate(folds)
    ]
    provenance = {
        "folds": folds,
        "steps": steps,
        "from": start.provenance.get("version") if start else None,
        "films": len(films),
        "patients": len({film.patient for film in films}),
    }
    kinds = (sum((getattr(part, group) for part in parts), ()) for group in GROUPS.values())
    frontal, lateral, naming = (own if len(own) == len(folds) else () for own in kinds)
    model = FilmModel(frontal, {}, provenance, lateral, naming, start.lateral_classifier if start else None)
    held_out = [film for film in (*films, *read_laterals(data)) if film.fold in folds]
    return with_classifiers(model, lines_by_check(list(found_spines(held_out, model, progress))))


def _start_for(model: FilmModel | None, fold: int, place: int) -> FilmModel:
    """The networks that never saw this fold or, if the model had other folds, the next in turn."""
    if not model:
        return FilmModel((), {})
    folds = list(model.provenance.get("folds") or range(len(model.networks)))
    model = replace(model, provenance={"folds": folds})
    return model.without_fold(fold if fold in folds else folds[place % len(folds)])


def fitted_networks(
    training_set: TrainingSet, fold: int, start: FilmModel, steps: int | None, progress: Progress = silent
) -> FilmModel:
    """One network of each kind. Where the data have nothing to teach one, that of `start` is kept."""
    from spinemetry.training.films.naming_network import fit_naming_network
    from spinemetry.training.films.network import fit_film_network

    def plan(kind: str, networks: Sequence[Network]) -> tuple[int, int, Network | None, Progress]:
        default = ADAPTING_STEPS if networks else STEPS[kind]
        first = networks or (frontal if kind == "lateral" else ())
        return steps or default, fold, next(iter(first), None), progress

    frontal, lateral, naming = start.networks, start.lateral_networks, start.naming_networks
    if examples := training_set.examples("frontal", fold):
        frontal = (fit_film_network("frontal", examples, *plan("frontal", frontal)),)
    if examples := training_set.examples("lateral", fold):
        lateral = (fit_film_network("lateral", examples, *plan("lateral", lateral)),)
    patches = training_set.patches(fold)
    # Fitted to frontal films alone, a naming network would forget the laterals.
    if patches.vertebrae and (examples or not (naming and lateral)):
        naming = (fit_naming_network(patches, *plan("naming", naming)),)
    return FilmModel(frontal, {}, {}, lateral, naming)


def lines_by_check(found: Sequence[tuple[LabelledFilm, FoundSpine]]) -> dict[str, Lines]:
    """What each method's classifier learns from and, given lateral films, what theirs does."""
    frontal, lateral = ([pair for pair in found if pair[0].view == view] for view in get_args(FilmView))
    lines: dict[str, Lines] = {method: clicked_lines(frontal, method) for method in get_args(Method)}
    return lines | {"lateral": clicked_lines(lateral, "learned")} if lateral else lines


def with_classifiers(model: FilmModel, lines: Mapping[str, Lines]) -> FilmModel:
    """With too few lateral films, the model keeps the check that it has for them."""
    model = replace(
        model, classifiers={method: lines[method].classifier(method) for method in get_args(Method)}
    )
    if (own := lines.get("lateral")) and len(set(own.patients)) >= LEAST_PATIENTS:
        check = fit_classifier(
            own.features, own.errors_deg * GOOD_DEG / LATERAL_GOOD_DEG, own.patients, LATERAL_ACCEPT
        )
        return replace(model, lateral_classifier=check)
    return model


def found_spines(
    films: Sequence[LabelledFilm], model: FilmModel, progress: Progress = silent
) -> Iterator[tuple[LabelledFilm, FoundSpine]]:
    """Each film's spine around its clicks, as read by the networks that never saw it."""
    for n, film in enumerate(films):
        progress("Reading held-out films", n / len(films))
        unseen = model.without_fold(film.fold)
        if spine := find_spine(read_radiograph(film.path), unseen, rough_clicks(film), view=film.view):
            yield film, spine


def chosen_lines(film: LabelledFilm, method: Method) -> np.ndarray:
    order = np.random.default_rng(film.seed).permutation(film.line_count)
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
