"""A tree of files becomes one case for each study, image file or film."""

import shutil
from pathlib import Path

import pytest
from batch_tasks import a_nifti
from dicom_files import a_study, axial, cut_short, slices, without_pixels, write
from PIL import Image
from pydicom import uid

from spinemetry.batch.finding import find_cases
from spinemetry.batch.pool import Pool

SCAN = axial(range(6))


@pytest.fixture(scope="module")
def a_pool():
    yield (pool := Pool())
    pool.close()


@pytest.fixture
def found(a_pool, tmp_path):
    """Each case's source under the test's folder, with its number of files or its error."""

    def find(*inputs, films=False):
        cases = find_cases(inputs or [tmp_path], films, a_pool)
        assert len({case.name for case in cases}) == len(cases)
        return sorted(
            (Path(c.source).relative_to(tmp_path).as_posix(), c.error or sum(len(p.names) for p in c.parts))
            for c in cases
        )

    return find


def test_a_tree_of_patients_studies_and_series_gives_a_case_for_each_study(tmp_path, found):
    for patient, visit in [("a", "1"), ("a", "2"), ("b", "1")]:
        study = a_study(patient)
        for series in ("soft", "bone"):
            write(tmp_path / patient / visit / series, slices(SCAN, study))
    write(tmp_path / "b" / "plan", [without_pixels(a_study("b"), uid.RTStructureSetStorage, "RTSTRUCT")])
    a_nifti(tmp_path / "c" / "ct.nii.gz")
    (tmp_path / "c" / "ct.json").write_text("{}")
    (tmp_path / "README").write_text("Exported on Monday")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert found() == [("a/1", 12), ("a/2", 12), ("b/1", 12), ("c/ct.nii.gz", 1)]


def test_patients_dumped_in_one_folder_are_kept_apart(tmp_path, found):
    write(tmp_path / "dump", slices(SCAN, a_study("a")) + slices(SCAN, a_study("b"))[:4])
    assert found() == [("dump", 4), ("dump", 6)]


def test_a_series_spread_over_folders_is_one_case_but_a_copy_is_another(tmp_path, found):
    series = slices(SCAN)
    for copy in ("first", "second"):
        write(tmp_path / copy / "part 1", series[:3])
        write(tmp_path / copy / "part 2", series[3:])
    assert found() == [("first", 6), ("second", 6)]


def test_a_study_is_one_case_however_many_inputs_hold_its_series(tmp_path, found):
    study = a_study("a")
    chest, abdomen = (write(tmp_path / "a" / name, slices(SCAN, study)) for name in ("chest", "abdomen"))
    pelvis = write(tmp_path / "later" / "pelvis", slices(SCAN, study))
    other = write(tmp_path / "a" / "other", slices(SCAN, a_study("a")))
    assert found(chest, other, abdomen) == [("a", 12), ("a/other", 6)]
    assert found(chest, pelvis) == [("a/chest", 12)]


def test_series_without_a_study_uid_may_be_two_patients_and_are_not_joined(tmp_path, found):
    for name in "ab":
        write(tmp_path / name, slices(SCAN, {**a_study("anonymous"), "StudyInstanceUID": ""}))
    assert found() == found(tmp_path / "a", tmp_path / "b") == [("a", 6), ("b", 6)]


def test_an_unreadable_folder_keeps_only_the_study_that_it_may_belong_to_from_being_cleared(tmp_path, a_pool):
    for patient in "abc":
        write(tmp_path / patient / "chest", slices(SCAN, a_study(patient)))
    for ruined in ("a/abdomen/files", "d"):
        for path in write(tmp_path / ruined, slices(SCAN), "IM{}").iterdir():
            path.write_bytes(b"garbage")

    def in_doubt(*inputs):
        return [Path(case.place) for case in find_cases(inputs, False, a_pool) if case.unseen]

    assert in_doubt(tmp_path) == in_doubt(*(tmp_path / "a").iterdir()) == [tmp_path / "a" / "chest"]
    assert in_doubt(tmp_path / "b" / "chest", tmp_path / "a" / "abdomen") == []


def test_a_zip_of_many_patients_gives_a_case_for_each(tmp_path, found):
    for patient in "ab":
        write(tmp_path / "export" / patient, slices(SCAN, a_study(patient)))
    a_nifti(tmp_path / "export" / "c.nii")
    archive = Path(shutil.make_archive(tmp_path / "export", "zip", tmp_path / "export"))
    assert found(archive) == [("export.zip/a", 6), ("export.zip/b", 6), ("export.zip/c.nii", 1)]


def test_slices_named_one_by_one_are_one_case(tmp_path, found):
    assert found(*write(tmp_path / "scan", slices(SCAN)).iterdir()) == [("scan", 6)]


def test_an_input_named_twice_is_one_case(tmp_path, found):
    scan = a_nifti(tmp_path / "a" / "ct.nii")
    assert found(scan, tmp_path / "a" / ".." / "a" / "ct.nii", tmp_path) == [("a/ct.nii", 1)]


def test_damaged_files_go_with_their_study_or_make_a_case_of_their_own(tmp_path, found):
    cut_short(write(tmp_path / "dented", slices(SCAN)) / "002.dcm", 0.1)
    for path in write(tmp_path / "ruined", slices(SCAN), "IM{}").iterdir():
        path.write_bytes(b"garbage")
    assert found() == [("dented", 6), ("ruined", 6)]


def test_what_cannot_be_searched_is_a_failed_case(tmp_path, found):
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad.zip").write_text("no zip")
    (tmp_path / "scan.7z").write_text("7z")
    errors = dict(found(*(tmp_path / name for name in ("empty", "bad.zip", "scan.7z", "gone"))))
    causes = {
        "empty": "holds no DICOM",
        "bad.zip": "not a zip",
        "scan.7z": "unpack it",
        "gone": "No such file",
    }
    assert errors.keys() == causes.keys() and all(causes[name] in errors[name] for name in causes)


def test_each_film_is_a_case_and_a_ct_among_them_is_not(tmp_path, found):
    write(tmp_path / "clinic", slices(SCAN, Modality="DX")[:2], "IM{}")
    write(tmp_path / "ct", slices(SCAN))
    Image.new("L", (8, 8)).save(tmp_path / "film.PNG")
    assert found(films=True) == [("clinic/IM0", 1), ("clinic/IM1", 1), ("film.PNG", 1)]


def test_a_film_whose_header_is_damaged_costs_no_other_in_its_folder(tmp_path, found):
    Image.new("L", (8, 8)).save(tmp_path / "film.png")
    cut_short(a_nifti(tmp_path / "bad.nii", frames=1), 0.1)
    assert found(films=True) == [("bad.nii", 1), ("film.png", 1)]


def test_an_index_file_is_no_case(tmp_path, found):
    write(tmp_path / "S100" / "S2010", slices(SCAN))
    index = without_pixels({}, uid.MediaStorageDirectoryStorage, "")
    del index.SeriesInstanceUID
    for folder in ("S100", "S100/S2010"):
        write(tmp_path / folder, [index], "DIRFILE")
    assert found() == [(".", 6)]
    assert found(*(tmp_path / "S100" / "S2010").iterdir()) == [("S100/S2010", 6)]


def test_an_unsupported_format_is_named_as_such(tmp_path, found):
    a_nifti(tmp_path / "a.nii")
    (tmp_path / "b.mgz").write_bytes(b"FreeSurfer's")
    [_, (name, error)] = found()
    assert name == "b.mgz" and "unsupported format" in error


@pytest.mark.parametrize("header", ["ct.hdr", "ct.mhd", "ct.nhdr"])
def test_a_headers_data_file_is_no_case_even_if_it_is_named(tmp_path, found, header):
    a_nifti(tmp_path / header)
    assert found() == found(*tmp_path.iterdir()) == [(header, 1)]


def test_a_ct_volume_among_films_is_passed_over_unless_it_is_named(tmp_path, found):
    Image.new("L", (8, 8)).save(tmp_path / "film.png")
    a_nifti(tmp_path / "flat.nii", frames=1)
    a_nifti(tmp_path / "ct.nii")
    assert found(films=True) == [("film.png", 1), ("flat.nii", 1)]
    assert found(tmp_path / "ct.nii", films=True) == [("ct.nii", 1)]
