"""Finding what a CT's results rest on: its model, the rest of its study, and a stored case's images."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from spinemetry.cases.images import read_ct_images
from spinemetry.cases.sources import on_new_slab, stored_scan
from spinemetry.cases.stored_case import StoredCase
from spinemetry.ct_model import CtModel, load_model
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.imaging.reading import study_in
from spinemetry.imaging.volume import AIR_HU, ScanInfo, series_name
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
from spinemetry.screening import screen
from spinemetry.studies import merged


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


def with_rest_of_study(own: Screening, options: ScreenOptions, progress: Progress) -> Screening:
    """One series' result, merged with those of the other series that the command line would screen."""
    files = [file for series in database.study_files(own.scan.study_uid, films=False) for file in series]
    whole = screen(study_in(files, _("The study"), progress), **options.keywords(), progress=progress)
    others = [part for part in whole.parts if part.vertebrae and part.scan.series_uid != own.scan.series_uid]
    return merged([own, *(replace(part, unseen=()) for part in others)], whole.unseen)


def load_case(case: StoredCase, number: int | None, progress: Progress) -> tuple[Node, dict[str, Any], str]:
    """A series' volume node, by default that of the worst finding; its record's fields; and any notice."""
    if number is None:
        findings = [v for v in case.result.vertebrae if v.flagged or v.confirmed]
        number = min(findings, key=gravity).series if findings else 0
    parts = list(case.measured.parts)
    is_mask = case.source == case.document.get("segmentation")
    files = database.series_files(parts[number].scan.series_uid)
    volume = None if is_mask else stored_scan(case, parts[number], files, progress)
    has_pictures = parts[number].spine is not None
    if not has_pictures and parts[number].vertebrae:
        parts[number] = on_new_slab(parts[number], volume)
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


def _stored_pictures(case: StoredCase, number: int, spine: Spine | None) -> Node:
    voxels, matrix = np.full((1, 2, 2), AIR_HU, np.int16), np.eye(4)
    if spine:
        view, stored = SideView(spine.slab.midplane), read_ct_images(case.folder)
        slices = images.sagittal if number < len(stored) and (images := stored[number]) else None
        voxels, matrix = view.stack(slices) if slices else view.picture(spine.slab)
    return nodes.add_picture(voxels, matrix, case.folder.name)
