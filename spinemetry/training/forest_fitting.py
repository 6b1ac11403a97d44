"""Grow regression-voting forests with scikit-learn, and keep them as plain arrays (Bromiley, section 2.1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from spinemetry.landmarks.forest import LEAF, OFFSET_STEPS, WEIGHT_STEPS, Forest
from spinemetry.landmarks.haar import box_addresses, feature_values, patch_addresses, random_features

FEATURES, TREE_FEATURES, NODE_FEATURES = 4096, 150, 12
"""A tree draws its features from the forest's, and a node its candidates (n_feat) from the tree's."""
MOST_DEPTH, LEAST_LEAF = 24, 10
LEAST_PRESENCE = 0.3
"""A leaf with a smaller share of patches near a landmark casts no vote."""
SPREAD = 4.0
"""A leaf whose offsets have this variance, in square pixels, casts half a vote."""


@dataclass(frozen=True)
class ForestSettings:
    trees: int
    samples: int
    """Patches for each tree, drawn afresh."""
    reach: int
    """Half the width of a patch."""
    displacement: int
    """The paper's d_max."""
    surround: int = 0
    """Patches are also drawn up to this much further away, and count as background."""

    @property
    def margin(self) -> int:
        """The room that a frame needs about a landmark."""
        return self.reach + self.displacement + self.surround


@dataclass(frozen=True, eq=False)
class Examples:
    """Instances of the landmarks, in reference frames whose poses are already perturbed."""

    boxes: np.ndarray
    """(frames, kinds, rows, columns)."""
    frames: np.ndarray
    """(instances,): the frame that each lies in."""
    points: np.ndarray
    """(instances, landmarks, 2)."""
    present: np.ndarray
    """(instances,): false where the points only mark background, from which no tree should vote."""


@dataclass(frozen=True, eq=False)
class _Tree:
    tests: np.ndarray
    thresholds: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray


def grow_forest(
    examples: Examples, settings: ForestSettings, random: np.random.Generator, done: Callable[[float], None]
) -> Forest:
    """Trees for each landmark. `done` hears the fraction of them that is grown."""
    features = random_features(FEATURES, settings.reach, random)
    addresses = box_addresses(features, examples.boxes)
    landmarks, trees = examples.points.shape[1], list[_Tree]()
    for landmark in np.repeat(np.arange(landmarks), settings.trees).tolist():
        done(len(trees) / (landmarks * settings.trees))
        trees.append(_grow_tree(examples, landmark, addresses, settings, random))
    done(1.0)
    return _joined(features, trees, landmarks)


def _grow_tree(
    examples: Examples,
    landmark: int,
    addresses: np.ndarray,
    settings: ForestSettings,
    random: np.random.Generator,
) -> _Tree:
    boxes = examples.boxes
    drawn = np.sort(random.integers(len(examples.frames), size=settings.samples))
    points, present = examples.points[drawn, landmark], examples.present[drawn]
    furthest = settings.displacement + settings.surround
    displacements = random.integers(-furthest, furthest + 1, points.shape)
    present &= (np.abs(displacements) <= settings.displacement).all(axis=1)
    centres = np.rint(points).astype(int) + displacements
    centres = centres.clip(settings.reach, np.array(boxes.shape[:1:-1]) - 1 - settings.reach)
    offsets = (points - centres) * present[:, None]

    chosen = random.choice(FEATURES, TREE_FEATURES, replace=False)
    patches = patch_addresses(examples.frames[drawn], centres, boxes)
    values = np.empty((len(patches), len(chosen)), np.float32, order="F")
    for start in range(0, len(patches), 256):  # a few frames at a time stay in the processor's cache
        batch = slice(start, start + 256)
        values[batch] = feature_values(boxes, patches[batch, None], *addresses[:, chosen])

    regressor = DecisionTreeRegressor(
        max_depth=MOST_DEPTH,
        min_samples_leaf=LEAST_LEAF,
        max_features=NODE_FEATURES,
        random_state=random.integers(2**31),
    )
    targets = offsets if present.all() else np.c_[offsets, 2 * settings.displacement * present]
    return _as_arrays(regressor.fit(values, targets), chosen, values, offsets, present)


def _as_arrays(
    regressor: DecisionTreeRegressor,
    chosen: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    present: np.ndarray,
) -> _Tree:
    """A leaf votes for the mean offset of its patches, weighted by how many of them lay near a landmark."""
    tree, levels = regressor.tree_, [np.array([0])]
    children = np.stack([tree.children_left, tree.children_right], axis=-1)
    while len(levels[-1]):
        below = children[levels[-1]].ravel()
        levels.append(below[below >= 0])
    nodes = np.concatenate(levels)
    split = children[nodes, 0] >= 0

    reached = regressor.apply(values, check_input=False)
    count, near, x, y, squares = (
        np.bincount(reached, amounts, len(nodes))[nodes[~split]]
        for amounts in (None, present, *offsets.T, (offsets**2).sum(axis=1))
    )
    means = np.stack([x, y], axis=-1) / np.maximum(near, 1)[:, None]
    spread = squares / np.maximum(near, 1) - (means**2).sum(axis=1)
    weights = np.where(near / count < LEAST_PRESENCE, 0, (near / count) ** 2) / (1 + spread / SPREAD)
    return _Tree(
        np.where(split, chosen[tree.feature[nodes]], LEAF).astype(np.int16),
        np.floor(tree.threshold[nodes[split]]).astype(np.int16),
        np.rint(means * OFFSET_STEPS * (weights > 0)[:, None]).clip(-127, 127).astype(np.int8),
        np.rint(weights * WEIGHT_STEPS).astype(np.uint8),
    )


def _joined(features: np.ndarray, trees: Sequence[_Tree], landmarks: int) -> Forest:
    sizes = np.array([len(tree.tests) for tree in trees])
    return Forest(
        features,
        (np.cumsum(sizes) - sizes).reshape(landmarks, -1),
        np.concatenate([tree.tests for tree in trees]),
        np.concatenate([tree.thresholds for tree in trees]),
        np.concatenate([tree.offsets for tree in trees]),
        np.concatenate([tree.weights for tree in trees]),
    )
