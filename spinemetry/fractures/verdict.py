"""The word on a whole scan."""

from collections.abc import Sequence
from dataclasses import replace

from spinemetry.fractures.grading import grade_spine
from spinemetry.fractures.norms import Norms
from spinemetry.fractures.result import Verdict, Vertebra
from spinemetry.localisation.spine import CUT_OFF, Spine

LEAST_TO_CLEAR = 3
NEARLY_MILD, SEVERAL = 0.17, 3
"""Radiologists call over a quarter of such bodies fractured, so among several, one probably is."""


def verdict_on(vertebrae: Sequence[Vertebra], doubt: str | None) -> tuple[Verdict, str | None]:
    """The verdict and its reason. A scan is cleared only when nothing in view is left in doubt."""
    grades = [v.grade for v in vertebrae if v.grade is not None]
    doubts = [f"{v.level}: {v.reason}" for v in vertebrae if not v.assessed and v.reason != CUT_OFF]
    doubts += [doubt] if doubt else []
    if not grades:
        return "not_assessed", "; ".join(doubts) or "no whole thoracic or lumbar vertebra is in view"
    if max(grades) >= 2:
        return "suspected_fracture", "; ".join(doubts) or None
    if len(grades) < LEAST_TO_CLEAR:
        doubts.append(f"fewer than {LEAST_TO_CLEAR} vertebrae could be assessed")
    nearly = [str(v.level) for v in vertebrae if v.grade == 0 and (v.height_loss or 0) >= NEARLY_MILD]
    if len(nearly) >= SEVERAL:
        doubts.append(f"{', '.join(nearly)}: each close to mild height loss")
    if 1 in grades:
        doubts.insert(0, "mild height loss may be a fracture or another deformity")
    return ("review", "; ".join(doubts)) if doubts else ("no_fracture_found", None)


def collapse_at_edge(spine: Spine, norms: Norms) -> str | None:
    """A body that is cut off gets no grade. But if enough of it shows to look collapsed, that is a doubt."""
    if not any(body.only_clipped for body in spine.bodies):
        return None
    as_whole = tuple(replace(body, flaw=None) if body.only_clipped else body for body in spine.bodies)
    vertebrae = grade_spine(replace(spine, bodies=as_whole), norms, with_attenuation=False)
    for body, vertebra in zip(spine.bodies, vertebrae, strict=True):
        if body.only_clipped and vertebra.grade in (2, 3):
            return f"{body.level} is cut off, but looks collapsed"
    return None
