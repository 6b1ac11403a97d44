"""The views of a case: stacks of stored pixels, under marks in SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

import numpy as np
from flask import url_for


@dataclass(frozen=True, eq=False)
class PixelStack:
    """Slices of one byte a pixel, and where they lie among a view's marks."""

    case: str
    name: str
    codes: np.ndarray
    """(slices, rows, columns)"""
    corner: Sequence[float] = (0, 0)
    """The outer corner of the first pixel."""
    step: float = 1
    offsets: Sequence[float] = (0,)
    labels: Sequence[str] = ("",)

    @property
    def layout(self) -> dict[str, Any]:
        """What `pane.js` needs to fetch and draw it."""
        (_, rows, columns), (left, top) = self.codes.shape, self.corner
        return {
            "address": url_for("case.pixels", name=self.case, stack=self.name),
            "rows": rows,
            "columns": columns,
            "left": left,
            "top": top,
            "step": self.step,
            "offsets": self.offsets,
            "labels": self.labels,
        }


@dataclass(frozen=True)
class Pane:
    name: str
    role: Literal["whole", "main", "coronal", "earlier"]
    """A whole view is always shown. The others follow the chosen vertebra or line, if they have it."""
    title: str
    box: Sequence[float]
    """Left, top, width and height of what is shown at first."""
    marks: str
    stack: PixelStack | None


def marked(target: str, centre: np.ndarray, content: str, kind: str) -> str:
    """The marks of one vertebra or line, and the point to centre on when it is chosen."""
    place = np.round(centre, 1).tolist()
    return f'<g class="marks {kind}" data-for="{escape(target)}" data-centre="{place}">{content}</g>'


def path(points: np.ndarray, *kinds: str) -> str:
    """A line through the points, once for each kind."""
    steps = " ".join(f"{value:.1f}" for value in points.ravel())
    return "".join(f'<path class="{kind}" d="M{steps}"/>' for kind in kinds)


def edged(points: np.ndarray, kind: str) -> str:
    """A line over a dark edge, which shows on bone and on soft tissue alike."""
    return path(points, f"{kind} halo", kind)
