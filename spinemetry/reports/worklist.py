"""One row for each case, worst first, and the table of them for spreadsheets and scripts."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Any

from spinemetry.cases.result_file import Document

VERDICTS = ("suspected_fracture", "review", "failed", "not_assessed", "measured", "no_fracture_found")
"""Worst first. A case that nobody has looked at comes before those that were found to be fine."""
FOR_A_READER = VERDICTS[:2]
"""The verdicts that ask for a reader."""

NEW, NOT_KNOWN, UNCHANGED = range(3)
"""A case's novelty: from a loss of height since the earlier study to findings that were all known."""

_FORMULA = re.compile(r"(^|[;\t])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
"""The last four are the wide forms, which East Asian spreadsheets run too."""
_TAKEN_FOR_A_NUMBER = re.compile(
    r"0\d+|\d{12,}|\d+e[+-]?\d+|\d*[.,]\d+|\d{1,4}([-/:.]\d{1,4}){1,2}|\d+%|true|false"
    r"|(\d+[- ]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[- ]?\d+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Row:
    case: str
    """The name of its folder."""
    source: str
    verdict: str
    finding: str = ""
    reason: str = ""
    patient_id: str = ""
    accession_number: str = ""
    worst_grade: int | None = None
    worst_height_loss: float | None = None
    levels_assessed: str = ""
    cobb_deg: float | None = None
    corrected: bool = False
    """Whether a reader has decided or changed anything."""
    study_uid: str = ""
    series_uid: str = ""
    kind: str = ""
    study_date: str = ""
    status: str = "unread"
    age_years: int | None = None
    sex: str = ""
    issuer_of_patient_id: str = ""
    doubts: str = ""
    """What the report warns of besides its `reason`."""
    bone: str = ""
    """The category of its density."""
    l1_hu: float | None = None
    corrected_hu: float | None = None
    bone_notes: str = ""
    change: str = ""
    """Since the patient's earlier study."""
    novelty: int = NOT_KNOWN
    measured_verdict: str = ""
    confirmed: str = ""
    """The fractures that a reader has confirmed."""
    reader: str = ""
    decided_at: str = ""
    referred_at: str = ""


COLUMNS = tuple(field.name for field in fields(Row))
_FROM_HEADER: dict[str, type] = {
    **dict.fromkeys(("patient_id", "issuer_of_patient_id", "accession_number", "sex"), str),
    **dict.fromkeys(("study_date", "study_uid", "series_uid"), str),
    "age_years": int,
}


def failed_row(case: str, failure: Document) -> Row:
    """The row for the content of a `failure.json`."""
    reason, kind = (str(failure.get(key) or "") for key in ("reason", "kind"))
    return Row(
        case,
        str(failure.get("source")),
        "failed",
        reason=reason,
        kind=kind,
        **header_cells(failure.get("scan")),
    )


def with_last_known(row: Row, last: Row | None) -> Row:
    """A failed row, with what it lacks of the patient and the readers' word taken from the one before."""
    if last:
        names = (*_FROM_HEADER, "kind", "measured_verdict", "reader", "decided_at", "referred_at")
        row = replace(row, **{name: getattr(row, name) or getattr(last, name) for name in names})
    if not (confirmed := (last and last.confirmed) or row.confirmed):
        return row
    status = "referred" if row.referred_at else "confirmed"
    return replace(row, status=status, confirmed=f"{confirmed} (as last known: the case can't be read)")


def header_cells(scan: object) -> dict[str, Any]:
    """The fields of a row that come from the scan's header."""
    given = scan if isinstance(scan, Mapping) else {}
    return {name: given[name] for name, kind in _FROM_HEADER.items() if isinstance(given.get(name), kind)}


def worst_first(rows: Iterable[Row]) -> list[Row]:
    """Within a verdict the unread come first. Alerts that were known before go below every other."""

    def order(row: Row) -> tuple:
        rank = VERDICTS.index(row.verdict if row.verdict in VERDICTS else "review")
        if row.novelty == UNCHANGED:
            rank = max(rank, VERDICTS.index("review"))
        cleared = row.verdict == "no_fracture_found"
        sizes = (-(size or 0) for size in (row.worst_grade, row.worst_height_loss, row.cobb_deg))
        bone = (row.bone != "low", not row.bone_notes) if cleared else (False, False)
        return rank, row.status != "unread", row.novelty, bone, *sizes, row.source

    return sorted(rows, key=order)


def worklist_line(row: Row) -> str:
    return csv_record(vars(row))


def worklist_csv(rows: Sequence[Row], line_of: Callable[[Row], str] = worklist_line) -> str:
    lines = (f"{rank},{line_of(row)}" for rank, row in enumerate(rows, start=1))
    return csv_heading(["rank", *COLUMNS]) + "".join(lines)


def csv_heading(columns: Sequence[str]) -> str:
    """With a byte order mark, without which Excel misreads accents."""
    return "\ufeff" + csv_lines([columns])


def csv_record(cells: Mapping[str, object]) -> str:
    """One line. A study's date is meant to be read as a date, so it alone gets no apostrophe."""
    return csv_lines([[_date(cell) if name == "study_date" else cell for name, cell in cells.items()]])


def _date(cell: object) -> object:
    try:
        return date.fromisoformat(str(cell))
    except ValueError:
        return cell


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    table = io.StringIO()
    csv.writer(table).writerows([_as_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    return table.getvalue()


def _as_text(cell: str) -> str:
    """An apostrophe stops a spreadsheet from taking text for a formula, a number or a date."""
    cell = re.sub(r"[\0-\x1f]", " ", cell)
    return f"'{cell}" if _TAKEN_FOR_A_NUMBER.fullmatch(cell) else _FORMULA.sub(r"\1'", cell)
