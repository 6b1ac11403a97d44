"""Find the spine in a film of any extent and either polarity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spinemetry.endplates import channels as c
from spinemetry.endplates.chain import VERTEBRAE, Chain, find_chain
from spinemetry.endplates.maps import Maps, View, read_maps, with_mean_tilts
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.landmarks.network import Network
from spinemetry.progress import Progress, silent

HEIGHTS = (520, 720, 1000, 370, 1400, 260, 180, 125)
"""The heights to which a film is scaled in turn, for anything from a few vertebrae to a whole body."""
MAX_VIEW_PIXELS = 1_300_000
ENOUGH_EVIDENCE = 4.5
"""With this much, no other view is tried."""
LEAST_EVIDENCE, LEAST_EVIDENCE_WITH_POINTS = 1.5, 0.6
CLEAR_SPINE = 0.62
"""The mean strength of a chain's centres."""
CLEAR_VERTEBRA = 0.15
MARGIN = np.array([2.5, 4.0]) * c.PITCH
OTHER_SCALES = (0.88, 1.14)
"""Tilts are also read at these, each by every second network."""


@dataclass(frozen=True, eq=False)
class FoundSpine:
    maps: Maps
    chain: Chain

    def doubt(self, whole: bool) -> str | None:
        """What a person should check. `whole` is whether the result rests on every vertebra being found."""
        strengths, levels = self.chain.strengths, self.maps.at(c.LEVEL, self.chain.centres)
        if strengths.mean() < CLEAR_SPINE:
            return "The spine was hard to make out."
        if len(levels) > 4 and levels[: len(levels) // 2].mean() > levels[len(levels) // 2 :].mean():
            return "The film may be upside down."
        if whole and len(strengths) < VERTEBRAE - 1:
            return f"Only {len(strengths)} of {VERTEBRAE} vertebrae were found, so a curve may be cut short."
        if whole and strengths[1:-1].min() < CLEAR_VERTEBRA:
            return "Part of the spine was hard to make out."
        return None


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
        spine = _read(film, view, networks[:1])
        if len(spine.chain.centres) > 1 and (best is None or spine.chain.evidence > best.chain.evidence):
            best = spine
        if best and best.chain.evidence >= ENOUGH_EVIDENCE:
            break
    if best is None or best.chain.evidence <= 0:
        return None
    if len(best.chain.centres) < VERTEBRAE:
        view, box = _closer(film, best, None, 3 * MARGIN)
        wider = _read(film, view, networks[:1], box)
        if len(wider.chain.centres) > 1 and wider.chain.evidence > best.chain.evidence:
            best = wider
    view, box = _closer(film, best, points, MARGIN)
    best = _read(film, view, networks, box, mirror=True)
    if best.chain.evidence < (LEAST_EVIDENCE if points is None else LEAST_EVIDENCE_WITH_POINTS):
        return None
    others = [
        read_maps(film, View(view.zoom * scale, view.inverted), half, box, mirror=True)
        for scale, half in zip(OTHER_SCALES, (networks[::2], networks[::-2]), strict=True)
    ]
    return FoundSpine(with_mean_tilts(best.maps, others), best.chain)


def _read(
    film: Radiograph,
    view: View,
    networks: Sequence[Network],
    box: np.ndarray | None = None,
    mirror: bool = False,
) -> FoundSpine:
    maps = read_maps(film, view, networks, box, mirror)
    return FoundSpine(maps, find_chain(maps))


def _views(film: Radiograph) -> Iterator[View]:
    columns, rows = film.size
    for height in HEIGHTS:
        if height**2 * columns / (rows * film.aspect) <= MAX_VIEW_PIXELS:
            yield from (View(height / rows, inverted) for inverted in (False, True))


def _closer(
    film: Radiograph, spine: FoundSpine, points: np.ndarray | None, margin: np.ndarray
) -> tuple[View, np.ndarray]:
    """The scale that the network knows best, and a box around the spine and the points."""
    maps, chain = spine.maps, spine.chain
    level = np.clip(maps.at(c.LEVEL, chain.centres).mean(), -1, 1)
    zoom = maps.view.zoom * c.PITCH * (1 + 0.3 * level) / chain.steps.mean()  # Lumbar vertebrae are taller.
    places = maps.to_film(chain.centres)
    places = places if points is None else np.vstack([places, points])
    reach = margin / zoom * [film.aspect, 1]
    return View(zoom, maps.view.inverted), np.array([places.min(axis=0) - reach, places.max(axis=0) + reach])
