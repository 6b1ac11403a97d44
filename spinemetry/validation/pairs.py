"""What was measured, beside what people said of the same scan, vertebra or angle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from spinemetry.cases.decisions import Place
from spinemetry.cases.places import vertebra_at
from spinemetry.cases.stored_case import StoredCase, open_case
from spinemetry.endplates.result import Measurement
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.imaging.levels import HEAD_TO_FOOT, rank
from spinemetry.progress import Progress
from spinemetry.reports.worklist import FOR_A_READER, Row
from spinemetry.validation.reference import UNGRADED, Reading


@dataclass(frozen=True)
class Pair:
    case: str
    """The name of its folder."""
    name: str
    patient: str
    """Its patient's ID or, without one, its own folder's name."""
    subject: str
    """A level, the name of an angle, or "scan"."""
    reference: float
    measured: float | None
    """A grade or degrees. Only a fracture has a grade above 0. None if it wasn't assessed."""
    said: str
    """The verdict on a scan or film, or the finding on a vertebra."""
    flagged: bool
    """Whether a reader was asked to look."""
    score: float | None = None
    note: str = ""


@dataclass
class Pairs:
    scans: list[Pair] = field(default_factory=list)
    vertebrae: list[Pair] = field(default_factory=list)
    angles: list[Pair] = field(default_factory=list)


def against_table(
    out: Path, matched: Sequence[tuple[Reading, Row]], films: bool, progress: Progress
) -> Pairs:
    """The readers' decisions are left out, or the table would be held against people and not the software."""
    pairs = Pairs()
    for done, (reading, row) in enumerate(matched):
        progress("Reading results", done / len(matched))
        who = row.case, reading.name, row.patient_id or row.case
        measured = None if row.verdict == "failed" else open_case(out / row.case, priors=False).measured
        if films:
            pairs.angles += _angles(who, reading.angles, measured or Measurement("not_assessed", row.reason))
        elif reading.grades:
            screening = measured or Screening("not_assessed", row.reason)
            pairs.scans.append(_scan(who, list(reading.grades.values()), screening))
            for level in filter(reading.grades.__contains__, HEAD_TO_FOOT):
                ours = max((v for v in screening.vertebrae if v.level == level), key=_gravity, default=None)
                pairs.vertebrae.append(_vertebra(who, level, reading.grades[level], ours, screening))
    failed = {row.case for _, row in matched if row.verdict == "failed"}
    for own in (pairs.scans, pairs.vertebrae, pairs.angles):
        own[:] = [replace(pair, said="failed") if pair.case in failed else pair for pair in own]
    return pairs


def against_decisions(out: Path, rows: Sequence[Row], progress: Progress) -> Pairs:
    """The cases that a reader has settled. An unflagged vertebra that they left alone counts as sound."""
    pairs = Pairs()
    settled = [row for row in rows if row.status != "unread" and row.verdict != "failed"]
    for done, row in enumerate(settled):
        progress("Reading results", done / len(settled))
        case, who = (
            open_case(out / row.case, priors=False),
            (row.case, row.source, row.patient_id or row.case),
        )
        if case.kind == "ct":
            pairs.vertebrae += (vertebrae := list(_as_decided(who, case)))
            pairs.scans.append(_scan(who, [int(pair.reference) for pair in vertebrae], case.measured))
        elif row.status != "dismissed":
            pairs.angles += _angles(who, _degrees(case.result), case.measured)
    return pairs


def _as_decided(who: tuple[str, str, str], case: StoredCase) -> Iterator[Pair]:
    """By place, since the reader may have renamed, added or moved a body."""
    for read in case.result.vertebrae:
        if read.assessed and not read.flagged:
            frame = case.result.parts[read.series].scan.frame_of_reference_uid
            index = vertebra_at(case.measured, Place(read.centre_lps, frame))
            ours = None if index is None else case.measured.vertebrae[index]
            grade = (read.grade or UNGRADED) if read.confirmed else 0
            yield _vertebra(who, read.level or "?", grade, ours, case.measured)


def _gravity(vertebra: Vertebra) -> int:
    """A deformity has a height grade too, but Genant's readers give it none."""
    if not vertebra.assessed:
        return -1
    return max(vertebra.grade or 0, 1) if vertebra.finding == "fracture" else 0


def _scan(who: tuple[str, str, str], grades: list[int], screening: Screening) -> Pair:
    worst = max(grades, default=0) or min(grades, default=0)
    assessed = [vertebra for vertebra in screening.vertebrae if vertebra.assessed]
    measured = None if screening.verdict == "not_assessed" else max(map(_gravity, assessed), default=0)
    flagged = screening.verdict in FOR_A_READER
    score = max((vertebra.score or 0 for vertebra in assessed), default=None)
    found = [f"{vertebra.level} grade {grade}" for vertebra in assessed if (grade := _gravity(vertebra))]
    note = "; ".join(filter(None, [", ".join(found), screening.reason]))
    return Pair(*who, "scan", worst, measured, screening.verdict, flagged, score, note)


def _vertebra(
    who: tuple[str, str, str], level: str, grade: int, ours: Vertebra | None, screening: Screening
) -> Pair:
    if ours is None or not ours.assessed:
        why = ours.reason if ours else screening.reason if not screening.vertebrae else "not found"
        return Pair(*who, level, grade, None, "not_assessed", bool(ours and ours.flagged), note=why or "")
    notes = [f"{ours.height_loss or 0:.0%} height loss", *ours.signs]
    if grade and not _gravity(ours) and not screening.levels_certain and ours.level:
        beside = [v for v in screening.vertebrae if v.level and abs(rank(v.level) - rank(ours.level)) == 1]
        if not ours.flagged and any(vertebra.flagged for vertebra in beside):
            notes.append("the levels are uncertain, and a neighbour was flagged")
    return Pair(
        *who, level, grade, _gravity(ours), ours.finding or "", ours.flagged, ours.score, "; ".join(notes)
    )


def _degrees(film: Measurement) -> dict[str, float]:
    angles = {"cobb": max((curve.cobb_deg for curve in film.curves), default=None)}
    for name in ("kyphosis", "lordosis", "sacral_slope"):
        angles[name] = getattr(film.sagittal, f"{name}_deg") if film.sagittal else None
    return {name: abs(degrees) for name, degrees in angles.items() if degrees is not None}


def _angles(who: tuple[str, str, str], reference: dict[str, float], film: Measurement) -> list[Pair]:
    ours, flagged = _degrees(film), film.verdict != "measured"
    return [
        Pair(*who, name, degrees, ours.get(name), film.verdict, flagged, note=film.reason or "")
        for name, degrees in reference.items()
    ]
