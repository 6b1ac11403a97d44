"""A CT's record of format 1. It held outlines but no grades, so today's model works those out."""

from dataclasses import replace

import numpy as np

from spinemetry.cases.corrections import numbering_of, opinion_on
from spinemetry.cases.decisions import Change, Outline
from spinemetry.cases.places import vertebra_place
from spinemetry.cases.plain_data import from_plain
from spinemetry.cases.result_file import Document
from spinemetry.ct_stages import screening_of
from spinemetry.fractures.result import Screening
from spinemetry.imaging.volume import ScanInfo
from spinemetry.localisation.checks import with_flaws
from spinemetry.localisation.from_mask import PAINT_HU
from spinemetry.localisation.slab import Midplane, cut_slab
from spinemetry.localisation.spine import Body, Spine
from spinemetry.options import ScreenOptions
from spinemetry.scene import format_1
from spinemetry.scene.ct.inputs import model_or_shipped
from spinemetry.scene.ct.state import CtState
from spinemetry.scene.modules import Node
from spinemetry.scene.volumes import ct_of, mask_of


def migrated(stored: Document, subject: Node, is_mask: bool) -> tuple[CtState, list[int]]:
    options, scan = ScreenOptions.of(stored["recipe"]), from_plain(ScanInfo, stored["scan"])
    measured, keys = Screening("not_assessed", stored["reason"], scan=scan), []
    if "bodies" in stored:
        bodies = from_plain(tuple[Body, ...], stored["bodies"])
        keys = [key for key, body in zip(stored["keys"], bodies, strict=True) if body.is_screened]
        volume, scanned = None, mask_of(subject) if is_mask else ct_of(subject, scan)
        if is_mask:
            scanned = replace(scanned, voxels=(scanned.voxels > 0) * np.int16(PAINT_HU))
        else:
            volume = scanned
        slab = cut_slab(scanned, from_plain(Midplane, stored["midplane"]), options.slab_mm)
        spine = Spine(slab, bodies, stored["levels_certain"], stored["doubt"])
        spine = with_flaws(spine, volume, complete=stored["recipe"]["mask"] is None)
        measured = screening_of(spine, volume, model_or_shipped(options))
    measured = replace(measured, models=tuple(dict.fromkeys([*stored["models"], *measured.models])))
    state = CtState(
        signature=tuple(stored["signature"]),
        filing=format_1.filing(stored),
        options=options,
        measured=measured,
        decisions=format_1.decisions(stored, measured, _changes(stored, measured, keys)),
        has_ct=not is_mask,
        mask=stored["recipe"]["mask"] and tuple(stored["recipe"]["mask"]),
        with_grades=stored["with_grades"],
        course_lps=tuple(map(tuple, stored.get("course_lps", ()))),
        segments=tuple(map(tuple, stored["segments"])) if "segments" in stored else None,
    )
    return state, keys


def _changes(stored: Document, measured: Screening, keys: list[int]) -> list[Change]:
    """The outlines and names are in what was measured already. As changes, they outlast a rerun."""
    vertebrae, by_hand = dict(zip(keys, measured.vertebrae, strict=True)), stored.get("by_hand", ())
    changes: list[Change] = [
        Outline(vertebra_place(measured, vertebra), vertebra.level, vertebra.outline_lps)
        for key, vertebra in vertebrae.items()
        if key in by_hand
    ]
    if stored.get("anchor") is not None and vertebrae:
        changes.append(numbering_of(measured, [vertebra.level for vertebra in measured.vertebrae]))
    for key, own, then in stored.get("opinions", ()):
        if vertebra := vertebrae.get(key):
            # A confirmation lapsed when a drag changed the grade. A new model alone must not end it.
            lapsed = key in by_hand and own == then != vertebra.grade and not vertebra.near_grade_boundary
            changes += [] if lapsed else [opinion_on(measured, vertebra, own > 0, own)]
    return changes
