"""A folder of cases: loading them in any format, and keeping every file in step with the decisions."""

import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from stored_cases import a_ct, a_film, first_release_results, stored, table_in

import spinemetry
from spinemetry.batch.folders import set_aside
from spinemetry.cases.deciding import record
from spinemetry.cases.migration import stated_result
from spinemetry.cases.replacing import store
from spinemetry.cases.result_file import document_as_read, result_document
from spinemetry.cases.stored_case import open_case
from spinemetry.errors import InputError
from spinemetry.reports import redrawing
from spinemetry.reports.results_folder import ResultsFolder, make_results_folder

WEDGE = ("wedge", 0.35)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def case(out):
    folder = stored(out, "a", a_ct(T12=WEDGE))
    ResultsFolder(out).refresh()
    return folder


def edit(folder, change):
    document = json.loads((folder / "result.json").read_text())
    change(document)
    (folder / "result.json").write_text(json.dumps(document))


def grades(folder):
    return [vertebra.grade for vertebra in spinemetry.load(folder).vertebrae]


@pytest.mark.parametrize(("make", "kind"), [(a_ct, "ct"), (a_film, "radiograph")])
def test_a_result_comes_back_as_it_was_stored(out, make, kind):
    folder = stored(out, "a", result := make())
    document = result_document(spinemetry.load(str(folder)), "")
    assert document == result_document(result, "") and (document["format"], document["kind"]) == (2, kind)


def test_a_saved_result_keeps_its_slab_and_its_decisions(tmp_path):
    spinemetry.decide(first := a_ct(T12=WEDGE).save(tmp_path / "first"), reader="AB", grades={"T12": 3})
    copy = spinemetry.load(spinemetry.load(first).save(tmp_path / "copy"))
    assert (copy.status, copy.vertebrae[2].grade, copy.measured.vertebrae[2].grade) == ("confirmed", 3, 2)
    assert copy.spine.bodies[2].outline == pytest.approx(a_ct(T12=WEDGE).spine.bodies[2].outline, abs=0.01)
    assert "<img" in (first / "report.html").read_text() and not (tmp_path / "worklist.csv").exists()
    (first / "result.json").unlink()
    for taken in (tmp_path / "copy", first):
        with pytest.raises(InputError, match="already holds results"):
            a_ct().save(taken)


def test_damaged_images_cost_a_report_only_its_pictures(tmp_path):
    folder = a_ct(T12=WEDGE).save(tmp_path / "case")
    (folder / "images.npz").write_text("?")
    spinemetry.decide(folder, reader="AB", dismiss=True)
    assert "No vertebral fracture found" in (folder / "report.html").read_text()
    assert spinemetry.load(folder).status == "dismissed"


def test_a_result_is_brief_in_a_notebook_and_gives_its_picture_and_table():
    result = a_ct(T12=WEDGE)
    assert repr(result).startswith("<Screening: suspected_fracture; T12 moderate") and len(repr(result)) < 120
    assert "<img" in result._repr_html_() and "Suspected vertebral fracture" in result._repr_html_()
    assert [row["grade"] for row in result.table()] == [0, 0, 2, 0, 0, 0]
    assert "30°" in repr(a_film()) and "30°" in a_film()._repr_html_()
    assert a_film().table()[0]["angle_deg"] == pytest.approx(30)
    pytest.importorskip("pandas")
    assert result.to_dataframe().set_index("level").grade["T12"] == 2


def test_every_file_follows_a_decision_and_its_undoing(out, case):
    measured, before = (case / "result.json").read_bytes(), (out / "all-vertebrae.csv").read_text()
    spinemetry.decide(case, reader="AB", grades={"T12": 3})
    [row], [referral] = table_in(out / "worklist.csv"), table_in(out / "referrals.csv")
    assert (row["status"], row["worst_grade"], row["study_date"]) == ("confirmed", "3", "2025-03-10")
    assert (referral["patient_id"], referral["fractures"]) == ("P1", "T12 severe")
    body = table_in(out / "all-vertebrae.csv")[2]
    assert (body["grade"], body["measured_grade"], body["reader"]) == ("3", "2", "AB")
    assert all(
        "T12" in (text := page.read_text()) and "severe by" in text for page in out.rglob("[ir]*[xt].html")
    )

    spinemetry.decide(case, reader="AB", undo=True)
    assert table_in(out / "referrals.csv") == [] and (out / "all-vertebrae.csv").read_text() == before
    assert "severe by" not in (case / "report.html").read_text()
    assert (case / "result.json").read_bytes() == measured and len(open_case(case).decisions) == 2


def test_a_decision_whose_process_was_killed_reaches_the_files_at_the_next_refresh(out, case):
    record(case, "AB", dismiss=True)
    (case / "decisions" / ".half.json.0a.partial").write_text("{")
    assert ResultsFolder(out).refresh()[0].status == "dismissed"
    assert "No vertebral fracture found" in (case / "report.html").read_text()


def test_readers_who_decide_at_once_lose_nothing(out, case):
    levels = [vertebra.level for vertebra in a_ct().vertebrae]
    with ThreadPoolExecutor(len(levels)) as pool:
        list(pool.map(lambda level: spinemetry.decide(case, reader=level, grades={level: 1}), levels))
    assert [(row["grade"], row["reader"]) for row in table_in(out / "all-vertebrae.csv")] == [
        ("1", level) for level in levels
    ]
    assert (case / "report.html").read_text().count("is a fracture of grade 1") == len(levels)
    assert not list(out.glob("*-edited-*"))


def test_a_slow_writer_does_not_leave_its_older_lists_standing(out, case, monkeypatch):
    write = ResultsFolder._write_lists

    def overtaken(folder, entries):
        monkeypatch.undo()
        spinemetry.decide(case, reader="CD", dismiss=True)
        return write(folder, entries)

    monkeypatch.setattr(ResultsFolder, "_write_lists", overtaken)
    spinemetry.decide(case, reader="AB", confirm=True)
    assert table_in(out / "worklist.csv")[0]["status"] == "dismissed" and not table_in(out / "referrals.csv")


def test_decisions_outlast_a_rerun_and_a_vanished_input(out, case):
    shown = open_case(case).version
    spinemetry.decide(case, reader="AB", confirm=True)
    stored(out, "a", a_ct(T12=("wedge", 0.45)))
    (case / "failure.json").write_text(json.dumps({"format": 2, "source": "a.nii", "reason": "gone"}))
    [row] = ResultsFolder(out).refresh()
    assert (row.status, row.worst_grade, row.reason) == ("confirmed", 2, "Not redone: gone")
    assert "by the reader" in (case / "report.html").read_text()
    with pytest.raises(InputError, match="measured again"):
        record(case, "CD", dismiss=True, version=shown)


def test_only_the_cases_that_have_changed_are_opened(out, case, monkeypatch):
    opened, listed = [], redrawing.entry_of
    monkeypatch.setattr(redrawing, "entry_of", lambda folder: opened.append(folder.name) or listed(folder))
    stored(out, "b", a_ct())
    assert [row.case for row in ResultsFolder(out).refresh()] == ["a", "b"] and opened == ["b"]
    shutil.rmtree(case)
    code = f"import sys, spinemetry.reports.results_folder as r; r.ResultsFolder({str(out)!r}).refresh()"
    subprocess.run([sys.executable, "-c", code + "; sys.exit('numpy' in sys.modules)"], check=True)
    assert {row["case"] for row in table_in(out / "all-vertebrae.csv")} == {"b"}


def test_a_decision_on_an_earlier_study_reaches_the_later_ones_row_and_report(out, case):
    later = stored(out, "b", a_ct(study_date="2026-01-05", T12=WEDGE))
    assert "T12 unchanged since 2025-03-10" in ResultsFolder(out).refresh()[1].change
    spinemetry.decide(case, reader="AB", confirm=True)
    [row] = [row for row in table_in(out / "worklist.csv") if row["case"] == "b"]
    assert "confirmed by AB" in row["change"] and "confirmed by AB" in (later / "report.html").read_text()
    shutil.rmtree(case)
    assert ResultsFolder(out).refresh()[0].change == "" and spinemetry.load(later).comparison is None


def test_a_list_that_the_nurse_has_written_in_is_kept(out, case):
    (out / "referrals.csv").write_text("Rang P1")
    spinemetry.decide(case, reader="AB", confirm=True)
    assert [path.read_text() for path in out.glob("*-edited-*")] == ["Rang P1"]


@pytest.mark.parametrize("umask", [0o000, 0o022, 0o077])
def test_results_are_for_the_owners_group_alone(out, umask):
    before = os.umask(umask)
    try:
        make_results_folder(out)
        spinemetry.decide(stored(out, "a", a_ct(T12=WEDGE)), reader="AB", confirm=True)
    finally:
        os.umask(before)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (out, *out.rglob("*"))}
    assert modes == {(True, 0o2770), (False, 0o660)}


@pytest.mark.parametrize(
    ("change", "verdict", "status"),
    [
        (lambda d: d["vertebrae"][2].update(grade=0), "no_fracture_found", "dismissed"),
        (lambda d: d["vertebrae"][2].update(finding="deformity"), "no_fracture_found", "dismissed"),
        (lambda d: d["vertebrae"][4].update(grade=3), "suspected_fracture", "confirmed"),
        (lambda d: d.update(verdict="no_fracture_found"), "no_fracture_found", "dismissed"),
        (lambda d: d["vertebrae"][2].update(level="T11"), "suspected_fracture", "unread"),
        (lambda d: d["vertebrae"][2].update(finding="uncertain"), "suspected_fracture", "unread"),
        (lambda d: d.update(verdict="review"), "review", "unread"),
    ],
)
def test_an_edit_of_the_result_file_is_a_decision_that_every_file_follows(out, case, change, verdict, status):
    edit(case, change)
    [row] = ResultsFolder(out).refresh()
    assert (row.verdict, row.status, row.corrected) == (verdict, status, True)
    assert "A reader" in (case / "report.html").read_text()
    stored(out, "a", a_ct(T12=WEDGE))
    assert (spinemetry.load(case).verdict, len(list(case.glob("earlier-result-*")))) == (verdict, 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda case: (case / "result.json").write_text("{"), "damaged"),
        (lambda case: edit(case, lambda d: d.update(format=99)), "needs a newer"),
        (
            lambda case: edit(case, lambda d: d["vertebrae"][1].update(grade="two")),
            "grade: it can't be 'two'",
        ),
        (lambda case: edit(case, lambda d: d["vertebrae"][1].update(level="T99")), "T99"),
        (lambda case: edit(case, lambda d: d.update(scan=[1])), "scan: it can't be"),
        (lambda case: edit(case, lambda d: d["vertebrae"][1].pop("outline_lps")), "outline_lps"),
        (
            lambda case: (case / "decisions" / f"{record(case, 'A', note='x').id}.json").write_text(""),
            "damaged",
        ),
    ],
)
def test_a_case_that_cannot_be_read_says_why_and_is_still_listed(out, case, damage, message):
    damage(case)
    with pytest.raises(InputError, match=message):
        spinemetry.load(case)
    [row] = ResultsFolder(out).refresh()
    assert row.verdict == "failed" and message in row.reason


@pytest.mark.parametrize(
    "names",
    [
        ["decisions/other.json"],
        ["decisions/other.json", ".entry.json"],
        ["decisions/{id}.json"],
        ["result.json"],
        ["failure.json"],
    ],
)
def test_a_confirmed_patient_stays_on_the_nurses_list_whatever_file_is_damaged(out, case, names):
    decision = spinemetry.decide(case, reader="AB", confirm=True, referred=True)
    for name in names:
        (case / name.format(id=decision.id)).write_text("{")
    (case / "report.html").touch()
    [row], [referral] = ResultsFolder(out).refresh(), table_in(out / "referrals.csv")
    assert (referral["patient_id"], referral["status"], referral["reader"]) == ("P1", "referred", "AB")
    assert referral["fractures"].startswith("T12 moderate") and "damaged" in row.reason


@pytest.mark.parametrize(
    ("old", "new", "listed"), [("1.2", "1.2", ["P1"]), ("1.2", "1.3", []), (None, None, ["P1"])]
)
def test_a_study_whose_images_were_replaced_keeps_its_patient_listed_until_it_is_read(out, old, new, listed):
    def of_study(result, uid):
        return replace(result, scan=replace(result.scan, study_uid=uid))

    record(case := stored(out, "a", of_study(a_ct(T12=WEDGE), old)), "AB", confirm=True)
    set_aside(case, [], "mark")
    stored(out, "a", of_study(a_ct(), new))
    ResultsFolder(out).refresh()
    assert [referral["patient_id"] for referral in table_in(out / "referrals.csv")] == listed
    spinemetry.decide(case, reader="AB", dismiss=True)
    assert table_in(out / "referrals.csv") == []


def test_a_renumbered_vertebra_keeps_its_number_in_the_mask(out):
    measured = a_ct()
    measured = replace(measured, vertebrae=tuple(replace(v, volume_ml=30.0) for v in measured.vertebrae))
    spinemetry.decide(case := stored(out, "a", measured), "AB", levels={"T12": "T11"})
    rows = {row["level"]: (row["mask_label"], row["volume_ml"]) for row in spinemetry.load(case).table()}
    assert rows["T11"] == (19, 30.0)
    assert {row["mask_label"] for row in a_ct().table()} == {None}


def test_a_case_is_listed_again_once_its_decision_can_be_read(out, case):
    path = case / "decisions" / f"{record(case, 'AB', confirm=True).id}.json"
    whole, folder = path.read_text(), ResultsFolder(out)
    path.write_text(whole[:50])
    assert folder.rows()[0].verdict == "failed"
    path.write_text(whole)
    assert folder.rows()[0].confirmed == "T12 moderate"


def test_the_worklist_says_where_readers_disagree(out, case):
    record(case, "AB", confirm=True)
    record(case, "CD", dismiss=True)
    assert ResultsFolder(out).row("a").doubts == "Readers disagree on T12."
    record(case, "ab", dismiss=True)
    assert ResultsFolder(out).row("a").doubts == ""


def test_loading_the_whole_folder_names_a_case_in_it(out, case):
    with pytest.raises(InputError, match="holds cases, but isn't one"):
        spinemetry.load(out)


def test_a_result_file_that_shows_decisions_keeps_in_step_with_later_ones(out, case):
    record(case, "AB", levels={"T12": "L1"})
    store(case, document_as_read(spinemetry.load(case), "a.nii"), {}, "")
    spinemetry.decide(case, reader="AB", undo=True)
    assert json.loads((case / "result.json").read_text())["vertebrae"][2]["level"] == "T12"
    assert not open_case(case).edited


def test_a_result_file_shows_a_finding_that_only_an_earlier_study_makes(out):
    stored(out, "earlier", a_ct(study_date="2024-01-05"))
    later = stored(out, "later", a_ct(T12=("wedge", 0.18)))
    version = open_case(later).version
    ResultsFolder(out).refresh()
    case = open_case(later)
    assert (case.document["verdict"], case.measured.verdict) == ("review", "no_fracture_found")
    assert (case.version, case.edited) == (version, False) and "new since" in case.document["summary"]


def contains(whole, part):
    if isinstance(part, dict):
        return all(contains(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.parametrize("name", ["ct", "film", "volume"])
def test_format_1_opens_whole(out, name):
    folder = first_release_results(out)[name]
    old, result = json.loads((folder / "result.json").read_text()), spinemetry.load(folder)
    new = result_document(result.measured or result, old["source"])
    assert contains(new, {key: old[key] for key in old.keys() & new.keys() - {"format", "software"}})
    assert old.keys() - new.keys() <= {"summary", "dicom", "fingerprint", "checksum"}
    assert result.verdict == old["verdict"]


def test_bodies_that_format_1_sent_to_review_together_are_findings(out):
    document = json.loads((first_release_results(out)["ct"] / "result.json").read_text())
    named = [vertebra["level"] for vertebra in document["vertebrae"] if vertebra["grade"] == 0][:3]
    document["reason"] = f"L5: metal; {', '.join(named)}: each close to mild height loss"
    assert [v.level for v in stated_result(document).vertebrae if v.finding == "uncertain"] == named


def test_a_hand_edit_of_format_1_is_a_decision_that_can_be_undone(out):
    folder = first_release_results(out)["ct-edited"]
    result = spinemetry.load(folder)
    assert (result.status, result.verdict) == ("dismissed", "no_fracture_found")
    assert (result.measured.verdict, result.vertebrae[2].measured_grade) == ("suspected_fracture", 2)
    spinemetry.decide(folder, reader="AB", undo=result.decisions[0].id)
    assert grades(folder) == [0, 0, 2, 0, 0] and not list(out.glob("*-edited-*.*"))
    assert "data:image/jpeg" in (folder / "report.html").read_text()


def test_corrections_from_the_first_releases_slicer_outlast_a_rerun(out):
    cases = first_release_results(out)
    assert grades(cases["ct-slicer"]) == [0, 0, 3, 2, 0]
    stored(out, cases["ct-slicer"].name, spinemetry.load(cases["ct"]))
    assert (
        grades(cases["ct-slicer"]) == [0, 0, 3, 2, 0] and open_case(cases["ct-slicer"]).status == "confirmed"
    )

    corrected = spinemetry.load(cases["volume"])
    stored(out, cases["volume"].name, spinemetry.load(cases["film"]))
    again = spinemetry.load(cases["volume"])
    assert [curve.cobb_deg for curve in again.curves] == pytest.approx(
        [corrected.curves[0].cobb_deg], abs=1e-3
    )
    assert np.array_equal(*([line.accepted for line in r.endplates] for r in (again, corrected)))
