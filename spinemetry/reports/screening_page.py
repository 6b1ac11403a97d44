"""The one-page report of a screened scan."""

import math
from dataclasses import astuple
from html import escape

from spinemetry.fractures.result import Screening, Verdict, Vertebra
from spinemetry.localisation.spine import Spine
from spinemetry.reports import wording
from spinemetry.reports.page import Urgency, banner, data_uri, facts, page
from spinemetry.reports.screening_pictures import close_up, slab_picture

TITLE = "Vertebral fracture screening"
URGENCIES: dict[Verdict, Urgency] = {
    "suspected_fracture": "alert",
    "review": "review",
    "no_fracture_found": "clear",
    "not_assessed": "unknown",
}
STYLE = """
.columns { display: grid; grid-template-columns: 20rem minmax(0, 1fr); gap: 1.2rem; align-items: start }
.slab { margin-top: .8rem }
.slab img { width: 100%; max-height: 62rem; object-fit: contain; background: #000 }
.suspects { display: grid; grid-template-columns: repeat(var(--count), minmax(0, 30rem)); gap: 0 .5rem }
.suspects img { width: 100% }
.suspects figcaption { color: inherit }
.plot { width: 100%; font-size: 11px; text-anchor: middle }
.plot line { stroke: #ddd }
.plot .measured { fill: #b4b4b4 }
.plot .suspect { font-weight: bold }
.plot .suspect .measured { fill: #a30f0f }
.plot .expected { fill: none; stroke: #111; stroke-width: .8 }
.measurements { font-size: .9rem; white-space: nowrap }
@media print { html { font-size: 8pt; line-height: 1.2 } .measurements tr > * { padding-block: .04rem } }
@media screen and (max-width: 46rem) { .columns { display: block } }
@media screen { .scrolls { overflow-x: auto } }
"""
GRADING = (
    "Grades are morphometric: Genant's bands (1 mild, 20-25% loss; 2 moderate, to 40%; 3 severe, over 40%) "
    "applied to heights, against those expected from the level and the neighbours. Shape alone can't tell a "
    "fracture's age or cause, or rule out another deformity."
)


def screening_page(screening: Screening, source: str) -> str:
    """The report as one HTML document. The source is the input's path."""
    scan = screening.scan
    identity = {"Patient ID": scan.patient_id, "Accession number": scan.accession_number, "Source": source}
    provenance = {
        "Slice thickness": f"{scan.slice_thickness_mm:.3g} mm" if scan.slice_thickness_mm else None,
        "Models": ", ".join(screening.models),
        "Study UID": scan.study_uid,
        "Series UID": scan.series_uid,
    }
    details = "".join(part(screening) for part in (_suspects, _summary, _omissions, _measurements))
    if screening.spine:
        details = f'<div class="columns">{_slab(screening, screening.spine)}<div>{details}</div></div>'
    body = [
        f"<h1>{TITLE}</h1>",
        facts(identity),
        _verdict(screening),
        details,
        _attenuation(screening),
        _section("Notes on the scan", _bullets([escape(note) for note in scan.notes])),
        facts(provenance),
    ]
    return page(f"{wording.HEADLINES[screening.verdict]}: {source}", "\n".join(body), STYLE)


def _verdict(screening: Screening) -> str:
    found = "; ".join(wording.findings(screening, (3,)) + wording.findings(screening, (2,)))
    possible = "; ".join(wording.findings(screening, (1,)))
    doubt = screening.spine.doubt if screening.spine else None
    reasons = dict.fromkeys(wording.sentence(reason) for reason in (screening.reason, doubt) if reason)
    coverage = f"Levels assessed: {wording.assessed_levels(screening)}."
    if wording.numbering_in_doubt(screening):
        coverage += " The numbering is uncertain: count the levels before reporting."
    return banner(
        URGENCIES[screening.verdict],
        wording.HEADLINES[screening.verdict],
        found and wording.sentence(found),
        possible and f"Possible fracture: {possible}.",
        *reasons,
        coverage,
    )


def _slab(screening: Screening, spine: Spine) -> str:
    return (
        f'<figure class="slab"><img src="{data_uri(slab_picture(screening, spine))}" '
        'alt="The spine from the side, with each vertebral body outlined and named">'
        "<figcaption>Along the spine's midline, front on the left. Thick outline: suspect. "
        "Dotted: not assessed.</figcaption></figure>"
    )


def _suspects(screening: Screening) -> str:
    """A close-up of each graded body, worst first."""
    named = zip(wording.labels(screening), screening.vertebrae, strict=True)
    suspects = [
        (escape(label), vertebra, vertebra.height_lines_lps)
        for label, vertebra in sorted(named, key=lambda pair: -(pair[1].height_loss or 0))
        if vertebra.grade and vertebra.height_lines_lps is not None
    ]
    if not (suspects and screening.spine):
        return ""
    figures = "".join(
        f'<figure><img src="{data_uri(close_up(screening.spine.slab, lines, len(suspects) <= 2))}" '
        f'alt="{label} with its three heights">'
        f"<figcaption><b>{label}</b> {wording.deformity(vertebra)}</figcaption></figure>"
        for label, vertebra, lines in suspects
    )
    return _section(
        "Suspects", f'<div class="suspects" style="--count: {min(len(suspects), 5)}">{figures}</div>'
    )


def _summary(screening: Screening) -> str:
    return _section("For the report", f'<p class="paste">{escape(wording.summary(screening))}</p>')


def _omissions(screening: Screening) -> str:
    items = [
        f"<b>{escape(levels[0].upper() + levels[1:])}:</b> {escape(wording.sentence(reason))}"
        for levels, reason in wording.omissions(screening)
    ]
    return _section("Not assessed", _bullets(items))


def _measurements(screening: Screening) -> str:
    if not any(vertebra.assessed for vertebra in screening.vertebrae):
        return ""
    numbers = ("Anterior", "Middle", "Posterior", "Loss", "HU")
    heads = "".join(f'<th class="number">{head}</th>' for head in numbers)
    rows = "".join(map(_row, wording.labels(screening), screening.vertebrae))
    near = any(vertebra.near_grade_boundary for vertebra in screening.vertebrae)
    return _section(
        "Heights in mm, measured (and expected)",
        f'{_plot(screening)}<div class="scrolls"><table class="measurements">'
        f"<thead><tr><th>Level</th>{heads}<th>Grade</th></tr></thead><tbody>{rows}</tbody></table></div>"
        f'<p class="note">{"* Close to the boundary between two grades. " if near else ""}{GRADING}</p>',
    )


def _row(label: str, vertebra: Vertebra) -> str:
    name = f'<th scope="row">{escape(label)}</th>'
    if not vertebra.assessed:
        return f'<tr class="unknown">{name}<td colspan="5"></td><td><i>not assessed</i></td></tr>'
    cells = [f"{measured:.1f} ({expected:.1f})" for measured, expected in _heights(vertebra)]
    cells.append(f"{max(vertebra.height_loss or 0, 0):.0%}")
    cells.append("\N{EN DASH}" if vertebra.trabecular_hu is None else str(round(vertebra.trabecular_hu)))
    numbers = "".join(f'<td class="number">{cell}</td>' for cell in cells)
    grade, urgency = f"{vertebra.grade}{'*' if vertebra.near_grade_boundary else ''}", ""
    if vertebra.grade:
        grade += " " + ", ".join(filter(None, (wording.SEVERITIES[vertebra.grade], vertebra.shape)))
        urgency = "review" if vertebra.grade == 1 else "alert"
    return f'<tr class="{urgency}">{name}{numbers}<td>{grade}</td></tr>'


def _heights(vertebra: Vertebra) -> list[tuple[float, float]]:
    """Measured and expected, from front to back. Empty for a body that wasn't assessed."""
    if not (vertebra.heights_mm and vertebra.expected_heights_mm):
        return []
    return list(zip(astuple(vertebra.heights_mm), astuple(vertebra.expected_heights_mm), strict=True))


def _plot(screening: Screening) -> str:
    """Three bars a body, each in a frame of the expected height, so that what is lost shows as a gap."""
    left, width, base = 24, 616, 96
    heights = [_heights(vertebra) for vertebra in screening.vertebrae]
    top_mm = 5 * math.ceil(max(max(pair) for pairs in heights for pair in pairs) / 5)
    scale, step = (base - 6) / top_mm, min(width / len(heights), 80)
    bar = step / 4
    marks = [
        f'<line x1="{left}" x2="{left + step * len(heights):.1f}" y1="{base - mm * scale:.1f}" '
        f'y2="{base - mm * scale:.1f}"/><text x="10" y="{base - mm * scale + 4:.1f}">{mm}</text>'
        for mm in range(0, top_mm + 1, 10)
    ]
    for place, (label, vertebra) in enumerate(
        zip(wording.labels(screening), screening.vertebrae, strict=True)
    ):
        centre = left + step * (place + 0.5)
        bars = "".join(
            f'<rect class="{kind}" x="{centre + (column - 1.5) * bar:.1f}" y="{base - mm * scale:.1f}" '
            f'width="{bar:.1f}" height="{mm * scale:.1f}"/>'
            for column, pair in enumerate(heights[place])
            for kind, mm in zip(("measured", "expected"), pair, strict=True)
        )
        name = f'<text x="{centre:.1f}" y="{base + 13}">{escape(label)}</text>'
        marks.append(f'<g class="{"suspect" if vertebra.grade else ""}">{bars}{name}</g>')
    return (
        f'<figure><svg class="plot" viewBox="0 0 {left + width} {base + 17}" role="img" '
        f'aria-label="Measured against expected heights, as in the table">{"".join(marks)}</svg>'
        "<figcaption>Anterior, middle and posterior. Bars: measured, dark for a suspect. Frames: expected."
        "</figcaption></figure>"
    )


def _attenuation(screening: Screening) -> str:
    text = wording.attenuation(screening)
    return _section("Trabecular attenuation", f"<p>{escape(text)}</p>" if text else "")


def _section(heading: str, content: str) -> str:
    return f"<h2>{heading}</h2>{content}" if content else ""


def _bullets(items: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>" if items else ""
