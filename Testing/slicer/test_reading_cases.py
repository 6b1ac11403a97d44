"""Reading a folder of results in Slicer, case by case."""

import gc
import shutil
import weakref
from dataclasses import replace

import dicom_files
import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer
import vtk
from harness.files import save_scene
from harness.nodes import FLIP, census, of_class, outline_at, outlines, points
from harness.user import settle
from PIL import Image
from stored_cases import first_release_results, table_in

import spinemetry
from spinemetry.batch.running import run_batch
from spinemetry.batch.tasks import CobbTask, ScreenTask
from spinemetry.cases.priors import link_in_order
from spinemetry.imaging.image_files import image_of
from spinemetry.scene.batches import ThisProcess
from spinemetry.scene.record import READER
from spinemetry.simulation.ct import synthetic_ct
from spinemetry.simulation.radiograph import synthetic_film

OPEN = "Open a results folder..."


@pytest.fixture(scope="module")
def batch(tmp_path_factory, phantom):
    """A fractured and a sound CT, and a film."""
    root = tmp_path_factory.mktemp("batch")
    sitk.WriteImage(image_of(phantom.ct), root / "broken.nrrd")
    sitk.WriteImage(image_of(synthetic_ct(list(phantom.centres_lps), {}).ct), root / "sound.nrrd")
    Image.fromarray(synthetic_film().pixels).save(root / "film.png")
    np.savetxt(
        root / "points.csv", synthetic_film().midpoints[[10, 29]], delimiter=",", header="x,y", comments=""
    )
    run_batch(ScreenTask(), sorted(root.glob("*.nrrd")), root / "out", ThisProcess())
    run_batch(CobbTask(points=root / "points.csv"), [root / "film.png"], root / "out", ThisProcess())
    return root


@pytest.fixture
def out(batch, tmp_path, monkeypatch):
    """A copy to decide on. From here on, nothing may be measured again."""
    for name in ("ct.record.screen", "radiograph.record.cobb"):
        monkeypatch.setattr(f"spinemetry.scene.{name}", None)
    qt.QSettings().setValue(READER, "AB")
    return shutil.copytree(batch / "out", tmp_path / "out")


def case(out, name):
    [folder] = out.glob(f"{name}-*")
    return folder


def statuses(out):
    return {row["case"].partition("-")[0]: row["status"] for row in table_in(out / "worklist.csv")}


def test_keys_settle_one_case_after_another(out, open_panel, views, phantom):
    panel = open_panel("FractureScreening")
    panel.press(OPEN, out)
    assert (panel.message, panel.notice) == ("", "")
    assert "2 of 2 cases are unread" in panel.widget.worklist.label.text
    assert np.array_equal(slicer.util.arrayFromVolume(views["Green"].background), phantom.ct.voxels)
    assert views["Yellow"].centre * FLIP == pytest.approx(phantom.centres_lps["L1"], abs=5)

    panel.key("C")
    [decision] = spinemetry.load(case(out, "broken")).decisions
    assert decision.reader == "AB"
    assert statuses(out) == {"broken": "confirmed", "sound": "unread", "film": "unread"}
    panel.key("U")
    assert statuses(out)["broken"] == "unread"
    panel.key("3")
    assert max(v.grade for v in spinemetry.load(case(out, "broken")).vertebrae if v.confirmed) == 3

    panel.key("N")
    assert panel.widget.subject().GetName() == case(out, "sound").name
    assert len(of_class("ScalarVolume")) == 2
    panel.key("Shift+D")
    assert statuses(out)["sound"] == "dismissed"
    panel.key("N")
    assert panel.message == "No other case is unread."
    panel.key("P")
    assert panel.verdict.startswith("Confirmed vertebral fracture")

    panel.leave()
    panel.key("Shift+D")
    assert statuses(out)["broken"] == "confirmed"


def test_a_drag_is_one_decision_and_other_readers_keep_theirs(out, open_panel, views, phantom):
    panel, folder = open_panel("FractureScreening"), case(out, "broken")
    panel.press(OPEN, out)
    spinemetry.decide(folder, "CD", confirm=True)
    front = points(outline_at(phantom.centres_lps["L2"]))[1]
    views["Yellow"].drag(front, front - [0, 0, 5], release=False)
    views["Yellow"].mouse("MouseMove", front - [0, 0, 13])
    assert len(spinemetry.load(folder).decisions) == 1
    views["Yellow"].mouse("LeftButtonRelease", front - [0, 0, 13])
    settle()
    stored, shown = spinemetry.load(folder), panel.logic.result(panel.widget.subject())
    assert [decision.reader for decision in stored.decisions] == ["CD", "AB"]
    assert [(v.grade, v.reader) for v in stored.vertebrae] == [(v.grade, v.reader) for v in shown.vertebrae]
    assert max(v.grade or 0 for v in stored.vertebrae) == 3
    for _ in range(2):
        panel.press("Undo")
    assert panel.message == "There is nothing of yours to undo."
    assert spinemetry.load(folder).status == "confirmed"
    panel.press("Screen for fractures")
    assert "from a worklist" in panel.message


def test_a_films_line_is_dragged_and_its_angle_confirmed(out, open_panel, views):
    panel, folder = open_panel("EndplateRegistration"), case(out, "film")
    before = spinemetry.load(folder).curves[0].cobb_deg
    panel.press(OPEN, out)
    assert panel.notice == ""
    left, right = points(panel.logic.line(panel.widget.subject(), 0, "upper"))
    views["Yellow"].drag(right, right + np.array([0, 0.3 * np.linalg.norm(right - left), 0]))
    settle()
    panel.key("C")
    stored = spinemetry.load(folder)
    assert stored.status == "confirmed"
    assert stored.curves[0].cobb_deg == pytest.approx(of_class("MarkupsAngle")[0].GetAngleDegrees(), abs=0.01)
    assert stored.curves[0].cobb_deg == pytest.approx(before + 16, abs=4)


@pytest.mark.parametrize("instead", ["sound.nrrd", "missing.nrrd"])
def test_an_input_that_is_gone_or_replaced_gives_way_to_the_stored_pictures(
    out, batch, open_panel, views, phantom, instead, monkeypatch
):
    monkeypatch.setattr("spinemetry.cases.stored_case.StoredCase.source", str(batch / instead))
    panel = open_panel("FractureScreening")
    panel.press(OPEN, out)
    assert "pictures stored with the case" in panel.notice
    assert len(slicer.util.arrayFromVolume(views["Green"].background)) > 9
    for name in ("Yellow", "Green"):
        x, y = views[name].to_screen(phantom.centres_lps["L2"] * FLIP)
        marrow = views[name].picture()[y - 9 : y + 9, x - 20 : x - 8]
        assert np.median(marrow) == pytest.approx(255 * (135 + 200) / 1000, abs=20)
    panel.key("C")
    assert statuses(out)["broken"] == "confirmed"


def test_each_series_of_a_study_can_be_shown_and_decided_on(phantom, open_panel, views, tmp_path):
    study, ct = dicom_files.a_study("P1"), synthetic_ct(["T9", "T10", "T11", "T12", "L1", "L2", "L3"]).ct
    cut = len(ct.voxels) // 2
    for number, frames in enumerate((slice(0, cut + 20), slice(cut, None))):
        half = replace(ct, voxels=ct.voxels[frames], origins=ct.origins[frames])
        dicom_files.write(tmp_path / f"in/{number}", dicom_files.slices(half, study, SeriesNumber=number + 1))
    run_batch(ScreenTask(), [tmp_path / "in"], tmp_path / "out", ThisProcess())
    panel = open_panel("FractureScreening")
    panel.press(OPEN, tmp_path / "out")
    series, rows = panel.widget.series, panel.rows
    assert (series.count, panel.notice) == (2, "")
    panel.key("C")
    panel.pick(series, series.itemText(1 - series.currentIndex))
    assert panel.rows.keys() != rows.keys()
    assert len(outlines()) == len(panel.rows)
    assert panel.verdict.startswith("Confirmed vertebral fracture")


def test_a_cases_earlier_ct_is_shown_beside_it_at_the_same_vertebra(out, open_panel, views, phantom):
    link_in_order([case(out, "sound"), case(out, "broken")])
    panel = open_panel("FractureScreening")
    panel.press(OPEN, out)
    assert "new since" in panel.verdict
    panel.key("E")
    panel.choose_row(list(panel.rows)[-1])
    earlier = spinemetry.load(case(out, "sound")).vertebrae[-1]
    assert views["Green"].background.GetName() == "Earlier study"
    assert views["Green"].centre * FLIP == pytest.approx(earlier.centre_lps, abs=1)


def test_a_cases_earlier_film_is_shown_beside_it(out, open_panel, views):
    folder = case(out, "film")
    link_in_order([earlier := shutil.copytree(folder, out / "earlier"), folder])
    spinemetry.decide(earlier, "CD", confirm=True)
    panel = open_panel("EndplateRegistration")
    panel.press(OPEN, out)
    panel.key("E")
    assert views["Green"].background.GetName() == "Earlier film"
    assert "Earlier lines" in [node.GetName() for node in views["Green"].overlays]
    assert not set(views["Green"].overlays) & set(views["Yellow"].overlays)


def test_cases_of_the_first_release_are_read_without_their_images(open_panel, views, tmp_path, monkeypatch):
    monkeypatch.setattr("spinemetry.cases.stored_case.StoredCase.source", str(tmp_path / "missing"))
    first_release_results(tmp_path)
    for module in ("FractureScreening", "EndplateRegistration"):
        panel = open_panel(module)
        panel.press(OPEN, tmp_path)
        assert panel.rows
        assert "no picture was stored" in panel.notice
        panel.leave()


def test_a_damaged_case_is_named_and_passed_over(out, open_panel):
    (case(out, "broken") / "images.npz").write_bytes(b"damaged")
    panel = open_panel("FractureScreening")
    panel.press(OPEN, out)
    assert "images.npz" in panel.message
    panel.press("Next unread")
    assert panel.widget.subject().GetName() == case(out, "sound").name


def test_nothing_of_a_case_stays_behind_or_is_saved(out, open_panel, scene, views, tmp_path):
    panel, tree = open_panel("FractureScreening"), scene.GetSubjectHierarchyNode()
    before = census()
    panel.press(OPEN, out)
    sizes = scene.GetNumberOfNodes(), tree.GetNumberOfItems()
    gone = [weakref.ref(each) for each in (panel.widget.record, panel.widget.subject(), *outlines())]
    voxels = vtk.vtkWeakReference()
    voxels.Set(panel.widget.subject().GetImageData().GetPointData().GetScalars())
    for _ in range(2):
        panel.key("N")
    gc.collect()
    assert (scene.GetNumberOfNodes(), tree.GetNumberOfItems()) == sizes
    assert not any(each() for each in gone)
    assert voxels.Get() is None
    assert census() == before
    save_scene(tmp_path / "saved/scene.mrml")
    assert [path.name for path in (tmp_path / "saved").iterdir()] == ["scene.mrml"]
