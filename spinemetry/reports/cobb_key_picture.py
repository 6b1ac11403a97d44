"""A film with its endplates and angles drawn in: a picture that can stand alone in a PACS."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spinemetry.endplates.result import Measurement

_LONG_SIDE, _TEXT_WIDTH, _GAP = 1400, 680, 24


def key_picture(measurement: Measurement) -> Image.Image:
    film = measurement.film
    assert film is not None
    extent = film.size * [1, film.aspect]
    width, height = np.maximum(np.round(extent * _LONG_SIDE / extent.max()), 1).astype(int).tolist()
    pixels = film.resampled(np.array([[0, 0], film.size]), (width, height))
    picture = Image.new("RGB", (width + _TEXT_WIDTH, _LONG_SIDE))
    picture.paste(Image.fromarray((255 * pixels).astype(np.uint8)))

    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(28)
    lines = [(endplate.ends_px + 0.5) * [width, height] / film.size for endplate in measurement.endplates]
    paragraphs = [measurement.verdict.replace("_", " ").upper(), measurement.reason]
    for endplate, ends in zip(measurement.endplates, lines, strict=True):
        draw.line(ends.ravel().tolist(), "#3ddc84" if endplate.accepted else "#ff8a3d", 2)
    for curve in measurement.curves:
        angle = f"{curve.cobb_deg:.0f}\N{DEGREE SIGN}"
        pair = np.array([lines[place] for place in curve.endplates])
        for left, right in pair:
            draw.line([*(2 * left - right), *(2 * right - left)], "#ffe14d", 3)
        beside = pair[:, 1].mean(axis=0) + np.diff(pair, axis=1).mean(axis=0)[0] / 2
        draw.text(beside.tolist(), angle, "#ffe14d", font, "lm", stroke_width=3, stroke_fill="black")
        doubt = "" if curve.accepted else " One of its endplates is doubtful."
        paragraphs.append(f"Cobb angle {angle}, convex to the {curve.convex_side}.{doubt}")
    paragraphs.append("Spinemetry is research software and not a medical device.")
    text = "\n\n".join(textwrap.fill(paragraph, 44) for paragraph in paragraphs if paragraph)
    draw.text((width + _GAP, _GAP), text, "white", font, spacing=10)
    return picture
