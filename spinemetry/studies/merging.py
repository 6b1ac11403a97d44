"""The results of a study's series as one result, in which each vertebra counts once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from spinemetry.errors import InputError
from spinemetry.fractures.bone import rated
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.fractures.verdict import with_verdict
from spinemetry.imaging.levels import LEVELS, rank
from spinemetry.localisation.spine import CUT_OFF, USUAL_STEP_MM

LARGEST_SHIFT_MM = 12
"""Less than from any vertebra to the next, and more than a patient shifts between two breaths."""
COINCIDING_MM = 3
"""Two reconstructions of one scan put a vertebra within this distance."""
NEIGHBOURS, FEW_APART = 1.5, 3.5
"""In steps from one vertebra to the next: the limits for none to lie between two, and for one or two."""
_SCREENED = tuple(level for level in LEVELS if level[0] in "TL")


@dataclass(frozen=True)
class Sighting:
    """A vertebra in one series."""

    part: int
    index: int


Sightings = list[Sighting]
"""All those of one vertebra."""


def merged(parts: Sequence[Screening], unseen: Sequence[str] = ()) -> Screening:
    """One result from each series' own, given best first. `unseen` says what else the study holds."""
    if len(parts) == 1:
        return _with_unseen(parts[0], unseen)
    parts = list(parts)
    bodies: list[Sightings] = []
    doubts, gaps, certain = [], [], True
    for frame in _frames_of_reference(parts):
        runs = _runs(_bodies_in(frame, parts), parts)
        for run in runs:
            certain &= _name_alike(run, parts)
            bodies += run
            inner = (_best(body, parts) for body in run[1:-1])
            doubts += [f"no series shows all of {v.level}" for v in inner if v.reason == CUT_OFF]
        for upper, lower in pairwise(runs):
            between = f"between {_best(upper[-1], parts).level} and {_best(lower[0], parts).level}"
            if _steps_between(upper[-1], lower[0], parts) < FEW_APART:
                doubts.append(f"the series don't join up {between}")
            else:
                gaps.append(f"No series shows the spine {between}.")
    doubts += filter(None, (_disagreement(body, parts) for body in bodies))
    doubts += filter(None, (_own_doubt(number, bodies, parts) for number in range(len(parts))))

    vertebrae = tuple(_best(body, parts) for body in bodies)
    doubt = "; ".join(dict.fromkeys(doubts)) or None
    first, *others = parts
    notes = [
        f"In {part.scan.series_name}: {note}"
        for part in others
        for note in part.scan.notes
        if note not in first.scan.notes
    ]
    whole = replace(
        first,
        levels_certain=certain,
        vertebrae=vertebrae,
        scan=replace(first.scan, notes=(*first.scan.notes, *notes, *gaps)),
        spine=None,
        doubt=doubt,
        unseen=tuple(unseen),
        series=tuple(parts),
    )
    return rated(with_verdict(whole))


def part_and_index(screening: Screening, index: int) -> tuple[int, int]:
    """Which of a result's parts a vertebra was measured in, and its index there."""
    if not 0 <= index < len(screening.vertebrae):
        raise InputError(f"there is no vertebra {index + 1}: {len(screening.vertebrae)} were found")
    vertebra = screening.vertebrae[index]
    centres = np.array([v.centre_lps for v in screening.parts[vertebra.series].vertebrae])
    return vertebra.series, int(np.linalg.norm(centres - vertebra.centre_lps, axis=1).argmin())


def vertebrae_beyond(screening: Screening, other: Screening) -> list[Vertebra]:
    """Those that another result of the same scan lacks."""
    centres = _centres(other)
    return [
        vertebra
        for vertebra in screening.vertebrae
        if np.linalg.norm(centres - vertebra.centre_lps, axis=1).min(initial=np.inf) > LARGEST_SHIFT_MM
    ]


def shows_more(screening: Screening, other: Screening) -> bool:
    """Whether it has something for a reader where another result of the same scan has nothing."""
    if other.verdict == "not_assessed":
        return screening.verdict != "not_assessed"
    if other.verdict == "no_fracture_found" and screening.unseen:
        return True
    return any(vertebra.assessed and vertebra.flagged for vertebra in vertebrae_beyond(screening, other))


def _with_unseen(part: Screening, unseen: Sequence[str]) -> Screening:
    if not unseen:
        return part
    part = replace(part, unseen=tuple(unseen))
    return (
        with_verdict(part)
        if part.vertebrae
        else replace(part, reason="; ".join([part.reason or "", *unseen]))
    )


def _vertebra(sighting: Sighting, parts: Sequence[Screening]) -> Vertebra:
    return parts[sighting.part].vertebrae[sighting.index]


def _centres(part: Screening) -> np.ndarray:
    return np.reshape([vertebra.centre_lps for vertebra in part.vertebrae], (-1, 3))


def _best(body: Sightings, parts: Sequence[Screening]) -> Vertebra:
    """A reader's word comes first, then a measurement, then a warning, then the better series."""

    def merit(sighting: Sighting) -> tuple:
        v = _vertebra(sighting, parts)
        return (
            v.reader is not None,
            v.assessed,
            bool(v.signs) and not v.assessed,
            v.reason != CUT_OFF,
            -sighting.part,
        )

    best = max(body, key=merit)
    return replace(_vertebra(best, parts), series=best.part)


def _frames_of_reference(parts: Sequence[Screening]) -> list[list[int]]:
    """The parts whose positions can be compared, group by group, with the highest levels first."""
    groups: list[list[int]] = []
    for number, part in enumerate(parts):
        if part.vertebrae:
            if not (group := next((g for g in groups if all(_share_a_frame(parts[n], part) for n in g)), [])):
                groups.append(group)
            group.append(number)
    return sorted(groups, key=lambda group: min(rank(parts[n].vertebrae[0].level or "T1") for n in group))


def _share_a_frame(first: Screening, second: Screening) -> bool:
    """Without UIDs to say so, their vertebrae must coincide wherever they reach the same height."""
    uids = first.scan.frame_of_reference_uid, second.scan.frame_of_reference_uid
    if all(uids):
        return uids[0] == uids[1]
    ours, theirs = _centres(first), _centres(second)
    alongside = theirs[
        (theirs[:, 2] > ours[:, 2].min() - COINCIDING_MM) & (theirs[:, 2] < ours[:, 2].max() + COINCIDING_MM)
    ]
    apart = np.linalg.norm(alongside[:, None] - ours, axis=2).min(axis=1)
    return not apart.size or bool(np.median(apart) < COINCIDING_MM)


def _bodies_in(frame: list[int], parts: Sequence[Screening]) -> list[Sightings]:
    """Head to foot. Two sightings are of one vertebra if each is the other's nearest, and near."""
    bodies: list[Sightings] = []
    for number in frame:
        known = np.reshape([_best(body, parts).centre_lps for body in bodies], (-1, 3))
        apart = np.linalg.norm((_centres(parts[number])[:, None] - known) * [0.5, 0.5, 1], axis=2)
        for index, distances in enumerate(apart):
            if (
                distances.size
                and distances.min() < LARGEST_SHIFT_MM
                and apart[:, distances.argmin()].argmin() == index
            ):
                bodies[distances.argmin()].append(Sighting(number, index))
            else:
                bodies.append([Sighting(number, index)])
    return sorted(bodies, key=lambda body: -_best(body, parts).centre_lps[2])


def _runs(bodies: list[Sightings], parts: Sequence[Screening]) -> list[list[Sightings]]:
    """The bodies, cut where one series ends and the next hasn't begun."""
    runs = [bodies[:1]]
    for at, (upper, lower) in enumerate(pairwise(bodies), start=1):
        above, below = ({s.part for body in side for s in body} for side in (bodies[:at], bodies[at:]))
        if not above & below and _steps_between(upper, lower, parts) > NEIGHBOURS:
            runs.append([])
        runs[-1].append(lower)
    return runs


def _steps_between(upper: Sightings, lower: Sightings, parts: Sequence[Screening]) -> float:
    """Their distance, in the steps from one vertebra to the next on either side."""
    near = _centres(parts[upper[0].part])[-3:], _centres(parts[lower[0].part])[:3]
    steps = np.linalg.norm(np.concatenate([np.diff(centres, axis=0) for centres in near]), axis=1)
    distance = np.linalg.norm(_best(upper, parts).centre_lps - _best(lower, parts).centre_lps)
    return float(distance / (np.median(steps) if steps.size else USUAL_STEP_MM))


def _name_alike(run: list[Sightings], parts: list[Screening]) -> bool:
    """Rename the parts so that they count on from the surest one. Says whether the names are certain."""
    own = {sighting.part for body in run for sighting in body}
    by_trust = sorted(own, key=lambda n: (not parts[n].levels_certain, -len(parts[n].vertebrae), n))
    if len(own) == 1:
        return parts[by_trust[0]].levels_certain
    for trusted in by_trust:
        if names := _counted_from(trusted, run, parts):
            before = [parts[n] for n in by_trust]
            for number in own - {trusted}:
                levels = {
                    s.index: name
                    for body, name in zip(run, names, strict=True)
                    for s in body
                    if s.part == number
                }
                parts[number] = _renamed(parts[number], levels)
            overruled = any(
                old.levels_certain and parts[n] is not old for n, old in zip(by_trust, before, strict=True)
            )
            return parts[trusted].levels_certain and not overruled
    return False


def _counted_from(part: int, run: list[Sightings], parts: Sequence[Screening]) -> list[str] | None:
    """A name for each body of a run, or None if the count would run off the spine or a body is in between."""
    seen = [(at, _vertebra(s, parts).level) for at, body in enumerate(run) for s in body if s.part == part]
    (first, top), (last, bottom) = seen[0], seen[-1]
    if not (top and bottom and {top[0], bottom[0]} <= set("TL")) or len(seen) != last - first + 1:
        return None
    start, end = (_SCREENED.index(level.replace("T13", "T12")) for level in (top, bottom))
    above, below = _SCREENED[: start + (top == "T13")], _SCREENED[end + 1 :]
    if first > len(above) or len(run) - 1 - last > len(below):
        return None
    return [*above[len(above) - first :], *(str(level) for _, level in seen), *below[: len(run) - 1 - last]]


def _renamed(part: Screening, levels: dict[int, str]) -> Screening:
    if all(vertebra.level == levels[i] for i, vertebra in enumerate(part.vertebrae)):
        return part
    vertebrae = tuple(replace(vertebra, level=levels[i]) for i, vertebra in enumerate(part.vertebrae))
    spine = part.spine
    if spine:
        bodies = tuple(replace(body, level=levels[i]) for i, body in enumerate(spine.bodies))
        spine = replace(spine, bodies=bodies, levels_certain=False)
    return with_verdict(replace(part, vertebrae=vertebrae, spine=spine, levels_certain=False))


def _disagreement(body: Sightings, parts: Sequence[Screening]) -> str | None:
    """A fracture that only the lesser series shows isn't dropped in silence."""
    best = _best(body, parts)
    if best.reader is None and not best.flagged:
        for sighting in body:
            if (other := _vertebra(sighting, parts)).finding == "fracture" or (other.grade or 0) >= 2:
                return f"{best.level} looks fractured in {parts[sighting.part].scan.series_name} only"
    return None


def _own_doubt(part: int, bodies: list[Sightings], parts: Sequence[Screening]) -> str | None:
    """A series' doubt stands, unless another without any shows all its vertebrae and the next at each end."""
    own = [at for at, body in enumerate(bodies) if any(s.part == part for s in body)]
    if own and own[0] > 0 and own[-1] < len(bodies) - 1:
        witnesses = set.intersection(*({s.part for s in body} for body in bodies[own[0] - 1 : own[-1] + 2]))
        if any(not parts[other].doubt for other in witnesses):
            return None
    return parts[part].doubt
