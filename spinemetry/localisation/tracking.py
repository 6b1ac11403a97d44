"""Follow the spine through axial slices: a network votes in each, and the best path joins the votes."""

from itertools import pairwise

import numpy as np
from scipy import special

from spinemetry.imaging.volume import Volume
from spinemetry.landmarks.network import Network
from spinemetry.localisation.centreline import Centreline, unit
from spinemetry.localisation.slab import network_input

AXIAL_PIXEL_MM = 3.0
AXIAL_STEP_MM = 6.0
TISSUE_HU, MARGIN_MM = 0, 15.0
STRIDE = 2
"""At every second pixel the network gives a body's presence, the offset to it and the way to its arch."""
MOST_DRIFT = 2
"""Cells that the path may move from one slice to the next."""
DRIFT_COST = 0.03
FULL_AGREEMENT = 0.8
"""A spine faces one way throughout, so a vote counts fully only when it faces about as the rest do."""
LEAST_PRESENCE = 0.2
LEAST_SLICES = 3


def axial_slices(volume: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Coarse slices of the patient (z from the head, y, x) in HU, and the LPS of each one's first pixel."""
    low, high = volume.bounds()
    heights = np.arange(high[2] - min(1.0, (high - low)[2] / 2), low[2] - 0.01, -AXIAL_STEP_MM)
    glance = _grid(low, high, 4 * AXIAL_PIXEL_MM, heights[::3])
    if len(tissue := glance[volume.sample(glance, order=0) > TISSUE_HU]):
        low, high = (
            np.maximum(low, tissue.min(axis=0) - MARGIN_MM),
            np.minimum(high, tissue.max(axis=0) + MARGIN_MM),
        )
    runs = np.array_split(heights, len(heights) // 32 + 1)  # a whole body's grid would be large
    slices = [volume.sample(_grid(low, high, AXIAL_PIXEL_MM, run)) for run in runs]
    return np.concatenate(slices), np.stack(np.broadcast_arrays(low[0], low[1], heights), axis=-1)


def _grid(low: np.ndarray, high: np.ndarray, pixel_mm: float, heights: np.ndarray) -> np.ndarray:
    x, y = (np.arange(low[i], high[i] + 1, pixel_mm) for i in (0, 1))
    return np.stack(np.broadcast_arrays(x, y[:, None], heights[:, None, None]), axis=-1)


def with_neighbours(count: int) -> np.ndarray:
    """For each slice, the three that the network sees: the one above, itself and the one below."""
    return np.clip(np.arange(count)[:, None] + [-1, 0, 1], 0, count - 1)


def track_spine(volume: Volume, network: Network) -> Centreline | None:
    slices, origins = axial_slices(volume)
    votes = network(np.moveaxis(network_input(slices)[with_neighbours(len(slices))], 1, -1))
    presence = special.expit(votes[..., 0])
    facing = unit((presence[..., None] ** 4 * votes[..., 3:5]).sum(axis=(0, 1, 2)))
    presence *= np.clip(votes[..., 3:5] @ facing / FULL_AGREEMENT, 0, 1)
    path = _best_path(presence)
    cells = np.arange(len(path)), path[:, 0], path[:, 1]
    on_path, seen = votes[cells], _best_run(presence[cells] - LEAST_PRESENCE)
    if len(seen) < LEAST_SLICES:
        return None
    flat = np.eye(2, 3)
    centres = origins + AXIAL_PIXEL_MM * STRIDE * (path[:, ::-1] + on_path[:, 1:3]) @ flat
    return Centreline(centres[seen], unit(on_path[seen, 3:5] @ flat))


def _best_path(presence: np.ndarray) -> np.ndarray:
    """One (row, column) in each slice, collecting most presence for least drift, by dynamic programming."""
    moves = np.arange(-MOST_DRIFT, MOST_DRIFT + 1)
    costs, (_, rows, columns) = DRIFT_COST * moves**2, presence.shape
    totals = np.pad(presence.astype(float), [(0, 0), *[(MOST_DRIFT,) * 2] * 2], constant_values=-np.inf)
    for above, total in pairwise(totals):  # the cost of a move is a sum, so each axis is searched in turn
        best = np.max([above[i : i + rows] - cost for i, cost in enumerate(costs)], axis=0)
        best = np.max([best[:, i : i + columns] - cost for i, cost in enumerate(costs)], axis=0)
        total[MOST_DRIFT:-MOST_DRIFT, MOST_DRIFT:-MOST_DRIFT] += best
    path = [np.array(np.unravel_index(totals[-1].argmax(), totals[-1].shape))]
    for above in totals[-2::-1]:
        options = above[np.ix_(*path[-1][:, None] + moves)] - np.add.outer(costs, costs)
        path.append(path[-1] + moves[list(divmod(options.argmax(), len(moves)))])
    return np.array(path[::-1]) - MOST_DRIFT


def _best_run(gains: np.ndarray) -> np.ndarray:
    """The indices with a positive gain, within the stretch whose gains sum highest."""
    sums = np.r_[0, np.cumsum(gains)]
    end = int(np.argmax(sums - np.minimum.accumulate(sums)))
    run = np.arange(np.argmin(sums[: end + 1]), end)
    return run[gains[run] > 0]
