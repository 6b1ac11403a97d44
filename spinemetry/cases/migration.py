"""From a `result.json` of any format, edited or not, to what was measured and what a reader changed in it."""

import re
from collections.abc import Iterator
from dataclasses import astuple, replace
from typing import get_args

import numpy as np

from spinemetry.cases.corrections import chosen_ends, line_change, numbering_of, opinion_on
from spinemetry.cases.ct_choices import renumbering
from spinemetry.cases.decisions import Change, Dismissal, Outline, StatedVerdict
from spinemetry.cases.places import vertebra_place
from spinemetry.cases.plain_data import from_plain
from spinemetry.cases.result_file import Document, kind_of
from spinemetry.cases.storage import unsealed
from spinemetry.endplates.editing import REJECTED, from_format_1
from spinemetry.endplates.result import Measurement
from spinemetry.fractures.bone import rated
from spinemetry.fractures.grading import genant_grade
from spinemetry.fractures.result import Height, Screening, Vertebra
from spinemetry.fractures.verdict import verdict_on, whole_doubt
from spinemetry.imaging.levels import LABELS

_SLICERS_NOTE = "A reader has reviewed or corrected this result in 3D Slicer."
_READERS_NOTE = re.compile(r"\S+ measures grade \d, and the reader .*")
_NO_DOUBT = re.compile(
    r"mild height loss may be .*|fewer than \d vertebrae .*"
    r"|.*: each close to mild height loss|no whole thoracic .*"
)
"""The reasons of format 1 that follow from the vertebrae."""
_NEARLY_MILD = re.compile(r"(\w+(?:, \w+)*): each close to mild height loss")


def stated_result(document: Document) -> Screening | Measurement:
    """What the file says, in today's fields. Raises ValueError if it isn't a result."""
    first_format = document["format"] == 1
    if kind_of(document) == "radiograph":
        film = from_plain(Measurement, document)
        return from_format_1(film) if first_format else film
    screening = from_plain(Screening, document)
    if any(v.outline_lps.ndim != 2 or v.grade not in (None, 0, 1, 2, 3) for v in screening.vertebrae):
        raise ValueError("a vertebra needs an outline, and a grade from 0 to 3")
    if unknown := {vertebra.level for vertebra in screening.vertebrae} - {None, *LABELS}:
        raise ValueError(f"{unknown.pop()!r} is not a level such as T12 or L1")
    if not first_format:
        return screening
    own = "; ".join(f"{v.level}: {v.reason}" for v in screening.vertebrae if v.reason).split("; ")
    doubts = [d for d in (screening.reason or "").split("; ") if d not in own and not _NO_DOUBT.fullmatch(d)]
    nearly = _NEARLY_MILD.search(screening.reason or "")
    vertebrae = tuple(
        replace(v, finding="uncertain") if nearly and v.level in nearly[1].split(", ") and not v.grade else v
        for v in map(_with_finding, screening.vertebrae)
    )
    return rated(replace(screening, vertebrae=vertebrae, doubt="; ".join(doubts) or None))


def measured_and_changes(document: Document, edited: bool) -> tuple[Screening | Measurement, list[Change]]:
    """Only an edit of a verdict, level, grade, finding or line can be told. Others count as measured."""
    stated = stored = stated_result(document)
    changes: list[Change] = []
    if edited and isinstance(stated, Measurement):
        changes += _film_changes(stated)
    elif edited and isinstance(stated, Screening):
        stored = _as_stored(document, stated)
        changes += [*_slicer_changes(stored), *_ct_changes(document, stated, stored)]
    return stated_result(document["measured"]) if "measured" in document else stored, changes


def _as_stored(document: Document, stated: Screening) -> Screening:
    """Without a seal that fits, each grade is told from its height loss, and the verdict from the grades."""
    verdict, words = unsealed(document) or (document.get("measured_verdict"), [])
    if len(words) == len(stated.vertebrae):
        vertebrae = tuple(replace(v, **fields) for v, fields in zip(stated.vertebrae, words, strict=True))
    else:
        vertebrae = tuple(map(_by_height, stated.vertebrae))
    vertebrae = tuple(replace(v, assessed=v.grade is not None, measured_grade=None) for v in vertebrae)
    implied, reason = verdict_on(vertebrae, whole_doubt(stated))
    notes = tuple(note for note in stated.scan.notes if not _READERS_NOTE.fullmatch(note))
    return replace(
        stated,
        verdict=verdict or implied,
        reason=reason if vertebrae else stated.reason,
        vertebrae=vertebrae,
        scan=replace(stated.scan, notes=notes),
    )


def _with_finding(vertebra: Vertebra) -> Vertebra:
    """Format 1 judged by height alone."""
    if not (vertebra.heights_mm and vertebra.expected_heights_mm):
        return vertebra
    shares = np.divide(astuple(vertebra.heights_mm), astuple(vertebra.expected_heights_mm))
    lost = get_args(Height)[int(shares.argmin())]
    return replace(vertebra, finding="fracture" if vertebra.grade else "normal", height_lost=lost)


def _by_height(vertebra: Vertebra) -> Vertebra:
    if vertebra.height_loss is None:
        return replace(vertebra, grade=None, finding=None)
    grade = genant_grade(vertebra.height_loss)
    return vertebra if grade == vertebra.grade else _with_finding(replace(vertebra, grade=grade))


def _slicer_changes(stored: Screening) -> Iterator[Change]:
    """The first release gave a dragged outline a quality of exactly 1, which a mask's outlines have too."""
    if _SLICERS_NOTE not in stored.scan.notes:
        return
    if any(vertebra.fit_quality < 1 for vertebra in stored.vertebrae):
        dragged = (vertebra for vertebra in stored.vertebrae if vertebra.fit_quality == 1)
        yield from (Outline(vertebra_place(stored, v), v.level, v.outline_lps) for v in dragged)
    if stored.levels_certain and any(names := [vertebra.level for vertebra in stored.vertebrae]):
        yield numbering_of(stored, names)


def _ct_changes(document: Document, stated: Screening, stored: Screening) -> Iterator[Change]:
    triples = list(zip(document["vertebrae"], stated.vertebrae, stored.vertebrae, strict=True))
    if levels := {
        i: new.level for i, (_, new, old) in enumerate(triples) if new.level not in (old.level, None)
    }:
        yield renumbering(stored, levels)
    by_slicer = document["format"] == 1 and "measured_verdict" in document
    retyped = stated.verdict != stored.verdict and not by_slicer
    cleared = retyped and stated.verdict == "no_fracture_found"
    opinions = []
    for fields, new, old in triples:
        grade = (
            new.grade
            if new.grade != old.grade or (by_slicer and fields.get("reader_grade") is not None)
            else None
        )
        if fields.get("finding") in ("fracture", "deformity", "normal") and new.finding != old.finding:
            opinions.append(opinion_on(stored, old, new.finding == "fracture", grade))
        elif grade is not None:
            opinions.append(opinion_on(stored, old, grade > 0, grade))
        elif cleared and old.flagged:
            opinions.append(opinion_on(stored, old, False, None))
    yield from opinions
    if cleared:
        yield Dismissal()
    elif retyped and not opinions:
        yield StatedVerdict(stated.verdict)


def _film_changes(stated: Measurement) -> Iterator[Change]:
    """The classifier accepts a line from a quality of 0 up, and gives none to one that a person placed."""
    for line in stated.endplates:
        overruled = line.accepted and (line.quality is None or line.quality < 0)
        if overruled or line.reason == REJECTED or (not line.accepted and not line.reason):
            yield line_change(stated, line)
    if stated.end_vertebrae:
        yield chosen_ends(stated)
