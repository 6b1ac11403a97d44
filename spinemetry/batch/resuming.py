"""Whether a stored result still holds. Nothing here writes."""

from dataclasses import dataclass, replace
from pathlib import Path

from spinemetry.batch.cases import Case
from spinemetry.batch.fingerprint import Fingerprint, Settings
from spinemetry.batch.first_release import origin_of
from spinemetry.batch.tasks import Task
from spinemetry.cases.result_file import Document, NewerFormat, read_document
from spinemetry.cases.storage import DECISIONS, RESULT, is_edited
from spinemetry.errors import InputError
from spinemetry.options import CobbOptions, ScreenOptions
from spinemetry.reports.worklist import FOR_A_READER

_EDITED = "the model or options have changed, but result.json holds corrections; move it away first"
_GIVEN = "the model or options have changed, but the points, side or view that it had weren't given again"


@dataclass(frozen=True)
class Plan:
    fingerprint: Fingerprint
    """Of the case as it is now."""
    redo: bool = True
    hindrance: str | None = None
    """Why a result is kept although it is out of date."""
    input_changed: bool = False
    other_images: bool = False
    """Whether the input was replaced, so that nothing that was decided about it applies any more."""
    earlier: Fingerprint | None = None
    first_corrections: ScreenOptions | CobbOptions | None = None
    """The anchor or end vertebrae of a result of format 1, which weren't stored as decisions."""
    is_alert: bool = False
    """Whether the stored result asks for a reader."""


def stored_document(folder: Path) -> Document | None:
    """None if there is no result, or a damaged one."""
    try:
        return read_document(folder / RESULT)
    except NewerFormat:
        raise
    except InputError:
        return None


def plan_for(folder: Path, case: Case, task: Task, settings: Settings) -> Plan:
    if (document := stored_document(folder)) is None:
        return Plan(Fingerprint.of(case, settings))
    then, corrections = Fingerprint.parse(document.get("fingerprint")), None
    now = Fingerprint.of(case, settings, then)
    if not then and document.get("fingerprint"):
        origin = origin_of(document, folder, case, task, now)
        then, corrections = origin.fingerprint, origin.options
    then = then or replace(now, options="")  # someone has put a result of their own here
    plan = Plan(
        now, earlier=then, first_corrections=corrections, is_alert=document.get("verdict") in FOR_A_READER
    )

    if (then.scan, then.mask) != (now.scan, now.mask):
        return replace(plan, input_changed=True, other_images=not _same_images(document, case, then, now))
    lacks_files = any(not document.get(extra) for extra in task.extras)
    asked_anew = then.options != now.options or now.given not in ("", then.given)
    if is_edited(document):
        return replace(plan, redo=False, hindrance=_EDITED if asked_anew else None)
    if then.given and not now.given:
        return replace(plan, redo=False, hindrance=_GIVEN if asked_anew or lacks_files else None)
    lacks_slices = plan.is_alert and document.get("slices") is False
    outdated = (then.release != now.release or lacks_slices) and not is_decided(folder)
    return replace(plan, redo=asked_anew or lacks_files or outdated)


def is_decided(folder: Path) -> bool:
    if not (folder / DECISIONS).exists():
        return False
    from spinemetry.cases.stored_case import open_case

    return open_case(folder, priors=False).status != "unread"


def is_of(document: Document, case: Case) -> bool:
    """Whether a result comes from a series that a DICOM study still has."""
    scans = [part.get("scan") or {} for part in (document, *document.get("series", ()))]
    return any(scan.get(key) in case.uids for scan in scans for key in ("study_uid", "series_uid"))


def _same_images(document: Document, case: Case, then: Fingerprint, now: Fingerprint) -> bool:
    """A study may gain a series, and a scan another mask."""
    return is_of(document, case) if case.uids else bool(now.scan) and then.scan == now.scan
