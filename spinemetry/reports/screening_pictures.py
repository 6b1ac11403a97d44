"""Pictures of a screening. What a mark means shows in its weight and pattern; colour only repeats it."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.localisation.outline import body_centre
from spinemetry.localisation.slab import PIXEL_MM, Slab
from spinemetry.localisation.spine import Spine
from spinemetry.reports import wording

WINDOW_HU = (-200, 800)
CLOSE_UP_MM = (60, 96)
PLAIN, SUSPECT = "#a8eeff", "#fff066"


def slab_picture(screening: Screening, spine: Spine) -> Image.Image:
    """The whole slab with every outline, the levels in a margin on the left and the grades on the right."""
    rows, columns = spine.slab.pixels.shape
    zoom = int(np.clip(1400 // rows, 3, 6))
    size = zoom * max(7.5, rows / 62)  # a long spine is shown smaller, so its type must be larger
    font, margin = ImageFont.load_default(size), round(2.7 * size)
    outlines = [(body.outline + 0.5) * zoom + (margin, 0) for body in spine.bodies]
    remarks = [_remark(vertebra) for vertebra in screening.vertebrae]
    ends = (o[:, 0].max() + size + font.getlength(text) for o, text in zip(outlines, remarks, strict=True))
    picture = Image.new("RGB", (round(max([margin + columns * zoom, *ends])), rows * zoom))
    picture.paste(_enlarged(spine.slab, (0, 0, columns, rows), zoom), (margin, 0))
    draw = ImageDraw.Draw(picture)
    marks = zip(screening.vertebrae, outlines, wording.labels(screening), remarks, strict=True)
    row = -size / 2
    for vertebra, outline, label, remark in marks:
        _outline(draw, outline, vertebra, round(size / 11))
        row = min(max(body_centre(outline)[1], row + 1.1 * size), picture.height - size / 2)  # no overlaps
        draw.text((margin - size / 4, row), label, SUSPECT if vertebra.grade else "white", font, "rm")
        if remark:
            ink, paper = ("black", SUSPECT) if vertebra.grade else ("white", "black")
            place = picture.width - size / 4, row
            draw.rectangle(draw.textbbox(place, remark, font, "rm", stroke_width=round(size / 6)), paper)
            draw.text(place, remark, ink, font, "rm")
    return picture


def close_up(slab: Slab, height_lines_lps: np.ndarray, with_unmarked: bool = False) -> Image.Image:
    """A body between its neighbours, with its three heights. Lines hide cortex, so a bare copy may follow."""
    lines = slab.midplane.to_slab(height_lines_lps)
    depth = np.linalg.norm(lines[2].mean(axis=0) - lines[0].mean(axis=0))
    side = round(np.clip(2.4 * depth, *np.divide(CLOSE_UP_MM, PIXEL_MM)))
    zoom = round(400 / side)
    left, top = (round(at - side / 2) for at in lines.mean(axis=(0, 1)))
    bare = _enlarged(slab, (left, top, left + side, top + side), zoom)
    picture = Image.new("RGB", (2 * bare.width + 6 if with_unmarked else bare.width, bare.height), "white")
    picture.paste(bare)
    picture.paste(bare, (bare.width + 6, 0))
    draw = ImageDraw.Draw(picture)
    for line in (lines - (left, top) + 0.5) * zoom:
        _stroke(draw, line, SUSPECT, 4)
        _dots(draw, line, SUSPECT, 6)
    return picture


def key_picture(screening: Screening) -> Image.Image:
    """The slab, if a spine was found, beside the summary: a picture that can stand alone in a PACS."""
    slab = slab_picture(screening, screening.spine) if screening.spine else Image.new("RGB", (0, 0))
    paragraphs = (
        wording.HEADLINES[screening.verdict].upper(),
        wording.summary(screening),
        "Grades are morphometric. Spinemetry is research software and not a medical device.",
    )
    text = "\n\n".join(textwrap.fill(paragraph, 44, break_on_hyphens=False) for paragraph in paragraphs)
    font, gap = ImageFont.load_default(28), 24
    place = slab.width + gap, gap
    *_, right, bottom = ImageDraw.Draw(slab).textbbox(place, text, font, spacing=10)
    picture = Image.new("RGB", (int(right) + gap, max(slab.height, int(bottom) + gap)))
    picture.paste(slab)
    ImageDraw.Draw(picture).text(place, text, "white", font, spacing=10)
    return picture


def _remark(vertebra: Vertebra) -> str:
    if not vertebra.assessed:
        return "not assessed"
    return f"grade {vertebra.grade}" if vertebra.grade else ""


def _enlarged(slab: Slab, box: tuple[int, int, int, int], zoom: int) -> Image.Image:
    """Part of the slab in a bone window, black beyond its edges."""
    grey = Image.fromarray(np.interp(slab.pixels, WINDOW_HU, (0, 255)).astype(np.uint8)).crop(box)
    return grey.resize((grey.width * zoom, grey.height * zoom), Image.Resampling.BICUBIC).convert("RGB")


def _outline(draw: ImageDraw.ImageDraw, points: np.ndarray, vertebra: Vertebra, width: int) -> None:
    """Thin for a normal body, thick for a suspect, dotted for one that wasn't assessed."""
    closed = np.vstack([points, points[:1]])
    if not vertebra.assessed:
        _dots(draw, points[::2], "white", width)
    elif vertebra.grade:
        _stroke(draw, closed, SUSPECT, 2 * width)
    else:
        _stroke(draw, closed, PLAIN, width)


def _stroke(draw: ImageDraw.ImageDraw, points: np.ndarray, colour: str, width: int) -> None:
    """A light line with a dark edge, which shows on bone and on soft tissue alike."""
    for ink, edge in (("black", 3), (colour, 0)):
        draw.line(points.ravel().tolist(), ink, width + edge, joint="curve")


def _dots(draw: ImageDraw.ImageDraw, points: np.ndarray, colour: str, radius: int) -> None:
    for point in points.tolist():
        draw.circle(point, radius + 1, colour, "black")
