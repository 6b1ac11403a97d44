"""The 2D pictures of an annotated scan that the models learn from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage

from spinemetry.fractures.heights import measure
from spinemetry.fractures.signs import SIGNS
from spinemetry.imaging.volume import AIR_HU, Volume
from spinemetry.landmarks.pose import as_complex, as_points
from spinemetry.localisation.annotations import Annotation
from spinemetry.localisation.centreline import UP, Centreline, midplane_along, unit
from spinemetry.localisation.naming import naming_pictures
from spinemetry.localisation.sagittal import midplane_of_slice
from spinemetry.localisation.slab import PIXEL_MM, Midplane, Slab, cut_slab, head_to_foot_mm, slab_layers
from spinemetry.localisation.tracking import AXIAL_PIXEL_MM, axial_slices
from spinemetry.training.ct.rendering import render_slab

END_MARGIN_MM = 12.0
"""This far beyond the first and last annotated centres, a scan is still known to hold no other."""
PELVIS_MM, DENS_MM = 130.0, 30.0
ROUTINE_MM = 3.3
"""Thicker scans get figures of their own, and teach no signs, as no thin one says what they hide."""
SURELY_SOUND = 0.74
"""An ungraded body is taken to be sound if its least height is at least this share of its greatest."""


@dataclass(frozen=True, eq=False)
class SlabView:
    pixels: np.ndarray
    outlines: np.ndarray
    """(bodies, 33, 2), head to foot. There are none on a picture of something else than a spine."""
    levels: tuple[str, ...]
    exact: np.ndarray
    """Whether each outline lies on the cortex. The others only say where a body is."""
    slice_mm: float = PIXEL_MM
    """How coarse the scan is from head to foot."""
    slices: np.ndarray | None = None
    """The slab's thin slices, the middle one first."""
    grades: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The radiologists' for each body, or NaN."""
    signs: np.ndarray = field(default_factory=lambda: np.empty((0, len(SIGNS))))
    """For each body and each of `SIGNS`: 1 if it shows, 0 if not, and NaN if nobody knows."""
    corrected: tuple[str, ...] = ()
    """The levels that a reader corrected, which have the most to teach."""


@dataclass(frozen=True, eq=False)
class AxialView:
    slices: np.ndarray
    centres: np.ndarray
    """For each slice, the (column, row) of the body's centre, or NaN where the slice holds no spine."""
    backward: np.ndarray
    known: np.ndarray
    """The slices that the annotation speaks for. Those of the pelvis, which misleads, recur."""


@dataclass(frozen=True, eq=False)
class NamingView:
    pictures: np.ndarray
    levels: tuple[str, ...]


def _rough_centreline(annotation: Annotation, random: np.random.Generator, error: float = 1.0) -> Centreline:
    """The annotation's centreline, shifted and twisted as much as a found one may be."""
    centreline = Centreline.through(annotation.outlines_lps)
    sideways = np.cross(centreline.backward, UP)
    shift, twist = error * (random.normal(0, 0.6, (2, len(sideways), 1)) + random.normal(0, 0.8, (2, 1, 1)))
    return Centreline(
        centreline.centres + shift * sideways, unit(centreline.backward + 0.06 * twist * sideways)
    )


def naming_view(volume: Volume, annotation: Annotation, random: np.random.Generator) -> NamingView:
    """Seen from bodies that are out of place and tilted, as a fracture among them would leave them."""
    midplane = midplane_along(_rough_centreline(annotation, random, error=1.7), volume)
    outlines = as_complex(midplane.to_slab(annotation.outlines_lps))
    centres = outlines.mean(axis=1, keepdims=True)
    tilts = np.exp(1j * (random.normal(0, 0.12, centres.shape) + random.normal(0, 0.05)))
    outlines = centres + 1j * random.normal(0, 1.5, centres.shape) + tilts * (outlines - centres)
    return NamingView(naming_pictures(volume, midplane, as_points(outlines)), annotation.levels)


def slab_view(
    volume: Volume,
    annotation: Annotation,
    random: np.random.Generator | None = None,
    grades: Mapping[str, int] | None = None,
    from_mask: bool = False,
) -> SlabView:
    """The slab along the annotation or, with `random`, along a rough midplane."""
    centreline = (
        _rough_centreline(annotation, random) if random else Centreline.through(annotation.outlines_lps)
    )
    midplane = midplane_of_slice(volume) if volume.is_sagittal_sliver else midplane_along(centreline, volume)
    slab = _rendered(volume, midplane, random) if from_mask and random else cut_slab(volume, midplane)
    exact = np.array([flaw is None for flaw in annotation.flaws])
    exact &= ~np.isin(annotation.levels, ["C1", "C2", "S1"])
    graded = np.array([(grades or {}).get(level, np.nan) for level in annotation.levels])
    return SlabView(
        slab.pixels,
        midplane.to_slab(annotation.outlines_lps),
        annotation.levels,
        exact,
        head_to_foot_mm(volume),
        slab.slices,
        graded,
        np.array([_signs_of(*body) for body in zip(annotation.outlines_lps, graded, strict=True)]),
        annotation.corrected,
    )


def _signs_of(outline_lps: np.ndarray, grade: float) -> np.ndarray:
    """Radiologists say that a body is broken, but not by which signs."""
    heights = measure(outline_lps).heights
    if grade == 0 or (np.isnan(grade) and heights.min() >= SURELY_SOUND * heights.max()):
        return np.zeros(len(SIGNS))
    return np.array([1.0 if sign == "fracture" and grade > 0 else np.nan for sign in SIGNS])


def _rendered(mask: Volume, midplane: Midplane, random: np.random.Generator) -> Slab:
    labels = mask.sample(slab_layers(midplane), outside=-1, order=0)
    blank = Slab(np.where(labels[len(labels) // 2] < 0, AIR_HU, 0), midplane)
    return render_slab(labels > 0, blank, random)


def decoy_view(volume: Volume, annotation: Annotation | None, random: np.random.Generator) -> SlabView:
    """A slab with no body on it: through a limb's bone, or beside the spine through ribs and pelvis."""
    if annotation is None:
        slices, origins = axial_slices(volume)
        densest = [np.unravel_index(ndimage.gaussian_filter(s, 3).argmax(), s.shape) for s in slices]
        centres = origins + AXIAL_PIXEL_MM * np.array(densest)[:, ::-1] @ np.eye(2, 3)
        angle = random.uniform(0, 2 * np.pi)
        centreline = Centreline(centres, np.tile([np.cos(angle), np.sin(angle), 0], (len(centres), 1)))
    else:
        centreline = Centreline.through(annotation.outlines_lps)
        centreline = replace(
            centreline,
            centres=centreline.centres + np.array([random.choice([-1, 1]) * random.uniform(40, 80), 0, 0]),
        )
    pixels = cut_slab(volume, midplane_along(centreline, volume)).pixels
    return SlabView(pixels, np.empty((0, 33, 2)), (), np.empty(0, bool))


def axial_view(volume: Volume, annotation: Annotation | None) -> AxialView:
    slices, origins = axial_slices(volume)
    slices, heights = slices.astype(np.int16), origins[:, 2]
    if annotation is None:
        nowhere = np.full((len(slices), 2), np.nan)
        return AxialView(slices, nowhere, nowhere, np.arange(len(slices)))
    marked = Centreline.through(annotation.outlines_lps)
    top, bottom = marked.centres[0, 2], marked.centres[-1, 2]
    centreline = marked.at(heights)
    spine = (heights < top + END_MARGIN_MM / 2) & (heights > bottom - END_MARGIN_MM / 2)
    pelvis, head = heights < bottom - END_MARGIN_MM / 2, heights > top + DENS_MM
    known = spine | (pelvis & (annotation.levels[-1] == "S1")) | (head & (annotation.levels[0] == "C2"))
    hard = (
        known
        & (annotation.levels[-1] == "S1")
        & (np.abs(heights - bottom + PELVIS_MM / 4) < PELVIS_MM * 3 / 4)
    )
    centres = np.where(spine[:, None], (centreline.centres - origins)[:, :2] / AXIAL_PIXEL_MM, np.nan)
    return AxialView(
        slices, centres, centreline.backward[:, :2], np.repeat(np.arange(len(slices)), known + 2 * hard)
    )
