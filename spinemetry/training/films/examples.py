"""Crops of simulated scenes, with what the network should say of them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from scipy.special import expit

from spinemetry.endplates import channels as c
from spinemetry.landmarks.pose import pixel_grid
from spinemetry.training.films import scenes
from spinemetry.training.films.data import LabelledFilm

CROP = np.array([96, 176])
CROPS_PER_SCENE = 10
POOL = 768
RIDGE_PX = 1.5
WEIGHT = c.LOG_ERROR
"""The error has no label, so its channel says how much each pixel's endplate labels count."""


class Examples:
    """Draws crops from a pool that is refilled scene by scene, since a scene costs far more than a crop."""

    def __init__(self, films: Sequence[LabelledFilm], others: Sequence[Image.Image]) -> None:
        """`others` show no frontal spine."""
        self.others = others
        self.films = []
        for film in films:
            scale = 1.6 * c.PITCH / scenes.pitch_of(film.ends)
            with Image.open(film.path) as picture:
                self.films.append(scenes.resized(picture.convert("F"), film.ends, scale, scale))
        self.pool: list[tuple[np.ndarray, np.ndarray]] = []

    def __call__(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        while len(self.pool) < POOL:
            self.pool += self._spine_crops(random) if random.random() < 0.8 else self._other_crops(random)
        return self.pool.pop(random.integers(len(self.pool)))

    def _film(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        picture, ends = scenes.at_network_scale(*self.films[random.integers(len(self.films))], random)
        picture, ends = scenes.turned(picture, ends, random)
        pixels = np.asarray(picture)
        if random.random() < 0.4:
            pixels, ends = scenes.bent(pixels, ends, random)
        return pixels / pixels.max(), ends

    def _spine_crops(self, random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        film, ends = self._film(random)
        wide = random.random() < 0.2
        if wide:
            film, ends = scenes.uncropped(film, ends, self.others, random, reach=0.7)
        image = _network_input(scenes.with_hardware(film, ends, random), random)
        targets = target_maps(ends, image.shape)
        centres = random.choice(ends.mean(axis=(1, 2)), CROPS_PER_SCENE)
        centres += random.normal(0, [14, 22], centres.shape)
        anywhere = 4 if wide else 1
        centres[:anywhere] = random.random((anywhere, 2)) * image.shape[::-1]
        return _crops(image, targets, centres)

    def _other_crops(self, random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        """No frontal spine, or one that the search will meet again in another polarity or scale."""
        kind = random.choice(["other", "inverted", "small", "sideways"], p=[0.4, 0.4, 0.1, 0.1])
        if kind == "other" and self.others:
            picture = self.others[int(random.integers(len(self.others)))]
            scale = random.uniform(0.7, 1.3)
            picture, _ = scenes.resized(picture, np.zeros(2), scale, scale)
            film = np.asarray(picture.rotate(random.normal(0, 10), Image.Resampling.BILINEAR))
            film = film[:, :: random.choice([-1, 1])]
            centres = random.uniform(0.15, 0.85, (CROPS_PER_SCENE, 2)) * picture.size
        else:
            film, ends = self._film(random)
            centres = random.choice(ends.mean(axis=(1, 2)), CROPS_PER_SCENE)
            if kind == "small":
                film, centres = np.asarray(Image.fromarray(film).reduce(3)), centres / 3
            elif kind == "sideways":
                film, centres = film.T, centres[:, ::-1]
        if kind == "inverted" or random.random() < 0.25:
            film = 1 - film
        image = _network_input(film, random)
        nothing = np.zeros((*(np.array(image.shape) // c.STRIDE), c.OUTPUTS), np.float32)
        return _crops(image, nothing, centres + random.normal(0, 20, centres.shape))[
            : CROPS_PER_SCENE * 2 // 3
        ]


def _network_input(film: np.ndarray, random: np.random.Generator) -> np.ndarray:
    image = c.local_contrast(scenes.exposed(film, random))
    missing = np.maximum(CROP[::-1] - image.shape, np.negative(image.shape) % c.STRIDE)
    return np.pad(image, [(0, missing[0]), (0, missing[1])])


def _crops(
    image: np.ndarray, targets: np.ndarray, centres: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    corners = np.clip(centres - CROP / 2, 0, image.shape[::-1] - CROP).astype(int) // c.STRIDE
    width, height = CROP // c.STRIDE
    return [
        (
            image[c.STRIDE * y : c.STRIDE * (y + height), c.STRIDE * x : c.STRIDE * (x + width), None],
            targets[y : y + height, x : x + width],
        )
        for x, y in corners
    ]


def target_maps(ends: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The network's channels for a film with these endplates, with probabilities in place of logits."""
    grid = pixel_grid(tuple(side // c.STRIDE for side in shape)) * c.STRIDE
    centres = ends.mean(axis=(1, 2))
    near = np.abs(grid[..., 0] - np.interp(grid[..., 1], centres[:, 1], centres[:, 0])) < 1.6 * c.PITCH
    points = grid[near]
    values = np.zeros((len(points), c.OUTPUTS), np.float32)

    values[:, c.CENTRE] = np.exp(-0.5 * (KDTree(centres).query(points)[0] / 4.5) ** 2)
    knots = np.vstack([ends[0, 0].mean(axis=0), centres, ends[-1, 1].mean(axis=0)])
    steps = np.linspace(0, len(knots) - 1, 8 * len(knots))
    line = np.column_stack([np.interp(steps, np.arange(len(knots)), axis) for axis in knots.T])
    distance, nearest = KDTree(line).query(points)
    values[:, c.COLUMN] = np.exp(-0.5 * (distance / 6) ** 2)
    values[:, c.LEVEL] = (steps[nearest] - 1) / (len(ends) - 1) * 2 - 1
    values[:, c.UPPER], values[:, c.LOWER] = (_side_targets(ends[:, side], points) for side in (0, 1))

    targets = np.zeros((*near.shape, c.OUTPUTS), np.float32)
    targets[near] = values
    return targets


def _side_targets(ends: np.ndarray, points: np.ndarray) -> np.ndarray:
    midpoints, spans = ends.mean(axis=1), ends[:, 1] - ends[:, 0]
    distance, nearest = KDTree(midpoints).query(points)
    widths = np.linalg.norm(spans, axis=1)[nearest]
    dx, dy = spans[nearest].T / widths
    offsets = midpoints[nearest] - points
    x, y = (c.SUBPIXELS[:, None] - offsets).transpose(2, 0, 1)
    along, across = x * dx + y * dy, y * dx - x * dy

    values = np.zeros((len(points), c.LOG_WIDTH + 1))
    values[:, c.MEMBERSHIP] = (np.exp(-0.5 * (across / RIDGE_PX) ** 2) * expit(widths / 2 - np.abs(along))).T
    values[:, c.TILT] = np.degrees(np.arctan2(dy, dx)) / c.TILT_UNIT
    values[:, WEIGHT] = np.exp(-0.5 * (distance / 8) ** 2)
    values[:, c.OFFSET] = offsets / c.OFFSET_UNIT
    values[:, c.LOG_WIDTH] = np.log(widths / c.WIDTH_UNIT)
    return values
