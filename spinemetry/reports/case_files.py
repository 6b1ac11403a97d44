"""Saving a result as a case, and deciding on it, with its report and its folder's lists kept in step."""

from os import PathLike
from pathlib import Path
from typing import Any

from spinemetry.cases.deciding import record
from spinemetry.cases.decision_files import save_decision
from spinemetry.cases.decisions import Decision
from spinemetry.cases.film_picture import film_picture
from spinemetry.cases.images import IMAGES, ct_images_file, film_picture_file, series_images
from spinemetry.cases.replacing import store
from spinemetry.cases.result_file import (
    Document,
    result_document,
)
from spinemetry.cases.storage import DECISIONS, REPORT, RESULT, is_results_folder
from spinemetry.cases.stored_case import case_folder_of
from spinemetry.endplates.result import Measurement
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.reports.cobb_page import cobb_page
from spinemetry.reports.redrawing import redraw, summary_of
from spinemetry.reports.results_folder import ResultsFolder
from spinemetry.reports.screening_page import screening_page


def decide(case_folder: str | PathLike[str], reader: str, **choices: Any) -> Decision:
    """Record a reader's decision on a stored case, and bring its report and the folder's lists up to date.

    For example `grades={"T12": 2, "L1": 0}`, `confirm=True`, `dismiss=True`, `referred=True` or `undo=True`,
    each with an optional `note`. `cases.deciding.Choices` lists all the keywords.
    """
    decision = record(case_folder, reader, **choices)
    try:
        update(case_folder_of(case_folder))
    except OSError as error:
        message = (
            f"The decision is saved, but {error.filename} couldn't be brought up to date: {error.strerror}"
        )
        raise InputError(message) from error
    return decision


def save(result: Screening | Measurement, folder: str | PathLike[str]) -> Path:
    """Store a result as a case in this folder, with its decisions. Returns the folder."""
    folder = Path(folder).expanduser().resolve()
    if (folder / RESULT).exists() or (folder / DECISIONS).exists() or is_results_folder(folder):
        raise InputError(f"{folder} already holds results. Name a new folder for this case.")
    name = folder.name if is_results_folder(folder.parent) else None
    store(folder, *case_files(result.measured or result, folder.name, name), fingerprint="")
    for decision in result.decisions:
        save_decision(folder, decision)
    update(folder)
    return folder


def case_files(
    result: Screening | Measurement, source: str, case: str | None = None
) -> tuple[Document, dict[str, str | bytes]]:
    """The content of `result.json`, and the other files by name. A report that knows its `case` has links."""
    if isinstance(result, Measurement):
        picture = film_picture(result)
        images, report = film_picture_file(picture), cobb_page(result, source, case=case, picture=picture)
    else:
        images = ct_images_file([series_images(part.spine) for part in result.parts])
        report = screening_page(result, source, case=case)
    return {**result_document(result, source), "summary": summary_of(result)}, {
        REPORT: report,
        IMAGES: images,
    }


def update(folder: Path) -> None:
    """A case that lies on its own gets no worklist beside it."""
    redraw(folder)
    if is_results_folder(folder.parent):
        ResultsFolder(folder.parent).refresh()
    else:
        redraw(folder)  # in case another reader decided meanwhile, which `refresh` sees for itself
