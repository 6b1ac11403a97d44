"""Which vertebrae a page draws attention to, and what it says beside each. Marks follow the finding."""

import re
from html import escape
from typing import Literal

import numpy as np

from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.imaging.levels import LEVELS
from spinemetry.localisation.spine import Spine
from spinemetry.reports import wording
from spinemetry.reports.comparison_wording import change_text
from spinemetry.reports.page import Urgency
from spinemetry.studies import part_and_index

Mark = Literal["fracture", "doubt", "plain", "unassessed"]
URGENCY_OF_MARK: dict[Mark, Urgency | Literal[""]] = {
    "fracture": "alert",
    "doubt": "review",
    "plain": "",
    "unassessed": "unknown",
}
_LEVEL_OR_RUN = re.compile(r"\b([TL]\d+)(?:(?:-| to )([TL]\d+))?\b")


def mark_of(vertebra: Vertebra) -> Mark:
    if vertebra.finding == "fracture":
        return "fracture"
    if vertebra.flagged:
        return "doubt"
    return "plain" if vertebra.assessed or vertebra.reader else "unassessed"


def finding_text(vertebra: Vertebra) -> str:
    """A word or two, which are none for a normal body that no reader has spoken of."""
    if vertebra.reader:
        return "confirmed" if vertebra.confirmed else "no fracture"
    if not vertebra.assessed:
        return "not assessed"
    return "" if vertebra.finding == "normal" else vertebra.finding or ""


def on_slab(screening: Screening, spine: Spine) -> dict[int, np.ndarray]:
    """The outline of each vertebra that lies on one series' slab, by the vertebra's place."""
    found = {place: pictured(screening, place) for place in range(len(screening.vertebrae))}
    return {place: shown[1] for place, shown in found.items() if shown and shown[0] is spine}


def pictured(screening: Screening, place: int) -> tuple[Spine, np.ndarray] | None:
    """The spine that shows a vertebra, and its outline there. A reader may name a level that none shows."""
    if (spine := screening.parts[screening.vertebrae[place].series].spine) is None:
        return None
    outline = spine.bodies[part_and_index(screening, place)[1]].outline
    return (
        (spine, outline)
        if outline[:, 1].max() >= 0 and outline[:, 1].min() < len(spine.slab.pixels)
        else None
    )


def was_sampled(screening: Screening, vertebra: Vertebra) -> bool:
    """Whether the study's bone density rests on this body."""
    used = screening.bone.levels if screening.bone else ()
    return vertebra.level in used and vertebra.trabecular_hu is not None


def worth_a_look(screening: Screening) -> list[int]:
    """The places of the vertebrae that have a finding or a decision, or that a reason names. Worst first."""
    named = _levels_in(f"{screening.reason} {screening.doubt}")
    places = [
        place
        for place, v in enumerate(screening.vertebrae)
        if v.flagged
        or v.reader
        or v.grade
        or v.marrow
        or v.finding not in (None, "normal")
        or v.level in named
    ]

    def severity(place: int) -> tuple:
        v = screening.vertebrae[place]
        change = screening.comparison.of(place) if screening.comparison else None
        new = bool(change and change.is_loss)
        return not (v.flagged or v.confirmed), not new, wording.gravity(v)

    return sorted(places, key=severity)


def _levels_in(text: str) -> set[str]:
    """The levels that a sentence names, with those inside a run such as "T5-T8"."""
    named: set[str] = set()
    for first, last in _LEVEL_OR_RUN.findall(text):
        named.add(first)
        if first in LEVELS and last in LEVELS:
            named.update(LEVELS[LEVELS.index(first) : LEVELS.index(last) + 1])
    return named


def range_text(vertebra: Vertebra) -> str:
    """Such as "27-35%"."""
    if vertebra.height_loss_range is None:
        return ""
    low, high = (max(100 * loss, 0) for loss in vertebra.height_loss_range)
    return f"{low:.0f}\N{EN DASH}{high:.0f}%"


def probability_text(vertebra: Vertebra) -> str:
    """Never 0% or 100%, which no model can promise."""
    if (chance := wording.probability(vertebra)) is None:
        return ""
    return "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{chance:.0%}"


def description(screening: Screening, place: int) -> str:
    """As HTML: a vertebra's name and finding, then its signs, its measurements and its change."""
    vertebra = screening.vertebrae[place]
    change = screening.comparison.of(place) if screening.comparison else None
    finding = finding_text(vertebra) or "normal"
    if vertebra.reader:
        finding = (
            f"{'fracture, confirmed' if vertebra.confirmed else 'no fracture, as read'} by {vertebra.reader}"
        )
    loss = None
    if vertebra.height_loss is not None:
        loss = f"{vertebra.height_lost or ''} height loss {wording.loss_text(vertebra)}".strip()
        loss += f" (90% range {range_text(vertebra)})" if vertebra.height_loss_range else ""
    measured = vertebra.reader and vertebra.measured_grade is not None
    lines = [
        vertebra.reason,
        "; ".join(vertebra.signs),
        grade_text(vertebra) and f"grade {grade_text(vertebra)}",
        measured
        and f"measured as grade {vertebra.measured_grade}, {vertebra.measured_finding or 'unjudged'}",
        loss,
        probability_text(vertebra) and f"probability of a fracture {probability_text(vertebra)}",
        vertebra.marrow and f"{vertebra.marrow.kind} beside its neighbours, at {vertebra.marrow.hu:.0f} HU",
        change and change_text(change),
    ]
    details = "".join(
        f"<li>{escape(wording.sentence(line))}</li>" for line in lines if isinstance(line, str) and line
    )
    return f"<b>{escape(wording.labels(screening)[place])}</b>: {escape(finding)}<ul>{details}</ul>"


def grade_text(vertebra: Vertebra) -> str:
    """Such as "2, moderate wedge". Nothing for grade 0."""
    if not vertebra.grade:
        return ""
    return f"{vertebra.grade}, {wording.SEVERITIES[vertebra.grade]} {vertebra.shape or ''}".strip()
