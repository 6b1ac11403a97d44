"""A validation as one page: its figures, its plots, and each disagreement with a link to its report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from urllib.parse import quote

from spinemetry.cases.storage import REPORT
from spinemetry.reports.page import Urgency, facts, page, sign
from spinemetry.validation.figures import ANGLE_NAMES, CLOSE_DEG, FAR_DEG, Section
from spinemetry.validation.pairs import Pair
from spinemetry.validation.plots import bland_altman_plot, roc_plot, scatter_plot
from spinemetry.validation.reference import UNGRADED

STYLE = """
h2 { font-size: 1.1rem; margin-top: 1.4rem }
h3 { font-size: 1rem; margin: .8rem 0 .25rem }
.plots { display: flex; flex-wrap: wrap; gap: 1rem 2rem; align-items: flex-start; margin-top: .6rem }
.plots table { width: auto }
.plots figcaption { max-width: 21rem }
td.path { min-width: 10rem }
.same { font-weight: bold; background: #f2f2f2 }
"""
_COUNTING = (
    "What wasn't assessed counts as a miss in sensitivity, and is left out of specificity and agreement."
)
_ORDER: tuple[Urgency, ...] = ("alert", "review", "unknown")


def plots_of(section: Section) -> dict[str, tuple[str, str]]:
    """Each plot's SVG and caption, by the name of its file."""
    if section.key not in ANGLE_NAMES:
        roc = roc_plot(section.pairs)
        return {f"{section.key}-roc.svg": (roc, "The score, for any fracture.")} if roc else {}
    if not (given := [pair for pair in section.pairs if pair.measured is not None]):
        return {}
    return {
        f"{section.key}-scatter.svg": (scatter_plot(given), "A dot is hollow where a review was asked."),
        f"{section.key}-bland-altman.svg": (
            bland_altman_plot(given),
            "The bias and the limits of agreement.",
        ),
    }


def disagreement(pair: Pair) -> Urgency | None:
    """How badly the two differ, if they do. The worst is an error that nobody was asked to look for."""
    if pair.measured is None:
        return "review" if pair.reference and pair.subject not in ANGLE_NAMES else "unknown"
    if pair.subject in ANGLE_NAMES:
        off = abs(pair.measured - pair.reference)
        return None if off <= CLOSE_DEG else "alert" if off > FAR_DEG and not pair.flagged else "review"
    if pair.reference and not pair.flagged:
        return "alert"
    if pair.flagged and not pair.reference:
        return "review"
    agrees = pair.measured == pair.reference or (pair.reference == UNGRADED and pair.measured)
    return None if agrees else "review"


def validation_page(
    sections: Sequence[Section], about: dict[str, str], notes: Sequence[str], to_cases: str
) -> str:
    """`to_cases` is the address of the folder of results, as seen from the page."""
    parts = ["<h1>Validation</h1>", facts({**about})]
    parts += [f'<p class="note">{escape(note)}</p>' for note in (*notes, _COUNTING)]
    for section in sections:
        rows = (
            f"<tr><td>{escape(each.name)}</td>{_numbers(each.value, each.interval, each.count)}</tr>"
            for each in section.figures
        )
        plots = [
            f"<figure>{svg}<figcaption>{words}</figcaption></figure>"
            for svg, words in plots_of(section).values()
        ]
        if section.key not in ANGLE_NAMES:
            plots.append(_grades(section.pairs))
        parts += [
            f"<h2>{section.title}</h2>",
            _table(["Figure"], ["Value", "95% interval", "From"], [], rows),
            f'<div class="plots">{"".join(plots)}</div>',
        ]
    parts.append("<h2>Disagreements</h2>")
    parts += [_disagreements(section, to_cases) for section in sections]
    return page("Validation", "\n".join(parts), STYLE)


def _numbers(*cells: object, tag: str = "td") -> str:
    return "".join(f'<{tag} class="number">{cell}</{tag}>' for cell in cells)


def _table(before: Sequence[str], numbers: Sequence[str], after: Sequence[str], rows: Iterable[str]) -> str:
    first, last = ("".join(f"<th>{name}</th>" for name in names) for names in (before, after))
    return (
        f"<table><thead><tr>{first}{_numbers(*numbers, tag='th')}{last}</tr></thead>{''.join(rows)}</table>"
    )


def _grades(pairs: Sequence[Pair]) -> str:
    counts, columns = Counter((pair.reference, pair.measured) for pair in pairs), (0, 1, 2, 3, None)
    rows = (
        f"<tr><th>{_grade(theirs)}</th>"
        + "".join(
            f'<td class="number{" same" * (ours == theirs)}">{counts[theirs, ours]}</td>' for ours in columns
        )
        + "</tr>"
        for theirs in sorted({pair.reference for pair in pairs}, key=abs)
    )
    table = _table(["Reference"], [_grade(ours) for ours in columns], [], rows)
    return f"<figure>{table}<figcaption>The measured grade is along the top.</figcaption></figure>"


def _grade(grade: float | None) -> str:
    return "not assessed" if grade is None else "fracture" if grade == UNGRADED else f"{grade:.0f}"


def _degrees(degrees: float | None) -> str:
    return "none" if degrees is None else f"{degrees:.1f}°"


def _disagreements(section: Section, to_cases: str) -> str:
    """The worst first."""
    found = [(urgency, pair) for pair in section.pairs if (urgency := disagreement(pair))]
    found.sort(
        key=lambda each: (_ORDER.index(each[0]), -abs(abs(each[1].reference) - (each[1].measured or 0)))
    )
    written = _degrees if section.key in ANGLE_NAMES else _grade
    rows = []
    for urgency, pair in found:
        name = escape(pair.name) + f" {escape(pair.subject)}" * (section.key == "vertebrae")
        address = f"{to_cases}/{quote(pair.case)}/{REPORT}"
        link = name if pair.said == "failed" else f'<a href="{address}">{name}</a>'
        rows.append(
            f'<tr class="{urgency}"><td class="path">{sign(urgency)} {link}</td>'
            f"{_numbers(written(pair.reference), written(pair.measured))}"
            f"<td>{escape(pair.said.replace('_', ' '))}</td><td>{escape(pair.note)}</td></tr>"
        )
    table = _table(["Case"], ["Reference", "Measured"], ["Result", "Notes"], rows) if rows else ""
    return f"<h3>{section.title}: {len(rows)} of {len(section.pairs)}</h3>{table}"
