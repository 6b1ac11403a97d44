"""Measure whole films as a clinic would, and say of each how it went. Each meets its own fold's model."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageOps

from spinemetry.cases.progression import compare_films
from spinemetry.endplates import channels as c
from spinemetry.endplates.alignment import SAGITTAL_ANGLES, sagittal
from spinemetry.endplates.angles import is_scoliosis, tilt_of
from spinemetry.endplates.model import FilmModel
from spinemetry.endplates.result import SIDES, Endplate, Measurement
from spinemetry.measuring import cobb
from spinemetry.training.films import scenes
from spinemetry.training.films.data import LabelledFilm, OtherFilm

Trial = dict[str, Any]
Models = Mapping[int, FilmModel]
UNCROPPED_WIDTH = 9.0
"""A film this many vertebrae's heights wide shows the whole trunk."""
LAST_LEVELS = ("L1", "L2", "L3")
REPEAT_TILT_DEG = 3.0


def labelled_trials(films: Sequence[LabelledFilm], models: Models) -> Iterator[Trial]:
    """Every fourth film is also measured again, as if at a second visit."""
    for n, film in enumerate(films):
        result = cobb(film.path, model=models[film.fold])
        row = _row("labelled", film.path, result) | _against(film, result)
        yield row | (_repeated(film, result, models[film.fold]) if n % 4 == 0 else {})


def other_trials(films: Sequence[OtherFilm], models: Models) -> Iterator[Trial]:
    for film in films:
        result = cobb(film.path, model=models[film.fold])
        row = _row("other", film.path, result) | {"scoliotic": film.scoliotic}
        if film.main_curve:
            row["region_right"] = (
                bool(result.curves) and result.curves[0].region == film.main_curve.split()[-1]
            )
        if film.labels:
            row |= _against(film.labels, result) | _repeated(film.labels, result, models[film.fold])
        yield row


def partial_trials(films: Sequence[LabelledFilm], models: Models) -> Iterator[Trial]:
    """Each film ends under L1, L2 or L3, and every second has a black margin there."""
    for n, film in enumerate(films):
        last = LAST_LEVELS[n % len(LAST_LEVELS)]
        if film.first is None or not 0 <= (place := c.NAMES.index(last) - film.first) < len(film.ends):
            continue
        picture = film.picture()
        picture = picture.crop((0, 0, picture.width, int(film.ends[place, 1, :, 1].max()) + 2))
        picture = picture.crop((0, 0, picture.width, round(picture.height * (1.15 if n % 2 else 1))))
        yield _row("partial", film.path, cobb(picture, model=models[film.fold])) | {"last_level": last}


def lateral_trials(films: Sequence[LabelledFilm], models: Models) -> Iterator[Trial]:
    """Each film as it is, and mirrored."""
    for film in films:
        truth, picture = sagittal(_as_measured(film)), film.picture()
        for mirror in (False, True):
            result = cobb(ImageOps.mirror(picture) if mirror else picture, model=models[film.fold])
            row = _row("lateral", film.path, result) | {"mirrored": mirror}
            row["view_right"] = bool(result.facing) and (result.facing == film.facing) != mirror
            for name in SAGITTAL_ANGLES:
                label, value = getattr(truth, name), getattr(result.sagittal, name, None)
                if label is not None:
                    row[name.replace("_deg", "_error_deg")] = np.nan if value is None else value - label
            yield row if mirror else row | {"levels_right": _levels_right(film, result)}


def _as_measured(film: LabelledFilm) -> Measurement:
    lines = [
        Endplate(i, side, ends, tilt_of(ends), True, level=c.NAMES[(film.first or 0) + i])
        for i, pair in enumerate(film.ends)
        for side, ends in zip(SIDES, pair, strict=True)
    ]
    return Measurement("measured", None, tuple(lines), view=film.view, facing=film.facing)


def _row(trial: str, path: Path, result: Measurement) -> Trial:
    return {
        "trial": trial,
        "image": path.name,
        "verdict": result.verdict,
        "reason": result.reason,
        "view_right": result.view == "frontal" if result.endplates else None,
        "levels_certain": result.levels_certain,
        "cobb_deg": result.curves[0].cobb_deg if result.curves else np.nan,
        "called_scoliosis": bool(result.curves) and is_scoliosis(result.curves[0]),
    }


def _against(film: LabelledFilm, result: Measurement) -> Trial:
    row: Trial = {"label_deg": film.largest_cobb, "error_deg": np.nan}
    if result.curves and (limits := result.curves[0].range_deg):
        row["error_deg"] = result.curves[0].cobb_deg - film.largest_cobb
        row["in_range"] = limits[0] <= film.largest_cobb <= limits[1]
    if film.first is not None and result.film:
        row["levels_right"] = _levels_right(film, result)
        row["uncropped"] = result.film.size[0] >= UNCROPPED_WIDTH * scenes.pitch_of(film.ends, film.first)
    return row


def _levels_right(film: LabelledFilm, result: Measurement) -> bool:
    """Whether each vertebra that was measured bears the level of the labelled one that it lies on."""
    tops = [line for line in result.endplates if line.side == "upper"]
    if len(tops) < len(film.ends) / 2 or film.first is None:
        return False
    gaps = np.linalg.norm(
        np.array([line.midpoint for line in tops])[:, None] - film.ends[:, 0].mean(axis=1), axis=2
    )
    on_label = gaps.min(axis=1) < 0.5 * scenes.pitch_of(film.ends)
    right = [line.level == c.NAMES[film.first + i] for line, i in zip(tops, gaps.argmin(axis=1), strict=True)]
    return bool(on_label.mean() > 0.5 and np.array(right)[on_label].all())


def _repeated(film: LabelledFilm, first: Measurement, model: FilmModel) -> Trial:
    """The same film tilted, with up to all of each margin around the spine cut off, and at another size."""
    random = np.random.default_rng(film.seed)
    turn = np.radians(random.choice([-1, 1]) * REPEAT_TILT_DEG)
    picture, ends = scenes.turned(film.picture(), film.ends, turn)
    points, room = ends.reshape(-1, 2), scenes.pitch_of(ends)
    spine = np.clip([points.min(axis=0) - room, points.max(axis=0) + room], 0, picture.size)
    whole = np.array([[0, 0], picture.size])
    picture = picture.crop(tuple((whole + random.random((2, 2)) * (spine - whole)).round().flat))
    scale = random.uniform(0.6, 1.3)
    again = cobb(scenes.resized(picture, ends, scale, scale)[0], model=model)
    return {"repeat": compare_films(first, again).status}
