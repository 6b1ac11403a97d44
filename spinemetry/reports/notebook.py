"""A result as Jupyter shows it: the verdict, the sentence and the picture."""

from html import escape

from spinemetry.cases.film_picture import film_picture
from spinemetry.endplates.result import Measurement
from spinemetry.fractures.result import Screening
from spinemetry.reports import cobb_wording, wording
from spinemetry.reports.cobb_key_picture import marked_film
from spinemetry.reports.page import data_uri
from spinemetry.reports.screening_pictures import slab_picture
from spinemetry.reports.summary import summary


def notebook_view(result: Screening | Measurement) -> str:
    """A fragment of HTML that brings no style sheet, which would change the whole notebook."""
    if isinstance(result, Measurement):
        headline, text = cobb_wording.headline(result), cobb_wording.sentence(result)
        picture = film_picture(result)
        pictures = [marked_film(result, picture)] if picture else []
    else:
        headline, text = wording.headline(result), summary(result)
        pictures = [slab_picture(part, part.spine) for part in result.parts if part.spine]
    images = "".join(
        f'<img src="{data_uri(picture)}" alt="The spine, with what was measured" style="max-height: 32em">'
        for picture in pictures
    )
    words = f'<div style="max-width: 36em"><h3>{escape(headline)}</h3><p>{escape(text)}</p></div>'
    return f'<div style="display: flex; flex-wrap: wrap; gap: 1em; align-items: start">{images}{words}</div>'
