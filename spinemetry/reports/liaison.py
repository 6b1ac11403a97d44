"""For a fracture liaison service: whom to call, and how the months have gone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from spinemetry.cases.priors import is_identifying
from spinemetry.reports.worklist import FOR_A_READER, Row, csv_heading, csv_record


@dataclass(frozen=True)
class ConfirmedPatient:
    """A patient with a confirmed fracture, as their latest such study has them."""

    patient_id: str
    issuer_of_patient_id: str
    accession_number: str
    study_date: str
    age_years: int | None
    sex: str
    fractures: str
    bone: str
    status: str
    """It is "confirmed" until the patient is referred, and again when a later study is confirmed."""
    reader: str
    decided_at: str
    referred_at: str
    case: str
    source: str
    other_cases: str
    """The patient's other studies with a confirmed fracture."""


@dataclass(frozen=True)
class Month:
    """Counts of CT studies."""

    month: str
    """Of the studies, as in 2025-03. Empty for those without a date."""
    screened: int
    failed: int
    """Those that couldn't be screened, or whose result can't be read. They aren't among the screened."""
    alerted: int
    """Measured as a suspected fracture."""
    confirmed: int
    """With a confirmed fracture, alerted or not, and referred or not."""
    dismissed: int
    referred: int
    unread: int
    """Suspected fractures and cases for review that nobody has settled."""
    share_confirmed: float | None
    """Of the alerts."""


def referrals(rows: Iterable[Row]) -> list[ConfirmedPatient]:
    """Those who wait come first, the longest at the top. A study that names no patient stands alone."""
    patients: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows:
        if row.confirmed:
            known = is_identifying(row.patient_id)
            patients[(row.issuer_of_patient_id, row.patient_id) if known else (row.case,)].append(row)
    listed = map(_referral, patients.values())
    return sorted(listed, key=lambda each: (each.status == "referred", each.decided_at, each.case))


def _referral(rows: list[Row]) -> ConfirmedPatient:
    *others, latest = sorted(rows, key=lambda row: (row.study_date, row.decided_at, row.case))
    referred_at = max(row.referred_at for row in rows)
    referred = latest.referred_at or referred_at > latest.decided_at
    own: dict[str, Any] = {
        "fractures": latest.confirmed,
        "status": "referred" if referred else "confirmed",
        "referred_at": referred_at,
        "other_cases": " ".join(row.case for row in others),
    }
    cells = vars(latest) | own
    return ConfirmedPatient(**{field.name: cells[field.name] for field in fields(ConfirmedPatient)})


def referrals_csv(rows: Iterable[Row]) -> str:
    lines = (csv_record(vars(referral)) for referral in referrals(rows))
    return csv_heading([field.name for field in fields(ConfirmedPatient)]) + "".join(lines)


def monthly_audit(rows: Iterable[Row]) -> list[Month]:
    """The latest month first, and last of all the whole, as the month "All"."""
    studies = [row for row in rows if row.kind != "radiograph"]
    months: dict[str, list[Row]] = defaultdict(list)
    for row in studies:
        months[row.study_date[:7]].append(row)
    return [
        *(_counts(month, months[month]) for month in sorted(months, reverse=True)),
        _counts("All", studies),
    ]


def _counts(month: str, rows: Sequence[Row]) -> Month:
    alerts = [row for row in rows if row.measured_verdict == "suspected_fracture"]
    failed = sum(row.verdict == "failed" for row in rows)
    return Month(
        month,
        screened=len(rows) - failed,
        failed=failed,
        alerted=len(alerts),
        confirmed=sum(bool(row.confirmed) for row in rows),
        dismissed=sum(row.status == "dismissed" for row in rows),
        referred=sum(bool(row.confirmed and row.referred_at) for row in rows),
        unread=sum(row.status == "unread" and row.verdict in FOR_A_READER for row in rows),
        share_confirmed=sum(bool(row.confirmed) for row in alerts) / len(alerts) if alerts else None,
    )
