"""The report of a screened study."""

from collections.abc import Mapping
from html import escape

from spinemetry.fractures.result import Screening, Verdict
from spinemetry.fractures.verdict import further_reason
from spinemetry.reports import heights_table, wording
from spinemetry.reports.bone_wording import bone_details, bone_summary
from spinemetry.reports.comparison_wording import comparison_rule, comparison_summary
from spinemetry.reports.page import (
    COPYING,
    Urgency,
    banner,
    bullets,
    data_uri,
    facts,
    identity,
    navigation,
    page,
    paragraphs,
    paste,
    section,
)
from spinemetry.reports.screening_pictures import close_up, side_by_side, slab_picture
from spinemetry.reports.summary import summary
from spinemetry.reports.vertebra_marks import description, worth_a_look

TITLE = "Vertebral fracture screening"
URGENCIES: dict[Verdict, Urgency] = {
    "suspected_fracture": "alert",
    "review": "review",
    "no_fracture_found": "clear",
    "not_assessed": "unknown",
}
STYLE = """
.columns { display: grid; grid-template-columns: 20rem minmax(0, 1fr); gap: 1.2rem; align-items: start }
.slabs { display: flex; flex-wrap: wrap; gap: 0 1rem; margin-top: .8rem }
.slabs figure { flex: 1 1 9rem; max-width: 24rem }
.slabs img { width: 100%; max-height: 62rem; object-fit: contain; background: #000 }
.pair img { max-height: 48rem }
.close-up { display: flex; flex-wrap: wrap; gap: .2rem .8rem; margin-bottom: .6rem }
.close-up > div { display: flex; flex-wrap: wrap; gap: 3px }
.close-up > div > div { width: min(13rem, 50vw - 1.7rem) }
.close-up img { width: 100% }
.close-up figcaption { flex: 1 1 12rem; font-size: 1rem; color: inherit }
.close-up ul { font-size: .9rem }
@media print { html { font-size: 8pt; line-height: 1.2 } }
@media screen and (max-width: 62rem) { .columns { display: flex; flex-direction: column-reverse; gap: 0 }
  .columns > * { width: 100% } }
"""

Earlier = Mapping[str | None, Screening]
"""The earlier studies that a comparison names, by `earlier_case`."""


def screening_page(
    screening: Screening,
    source: str,
    *,
    case: str | None = None,
    earlier: Earlier | None = None,
    stand_in: str = "",
) -> str:
    """The report as one HTML document. The source is the input's path.

    With `case`, the name of its folder, it links to the worklist. `stand_in` is HTML in place of pictures.
    """
    scan, earlier = screening.scan, earlier or {}
    provenance = {
        "Slice thickness": f"{scan.slice_thickness_mm:.3g} mm" if scan.slice_thickness_mm else None,
        "Models": ", ".join(screening.models),
        "Study UID": scan.study_uid,
        "Series UID": ", ".join(filter(None, (part.scan.series_uid for part in screening.parts))),
    }
    details = _close_ups(screening, earlier) + heights_table.heights_section(screening)
    if slabs := "".join(_slabs(screening)) or stand_in:
        details = f'<div class="columns"><div class="slabs">{slabs}</div><div>{details}</div></div>'
    body = [
        navigation(case),
        f"<h1>{TITLE}</h1>",
        identity(scan, source),
        verdict_banner(screening),
        paste(summary(screening)),
        details,
        _side_by_side(screening, earlier),
        remarks(screening),
        facts(provenance),
    ]
    title = f"{wording.headline(screening)}: {source}"
    return page(title, "\n".join(body), STYLE + heights_table.STYLE, COPYING)


def verdict_banner(screening: Screening) -> str:
    """The verdict on fractures and then, apart from it, anything that the bone itself calls for."""
    doubts = () if screening.status == "dismissed" else (screening.doubt, *screening.unseen)
    reasons = [
        further_reason(screening),
        *(doubt for doubt in doubts if doubt and doubt not in (screening.reason or "")),
    ]
    coverage = f"Levels assessed: {wording.assessed_levels(screening)}."
    if wording.numbering_in_doubt(screening):
        coverage += " The numbering is uncertain: count the levels before reporting."
    return banner(
        "alert" if any(v.confirmed for v in screening.vertebrae) else URGENCIES[screening.verdict],
        wording.headline(screening),
        *wording.finding_sentences(screening),
        *comparison_summary(screening),
        *(wording.sentence(reason) for reason in reasons if reason),
        coverage,
    ) + (banner("review", "Bone", *bone) if (bone := bone_summary(screening)) else "")


def remarks(screening: Screening) -> str:
    """What wasn't assessed, the bone's density, and the notes on the scan and on its decisions."""
    omissions = (
        f"<b>{escape(levels[0].upper() + levels[1:])}:</b> {escape(wording.sentence(reason))}"
        for levels, reason in wording.omissions(screening)
    )
    return (
        section("Not assessed", bullets(omissions))
        + section("Bone density", paragraphs(bone_details(screening)))
        + section("Notes", bullets(map(escape, screening.scan.notes)))
    )


def _slabs(screening: Screening) -> list[str]:
    """A figure for each series."""
    figures = []
    for part in screening.parts:
        if part.spine is None:
            continue
        caption = f"{wording.sentence(part.scan.series_name)} " if screening.series else ""
        caption += (
            "Along the middle of the spine, front on the left. Thick outline: fracture. Dashed: in doubt. "
            f"Dotted: not assessed.{' Green box: sampled for density.' if screening.bone else ''}"
        )
        figures.append(
            f'<figure><img src="{data_uri(slab_picture(screening, part.spine))}" '
            'alt="The spine from the side, with each vertebral body outlined and named">'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
        )
    return figures


def _close_ups(screening: Screening, earlier: Earlier) -> str:
    """Lines hide cortex, so each marked picture has a bare copy, and then the body as it was before."""
    figures = []
    for place in worth_a_look(screening):
        views = [
            ("Measured", close_up(screening, place, marked=True)),
            ("Unmarked", close_up(screening, place)),
        ]
        change = screening.comparison.of(place) if screening.comparison else None
        if change and change.earlier_index is not None and change.earlier_case in earlier:
            before = close_up(earlier[change.earlier_case], change.earlier_index)
            views.append((f"Earlier, {change.since or 'undated'}", before))
        pictures = "".join(
            f'<div class="note"><img src="{data_uri(picture)}" alt="">{escape(name)}</div>'
            for name, picture in views
            if picture
        )
        figures.append(
            f'<figure class="close-up"><div>{pictures}</div>'
            f"<figcaption>{description(screening, place)}</figcaption></figure>"
        )
    return section("Findings, worst first", "".join(figures))


def _side_by_side(screening: Screening, earlier: Earlier) -> str:
    """A picture for each pair of series that were compared, aligned on the middle one of their bodies."""
    pairs: dict[tuple[str | None, int, int], list[tuple[int, int]]] = {}
    for change in screening.comparison.changes if screening.comparison else ():
        before = earlier.get(change.earlier_case)
        if before and change.index is not None and change.earlier_index is not None:
            series = before.vertebrae[change.earlier_index].series, screening.vertebrae[change.index].series
            pairs.setdefault((change.earlier_case, *series), []).append((change.earlier_index, change.index))
    figures = []
    for (case, *_), places in pairs.items():
        then, now = places[len(places) // 2]
        if picture := side_by_side(earlier[case], then, screening, now):
            figures.append(
                f'<figure class="pair"><img src="{data_uri(picture)}" alt="The two studies from the side">'
                f"<figcaption>Left: earlier, {escape(earlier[case].scan.study_date or 'undated')}. "
                "Right: this study.</figcaption></figure>"
            )
    rule = paragraphs(comparison_rule(screening), kind="note")
    return section("Compared with earlier studies", "".join(figures) + rule)
