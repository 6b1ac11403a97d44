"""`images.npz`: what a reader needs to see of a case once the scan itself is out of reach.

A CT keeps its slab, and thin sagittal and coronal slices unless it was cleared. A film keeps one picture.
"""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from spinemetry.cases.film_picture import FilmPicture
from spinemetry.cases.slices import Slices, cut_slices
from spinemetry.errors import InputError
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.slab import Midplane, Slab
from spinemetry.localisation.spine import Spine

IMAGES, FORMAT = "images.npz", 1
MOST_BYTES = 1_900_000
"""Of the arrays before they are compressed, so that not even pure noise makes a file of 2 MB."""
MOST_SLICE_PIXELS = 1_500_000
"""In the slices of one series."""
_VIEWS = ("sagittal", "coronal")

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class SeriesImages:
    slab: Slab
    sagittal: Slices | None = None
    coronal: Slices | None = None


def series_images(spine: Spine | None, volume: Volume | None = None) -> SeriesImages | None:
    """What to keep of one series: its slab, and slices too if the volume is given."""
    if spine is None:
        return None
    if volume is None or not spine.bodies:
        return SeriesImages(spine.slab)
    return SeriesImages(spine.slab, *cut_slices(spine, volume, MOST_SLICE_PIXELS))


def ct_images_file(series: Sequence[SeriesImages | None]) -> bytes:
    """The file for each part of a screening. Many series share the room, so their slices are coarser."""
    arrays: dict[str, np.ndarray] = {"series": np.array(len(series))}
    stacks: dict[str, Slices] = {}
    for number, images in enumerate(series):
        if images:
            plane = images.slab.midplane
            arrays[f"{number}/slab"] = np.clip(images.slab.pixels, -32768, 32767).round().astype(np.int16)
            arrays[f"{number}/midplane"] = np.array([plane.starts, plane.backward, plane.across])
            stacks |= {f"{number}/{view}": stack for view in _VIEWS if (stack := getattr(images, view))}
    room = max(MOST_BYTES - sum(array.nbytes for array in arrays.values()), MOST_BYTES // 10)
    excess = sum(stack.codes.size for stack in stacks.values()) / room
    for view, stack in stacks.items():
        parts = vars(stack.coarser(np.sqrt(excess)) if excess > 1 else stack)
        arrays |= {f"{view}/{name}": np.asarray(part) for name, part in parts.items()}
    return _file(arrays)


def film_picture_file(picture: FilmPicture | None) -> bytes:
    """Without a picture the file is empty, and still replaces that of an earlier run."""
    if picture is None:
        return _file({})
    jpeg = io.BytesIO()
    Image.fromarray(picture.pixels).save(jpeg, "JPEG", quality=85)
    parts = {**vars(picture), "pixels": np.frombuffer(jpeg.getvalue(), np.uint8)}
    return _file({f"film/{name}": np.asarray(part) for name, part in parts.items()})


def read_slabs(folder: Path) -> tuple[Slab | None, ...]:
    """The slab of each part of the screening. A case that was stored without images has no entries."""
    with _opened(folder) as arrays:
        return tuple(_slab(arrays, number) for number in range(arrays.get("series", 0)))


def read_ct_images(folder: Path) -> tuple[SeriesImages | None, ...]:
    with _opened(folder) as arrays:
        slabs = (_slab(arrays, number) for number in range(arrays.get("series", 0)))
        return tuple(
            SeriesImages(slab, *(_slices(arrays, f"{number}/{view}") for view in _VIEWS)) if slab else None
            for number, slab in enumerate(slabs)
        )


def read_film_picture(folder: Path) -> FilmPicture | None:
    with _opened(folder) as arrays:
        if "film/pixels" not in arrays:
            return None
        pixels = np.asarray(Image.open(io.BytesIO(arrays["film/pixels"].tobytes()), formats=["JPEG"]))
        aspect, band_only = float(arrays["film/aspect"]), bool(arrays["film/band_only"])
        return FilmPicture(pixels, arrays["film/box"], arrays["film/film_size"], aspect, band_only)


def _slab(arrays: Arrays, number: int) -> Slab | None:
    if f"{number}/slab" not in arrays:
        return None
    pixels = arrays[f"{number}/slab"].astype(np.float32)
    starts, backward, across = arrays[f"{number}/midplane"]
    return Slab(pixels, Midplane(starts, backward, across, pixels.shape[1]))


def _slices(arrays: Arrays, name: str) -> Slices | None:
    if f"{name}/codes" not in arrays:
        return None
    codes, offsets_mm, corner, pixel_mm = (
        arrays[f"{name}/{part}"] for part in ("codes", "offsets_mm", "corner", "pixel_mm")
    )
    return Slices(codes, offsets_mm, corner, float(pixel_mm))


def _file(arrays: Arrays) -> bytes:
    """As `np.savez_compressed` would write it, but at zlib's quickest level, and the same every time."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in {"format": np.array(FORMAT), **arrays}.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return content.getvalue()


@contextmanager
def _opened(folder: Path) -> Iterator[Arrays]:
    path = folder / IMAGES
    if not path.exists():
        yield {}
        return
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            if arrays["format"] > FORMAT:
                raise InputError(f"{path}: format {arrays['format']} needs a newer Spinemetry")
            yield arrays
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or 'damaged'}") from error
