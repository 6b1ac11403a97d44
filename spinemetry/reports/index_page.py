"""`index.html`: the worklist as a page, with a link to each report. The reading page lists the same rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape

from spinemetry.reports.page import Urgency, page, plural, sign, url_part
from spinemetry.reports.worklist import Row

VERDICTS: dict[str, tuple[Urgency, str]] = {
    "suspected_fracture": ("alert", "Suspected fracture"),
    "review": ("review", "Review"),
    "failed": ("unknown", "Failed"),
    "not_assessed": ("unknown", "Not assessed"),
    "measured": ("measured", "Measured"),
    "no_fracture_found": ("clear", "No fracture found"),
}
HEADINGS = ("Verdict", "Finding", "Patient", "Study date", "Status", "Accession, source")
_ROWS_PER_TABLE = 100

# On a narrow screen, each row becomes a card.
STYLE = """
body { max-width: 90rem }
.cases { table-layout: fixed; margin: 0 }
.cases td { overflow-wrap: anywhere }
.cases tr > :nth-child(1) { width: 13.5rem }
.cases tr > :nth-child(3) { width: 14% }
.cases tr > :nth-child(4), .cases tr > :nth-child(5) { width: 7.6rem }
.cases tr > :nth-child(6) { width: 17% }
.cases .doubt { color: inherit }
.counts { display: flex; flex-wrap: wrap; gap: .2rem 1.4rem; padding: 0; list-style: none }
@media screen and (max-width: 62rem) {
  .cases, .cases > * { display: block }
  .cases tr { display: flex; flex-wrap: wrap; gap: 0 .9rem; padding: .35rem;
    border-bottom: 1px solid var(--rule) }
  .cases tr > :nth-child(n) { width: auto; min-width: 0; padding: 0; border: 0 }
  .cases td:is(:nth-child(1), :nth-child(2), :nth-child(6)) { width: 100% }
  .cases td:nth-child(n + 3) .note { display: inline; margin-left: .4rem }
  .cases td:empty, .cases thead th:not(:has(a)) { display: none }
}
"""
# The rows come in short tables of fixed layout, so that a browser lays out only those in view.
_INDEX_STYLE = """
section { content-visibility: auto; contain-intrinsic-size: auto 3000px }
input { width: 22rem; margin: .3rem 0 .6rem }
@media print { section { content-visibility: visible } }
"""
# The browser's own memory of the field is off, since it would fill the field in without filtering the rows.
_FIELD = '<input type="search" placeholder="Filter by any text" aria-label="Filter" autocomplete="off">'
_SCRIPT = """
const field = document.querySelector("input"), heading = document.querySelector("h1");
const whole = heading.textContent;
const rows = [...document.querySelectorAll("section tr")], memory = `filter ${location.pathname}`;

function filter() {
  const words = field.value.toLowerCase().match(/\\S+/g) ?? [];
  for (const row of rows) {
    row.words ??= words.length ? row.textContent.toLowerCase() : undefined;
    row.hidden = !words.every(word => row.words.includes(word));
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector("tr:not([hidden])");
  }
  const count = rows.filter(row => !row.hidden).length.toLocaleString("en-GB");
  const part = whole.replace(": ", `: ${count} of `) + `, matching “${field.value.trim()}”`;
  heading.textContent = words.length ? part : whole;
  document.querySelector(".counts").hidden = words.length > 0;
}

field.addEventListener("input", () => { filter(); sessionStorage.setItem(memory, field.value); });
field.value = sessionStorage.getItem(memory) ?? "";
if (field.value) filter();

if (location.hash.startsWith("#after=")) {
  const links = [...document.querySelectorAll("section a")];
  const report = `${location.hash.replace("#after=", "")}/report.html`;
  const place = links.findIndex(link => link.getAttribute("href") === report);
  const next = links.slice(place + 1).find(link => !link.closest("tr").hidden);
  if (next) location.replace(next.href);
}
"""


def index_page(rows: Sequence[Row]) -> str:
    """Rows in the order given."""
    lines = [worklist_html(row, f"{url_part(row.case)}/report.html") for row in rows]
    chunks = (
        "".join(lines[start : start + _ROWS_PER_TABLE]) for start in range(0, len(rows), _ROWS_PER_TABLE)
    )
    tables = "".join(f'<section><table class="cases"><tbody>{chunk}</table></section>' for chunk in chunks)
    body = (
        f"<h1>Worklist: {plural(len(rows), 'case')}, worst first</h1>"
        f'<ul class="counts">{verdict_counts(rows)}<li><a href="worklist.csv">worklist.csv</a></ul>{_FIELD}'
        f'<table class="cases"><thead><tr><th>{"<th>".join(HEADINGS)}</thead></table>{tables}'
    )
    return page("Spinemetry worklist", body, STYLE + _INDEX_STYLE, _SCRIPT)


def verdict_counts(rows: Iterable[Row]) -> str:
    """The items of a list."""
    counts = Counter(map(look_of, rows))
    return "".join(f"<li>{sign(urgency)} {escape(words)}: {n:,}" for (urgency, words), n in counts.items())


def look_of(row: Row) -> tuple[Urgency, str]:
    if row.confirmed:
        return "alert", "Confirmed fracture"
    if row.kind == "radiograph" and row.status == "dismissed":
        return "unknown", "Not usable"
    return VERDICTS.get(row.verdict, ("review", row.verdict))


def worklist_html(row: Row, link: str, of_patient: str = "") -> str:
    """A row of a table of class `cases`. `of_patient` is HTML to show under the patient's ID."""
    urgency, words = look_of(row)
    verdict = escape(words) if row.verdict == "failed" else f'<a href="{escape(link)}">{escape(words)}</a>'
    doubts = "".join(
        f' <div class="note doubt">{sign("review")} {escape(text)}</div>'
        for text in (row.doubts, row.bone_notes and f"Bone: {row.bone_notes}")
        if text
    )
    age = "" if row.age_years is None else f"{row.age_years} y"
    cells = [
        f"{sign(urgency)} {verdict}",
        escape(row.finding)
        + doubts
        + _notes(row.change, row.reason, row.levels_assessed and f"Assessed: {row.levels_assessed}"),
        escape(row.patient_id) + _notes(f"{age} {row.sex}".strip()) + of_patient,
        escape(row.study_date),
        "" if row.verdict == "failed" else escape(row.status.capitalize()) + _notes(row.reader),
        escape(row.accession_number) + _notes(row.source),
    ]
    return f'<tr class="{urgency}"><td>{" <td>".join(cells)}\n'


def _notes(*texts: str) -> str:
    return "".join(f' <div class="note">{escape(text)}</div>' for text in texts if text)
