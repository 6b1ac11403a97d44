"""The one reader of DICOM headers, and of the values in them."""

import io
import logging
import math
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag, Tag

from spinemetry.errors import InputError
from spinemetry.imaging.dicom.skimming import USUAL_HEADER_BYTES, skim
from spinemetry.imaging.files import File, is_named_like_dicom, open_file

FIRST_PIXEL_TAG = 0x7FE00008
_AFTER_POSITION = 0x00200033
_IDENTIFYING = """
    SOPClassUID SOPInstanceUID Modality PatientName PatientID StudyInstanceUID SeriesInstanceUID
    ImagePositionPatient
"""

Header = dict[str, Any]
"""Values by keyword, with None for those that are absent or can't be read."""


class NotDicom(Exception):
    """A stray file."""


@dataclass(frozen=True)
class Identity:
    patient: str
    """The ID, or else the name: for telling patients apart, never for storing."""
    study_uid: str
    series_uid: str
    instance_uid: str
    modality: str
    is_image: bool


@contextmanager
def without_warnings() -> Iterator[None]:
    """pydicom warns of every value that breaks the standard, and quotes it, names included."""
    logger = logging.getLogger("pydicom")
    disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.disabled = disabled


def tags_of(keywords: str) -> dict[int, str]:
    return {int(Tag(keyword)): keyword for keyword in keywords.split()}


_IDENTIFYING_TAGS = frozenset(tags_of(_IDENTIFYING))
_OF_THE_INSTANCE = tags_of("SOPInstanceUID ImagePositionPatient")


def read_header(stream: IO[bytes], before: int = FIRST_PIXEL_TAG, only: Collection[int] = ()) -> Dataset:
    """The elements before a tag, leaving the stream at that tag. The preamble is optional."""
    start = stream.read(USUAL_HEADER_BYTES)
    if start[128:132] != b"DICM" and start[:2] not in (b"\2\0", b"\x08\0", b"\0\x08"):
        raise NotDicom

    whole = False

    def reached(tag: BaseTag, vr: str | None, length: int) -> bool:
        nonlocal whole
        whole = int.__ge__(tag, before)  # a tag's own comparison is several times slower
        return whole

    def parsed(source: IO[bytes]) -> Dataset:
        return read_partial(source, reached, force=True, specific_tags=list(only))  # type: ignore[arg-type]

    with suppress(Exception):  # Parsing is quicker in memory, if the header fits.
        dataset = parsed(head := io.BytesIO(start))
        if whole:
            stream.seek(head.tell())
            return dataset
    stream.seek(0)
    return parsed(stream)


def identity_of(file: File, known: dict[tuple, Identity] | None = None) -> Identity | None:
    """Whose a DICOM file is, or None for a stray file or an index. `known` spares parsing like files."""
    known = {} if known is None else known
    try:
        with open_file(file) as stream, without_warnings():
            skimmed = skim(stream, _IDENTIFYING_TAGS, _OF_THE_INSTANCE, _AFTER_POSITION)
            if skimmed and (like := known.get(skimmed.likeness)):
                instance = skimmed.own.get("SOPInstanceUID", b"").decode("latin-1").strip("\0 ")
                return replace(like, instance_uid=instance)
            dataset = read_header(stream, _AFTER_POSITION, _IDENTIFYING_TAGS)
            if is_index(dataset):
                return None
            if "SeriesInstanceUID" not in dataset and "ImagePositionPatient" not in dataset:
                raise EOFError
            header = header_of(dataset, _IDENTIFYING.split()[:-1])
            kind = class_of(dataset)
    except Exception as error:  # pydicom raises many kinds of error on damaged bytes
        if isinstance(error, NotDicom) and not is_named_like_dicom(file.name):
            return None
        raise InputError(f"{file}: {getattr(error, 'strerror', None) or 'damaged or cut short'}") from error
    keywords = "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "Modality"
    study, series, instance, modality = (text_of(header, keyword) for keyword in keywords)
    is_image = not kind or kind.is_private or "Image" in kind.name
    identity = Identity(patient_of(header), study, series, instance, modality, is_image)
    return known.setdefault(skimmed.likeness, identity) if skimmed else identity


def class_of(dataset: Dataset) -> uid.UID | None:
    return dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")


def is_index(dataset: Dataset) -> bool:
    """Whether it lists other files, as a DICOMDIR does under any name."""
    return class_of(dataset) == uid.MediaStorageDirectoryStorage


def header_of(dataset: Dataset, keywords: list[str]) -> Header:
    def value(keyword: str) -> Any:
        try:
            return dataset.get(keyword)
        except Exception:  # such as a number written with a comma, or in too few bytes
            return None

    return {keyword: value(keyword) for keyword in keywords}


def text_of(header: Header | Dataset, keyword: str) -> str:
    """A value as it was written, with backslashes between its parts. Empty if it is absent."""
    value = header.get(keyword)
    if isinstance(value, bytes):
        return ""
    parts: Any = value if hasattr(value, "append") else [] if value is None else [value]
    return "\\".join(map(str, parts)).strip()


def patient_of(header: Header) -> str:
    return text_of(header, "PatientID") or text_of(header, "PatientName")


def numbers_of(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """An element's finite numbers, or none. Those written as text skip pydicom's slow validation."""
    element = dataset.get_item(keyword, keep_deferred=True)
    if element is None or element.value is None:
        return ()
    if isinstance(element, RawDataElement) and dictionary_VR(element.tag) in ("DS", "IS", "TM"):
        return numbers_in(element.value)
    try:
        return _finite(np.atleast_1d(dataset[keyword].value))
    except (ValueError, TypeError):
        return ()


def numbers_in(text: bytes) -> tuple[float, ...]:
    return _finite(text.rstrip(b"\0").replace(b",", b".").split(b"\\"))


def _finite(parts: Iterable[Any]) -> tuple[float, ...]:
    try:
        values = tuple(map(float, parts))
    except (ValueError, TypeError):
        return ()
    return values if math.isfinite(sum(values)) else ()
