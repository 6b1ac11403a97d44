"""A result in the light of the patient's earlier studies: its levels, its findings and its verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from spinemetry.cases.comparison import comparison_of
from spinemetry.cases.ct_outlines import with_outlines
from spinemetry.cases.decisions import Renumbering, standing
from spinemetry.cases.places import is_outlined, vertebra_place
from spinemetry.cases.priors import Prior
from spinemetry.ct_model import CtModel
from spinemetry.endplates.result import Measurement
from spinemetry.fractures.change import KNOWN, NEW_LOSS, Change, Comparison
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.fractures.sign_names import HEIGHT_LOSS
from spinemetry.fractures.verdict import with_verdict
from spinemetry.studies import part_and_index

SomeResult = TypeVar("SomeResult", Screening, Measurement)


def with_priors(
    later: SomeResult, priors: Sequence[Prior], renumbered: bool = False, model: CtModel | None = None
) -> SomeResult:
    """The result with its `comparison`, given the earlier studies, the latest first.

    A loss of height becomes a fracture that awaits a reader. The levels are taken from a surer earlier scan,
    unless a reader has `renumbered` this one.
    """
    if not priors:
        return later
    later = replace(later, priors=tuple(priors))
    if isinstance(later, Measurement):
        films = [comparison_of(prior.result, later) for prior in priors]
        return replace(later, comparison=next((each for each in films if not each.reason), films[0]))
    comparison = _compared(later, priors)
    if not renumbered and (numbering := _numbering(later, comparison)):
        later = replace(with_outlines(later, [numbering], model), priors=later.priors)
        comparison = replace(_compared(later, priors), renumbered=True)
    return replace(_with_findings(later, comparison), comparison=comparison)


def reindexed(screening: Screening) -> Screening:
    """With the comparison's indices mended, after readers have added fractures where nothing was outlined."""
    if (comparison := screening.comparison) is None:
        return screening
    places = [i for i, v in enumerate(screening.vertebrae) if is_outlined(v) or not v.reader]
    changes = (c if c.index is None else replace(c, index=places[c.index]) for c in comparison.changes)
    return replace(screening, comparison=replace(comparison, changes=tuple(changes)))


def prior_of(screening: Screening, change: Change | Comparison) -> Prior:
    """The earlier study that a change, or a whole comparison, refers to."""
    return next(prior for prior in screening.priors if prior.case == change.earlier_case)


def _compared(later: Screening, priors: Sequence[Prior]) -> Comparison:
    """With the latest study that matches. What that one doesn't show is looked for in older ones."""
    comparisons = (_named(comparison_of(prior.result, later), prior.case) for prior in priors)
    found = next(comparisons)
    while found.reason or any(c.status == "not_comparable" and c.index is not None for c in found.changes):
        if (older := next(comparisons, None)) is None:
            break
        if not older.reason:
            found = older if found.reason else _filled(found, older)
    return found


def _named(comparison: Comparison, case: str | None) -> Comparison:
    changes = tuple(replace(change, earlier_case=case) for change in comparison.changes)
    return replace(comparison, changes=changes, earlier_case=case)


def _filled(comparison: Comparison, older: Comparison) -> Comparison:
    def best(change: Change) -> Change:
        other = None if change.index is None else older.of(change.index)
        usable = other is not None and other.status != "not_comparable" and change.status == "not_comparable"
        return other if other and usable else change

    return replace(comparison, changes=tuple(map(best, comparison.changes)))


def _numbering(later: Screening, comparison: Comparison) -> Renumbering | None:
    """Certain names prevail over uncertain ones, and a reader's over both."""
    earlier = prior_of(later, comparison).result
    names = {
        change.index: change.earlier_level
        for change in comparison.changes
        if change.index is not None
        and change.earlier_level
        and change.earlier_case == comparison.earlier_case
    }
    corrected = any(decision.has(Renumbering) for decision in standing(earlier.decisions))
    corrected |= bool(earlier.comparison and earlier.comparison.renumbered)
    if not names or not earlier.levels_certain or (later.levels_certain and not corrected):
        return None
    return Renumbering(tuple(vertebra_place(later, later.vertebrae[i]) for i in names), tuple(names.values()))


def _with_findings(later: Screening, comparison: Comparison) -> Screening:
    vertebrae, parts = list(later.vertebrae), list(later.series)
    for index, vertebra in enumerate(later.vertebrae):
        if sign := _sign(vertebra, comparison.of(index)):
            vertebrae[index] = _as_fracture(vertebra, sign)
            if parts:
                number, place = part_and_index(later, index)
                own = list(parts[number].vertebrae)
                own[place] = _as_fracture(own[place], sign)
                parts[number] = with_verdict(replace(parts[number], vertebrae=tuple(own)))
    return (
        later
        if vertebrae == list(later.vertebrae)
        else with_verdict(replace(later, series=tuple(parts), vertebrae=tuple(vertebrae)))
    )


def _sign(vertebra: Vertebra, change: Change | None) -> str | None:
    """A fracture that a reader has confirmed is still one, though this scan alone wouldn't show it."""
    if change is None or vertebra.reader:
        return None
    if change.is_loss:
        return NEW_LOSS
    known = change.status == "unchanged" and change.earlier_confirmed
    return KNOWN if known and vertebra.finding != "fracture" else None


def _as_fracture(vertebra: Vertebra, sign: str) -> Vertebra:
    others = (own for own in vertebra.signs if (own, sign) != (HEIGHT_LOSS, NEW_LOSS))
    return replace(vertebra, finding="fracture", signs=(*others, sign))
