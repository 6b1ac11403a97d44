"""Pictures of a screening. What a mark means shows in its weight and pattern; colour only repeats it."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spinemetry.fractures.attenuation import sampled_region
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.localisation.outline import CORNERS, body_axis, body_centre
from spinemetry.localisation.slab import PIXEL_MM, Slab
from spinemetry.localisation.spine import Spine
from spinemetry.reports import wording
from spinemetry.reports.key_picture import beside_words
from spinemetry.reports.summary import summary
from spinemetry.reports.vertebra_marks import Mark, finding_text, mark_of, on_slab, pictured, was_sampled

WINDOW_HU = (-200, 800)
CLOSE_UP_MM = (60, 96)
PLAIN, SUSPECT, SAMPLED = "#a8eeff", "#fff066", "#7dff9b"


def slab_picture(screening: Screening, spine: Spine, scale_rows: int | None = None) -> Image.Image:
    """One series' slab with its outlines, the levels on the left and the findings on the right.

    It is drawn at the scale that suits its own length, or a slab of `scale_rows`.
    """
    rows, columns = spine.slab.pixels.shape
    zoom = int(np.clip(1400 // (scale_rows or rows), 3, 6))
    size = zoom * max(7.5, (scale_rows or rows) / 62)  # a long spine is shown smaller, so its type is larger
    font, margin = ImageFont.load_default(size), round(2.7 * size)
    shown = on_slab(screening, spine)
    vertebrae, labels = [screening.vertebrae[place] for place in shown], wording.labels(screening)
    outlines = [(outline + 0.5) * zoom + (margin, 0) for outline in shown.values()]
    ends = (
        o[:, 0].max() + size + font.getlength(finding_text(v))
        for o, v in zip(outlines, vertebrae, strict=True)
    )
    picture = Image.new("RGB", (round(max([margin + columns * zoom, *ends])), rows * zoom))
    picture.paste(_enlarged(spine.slab, (0, 0, columns, rows), zoom), (margin, 0))
    draw = ImageDraw.Draw(picture)
    row, width = -size / 2, round(size / 11)
    for place, vertebra, outline in zip(shown, vertebrae, outlines, strict=True):
        suspect = mark_of(vertebra) in ("fracture", "doubt")
        _outline(draw, outline, mark_of(vertebra), width)
        if was_sampled(screening, vertebra):
            draw.polygon(sampled_region(outline).ravel().tolist(), outline=SAMPLED, width=width)
        row = min(max(body_centre(outline)[1], row + 1.1 * size), picture.height - size / 2)  # no overlaps
        draw.text((margin - size / 4, row), labels[place], SUSPECT if suspect else "white", font, "rm")
        if remark := _remark(vertebra):
            ink, paper = ("black", SUSPECT) if suspect else ("white", "black")
            at = picture.width - size / 4, row
            draw.rectangle(draw.textbbox(at, remark, font, "rm", stroke_width=round(size / 6)), paper)
            draw.text(at, remark, ink, font, "rm")
    return picture


def side_by_side(earlier: Screening, earlier_place: int, later: Screening, place: int) -> Image.Image | None:
    """The slabs that show one vertebra in two studies, at one scale, with that vertebra level in both."""
    then, now = pictured(earlier, earlier_place), pictured(later, place)
    if then is None or now is None:
        return None
    shown = [
        (study, spine, body_centre(outline)[1]) for study, (spine, outline) in ((earlier, then), (later, now))
    ]
    above = max(row for _, _, row in shown)
    rows = round(above + max(len(spine.slab.pixels) - row for _, spine, row in shown))
    pictures = [slab_picture(screening, spine, rows) for screening, spine, _ in shown]
    zoom = pictures[0].height // len(shown[0][1].slab.pixels)
    pair = Image.new("RGB", (pictures[0].width + pictures[1].width + 4 * zoom, rows * zoom))
    for picture, left, (_, _, row) in zip(pictures, (0, pair.width - pictures[1].width), shown, strict=True):
        pair.paste(picture, (left, round((above - row) * zoom)))
    return pair


def close_up(screening: Screening, place: int, marked: bool = False) -> Image.Image | None:
    """A body between its neighbours. Its mark is its three heights or, without them, its outline."""
    if (shown := pictured(screening, place)) is None:
        return None
    vertebra, (spine, outline) = screening.vertebrae[place], shown
    side = round(
        np.clip(2.4 * np.linalg.norm(body_axis(outline[CORNERS])), *np.divide(CLOSE_UP_MM, PIXEL_MM))
    )
    zoom = round(400 / side)
    left, top = (round(at - side / 2) for at in body_centre(outline))
    picture = _enlarged(spine.slab, (left, top, left + side, top + side), zoom)
    draw = ImageDraw.Draw(picture)
    if marked and vertebra.height_lines_lps is None:
        _outline(draw, (outline - (left, top) + 0.5) * zoom, "unassessed", 3)
    elif marked and vertebra.height_lines_lps is not None:
        for line in (spine.slab.midplane.to_slab(vertebra.height_lines_lps) - (left, top) + 0.5) * zoom:
            _stroke(draw, line, SUSPECT, 4)
            _dots(draw, line, SUSPECT, 6)
    return picture


def key_picture(screening: Screening) -> Image.Image:
    """Each series' slab, beside the summary: a picture that can stand alone in a PACS."""
    slabs = [slab_picture(screening, part.spine) for part in screening.parts if part.spine]
    words = [wording.headline(screening).upper(), summary(screening), "Grades are morphometric."]
    return beside_words(slabs, words)


def _remark(vertebra: Vertebra) -> str:
    return finding_text(vertebra) + f"\ngrade {vertebra.grade}" * bool(vertebra.grade)


def _enlarged(slab: Slab, box: tuple[int, int, int, int], zoom: int) -> Image.Image:
    """Part of the slab in a bone window, black beyond its edges."""
    grey = Image.fromarray(np.interp(slab.pixels, WINDOW_HU, (0, 255)).astype(np.uint8)).crop(box)
    return grey.resize((grey.width * zoom, grey.height * zoom), Image.Resampling.BICUBIC).convert("RGB")


def _outline(draw: ImageDraw.ImageDraw, points: np.ndarray, mark: Mark, width: int) -> None:
    """Thick for a fracture, dashed for a doubt, dotted for what wasn't assessed, and otherwise thin."""
    closed = np.vstack([points, points[:1]])
    if mark == "unassessed":
        _dots(draw, points[::2], "white", width)
    elif mark == "doubt":
        for start in range(0, len(points), 3):
            _stroke(draw, closed[start : start + 3], SUSPECT, 2 * width)
    else:
        _stroke(draw, closed, *((SUSPECT, 2 * width) if mark == "fracture" else (PLAIN, width)))


def _stroke(draw: ImageDraw.ImageDraw, points: np.ndarray, colour: str, width: int) -> None:
    """A light line with a dark edge, which shows on bone and on soft tissue alike."""
    for ink, edge in (("black", 3), (colour, 0)):
        draw.line(points.ravel().tolist(), ink, width + edge, joint="curve")


def _dots(draw: ImageDraw.ImageDraw, points: np.ndarray, colour: str, radius: int) -> None:
    for point in points.tolist():
        draw.circle(point, radius + 1, colour, "black")
