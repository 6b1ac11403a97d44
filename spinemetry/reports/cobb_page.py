"""The page for one radiograph: the lines and angles drawn on the film, and tables of curves and wedges."""

from html import escape

import numpy as np
from PIL import Image

from spinemetry.endplates.result import Curve, Endplate, Measurement, Wedge
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.reports.page import Urgency, banner, data_uri, facts, page, sign

HEIGHT = 1400
"""Of the picture, in its own pixels."""
MARGIN = 90
"""Beside the picture, for the angles."""
CURVE_COLOURS = ("#ffe14d", "#5fe0ff", "#b8ff8a", "#e3b3ff")
URGENCY: dict[str, Urgency] = {"measured": "clear", "review": "review", "not_assessed": "unknown"}
DEGREES = "\N{DEGREE SIGN}"

STYLE = """
.film { display: grid; grid-template-columns: minmax(0, 1fr) minmax(0, 1fr); gap: 1.2rem; align-items: start }
.film h2:first-child { margin-top: 0 }
.film svg { width: 100%; max-height: 62rem; background: #000 }
.film th { white-space: normal }
.film svg path { fill: none; stroke-linecap: round }
.film svg .halo { stroke: #000; stroke-width: 6; opacity: .45 }
.film svg text { fill: #fff; stroke: #000; stroke-width: 5; paint-order: stroke; font-size: 22px;
  text-anchor: middle; dominant-baseline: central }
.film svg .angle { fill: currentColor; font-size: 46px; font-weight: bold }
.film svg .cobb { stroke: currentColor; stroke-width: 2.5 }
.film svg .endplate { stroke: #3ddc84; stroke-width: 2.5 }
.film svg .doubtful { stroke: #ff8a3d; stroke-width: 4; stroke-dasharray: 5 9 }
@media screen and (max-width: 44rem) { .film { display: block } }
"""


def cobb_page(measurement: Measurement, source: str) -> str:
    scan, curves = measurement.scan, measurement.curves
    if curves:
        headline = f"Cobb angle {curves[0].cobb_deg:.0f}{DEGREES}, convex to the {_side(curves[0])}"
        headline += ": check the lines" if measurement.verdict == "review" else ""
    else:
        headline = "No Cobb angle" if measurement.endplates else "Not assessed"
    about = {"File": source, "Patient ID": scan.patient_id, "Accession": scan.accession_number}
    made: dict[str, str | None] = {"Method": measurement.method, "Model": ", ".join(measurement.models)}
    body = f"""<h1>Cobb angles on a radiograph</h1>
{facts(about)}
{banner(URGENCY[measurement.verdict], headline, measurement.reason or "", *scan.notes)}
<div class="film">{_figure(measurement)}<div>{_curve_table(curves)}{_vertebra_table(measurement)}</div></div>
{facts(made)}"""
    return page(f"{headline}: {source}", body, STYLE)


def _side(curve: Curve) -> str:
    side = curve.convex_side
    return side.replace("image", "image's") if side.startswith("image") else f"patient's {side}"


def _figure(measurement: Measurement) -> str:
    film, endplates = measurement.film, measurement.endplates
    if film is None:
        return ""
    box = _box(film, endplates)
    extent = (box[1] - box[0]) * [1, film.aspect]
    width, height = np.maximum(np.round(extent * HEIGHT / extent.max()), 1).astype(int)
    pixels = film.resampled(box, (width, height))
    lines = [(line.ends_px + 0.5 - box[0]) * [width, height] / (box[1] - box[0]) for line in endplates]
    marks = [
        _cobb_marks(curve, lines, width, CURVE_COLOURS[i % len(CURVE_COLOURS)])
        for i, curve in enumerate(measurement.curves)
    ]
    marks += [
        _path("endplate" if endplate.accepted else "doubtful", ends)
        for endplate, ends in zip(endplates, lines, strict=True)
    ]
    for vertebra in {endplate.vertebra for endplate in endplates}:
        own = [ends for endplate, ends in zip(endplates, lines, strict=True) if endplate.vertebra == vertebra]
        left, right = np.mean(own, axis=0)
        marks.append(_text(str(vertebra), left - 22 * (right - left) / (np.linalg.norm(right - left) or 1)))
    if film.patient_side_on_right:
        marks.append(_text(film.patient_side_on_right[0].upper(), np.array([width - 24, 24])))
    caption = "Solid green lines were accepted; dashed orange ones are doubtful." if endplates else ""
    picture = data_uri(Image.fromarray((255 * pixels).astype(np.uint8)))
    return f"""<figure><svg viewBox="-{MARGIN} 0 {width + 2 * MARGIN} {height}"
role="img" aria-label="The film and its lines">
<image href="{picture}" width="{width}" height="{height}"/>{"".join(marks)}</svg>
<figcaption>{caption}</figcaption></figure>"""


def _box(film: Radiograph, endplates: tuple[Endplate, ...]) -> np.ndarray:
    """The measured part of the film, with room for the angles and to see where it lies."""
    if not endplates:
        return np.array([[0, 0], film.size])
    ends = np.array([line.ends_px for line in endplates])
    margin = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1).mean() * np.array([3, 2 / film.aspect])
    return np.clip([ends.min(axis=(0, 1)) - margin, ends.max(axis=(0, 1)) + margin], 0, film.size)


def _cobb_marks(curve: Curve, lines: list[np.ndarray], width: int, colour: str) -> str:
    """Each end line drawn out to the concave side, with perpendiculars that cross at the Cobb angle."""
    ends = np.array([lines[i] for i in curve.endplates])
    middles, spans = ends.mean(axis=1), ends[:, 1] - ends[:, 0]
    lengths = np.maximum(np.linalg.norm(spans, axis=1, keepdims=True), 1)
    directions = spans / lengths
    outwards = -1 if directions[1, 1] > directions[0, 1] else 1
    x = (outwards * middles[:, 0]).max() * outwards + outwards * 1.5 * lengths.mean()
    crossing = np.array([np.clip(x, 60, max(width - 60, 60)), middles[:, 1].mean()])
    marks = []
    for middle, direction, length in zip(middles, directions, lengths, strict=True):
        reach = (crossing - middle) @ direction
        foot = middle + reach * direction
        drawn = np.array([min(reach - 15, -0.7 * length[0]), max(reach + 15, 0.7 * length[0])])
        beyond = crossing + 50 * (crossing - foot) / (np.linalg.norm(crossing - foot) or 1)
        marks += [_path("cobb", middle + np.outer(drawn, direction)), _path("cobb", np.array([foot, beyond]))]
    label = f"{curve.cobb_deg:.0f}{DEGREES}{'' if curve.accepted else '?'}"
    place = crossing + np.array([outwards * 80, 0])
    return f'<g color="{colour}">{"".join(marks)}{_text(label, place, "angle")}</g>'


def _path(kind: str, ends: np.ndarray) -> str:
    steps = " ".join(f"{value:.1f}" for value in ends.ravel())
    return "".join(f'<path class="{name}" d="M{steps}"/>' for name in ("halo", kind))


def _text(words: str, place: np.ndarray, kind: str = "") -> str:
    return f'<text class="{kind}" x="{place[0]:.0f}" y="{place[1]:.0f}">{escape(words)}</text>'


def _number(degrees: float, accepted: bool, signed: bool = True) -> str:
    text = f"{round(degrees):{'+' if signed and round(degrees) else ''}d}".replace("-", "\N{MINUS SIGN}")
    return f'<td class="number">{"" if accepted else sign("review") + " "}{text}{DEGREES}</td>'


def _table(title: str, headings: list[str], rows: list[str], note: str) -> str:
    if not rows:
        return ""
    head = "".join(f'<th class="number">{heading}</th>' for heading in headings)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<h2>{title}</h2><table><thead><tr>{head}</tr></thead>{body}</table><p class="note">{note}</p>'


def _cell(text: object) -> str:
    return f'<td class="number">{"" if text is None else escape(str(text))}</td>'


def _curve_table(curves: tuple[Curve, ...]) -> str:
    rows = [
        _number(curve.cobb_deg, curve.accepted, signed=False)
        + _cell(f"{curve.upper_vertebra} to {curve.lower_vertebra}")
        + _cell(curve.apex_vertebra)
        + _cell(_side(curve))
        for curve in curves
    ]
    note = "Vertebrae are counted from 0 at the highest one measured. The numbers are not anatomical levels."
    return _table("Curves", ["Cobb angle", "End vertebrae", "Apex", "Convex to"], rows, note)


def _vertebra_table(measurement: Measurement) -> str:
    cells: dict[tuple[int, str], str] = {}
    parts: list[Endplate | Wedge] = [*measurement.endplates, *measurement.wedges]
    for part in parts:
        column, degrees = (
            (part.kind, part.wedge_deg) if isinstance(part, Wedge) else (part.side, part.tilt_deg)
        )
        cells[part.vertebra, column] = _number(degrees, part.accepted)
    columns = {
        "upper": "Upper tilt",
        "lower": "Lower tilt",
        "vertebral": "Body wedge",
        "intervertebral": "Disc below",
    }
    rows = [
        _cell(vertebra) + "".join(cells.get((vertebra, column), _cell(None)) for column in columns)
        for vertebra in sorted({vertebra for vertebra, _ in cells})
    ]
    note = (
        "A tilt is positive when the image's right is lower, and a wedge when it opens to the image's right."
    )
    for reason in sorted({line.reason for line in measurement.endplates if line.reason}):
        lines = ", ".join(f"{e.vertebra} {e.side}" for e in measurement.endplates if e.reason == reason)
        note += f"<br>{sign('review')} {lines}: {escape(reason)}."
    return _table("Tilts and wedges", ["Vertebra", *columns.values()], rows, note)
