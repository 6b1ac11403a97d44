"""What the forests learn from: reference frames about arches, corners and triplets, and about background."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import ndimage

from spinemetry.landmarks.haar import NO_BOX, frame_boxes
from spinemetry.landmarks.local_model import Frame
from spinemetry.landmarks.pose import Pose, as_complex, as_points
from spinemetry.landmarks.shape_model import ShapeModel
from spinemetry.landmarks.voting import Search
from spinemetry.localisation.outline import LOWER_BACK, LOWER_FRONT, POINTS
from spinemetry.localisation.paper.coronal import ARCH_SEARCH, mip_greys
from spinemetry.localisation.paper.sagittal import CORNER_SEARCH, ENDPLATE_PIXELS, slab_greys
from spinemetry.localisation.paper.triplets import TRIPLET
from spinemetry.training.ct.coronal_views import CoronalView
from spinemetry.training.ct.views import SlabView
from spinemetry.training.forest_fitting import Examples, ForestSettings

MOST_SCALING, MOST_TURNING = 0.15, 0.17
"""The perturbations for the searches, which cover half a step between their poses."""
TRIPLET_SCALING, TRIPLET_TURNING = 0.07, 0.08
WRONG_POSE = 0.42
"""Seen this far from its own pose, in radians or log scale, a corner counts as background."""
BACKGROUNDS = 12
"""Frames of background from each picture."""

_Sighting = tuple[np.ndarray, Pose, bool]
"""A picture, the pose of a point on it, and whether that point is a landmark."""


def arch_examples(
    views: Iterable[CoronalView], settings: ForestSettings, random: np.random.Generator
) -> Examples:
    """An arch is upright when its neighbours are straight above and below it."""

    def sightings() -> Iterator[_Sighting]:
        for view in views:
            picture, arches = mip_greys(view.pixels), as_complex(view.arches)
            if len(arches) > 1:
                upright = np.gradient(arches) / 1j
                yield from (
                    (picture, Pose(t / abs(t), at), True) for t, at in zip(upright, arches, strict=True)
                )
            yield from _background(picture, arches, ARCH_SEARCH, settings, random)

    return _centred(sightings(), settings, random)


def corner_examples(
    views: Iterable[SlabView], settings: ForestSettings, random: np.random.Generator
) -> Examples:
    """A corner's pose is that of its lower endplate. All levels share one forest."""

    def sightings() -> Iterator[_Sighting]:
        for view in views:
            picture = slab_greys(view.pixels)
            back, front = (as_complex(view.outlines[:, corner]) for corner in (LOWER_BACK, LOWER_FRONT))
            for at, endplate in zip(back[view.exact], (back - front)[view.exact], strict=True):
                turn, other = endplate / ENDPLATE_PIXELS, random.choice(CORNER_SEARCH.turns)
                yield picture, Pose(turn, at), True
                if abs(np.log(other / turn)) > WRONG_POSE and random.random() < 0.7:
                    yield picture, Pose(other, at + endplate * complex(*random.uniform(-0.5, 0.5, 2))), False
            yield from _background(picture, back, CORNER_SEARCH, settings, random)

    return _centred(sightings(), settings, random)


def _background(
    picture: np.ndarray,
    landmarks: np.ndarray,
    search: Search,
    settings: ForestSettings,
    random: np.random.Generator,
) -> Iterator[_Sighting]:
    """Places away from the landmarks and their unmarked continuation, mostly on bone, which could mislead."""
    if len(landmarks) > 1:
        landmarks = np.r_[2 * landmarks[0] - landmarks[1], landmarks, 2 * landmarks[-1] - landmarks[-2]]
    interest = (ndimage.uniform_filter(picture, 3).ravel() + 40.0).astype(float) ** 4
    rows, columns = np.divmod(
        random.choice(picture.size, 4 * BACKGROUNDS, p=interest / interest.sum()), picture.shape[1]
    )
    places, turns = columns + 1j * rows, random.choice(search.turns, len(rows))
    clear = (np.abs(places - landmarks[:, None]) > 2 * settings.displacement * np.abs(turns)).all(axis=0)
    for i in np.flatnonzero(clear)[:BACKGROUNDS]:
        yield picture, Pose(turns[i], places[i]), False


def _centred(
    sightings: Iterable[_Sighting], settings: ForestSettings, random: np.random.Generator
) -> Examples:
    """A frame for each sighting, with its point in the middle."""
    shape, boxes, points, present = (2 * settings.margin + 1,) * 2, [], [], []
    for picture, pose, is_landmark in sightings:
        turn = pose.turn * _perturbation(MOST_SCALING, MOST_TURNING, random)
        point = settings.margin + random.uniform(-0.5, 0.5, 2)
        boxes.append(frame_boxes(picture, Pose(turn, pose.shift - turn * complex(*point)), shape))
        points.append([point])
        present.append(is_landmark)
    return Examples(np.array(boxes), np.arange(len(boxes)), np.array(points), np.array(present))


def triplets_of(view: SlabView) -> np.ndarray:
    """Every three neighbouring exact outlines as one shape, (triplets, 99, 2)."""
    runs = [slice(first, first + TRIPLET) for first in range(len(view.outlines) - TRIPLET + 1)]
    return np.array([view.outlines[run] for run in runs if view.exact[run].all()]).reshape(
        -1, TRIPLET * POINTS, 2
    )


def triplet_shapes(views: Iterable[SlabView], explained: float) -> ShapeModel:
    """The shape model, whose mean stands upright so that endplates run along the features' boxes."""
    triplets = as_complex(np.concatenate([triplets_of(view) for view in views]))
    endplates = (triplets[:, LOWER_BACK::POINTS] - triplets[:, LOWER_FRONT::POINTS]).sum(
        axis=1, keepdims=True
    )
    return ShapeModel.learn(as_points(triplets / endplates), explained)


def triplet_examples(views: Sequence[SlabView], frame: Frame, random: np.random.Generator) -> Examples:
    """A frame for each triplet. Its three bodies are instances of the same 33 landmarks."""
    points, middle = list[np.ndarray](), complex(*frame.mean.mean(axis=0))
    boxes = np.empty((sum(len(triplets_of(view)) for view in views), NO_BOX + 1, *frame.shape), np.uint8)
    for view in views:
        picture = slab_greys(view.pixels)
        for triplet in triplets_of(view):
            pose = frame.pose(triplet)
            turn = pose.turn * _perturbation(TRIPLET_SCALING, TRIPLET_TURNING, random)
            pose = Pose(turn, pose.shift + (pose.turn - turn) * middle)
            boxes[len(points) // TRIPLET] = frame_boxes(picture, pose, frame.shape)
            points += np.split(pose.inverse()(triplet), TRIPLET)
    frames = np.arange(len(points)) // TRIPLET
    return Examples(boxes, frames, np.array(points), np.ones(len(points), bool))


def _perturbation(scaling: float, turning: float, random: np.random.Generator) -> complex:
    return np.exp(random.uniform(-scaling, scaling) + 1j * random.uniform(-turning, turning))
