"""The synthetic samples. They are computed, so nothing is downloaded and no patient is in them."""

from functools import cache

import numpy as np
import slicer
from scipy import ndimage
from slicer.i18n import tr as _

from spinemetry.imaging.phantom import SPINE, Phantom, synthetic_ct
from spinemetry.scene.spine_nodes import dress_ct
from spinemetry.scene.volumes import Node, add_volume

FILM_PIXEL_MM = 0.6
FILM_COBB_DEG = 30.0
"""Between the top of T1 and the bottom of L5, convex to the image's right."""


@cache
def sample_phantom() -> Phantom:
    """T9 to L5, with a moderate wedge fracture of L1."""
    return synthetic_ct()


def load_ct() -> Node:
    node = add_volume(sample_phantom().ct, slicer.mrmlScene.GenerateUniqueName(_("Synthetic CT")))
    dress_ct(node)
    return node


@cache
def sample_film() -> np.ndarray:
    """An unbroken phantom seen from the front, and bent into an arc."""
    step = 1.2
    phantom = synthetic_ct(SPINE, {}, spacing=(step, 3.0, step))
    hu, origin = phantom.ct.voxels, phantom.ct.origins[0]
    shadow = (hu + 1000 + 1.5 * np.maximum(hu - 100, 0)).sum(axis=1)
    top, bottom = phantom.height_lines_lps["T1"][1, 0, 2], phantom.height_lines_lps["L5"][1, 1, 2]
    radius, middle = (top - bottom) / np.radians(FILM_COBB_DEG), (top + bottom) / 2
    z, x = np.mgrid[phantom.ct.origins[-1, 2] : origin[2] : -FILM_PIXEL_MM, -150:150:FILM_PIXEL_MM]
    height, reach = z - middle, x + radius - 10
    sources = (
        middle + radius * np.arctan2(height, reach) - origin[2],
        np.hypot(height, reach) - radius - origin[0],
    )
    film = ndimage.map_coordinates(shadow / shadow.max(), np.divide(sources, step), order=3, mode="nearest")
    return np.round(255 * film.clip(0, 1) ** 2).astype(np.uint8)


def load_film() -> Node:
    matrix = np.diag([-FILM_PIXEL_MM, -FILM_PIXEL_MM, 1, 1])
    name = slicer.mrmlScene.GenerateUniqueName(_("Synthetic radiograph"))
    return slicer.util.addVolumeFromArray(sample_film()[None], matrix, name)
