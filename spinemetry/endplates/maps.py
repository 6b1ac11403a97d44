"""The network's answer for part of a film, at one scale and polarity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import expit

from spinemetry.cores import in_threads
from spinemetry.endplates import channels as c
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.landmarks.network import Network
from spinemetry.landmarks.pose import pixel_grid

SIDE_CHANNELS = (c.UPPER, c.LOWER)


@dataclass(frozen=True)
class View:
    zoom: float
    """Pixels of the view to a pixel's height in the film."""
    inverted: bool


@dataclass(frozen=True, eq=False)
class Guess:
    """The network's direct estimate of an endplate, in the pixels of its `Maps`."""

    midpoint: np.ndarray
    tilt: float
    width: float
    error: float
    """The error to expect of the tilt, in degrees."""


@dataclass(frozen=True, eq=False)
class Maps:
    """Points are (x, y) in `image`, whose pixels are square."""

    view: View
    image: np.ndarray
    values: np.ndarray
    """(channels, rows, columns), laid out as `channels` says."""
    corner: np.ndarray
    """The outer corner of the image's first pixel, from that of the film's."""
    scale: np.ndarray

    def to_film(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) / self.scale + self.corner - 0.5

    def from_film(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5 - self.corner) * self.scale - 0.5

    def at(self, channel: int, points: np.ndarray) -> np.ndarray:
        return sample(self.values[channel], points / c.STRIDE)

    def on_spine(self, points: np.ndarray) -> np.ndarray:
        """How surely each point lies on the line through the bodies' centres, from 0 to 1."""
        return expit(self.at(c.COLUMN, points))

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(((points >= 0) & (points < self.image.shape[::-1])).all(axis=-1))

    def shows(self, point: np.ndarray) -> bool:
        """Whether the point lies on the picture, and not on a blank margin."""
        x, y = point.astype(int)
        return bool(
            self.contains(point) and np.ptp(self.image[max(y - 2, 0) : y + 3, max(x - 12, 0) : x + 13]) > 0
        )

    def membership(self, side: int, points: np.ndarray) -> np.ndarray:
        """How far each point belongs to an upper (0) or lower (1) endplate, from 0 to 1."""
        return expit(sample(self._memberships[side], (points + 1) / 2))

    @cached_property
    def _memberships(self) -> list[np.ndarray]:
        _, rows, columns = self.values.shape
        quarters = (self.values[side][c.MEMBERSHIP].reshape(2, 2, rows, columns) for side in SIDE_CHANNELS)
        return [logits.transpose(2, 0, 3, 1).reshape(2 * rows, 2 * columns) for logits in quarters]

    def guess(self, side: int, point: np.ndarray) -> Guess:
        """The upper (0) or lower (1) endplate that is nearest to a point."""
        maps = self.values[SIDE_CHANNELS[side]]
        last = np.array(maps.shape[:0:-1]) - 1
        place = point / c.STRIDE
        cells = np.clip(np.floor(place).astype(int) + np.array([[0, 0], [1, 0], [0, 1], [1, 1]]), 0, last)
        weights = np.prod(np.maximum(1 - np.abs(cells - place), 1e-6), axis=1)
        weights /= weights.sum()
        mean = maps[:, cells[:, 1], cells[:, 0]] @ weights
        return Guess(
            weights @ cells * c.STRIDE + mean[c.OFFSET] * c.OFFSET_UNIT,
            float(mean[c.TILT] * c.TILT_UNIT),
            float(np.exp(mean[c.LOG_WIDTH]) * c.WIDTH_UNIT),
            float(np.exp(mean[c.LOG_ERROR])),
        )


def along(tilt: float) -> np.ndarray:
    """The unit vector to the right along a line of this tilt."""
    return np.array([np.cos(np.radians(tilt)), np.sin(np.radians(tilt))])


def below(tilt: float) -> np.ndarray:
    return along(tilt + 90)


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bilinear values at points (..., 2)."""
    rows_and_columns = points.reshape(-1, 2).T[::-1]
    return ndimage.map_coordinates(image, rows_and_columns, order=1, mode="nearest").reshape(
        points.shape[:-1]
    )


def read_maps(
    film: Radiograph,
    view: View,
    networks: Sequence[Network],
    box: np.ndarray | None = None,
    mirror: bool = False,
) -> Maps:
    """Average the networks, if any, over the film or a box (2, 2) of it.

    Every second network reads the mirror image. With `mirror`, the first is one of those.
    """
    box = np.clip([[0, 0], film.size] if box is None else box, 0, film.size)
    extent = box[1] - box[0]
    size = np.maximum(np.round(extent * view.zoom / [film.aspect, 1]).astype(int), 2)
    image = film.resampled(box, (int(size[0]), int(size[1])))
    image = 1 - image if view.inverted else image
    values = _answer(networks, c.local_contrast(image), mirror) if networks else np.empty(0)
    return Maps(view, image, values, box[0], size / extent)


def with_mean_tilts(maps: Maps, others: Sequence[Maps]) -> Maps:
    """Average the tilts and their expected errors, which no scale changes, with readings at other scales."""
    cells = maps.to_film(c.STRIDE * pixel_grid(maps.values.shape[1:]))
    values, readings = maps.values.copy(), [(other, other.from_film(cells)) for other in others]
    for channel in (side.start + offset for side in SIDE_CHANNELS for offset in (c.TILT, c.LOG_ERROR)):
        own = maps.values[channel]
        theirs = [np.where(other.contains(at), other.at(channel, at), own) for other, at in readings]
        values[channel] = np.mean([own, *theirs], axis=0)
    return replace(maps, values=values)


def with_turned_readings(maps: Maps, network: Network, turns: Sequence[float]) -> Maps:
    """Also read the picture turned by so many degrees, which stands the steep parts of a spine upright.

    At each place, a reading counts by how clearly it sees a spine there.
    """
    picture = Image.fromarray(c.local_contrast(maps.image))
    cells = c.STRIDE * pixel_grid(maps.values.shape[1:]) - np.subtract(picture.size, 1) / 2
    readings = [maps.values]
    for turn in turns:
        turned = picture.rotate(turn, Image.Resampling.BICUBIC, expand=True)
        axes = np.column_stack([along(turn), below(turn)])
        places = (cells @ axes + np.subtract(turned.size, 1) / 2) / c.STRIDE
        values = np.array([sample(channel, places) for channel in _answer([network], np.asarray(turned))])
        for side in SIDE_CHANNELS:
            values[side][c.TILT] += turn / c.TILT_UNIT
            values[side][c.OFFSET] = np.tensordot(axes, values[side][c.OFFSET], 1)
        readings.append(values)
    weights = np.array([(ndimage.uniform_filter(expit(own[c.COLUMN]), 5) + 0.02) ** 4 for own in readings])
    return replace(maps, values=(weights[:, None] * readings).sum(axis=0) / weights.sum(axis=0))


def _answer(networks: Sequence[Network], contrast: np.ndarray, mirror: bool = False) -> np.ndarray:
    """The networks' mean (channels, rows, columns)."""
    # With one column more than a multiple of the stride, outputs fall on the same pixels when mirrored.
    images = np.pad(contrast, [(0, 0), (0, (1 - contrast.shape[1]) % c.STRIDE)])[None, ..., None]

    def read(n: int) -> np.ndarray:
        return _mirrored(networks[n](images[:, :, ::-1])[0]) if (n + mirror) % 2 else networks[n](images)[0]

    outputs = list(in_threads(read, range(len(networks))))
    return np.ascontiguousarray(np.mean(outputs, axis=0).transpose(2, 0, 1))


def _mirrored(outputs: np.ndarray) -> np.ndarray:
    outputs = outputs[:, ::-1]
    for side in SIDE_CHANNELS:
        channels = outputs[..., side]
        channels[..., c.MEMBERSHIP] = channels[..., [1, 0, 3, 2]]
        channels[..., [c.TILT, c.OFFSET.start]] *= -1
    return outputs
