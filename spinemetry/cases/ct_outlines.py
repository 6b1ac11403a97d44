"""A CT's result after a reader has renumbered, reshaped, added or deleted vertebrae."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinemetry.cases.decisions import Change, Outline, Removal, Renumbering
from spinemetry.cases.numbering import counted, first_misorder, with_one_more
from spinemetry.cases.places import share_frame, vertebra_at, vertebra_place
from spinemetry.ct_model import CtModel, load_model
from spinemetry.ct_stages import regraded
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.fractures.signs import SIGNS
from spinemetry.fractures.verdict import with_verdict
from spinemetry.imaging.levels import is_screened, rank
from spinemetry.localisation.checks import gap_in
from spinemetry.localisation.outline import body_centre
from spinemetry.localisation.spine import CUT_OFF, Body
from spinemetry.studies import merged

MOVED_MM = 0.01
"""Less than this is rounding, not an edit."""
NUDGED_MM = 2.0
"""An outline that moves further may hold something other than the picture that was read."""
_OF_THE_PICTURE = ("signs", "slice_mm", "trabecular_hu", "marrow", "near_metal", "look")
"""What only the pixels can tell of a body, and so stays when its outline is dragged."""
_LEVEL = re.compile(r"\b[TL]\d+\b")


def with_outlines(measured: Screening, changes: Sequence[Change], model: CtModel | None) -> Screening:
    """A series that has changed is graded again, since each body is judged by its level and neighbours."""
    parts = []
    for before in measured.parts:
        part = _corrected(before, [change for change in changes if _concerns(change, before, measured)])
        parts.append(part if part.vertebrae == before.vertebrae else _regraded(before, part, model))
    if all(part is before for part, before in zip(parts, measured.parts, strict=True)):
        return measured
    return merged(parts, measured.unseen) if measured.series else parts[0]


def with_vertebrae(part: Screening, vertebrae: Sequence[Vertebra]) -> Screening:
    """One series with these vertebrae, and with a body for each on its slab."""
    if part.spine is None or not all(np.isfinite(v.outline_lps).all() for v in vertebrae):
        return replace(part, vertebrae=tuple(vertebrae), spine=None)
    bodies = []
    for vertebra in vertebrae:
        known = zip(part.vertebrae, part.spine.bodies, strict=False)
        outline = next((body.outline for old, body in known if old.outline_lps is vertebra.outline_lps), None)
        if outline is None:  # projecting is slow, and a drag moves only one outline
            outline = part.spine.slab.midplane.to_slab(vertebra.outline_lps)
        bodies.append(Body(outline, vertebra.level, vertebra.fit_quality, vertebra.reason))
    spine = replace(part.spine, bodies=tuple(bodies), levels_certain=part.levels_certain, doubt=part.doubt)
    return replace(part, vertebrae=tuple(vertebrae), spine=spine)


def place_among(vertebrae: Sequence[Vertebra], centre_lps: np.ndarray) -> int:
    """The index that a new body would have, from head to foot."""
    return sum(bool(vertebra.centre_lps[2] > centre_lps[2]) for vertebra in vertebrae)


def differs(first_lps: np.ndarray, second_lps: np.ndarray, by_mm: float = MOVED_MM) -> bool:
    return bool(np.abs(first_lps - second_lps).max() > by_mm)


def _concerns(change: Change, part: Screening, study: Screening) -> bool:
    """An outline belongs to the one series in which the nearest vertebra was measured."""
    if not isinstance(change, Outline) or not study.series:
        return True
    nearest = vertebra_at(study, change.place, np.inf)
    return part is study.series[0 if nearest is None else study.vertebrae[nearest].series]


def _corrected(part: Screening, changes: Sequence[Change]) -> Screening:
    """Once a reader has named a vertebra, the rest are counted from it whenever one is added or deleted."""
    anchor = None
    for change in changes:
        count = len(part.vertebrae)
        if isinstance(change, Renumbering):
            part, anchor = _renumbered(part, change), change
        elif isinstance(change, Outline):
            part = _outlined(part, change)
        elif isinstance(change, Removal) and (index := vertebra_at(part, change.place)) is not None:
            part = replace(part, vertebrae=part.vertebrae[:index] + part.vertebrae[index + 1 :])
        if not anchor or len(part.vertebrae) == count:
            continue
        if (index := vertebra_at(part, anchor.places[anchor.anchor])) is not None:
            names = counted([None] * len(part.vertebrae), {index: anchor.levels[anchor.anchor]})
            part = _named(part, names, certain=True)
    return part


def _renumbered(part: Screening, renumbering: Renumbering) -> Screening:
    """If a rerun finds a body between two that were numbered as neighbours, the count is in doubt again."""
    found = (vertebra_at(part, place) for place in renumbering.places)
    named = {i: level for i, level in zip(found, renumbering.levels, strict=True) if i is not None}
    if not named:
        return part
    levels = [vertebra.level for vertebra in part.vertebrae]
    if not first_misorder(names := counted(levels, named)):
        return _named(part, names, certain=True)
    anchor = vertebra_at(part, renumbering.places[renumbering.anchor])
    start = min(named) if anchor is None else anchor
    return _named(part, counted(levels, {start: named[start]}), certain=False)


def _named(part: Screening, names: Sequence[str | None], certain: bool) -> Screening:
    pairs = zip(part.vertebrae, names, strict=True)
    vertebrae = tuple(v if v.level == name else replace(v, level=name) for v, name in pairs)
    return replace(part, vertebrae=vertebrae, levels_certain=certain)


def _outlined(part: Screening, change: Outline) -> Screening:
    """The reader answers for an outline that they have drawn, so it no longer counts as a poor fit."""
    outline, index = change.outline_lps, vertebra_at(part, change.place)
    vertebrae, centre = list(part.vertebrae), body_centre(change.outline_lps)
    if index is not None:
        if not differs((old := vertebrae[index]).outline_lps, outline):
            return part
        reason = CUT_OFF if old.reason == CUT_OFF else change.flaw
        kept = {name: getattr(old, name) for name in _OF_THE_PICTURE}
        kept["sign_odds"] = change.sign_odds or _odds_after_drag(old, outline)
        vertebrae[index] = Vertebra(old.level, False, reason, centre, outline, 1.0, **kept)
        return replace(part, vertebrae=tuple(vertebrae))
    if not share_frame(part.scan.frame_of_reference_uid, change.place.frame):
        return part
    index, before = place_among(vertebrae, centre), [vertebra.level for vertebra in vertebrae]
    names = with_one_more(before, index) if any(before) else [*before[:index], change.level, *before[index:]]
    slice_mm = next((vertebra.slice_mm for vertebra in vertebrae), None)
    added = Vertebra(None, False, change.flaw, centre, outline, 1.0)
    vertebrae.insert(index, replace(added, sign_odds=change.sign_odds, slice_mm=slice_mm))
    shifted = names[:index] + names[index + 1 :] != before
    return _named(replace(part, vertebrae=tuple(vertebrae)), names, part.levels_certain and not shifted)


def _odds_after_drag(old: Vertebra, outline_lps: np.ndarray) -> tuple[float, ...] | None:
    """A picture that looked sound can't vouch for another outline, which is then judged by shape alone."""
    looked_broken = old.sign_odds and old.sign_odds[SIGNS.index("fracture")] > 0
    return old.sign_odds if looked_broken or not differs(old.outline_lps, outline_lps, NUDGED_MM) else None


def _regraded(measured: Screening, part: Screening, model: CtModel | None) -> Screening:
    model = model or load_model()
    screened = iter(regraded([v for v in part.vertebrae if is_screened(v.level)], model))
    # A body that now lies in the neck or the sacrum leaves the result, but never with a finding on it.
    vertebrae = [next(screened) if is_screened(v.level) else v for v in part.vertebrae]
    vertebrae = [vertebra for vertebra in vertebrae if is_screened(vertebra.level) or vertebra.flagged]
    graded = replace(measured, levels_certain=part.levels_certain, doubt=_doubt(measured, part))
    models = tuple(dict.fromkeys(measured.models + model.versions))
    return with_verdict(replace(with_vertebrae(graded, vertebrae), models=models))


def _doubt(measured: Screening, part: Screening) -> str | None:
    """The measured doubt under the new names, with the gaps and the ends looked at again."""
    found = ((old, vertebra_at(part, vertebra_place(measured, old))) for old in measured.vertebrae)
    names = {old.level: part.vertebrae[index].level for old, index in found if index is not None}
    gap = _gap(measured)
    doubts = [
        _LEVEL.sub(lambda level: names.get(level[0]) or level[0], doubt)
        for doubt in (measured.doubt or "").split("; ")
        if doubt != gap
    ]
    doubts.append(_gap(part) or "")
    for last, region in (("T1", "neck"), ("L5", "sacrum")):
        level, present = names.get(last), any(vertebra.level == last for vertebra in part.vertebrae)
        if level and is_screened(level) and rank(level) != rank(last) and not present:
            doubts.append(f"{last} may have been taken for part of the {region}, and wasn't judged")
    return "; ".join(filter(None, doubts)) or None


def _gap(part: Screening) -> str | None:
    """The outlines are seen from the side, as they lie on a slab."""
    return gap_in([Body(v.outline_lps[:, 1:] * [1, -1], v.level) for v in part.vertebrae])
