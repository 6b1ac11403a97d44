"""The part of a film that reports may show. A name can be burned in anywhere but over the spine."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from spinemetry.endplates.result import Measurement
from spinemetry.imaging.radiograph import Radiograph

LONG_SIDE, MOST_PIXELS = 2000, 1_500_000
"""Enough to place a line by, and few enough for the stored picture to stay under 2 MB."""
BAND, SURROUNDINGS = 1.25, 3.0
"""How far a picture reaches from the spine's middle, in widths of a body."""
BEYOND = 0.25
"""How far the band reaches above its first line and below its last."""
SACRUM, BOTTOM_EDGE = 0.75, 0.93
"""Below S1's line, the band's middle runs on by so many widths, so that a reader can recognise the sacrum.
It stops at this share of the film's height, since names lie along the edge."""


@dataclass(frozen=True, eq=False)
class FilmPicture:
    pixels: np.ndarray
    """(rows, columns) of bytes. The pixels are square."""
    box: np.ndarray
    """(2, 2): the picture's outer corners, in the film's pixels from its outer corner."""
    film_size: np.ndarray
    aspect: float
    """Of the film's pixels."""
    band_only: bool
    """Whether everything away from the spine is blacked out."""

    @property
    def size(self) -> np.ndarray:
        """Columns and rows."""
        return np.array(self.pixels.shape[::-1])

    def to_picture(self, points_px: np.ndarray) -> np.ndarray:
        """Points on the film, to x and y from the picture's outer corner."""
        return (points_px + 0.5 - self.box[0]) * self.size / (self.box[1] - self.box[0])

    def to_film(self, points: np.ndarray) -> np.ndarray:
        return points * (self.box[1] - self.box[0]) / self.size + self.box[0] - 0.5

    def as_radiograph(self) -> Radiograph:
        """A stand-in for the film, of its size, and black outside the picture."""
        (left, top), (right, bottom) = self.box.tolist()
        film = Image.new("L", self.film_size.tolist())
        film.paste(Image.fromarray(self.pixels).resize((right - left, bottom - top)), (left, top))
        return Radiograph(np.asarray(film), self.aspect)


def film_picture(measurement: Measurement) -> FilmPicture | None:
    """Only the band around the spine, or nothing without one, unless the header rules out burned-in text."""
    film = measurement.film
    if film is None:
        return None
    band_only = film.burned_in is not False
    box = np.array([[0, 0], film.size])
    if measurement.endplates:
        ends = np.array([line.ends_px for line in measurement.endplates])
        body = np.median(np.linalg.norm((ends[:, 1] - ends[:, 0]) * [1, film.aspect], axis=1))
        reach = max(body, 1) * (BAND if band_only else SURROUNDINGS) / np.array([1, film.aspect])
        middles = np.clip(ends.mean(axis=1), 0, film.size)
        if to_sacrum := measurement.view == "lateral" and any(
            line.level == "S1" for line in measurement.endplates
        ):
            middles = np.vstack([middles, _below(ends[ends[..., 1].mean(axis=1).argmax()], SACRUM)])
        box = np.array([np.floor(middles.min(axis=0) - reach), np.ceil(middles.max(axis=0) + reach)])
        if band_only:  # names lie along a film's top and bottom, which a cropped film's spine comes close to
            beyond = BEYOND * body / film.aspect
            sacrum_end = min(box[1, 1], BOTTOM_EDGE * film.size[1]) if to_sacrum else 0
            bottom = max(ends[..., 1].max() + beyond, sacrum_end)
            box[:, 1] = np.floor(ends[..., 1].min() - beyond), np.ceil(bottom) + 1
        box = np.clip(box, 0, film.size).astype(int)
    elif band_only:
        return None

    extent = (box[1] - box[0]) * [1, film.aspect]
    scale = min(LONG_SIDE / extent.max(), np.sqrt(MOST_PIXELS / extent.prod()), 2)
    width, height = np.maximum(np.round(extent * scale), 1).astype(int).tolist()
    pixels = (255 * film.resampled(box, (width, height))).astype(np.uint8)
    picture = FilmPicture(pixels, box, film.size, film.aspect, band_only)
    if band_only:
        course = picture.to_picture(middles[np.argsort(middles[:, 1])])
        pixels[~_band(course, BAND * body * scale, (width, height))] = 0
    return picture


def _below(ends: np.ndarray, lengths: float) -> np.ndarray:
    """The point so many of a line's lengths beneath its middle, square to it. Its left end comes first."""
    across, down = ends[1] - ends[0]
    return ends.mean(axis=0) + lengths * np.array([-down, across])


def _band(course: np.ndarray, radius: float, size: tuple[int, int]) -> np.ndarray:
    """Which pixels lie within the radius of a line through these points."""
    band = Image.new("1", size)
    draw = ImageDraw.Draw(band)
    draw.line(course.ravel().tolist(), 1, round(2 * radius))
    for point in course.tolist():
        draw.circle(point, radius, 1)
    return np.asarray(band)
