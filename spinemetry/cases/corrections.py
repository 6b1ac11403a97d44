"""The changes that lead from one result to a corrected copy of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spinemetry.cases.ct_outlines import differs
from spinemetry.cases.decisions import (
    Change,
    Ends,
    Line,
    Opinion,
    Outline,
    PatientSide,
    Place,
    Removal,
    Renumbering,
)
from spinemetry.cases.film_decisions import has_moved
from spinemetry.cases.places import is_outlined, line_at, line_place, vertebra_at, vertebra_place
from spinemetry.endplates.levels import place_of
from spinemetry.endplates.result import Endplate, Measurement
from spinemetry.fractures.change import NEW_LOSS
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.imaging.levels import rank
from spinemetry.localisation.slab import Midplane


def corrections_between(before: Screening | Measurement, after: Screening | Measurement) -> list[Change]:
    """Outlines, lines, names and end vertebrae. Grades are opinions, which are given as such."""
    if isinstance(before, Measurement) and isinstance(after, Measurement):
        return list(_film_corrections(before, after))
    assert isinstance(before, Screening) and isinstance(after, Screening)
    return list(_ct_corrections(before, after))


def opinion_on(screening: Screening, vertebra: Vertebra, fracture: bool, grade: int | None) -> Opinion:
    measured = vertebra.measured_grade if vertebra.reader else vertebra.grade
    place = vertebra_place(screening, vertebra)
    opinion = Opinion(place, vertebra.level, fracture, grade, measured, vertebra.height_loss)
    if not is_outlined(vertebra):
        return without_outline(screening, opinion)
    return replace(opinion, known_loss=NEW_LOSS in vertebra.signs)


def without_outline(screening: Screening, opinion: Opinion) -> Opinion:
    """An opinion on a level that has no outline, held by the nearest level that has one."""
    opinion, level = replace(opinion, outlined=False), opinion.level
    steps = {
        vertebra: rank(level) - rank(vertebra.level)
        for vertebra in screening.vertebrae
        if level and vertebra.level and is_outlined(vertebra)
    }
    if (near := min(steps, key=lambda vertebra: abs(steps[vertebra]), default=None)) is None:
        return opinion
    return replace(opinion, neighbour=vertebra_place(screening, near), below_neighbour=steps[near])


def numbering_of(screening: Screening, names: Sequence[str | None]) -> Renumbering:
    named = [(v, name) for v, name in zip(screening.vertebrae, names, strict=False) if name]
    return Renumbering(
        tuple(vertebra_place(screening, v) for v, _ in named), tuple(name for _, name in named)
    )


def line_change(result: Measurement, line: Endplate, formerly: Endplate | None = None) -> Line:
    """One of a result's lines as it stands, held by where it formerly lay."""
    others = [other for other in result.endplates if other is not line]
    near = min(others, key=lambda other: float(np.linalg.norm(other.midpoint - line.midpoint)), default=None)
    neighbour = (line_place(near), line.vertebra - near.vertebra) if near else (None, 0)
    return Line(line_place(formerly or line), line.vertebra, line.ends_px, line.accepted, *neighbour)


def chosen_ends(result: Measurement) -> Ends:
    lines = result.endplates
    return Ends(
        tuple(
            (
                line_place(lines[place_of(lines, upper, "upper")]),
                line_place(lines[place_of(lines, lower, "lower")]),
            )
            for upper, lower in result.end_vertebrae
        )
    )


def onto_midplane(change: Change, midplane: Midplane) -> Change:
    """A change holds on to points on the old midplane, which may lie far beside a new one."""

    def moved(value: Any) -> Any:
        if isinstance(value, np.ndarray) and np.isfinite(value).all():
            return midplane.to_lps(midplane.to_slab(value))
        if isinstance(value, Place):
            return replace(value, point=moved(value.point))
        return tuple(map(moved, value)) if isinstance(value, tuple) else value

    return replace(change, **{name: moved(value) for name, value in vars(change).items()})


def _ct_corrections(before: Screening, after: Screening) -> Iterator[Change]:
    sources = [vertebra_at(before, vertebra_place(after, vertebra)) for vertebra in after.vertebrae]
    for index, vertebra in enumerate(before.vertebrae):
        if index not in sources:
            yield Removal(vertebra_place(before, vertebra), vertebra.level)
    renamed = after.levels_certain and not before.levels_certain
    for vertebra, source in zip(after.vertebrae, sources, strict=True):
        old = vertebra if source is None else before.vertebrae[source]
        renamed |= old.level != vertebra.level
        if source is None or differs(old.outline_lps, vertebra.outline_lps):
            place = vertebra_place(after if source is None else before, old)
            yield Outline(place, vertebra.level, vertebra.outline_lps)
    if renamed and any(names := [vertebra.level for vertebra in after.vertebrae]):
        yield numbering_of(after, names)


def _film_corrections(before: Measurement, after: Measurement) -> Iterator[Change]:
    sources = [line_at(before.endplates, line_place(line)) for line in after.endplates]
    for index, line in enumerate(before.endplates):
        if index not in sources:
            yield Removal(line_place(line), f"{line.name} {line.side}")
    renamed = after.levels_certain and not before.levels_certain
    for line, source in zip(after.endplates, sources, strict=True):
        old = None if source is None else before.endplates[source]
        renamed |= old is not None and old.level != line.level
        accepted = True
        if old is None or has_moved(old.ends_px, line.ends_px):
            yield replace(line_change(after, line, old), accepted=True)
        else:
            accepted = old.accepted
        if line.accepted != accepted:
            yield line_change(after, line)
    if renamed and (named := [line for line in after.endplates if line.level]):
        yield Renumbering(tuple(map(line_place, named)), tuple(str(line.level) for line in named))
    if after.patient_side_on_right != before.patient_side_on_right:
        yield PatientSide(after.patient_side_on_right)
    if after.end_vertebrae != before.end_vertebrae:
        yield chosen_ends(after)
