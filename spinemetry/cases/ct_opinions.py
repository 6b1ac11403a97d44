"""A CT's findings, verdict and status once readers have given their word."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinemetry.cases.ct_in_force import opinions_in_force
from spinemetry.cases.ct_outlines import place_among, with_vertebrae
from spinemetry.cases.decisions import (
    Decision,
    Dismissal,
    Opinion,
    Place,
    Referral,
    StatedVerdict,
    Withdrawal,
)
from spinemetry.cases.places import all_among, extent_of, flagged_places, share_frame, vertebra_at
from spinemetry.fractures.result import Finding, Screening, Vertebra
from spinemetry.fractures.verdict import with_verdict
from spinemetry.localisation.outline import POINTS
from spinemetry.result import Status
from spinemetry.studies import merged


def with_opinions(screening: Screening, decisions: Sequence[Decision]) -> Screening:
    """Findings and grades as the readers gave them, the last word on each vertebra prevailing."""
    opinions, ruling = opinions_in_force(screening, decisions), _ruling(screening, decisions)
    if not opinions and ruling is None:
        return screening
    for reader, opinion in opinions:
        screening = _with_opinion(screening, reader, opinion)
    if screening.series:  # a disagreement between them ends with the reader's word
        series = tuple(_with_verdict(part, ruling) for part in screening.series)
        screening = replace(screening, series=series, doubt=merged(series).doubt)
    return _with_verdict(screening, ruling)


def _ruling(screening: Screening, decisions: Sequence[Decision]) -> Dismissal | StatedVerdict | None:
    """The word on the whole scan. A typed verdict gives way to any later opinion, and to a new finding."""
    ruling: Dismissal | StatedVerdict | None = None
    flagged = flagged_places(screening)
    for decision in decisions:
        for change in decision.changes:
            if isinstance(change, Dismissal):
                ruling = change if _covers(decision, screening) else None
            elif isinstance(change, StatedVerdict):
                holds = _covers(decision, screening) and all_among(flagged, decision.seen)
                ruling = change if holds else None
            elif isinstance(change, Opinion) and isinstance(ruling, StatedVerdict):
                ruling = None
    return ruling


def _with_verdict(screening: Screening, ruling: Dismissal | StatedVerdict | None) -> Screening:
    if isinstance(ruling, StatedVerdict):
        return replace(screening, verdict=ruling.verdict)
    if isinstance(ruling, Dismissal) and not any(v.flagged or v.confirmed for v in screening.vertebrae):
        return replace(screening, verdict="no_fracture_found", reason=None)
    return with_verdict(screening) if screening.vertebrae else screening


def ct_status(screening: Screening, decisions: Sequence[Decision]) -> Status:
    """One confirmed fracture settles a case, whatever else its reader saw. A dismissal must cover all."""
    waiting = flagged_places(screening)
    if not all_among(waiting, _passed_over(decisions)):
        return "unread"
    if any(vertebra.confirmed for vertebra in screening.vertebrae):
        return "referred" if any(decision.has(Referral) for decision in decisions) else "confirmed"
    readings = [decision for decision in decisions if decision.has(Opinion, Dismissal)]
    denied = any(vertebra.reader for vertebra in screening.vertebrae)
    if waiting or not (denied or any(decision.has(Dismissal) for decision in readings)):
        return "unread"
    # A doubt outlives the denial of a finding. The case is answered, unless that doubt was all or may be new.
    answered = any(decision.seen for decision in readings) and _covers(readings[-1], screening)
    return "dismissed" if answered or screening.verdict == "no_fracture_found" else "unread"


def _passed_over(decisions: Sequence[Decision]) -> list[Place]:
    """The findings that readers saw and left open. One whose denial has lapsed isn't among them."""
    places: list[Place] = []
    for decision in decisions:
        if decision.has(Opinion, Dismissal):
            spoken_of = [opinion.place for opinion in decision.each(Opinion)]
            places = [p for p in (*places, *decision.seen) if not all_among([p], spoken_of)]
        places += [withdrawal.place for withdrawal in decision.each(Withdrawal)]
    return places


def _covers(decision: Decision, screening: Screening) -> bool:
    return set(extent_of(screening)) <= set(decision.extent)


def _with_opinion(screening: Screening, reader: str, opinion: Opinion) -> Screening:
    """In the study's own list, and in that of each series which shows the vertebra."""
    vertebrae, parts = list(screening.vertebrae), list(screening.series)
    index = vertebra_at(screening, opinion.place)
    if index is not None:
        vertebrae[index] = _judged(vertebrae[index], reader, opinion)
        parts = [
            part if vertebra_at(part, opinion.place) is None else _with_opinion(part, reader, opinion)
            for part in parts
        ]
        return replace(screening, vertebrae=tuple(vertebrae), series=tuple(parts))
    if not opinion.fracture:
        return screening
    point = opinion.place.point
    missed = _judged(
        Vertebra(opinion.level, False, None, point, np.tile(point, (POINTS, 1)), 0.0), reader, opinion
    )
    index = place_among(vertebrae, point)
    if not parts:
        return with_vertebrae(screening, [*vertebrae[:index], missed, *vertebrae[index:]])
    frames = [share_frame(part.scan.frame_of_reference_uid, opinion.place.frame) for part in parts]
    series = frames.index(True) if any(frames) else 0
    parts[series] = _with_opinion(parts[series], reader, opinion)
    vertebrae.insert(index, replace(missed, series=series))
    return replace(screening, vertebrae=tuple(vertebrae), series=tuple(parts))


def _judged(vertebra: Vertebra, reader: str, opinion: Opinion) -> Vertebra:
    grade = vertebra.grade if opinion.grade is None else opinion.grade
    finding: Finding = "fracture" if opinion.fracture else "deformity" if grade else "normal"
    first = vertebra.reader is None
    return replace(
        vertebra,
        assessed=True,
        reason=None,
        finding=finding,
        grade=grade,
        shape=vertebra.shape if grade else None,
        near_grade_boundary=vertebra.near_grade_boundary and opinion.grade is None,
        reader=reader,
        measured_finding=vertebra.finding if first else vertebra.measured_finding,
        measured_grade=vertebra.grade if first else vertebra.measured_grade,
    )
