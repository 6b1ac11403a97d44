"""Finding a stored case's scan or film again. It is used only if its pixels are those that were measured."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from spinemetry.cases.ct_outlines import with_vertebrae
from spinemetry.cases.film_picture import film_picture
from spinemetry.cases.images import read_film_picture
from spinemetry.cases.storage import RESULT
from spinemetry.cases.stored_case import StoredCase
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.imaging.radiograph import Radiograph, read_radiograph
from spinemetry.imaging.reading import read_volume, study_in
from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.localisation.centreline import Centreline, midplane_along
from spinemetry.localisation.slab import cut_slab
from spinemetry.localisation.spine import Spine
from spinemetry.progress import Progress

SAME_SCAN = 0.9
"""The least correlation, within the bodies, of two slabs of one scan. Their thickness may differ."""
SAME_PICTURE = 4
"""Of 255. A stored picture differs from its film by less on average, through its compression."""


def stored_scan(
    case: StoredCase, part: Screening, series_files: Sequence[Path], progress: Progress
) -> Volume | None:
    """One of a case's series: from its input, or else from other files that have that series' UID."""
    uid = part.scan.series_uid
    with suppress(InputError, OSError):
        volume = read_volume(case.source, progress, uid)
        if _shows(volume, part.spine) if part.spine else _predates_result(case):
            return volume
    with suppress(InputError, OSError):
        volume = read_volume(study_in(series_files, case.source), progress, uid)
        if not part.spine or _shows(volume, part.spine):
            return volume
    return None


def stored_film(case: StoredCase, series_files: Sequence[Path]) -> Radiograph | None:
    """The same for a film. Without a stored picture, the films of one series can't be told apart."""
    stored = read_film_picture(case.folder)
    for path in (Path(case.source), *series_files):
        with suppress(InputError, OSError):
            if stored is None:
                return read_radiograph(case.source) if _predates_result(case) else None
            film = read_radiograph(path)
            if (now := film_picture(replace(case.measured, film=film))) and _alike(now.pixels, stored.pixels):
                return film
    return None


def on_new_slab(part: Screening, volume: Volume | None) -> Screening:
    """For a case that kept no slab: one through its outlines, which is blank without the scan."""
    outlines = np.array([vertebra.outline_lps for vertebra in part.vertebrae])
    if volume is None:
        low, high = outlines.min(axis=(0, 1)), outlines.max(axis=(0, 1))
        origins = np.array([low, [*low[:2], high[2]]])
        volume = Volume(np.full((2, 2, 2), AIR_HU, np.int16), origins, *np.eye(3)[[1, 0]])
    slab = cut_slab(volume, midplane_along(Centreline.through(outlines), volume))
    return with_vertebrae(replace(part, spine=Spine(slab, ())), part.vertebrae)


def _shows(volume: Volume, spine: Spine) -> bool:
    """Each body must look as it did, since one that has collapsed since changes little of the whole."""
    now = cut_slab(volume, spine.slab.midplane).pixels
    for body in spine.bodies:
        corners = np.maximum([body.outline.min(axis=0) - 3, body.outline.max(axis=0) + 3], 0)
        (left, top), (right, bottom) = corners.astype(int)
        new, old = (pixels[top:bottom, left:right].ravel() for pixels in (now, spine.slab.pixels))
        if old.size and np.ptp(old) and not (np.ptp(new) and np.corrcoef(new, old)[0, 1] > SAME_SCAN):
            return False
    return True


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.abs(first.astype(int) - second).mean() < SAME_PICTURE


def _predates_result(case: StoredCase) -> bool:
    """For a case that kept no picture to compare its input with: whether that is older than the result."""
    source = Path(case.source)
    files = [source, *source.rglob("*")] if source.is_dir() else [source]
    return max(file.stat().st_mtime for file in files) <= (case.folder / RESULT).stat().st_mtime
