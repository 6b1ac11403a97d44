"""New slabs from annotated ones: with fractures, other postures, other tissue and other scanners."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinemetry.imaging.levels import is_screened
from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.pose import pixel_grid, sample
from spinemetry.training.ct import lesions
from spinemetry.training.ct.appearance import thicken_slices, vary_scanner, vary_tissue
from spinemetry.training.ct.clutter import with_clutter
from spinemetry.training.ct.views import SlabView

ROWS, BESIDE = 260, 60
"""A slab is first cut to so many rows, and so many columns beside the bodies, which keeps the warps cheap."""
USUAL_LOSS = 0.3
LOW_LUMBAR = ("L3", "L4", "L5", "L6")


class SlabPool:
    """A slowly renewed stock of varied slabs. Varying one is slow, so each serves several times."""

    SIZE = 96

    def __init__(self, views: Sequence[SlabView], uses: int, **how: float) -> None:
        self.views, self.uses, self.how = views, uses, how
        self.stock: list[SlabView] = []

    def draw(self, random: np.random.Generator) -> SlabView:
        if len(self.stock) < self.SIZE or random.random() < 1 / self.uses:
            fresh = varied(self.views[int(random.integers(len(self.views)))], random, **self.how)
            self.stock = [*self.stock[1 - self.SIZE :], fresh]
        return self.stock[random.integers(len(self.stock))]


def varied(
    view: SlabView,
    random: np.random.Generator,
    fracture_rate: float = 0.25,
    usual_loss: float = USUAL_LOSS,
    slice_share: float = 0.25,
    thick_share: float = 0.6,
) -> SlabView:
    """A stretch of the view with everything varied but its pose.

    `slice_share` of them show one thin slice in place of the slab, and `thick_share` come from thick slices.
    """
    if view.slices is not None and random.random() < slice_share:
        view = replace(view, pixels=view.slices[random.choice([0, 0, 0, 1, 2])])
    view, stiff = _stretch_of(view, random), random.random() < 0.15
    view = with_lesions(view, fracture_rate * random.choice([0, 1, 1, 2]), usual_loss, stiff, random)
    if stiff or random.random() < 0.6:
        view = _bent(view, random.uniform(1, 1.25) if stiff else 1.0, random)
    scanned = view.pixels > AIR_HU + 1
    view = with_clutter(replace(view, pixels=vary_tissue(view.pixels, random)), stiff, random)
    view = replace(view, pixels=np.where(scanned, view.pixels, AIR_HU))
    return degraded(view, random.triangular(1.5, 5, 5.5) if random.random() < thick_share else 0, random)


def with_lesions(
    view: SlabView, rate: float, usual_loss: float, stiff: bool, random: np.random.Generator
) -> SlabView:
    """Break this share of the sound bodies, and give some of the others what mimics a fracture."""
    wedging, nodes = random.uniform(0.05, 0.22) * stiff, random.choice([0.02, 0.02, 0.1, 0.3])
    for i in np.flatnonzero(view.exact & (view.signs[:, 0] == 0)).tolist():
        level = view.levels[i]
        if not is_screened(level):
            continue
        if random.random() < rate:
            view = lesions.fractured(view, i, usual_loss, random)
            continue
        if wedging and level not in LOW_LUMBAR and random.random() < 0.6:
            view = lesions.evenly_wedged(view, i, wedging * random.uniform(0.5, 1.2))
        elif level in LOW_LUMBAR and random.random() < 0.1:
            view = lesions.with_cupids_bow(view, i, random)
        if random.random() < nodes:
            view = lesions.with_schmorl_node(view, i, random)
        if random.random() < 0.04:
            view = lesions.with_worn_endplate(view, i, random)
    return view


def degraded(view: SlabView, slice_mm: float, random: np.random.Generator) -> SlabView:
    """From another scanner, in slices this thick. The outlines stay those of the thin scan."""
    if slice_mm > 1.5 * view.slice_mm:  # blur on blur would leave nothing to see
        thick = thicken_slices(view.pixels, np.sqrt(slice_mm**2 - view.slice_mm**2), random)
        view = replace(view, pixels=np.where(view.pixels > AIR_HU + 1, thick, AIR_HU), slice_mm=slice_mm)
    return replace(view, pixels=vary_scanner(view.pixels, random), slices=None)


def _stretch_of(view: SlabView, random: np.random.Generator) -> SlabView:
    spare = max(len(view.pixels) - ROWS, 0)
    top = int(np.clip(random.uniform(-0.25, 1.25) * spare, 0, spare))
    outlines = view.outlines - [0, top]
    whole = (outlines[..., 1].min(axis=1) > 0) & (outlines[..., 1].max(axis=1) < ROWS - 1)
    columns = outlines[whole, :, 0] if whole.any() else np.array([0, view.pixels.shape[1]])
    first, last = max(int(columns.min() - BESIDE), 0), int(columns.max() + BESIDE)
    pixels = view.pixels[top : top + ROWS, first:last]
    return replace(view, pixels=pixels, outlines=outlines - [first, 0], exact=view.exact & whole)


def _bent(view: SlabView, depth: float, random: np.random.Generator) -> SlabView:
    """Taller or squatter bodies, `depth` times as long, and more or less kyphosis."""
    stretch = np.array([depth, np.exp(random.normal(0, 0.07))])
    sway, wavelength, phase = random.uniform(0, 5), random.uniform(30, 70), random.uniform(0, 2 * np.pi)
    sources = pixel_grid(tuple((stretch[::-1] * view.pixels.shape).round().astype(int))) / stretch
    sources[..., 0] -= sway * np.sin(sources[..., 1] / wavelength + phase)
    outlines = view.outlines.copy()
    outlines[..., 0] += sway * np.sin(outlines[..., 1] / wavelength + phase)
    return replace(view, pixels=sample(view.pixels, sources, AIR_HU), outlines=outlines * stretch)
