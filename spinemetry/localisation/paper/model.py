"""The trained parts of the paper's method."""

from dataclasses import dataclass

from spinemetry.landmarks.forest import Forest
from spinemetry.landmarks.local_model import LocalModel
from spinemetry.landmarks.storage import Arrays, nest, part


@dataclass(frozen=True, eq=False)
class ForestModel:
    arches: Forest
    """Votes for neural arches on the coronal projection."""
    corners: Forest
    """Votes for the bodies' lower back corners on the slab."""
    coarse: LocalModel
    fine: LocalModel
    """The two stages that outline a triplet of bodies."""

    def to_arrays(self) -> Arrays:
        return (
            nest("arches", self.arches.to_arrays())
            | nest("corners", self.corners.to_arrays())
            | nest("coarse", self.coarse.to_arrays())
            | nest("fine", self.fine.to_arrays())
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "ForestModel":
        return cls(
            Forest.from_arrays(part("arches", arrays)),
            Forest.from_arrays(part("corners", arrays)),
            LocalModel.from_arrays(part("coarse", arrays)),
            LocalModel.from_arrays(part("fine", arrays)),
        )
