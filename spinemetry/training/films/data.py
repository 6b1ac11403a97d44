"""Films whose vertebrae have labelled corners."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinemetry.errors import InputError
from spinemetry.imaging.tables import read_table

CORNERS = [
    f"{side}_{end}_{axis}" for side in ("upper", "lower") for end in ("left", "right") for axis in "xy"
]


@dataclass(frozen=True, eq=False)
class LabelledFilm:
    path: Path
    patient: str
    film: str
    """Shared by two labellings of one film."""
    fold: int
    ends: np.ndarray
    """(vertebrae from head to foot, upper and lower, left and right, x and y), in pixels."""

    @property
    def tilts(self) -> np.ndarray:
        """(vertebrae, upper and lower), in degrees."""
        spans = self.ends[:, :, 1] - self.ends[:, :, 0]
        return np.degrees(np.arctan2(spans[..., 1], spans[..., 0]))

    @property
    def largest_cobb(self) -> float:
        """The greatest difference in tilt between an upper endplate and the lower one of a vertebra below."""
        return float(np.triu(np.abs(self.tilts[:, :1] - self.tilts[:, 1]), 1).max())

    @property
    def seed(self) -> int:
        return zlib.crc32(self.path.name.encode())


def rough_clicks(film: LabelledFilm) -> np.ndarray:
    """Simulated clicks: each endplate's midpoint, off by up to 10% of its width along it and 4% across."""
    ends = film.ends.reshape(-1, 2, 2)
    spans = ends[:, 1] - ends[:, 0]
    along, across = np.random.default_rng(film.seed).uniform(-1, 1, (2, len(ends), 1))
    return ends.mean(axis=1) + 0.1 * along * spans + 0.04 * across * spans[:, ::-1] * [-1, 1]


def read_films(data: Path) -> list[LabelledFilm]:
    """The films of `data/radiographs` that have no label faults."""
    folder = data / "radiographs"
    corners: dict[str, dict[float, list[float]]] = defaultdict(dict)
    for row in read_table(folder / "corners.csv", "image", "vertebra", *CORNERS):
        corners[row["image"]][row.number("vertebra")] = [row.number(column) for column in CORNERS]
    films = []
    for row in read_table(folder / "films.csv", "image", "patient", "film", "fold"):
        if row.get("label_faults"):
            continue
        if len(own := corners[row["image"]]) < 2:
            raise InputError(f"{row.place}: corners.csv has fewer than two vertebrae of {row['image']}")
        ends = np.reshape([own[vertebra] for vertebra in sorted(own)], (-1, 2, 2, 2))
        path = folder / "images" / row["image"]
        films.append(LabelledFilm(path, row["patient"], row["film"], int(row.number("fold")), ends))
    return films
