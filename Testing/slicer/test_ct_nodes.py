"""CT nodes are read where their transforms and headers put them, and outlines lie on the slab's picture."""

import re
from dataclasses import replace

import dicom_files
import numpy as np
import pytest
import slicer
from harness.nodes import FLIP, moved, outline_at, points, turn, warp
from harness.standins import ctkDICOMDatabase

import spinemetry
from FractureScreening import FractureScreeningLogic
from spinemetry.errors import InputError
from spinemetry.imaging.volume import ScanInfo
from spinemetry.localisation.centreline import Centreline, midplane_along
from spinemetry.scene.ct.side_view import SideView
from spinemetry.scene.modules import record_nodes
from spinemetry.scene.samples import sample_phantom
from spinemetry.scene.volumes import add_volume, ct_of, ijk_to_ras, info_of
from spinemetry.simulation.ct import synthetic_ct


def the_fracture(result):
    [vertebra] = [vertebra for vertebra in result.vertebrae if (vertebra.grade or 0) >= 2]
    return vertebra


def test_a_scan_that_a_transform_stands_upright_is_screened(a_ct, phantom):
    lying = turn(90, (1, 0, 0), shift=(10, 20, 30))
    a_ct.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(lying))
    moved(a_ct, np.linalg.inv(lying))
    fracture = the_fracture(FractureScreeningLogic().process(a_ct))
    assert fracture.centre_lps == pytest.approx(phantom.centres_lps["L1"], abs=3)


def test_a_scan_that_is_upside_down_gets_the_command_lines_verdict():
    ct = sample_phantom().ct
    flipped = replace(ct, voxels=ct.voxels[::-1])
    ours, theirs = FractureScreeningLogic().process(add_volume(flipped, "CT")), spinemetry.screen(flipped)
    assert (ours.verdict, ours.reason) == (theirs.verdict, theirs.reason)


def test_outlines_follow_a_non_linear_transform(a_ct, phantom):
    def bend(ras):
        return np.c_[30 + 12 * np.sin(ras[:, 2] / 60), 5 * np.sin(ras[:, 0] / 150), np.full(len(ras), 20.0)]

    moved(a_ct, warp(bend))
    true = phantom.centres_lps["L1"] * FLIP
    true = true + bend(true[None])[0]
    assert the_fracture(FractureScreeningLogic().process(a_ct)).centre_lps * FLIP == pytest.approx(
        true, abs=4
    )
    assert points(outline_at(true * FLIP)).mean(axis=0) == pytest.approx(true, abs=4)


def test_tilted_slices_with_a_gap_keep_their_places_through_a_saved_scene(reopen):
    volume = dicom_files.grid([(0, 0.3 * z, z) for z in (0, 2, 4, 6, 18, 20, 22, 25)])
    volume = dicom_files.filled(volume, dicom_files.ramp)
    add_volume(volume, "CT")
    reopen()
    read = ct_of(slicer.util.getNode("CT"), ScanInfo())
    assert read.origins == pytest.approx(volume.origins, abs=0.02)
    assert np.array_equal(read.voxels, volume.voxels)


def test_a_series_from_the_dicom_database_brings_its_header(a_ct, phantom, tmp_path, monkeypatch):
    datasets = dicom_files.slices(dicom_files.axial(), dicom_files.a_study("P7"), Modality="MR")
    dicom_files.write(tmp_path, datasets)
    monkeypatch.setattr(slicer, "dicomDatabase", ctkDICOMDatabase(tmp_path))
    a_ct.SetAttribute("DICOM.instanceUIDs", " ".join(dataset.SOPInstanceUID for dataset in datasets))
    assert info_of(a_ct).patient_id == "P7"
    assert FractureScreeningLogic().process(a_ct).reason == "the modality is MR, not CT"


def test_a_series_isnt_cleared_while_another_of_its_study_shows_more_spine(a_ct, tmp_path, monkeypatch):
    study = dicom_files.a_study("P7")
    own, other = (
        dicom_files.slices(dicom_files.axial(range(top, top + 120, 3)), study, SeriesNumber=number)
        for number, top in ((2, 0), (3, 200))
    )
    for number, datasets in enumerate((own, other)):
        dicom_files.write(tmp_path / str(number), datasets)
    monkeypatch.setattr(slicer, "dicomDatabase", ctkDICOMDatabase(tmp_path))
    a_ct.SetAttribute("DICOM.instanceUIDs", " ".join(dataset.SOPInstanceUID for dataset in own))
    moved(a_ct, turn(0, (0, 0, 1), shift=(40, 0, 100)))
    [unseen] = FractureScreeningLogic().process(a_ct).unseen
    assert unseen.startswith("series 3")


def test_a_fracture_in_another_series_of_the_study_is_found_and_shown(
    open_panel, views, tmp_path, monkeypatch
):
    phantom = synthetic_ct(["T7", "T8", "T9", "T10", "T11", "T12", "L1", "L2", "L3"])
    study, ct, cut = dicom_files.a_study("P1"), phantom.ct, len(phantom.ct.voxels) // 2
    halves = [
        replace(ct, voxels=ct.voxels[s], origins=ct.origins[s]) for s in (slice(cut + 20), slice(cut, None))
    ]
    chest, abdomen = sorted(halves, key=lambda half: -half.origins[:, 2].mean())
    for name, half in (("abdomen", abdomen), ("chest", chest)):
        dicom_files.write(
            tmp_path / name, datasets := dicom_files.slices(half, study, SeriesDescription=name)
        )
    monkeypatch.setattr(slicer, "dicomDatabase", ctkDICOMDatabase(tmp_path))
    node = add_volume(chest, "chest")
    node.SetAttribute("DICOM.instanceUIDs", " ".join(dataset.SOPInstanceUID for dataset in datasets))
    panel = open_panel("FractureScreening")
    panel.press("Screen for fractures")
    assert (panel.logic.result(node).verdict, the_fracture(panel.logic.result(node)).series) == (
        "suspected_fracture",
        1,
    )

    series, own_rows = panel.widget.series, panel.rows
    panel.pick(series, series.itemText(1))
    assert "Only the slab" in panel.notice and panel.rows.keys() != own_rows.keys()
    panel.key("C")
    assert the_fracture(panel.logic.result(node)).confirmed
    panel.pick(series, series.itemText(0))
    assert (panel.notice, panel.rows.keys()) == ("", own_rows.keys())
    assert spinemetry.load(panel.logic.export(node, tmp_path / "out")).status == "confirmed"


def test_an_export_isnt_named_after_a_dicom_file(a_ct, tmp_path, monkeypatch, open_panel):
    [dataset, *_] = datasets = dicom_files.slices(dicom_files.axial(), dicom_files.a_study("P7"))
    dicom_files.write(tmp_path / dataset.SeriesInstanceUID, datasets, name="1.2.840.{}.dcm")
    monkeypatch.setattr(slicer, "dicomDatabase", ctkDICOMDatabase(tmp_path))
    a_ct.SetAttribute("DICOM.instanceUIDs", " ".join(dataset.SOPInstanceUID for dataset in datasets))
    panel = open_panel("VertebraLocalisation")
    panel.press("Find the vertebrae")
    assert re.fullmatch(r"volume-\w+", panel.logic.export(a_ct, tmp_path / "out").parent.name)
    panel.press("Export annotations...", "")
    assert "outlines.mrk.json" in slicer.app.questions[-1]


def test_one_sagittal_slice_is_screened(a_ct, phantom):
    matrix, middle = ijk_to_ras(a_ct), phantom.ct.voxels.shape[2] // 2
    matrix[:, 3] += middle * matrix[:, 0]
    node = slicer.util.addVolumeFromArray(phantom.ct.voxels[:, :, middle : middle + 1].copy(), matrix)
    fracture = the_fracture(FractureScreeningLogic().process(node))
    assert fracture.centre_lps == pytest.approx(phantom.centres_lps["L1"], abs=3)


def test_a_scene_from_a_later_release_is_refused(a_ct, phantom, reopen):
    FractureScreeningLogic().process(add_volume(replace(phantom.ct, voxels=0 * phantom.ct.voxels), "Blank"))
    [record] = record_nodes()
    record.SetParameter("data", '{"format": 99}')
    reopen()
    with pytest.raises(InputError, match="newer Spinemetry"):
        FractureScreeningLogic().result(slicer.util.getNode("Blank"))


@pytest.mark.parametrize("seed", range(5))
def test_the_side_view_finds_every_point_of_a_curved_and_twisted_slab(phantom, seed):
    random, (low, high) = np.random.default_rng(seed), phantom.ct.bounds()
    z = np.linspace(high[2], low[2], 9)
    phase = z / 45 + random.uniform(0, 6)
    twist = 0.5 * np.sin(phase) + random.uniform(-1, 1)
    track = Centreline(
        np.c_[30 * np.sin(phase), 10 * np.cos(phase), z], np.c_[np.sin(twist), np.cos(twist), 0 * z]
    )
    view = SideView(midplane := midplane_along(track, phantom.ct))
    places = random.uniform([20, 0], [midplane.columns - 30, len(midplane.starts) - 1], (200, 2))
    seen = midplane.to_lps(places) + random.normal(0, 30, (200, 1)) * view.axes[2]
    assert view.to_slab(seen) == pytest.approx(places, abs=0.02)
