"""Vertebra Localisation, driven through its panel and with the mouse."""

from dataclasses import replace

import numpy as np
import pytest
import qt
import slicer
from harness.nodes import FLIP, census, folder_of, moved, of_class, outline_at, outlines, points, turn
from harness.user import settle

import spinemetry
from FractureScreening import FractureScreeningLogic
from spinemetry.imaging.levels import LABELS
from spinemetry.localisation.annotations import read_annotation
from spinemetry.scene.record import EditsWouldBeLost
from spinemetry.scene.volumes import add_mask
from VertebraLocalisation import VertebraLocalisationLogic

FIND = "Find the vertebrae"


@pytest.fixture
def panel(open_panel, views, a_ct):
    panel = open_panel("VertebraLocalisation")
    panel.press(FIND)
    assert panel.message == ""
    return panel


@pytest.fixture
def l2(panel, phantom):
    return outline_at(phantom.centres_lps["L2"])


def names():
    return [curve.GetName() for curve in outlines()]


def test_one_button_gives_the_command_lines_outlines_in_one_folder(panel, phantom, a_ct, views):
    expected = spinemetry.screen(phantom.ct).vertebrae
    assert len(expected) >= 5
    assert names() == list(panel.rows) == [vertebra.level for vertebra in expected]
    for curve, vertebra in zip(outlines(), expected, strict=True):
        assert points(curve) * FLIP == pytest.approx(vertebra.outline_lps, abs=1e-3)
    slab = views["Yellow"].logic.GetBackgroundLayer().GetVolumeNode()
    assert slab is not a_ct
    assert {folder_of(node) for node in (slab, *of_class("MarkupsCurve"), *outlines())} == {"CT Spinemetry"}


def test_the_slab_view_shows_outlines_on_bone(panel, l2, views):
    view = views["Yellow"]
    picture = view.picture().astype(int)
    red, _, blue = picture[tuple(view.to_screen(points(l2)[5])[::-1])]
    marrow = picture[tuple(view.to_screen(points(l2).mean(axis=0))[::-1])]
    assert blue > red + 50
    assert marrow == pytest.approx(255 * (135 + 200) / 1000, abs=20)


def test_a_dragged_point_stays_until_the_outline_is_refitted(panel, l2, views):
    before = points(l2)
    views["Yellow"].drag(before[5], before[5] - [0, 0, 6])
    assert points(l2)[5] == pytest.approx(before[5] - [0, 0, 6], abs=1)
    assert panel.rows[l2.GetName()] == ["corrected"]
    panel.press("Refit")
    assert points(l2) == pytest.approx(before, abs=1.5)


def test_a_deleted_vertebra_is_missed_and_comes_back_with_a_click(panel, l2, views):
    before, levels = points(l2), names()
    panel.choose_row(l2.GetName())
    panel.press("Delete")
    assert len(outlines()) == len(levels) - 1
    assert "may be missing" in panel.verdict
    panel.press("Add with a click")
    views["Yellow"].click(before.mean(axis=0) + np.array([0, 3, 2]))
    settle()
    assert names() == levels
    assert points(outline_at(before.mean(axis=0) * FLIP)) == pytest.approx(before, abs=1.5)
    assert not of_class("MarkupsFiducial")
    assert not panel.button("Add with a click").checked


def test_a_click_on_an_outlined_vertebra_says_so(panel, l2, views):
    before = census()
    panel.press("Add with a click")
    views["Yellow"].click(points(l2).mean(axis=0))
    settle()
    assert "already has an outline" in panel.message
    assert census() == before


def test_the_other_levels_follow_a_renamed_one(panel):
    panel.choose_row(names()[0])
    panel.pick(panel.widget.level, "T3")
    panel.press("Rename to")
    assert names() == list(panel.rows) == [f"T{3 + i}" for i in range(len(names()))]
    outlines()[1].SetName("t6")  # as in the Data module
    settle()
    assert names()[:3] == ["T5", "T6", "T7"]


def test_dragging_the_midplane_cuts_a_new_slab_and_keeps_a_corrected_outline(panel, l2, views):
    top = outlines()[1]
    views["Yellow"].drag(points(top)[5], points(top)[5] - [0, 0, 5])
    corrected, before, [course] = points(top), points(l2), of_class("MarkupsCurve")
    handle = min(points(course), key=lambda point: abs(point[2] - before[:, 2].mean()))
    views["Green"].drag(handle, handle + np.array([7, 0, 0]))
    settle()
    assert panel.message == ""
    assert (points(l2) - before).mean(axis=0) == pytest.approx([5, 0, 0], abs=2.5)
    assert points(top)[:, 1:] == pytest.approx(corrected[:, 1:], abs=0.5)
    panel.press("Undo")
    assert (points(l2), points(top)) == (pytest.approx(before, abs=0.02), pytest.approx(corrected, abs=0.02))


def test_adding_a_vertebra_to_a_mask_with_a_gap_renames_no_other(a_ct, phantom):
    voxels = np.where(np.isin(phantom.mask.voxels, (LABELS["L1"], LABELS["L3"])), 0, phantom.mask.voxels)
    FractureScreeningLogic().process(a_ct, add_mask(replace(phantom.mask, voxels=voxels), "Mask"))
    VertebraLocalisationLogic().addVertebra(a_ct, phantom.centres_lps["L3"] * FLIP)
    assert names() == ["T11", "T12", "L2", "L3"]


def test_segments_are_named_and_lie_in_their_bodies(panel, l2, a_ct):
    panel.press("Make segments")
    [node] = of_class("Segmentation")
    segmentation = node.GetSegmentation()
    assert [segmentation.GetSegment(name).GetName() for name in segmentation.GetSegmentIDs()] == names()
    inside = slicer.util.arrayFromSegmentBinaryLabelmap(
        node, segmentation.GetSegmentIdBySegmentName(l2.GetName()), a_ct
    )
    assert inside.sum() * np.prod(a_ct.GetSpacing()) == pytest.approx(np.pi / 4 * 33 * 44 * 26, rel=0.25)
    assert np.median(slicer.util.arrayFromVolume(a_ct)[inside > 0]) == pytest.approx(135, abs=30)


def test_changed_segments_are_not_replaced_unasked(panel, reopen):
    panel.press("Make segments")
    reopen()
    panel.press("Make segments")
    of_class("Segmentation")[0].GetSegmentation().GetNthSegment(0).SetName("mine")
    panel.press("Make segments", False)
    panel.press(FIND, False)
    assert of_class("Segmentation")[0].GetSegmentation().GetNthSegment(0).GetName() == "mine"


def test_annotations_hold_the_corrections_in_the_files_own_coordinates(open_panel, a_ct, phantom, tmp_path):
    moved(a_ct, turn(0, (0, 0, 1), shift=(40, 0, 100)))
    panel = open_panel("VertebraLocalisation")
    panel.press(FIND)
    curve = outlines()[2]
    curve.SetNthControlPointPositionWorld(5, points(curve)[5] - [0, 0, 4])
    panel.press("Export annotations...", tmp_path / "CT.mrk.json")
    annotation = read_annotation(tmp_path / "CT.mrk.json")
    assert list(annotation.levels) == names()
    assert annotation.outlines_lps[2] == pytest.approx((points(curve) - [40, 0, 100]) * FLIP, abs=0.02)
    assert "corrected" in annotation.labelled_by
    assert annotation.corrected == (names()[2],)


def test_a_rerun_replaces_its_nodes_and_asks_before_discarding_edits(panel, a_ct):
    before = census()
    panel.press(FIND)
    assert census() == before
    first = points(outlines()[2])
    outlines()[2].SetNthControlPointPositionWorld(5, first[5] - [0, 0, 4])
    with pytest.raises(EditsWouldBeLost):
        VertebraLocalisationLogic().process(a_ct)
    panel.press(FIND, False)
    assert points(outlines()[2])[5, 2] == pytest.approx(first[5, 2] - 4, abs=0.02)
    panel.press(FIND, True)
    assert points(outlines()[2]) == pytest.approx(first)
    assert census() == before


def test_cancelling_leaves_the_scene_as_it_was(open_panel, a_ct):
    panel = open_panel("VertebraLocalisation")
    before, cancel = census(), panel.button("Cancel")
    panel.widget.actions.bar.valueChanged.connect(
        lambda: panel.widget.actions.bar.value > 30 and qt.QTimer.singleShot(0, cancel.click)
    )
    panel.press(FIND)
    assert "Cancelled" in panel.message
    assert census() == before
    assert panel.button(FIND).enabled
    assert not cancel.visible


def test_deleting_the_folder_empties_the_panel(panel, scene):
    tree = scene.GetSubjectHierarchyNode()
    tree.RemoveItem(tree.GetItemByName("CT Spinemetry"))
    settle()
    assert (outlines(), panel.rows, panel.verdict, panel.message) == ([], {}, "", "")
    panel.press(FIND)
    assert outlines()


def test_each_volume_has_its_own_results(panel, a_ct, phantom):
    first = outlines()
    other = slicer.modules.volumes.logic().CloneVolume(a_ct, "Other")
    panel.choose(other)
    assert panel.rows == {}
    panel.press(FIND)
    assert {folder_of(curve) for curve in outlines()} == {"CT Spinemetry", "Other Spinemetry"}
    assert not any(curve.GetDisplayVisibility() for curve in first)
    panel.choose(a_ct)
    assert [curve for curve in outlines() if curve.GetDisplayVisibility()] == first
