"""A screening in words. UK guidance asks for the term "vertebral fracture", a severity and a next step."""

from collections.abc import Sequence

from spinemetry.fractures.result import Screening, Verdict, Vertebra
from spinemetry.imaging.levels import LABELS, LEVELS

HEADLINES: dict[Verdict, str] = {
    "suspected_fracture": "Suspected vertebral fracture",
    "review": "Needs review",
    "no_fracture_found": "No vertebral fracture found",
    "not_assessed": "Not assessed",
}
SEVERITIES = {1: "mild", 2: "moderate", 3: "severe"}
SCREENED_LEVELS = LEVELS[LEVELS.index("T1") : LEVELS.index("L5") + 1]

# Pickhardt 2013, for L1 at 120 kV: over 90% specific for osteoporosis by DXA, and 90% sensitive.
SPECIFIC_HU, SENSITIVE_HU, THRESHOLDS_KVP = 110, 160, 120


def summary(screening: Screening) -> str:
    """Plain text to paste into a radiology report. It always names the levels assessed and not assessed."""
    definite, mild = (findings(screening, grades) for grades in ((2, 3), (1,)))
    sentences = []
    if definite:
        sentences.append(_listed("Suspected vertebral fracture", definite))
    if mild:
        sentences.append(_listed("Possible vertebral fracture", mild))
    if not sentences:
        sentences.append(
            {
                "no_fracture_found": "No vertebral fracture found.",
                "not_assessed": "The spine was not assessed for vertebral fracture.",
            }.get(screening.verdict, "Vertebral fracture is not excluded.")
        )
    if screening.reason:
        sentences.append(sentence(screening.reason))
    if screening.verdict == "review":
        sentences.append("Review of the images is advised.")
    if definite or mild:
        sentences.append("If confirmed, consider referral to the fracture liaison service.")
    omitted = "; ".join(f"{levels} ({_clause(reason)})" for levels, reason in omissions(screening))
    sentences.append(f"Levels assessed: {assessed_levels(screening)}.")
    sentences.append(f"Not assessed: {omitted or 'none from T1 to L5'}.")
    if numbering_in_doubt(screening):
        sentences.append("The numbering of the levels is uncertain.")
    return " ".join(sentences)


def findings(screening: Screening, grades: Sequence[int]) -> list[str]:
    """Such as "T12, moderate (31%, wedge)", for each vertebra with one of these grades, head to foot."""
    return [
        f"{vertebra.level or f'vertebra {number} from the top'}, {deformity(vertebra)}"
        for number, vertebra in enumerate(screening.vertebrae, start=1)
        if vertebra.grade in grades
    ]


def deformity(vertebra: Vertebra) -> str:
    """Such as "moderate (31%, wedge)", for a vertebra of grade 1 or more."""
    details = filter(None, (f"{vertebra.height_loss:.0%}", vertebra.shape))
    return f"{SEVERITIES[vertebra.grade or 0]} ({', '.join(details)})"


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


def attenuation(screening: Screening) -> str | None:
    """The trabecular attenuation of the unbroken body nearest L1, with what is needed to read it."""
    measured = [
        (label, vertebra.level, round(vertebra.trabecular_hu))
        for label, vertebra in zip(labels(screening), screening.vertebrae, strict=True)
        if vertebra.trabecular_hu is not None and not vertebra.grade
    ]
    if not measured:
        return None
    label, level, hu = min(measured, key=lambda body: abs(LABELS.get(body[1] or "", 0) - LABELS["L1"]))
    kvp = screening.scan.kvp
    voltage = f"{kvp:g} kV" if kvp else "tube voltage unknown"
    contrast = {True: "with contrast", False: "without contrast", None: "contrast status unknown"}
    if level != "L1" or kvp != THRESHOLDS_KVP:
        category = f"No category: the published thresholds are for L1 at {THRESHOLDS_KVP} kV."
    elif hu <= SPECIFIC_HU:
        category = f"Low: {SPECIFIC_HU} HU or less suggests osteoporosis."
    elif hu <= SENSITIVE_HU:
        category = f"Intermediate: osteoporosis is possible at {SENSITIVE_HU} HU or less."
    else:
        category = f"Above the screening threshold of {SENSITIVE_HU} HU."
    caution = "" if screening.scan.contrast is False else " Contrast can raise the value."
    return f"{hu} HU in {label} ({voltage}, {contrast[screening.scan.contrast]}). {category}{caution}"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _clause(text: str) -> str:
    """A reason as it reads inside a sentence. "L1" and "CT" keep their capitals."""
    return (text[:1].lower() + text[1:] if text[1:2] == " " or text[1:2].islower() else text).rstrip(".")


def _listed(term: str, items: list[str]) -> str:
    return f"{term}, {items[0]}." if len(items) == 1 else f"{term}s: {'; '.join(items)}."


def _adjacent(upper: str, lower: str) -> bool:
    return LABELS[lower] == LABELS[upper] + 1 or (upper, lower) in (("T12", "T13"), ("T13", "L1"))
