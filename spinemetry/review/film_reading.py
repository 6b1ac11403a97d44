"""The views and lines on the page of a film, and what a reader can decide on it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from spinemetry.cases.film_picture import FilmPicture
from spinemetry.cases.images import read_film_picture
from spinemetry.endplates.result import Endplate, Measurement
from spinemetry.errors import InputError
from spinemetry.imaging.levels import LEVELS
from spinemetry.reports import cobb_marks, cobb_page
from spinemetry.reports.cobb_course import course_section
from spinemetry.reports.page import paste
from spinemetry.review.panes import Pane, PixelStack, edged, marked, path

WINDOWS = (("around the chosen line", None), ("as stored", (128, 256)))
"""Level and width. The page fits the first to the close view, since a film's tones vary along the spine."""
FIELD = 2.6
"""The side of the close view, in widths of a body."""


def target_of(line: Endplate) -> str:
    return f"{line.vertebra}-{line.side}"


def content(film: Measurement, folder: Path) -> dict[str, Any]:
    """For the template. The lines that angles rest on come first, and among them the doubted ones."""
    lines = film.endplates
    used = [lines[place] for angle in cobb_marks.angles_of(film) for place in angle.lines]
    order = [*sorted(used, key=lambda line: line.accepted), *(line for line in lines if not line.accepted)]
    sections = (cobb_page.angles_section, course_section, cobb_page.remarks, cobb_page.vertebra_section)
    return {
        "panes": list(_panes(film, folder)),
        "banner": cobb_page.verdict_banner(film),
        "paste": paste(cobb_page.letter(film)),
        "details": "".join(section(film) for section in sections),
        "lines": {target_of(line): line for line in lines},
        "used": used,
        "findings": list(dict.fromkeys(map(target_of, order))),
        "names": {line.vertebra: line.name for line in lines},
        "levels": ["", *LEVELS],
        "settings": {
            "first": next(map(target_of, [*order, *lines]), None),
            "values": list(range(256)),
            "windows": WINDOWS,
        },
    }


def choices(film: Measurement, folder: Path, sent: Mapping[str, Any]) -> dict[str, Any]:
    """What the page sent, in the words of `decide`."""
    match sent["action"]:
        case "confirm" | "dismiss":
            return {sent["action"]: True}
        case "free_ends":
            return {"end_vertebrae": ()}
        case "set_ends" | "add_ends":
            kept = [(c.upper_vertebra, c.lower_vertebra) for c in film.curves if sent["action"] == "add_ends"]
            return {"end_vertebrae": list(dict.fromkeys([*kept, (int(sent["upper"]), int(sent["lower"]))]))}
        case "set_side":
            return {"patient_side_on_right": sent["side"]}
    if sent["target"] is None:
        raise InputError("This film has no lines.")
    number, side = sent["target"].split("-")
    match sent["action"]:
        case "rename":
            return {"levels": {int(number): sent["level"]}}
        case "judge":
            return {"lines": {(int(number), side): bool(sent["accepted"])}}
        case "move":
            ends, picture = np.array(sent["ends"], float), _picture(folder)
            ends_px = picture.to_film(ends) if picture else ends / [1, film.aspect]
            return {"lines": {(int(number), side): ends_px}}
    raise KeyError(sent["action"])


def stacks(folder: Path) -> dict[str, PixelStack]:
    stack = _stack(folder, _picture(folder))
    return {stack.name: stack} if stack else {}


def _stack(folder: Path, picture: FilmPicture | None) -> PixelStack | None:
    return PixelStack(folder.name, "film", picture.pixels[None]) if picture else None


def _panes(film: Measurement, folder: Path) -> Iterator[Pane]:
    """The views are framed by what was measured, so that no decision moves them."""
    picture, measured = _picture(folder), film.measured or film
    if picture or measured.endplates:
        drawn, framing = (cobb_marks.drawing(result, picture) for result in (film, measured))
        marks = cobb_marks.svg_marks(drawn.marks) + "".join(map(_handles, film.endplates, drawn.lines))
        stack, side = _stack(folder, picture), round(FIELD * framing.body)
        yield Pane("whole", "whole", "Whole spine", framing.box, marks, stack)
        yield Pane("main", "main", "The chosen line", (0, 0, side, side), marks, stack)
    compared = film.comparison and film.comparison.earlier_date
    if prior := min(film.priors, key=lambda prior: prior.result.scan.study_date != compared, default=None):
        picture, title = _picture(folder.parent / prior.case), prior.result.scan.study_date or "undated"
        drawn, stack = cobb_marks.drawing(prior.result, picture), _stack(folder.parent / prior.case, picture)
        yield Pane(
            "earlier", "whole", f"Earlier, {title}", drawn.box, cobb_marks.svg_marks(drawn.marks), stack
        )


def _picture(folder: Path) -> FilmPicture | None:
    with suppress(InputError):  # the lines are still shown, and the page says that the file is damaged
        return read_film_picture(folder)
    return None


def _handles(line: Endplate, ends: np.ndarray) -> str:
    circles = "".join(f'<circle class="handle" cx="{x:.2f}" cy="{y:.2f}"/>' for x, y in ends)
    return marked(
        target_of(line), ends.mean(axis=0), edged(ends, "own") + path(ends, "handle touch") + circles, "line"
    )
