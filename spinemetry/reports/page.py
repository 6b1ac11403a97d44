"""The frame of every HTML page: one file that needs no network, prints on A4 and reads without colour."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Literal
from urllib.parse import quote

from spinemetry.version import VERSION

if TYPE_CHECKING:
    from PIL import Image

    from spinemetry.imaging.volume import ScanInfo

Urgency = Literal["alert", "review", "clear", "measured", "unknown"]
SIGNS: dict[Urgency, str] = {
    "alert": "!",
    "review": "?",
    "clear": "\N{CHECK MARK}",
    "measured": "\N{ANGLE}",  # a curve can be well measured and severe, so it gets no tick
    "unknown": "\N{EN DASH}",
}

# Urgency shows in the sign, the border's pattern and the weight of the type. Colour only repeats it.
STYLE = """
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact }
[hidden] { display: none !important }
html { --text: #111; --paper: #fff; --quiet: #444; --rule: #ccc; --shade: #f2f2f2; --link: #0b4a8f;
  font: 15px/1.35 system-ui, "Segoe UI", Helvetica, Arial, sans-serif;
  color: var(--text); background: var(--paper) }
body { max-width: 66rem; margin: 0 auto; padding: 1rem }
h1 { font-size: 1.15rem; margin: 0 0 .3rem }
h2 { font-size: 1rem; margin: .8rem 0 .25rem; break-after: avoid }
p, ul, dl, figure { margin: 0 0 .4rem }
ul { padding-left: 1.2rem }
h1, p, li, dd { overflow-wrap: anywhere }
a { color: var(--link) }
:focus-visible { outline: 2px solid var(--link); outline-offset: 1px }
button, input, select { font: inherit; color: inherit; max-width: 100%; padding: .25rem .6rem;
  border: 1px solid #888; border-radius: .25rem; background: var(--paper) }
button { background: var(--shade); cursor: pointer }
nav { display: flex; flex-wrap: wrap; gap: .3rem 1.2rem; justify-content: space-between;
  margin-bottom: .6rem }
img, svg { max-width: 100%; vertical-align: top }
figcaption, footer, .note { font-size: .85rem; font-weight: normal; color: var(--quiet) }
footer { margin-top: .8rem; padding-top: .3rem; border-top: 1px solid var(--rule) }
table { width: 100%; margin-bottom: .4rem; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .12rem .35rem; border-bottom: 1px solid var(--rule); text-align: left; vertical-align: top }
thead th { border-bottom-color: var(--text); vertical-align: bottom }
.number { text-align: right }
.alert { --ink: #a30f0f; --tint: #fbe3e1; --edge: 4px solid }
.review { --ink: #7a4d00; --tint: #fff4d6; --edge: 3px dashed }
.clear { --ink: #17602c; --tint: var(--paper); --edge: 1px solid }
.measured { --ink: #0b4a8f; --tint: var(--paper); --edge: 4px double }
.unknown { --ink: #444; --tint: var(--shade); --edge: 3px dotted }
tr.alert, tr.review, tr.unknown { background: var(--tint) }
tr.alert { font-weight: bold }
.sign { display: inline-block; width: 1.4em; border-radius: 50%; background: var(--ink); color: var(--paper);
  font-weight: bold; line-height: 1.4; text-align: center }
.verdict { display: flex; gap: .8rem; align-items: center; margin: .5rem 0; padding: .5rem .8rem;
  border: var(--edge) var(--ink); background: var(--tint) }
.verdict .sign { flex: none; font-size: 1.7rem }
.verdict strong { font-size: 1.45rem }
.verdict p { margin: 0 }
.verdict + .verdict :is(.sign, strong) { font-size: 1.1rem }
.facts { display: flex; flex-wrap: wrap; gap: 0 1.2rem; font-size: .85rem }
.facts dt, .facts dd { display: inline; margin: 0 }
.facts dt { color: var(--quiet) }
.paste { padding: .35rem .6rem; border-left: 3px solid var(--text); background: var(--shade);
  user-select: all; -webkit-user-select: all }
h2 button { margin-left: .6rem; padding-block: 0; font-size: .85rem; font-weight: normal }
@page { size: A4; margin: 11mm }
@media print {
  html { font-size: 8.5pt }
  body { max-width: none; padding: 0 }
  nav, button, input { display: none }
  tr, figure, footer, .verdict, .paste { break-inside: avoid }
  a { color: inherit; text-decoration: none }
}
"""
COPYING = """
document.addEventListener("click", ({target: button}) => {
  if (!button.matches(".copy")) return;
  getSelection().selectAllChildren(document.querySelector(".paste"));
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected: press Ctrl+C";
});
document.addEventListener("copy", event => {
  if (!getSelection().anchorNode?.matches?.(".paste")) return;
  event.clipboardData.setData("text/plain", document.querySelector(".paste").textContent);
  event.preventDefault();
});
"""
"""The button of `paste`. It copies plain text, and works on intranets, unlike the clipboard API."""
FOOTER = f"""<footer>Spinemetry {VERSION} is research software and not a medical device.
A qualified reader must check every result against the images.</footer>"""


def page(title: str, body: str, style: str = "", script: str = "") -> str:
    """A whole document. The title is plain text, the body is HTML, and the style adds to the shared sheet."""
    return f"""<!DOCTYPE html>
<html lang="en-GB">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{STYLE}{style}</style>
<script type="module">{script}</script>
</head>
<body>
{body}
{FOOTER}
</body>
</html>
"""


def navigation(case: str | None) -> str:
    """For the report in this folder of a worklist. The worklist knows which case comes next."""
    if case is None:
        return ""
    return (
        '<nav><a href="../index.html">\N{LEFTWARDS ARROW} Worklist</a>'
        f'<a href="../index.html#after={url_part(case)}">Next case \N{RIGHTWARDS ARROW}</a></nav>'
    )


def url_part(name: str) -> str:
    return quote(name, safe="", errors="surrogateescape")


def sign(urgency: Urgency) -> str:
    """The round mark that stands for an urgency, to put beside its words."""
    return f'<span class="sign {urgency}" aria-hidden="true">{SIGNS[urgency]}</span>'


def banner(urgency: Urgency, headline: str, *details: str) -> str:
    """The verdict at the top of a page, from plain text."""
    lines = "".join(f"<p>{escape(detail)}</p>" for detail in details if detail)
    words = f"<div><strong>{escape(headline)}</strong>{lines}</div>"
    return f'<div class="verdict {urgency}">{sign(urgency)}{words}</div>'


def facts(values: dict[str, str | None]) -> str:
    """A line of named values, from plain text. Those without a value are left out."""
    items = (
        f"<div><dt>{escape(name)}</dt> <dd>{escape(value)}</dd></div>"
        for name, value in values.items()
        if value
    )
    return f'<dl class="facts">{"".join(items)}</dl>'


def identity(scan: "ScanInfo", source: str | None) -> str:
    """Whose study it is, and of when."""
    return facts(
        {
            "Patient ID": scan.patient_id,
            "Study date": scan.study_date,
            "Age": None if scan.age_years is None else str(scan.age_years),
            "Sex": scan.sex,
            "Accession number": scan.accession_number,
            "Source": source,
        }
    )


def paste(text: str) -> str:
    """Plain text for a report or a letter, with its button. The page needs the script `COPYING`."""
    heading = 'For the report<button type="button" class="copy" aria-live="polite">Copy</button>'
    return section(heading, f'<p class="paste">{escape(text)}</p>')


def section(heading: str, content: str) -> str:
    """From HTML, like `bullets` and `table`. Each is nothing if it has no content."""
    return f"<h2>{heading}</h2>{content}" if content else ""


def bullets(items: Iterable[str]) -> str:
    listed = "".join(f"<li>{item}</li>" for item in items)
    return listed and f"<ul>{listed}</ul>"


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: Sequence[int] = (), kind: str = ""
) -> str:
    """The columns at the places in `numbers` are set to the right."""

    def line(tag: str, cells: Sequence[str]) -> str:
        kinds = (' class="number"' if place in numbers else "" for place in range(len(cells)))
        return (
            f"<tr>{''.join(f'<{tag}{k}>{cell}</{tag}>' for k, cell in zip(kinds, cells, strict=True))}</tr>"
        )

    body = "".join(line("td", row) for row in rows)
    return (
        body and f'<table class="{kind}"><thead>{line("th", headings)}</thead><tbody>{body}</tbody></table>'
    )


def paragraphs(*texts: str | None, kind: str = "") -> str:
    """From plain text."""
    return "".join(f'<p class="{kind}">{escape(text)}</p>' for text in texts if text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def data_uri(image: "Image.Image") -> str:
    """A picture as the `src` of an `img`. For a scan, JPEG is much quicker and smaller than PNG."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
