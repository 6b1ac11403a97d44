"""The engines of the paper's method, on pictures with no anatomy in them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinemetry.landmarks import haar
from spinemetry.landmarks.forest import LEAF, Forest
from spinemetry.landmarks.linking import link
from spinemetry.landmarks.local_model import Frame, LocalModel, likeliest_shape
from spinemetry.landmarks.pose import Pose, pixel_grid
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.landmarks.voting import Search, Votes, find_modes, modes_of
from spinemetry.training.forest_fitting import Examples, ForestSettings, grow_forest

SETTINGS = ForestSettings(trees=6, samples=3000, reach=7, displacement=4)
quickly = settings(max_examples=20, derandomize=True, deadline=None)


def box_picture(shape, boxes, random, pose=Pose()):  # noqa: B008
    """Bright rectangles (left, top, right, bottom), seen in a pose, with noise."""
    x, y = np.moveaxis(pose.inverse()(pixel_grid(shape)), -1, 0)
    depth = np.max([np.min([x - a, y - b, c - x, d - y], axis=0) for a, b, c, d in boxes], axis=0)
    return (40 + 150 * np.clip(depth + 0.5, 0, 1) + random.normal(0, 4, shape)).astype(np.float32)


def corners_of(left, top, right, bottom):
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def a_box(random):
    return np.array([25, 25, 55, 55]) + random.uniform(-4, 4, 4)


def some_votes(points, weights=None, turn=1):
    points = np.array(points, float).reshape(-1, 2)
    return Votes(points, np.array(weights or [1.0] * len(points)), np.full(len(points), turn, complex))


@pytest.fixture(scope="module")
def a_corner_forest():
    """Votes for the upper left corners of boxes, and is silent elsewhere and in other poses."""
    random, boxes, points = np.random.default_rng(0), [], []
    present = np.arange(300) % 2 == 0
    for is_corner in present:
        box = a_box(random)
        at = box[:2] if is_corner else random.permutation([random.uniform(5, 75), random.uniform(36, 70)])
        point = SETTINGS.margin + random.uniform(-0.5, 0.5, 2)
        turn = 1
        if not is_corner and random.random() < 0.5:
            at, turn = box[:2], np.exp(1j * random.choice([-1, 1]) * random.uniform(0.35, 0.9))
        frame = Pose(turn, complex(*at) - turn * complex(*point))
        boxes.append(
            haar.frame_boxes(box_picture((80, 80), [box], random), frame, (2 * SETTINGS.margin + 1,) * 2)
        )
        points.append([point])
    return grow_forest(
        Examples(np.array(boxes), np.arange(300), np.array(points), present), SETTINGS, random, float
    )


@pytest.fixture(scope="module")
def a_box_model():
    random = np.random.default_rng(1)
    boxes = [a_box(random) for _ in range(60)]
    shapes = ShapeModel.learn(np.array([corners_of(*box) for box in boxes]))
    frame, frames, points = Frame.around(shapes, 24, SETTINGS.margin), [], []
    for box in boxes:
        pose = frame.pose(corners_of(*box) + random.normal(0, 1.5, (4, 2)))
        frames.append(haar.frame_boxes(box_picture((80, 80), [box], random), pose, frame.shape))
        points.append(pose.inverse()(corners_of(*box)))
    examples = Examples(np.array(frames), np.arange(60), np.array(points), np.ones(60, bool))
    return LocalModel(shapes, grow_forest(examples, SETTINGS, random, float), 24, SETTINGS.displacement)


@quickly
@given(seed=st.integers(0, 1000))
def test_a_feature_is_the_difference_of_two_box_means(seed):
    random = np.random.default_rng(seed)
    picture, centre = random.integers(256, size=(40, 50)), random.integers(12, 28, 2)
    features, boxes = haar.random_features(30, 8, random), haar.box_means(picture)

    def mean(kind, *offset):
        if kind == haar.NO_BOX:
            return 0
        (left, top), (width, height) = centre + offset - haar.BOXES[kind] // 2, haar.BOXES[kind]
        return round(picture[top : top + height, left : left + width].mean())

    values = haar.feature_values(
        boxes, haar.patch_addresses(0, centre, boxes), *haar.box_addresses(features, boxes)
    )
    assert values.tolist() == [mean(*first) - mean(*second) for first, second in features]


def test_a_patch_goes_down_each_tree_by_its_thresholds():
    own_grey = np.array([[[0, 0, 0], [haar.NO_BOX, 0, 0]]], np.int8)
    forest = Forest(
        own_grey,
        roots=np.array([[0, 1]]),
        tests=np.array([LEAF, 0, 0, LEAF, LEAF, LEAF], np.int16),
        thresholds=np.array([100, 50], np.int16),
        offsets=np.array([[0, 8], [24, 0], [8, 0], [16, 0]], np.int8),
        weights=np.array([255, 51, 255, 255], np.uint8),
    )
    offsets, weights = forest.vote(haar.box_means(np.array([[50, 51, 100, 101]])), np.arange(4))
    assert offsets[0].tolist() == [[0, 1]] * 4
    assert offsets[1, :, 0].tolist() == [1, 2, 2, 3]
    assert weights[1] == pytest.approx([1, 1, 1, 0.2])


@pytest.mark.parametrize(("angle", "scale"), [(0.0, 1.0), (0.4, 1.0), (-0.4, 1.5)])
def test_the_strongest_modes_are_the_instances_in_their_pose(a_corner_forest, angle, scale):
    pose = Pose(scale * np.exp(1j * angle), 70 + 40j)
    boxes = np.array([(0, top, 30, top + 25) for top in (0, 40, 80)])
    picture = box_picture((230, 220), boxes, np.random.default_rng(2), pose)
    modes = find_modes(picture, a_corner_forest, Search((-0.4, 0.0, 0.4), (scale,), 1.5))
    strongest = modes[np.argsort(-modes.weights)[:3]]
    strongest = strongest[np.argsort(strongest.points[:, 1])]
    assert strongest.points == pytest.approx(pose(boxes[:, :2]), abs=2)  # wrong poses vote too
    assert np.angle(strongest.turns) == pytest.approx(angle, abs=0.25)


def test_a_stored_forest_votes_the_same(a_corner_forest):
    picture, search = (
        box_picture((80, 80), [(25, 25, 55, 55)], np.random.default_rng(0)),
        Search((0.0,), (1.0,), 1.5),
    )
    stored = Forest.from_arrays(a_corner_forest.to_arrays())
    assert (
        find_modes(picture, stored, search).points == find_modes(picture, a_corner_forest, search).points
    ).all()


def test_modes_under_a_fifth_of_the_strongest_are_discarded():
    votes = some_votes([(10.3, 10), (10, 30), (10, 50), (-5, 70)], [1.0, 0.21, 0.19, 9.0])
    modes = modes_of(votes, (80, 20), 2.0)
    assert modes.points == pytest.approx(votes.points[:2])
    assert modes.weights == pytest.approx([1, 0.21], rel=0.02)


def test_no_votes_give_no_modes_and_no_chain():
    assert len(link(modes_of(some_votes([]), (10, 10), 2.0), 0.2)) == 0


def test_linking_steps_over_a_gap_and_passes_modes_off_its_line():
    modes = some_votes([(51, 80), (70, 30), (50, 20), (50, 0), (52, 100)], [1, 1, 3, 1, 1])
    assert link(modes, 0.2).points[:, 1].tolist() == [0, 20, 80, 100]


def test_linking_follows_the_modes_own_pose():
    slanted = Pose(np.exp(0.6j))(np.array([(0, 0), (0, 20), (0, 40)]))
    assert len(link(some_votes(slanted), 0.2)) == 1
    assert len(link(some_votes(slanted, turn=np.exp(0.6j)), 0.2)) == 3


def test_a_lone_strong_mode_or_an_echo_does_not_displace_the_chain():
    modes = some_votes([(200, 20), (0, 0), (0, 20), (0, 24), (0, 40)], [2, 1, 1, 0.5, 1])
    assert link(modes, 0.2, least_step=10).points.tolist() == [[0, 0], [0, 20], [0, 40]]


@quickly
@given(angle=st.floats(-3, 3), scale=st.floats(0.7, 1.4), seed=st.integers(0, 1000))
def test_the_local_model_finds_a_shape_from_a_rough_start_in_any_pose(a_box_model, angle, scale, seed):
    random, pose = np.random.default_rng(seed), Pose(scale * np.exp(1j * angle), 60 + 60j)
    box = np.array([-15, -15, 15, 15]) + random.uniform(-2, 2, 4)
    truth = pose(corners_of(*box))
    start = truth + random.uniform(-2, 2, 2) + random.uniform(-1, 1, (4, 2))
    points, _ = LocalModel.from_arrays(a_box_model.to_arrays()).fit(
        box_picture((120, 120), [box], random, pose), start
    )
    assert points == pytest.approx(truth, abs=0.8)


def test_votes_give_little_support_where_the_shape_is_absent(a_box_model):
    random, box = np.random.default_rng(0), (25, 25, 55, 55)
    _, on_box = a_box_model.fit(box_picture((80, 80), [box], random), corners_of(*box))
    _, on_noise = a_box_model.fit(random.uniform(0, 255, (80, 80)), corners_of(*box))
    assert on_noise.max() < on_box.min() / 2


@pytest.mark.parametrize("known", [[0, 2], [0, 1, 2]])
def test_the_likeliest_shape_runs_through_the_known_points(a_box_model, known):
    truth = Pose(2j, 5)(corners_of(0, 0, 30, 30 if len(known) == 2 else 36))
    assert likeliest_shape(a_box_model.shapes, np.array(known), truth[known]) == pytest.approx(truth, abs=1.0)
