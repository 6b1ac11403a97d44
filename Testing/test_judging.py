"""Findings, ranges and signs, and the ways in which a fracture might slip through."""

from dataclasses import replace

import numpy as np
import pytest
from ct_shapes import SCREENED, outline, usual_spine
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import spinemetry
from spinemetry.ct_model import ADDED_LATER, load_model, model_file
from spinemetry.ct_stages import locate, regraded, screening_of
from spinemetry.fractures.heights import relative_sags
from spinemetry.fractures.judging import finding_for
from spinemetry.fractures.result import Vertebra
from spinemetry.fractures.sign_names import TOO_COARSE
from spinemetry.fractures.signs import SIGNS
from spinemetry.fractures.verdict import verdict_on
from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.localisation.arches import spare_arches, with_collapsed_bodies
from spinemetry.localisation.checks import ONE_PLANE, gap_in, with_flaws
from spinemetry.localisation.outline import LOWER_ENDPLATE, straight_outline
from spinemetry.localisation.spine import CUT_OFF, Body
from spinemetry.simulation.ct import synthetic_ct
from spinemetry.training.ct import copies
from spinemetry.training.ct.dataset import Scan, annotation_of

quick = settings(max_examples=25, derandomize=True, deadline=None)


@pytest.fixture(scope="module")
def a_sound_phantom():
    return synthetic_ct(fractures={})


@pytest.fixture(scope="module")
def a_broken_phantom():
    """With a 35% wedge at L1."""
    return synthetic_ct()


def upright(phantom):
    truth, _ = annotation_of(Scan("", "", 0, None, None), phantom.mask)
    return copies.about_the_spine(phantom.ct, truth), truth


def findings(screening):
    return {v.level: v.finding for v in screening.vertebrae if v.finding not in ("normal", None)}


def by_shape(**kept):
    spine = usual_spine(load_model().networks.norms, **kept)
    return {v.level: v for v in screening_of(spine, None, load_model()).vertebrae}


def a_vertebra(**fields):
    return replace(Vertebra("L1", True, None, np.zeros(3), np.zeros((33, 3)), 1.0), **fields)


@pytest.mark.parametrize(
    ("score", "loss", "margin", "finding"),
    [
        (0.9, 0.30, 0.03, "fracture"),
        (0.9, 0.15, 0.03, "fracture"),
        (0.9, 0.30, 0.12, "uncertain"),
        (0.3, 0.15, 0.03, "uncertain"),
        (0.05, 0.15, 0.12, "uncertain"),
        (0.05, 0.21, 0.03, "deformity"),
        (0.05, 0.30, 0.03, "deformity"),
        (0.05, 0.15, 0.03, "normal"),
    ],
)
def test_a_finding_needs_both_its_probability_and_its_range(score, loss, margin, finding):
    vertebra = a_vertebra(
        score=score, height_loss=loss, height_loss_range=(loss - margin, loss + margin), sign_odds=(0,)
    )
    assert finding_for(vertebra) == finding


@pytest.mark.parametrize(
    ("finding", "grade", "verdict"),
    [
        ("fracture", 2, "suspected_fracture"),
        ("fracture", 0, "review"),
        ("uncertain", 3, "review"),
        ("deformity", 2, "review"),
        ("deformity", 1, "no_fracture_found"),
    ],
)
def test_the_verdict_follows_the_findings(finding, grade, verdict):
    sound = [a_vertebra(finding="normal", grade=0)] * 3
    assert verdict_on([*sound, a_vertebra(finding=finding, grade=grade)], None)[0] == verdict


@quick
@given(st.sampled_from(SCREENED), st.floats(0.5, 0.95))
def test_a_lower_body_is_more_probably_broken(level, kept):
    higher, lower = (by_shape(**{level: (1, share, 1)})[level] for share in (kept, kept - 0.05))
    assert 0 < higher.score < lower.score < 1


def test_the_same_loss_counts_for_more_where_the_other_endplates_sag():
    def score(others):
        vertebrae = by_shape(**dict.fromkeys(SCREENED, (1, others, 1)) | {"L1": (1, 0.88, 1)}).values()
        unsure = [replace(vertebra, sign_odds=(0.0,) * len(SIGNS)) for vertebra in vertebrae]
        return regraded(unsure, load_model())[SCREENED.index("L1")].score

    assert score(others=0.93) > 2 * score(others=1.05)


@quick
@given(st.floats(0, 8), st.integers(0, 1000))
def test_an_endplates_sag_is_the_same_in_any_pose(sag, seed):
    points = np.c_[outline(26, 26 - 2 * sag, 26), np.zeros(33)]
    turned = Rotation.random(rng=seed).apply(points) + 40
    assert relative_sags(turned, 26).max(axis=1) == pytest.approx([sag / 26] * 2, abs=1e-6)


def test_signs_tell_sunken_endplates_from_a_run_of_even_wedges():
    assert "both endplates sunken" in by_shape(L2=(1, 0.7, 1))["L2"].signs
    run = by_shape(**dict.fromkeys(["T7", "T8", "T9"], (0.77, 0.92, 1)))
    assert any("Scheuermann" in sign for sign in run["T8"].signs)


def test_no_sign_contradicts_the_shape():
    body = by_shape(T8=(0.81, 0.85, 0.93))["T8"]
    assert body.shape == "biconcave"
    assert not any("wedge" in sign for sign in body.signs)


def test_thick_slices_widen_the_range_until_nothing_can_be_cleared():
    vertebrae = list(by_shape(T3=(0.815, 0.92, 1)).values())
    thin, thick = (
        regraded([replace(v, slice_mm=mm, fit_quality=quality) for v in vertebrae], load_model())[2]
        for mm, quality in ((1, 0.8), (5, 0.3))
    )
    assert thick.height_loss_range[0] < thin.height_loss_range[0] < thin.height_loss
    assert thin.height_loss < thin.height_loss_range[1] < thick.height_loss_range[1]
    assert (thin.finding, thick.finding) == ("normal", "uncertain")
    assert TOO_COARSE in thick.signs


def test_judging_again_without_the_pixels_changes_nothing(a_broken_phantom):
    first = spinemetry.screen(a_broken_phantom.ct).vertebrae
    again = regraded(first, load_model())
    assert [(v.finding, v.signs, v.score) for v in again] == [(v.finding, v.signs, v.score) for v in first]


def test_thick_slices_neither_alert_on_a_sound_spine_nor_clear_a_broken_one(
    a_sound_phantom, a_broken_phantom
):
    sound, broken = (
        spinemetry.screen(copies.thickened(upright(phantom)[0], 5, np.random.default_rng(0))).verdict
        for phantom in (a_sound_phantom, a_broken_phantom)
    )
    assert sound != "suspected_fracture"
    assert broken in ("suspected_fracture", "review")


def test_a_body_pressed_flat_is_not_taken_for_a_disc(a_sound_phantom):
    ct, truth = upright(a_sound_phantom)
    result = spinemetry.screen(copies.pressed(ct, truth, truth.levels.index("L1"), 0.2))
    assert result.verdict == "suspected_fracture"


def stacked(*discs_mm):
    """Bodies 30 mm deep and 20 mm high from T11 down, with these discs between them."""
    box = straight_outline(np.array([[0, 0], [30, 0], [30, 20], [0, 20]], float))
    tops = np.cumsum([0, *np.add(discs_mm, 20)])
    return [Body(np.add(box, [0, top]), level) for top, level in zip(tops, SCREENED[10:], strict=False)]


def test_a_disc_with_room_for_a_flat_body_is_a_doubt_even_where_the_outlines_come_close():
    assert gap_in(stacked(4, 5, 6, 8, 10, 12)) is None
    bodies = stacked(4, 4, 12, 5, 5)
    bodies[2].outline[LOWER_ENDPLATE[1], 1] += 8
    assert gap_in(bodies) == "a vertebra may be missing between L1 and L2"


def test_a_chain_that_stops_with_most_of_another_body_in_view_is_a_doubt(a_sound_phantom):
    ct, truth = upright(a_sound_phantom)
    ct = copies.cut_short(ct, truth, truth.levels.index("T12"), 0.15)
    spine = locate(ct, load_model())
    assert with_flaws(spine, ct).doubt is None
    doubt = with_flaws(replace(spine, bodies=spine.bodies[1:]), ct).doubt
    assert doubt == "the spine above L1 is in view, but wasn't found"


def test_an_arch_without_a_body_brings_one_back():
    ct, nets = synthetic_ct(fractures={"L1": ("crush", 0.6)}).ct, load_model().networks
    spine = spinemetry.screen(ct).spine
    index = [body.level for body in spine.bodies].index("L1")
    assert spare_arches(ct, spine.slab.midplane, [body.outline for body in spine.bodies]) == []
    without = replace(spine, bodies=spine.bodies[:index] + spine.bodies[index + 1 :])
    found = with_collapsed_bodies(without, ct, nets.outliner, nets.shapes).bodies[index]
    assert np.linalg.norm((found.outline - spine.bodies[index].outline).mean(axis=0)) < 4
    unsure = replace(without, bodies=tuple(replace(body, quality=0.05) for body in without.bodies))
    assert with_collapsed_bodies(unsure, ct, nets.outliner, nets.shapes).bodies == unsure.bodies


def test_a_sound_scan_that_is_upside_down_is_not_assessed(a_sound_phantom):
    result = spinemetry.screen(copies.upturned(upright(a_sound_phantom)[0]))
    assert result.verdict == "not_assessed"


@pytest.mark.parametrize("padding_hu", [AIR_HU, 0])
def test_padding_is_an_edge(a_sound_phantom, padding_hu):
    ct, centre = a_sound_phantom.ct, a_sound_phantom.centres_lps["L3"]
    padded = np.where(ct.origins[:, 2, None, None] < centre[2] - 7, padding_hu, ct.voxels)
    result = spinemetry.screen(replace(ct, voxels=padded))
    assert (result.verdict, result.vertebrae[-1].reason) == ("no_fracture_found", CUT_OFF)
    assert np.linalg.norm(result.vertebrae[-1].centre_lps - centre) < 8


@pytest.mark.parametrize("above_mm", [4, 7])
def test_a_thin_slanted_wedge_of_padding_is_an_edge(a_sound_phantom, above_mm):
    ct, (_, y, z) = a_sound_phantom.ct, a_sound_phantom.centres_lps["T11"]
    kept = ct.origins[:, 2] < z + above_mm + 3
    ct = replace(ct, voxels=ct.voxels[kept], origins=ct.origins[kept])
    behind = ct.origins[0, 1] + ct.row_step[1] * np.arange(ct.voxels.shape[1])[:, None] - y
    padded = np.where(ct.origins[:, 2, None, None] > z + above_mm + 0.05 * behind, AIR_HU, ct.voxels)
    result = spinemetry.screen(replace(ct, voxels=padded))
    assert not any(v.assessed for v in result.vertebrae if v.centre_lps[2] > z - 12)
    assert result.verdict != "suspected_fracture"


def middle_slice(phantom, facing=1):
    (low, high), x = phantom.ct.bounds(), phantom.centres_lps["L1"][0]
    y, z = np.arange(low[1], high[1]), np.arange(low[2], high[2])
    pixels = phantom.ct.sample(np.stack(np.broadcast_arrays(x, y, z[:, None]), axis=-1))[:, ::facing]
    return Volume.of_slice(pixels, np.array([x, low[1], low[2]]), np.eye(3)[[2, 1]], 1.0)


@pytest.mark.parametrize("facing", [1, -1])
def test_one_sagittal_slice_alerts_whichever_way_it_faces(a_broken_phantom, facing):
    picture = middle_slice(a_broken_phantom, facing)
    result = spinemetry.screen(picture)
    assert (result.verdict, result.levels_certain) == ("suspected_fracture", False)
    index = [vertebra.finding for vertebra in result.vertebrae].index("fracture")
    assert result.vertebrae[index].centre_lps[2] == pytest.approx(
        a_broken_phantom.centres_lps["L1"][2], abs=3
    )
    assert findings(spinemetry.screen(picture, anchor=(index, "L1"))) == {"L1": "fracture"}


def test_one_sagittal_slice_clears_nothing(a_sound_phantom):
    result = spinemetry.screen(middle_slice(a_sound_phantom))
    assert (result.verdict, findings(result)) == ("review", {})
    assert ONE_PLANE in result.reason


def test_a_model_of_the_first_release_borrows_the_parts_that_it_lacks(a_broken_phantom, tmp_path):
    with np.load(model_file()) as shipped:
        first = {name: array for name, array in shipped.items() if not name.startswith(ADDED_LATER)}
    np.savez(tmp_path / "ct-network.npz", **first)
    result = spinemetry.screen(a_broken_phantom.ct, model=tmp_path)
    assert findings(result) == {"L1": "fracture"}
    assert result.models[1:] == load_model().versions


def test_a_real_picture_gives_its_two_severe_fractures_and_their_signs(data):
    result = spinemetry.screen(data / "sagittal" / "verse011.nii.gz")
    severe = [vertebra for vertebra in result.vertebrae if vertebra.grade == 3]
    assert [vertebra.finding for vertebra in severe] == ["fracture"] * 2
    assert all(vertebra.signs for vertebra in severe)


def test_a_real_scans_bodies_that_fade_into_its_padding_get_no_grade(data):
    vertebrae = spinemetry.screen(data / "ct" / "verse012.nii.gz").vertebrae
    assert [vertebra.level for vertebra in vertebrae if vertebra.reason == CUT_OFF] == ["T9", "L4"]
