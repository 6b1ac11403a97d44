"""Regression-voting forests as plain arrays (Bromiley, section 2.1).

A tree takes a patch down its Haar tests to a leaf, which votes for the offset from the patch to a landmark.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from spinemetry.landmarks.haar import box_addresses, feature_reach, feature_values
from spinemetry.landmarks.storage import Arrays

LEAF = -1
OFFSET_STEPS, WEIGHT_STEPS = 8, 255
"""Offsets are stored in eighths of a pixel and weights in 255ths, a byte each."""
WALKERS = 1 << 15
"""This many walks at a time stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees for one landmark or more, end to end. Each lists its nodes level by level, so needs no links."""

    features: np.ndarray
    roots: np.ndarray
    """(landmarks, trees): each tree's first node."""
    tests: np.ndarray
    """For each node, the index of its feature, or LEAF."""
    thresholds: np.ndarray
    """For each split. A patch whose feature is greater goes to the second child."""
    offsets: np.ndarray
    """(leaves, 2)."""
    weights: np.ndarray
    """For each leaf."""

    @property
    def reach(self) -> int:
        """A patch's centre must lie this far inside its frame."""
        return feature_reach(self.features)

    @cached_property
    def _nodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each node's first child, threshold and place among the leaves. A leaf leads to itself."""
        split, nodes = self.tests != LEAF, np.arange(len(self.tests), dtype=np.int32)
        splits_before = np.cumsum(split, dtype=np.int32) - split
        sizes = np.diff(self.roots.ravel(), append=len(nodes))
        trees_before = np.repeat(nodes[: self.roots.size], sizes)
        thresholds = np.full(len(nodes), np.iinfo(np.int16).max, np.int16)
        thresholds[split] = self.thresholds
        return np.where(split, 2 * splits_before + trees_before + 1, nodes), thresholds, nodes - splits_before

    def vote(
        self, boxes: np.ndarray, patches: np.ndarray, landmarks: np.ndarray | int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Every tree's offset (trees, ..., 2) and weight (trees, ...), for patches (...) given by address."""
        patches, landmarks = np.broadcast_arrays(patches, landmarks)
        nodes = self.roots.T[:, landmarks].astype(np.intp, order="C")
        walkers, places = nodes.reshape(-1), np.tile(patches.ravel(), len(nodes))
        addresses = box_addresses(self.features, boxes)
        for start in range(0, len(walkers), WALKERS):
            batch = slice(start, start + WALKERS)
            self._walk(boxes, addresses, places[batch], walkers[batch])
        leaves = self._nodes[2].take(nodes)
        offsets, weights = self.offsets.take(leaves, axis=0), self.weights.take(leaves)
        return offsets / np.float32(OFFSET_STEPS), weights / np.float32(WEIGHT_STEPS)

    def _walk(self, boxes: np.ndarray, addresses: np.ndarray, patches: np.ndarray, ends: np.ndarray) -> None:
        """Move each node in `ends` down to its patch's leaf, computing only the features met."""
        children, thresholds, _ = self._nodes
        walking, nodes = np.arange(len(ends)), ends
        while len(walking):
            for _ in range(4):
                tests = self.tests.take(nodes).astype(np.intp)
                values = feature_values(boxes, patches, addresses[0].take(tests), addresses[1].take(tests))
                nodes = np.add(children.take(nodes), values > thresholds.take(nodes), dtype=np.intp)
            ends[walking] = nodes
            unfinished = np.flatnonzero(self.tests.take(nodes) != LEAF)
            walking, nodes, patches = walking[unfinished], nodes[unfinished], patches[unfinished]

    def to_arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Forest":
        return cls(*(arrays[field.name] for field in fields(cls)))
