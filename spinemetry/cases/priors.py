"""Link the studies of each patient in a folder of results.

Only the links are stored. Comparisons are made on loading, so they follow every correction of either study.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spinemetry.cases.result_file import Document, kind_of, read_document, write_document
from spinemetry.cases.storage import RESULT
from spinemetry.errors import InputError

LINKS, LINKS_FORMAT = "priors.json", 1
MOST_PRIORS = 10
"""A case is linked with this many of the latest studies before it."""
_PLACEHOLDER = re.compile(
    r"|0+|9{4,}|x+|n|na|no|nil|none|null|nan|id|noid|empty|blank|unk|unknown|missing|notavailable|notprovided"
    r"|unidentified|anon|anonym|anonymous|anonymi[sz]ed?|deid|deidentified|removed|redacted|hidden"
    r"|test|demo|dummy|default|temp|phantom|trauma|emergency|(john|jane)doe"
)


@dataclass(frozen=True, eq=False)
class Prior:
    result: Any
    """An earlier `Screening` or `Measurement`, with its readers' decisions and its own comparison."""
    case: str | None = None
    """The name of its folder."""


@dataclass(frozen=True)
class Visit:
    """What linking needs to know of a case."""

    patient: tuple[str, ...]
    """The ID and its issuer, the kind of study, and a film's view."""
    date: str
    time: str
    study_uid: str

    def precedes(self, other: "Visit") -> bool:
        """Two exports of one study have no order, nor have two studies of one day without their times."""
        if self.study_uid and self.study_uid == other.study_uid:
            return False
        return self.date < other.date or (self.date == other.date and "" < self.time < other.time)


def is_identifying(patient_id: str | None) -> bool:
    """False for a blank ID, and for what anonymisers and registration desks put in place of one."""
    letters = re.sub(r"[\W_]", "", (patient_id or "").lower())
    return not _PLACEHOLDER.fullmatch(re.sub(r"^patient(id)?|patient(id)?$", "", letters))


def visit_of(document: Document) -> Visit | None:
    """Of a `result.json`. None if it links nothing."""
    scan = document.get("scan")
    keys = "patient_id", "issuer_of_patient_id", "study_date", "study_time", "study_uid"
    patient, issuer, date, time, uid = (
        str(scan.get(key) or "").strip() if isinstance(scan, dict) else "" for key in keys
    )
    if not (is_identifying(patient) and date and (document.get("vertebrae") or document.get("endplates"))):
        return None
    return Visit((patient, issuer, kind_of(document), str(document.get("view", ""))), date, time, uid)


def earlier_cases(visits: Mapping[str, Visit | None]) -> dict[str, list[str]]:
    """For each case by name, the names of the patient's earlier studies, the latest first."""
    patients: dict[tuple[str, ...], dict[str, Visit]] = defaultdict(dict)
    for name, visit in visits.items():
        if visit:
            patients[tuple(visit.patient)][name] = visit
    earlier: dict[str, list[str]] = {name: [] for name in visits}
    for own in patients.values():
        latest_first = sorted(own, key=lambda name: (own[name].date, own[name].time, name), reverse=True)
        for name, visit in own.items():
            earlier[name] = [other for other in latest_first if own[other].precedes(visit)][:MOST_PRIORS]
    return earlier


def link_studies(out: Path, earlier: Mapping[str, list[str]]) -> None:
    """Store what `earlier_cases` gave for some cases of a folder. An order that was given stays."""
    for name, names in earlier.items():
        if not _stored(out / name).get("given"):
            _store_links(out / name, names)


def link_in_order(folders: Sequence[Path]) -> None:
    """Link cases of one folder as one patient's visits, the first one first, whatever their headers say."""
    names = [folder.name for folder in folders]
    for place, folder in enumerate(folders):
        _store_links(folder, names[:place][::-1][:MOST_PRIORS], given=len(names) > 1)


def earlier_folders(folder: Path) -> tuple[Path, ...]:
    """The latest first. Only cases beside this one that still have a result."""
    cases = (folder.parent / name for name in _names(_stored(folder).get("earlier")))
    return tuple(case for case in cases if (case / RESULT).is_file())


def _store_links(folder: Path, earlier: list[str], given: bool = False) -> None:
    links = {"format": LINKS_FORMAT, "earlier": earlier, "given": given}
    if not (earlier or given):
        (folder / LINKS).unlink(missing_ok=True)
    elif links != _stored(folder):
        write_document(folder / LINKS, links)


def _stored(folder: Path) -> Document:
    """Damaged links count as none, and are written anew."""
    try:
        return read_document(folder / LINKS, LINKS_FORMAT)
    except InputError:
        return {}


def _names(stored: Any) -> Iterable[str]:
    """A link never leads out of the folder of results."""
    names = stored if isinstance(stored, list) else ()
    return (name for name in names if isinstance(name, str) and re.fullmatch(r"(?!\.+$)[^/\\\0]+", name))
