"""Find the spine in a film of any extent, either polarity and either view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, product

import numpy as np

from spinemetry.cores import in_threads
from spinemetry.endplates import channels as c
from spinemetry.endplates.chain import Chain, find_chain
from spinemetry.endplates.maps import Maps, View, read_maps, with_mean_tilts, with_turned_readings
from spinemetry.endplates.model import FilmModel
from spinemetry.endplates.naming import VERTEBRAE, Namer, named_chain, strongest_part
from spinemetry.endplates.result import FilmView, Hand
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.landmarks.network import Network
from spinemetry.progress import Progress, silent

HEIGHTS = (560, 800, 380, 1100, 1500, 260, 180, 125)
"""The heights to which a film is scaled in turn, for anything from a few vertebrae to a whole body."""
MAX_VIEW_PIXELS = 1_300_000
ENOUGH_EVIDENCE = 4.5
"""With this much, and every vertebra, the scan needs no second look."""
PROMISING_EVIDENCE, FAIR_EVIDENCE = 0.5, 2.5
"""With the first, a spine is read again at its best scale. With the second, no other reading is tried."""
LEAST_EVIDENCE, LEAST_EVIDENCE_WITH_POINTS = 1.5, 0.6
CLEAR_SPINE = 0.6
"""The mean strength of a chain's centres."""
CLEAR_VERTEBRA = 0.15
MARGIN = np.array([2.5, 4.0]) * c.PITCH
OTHER_SCALES, TILT_MARGIN = (0.88, 1.14), np.array([1.5, 1.75]) * c.PITCH
"""Tilts are also read at these scales, which needs less of the spine's surroundings."""
TURNS_DEG = (22, -22)


@dataclass(frozen=True, eq=False)
class FoundSpine:
    maps: Maps
    chain: Chain
    view: FilmView = "frontal"
    facing: Hand | None = None
    """The side of the image that the patient faces, on a lateral film."""
    levels_certain: bool = False
    turned: bool = False
    """Whether its lower part was found only by turning the film."""

    @property
    def evidence(self) -> float:
        return self.chain.evidence if len(self.chain.centres) > 1 else 0.0

    def doubt(self, whole: bool) -> str | None:
        """What a person should check. `whole` is whether the result rests on every vertebra being found."""
        strengths, levels = self.chain.strengths, self.maps.at(c.LEVEL, self.chain.centres)
        if strengths.mean() < CLEAR_SPINE:
            return "The spine was hard to make out."
        if len(levels) > 4 and levels[: len(levels) // 2].mean() > levels[len(levels) // 2 :].mean():
            return "The film may be upside down."
        if whole and self.chain.first is None and len(strengths) < VERTEBRAE - 1:
            return f"Only {len(strengths)} of {VERTEBRAE} vertebrae were found, so a curve may be cut short."
        if whole and (self.turned or strengths[1:-1].min(initial=1) < CLEAR_VERTEBRA):
            return "Part of the spine was hard to make out."
        return None


def find_spine(
    film: Radiograph,
    networks: FilmModel | Sequence[Network],
    points: np.ndarray | None = None,
    progress: Progress = silent,
    view: FilmView | None = None,
) -> FoundSpine | None:
    """Scan the film with one network for each view, then read the spine and any given points closely.

    Given only a model's frontal `networks`, it finds a frontal spine without levels.
    """
    model = networks if isinstance(networks, FilmModel) else FilmModel(tuple(networks), {})
    scouts = {kind: own[:1] for kind, own in model.views.items() if view in (None, kind)}
    if not (rough := _scanned(film, scouts, progress)):
        return None
    reading, box = _closer(film, rough, points, MARGIN)
    in_turn = cycle(model.views[rough.view])
    spine = _read(film, reading, rough.view, [*islice(in_turn, 2)], box)
    if spine.evidence < (LEAST_EVIDENCE if points is None else LEAST_EVIDENCE_WITH_POINTS):
        return None
    spine = _named(spine, model.naming_networks)
    if len(spine.chain.centres) < 2:
        return None
    if points is None and (longer := _followed_further(film, spine, model)):
        return longer
    _, box = _closer(film, spine, points, TILT_MARGIN)
    readers = dict(zip(OTHER_SCALES, in_turn, strict=False))

    def read_at(scale: float) -> Maps:
        return read_maps(film, replace(reading, zoom=reading.zoom * scale), [readers[scale]], box, scale > 1)

    return replace(spine, maps=with_mean_tilts(spine.maps, list(in_threads(read_at, OTHER_SCALES))))


def _scanned(
    film: Radiograph, scouts: Mapping[FilmView, Sequence[Network]], progress: Progress
) -> FoundSpine | None:
    """The clearest spine at any height, in either polarity and in any of these views."""
    columns, rows = film.size
    found: list[FoundSpine] = []
    for n, height in enumerate(HEIGHTS):
        progress("Looking for the spine", n / len(HEIGHTS))
        if height**2 * columns / (rows * film.aspect) > MAX_VIEW_PIXELS or not scouts:
            continue
        here = []
        for inverted, view in product((False, True), scouts):
            here.append(_read(film, View(height / rows, inverted), view, scouts[view]))
            if here[-1].evidence >= FAIR_EVIDENCE:
                break
        best = max(here, key=lambda spine: spine.evidence)
        whole = best.evidence >= ENOUGH_EVIDENCE and len(best.chain.centres) >= VERTEBRAE
        if best.evidence >= PROMISING_EVIDENCE and not whole:
            reading, box = _closer(film, best, None, 3 * MARGIN)
            wider = _read(film, reading, best.view, scouts[best.view], box)
            best = max(best, wider, key=lambda spine: spine.evidence)
        found.append(best)
        if best.evidence >= FAIR_EVIDENCE:
            break
    return max((spine for spine in found if spine.evidence > 0), key=lambda s: s.evidence, default=None)


def _followed_further(film: Radiograph, spine: FoundSpine, model: FilmModel) -> FoundSpine | None:
    """Look again where a frontal spine was lost above L4 with the film going on, as in a steep curve."""
    chain = spine.chain
    lost = 0 if chain.first is None else c.L5 + 1 - chain.first - len(chain.centres)
    if spine.view != "frontal" or lost < 2 or not spine.maps.shows(chain.centres[-1] + [0, 2 * c.PITCH]):
        return None
    reading, box = _closer(film, spine, None, MARGIN + lost * c.PITCH)
    maps = read_maps(film, reading, [model.networks[0], model.networks[-1]], box)
    maps = with_turned_readings(maps, model.networks[-1], TURNS_DEG)
    again = _named(FoundSpine(maps, find_chain(maps), turned=True), model.naming_networks)
    return again if len(again.chain.centres) > len(chain.centres) else None


def _named(spine: FoundSpine, networks: Sequence[Network]) -> FoundSpine:
    """Link the chain again, now also by its levels, and keep the part that is measured."""
    if not networks:
        return replace(spine, chain=strongest_part(spine.chain))
    namer = Namer(networks, spine.maps, spine.chain, spine.view)
    chain, certain = named_chain(spine.maps, namer, spine.view)
    return replace(spine, chain=chain, facing=namer.facing, levels_certain=certain)


def _read(
    film: Radiograph,
    reading: View,
    view: FilmView,
    networks: Sequence[Network],
    box: np.ndarray | None = None,
) -> FoundSpine:
    maps = read_maps(film, reading, networks, box)
    return FoundSpine(maps, find_chain(maps), view)


def _closer(
    film: Radiograph, spine: FoundSpine, points: np.ndarray | None, margin: np.ndarray
) -> tuple[View, np.ndarray]:
    """The scale that the network knows best, and a box around the spine and the points."""
    maps, chain = spine.maps, spine.chain
    pitch = c.PITCH * c.relative_pitch(maps.at(c.LEVEL, chain.centres)).mean()
    zoom = maps.view.zoom * pitch / chain.steps.mean()
    places = maps.to_film(chain.centres)
    places = places if points is None else np.vstack([places, points])
    reach = margin / zoom * [film.aspect, 1]
    return View(zoom, maps.view.inverted), np.array([places.min(axis=0) - reach, places.max(axis=0) + reach])
