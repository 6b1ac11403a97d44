"""What measuring a radiograph gives. The fields are named as in `result.json`."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from spinemetry.imaging.radiograph import Radiograph
from spinemetry.imaging.volume import ScanInfo

Verdict = Literal["measured", "review", "not_assessed"]
Method = Literal["learned", "thesis"]
Side = Literal["upper", "lower"]
SIDES: tuple[Side, Side] = ("upper", "lower")


@dataclass(frozen=True, eq=False)
class Endplate:
    vertebra: int
    """Counted from 0 at the highest vertebra measured."""
    side: Side
    ends_px: np.ndarray
    """(2, 2): x and y of the end on the image's left, then right, from the centre of the top-left pixel."""
    tilt_deg: float
    """Positive when the end on the image's right is lower."""
    accepted: bool
    reason: str | None = None
    """Why the line was rejected."""
    quality: float | None = None
    """The classifier's score, which accepts from 0 up. None for a line that a person placed."""


@dataclass(frozen=True)
class Curve:
    cobb_deg: float
    upper_vertebra: int
    lower_vertebra: int
    apex_vertebra: int | None
    """None when no vertebra between the two ends was measured."""
    convex_side: str
    """The patient's "left" or "right" if the header tells them apart, else "image left" or "image right"."""
    accepted: bool
    """Whether both endplates were accepted."""
    endplates: tuple[int, int]
    """The two lines, as positions in `Measurement.endplates`."""


@dataclass(frozen=True)
class Wedge:
    kind: Literal["vertebral", "intervertebral"]
    vertebra: int
    """The body, or the one above the disc."""
    wedge_deg: float
    """Positive when it opens towards the image's right."""
    accepted: bool


@dataclass(frozen=True, eq=False)
class Measurement:
    verdict: Verdict
    reason: str | None
    endplates: tuple[Endplate, ...] = ()
    """Head to foot, or in the order of the given points."""
    curves: tuple[Curve, ...] = ()
    """Largest first."""
    wedges: tuple[Wedge, ...] = ()
    """Head to foot."""
    method: Method = "learned"
    spine_doubt: str | None = None
    """What was doubtful about the spine as a whole."""
    scan: ScanInfo = field(default_factory=ScanInfo)
    models: tuple[str, ...] = ()
    """The version of each model used."""
    film: Radiograph | None = None
    """For pictures and editing; not part of `result.json`."""
