"""A volume node with one slice as a `Radiograph`, and the way between its pixels and the world."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from slicer.i18n import tr as _

from spinemetry.endplates.angles import tilt_of
from spinemetry.endplates.result import Endplate
from spinemetry.errors import InputError
from spinemetry.imaging.radiograph import Radiograph, read_radiograph
from spinemetry.localisation.track import unit
from spinemetry.scene.volumes import Node, applied, dicom_file_of, ijk_to_ras, is_linear, to_world, voxels_of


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

    def as_seen(self, endplate: Endplate) -> Endplate:
        """A transform that shears or warps the film changes its angles."""
        if is_linear(self.node) and np.allclose(unit(self.steps), self.axes, atol=1e-4):
            return endplate
        return replace(endplate, tilt_deg=tilt_of(self.to_world(endplate.ends_px) @ self.axes.T))


def header_of(node: Node) -> dict:
    """The fields of a `Radiograph` that only the DICOM file knows, if there is one."""
    path = dicom_file_of(node)
    header = read_radiograph(path) if path else Radiograph(np.empty((0, 0)))
    return {name: getattr(header, name) for name in ("patient_side_on_right", "lateral", "info")}


def film_of(node: Node, header: dict) -> Film:
    """Quarter turns and flips by a parent transform are applied, so that a film can be stood upright."""
    voxels, matrix = voxels_of(node), ijk_to_ras(node)
    axes = [axis for axis, length in enumerate(voxels.shape[2::-1]) if length > 1]
    if len(axes) != 2:
        raise InputError(_("{name} is not a single 2D image.").format(name=node.GetName()))
    pixels = voxels.reshape(*(length for length in voxels.shape[:3] if length > 1), -1)
    pixels = read_radiograph(pixels if pixels.shape[-1] in (3, 4) else pixels[..., 0]).pixels
    film = Film(node, Radiograph(pixels), matrix[:3, [*axes, 3]])

    turn, to_ras = (unit(film.steps) @ unit(film.to_ras[:, :2].T).T).round(), film.to_ras.copy()
    if np.array_equal(turn @ turn.T, np.eye(2)) and not np.array_equal(turn, np.eye(2)):
        header = {**header, "patient_side_on_right": None}
        if turn[0, 1]:
            pixels, to_ras, turn = pixels.T, to_ras[:, [1, 0, 2]], turn[::-1]
        for axis in np.flatnonzero(np.diag(turn) < 0).tolist():
            to_ras[:, 2] += to_ras[:, axis] * (pixels.shape[1 - axis] - 1)
            to_ras[:, axis] *= -1
            pixels = np.flip(pixels, 1 - axis)
    width, height = np.linalg.norm(Film(node, Radiograph(pixels), to_ras).steps, axis=1)
    return Film(node, Radiograph(pixels.copy(), round(height / width, 6), **header), to_ras)
