"""A screening in words. UK guidance asks for the term "vertebral fracture", a severity and a next step."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from spinemetry.fractures.grading import genant_grade
from spinemetry.fractures.result import Screening, Verdict, Vertebra
from spinemetry.imaging.levels import LABELS, SCREENED_LEVELS

HEADLINES: dict[Verdict, str] = {
    "suspected_fracture": "Suspected vertebral fracture",
    "review": "Needs review",
    "no_fracture_found": "No vertebral fracture found",
    "not_assessed": "Not assessed",
}
TERMS = CONFIRMED, SUSPECTED, POSSIBLE, UNCERTAIN, DEFORMITY, NOT_A_FRACTURE = (
    "Vertebral fracture",
    "Suspected vertebral fracture",
    "Possible vertebral fracture",
    "Uncertain finding",
    "Deformity that is probably no fracture",
    "Deformity that is no fracture",
)
"""The gravest first. The first and the last are a reader's word."""
SEVERITIES = {1: "mild", 2: "moderate", 3: "severe"}
_TELLING_HEIGHTS = {"wedge": "anterior", "biconcave": "middle", "crush": "posterior"}


def headline(screening: Screening) -> str:
    if any(vertebra.confirmed for vertebra in screening.vertebrae):
        return "Confirmed vertebral fracture"
    return HEADLINES[screening.verdict]


def finding_sentences(screening: Screening) -> list[str]:
    """One for each kind of finding, the gravest first. Each describes its worst body, and groups the rest."""
    return [f"{term}, {text}." for term, text in finding_groups(screening).items()]


def finding_groups(screening: Screening) -> dict[str, str]:
    """Such as {"Suspected vertebral fracture": "T12, severe (...); also moderate at T7 and L3"}."""
    groups: dict[str, list[tuple[str, Vertebra]]] = {}
    for name, vertebra in _notable(screening):
        groups.setdefault(term(vertebra), []).append((name, vertebra))
    texts = {}
    for kind, ((name, worst), *rest) in groups.items():
        rest.sort(key=lambda n: (-(n[1].grade or 0), _severity(n[1]), screening.vertebrae.index(n[1])))
        others = [
            f"{severity} at {_listed(name for name, _ in same)}"
            for severity, same in groupby(rest, key=lambda named: _severity(named[1]))
        ]
        texts[kind] = f"{name}, {deformity(worst)}" + f"; also {', and '.join(others)}" * bool(others)
    return texts


def term(vertebra: Vertebra) -> str:
    """What a vertebra with a finding is called: one of TERMS."""
    if vertebra.confirmed:
        return CONFIRMED
    if vertebra.finding == "fracture":
        return SUSPECTED if (vertebra.grade or 0) >= 2 else POSSIBLE
    if vertebra.finding == "deformity":
        return NOT_A_FRACTURE if vertebra.reader else DEFORMITY
    return UNCERTAIN if vertebra.assessed else POSSIBLE


def deformity(vertebra: Vertebra) -> str:
    """Such as "moderate (31% anterior height loss, wedge; step in the upper endplate)"."""
    severity, measures = _severity(vertebra), "not measured"
    if vertebra.height_loss is not None:
        measures = ", ".join(filter(None, [f"{_losses(vertebra)} height loss", vertebra.shape]))
        if vertebra.reader and vertebra.grade != vertebra.measured_grade:
            severity, measures = f"{severity} by the reader", f"measured: {measures}"
    return f"{severity} ({'; '.join(filter(None, [measures, ', '.join(vertebra.signs)]))})"


def _severity(vertebra: Vertebra) -> str:
    least = "not graded" if vertebra.height_loss is None else "below grade 1"
    return SEVERITIES.get(vertebra.grade or 0, least)


def _losses(vertebra: Vertebra) -> str:
    """The greatest loss and, where that is another, the loss of the height that the shape is named for."""
    text = f"{loss_text(vertebra)} {vertebra.height_lost or ''}".strip()
    telling = _TELLING_HEIGHTS.get(vertebra.shape or "", vertebra.height_lost)
    if telling and telling != vertebra.height_lost and vertebra.heights_mm and vertebra.expected_heights_mm:
        left = getattr(vertebra.heights_mm, telling) / getattr(vertebra.expected_heights_mm, telling)
        text += f" and {rounded_loss(1 - left):.0%} {telling}"
    return text


def probability(vertebra: Vertebra) -> float | None:
    """Of a fracture. A result of format 1 has none, since its score is the height loss."""
    return None if vertebra.score == vertebra.height_loss else vertebra.score


def loss_text(vertebra: Vertebra) -> str:
    """Such as "31%". Nothing for a body that wasn't measured."""
    return "" if vertebra.height_loss is None else f"{rounded_loss(vertebra.height_loss):.0%}"


def rounded_loss(loss: float, decimals: int = 2) -> float:
    """The nearest value of the same grade, so that 19.8% isn't shown as 20%, nor 25.2% as 25%."""
    nearest = round(max(loss, 0.0), decimals)
    return round(nearest + (genant_grade(loss) - genant_grade(nearest)) / 10**decimals, decimals)


def _notable(screening: Screening) -> list[tuple[str, Vertebra]]:
    named = [
        (vertebra.level or f"vertebra {number} from the top", vertebra)
        for number, vertebra in enumerate(screening.vertebrae, start=1)
        if vertebra.flagged or vertebra.confirmed or vertebra.finding == "deformity"
    ]
    return sorted(named, key=lambda pair: gravity(pair[1]))


def gravity(vertebra: Vertebra) -> tuple[int, int, float]:
    """A key that sorts findings with the gravest first."""
    return TERMS.index(term(vertebra)), -(vertebra.grade or 0), -(vertebra.height_loss or 0)


def _listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def labels(screening: Screening) -> list[str]:
    """A short name for each vertebra: "L1", "L1?" when in doubt, or "#3" from the top when unknown."""
    doubt = "" if screening.levels_certain else "?"
    return [
        vertebra.level + doubt if vertebra.level else f"#{number}"
        for number, vertebra in enumerate(screening.vertebrae, start=1)
    ]


def numbering_in_doubt(screening: Screening) -> bool:
    return not screening.levels_certain and any(vertebra.level for vertebra in screening.vertebrae)


def assessed_levels(screening: Screening) -> str:
    return level_runs([vertebra.level for vertebra in screening.vertebrae if vertebra.assessed])


def omissions(screening: Screening) -> list[tuple[str, str]]:
    """The levels that weren't assessed and why: first those that were found, then the rest of T1-L5."""
    if not screening.vertebrae:
        return [(level_runs(SCREENED_LEVELS), "no vertebra was outlined")]
    by_reason: dict[str, list[str | None]] = {}
    for vertebra in screening.vertebrae:
        if not vertebra.assessed:
            by_reason.setdefault(vertebra.reason or "not measured", []).append(vertebra.level)
    omitted = [(level_runs(levels), reason) for reason, levels in by_reason.items()]
    found = [vertebra.level for vertebra in screening.vertebrae]
    if unseen := [level for level in SCREENED_LEVELS if level not in found]:
        omitted.append(
            ("all other levels" if None in found else level_runs(unseen), "not in view or not found")
        )
    return omitted


def level_runs(levels: Sequence[str | None]) -> str:
    """Levels from head to foot, such as "T4-T9, T11, L1-L2". A gap is never bridged."""
    runs: list[list[str]] = []
    for level in filter(None, levels):
        if runs and _adjacent(runs[-1][-1], level):
            runs[-1][1:] = [level]
        else:
            runs.append([level])
    parts = ["-".join(run) for run in runs]
    if unknown := levels.count(None):
        parts.append(f"{unknown} {'vertebra' if unknown == 1 else 'vertebrae'} of unknown level")
    return ", ".join(parts) or "none"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _adjacent(upper: str, lower: str) -> bool:
    return LABELS[lower] == LABELS[upper] + 1 or (upper, lower) in (("T12", "T13"), ("T13", "L1"))
