"""A result belongs to the pixels that it came from, and what readers did outlasts every rerun."""

import json
import os
import shutil
import zipfile

import pytest
from batch_tasks import JudgingTask, QuickCobb, a_nifti, worklist
from dicom_files import a_study, axial, cut_short, slices, write

import spinemetry
from spinemetry.batch.cases import Case, stamp_of
from spinemetry.batch.running import UsageError, run_batch
from spinemetry.cases.priors import earlier_folders
from spinemetry.cases.result_file import digest, write_document
from spinemetry.cases.storage import checksum
from spinemetry.options import CobbOptions, ScreenOptions

FRACTURED, THIN = 500, ScreenOptions(slab_mm=3)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def scans(out):
    return out.with_name("scans")


@pytest.fixture
def run(scans, out, a_pool):
    """Run a batch, and give how many cases were screened."""

    def run(*inputs, task=JudgingTask, failures=0, **fields):
        outcomes = []
        assert run_batch(task(**fields), inputs or [scans], out, a_pool, report=outcomes.append) == failures
        return sum(not (outcome.reused or outcome.failed) for outcome in outcomes)

    return run


def the_case(out):
    [path] = out.glob("*/result.json")
    return path.parent


def states(out):
    return [(row["verdict"], row["status"]) for row in worklist(out)]


def stored(out):
    return json.loads((the_case(out) / "result.json").read_text())


def annotate(out):
    write_document(the_case(out) / "result.json", stored(out) | {"comment": "Agreed"})


def test_an_annotated_result_does_not_answer_for_another_scan(run, scans, out):
    a_nifti(scans / "ct.nii")
    run()
    annotate(out)
    a_nifti(scans / "ct.nii", value=FRACTURED)
    assert run() == 1 and states(out) == [("suspected_fracture", "unread")]
    [kept] = the_case(out).glob("replaced-*/result.json")
    assert "Agreed" in kept.read_text() and kept.parent.name in stored(out)["scan"]["notes"][-1]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_confirmed_fracture_stays_listed_when_its_file_is_overwritten(run, scans, out, damaged):
    a_nifti(scan := scans / "ct.nii", value=FRACTURED)
    run()
    spinemetry.decide(the_case(out), "AB", confirm=True)
    scan.write_bytes(b"junk") if damaged else a_nifti(scan)
    run(failures=int(damaged))
    assert "since overwritten" in (out / "referrals.csv").read_text()


def test_what_was_set_aside_is_no_input_and_a_readers_own_file_stays(run, tmp_path, out):
    a_nifti(scan := tmp_path / "ct.nii")
    run(tmp_path)
    annotate(out)
    own = a_nifti(the_case(out) / "bodies-corrected.nii.gz")
    a_nifti(scan, value=FRACTURED)
    run(tmp_path)
    a_nifti(next(the_case(out).glob("replaced-*")) / "bodies.nii.gz")
    assert run(tmp_path) == 0 and own.exists()


def test_decisions_leave_with_their_scan_and_come_back_with_it(run, scans, out):
    a_nifti(scans / "ct.nii", value=FRACTURED)
    run()
    spinemetry.decide(the_case(out), "AB", dismiss=True)
    a_nifti(scans / "ct.nii", value=FRACTURED + 1)
    run()
    assert states(out) == [("suspected_fracture", "unread")]
    a_nifti(scans / "ct.nii", value=FRACTURED)
    run()
    assert worklist(out)[0]["status"] == "dismissed"


def test_a_file_is_known_by_its_bytes_and_not_by_its_time(run, scans, out):
    scan = a_nifti(scans / "ct.nii")
    run()
    os.utime(scan, ns=(1, 1))
    assert run() == 0
    a_nifti(scan, value=FRACTURED)
    os.utime(scan, ns=(1, 1))
    assert run() == 1 and states(out) == [("suspected_fracture", "unread")]


@pytest.mark.parametrize("header", ["ct.mhd", "ct.nhdr"])
def test_a_data_file_of_any_name_is_part_of_its_input(run, scans, header):
    path = a_nifti(scans / header)
    path.write_text(path.read_text().replace("ct.raw", "voxels.bin"))
    (scans / "ct.raw").rename(scans / "voxels.bin")
    run()
    (scans / "voxels.bin").write_bytes(b"\1" * 384)
    assert run() == 1


@pytest.mark.parametrize("header", ["ct.mhd", "ct.hdr"])
def test_so_is_a_data_file_in_a_zip(run, tmp_path, out, header):
    for value in (0, FRACTURED):
        folder = a_nifti(tmp_path / "loose" / header, value=value).parent
        with zipfile.ZipFile(tmp_path / "ct.zip", "w") as archive:
            for path in folder.iterdir():
                archive.write(path, f"patient/{path.name}")
        assert run(tmp_path / "ct.zip") == 1
    assert states(out) == [("suspected_fracture", "unread")]


def test_slices_replaced_under_the_same_uids_and_times_are_screened_again(run, scans, out):
    study = a_study(SeriesInstanceUID="1.2.5", SOPInstanceUID="1.2.6")
    for value in (0, FRACTURED):
        for path in a_series(scans, study, value).iterdir():
            os.utime(path, ns=(1, 1))
        assert (run(), run()) == (1, 0)
    assert states(out) == [("suspected_fracture", "unread")]


def test_renaming_the_files_of_a_mask_renames_its_levels(run, scans, tmp_path):
    a_nifti(scans / "ct.nii")
    mask = a_nifti(tmp_path / "mask" / "vertebrae_L1.nii", value=1)
    run(segmentation=mask.parent)
    mask.rename(mask.with_name("vertebrae_L2.nii"))
    assert run(segmentation=mask.parent) == 1


@pytest.mark.parametrize("keep", [0.7, 0], ids=["cut short", "empty"])
def test_a_scan_replaced_by_a_damaged_one_is_no_longer_cleared(run, scans, out, keep):
    run(scan := a_nifti(scans / "ct.nii"))
    cut_short(scan, keep)
    run(scan, failures=1)
    assert [row["verdict"] for row in worklist(out)] == ["failed"]


def test_a_cleared_study_that_changes_and_fails_is_not_cleared_though_it_was_read(run, scans, out):
    a_series(scans, a_study())
    run()
    spinemetry.decide(folder := the_case(out), "AB", note="Looks normal")
    annotate(out)
    for path in scans.iterdir():
        cut_short(path)
    run(failures=1)
    assert [row["verdict"] for row in worklist(out)] == ["failed"]
    assert "Agreed" in next(folder.glob("earlier-result-*")).read_text() and any(folder.glob("decisions/*"))


def test_a_scan_that_only_its_prior_flags_gets_its_thin_slices(run, scans, out):
    a_series(scans / "earlier", a_study("H-1", StudyDate="20230101"))
    a_series(scans / "later", a_study("H-1"), FRACTURED)
    a_series(scans / "other", a_study("H-2"), FRACTURED)
    run(loss=0.16)
    later, other = (json.loads(next(out.glob(f"{n}-*/result.json")).read_text()) for n in ("later", "other"))
    assert later["measured"]["verdict"] == other["verdict"] == "no_fracture_found" != later["verdict"]
    assert later["slices"] and not other["slices"] and run() == 0


def test_a_new_release_redoes_a_case_unless_it_is_decided(run, scans, out):
    for name in "ab":
        a_nifti(scans / f"{name}.nii", value=FRACTURED)
    run()
    spinemetry.decide(next(out.glob("a-*")), "AB", confirm=True)
    assert run(version="newer") == 1
    assert run(version="newer", options=THIN) == 2
    assert sorted(status for _, status in states(out)) == ["confirmed", "unread"]


def test_ct_and_film_results_of_one_tree_share_a_folder(run, scans, out):
    a_nifti(scans / "either.nii", frames=2)
    write(scans / "film", slices(axial(), Modality="DX")[:1], "film.dcm")
    (scans / "scan.7z").write_text("7z")
    inputs = scans / "either.nii", scans / "scan.7z"
    for _ in range(2):
        screened = run(*inputs, failures=1), run(*inputs, scans / "film", task=QuickCobb, failures=1)
    assert screened == (0, 0)
    kinds = sorted((row["kind"], row["verdict"] == "failed") for row in worklist(out))
    assert kinds == [("ct", False), ("ct", True), *[("radiograph", False)] * 2, ("radiograph", True)]


def a_series(folder, study, value=0, **tags):
    volume = axial()
    volume.voxels[:] = value
    return write(folder, slices(volume, study, **tags))


def test_a_study_that_gains_and_loses_a_folder_keeps_one_row_and_its_decisions(run, scans, out):
    a_series(scans / "patient" / "chest", study := a_study(), FRACTURED)
    run()
    spinemetry.decide(the_case(out), "AB", confirm=True)
    more = a_series(scans / "patient" / "more", study, FRACTURED, SliceThickness=5)
    assert run() == 1 and states(out) == [("suspected_fracture", "confirmed")]
    shutil.rmtree(more)
    assert run() == 1 and states(out) == [("suspected_fracture", "confirmed")]


def test_a_later_studys_dicom_report_tells_of_a_prior_that_was_screened_after_it(run, scans, out):
    run(a_series(scans / "later", a_study("H-1"), FRACTURED), dicom=True)
    report = the_case(out) / "report.dcm"
    assert b"2023-01-01" not in report.read_bytes()
    run(a_series(scans / "earlier", a_study("H-1", StudyDate="20230101")), dicom=True)
    assert b"2023-01-01" in report.read_bytes()


def test_series_that_were_screened_apart_become_one_case(run, scans, out):
    study = a_study()
    for name in ("abdomen", "chest"):
        run(a_series(scans / name, study, FRACTURED))
    spinemetry.decide(next(out.glob("chest-*")), "AB", confirm=True)
    run()
    assert states(out) == [("suspected_fracture", "confirmed")]
    run(scans / "chest")
    assert len(worklist(out)) == 2, "a part must not take the place of the whole"


def test_a_study_whose_series_are_all_new_is_not_covered_by_old_decisions(run, scans, out):
    a_series(scans, study := a_study(), FRACTURED)
    run()
    spinemetry.decide(the_case(out), "AB", dismiss=True)
    a_series(scans, study, FRACTURED)
    assert run() == 1 and states(out) == [("suspected_fracture", "unread")]


def first_level(out):
    """As a script, the worklist and Python see it."""
    levels = stored(out)["vertebrae"][0]["level"], spinemetry.load(the_case(out)).vertebrae[0].level
    [level] = {*levels, worklist(out)[0]["levels_assessed"].split()[0]}
    return level


def test_an_anchor_lasts_until_it_is_undone(run, scans, out):
    a_nifti(scans / "ct.nii", value=FRACTURED)
    for _ in range(2):
        run(options=ScreenOptions(anchor=(0, "T8")))
    assert first_level(out) == "T8" and len(spinemetry.load(the_case(out)).decisions) == 1
    assert (run(), first_level(out)) == (0, "T8")
    assert (run(options=THIN), first_level(out)) == (1, "T8")
    assert states(out) == [("suspected_fracture", "unread")]
    [decision] = spinemetry.load(the_case(out)).decisions
    spinemetry.decide(the_case(out), "AB", undo=decision.id)
    assert spinemetry.load(the_case(out)).vertebrae[0].level == "T10"


def ends(out):
    return sorted((curve["upper_vertebra"], curve["lower_vertebra"]) for curve in stored(out)["curves"])


def test_end_vertebrae_last_and_take_the_names_of_an_earlier_anchor(run, scans, out):
    a_nifti(scans / "film.nii", frames=1)
    run(task=QuickCobb, options=CobbOptions(anchor=(0, "T3")))
    run(task=QuickCobb, options=CobbOptions(end_vertebrae=(("T4", "T7"), (5, 8))))
    assert ends(out) == [(1, 4), (5, 8)]
    assert run(task=QuickCobb, options=CobbOptions("thesis")) == 1 and ends(out) == [(1, 4), (5, 8)]
    a_nifti(scans / "other.nii", frames=1)
    with pytest.raises(UsageError, match="--end-vertebrae belongs to one case"):
        run(task=QuickCobb, options=CobbOptions(end_vertebrae=((1, 4),)))


def test_a_plain_run_does_not_throw_away_a_users_points(run, scans, out, tmp_path):
    a_nifti(scans / "film.nii", frames=1)
    (points := tmp_path / "points.csv").write_text("x,y\n1,1\n")
    run(task=QuickCobb, points=points)
    assert run(task=QuickCobb) == 0 and worklist(out)[0]["finding"] == "Cobb 20°"
    assert run(task=QuickCobb, options=CobbOptions("thesis")) == 0 and "points" in worklist(out)[0]["reason"]
    points.write_text("x,y\n2,2\n")
    assert run(task=QuickCobb, points=points) == 1


def as_in_format_1(out, scan, settings, **changes):
    """Give the one case the name, fingerprint and permissions that the first release would have."""
    document = stored(out) | {"fingerprint": digest(digest(settings), stamp_of([scan]))}
    write_document(the_case(out) / "result.json", document | {"checksum": checksum(document)} | changes)
    the_case(out).rename(out / Case(str(scan), str(scan)).name).chmod(0o755)
    scan.chmod(0o600)  # so that only the fingerprint can tell that it is the same file


def test_a_corrected_case_of_the_first_release_stays_until_its_scan_is_replaced(run, scans, out):
    scan = a_nifti(scans / "ct.nii")
    run()
    as_in_format_1(out, scan, ("screen", "network", ["quick"], 5.0, None, [None, None]), comment="Agreed")
    assert run(version="newer") == 0 and "Not redone" not in worklist(out)[0]["reason"]
    assert stored(out)["comment"] == "Agreed" and not the_case(out).stat().st_mode & 0o007
    a_nifti(scan, value=FRACTURED)
    assert run() == 1 and states(out) == [("suspected_fracture", "unread")]


def test_the_first_releases_anchor_becomes_a_decision(run, scans, out):
    scan = a_nifti(scans / "ct.nii")
    run()
    as_in_format_1(out, scan, ("screen", "network", ["quick"], 5.0, (0, "T11"), [None, None]))
    assert run() == 1 and first_level(out) == "T10"
    assert [decision.note for decision in spinemetry.load(the_case(out)).decisions] == ["--anchor 2=T11"]


def test_a_film_of_the_first_release_keeps_its_folder_and_end_vertebrae_beside_a_ct(run, scans, out):
    film = a_nifti(scans / "film.nii", frames=2)
    run(film, task=QuickCobb)
    as_in_format_1(out, film, ("cobb", "learned", None, (2, 6), None))
    folder = the_case(out)
    assert run(film, task=QuickCobb) == 1 and (the_case(out), ends(out)) == (folder, [(2, 6)])
    assert (run(film), run(film, task=QuickCobb), len(worklist(out))) == (1, 0, 2)


def test_films_without_a_header_are_linked_in_the_order_given(run, scans, out):
    first, second = (a_nifti(scans / name, frames=1) for name in ("z.nii", "a.nii"))
    run(first, second, task=QuickCobb, in_order=True)
    run(task=QuickCobb)
    assert earlier_folders(next(out.glob("a-*"))) == (next(out.glob("z-*")),)
    with pytest.raises(UsageError, match="one film for each"):
        run(task=QuickCobb, in_order=True)
