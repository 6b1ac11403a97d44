"""Vertebral levels, numbered as in VerSe masks."""

import re

LEVELS = (
    *(f"C{i}" for i in range(1, 8)),
    *(f"T{i}" for i in range(1, 13)),
    *(f"L{i}" for i in range(1, 7)),
    "S1",
)
LABELS = {level: label for label, level in enumerate(LEVELS, start=1)} | {"T13": 28}
NAMES = {label: level for level, label in LABELS.items()}
HEAD_TO_FOOT = (*LEVELS[: LABELS["T12"]], "T13", *LEVELS[LABELS["T12"] :])
EXTRA_LEVELS = ("T13", "L6")
"""Most spines lack these."""
SCREENED_LEVELS = LEVELS[LEVELS.index("T1") : LEVELS.index("L5") + 1]

_REGIONS = {"th": "t", "d": "t", "hwk": "c", "bwk": "t", "lwk": "l", "swk": "s"}
"""Other ways to write a region: D is for dorsal, and the last four are German."""
_FILLER = re.compile(r"vertebra[el]?|body|bone|segment|seg|mask|label")


def rank(level: str) -> int:
    """A level's place in the usual spine. An extra vertebra shares its neighbour's."""
    return LABELS[{"T13": "T12", "L6": "L5", "S1": "L6"}.get(level, level)]


def is_screened(level: str | None) -> bool:
    """The neck and the sacrum only help to name the levels. A body without a name may be any."""
    return level is None or level[0] in "TL"


def level_named(text: str) -> str | None:
    """The level that people mean by "l 1", "Th12", "D7", "vertebrae_T12", "sacrum" or the like."""
    words = re.sub(r"[\W_]+", " ", _FILLER.sub("", text.lower())).strip()
    if words == "sacrum":
        return "S1"
    if not (match := re.fullmatch(r"([a-z]+) ?0?(\d+)", words)):
        return None
    level = _REGIONS.get(match[1], match[1]).upper() + match[2]
    return level if level in LABELS else None
