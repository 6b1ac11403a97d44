"""Cross-validate a radiograph model: each film meets only the networks and classifier that never saw it."""

import csv
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path
from typing import get_args

import numpy as np

from spinemetry.endplates.checking import fit_endplate
from spinemetry.endplates.model import FilmModel
from spinemetry.endplates.quality import GOOD_DEG, THESIS_FEATURES, scaled
from spinemetry.endplates.result import Method
from spinemetry.endplates.search import FoundSpine
from spinemetry.endplates.starts import starts_for
from spinemetry.errors import InputError
from spinemetry.progress import Progress, silent
from spinemetry.training.films import figures, trials
from spinemetry.training.films.classifiers import FAMILIES, feature_range, mcnemar, tuned
from spinemetry.training.films.data import (
    LabelledFilm,
    read_films,
    read_laterals,
    read_other_films,
    rough_clicks,
)
from spinemetry.training.films.fitting import (
    Lines,
    chosen_lines,
    found_spines,
    joined,
    lines_by_check,
    with_classifiers,
)
from spinemetry.training.films.trials import Trial


def evaluate(data: Path, model: FilmModel, out: Path, progress: Progress = silent) -> figures.Figures:
    """Write a row for each line and film to `out`, and the figures to its summary.json."""
    held_out = list(model.provenance.get("folds", ()))
    films = [film for film in read_films(data) if film.fold in held_out]
    folds = sorted({film.fold for film in films})
    if len(folds) < 2:
        raise InputError(f"{data}: evaluation needs films in two or more of the model's folds, {held_out}")
    out.mkdir(parents=True, exist_ok=True)
    laterals = [film for film in read_laterals(data) if film.fold in folds and "lateral" in model.views]
    others = [film for film in read_other_films(data) if film.fold in folds]
    found = list(found_spines([*films, *laterals], model, progress))
    by_fold = {fold: lines_by_check([pair for pair in found if pair[0].fold == fold]) for fold in folds}
    lines = {
        check: {fold: own[check] for fold, own in by_fold.items() if check in own}
        for check in dict.fromkeys(chain.from_iterable(by_fold.values()))
    }
    models = {
        fold: with_classifiers(
            replace(model.without_fold(fold), lateral_classifier=None),
            {check: _without(fold, own) for check, own in lines.items() if set(own) != {fold}},
        )
        for fold in folds
    }
    methods = get_args(Method)
    frontal = [pair for pair in found if pair[0].view == "frontal"]
    clicked = {method: list(_click_rows(frontal, models, method, progress)) for method in methods}
    named = [film.labels for film in others if film.labels and film.labels.first is not None]
    rows: list[Trial] = []
    for row in chain(
        trials.labelled_trials(films, models),
        trials.other_trials(others, models),
        trials.partial_trials(named, models),
        trials.lateral_trials(laterals, models),
    ):
        rows.append(row)
        progress(
            "Measuring films without clicks", len(rows) / (len(films + named + 2 * laterals) + len(others))
        )
    summary = {
        "model": model.provenance.get("version"),
        "folds": folds,
        "films": len(films),
        "patients": len({film.patient for film in films}),
        "films whose spine was found, given clicks": len(frontal),
        "tilt from clicks": {method: figures.line_figures(own) for method, own in clicked.items()},
        "classifiers on first attempts": {method: _compare_classifiers(lines[method]) for method in methods},
        **figures.film_figures(rows),
        "people, labelling one film twice": _people(read_films(data)),
    }
    for name, table in (("lines", clicked["learned"] + clicked["thesis"]), ("films", rows)):
        with (out / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(chain.from_iterable(table))))
            writer.writeheader()
            writer.writerows(table)
    (out / "summary.json").write_text(json.dumps(summary, indent=1), encoding="utf-8")
    return summary


def _without(fold: int, lines: Mapping[int, Lines]) -> Lines:
    return joined([part for other, part in lines.items() if other != fold])


def _click_rows(
    found: Sequence[tuple[LabelledFilm, FoundSpine]],
    models: Mapping[int, FilmModel],
    method: Method,
    progress: Progress,
) -> Iterator[Trial]:
    for n, (film, spine) in enumerate(found):
        progress(f"Fitting clicked endplates, {method} method", n / len(found))
        starts = starts_for(spine, rough_clicks(film))
        for i in chosen_lines(film, method):
            began = time.process_time()
            line = fit_endplate(spine.maps, starts[i], method, models[film.fold].classifiers[method])
            yield {
                "image": film.path.name,
                "fold": film.fold,
                "method": method,
                "endplate": i,
                "error_deg": line.tilt_deg - film.tilts.flat[i],
                "accepted": line.accepted,
                "quality": line.quality,
                "side_right": starts[i].side == i % 2,
                "cpu_s": time.process_time() - began,
            }


def _compare_classifiers(lines: Mapping[int, Lines]) -> figures.Figures:
    """The thesis's three classifiers on its four features, each at its own boundary."""
    said: dict[str, list[np.ndarray]] = {family: [] for family in FAMILIES}
    count = len(THESIS_FEATURES)
    for fold, test in lines.items():
        train = _without(fold, lines)
        low, high = feature_range(train.features[:, :count])
        seen, unseen = (scaled(part.features[:, :count], low, high) for part in (train, test))
        for family in FAMILIES:
            said[family].append(
                tuned(family, seen, np.abs(train.errors_deg) <= GOOD_DEG, train.patients).predict(unseen)
            )
    good = np.abs(joined(list(lines.values())).errors_deg) <= GOOD_DEG
    accepted = {family: np.concatenate(parts) for family, parts in said.items()}
    found: figures.Figures = {"count": len(good), "good": figures.mean(good)}
    found |= {family: figures.detection(good, accepted[family]) for family in FAMILIES}
    for a, b in combinations(FAMILIES, 2):
        statistic, chance = mcnemar(accepted[a] == good, accepted[b] == good)
        found[f"McNemar, {a} against {b}"] = {"statistic": round(statistic, 2), "p": round(chance, 4)}
    return found


def _people(films: Sequence[LabelledFilm]) -> figures.Figures:
    """Two labellings may be of different crops, so tilts are paired by the vertebra's number."""
    pairs = [(a, b) for a, b in combinations(films, 2) if a.film == b.film and a.ends.shape == b.ends.shape]
    return {
        "tilt": figures.agreement(np.ravel([a.tilts - b.tilts for a, b in pairs])),
        "largest Cobb angle": figures.agreement(
            np.array([a.largest_cobb - b.largest_cobb for a, b in pairs])
        ),
    }
