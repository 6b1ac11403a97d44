"""What one case adds to its folder's lists and tables."""

from dataclasses import dataclass, field

from spinemetry.cases.priors import Visit
from spinemetry.reports.worklist import (
    Row,
)


@dataclass(frozen=True)
class Entry:
    row: Row
    tables: dict[str, str] = field(default_factory=dict)
    """Its lines in each table."""
    stale: bool = False
    """Whether its report shows something other than its result."""
    visit: Visit | None = None
    line: str = ""
    """The row as it stands in `worklist.csv`."""
    stamps: dict[str, str] = field(default_factory=dict)
    """Of the case itself, and then of the earlier studies that it is compared with."""
