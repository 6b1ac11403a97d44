"""The coronal projection of an annotated scan with its arch points, and variations on it."""

from dataclasses import dataclass, replace

import numpy as np

from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.landmarks.pose import Pose, as_complex, pixel_grid, sample
from spinemetry.localisation.annotations import Annotation
from spinemetry.localisation.centreline import Centreline, midplane_along
from spinemetry.localisation.outline import CORNERS, LOWER_BACK, body_axis
from spinemetry.localisation.paper.coronal import LEFT, MIP_PIXEL_MM, coronal_mip, midplane_through
from spinemetry.localisation.slab import PIXEL_MM, Slab, cut_slab
from spinemetry.training.ct.appearance import add_blob, thicken_slices, vary_scanner
from spinemetry.training.ct.views import SlabView, slab_view

LAMINA_MM = np.array([22.0, -5.0])
LAMINA_SPREAD_MM = np.array([5.0, 7.0])
"""Where the laminae are looked for: behind the lower back corner and below it, along the body's own axes."""
BONE_HU = 120.0
MIDPLANE_ERRORS_MM = (-3.0, 3.0)


@dataclass(frozen=True, eq=False)
class CoronalView:
    pixels: np.ndarray
    arches: np.ndarray
    """(bodies, 2), head to foot."""
    trunk_slabs: tuple[SlabView, ...]
    """The paper's slabs through the whole trunk, as far beside the arch points as found ones may lie."""


def coronal_view(volume: Volume, annotation: Annotation | None) -> CoronalView:
    """Without an annotation, the scan is one that shows no spine."""
    mip = coronal_mip(volume)
    if annotation is None:
        return CoronalView(mip.pixels, np.empty((0, 2)), ())
    arches, along_spine, trunk_slabs = arch_points(volume, annotation), slab_view(volume, annotation), []
    for error in MIDPLANE_ERRORS_MM:
        slab = cut_slab(volume, midplane_through(arches + error * LEFT, volume))
        outlines = slab.midplane.to_slab(annotation.outlines_lps)
        trunk_slabs.append(replace(along_spine, pixels=slab.pixels, slices=None, outlines=outlines))
    return CoronalView(mip.pixels, mip.to_pixels(arches), tuple(trunk_slabs))


def arch_points(volume: Volume, annotation: Annotation) -> np.ndarray:
    """LPS of each body's arch point: level with the bone behind its canal, and straight behind the bodies.

    In a twisted spine the laminae meet to one side of the body, and a midplane through them would miss it.
    """
    track = Centreline.through(annotation.outlines_lps)
    slab = cut_slab(volume, midplane_along(track, volume))
    laminae = [_lamina(slab, outline) for outline in slab.midplane.to_slab(annotation.outlines_lps)]
    arches = slab.midplane.to_lps(np.array(laminae))
    arches[:, 0] = track.at(arches[:, 2]).centres[:, 0]
    return arches


def _lamina(slab: Slab, outline: np.ndarray) -> np.ndarray:
    """The centre of the bone about the place where the laminae usually meet."""
    axis = complex(as_complex(body_axis(outline[CORNERS])))
    pose = Pose(axis / abs(axis) / PIXEL_MM, complex(as_complex(outline[LOWER_BACK])))
    spreads = pixel_grid((21, 21)).reshape(-1, 2) / 5 - 2
    points = pose(LAMINA_MM + spreads * LAMINA_SPREAD_MM)
    bone = np.clip(slab.values(points) - BONE_HU, 1, 600)
    return np.average(points, axis=0, weights=bone * np.exp(-0.5 * (spreads**2).sum(axis=1)))


def varied_mip(view: CoronalView, random: np.random.Generator) -> CoronalView:
    """Another patient and scanner: mirrored, scoliotic, paler or denser, cluttered, noisy and cropped."""
    view = _curved(view, random)
    scanned = view.pixels > AIR_HU + 1
    pixels = np.where(view.pixels > 0, view.pixels * np.exp(random.uniform(-0.5, 0.4)), view.pixels)
    for arch in view.arches[random.random(len(view.arches)) < 0.2]:  # contrast in a vein, wires and clips
        place, radii = arch + random.normal(0, 10, 2), random.uniform([1, 1], [6, 40])
        blob = add_blob(np.zeros_like(pixels), place, radii, random.uniform(500, 3000), random.normal(0, 0.5))
        pixels = np.maximum(pixels, blob)
    if random.random() < 0.3:  # the maximum of noise along a ray is a fog
        pixels = np.maximum(pixels, random.uniform(50, 0.7 * np.percentile(pixels, 97).clip(100, None)))
    if random.random() < 0.3:
        pixels = thicken_slices(pixels, random.uniform(3, 6) / MIP_PIXEL_MM, random)
    if len(view.arches) and random.random() < 0.25:  # a field of view about the spine alone
        beside = np.abs(np.arange(pixels.shape[1]) - view.arches[:, 0].mean())
        scanned &= beside < np.ptp(view.arches[:, 0]) / 2 + random.uniform(20, 70) / MIP_PIXEL_MM
    return replace(view, pixels=vary_scanner(np.where(scanned, pixels, AIR_HU), random))


def _curved(view: CoronalView, random: np.random.Generator) -> CoronalView:
    pixels, arches = view.pixels, view.arches.copy()
    if random.random() < 0.5:
        pixels, arches[:, 0] = pixels[:, ::-1], pixels.shape[1] - 1 - arches[:, 0]
    wavelength, phase = random.uniform(35, 70) / MIP_PIXEL_MM, random.uniform(0, 2 * np.pi)
    sway = wavelength * random.uniform(0, 0.5) ** 2
    sources = pixel_grid(pixels.shape).copy()
    sources[..., 0] -= sway * np.sin(sources[..., 1] / wavelength + phase)
    arches[:, 0] += sway * np.sin(arches[:, 1] / wavelength + phase)
    return replace(view, pixels=sample(pixels, sources, AIR_HU), arches=arches)
