"""Endplate Registration, driven through its panel and with the mouse."""

import json
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from subprocess import CalledProcessError

import numpy as np
import pytest
import qt
import slicer
from harness.nodes import census, column, folder_of, moved, of_class, points, turn, warp
from harness.user import settle
from scipy import ndimage

import spinemetry
from EndplateRegistration import EndplateRegistrationLogic
from spinemetry.endplates.editing import with_level
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.imaging.turns import Turn
from spinemetry.reports.cobb_wording import sentence
from spinemetry.scene.radiograph.record import FilmRecord
from spinemetry.scene.volumes import to_world
from spinemetry.simulation.radiograph import PIXEL_MM, synthetic_film

MEASURE = "Measure automatically"


@cache
def expected():
    return spinemetry.cobb(synthetic_film().pixels)


def midpoints(*places):
    return np.array([expected().endplates[place].ends_px.mean(axis=0) for place in places])


def in_ras(pixels):
    return np.c_[-PIXEL_MM * pixels, np.zeros(len(pixels))]


def largest_angle():
    return max(angle.GetAngleDegrees() for angle in of_class("MarkupsAngle"))


@pytest.fixture
def panel(open_panel, views, a_film):
    return open_panel("EndplateRegistration")


@pytest.fixture
def measured(panel, a_film):
    """With a few lines, which are quicker to draw than all."""
    panel.logic.process(a_film, midpoints(10, 11, 12, 13, 14, 15))
    panel.press("Show in the views")
    return panel


def test_one_button_gives_the_command_lines_angles_and_draws_them(panel, a_film, tmp_path):
    panel.press(MEASURE)
    assert sentence(expected()) in panel.verdict
    assert largest_angle() == pytest.approx(expected().curves[0].cobb_deg, abs=0.01)
    for endplate in expected().endplates:
        line = panel.logic.line(a_film, endplate.vertebra, endplate.side)
        red, green, _ = line.GetDisplayNode().GetSelectedColor()
        assert points(line) == pytest.approx(in_ras(endplate.ends_px), abs=1e-3)
        assert (green > red) == ("?" not in line.GetName()) == endplate.accepted
        assert folder_of(line) == "Synthetic radiograph Spinemetry"
    wedges = [wedge.wedge_deg for wedge in expected().wedges]
    assert column(of_class("Table")[0], "Wedge (degrees)") == pytest.approx(wedges, abs=0.051)
    panel.press("Export results...", tmp_path)
    [path] = tmp_path.glob("*/result.json")
    assert json.loads(path.read_text())["curves"][0]["cobb_deg"] == pytest.approx(
        expected().curves[0].cobb_deg
    )
    assert "Cobb angle" in path.with_name("report.html").read_text()


def test_each_clicked_endplate_is_fitted_as_it_is_placed(panel, a_film, views):
    slicer.util.setSliceViewerLayers(background=a_film)
    views["Red"].logic.FitSliceToAll()
    interaction = slicer.app.applicationLogic().GetInteractionNode()
    panel.press("Click endplates")
    for count, click in enumerate(in_ras(midpoints(12, 29, 13)), start=1):
        views["Red"].click(click)
        settle()
        assert len(of_class("MarkupsLine")) == len(panel.rows) == count
    panel.press("Click endplates")
    assert not of_class("MarkupsFiducial")
    assert interaction.GetCurrentInteractionMode() == interaction.ViewTransform
    assert not interaction.GetPlaceModePersistence()
    for line, place in zip(panel.logic.result(a_film).endplates, (12, 29, 13), strict=True):
        assert line.side == expected().endplates[place].side
        assert line.tilt_deg == pytest.approx(expected().endplates[place].tilt_deg, abs=2)
    panel.press(MEASURE, False)
    assert len(panel.rows) == 3
    for count in (2, 1, 0):
        panel.press("Undo")
        assert len(panel.rows) == count


def test_a_deleted_line_comes_back_with_a_click(measured, a_film):
    measured.choose_row(list(measured.rows)[2])
    measured.press("Delete")
    measured.logic.addEndplate(a_film, in_ras(midpoints(12))[0])
    assert len(measured.logic.result(a_film).endplates) == 6


def test_dragging_a_line_updates_the_angles_and_survives_reopening(measured, a_film, views, reopen):
    before, (left, right) = largest_angle(), points(measured.logic.line(a_film, 0, "upper"))
    target = right + np.array([0, 0.3 * np.linalg.norm(right - left), 0])
    views["Yellow"].drag(right, target, release=False)
    assert largest_angle() == pytest.approx(before + 16, abs=4)
    views["Yellow"].mouse("LeftButtonRelease", target)
    settle()
    rows, verdict, angle = measured.rows, measured.verdict, largest_angle()
    assert f"{angle:.0f}°" in verdict
    reopen()
    assert (measured.rows, measured.verdict, largest_angle()) == (rows, verdict, pytest.approx(angle))
    measured.press(MEASURE, False)


def test_the_user_can_choose_the_end_vertebrae(measured, a_film):
    measured.choose_row(next(iter(measured.rows)))
    measured.pick(measured.widget.level, "T6")
    measured.press("Rename to")
    measured.pick(measured.widget.upper, "T7")
    measured.pick(measured.widget.lower, "T8")
    tilts = [line.tilt_deg for line in measured.logic.result(a_film).endplates]
    assert "from T7 to T8" in measured.verdict
    assert largest_angle() == pytest.approx(abs(tilts[5] - tilts[2]), abs=0.01)
    measured.pick(measured.widget.lower, "T6")
    assert "must lie above" in measured.message
    measured.pick(measured.widget.upper, "Automatic")
    assert largest_angle() == pytest.approx(
        max(abs(tilts[b] - tilts[a]) for a, b in ((0, 3), (0, 5), (2, 5))), abs=0.01
    )


def test_rejecting_an_end_line_calls_for_review_and_lines_can_be_deleted(measured, a_film, scene):
    result = measured.logic.result(a_film)
    measured.choose_row(f"{result.endplates[result.curves[0].endplates[0]].name} upper")
    measured.press("Reject")
    assert "rests on a doubtful endplate" in measured.verdict
    measured.press("Delete")
    scene.RemoveNode(measured.logic.line(a_film, 2, "lower"))
    settle()
    assert len(measured.rows) == len(of_class("MarkupsLine")) == 4


def test_cancelling_a_rerun_keeps_the_earlier_lines(measured):
    before, rows = census(), measured.rows
    qt.QTimer.singleShot(0, measured.button(MEASURE).click)
    measured.widget.actions.bar.valueChanged.connect(measured.button("Cancel").click)
    settle()
    assert "Cancelled" in measured.message
    assert (census(), measured.rows) == (before, rows)


def test_the_thesiss_method_and_parameters_are_used(panel, a_film):
    clicks = midpoints(24, 25)
    usual = panel.logic.process(a_film, clicks, method="thesis")
    same = spinemetry.cobb(synthetic_film().pixels, clicks, method="thesis")
    assert [line.tilt_deg for line in usual.endplates] == [line.tilt_deg for line in same.endplates]
    settle()
    panel.pick(panel.widget.choices.settings["method"].widget, "Thesis (Ramirez)")
    panel.widget.choices.settings["thesis"].numbers[1].set(6)
    changed = panel.logic.process(a_film, clicks, **panel.widget.options())
    assert changed.method == "thesis"
    assert [line.tilt_deg for line in changed.endplates] != [line.tilt_deg for line in usual.endplates]


def test_a_colour_film_lying_on_its_side_is_measured_as_a_transform_shows_it():
    pixels = np.repeat(np.rot90(synthetic_film().pixels)[None, ..., None], 3, axis=-1)
    matrix = np.diag([-0.6, -0.6, 1, 1])
    film = slicer.util.addVolumeFromArray(pixels, matrix, nodeClassName="vtkMRMLVectorVolumeNode")
    moved(film, turn(90, (0, 0, 1), shift=(-0.6 * (pixels.shape[1] - 1), 0, 0)))
    logic, clicks = (
        EndplateRegistrationLogic(),
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode"),
    )
    slicer.util.updateMarkupsControlPointsFromArray(clicks, in_ras(midpoints(10, 29)))
    upright = spinemetry.cobb(synthetic_film().pixels, midpoints(10, 29))
    assert logic.process(film, clicks).curves[0].cobb_deg == pytest.approx(
        upright.curves[0].cobb_deg, abs=0.1
    )
    assert points(logic.line(film, 0, "upper")) == pytest.approx(
        in_ras(upright.endplates[0].ends_px), abs=0.1
    )


def test_a_film_that_its_header_turns_upright_keeps_its_lines_on_the_bone(monkeypatch):
    turn, upright = Turn(transposed=True, mirror_x=True), synthetic_film().pixels
    header = Radiograph(np.empty(0), patient_side_on_right="left", turn=turn)
    monkeypatch.setattr("spinemetry.scene.radiograph.record.film_header", lambda node: header)
    film = slicer.util.addVolumeFromArray(
        upright[:, ::-1].T[None].copy(), np.diag([-PIXEL_MM, -PIXEL_MM, 1, 1])
    )
    logic, size = EndplateRegistrationLogic(), np.array(upright.shape[::-1])
    for click in in_ras(turn.undone(midpoints(10, 29), size)):
        logic.addEndplate(film, click)
    assert logic.result(film).curves[0].convex_side == "left"
    assert points(logic.line(film, 0, "upper")) == pytest.approx(
        in_ras(turn.undone(expected().endplates[10].ends_px, size)), abs=2
    )


def test_a_lateral_film_shows_its_kyphosis_and_lordosis(panel, a_film):
    lateral = with_level(replace(expected(), view="lateral", facing="right"), 0, "T2")
    FilmRecord.begin(a_film, measured=lateral, header=Radiograph(np.empty(0)))
    settle()
    angles = {angle.GetName().rstrip(" ?"): angle.GetAngleDegrees() for angle in of_class("MarkupsAngle")}
    assert angles["Kyphosis"] == pytest.approx(abs(lateral.sagittal.kyphosis_deg), abs=0.01)
    assert angles["Lordosis"] == pytest.approx(abs(lateral.sagittal.lordosis_deg), abs=0.01)
    assert "sacral slope" in panel.verdict
    assert not panel.widget.upper.enabled


def test_a_warped_film_is_measured_as_it_is_shown(a_film):
    moved(
        a_film,
        warp(lambda ras: np.c_[0 * ras[:, 0], (ras[:, 0] + 150) * (ras[:, 1] + 250) / 2000, 0 * ras[:, 0]]),
    )
    result = EndplateRegistrationLogic().process(a_film, midpoints(10, 29))
    (x1, y1, _), (x2, y2, _) = (np.diff(points(line), axis=0)[0] for line in of_class("MarkupsLine"))
    shown = abs(np.degrees(np.arctan(y1 / x1) - np.arctan(y2 / x2)))
    plain = expected().endplates[29].tilt_deg - expected().endplates[10].tilt_deg
    assert result.curves[0].cobb_deg == pytest.approx(shown, abs=0.01)
    assert abs(shown - plain) > 3


def test_a_ct_is_refused_in_plain_words(open_panel, a_ct):
    panel = open_panel("EndplateRegistration")
    panel.press(MEASURE)
    assert panel.message == "CT is not a single 2D image."


@pytest.mark.parametrize("shape", [(1, 70, 60), (24, 28, 26)])
def test_registration_lays_the_moving_image_on_the_fixed_one(open_panel, shape):
    voxels = np.zeros(shape, np.float32)
    voxels[tuple(slice(n // 4, n - n // 3) for n in shape)] = 1
    voxels[tuple(slice(n // 4, n - n // 2) for n in shape)] = 2
    voxels, grid, displacement = (
        ndimage.gaussian_filter(voxels, 1),
        np.diag([-2.0, -2, 2, 1]),
        turn(5, (0, 0, 1), (9, -6, 0)),
    )
    slicer.util.addVolumeFromArray(voxels, grid, "Fixed")
    moving = slicer.util.addVolumeFromArray(voxels, displacement @ grid, "Moving")
    panel = open_panel("EndplateRegistration")
    panel.widget.moving.setCurrentNode(moving)
    panel.pick(panel.widget.choices.settings["transform"].widget, "Rigid")
    for _ in range(1 + (shape[0] == 1)):
        panel.press("Register")
    assert panel.message == "Applied the transform Moving to Fixed."
    corner = grid @ [shape[2] / 4, shape[1] / 4, shape[0] // 4, 1]
    assert to_world(moving, (displacement @ corner)[:3]) == pytest.approx(corner[:3], abs=0.7)
    assert [n.GetName() for n in of_class("LinearTransform") if not n.GetHideFromEditors()] == [
        "Moving to Fixed"
    ]


@pytest.mark.skipif(find_spec("sklearn") is not None, reason="a stock Slicer has no scikit-learn")
def test_retraining_gathers_the_judged_lines_and_asks_before_installing(panel, a_film, tmp_path, monkeypatch):
    lines = panel.logic.process(a_film, midpoints(*range(10, 22))).endplates
    panel.press("Retrain the quality check...", tmp_path / "own.npz")
    assert "There are 0 and 0" in panel.message
    for place, line in enumerate(lines[:10]):
        panel.logic.setAccepted(a_film, line.vertebra, line.side, place < 5)
    assert panel.logic.record(a_film).judged() == list(range(10))

    window = qt.QWidget()
    window.objectName = "qSlicerMainWindow"
    monkeypatch.setattr(slicer.app, "windows", [window])
    panel.press("Retrain the quality check...", tmp_path / "own.npz", False)
    assert "scikit-learn" in slicer.app.questions[-1]
    assert f"numpy=={np.__version__}" in slicer.app.questions[-1]
    assert panel.message == "Retraining needs scikit-learn, which isn't installed."
    panel.press("Retrain the quality check...", tmp_path / "own.npz", CalledProcessError(1, "pip"))
    assert panel.message.startswith("pip couldn't install scikit-learn")
    assert not (tmp_path / "own.npz").exists()
