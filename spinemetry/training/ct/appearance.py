"""Other scanners and other patients, simulated on 2D pictures in HU."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from spinemetry.imaging.volume import AIR_HU, SOFT_TISSUE_HU
from spinemetry.landmarks.pose import pixel_grid


def vary_tissue(hu: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Bone density, tube voltage and contrast: marrow and cortex each grow paler or denser."""
    marrow = 110 * np.exp(random.uniform(-1.3, 0.8))
    cortex = marrow + 350 * np.exp(random.uniform(-0.6, 0.5))
    after = [AIR_HU, -200, *(SOFT_TISSUE_HU + random.normal(0, 15) + np.array([0, marrow, cortex])), 3000]
    return np.interp(hu, [AIR_HU, -200, SOFT_TISSUE_HU, 150, 500, 3000], after).astype(np.float32)


def vary_scanner(hu: np.ndarray, random: np.random.Generator, noise_hu: float = 60.0) -> np.ndarray:
    """A softer or sharper kernel, and noise of any grain. Channels, if there are any, come last."""
    scanned = hu > AIR_HU + 1
    kernel = random.uniform(-1.0, 1.0)
    if abs(kernel) > 0.4:
        hu = hu + kernel * (hu - ndimage.gaussian_filter(hu, 1.0, axes=(0, 1)))
    noise = random.standard_normal(hu.shape, np.float32)
    if random.random() < 0.6:
        noise = ndimage.gaussian_filter(noise, random.uniform(0.3, 0.9, 2), axes=(0, 1))
    return np.where(scanned, hu + noise * (noise_hu * random.random() ** 2 / noise.std()), AIR_HU)


def thicken_slices(hu: np.ndarray, thickness: float, random: np.random.Generator) -> np.ndarray:
    """As if scanned in slices this many rows thick, and interpolated back."""
    rows = np.arange(len(hu))
    centres = np.arange(-random.uniform(0, thickness), len(hu) + thickness, thickness)
    distances = np.abs(centres[:, None] - rows)
    into = np.clip(thickness / 2 + 0.5 - distances, 1e-9, 1)
    back = np.clip(1 - distances.T / thickness, 0, 1)
    return (back @ ((into / into.sum(axis=1, keepdims=True)) @ hu)).astype(np.float32)


def add_blob(
    hu: np.ndarray, centre: np.ndarray, radii: np.ndarray, gain: float, angle: float = 0.0
) -> np.ndarray:
    """An ellipse of added HU: metal, cement, a bone island, contrast or, with a negative gain, gas."""
    cosine, sine = np.cos(angle), np.sin(angle)
    scaled = (pixel_grid(hu.shape) - centre) @ np.array([[cosine, -sine], [sine, cosine]]) / radii
    blob = gain * np.clip((1 - np.hypot(scaled[..., 0], scaled[..., 1])) * radii.min(), 0, 1)
    return (hu + blob.reshape(blob.shape + (1,) * (hu.ndim - 2))).astype(np.float32)


def polygon_mask(shape: tuple[int, ...], corners: np.ndarray, blur: float = 0.8) -> np.ndarray:
    """1 inside a polygon and 0 outside, with soft edges."""
    picture, mask = Image.new("F", (shape[1], shape[0])), np.zeros(shape, np.float32)
    ImageDraw.Draw(picture).polygon((corners + 0.5).ravel().tolist(), 1.0)
    rows = slice(max(int(corners[:, 1].min()) - 5, 0), max(int(corners[:, 1].max()) + 7, 0))
    mask[rows] = ndimage.gaussian_filter(np.asarray(picture)[rows], blur)
    return mask


def fill_polygon(hu: np.ndarray, corners: np.ndarray, value: float) -> np.ndarray:
    """Raise a polygon to at least this many HU."""
    return hu + polygon_mask(hu.shape, corners) * np.maximum(value - hu, 0)


def field_of_view(shape: tuple[int, ...], random: np.random.Generator, least: float = 0.15) -> np.ndarray:
    """Which pixels stay in view when each side may be cut, no nearer the middle than `least` of the size."""
    kept = np.ones(shape[:2], bool)
    for axis, places in enumerate(np.indices(shape[:2], sparse=True)):
        for side in (-1, 1):
            if random.random() < 0.5:
                kept = kept & (side * (places / shape[axis] - 0.5) < random.uniform(least, 0.5))
    return kept
