"""Measure a radiograph: from a file or image to checked endplates, Cobb angles and wedges."""

import os
from dataclasses import replace
from pathlib import Path
from typing import get_args

from numpy.typing import ArrayLike

from spinemetry.endplates.angles import EndVertebrae, with_angles
from spinemetry.endplates.checking import fit_endplate, unaided_endplates
from spinemetry.endplates.model import FilmModel, read_film_model
from spinemetry.endplates.result import Measurement, Method
from spinemetry.endplates.search import find_spine
from spinemetry.endplates.starts import starts_for
from spinemetry.imaging.points import checked_points, read_points
from spinemetry.imaging.radiograph import Source, read_radiograph
from spinemetry.landmarks.storage import SHIPPED
from spinemetry.progress import Progress, silent

NO_SPINE = "No upright spine, seen from the front or back, was found."


def model_file(model: str | os.PathLike[str] | None = None) -> Path:
    """The given model file, or the shipped one."""
    return SHIPPED / "radiograph.npz" if model is None else Path(model)


def cobb(
    path_or_image: Source,
    points: ArrayLike | os.PathLike[str] | None = None,
    *,
    method: Method = "learned",
    end_vertebrae: EndVertebrae | None = None,
    model: str | os.PathLike[str] | FilmModel | None = None,
    progress: Progress = silent,
) -> Measurement:
    """Measure a frontal radiograph of the spine.

    `points` are rough midpoints of endplates: (n, 2) pixels, or the path of a CSV or Slicer markups file.
    Without them, the vertebrae are found. `end_vertebrae` fixes the ends of a curve, or of each.
    """
    if method not in get_args(Method):
        raise ValueError(f"The method must be 'learned' or 'thesis', not {method!r}")
    film = read_radiograph(path_or_image)
    clicks = None
    if isinstance(points, str | os.PathLike):
        clicks = checked_points(read_points(Path(points), path_or_image), film.size, points)
    elif points is not None:
        clicks = checked_points(points, film.size)
    if not isinstance(model, FilmModel):
        model = read_film_model(model_file(model))
    versions = (model.provenance.get("version", "unsaved"),)
    nothing = Measurement("not_assessed", None, method=method, scan=film.info, models=versions, film=film)

    if film.lateral:
        return replace(nothing, reason="The header says that this is a view from the side.")
    spine = find_spine(film, model.networks, clicks, progress)
    if spine is None:
        if clicks is None or film.pixels.min() == film.pixels.max():
            return replace(nothing, reason=NO_SPINE)
        return with_angles(replace(nothing, spine_doubt=NO_SPINE), unaided_endplates(film, clicks))
    maps, starts = spine.maps, starts_for(spine, clicks)
    endplates = []
    for start in starts:
        endplates.append(fit_endplate(maps, start, method, model.classifiers[method]))
        progress("Fitting endplates", len(endplates) / len(starts))
    return with_angles(
        replace(nothing, spine_doubt=spine.doubt(whole=clicks is None)), endplates, end_vertebrae
    )
