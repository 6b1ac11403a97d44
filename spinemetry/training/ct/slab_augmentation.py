"""New slabs from annotated ones: with fractures, other postures, other tissue and other scanners."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.pose import pixel_grid, sample
from spinemetry.localisation.outline import (
    CORNERS,
    LOWER_ENDPLATE,
    UPPER_ENDPLATE,
    body_axis,
    body_centre,
    evenly_spaced,
)
from spinemetry.training.ct.appearance import add_blob, thicken_slices, vary_scanner, vary_tissue
from spinemetry.training.ct.clutter import with_clutter
from spinemetry.training.ct.collapse import ALONG, SHAPES, Collapse
from spinemetry.training.ct.views import SlabView

ROWS = 260
"""A long slab is cut to this many rows first, which keeps the warps cheap."""


class SlabPool:
    """A slowly renewed stock of varied slabs. Varying one is slow, so each serves several times."""

    SIZE = 96

    def __init__(self, views: Sequence[SlabView], uses: int) -> None:
        self.views, self.uses = views, uses
        self.stock: list[SlabView] = []

    def draw(self, random: np.random.Generator) -> SlabView:
        if len(self.stock) < self.SIZE or random.random() < 1 / self.uses:
            fresh = varied(self.views[int(random.integers(len(self.views)))], random)
            self.stock = [*self.stock[1 - self.SIZE :], fresh]
        return self.stock[random.integers(len(self.stock))]


def varied(view: SlabView, random: np.random.Generator, fracture_rate: float = 0.25) -> SlabView:
    """A stretch of the view with everything varied but its pose."""
    view = _stretch_of(view, random)
    rate = fracture_rate * random.choice([0, 1, 1, 2])
    for i in np.flatnonzero(view.exact):
        if view.levels[i][0] in "TL" and random.random() < rate:
            view = _fractured(view, int(i), random)
        elif random.random() < 0.04:
            view = _with_schmorl_node(view, int(i), random)
    view = _bent(view, random)
    scanned = view.pixels > AIR_HU + 1
    pixels = with_clutter(vary_tissue(view.pixels, random), view.outlines, random)
    thickness = random.uniform(2, 5.5)
    if random.random() < 0.6 and thickness > 1.5 * view.slice_mm:  # blur on blur would leave nothing to see
        pixels = thicken_slices(pixels, np.sqrt(thickness**2 - view.slice_mm**2), random)
    return replace(view, pixels=vary_scanner(np.where(scanned, pixels, AIR_HU), random))


def _stretch_of(view: SlabView, random: np.random.Generator) -> SlabView:
    spare = max(len(view.pixels) - ROWS, 0)
    top = int(np.clip(random.uniform(-0.25, 1.25) * spare, 0, spare))
    outlines = view.outlines - [0, top]
    whole = (outlines[..., 1].min(axis=1) > 0) & (outlines[..., 1].max(axis=1) < ROWS - 1)
    return replace(view, pixels=view.pixels[top : top + ROWS], outlines=outlines, exact=view.exact & whole)


def _fractured(view: SlabView, i: int, random: np.random.Generator) -> SlabView:
    outline = view.outlines[i]
    heights = np.linalg.norm(outline[UPPER_ENDPLATE] - outline[LOWER_ENDPLATE], axis=1)
    if heights.min() < 0.4 * np.linalg.norm(body_axis(outline[CORNERS])):
        return view
    collapse = Collapse.draw(outline, SHAPES[random.integers(3)], random.triangular(0.1, 0.3, 0.8), random)
    outlines = collapse.moved(view.outlines)
    outlines[i] = evenly_spaced(outlines[i])
    pixels = collapse.on_slab(view.pixels)
    if random.random() < 0.3:  # a dense line of impacted bone, or a cleft of gas
        axis, place = body_axis(outline[CORNERS]), body_centre(outlines[i]) + random.normal(0, [4, 1.5])
        radii, gain = random.uniform([3, 1], [12, 2.2]), random.choice([300, 150, -500])
        pixels = add_blob(pixels, place, radii, gain, np.arctan2(axis[1], axis[0]) + random.normal(0, 0.2))
    return replace(view, pixels=pixels, outlines=outlines)


def _with_schmorl_node(view: SlabView, i: int, random: np.random.Generator) -> SlabView:
    """A focal cup in one endplate. The outline bridges it, as it is no fracture."""
    cup = random.uniform(2, 5) * np.exp(-(((ALONG - random.uniform(0.3, 0.75)) / 0.09) ** 2))
    falls = (cup, 0 * cup) if random.random() < 0.5 else (0 * cup, cup)
    return replace(view, pixels=Collapse(view.outlines[i], *falls).on_slab(view.pixels))


def _bent(view: SlabView, random: np.random.Generator) -> SlabView:
    """Taller or squatter bodies, and more or less kyphosis."""
    stretch = np.exp(random.normal(0, 0.07))
    sway, wavelength, phase = random.uniform(0, 5), random.uniform(30, 70), random.uniform(0, 2 * np.pi)
    sources = pixel_grid((round(len(view.pixels) * stretch), view.pixels.shape[1])) / [1, stretch]
    sources[..., 0] -= sway * np.sin(sources[..., 1] / wavelength + phase)
    outlines = view.outlines * [1, stretch]
    outlines[..., 0] += sway * np.sin(view.outlines[..., 1] / wavelength + phase)
    return replace(view, pixels=sample(view.pixels, sources, AIR_HU), outlines=outlines)
