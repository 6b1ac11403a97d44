"""Find the spine in a film of any extent and either polarity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spinemetry.endplates import channels as c
from spinemetry.endplates.chain import Chain, find_chain
from spinemetry.endplates.maps import Maps, View, read_maps
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.landmarks.network import Network
from spinemetry.progress import Progress, silent

HEIGHTS = (640, 960, 420, 1440, 270, 170)
"""The heights to which a film is scaled in turn: from a whole spine, by way of a whole body, to a few vertebrae."""
MAX_VIEW_PIXELS = 1_600_000
ENOUGH_EVIDENCE = 8.0
"""With this much no other view is tried."""
LEAST_EVIDENCE = 2.5
MARGIN = np.array([2.5, 4.0]) * c.PITCH


@dataclass(frozen=True, eq=False)
class FoundSpine:
    maps: Maps
    chain: Chain


def find_spine(
    film: Radiograph,
    networks: Sequence[Network],
    points: np.ndarray | None = None,
    progress: Progress = silent,
) -> FoundSpine | None:
    """Scan the film with one network, then read the spine, and any given points, with all of them."""
    best = None
    for n, view in enumerate(_views(film)):
        progress("Looking for the spine", n / (2 * len(HEIGHTS)))
        maps = read_maps(film, view, networks[:1])
        chain = find_chain(maps)
        if len(chain.centres) > 1 and (best is None or chain.evidence > best.chain.evidence):
            best = FoundSpine(maps, chain)
            if chain.evidence >= ENOUGH_EVIDENCE:
                break
    if best is None or best.chain.evidence < LEAST_EVIDENCE / 3:
        return None
    progress("Looking for the spine", 1.0)
    best = _closer(film, best, networks[:1], None, whole_height=True)
    return _closer(film, best, networks, points, whole_height=False) if len(best.chain.centres) > 1 else None


def _views(film: Radiograph) -> Iterator[View]:
    columns, rows = film.size
    for height in HEIGHTS:
        if height**2 * columns / (rows * film.aspect) <= MAX_VIEW_PIXELS:
            yield from (View(height / rows, inverted) for inverted in (False, True))


def _closer(
    film: Radiograph,
    spine: FoundSpine,
    networks: Sequence[Network],
    points: np.ndarray | None,
    whole_height: bool,
) -> FoundSpine:
    """Read again at the scale that the network knows best."""
    maps, chain = spine.maps, spine.chain
    level = np.clip(maps.at(c.LEVEL, chain.centres).mean(), -1, 1)
    zoom = maps.view.zoom * c.PITCH * (1 + 0.3 * level) / chain.steps.mean()  # Lumbar vertebrae are taller.
    places = maps.to_film(chain.centres)
    places = places if points is None else np.vstack([places, points])
    margin = MARGIN * ([1.5, 3] if whole_height else 1) / zoom * [film.aspect, 1]
    box = np.array([places.min(axis=0) - margin, places.max(axis=0) + margin])
    maps = read_maps(film, View(zoom, maps.view.inverted), networks, box, mirror=not whole_height)
    return FoundSpine(maps, find_chain(maps))
