"""Films whose vertebrae have labelled corners."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinemetry.errors import InputError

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


def read_films(data: Path) -> list[LabelledFilm]:
    """The films of `data/radiographs` that have no label faults."""
    folder = data / "radiographs"
    try:
        corners: dict[str, dict[int, list[float]]] = {}
        for row in read_rows(folder / "corners.csv"):
            corners.setdefault(row["image"], {})[int(row["vertebra"])] = [float(row[c]) for c in CORNERS]
        return [
            LabelledFilm(
                folder / "images" / row["image"],
                row["patient"],
                row["film"],
                int(row["fold"]),
                np.reshape([values for _, values in sorted(corners[row["image"]].items())], (-1, 2, 2, 2)),
            )
            for row in read_rows(folder / "films.csv")
            if not row.get("label_faults")
        ]
    except KeyError as error:
        raise InputError(f"{folder}: films.csv or corners.csv lacks {error}") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder}: {error}") from error


def read_rows(path: Path) -> list[dict[str, str]]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
