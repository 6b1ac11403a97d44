"""Points that a user placed on a film: a table with columns x and y in pixels, or Slicer markups."""

import re
from pathlib import Path

import numpy as np

from spinemetry.errors import InputError
from spinemetry.imaging.markups import in_lps, is_markups, markups_in
from spinemetry.imaging.radiograph import Radiograph, Source, lps_to_pixels, read_radiograph
from spinemetry.imaging.tables import TableRow, read_text, rows_under

MAX_BYTES = 1_000_000
MAX_POINTS = 100


def read_points(path: Path, image: Source, film: Radiograph | None = None) -> np.ndarray:
    """(n, 2) pixels of the upright film, in the file's order. `film` spares reading the image again."""
    text = read_text(path, MAX_BYTES)
    if is_markups(text):
        stored = lps_to_pixels(image, np.concatenate([m.positions_lps for m in markups_in(text, path)]))
    else:
        stored = _table(text, path, image)
    return (film or read_radiograph(image)).from_stored(stored)


def checked_points(points: object, size: np.ndarray, name: object = "The points") -> np.ndarray:
    """The points as an array (n, 2), if they can mark endplates on an image of this width and height."""
    try:
        array = np.array(points, float)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name}: each point must be two numbers, x and y") from error
    if not array.size:
        raise InputError(f"{name}: there are no points")
    if array.ndim != 2 or array.shape[1] != 2:
        raise InputError(f"{name}: each point must be two numbers, x and y")
    if len(array) > MAX_POINTS:
        raise InputError(f"{name}: {len(array)} points are more than the limit of {MAX_POINTS}")
    for i, (x, y) in enumerate(array):
        if not (-0.5 <= x <= size[0] and -0.5 <= y <= size[1]):
            raise InputError(
                f"{name}: point {i + 1} ({x:g}, {y:g}) is outside the {size[0]} x {size[1]} image"
            )
        if (array[:i] == array[i]).all(axis=1).any():
            raise InputError(f"{name}: point {i + 1} ({x:g}, {y:g}) is given twice")
    return array


def _table(text: str, path: Path, image: Source) -> np.ndarray:
    """With the columns x and y, or the axes of a table from Slicer."""
    if (rows := rows_under("xy", text, path)) is not None:
        return np.reshape([[_pixels(row, axis) for axis in "xy"] for row in rows], (-1, 2))
    for axes in ("lps", "ras"):
        if (rows := rows_under(axes, text, path)) is not None:
            positions = [[row.number(axis) for axis in axes] for row in rows]
            return lps_to_pixels(image, in_lps(positions, axes == "ras"))
    raise InputError(f"{path}: no heading row with the columns x and y")


def _pixels(row: TableRow, axis: str) -> float:
    if re.fullmatch(r"[1-9][.,]\d{3}|[1-9]\d,\d{3}", row[axis]):
        cause = "where the mark may be for thousands or decimals; leave it out"
        raise InputError(f"{row.place}: {axis} is {row[axis]}, {cause}")
    return row.number(axis)
