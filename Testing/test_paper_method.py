"""The paper's pipeline, with a toy model trained on simulated scans."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinemetry.errors import InputError
from spinemetry.imaging.volume import Volume
from spinemetry.landmarks.storage import read_model, write_model
from spinemetry.localisation.annotations import Annotation
from spinemetry.localisation.from_mask import spine_of_mask
from spinemetry.localisation.outline import LOWER_BACK, LOWER_MIDDLE, UPPER_BACK, UPPER_MIDDLE, body_centre
from spinemetry.localisation.paper import ForestModel, locate_with_forests
from spinemetry.localisation.paper.coronal import coronal_mip, filter_arches, midplane_through
from spinemetry.localisation.paper.sagittal import filter_corners, with_missing
from spinemetry.localisation.paper.triplets import extended
from spinemetry.simulation.ct import SPINE, synthetic_ct
from spinemetry.training.ct.coronal_views import arch_points, coronal_view
from spinemetry.training.ct.forests import fit_forests, stage_errors
from spinemetry.training.ct.views import slab_view

LEVELS = SPINE[7:14]
SPACING = (1.5, 1.5, 1.5)
MIDWAY = (UPPER_BACK + LOWER_BACK) // 2


def annotation_of(phantom):
    return Annotation.of(spine_of_mask(phantom.mask, phantom.ct), "simulation")


def outlines_of(spine):
    return spine.slab.midplane.to_lps(np.array([body.outline for body in spine.bodies]))


def down_the_spine(*depths):
    return np.array([(0.0, 0.0, -depth) for depth in depths]).reshape(-1, 3)


@pytest.fixture(scope="module")
def some_views():
    phantom = synthetic_ct(SPINE[5:16], {}, SPACING, seed=1)
    annotation = annotation_of(phantom)
    return [coronal_view(phantom.ct, annotation)], [slab_view(phantom.ct, annotation)]


@pytest.fixture(scope="module")
def a_model(some_views):
    return fit_forests(*some_views, effort=0.15)


@pytest.fixture(scope="module")
def a_phantom():
    return synthetic_ct(LEVELS, {"T12": ("wedge", 0.3)}, SPACING, seed=2)


@pytest.fixture(scope="module")
def an_annotation(a_phantom):
    return annotation_of(a_phantom)


@pytest.fixture(scope="module")
def a_spine(a_phantom, a_model):
    return locate_with_forests(a_phantom.ct, a_model)


def test_every_body_is_found_head_to_foot_with_its_height(a_phantom, a_spine):
    outlines, truth = outlines_of(a_spine), np.array([a_phantom.centres_lps[level] for level in LEVELS])
    distances = np.linalg.norm(truth[:, None] - body_centre(outlines), axis=-1)
    matched = distances.argmin(axis=1)
    assert distances.min(axis=1).max() < 3
    assert (np.diff(matched) == 1).all()
    heights = np.linalg.norm(outlines[matched, UPPER_MIDDLE] - outlines[matched, LOWER_MIDDLE], axis=1)
    assert heights == pytest.approx([a_phantom.heights_mm[level][1] for level in LEVELS], abs=2.5)
    assert [(a_spine.bodies[i].level, a_spine.bodies[i].flaw) for i in matched] == [(None, None)] * len(
        LEVELS
    )
    assert a_spine.doubt is None


def test_a_stored_model_gives_the_same_outlines(a_phantom, a_model, a_spine, tmp_path):
    write_model(tmp_path / "toy.npz", "forest", a_model.to_arrays(), {})
    stored = ForestModel.from_arrays(read_model(tmp_path / "toy.npz", "forest")[0])
    assert (outlines_of(locate_with_forests(a_phantom.ct, stored)) == outlines_of(a_spine)).all()


def test_training_is_repeatable_and_reports_its_progress(some_views):
    heard = []
    first, second = (
        fit_forests(*some_views, 3, lambda *a: heard.append(a), 0.002).to_arrays() for _ in range(2)
    )
    assert all((first[name] == second[name]).all() for name in first)
    assert set(dict(heard).values()) == {1.0}


def test_training_needs_an_outlined_scan(a_phantom):
    with pytest.raises(InputError, match="three neighbouring vertebrae"):
        fit_forests([coronal_view(a_phantom.ct, None)], [])


@pytest.mark.parametrize("hu", [-1000, 40])
def test_a_scan_without_bone_is_rejected(a_phantom, a_model, an_annotation, hu):
    blank = replace(a_phantom.ct, voxels=np.full_like(a_phantom.ct.voxels, hu))
    assert locate_with_forests(blank, a_model) is None
    assert np.isnan(stage_errors(blank, an_annotation, a_model)["Sagittal P2P, after filtering"])


def test_the_stage_errors_are_small_on_a_plain_spine(a_phantom, an_annotation, a_model):
    errors = stage_errors(a_phantom.ct, an_annotation, a_model)
    assert len(errors) == 4
    assert all(0 < error < 3 for error in errors.values())


def test_an_arch_point_lies_in_the_arch(a_phantom, an_annotation):
    arches = arch_points(a_phantom.ct, an_annotation)
    assert (arches[:, 1] > an_annotation.outlines_lps[:, LOWER_BACK, 1] + 12).all()
    bone = a_phantom.mask.positions(np.argwhere(a_phantom.mask.voxels))
    assert max(np.linalg.norm(bone - arch, axis=1).min() for arch in arches) < 3


def test_annotated_corners_give_a_body_each(a_phantom, an_annotation, a_model):
    corners = an_annotation.outlines_lps[:, LOWER_BACK]
    outlines = outlines_of(locate_with_forests(a_phantom.ct, a_model, corners_lps=corners))
    assert np.linalg.norm(outlines - an_annotation.outlines_lps, axis=-1).mean() < 1.5


@pytest.mark.parametrize(
    ("chosen", "missing"), [([2, 1], False), ([3, 0, 2, 1], False), ([0, 1, 2, 4, 5], True)]
)
def test_a_users_corners_may_be_rough_and_in_any_order(a_phantom, an_annotation, a_model, chosen, missing):
    truth = an_annotation.outlines_lps
    clicks = truth[chosen, LOWER_BACK] + np.random.default_rng(0).uniform(-2, 2, (len(chosen), 3))
    spine = locate_with_forests(a_phantom.ct, a_model, corners_lps=clicks)
    assert body_centre(outlines_of(spine)) == pytest.approx(body_centre(truth[sorted(chosen)]), abs=2.5)
    assert (spine.doubt is not None) == missing


@pytest.mark.parametrize(("bodies", "place"), [([2], UPPER_BACK), ([3], MIDWAY), ([4, 5, 6], MIDWAY)])
def test_a_false_corner_on_a_back_wall_gives_no_body(a_phantom, an_annotation, a_model, bodies, place):
    truth = an_annotation.outlines_lps
    corners = np.vstack([truth[:, LOWER_BACK], truth[bodies, place]])
    outlines = outlines_of(locate_with_forests(a_phantom.ct, a_model, corners_lps=corners))
    assert body_centre(outlines) == pytest.approx(body_centre(truth), abs=2.5)


def test_a_chain_goes_on_to_the_bodies_whose_corners_were_missed_at_its_ends(
    a_phantom, an_annotation, a_model
):
    truth = an_annotation.outlines_lps
    spine = locate_with_forests(a_phantom.ct, a_model, corners_lps=truth[2:5, LOWER_BACK])
    found = body_centre(outlines_of(replace(spine, bodies=extended(spine.slab, spine.bodies, a_model))))
    assert found == pytest.approx(body_centre(truth), abs=2.5)


def test_corners_in_soft_tissue_give_flawed_bodies(a_phantom, an_annotation, a_model):
    beside = an_annotation.outlines_lps[2:6, LOWER_BACK] + [50, -50, 0]
    bodies = locate_with_forests(a_phantom.ct, a_model, corners_lps=beside).bodies
    assert [body.quality < 0.3 and body.flaw is not None for body in bodies] == [True] * 4


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ([(0, 0, 0)], "at least two"),
        ([(0, 0, 0), (0, 0, 900)], "2 lies outside"),
        ([(0, 0, 0), (0, -30, 1)], "same height"),
    ],
)
def test_unusable_corners_are_refused_with_the_cause(a_phantom, a_model, moves, message):
    with pytest.raises(InputError, match=message):
        locate_with_forests(a_phantom.ct, a_model, corners_lps=a_phantom.centres_lps["T11"] + moves)


def test_the_slabs_thickness_is_adjustable(a_phantom, an_annotation, a_model):
    corners = an_annotation.outlines_lps[:3, LOWER_BACK]
    thin, thick = (
        locate_with_forests(a_phantom.ct, a_model, half, corners).slab.pixels for half in (1.0, 10.0)
    )
    assert np.abs(np.diff(thick)).mean() < 0.8 * np.abs(np.diff(thin)).mean()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    order=st.sampled_from(list(permutations(range(3)))),
    sign=st.sampled_from([-1, 1]),
    tilt=st.floats(-0.5, 0.5),
)
def test_the_projection_shows_a_bead_in_its_place_however_the_scan_is_stored(order, sign, tilt):
    turned = np.array([[1, 0, 0], [0, np.cos(tilt), np.sin(tilt)], [0, -np.sin(tilt), np.cos(tilt)]])
    frame, row, column = 1.5 * sign * turned[list(order)]
    volume = Volume(np.zeros((50, 60, 70), np.int16), np.arange(50)[:, None] * frame, row, column)
    volume.voxels[9:12, 44:47, 19:22] = 1000
    mip = coronal_mip(volume)
    seen = mip.to_lps(np.argwhere(mip.pixels > mip.pixels.max() / 2).mean(axis=0)[::-1])
    assert mip.pixels.max() > 700
    assert seen[[0, 2]] == pytest.approx(volume.positions(np.array([[10, 45, 20]]))[0, [0, 2]], abs=1.5)


def test_the_midplane_is_straight_between_its_points_and_vertical_beyond(a_phantom):
    x, _, z = a_phantom.centres_lps["T11"]
    grid = midplane_through(np.array([(x, 0, z), (x + 10, 0, z - 20)]), a_phantom.ct).grid()
    assert grid[..., 0] == pytest.approx(x + np.clip(z - grid[..., 2], 0, 20) / 2)


def test_the_arch_filter_drops_far_ends_and_rejects_three_points():
    assert filter_arches(down_the_spine(0, 25, 50)) is None
    assert filter_arches(down_the_spine(-80, 0, 25, 50, 75, 145))[:, 2].tolist() == [0, -25, -50, -75, -145]


def test_the_arch_filter_drops_a_whole_run_on_the_pelvis():
    assert len(filter_arches(down_the_spine(0, 25, 50, 75, 100, 220, 240, 260))) == 5


@pytest.mark.parametrize(("gap", "missed"), [(5, 0), (29, 0), (31, 1), (49, 1), (51, 2)])
def test_equation_3_counts_the_corners_that_a_gap_hides(gap, missed):
    corners = with_missing(down_the_spine(0, 20, 40, 40 + gap, 60 + gap, 80 + gap))
    assert np.isnan(corners[:, 0]).tolist() == [False] * 3 + [True] * missed + [False] * 3


def test_lumbar_gaps_hide_no_corner_in_a_scan_from_the_neck_down():
    depths = np.cumsum([*[16] * 5, *np.linspace(18, 26, 10), 29, 32, 34, 36, 37])
    assert np.isfinite(with_missing(down_the_spine(*depths))).all()


@pytest.mark.parametrize(
    ("depths", "kept"),
    [
        ((0, 20), None),
        ((-40, 0, 20, 40, 60, 80, 120, 140), [0, 20, 40, 60, 80]),
        ((0, 20, 40, 80, 100, 120), [0, 20, 40, np.nan, 80, 100, 120]),
        ((150, 175, 200, 225, 250, 275), [150, 175, 200, 225]),
        ((300, 325, 350), None),
    ],
)
def test_the_corner_filters_drop_stragglers_and_corners_beyond_the_arches(depths, kept):
    corners = filter_corners(down_the_spine(*depths), arches=down_the_spine(-50, 200))
    assert (None if corners is None else -corners[:, 2]) == pytest.approx(kept, nan_ok=True)
