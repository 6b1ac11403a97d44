"""A case's own files: saving a result as a case, deciding on it, and keeping its report in step."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from spinemetry.cases.deciding import record
from spinemetry.cases.decision_files import save_decision
from spinemetry.cases.decisions import Decision
from spinemetry.cases.film_picture import film_picture
from spinemetry.cases.images import IMAGES, ct_images_file, film_picture_file, series_images
from spinemetry.cases.plain_data import to_plain
from spinemetry.cases.priors import visit_of
from spinemetry.cases.result_file import (
    FORMAT,
    Document,
    digest,
    document_as_read,
    read_document,
    result_document,
    write_whole,
)
from spinemetry.cases.storage import DECISIONS, REPLACED, REPORT, REPORT_DICOM, RESULT, store, write_result
from spinemetry.cases.stored_case import StoredCase, case_folder_of, open_case
from spinemetry.endplates.result import Measurement
from spinemetry.errors import InputError
from spinemetry.fractures.change import KNOWN, NEW_LOSS
from spinemetry.fractures.result import Screening
from spinemetry.reports import cobb_wording, wording
from spinemetry.reports.case_page import case_page
from spinemetry.reports.case_row import case_row
from spinemetry.reports.cobb_page import cobb_page
from spinemetry.reports.measurement_tables import table_lines
from spinemetry.reports.results_folder import Entry, ResultsFolder, is_results_folder
from spinemetry.reports.screening_page import screening_page
from spinemetry.reports.worklist import Row

_OVERWRITTEN = "a file that was since overwritten, perhaps with another patient's"
_MARK = b"<!-- drawn from "
"""A report that shows more than `result.json` ends in a digest of what it shows."""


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
    return {**result_document(result, source), "summary": _summary(result)}, {REPORT: report, IMAGES: images}


def listed(folder: Path) -> Entry:
    """What a case adds to its folder's lists and tables."""
    case = open_case(folder)
    row = _with_replaced(case_row(case), folder)
    return Entry(row, table_lines(row, case.result), _mark_of(folder) != _mark(case), visit_of(case.document))


def _with_replaced(row: Row, folder: Path) -> Row:
    """If a case's images are replaced, its patient stays on the nurse's list until the new are read."""
    if row.confirmed or row.status != "unread":
        return row
    where = "images that were since replaced" if row.study_uid else _OVERWRITTEN
    for path in folder.glob(f"{REPLACED}*/{RESULT}"):
        with suppress(InputError):
            old = case_row(open_case(path, priors=False, all_decisions=False))
            if old.confirmed and (old.study_uid, old.patient_id) == (row.study_uid, row.patient_id):
                word = {name: getattr(old, name) for name in ("reader", "decided_at", "referred_at")}
                return replace(row, confirmed=f"{old.confirmed} (in {where})", **word)
    return row


def redraw(folder: Path) -> None:
    """Write a case's reports again if they show something other than its result.

    The page comes last, since its mark says that all are up to date.
    """
    case = open_case(folder)
    if _mark_of(folder) == (mark := _mark(case)):
        return
    if _needs_restating(case):
        _restate(case)
    if (folder / REPORT_DICOM).exists():
        from spinemetry.reports.dicom_out import update_dicom

        with suppress(InputError):  # a damaged one shows nothing that could mislead
            update_dicom(folder)
    try:
        page = case_page(folder, links=is_results_folder(folder.parent))
    except InputError:  # damaged images must not leave the old words standing
        page = (screening_page if case.kind == "ct" else cobb_page)(case.result, case.source)
    write_whole(folder / REPORT, page.encode(errors="replace") + mark)


def _needs_restating(case: StoredCase) -> bool:
    """Scripts read `result.json`, so it must show the findings and names that only the comparison has given.

    One that already shows more than was measured, as Slicer's does, must keep up.
    """
    if case.edited or case.document["format"] < FORMAT:
        return False
    if "measured" in case.document:
        return True
    if case.kind != "ct" or (comparison := case.result.comparison) is None:
        return False
    return comparison.renumbered or any({NEW_LOSS, KNOWN} & set(v.signs) for v in case.result.vertebrae)


def _restate(case: StoredCase) -> None:
    stored = {key: value for key, value in case.document.items() if key != "measured_verdict"}
    shown = document_as_read(case.result, case.source) | {"summary": _summary(case.result)}
    if read_document(case.folder / RESULT) == case.document:
        write_result(case.folder, stored | shown | {"measured": case.document.get("measured", case.document)})


def _summary(result: Screening | Measurement) -> str:
    return cobb_wording.sentence(result) if isinstance(result, Measurement) else wording.summary(result)


def update(folder: Path) -> None:
    """A case that lies on its own gets no worklist beside it."""
    redraw(folder)
    if is_results_folder(folder.parent):
        ResultsFolder(folder.parent).refresh()
    else:
        redraw(folder)  # in case another reader decided meanwhile, which `refresh` sees for itself


def _mark(case: StoredCase) -> bytes:
    results = case.result, *(prior.result for prior in case.result.priors)
    shown = [d.id for result in results for d in result.decisions], to_plain(case.result.comparison)
    return _MARK + f"{digest(case.version, shown)[:16]} -->\n".encode() if case.result.measured else b""


def _mark_of(folder: Path) -> bytes | None:
    """None if the report is missing."""
    try:
        _, mark, end = (folder / REPORT).read_bytes().rpartition(_MARK)
    except OSError:
        return None
    return mark + end if mark else b""
