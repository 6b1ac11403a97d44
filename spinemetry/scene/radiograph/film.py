"""A volume node with one slice as a `Radiograph`, and the way between its pixels and the world."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import slicer
from slicer.i18n import tr as _

from spinemetry.endplates.angles import tilt_of
from spinemetry.endplates.editing import with_lines
from spinemetry.endplates.result import Measurement
from spinemetry.errors import InputError
from spinemetry.imaging.radiograph import Radiograph, read_radiograph
from spinemetry.imaging.turns import Turn
from spinemetry.localisation.centreline import unit
from spinemetry.scene.modules import Node
from spinemetry.scene.volumes import applied, dicom_file_of, ijk_to_ras, is_linear, to_world, voxels_of


@dataclass(frozen=True, eq=False)
class Film:
    node: Node
    radiograph: Radiograph
    to_ras: np.ndarray
    """(3, 3): from x, y and 1 to the node's own RAS."""

    def to_world(self, pixels: np.ndarray) -> np.ndarray:
        return to_world(self.node, applied(self.to_ras, pixels))

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        own = to_world(self.node, points, inverse=True)
        return (own - self.to_ras[:, 2]) @ np.linalg.pinv(self.to_ras[:, :2]).T

    @cached_property
    def steps(self) -> np.ndarray:
        """In the world, a pixel to the right and a pixel down, on average over the film."""
        size = self.radiograph.size
        reach = np.diag(size / 2)
        return (self.to_world(size / 2 + reach) - self.to_world(size / 2 - reach)) / size[:, None]

    @property
    def axes(self) -> np.ndarray:
        """Right and down, square to each other."""
        right, down = unit(self.steps)
        return np.stack([right, unit(down - (down @ right) * right)])

    def as_seen(self, result: Measurement) -> Measurement:
        """A transform that shears or warps the film changes its angles."""
        if not result.endplates or (
            is_linear(self.node) and np.allclose(unit(self.steps), self.axes, atol=1e-4)
        ):
            return result
        tilts = (tilt_of(self.to_world(line.ends_px) @ self.axes.T) for line in result.endplates)
        return with_lines(
            result, [replace(line, tilt_deg=t) for line, t in zip(result.endplates, tilts, strict=True)]
        )


def film_header(node: Node) -> Radiograph:
    """What only the DICOM file knows, if there is one."""
    path = dicom_file_of(node)
    return without_pixels(read_radiograph(path) if path else None)


def without_pixels(radiograph: Radiograph | None) -> Radiograph:
    return replace(radiograph, pixels=np.empty(0)) if radiograph else Radiograph(np.empty(0))


def film_of(node: Node, header: Radiograph) -> Film:
    """It is stood upright by the quarter turns and flips of a parent transform, or else by its header's."""
    voxels, matrix = voxels_of(node), ijk_to_ras(node)
    axes = [axis for axis, length in enumerate(voxels.shape[2::-1]) if length > 1]
    if len(axes) != 2:
        raise InputError(_("{name} is not a single 2D image.").format(name=node.GetName()))
    pixels = voxels.reshape(*(length for length in voxels.shape[:3] if length > 1), -1)
    pixels = read_radiograph(pixels if pixels.shape[-1] in (3, 4) else pixels[..., 0]).pixels
    stored = Film(node, Radiograph(pixels), matrix[:3, [*axes, 3]])

    cosines = (unit(stored.steps) @ unit(stored.to_ras[:, :2].T).T).round()
    if np.array_equal(cosines @ cosines.T, np.eye(2)) and not np.array_equal(cosines, np.eye(2)):
        transposed = bool(cosines[0, 1])
        turn = Turn(transposed, *(np.diag(cosines[::-1] if transposed else cosines) < 0).tolist())
        header = replace(header, turn=turn, patient_side_on_right=None, front_on_right=None)
    upright = replace(header, pixels=header.turn.pixels(pixels).copy())
    origin, *ends = applied(stored.to_ras, upright.to_stored(np.array([[0.0, 0], [1, 0], [0, 1]])))
    film = Film(node, upright, np.c_[(ends - origin).T, origin])
    width, height = np.linalg.norm(film.steps, axis=1)
    return replace(film, radiograph=replace(upright, aspect=round(height / width, 6)))


def film_matrix(radiograph: Radiograph) -> np.ndarray:
    """From pixels to RAS, upright in an axial view, as Slicer loads a picture."""
    return np.diag([-1, -radiograph.aspect, 1, 1]) * [*[radiograph.pixel_mm or 1.0] * 2, 1, 1]


def film_voxels(radiograph: Radiograph) -> np.ndarray:
    pixels = radiograph.pixels
    return (pixels if pixels.itemsize <= 4 else pixels.astype(np.float32))[None]


def add_film(radiograph: Radiograph, name: str) -> Node:
    return slicer.util.addVolumeFromArray(film_voxels(radiograph), film_matrix(radiograph), name)
