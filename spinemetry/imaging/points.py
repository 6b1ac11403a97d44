"""Points that a user placed on a film: a table with columns x and y in pixels, or Slicer markups."""

import csv
import json
import re
from pathlib import Path

import numpy as np

from spinemetry.errors import InputError
from spinemetry.imaging.radiograph import Source, lps_to_pixels

MAX_BYTES = 1_000_000
MAX_POINTS = 100


def read_points(path: Path, image: Source) -> np.ndarray:
    """(n, 2) pixels, in the file's order. Markups are in millimetres, so they need their image."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: more than the limit of {MAX_BYTES:,} bytes for a file of points")
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; save the points as CSV UTF-8")
    try:
        if text.lstrip().startswith("{"):
            return lps_to_pixels(image, _markups(text))
        if text.startswith("# Markups"):
            return lps_to_pixels(image, _fiducials(text))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, csv.Error) as error:
        raise InputError(f"{path}: damaged, or not a Slicer markups file") from error
    return _table(text, path, image)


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


def _in_lps(positions: list, ras: bool) -> np.ndarray:
    return np.array(positions, float).reshape(len(positions), 3) * ([-1, -1, 1] if ras else 1)


def _markups(text: str) -> np.ndarray:
    lists = []
    for markup in json.loads(text)["markups"]:
        placed = [
            p for p in markup.get("controlPoints", []) if p.get("positionStatus", "defined") == "defined"
        ]
        lists.append(_in_lps([p["position"] for p in placed], markup.get("coordinateSystem") == "RAS"))
    return np.concatenate(lists)


def _fiducials(text: str) -> np.ndarray:
    """Slicer's older .fcsv, which is in RAS unless it says otherwise."""
    rows = csv.reader(line for line in text.splitlines() if line.strip() and not line.startswith("#"))
    return _in_lps([row[1:4] for row in rows], not re.search(r"CoordinateSystem = (LPS|1)", text))


def _table(text: str, path: Path, image: Source) -> np.ndarray:
    """The delimiter is the one that shows the heading: x and y, or the axes of a table from Slicer."""
    lines = text.splitlines()
    for delimiter in ",;\t":
        try:
            rows = [
                [cell.strip() for cell in row]
                for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            ]
        except csv.Error as error:
            raise InputError(f"{path}: {error}") from error
        for start, row in enumerate(rows):
            names = [re.sub(r"[ _]*\(?(px|pixels?)\)?$", "", cell.lower()) for cell in row]
            for axes in ("xy", "lps", "ras"):
                if all(axis in names for axis in axes):
                    values = _numbers(rows, start, names, axes, path)
                    if axes == "xy":
                        return np.reshape(values, (-1, 2))
                    return lps_to_pixels(image, _in_lps(values, axes == "ras"))
    raise InputError(f"{path}: no heading row with the columns x and y")


def _numbers(rows: list[list[str]], start: int, names: list[str], axes: str, path: Path) -> list[list[float]]:
    if any(names.count(axis) > 1 for axis in axes):
        raise InputError(f"{path}: a coordinate has more than one column")
    values = []
    for number, row in enumerate(rows[start + 1 :], start + 2):
        if not any(row):
            continue
        if any(row[len(names) :]):
            raise InputError(f"{path}, line {number}: more cells than headings; is a decimal comma unquoted?")
        cells = [row[i] if i < len(row) else "" for i in map(names.index, axes)]
        places = (f"{path}, line {number}: {axis}" for axis in axes)
        values.append([_number(cell, place, axes == "xy") for cell, place in zip(cells, places, strict=True)])
    return values


def _number(cell: str, place: str, in_pixels: bool) -> float:
    if in_pixels and re.fullmatch(r"[1-9][.,]\d{3}|[1-9]\d,\d{3}", cell):
        raise InputError(f"{place} is {cell}, where the mark may be for thousands or decimals; leave it out")
    plain = re.sub(r"(?<=\d)(\s(?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},))", "", cell).replace(",", ".")
    if not re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", plain):
        raise InputError(f"{place} must be a number, not {cell[:20]!r}")
    return float(plain)
