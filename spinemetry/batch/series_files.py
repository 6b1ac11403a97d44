"""The files that need a series' voxels, which are freed as soon as it is screened."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from spinemetry.cases.images import IMAGES, SeriesImages, ct_images_file, series_images
from spinemetry.fractures.result import Screening
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.spine import CUT_OFF
from spinemetry.studies import part_and_index

if TYPE_CHECKING:
    from spinemetry.imaging.dicom.frames import Frame
    from spinemetry.localisation.body_masks import BodyMasks
    from spinemetry.reports.dicom_filing import Filing


@dataclass
class SeriesFiles:
    dicom: bool
    masks: bool
    may_be_cleared: bool
    """Whether a cleared series would clear the case. Only then can it do without thin slices."""
    has_slices: bool = True
    filing: "Filing | None" = None
    images: list[SeriesImages | None] = field(default_factory=list)
    bodies: "list[tuple[BodyMasks | None, Sequence[Frame]]]" = field(default_factory=list)

    def add(
        self, volume: Volume | None, frames: "Sequence[Frame]", part: Screening, mask: Volume | None
    ) -> None:
        """Called for each part of a screening in turn."""
        cleared = self.may_be_cleared and part.verdict == "no_fracture_found"
        self.has_slices &= not cleared
        self.images.append(series_images(part.spine, None if cleared else volume))
        if self.dicom and volume and frames:
            from spinemetry.reports.dicom_filing import filing_of_series

            filing = filing_of_series(volume, frames, part.vertebrae)
            self.filing = self.filing.joined(filing) if self.filing and filing else self.filing or filing
        if self.masks:
            from spinemetry.localisation.body_masks import body_masks

            outlines, levels = [v.outline_lps for v in part.vertebrae], [v.level for v in part.vertebrae]
            self.bodies.append((body_masks(volume, outlines, levels, mask) if outlines else None, frames))

    def with_volumes(self, screening: Screening) -> Screening:
        """Each vertebra with the volume of its body, where masks were asked for."""
        if not self.bodies:
            return screening
        volumes = [bodies.volumes_ml if bodies else () for bodies, _ in self.bodies]

        def measured(result: Screening, own: Sequence[float | None]) -> Screening:
            pairs = zip(result.vertebrae, own, strict=True)
            return replace(
                result,
                vertebrae=tuple(
                    replace(vertebra, volume_ml=None if vertebra.reason == CUT_OFF else ml)
                    for vertebra, ml in pairs
                ),
            )

        places = (part_and_index(screening, index) for index in range(len(screening.vertebrae)))
        whole = measured(screening, [volumes[part][index] for part, index in places])
        return replace(whole, series=tuple(map(measured, screening.series, volumes)))

    def files(self, screening: Screening) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {IMAGES: ct_images_file(self.images)}
        if self.filing:
            from spinemetry.reports.dicom_out import dicom_files

            files |= dicom_files(screening, self.filing)
        return files | dict(self._mask_files(screening))

    def _mask_files(self, screening: Screening) -> Iterator[tuple[str, bytes]]:
        """One for each series, with the names that its levels have in the whole study."""
        for number, (part, (bodies, frames)) in enumerate(
            zip(screening.parts, self.bodies, strict=False), start=1
        ):
            if bodies is None:
                continue
            from spinemetry.imaging.mask_files import mask_as_nifti

            name = "bodies" if number == 1 else f"bodies-{number}"
            labels = bodies.renamed([vertebra.level for vertebra in part.vertebrae]).labels
            yield f"{name}.nii.gz", mask_as_nifti(labels)
            if self.filing:
                from spinemetry.reports.dicom_segmentation import bodies_as_dicom

                if segmentation := bodies_as_dicom(labels, frames, self.filing, number):
                    yield f"{name}.dcm", segmentation
