"""What has become of each vertebra since an earlier scan."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["new", "worse", "unchanged", "not_comparable"]
NEW_LOSS, KNOWN = "new loss of height", "confirmed in an earlier scan"
"""The signs that a comparison adds to a vertebra."""


@dataclass(frozen=True)
class Change:
    status: Status
    level: str | None
    """Its name in the later scan or, if only the earlier one shows it, there."""
    index: int | None
    """Its place in the later scan's vertebrae. None if only the earlier scan shows it."""
    earlier_index: int | None
    """Its place in the earlier scan's vertebrae. None if only the later scan shows it."""
    change_mm: float | None = None
    """Later less earlier, of the height that fell furthest for its threshold. A loss is negative."""
    height: str | None = None
    """Which height that is: "anterior", "middle" or "posterior"."""
    earlier_mm: float | None = None
    """What that height was."""
    threshold_mm: float | None = None
    """The least loss of that height that these two scans can tell from none, given the other two heights."""
    reason: str | None = None
    """Why it is not comparable."""
    earlier_level: str | None = None
    earlier_finding: str | None = None
    earlier_grade: int | None = None
    earlier_decision: str | None = None
    """What a reader last made of it, such as "confirmed by AB on 2025-03-11"."""
    earlier_confirmed: bool = False
    """Whether that decision called it a fracture."""
    since: str | None = None
    """The earlier scan's date."""
    earlier_case: str | None = None
    """The name of the earlier scan's folder, if it was found in a results folder."""

    @property
    def is_loss(self) -> bool:
        return self.status in ("new", "worse")

    @property
    def was_shown(self) -> bool:
        """Whether it was flagged in the earlier scan, or a reader spoke of it."""
        flagged = self.earlier_finding in ("fracture", "uncertain") or (self.earlier_grade or 0) >= 2
        return flagged or bool(self.earlier_decision)


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    """Head to foot. Empty if nothing was compared."""
    reason: str | None = None
    """Why nothing was compared."""
    since: str | None = None
    """The earlier scan's date. A vertebra which that scan doesn't show may have a `since` of its own."""
    earlier_case: str | None = None
    renumbered: bool = False
    """Whether the later scan's levels were taken from an earlier one."""

    def of(self, index: int) -> Change | None:
        """The change in one vertebra of the later scan."""
        return next((change for change in self.changes if change.index == index), None)
