from dataclasses import replace

import numpy as np
import pytest
from ct_shapes import outline
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from spinemetry.fractures.heights import measure
from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.landmarks.constrained_fit import fit_to_votes
from spinemetry.landmarks.pose import Pose, pixel_grid
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.localisation.centreline import Centreline, midplane_along
from spinemetry.localisation.from_mask import outline_of
from spinemetry.localisation.outline import CORNERS, UPPER_ENDPLATE, evenly_spaced
from spinemetry.localisation.slab import cut_slab
from spinemetry.training.ct.collapse import SHAPES, Collapse
from spinemetry.training.ct.trials import distances_to_outline

quick = settings(max_examples=25, derandomize=True, deadline=None)
seeds = st.integers(0, 10_000)


def a_ramp(origins, row_step=(0, 4.0, 0), column_step=(4.0, 0, 0)):
    """A volume whose value is a linear function of position, which interpolation must reproduce."""
    blank = Volume(
        np.zeros((len(origins), 60, 60), np.float32), origins, np.array(row_step), np.array(column_step)
    )
    blank.voxels.flat = blank.positions(np.argwhere(blank.voxels == 0)) @ [1, 2, 3]
    return blank


def a_scoliotic_track(sway=20.0, facing=0.0):
    z = np.linspace(220, 20, 21)
    twist = facing + sway / 100 * np.sin(z / 50)
    centres = np.stack([120 + sway * np.sin(z / 50), 120 + 15 * np.cos(z / 70), z], axis=-1)
    return Centreline(centres, np.stack([np.sin(twist), np.cos(twist), 0 * z], axis=-1))


@pytest.fixture(scope="module")
def a_volume():
    return a_ramp(np.arange(60)[:, None] * [0, 0, 4.0])


@pytest.fixture(scope="module")
def a_shape_model():
    random = np.random.default_rng(0)
    return ShapeModel.learn(np.array([outline(*random.normal([24, 22, 26], 3)) for _ in range(80)]))


@quick
@given(seeds)
def test_tilted_and_unevenly_spaced_frames_are_sampled_at_their_true_positions(seed):
    random = np.random.default_rng(seed)
    turn = Rotation.random(rng=random)
    depths = np.cumsum(random.uniform(1, 5, 12)) * random.choice([-1, 1])
    volume = a_ramp(depths[:, None] * turn.apply([0, 0.3, 1]), *turn.apply([[0, 1.0, 0], [2.0, 0, 0]]))
    corners = volume.positions(np.array([[0, 20, 20], [11, 40, 40]]))
    points = np.linspace(*corners, 9)
    assert volume.sample(points) == pytest.approx(points @ [1, 2, 3], abs=1e-2)
    assert volume.sample(points + 500).tolist() == [AIR_HU] * 9


@quick
@given(seeds, st.floats(-25, 25), st.floats(-np.pi, np.pi))
def test_slab_points_go_to_the_patient_and_back(a_volume, seed, sway, facing):
    midplane = midplane_along(a_scoliotic_track(sway, facing), a_volume)
    points = np.random.default_rng(seed).uniform([30, 20], [90, 200], (10, 2))
    assert midplane.to_slab(midplane.to_lps(points)) == pytest.approx(points, abs=0.02)


@quick
@given(st.floats(-25, 25), st.floats(-np.pi, np.pi))
def test_the_midplane_runs_through_the_track_however_the_patient_lies(a_volume, sway, facing):
    track = a_scoliotic_track(sway, facing)
    midplane = midplane_along(track, a_volume)
    inner = track.centres[2:-2]
    assert np.linalg.norm(midplane.to_lps(midplane.to_slab(inner)) - inner, axis=1).max() < 1


def test_a_slab_pixel_shows_the_place_that_it_maps_to(a_volume):
    slab = cut_slab(a_volume, midplane_along(a_scoliotic_track(), a_volume))
    points = np.array([[50.0, 60.0], [70.5, 150.25]])
    assert slab.values(points) == pytest.approx(slab.midplane.to_lps(points) @ [1, 2, 3], abs=0.1)


@quick
@given(seeds, st.floats(10, 30), st.floats(0.5, 0.95))
def test_heights_do_not_depend_on_where_the_body_lies(seed, height, sag):
    random = np.random.default_rng(seed)
    flat = np.c_[outline(height, sag * height, height), np.zeros(33)]
    heights = measure(Rotation.random(rng=random).apply(flat) + random.normal(0, 300, 3)).heights
    assert heights == pytest.approx([height, sag * height, height])


def test_a_narrow_cup_does_not_lower_the_middle_height():
    cupped = outline(26, 24, 26)
    cupped[UPPER_ENDPLATE[5], 1] += 8
    assert measure(np.c_[cupped, np.zeros(33)]).heights[1] >= 24


@quick
@given(st.floats(8, 28), st.floats(0.4, 1), st.floats(-0.6, 0.6))
def test_a_traced_border_gives_back_its_outline(front, sag, tilt):
    true = Pose(np.exp(1j * tilt))(outline(front, sag * (front + 26) / 2, 26))
    border = np.linspace(true, np.roll(true, -1, axis=0), 30).reshape(-1, 2)
    traced = outline_of(border)
    assert np.abs(traced[CORNERS] - true[CORNERS]).max() < 0.5
    assert distances_to_outline(traced, true).max() < 0.01


@quick
@given(seeds, st.sampled_from(SHAPES), st.floats(0.15, 0.7))
def test_a_simulated_fracture_takes_the_height_that_it_says(seed, shape, loss):
    whole = outline()
    collapse = Collapse.draw(whole, shape, loss, np.random.default_rng(seed))
    broken = collapse.moved(whole)
    before, after = (measure(np.c_[o, np.zeros(33)]).heights for o in (whole, evenly_spaced(broken)))
    assert (1 - after / before).max() == pytest.approx(loss, abs=0.05)
    plain = replace(collapse, sclerosis_hu=0, filling=0)
    for axis in (0, 1):
        assert plain.warped(broken, lambda p, axis=axis: p[:, axis]) == pytest.approx(
            whole[:, axis], abs=1e-6
        )


def test_disc_fills_the_hollow_of_a_simulated_sag():
    whole = outline()
    sag = 10 * np.sin(np.linspace(0, np.pi, 11))
    points = whole[5] + np.array([[0, 4], [0, 14]])
    hollow, marrow = Collapse(whole, sag, 0 * sag, filling=1).warped(points, lambda p: np.full(len(p), 300.0))
    assert (hollow, marrow) == pytest.approx((75, 300))


@quick
@given(seeds)
def test_any_shape_is_brought_within_the_98_percent_bound(a_shape_model, seed):
    wild = outline() + np.random.default_rng(seed).normal(0, 3, (33, 2))
    wild[UPPER_ENDPLATE[:4], 1] += 20
    _, b = a_shape_model.parameters(a_shape_model.nearest_plausible(wild))
    assert (b**2 / a_shape_model.variances).sum() <= a_shape_model.bound * 1.05


def test_the_shape_model_overrules_a_stray_vote(a_shape_model):
    true = outline(22, 20, 27, centre=(30.3, 29.6))
    votes = np.exp(-((pixel_grid((60, 60)) - true[:, None, None]) ** 2).sum(axis=-1) / 2)
    votes[5, 12, 30] = 3
    fitted = fit_to_votes(a_shape_model, votes, np.zeros((33, 2)), outline(centre=(33, 27)), radius=10)
    assert np.abs(fitted - true).max() < 0.05
