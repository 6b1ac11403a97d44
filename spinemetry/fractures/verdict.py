"""The word on a whole scan."""

from collections.abc import Sequence
from dataclasses import replace

from spinemetry.fractures.result import Screening, Verdict, Vertebra
from spinemetry.localisation.spine import CUT_OFF

LEAST_TO_CLEAR = 3


def verdict_on(vertebrae: Sequence[Vertebra], doubt: str | None) -> tuple[Verdict, str | None]:
    """The verdict and its reason. A scan is cleared only when nothing in view is left open.

    A body that a reader has settled counts as they left it, and is never a reason for review.
    """
    assessed = [vertebra for vertebra in vertebrae if vertebra.assessed]
    doubts = [text for text in (*map(_unjudged, vertebrae), doubt) if text]
    if any(vertebra.finding == "fracture" and (vertebra.grade or 0) >= 2 for vertebra in assessed):
        return "suspected_fracture", "; ".join(doubts) or None
    if not assessed and not any(vertebra.signs for vertebra in vertebrae):
        return "not_assessed", "; ".join(doubts) or "no whole thoracic or lumbar vertebra is in view"
    if len(assessed) < LEAST_TO_CLEAR:
        doubts.append(f"fewer than {LEAST_TO_CLEAR} vertebrae could be assessed")
    reason = "; ".join(filter(None, [_suspicion(vertebrae), *doubts])) or None
    return "review" if reason or any(v.confirmed for v in assessed) else "no_fracture_found", reason


def further_reason(screening: Screening) -> str:
    """The verdict's reason without its first part, which only repeats the findings."""
    return (screening.reason or "").removeprefix(_suspicion(screening.vertebrae)).removeprefix("; ")


def whole_doubt(screening: Screening) -> str | None:
    """All that keeps a study from being cleared, apart from its vertebrae."""
    return "; ".join(filter(None, [screening.doubt, *screening.unseen])) or None


def with_verdict(screening: Screening) -> Screening:
    """After its vertebrae or its doubts have changed."""
    verdict, reason = verdict_on(screening.vertebrae, whole_doubt(screening))
    return replace(screening, verdict=verdict, reason=reason)


def _suspicion(vertebrae: Sequence[Vertebra]) -> str:
    names = ", ".join(v.level or "a vertebra" for v in vertebrae if v.assessed and v.flagged)
    return names and f"{names} may be fractured"


def _unjudged(vertebra: Vertebra) -> str | None:
    """Most scans cut a body off at either end, so that is a doubt only if what shows of it looks broken."""
    if vertebra.assessed:
        return None
    if vertebra.reason == CUT_OFF:
        return f"{vertebra.level} is cut off, but looks broken" if vertebra.signs else None
    return f"{vertebra.level}: {vertebra.reason}"
