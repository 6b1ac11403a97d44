"""Follow a patient's curves from film to film, between the same end vertebrae."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from spinemetry.endplates.angles import SCOLIOSIS_DEG, curve_between, is_scoliosis
from spinemetry.endplates.matching import Match, matched
from spinemetry.endplates.ranges import expected_error
from spinemetry.endplates.result import SIDES, Curve, Endplate, Measurement, Region

Status = Literal["worse", "new", "not_comparable", "better", "unchanged"]
"""The gravest first."""

LEAST_CHANGE_DEG = 5.0
"""A smaller change counts as stable in the clinic, however clear the films."""
CHANGE_PER_ERROR = 1.3
"""A change must also exceed this many times the error expected of its four lines together."""


@dataclass(frozen=True)
class CurveChange:
    status: Status
    name: str
    """The end vertebrae, as in "T5 to T12"."""
    curve: Curve | None = None
    """On the later film."""
    earlier_deg: float | None = None
    later_deg: float | None = None
    """Negative if the curve now bends the other way."""
    change_deg: float | None = None
    error_deg: float | None = None
    """A change up to this is not reported."""
    reason: str | None = None
    """Why the curve is not comparable."""


@dataclass(frozen=True)
class FilmComparison:
    changes: tuple[CurveChange, ...]
    reason: str | None = None
    """Why the films as a whole are not comparable."""
    earlier_date: str | None = None
    later_date: str | None = None

    @property
    def status(self) -> Status:
        """The gravest. A lesser curve that can't be compared doesn't hide what the main one shows."""
        statuses = [c.status for n, c in enumerate(self.changes) if n == 0 or c.status != "not_comparable"]
        return min(statuses, key=get_args(Status).index, default="not_comparable")


@dataclass(frozen=True)
class Trend:
    """One curve. Each tuple has a value for each visit, or None where the curve wasn't measured."""

    name: str
    region: Region | None
    convex_side: str
    cobb_deg: tuple[float | None, ...]
    vertebral_wedge_deg: tuple[float | None, ...]
    """The part of the angle that lies in the bodies."""
    disc_wedge_deg: tuple[float | None, ...]
    accepted: tuple[bool | None, ...]
    status: Status
    """At the last visit, against the first."""


@dataclass(frozen=True)
class Course:
    dates: tuple[str | None, ...]
    left_out: Mapping[int, str]
    """Why each visit that isn't followed was left out, under its position in `dates`."""
    curves: tuple[Trend, ...]


@dataclass(frozen=True)
class _Span:
    """A curve to follow: its end vertebrae and direction as they are on the reference film."""

    upper: int
    lower: int
    sign: int
    curve: Curve
    """Where it was first seen."""

    @property
    def name(self) -> str:
        if self.curve.upper_level:
            return f"{self.curve.upper_level} to {self.curve.lower_level}"
        return f"vertebra {self.upper} to {self.lower}"


@dataclass(frozen=True, eq=False)
class _Visit:
    film: Measurement
    match: Match

    def places(self, span: _Span) -> list[int | None]:
        """The position of each of the curve's endplates, from its top to its bottom."""
        places = {(line.vertebra, line.side): place for place, line in enumerate(self.film.endplates)}
        numbers = range(span.upper + self.match.shift, span.lower + self.match.shift + 1)
        return [places.get((number, side)) for number in numbers for side in SIDES]

    def curve(self, span: _Span) -> Curve | None:
        """Between the curve's own lines, which a user's points may have put on either side of an end."""
        film, places = self.film, self.places(span)
        upper = next((place for place in places[:2] if place is not None), None)
        lower = next((place for place in places[:-3:-1] if place is not None), None)
        if upper is None or lower is None:
            return None
        return curve_between(film.endplates, (upper, lower), film.patient_side_on_right, film.aspect)

    def ends(self, curve: Curve) -> list[Endplate]:
        return [self.film.endplates[place] for place in curve.endplates]

    def angle(self, span: _Span, curve: Curve) -> float:
        upper, lower = self.ends(curve)
        return span.sign * self.match.sign * (lower.tilt_deg - upper.tilt_deg)

    def body_wedge(self, span: _Span) -> float | None:
        tilts = [self.film.endplates[place].tilt_deg for place in self.places(span) if place is not None]
        if len(tilts) < 2 * (span.lower - span.upper + 1):
            return None
        return span.sign * self.match.sign * (sum(tilts[1::2]) - sum(tilts[::2]))


def compare_films(earlier: Measurement, later: Measurement) -> FilmComparison:
    """Measure the earlier film's curves again on the later one, and the later one's other curves on both."""
    dates = earlier.scan.study_date, later.scan.study_date
    match = _match(earlier, later)
    if dates[0] and dates[1] and dates[0] > dates[1]:
        match = "The film given as the earlier one has the later date."
    if isinstance(match, str):
        change = CurveChange("not_comparable", "the spine", reason=match[0].lower() + match[1:-1])
        return FilmComparison((change,), match, *dates)
    visits = _Visit(earlier, Match()), _Visit(later, match)
    return FilmComparison(tuple(_change(span, *visits) for span in _spans(visits)), None, *dates)


def follow(visits: Sequence[Measurement]) -> Course:
    """Each curve over all visits: by date if every film has one, and otherwise in the order given."""
    if all(film.scan.study_date for film in visits):
        visits = sorted(visits, key=lambda film: film.scan.study_date or "")
    dates = tuple(film.scan.study_date for film in visits)
    if not visits:
        return Course(dates, {}, ())
    first = min(
        visits, key=lambda film: (not film.curves, _position(film) != "standing", bool(film.spine_doubt))
    )
    matches = [Match() if film is first and film.curves else _match(first, film) for film in visits]
    followed = {n: _Visit(visits[n], match) for n, match in enumerate(matches) if isinstance(match, Match)}
    left_out = {n: match for n, match in enumerate(matches) if isinstance(match, str)}
    trends = (_trend(span, followed, len(visits)) for span in _spans(list(followed.values())))
    return Course(dates, left_out, tuple(trends))


def _position(film: Measurement) -> str:
    """A film whose header is silent is taken for a standing one."""
    return film.position or "standing"


def _match(earlier: Measurement, later: Measurement) -> Match | str:
    """How the vertebrae correspond, or why the films can't be compared."""
    if "lateral" in (earlier.view, later.view):
        return "Curves are followed on frontal films, and one film is a lateral."
    if not earlier.curves or not later.curves:
        return "One film has no Cobb angle."
    if _position(earlier) != _position(later):
        return f"One film was taken {_position(earlier)} and the other {_position(later)}."
    if _position(later) == "bending":
        return "The angles of bending films depend on the patient's effort."
    return matched(earlier, later)


def _spans(visits: Sequence[_Visit]) -> Iterator[_Span]:
    """The first film's curves, then each later one that none of those accounts for."""
    spans: list[_Span] = []
    for visit in visits:
        for curve in visit.film.curves:
            upper, lower = visit.ends(curve)
            sign = visit.match.sign * (1 if lower.tilt_deg > upper.tilt_deg else -1)
            span = _Span(upper.vertebra - visit.match.shift, lower.vertebra - visit.match.shift, sign, curve)
            if visit is visits[0] or not any(_accounts_for(known, span, visit) for known in spans):
                spans.append(span)
                yield span


def _accounts_for(known: _Span, span: _Span, visit: _Visit) -> bool:
    """A curve that has outgrown its first end vertebrae is followed apart, lest its growth be missed."""
    if not is_scoliosis(span.curve) and not visit.film.end_vertebrae:
        return True
    shared = min(known.lower, span.lower) - max(known.upper, span.upper)
    if known.sign != span.sign or shared < 2 or not (curve := visit.curve(known)):
        return False
    return span.curve.cobb_deg - visit.angle(known, curve) <= LEAST_CHANGE_DEG


def _change(span: _Span, earlier: _Visit, later: _Visit) -> CurveChange:
    before, after = earlier.curve(span), later.curve(span)
    if not before or not after:
        reason = f"an end vertebra wasn't measured on the {'later' if before else 'earlier'} film"
        return CurveChange("not_comparable", span.name, after, reason=reason)
    first, last = earlier.angle(span, before), later.angle(span, after)
    error = CHANGE_PER_ERROR * expected_error(*earlier.ends(before), *later.ends(after))
    error = max(error, LEAST_CHANGE_DEG)
    status: Status
    doubt = None
    if not (before.accepted and after.accepted):
        status, doubt = "not_comparable", "it rests on a doubtful endplate"
    elif abs(last - first) <= error or max(abs(first), abs(last)) < SCOLIOSIS_DEG:
        status = "unchanged"
    elif earlier.film.spine_doubt or later.film.spine_doubt:
        status, doubt = "not_comparable", "the spine was hard to follow on one film"
    elif abs(last) < abs(first):
        status = "better"
    else:
        status = "new" if abs(first) < SCOLIOSIS_DEG and is_scoliosis(after) else "worse"
    return CurveChange(status, span.name, after, first, last, last - first, error, doubt)


def _trend(span: _Span, visits: Mapping[int, _Visit], count: int) -> Trend:
    rows: list[tuple[float | None, float | None, float | None, bool | None]] = [(None,) * 4] * count
    showing = []
    for n, visit in visits.items():
        if curve := visit.curve(span):
            angle, bodies = visit.angle(span, curve), visit.body_wedge(span)
            rows[n] = angle, bodies, None if bodies is None else angle - bodies, curve.accepted
            showing.append(visit)
    last = visits[max(visits)]
    status = "not_comparable" if showing[0] is last else _change(span, showing[0], last).status
    angles, body_wedges, disc_wedges, accepted = zip(*rows, strict=True)
    curve = span.curve
    return Trend(
        span.name, curve.region, curve.convex_side, angles, body_wedges, disc_wedges, accepted, status
    )
