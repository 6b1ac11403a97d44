"""A study gives one result, for all the spine that any of its series shows."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from batch_tasks import a_nifti
from dicom_files import X, Y, Z, a_study, cut_short, enhanced, filled, grid, localiser, slices, write
from true_screenings import true_screening, with_changes, without_assessing

import spinemetry
from spinemetry.batch.running import run_batch
from spinemetry.batch.tasks import ScreenTask
from spinemetry.errors import InputError
from spinemetry.imaging.dicom import volume as dicom_volume
from spinemetry.imaging.image_files import image_of
from spinemetry.imaging.reading import open_study
from spinemetry.imaging.volume import ScanInfo
from spinemetry.localisation.spine import CUT_OFF
from spinemetry.options import ScreenOptions
from spinemetry.simulation.ct import synthetic_ct
from spinemetry.studies import large_series, merged, part_and_index

LEVELS = ["T9", "T10", "T11", "T12", "L1", "L2", "L3", "L4", "L5"]


def stretch(first, last, frame="1.2.3", shift=(0, 0, 0), names=None, **fractures):
    """The true result of a series that shows some levels. It may shift them, or call them otherwise."""
    whole = true_screening(**fractures)
    own = whole.vertebrae[LEVELS.index(first) : LEVELS.index(last) + 1]
    names = names.split() if names else [v.level for v in own]
    own = [
        replace(v, level=name, centre_lps=v.centre_lps + shift) for v, name in zip(own, names, strict=True)
    ]
    scan = ScanInfo(frame_of_reference_uid=frame, series_description=first)
    return replace(whole, vertebrae=tuple(own), scan=scan, spine=None, levels_certain=False)


def levels_of(screening):
    return [vertebra.level for vertebra in screening.vertebrae]


@pytest.mark.parametrize(("frame", "shift"), [("1.2.3", (6, 3, -8)), (None, (0, 1, 2))])
def test_a_body_cut_off_in_one_series_and_whole_in_another_counts_once(frame, shift):
    chest = without_assessing(stretch("T9", "L1", frame), "L1", CUT_OFF)
    abdomen = without_assessing(stretch("T12", "L5", frame, shift), "T12", CUT_OFF)
    study = merged([chest, abdomen])
    assert (study.verdict, levels_of(study)) == ("no_fracture_found", LEVELS)
    assert [vertebra.series for vertebra in study.vertebrae] == [0] * 4 + [1] * 5
    assert part_and_index(study, 4) == (1, 1)


def test_a_body_that_no_series_shows_whole_is_a_doubt():
    chest, abdomen = (
        without_assessing(part, "L1", CUT_OFF) for part in (stretch("T9", "L1"), stretch("L1", "L5"))
    )
    assert merged([chest, abdomen]).reason == "no series shows all of L1"
    assert (
        merged([stretch("T9", "T12"), stretch("L2", "L5")]).reason
        == "the series don't join up between T12 and L2"
    )
    assert merged([stretch("T9", "T12"), stretch("L1", "L5")]).verdict == "no_fracture_found"


def test_a_stretch_that_was_not_scanned_is_named():
    study = merged([stretch("L4", "L5"), stretch("T9", "T11")])
    assert study.scan.notes == ("No series shows the spine between T11 and L4.",)


@pytest.mark.parametrize(("frames", "shift"), [(("1.2.3", "1.2.4"), 0), ((None, None), 15)])
def test_series_that_share_no_frame_of_reference_are_listed_one_after_another(frames, shift):
    abdomen = stretch("T12", "L5", frames[1], (shift, 0, 0), L1=("wedge", 0.45))
    study = merged([abdomen, stretch("T9", "L1", frames[0])])
    assert (study.verdict, levels_of(study)) == ("suspected_fracture", LEVELS[:5] + LEVELS[3:])


def test_levels_are_counted_on_from_the_series_that_is_sure_of_them():
    chest = stretch("T9", "L1", names="T8 T9 T10 T11 T12")
    study = merged([chest, replace(stretch("L1", "L4"), levels_certain=True)])
    assert study.levels_certain and levels_of(study) == LEVELS[:-1]
    assert levels_of(study.parts[0]) == LEVELS[:5] and levels_of(merged(study.parts)) == LEVELS[:-1]
    assert not merged([replace(chest, levels_certain=True), study.parts[1]]).levels_certain


def test_a_fracture_in_the_lesser_series_alone_is_a_doubt_until_a_reader_decides():
    lesser = with_changes(stretch("T12", "L5"), "L1", grade=3, finding="fracture")
    assert merged([stretch("T9", "L2"), lesser]).reason == "L1 looks fractured in series T12 only"
    assert (
        merged([stretch("T9", "L2"), with_changes(lesser, "L1", reader="AB")]).verdict == "suspected_fracture"
    )


@pytest.mark.parametrize("lesser", [{"grade": 2}, {"grade": 0, "finding": "fracture"}])
def test_a_mild_deformity_in_the_better_series_does_not_silence_the_lesser(lesser):
    better = with_changes(stretch("T9", "L2"), "L1", grade=1, finding="deformity")
    assert merged([better, with_changes(stretch("T12", "L5"), "L1", **lesser)]).verdict == "review"


def test_a_fracture_that_a_reader_has_renumbered_into_the_sacrum_still_merges():
    lower = stretch("T12", "L5", names="L1 L2 L3 L4 L5 S1", L5=("wedge", 0.45))
    assert merged([lower, stretch("T9", "L1")]).verdict == "suspected_fracture"


def test_a_series_doubt_stands_unless_another_shows_the_same_and_more():
    doubtful = replace(stretch("T11", "L2"), doubt="a vertebra may be missing")
    assert merged([doubtful, stretch("T9", "L2")]).verdict == "review"
    assert merged([doubtful, stretch("T9", "L5")]).verdict == "no_fracture_found"


def test_a_study_with_unseen_series_is_not_cleared():
    study = merged([true_screening()], ["one series wasn't sent"])
    assert (study.verdict, study.reason, study.series) == ("review", "one series wasn't sent", ())
    assert study.spine is not None


@cache
def phantom():
    return synthetic_ct(LEVELS[:-1], {"L3": ("wedge", 0.45)}, (1.5, 1.5, 2))


def scanned(study, top, bottom, values=None, **tags):
    """The slices from the middle of one level to that of another. None stands for the scan's end."""
    ct, centres = phantom().ct, phantom().centres_lps
    z = ct.origins[:, 2]
    kept = (z <= (centres[top][2] if top else np.inf)) & (z >= (centres[bottom][2] if bottom else -np.inf))
    voxels = ct.voxels[kept] if values is None else values(ct.voxels[kept])
    return slices(replace(ct, voxels=voxels, origins=ct.origins[kept]), study, SliceThickness=2, **tags)


def chest(study):
    return scanned(study, None, "L2", SeriesNumber=1, SeriesDescription="Chest")


def fractured(screening):
    return [v.centre_lps for v in screening.vertebrae if (v.grade or 0) >= 2]


@pytest.fixture(scope="module")
def a_whole_study(tmp_path_factory):
    study = a_study()
    others = scanned(study, "T10", "L1") + scanned(study, None, "L2", np.zeros_like, RescaleType="MGML")
    abdomen = scanned(study, "T12", None, SeriesDescription="SKULL BASE TO THIGH")
    return write(tmp_path_factory.mktemp("study"), chest(study) + abdomen + others)


def test_a_chest_and_an_abdomen_give_one_result_and_nothing_else_is_decoded(a_whole_study, monkeypatch):
    decoded, seen, read_pixels = set(), [], dicom_volume.read_pixels

    def noting(frames, *others):
        decoded.add(frames[0].header["SeriesInstanceUID"])
        return read_pixels(frames, *others)

    monkeypatch.setattr(dicom_volume, "read_pixels", noting)
    result = spinemetry.screen(
        a_whole_study, on_series=lambda volume, *_: seen.append(volume.info.series_uid)
    )
    assert result.verdict == "suspected_fracture"
    np.testing.assert_allclose(fractured(result), [phantom().centres_lps["L3"]], atol=5)
    assessed = [v.centre_lps for v in result.vertebrae if v.assessed]
    np.testing.assert_allclose(assessed, list(phantom().centres_lps.values()), atol=5)
    assert len(set(levels_of(result))) == len(result.vertebrae)
    assert seen == [part.scan.series_uid for part in result.parts] and set(seen) == decoded and len(seen) == 2
    assert "chosen from 4" in result.scan.notes[0] and "screened too" in result.scan.notes[1]


def test_an_anchor_counts_through_all_the_series(a_whole_study):
    before = spinemetry.screen(a_whole_study)
    index = next(i for i, vertebra in enumerate(before.vertebrae) if (vertebra.grade or 0) >= 2)
    after = spinemetry.screen(a_whole_study, anchor=(index, "L2"))
    assert levels_of(after)[index - 6 : index + 1] == ["T8", "T9", "T10", "T11", "T12", "L1", "L2"]
    assert after.levels_certain


def test_a_mask_is_graded_on_the_series_that_it_lies_on(a_whole_study):
    mask = phantom().mask
    lumbar = replace(mask, voxels=np.where((mask.voxels > 20) & (mask.voxels < 24), mask.voxels, 0))
    result = spinemetry.screen(a_whole_study, lumbar)
    assert (result.verdict, result.scan.series_description) == ("suspected_fracture", "SKULL BASE TO THIGH")


def test_series_without_a_frame_of_reference_are_the_same_scan_only_if_they_look_it(tmp_path):
    study = a_study(FrameOfReferenceUID=None)
    upper, again, lower = chest(study), scanned(study, "T10", "L1"), scanned(study, "L1", None)
    for dataset, twin in zip(lower, upper, strict=False):
        dataset.ImagePositionPatient = twin.ImagePositionPatient
    result = spinemetry.screen(write(tmp_path, upper + again + lower))
    assert (result.verdict, len(result.parts)) == ("suspected_fracture", 2)


def without_positions(datasets):
    for dataset in datasets:
        del dataset.ImagePositionPatient
    return datasets


UNUSABLE = {
    "thick": lambda study: scanned(study, "T12", None)[::4],
    "7 mm": lambda study: [
        each.update({"SliceThickness": 7}) or each
        for each in scanned(study, "T12", None, SeriesDescription="MIP")
    ],
    "map of a material": lambda study: scanned(study, "T12", None, RescaleType="MGML"),
    "not Hounsfield": lambda study: scanned(study, "T12", None, np.zeros_like),
    "no position": lambda study: without_positions(scanned(study, "T12", None)),
    "no spine": lambda study: scanned(
        study, "T12", None, lambda v: np.where(v < -500, 400, -100).astype("i2")
    ),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_a_study_is_not_cleared_on_its_chest_when_its_abdomen_cannot_be_judged(tmp_path, cause):
    study = a_study()
    result = spinemetry.screen(write(tmp_path, chest(study) + UNUSABLE[cause](study)))
    assert result.verdict == "review" and cause in result.unseen[0] and result.unseen[0] in result.reason


def unseen_in(folder):
    with open_study(folder) as study:
        return study.dicom.unseen


def small_series(study, start, count=12, **tags):
    return slices(grid([(start + 5 * k) * Z for k in range(count)]), study, **tags)


def test_a_stretch_that_was_saved_only_in_8_bits_is_unseen(tmp_path):
    study = a_study()
    for start, count in ((0, 0), (100, 1)):
        write(tmp_path / "hu", small_series(study, 0))
        for dataset in (windowed := small_series(study, start)):
            dataset.set_pixel_data(np.zeros((24, 28), "u1"), "MONOCHROME2", 8)
        write(tmp_path / "windowed", windowed)
        assert len(unseen_in(tmp_path)) == count


def test_a_part_of_a_series_without_positions_is_unseen(tmp_path):
    datasets = small_series(a_study(), 0, 24)
    without_positions(datasets[12:])
    assert "12 slices have no position" in unseen_in(write(tmp_path, datasets))[0]


def test_a_few_damaged_files_are_unseen_if_they_could_hold_a_vertebra(tmp_path):
    write(tmp_path / "enhanced", [enhanced(small_series(a_study(), 0))])
    write(tmp_path / "thick", small_series(a_study(), 0))
    for folder, count, unseen in (("enhanced", 1, 1), ("thick", 3, 0), ("thick", 4, 1)):
        for number in range(count):
            (tmp_path / folder / f"9{number}.dcm").touch()
        assert len(unseen_in(tmp_path / folder)) == unseen


@pytest.mark.parametrize("keep", [0.7, 0], ids=["cut short", "empty"])
def test_a_series_whose_end_is_damaged_is_not_cleared(tmp_path, keep):
    write(tmp_path, scanned(a_study(), None, None))
    for path in sorted(tmp_path.iterdir())[:45]:
        cut_short(path, keep)
    result = spinemetry.screen(tmp_path)
    assert result.verdict == "review" and result.unseen


def test_another_reconstruction_stands_in_for_a_damaged_one_and_a_head_raises_no_doubt(tmp_path):
    study = a_study()
    for path in write(tmp_path / "best", chest(study)).iterdir():
        cut_short(path)
    write(tmp_path / "lung", scanned(study, None, "L2", ConvolutionKernel="LUNG"))
    ball = filled(
        grid([k * 3 * Z for k in range(40)], 3 * Y, 3 * X, (50, 50)),
        lambda p: np.where(np.linalg.norm(p - 60, axis=1) < 55, 400, -1000),
    )
    write(tmp_path / "head", slices(ball, study, FrameOfReferenceUID="1.2.4"))
    top = phantom().ct.bounds()[1][2]
    write(tmp_path / "slabs", slices(grid([top * Z + 10 * k * Y for k in range(9)], -12 * Z, 9 * X), study))
    result = spinemetry.screen(tmp_path)
    assert (result.verdict, result.series) == ("no_fracture_found", ())
    assert sum("was tried" in note for note in result.scan.notes) == 3


def test_of_a_very_large_series_only_the_spines_surroundings_are_kept(tmp_path, monkeypatch):
    ct = phantom().ct
    voxels = np.pad(ct.voxels, [(100, 0), (60, 0), (0, 60)], constant_values=-1000)
    corner = ct.origins[0] - 60 * ct.row_step - 200 * Z
    write(
        tmp_path, slices(replace(ct, voxels=voxels, origins=corner + 2 * np.arange(len(voxels))[:, None] * Z))
    )
    monkeypatch.setattr(large_series, "MOST_VOXELS", 1000)
    sizes = []
    whole, near = (
        spinemetry.screen(tmp_path, on_series=lambda v, *_: sizes.append(v.voxels.size), whole_volumes=keep)
        for keep in (True, False)
    )
    assert sizes[0] == voxels.size > 2 * sizes[1] and near.unseen == ()
    assert [v.grade for v in near.vertebrae] == [v.grade for v in whole.vertebrae]
    np.testing.assert_allclose(fractured(near), fractured(whole), atol=1)


def test_what_is_sound_but_no_ct_is_not_assessed_and_raises_nothing(tmp_path):
    scout = write(tmp_path, [localiser(chest(a_study())[0])])
    for source in (scout, sitk.Image(8, 8, sitk.sitkInt16), sitk.Image([8, 8, 8], sitk.sitkVectorUInt8, 3)):
        assert spinemetry.screen(source).verdict == "not_assessed"
    assert spinemetry.screen(scout).scan.patient_id == "P1"


def stored_after(task, scans, pool):
    assert run_batch(task, [scans], scans.with_name("out"), pool) == 0
    [path] = scans.with_name("out").glob("*/result.json")
    return spinemetry.load(path)


def test_a_mask_beside_its_scan_does_not_hide_a_fracture_that_it_leaves_out(tmp_path, a_pool):
    (scans := tmp_path / "scans").mkdir()
    mask = phantom().mask
    upper = replace(mask, voxels=np.where(mask.voxels < 21, mask.voxels, 0))
    for name, volume in (("ct.nii", phantom().ct), ("ct_seg.nii", upper)):
        sitk.WriteImage(image_of(volume), str(scans / name))
    result = stored_after(ScreenTask(), scans, a_pool)
    assert result.verdict == "suspected_fracture" and "mask was left out" in result.scan.notes[-1]


def test_a_damaged_mask_beside_its_scan_does_not_cost_the_scan(tmp_path, a_pool):
    a_nifti(tmp_path / "scans" / "ct.nii")
    cut_short(a_nifti(tmp_path / "scans" / "ct_seg.nii"))
    assert "mask was left out" in stored_after(ScreenTask(), tmp_path / "scans", a_pool).scan.notes[-1]


def test_the_commands_anchor_brings_in_the_same_bodies_as_pythons(tmp_path, a_pool):
    ct = synthetic_ct(["L1", "L2", "L3", "L4", "L5"], {}, (1.5, 1.5, 2)).ct
    sitk.WriteImage(image_of(ct), str(scan := tmp_path / "ct.nii"))
    expected = spinemetry.screen(scan, anchor=(0, "T10"))
    result = stored_after(ScreenTask(ScreenOptions(anchor=(0, "T10"))), scan, a_pool)
    assert len(result.vertebrae) > len(result.measured.vertebrae)
    assert [(v.level, v.grade) for v in result.vertebrae] == [(v.level, v.grade) for v in expected.vertebrae]


def test_a_label_map_given_as_the_scan_is_graded_and_corners_are_refused_with_any_mask(tmp_path):
    sitk.WriteImage(image_of(phantom().mask), mask := str(tmp_path / "mask.nii.gz"))
    assert spinemetry.screen(mask).verdict == "suspected_fracture"
    (corners := tmp_path / "corners.mrk.json").write_text(json.dumps({"markups": [{"controlPoints": []}]}))
    for inputs in ([phantom().ct, mask], [mask]):
        with pytest.raises(InputError, match="corners can't be used with a segmentation"):
            spinemetry.screen(*inputs, corners=corners)
