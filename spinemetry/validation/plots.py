"""The plots of a validation, as SVG that needs no library."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from spinemetry.validation.figures import limits_of_agreement, truths_and_scores
from spinemetry.validation.pairs import Pair

SIDE, LEFT, TOP = 260, 52, 12
INK = "#0b4a8f"


@dataclass(frozen=True)
class _Axis:
    title: str
    ticks: np.ndarray

    @classmethod
    def over(cls, title: str, values: Sequence[float] | np.ndarray) -> "_Axis":
        """With at most eight round steps."""
        low, high = np.min(values), np.max(values)
        step = next(step for step in (1, 2, 5, 10, 20, 50, 100) if high - low <= 6 * step)
        return cls(title, step * np.arange(np.floor(low / step), np.floor(high / step) + 2))

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / np.ptp(self.ticks)


@dataclass(frozen=True)
class _Plot:
    x: _Axis
    y: _Axis

    def at(self, x: float, y: float) -> tuple[float, float]:
        return round(LEFT + SIDE * self.x.share(x), 1), round(TOP + SIDE * (1 - self.y.share(y)), 1)

    def line(self, xs: Sequence[float] | np.ndarray, ys: Sequence[float] | np.ndarray, style: str) -> str:
        places = dict.fromkeys(map(self.at, xs, ys))
        return f'<polyline points="{" ".join(f"{x},{y}" for x, y in places)}" fill="none" {style}/>'

    def dot(self, x: float, y: float, pair: Pair) -> str:
        """Hollow where a review was asked."""
        cx, cy = self.at(x, y)
        paint = f'stroke="{INK}" fill="{"none" if pair.flagged else INK}" fill-opacity=".6"'
        return f'<circle cx="{cx}" cy="{cy}" r="3" {paint}><title>{escape(pair.name)}</title></circle>'

    def svg(self, title: str, marks: Sequence[str]) -> str:
        (x0, *_, x1), (y0, *_, y1) = self.x.ticks, self.y.ticks
        parts = []
        for x in self.x.ticks:
            parts.append(self.line([x, x], [y0, y1], 'stroke="#ddd"'))
            parts.append(f'<text x="{self.at(x, y0)[0]}" y="{TOP + SIDE + 15}">{x:g}</text>')
        for y in self.y.ticks:
            parts.append(self.line([x0, x1], [y, y], 'stroke="#ddd"'))
            parts.append(f'<text x="{LEFT - 5}" y="{self.at(x0, y)[1] + 4}" text-anchor="end">{y:g}</text>')
        parts.append(f'<text x="{LEFT + SIDE / 2}" y="{TOP + SIDE + 33}">{self.x.title}</text>')
        parts.append(f'<text transform="translate(14 {TOP + SIDE / 2}) rotate(-90)">{self.y.title}</text>')
        size = f'width="{LEFT + SIDE + 16}" height="{TOP + SIDE + 42}"'
        font = 'font-family="sans-serif" font-size="12" text-anchor="middle"'
        head = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {font}><title>{title}</title>'
        return head + "".join([*parts, *marks]) + "</svg>"


_DASHED = 'stroke="#555" stroke-dasharray="4 3"'


def roc_plot(pairs: Sequence[Pair]) -> str | None:
    """None without both fractured and sound cases."""
    positive, scores = truths_and_scores(pairs)
    if positive.all() or not positive.any():
        return None
    thresholds = np.r_[np.inf, np.unique(scores)[::-1]]
    false, true = (
        100 * (1 - np.searchsorted(np.sort(own), thresholds) / len(own))
        for own in (scores[~positive], scores[positive])
    )
    ticks = np.arange(0, 101, 20)
    plot = _Plot(_Axis("100 less specificity (%)", ticks), _Axis("Sensitivity (%)", ticks))
    marks = [
        plot.line([0, 100], [0, 100], _DASHED),
        plot.line(np.asarray(false), np.asarray(true), f'stroke="{INK}" stroke-width="2"'),
    ]
    return plot.svg("ROC curve of the score, for any fracture", marks)


def scatter_plot(pairs: Sequence[Pair]) -> str:
    ours, theirs = _angles(pairs)
    ticks = _Axis.over("", [0, *ours, *theirs]).ticks
    plot = _Plot(_Axis("Reference (°)", ticks), _Axis("Measured (°)", ticks))
    return plot.svg(
        "Measured against reference", [plot.line(ticks, ticks, _DASHED), *map(plot.dot, theirs, ours, pairs)]
    )


def bland_altman_plot(pairs: Sequence[Pair]) -> str:
    ours, theirs = _angles(pairs)
    means, differences = (ours + theirs) / 2, ours - theirs
    levels = [
        level for level in (differences.mean(), *limits_of_agreement(differences)) if np.isfinite(level)
    ]
    x = _Axis.over("Mean of the two (°)", [0, *means])
    plot = _Plot(x, _Axis.over("Measured less reference (°)", [-5, 5, *differences, *levels]))
    lines = [plot.line(x.ticks[[0, -1]], [level, level], _DASHED) for level in levels]
    return plot.svg("Bland-Altman plot", [*lines, *map(plot.dot, means, differences, pairs)])


def _angles(pairs: Sequence[Pair]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([pair.measured for pair in pairs]), np.array([pair.reference for pair in pairs])
