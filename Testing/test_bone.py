"""Bone density, contrast, metal and odd bodies, on the simulated CT and on real scans."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from true_screenings import true_screening, with_changes

import spinemetry
from spinemetry.fractures.attenuation import sampled_region
from spinemetry.fractures.bone import rated
from spinemetry.fractures.bone_contrast import is_enhanced
from spinemetry.fractures.bone_density import above_l1
from spinemetry.localisation.outline import straight_outline
from spinemetry.reports.bone_wording import bone_details, bone_flags
from spinemetry.reports.summary import summary
from spinemetry.simulation.ct import MARROW, SPINE, synthetic_ct


@cache
def phantom(first="T10", last="L2"):
    return synthetic_ct(SPINE[SPINE.index(first) : SPINE.index(last) + 1], {}, (1.6, 1.6, 2.0))


def painted(inside, hu=None, gain=0, **header):
    """The phantom's screening, with other values wherever `inside(x, y, z)` holds."""
    ct = phantom().ct
    points = ct.positions(np.indices(ct.voxels.shape).reshape(3, -1).T)
    where = inside(*points.T).reshape(ct.voxels.shape)
    voxels = np.where(where, ct.voxels + gain if hu is None else hu, ct.voxels).astype(np.int16)
    return spinemetry.screen(replace(ct, voxels=voxels, info=replace(ct.info, **header)))


def along_spine(z, axis):
    centres = np.array(list(phantom().centres_lps.values()))[::-1]
    return np.interp(z, centres[:, 2], centres[:, axis])


def in_marrow_of(level):
    _, middle, height = phantom().centres_lps[level]
    return lambda x, y, z: (np.hypot(x, y - middle) < 13) & (np.abs(z - height) < 9)


def a_scan(l1_hu, first="T9", last="L3", **header):
    """Every body reads as it would beside such an L1."""
    screening = true_screening(first, last)
    vertebrae = tuple(replace(v, trabecular_hu=l1_hu + above_l1(v.level)) for v in screening.vertebrae)
    return rated(replace(screening, vertebrae=vertebrae, scan=replace(screening.scan, **header)))


@pytest.mark.parametrize(
    ("hu", "header", "category"),
    [
        (81, {}, "low"),
        (110.4, {}, "low"),
        (110.6, {}, "intermediate"),
        (160, {}, "intermediate"),
        (161, {}, "normal"),
        (122, {"contrast": True}, "low"),
        (170, {"contrast": True}, "intermediate"),
        (116, {"kvp": 100}, "low"),
        (107, {"kvp": 140}, "intermediate"),
        (140, {"contrast": None}, "intermediate"),
        (118, {"contrast": None}, None),
        (81, {"kvp": None}, "low"),
        (108, {"kvp": None}, None),
        (200, {"kvp": None}, None),
        (170, {"kvp": 80}, None),
        (81, {"spectral": True}, None),
    ],
)
def test_the_category_allows_for_voltage_and_contrast_or_is_withheld(hu, header, category):
    screening = a_scan(hu, **header)
    assert screening.bone.category == category
    assert screening.bone.l1_hu == pytest.approx(hu)
    assert (screening.bone.reason is None) == (category is not None)
    assert f"{screening.bone.measured_hu:.0f} HU in T12-L2" in bone_details(screening)


def test_a_chest_that_ends_above_l1_is_brought_to_l1():
    bone = a_scan(105, "T8", "T11").bone
    assert (bone.category, bone.levels) == ("low", ("T9", "T10", "T11"))
    assert bone.l1_hu == pytest.approx(105)
    assert bone.measured_hu > 110


def test_the_top_of_the_chest_gives_a_value_and_no_category():
    bone = a_scan(70, "T1", "T3").bone
    assert bone.category is None
    assert "T5 to L4" in bone.reason


def test_low_density_is_in_the_summary_and_leaves_the_verdict_alone():
    low = a_scan(81)
    assert low.verdict == "no_fracture_found"
    assert "Low bone density (81 HU at L1)" in summary(low)
    assert bone_flags(low) == "low density (81 HU)"
    assert "density" not in summary(a_scan(180))


def test_a_body_that_a_reader_calls_fractured_is_no_longer_sampled():
    screening = with_changes(a_scan(100), "L1", trabecular_hu=250.0, finding="fracture")
    assert rated(screening).bone.l1_hu == pytest.approx(100)


def test_of_several_series_one_with_a_category_and_without_contrast_is_taken():
    parts = a_scan(150, kvp=80), a_scan(130, contrast=True), a_scan(112)
    assert rated(replace(parts[0], series=parts)).bone.l1_hu == pytest.approx(112)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(15, 40), st.floats(8, 30), st.floats(-0.6, 0.6))
def test_the_sampled_region_keeps_clear_of_the_cortex_and_the_vein(depth, height, tilt):
    turn = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
    box = np.array([[0, 0], [depth, 0], [depth, height], [0, height]])
    shares = sampled_region(straight_outline(box @ turn)) @ turn.T / [depth, height]
    assert shares == pytest.approx(np.array([[0.3, 0.25], [0.5, 0.25], [0.5, 0.75], [0.3, 0.75]]))


def test_the_plain_phantom_reads_its_own_marrow_and_nothing_odd():
    screening = painted(lambda x, y, z: x > 999, contrast=None)
    assert screening.bone.measured_hu == pytest.approx(MARROW, abs=12)
    assert (screening.bone.category, screening.scan.contrast) == ("intermediate", False)
    assert bone_flags(screening) == ""


def test_bright_blood_overrules_a_header_that_denies_contrast():
    screening = painted(lambda x, y, z: np.hypot(x - 12, y - along_spine(z, 1) + 30) < 10, 180)
    assert screening.scan.contrast is True
    assert screening.bone.aorta_hu == pytest.approx(180, abs=10)
    assert screening.bone.corrected_hu < screening.bone.l1_hu - 10


def test_swallowed_contrast_at_two_levels_is_not_taken_for_blood():
    top = phantom().centres_lps["T11"][2] - 10
    screening = painted(lambda x, y, z: (np.hypot(x - 30, y - along_spine(z, 1) + 30) < 12) & (z > top), 400)
    assert screening.scan.contrast is False


@pytest.mark.parametrize("header", [True, False, None])
def test_the_header_speaks_where_the_blood_does_not(header):
    assert (is_enhanced(None, header), is_enhanced(72, header)) == (header, header)
    assert (is_enhanced(45, header), is_enhanced(140, header)) == (False, True)


def test_bodies_beside_rods_are_named_and_not_sampled():
    top = phantom().centres_lps["L1"][2] + 8
    screening = painted(
        lambda x, y, z: (np.hypot(abs(x) - 18, y - along_spine(z, 1) - 45) < 3) & (z < top), 3000
    )
    whole = [vertebra for vertebra in screening.vertebrae if vertebra.assessed]
    assert [v.near_metal for v in whole] == [False, False, False, True, True]
    assert [v.trabecular_hu is None for v in whole] == [False, False, False, True, True]
    assert screening.bone.levels == tuple(v.level for v in whole[:3])
    assert f"Metal lies at {whole[3].level}-" in summary(screening)


@pytest.mark.parametrize(
    ("gain", "kind", "words"), [(135, "dense", "denser"), (-115, "lucent", "more lucent")]
)
def test_an_odd_body_is_named_and_left_out_of_the_category(gain, kind, words):
    screening = painted(in_marrow_of("T12"), gain=gain)
    [odd] = [vertebra for vertebra in screening.vertebrae if vertebra.marrow]
    assert odd.centre_lps == pytest.approx(phantom().centres_lps["T12"], abs=3)
    assert odd.marrow.kind == kind
    assert odd.marrow.hu - odd.marrow.neighbours_hu == pytest.approx(gain, abs=25)
    assert odd.level not in screening.bone.levels
    assert f"{odd.level} is much {words} than its neighbours" in summary(screening)


def test_a_mask_alone_has_no_bone():
    assert spinemetry.screen(segmentation=phantom().mask).bone is None


def test_real_rods_are_named(data):
    screening = spinemetry.screen(data / "ct" / "113_HM10395")
    beside = [v for v in screening.vertebrae if v.near_metal]
    assert {"T8", "T9", "T10", "T11"} <= {v.level for v in beside}
    assert all(v.trabecular_hu is None for v in beside)
    assert screening.scan.contrast is False
