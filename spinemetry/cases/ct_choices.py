"""What a reader says of a CT, checked and turned from names into changes that hold places."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spinemetry.cases.corrections import numbering_of, opinion_on, without_outline
from spinemetry.cases.decisions import (
    Change,
    Dismissal,
    Opinion,
    Outline,
    Place,
    Removal,
    Renumbering,
    Withdrawal,
)
from spinemetry.cases.numbering import counted, first_misorder
from spinemetry.cases.places import is_outlined, vertebra_at, vertebra_place
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.imaging.levels import EXTRA_LEVELS, is_screened, level_named, rank
from spinemetry.localisation.outline import POINTS, body_centre
from spinemetry.localisation.spine import USUAL_STEP_MM

Which = str | int | tuple[float, float, float]
"""A vertebra: its level, its index in the result, or a point in its body in LPS."""
WITHIN_BODY_MM = 20.0
"""A point that a reader gives may lie anywhere in a body, and so this far from its centre."""


def index_of(screening: Screening, which: Which) -> int:
    vertebrae = screening.vertebrae
    if isinstance(which, str):
        level = _level(which)
        found = [index for index, vertebra in enumerate(vertebrae) if vertebra.level == level]
        if len(found) > 1:
            raise InputError(f"{len(found)} vertebrae are called {level}. Give the index: one of {found}.")
    elif isinstance(which, Integral):
        found = [int(which)] if which in range(len(vertebrae)) else []
    else:
        index = vertebra_at(screening, Place(_points(which, (3,), "A point")), WITHIN_BODY_MM)
        found = [] if index is None else [index]
    if not found:
        names = ", ".join(vertebra.level or "?" for vertebra in vertebrae) or "none"
        raise InputError(
            f"There is no vertebra {which}; this case has {names}. "
            "Use `missed` for a fracture without an outline."
        )
    return found[0]


def opinions(
    screening: Screening,
    grades: Mapping[Which, int],
    fractures: Iterable[Which],
    not_fractures: Iterable[Which],
) -> list[Opinion]:
    """A grade above 0 means a fracture, unless the vertebra is among `not_fractures`."""
    graded = {index_of(screening, which): _grade(grade) for which, grade in grades.items()}
    broken, sound = ({index_of(screening, which) for which in group} for group in (fractures, not_fractures))
    if both := broken & sound:
        raise InputError(f"{screening.vertebrae[min(both)].level} can't be both a fracture and not one.")
    made = []
    for index in sorted({*graded, *broken, *sound}):
        vertebra = screening.vertebrae[index]
        fracture = index in broken or (index not in sound and graded[index] > 0)
        made.append(
            opinion_on(screening, vertebra, fracture, graded.get(index, vertebra.grade if fracture else None))
        )
    return made


def missed_fracture(screening: Screening, name: str, grade: int | None) -> Opinion:
    """Where a level has no outline, its place is counted from the nearest levels that have one."""
    level, grade = _level(name), None if grade is None else _grade(grade)
    if not is_screened(level):
        raise InputError(f"Only thoracic and lumbar vertebrae are screened, and {level} isn't one.")
    if any(vertebra.level == level for vertebra in screening.vertebrae):
        return opinion_on(screening, screening.vertebrae[index_of(screening, level)], True, grade)
    place = _counted_place(screening, level)
    if (index := vertebra_at(screening, place)) is not None:
        raise InputError(
            f"{level} would lie where {screening.vertebrae[index].level} does. "
            "Rename that vertebra first, or give it a grade."
        )
    return without_outline(screening, Opinion(place, level, True, grade))


def _counted_place(screening: Screening, level: str) -> Place:
    """It has no position if nothing was outlined."""
    known = {
        rank(v.level): vertebra_place(screening, v) for v in screening.vertebrae if v.level and is_outlined(v)
    }
    if not known:
        return Place(np.full(3, np.nan))
    wanted = rank(level) + (level in EXTRA_LEVELS)
    near, *others = sorted(known, key=lambda known_rank: abs(known_rank - wanted))
    other = next((each for each in others if known[each].frame == known[near].frame), None)
    step = (
        np.array([0, 0, -USUAL_STEP_MM])
        if other is None
        else (known[other].point - known[near].point) / (other - near)
    )
    return Place(known[near].point + step * (wanted - near), known[near].frame)


def confirmation(screening: Screening) -> list[Opinion]:
    """Of what is called a fracture. Doubtful findings are confirmed only when there is nothing else."""
    flagged = [vertebra for vertebra in screening.vertebrae if vertebra.flagged]
    confirmed = [vertebra for vertebra in screening.vertebrae if vertebra.confirmed]
    chosen = [vertebra for vertebra in flagged if vertebra.finding == "fracture"] or flagged or confirmed
    if not chosen:
        raise InputError("There is no finding to confirm. Give the vertebra a grade instead.")
    return [opinion_on(screening, vertebra, True, vertebra.grade) for vertebra in chosen]


def dismissal(screening: Screening) -> Iterator[Change]:
    for vertebra in screening.vertebrae:
        if vertebra.flagged or vertebra.confirmed:
            yield opinion_on(screening, vertebra, False, None)
    yield Dismissal()


def renumbering(screening: Screening, levels: Mapping[Any, str]) -> Renumbering:
    """Only the vertebrae in the same frame of reference as the first one named are counted."""
    named = {index_of(screening, which): _level(level) for which, level in levels.items()}
    frames = [vertebra_place(screening, vertebra).frame for vertebra in screening.vertebrae]
    own = [index for index, frame in enumerate(frames) if frame == frames[min(named)]]
    if not set(named) <= set(own):
        raise InputError("Those vertebrae lie in different series. Renumber one series at a time.")
    names = counted([screening.vertebrae[i].level for i in own], {own.index(i): named[i] for i in named})
    if pair := first_misorder(names):
        raise InputError(f"With those levels, {pair[0]} would lie above {pair[1]}.")
    if not any(map(is_screened, names)):
        raise InputError("With that level, no vertebra would be thoracic or lumbar.")
    by_index = dict(zip(own, names, strict=True))
    numbering = numbering_of(screening, [by_index.get(index) for index in range(len(frames))])
    return replace(numbering, anchor=own.index(min(named)))


def outline(screening: Screening, which: Which | None, points_lps: ArrayLike) -> Outline:
    """Of a vertebra or, with None, of one that wasn't found."""
    points = _points(points_lps, (POINTS, 3), "An outline")
    if which is not None:
        vertebra = screening.vertebrae[index_of(screening, which)]
        return Outline(vertebra_place(screening, vertebra), vertebra.level, points)
    return Outline(Place(body_centre(points), screening.scan.frame_of_reference_uid), None, points)


def withdrawal(screening: Screening, which: Which) -> Withdrawal:
    vertebra = screening.vertebrae[index_of(screening, which)]
    return Withdrawal(vertebra_place(screening, vertebra), vertebra.level)


def removal(screening: Screening, which: Which) -> Removal:
    vertebra = screening.vertebrae[index_of(screening, which)]
    return Removal(vertebra_place(screening, vertebra), vertebra.level)


def _level(name: object) -> str:
    if (level := level_named(str(name))) is None:
        raise InputError(f"{name!r} is not a level such as T12 or L1.")
    return level


def _grade(grade: Any) -> int:
    if isinstance(grade, bool) or grade not in (0, 1, 2, 3):
        raise InputError(f"A grade is 0, 1, 2 or 3, not {grade!r}.")
    return int(grade)


def _points(given: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    problem = InputError(f"{what} needs {' by '.join(map(str, shape))} numbers, in LPS millimetres.")
    try:
        points = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise problem from error
    if points.shape != shape or not np.isfinite(points).all():
        raise problem
    return points
