"""NIfTI, NRRD and MetaImage files, and images in memory."""

import gzip
import shutil
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import X, Y, Z, axial, cut_short, filled, grid, ramp
from test_reading_dicom import CLEAN, assert_clean, assert_true_to_the_ramp

from spinemetry.errors import InputError
from spinemetry.imaging.image_files import image_of
from spinemetry.imaging.reading import NotAVolume, read_volume

SUFFIXES = pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])


def saved(path, image=None):
    sitk.WriteImage(image or image_of(CLEAN), str(path))
    return path


def patch(path, offset, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content)


@SUFFIXES
def test_each_format_is_read_from_a_path_with_accents_chinese_and_spaces(tmp_path, suffix):
    assert_clean(read_volume(saved(tmp_path / f"é 脊柱{suffix}")))


def test_an_image_in_memory_is_read_and_a_volume_passes_through():
    assert_clean(read_volume(image_of(CLEAN)))
    assert read_volume(CLEAN) is CLEAN


def test_a_zipped_nifti_is_read(tmp_path):
    (tmp_path / "scan").mkdir()
    saved(tmp_path / "scan" / "ct.v2.nii.gz")
    assert_clean(read_volume(shutil.make_archive(tmp_path / "scan", "zip", tmp_path / "scan")))


def test_a_nifti_packed_in_several_gzip_members_is_read(tmp_path):
    content = saved(tmp_path / "a.nii").read_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(content[:5000]) + gzip.compress(content[5000:]))
    (tmp_path / "a.nii").unlink()
    assert_clean(read_volume(tmp_path / "a.nii.gz"))


def test_a_nifti_is_read_from_its_own_file_and_not_a_namesake(tmp_path):
    saved(tmp_path / "a.nii", image_of(CLEAN) * 0)
    assert_clean(read_volume(saved(tmp_path / "a.nii.gz")))


def test_frames_run_along_the_coarsest_axis_however_the_axes_are_stored(tmp_path):
    image = sitk.DICOMOrient(image_of(filled(axial(range(0, 48, 6)), ramp)), "IRA")
    volume = read_volume(saved(tmp_path / "a.nii", image))
    assert volume.slice_step_mm == pytest.approx(6)
    assert_true_to_the_ramp(volume)


@pytest.mark.parametrize("slant", [0.002, 0.3], ids=["slightly", "gantry tilt"])
def test_a_nifti_with_slanted_axes_keeps_its_anatomy_in_place(tmp_path, slant):
    scan = filled(grid([k * (2 * Z + 2 * slant * Y) for k in range(20)]), ramp)
    path = saved(tmp_path / "a.nii", sitk.GetImageFromArray(scan.voxels))
    sform = np.stack([2 * X, 2 * Y, scan.origins[1], scan.origins[0]], axis=1) * [[-1], [-1], [1]]
    patch(path, 80, "<3f", *np.linalg.norm(sform[:, :3], axis=0))
    patch(path, 252, "<2h", 0, 1)
    patch(path, 280, "<12f", *sform.ravel())
    assert_true_to_the_ramp(read_volume(path))


def test_floats_are_rounded_and_padding_and_nan_become_air():
    values = np.full((3, 4, 5), 40.6, np.float32)
    values[0, 1] = -3024, np.nan, 1e9, -np.inf, -0.4
    voxels = read_volume(sitk.GetImageFromArray(values)).voxels
    assert voxels[0, 1].tolist() == [-1024, -1024, 32767, -1024, 0] and voxels[1, 1, 1] == 41


def test_eight_bit_values_are_not_rescaled():
    values = np.arange(256, dtype=np.uint8).reshape(4, 8, 8)
    np.testing.assert_array_equal(read_volume(sitk.GetImageFromArray(values)).voxels, values)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("keep", [0, 0.005, 0.9])
def test_a_file_cut_short_gets_one_line_that_names_it(tmp_path, suffix, keep):
    cut_short(path := saved(tmp_path / f"a{suffix}"), keep)
    with pytest.raises(InputError, match=rf"^{path}: (damaged|the file is empty).*$"):
        read_volume(path)


def test_a_compressed_nifti_damaged_in_the_middle_is_refused(tmp_path):
    noise = np.random.default_rng(0).integers(0, 300, (20, 40, 40), np.int16)
    path = saved(tmp_path / "a.nii.gz", sitk.GetImageFromArray(noise))
    content = path.read_bytes()
    for place in range(2000, len(content) - 100, 3000):
        path.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        with pytest.raises(InputError, match="damaged"):
            read_volume(path)


def test_missing_empty_and_foreign_inputs_name_the_cause(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("Not a scan")
    (tmp_path / "broken.zip").write_text("Not a zip")
    causes = {"gone": "No such file", "empty": "no files", "notes.txt": "no DICOM", "broken.zip": "not a zip"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_volume(tmp_path / name)


def test_too_many_voxels_are_refused_from_the_header(tmp_path):
    patch(path := saved(tmp_path / "a.nii"), 42, "<3h", 2000, 2000, 2000)
    with pytest.raises(InputError, match="too large"):
        read_volume(path)


@pytest.mark.parametrize(
    "image",
    [sitk.Image(8, 8, sitk.sitkInt16), sitk.Image([8, 8, 8], sitk.sitkVectorUInt8, 3)],
    ids=["2D", "RGB"],
)
def test_flat_and_colour_images_are_no_volumes(image):
    with pytest.raises(NotAVolume):
        read_volume(image)
