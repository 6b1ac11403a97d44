"""The commands as users type them, with the shipped models."""

import json
import math
import subprocess
import sys
from dataclasses import replace

import pydicom
import pytest
import SimpleITK as sitk
from batch_tasks import worklist
from dicom_files import a_study, axial, localiser, slices, write
from orthanc_server import PROGRAM, Orthanc
from PIL import Image

import spinemetry
from spinemetry.cli import main
from spinemetry.imaging.image_files import image_of
from spinemetry.imaging.levels import LABELS
from spinemetry.simulation.ct import synthetic_ct
from spinemetry.simulation.radiograph import synthetic_film


@pytest.fixture(scope="module")
def a_phantom():
    return synthetic_ct(("T11", "T12", "L1", "L2", "L3"), {"L1": ("wedge", 0.45)}, (1.5, 1.5, 2))


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: main(line.split())


def only_result(out):
    [path] = out.glob("*/result.json")
    return json.loads(path.read_text())


def fractures(result):
    return [vertebra["level"] for vertebra in result["vertebrae"] if (vertebra["grade"] or 0) >= 2]


def test_the_package_runs_as_a_module_and_knows_its_version():
    output = subprocess.check_output([sys.executable, "-m", "spinemetry", "--version"], text=True)
    assert output == f"spinemetry {spinemetry.__version__}\n"


@pytest.mark.parametrize(
    "line",
    [
        "",
        "screen a.nii",
        "screen --out out",
        "screen a.nii --out out --jobs 0",
        "screen a.nii --out out --anchor 1=Z9",
        "screen a.nii --out out --slab-mm nan",
        "screen a.nii --out out --segmentation mask.nii --corners corners.mrk.json",
        "cobb --out out",
        "cobb a.png b.png --out out --end-vertebrae T5 T12",
        "cobb a.png --out out --end-vertebrae T5 Q12",
        "cobb a.png --out out --thesis 0.5 1 1",
        "pacs 127.0.0.1 port --out out",
    ],
)
def test_wrong_usage_has_status_2(command, line):
    assert command(line) == 2


def test_the_demo_finds_its_fracture(command, tmp_path):
    assert command("demo --out demo") == 0
    result = only_result(tmp_path / "demo")
    assert result["verdict"] == "suspected_fracture" and len(fractures(result)) == 1 and result["models"]
    assert (tmp_path / "demo" / "index.html").exists()
    assert len((tmp_path / "demo" / "all-vertebrae.csv").read_bytes().splitlines()) > len(result["vertebrae"])


def test_the_radiograph_demo_measures_its_curve(command, tmp_path):
    assert command("demo --radiograph --out demo") == 0
    assert only_result(tmp_path / "demo")["curves"][0]["cobb_deg"] == pytest.approx(30, abs=5)


def test_an_unreadable_input_gets_one_line_and_status_1_after_the_others(command, tmp_path, a_phantom, capfd):
    series = slices(a_phantom.ct)
    write(tmp_path / "scan", series)
    write(tmp_path / "scout", [localiser(slices(axial())[0])])
    (tmp_path / "bad.nii.gz").write_bytes(b"junk")
    assert command("screen bad.nii.gz scan scout --out out --jobs 2") == 1
    [line] = capfd.readouterr().err.splitlines()
    assert "bad.nii.gz: damaged" in line
    assert [row["verdict"] for row in worklist(tmp_path / "out")] == [
        "suspected_fracture",
        "failed",
        "not_assessed",
    ]
    assert spinemetry.screen(tmp_path / "scout").reason == worklist(tmp_path / "out")[-1]["reason"]


def test_a_damaged_model_gets_one_line_and_nothing_is_written(command, tmp_path, capfd):
    (tmp_path / "model.npz").write_bytes(b"junk")
    assert command("screen a.nii b.nii --model model.npz --out out") == 1
    [line] = capfd.readouterr().err.splitlines()
    assert "model.npz: damaged" in line and not (tmp_path / "out").exists()


def test_a_segmentation_is_graded_alone_and_can_be_renumbered(command, tmp_path, a_phantom):
    sitk.WriteImage(image_of(a_phantom.mask), str(tmp_path / "mask.nii.gz"))
    assert command("screen --segmentation mask.nii.gz --out out") == 0
    assert fractures(only_result(tmp_path / "out")) == ["L1"]
    assert command("screen --segmentation mask.nii.gz --anchor 1=t10 --out out") == 0
    assert fractures(only_result(tmp_path / "out")) == ["T12"]
    assert command("screen --segmentation mask.nii.gz --slab-mm 4 --out out") == 0
    assert fractures(only_result(tmp_path / "out")) == ["T12"]


def test_masks_are_written_as_nifti_and_dicom_with_their_volumes(command, tmp_path, a_phantom):
    write(tmp_path / "scan", slices(a_phantom.ct))
    assert command("screen scan --masks --dicom --out out") == 0
    [case] = tmp_path.glob("out/scan-*")
    bodies = sitk.GetArrayFromImage(image := sitk.ReadImage(str(case / "bodies.nii.gz")))
    assert bodies.shape == a_phantom.ct.voxels.shape
    assessed = [vertebra for vertebra in only_result(tmp_path / "out")["vertebrae"] if vertebra["assessed"]]
    counted = [(bodies == LABELS[v["level"]]).sum() * math.prod(image.GetSpacing()) / 1000 for v in assessed]
    assert len(assessed) >= 3 and [v["volume_ml"] for v in assessed] == pytest.approx(counted, rel=0.01)
    assert len(pydicom.dcmread(case / "bodies.dcm").SegmentSequence) >= len(assessed)


def test_a_mask_beside_a_scan_that_it_does_not_fit_is_left_out_unless_it_was_given(
    command, tmp_path, a_phantom
):
    (tmp_path / "in").mkdir()
    liver = replace(a_phantom.mask, voxels=(a_phantom.ct.voxels > -500).astype("u1"))
    for name, volume in (("a.nii", a_phantom.ct), ("a_seg.nii", liver)):
        sitk.WriteImage(image_of(volume), str(tmp_path / "in" / name))
    assert command("screen in --segmentation in/a_seg.nii --out out") == 1
    assert command("screen in --out out") == 0
    result = only_result(tmp_path / "out")
    assert result["verdict"] == "suspected_fracture" and "mask was left out" in result["scan"]["notes"][-1]


def test_a_films_levels_side_and_end_vertebrae_can_be_given(command, tmp_path):
    Image.fromarray(synthetic_film().pixels).save(tmp_path / "film.png")
    given = "--anchor 0=T1 --image-right-is left --end-vertebrae t3 Th7 --end-vertebrae 7 11"
    assert command(f"cobb film.png {given} --out out") == command("cobb film.png --out out") == 0
    curves = only_result(tmp_path / "out")["curves"]
    assert {(curve["upper_level"], curve["lower_level"]) for curve in curves} == {("T3", "T7"), ("T8", "T12")}
    assert {curve["convex_side"] for curve in curves} <= {"left", "right"}


def test_a_blank_film_gets_a_result_and_its_dicom_files(command, tmp_path):
    Image.new("L", (300, 600)).save(tmp_path / "blank.png")
    write(tmp_path / "film", slices(axial(shape=(600, 300)), Modality="DX")[:1])
    assert command("cobb blank.png film --dicom --out out") == 0
    assert [row["verdict"] for row in worklist(tmp_path / "out")] == ["not_assessed"] * 2
    assert len(list(tmp_path.glob("out/*/report.html"))) == len(list(tmp_path.glob("out/*/*.dcm"))) == 2


@pytest.mark.skipif(not PROGRAM, reason="Orthanc isn't installed")
def test_a_fracture_on_a_pacs_is_found_and_reported_back(command, tmp_path, a_phantom, capfd):
    pytest.importorskip("pynetdicom")
    pacs = Orthanc(tmp_path / "orthanc")
    try:
        pacs.add(slices(a_phantom.ct, study := a_study("H-4711")))
        assert (
            command(f"pacs 127.0.0.1 {pacs.port} --called-aet ORTHANC --from 2024-01-01 --send --out out")
            == 0
        )
        assert len(pacs.reports()) == 2
    finally:
        pacs.kill()
    [row] = worklist(tmp_path / "out")
    assert (row["verdict"], row["patient_id"]) == ("suspected_fracture", "H-4711")
    log = "".join(capfd.readouterr())
    assert not any(text in log for text in ("H-4711", study["StudyInstanceUID"]))
