"""Any CT that a user has, as a `Volume`. SimpleITK and pydicom load only for the inputs that need them."""

import os
import shutil
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from spinemetry.errors import InputError
from spinemetry.imaging.files import File, check_present, files_of, is_volume_file, open_file
from spinemetry.imaging.hounsfield import as_hu
from spinemetry.imaging.volume import ScanInfo, Volume
from spinemetry.progress import Progress, silent

if TYPE_CHECKING:
    import SimpleITK as sitk


class NotAVolume(InputError):
    """The input is sound, but is a film, a scout or a colour picture."""

    def __init__(self, source: object, reason: str) -> None:
        super().__init__(source, reason)
        self.source, self.reason = source, reason

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


def read_volume(
    path_or_image: "str | os.PathLike | sitk.Image | Volume", progress: Progress = silent
) -> Volume:
    """Read a DICOM folder, zip or multi-frame file, a NIfTI, NRRD or MetaImage file, or a SimpleITK image."""
    if isinstance(path_or_image, Volume):
        return path_or_image
    if not isinstance(path_or_image, str | os.PathLike):
        return _from_image(path_or_image, "The image")
    path = Path(path_or_image)
    check_present(path)
    with files_of(path) as files:
        volumes = [file for file in files if is_volume_file(file.name)]
        if len(volumes) == 1 and len(files) < 5:
            progress("Reading the image", 0.0)
            return read_volume_file(volumes[0], path)
        if len(volumes) > len(files) / 2:
            raise InputError(f"{path}: holds {len(volumes)} images; screen it as a batch, or give one")

        from spinemetry.imaging.dicom_volume import read_dicom

        return read_dicom(files, path, progress).volume


def read_volume_file(file: File, source: object) -> Volume:
    """A NIfTI, NRRD or MetaImage file. One in a zip is unpacked under a name of our own."""
    from spinemetry.imaging.image_files import read_image

    if isinstance(file, Path):
        return _from_image(read_image(file), source)
    with tempfile.TemporaryDirectory() as folder:
        suffix = ".nii.gz" if file.name.lower().endswith(".gz") else Path(file.name).suffix.lower()
        path = Path(folder, f"image{suffix}")
        try:
            with open_file(file) as packed, path.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            image = read_image(path)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise InputError(f"{source}: {file.name} is damaged") from error
        except InputError as error:
            raise InputError(str(error).replace(str(path), f"{source}: {file.name}")) from error
    return _from_image(image, source)


def _from_image(image: "sitk.Image", source: object) -> Volume:
    import SimpleITK as sitk

    from spinemetry.imaging.image_files import stack_of

    if not isinstance(image, sitk.Image):
        raise TypeError(f"Expected a path, a SimpleITK image or a Volume, not {type(image).__name__}")
    if image.GetDimension() == 4 and image.GetSize()[3] == 1:
        image = image[:, :, :, 0]
    if image.GetDimension() > 3 or image.GetNumberOfComponentsPerPixel() > 1:
        raise NotAVolume(source, "It has several values for each voxel, as colour or a time series does.")
    if image.GetDimension() < 3 or min(image.GetSize()) < 2:
        raise NotAVolume(source, "It is a single image, not a series of CT slices.")
    volume = stack_of(image, sitk.GetArrayViewFromImage(image), source)
    modality = image.GetMetaData("0008|0060").strip() if image.HasMetaDataKey("0008|0060") else None
    return replace(volume, voxels=as_hu(volume.voxels), info=ScanInfo(modality=modality))
