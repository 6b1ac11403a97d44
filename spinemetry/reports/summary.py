"""The text of a screening for a radiology report: its findings, their change, the bone and the next step."""

from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.fractures.verdict import further_reason
from spinemetry.localisation.spine import CUT_OFF
from spinemetry.reports.bone_wording import bone_summary
from spinemetry.reports.comparison_wording import comparison_summary
from spinemetry.reports.wording import (
    assessed_levels,
    finding_sentences,
    numbering_in_doubt,
    omissions,
    sentence,
)

_WITHOUT_FRACTURE = {
    "no_fracture_found": "No vertebral fracture found.",
    "not_assessed": "The spine was not assessed for vertebral fracture.",
}


def summary(screening: Screening) -> str:
    """Plain text to paste into a radiology report. It always names the levels assessed and not assessed."""
    sentences = finding_sentences(screening)
    if not any(vertebra.confirmed or _is_possible_fracture(vertebra) for vertebra in screening.vertebrae):
        sentences.insert(0, _WITHOUT_FRACTURE.get(screening.verdict, "Vertebral fracture is not excluded."))
    if _cleared_by_reader_alone(screening):
        sentences.append("This is a reader's word, since the software couldn't judge all that is in view.")
    sentences += comparison_summary(screening)
    if reason := further_reason(screening):
        sentences.append(sentence(reason))
    sentences += _next_steps(screening) + bone_summary(screening)
    omitted = "; ".join(f"{levels} ({_clause(reason)})" for levels, reason in omissions(screening))
    sentences.append(f"Levels assessed: {assessed_levels(screening)}.")
    sentences.append(f"Not assessed: {omitted or 'none from T1 to L5'}.")
    if numbering_in_doubt(screening):
        sentences.append("The numbering of the levels is uncertain.")
    return " ".join(sentences)


def _cleared_by_reader_alone(screening: Screening) -> bool:
    if screening.status != "dismissed" or screening.verdict != "no_fracture_found":
        return False
    unjudged = [vertebra for vertebra in screening.vertebrae if not vertebra.assessed]
    return bool(
        screening.doubt
        or screening.unseen
        or len(unjudged) == len(screening.vertebrae)
        or any(vertebra.reason != CUT_OFF for vertebra in unjudged)
    )


def _next_steps(screening: Screening) -> list[str]:
    vertebrae, service = screening.vertebrae, "the fracture liaison service"
    settled = screening.status != "unread" and not (screening.reason or any(v.flagged for v in vertebrae))
    steps = ["Review of the images is advised."] if screening.verdict == "review" and not settled else []
    if screening.status == "referred":
        steps.append(f"The patient has been referred to {service}.")
    elif any(vertebra.confirmed for vertebra in vertebrae):
        steps.append(f"Consider referral to {service}.")
    elif any(map(_is_possible_fracture, vertebrae)):
        steps.append(f"If confirmed, consider referral to {service}.")
    return steps


def _is_possible_fracture(vertebra: Vertebra) -> bool:
    return vertebra.flagged and vertebra.finding != "deformity"


def _clause(text: str) -> str:
    """A reason as it reads inside a sentence. "L1" and "CT" keep their capitals."""
    return (text[:1].lower() + text[1:] if text[1:2] == " " or text[1:2].islower() else text).rstrip(".")
