import json
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk

import spinemetry
from spinemetry.cli import main
from spinemetry.ct_model import load_model
from spinemetry.errors import InputError
from spinemetry.landmarks.network import Network, u_net
from spinemetry.landmarks.storage import read_model
from spinemetry.localisation.annotations import read_annotation, write_annotation
from spinemetry.simulation.ct import SPINE, synthetic_ct
from spinemetry.training.ct.dataset import OWN_ANNOTATIONS, find_scans, read_grades
from spinemetry.training.ct.old_against_new import comparison


def touched(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def save(volume, path):
    image = sitk.GetImageFromArray(volume.voxels)
    steps = np.array([volume.column_step, volume.row_step, volume.origins[1] - volume.origins[0]])
    image.SetOrigin(volume.origins[0].tolist())
    image.SetSpacing(np.linalg.norm(steps, axis=1).tolist())
    image.SetDirection((steps.T / np.linalg.norm(steps, axis=1)).ravel().tolist())
    sitk.WriteImage(image, path)


def test_verse_is_found_as_published_and_a_patients_scans_share_a_fold(tmp_path):
    names = ["sub-verse401_split-verse201", "sub-verse401_split-verse253"]
    touched(tmp_path, *(f"rawdata/sub-verse401/{name}_ct.nii.gz" for name in names))
    touched(tmp_path, *(f"derivatives/sub-verse401/{name}_seg-vert_msk.nii.gz" for name in names))
    scans = find_scans(touched(tmp_path, "verse004.nii.gz", "verse004_seg.nii.gz", "verse005.nii.gz"))
    assert [scan.name for scan in scans] == [*names, "verse004"]
    assert (scans[0].subject, scans[0].fold) == (scans[1].subject, scans[1].fold)


def test_totalsegmentator_is_found_as_published(tmp_path):
    (scan,) = find_scans(touched(tmp_path, "s0011/ct.nii.gz", "s0011/segmentations/vertebrae_L1.nii.gz"))
    assert (scan.name, scan.mask.name) == ("s0011", "segmentations")


def test_a_folder_without_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="no scan with a mask"):
        find_scans(touched(tmp_path, "a.nii.gz"))


def test_grades_are_read_as_a_spreadsheet_saves_them(tmp_path):
    (tmp_path / "grades.csv").write_text(
        "\ufeffOur grades\r\n\r\nScan; Level; Grade\r\na;l1;2,0\r\n;;\r\nTotal;;2", "utf-8"
    )
    assert read_grades(tmp_path) == {("a", "L1"): 2}


def test_our_annotations_open_and_say_that_a_model_made_them():
    paths = list(OWN_ANNOTATIONS.glob("*.mrk.json"))
    assert {read_annotation(path).labelled_by for path in paths} == {"model"}


def test_an_exported_network_computes_in_numpy_what_it_did_in_pytorch():
    torch = pytest.importorskip("torch")
    from spinemetry.training.network_fitting import TrainableNetwork

    torch.manual_seed(0)
    trainable, images = TrainableNetwork(u_net([4, 6, 8], 3, first_stride=2), 2), torch.randn(2, 37, 50, 2)
    trainable(images)
    network = Network.from_arrays(trainable.export().to_arrays())
    assert network(images.numpy()) == pytest.approx(trainable(images).detach().numpy(), abs=2e-3)


def two_phantoms(folder):
    rows = ["scan,ct,mask,fold"]
    for fold in (0, 1):
        phantom = synthetic_ct(SPINE[9:15], {}, (1.6, 1.6, 2.0), seed=fold)
        save(phantom.ct, folder / f"{fold}.nii")
        save(phantom.mask, folder / f"{fold}-mask.nii")
        rows.append(f"scan{fold},{fold}.nii,{fold}-mask.nii,{fold}")
    (folder / "scans.csv").write_text("\n".join(rows))
    (folder / "grades.csv").write_text("scan,level,grade\nscan0,L1,0")
    return str(folder)


@pytest.fixture
def without_pytorch(monkeypatch):
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)

    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(sys, "meta_path", [SimpleNamespace(find_spec=find_spec), *sys.meta_path])


def test_forests_are_evaluated_without_pytorch(tmp_path, without_pytorch):
    out = tmp_path / "out"
    options = ["--out", str(out), "--effort", "0.01", "--method", "forest", "--fold", "0"]
    assert main(["evaluate", "ct", two_phantoms(tmp_path), *options]) == 0
    assert [path.name for path in out.glob("fold-0/*.npz")] == ["ct-forest.npz"]
    assert "|  | forest |" in (out / "summary.md").read_text()


def test_a_missing_library_is_named_before_any_scan_is_read(tmp_path, without_pytorch, capsys):
    data = touched(tmp_path / "data", "a_ct.nii.gz", "a_seg-vert_msk.nii.gz")
    assert main(["train", "ct", str(data), "--out", str(tmp_path / "out")]) == 2
    assert "this needs torch" in capsys.readouterr().err


def test_an_adapted_model_is_compared_with_its_start_on_a_patient_that_it_did_not_learn(tmp_path):
    pytest.importorskip("torch")
    out = tmp_path / "out"
    options = ["--from", "shipped", "--out", str(out), "--effort", "0.01"]
    assert main(["train", "ct", two_phantoms(tmp_path), *options]) == 0
    assert "| Bodies found | 100.0%, 6/6 [61-100] | 100.0%, 6/6" in (out / "comparison.md").read_text()
    assert "scan0" not in read_model(out / "ct-network.npz", "ct-network")[1]["scans"]
    old, new = (load_model(model=place).networks.outliner for place in (None, out))
    assert 0 < np.abs(new.weights[1] - old.weights[1]).max() < 0.05
    before = (out / "ct-network.npz").read_bytes()
    assert main(["train", "ct", str(tmp_path), "--from", str(out), "--out", str(out)]) != 0
    assert (out / "ct-network.npz").read_bytes() == before


@pytest.mark.parametrize(
    ("found", "corrected_error", "sentence"),
    [
        (True, 0.5, "new model is better"),
        (True, 1.5, "old model"),
        (False, 0.5, "each wins"),
        (True, 1, "differ"),
    ],
)
def test_models_are_compared_on_the_outlines_that_a_reader_corrected(found, corrected_error, sentence):
    def trial(found, corrected_error, own_error):
        bodies = [(True, True, corrected_error), (True, False, own_error), (found, False, own_error)]
        bodies = [
            {"found": f, "by_people": p, "point_to_curve": e, "grade": None, "rough": False}
            for f, p, e in bodies
        ]
        return {"scan": "a", "subject": "a", "levels_known": False, "bodies": bodies}

    old, new = [trial(True, 1, 0)], [trial(found, corrected_error, 3)]
    assert sentence in comparison(8 * old, 8 * new)
    assert "new model is better" not in comparison(2 * old, 2 * new)


def test_an_annotation_keeps_which_bodies_were_corrected_and_the_first_releases_open(tmp_path):
    first = read_annotation(Path(__file__).parent / "stored/annotation-format-1.mrk.json")
    assert (len(first.levels), first.labelled_by, first.corrected) == (4, "model, corrected in Slicer", ())
    write_annotation(replace(first, corrected=first.levels[1:2]), tmp_path / "a.mrk.json")
    assert read_annotation(tmp_path / "a.mrk.json").corrected == first.levels[1:2]


def test_evaluation_trains_without_the_fold_that_it_screens(tmp_path):
    pytest.importorskip("torch")
    two_phantoms(tmp_path)
    out = tmp_path / "out"
    options = ["--out", str(out), "--effort", "0.002", "--method", "network", "--fold", "0"]
    assert main(["evaluate", "ct", str(tmp_path), *options]) == 0
    assert {trial["scan"] for trial in json.loads((out / "fold-0/trials.json").read_text())} == {"scan0"}
    assert "| Normals given grade 0 | 100.0%, 1/1" in (out / "summary.md").read_text()
    assert (out / "errors.png").exists()
    assert (
        spinemetry.screen(tmp_path / "0.nii", model=out / "fold-0").models
        != spinemetry.screen(tmp_path / "0.nii").models
    )
