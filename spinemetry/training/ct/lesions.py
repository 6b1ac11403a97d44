"""Simulated fractures with their signs, and what mimics them, each on one body of a slab."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from spinemetry.fractures.signs import SIGNS
from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.pose import pixel_grid, sample
from spinemetry.localisation.centreline import unit
from spinemetry.localisation.outline import (
    CORNERS,
    LOWER_ENDPLATE,
    UPPER_ENDPLATE,
    body_axis,
    body_centre,
    evenly_spaced,
)
from spinemetry.training.ct.appearance import add_blob, polygon_mask
from spinemetry.training.ct.collapse import ALONG, DISC_HU, SHAPES, Collapse
from spinemetry.training.ct.views import SlabView

FLAT_SHARE = 0.1
"""This share of the fractures leaves a plate (vertebra plana)."""
PLAIN_SAG_PX = 1.5
"""A simulated sag shows as a sign from this depth under the line between the rims."""
GAS_HU = -900.0


def fractured(view: SlabView, i: int, usual_loss: float, random: np.random.Generator) -> SlabView:
    outline = view.outlines[i]
    if random.random() < FLAT_SHARE:
        loss, shape = random.uniform(0.7, 0.88), "crush"
        if random.random() < 0.5 and abs(unit(body_axis(outline[CORNERS]))[1]) < 0.3:
            return _shown(_pressed(view, i, 1 - loss), i, fracture=1, step=np.nan, band=np.nan)
    else:
        loss = 0.1 + min(random.gamma(2, (usual_loss - 0.1) / 1.6), 0.7)
        shape = SHAPES[random.choice(3, p=[0.4, 0.4, 0.2])]
    collapse = Collapse.draw(outline, shape, loss, random)  # type: ignore[arg-type]
    upper = bool(collapse.upper_fall.sum() > collapse.lower_rise.sum())
    fall = collapse.upper_fall if upper else collapse.lower_rise
    sag = (fall - np.linspace(fall[0], fall[-1], len(fall))).max()
    view = _shown(_warped(view, i, collapse), i, fracture=1, step=sag > PLAIN_SAG_PX)
    if random.random() < 0.35:
        view = _shown(_with_band(view, i, upper, random), i, band=1)
    if shape != "biconcave" and random.random() < 0.4:
        view = _shown(_with_buckled_wall(view, i, upper, random), i, buckle=1)
    if random.random() < 0.4 * loss:
        view = _shown(_with_cleft(view, i, upper, random), i, cleft=1)
    return _with_gas_in_disc(view, i, upper, random) if random.random() < 0.5 * loss else view


def evenly_wedged(view: SlabView, i: int, loss: float) -> SlabView:
    """As by wear or Scheuermann's disease."""
    return _warped(view, i, Collapse.even_wedge(view.outlines[i], loss))


def with_cupids_bow(view: SlabView, i: int, random: np.random.Generator) -> SlabView:
    """A smooth hollow toward the back of the lower endplate."""
    bow = random.uniform(1, 3) * np.exp(-(((ALONG - random.uniform(0.62, 0.72)) / 0.22) ** 2))
    return _warped(view, i, Collapse(view.outlines[i], 0.3 * random.random() * bow, bow))


def with_schmorl_node(view: SlabView, i: int, random: np.random.Generator) -> SlabView:
    """A cup of disc in one endplate, with a dense rim. The outline bridges it, as it is no fracture."""
    plate, inward = _endplate(view.outlines[i], random.random() < 0.5)
    middle, along = plate[random.integers(3, 8)], unit(plate[-1] - plate[0])
    width, depth, turn = random.uniform(2, 5.5), random.uniform(2.5, 6), np.linspace(0, np.pi, 9)[:, None]

    def cup(more: float) -> np.ndarray:
        edge = (width + more) * np.cos(turn) * along + (depth + more) * np.sin(turn) ** 0.7 * inward
        return polygon_mask(
            view.pixels.shape, middle + edge + (more - 1) * inward * (np.sin(turn) < 0.1), 0.6
        )

    seen = random.uniform(0.6, 1)  # a slab's thickness may exceed the node's
    pixels = view.pixels + seen * random.uniform(80, 350) * cup(1.3)
    return _shown(replace(view, pixels=pixels + seen * cup(0) * (DISC_HU - pixels)), i, schmorl=1)


def with_worn_endplate(view: SlabView, i: int, random: np.random.Generator) -> SlabView:
    """Sclerosis on both sides of the disc below, which looks like a dense band."""
    pixels = view.pixels
    for outline, upper in zip(view.outlines[i : i + 2], (False, True), strict=False):
        plate, inward = _endplate(outline, upper)
        depths = random.uniform(2, 10) * np.exp(-(((ALONG - random.uniform(0, 0.6)) / 0.5) ** 2))
        patch = np.r_[plate + inward, (plate + depths[:, None] * inward)[::-1]]
        pixels = pixels + random.uniform(80, 300) * polygon_mask(pixels.shape, patch, 1.2)
    return replace(view, pixels=pixels)


def _shown(view: SlabView, i: int, **shown: float) -> SlabView:
    signs = view.signs.copy()
    signs[i, [SIGNS.index(sign) for sign in shown]] = list(shown.values())
    return replace(view, signs=signs)


def _endplate(outline: np.ndarray, upper: bool) -> tuple[np.ndarray, np.ndarray]:
    """Its points from front to back, and the way into the body."""
    plate = outline[UPPER_ENDPLATE if upper else LOWER_ENDPLATE]
    return plate, unit(plate[-1] - plate[0])[::-1] * ([-1, 1] if upper else [1, -1])


def _warped(view: SlabView, i: int, collapse: Collapse) -> SlabView:
    """The spine above is nudged to settle by whole pixels, or else each further lesion would blur it."""
    centre = body_centre(view.outlines[i])
    settled = collapse.moved(centre - [0, 200]) - (centre - [0, 200])

    def nudge(points: np.ndarray) -> np.ndarray:
        return (settled.round() - settled) * np.clip((centre[1] - points[..., 1:]) / 10, 0, 1)

    outlines, grid = collapse.moved(view.outlines), pixel_grid(view.pixels.shape)
    outlines[i] = evenly_spaced(outlines[i])
    pixels = collapse.warped(
        grid - nudge(grid), lambda sources: sample(view.pixels, sources.round(4), AIR_HU)
    )
    return replace(view, pixels=pixels, outlines=outlines + nudge(outlines))


def _pressed(view: SlabView, i: int, share: float) -> SlabView:
    """The body's rows averaged into a share of their height, its arch with them."""
    rows, top, bottom = np.arange(len(view.pixels)), *np.percentile(view.outlines[i, :, 1], [5, 95])
    before = np.array([top - len(rows), top, bottom, bottom + len(rows)])
    after = before + int((1 - share) * (bottom - top)) * np.array([1, 1, 0, 0])
    low, high = (np.interp(rows + side, after, before)[:, None] for side in (-0.5, 0.5))
    weights = (np.minimum(high, rows + 0.5) - np.maximum(low, rows - 0.5)).clip(0) / (high - low)
    outlines = view.outlines.copy()
    outlines[..., 1] = np.interp(outlines[..., 1], before, after)
    outlines[i, :, 1] = after[1] + (after[2] - after[1]) * (view.outlines[i, :, 1] - top) / (bottom - top)
    return replace(
        view, pixels=(weights @ (view.pixels - AIR_HU) + AIR_HU).astype(np.float32), outlines=outlines
    )


def _line_under(
    outline: np.ndarray, upper: bool, depth: float, width: float, random: np.random.Generator
) -> np.ndarray:
    """A ragged strip under most of an endplate, which stays within the body."""
    plate, inward = _endplate(outline, upper)
    heights = np.linalg.norm(outline[UPPER_ENDPLATE] - outline[LOWER_ENDPLATE], axis=1)
    ragged = ndimage.gaussian_filter1d(random.normal(0, 1.2, (2, len(plate))), 0.8)
    near = np.minimum((depth + ragged[0]).clip(0.5), heights / 2)
    far = np.minimum(near + width * np.exp(0.4 * ragged[1]), heights - 0.5)
    span = slice(random.integers(1, 4), random.integers(7, 11))
    return np.r_[(plate + near[:, None] * inward)[span], (plate + far[:, None] * inward)[span][::-1]]


def _with_band(view: SlabView, i: int, upper: bool, random: np.random.Generator) -> SlabView:
    """Impacted or healing bone."""
    band = _line_under(view.outlines[i], upper, random.uniform(1, 6), random.uniform(1.5, 5), random)
    gain = random.uniform(60, 220) * polygon_mask(view.pixels.shape, band, random.uniform(0.8, 1.5))
    return replace(view, pixels=view.pixels + gain)


def _with_cleft(view: SlabView, i: int, upper: bool, random: np.random.Generator) -> SlabView:
    """Gas, mostly, or fluid."""
    width = np.exp(random.uniform(np.log(0.7), np.log(9)))
    cleft = _line_under(view.outlines[i], upper, random.uniform(1, 5), width, random)
    filling = random.choice([-900, -600, -300, 20])
    return replace(
        view, pixels=view.pixels + polygon_mask(view.pixels.shape, cleft) * (filling - view.pixels)
    )


def _with_gas_in_disc(view: SlabView, i: int, upper: bool, random: np.random.Generator) -> SlabView:
    """A vacuum beside the broken endplate, which is no cleft."""
    plate, inward = _endplate(view.outlines[i], upper)
    place, radii = random.integers(2, 8), random.uniform([2, 1], [9, 2.5])
    middle, (x, y) = (
        plate[place] - (radii[1] + random.uniform(0, 1.5)) * inward,
        plate[place + 1] - plate[place - 1],
    )
    gassy = add_blob(view.pixels, middle, radii, -random.uniform(400, 1000), np.arctan2(y, x))
    return replace(view, pixels=np.maximum(gassy, np.minimum(view.pixels, GAS_HU)))


def _with_buckled_wall(view: SlabView, i: int, upper: bool, random: np.random.Generator) -> SlabView:
    """The front wall juts out beside the broken endplate, and folds in beyond."""
    plate, inward = _endplate(view.outlines[i], upper)
    height = np.linalg.norm(view.outlines[i, UPPER_ENDPLATE[0]] - view.outlines[i, LOWER_ENDPLATE[0]])
    fold, size = plate[0] + random.uniform(0.25, 0.5) * height * inward, random.uniform(2.5, 4)
    push = random.uniform(2.5, 5) * unit(plate[-1] - plate[0])

    def shift(points: np.ndarray) -> np.ndarray:
        offsets = (points - fold) / size
        down = offsets @ inward
        return (down * np.exp(-(down**2) / 2 - (offsets @ unit(push)) ** 2 / 5))[..., None] * push

    rows = slice(max(int(fold[1]) - 16, 0), int(fold[1]) + 16)
    pixels, grid = view.pixels.copy(), pixel_grid(view.pixels.shape)[rows]
    pixels[rows] = sample(view.pixels, grid - shift(grid), AIR_HU)
    return replace(view, pixels=pixels, outlines=view.outlines + shift(view.outlines))
