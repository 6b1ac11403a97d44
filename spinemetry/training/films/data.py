"""Films whose vertebrae have labelled corners."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from spinemetry.endplates import channels as c
from spinemetry.endplates.result import FilmView, Hand
from spinemetry.errors import InputError
from spinemetry.imaging.radiograph import read_radiograph
from spinemetry.imaging.tables import TableRow, read_table

CORNERS = [
    f"{side}_{end}_{axis}" for side in ("upper", "lower") for end in ("left", "right") for axis in "xy"
]
LATERAL_CORNERS = [corner.replace("left", "back").replace("right", "front") for corner in CORNERS]
OWN_ANNOTATIONS = Path(__file__).parents[3] / "annotations" / "films"


@dataclass(frozen=True, eq=False)
class LabelledFilm:
    path: Path
    patient: str
    film: str
    """Shared by two labellings of one film."""
    fold: int
    ends: np.ndarray
    """(vertebrae from head to foot, upper and lower, left and right, x and y), in pixels."""
    first: int | None = None
    """The highest vertebra's position in `channels.NAMES`, if its level is known."""
    facing: Hand | None = None
    """The side of the image that the patient faces, on a lateral film."""

    def picture(self) -> Image.Image:
        """The pixels that measuring would see."""
        return Image.fromarray(read_radiograph(self.path).pixels.astype(np.float32))

    @property
    def view(self) -> FilmView:
        return "lateral" if self.facing else "frontal"

    @property
    def line_count(self) -> int:
        """The endplates that were labelled, which the sacrum's lower one wasn't."""
        sacrum = self.first is not None and c.NAMES[self.first + len(self.ends) - 1] == "S1"
        return 2 * len(self.ends) - sacrum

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


@dataclass(frozen=True, eq=False)
class OtherFilm:
    """A frontal film that came with a diagnosis, but without landmarks."""

    path: Path
    fold: int
    scoliotic: bool
    main_curve: str
    """As in "right thoracic", or empty."""
    labels: LabelledFilm | None
    """Model-labelled."""


def rough_clicks(film: LabelledFilm) -> np.ndarray:
    """Simulated clicks: each endplate's midpoint, off by up to 10% of its width along it and 4% across."""
    ends = film.ends.reshape(-1, 2, 2)[: film.line_count]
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
        first = c.T1 if len(ends) == c.L5 - c.T1 + 1 else None
        films.append(LabelledFilm(path, row["patient"], row["film"], int(row.number("fold")), ends, first))
    return films


def read_laterals(data: Path) -> list[LabelledFilm]:
    """The films of `data/laterals`, if there are any."""
    folder, films = data / "laterals", []
    for image, rows in _rows_by_image(folder / "corners.csv", "fold", "level", *LATERAL_CORNERS).items():
        rows = [row for row in rows if row.level() in c.NAMES and row.has("upper_back_x")]
        first, rows = _in_order(rows, image, folder)
        ends = np.array([_lateral_ends(row) for row in rows])
        facing: Hand = "right" if (ends[:, :, 1, 0] > ends[:, :, 0, 0]).mean() > 0.5 else "left"
        patient = rows[0]["patient"] if rows[0].has("patient") else image
        path, fold = folder / "images" / image, rows[0].whole_number("fold")
        ends = ends if facing == "right" else ends[:, :, ::-1]
        films.append(LabelledFilm(path, patient, image, fold, ends, first, facing))
    return films


def read_other_films(data: Path) -> list[OtherFilm]:
    """The films of `data/other-films` that our own annotations know, if there are any."""
    folder, films = data / "other-films", []
    said = _rows_by_image(folder / "films.csv", "class", "main_curve")
    corners = _rows_by_image(OWN_ANNOTATIONS / "corners.csv", "level", *CORNERS)
    for image, (row,) in _rows_by_image(OWN_ANNOTATIONS / "films.csv", "crc32", "patient", "fold").items():
        path, fold, labels = folder / "images" / image, row.whole_number("fold"), None
        if image not in said or not path.exists() or f"{zlib.crc32(path.read_bytes()):08x}" != row["crc32"]:
            continue
        if rows := corners.get(image):
            ends = np.reshape([[own.number(column) for column in CORNERS] for own in rows], (-1, 2, 2, 2))
            first = c.NAMES.index(rows[0].level()) if rows[0].has("level") else None
            labels = LabelledFilm(path, row["patient"], image, fold, ends, first)
        diagnosis = said[image][0]
        films.append(
            OtherFilm(path, fold, diagnosis["class"] == "scoliosis", diagnosis["main_curve"], labels)
        )
    return films


def _rows_by_image(table: Path, *columns: str) -> dict[str, list[TableRow]]:
    rows = defaultdict(list)
    for row in read_table(table, "image", *columns) if table.exists() else []:
        rows[row.text("image")].append(row)
    return rows


def _in_order(rows: list[TableRow], image: str, source: Path) -> tuple[int, list[TableRow]]:
    """The highest level's position in `NAMES`, and the rows from there down."""
    rows = sorted(rows, key=lambda row: c.NAMES.index(row.level()))
    places = [c.NAMES.index(row.level()) for row in rows]
    if len(rows) < 2 or (np.diff(places) != 1).any():
        raise InputError(f"{source}: {image} needs two or more vertebrae in a row, each listed once")
    return places[0], rows


def _lateral_ends(row: TableRow) -> np.ndarray:
    """Back, then front. The sacrum has only its upper endplate, so a lower one is put parallel to it."""
    upper = np.reshape([row.number(column) for column in LATERAL_CORNERS[:4]], (2, 2))
    if row.level() != "S1":
        return np.stack([upper, np.reshape([row.number(column) for column in LATERAL_CORNERS[4:]], (2, 2))])
    dx, dy = upper[1] - upper[0]
    return np.stack([upper, upper + 0.7 * np.sign(dx) * np.array([-dy, dx])])
