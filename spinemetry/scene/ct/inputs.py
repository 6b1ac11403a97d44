"""Finding what a CT's results rest on: its model, the rest of its study, and a stored case's images."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from spinemetry.cases.ct_outlines import with_vertebrae
from spinemetry.cases.images import read_ct_images
from spinemetry.cases.stored_case import StoredCase
from spinemetry.ct_model import CtModel, load_model
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.imaging.reading import read_volume, study_in
from spinemetry.imaging.volume import AIR_HU, ScanInfo, Volume, series_name
from spinemetry.localisation.centreline import Centreline, midplane_along
from spinemetry.localisation.slab import Slab, cut_slab
from spinemetry.localisation.spine import Spine
from spinemetry.options import ScreenOptions
from spinemetry.progress import Progress, silent
from spinemetry.reports.wording import gravity
from spinemetry.scene import database, exporting
from spinemetry.scene.ct import nodes
from spinemetry.scene.ct.side_view import SideView
from spinemetry.scene.modules import Node
from spinemetry.scene.record import NO_PICTURES, STORED_ONLY
from spinemetry.scene.volumes import add_volume

SAME_SCAN = 0.9
"""The least correlation, within the bodies, of two slabs of one scan. Their thickness may differ."""


def model_or_shipped(options: ScreenOptions) -> CtModel:
    with suppress(InputError):
        if options.model:
            return load_model("forest" if options.corners else options.method, options.model)
    return load_model()


def unseen_series(info: ScanInfo) -> list[str]:
    """The series of the same study in Slicer's database that show spine which this one doesn't."""
    if len(series := database.study_files(info.study_uid, films=False)) < 2:
        return []
    from spinemetry.imaging.dicom.choice import adds_spine
    from spinemetry.imaging.dicom.study import dicom_study

    stacks = dicom_study([file for files in series for file in files], "The study", silent).stacks
    seen, unseen = [stack for stack in stacks if stack.header["SeriesInstanceUID"] == info.series_uid], []
    for stack in stacks:
        if seen and stack not in seen and adds_spine(stack, seen):
            seen.append(stack)
            name = series_name(stack.header.get("SeriesNumber"), stack.header.get("SeriesDescription"))
            unseen.append(f"{name} may show more of the spine, and wasn't screened with this one")
    return unseen


def load_case(case: StoredCase, number: int | None, progress: Progress) -> tuple[Node, dict[str, Any], str]:
    """A series' volume node, by default that of the worst finding; its record's fields; and any notice."""
    if number is None:
        findings = [v for v in case.result.vertebrae if v.flagged or v.confirmed]
        number = min(findings, key=gravity).series if findings else 0
    parts = list(case.measured.parts)
    is_mask = case.source == case.document.get("segmentation")
    volume = None if is_mask else _scan_of(case, parts[number], progress)
    has_pictures = parts[number].spine is not None
    if not has_pictures and parts[number].vertebrae:
        parts[number] = _on_new_slab(parts[number], volume)
    progress(_("Drawing"), 1.0)

    if volume:
        node, notice = add_volume(volume, case.folder.name), ""
        nodes.dress_ct(node)
    else:
        node = _stored_pictures(case, number, parts[number].spine)
        notice = "" if is_mask else STORED_ONLY if has_pictures else NO_PICTURES
    measured = replace(case.measured, series=tuple(parts)) if case.measured.series else parts[0]
    fields = {"measured": measured, "part": number, "has_ct": bool(volume)}
    return node, exporting.stored_fields(case) | fields, notice


def _scan_of(case: StoredCase, part: Screening, progress: Progress) -> Volume | None:
    """From its input or else from Slicer's database, if its pixels are still those that were screened."""
    uid = part.scan.series_uid
    for files in (None, database.series_files(uid)):
        with suppress(InputError, OSError):
            volume = read_volume(study_in(files, case.source) if files else case.source, progress, uid)
            if _shows(volume, part.spine) if part.spine else bool(files) or exporting.predates_result(case):
                return volume
        if not database.series_files(uid):
            break
    return None


def _shows(volume: Volume, spine: Spine) -> bool:
    """Each body must look as it did, since one that has collapsed since changes little of the whole."""
    now = cut_slab(volume, spine.slab.midplane).pixels
    for body in spine.bodies:
        (left, top), (right, bottom) = np.maximum(
            [body.outline.min(axis=0) - 3, body.outline.max(axis=0) + 3], 0
        ).astype(int)
        first, second = (pixels[top:bottom, left:right].ravel() for pixels in (now, spine.slab.pixels))
        if (
            second.size
            and np.ptp(second)
            and not (np.ptp(first) and np.corrcoef(first, second)[0, 1] > SAME_SCAN)
        ):
            return False
    return True


def _on_new_slab(part: Screening, volume: Volume | None) -> Screening:
    """For a case that kept none: a slab through its outlines, which is blank without the scan."""
    outlines = np.array([vertebra.outline_lps for vertebra in part.vertebrae])
    if volume is None:
        low, high = outlines.min(axis=(0, 1)), outlines.max(axis=(0, 1))
        origins = np.array([low, [*low[:2], high[2]]])
        volume = Volume(np.full((2, 2, 2), AIR_HU, np.int16), origins, *np.eye(3)[[1, 0]])
    slab: Slab = cut_slab(volume, midplane_along(Centreline.through(outlines), volume))
    return with_vertebrae(replace(part, spine=Spine(slab, ())), part.vertebrae)


def _stored_pictures(case: StoredCase, number: int, spine: Spine | None) -> Node:
    voxels, matrix = np.full((1, 2, 2), AIR_HU, np.int16), np.eye(4)
    if spine:
        view, stored = SideView(spine.slab.midplane), read_ct_images(case.folder)
        slices = images.sagittal if number < len(stored) and (images := stored[number]) else None
        voxels, matrix = view.stack(slices) if slices else view.picture(spine.slab)
    return nodes.add_picture(voxels, matrix, case.folder.name)
