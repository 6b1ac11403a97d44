"""The vertebral bodies as a DICOM Segmentation on the slices that they were found in."""

import hashlib
from collections.abc import Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.valuerep import DS

from spinemetry.imaging.dicom.frames import Frame
from spinemetry.imaging.dicom.headers import Identity, identity_of, without_warnings
from spinemetry.imaging.files import File
from spinemetry.imaging.levels import HEAD_TO_FOOT, LABELS
from spinemetry.imaging.volume import Volume
from spinemetry.reports.dicom_filing import Filing
from spinemetry.version import VERSION

FIRST_SERIES = 9903


def bodies_as_dicom(labels: Volume, frames: Sequence[Frame], filing: Filing, number: int = 1) -> bytes | None:
    """`frames` are those behind the labels', and `number` counts the study's segmented series.

    None without a body, or if the slices lack the UIDs that a Segmentation refers to them by.
    """
    found = [np.bincount(pixels[pixels > 0], minlength=256) for pixels in labels.voxels]
    counts = np.array(found)[:, [LABELS[level] for level in HEAD_TO_FOOT]]
    places, kinds = np.flatnonzero(counts.any(axis=1)).tolist(), np.flatnonzero(counts.any(axis=0))
    levels = [HEAD_TO_FOOT[kind] for kind in kinds]
    # highdicom would search every whole slice for every body, so it gets one pixel for each.
    shown = counts[places][:, None, kinds] > 0
    stand_ins = shown * np.arange(1, len(levels) + 1, dtype=np.uint8)
    with without_warnings():
        known: dict[tuple, Identity] = {}
        identities = {file: identity_of(file, known) for file in {frames[place].file for place in places}}
        instances = {file: identity.instance_uid if identity else "" for file, identity in identities.items()}
        if not levels or not all(instances.values()):
            return None
        like = _slice_like(frames[places[0]], labels, filing)
        _, like.Rows, like.Columns = stand_ins.shape
        slices = [
            _changed(like, SOPInstanceUID=hd.UID(), ImagePositionPatient=_decimals(origin))
            for origin in labels.origins[places]
        ]
        segmentation = hd.seg.Segmentation(
            slices,
            stand_ins,
            hd.seg.SegmentationTypeValues.BINARY,
            [_segment(n, level) for n, level in enumerate(levels, start=1)],
            series_instance_uid=hd.UID(),
            series_number=FIRST_SERIES + number - 1,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer="Spinemetry",
            manufacturer_model_name="Spinemetry",
            software_versions=VERSION,
            device_serial_number="0",
            content_label="VERTEBRAL_BODIES",
            series_description="Spinemetry bodies (unverified research output)",
        )
        place_of = {each.SOPInstanceUID: place for each, place in zip(slices, places, strict=True)}
        _fill_pixels(segmentation, {key: labels.voxels[place] for key, place in place_of.items()}, levels)
        _refer_to_sources(segmentation, {key: frames[place] for key, place in place_of.items()}, instances)
        content = hashlib.sha256(counts.tobytes() + segmentation.PixelData).hexdigest()
        segmentation.SeriesInstanceUID = uid.generate_uid(
            entropy_srcs=[like.SeriesInstanceUID, "bodies", content]
        )
        return filing.encoded(segmentation)


def _slice_like(frame: Frame, labels: Volume, filing: Filing) -> Dataset:
    """A plain CT slice's header, which highdicom takes whatever the scanner really wrote."""
    steps = np.stack([labels.column_step, labels.row_step])
    sizes = np.linalg.norm(steps, axis=1)
    like = filing.evidence()[0]
    like.SOPClassUID, like.Modality = uid.CTImageStorage, "CT"
    like.SeriesInstanceUID = frame.header["SeriesInstanceUID"]
    like.FrameOfReferenceUID = labels.info.frame_of_reference_uid or uid.generate_uid(
        entropy_srcs=[like.SeriesInstanceUID]
    )
    like.ImageOrientationPatient = _decimals(steps / sizes[:, None])
    like.PixelSpacing = _decimals(sizes[::-1])
    [like.SliceThickness] = _decimals(np.array(frame.thickness or labels.slice_step_mm))
    return like


def _changed(dataset: Dataset, **values: object) -> Dataset:
    """A copy with other values. It shares the rest, since hundreds of deep copies take a second."""
    copy, changes = Dataset(), Dataset()
    changes.update(values)  # type: ignore[arg-type]
    copy.update(dataset)
    copy.update(changes)
    return copy


def _decimals(values: np.ndarray) -> list:
    return [DS(round(value, 8), auto_format=True) for value in values.ravel().tolist()]


def _segment(number: int, level: str) -> hd.seg.SegmentDescription:
    method = hd.AlgorithmIdentificationSequence("Spinemetry", codes.DCM.ArtificialIntelligence, VERSION)
    return hd.seg.SegmentDescription(
        number,
        f"{level} vertebral body",
        codes.SCT.AnatomicalStructure,
        getattr(codes.SCT, f"{level}Vertebra", codes.SCT.Vertebra),
        hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        method,
    )


def _fill_pixels(segmentation: Dataset, labels: dict[str, np.ndarray], levels: Sequence[str]) -> None:
    """`labels` are the true ones of each stand-in slice."""

    def bits(groups: Dataset) -> np.ndarray:
        [source] = groups.DerivationImageSequence[0].SourceImageSequence
        level = levels[groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1]
        return labels[source.ReferencedSOPInstanceUID] == LABELS[level]

    frames = segmentation.PerFrameFunctionalGroupsSequence
    # A frame may end within a byte, but eight frames never do.
    eights = ([bits(groups) for groups in frames[first : first + 8]] for first in range(0, len(frames), 8))
    segmentation.PixelData = b"".join(np.packbits(each, bitorder="little").tobytes() for each in eights)
    segmentation.Rows, segmentation.Columns = next(iter(labels.values())).shape


def _refer_to_sources(segmentation: Dataset, behind: dict[str, Frame], instances: dict[File, str]) -> None:
    """Turn each reference to a stand-in slice into one to the true image, or to its frame of one."""

    def mended(references: Sequence[Dataset], by_frame: bool) -> list[Dataset]:
        unique = {}
        for reference in references:
            frame = behind[reference.ReferencedSOPInstanceUID]
            kind, instance = frame.header["SOPClassUID"], instances[frame.file]
            unique[instance] = _changed(
                reference, ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=instance
            )
            if by_frame and (frame.header["NumberOfFrames"] or 1) > 1:
                unique[instance].ReferencedFrameNumber = frame.index + 1
        return list(unique.values())

    [series] = segmentation.ReferencedSeriesSequence
    series.ReferencedInstanceSequence = mended(series.ReferencedInstanceSequence, by_frame=False)
    segmentation.SourceImageSequence = mended(segmentation.SourceImageSequence, by_frame=False)
    for groups in segmentation.PerFrameFunctionalGroupsSequence:
        for derivation in groups.DerivationImageSequence:
            derivation.SourceImageSequence = mended(derivation.SourceImageSequence, by_frame=True)
