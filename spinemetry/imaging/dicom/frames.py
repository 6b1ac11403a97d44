"""DICOM headers to frames: one picture each, with its place in the patient and its rescale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from spinemetry.errors import InputError
from spinemetry.imaging.dicom import info
from spinemetry.imaging.dicom.headers import (
    FIRST_PIXEL_TAG,
    Header,
    NotDicom,
    class_of,
    header_of,
    is_index,
    numbers_in,
    numbers_of,
    read_header,
    tags_of,
    text_of,
    without_warnings,
)
from spinemetry.imaging.dicom.skimming import Skimmed, skim
from spinemetry.imaging.files import File, is_named_like_dicom, open_file
from spinemetry.imaging.limits import check_voxels
from spinemetry.progress import Progress

_UNCOMPRESSED = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_ELEMENT_BYTES = 12
"""Before the pixels: their tag and length and, in an explicit syntax, four bytes for their type."""
_SHARED_KEYWORDS = f"""
    {info.KEYWORDS} SOPClassUID ImageType RescaleType BodyPartExamined ConvolutionKernel
    Rows Columns SamplesPerPixel BitsAllocated BitsStored PixelRepresentation NumberOfFrames
    PixelPaddingValue PixelPaddingRangeLimit
"""
_OWN_KEYWORDS = """
    ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness RescaleSlope RescaleIntercept
    InstanceNumber AcquisitionNumber AcquisitionTime ContentTime TemporalPositionIdentifier KVP
    NominalPercentageOfCardiacPhase SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
"""
_SHARED_TAGS = [Tag(keyword) for keyword in _SHARED_KEYWORDS.split()]
_NEEDED_TAGS = frozenset(tags_of(f"{_SHARED_KEYWORDS} {_OWN_KEYWORDS}"))
_OF_THE_SLICE = tags_of("ImagePositionPatient InstanceNumber AcquisitionTime ContentTime")


@dataclass(frozen=True, eq=False)
class Frame:
    file: File
    header: Header
    """The values that the files of a series have in common."""
    index: int = 0
    """Within a multi-frame file."""
    count: int = 1
    """More for a multi-frame file that says nothing of its single frames."""
    offset: int | None = None
    """Where its pixels start in the file, if they are plain 16-bit words."""
    syntax: uid.UID | None = None
    position: tuple[float, ...] | None = None
    orientation: tuple[float, ...] | None = None
    spacing: tuple[float, ...] | None = None
    thickness: float | None = None
    slope: float = 1.0
    intercept: float = 0.0
    image_type: str = ""
    """The parts of Image Type, or of an enhanced frame's own type, joined by backslashes."""
    rescale_type: str = ""
    kvp: float | None = None
    acquisition: tuple[float | None, ...] = ()
    """The numbers by which a scanner may tell the passes or phases of a series apart."""
    seconds: float | None = None
    """When it was acquired, counted from midnight."""
    instance: float = 0


def read_frames(files: Sequence[File], progress: Progress) -> tuple[list[Frame], list[File]]:
    """The frames of all DICOM images among the files, and the files whose headers are damaged."""
    frames: list[Frame] = []
    damaged = []
    headers: dict[tuple, Header] = {}
    known: dict[tuple, tuple[Frame, int]] = {}
    for done, file in enumerate(files):
        progress("Reading headers", done / len(files))
        try:
            with open_file(file) as stream, without_warnings():
                frames += _frames_in(file, stream, headers, known)
        except NotDicom:
            if is_named_like_dicom(file.name):
                damaged.append(file)
        except InputError:
            raise
        except Exception:  # pydicom raises many kinds of error on damaged bytes
            damaged.append(file)
    return frames, damaged


def _frames_in(
    file: File, stream: IO[bytes], headers: dict[tuple, Header], known: dict[tuple, tuple[Frame, int]]
) -> list[Frame]:
    """`known` has a parsed slice for each likeness, with the place of its pixels' element."""
    if (skimmed := skim(stream, _NEEDED_TAGS, _OF_THE_SLICE, FIRST_PIXEL_TAG)) is None:
        return _parsed_frames(file, stream, headers)
    stream.seek(skimmed.end)
    likeness = skimmed.likeness, stream.read(_ELEMENT_BYTES - 4)
    if likeness in known:
        return [_slice_like(*known[likeness], file, skimmed)]
    stream.seek(0)
    frames = _parsed_frames(file, stream, headers)
    # Skimming stands in for parsing only where the two agree, which they don't on an enhanced file.
    one_slice = len(frames) == 1 and stream.tell() == skimmed.end + _ELEMENT_BYTES
    if one_slice and vars(_slice_like(frames[0], skimmed.end, file, skimmed)) == vars(frames[0]):
        known[likeness] = frames[0], skimmed.end
    return frames


def _slice_like(other: Frame, its_end: int, file: File, skimmed: Skimmed) -> Frame:
    def numbers(keyword: str, count: int = 1) -> tuple[float, ...] | None:
        values = numbers_in(skimmed.own.get(keyword, b""))
        return values if len(values) == count else None

    def number(keyword: str) -> float | None:
        return (numbers(keyword) or (None,))[0]

    return replace(
        other,
        file=file,
        offset=other.offset and other.offset - its_end + skimmed.end,
        position=numbers("ImagePositionPatient", 3),
        seconds=_seconds(number("AcquisitionTime") or number("ContentTime")),
        instance=number("InstanceNumber") or 0,
    )


def _seconds(clock: float | None) -> float | None:
    """From a time written as HHMMSS."""
    return clock and 3600 * (clock // 10_000) + 60 * (clock // 100 % 100) + clock % 100


def _parsed_frames(file: File, stream: IO[bytes], headers: dict[tuple, Header]) -> list[Frame]:
    dataset = read_header(stream, only=_NEEDED_TAGS)
    start, element = stream.tell(), stream.read(_ELEMENT_BYTES)
    header = _shared_header(dataset, headers)
    if header["Rows"] is None:
        kind = class_of(dataset)
        if is_index(dataset) or (kind and "Image Storage" not in kind.name and header["SeriesInstanceUID"]):
            return []
        raise EOFError
    count, frame_bytes = int(header["NumberOfFrames"] or 1), 2 * header["Rows"] * header["Columns"]
    check_voxels(file, (count, header["Rows"], header["Columns"]))

    offset = None
    syntax = dataset.file_meta.get("TransferSyntaxUID")  # type: ignore[attr-defined]
    if not element and syntax != uid.DeflatedExplicitVRLittleEndian:
        raise EOFError
    implicit, little_endian = dataset.original_encoding
    if (syntax in _UNCOMPRESSED or (syntax is None and little_endian)) and header["BitsAllocated"] == 16:
        offset = start + (12 if element[4:6] in (b"OW", b"OB") and not implicit else 8)
        if element[:4] != b"\xe0\x7f\x10\0":
            raise EOFError

    shared = dataset.get("SharedFunctionalGroupsSequence") or ()
    own = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    if count > 1 and len(own) != count:
        return [Frame(file, header, count=count, image_type=text_of(header, "ImageType"))]
    return [
        _frame(file, header, i, offset and offset + i * frame_bytes, dataset, [*own[i : i + 1], *shared])
        for i in range(count)
    ]


def frame_from_query(match: Dataset) -> Frame:
    """An image that a PACS has described, and whose pixels can't be read."""
    return _frame(Path(), _shared_header(match, {}), 0, None, match, [])


def _shared_header(dataset: Dataset, headers: dict[tuple, Header]) -> Header:
    """Decoding values costs more than parsing them, so equal bytes are decoded once."""
    elements = (dataset.get_item(tag, keep_deferred=True) for tag in _SHARED_TAGS)
    key = tuple(None if e is None else e.value if isinstance(e, RawDataElement) else str(e) for e in elements)
    if key not in headers:
        headers[key] = header_of(dataset, _SHARED_KEYWORDS.split())
    return headers[key]


def _frame(
    file: File, header: Header, index: int, offset: int | None, dataset: Dataset, groups: list[Dataset]
) -> Frame:
    """Each value comes from the frame's own functional groups, else the shared ones, else the top level."""

    def items(macro: str) -> list[Dataset]:
        return [item for group in groups if macro for item in group.get(macro) or ()]

    def numbers(keyword: str, count: int, macro: str = "") -> tuple[float, ...] | None:
        found = (numbers_of(holder, keyword) for holder in (*items(macro), dataset))
        return next((values for values in found if len(values) == count), None)

    def number(keyword: str, macro: str = "") -> float | None:
        return (numbers(keyword, 1, macro) or (None,))[0]

    def text(keyword: str, macro: str) -> str:
        return next(filter(None, (text_of(item, keyword) for item in items(macro))), "")

    acquisition = [number("AcquisitionNumber"), number("TemporalPositionIdentifier")]
    acquisition.append(number("NominalPercentageOfCardiacPhase", "CardiacSynchronizationSequence"))
    clock = number("AcquisitionTime") or number("ContentTime")
    if groups:
        keywords = "FrameAcquisitionNumber", "TemporalPositionIndex"
        acquisition += [number(keyword, "FrameContentSequence") for keyword in keywords]
        own_clock = text("FrameAcquisitionDateTime", "FrameContentSequence")[8:14]
        clock = float(own_clock) if own_clock.isdecimal() else clock
    return Frame(
        file,
        header,
        index,
        offset=offset,
        syntax=getattr(dataset, "file_meta", {}).get("TransferSyntaxUID"),
        position=numbers("ImagePositionPatient", 3, "PlanePositionSequence"),
        orientation=numbers("ImageOrientationPatient", 6, "PlaneOrientationSequence"),
        spacing=numbers("PixelSpacing", 2, "PixelMeasuresSequence"),
        thickness=number("SliceThickness", "PixelMeasuresSequence"),
        slope=number("RescaleSlope", "PixelValueTransformationSequence") or 1.0,
        intercept=number("RescaleIntercept", "PixelValueTransformationSequence") or 0.0,
        image_type=text("FrameType", "CTImageFrameTypeSequence") or text_of(header, "ImageType"),
        rescale_type=text("RescaleType", "PixelValueTransformationSequence")
        or text_of(header, "RescaleType"),
        kvp=number("KVP", "CTXRayDetailsSequence"),
        acquisition=tuple(acquisition),
        seconds=_seconds(clock),
        instance=number("InstanceNumber") or 0,
    )
