"""Cobb and wedge angles from endplates. No image is read, so this is quick enough to follow a drag."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinemetry.endplates.alignment import coronal, forwards, sagittal
from spinemetry.endplates.doubts import doubts
from spinemetry.endplates.levels import SACRUM, Vertebra, number_of, place_of, region_of
from spinemetry.endplates.ranges import USUAL_MARGIN_DEG, range_between
from spinemetry.endplates.result import Curve, Endplate, Measurement, Wedge
from spinemetry.errors import InputError

SCOLIOSIS_DEG = 10.0
"""Lesser curves are listed from this angle. The largest always is."""

EndVertebrae = tuple[Vertebra, Vertebra] | Sequence[tuple[Vertebra, Vertebra]]
"""The upper and lower end vertebra of one curve, or of each."""
Pair = tuple[int, int]


def tilt_of(ends_px: np.ndarray, aspect: float = 1.0) -> float:
    """A line's tilt in degrees, whichever end comes first, on pixels `aspect` times as high as wide."""
    dx, dy = ends_px[1] - ends_px[0]
    return float((np.degrees(np.arctan2(dy * aspect, dx)) + 90) % 180 - 90)


def moved(endplate: Endplate, ends_px: np.ndarray, aspect: float = 1.0) -> Endplate:
    """The endplate as a person placed it, which needs no classifier's word."""
    ends = np.array(sorted(map(tuple, ends_px)), float)
    return Endplate(endplate.vertebra, endplate.side, ends, tilt_of(ends, aspect), True, level=endplate.level)


def with_angles(
    measurement: Measurement, endplates: Sequence[Endplate], end_vertebrae: EndVertebrae | None = None
) -> Measurement:
    """The measurement with these endplates, and the angles and verdict that follow from them."""
    result = replace(measurement, endplates=tuple(endplates), comparison=None)
    if result.view == "lateral":
        result = replace(result, wedges=find_wedges(endplates, forwards(result)), sagittal=sagittal(result))
    else:
        result = replace(
            result,
            end_vertebrae=() if end_vertebrae is None else numbered_pairs(endplates, end_vertebrae),
            curves=find_curves(endplates, end_vertebrae, result.patient_side_on_right, result.aspect),
            wedges=find_wedges(endplates),
            coronal=coronal(result),
        )
    reason = " ".join(doubts(result)) or None
    return replace(result, verdict="review" if reason else "measured", reason=reason)


def find_curves(
    endplates: Sequence[Endplate],
    end_vertebrae: EndVertebrae | None = None,
    patient_side_on_right: str | None = None,
    aspect: float = 1.0,
) -> tuple[Curve, ...]:
    """Every curve, or those between the given end vertebrae, largest first."""
    if end_vertebrae is None:
        pairs = _end_pairs(endplates)
    else:
        pairs = [
            (place_of(endplates, upper, "upper"), place_of(endplates, lower, "lower"))
            for upper, lower in numbered_pairs(endplates, end_vertebrae)
        ]
    curves = (curve_between(endplates, pair, patient_side_on_right, aspect) for pair in pairs)
    return tuple(sorted(curves, key=lambda curve: -curve.cobb_deg))


def numbered_pairs(endplates: Sequence[Endplate], end_vertebrae: EndVertebrae) -> tuple[Pair, ...]:
    """Each curve's end vertebrae as numbers, the upper first."""
    given = np.array(end_vertebrae, object).ravel()
    if not len(given) or len(given) % 2:
        raise InputError("Give the end vertebrae in pairs: the upper and the lower one of each curve")
    pairs = []
    for ends in given.reshape(-1, 2):
        upper, lower = sorted(number_of(endplates, end) for end in ends)
        if upper == lower:
            raise InputError(f"The two end vertebrae must differ, but both are {ends[0]}")
        pairs.append((upper, lower))
    return tuple(pairs)


def find_wedges(endplates: Sequence[Endplate], sign: int = 1) -> tuple[Wedge, ...]:
    """The angle of each body and disc with two measured endplates. With a `sign` of -1, left is positive."""
    lines = {(line.vertebra, line.side): line for line in endplates}
    wedges = []
    for above in sorted(lines.values(), key=_height):
        body = above.side == "upper"
        if below := lines.get((above.vertebra, "lower") if body else (above.vertebra + 1, "upper")):
            angle, accepted = sign * (below.tilt_deg - above.tilt_deg), above.accepted and below.accepted
            wedges.append(
                Wedge("vertebral" if body else "intervertebral", above.vertebra, angle, accepted, above.level)
            )
    return tuple(wedges)


def _height(line: Endplate) -> tuple[int, bool]:
    return line.vertebra, line.side == "lower"


def _end_pairs(endplates: Sequence[Endplate]) -> list[Pair]:
    """Take the largest angle, then the largest that is left above or below it. Curves may share an end."""
    order = sorted(range(len(endplates)), key=lambda i: _height(endplates[i]))
    pairs = [(a, b) for n, a in enumerate(order) for b in order[n + 1 :]]
    proper = [
        (a, b)
        for a, b in pairs
        if (endplates[a].side, endplates[b].side) == ("upper", "lower")
        and endplates[a].vertebra < endplates[b].vertebra
        and endplates[b].level not in SACRUM
    ]
    # A few points mark end vertebrae, whichever of their endplates the user found clearer.
    if len(endplates) <= 4 or not proper:
        proper = [(a, b) for a, b in pairs if endplates[a].vertebra < endplates[b].vertebra] or pairs

    def angle(pair: Pair) -> float:
        return abs(endplates[pair[0]].tilt_deg - endplates[pair[1]].tilt_deg)

    chosen: dict[Pair, Pair] = {}
    for pair in sorted(proper, key=angle, reverse=True):
        top, bottom = (endplates[i].vertebra for i in pair)
        apart = all(bottom <= first or top >= last for first, last in chosen.values())
        if not chosen or (apart and angle(pair) >= SCOLIOSIS_DEG and bottom - top >= 2):
            chosen[pair] = top, bottom
    return list(chosen)


def curve_between(
    endplates: Sequence[Endplate], pair: Pair, patient_side_on_right: str | None, aspect: float
) -> Curve:
    """The curve from one line to another, given as positions in `endplates`."""
    upper, lower = (endplates[i] for i in pair)
    rightwards = lower.tilt_deg > upper.tilt_deg
    if patient_side_on_right is None:
        side = "image right" if rightwards else "image left"
    else:
        side = "right" if rightwards == (patient_side_on_right == "right") else "left"
    apex = _apex(endplates, upper, lower, aspect)
    return Curve(
        abs(lower.tilt_deg - upper.tilt_deg),
        upper.vertebra,
        lower.vertebra,
        apex.vertebra if apex else None,
        side,
        upper.accepted and lower.accepted,
        pair,
        upper.level,
        lower.level,
        apex.level if apex else None,
        region_of(apex.level) if apex and apex.level else None,
        range_between(upper, lower),
    )


def is_scoliosis(curve: Curve) -> bool:
    """Whether the angle passes the threshold by more than its error."""
    return (curve.range_deg[0] if curve.range_deg else curve.cobb_deg - USUAL_MARGIN_DEG) >= SCOLIOSIS_DEG


def _apex(endplates: Sequence[Endplate], upper: Endplate, lower: Endplate, aspect: float) -> Endplate | None:
    """A line of the vertebra that lies furthest from the chord between the ends, on the convex side."""
    dx, dy = (lower.midpoint - upper.midpoint) * [1, aspect]
    outwards = np.array([dy, -dx * aspect]) * (1 if lower.tilt_deg > upper.tilt_deg else -1)
    between: dict[int, list[Endplate]] = {}
    for line in endplates:
        if upper.vertebra < line.vertebra < lower.vertebra:
            between.setdefault(line.vertebra, []).append(line)

    def reach(lines: list[Endplate]) -> float:
        return float(np.mean([line.midpoint @ outwards for line in lines]))

    return max(between.values(), key=reach)[0] if between else None
