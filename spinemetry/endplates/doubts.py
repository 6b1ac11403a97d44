"""Why a measured film needs a person's look."""

from collections.abc import Iterator
from itertools import product

from spinemetry.endplates.alignment import SAGITTAL_ANGLES
from spinemetry.endplates.levels import USUAL, WHOLE, depth
from spinemetry.endplates.ranges import range_between
from spinemetry.endplates.result import SIDES, Measurement, Sagittal

MOST_DOUBTFUL = 1 / 3
"""Where a greater share of a spine's lines is rejected, as under rods, the accepted ones are poor too."""


def doubts(result: Measurement) -> Iterator[str]:
    """A sentence for each cause. A film without any is `measured`."""
    if result.spine_doubt:
        yield result.spine_doubt
    if (missing := out_of_view(result)) and not _can_do_without(result, missing):
        loss = ", so a curve may be cut short" if result.view == "frontal" else ""
        yield f"Out of view or not made out: {missing}{loss}."
    yield from _of_profile(result, result.sagittal) if result.sagittal else _of_curves(result)


def _of_profile(result: Measurement, sagittal: Sagittal) -> Iterator[str]:
    values = [name for name in SAGITTAL_ANGLES if getattr(sagittal, name) is not None]
    if not values and not result.wedges:
        yield "The lines give no angle: that needs T4 and T12, S1, or two neighbouring endplates."
    elif doubtful := [name for name in values if name in sagittal.doubtful]:
        names = " and the ".join(name.removesuffix("_deg").replace("_", " ") for name in doubtful)
        yield f"A doubtful endplate enters the {names}."
    elif not values and not all(line.accepted for line in result.endplates):
        yield "An angle rests on a doubtful endplate."
    if values and not result.levels_certain:
        yield "The levels are uncertain, and the angles depend on them."


def _of_curves(result: Measurement) -> Iterator[str]:
    rejected = sum(not line.accepted for line in result.endplates)
    if not result.curves:
        yield "A Cobb angle needs endplates of two vertebrae."
    elif not result.curves[0].accepted:
        yield "The largest angle rests on a doubtful endplate."
    elif result.end_vertebrae:
        return
    elif rivals := _rivals(result):
        yield f"A doubtful endplate may give a larger angle: {', '.join(rivals)}."
    elif result.levels_in_view and rejected > MOST_DOUBTFUL * len(result.endplates):
        yield f"{rejected} of the {len(result.endplates)} endplates are doubtful."


def _rivals(result: Measurement) -> list[str]:
    """The rejected lines that could put the largest angle beyond its range."""
    _, most = range_between(*(result.endplates[place] for place in result.curves[0].endplates))
    uppers, lowers = ([line for line in result.endplates if line.side == side] for side in SIDES)
    rivals = {
        line
        for upper, lower in product(uppers, lowers)
        for line in (upper, lower)
        if not line.accepted and upper.vertebra < lower.vertebra and range_between(upper, lower)[1] > most
    }
    return [f"{line.name} {line.side}" for line in result.endplates if line in rivals]


def _can_do_without(result: Measurement, missing: str) -> bool:
    """T1 alone may be missing from a frontal film, if the largest curve starts below its neighbour."""
    return missing == "T1" and bool(result.curves) and result.curves[0].upper_level != "T2"


def out_of_view(result: Measurement) -> str:
    """The levels that the film lacks, as in "T1 and L3 to L5", or nothing."""
    if not result.levels_in_view:
        return ""
    top, bottom = map(depth, WHOLE[result.view])
    first, last = map(depth, result.levels_in_view)
    above = [level for place, level in enumerate(USUAL) if top <= place < first]
    below = [level for place, level in enumerate(USUAL) if last < place <= bottom]
    return " and ".join(" to ".join(dict.fromkeys([run[0], run[-1]])) for run in (above, below) if run)
