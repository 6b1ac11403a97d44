"""What follows from a stored case: its entry in the folder's lists, and its reports."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from spinemetry.cases.plain_data import to_plain
from spinemetry.cases.priors import visit_of
from spinemetry.cases.result_file import (
    FORMAT,
    digest,
    document_as_read,
    read_document,
    write_whole,
)
from spinemetry.cases.storage import REPLACED, REPORT, REPORT_DICOM, RESULT, is_results_folder, write_result
from spinemetry.cases.stored_case import StoredCase, open_case
from spinemetry.endplates.result import Measurement
from spinemetry.errors import InputError
from spinemetry.fractures.change import KNOWN, NEW_LOSS
from spinemetry.fractures.result import Screening
from spinemetry.reports import cobb_wording
from spinemetry.reports.case_page import case_page
from spinemetry.reports.case_row import case_row
from spinemetry.reports.cobb_page import cobb_page
from spinemetry.reports.entry import Entry
from spinemetry.reports.measurement_tables import table_lines
from spinemetry.reports.screening_page import screening_page
from spinemetry.reports.summary import summary
from spinemetry.reports.worklist import Row

_OVERWRITTEN = "a file that was since overwritten, perhaps with another patient's"
_MARK = b"<!-- drawn from "
"""A report that shows more than `result.json` ends in a digest of what it shows."""


def entry_of(folder: Path) -> Entry:
    """What a case adds to its folder's lists and tables."""
    case = open_case(folder)
    row = with_replaced(case_row(case), folder)
    return Entry(row, table_lines(row, case.result), _mark_of(folder) != _mark(case), visit_of(case.document))


def with_replaced(row: Row, folder: Path) -> Row:
    """If a case's images are replaced, its patient stays on the nurse's list until the new are read."""
    if row.confirmed or row.status != "unread":
        return row
    for path in folder.glob(f"{REPLACED}*/{RESULT}"):
        with suppress(InputError):
            old = case_row(open_case(path, priors=False, all_decisions=False))
            if (
                old.confirmed
                and row.study_uid in ("", old.study_uid)
                and row.patient_id in ("", old.patient_id)
            ):
                where = "images that were since replaced" if old.study_uid else _OVERWRITTEN
                names = ("patient_id", "issuer_of_patient_id", "reader", "decided_at", "referred_at")
                word = {name: getattr(old, name) for name in names}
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
    shown = document_as_read(case.result, case.source) | {"summary": summary_of(case.result)}
    if read_document(case.folder / RESULT) == case.document:
        write_result(case.folder, stored | shown | {"measured": case.document.get("measured", case.document)})


def summary_of(result: Screening | Measurement) -> str:
    return cobb_wording.sentence(result) if isinstance(result, Measurement) else summary(result)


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
