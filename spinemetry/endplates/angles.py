"""Cobb and wedge angles from endplates. No image is read, so this is quick enough to follow a drag."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinemetry.endplates.result import Curve, Endplate, Measurement, Wedge
from spinemetry.errors import InputError

SCOLIOSIS_DEG = 10.0
"""Lesser curves are listed from this angle. The largest always is."""

EndVertebrae = tuple[int, int] | Sequence[tuple[int, int]]
"""The upper and lower end vertebra of one curve, or of each."""
Pair = tuple[int, int]


def tilt_of(ends_px: np.ndarray, aspect: float = 1.0) -> float:
    """A line's tilt in degrees, whichever end comes first, on pixels `aspect` times as high as wide."""
    dx, dy = ends_px[1] - ends_px[0]
    return float((np.degrees(np.arctan2(dy * aspect, dx)) + 90) % 180 - 90)


def moved(endplate: Endplate, ends_px: np.ndarray, aspect: float = 1.0) -> Endplate:
    """The endplate as a person placed it, which needs no classifier's word."""
    ends = np.array(sorted(map(tuple, ends_px)), float)
    return replace(
        endplate, ends_px=ends, tilt_deg=tilt_of(ends, aspect), accepted=True, reason=None, quality=None
    )


def with_angles(
    measurement: Measurement, endplates: Sequence[Endplate], end_vertebrae: EndVertebrae | None = None
) -> Measurement:
    """The measurement with these endplates, and the curves, wedges and verdict that follow from them."""
    side = measurement.film.patient_side_on_right if measurement.film else None
    curves = find_curves(endplates, end_vertebrae, side)
    reason = measurement.spine_doubt
    if not curves:
        reason = "A Cobb angle needs endplates of two vertebrae."
    elif not curves[0].accepted:
        reason = " ".join(filter(None, [reason, "The largest angle rests on a doubtful endplate."]))
    return replace(
        measurement,
        verdict="review" if reason else "measured",
        reason=reason,
        endplates=tuple(endplates),
        curves=curves,
        wedges=find_wedges(endplates),
    )


def find_curves(
    endplates: Sequence[Endplate],
    end_vertebrae: EndVertebrae | None = None,
    patient_side_on_right: str | None = None,
) -> tuple[Curve, ...]:
    """Every curve, or those between the given end vertebrae, largest first."""
    if end_vertebrae is None:
        pairs = _end_pairs(endplates)
    else:
        pairs = [_chosen_pair(endplates, *sorted(ends)) for ends in np.reshape(end_vertebrae, (-1, 2))]
    curves = (_curve(endplates, pair, patient_side_on_right) for pair in pairs)
    return tuple(sorted(curves, key=lambda curve: -curve.cobb_deg))


def find_wedges(endplates: Sequence[Endplate]) -> tuple[Wedge, ...]:
    """The angle of each body and disc whose two endplates were measured."""
    lines = {(line.vertebra, line.side): line for line in endplates}
    wedges = []
    for above in sorted(lines.values(), key=_height):
        body = above.side == "upper"
        if below := lines.get((above.vertebra, "lower") if body else (above.vertebra + 1, "upper")):
            angle, accepted = below.tilt_deg - above.tilt_deg, above.accepted and below.accepted
            wedges.append(Wedge("vertebral" if body else "intervertebral", above.vertebra, angle, accepted))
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


def _chosen_pair(endplates: Sequence[Endplate], upper: int, lower: int) -> Pair:
    if upper == lower:
        raise InputError(f"The two end vertebrae must differ, but both are {upper}")
    places = {(line.vertebra, line.side): i for i, line in enumerate(endplates)}
    for vertebra, side in ((upper, "upper"), (lower, "lower")):
        if (vertebra, side) not in places:
            last = max((line.vertebra for line in endplates), default=0)
            raise InputError(
                f"End vertebra {vertebra} has no {side} endplate; the vertebrae run from 0 to {last}"
            )
    return places[upper, "upper"], places[lower, "lower"]


def _curve(endplates: Sequence[Endplate], pair: Pair, patient_side_on_right: str | None) -> Curve:
    upper, lower = (endplates[i] for i in pair)
    rightwards = lower.tilt_deg > upper.tilt_deg
    if patient_side_on_right is None:
        side = "image right" if rightwards else "image left"
    else:
        side = "right" if rightwards == (patient_side_on_right == "right") else "left"
    between: dict[int, list[float]] = {}
    for line in endplates:
        if upper.vertebra < line.vertebra < lower.vertebra:
            between.setdefault(line.vertebra, []).append(
                line.ends_px[:, 0].mean() * (1 if rightwards else -1)
            )
    apex = max(between, key=lambda vertebra: float(np.mean(between[vertebra])), default=None)
    angle = abs(lower.tilt_deg - upper.tilt_deg)
    return Curve(angle, upper.vertebra, lower.vertebra, apex, side, upper.accepted and lower.accepted, pair)
