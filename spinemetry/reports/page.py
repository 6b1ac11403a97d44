"""The frame of every HTML page: one file that needs no network, prints on A4 and reads without colour."""

import base64
import io
from html import escape
from typing import Literal

from PIL import Image

from spinemetry.version import VERSION

Urgency = Literal["alert", "review", "clear", "unknown"]
SIGNS: dict[Urgency, str] = {"alert": "!", "review": "?", "clear": "\N{CHECK MARK}", "unknown": "\N{EN DASH}"}

# Urgency shows in the sign, the border's pattern and the weight of the type. Colour only repeats it.
STYLE = """
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact }
html { font: 15px/1.35 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; color: #111; background: #fff }
body { max-width: 66rem; margin: 0 auto; padding: 1rem }
h1 { font-size: 1.15rem; margin: 0 0 .3rem }
h2 { font-size: 1rem; margin: .8rem 0 .25rem; break-after: avoid }
p, ul, dl, figure { margin: 0 0 .4rem }
ul { padding-left: 1.2rem }
p, li, dd, .path { overflow-wrap: anywhere }
a { color: #0b4a8f }
img, svg { max-width: 100%; vertical-align: top }
figcaption, footer, .note { font-size: .85rem; color: #444 }
footer { margin-top: .8rem; padding-top: .3rem; border-top: 1px solid #999 }
table { width: 100%; margin-bottom: .4rem; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .12rem .45rem; border-bottom: 1px solid #ccc; text-align: left; vertical-align: top }
thead th { border-bottom: 1px solid #111; vertical-align: bottom }
.number { text-align: right; white-space: nowrap }
.alert { --ink: #a30f0f; --tint: #fbe3e1; --edge: 4px solid }
.review { --ink: #7a4d00; --tint: #fff4d6; --edge: 3px dashed }
.clear { --ink: #17602c; --tint: #fff; --edge: 1px solid }
.unknown { --ink: #444; --tint: #f2f2f2; --edge: 3px dotted }
tr.alert, tr.review, tr.unknown { background: var(--tint) }
tr.alert { font-weight: bold }
.sign { display: inline-block; width: 1.4em; border-radius: 50%; background: var(--ink); color: #fff;
  font-weight: bold; line-height: 1.4; text-align: center }
.verdict { display: flex; gap: .8rem; align-items: center; margin: .5rem 0; padding: .5rem .8rem;
  border: var(--edge) var(--ink); background: var(--tint) }
.verdict .sign { flex: none; font-size: 1.7rem }
.verdict strong { font-size: 1.45rem }
.verdict p { margin: 0 }
.facts { display: flex; flex-wrap: wrap; gap: 0 1.2rem; font-size: .85rem }
.facts dt, .facts dd { display: inline; margin: 0 }
.facts dd { word-break: break-all }
.facts dt { color: #444 }
.paste { padding: .35rem .6rem; border-left: 3px solid #111; background: #f2f2f2;
  user-select: all; -webkit-user-select: all }
@page { size: A4; margin: 11mm }
@media print {
  html { font-size: 8.5pt }
  body { max-width: none; padding: 0 }
  tr, figure, footer, .verdict, .paste { break-inside: avoid }
  a { color: inherit; text-decoration: none }
}
"""


def page(title: str, body: str, style: str = "") -> str:
    """A whole document. The title is plain text, the body is HTML, and the style adds to the shared sheet."""
    return f"""<!DOCTYPE html>
<html lang="en-GB">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{STYLE}{style}</style>
</head>
<body>
{body}
<footer>Spinemetry {VERSION} is research software and not a medical device.
A qualified reader must check every result against the images.</footer>
</body>
</html>
"""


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


def data_uri(image: Image.Image) -> str:
    """A picture as the `src` of an `img`. For a scan, JPEG is much quicker and smaller than PNG."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
