"""What a scene stores of a CT or a segmentation."""

import tempfile
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from spinemetry.cases.images import IMAGES, ct_images_file, series_images
from spinemetry.cases.stored_case import with_pictures
from spinemetry.fractures.result import Screening
from spinemetry.options import ScreenOptions
from spinemetry.scene.state import State

Census = tuple[tuple[str, int], ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class CtState(State):
    options: ScreenOptions = field(default_factory=ScreenOptions)
    measured: Screening
    slabs: str = ""
    """The file that a stored case keeps its slabs in, in base64."""
    part: int = 0
    """Which of the study's series is in view."""
    has_ct: bool = True
    """False if the volume is a mask, or only the pictures that a stored case has kept."""
    own_part: int | None = None
    """Which series the volume is, while another is in view."""
    mask: tuple[float, ...] | None = None
    """Tells whether the segmentation that was graded has changed since."""
    with_grades: bool = True
    course_lps: tuple[tuple[float, ...], ...] = ()
    """The midplane's handles, once the reader has moved one."""
    segments: Census | None = None
    """The name and number of voxels of each segment that was made, by which changes to them are told."""

    @property
    def shows_ct(self) -> bool:
        """Whether the volume holds the voxels of the series in view."""
        return self.has_ct and self.own_part is None


def packed_slabs(screening: Screening) -> str:
    return b64encode(ct_images_file([series_images(part.spine) for part in screening.parts])).decode()


def with_slabs(screening: Screening, slabs: str) -> Screening:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / IMAGES).write_bytes(b64decode(slabs))
        return cast(Screening, with_pictures(screening, Path(folder)))
