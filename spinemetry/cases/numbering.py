"""Counting levels along the spine from those that a reader has named."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from spinemetry.imaging.levels import EXTRA_LEVELS, HEAD_TO_FOOT, rank


def counted(levels: Sequence[str | None], named: Mapping[int, str]) -> list[str]:
    """New names for vertebrae listed from head to foot, given some of them by index.

    The rest follow from the named one above, or else the first, as in the commonest spine. Where the old
    names skipped a level, as a mask's may, so do the new.
    """
    steps = [0, *accumulate(_step(upper, lower) for upper, lower in pairwise(levels))]
    names = []
    for index in range(len(levels)):
        start = max((i for i in named if i <= index), default=min(named))
        spine = [level for level in HEAD_TO_FOOT if level not in EXTRA_LEVELS or level == named[start]]
        position = spine.index(named[start]) + steps[index] - steps[start]
        names.append(spine[min(max(position, 0), len(spine) - 1)])
    return names


def with_one_more(levels: Sequence[str | None], index: int) -> list[str | None]:
    """The names once a vertebra is added at this index. Only if no name is free do those below it shift."""
    new: list[str | None] = [*levels[:index], None, *levels[index:]]
    if 0 < index < len(levels) and _step(levels[index - 1], levels[index]) > 1:
        kept = range(len(new))
    else:
        kept = range(index or len(new))
    named = {i: level for i in kept if (level := new[i])}
    return [*counted(new, named)] if named else new


def level_below(level: str, steps: int) -> str:
    return counted([None] * (abs(steps) + 1), {max(-steps, 0): level})[max(steps, 0)]


def first_misorder(names: Sequence[str]) -> tuple[str, str] | None:
    """Two neighbours' names that can't follow each other from head to foot."""
    for upper, lower in pairwise(names):
        if HEAD_TO_FOOT.index(upper) >= HEAD_TO_FOOT.index(lower) and not upper == lower == "S1":
            return upper, lower
    return None


def _step(upper: str | None, lower: str | None) -> int:
    """T11 above L1 is a spine with eleven ribs, and L4 above S1 one with four lumbar vertebrae."""
    if upper is None or lower is None or (upper, lower) in (("T11", "L1"), ("L4", "S1")):
        return 1
    return max(rank(lower) - rank(upper), 1)
