"""A simulated CT of a mask that comes without one, so that its real shapes can be learned."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from spinemetry.imaging.volume import AIR_HU
from spinemetry.localisation.slab import Slab

CORTEX_DEPTH_MM = 0.9


def render_slab(bone: np.ndarray, blank: Slab, random: np.random.Generator) -> Slab:
    """Paint cortex, marrow and soft tissue, given which pixels of each layer of the slab are bone."""

    def texture(grain: float) -> np.ndarray:
        field = ndimage.gaussian_filter(random.standard_normal(bone.shape[1:], np.float32), grain)
        return field / field.std()

    soft = np.clip(30 + 40 * texture(5) + 15 * texture(1.5), -110, 130)
    marrow = random.uniform(60, 230) + 25 * texture(1) + 25 * texture(5)
    cortex = random.uniform(150, 450) * np.exp(0.35 * texture(4))
    layers = []
    for layer in bone:
        depth = ndimage.distance_transform_edt(layer) - ndimage.distance_transform_edt(~layer)
        depth = ndimage.gaussian_filter(depth - 0.5 * np.sign(depth), 1.0)
        shell = np.exp(-0.5 * ((depth - CORTEX_DEPTH_MM) / random.uniform(0.6, 1.0)) ** 2)
        layers.append(soft + (marrow - soft) * np.clip(depth, 0, 1) + cortex * shell)
    return replace(
        blank, pixels=np.where(blank.pixels > AIR_HU, np.mean(layers, axis=0), AIR_HU).astype(np.float32)
    )
