"""Outlines and levels from a segmentation of whole vertebrae."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spinemetry.imaging.levels import LABELS, NAMES
from spinemetry.imaging.volume import Volume
from spinemetry.landmarks.pose import as_complex, pixel_grid, sample
from spinemetry.localisation.centreline import UP, Centreline, midplane_along, unit
from spinemetry.localisation.mask_checks import checked_mask
from spinemetry.localisation.outline import (
    CORNERS,
    LOWER_BACK,
    LOWER_FRONT,
    LOWER_MIDDLE,
    body_axis,
    side_normals,
    straight_outline,
)
from spinemetry.localisation.slab import HALF_THICKNESS_MM, PIXEL_MM, Midplane, Slab, cut_slab, slab_layers
from spinemetry.localisation.spine import CUT_OFF, Body, Spine

PAINT_HU = 400
CELL_MM = 2.0
FINE = 4
"""Outlines are traced on a grid this many times finer than the slab's."""
LEAST_RADIUS_MM, LEAST_AREA_MM2 = 5.0, 30.0
SCRAP = 0.6
"""A collapse makes no body narrower, so a label this much narrower than its neighbours holds no body."""
SACRUM_DEPTH_MM = 30.0
DEEPEST_BODY_MM = 58.0
END_ROWS = 4
"""Masks often stop a slice or two short of the scan's end, so a side that runs this near to it is a cut."""
CRACK_MM = 4.0
"""Fragments this close together are one body."""
SUPINE_HINT = np.array([0.0, 0.5, 0.0])
"""Settles which way is backward only when the mask holds no arches."""


@dataclass(frozen=True, eq=False)
class _BodyPlace:
    """Where one label's body lies, and how wide it is."""

    label: int
    centre: np.ndarray
    backward: np.ndarray
    radius: float
    whole: bool


def spine_of_mask(mask: Volume, ct: Volume | None = None, slab_mm: float = HALF_THICKNESS_MM) -> Spine | None:
    """The checked bodies of a mask on a slab of its CT or, without one, on a picture of the mask."""
    if not (found := bodies_in_mask(mask)):
        return None
    midplane, bodies = found
    if ct is None:
        bone = mask.sample(slab_layers(midplane), outside=0, order=0) > 0
        slab = Slab(PAINT_HU * bone.mean(axis=0, dtype=np.float32), midplane)
    else:
        slab = cut_slab(ct, midplane, slab_mm)
    return checked_mask(Spine(slab, bodies), mask, ct)


def bodies_in_mask(mask: Volume) -> tuple[Midplane, tuple[Body, ...]] | None:
    """The midplane and the bodies on it, head to foot, or None when the mask shows no body."""
    places = _body_places(mask)
    guides = [s for s in places if s.whole and s.label != LABELS["S1"]] or places
    if not guides:
        return None
    backward = ndimage.uniform_filter1d([s.backward for s in guides], 3, axis=0, mode="nearest")
    track = Centreline(np.array([s.centre for s in guides]), unit(backward))
    midplane = midplane_along(track.at(np.array([s.centre[2] for s in places])), mask)
    points = slab_layers(midplane)
    labels, inside = mask.sample(points, outside=0, order=0), mask.contains(points[len(points) // 2])
    bodies: list[Body] = []
    for place in places:
        layers, centre = labels == place.label, midplane.to_slab(place.centre)
        if place.label == LABELS["S1"]:
            if not bodies or not layers.any():
                continue
            layers, centre = _first_segment(layers, bodies[-1].outline)
        if body := _trace(place, layers.mean(axis=0, dtype=np.float32), centre, inside):
            bodies.append(body)
    return (midplane, tuple(bodies)) if bodies else None


def _body_places(mask: Volume) -> list[_BodyPlace]:
    clouds, whole, coarse = {}, {}, mask.thinned(0.8 * CELL_MM)
    for label, box in enumerate(ndimage.find_objects(coarse.voxels), start=1):
        if box is None or label not in NAMES or label == LABELS["C1"]:  # the atlas has no body
            continue
        pieces, _ = ndimage.label(coarse.voxels[box] == label, np.ones((3, 3, 3)))
        sizes = np.bincount(pieces.ravel())[1:]
        indices = np.argwhere(np.r_[False, sizes > sizes.max() / 10][pieces]) + [s.start for s in box]
        cloud = coarse.positions(indices)
        if label == LABELS["S1"]:
            cloud = cloud[cloud[:, 2] > cloud[:, 2].max() - SACRUM_DEPTH_MM]
        clouds[label] = cloud
        whole[label] = bool(
            mask.contains(cloud[[cloud[:, 2].argmax(), cloud[:, 2].argmin()]] + [UP, -UP]).all()
        )

    order = sorted(clouds, key=lambda label: -clouds[label][:, 2].mean())
    places = [_body_place(label, clouds[label], UP, whole[label]) for label in order]
    places = [place for place in places if place.radius >= LEAST_RADIUS_MM]
    if len(places) < 2:
        return places
    axes = unit(-np.gradient([place.centre for place in places], axis=0))
    places = [
        _body_place(s.label, clouds[s.label], axis, s.whole) for s, axis in zip(places, axes, strict=True)
    ]
    radii = np.array([place.radius for place in places])
    beside = ndimage.minimum_filter(radii, footprint=[1, 0, 1], mode="mirror")
    return [
        place
        for place, usual in zip(places, beside, strict=True)
        if place.radius > SCRAP * usual or not place.whole
    ]


def _body_place(label: int, cloud: np.ndarray, axis: np.ndarray, whole: bool) -> _BodyPlace:
    """Seen along the spine, the body is the widest disc in the bone's shadow, however flat it has become."""
    first = unit(np.cross(axis, [0.0, 1.0, 0.0]))
    plane = np.stack([first, np.cross(axis, first)])
    flat = cloud @ plane.T
    corner = flat.min(axis=0) - 3 * CELL_MM
    cells = ((flat - corner) / CELL_MM).round().astype(int)
    shadow = np.zeros(cells.max(axis=0) + 4, bool)
    shadow[cells[:, 0], cells[:, 1]] = True
    pinholes = ndimage.binary_closing(shadow, np.ones((2, 2)))
    room = ndimage.distance_transform_edt(shadow | pinholes) * CELL_MM
    pieces, _ = ndimage.label(room > 0.6 * room.max())
    middle = np.argwhere(pieces == pieces.flat[room.argmax()]).mean(axis=0) * CELL_MM + corner

    distance = np.linalg.norm(flat - middle, axis=1)
    centre = (
        cloud[distance < room.max()].mean(axis=0) if (distance < room.max()).any() else cloud.mean(axis=0)
    )
    arch = cloud[distance > 1.7 * room.max()]
    toward_arch = (arch - centre).sum(axis=0) / len(cloud) * [1, 1, 0] if len(arch) > len(cloud) / 10 else 0
    return _BodyPlace(label, centre, toward_arch + SUPINE_HINT, float(room.max()), whole)


def _first_segment(sacrum: np.ndarray, above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part of the sacrum's layers that lies under the last lumbar body, and its centre."""
    grid = pixel_grid(sacrum.shape[1:])
    offsets = (as_complex(grid) - as_complex(above[LOWER_MIDDLE])) / as_complex(
        above[LOWER_BACK] - above[LOWER_FRONT]
    )
    segment = sacrum & (np.abs(offsets.real) < 0.7) & (offsets.imag < 1)
    return segment, grid[(segment if segment.any() else sacrum).any(axis=0)].mean(axis=0)


def _trace(place: _BodyPlace, filled: np.ndarray, centre: np.ndarray, inside: np.ndarray) -> Body | None:
    """The body is where the label fills half of the slab's thickness. The canal parts it from the arch."""
    reach = np.arange(-40 * FINE, 40 * FINE + 1) / FINE / PIXEL_MM
    grid = np.stack(np.meshgrid(centre[0] + reach, centre[1] + reach), axis=-1)
    bone = sample(ndimage.gaussian_filter(filled, 0.7), grid, 0) >= 0.5
    pieces, _ = ndimage.label(ndimage.maximum_filter(bone, round(CRACK_MM / PIXEL_MM * FINE)))
    near = np.linalg.norm(grid - centre, axis=-1) * PIXEL_MM < 1.2 * place.radius
    region = bone & (pieces == np.bincount(pieces[bone & near], minlength=1).argmax())
    if region.sum() * (PIXEL_MM / FINE) ** 2 < LEAST_AREA_MM2:
        return None
    border = grid[region & ~ndimage.binary_erosion(region)]
    outline = outline_of(border)
    flaw = None
    short_of_ends = ndimage.minimum_filter1d(inside, 2 * END_ROWS + 1, axis=0)
    on_edge, near_end = (
        (sample(view.astype(np.float32), border, 0) < 0.9).sum() * PIXEL_MM / FINE
        for view in (inside, short_of_ends)
    )
    if on_edge > 0.7 * place.radius or near_end > 1.3 * place.radius:
        flaw = CUT_OFF
    elif np.linalg.norm(body_axis(outline[CORNERS])) * PIXEL_MM > DEEPEST_BODY_MM:
        flaw = "the mask joins the body to the arch"
    return Body(outline, NAMES[place.label], flaw=flaw)


def outline_of(border: np.ndarray) -> np.ndarray:
    """The 33 points of a body, given dense points on its border."""
    turns = np.exp(1j * np.radians(np.arange(-45, 46, 3)))
    turned = (border @ [1, 1j])[:, None] / turns
    axis = turns[np.argmin(np.ptp(turned.real, axis=0) * np.ptp(turned.imag, axis=0))]
    for _ in range(3):  # corners reach furthest along the diagonals, and in turn give the body's axis
        diagonals = axis * np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
        corners = border[np.argmax(border @ [diagonals.real, diagonals.imag], axis=0)]
        axis = body_axis(corners) @ [1, 1j]

    chords, normals = straight_outline(corners), side_normals(corners)
    offsets = border - chords[:, None]
    outward = (offsets * normals[:, None]).sum(axis=-1)
    aside = np.linalg.norm(offsets - outward[..., None] * normals[:, None], axis=-1)
    outline = border[np.argmax(outward - 100 * np.maximum(aside - 1 / FINE, 0), axis=1)]
    outline[CORNERS] = corners
    return outline
