"""A stored case as one row of the worklist."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from spinemetry.cases.ct_opinions import with_opinions
from spinemetry.cases.decisions import Decision, Dismissal, Opinion, Referral, standing
from spinemetry.cases.places import vertebra_at
from spinemetry.cases.stored_case import StoredCase
from spinemetry.endplates.result import Curve, Measurement
from spinemetry.fractures.result import Screening
from spinemetry.fractures.verdict import further_reason
from spinemetry.reports import cobb_wording, wording
from spinemetry.reports.bone_wording import bone_flags
from spinemetry.reports.comparison_wording import change_flags, novelty
from spinemetry.reports.worklist import NEW, NOT_KNOWN, Row, header_cells

_PREFIXES = {
    wording.SUSPECTED: "Suspected: ",
    wording.POSSIBLE: "Possible: ",
    wording.UNCERTAIN: "Uncertain: ",
    wording.DEFORMITY: "Deformity: ",
    wording.NOT_A_FRACTURE: "No fracture: ",
    wording.CONFIRMED: "Confirmed: ",
}


def case_row(case: StoredCase) -> Row:
    result, decisions = case.result, case.standing
    row = Row(
        case.folder.name,
        case.source,
        result.verdict,
        reason=(result.reason or "") if isinstance(result, Measurement) else further_reason(result),
        corrected=case.edited or bool(decisions),
        kind=case.kind,
        status=result.status,
        measured_verdict=case.measured.verdict,
        **_signatures(decisions),
        **header_cells(vars(result.scan)),
    )
    return replace(row, **(_film(result) if isinstance(result, Measurement) else _ct(result)))


def as_decided(row: Row, decisions: Sequence[Decision]) -> Row:
    """The row of a case whose result can't be read, with the fractures that these decisions confirm."""
    decided = with_opinions(Screening("not_assessed", None), standing(decisions))
    return replace(row, confirmed=_confirmed(decided), **_signatures(standing(decisions)))


def gist(result: Screening | Measurement) -> str:
    """A result in one line."""
    if isinstance(result, Measurement):
        return f"{result.verdict}; {cobb_wording.headline(result)}"
    return "; ".join(filter(None, [result.verdict, _finding(result), wording.assessed_levels(result)]))


def _signatures(decisions: Sequence[Decision]) -> dict[str, Any]:
    readings = [decision for decision in decisions if decision.is_reading]
    return {
        "reader": readings[-1].reader if readings else "",
        "decided_at": _time(readings),
        "referred_at": _time([decision for decision in decisions if decision.has(Referral)]),
    }


def _time(decisions: list[Decision]) -> str:
    return datetime.fromisoformat(decisions[-1].time).isoformat(timespec="seconds") if decisions else ""


def _finding(screening: Screening) -> str:
    groups = wording.finding_groups(screening).items()
    text = ". ".join(_PREFIXES[term] + text.replace(", ", " ", 1) for term, text in groups)
    return text.removeprefix(_PREFIXES[wording.SUSPECTED])


def _confirmed(screening: Screening) -> str:
    confirmed = sorted(
        (vertebra for vertebra in screening.vertebrae if vertebra.confirmed), key=wording.gravity
    )
    return "; ".join(
        f"{vertebra.level or 'unnamed level'} {wording.SEVERITIES.get(vertebra.grade or 0, '')}".strip()
        for vertebra in confirmed
    )


def _disputes(screening: Screening) -> list[str]:
    """A denial takes a patient off the nurse's list, and its reader may not have seen the confirmation."""
    words: dict[int, dict[str, bool]] = defaultdict(dict)
    for decision in standing(screening.decisions):
        reader = decision.reader.casefold()
        if decision.has(Dismissal):
            for own in words.values():
                own[reader] = False
        for opinion in decision.each(Opinion):
            if (index := vertebra_at(screening, opinion.place)) is not None:
                words[index][reader] = opinion.fracture
    return [
        f"readers disagree on {screening.vertebrae[index].level or 'a vertebra'}"
        for index, own in sorted(words.items())
        if len(set(own.values())) > 1
    ]


def _ct(screening: Screening) -> dict[str, Any]:
    assessed = [vertebra for vertebra in screening.vertebrae if vertebra.assessed]
    unsettled = [vertebra for vertebra in assessed if vertebra.confirmed or not vertebra.reader]
    worst = max(unsettled, key=lambda v: (v.grade or 0, v.height_loss or 0), default=None)
    loss = None if worst is None or worst.height_loss is None else wording.rounded_loss(worst.height_loss, 3)
    doubts = ["the numbering of the levels is uncertain"] * wording.numbering_in_doubt(screening)
    doubts += _disputes(screening)
    if (
        screening.doubt
        and screening.status != "dismissed"
        and screening.doubt not in (screening.reason or "")
    ):
        doubts.insert(0, screening.doubt)
    return {
        "finding": _finding(screening),
        "worst_grade": (worst.grade if worst else 0) if assessed else None,
        "worst_height_loss": loss,
        "levels_assessed": " ".join(vertebra.level or "?" for vertebra in assessed),
        "doubts": " ".join(map(wording.sentence, doubts)),
        "confirmed": _confirmed(screening),
        "bone": (screening.bone and screening.bone.category) or "",
        "l1_hu": screening.bone and round(screening.bone.l1_hu),
        "corrected_hu": screening.bone and screening.bone.corrected_hu and round(screening.bone.corrected_hu),
        "bone_notes": bone_flags(screening),
        "change": change_flags(screening),
        "novelty": novelty(screening),
    }


def _film(result: Measurement) -> dict[str, Any]:
    def angle(curve: Curve) -> str:
        return f"{round(curve.cobb_deg)}{cobb_wording.DEGREES}" + " (doubtful)" * (not curve.accepted)

    doubts = ["A lesser curve rests on a doubtful endplate."] * any(not c.accepted for c in result.curves[1:])
    if not result.levels_certain and any(line.level for line in result.endplates):
        doubts.append("The numbering of the levels is uncertain.")
    cells: dict[str, Any] = {"doubts": " ".join(doubts)}
    if result.sagittal:
        cells["finding"] = cobb_wording.headline(result)
    elif result.curves:
        cells["finding"] = f"Cobb {', '.join(map(angle, result.curves))}"
        cells["cobb_deg"] = round(max(curve.cobb_deg for curve in result.curves), 1)
    if result.comparison:
        cells["change"] = cobb_wording.change_sentence(result.comparison)
        cells["novelty"] = NEW if result.comparison.status in ("new", "worse") else NOT_KNOWN
    return cells
