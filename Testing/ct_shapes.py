"""Simulated outlines and spines with known geometry."""

import numpy as np

from spinemetry.imaging.levels import rank
from spinemetry.localisation.outline import LOWER_ENDPLATE, UPPER_ENDPLATE, straight_outline
from spinemetry.localisation.slab import Midplane, Slab
from spinemetry.localisation.spine import Body, Spine

SCREENED = [f"T{i}" for i in range(1, 13)] + [f"L{i}" for i in range(1, 6)]


def outline(front=26.0, middle=24.0, back=26.0, depth=34.0, centre=(60.0, 50.0)):
    """A level body that has these heights at its rims and in its middle."""
    points = straight_outline(np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [depth / 2, 1])
    half = np.interp(np.arange(11), [1, 4, 6, 9], [front, middle, middle, back]) / 2
    points[:, 1] *= np.where(points[:, 0] < 0, front, back) / 2
    points[UPPER_ENDPLATE, 1], points[LOWER_ENDPLATE, 1] = -half, half
    return points + centre


def flat_slab(rows=700, columns=120, hu=120.0):
    starts = np.arange(rows)[:, None] * [0.0, 0.0, -1.0]
    midplane = Midplane(
        starts, np.tile([0.0, 1.0, 0.0], (rows, 1)), np.tile([1.0, 0.0, 0.0], (rows, 1)), columns
    )
    return Slab(np.full((rows, columns), hu, np.float32), midplane)


def usual_spine(norms, levels=SCREENED, size=1.0, **kept):
    """Bodies of the usual shape for their levels. `L1=(0.6, 0.7, 1)` keeps that share of each height."""
    bodies, row = [], 10.0
    for level in levels:
        *heights, depth = size * np.exp(norms.log_sizes[rank(level)])
        heights = np.multiply(heights, kept.get(level, 1))
        bodies.append(Body(outline(*heights, depth, (60, row + heights.max() / 2)), level))
        row += heights.max() + 0.15 * depth
    return Spine(flat_slab(), tuple(bodies), levels_certain=True)
