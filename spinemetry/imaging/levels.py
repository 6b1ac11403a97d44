"""Vertebral levels, numbered as in VerSe masks."""

LEVELS = (
    *(f"C{i}" for i in range(1, 8)),
    *(f"T{i}" for i in range(1, 13)),
    *(f"L{i}" for i in range(1, 7)),
    "S1",
)
LABELS = {level: label for label, level in enumerate(LEVELS, start=1)} | {"T13": 28}
NAMES = {label: level for level, label in LABELS.items()}


def rank(level: str) -> int:
    """A level's place in the usual spine. An extra vertebra shares its neighbour's."""
    return LABELS[{"T13": "T12", "L6": "L5", "S1": "L6"}.get(level, level)]
