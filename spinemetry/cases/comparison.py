"""Compare two studies of one patient, from their results alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import overload

from spinemetry.cases.comparison_heights import HeightChange, height_changes
from spinemetry.cases.comparison_matching import matched
from spinemetry.cases.decision_wording import day_of
from spinemetry.cases.decisions import Opinion, standing
from spinemetry.cases.places import vertebra_at
from spinemetry.cases.progression import FilmComparison, compare_films
from spinemetry.endplates.result import Measurement
from spinemetry.errors import InputError
from spinemetry.fractures.change import Change, Comparison
from spinemetry.fractures.result import Screening, Vertebra

TOO_FEW = "the two scans have too few vertebrae in common"
NO_MATCH = "the two spines don't match, and may not be one person's"
AMBIGUOUS = "it is unclear which vertebra is which"
LEAST_IN_COMMON = 3


@overload
def comparison_of(earlier: Screening, later: Screening) -> Comparison: ...
@overload
def comparison_of(earlier: Measurement, later: Measurement) -> FilmComparison: ...
def comparison_of(
    earlier: Screening | Measurement, later: Screening | Measurement
) -> Comparison | FilmComparison:
    if isinstance(earlier, Measurement) and isinstance(later, Measurement):
        return compare_films(earlier, later)
    if not (isinstance(earlier, Screening) and isinstance(later, Screening)):
        raise InputError("compare() takes two CT results or two film results, or the folders of such cases.")
    since = earlier.scan.study_date
    pairs = _pairs(earlier, later)
    if isinstance(pairs, str):
        return Comparison((), pairs, since)

    measured = [(i, j) for i, j in pairs if earlier.vertebrae[i].heights_mm and later.vertebrae[j].heights_mm]
    heights = height_changes([(earlier.vertebrae[i], later.vertebrae[j]) for i, j in measured])
    by_pair: dict[tuple[int | None, int | None], HeightChange] = dict(zip(measured, heights, strict=True))
    changes = []
    for i, j in _head_to_foot(pairs, len(earlier.vertebrae), len(later.vertebrae)):
        was, now = (None if at is None else scan.vertebrae[at] for scan, at in ((earlier, i), (later, j)))
        level = next(vertebra.level for vertebra in (now, was) if vertebra)
        change = Change("not_comparable", level, j, i, since=since)
        changes.append(_with_history(_judged(change, was, now, by_pair.get((i, j))), earlier))
    return Comparison(tuple(changes), None, since)


def _pairs(earlier: Screening, later: Screening) -> Sequence[tuple[int, int]] | str:
    """The matched vertebrae, or why there are none. Names serve only to word that."""
    if later.scan.study_date and (earlier.scan.study_date or "") > later.scan.study_date:
        return "the scan given as the earlier one has the later date"
    match = matched(earlier.vertebrae, later.vertebrae)
    if match.same_spine:
        return match.pairs or AMBIGUOUS
    first, second = ([v for v in scan.vertebrae if v.heights_mm] for scan in (earlier, later))
    if len({v.level for v in first} & {v.level for v in second}) < LEAST_IN_COMMON:
        return TOO_FEW
    if not all(any(v.look for v in scan) for scan in (first, second)):
        return "the outlines alone don't show that the two spines are one person's"
    return NO_MATCH


def _head_to_foot(
    pairs: Sequence[tuple[int, int]], earlier: int, later: int
) -> list[tuple[int | None, int | None]]:
    """The pairs, and in their places the vertebrae of either scan that have no partner."""
    rows: list[tuple[int | None, int | None]] = []
    for (above_i, above_j), (i, j) in zip([(-1, -1), *pairs], [*pairs, (earlier, later)], strict=True):
        rows += [(alone, None) for alone in range(above_i + 1, i)]
        rows += [(None, alone) for alone in range(above_j + 1, j)]
        rows.append((i, j))
    return rows[:-1]


def _judged(
    change: Change, was: Vertebra | None, now: Vertebra | None, heights: HeightChange | None
) -> Change:
    if was is None or now is None:
        return replace(change, reason=f"out of view or not found in the {'later' if was else 'earlier'} scan")
    if heights is None:
        which, vertebra = ("earlier", was) if now.heights_mm else ("later", now)
        return replace(change, reason=f"not measured in the {which} scan ({vertebra.reason or 'no outline'})")
    change = replace(
        change,
        change_mm=heights.change_mm,
        height=heights.height,
        earlier_mm=heights.earlier_mm,
        threshold_mm=heights.threshold_mm,
    )
    if heights.lost:
        broken = was.finding == "fracture" or (was.finding == "uncertain" and (was.grade or 0) >= 2)
        return replace(change, status="worse" if broken else "new")
    if heights.gained:
        return replace(change, reason="it measures taller than before, so the outlines need a look")
    return replace(change, status="unchanged")


def _with_history(change: Change, earlier: Screening) -> Change:
    """What the earlier scan showed, and a reader's word on it. That word outlives scans which nobody read."""
    if change.earlier_index is None:
        return change
    was = earlier.vertebrae[change.earlier_index]
    change = replace(change, earlier_level=was.level, earlier_finding=was.finding, earlier_grade=was.grade)
    if was.reader:
        word = f"{'confirmed' if was.confirmed else 'dismissed'} by {was.reader}"
        day = _day_decided(earlier, change.earlier_index or 0)
        return replace(
            change, earlier_decision=word + f" on {day}" * bool(day), earlier_confirmed=was.confirmed
        )
    before = earlier.comparison and earlier.comparison.of(change.earlier_index or 0)
    if before and before.status == "unchanged":
        return replace(
            change, earlier_decision=before.earlier_decision, earlier_confirmed=before.earlier_confirmed
        )
    return change


def _day_decided(screening: Screening, index: int) -> str | None:
    days = [
        day_of(decision)
        for decision in standing(screening.decisions)
        if any(vertebra_at(screening, opinion.place) == index for opinion in decision.each(Opinion))
    ]
    return days[-1] if days else None
