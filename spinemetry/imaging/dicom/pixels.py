"""The pixels of DICOM frames, in HU."""

import os
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import get_decoder, iter_pixels

from spinemetry.imaging.dicom.frames import Frame
from spinemetry.imaging.dicom.headers import Header
from spinemetry.imaging.files import open_file
from spinemetry.imaging.hounsfield import store_hu

Window = tuple[slice, slice]
"""Some rows and columns of a frame."""
WHOLE: Window = (slice(0, None), slice(0, None))
_HIGH_THROUGHPUT = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
_JPEG2000_START = struct.Struct(">4s4x4L16xH3B")
"""Its first markers, the size and offset, the number of components, and the first one's depth and steps."""
READABLE_SYNTAXES = (
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian),
    *(uid.ExplicitVRBigEndian, uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless),
    *(uid.JPEG2000Lossless, *_HIGH_THROUGHPUT, uid.JPEG2000, uid.JPEGLSNearLossless),
    *(uid.JPEGExtended12Bit, uid.JPEGBaseline8Bit),
)
"""The lossless ones first."""


def read_pixels(
    frames: Sequence[Frame], outs: Sequence[np.ndarray], window: Window = WHOLE
) -> Iterator[bool]:
    """Fill an array for each of one file's frames, and yield True after each, or False at damage."""
    decode = _decoded if frames[0].offset is None else _plain
    try:
        for frame, stored, out in zip(frames, decode(frames), outs, strict=True):
            hu = out if window == WHOLE else np.empty(stored.shape, out.dtype)
            store_hu(hu, stored, frame.slope, frame.intercept, _padding(frame.header, stored.dtype))
            if hu is not out:
                out[:] = hu[window]
            yield True
    except MemoryError:
        raise
    except Exception:  # each decoder has errors of its own
        yield False


def unsupported_syntax(syntax: uid.UID | None) -> str | None:
    """Why pixels in a transfer syntax can't be decoded, if they can't."""
    if syntax and syntax not in READABLE_SYNTAXES:
        return f"its compression, {syntax.name}, is unsupported; export it uncompressed"
    return None


def _plain(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    header = frames[0].header
    stored = np.empty((header["Rows"], header["Columns"]), "<i2" if header["PixelRepresentation"] else "<u2")
    with open_file(frames[0].file) as stream:
        for frame in frames:
            stream.seek(frame.offset or 0)
            if stream.readinto(stored) < stored.nbytes:  # type: ignore[attr-defined]
                raise EOFError
            yield _without_unused_bits(stored, header)


def _decoded(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    with open_file(frames[0].file) as stream:
        dataset = pydicom.dcmread(stream, force=True)
    if frames[0].syntax == uid.JPEG2000Lossless and _is_one_plain_slice(dataset):
        # GDCM takes three quarters of Pillow's time, and lets other threads decode other slices meanwhile.
        return iter([_without_unused_bits(_decoded_by_gdcm(dataset)[0], dataset)])
    return stored_values(dataset, [frame.index for frame in frames])


def _is_one_plain_slice(dataset: pydicom.Dataset) -> bool:
    """Whether a JPEG 2000 stream holds just what the header says. Only pydicom copes if it doesn't."""
    if (dataset.get("NumberOfFrames") or 1) != 1 or not 8 < dataset.BitsStored <= dataset.BitsAllocated == 16:
        return False
    depths = (dataset.PixelRepresentation << 7 | bits - 1 for bits in (dataset.BitsStored, 16))
    stated = [(b"\xff\x4f\xff\x51", dataset.Columns, dataset.Rows, 0, 0, 1, depth, 1, 1) for depth in depths]
    return _JPEG2000_START.unpack_from(get_frame(dataset.PixelData, 0, number_of_frames=1)) in stated


def stored_values(dataset: pydicom.Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Some frames of a file in any of the readable syntaxes, with colour as RGB."""
    os.environ.setdefault("OPJ_NUM_THREADS", "ALL_CPUS")  # Pillow's JPEG 2000 lets no other thread run
    implicit, little_endian = dataset.original_encoding
    guess = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    syntax = dataset.file_meta.setdefault(
        "TransferSyntaxUID", guess if little_endian else uid.ExplicitVRBigEndian
    )
    if syntax.value in _HIGH_THROUGHPUT:  # Pillow's OpenJPEG decodes these too, though pydicom doesn't ask it
        syntax.value = uid.JPEG2000
    if syntax.value == uid.JPEGExtended12Bit or not get_decoder(syntax.value).is_available:
        decoded = map(_decoded_by_gdcm(dataset).__getitem__, indices)
    else:
        decoded = iter_pixels(dataset, indices=indices, view_only=True, correct_unused_bits=False)  # type: ignore[assignment]
    yield from (_without_unused_bits(pixels, dataset) for pixels in decoded)


def _decoded_by_gdcm(dataset: pydicom.Dataset) -> np.ndarray:
    """GDCM wants a file, and gets the pixels without the patient."""
    import SimpleITK as sitk

    bare = pydicom.Dataset()
    bare.file_meta = pydicom.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, "1.2"
    bare.SamplesPerPixel, bare.PlanarConfiguration = dataset.get("SamplesPerPixel") or 1, 0
    bare.PhotometricInterpretation = (
        dataset.PhotometricInterpretation if bare.SamplesPerPixel > 1 else "MONOCHROME2"
    )
    bare.NumberOfFrames = dataset.get("NumberOfFrames") or 1
    for keyword in (
        "Rows",
        "Columns",
        "BitsAllocated",
        "BitsStored",
        "HighBit",
        "PixelRepresentation",
        "PixelData",
    ):
        bare.add(dataset[keyword])
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(path := Path(folder, "pixels.dcm"), enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))


def _without_unused_bits(stored: np.ndarray, header: Header | pydicom.Dataset) -> np.ndarray:
    """The bits above BitsStored may hold anything. Shifting them out also extends the sign."""
    unused = 8 * stored.itemsize - (header.get("BitsStored") or 64)
    if unused <= 0 or stored.dtype.kind not in "iu":
        return stored
    limits = np.iinfo(stored.dtype)
    fits = limits.min >> unused <= stored.min() and stored.max() <= limits.max >> unused
    return stored if fits else (stored << unused) >> unused


def _padding(header: Header, dtype: np.dtype) -> tuple[int, int] | None:
    """The range of padding values. Writers often give them the wrong signedness."""
    ends = [
        header[key] for key in ("PixelPaddingValue", "PixelPaddingRangeLimit") if isinstance(header[key], int)
    ]
    if not ends:
        return None
    values = _without_unused_bits(np.array(ends).astype(dtype), header)
    return int(values.min()), int(values.max())
