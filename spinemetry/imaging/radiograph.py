"""A 2D film as a viewer shows it, read from DICOM, a picture file or a SimpleITK image."""

import os
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from spinemetry.errors import InputError
from spinemetry.imaging.volume import ScanInfo

if TYPE_CHECKING:
    import SimpleITK as sitk

MAX_PIXELS = 150_000_000
MAX_ASPECT = 5.0
"""No detector's pixels are longer than this for their width."""
WORKING_PIXELS = 2_000_000
PICTURE_FORMATS = ["PNG", "JPEG", "TIFF", "BMP", "JPEG2000", "WEBP"]
ITK_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, eq=False)
class Radiograph:
    pixels: np.ndarray
    """(rows, columns), in any units. Points on it are (x, y) from the centre of the top-left pixel."""
    aspect: float = 1.0
    """A pixel's height over its width."""
    patient_side_on_right: str | None = None
    """Which side of the patient, "left" or "right", the header puts on the image's right."""
    lateral: bool = False
    """Whether the header calls it a view from the side."""
    info: ScanInfo = field(default_factory=ScanInfo)

    @property
    def size(self) -> np.ndarray:
        """Columns and rows."""
        return np.array(self.pixels.shape[::-1])

    @cached_property
    def _reduced(self) -> tuple[Image.Image, int]:
        """A smaller copy, and by what factor. It is made strip by strip, to spare memory."""
        factor = max(1, int(np.sqrt(self.pixels.size / WORKING_PIXELS)))
        strips = []
        for top in range(0, len(self.pixels), 64 * factor):
            strip = self.pixels[top : top + 64 * factor].astype(np.float32, order="C")
            if self.pixels.dtype.kind == "f":
                strip = np.nan_to_num(strip, posinf=0, neginf=0)
            strips.append(np.asarray(Image.fromarray(strip).reduce(factor)))
        return Image.fromarray(np.concatenate(strips)), factor

    def resampled(self, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """The part between two corners (2, 2) on the pixels' outer edges, stretched to run from 0 to 1."""
        picture, factor = self._reduced
        left, top, right, bottom = box.ravel() / factor
        pixels = np.asarray(picture.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom)))
        low, high = np.percentile(pixels[::2, ::2], [0.5, 99.5])
        if high <= low:
            return np.zeros_like(pixels)
        return np.clip((pixels - low) / (high - low), 0, 1, dtype=np.float32)


Source: TypeAlias = "str | os.PathLike[str] | sitk.Image | Image.Image | np.ndarray | Radiograph"


def read_radiograph(source: Source) -> Radiograph:
    """Read a file, or take over an image that is already in memory."""
    if isinstance(source, Radiograph):
        return source
    if isinstance(source, np.ndarray):
        return Radiograph(_grey(source, "The image"))
    if isinstance(source, Image.Image):
        return _from_picture(source, "The image")
    if not isinstance(source, str | os.PathLike):
        return _from_itk(source, "The image")
    path = Path(source)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _read(path)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: more than the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Decoders raise all kinds of errors for a damaged file.
        cause = getattr(error, "strerror", None) or "damaged, or not an image that can be decoded"
        raise InputError(f"{path}: {cause}") from error


def _read(path: Path) -> Radiograph:
    with path.open("rb") as file:
        start = file.read(132)
    if not start:
        raise InputError(f"{path}: the file is empty")
    if start[128:] == b"DICM":
        return _read_dicom(path)
    if path.name.lower().endswith(ITK_SUFFIXES):
        reader = _itk_header(path)
        _check_size(reader.GetSize(), path)
        return _from_itk(reader.Execute(), path)
    try:
        with Image.open(path, formats=PICTURE_FORMATS) as picture:
            return _from_picture(picture, path)
    except UnidentifiedImageError:
        return _read_dicom(path)


def _check_size(size: tuple[int, ...], name: object) -> None:
    if sum(length > 1 for length in size) > 2:
        raise InputError(f"{name}: a stack of {' x '.join(map(str, size))} pixels, but one 2D film is needed")
    if np.prod(size, dtype=float) > MAX_PIXELS:
        raise InputError(f"{name}: {size[0]} x {size[1]} is more than the limit of {MAX_PIXELS:,} pixels")


def _grey(pixels: np.ndarray, name: object) -> np.ndarray:
    if pixels.ndim > 2 and pixels.shape[-1] in (3, 4):
        pixels = pixels[..., :3] @ LUMA
    _check_size(pixels.shape[::-1], name)
    pixels = pixels.squeeze()
    if pixels.ndim != 2 or not pixels.size:
        raise InputError(f"{name}: not a 2D image")
    return pixels


def _aspect(width: float, height: float, name: object) -> float:
    if not (width > 0 and 1 / MAX_ASPECT <= height / width <= MAX_ASPECT):
        raise InputError(f"{name}: the header's pixel size of {width:g} by {height:g} can't be right")
    return height / width


def _from_picture(picture: Image.Image, name: object) -> Radiograph:
    _check_size(picture.size, name)
    across, down = (float(dots) for dots in picture.info.get("dpi", (1, 1)))
    aspect = _aspect(down, across, name) if across > 0 and down > 0 else 1.0
    if picture.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8):
        aspect = 1 / aspect
    picture = ImageOps.exif_transpose(picture)
    if not picture.mode.startswith(("I", "F")):
        picture = picture.convert("L")
    return Radiograph(_grey(np.asarray(picture), name), aspect)


def _from_itk(image: "sitk.Image", name: object) -> Radiograph:
    import SimpleITK as sitk

    _check_size(image.GetSize(), name)
    pixels = _grey(sitk.GetArrayFromImage(image), name)
    width, height = (step for step, n in zip(image.GetSpacing(), image.GetSize(), strict=True) if n > 1)
    return Radiograph(pixels, _aspect(width, height, name))


def _itk_header(path: Path) -> "sitk.ImageFileReader":
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _read_dicom(path: Path) -> Radiograph:
    import pydicom

    header = pydicom.dcmread(path, force=True, defer_size=4096)
    if "Rows" not in header or "PixelData" not in header:
        raise InputError(f"{path}: not a DICOM, PNG, JPEG or TIFF image, or a damaged one")
    _check_size((header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1)), path)
    sizes = (header.get(tag) for tag in ("PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio"))
    height, width = next((size for size in sizes if size and all(size)), (1, 1))
    towards_right = str(next(iter(header.get("PatientOrientation") or ""), ""))[:1]
    tags = ("Modality", "PatientID", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID")
    modality, patient, accession, study, series = (str(header.get(tag) or "") or None for tag in tags)
    return Radiograph(
        _grey(_dicom_pixels(header, path), path),
        _aspect(float(width), float(height), path),
        {"L": "left", "R": "right"}.get(towards_right),
        header.get("ViewPosition") in ("LL", "RL", "LAT", "LATERAL") or towards_right in ("A", "P"),
        ScanInfo(
            modality=modality,
            patient_id=patient,
            accession_number=accession,
            study_uid=study,
            series_uid=series,
        ),
    )


def _dicom_pixels(header: Any, path: Path) -> np.ndarray:
    """With bone bright. pydicom is quicker to start, but only SimpleITK decodes every compression."""
    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax is None or syntax.is_compressed or header.PhotometricInterpretation == "PALETTE COLOR":
        import SimpleITK as sitk

        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
    inverted = (header.PhotometricInterpretation == "MONOCHROME1") != (
        float(header.get("RescaleSlope") or 1) < 0
    )
    return np.invert(header.pixel_array) if inverted else header.pixel_array


def lps_to_pixels(source: Source, points: np.ndarray) -> np.ndarray:
    """Where points (n, 3) that were placed on this image in Slicer lie in its `Radiograph`."""
    if isinstance(source, Radiograph | np.ndarray | Image.Image):
        return points[:, :2]
    try:
        image = _itk_header(Path(source)) if isinstance(source, str | os.PathLike) else source
    except RuntimeError as error:
        raise InputError(f"{source}: its place in Slicer is unknown, so give the points in pixels") from error
    n, size = image.GetDimension(), np.array(image.GetSize())
    steps = np.reshape(image.GetDirection(), (n, n)) * image.GetSpacing()
    pixels = np.linalg.solve(steps, (points[:, :n] - image.GetOrigin()).T).T[:, size > 1]
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".jpg", ".jpeg", ".png"):
        with Image.open(source) as picture:  # Slicer ignores an EXIF rotation.
            turn = picture.getexif().get(ExifTags.Base.Orientation, 1)
        pixels = np.where([turn in (2, 3, 7, 8), turn in (3, 4, 6, 7)], size[:2] - 1 - pixels, pixels)
        return pixels[:, ::-1] if turn in (5, 6, 7, 8) else pixels
    return pixels
