"""The word on a whole scan."""

from collections.abc import Sequence

from spinemetry.fractures.result import Verdict, Vertebra
from spinemetry.localisation.spine import CUT_OFF

LEAST_TO_CLEAR = 3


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
    doubts = [f"{v.level}: mild height loss" for v in vertebrae if v.grade == 1] + doubts
    return ("review", "; ".join(doubts)) if doubts else ("no_fracture_found", None)
