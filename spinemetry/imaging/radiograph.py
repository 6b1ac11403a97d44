"""A 2D film, upright and with bone bright, read from DICOM, a picture file or an ITK image."""

import os
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from spinemetry.cores import in_threads
from spinemetry.errors import InputError
from spinemetry.imaging.files import check_present, is_volume_file, unsupported_format
from spinemetry.imaging.turns import Turn, directions_of
from spinemetry.imaging.volume import ScanInfo

if TYPE_CHECKING:
    import SimpleITK as sitk

MAX_PIXELS = 150_000_000
MAX_ASPECT = 5.0
"""No detector's pixels are longer than this for their width."""
WORKING_PIXELS = 2_000_000
_STRIP_ROWS = 32
PICTURE_FORMATS = ["PNG", "JPEG", "TIFF", "BMP", "JPEG2000", "WEBP"]
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, eq=False)
class Radiograph:
    pixels: np.ndarray
    """(rows, columns), in any units. Points on it are (x, y) from the centre of the top-left pixel."""
    aspect: float = 1.0
    """A pixel's height over its width."""
    patient_side_on_right: str | None = None
    """Which side of the patient, "left" or "right", the header puts on the image's right."""
    info: ScanInfo = field(default_factory=ScanInfo)
    view: Literal["frontal", "lateral"] | None = None
    """This and the fields below are None where the header doesn't say."""
    front_on_right: bool | None = None
    position: Literal["standing", "sitting", "supine", "bending", "in brace"] | None = None
    burned_in: bool | None = None
    """Whether text that may identify the patient is part of the pixels."""
    pixel_mm: float | None = None
    """A pixel's width."""
    pixel_at_detector: bool = True
    """False if the header says that `pixel_mm` has been calibrated to the patient."""
    turn: Turn = field(default_factory=Turn)
    """What stood the file's pixels upright."""

    def from_stored(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 2) on the file's own grid, on the upright film."""
        return self.turn.applied(points, self.size)

    def to_stored(self, points: np.ndarray) -> np.ndarray:
        return self.turn.undone(points, self.size)

    @property
    def size(self) -> np.ndarray:
        """Columns and rows."""
        return np.array(self.pixels.shape[::-1])

    @cached_property
    def _reduced(self) -> tuple[Image.Image, int]:
        """A smaller copy, and by what factor. It is made strip by strip, to spare memory."""
        factor = max(1, int(np.sqrt(self.pixels.size / WORKING_PIXELS)))
        height = _STRIP_ROWS * factor

        def reduced(top: int) -> np.ndarray:
            strip = self.pixels[top : top + height].astype(np.float32, order="C")
            if self.pixels.dtype.kind == "f":
                strip = np.nan_to_num(strip, posinf=0, neginf=0)
            return np.asarray(Image.fromarray(strip).reduce(factor))

        strips = list(in_threads(reduced, range(0, len(self.pixels), height)))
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
    check_present(path := Path(source))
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
        if file.read(132)[128:] == b"DICM":
            return _read_dicom(path)
    if is_volume_file(path.name):
        from spinemetry.imaging.image_files import read_image

        return _from_itk(
            read_image(path, placed=False, check_size=lambda size: _check_size(size, path)), path
        )
    try:
        with Image.open(path, formats=PICTURE_FORMATS) as picture:
            return _from_picture(picture, path)
    except UnidentifiedImageError:
        if cause := unsupported_format(path.name):
            raise InputError(f"{path}: {cause}") from None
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
    if Turn.of_exif(picture.getexif().get(ExifTags.Base.Orientation, 1)).transposed:
        aspect = 1 / aspect
    picture = ImageOps.exif_transpose(picture)
    if not picture.mode.startswith(("I", "F")):
        picture = picture.convert("L")
    return Radiograph(_grey(np.asarray(picture), name), aspect)


def _from_itk(image: "sitk.Image", name: object) -> Radiograph:
    import SimpleITK as sitk

    _check_size(image.GetSize(), name)
    pixels = _grey(sitk.GetArrayFromImage(image), name)
    count, in_plane = image.GetDimension(), np.array(image.GetSize()) > 1
    width, height = np.array(image.GetSpacing())[in_plane].tolist()
    film = Radiograph(pixels, _aspect(width, height, name), pixel_mm=None if width == 1 else width)
    if image.HasMetaDataKey("0020|0020") and (letters := image.GetMetaData("0020|0020").strip()):
        return _upright(film, "".join(part[:1] for part in letters.split("\\")))
    if _has_default_axes(image):
        return film
    axes = np.pad(np.reshape(image.GetDirection(), (count, count)), ((0, 1), (0, 0)))[:3, in_plane]
    if set(directions := directions_of(axes.T)) & set("HF"):
        return _upright(film, directions)
    # A picture with no place in a patient is filed in the axial plane, and shown with its front at the top.
    return _turned(film, Turn.towards(directions, right="L", down="P"))


def _has_default_axes(image: "sitk.Image") -> bool:
    """What libraries write for a bare array: the axes of LPS or RAS, from 0. They say nothing of a patient.

    A film that lies along the third axis may be a true coronal view, unless its pixels have no size either.
    """
    lps = np.eye(image.GetDimension())
    ras = lps * [-1, -1, 1, 1, 1][: len(lps)]
    default = any(np.allclose(image.GetDirection(), axes.ravel()) for axes in (lps, ras))
    sizeless = np.allclose(image.GetSpacing(), 1)
    return default and not any(image.GetOrigin()) and (sizeless or min(image.GetSize()[:2]) > 1)


def _read_dicom(path: Path) -> Radiograph:
    from spinemetry.imaging.dicom import films

    dataset = films.read_film(path)
    _check_size((dataset.Columns, dataset.Rows, int(dataset.get("NumberOfFrames") or 1)), path)
    (height, width), facts = films.facts_of(dataset)
    film = Radiograph(_grey(films.pixels_of(dataset, path), path), _aspect(width, height, path), **facts)
    return _upright(film, films.directions_in(dataset))


def _upright(film: Radiograph, directions: str) -> Radiograph:
    """Given the patient's directions, such as "LF", toward the stored image's right and bottom."""
    if len(directions) == 2 and directions[1] != "F" and len(across := set(directions) & set("LRAP")) == 1:
        right = "L" if across <= set("LR") else "P"
        if set(directions) & set("HF"):
            film, directions = _turned(film, Turn.towards(directions, right, down="F")), f"{right}F"
    right = directions[:1] if directions[1:] in ("F", "") else ""
    lateral = film.view == "lateral" or (film.view is None and right in ("A", "P"))
    return replace(
        film,
        patient_side_on_right={"L": "left", "R": "right"}.get(right),
        front_on_right={"A": True, "P": False}.get(right),
        view="lateral" if lateral else film.view,
    )


def _turned(film: Radiograph, turn: Turn) -> Radiograph:
    if turn.transposed:
        film = replace(film, aspect=1 / film.aspect, pixel_mm=film.pixel_mm and film.pixel_mm * film.aspect)
    return replace(film, pixels=turn.pixels(film.pixels), turn=turn)


def lps_to_pixels(source: Source, points: np.ndarray) -> np.ndarray:
    """Where points (n, 3) that were placed on this image in Slicer lie in its file, as a viewer shows it."""
    if isinstance(source, Radiograph | np.ndarray | Image.Image):
        return points[:, :2]
    from spinemetry.imaging.image_files import read_image_header

    try:
        image = read_image_header(Path(source)) if isinstance(source, str | os.PathLike) else source
    except InputError as error:
        raise InputError(f"{source}: its place in Slicer is unknown, so give the points in pixels") from error
    n, size = image.GetDimension(), np.array(image.GetSize())
    steps = np.reshape(image.GetDirection(), (n, n)) * image.GetSpacing()
    pixels = np.linalg.solve(steps, (points[:, :n] - image.GetOrigin()).T).T[:, size > 1]
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".jpg", ".jpeg", ".png"):
        with Image.open(source) as picture:  # Slicer ignores an EXIF rotation.
            turn = Turn.of_exif(picture.getexif().get(ExifTags.Base.Orientation, 1))
        return turn.applied(pixels, size[1::-1] if turn.transposed else size[:2])
    return pixels
