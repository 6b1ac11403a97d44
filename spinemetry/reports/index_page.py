"""`index.html`: the worklist as a page, with a link to each report."""

from collections import Counter
from collections.abc import Sequence
from html import escape
from urllib.parse import quote

from spinemetry.reports.page import Urgency, page, sign
from spinemetry.reports.worklist import Row

_ROWS_PER_TABLE = 100
_VERDICTS: dict[str, tuple[Urgency, str]] = {
    "suspected_fracture": ("alert", "Suspected fracture"),
    "review": ("review", "Review"),
    "failed": ("unknown", "Failed"),
    "not_assessed": ("unknown", "Not assessed"),
    "measured": ("clear", "Measured"),
    "no_fracture_found": ("clear", "No fracture found"),
}
_HEAD = "<thead><tr><th>Verdict<th>Finding<th>Patient ID<th>Accession<th>Source</thead>"

# The rows come in short tables of fixed layout, so that a browser lays out only those in view.
_STYLE = """
body { max-width: 90rem }
section { content-visibility: auto; contain-intrinsic-size: auto 3000px }
table { table-layout: fixed; margin: 0 }
td { overflow-wrap: anywhere }
tr > :nth-child(1) { width: 14rem }
tr > :nth-child(3), tr > :nth-child(4) { width: 12% }
td:nth-child(5) { font-size: .85rem; font-weight: normal }
.note { font-weight: normal }
.counts { display: flex; flex-wrap: wrap; gap: .2rem 1.4rem; padding: 0; list-style: none }
input { width: 22rem; max-width: 100%; margin: .3rem 0 .6rem; padding: .25rem; font: inherit }
@media print { input { display: none } section { content-visibility: visible } }
"""
_FILTER = """
<input type="search" placeholder="Filter by any text" aria-label="Filter by any text">
<script>
document.querySelector("input").addEventListener("input", event => {
  const wanted = event.target.value.toLowerCase();
  for (const section of document.querySelectorAll("section")) {
    const rows = [...section.querySelectorAll("tbody tr")];
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
    section.hidden = rows.every(row => row.hidden);
  }
});
</script>
"""


def index_page(rows: Sequence[Row]) -> str:
    """Rows in the order given."""
    counts = "".join(
        f"<li>{_verdict(verdict)}: {count:,}" for verdict, count in Counter(r.verdict for r in rows).items()
    )
    chunks = (rows[start : start + _ROWS_PER_TABLE] for start in range(0, len(rows), _ROWS_PER_TABLE))
    tables = "".join(f"<section><table><tbody>{''.join(map(_line, c))}</table></section>" for c in chunks)
    body = (
        f"<h1>Worklist: {len(rows):,} case{'' if len(rows) == 1 else 's'}, worst first</h1>"
        f'<ul class="counts">{counts}<li><a href="worklist.csv">worklist.csv</a></ul>'
        f"{_FILTER}<table>{_HEAD}</table>{tables}"
    )
    return page("Spinemetry worklist", body, _STYLE)


def _look(verdict: str) -> tuple[Urgency, str]:
    return _VERDICTS.get(verdict, ("review", verdict))


def _verdict(verdict: str, link: str | None = None) -> str:
    urgency, words = _look(verdict)
    return f"{sign(urgency)} " + (f'<a href="{link}">{escape(words)}</a>' if link else escape(words))


def _line(row: Row) -> str:
    link = None if row.verdict == "failed" else f"{quote(row.case, errors='replace')}/report.html"
    notes = [row.reason, row.levels_assessed and f"Assessed: {row.levels_assessed}"]
    if row.corrected:
        notes.append("Corrected by a reader")
    finding = escape(row.finding) + "".join(
        f'<div class="note">{escape(note)}</div>' for note in notes if note
    )
    cells = [
        _verdict(row.verdict, link),
        finding,
        *map(escape, (row.patient_id, row.accession_number, row.source)),
    ]
    return f'<tr class="{_look(row.verdict)[0]}"><td>{"<td>".join(cells)}\n'
