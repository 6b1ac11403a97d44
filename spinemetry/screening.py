"""Screen one study or segmentation: locate the bodies, name them, check them, grade them."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from spinemetry.ct_model import CtModel, Method, load_model
from spinemetry.ct_stages import screening_of, spine_in
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.imaging.files import File, on_disk
from spinemetry.imaging.markups import markup_points
from spinemetry.imaging.masks import is_label_map, read_mask
from spinemetry.imaging.reading import Source, Study, open_study, read_volume
from spinemetry.imaging.volume import NotAVolume, ScanInfo, Volume
from spinemetry.localisation.checks import with_flaws
from spinemetry.localisation.naming import renamed
from spinemetry.localisation.slab import HALF_THICKNESS_MM
from spinemetry.progress import Progress, silent
from spinemetry.studies import merged, part_and_index

if TYPE_CHECKING:
    from spinemetry.imaging.dicom.frames import Frame
    from spinemetry.imaging.dicom.stacks import Stack
    from spinemetry.imaging.dicom.study import DicomStudy
    from spinemetry.imaging.dicom.volume import DicomVolume

Anchor: TypeAlias = tuple[int, str]
OnSeries: TypeAlias = "Callable[[Volume | None, tuple[Frame, ...], Screening, Volume | None], None]"
"""Given a series' volume, the DICOM frames behind it, its result and the mask that was graded."""
_CORNERS_AND_MASK = "corners can't be used with a segmentation, which already says where the vertebrae are"


def screen(
    path_or_image: "Source | None" = None,
    segmentation: "Source | None" = None,
    *,
    method: Method = "network",
    model: Path | str | CtModel | None = None,
    slab_mm: float = HALF_THICKNESS_MM,
    anchor: Anchor | None = None,
    corners: Path | str | None = None,
    unseen: Sequence[str] = (),
    on_series: "OnSeries | None" = None,
    whole_volumes: bool = False,
    progress: Progress = silent,
) -> Screening:
    """Screen a CT for vertebral fractures, or grade a segmentation with or without its CT.

    `anchor` names one vertebra, by its index in an earlier result; the rest follow. `corners` is a markups
    file of lower back corners, from which the paper's forests then start. `unseen` says why parts of the
    study aren't in the input, so that it isn't cleared. `on_series` is called for each of the result's parts.
    Of a very large series it gets only what lies near the spine, unless `whole_volumes` is set.
    """
    if path_or_image is None and segmentation is None:
        raise TypeError("screen() needs a CT, a segmentation or both")
    if corners and segmentation is not None:
        raise InputError(f"{corners}: {_CORNERS_AND_MASK}")
    if not isinstance(model, CtModel):
        model = load_model("forest" if corners else method, model)
    mask = None if segmentation is None else read_mask(segmentation)  # type: ignore[arg-type]
    screener = _Screener(model, slab_mm, corners, mask, on_series, whole_volumes, progress)
    try:
        with nullcontext() if path_or_image is None else open_study(path_or_image, progress) as study:
            if study and study.dicom:
                return screener.series_of(study.dicom, anchor, unseen)
            return merged([screener.image(study, anchor)], unseen)
    except NotAVolume as error:
        return merged(
            [Screening("not_assessed", error.reason, scan=error.info, models=model.versions)], unseen
        )


@dataclass(frozen=True)
class _Screener:
    """The options of one call, applied to whatever its input turns out to hold."""

    model: CtModel
    slab_mm: float
    corners: Path | str | None
    mask: Volume | None
    on_series: "OnSeries | None"
    whole_volumes: bool
    progress: Progress

    def volume(self, volume: Volume | None, anchor: Anchor | None) -> Screening:
        spine = spine_in(volume, self.mask, self.model, self.slab_mm, self.corners, self.progress)
        if isinstance(spine, str):
            scan = volume.info if volume else ScanInfo()
            return Screening("not_assessed", spine, scan=scan, models=self.model.versions)
        if anchor:
            spine = renamed(spine, *anchor)
        return screening_of(with_flaws(spine, volume, complete=self.mask is None), volume, self.model)

    def image(self, study: Study | None, anchor: Anchor | None) -> Screening:
        """An image that turns out to be a label map is graded as the segmentation."""
        volume, labels = None, False
        if study:
            labels = isinstance(study.image, File) and study.image.name.lower().endswith(".seg.nrrd")
            volume = None if labels and not self.mask else read_volume(study, self.progress)
        if study and not self.mask and (volume is None or _holds_labels(volume)):
            if self.corners:
                raise InputError(f"{self.corners}: {_CORNERS_AND_MASK}")
            return replace(self, mask=_mask_in(study)).image(None, anchor)
        screening = self.volume(volume, anchor)
        if self.on_series:
            self.on_series(volume, (), screening, self.mask)
        return screening

    def series_of(self, study: "DicomStudy", anchor: Anchor | None, unseen: Sequence[str]) -> Screening:
        from spinemetry.imaging.dicom.choice import needed_stacks
        from spinemetry.imaging.dicom.volume import read_stack
        from spinemetry.studies.large_series import read_near_spine
        from spinemetry.studies.series import screen_series, stack_holding

        if self.mask or self.corners:
            points = _points_of(self.mask) if self.mask else markup_points(Path(self.corners or ""))
            study = replace(study, stacks=(stack_holding(study, points),))
        anchored = 0
        if anchor and len(needed_stacks(study.stacks)) > 1:  # its index counts through all the series
            anchored, index = part_and_index(
                replace(self, on_series=None).series_of(study, None, ()), anchor[0]
            )
            anchor = index, anchor[1]

        def read(stack: "Stack") -> "DicomVolume":
            if self.whole_volumes or self.mask or self.model.forests:
                return read_stack(study, stack, self.progress)
            return read_near_spine(study, stack, self.model.networks.tracker, self.progress)

        def screen_one(scan: "DicomVolume", number: int) -> Screening:
            screening = self.volume(scan.volume, anchor if number == anchored else None)
            return replace(screening, levels_certain=False) if anchor and number != anchored else screening

        def keep(scan: "DicomVolume", screening: Screening) -> None:
            if self.on_series:
                self.on_series(scan.volume, scan.frames, screening, self.mask)

        parts, not_read = screen_series(study, read, screen_one, keep)
        return merged(parts, (*unseen, *not_read))


def _holds_labels(volume: Volume) -> bool:
    """Nearly every CT is ruled out at once, by the air or fat in its middle frame."""
    return volume.voxels[len(volume.voxels) // 2].min() >= 0 and is_label_map(volume)


def _mask_in(study: Study) -> Volume:
    if not isinstance(study.image, File):
        return read_mask(study.image)  # type: ignore[arg-type]
    with on_disk(study.image, study.source) as path:
        return read_mask(path)


def _points_of(mask: Volume) -> np.ndarray:
    coarse = mask.thinned(most_mm=6)
    return coarse.positions(np.argwhere(coarse.voxels))
