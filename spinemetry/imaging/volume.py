"""A 3D image as a stack of parallel frames, each at its own position."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from spinemetry.cores import in_threads
from spinemetry.errors import InputError

AIR_HU, SOFT_TISSUE_HU = -1024, 40
POINTS_AT_ONCE = 40_000
"""So many are sampled together, which keeps the work in the processor's cache."""
_ALIGNED_PIXELS = 1e-6
"""Without a tilt, the frames start at one row and column but for rounding."""
THICKEST_SLICE_MM = 5.05
"""Thicker slices blur an endplate by more than a mild fracture moves it."""
WIDEST_GAP_MM = 6.5
"""Missing slices are bridged up to this distance."""
SAGITTAL_COSINE = 0.9
"""A plane is sagittal if its normal lies within about 25 degrees of the patient's left and right."""
SLIVER_MM = 30
"""A sagittal stack thinner than this doesn't span a vertebral body."""


def is_sagittal(row_step: np.ndarray, column_step: np.ndarray) -> bool:
    normal = np.cross(row_step, column_step)
    return bool(abs(normal[0]) > SAGITTAL_COSINE * np.linalg.norm(normal))


@dataclass(frozen=True)
class ScanInfo:
    """What the header says of a scan. Never a name or a birth date."""

    modality: str | None = None
    patient_id: str | None = None
    accession_number: str | None = None
    study_uid: str | None = None
    series_uid: str | None = None
    kvp: float | None = None
    contrast: bool | None = None
    slice_thickness_mm: float | None = None
    notes: tuple[str, ...] = ()
    """Sentences for the reader, such as which series was chosen and which files were left out."""
    study_date: str | None = None
    """As in 2025-03-10."""
    age_years: int | None = None
    sex: str | None = None
    issuer_of_patient_id: str | None = None
    frame_of_reference_uid: str | None = None
    series_number: int | None = None
    series_description: str | None = None
    study_time: str | None = None
    """As in 14:05:30."""
    spectral: bool = False
    """Its HU were computed for one energy or without one material, and aren't those of its `kvp`."""

    @property
    def series_name(self) -> str:
        return series_name(self.series_number, self.series_description)


def series_name(number: object, description: object) -> str:
    return " ".join(["series", *(str(part) for part in (number, description) if part)])


class NotAVolume(InputError):
    """The input is sound, but is a film, a scout, a colour picture or a map of a material."""

    def __init__(self, source: object, reason: str, info: ScanInfo | None = None) -> None:
        super().__init__(source, reason)
        self.source, self.reason, self.info = source, reason, info or ScanInfo()

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels in LPS millimetres. A position for each frame covers gantry tilt, uneven steps and gaps."""

    voxels: np.ndarray
    """(frames, rows, columns), in HU for a CT and in labels for a mask."""
    origins: np.ndarray
    """(frames, 3): the centre of each frame's first voxel, in order along the stack."""
    row_step: np.ndarray
    """From one row to the next."""
    column_step: np.ndarray
    """From one column to the next."""
    info: ScanInfo = field(default_factory=ScanInfo)
    file_axes: tuple[int, ...] = (0, 1, 2)
    """An image file's voxels (k, j, i), transposed by this, are these."""

    @classmethod
    def of_slice(
        cls, pixels: np.ndarray, origin: np.ndarray, steps: np.ndarray, thickness_mm: float
    ) -> "Volume":
        """One slice as two equal frames, one on each of its faces. `steps` are its row and column step."""
        normal = np.cross(*steps)
        half = normal / np.linalg.norm(normal) * thickness_mm / 2
        return cls(np.stack([pixels, pixels]), np.array([origin - half, origin + half]), *steps)

    @property
    def is_sagittal_sliver(self) -> bool:
        """Whether it is one sagittal slice or a few, so that the plane to measure in has been chosen."""
        return is_sagittal(self.row_step, self.column_step) and self.frame_steps.sum() < SLIVER_MM

    @cached_property
    def _to_stack(self) -> np.ndarray:
        """The matrix that takes LPS to (depth along the stack in mm, rows, columns)."""
        normal = np.cross(self.column_step, self.row_step)
        normal = normal / np.linalg.norm(normal)
        if (self.origins[-1] - self.origins[0]) @ normal < 0:
            normal = -normal
        return np.linalg.inv(np.stack([normal, self.row_step, self.column_step]))

    @cached_property
    def frame_steps(self) -> np.ndarray:
        """The distance from each frame to the next."""
        return np.diff(self.origins @ self._to_stack[:, 0])

    @cached_property
    def _frame_places(self) -> np.ndarray:
        """Each frame's depth, first row and first column, with a further frame beyond either end."""
        places = np.pad(self._to_stack.T @ self.origins.T, [(0, 0), (1, 1)], "edge")
        places[0, [0, -1]] += self.frame_steps[[0, -1]] * [-1, 1]
        return places

    @property
    def slice_step_mm(self) -> float:
        return float(np.median(self.frame_steps))

    def indices(self, points: np.ndarray) -> np.ndarray:
        """Fractional (frame, row, column) of points (..., 3), along the first axis."""
        depth, row, column = self._to_stack.T @ points.reshape(-1, 3).T
        depths, first_rows, first_columns = self._frame_places
        frame = np.interp(depth, depths, np.arange(-1, len(depths) - 1))
        for along, firsts in ((row, first_rows), (column, first_columns)):
            along -= np.interp(depth, depths, firsts) if np.ptp(firsts) > _ALIGNED_PIXELS else firsts[0]
        return np.array([frame, row, column]).reshape(3, *points.shape[:-1])

    def positions(self, indices: np.ndarray) -> np.ndarray:
        """LPS of whole-numbered (frame, row, column) triples (..., 3)."""
        return self.origins[indices[..., 0]] + indices[..., 1:] @ np.stack([self.row_step, self.column_step])

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each point lies in a voxel."""
        return self._inside(self.indices(points))

    def _inside(self, indices: np.ndarray) -> np.ndarray:
        within = [(i >= -0.5) & (i <= size - 0.5) for i, size in zip(indices, self.voxels.shape, strict=True)]
        return within[0] & within[1] & within[2]

    def sample(self, points: np.ndarray, outside: float = AIR_HU, order: int = 1) -> np.ndarray:
        """Values at points (..., 3): trilinear, or of the nearest voxel with order 0."""

        def values_at(part: np.ndarray) -> np.ndarray:
            indices = self.indices(part)
            values = self._trilinear(indices) if order else self._nearest(indices)
            values[~self._inside(indices)] = outside
            return values

        parts = np.array_split(points.reshape(-1, 3), points.size // (3 * POINTS_AT_ONCE) + 1)
        return np.concatenate(list(in_threads(values_at, parts))).reshape(points.shape[:-1])

    def _nearest(self, indices: np.ndarray) -> np.ndarray:
        ends = np.subtract(self.voxels.shape, 1)[:, None]
        return self.voxels[*(indices + 0.5).astype(np.intp).clip(0, ends)].astype(np.float32)

    def _trilinear(self, indices: np.ndarray) -> np.ndarray:
        """As `scipy.ndimage.map_coordinates` gives it, in half the time."""
        _, rows, columns = shape = self.voxels.shape
        first, axes = np.zeros(indices.shape[1], np.intp), []
        for along, size, step in zip(
            indices.astype(np.float32), shape, (rows * columns, columns, 1), strict=True
        ):
            low = np.floor(along.clip(0, size - 1, out=along)).clip(0, max(size - 2, 0))
            first += low.astype(np.intp) * step
            axes.append((along - low, step * (size > 1)))
        return _blend(self._flat, first, axes)

    @cached_property
    def _flat(self) -> np.ndarray:
        return self.voxels.ravel()

    def thinned(self, most_mm: float) -> "Volume":
        """Every so many voxels along each axis, as few as lie no further apart than this."""
        steps = [self.slice_step_mm, *np.linalg.norm([self.row_step, self.column_step], axis=1)]
        frames, rows, columns = (
            max(1, min(int(most_mm / step), size - 1))
            for step, size in zip(steps, self.voxels.shape, strict=True)
        )
        voxels = np.ascontiguousarray(self.voxels[::frames, ::rows, ::columns])
        return Volume(voxels, self.origins[::frames], rows * self.row_step, columns * self.column_step)

    def step_at(self, points: np.ndarray) -> np.ndarray:
        """The distance between the two frames that each point lies between."""
        frames = np.clip(self.indices(points)[0].astype(int), 0, len(self.frame_steps) - 1)
        return self.frame_steps[frames]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest LPS coordinates of any voxel's centre."""
        _, rows, columns = self.voxels.shape
        corners = [r * self.row_step + c * self.column_step for r in (0, rows - 1) for c in (0, columns - 1)]
        points = (self.origins[:, None] + np.array(corners)).reshape(-1, 3)
        return points.min(axis=0), points.max(axis=0)


def _blend(values: np.ndarray, first: np.ndarray, axes: list[tuple[np.ndarray, int]]) -> np.ndarray:
    """Interpolate from some flat indices along each axis, given as the fractions of a step and that step."""
    if not axes:
        return values.take(first, mode="clip").astype(np.float32)
    (fraction, step), *rest = axes
    low, high = _blend(values, first, rest), _blend(values[step:], first, rest)
    high -= low
    high *= fraction
    return np.add(low, high, out=low)
