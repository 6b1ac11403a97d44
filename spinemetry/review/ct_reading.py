"""What the page of a CT says, and what a reader can decide on it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spinemetry.cases.ct_choices import index_of
from spinemetry.cases.decisions import Place
from spinemetry.cases.places import vertebra_at
from spinemetry.cases.slices import HU_OF_CODE
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.imaging.levels import HEAD_TO_FOOT, is_screened
from spinemetry.reports import screening_page, wording
from spinemetry.reports.comparison_wording import comparison_rule
from spinemetry.reports.heights_table import heights_section
from spinemetry.reports.page import paragraphs, paste
from spinemetry.reports.summary import summary
from spinemetry.reports.vertebra_marks import (
    URGENCY_OF_MARK,
    description,
    finding_text,
    mark_of,
    worth_a_look,
)
from spinemetry.review.ct_panes import panes, target_of

WINDOWS = (("bone", (300, 1200)), ("marrow", (200, 600)), ("soft tissue", (50, 400)))
"""Level and width, in HU."""


def content(screening: Screening, folder: Path) -> dict[str, Any]:
    """For the template. The page opens on the worst finding that is still open."""
    vertebrae, order = screening.vertebrae, worth_a_look(screening)
    waiting = [place for place in order if vertebrae[place].flagged]
    first = waiting or order or [len(vertebrae) // 2] * bool(vertebrae)
    rule = paragraphs(comparison_rule(screening), kind="note")
    return {
        "panes": list(panes(screening, folder)),
        "banner": screening_page.verdict_banner(screening),
        "paste": paste(summary(screening)),
        "details": heights_section(screening) + screening_page.remarks(screening) + rule,
        "items": [
            {
                "target": target_of(vertebra),
                "label": label,
                "urgency": URGENCY_OF_MARK[mark_of(vertebra)],
                "finding": finding_text(vertebra),
                "description": description(screening, place),
            }
            for place, (vertebra, label) in enumerate(zip(vertebrae, wording.labels(screening), strict=True))
        ],
        "findings": [target_of(vertebrae[place]) for place in waiting],
        "levels": ["", *filter(is_screened, HEAD_TO_FOOT)],
        "settings": {
            "first": target_of(vertebrae[first[0]]) if first else None,
            "values": HU_OF_CODE.round().astype(int).tolist(),
            "unit": "HU",
            "windows": WINDOWS,
        },
    }


def choices(screening: Screening, sent: Mapping[str, Any]) -> dict[str, Any]:
    """What the page sent, in the words of `decide`."""
    match sent["action"]:
        case "confirm_all":
            return {"confirm": True}
        case "dismiss_all":
            return {"dismiss": True}
        case "add_missed":
            return {"missed": {sent["missed"]: int(sent["grade"])}}
        case "dismiss" if _means_whole_scan(screening, sent["target"]):
            return {"dismiss": True}
    place = _place_of(screening, sent["target"])
    match sent["action"]:
        case "grade":
            return {"grades": {place: sent["grade"]}}
        case "rename":
            return {"levels": {place: sent["level"]}}
        case "confirm" | "dismiss" if place not in worth_a_look(screening):
            name = wording.labels(screening)[place]
            raise InputError(f"{name} has no finding. Press F for a finding, or give {name} a grade.")
    return {{"confirm": "fractures", "dismiss": "not_fractures"}[sent["action"]]: [place]}


def _means_whole_scan(screening: Screening, target: str | None) -> bool:
    """With no finding to dismiss. A key pressed twice, or by two readers, still means the one vertebra."""
    if any(vertebra.flagged or vertebra.confirmed for vertebra in screening.vertebrae):
        return False
    return target is None or screening.vertebrae[_place_of(screening, target)].reader is None


def _place_of(screening: Screening, target: str | None) -> int:
    if target is None:
        raise InputError("No vertebra was outlined. Add a missed fracture, or dismiss the scan.")
    if "," not in target:
        return index_of(screening, target)
    series, x, y, z = target.split(",")
    frame = screening.parts[int(series)].scan.frame_of_reference_uid
    if (place := vertebra_at(screening, Place(np.array([x, y, z], float), frame))) is None:
        raise InputError("Another reader has removed that vertebra. Reload the page.")
    return place
