"""The views of a CT: each series whole, close up and coronal, and beside them the earlier studies."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from html import escape
from pathlib import Path

import numpy as np

from spinemetry.cases.images import IMAGES, read_ct_images
from spinemetry.cases.slices import codes_of
from spinemetry.fractures.attenuation import sampled_region
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.localisation.outline import body_centre
from spinemetry.localisation.slab import PIXEL_MM, Midplane, Slab
from spinemetry.reports import wording
from spinemetry.reports.case_page import earlier_scans
from spinemetry.reports.vertebra_marks import mark_of, on_slab, was_sampled
from spinemetry.review.panes import Pane, PixelStack, edged, marked, path

CLOSE = (0, 0, 72 / PIXEL_MM, 130 / PIXEL_MM)
"""A close view shows at least a body and its two neighbours."""
_SIDES = {"sagittal": ("right", "left"), "coronal": ("in front", "behind")}

Outlines = Mapping[int, np.ndarray]
"""On one slab, by each vertebra's place in its screening."""


def target_of(vertebra: Vertebra) -> str:
    """What the page calls a vertebra: where it is, since another reader may change its name or its index."""
    if not np.isfinite(vertebra.centre_lps).all():
        return str(vertebra.level)
    return "{},{:.1f},{:.1f},{:.1f}".format(vertebra.series, *vertebra.centre_lps)


def stacks(folder: Path) -> dict[str, PixelStack]:
    """By series and view, as in "0-coronal". A series without thin slices has only its slab."""
    return _stacks(folder, (folder / IMAGES).stat().st_mtime_ns) if (folder / IMAGES).exists() else {}


@lru_cache(8)
def _stacks(folder: Path, written: int) -> dict[str, PixelStack]:
    """Unpacked once for a page and the requests for its pixels."""
    found = []
    for number, series in enumerate(read_ct_images(folder)):
        if series is None:
            continue
        found.append(
            PixelStack(folder.name, f"{number}-slab", codes_of(series.slab.pixels)[None], (-0.5, -0.5))
        )
        for view, sides in _SIDES.items():
            if slices := getattr(series, view):
                step, offsets = slices.pixel_mm / PIXEL_MM, slices.offsets_mm.tolist()
                labels = [f"{abs(mm):g} mm {sides[mm > 0]}" if mm else "middle" for mm in offsets]
                corner = (slices.corner - step / 2).tolist()
                found.append(
                    PixelStack(folder.name, f"{number}-{view}", slices.codes, corner, step, offsets, labels)
                )
    return {stack.name: stack for stack in found}


def panes(screening: Screening, folder: Path) -> Iterator[Pane]:
    if not any(part.spine for part in screening.parts):
        return
    own, targets = stacks(folder), dict(enumerate(map(target_of, screening.vertebrae)))
    for number, part in enumerate(screening.parts):
        if part.spine is None:
            continue
        slab, outlines = part.spine.slab, on_slab(screening, part.spine)
        title = wording.sentence(part.scan.series_name) if screening.series else "Whole spine"
        marks = _marks(screening, outlines, targets)
        yield Pane(f"whole-{number}", "whole", title, _whole(slab, outlines), marks, own[f"{number}-slab"])
        title, stack = _from_the_side(own, number)
        yield Pane(
            f"main-{number}", "main", title, CLOSE, _marks(screening, outlines, targets, slab.midplane), stack
        )
        if coronal := own.get(f"{number}-coronal"):
            title, marks = "Coronal, right on the left:", _coronal_marks(screening, outlines)
            yield Pane(f"coronal-{number}", "coronal", title, CLOSE, marks, coronal)
    yield from _earlier_panes(screening, folder)


def _earlier_panes(screening: Screening, folder: Path) -> Iterator[Pane]:
    """Each earlier body is marked under its later target, so that choosing one centres both."""
    changes = screening.comparison.changes if screening.comparison else ()
    for count, (case, before) in enumerate(earlier_scans(folder, screening).items()):
        own = stacks(folder.parent / str(case))
        targets = {
            change.earlier_index: target_of(screening.vertebrae[change.index])
            for change in changes
            if change.earlier_case == case and change.index is not None and change.earlier_index is not None
        }
        for number, part in enumerate(before.parts):
            if part.spine:
                marks = _marks(before, on_slab(before, part.spine), targets, part.spine.slab.midplane)
                title, stack = _from_the_side(own, number)
                title = f"Earlier, {before.scan.study_date or 'undated'}. {title}"
                yield Pane(f"earlier-{count}-{number}", "earlier", title, CLOSE, marks, stack)


def _from_the_side(own: Mapping[str, PixelStack], series: int) -> tuple[str, PixelStack]:
    if thin := own.get(f"{series}-sagittal"):
        return "Sagittal:", thin
    return "Sagittal, thick. No thin slices were kept.", own[f"{series}-slab"]


def _whole(slab: Slab, outlines: Outlines) -> tuple[float, ...]:
    """The bodies' columns, with room in front for their names."""
    rows, columns = slab.pixels.shape
    front = min((outline[:, 0].min() - 30 for outline in outlines.values()), default=0)
    back = max((outline[:, 0].max() + 15 for outline in outlines.values()), default=columns)
    return round(front), 0, round(back - front), rows


def _marks(
    screening: Screening, outlines: Outlines, targets: Mapping[int, str], close: Midplane | None = None
) -> str:
    """Outlines for a whole view. A close view has the chosen body's heights, which hide less cortex."""
    groups, labels = [], wording.labels(screening)
    heights = _heights(screening, outlines, close) if close else {}
    for place, outline in outlines.items():
        vertebra, centre = screening.vertebrae[place], body_centre(outline)
        content = path(outline, "touch") + _name(labels[place], outline[:, 0].min() - 2, centre[1])
        if close is None:
            content += edged(_closed(outline), "outline")
        elif place not in heights:
            content += edged(_closed(outline), "outline own")
        else:
            content += "".join(edged(line, "own") for line in heights[place])
        if was_sampled(screening, vertebra):
            content += edged(_closed(sampled_region(outline)), "sampled own" if close else "sampled")
        if place in targets:
            groups.append(marked(targets[place], centre, content, mark_of(vertebra)))
    return "".join(groups)


def _heights(screening: Screening, outlines: Outlines, midplane: Midplane) -> dict[int, np.ndarray]:
    """The three lines of each body that has them, on the slab. One projection for all is much quicker."""
    lines = {n: own for n in outlines if (own := screening.vertebrae[n].height_lines_lps) is not None}
    return dict(zip(lines, midplane.to_slab(np.array(list(lines.values()))), strict=True)) if lines else {}


def _coronal_marks(screening: Screening, outlines: Outlines) -> str:
    """Only names. The slab is this view's column 0."""
    groups, labels = [], wording.labels(screening)
    for place, outline in outlines.items():
        vertebra, row = screening.vertebrae[place], body_centre(outline)[1]
        name = _name(labels[place], -24 / PIXEL_MM, row)
        groups.append(marked(target_of(vertebra), np.array([0, row]), name, mark_of(vertebra)))
    return "".join(groups)


def _name(label: str, x: float, y: float) -> str:
    return f'<text class="level" x="{x:.1f}" y="{y:.1f}">{escape(label)}</text>'


def _closed(points: np.ndarray) -> np.ndarray:
    return np.vstack([points, points[:1]])
