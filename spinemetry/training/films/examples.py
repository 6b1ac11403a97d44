"""Crops of simulated scenes, with what the network should say of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from scipy.special import expit

from spinemetry.endplates import channels as c
from spinemetry.endplates.result import Hand
from spinemetry.landmarks.pose import pixel_grid
from spinemetry.training.films import scenes
from spinemetry.training.films.data import LabelledFilm

CROP = np.array([96, 176])
CROPS_PER_SCENE = 10
SACRAL_CROPS, SACRAL_WEIGHT = 2, 3.0
"""Two of a lateral film's three angles rest on the sacrum's endplate, so it counts for more."""
POOL = 768
RIDGE_PX = 1.5
KEPT_SCALE, KEPT_MARGIN = 1.5, np.array([5, 8])
"""Pictures are kept at this times the network's scale, with so many vertebrae's heights around the spine."""
WEIGHT = c.LOG_ERROR
"""The error has no label, so its channel says how much each pixel's endplate labels count."""
KNOWN = c.OUTPUTS
"""A target beside the network's own channels. It is 0 where a vertebra without a label may lie."""
TARGETS = KNOWN + 1
BEYOND = 2
"""So many vertebrae past each end of the labels may be there unlabelled."""

Crop = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Subject:
    """A picture of a spine, with its labels as in `LabelledFilm`."""

    picture: Image.Image
    ends: np.ndarray
    first: int | None
    facing: Hand | None

    @classmethod
    def of(cls, film: LabelledFilm) -> "Subject":
        return cls(film.picture(), film.ends, film.first, film.facing).trimmed()

    def trimmed(self) -> "Subject":
        pitch, points = scenes.pitch_of(self.ends, self.first), self.ends.reshape(-1, 2)
        box = [points.min(axis=0) - KEPT_MARGIN * pitch, points.max(axis=0) + KEPT_MARGIN * pitch]
        low, high = np.clip(box, 0, self.picture.size).astype(int).tolist()
        scale = KEPT_SCALE * c.PITCH / pitch
        picture, ends = scenes.resized(self.picture.crop((*low, *high)), self.ends - low, scale, scale)
        return replace(self, picture=picture, ends=ends)

    def part(self, start: int, stop: int) -> "Subject":
        """The picture cut off beyond these vertebrae, so that a film's edge says nothing of the level."""
        rows = self.ends[..., 1].mean(axis=2)
        top = int(rows[start - 1].mean()) if start else 0
        bottom = int(rows[stop].mean()) if stop < len(rows) else self.picture.height
        if not 0 <= top < bottom - KEPT_SCALE * c.PITCH:
            return self
        picture, first = self.picture.crop((0, top, self.picture.width, bottom)), self.first
        return Subject(
            picture, self.ends[start:stop] - [0, top], None if first is None else first + start, self.facing
        )


class Examples:
    """Draws crops from a pool that is refilled scene by scene, since a scene costs far more than a crop."""

    def __init__(
        self, groups: Sequence[tuple[Sequence[Subject], float]], others: Sequence[Image.Image]
    ) -> None:
        """Each group of subjects comes with its share of the scenes. `others` show no spine in this view."""
        self.others = others
        self.subjects = [subject for group, _ in groups for subject in group]
        shares = np.array([share / len(group) for group, share in groups for _ in group])
        self.shares = shares / shares.sum()
        self.pool: list[Crop] = []

    def __call__(self, random: np.random.Generator) -> Crop:
        while len(self.pool) < POOL:
            self.pool += self._spine_crops(random) if random.random() < 0.8 else self._other_crops(random)
        return self.pool.pop(random.integers(len(self.pool)))

    def _subject(self, random: np.random.Generator) -> Subject:
        return self.subjects[random.choice(len(self.subjects), p=self.shares)]

    def _film(self, random: np.random.Generator) -> tuple[np.ndarray, Subject]:
        """Laterals are few, so they are varied more."""
        subject = self._subject(random)
        if len(subject.ends) > 12 and subject.first is not None and random.random() < 0.3:
            start = int(random.integers(-6, 7).clip(0))
            subject = subject.part(start, int(random.integers(start + 6, len(subject.ends) + 1)))
        facing, spread = subject.facing, 1.3 if subject.facing else 1.0
        scale, stretch = np.exp(random.normal(0, [0.13, 0.06 * spread]))
        scale /= KEPT_SCALE
        picture, ends = scenes.resized(subject.picture, subject.ends, scale * stretch, scale)
        if random.random() < 0.5:
            picture, ends = scenes.mirrored(picture, ends)
            facing = facing and ("left" if facing == "right" else "right")
        if random.random() < 0.75:
            picture, ends = scenes.turned(picture, ends, random.normal(0, 0.13 * spread))
        pixels = np.asarray(picture)
        if random.random() < 0.4 * spread:
            pixels, ends = scenes.bent(pixels, ends, random)
        pixels = pixels / pixels.max()
        if facing and random.random() < 0.4:
            pixels = scenes.overlaid(pixels, self._subject(random).picture, random)
        return pixels, replace(subject, ends=ends, facing=facing)

    def _spine_crops(self, random: np.random.Generator) -> list[Crop]:
        film, subject = self._film(random)
        ends = subject.ends
        cropped = not subject.facing and ends[..., 1].min() < 3 * c.PITCH and len(ends) > c.L5 - c.T1
        if cropped and random.random() < 0.15:
            film, ends = scenes.uncropped(film, ends, random, reach=0.7)
        image = _network_input(scenes.with_hardware(film, ends, random), random)
        targets = target_maps(ends, image.shape, subject.first, subject.facing)
        places = np.clip(random.integers(-1, len(ends) + 2, CROPS_PER_SCENE), 0, len(ends) - 1)
        if subject.facing and subject.first is not None:
            places[-SACRAL_CROPS:] = len(ends) - 1
            places = np.maximum(places, min(c.T1 - subject.first, len(ends) - 1))
        centres = ends.mean(axis=(1, 2))[places] + random.normal(0, [14, 25], (CROPS_PER_SCENE, 2))
        centres[0] = random.random(2) * image.shape[::-1]
        return _crops(image, targets, centres)

    def _other_crops(self, random: np.random.Generator) -> list[Crop]:
        """No spine, or one that the search will meet again in another polarity or scale."""
        kind = random.choice(["small", "sideways"] + ["inverted"] * 4 + ["other"] * 4 * bool(self.others))
        if kind == "other":
            picture = self.others[int(random.integers(len(self.others)))]
            scale = random.uniform(0.7, 1.3) / KEPT_SCALE
            picture, _ = scenes.resized(picture, np.zeros(2), scale, scale)
            film = np.asarray(picture.rotate(random.normal(0, 10), Image.Resampling.BILINEAR))
            film = film[:, :: random.choice([-1, 1])] / film.max()
            centres = random.uniform([0.3, 0.1], [0.7, 0.9], (CROPS_PER_SCENE, 2)) * picture.size
        else:
            film, subject = self._film(random)
            centres = random.choice(subject.ends.mean(axis=(1, 2)), CROPS_PER_SCENE)
            if kind == "small":
                film, centres = np.asarray(Image.fromarray(film).reduce(3)), centres / 3
            elif kind == "sideways":
                film, centres = film.T, centres[:, ::-1]
        if kind == "inverted" or random.random() < 0.25:
            film = 1 - film
        image = _network_input(film, random)
        nothing = np.zeros((*(np.array(image.shape) // c.STRIDE), TARGETS), np.float32)
        nothing[..., KNOWN] = 1
        return _crops(image, nothing, centres + random.normal(0, 20, centres.shape))[: CROPS_PER_SCENE // 2]


def _network_input(film: np.ndarray, random: np.random.Generator) -> np.ndarray:
    image = c.local_contrast(scenes.exposed(film, random))
    missing = np.maximum(CROP[::-1] - image.shape, np.negative(image.shape) % c.STRIDE)
    return np.pad(image, [(0, missing[0]), (0, missing[1])])


def _crops(image: np.ndarray, targets: np.ndarray, centres: np.ndarray) -> list[Crop]:
    corners = np.clip(centres - CROP / 2, 0, image.shape[::-1] - CROP).astype(int) // c.STRIDE
    width, height = CROP // c.STRIDE
    return [
        (
            image[c.STRIDE * y : c.STRIDE * (y + height), c.STRIDE * x : c.STRIDE * (x + width), None],
            targets[y : y + height, x : x + width],
        )
        for x, y in corners
    ]


def target_maps(
    ends: np.ndarray, shape: tuple[int, ...], first: int | None = None, facing: Hand | None = None
) -> np.ndarray:
    """What the network should say of a film with these endplates, with probabilities in place of logits."""
    grid = pixel_grid(tuple(side // c.STRIDE for side in shape)) * c.STRIDE
    centres = ends.mean(axis=(1, 2))
    near = np.abs(grid[..., 0] - np.interp(grid[..., 1], centres[:, 1], centres[:, 0])) < 1.6 * c.PITCH
    points = grid[near]
    values = np.zeros((len(points), TARGETS), np.float32)

    values[:, c.CENTRE] = np.exp(-0.5 * (KDTree(centres).query(points)[0] / 4.5) ** 2)
    knots = np.vstack([ends[0, 0].mean(axis=0), centres, ends[-1, 1].mean(axis=0)])
    steps = np.linspace(0, len(knots) - 1, 8 * len(knots))
    line = np.column_stack([np.interp(steps, np.arange(len(knots)), axis) for axis in knots.T])
    distance, nearest = KDTree(line).query(points)
    values[:, c.COLUMN] = np.exp(-0.5 * (distance / 6) ** 2)
    place = steps[nearest] - 1
    values[:, c.LEVEL] = 2 * place / (len(ends) - 1) - 1 if first is None else c.level_value(first + place)
    values[:, c.UPPER], values[:, c.LOWER] = (_side_targets(ends[:, side], points) for side in (0, 1))
    if first is not None and c.NAMES[first + len(ends) - 1] == "S1":
        on_sacrum = np.linalg.norm(points - ends[-1, 0].mean(axis=0), axis=1) < c.PITCH / 2
        values[on_sacrum, c.UPPER.start + WEIGHT] *= SACRAL_WEIGHT

    beyond = np.arange(1, BEYOND + 1)[:, None] * 0.9
    above, below = (
        centres[end] + beyond * (centres[end] - centres[inner]) for end, inner in ((0, 1), (-1, -2))
    )
    distance, nearest = KDTree(np.vstack([above[::-1], centres, below])).query(points)
    unlabelled = (nearest < BEYOND) | (nearest >= BEYOND + len(ends))
    if first is not None:
        unlabelled &= first + nearest - BEYOND <= c.L5 + bool(facing)
    values[:, KNOWN] = ~(unlabelled & (distance < c.PITCH))

    targets = np.zeros((*near.shape, TARGETS), np.float32)
    targets[..., KNOWN] = 1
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
