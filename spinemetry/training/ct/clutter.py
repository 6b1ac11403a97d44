"""What age, disease and treatment add around the bodies on a slab. None of it moves an outline."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from spinemetry.fractures.signs import SIGNS
from spinemetry.localisation.centreline import unit
from spinemetry.localisation.outline import (
    CORNERS,
    LOWER_BACK,
    LOWER_ENDPLATE,
    LOWER_FRONT,
    UPPER_BACK,
    UPPER_ENDPLATE,
    UPPER_FRONT,
    body_axis,
    body_centre,
)
from spinemetry.training.ct.appearance import add_blob, fill_polygon
from spinemetry.training.ct.views import SlabView


def with_clutter(view: SlabView, stiff: bool, random: np.random.Generator) -> SlabView:
    """A stiff spine has bone that flows from body to body along the front."""
    pixels, outlines, signs = view.pixels, view.outlines, view.signs.copy()
    bridging = random.uniform(0.3, 1) if stiff else random.choice([0, 0, 0.15, 0.5])
    fusing = random.choice([0, 0, 0.05, 0.25])
    for i, (upper, lower) in enumerate(pairwise(outlines)):
        if random.random() < bridging:
            pixels = _with_bridge(pixels, upper, lower, random)
            signs[i : i + 2, SIGNS.index("bridge")] = 1
        if random.random() < fusing:
            disc = np.r_[upper[LOWER_ENDPLATE], lower[UPPER_ENDPLATE[::-1]]]
            pixels = fill_polygon(pixels, disc, random.uniform(90, 220))
    if len(outlines) > 1 and random.random() < 0.08:
        pixels = _with_myelogram(pixels, outlines, random)
    for outline in outlines:
        pixels = _with_spot(pixels, outline, random)
    return replace(view, pixels=pixels, signs=signs)


def _with_bridge(
    pixels: np.ndarray, upper: np.ndarray, lower: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """An osteophyte, or an ossified ligament, that runs from one front wall over the disc to the next."""
    wall = np.r_[upper[LOWER_FRONT + 3 : LOWER_FRONT - 1 : -1], lower[[UPPER_FRONT, -1, -2, -3]]]
    thickness = random.uniform(0, 3) + random.uniform(1, 7) * np.hanning(len(wall)) ** random.uniform(1, 3)
    outer = wall - thickness[:, None] * unit(body_axis(upper[CORNERS] + lower[CORNERS]))
    return fill_polygon(pixels, np.r_[wall, outer[::-1]], random.uniform(250, 900))


def _with_myelogram(pixels: np.ndarray, outlines: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Contrast in the canal, close behind the back walls."""
    corners = outlines[:, [UPPER_BACK, LOWER_BACK]].reshape(-1, 2)
    backward = unit(np.array([body_axis(outline[CORNERS]) for outline in outlines])).repeat(2, axis=0)
    near = corners + random.uniform(0.5, 3) * backward
    far = near + random.uniform(3, 14) * backward
    return fill_polygon(pixels, np.r_[near, far[::-1]], random.uniform(200, 800))


def _with_spot(pixels: np.ndarray, outline: np.ndarray, random: np.random.Generator) -> np.ndarray:
    kind, centre = random.random(), body_centre(outline) + random.normal(0, 4, 2)
    axis = body_axis(outline[CORNERS])
    tilt = np.arctan2(axis[1], axis[0])
    if kind < 0.03:  # cement or metal
        return add_blob(pixels, centre, random.uniform(3, 12, 2), random.uniform(600, 2500), tilt)
    if kind < 0.08:  # sclerosis, or a lytic patch
        return add_blob(pixels, centre, random.uniform(3, 10, 2), random.uniform(-100, 450), tilt)
    if kind < 0.13:  # gas or calcium in the disc above
        disc = outline[UPPER_ENDPLATE].mean(axis=0) + 0.08 * axis[::-1] * [1, -1]
        return add_blob(pixels, disc, random.uniform([4, 1], [12, 2]), random.uniform(-700, 400), tilt)
    if kind < 0.15:  # contrast or calcium in the aorta
        place = body_centre(outline) - 0.85 * axis
        return add_blob(pixels, place, random.uniform([2, 10], [6, 50]), random.uniform(100, 600), tilt)
    return pixels
