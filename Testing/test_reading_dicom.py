"""However a scan is stored as DICOM, the same HU lie at the same places."""

import base64
import copy
import shutil
import subprocess
import time
import tracemalloc
import zipfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import (
    X,
    Y,
    Z,
    a_study,
    axial,
    cut_short,
    enhanced,
    filled,
    grid,
    index_file,
    localiser,
    ramp,
    slices,
    without_pixels,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.fileset import FileSet
from scipy.spatial.transform import Rotation

from spinemetry.errors import InputError
from spinemetry.imaging import limits
from spinemetry.imaging.dicom.frames import read_frames
from spinemetry.imaging.dicom.pixels import read_pixels
from spinemetry.imaging.reading import read_volume
from spinemetry.imaging.volume import NotAVolume
from spinemetry.progress import silent

CLEAN = filled(axial(), ramp)
PROBES = np.random.default_rng(0).uniform([12, 12, 18], [34, 34, 28], (200, 3))


def assert_true_to_the_ramp(volume):
    assert np.abs(volume.sample(PROBES) - ramp(PROBES)).max() < 1


def assert_clean(volume):
    np.testing.assert_array_equal(volume.voxels, CLEAN.voxels, strict=True)
    np.testing.assert_allclose(volume.origins, CLEAN.origins)


def ramp_series(volume, study=None, **tags):
    return slices(filled(volume, ramp), study, **tags)


def test_a_clean_series_gives_its_hu_and_identifiers_but_no_name(tmp_path):
    series = slices(CLEAN, KVP=120, SliceThickness=2.5, ContrastBolusAgent="Iohexol")
    volume = read_volume(write(tmp_path, series))
    assert_clean(volume)
    info = volume.info
    assert (info.modality, info.patient_id, info.accession_number) == ("CT", "P1", "A-P1")
    assert (info.study_uid, info.series_uid) == (series[0].StudyInstanceUID, series[0].SeriesInstanceUID)
    assert (info.kvp, info.slice_thickness_mm, info.contrast, info.notes) == (120, 2.5, True, ())
    assert "rsted" not in repr(info) and "1940" not in repr(info).replace(info.study_uid, "").replace(
        info.series_uid, ""
    )


def test_gantry_tilt_comes_from_the_positions_and_not_the_tag(tmp_path):
    down = 2 * Rotation.from_euler("x", 20, degrees=True).apply(Y)
    series = ramp_series(axial(range(-10, 40, 2), row_step=down), GantryDetectorTilt=-7)
    assert_true_to_the_ramp(read_volume(write(tmp_path, series)))


def test_a_change_of_slice_step_is_followed_and_is_no_gap(tmp_path):
    volume = read_volume(write(tmp_path, ramp_series(axial([*range(20), *range(20, 60, 3)]))))
    assert_true_to_the_ramp(volume)
    assert volume.info.notes == ()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    angles=st.tuples(*[st.floats(-180, 180)] * 3),
    steps=st.lists(st.floats(2, 5), min_size=22, max_size=22),
    shear=st.floats(-0.3, 0.3),
    order=st.permutations(range(22)),
)
def test_any_orientation_steps_shear_and_order_keep_the_anatomy_in_place(
    tmp_path_factory, angles, steps, shear, order
):
    across, down, through = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    depths = np.cumsum(steps) - sum(steps) / 2
    origins = 23 - 32 * (across + down) + depths[:, None] * (through + shear * down)
    series = slices(filled(grid(origins, 4 * down, 3 * across, (17, 22)), lambda p: ramp(p) + 1000))
    volume = read_volume(write(tmp_path_factory.mktemp("scan"), [series[i] for i in order]))
    assert np.abs(volume.sample(PROBES) - ramp(PROBES) - 1000).max() < 1


@pytest.mark.parametrize(("through", "across"), [(X, Y), (Y, X)], ids=["sagittal", "coronal"])
def test_reformats_keep_the_anatomy_in_place(tmp_path, through, across):
    reformat = grid([46 * Z + step * through for step in range(0, 46, 2)], -2 * Z, 2 * across)
    assert_true_to_the_ramp(read_volume(write(tmp_path, ramp_series(reformat))))


def test_missing_and_damaged_slices_are_bridged_and_named(tmp_path):
    write(tmp_path, slices(CLEAN))
    (tmp_path / "010.dcm").unlink()
    cut_short(tmp_path / "013.dcm")
    cut_short(tmp_path / "004.dcm", 0.15)
    (tmp_path / "002.dcm").write_bytes(b"")
    volume = read_volume(tmp_path)
    assert len(volume.voxels) == 16
    assert_true_to_the_ramp(volume)
    notes = " ".join(volume.info.notes)
    assert "damaged: 002.dcm, 004.dcm, 013.dcm" in notes
    assert "4.0 mm between 009.dcm and 011.dcm" in notes


def test_a_file_cut_at_any_length_costs_only_its_slice(tmp_path):
    write(tmp_path, slices(filled(axial(range(3), shape=(4, 4)), ramp)))
    content = (tmp_path / "001.dcm").read_bytes()
    for length in range(0, len(content), 7):
        (tmp_path / "001.dcm").write_bytes(content[:length])
        volume = read_volume(tmp_path)
        assert len(volume.voxels) == 2 and "damaged: 001.dcm" in volume.info.notes[0]


def test_a_slice_that_cannot_be_decoded_is_left_out(tmp_path):
    series = slices(CLEAN)
    for dataset in series:
        dataset.compress(uid.JPEGLSLossless)
    series[11].PixelData = pydicom.encaps.encapsulate([b"nonsense"])
    volume = read_volume(write(tmp_path, series))
    np.testing.assert_array_equal(volume.voxels, np.delete(CLEAN.voxels, 11, axis=0))
    assert_true_to_the_ramp(volume)
    assert "011.dcm" in volume.info.notes[0]


def test_copies_and_a_localiser_within_the_series_are_left_out(tmp_path):
    series = slices(CLEAN)
    unmarked = localiser(series[0], ImageType=["DERIVED", "SECONDARY"])
    volume = read_volume(write(tmp_path, [localiser(series[0]), unmarked, *series, *series]))
    assert_clean(volume)
    assert "22" in volume.info.notes[0]


def test_two_phases_in_one_series_are_not_interleaved(tmp_path):
    study = a_study(SeriesInstanceUID="1.2.3.4")
    later = slices(filled(axial(range(5, 31, 2)), lambda p: ramp(p) + 200), study, AcquisitionNumber=1)
    assert_clean(read_volume(write(tmp_path, later + slices(CLEAN, study, AcquisitionNumber=2))))


def test_acquisitions_that_follow_one_another_make_one_stack(tmp_path):
    series = slices(CLEAN)
    for number, dataset in enumerate(series):
        dataset.AcquisitionNumber = number // 3
    assert_clean(read_volume(write(tmp_path, series)))


def test_names_numbers_and_spacing_tags_are_ignored(tmp_path):
    series = slices(CLEAN, SpacingBetweenSlices=-7, SliceLocation=0)
    np.random.default_rng(1).shuffle(series)
    for number, dataset in enumerate(series):
        dataset.InstanceNumber = number * 7 % 20
    assert_clean(read_volume(write(tmp_path, series, "IM{}")))


def test_orientation_rounded_differently_in_each_slice_is_one_stack(tmp_path):
    series = slices(CLEAN)
    for dataset in series[::2]:
        dataset.ImageOrientationPatient = [1, 0.00002, 0, -0.00002, 0.99999, 0]
    assert len(read_volume(write(tmp_path, series)).voxels) == len(series)


@pytest.mark.parametrize("implicit", [True, False])
def test_files_without_preamble_or_meta_header_are_read(tmp_path, implicit):
    for number, dataset in enumerate(slices(CLEAN)):
        del dataset.file_meta
        dataset.save_as(tmp_path / f"slice{number}", implicit_vr=implicit, little_endian=True)
    assert_clean(read_volume(tmp_path))


def test_a_dicomdir_or_its_folder_is_read(tmp_path):
    disc = FileSet()
    for dataset in slices(CLEAN, StudyTime="1200", StudyID="1"):
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        disc.add(dataset)
    disc.write(tmp_path)
    assert_clean(read_volume(tmp_path))
    assert_clean(read_volume(tmp_path / "DICOMDIR"))


def test_a_zip_is_read_without_writing_anything(tmp_path):
    write(tmp_path / "scan", slices(CLEAN))
    with zipfile.ZipFile(tmp_path / "scan.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in (tmp_path / "scan").iterdir():
            archive.writestr(f"../escaped/{path.name}", path.read_bytes())
            archive.writestr(f"__MACOSX/._{path.name}", b"resource fork")
    before = set(tmp_path.parent.rglob("*"))
    volume = read_volume(tmp_path / "scan.zip")
    assert_clean(volume)
    assert volume.info.notes == () and set(tmp_path.parent.rglob("*")) == before


def test_the_best_series_of_a_whole_study_is_read(tmp_path):
    study = a_study()
    rivals = {
        "thick": ramp_series(axial(range(0, 48, 8)), study),
        "short": ramp_series(axial(range(10)), study),
        "lung": ramp_series(axial(), study, ConvolutionKernel="B70f"),
        "pet": ramp_series(axial(range(60)), study, Modality="PT"),
        "mip": ramp_series(axial(range(60)), study, ImageType=["DERIVED", "SECONDARY", "MIP"]),
        "coronal": ramp_series(grid([y * Y for y in range(20)], -3 * Z, 2 * X), study),
        "scout": [localiser(slices(CLEAN, study)[0])],
        "dose": [without_pixels(study, uid.XRayRadiationDoseSRStorage, "SR")],
        "contours": [without_pixels(study, uid.RTStructureSetStorage, "RTSTRUCT")],
    }
    for name, series in rivals.items():
        write(tmp_path / name, series)
    write(tmp_path / "soft", slices(CLEAN, study, SeriesNumber=4, SeriesDescription="Thorax 2.0 B30f"))
    (tmp_path / "README.TXT").write_text("Open the viewer")
    assert_clean(read_volume(tmp_path))


def test_patients_are_never_mixed_even_if_their_uids_are_the_same(tmp_path):
    study = a_study(SeriesInstanceUID="1.2.3.4")
    series = slices(CLEAN, study)[:10] + slices(CLEAN, {**study, "PatientID": "P2"})[10:]
    with pytest.raises(InputError, match="2 patients"):
        read_volume(write(tmp_path, series))


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_enhanced_ct_has_geometry_and_rescale_for_each_frame(tmp_path, syntax):
    series = slices(CLEAN)[::2] + slices(CLEAN, RescaleIntercept=-2000, RescaleSlope=0.5)[1::2]
    whole = enhanced(series)
    if syntax:
        whole.compress(syntax)
    assert_clean(read_volume(write(tmp_path, [whole]) / "000.dcm"))


def test_enhanced_ct_gives_its_tube_voltage_in_a_functional_group(tmp_path):
    whole, details = enhanced(slices(CLEAN)), pydicom.Dataset()
    details.KVP = 100
    whole.SharedFunctionalGroupsSequence[0].CTXRayDetailsSequence = [details]
    assert read_volume(write(tmp_path, [whole])).info.kvp == 100


def test_multi_frame_ct_without_positions_is_refused(tmp_path):
    whole = enhanced(slices(CLEAN))
    for own in whole.PerFrameFunctionalGroupsSequence:
        del own.PlanePositionSequence
    with pytest.raises(InputError, match="no position"):
        read_volume(write(tmp_path / "a", [whole]))
    del whole.PerFrameFunctionalGroupsSequence
    with pytest.raises(InputError, match="no position"):
        read_volume(write(tmp_path / "b", [whole]))


def twelve_bits_signed():
    series = slices(CLEAN, RescaleIntercept=1000, BitsStored=12, HighBit=11)
    assert all(dataset.PixelRepresentation for dataset in series)
    return series


BOTH_DEPTHS = pytest.mark.parametrize(
    "series", [lambda: slices(CLEAN), twelve_bits_signed], ids=["u16", "s12"]
)


@BOTH_DEPTHS
@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless], ids=lambda syntax: syntax.keyword)
def test_rle_and_jpeg_ls_give_the_same_hu(tmp_path, series, syntax):
    for dataset in (datasets := series()):
        dataset.compress(syntax)
    assert_clean(read_volume(write(tmp_path, datasets)))


@BOTH_DEPTHS
@pytest.mark.parametrize(
    "command", ["dcmcjpeg +e1", "dcmcjpeg +el", "dcmconv +tb", "dcmconv +ti", "dcmconv +td", "dcmconv +tb -F"]
)
def test_jpeg_lossless_big_endian_implicit_and_deflated_give_the_same_hu(tmp_path, series, command):
    if not shutil.which(command.split()[0]):
        pytest.skip("DCMTK isn't installed")
    for path in write(tmp_path, series()[:3]).iterdir():
        subprocess.run([*command.split(), path, path], check=True)
    np.testing.assert_array_equal(read_volume(tmp_path).voxels, CLEAN.voxels[:3])


@BOTH_DEPTHS
def test_jpeg_2000_gives_the_same_hu(tmp_path, series):
    writer = sitk.ImageFileWriter()
    writer.SetImageIO("GDCMImageIO")
    writer.SetCompressor("JPEG2000")
    writer.UseCompressionOn()
    writer.SetFileName(str(tmp_path / "encoded.dcm"))
    for dataset in (datasets := series()):
        writer.Execute(sitk.GetImageFromArray(dataset.pixel_array))
        encoded = pydicom.dcmread(tmp_path / "encoded.dcm")
        assert encoded.file_meta.TransferSyntaxUID == uid.JPEG2000Lossless
        dataset.file_meta.TransferSyntaxUID, dataset["PixelData"] = uid.JPEG2000Lossless, encoded["PixelData"]
    assert_clean(read_volume(write(tmp_path / "scan", datasets)))


@pytest.mark.parametrize("name", ["MR_small_jp2klossless.dcm", "J2K_pixelrep_mismatch.dcm"])
@pytest.mark.parametrize("fault", ["none", "cut short", "fewer rows"])
def test_a_jpeg_2000_slice_is_read_as_pydicom_reads_it_or_not_at_all(tmp_path, name, fault):
    dataset = pydicom.dcmread(get_testdata_file(name))
    expected = np.maximum(dataset.pixel_array, -1024)
    dataset.update({"RescaleIntercept": 0, "RescaleSlope": 1})
    if fault == "cut short":
        dataset.PixelData = pydicom.encaps.encapsulate(
            [pydicom.encaps.get_frame(dataset.PixelData, 0)[:2000]]
        )
    dataset.Rows -= 8 * (fault == "fewer rows")
    frames, _ = read_frames(list(write(tmp_path, [dataset]).iterdir()), silent)
    out = np.empty((dataset.Rows, dataset.Columns), np.int16)
    assert list(read_pixels(frames, [out])) == [fault == "none"]
    assert fault != "none" or (out == expected).all()


@pytest.mark.parametrize(
    "syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K], ids=lambda s: s.keyword
)
def test_high_throughput_jpeg_2000_gives_the_same_hu(tmp_path, syntax):
    by_openjph = base64.b64decode(
        "/0//UQApQAAAAAAIAAAACAAAAAAAAAAAAAAACAAAAAgAAAAAAAAAAAABjwEB/1AACAACAAAACv9SAAwAAgABAAUEBEAB"
        "/1wAEyCIkJCQkJCQkJCQkJCQiIiI/2QAFwABT3BlbkpQSCBWZXIgMC4yNi4zLv+QAAoAAAAAAFoAAf+TwAAm6f0Ch3QA"
        "AADAABNAABMAIv4CB3QAGvEDh3QAwAATQAATgAwMAYJ0AG7ohgDDVADAACogABVgtm3bqnCCdQC++/bt+8BCAey2AP/Z"
    )
    for dataset in (series := slices(axial(range(2), shape=(8, 8)), RescaleIntercept=1000)):
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.add_new("PixelData", "OB", pydicom.encaps.encapsulate([by_openjph]))
    assert read_volume(write(tmp_path, series)).voxels[1].ravel().tolist() == list(range(-989, 2792, 60))


def test_an_unsupported_compression_is_named(tmp_path):
    for dataset in (series := slices(CLEAN)):
        dataset.compress(uid.RLELossless)
        dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    with pytest.raises(InputError, match=r"MPEG2.*is unsupported"):
        read_volume(write(tmp_path, series))


def test_an_index_file_under_any_name_is_passed_over(tmp_path):
    volume = read_volume(write(tmp_path, [index_file(), *slices(CLEAN)]))
    assert_clean(volume)
    assert volume.info.notes == ()


@pytest.mark.parametrize("command", ["dcmcjpeg +ee +un", "dcmcjpls +en"])
def test_lossy_jpeg_gives_nearly_the_same_hu(tmp_path, command):
    if not shutil.which(command.split()[0]):
        pytest.skip("DCMTK isn't installed")
    for path in write(tmp_path, slices(CLEAN, BitsStored=12, HighBit=11)[:3]).iterdir():
        subprocess.run([*command.split(), path, path], check=True)
    np.testing.assert_allclose(read_volume(tmp_path).voxels, CLEAN.voxels[:3], atol=8)


def test_a_header_of_any_length_is_read(tmp_path):
    for number, dataset in enumerate(series := slices(CLEAN)):
        dataset.private_block(0x0019, "Maker", create=True).add_new(1, "OB", bytes(31_800 + 26 * number))
    assert_clean(read_volume(write(tmp_path, series)))


def test_bits_above_those_stored_are_ignored(tmp_path):
    for dataset in (series := twelve_bits_signed()):
        dataset.PixelData = (np.frombuffer(dataset.PixelData, "u2") & 0x0FFF | 0x5000).tobytes()
    assert_clean(read_volume(write(tmp_path, series)))


@pytest.mark.parametrize(("stored", "declared"), [(-2000, True), (63536, True), (63536, False), (1024, True)])
def test_padding_outside_the_scan_circle_becomes_air(tmp_path, stored, declared):
    outside = np.hypot(*(np.indices((24, 28)) - [[[11.5]], [[13.5]]])) > 11
    for dataset in (series := slices(CLEAN)):
        pixels = np.where(outside, stored, dataset.pixel_array.astype(int))
        pixels[12, 14] = 1024  # water
        dataset.set_pixel_data(pixels.astype("i2" if stored < 0 else "u2"), "MONOCHROME2", 16)
        if declared:
            dataset.add_new("PixelPaddingValue", "US", stored % 2**16)
    voxels = read_volume(write(tmp_path, series)).voxels
    assert (voxels[:, outside] == -1024).all() and (voxels[:, 12, 14] == 0).all()


def test_a_derived_ct_with_few_tags_is_read(tmp_path):
    tags = {"ImageType": ["DERIVED", "SECONDARY"], "RescaleType": "US", "InstanceNumber": None, "KVP": ""}
    volume = read_volume(write(tmp_path, slices(CLEAN, **tags, RescaleSlope=None, RescaleIntercept=-1024)))
    assert_clean(volume)
    assert (volume.info.kvp, volume.info.contrast, volume.info.slice_thickness_mm) == (None, None, None)


def test_mri_keeps_its_values_and_says_what_it_is(tmp_path):
    scan = filled(axial(), lambda points: ramp(points) + 300)
    volume = read_volume(write(tmp_path, slices(scan, Modality="MR", RescaleIntercept=None)))
    np.testing.assert_array_equal(volume.voxels, scan.voxels)
    assert volume.info.modality == "MR"


def test_slices_that_an_anonymiser_put_all_in_one_place_are_refused(tmp_path):
    with pytest.raises(InputError, match="share one position"):
        read_volume(write(tmp_path, slices(CLEAN, ImagePositionPatient=[0, 0, 0])))


def test_a_scout_alone_is_sound_but_no_volume(tmp_path):
    with pytest.raises(NotAVolume, match="single images"):
        read_volume(write(tmp_path, [localiser(slices(CLEAN)[0])]))


def test_accents_chinese_and_spaces_in_a_path_work(tmp_path):
    assert_clean(read_volume(write(tmp_path / "Hôpital 北京", slices(CLEAN), "片 {}.dcm")))


def test_2000_slices_take_one_copy_of_memory_report_progress_and_can_be_cancelled(tmp_path):
    dataset = slices(axial(range(2), shape=(128, 128)))[0]
    for number in range(2000):
        dataset.ImagePositionPatient = [0, 0, number / 2]
        dataset.save_as(tmp_path / f"{number}.dcm", enforce_file_format=True)
    fractions = []

    def trace(task, fraction):
        if task == "Reading slices":
            time.sleep(0 if fractions else 0.5)  # lets the threads run ahead, as a busy window does
            fractions.append(fraction)
        elif fraction > 0.999:
            tracemalloc.start()

    voxels = read_volume(tmp_path, trace).voxels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        len(voxels) == 2000 and voxels.nbytes < peak < 1.1 * voxels.nbytes + 2000 * 500
    )  # and each slice's header
    assert fractions == sorted(fractions) and fractions[-1] > 0.99

    def cancel(task, fraction):
        if task == "Reading slices" and fraction > 0.01:
            raise RuntimeError("cancelled")

    with pytest.raises(RuntimeError, match="cancelled"):
        read_volume(tmp_path, cancel)


def test_too_many_voxels_are_refused_from_the_header(tmp_path):
    series = slices(CLEAN)[:2]
    for dataset in series:
        dataset.compress(uid.RLELossless)
        dataset.Rows = dataset.Columns = 50_000
    huge = copy.deepcopy(series[0])
    huge.NumberOfFrames = 1000
    for folder in (write(tmp_path / "series", series), write(tmp_path / "frames", [huge])):
        with pytest.raises(InputError, match=rf"{folder.name}.*too large"):
            read_volume(folder)


def test_too_many_files_or_unpacked_bytes_are_refused(tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "scan", "zip", write(tmp_path / "scan", slices(CLEAN)))
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(InputError, match=r"scan\.zip: too large.*unpacked"):
        read_volume(archive)
    monkeypatch.setattr(limits, "MAX_FILES", 19)
    with pytest.raises(InputError, match=r"scan: too large.*19 files"):
        read_volume(tmp_path / "scan")


def test_a_real_jpeg_2000_series_agrees_with_simpleitk(data):
    folder = data / "ct" / "C3L-00189"
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    volume = read_volume(folder)
    np.testing.assert_allclose(volume.voxels, sitk.GetArrayViewFromImage(image), atol=1)
    np.testing.assert_allclose(volume.origins[0], image.GetOrigin(), atol=1e-3)
