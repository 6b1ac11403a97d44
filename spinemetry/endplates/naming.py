"""Name the vertebrae of a film from what lies around each: the first and last ribs, and the pelvis."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
from PIL import Image
from scipy.special import log_softmax

from spinemetry.endplates import channels as c
from spinemetry.endplates.chain import MOST_SURPRISE, Chain, endplates_around, find_chain
from spinemetry.endplates.levels import WHOLE
from spinemetry.endplates.maps import Maps, below
from spinemetry.endplates.result import FilmView, Hand
from spinemetry.landmarks.network import Network

VERTEBRAE = c.L5 - c.T1 + 1
PATCH, PATCH_PIXEL, OVERVIEW_PIXEL = 64, 2.25, 2.0
"""A patch's side, and the size of its pixels and the overview's in those of the maps."""
LOOKS = ((1, 0.97), (-1, 1.03), (-1, 0.9), (1, 1.1))
"""The mirror and size of each look at a vertebra. The networks take turns; a lateral always faces right."""
LEAST_LEVEL_CHANCE, LEAST_ON_SPINE = 0.3, 0.1
"""A faint vertebra is added at the chain's end only where the networks expect that level on the spine."""
SHIFTS = np.array([0, -1, 1, -2, 2])
CERTAIN_MARGIN = {"frontal": 20.0, "lateral": 10.0}
"""By how much the logarithm of the levels' chance must beat that of any other numbering."""
FADING = {"frontal": 1.0, "lateral": 0.85}
"""Each vertebra has this much of the say of the one below. From the side, the shoulders upset a count."""
END_WEIGHT = 10.0
"""What the fall in the centres' strength after the view's last level counts for."""
MOST_UNEVEN = 1.4
"""A step this much longer or shorter than its neighbours may hide a vertebra, or count one twice."""


def overview(picture: Image.Image, scale: float = 1.0) -> Image.Image:
    """What patches are cut from, given a picture at `scale` times the size of the maps."""
    size = np.maximum(np.array(picture.size) // (OVERVIEW_PIXEL * scale), 1)
    right, bottom = np.minimum(size * OVERVIEW_PIXEL * scale, picture.size)
    pixels = np.asarray(
        picture.resize(tuple(size.astype(int)), Image.Resampling.BILINEAR, (0, 0, right, bottom))
    )
    return Image.fromarray(c.local_contrast(pixels / max(pixels.max(), 1e-6)))


def patch(
    picture: Image.Image, centre: np.ndarray, sizes: tuple[float, float], turn: float = 0.0
) -> np.ndarray:
    """The overview around a point of the maps. `sizes` scale its axes, and a negative one mirrors it."""
    matrix = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * sizes * PATCH_PIXEL
    mapping = np.c_[matrix, centre + 0.5 - matrix.sum(axis=1) * PATCH / 2] / OVERVIEW_PIXEL
    return np.array(
        picture.transform(
            (PATCH, PATCH), Image.Transform.AFFINE, list(mapping.flat), Image.Resampling.BILINEAR
        )
    )


class Namer:
    """The naming networks' word on places in one reading of a film."""

    def __init__(self, networks: Sequence[Network], maps: Maps, chain: Chain, view: FilmView) -> None:
        self.networks, self.picture = networks, overview(Image.fromarray(maps.image))
        self.known: dict[tuple[float, ...], np.ndarray] = {}
        self.facing: Hand | None = None
        if view == "lateral":
            centres = chain.centres[np.argsort(chain.strengths)[-8:]]
            said = [_said(network, self.picture, centres, (1, 1), c.VIEW) for network in networks]
            _, left, right = np.mean(said, axis=(0, 1))
            self.facing = "left" if left > right else "right"

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """For each point, the logarithm of the chance of each of `channels.NAMES`."""
        keys = list(map(tuple, points.round(1)))
        if new := [key for key in keys if key not in self.known]:
            forwards = {None: 0, "left": -1, "right": 1}[self.facing]
            said = [
                _said(network, self.picture, np.array(new), ((forwards or mirror) * size, size), c.NAME)
                for (mirror, size), network in zip(LOOKS, cycle(self.networks))
            ]
            self.known.update(zip(new, log_softmax(np.mean(said, axis=0), axis=1), strict=True))
        return np.array([self.known[key] for key in keys])


def _said(
    network: Network, picture: Image.Image, points: np.ndarray, sizes: tuple[float, float], group: slice
) -> np.ndarray:
    patches = np.array([patch(picture, point, sizes) for point in points])
    return log_softmax(network(patches[..., None])[:, 0, 0, group], axis=1)


def strongest_part(chain: Chain) -> Chain:
    """Where no levels are known: as many vertebrae in a row as there are from T1 to L5."""
    sums = np.convolve(chain.strengths, np.ones(VERTEBRAE), "valid")
    start = int(sums.argmax()) if len(chain.centres) > VERTEBRAE else 0
    return chain.part(start, start + VERTEBRAE)


def named_chain(maps: Maps, namer: Namer, view: FilmView) -> tuple[Chain, bool]:
    """The vertebrae that this view is measured on, and whether their levels are certain."""
    chain = find_chain(maps, namer)
    if len(chain.centres) < 2:
        return chain, False
    chain, margin = numbered(maps, chain, namer, view)
    chain = measured_part(maps, chain, namer, view)
    certain = margin >= CERTAIN_MARGIN[view] and len(chain.centres) > 1 and _evenly_spaced(chain)
    return chain, certain and (view == "lateral" or _halves_agree(namer, chain))


def measured_part(maps: Maps, chain: Chain, namer: Namer, view: FilmView) -> Chain:
    """The chain lengthened or cut to this view's levels, as far as they lie wholly on the film."""
    top, bottom = map(c.NAMES.index, WHOLE[view])
    centres, first = list(chain.centres), chain.first or 0
    while (
        first > top and (centre := _next_centre(maps, namer, centres[0], centres[1], first - 1)) is not None
    ):
        centres, first = [centre, *centres], first - 1
    while (level := first + len(centres)) <= bottom:
        if (centre := _next_centre(maps, namer, centres[-1], centres[-2], level)) is None:
            break
        centres.append(centre)
    if view == "lateral" and 0 <= (l5 := c.L5 - first) < len(centres):
        centres[l5 + 1 :] = [_sacrum_under(maps, centres[l5])]
    start, stop = max(top - first, 0), max(min(bottom + 1 - first, len(centres)), 0)

    def shown(vertebra: int, side: int) -> bool:
        return maps.shows(endplates_around(maps, centres[vertebra])[side].midpoint)

    while start < stop and not shown(start, 0):
        start += 1
    while start < stop and not shown(stop - 1, int(c.NAMES[first + stop - 1] != "S1")):
        stop -= 1
    return Chain.through(maps, np.array(centres), first).part(start, stop)


def numbered(maps: Maps, chain: Chain, namer: Namer, view: FilmView) -> tuple[Chain, float]:
    """The chain with its likeliest levels, and by how much they beat any others, as a logarithm.

    The networks were taught to mark no centre beyond the view's last level, so where they stop counts too.
    """
    firsts = (chain.first or 0) + SHIFTS
    scores = _chances(namer, chain) @ FADING[view] ** np.arange(len(chain.centres))[::-1]
    if maps.shows(chain.centres[-1] + [0, c.PITCH]):
        strengths = np.pad(chain.strengths, (0, len(c.NAMES) + SHIFTS.max()))
        lasts = np.maximum(c.NAMES.index(WHOLE[view][1]) - firsts, 0)
        scores += END_WEIGHT * (strengths[lasts] - strengths[lasts + 1])
    second, best = np.argsort(scores)[-2:]
    return replace(chain, first=int(firsts[best])), float(scores[best] - scores[second])


def _halves_agree(namer: Namer, chain: Chain) -> bool:
    """They don't after a miscount, or in a spine with a vertebra more or fewer than usual."""
    return all(half.sum(axis=1).argmax() == 0 for half in np.array_split(_chances(namer, chain), 2, axis=1))


def _evenly_spaced(chain: Chain) -> bool:
    steps = np.log(chain.steps)
    return bool((np.abs(steps[1:-1] - (steps[:-2] + steps[2:]) / 2) < np.log(MOST_UNEVEN)).all())


def _chances(namer: Namer, chain: Chain) -> np.ndarray:
    """(`SHIFTS`, vertebrae): the logarithm of the chance of each vertebra's level, so shifted."""
    places = np.arange(len(chain.centres))
    levels = np.clip((chain.first or 0) + SHIFTS[:, None] + places, 0, len(c.NAMES) - 1)
    return np.maximum(namer(chain.centres), -MOST_SURPRISE)[places, levels]


def _sacrum_under(maps: Maps, l5: np.ndarray) -> np.ndarray:
    """A centre for S1. Its body is often lost behind the pelvis, but its endplate lies just under L5's."""
    lower = endplates_around(maps, l5)[1]
    top = maps.guess(0, lower.midpoint + below(lower.tilt) * lower.width / 5)
    return top.midpoint + below(top.tilt) * top.width / 4


def _next_centre(
    maps: Maps, namer: Namer, last: np.ndarray, before: np.ndarray, level: int
) -> np.ndarray | None:
    """The likeliest centre of the vertebra that follows these two, if there is a sign of it."""
    tilt = sum(guess.tilt for guess in endplates_around(maps, last)) / 2
    step = last - before
    onwards = below(tilt) * np.linalg.norm(step) * np.sign(step @ below(tilt))
    options = last + np.outer(np.linspace(0.75, 1.15, 9), onwards)
    best = options[maps.at(c.CENTRE, options).argmax()]
    if not maps.contains(best) or maps.on_spine(best) < LEAST_ON_SPINE:
        return None
    return best if np.exp(namer(best[None])[0, level]) >= LEAST_LEVEL_CHANCE else None
