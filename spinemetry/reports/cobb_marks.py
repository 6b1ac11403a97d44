"""The lines, angles and names on a film's picture. No line hides its endplate from the reader."""

from dataclasses import dataclass
from html import escape
from itertools import cycle
from typing import Literal

import numpy as np

from spinemetry.cases.film_picture import FilmPicture
from spinemetry.endplates.alignment import sagittal_lines
from spinemetry.endplates.result import Measurement
from spinemetry.localisation.centreline import unit
from spinemetry.reports.cobb_wording import DEGREES, SAGITTAL_NAMES

ANGLE_COLOURS = ("#ffe14d", "#5fe0ff", "#e3b3ff", "#b8ff8a")
ACCEPTED, DOUBTED = "#3ddc84", "#ff8a3d"
STUB, CROSSING, LABEL, MARGIN = 0.2, 1.45, 0.9, 3.1
"""In widths of a body: a line beyond each corner, and the way out to an angle, its label and the edge."""

STYLE = """
.marks { fill: none; stroke-linecap: round }
.marks path, .marks circle { stroke: currentColor; stroke-width: 1.5; vector-effect: non-scaling-stroke }
.marks .halo { stroke: #000; stroke-width: 3.5; opacity: .5 }
.marks .doubtful { stroke-dasharray: 1 7; stroke-width: 2.5 }
.marks .doubtful.halo { stroke-width: 4.5 }
.marks text { fill: currentColor; stroke: #000; stroke-width: calc(3 * var(--px)); paint-order: stroke;
  stroke-linejoin: round; font-size: calc(12 * var(--px)); text-anchor: middle; dominant-baseline: central }
.marks .angle { font-size: calc(22 * var(--px)); font-weight: bold }
.marks .query { font-size: calc(15 * var(--px)); font-weight: bold }
.bare .marks { display: none }
"""


@dataclass(frozen=True, eq=False)
class Mark:
    """Strokes (n, 2, 2), or words at a point (2,)."""

    kind: Literal["endplate", "doubtful", "cobb", "name", "query", "angle"]
    points: np.ndarray
    colour: str = "#fff"
    words: str = ""
    lines: tuple[int, ...] = ()
    """Those that an angle rests on, so that it can follow one while it is dragged."""


@dataclass(frozen=True)
class Angle:
    """Between two lines, or between one and the horizontal."""

    lines: tuple[int, ...]
    """Places in `Measurement.endplates`."""
    degrees: float
    name: str = ""


@dataclass(frozen=True, eq=False)
class Drawing:
    """In the picture's pixels, from its outer corner."""

    lines: np.ndarray
    """(n, 2, 2): the ends of each endplate."""
    body: float
    """The usual width of a body."""
    marks: list[Mark]
    box: tuple[int, int, int, int]
    """Left, top, width and height of the picture with its marks."""


def drawing(measurement: Measurement, picture: FilmPicture | None) -> Drawing:
    """Without a picture, the lines are drawn by themselves, to the scale of the film."""
    endplates = measurement.endplates
    ends_px = np.array([line.ends_px for line in endplates]).reshape(-1, 2, 2)
    lines = picture.to_picture(ends_px) if picture else ends_px * [1, measurement.aspect]
    corners = [np.zeros(2), picture.size] if picture else []
    marks, body = [], 1.0
    if endplates:
        body = max(float(np.median(np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1))), 1)
        marks = _angles(measurement, lines, body) + _endplates(measurement, lines, body)
        middles, reach = lines.mean(axis=1), body * np.array([MARGIN, 0.9])
        corners += [middles.min(axis=0) - reach, middles.max(axis=0) + reach]
        corners += [mark.points + side * LABEL * body for mark in marks if mark.words for side in (-1, 1)]
    corners = corners or [np.zeros(2), np.ones(2)]
    (left, top), (width, height) = np.min(corners, axis=0), np.ptp(corners, axis=0)
    if side := measurement.patient_side_on_right:
        marks.append(
            Mark("angle", np.array([left + 0.94 * width, top + 0.03 * height]), words=side[0].upper())
        )
    return Drawing(lines, body, marks, (round(left), round(top), round(width), round(height)))


def svg_marks(marks: list[Mark]) -> str:
    """A doubted line's dark edge is dotted too, or the line would look solid in grey."""
    drawn = []
    for mark in marks:
        if mark.words:
            x, y = mark.points
            lines = f' data-lines="{" ".join(map(str, mark.lines))}"' if mark.lines else ""
            shape = f'<text class="{mark.kind}" x="{x:.1f}" y="{y:.1f}"{lines}>{escape(mark.words)}</text>'
        else:
            steps = "".join("M{:.1f} {:.1f} {:.1f} {:.1f}".format(*stroke.ravel()) for stroke in mark.points)
            shape = "".join(
                f'<path class="{kind}" d="{steps}"/>' for kind in (f"{mark.kind} halo", mark.kind)
            )
        drawn.append(f'<g color="{mark.colour}">{shape}</g>')
    return f'<g class="marks">{"".join(drawn)}</g>'


def _endplates(measurement: Measurement, lines: np.ndarray, body: float) -> list[Mark]:
    """Each line is drawn from its two corners outwards."""
    marks, names = [], dict[str, list[np.ndarray]]()
    for endplate, (left, right) in zip(measurement.endplates, lines, strict=True):
        step = body * unit(right - left)
        reach = STUB if endplate.accepted else 2 * STUB
        stubs = np.array([[left, left - reach * step], [right, right + reach * step]])
        if endplate.accepted:
            marks.append(Mark("endplate", stubs, ACCEPTED))
        else:
            marks += [Mark("doubtful", stubs, DOUBTED), Mark("query", right + 0.55 * step, DOUBTED, "?")]
        names.setdefault(endplate.name, []).append(left - 0.55 * step)
    return marks + [Mark("name", np.mean(places, axis=0), words=name) for name, places in names.items()]


def angles_of(measurement: Measurement) -> list[Angle]:
    """The curves of a frontal film, largest first, or the angles of a lateral one."""
    if measurement.sagittal is None:
        return [Angle(curve.endplates, curve.cobb_deg) for curve in measurement.curves]
    return [
        Angle(places, getattr(measurement.sagittal, name), SAGITTAL_NAMES[name].split(" (")[0])
        for name, places in sagittal_lines(measurement).items()
    ]


def _angles(measurement: Measurement, lines: np.ndarray, body: float) -> list[Mark]:
    marks = []
    for angle, colour in zip(angles_of(measurement), cycle(ANGLE_COLOURS)):
        ends = lines[list(angle.lines)]
        strokes, place = _slope(ends[0], body) if len(ends) == 1 else _cobb(ends, body)
        doubt = "" if all(measurement.endplates[line].accepted for line in angle.lines) else "?"
        words = f"{angle.degrees:.0f}{DEGREES}{doubt}"
        marks += [Mark("cobb", strokes, colour), Mark("angle", place, colour, words, angle.lines)]
        marks += [Mark("name", place + np.array([0, 0.55 * body]), colour, angle.name)] if angle.name else []
    return marks


def _cobb(ends: np.ndarray, body: float) -> tuple[np.ndarray, np.ndarray]:
    """Each end line drawn out to the concave side, with perpendiculars that cross; and the label's place."""
    middles, directions = ends.mean(axis=1), unit(ends[:, 1] - ends[:, 0])
    outwards = -1 if directions[1, 1] > directions[0, 1] else 1
    crossing = np.array(
        [outwards * ((outwards * middles[:, 0]).max() + CROSSING * body), middles[:, 1].mean()]
    )
    strokes = []
    for line, direction in zip(ends, directions, strict=True):
        reach = (crossing - line.mean(axis=0)) @ direction
        foot, corner = line.mean(axis=0) + reach * direction, line[int(reach > 0)]
        if abs(reach) > np.linalg.norm(line[1] - line[0]) / 2 + 2 * STUB * body:  # clear of a dotted stub
            strokes.append([corner + np.copysign(2 * STUB * body, reach) * direction, foot])
        strokes.append([foot, crossing + 0.5 * body * unit(crossing - foot)])
    return np.array(strokes), crossing + np.array([outwards * LABEL * body, 0])


def _slope(line: np.ndarray, body: float) -> tuple[np.ndarray, np.ndarray]:
    """A line drawn on from its lower end, against the horizontal; and its label."""
    high, low = line[np.argsort(line[:, 1])]
    onwards = body * unit(low - high)
    level = np.array([np.copysign(body, onwards[0]), 0])
    return np.array([[low, low + onwards], [low, low + level]]), low + level * (1 + LABEL * 0.8)
