"""The signs behind a finding, in a radiologist's words: those of a fracture, then those of its mimics."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np

from spinemetry.fractures.heights import relative_sags
from spinemetry.fractures.result import Vertebra
from spinemetry.fractures.signs import SIGNS

HEIGHT_LOSS = "loss of height"
TOO_COARSE = "heights too blurred to be sure of the grade"
SEEN = {"band": "dense band under an endplate", "buckle": "buckled front wall", "cleft": "cleft in the body"}
MIMICS = {"schmorl": "Schmorl node", "bridge": "bridging osteophytes"}
PLAIN_ODDS = 0.5
SUNKEN, STRAIGHT = 0.095, 0.07
"""An endplate's sag, as a share of the body's height. A normal one's is 0.05, with a spread of 0.02."""
WEDGED = 0.08
"""A front wall this much lower than is usual for its level."""


def named_signs(vertebrae: Sequence[Vertebra], index: int, broken: bool) -> tuple[str, ...]:
    """Of one graded vertebra in its spine. Signs of a fracture are named only where one is possible."""
    vertebra = vertebrae[index]
    for_it = (tuple(_of_fracture(vertebra)) or (HEIGHT_LOSS,)) if broken else ()
    return (*for_it, *_of_mimics(vertebrae, index)) or (HEIGHT_LOSS,)


def signs_in_picture(vertebra: Vertebra) -> tuple[str, ...]:
    """What needs no whole outline to be seen."""
    return _shown(vertebra, {"step": "sag or step in an endplate", **SEEN}) or ("looks collapsed",)


def _of_fracture(vertebra: Vertebra) -> Iterator[str]:
    upper, lower = _sags(vertebra).max(axis=1)
    worse = "upper" if upper > lower else "lower"
    if min(upper, lower) > SUNKEN:
        yield "both endplates sunken"
    elif step := _shown(vertebra, {"step": f"sag or step in the {worse} endplate"}):
        yield from step
    elif max(upper, lower) > SUNKEN:
        yield f"sunken {worse} endplate"
    yield from _shown(vertebra, SEEN)


def _of_mimics(vertebrae: Sequence[Vertebra], index: int) -> Iterator[str]:
    vertebra = vertebrae[index]
    runs = (vertebrae[first : first + 3] for first in range(max(index - 2, 0), index + 1))
    if any(len(run) == 3 and all(map(_is_evenly_wedged, run)) for run in runs):
        yield "one of a run of evenly wedged bodies, as in Scheuermann's disease"
    elif _is_evenly_wedged(vertebra):
        yield "even wedge with straight endplates"
    upper, lower = _sags(vertebra)
    if (
        vertebra.level in ("L3", "L4", "L5")
        and upper.max() < STRAIGHT < SUNKEN < lower.max()
        and lower.argmax() > 5
    ):
        yield "Cupid's bow of the lower endplate"
    yield from _shown(vertebra, MIMICS)


def _is_evenly_wedged(vertebra: Vertebra) -> bool:
    if not vertebra.heights_mm or not vertebra.expected_heights_mm or vertebra.shape not in (None, "wedge"):
        return False
    front, _, back = 1 - np.divide(astuple(vertebra.heights_mm), astuple(vertebra.expected_heights_mm))
    return bool(back < WEDGED < front - back and _sags(vertebra).max() < STRAIGHT)


def _sags(vertebra: Vertebra) -> np.ndarray:
    return relative_sags(vertebra.outline_lps, vertebra.unbroken_height_mm)


def _shown(vertebra: Vertebra, names: dict[str, str]) -> tuple[str, ...]:
    odds = dict(zip(SIGNS, vertebra.sign_odds or (), strict=False))
    return tuple(name for sign, name in names.items() if odds.get(sign, -np.inf) > PLAIN_ODDS)
