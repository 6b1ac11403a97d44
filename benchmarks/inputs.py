"""Write one of the benchmarks' inputs: python benchmarks/inputs.py FOLDER NAME"""

import io
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from folder import fill
from PIL import Image, ImageOps
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

import spinemetry
from spinemetry.imaging.image_files import image_of
from spinemetry.imaging.volume import AIR_HU
from spinemetry.reports.results_folder import make_results_folder
from spinemetry.simulation.ct import SPINE, Phantom, synthetic_ct
from spinemetry.simulation.radiograph import synthetic_film, synthetic_lateral

PIXEL_MM = 0.75
ACROSS_MM = PIXEL_MM * (np.moveaxis(np.indices((512, 512))[::-1], 0, -1) - 256)
"""Each pixel's x and y from the middle of its slice."""
HEAD_MM, LEGS_MM = 260.0, 950.0


def phantom(levels: Sequence[str] = SPINE) -> Phantom:
    return synthetic_ct(levels, {"T12": ("crush", 0.45)}, seed=7)


def slices(count: int, levels: Sequence[str], whole_body: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each slice's first pixel in LPS, and its HU. A head and legs are plain tubes of bone in flesh."""
    ct = phantom(levels).ct
    low, high = ct.bounds()
    middle, noise = (low + high)[:2] / 2, np.random.default_rng(0).normal(0, 15, (512, 512))
    head = np.interp(np.linalg.norm(ACROSS_MM, axis=-1), [68, 70, 76, 78, 85], [35, 900, 900, 35, AIR_HU])
    from_femur = np.linalg.norm(np.abs(ACROSS_MM) - [85, 0], axis=-1)
    legs = np.interp(from_femur, [7, 9, 14, 16, 60, 63], [0, 1200, 1200, 45, 45, AIR_HU])
    for z in np.linspace(low[2] - whole_body * LEGS_MM, high[2] + whole_body * HEAD_MM, count):
        points = np.dstack([middle + ACROSS_MM, np.full((512, 512), z)])
        yield points[0, 0], noise + (legs if z < low[2] else head if z > high[2] else ct.sample(points))


def write_series(
    folder: Path, count: int, levels: Sequence[str] = SPINE, whole_body: bool = False, jpeg2000: bool = False
) -> None:
    dataset = pydicom.dcmread(get_testdata_file("CT_small.dcm"))  # a scanner's header of 258 elements
    dataset.PixelSpacing, dataset.RescaleIntercept, dataset.SliceThickness = [PIXEL_MM] * 2, AIR_HU, None
    del dataset.PixelPaddingValue
    folder.mkdir()
    for number, (position, hu) in enumerate(slices(count, levels, whole_body)):
        stored = np.maximum(hu - AIR_HU, 0).astype(np.uint16)
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.set_pixel_data(stored, "MONOCHROME2", 16)
        dataset.ImagePositionPatient = position.round(3).tolist()
        dataset.InstanceNumber, dataset.SliceLocation = number + 1, dataset.ImagePositionPatient[2]
        if jpeg2000:
            Image.fromarray(stored).save(stream := io.BytesIO(), "JPEG2000", no_jp2=True)
            dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
            dataset.PixelData = encapsulate([stream.getvalue()])
        dataset.save_as(folder / f"{number}.dcm")


def write_reconstructions(folder: Path) -> None:
    """Five series over one region, each in a folder of its own. Only their headers differ."""
    for number, kernel in enumerate(("STANDARD", "SOFT", "LUNG", "BONE", "BONEPLUS"), start=1):
        (series := folder / f"series-{number}").mkdir(parents=True)
        own = {"SeriesInstanceUID": uid.generate_uid(), "SeriesNumber": number, "ConvolutionKernel": kernel}
        for file in made(folder.with_name("ct-140")).iterdir():
            (dataset := pydicom.dcmread(file)).update(own | {"SOPInstanceUID": uid.generate_uid()})
            dataset.save_as(series / file.name)


def write_visit(folder: Path, study_date: str) -> None:
    """A folder of results with one study, of the patient whose 140 slices were scanned in 2004."""
    result = spinemetry.screen(made(folder.with_name("ct-140")))
    make_results_folder(folder)
    scan = replace(result.scan, study_date=study_date, study_uid=uid.generate_uid())
    replace(result, scan=scan).save(folder / "case")


def write_cases(folder: Path, count: int) -> None:
    fill(folder, made(folder.with_name("prior")) / "case", count)


def write_grades(path: Path) -> None:
    rows = (f"case-{case},{level},{3 * (level == 'T12')}\n" for case in range(200) for level in SPINE)
    path.write_text("".join(["scan,level,grade\n", *rows]))


def write_real(path: Path, source: Path) -> None:
    """A copy. DICOM is decompressed, as it comes from a scanner."""
    if source.is_file():
        shutil.copyfile(source, path)
        return
    path.mkdir()
    for file in source.iterdir():
        (dataset := pydicom.dcmread(file)).decompress()
        dataset.save_as(path / file.name)


def write_nifti(path: Path) -> None:
    positions, pixels = zip(*slices(300, SPINE, whole_body=False), strict=True)
    image = sitk.GetImageFromArray(np.array(pixels, np.int16))
    image.SetOrigin(positions[0].tolist())
    image.SetSpacing([PIXEL_MM, PIXEL_MM, positions[1][2] - positions[0][2]])
    sitk.WriteImage(image, path)


def write_mask(path: Path) -> None:
    """On the grid of the NIfTI scan, as a segmentation of it would be."""
    grid, mask = sitk.ReadImage(made(path.with_name("ct-300.nii.gz"))), image_of(phantom().mask)
    sitk.WriteImage(sitk.Resample(mask, grid, interpolator=sitk.sitkNearestNeighbor), path)


def write_small_film(path: Path) -> None:
    Image.fromarray(synthetic_film(40).pixels).save(path)


def write_lateral(path: Path) -> None:
    Image.fromarray(synthetic_lateral().pixels).save(path)


def write_large_film(path: Path) -> None:
    film = np.asarray(ImageOps.pad(Image.fromarray(synthetic_film(40).pixels), (3000, 4600)), np.uint16)
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.Modality = uid.DigitalXRayImageStorageForPresentation, "DX"
    dataset.set_pixel_data(16 * np.pad(film, [(1200, 1200), (0, 0)]), "MONOCHROME2", 12)
    dataset.save_as(path, enforce_file_format=True)


def write_image(path: Path, dimensions: int, moved: bool) -> None:
    """The lumbar phantom or one slice of it, perhaps turned by 9 degrees, scaled and shifted."""
    image = image_of(phantom(SPINE[11:]).ct)
    image = image[:, :, image.GetDepth() // 2] if dimensions == 2 else image
    centre = image.TransformContinuousIndexToPhysicalPoint([size / 2 for size in image.GetSize()])
    if dimensions == 2:
        transform = sitk.Similarity2DTransform(1.1, 0.16, (9, -6), centre)
    else:
        transform = sitk.Similarity3DTransform(1.1, (0, 0.6, 0.8), 0.16, (9, -6, 4), centre)
    sitk.WriteImage(sitk.Resample(image, transform, defaultPixelValue=AIR_HU) if moved else image, path)


WRITERS: dict[str, Callable[[Path], None]] = {
    "ct-40": partial(write_series, count=40, levels=SPINE[10:14]),
    "ct-140": partial(write_series, count=140),
    "ct-300": partial(write_series, count=300),
    "ct-3000": partial(write_series, count=3000, whole_body=True),
    "ct-140-jpeg2000": partial(write_series, count=140, jpeg2000=True),
    "ct-140-five": write_reconstructions,
    "prior": partial(write_visit, study_date="2002-01-01"),
    "later": partial(write_visit, study_date="2003-01-01"),
    "cases-200": partial(write_cases, count=200),
    "cases-10000": partial(write_cases, count=10_000),
    "grades-200.csv": write_grades,
    "ct-300.nii.gz": write_nifti,
    "mask.nii.gz": write_mask,
    "film.png": write_small_film,
    "lateral.png": write_lateral,
    "film.dcm": write_large_film,
    **{f"fixed-{n}d.nrrd": partial(write_image, dimensions=n, moved=False) for n in (2, 3)},
    **{f"moving-{n}d.nrrd": partial(write_image, dimensions=n, moved=True) for n in (2, 3)},
}


def made(path: Path) -> Path:
    if not path.exists():
        WRITERS[path.name](path)
    return path


if __name__ == "__main__":
    folder, name = sys.argv[1:]
    (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
    if name in WRITERS:
        made(path)
    else:
        write_real(path, Path(os.environ["SPINEMETRY_DATA"], name))
