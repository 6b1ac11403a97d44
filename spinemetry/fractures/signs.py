"""What a body's picture shows, as small networks read it in thin slices through the midplane."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spinemetry.imaging.volume import AIR_HU
from spinemetry.landmarks.network import Network
from spinemetry.landmarks.pose import resample
from spinemetry.landmarks.storage import Arrays, nest, part
from spinemetry.localisation.outline import CORNERS
from spinemetry.localisation.point_votes import PATCH, patch_pose
from spinemetry.localisation.slab import Slab, network_input
from spinemetry.localisation.spine import Spine

SIGNS = ("fracture", "step", "band", "buckle", "cleft", "schmorl", "bridge")
"""A network gives the log odds of each: that the body looks broken at all, four signs, and two mimics."""
MIDDLE_CELLS = slice(1, 4)
"""The answer is the mean of these output rows and columns, which lie over the body."""


@dataclass(frozen=True, eq=False)
class SignReaders:
    """Each network has learned from all but one fold of the patients, on which it was then calibrated."""

    networks: tuple[Network, ...]

    def read(self, slab: Slab, outlines: Sequence[np.ndarray]) -> np.ndarray:
        """The log odds (bodies, signs), as a mean over the slices and the networks."""
        slices = [slab.pixels] if slab.slices is None else slab.slices
        poses = [patch_pose(outline[CORNERS]) for outline in outlines]
        patches = np.array([resample(one, pose, (PATCH, PATCH), AIR_HU) for pose in poses for one in slices])
        inputs = network_input(patches)[..., None]
        odds = np.mean(
            [network(inputs)[:, MIDDLE_CELLS, MIDDLE_CELLS] for network in self.networks], axis=(0, 2, 3)
        )
        return odds.reshape(len(poses), len(slices), len(SIGNS)).mean(axis=1)

    def to_arrays(self) -> Arrays:
        return {
            key: array
            for i, each in enumerate(self.networks)
            for key, array in nest(str(i), each.to_arrays()).items()
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "SignReaders":
        numbers = sorted({key.partition("/")[0] for key in arrays})
        return cls(tuple(Network.from_arrays(part(number, arrays)) for number in numbers))


def with_signs_read(spine: Spine, readers: SignReaders) -> Spine:
    """Read the screened bodies that haven't been read yet: at first all, and later those that were edited."""
    bodies = list(spine.bodies)
    if unread := [i for i, body in enumerate(bodies) if body.is_screened and body.sign_odds is None]:
        for i, odds in zip(
            unread, readers.read(spine.slab, [bodies[i].outline for i in unread]), strict=True
        ):
            bodies[i] = replace(bodies[i], sign_odds=tuple(round(each, 3) for each in odds.tolist()))
    return replace(spine, bodies=tuple(bodies))
