"""From a vertebra or a line to its place, and back again in a result that may have been redone since."""

import math
from collections.abc import Sequence

import numpy as np

from spinemetry.cases.decisions import Place
from spinemetry.endplates.result import Endplate, Measurement
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.localisation.spine import SAME_BODY_MM

SAME_LINE = 0.3
"""As a share of a line's length. The same endplate of the next vertebra is at least twice as far."""


def vertebra_place(screening: Screening, vertebra: Vertebra) -> Place:
    part = screening.series[vertebra.series] if screening.series else screening
    return Place(vertebra.centre_lps, part.scan.frame_of_reference_uid)


def flagged_places(result: Screening | Measurement) -> tuple[Place, ...]:
    """Of the findings that await a reader's word."""
    if isinstance(result, Measurement):
        return ()
    return tuple(vertebra_place(result, vertebra) for vertebra in result.vertebrae if vertebra.flagged)


def extent_of(result: Screening | Measurement) -> tuple[str, ...]:
    """The UIDs of a CT's series, and what of the study couldn't be looked at."""
    if isinstance(result, Measurement):
        return ()
    return (*filter(None, (part.scan.series_uid for part in result.parts)), *result.unseen)


def is_outlined(vertebra: Vertebra) -> bool:
    """A fracture that a reader gave where no body was found has one point for its whole outline."""
    return bool(np.ptp(vertebra.outline_lps, axis=0).max() > 0)


def share_frame(first: str | None, second: str | None) -> bool:
    return first == second or None in (first, second)


def distance_mm(first: Place, second: Place) -> float:
    """Infinite between frames of reference, and for a fracture that was named without a position."""
    distance = float(np.linalg.norm(first.point - second.point))
    return distance if share_frame(first.frame, second.frame) and np.isfinite(distance) else np.inf


def same_body(first: Place, second: Place) -> bool:
    return distance_mm(first, second) < SAME_BODY_MM


def all_among(places: Sequence[Place], others: Sequence[Place]) -> bool:
    return all(any(same_body(place, other) for other in others) for place in places)


def vertebra_at(screening: Screening, place: Place, reach_mm: float = SAME_BODY_MM) -> int | None:
    distances = [distance_mm(vertebra_place(screening, v), place) for v in screening.vertebrae]
    return int(np.argmin(distances)) if min(distances, default=np.inf) < reach_mm else None


def line_place(line: Endplate) -> Place:
    return Place(line.midpoint, side=line.side)


def line_at(lines: Sequence[Endplate], place: Place) -> int | None:
    distances = [
        math.dist(line.midpoint, place.point) / (math.dist(*line.ends_px) or 1)
        if line.side == place.side
        else np.inf
        for line in lines
    ]
    return int(np.argmin(distances)) if min(distances, default=np.inf) < SAME_LINE else None
