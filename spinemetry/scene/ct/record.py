"""The outlines and grades of one CT or segmentation in the scene."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from slicer.i18n import tr as _

from spinemetry import editing
from spinemetry.cases import ct_choices
from spinemetry.cases.applying import as_read
from spinemetry.cases.corrections import onto_midplane
from spinemetry.cases.decisions import Change, Decision, Outline, standing
from spinemetry.cases.places import vertebra_at, vertebra_place
from spinemetry.cases.result_file import Document, digest
from spinemetry.cases.stored_case import StoredCase
from spinemetry.ct_model import CtModel
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.imaging.levels import level_named
from spinemetry.imaging.volume import NotAVolume, ScanInfo, Volume
from spinemetry.localisation.annotations import Annotation, write_annotation
from spinemetry.localisation.outline import CORNERS, POINTS
from spinemetry.localisation.spine import Body, Spine
from spinemetry.options import ScreenOptions
from spinemetry.progress import Progress, silent
from spinemetry.scene import views
from spinemetry.scene.ct import format_1, heights, inputs, nodes, segments
from spinemetry.scene.ct.side_view import SideView
from spinemetry.scene.ct.state import CtState, packed_slabs, with_slabs
from spinemetry.scene.handles import Moved
from spinemetry.scene.modules import Node
from spinemetry.scene.outputs import Backdrop, subject_of
from spinemetry.scene.record import EditsWouldBeLost, Record
from spinemetry.scene.volumes import FLIP, ct_of, info_of, is_linear, mask_of, to_world
from spinemetry.screening import screen
from spinemetry.studies import merged

SEGMENTATION = "Spinemetry.segmentation"


class CtRecord(Record[CtState]):
    kind, case_kind, title = "spine", "ct", _("Vertebrae")
    state_class, options_class = CtState, ScreenOptions
    role_of = staticmethod(nodes.outline_role)
    result: Screening

    @classmethod
    def run(
        cls,
        ct: Node,
        segmentation: Node = None,
        *,
        with_grades: bool,
        discard_edits: bool = False,
        progress: Progress = silent,
        **keywords: Any,
    ) -> Self:
        """Do as `spinemetry.screen` does. Grading takes the corrected outlines of the same inputs, if any."""
        ct, options = subject_of(ct), ScreenOptions(**keywords)
        if not (subject := ct or segmentation):
            raise InputError(_("Choose a CT, a segmentation or both."))
        if segmentation and subject_of(segmentation) is not segmentation:
            raise InputError(_("These segments were made from the outlines. Screen the CT without them."))
        progress(_("Reading the scan"), 0.0)
        mask = mask_of(segmentation) if segmentation else None
        stamp = (zlib.crc32(mask.voxels.tobytes()), *mask.origins[0].round(1).tolist()) if mask else None
        if with_grades and not discard_edits and (old := cls.find(subject)) and old._holds(options, stamp):
            old.commit(replace(old.state, with_grades=True))
            return old

        old, info = cls.replaceable(subject, discard_edits), info_of(ct) if ct else ScanInfo()
        # The other series lie where their headers put them, and points or a mask belong to this one.
        moved = ct and ct.GetParentTransformNode() and is_linear(ct)
        whole_study = with_grades and not (mask or options.corners or options.anchor or moved)
        if old and old.is_open:
            with_grades |= old.state.with_grades
            if info == ScanInfo() and not old.stale:  # the DICOM files may be on another machine by now
                info = old.state.measured.scan
        try:
            volume, unseen = ct and ct_of(ct, info), inputs.unseen_series(info)
            measured = screen(volume, mask, **options.keywords(), progress=progress)
            if unseen and whole_study:
                measured = inputs.with_rest_of_study(measured, options, progress)
            elif unseen:
                measured = merged([measured], unseen)
        except NotAVolume as error:
            measured = Screening("not_assessed", error.reason, scan=info)
        progress(_("Drawing"), 1.0)

        if old:
            segments.remove(old.node)
        fields = {"has_ct": bool(ct), "mask": stamp, "with_grades": with_grades}
        record = cls.begin(subject, options=options, measured=measured, **fields)
        record.node.SetNodeReferenceID(SEGMENTATION, segmentation and segmentation.GetID())
        return record

    @classmethod
    def from_case(cls, case: StoredCase, part: int | None, progress: Progress) -> Self:
        subject, fields, notice = inputs.load_case(case, part, progress)
        record = cls.begin(subject, **fields)
        record.notice = notice
        return record

    def from_format_1(self, stored: Document) -> tuple[CtState, list[int]]:
        return format_1.migrated(stored, self.subject, self.subject is self.segmentation)

    def with_pixels(self, state: CtState) -> CtState:
        for name in ("volume", "model"):
            self.__dict__.pop(name, None)
        if state.slabs:
            return replace(state, measured=with_slabs(state.measured, state.slabs))
        return replace(state, slabs=packed_slabs(state.measured))

    @cached_property
    def volume(self) -> Volume | None:
        return (
            ct_of(self.subject, self.state.measured.parts[self.state.part].scan)
            if self.state.shows_ct
            else None
        )

    @cached_property
    def model(self) -> CtModel:
        return inputs.model_or_shipped(self.state.options)

    def notices(self) -> list[str]:
        """Also whether the series' slices, or the networks that made these results, are missing."""
        if self.state.own_part is not None:
            return [_("Only the slab of this series is shown. Load it from the DICOM module for its slices.")]
        used = [version for version in self.state.measured.models if version.startswith("ct-network")]
        if not used or used[0] in self.model.versions or not self.part.vertebrae:
            return super().notices()
        if (present := self.model.versions[-1]) in self.result.models:
            text = _(
                "The model that made these results, {lost}, is no longer there. The outlines and your "
                "decisions are kept, but they have been graded again by {present}."
            )
        else:
            text = _(
                "The model that made these results, {lost}, is no longer there. They stand as they were, "
                "but after a correction {present} grades them again."
            )
        return [*super().notices(), text.format(lost=used[0], present=present)]

    @property
    def segmentation(self) -> Node:
        return self.node.GetNodeReference(SEGMENTATION)

    @property
    def edited(self) -> bool:
        return super().edited or (self.is_open and segments.are_edited(self.node, self.state.segments))

    @property
    def part(self) -> Screening:
        """The series in view."""
        return self.result.parts[self.state.part]

    @property
    def scan(self) -> Node:
        """The volume behind the slab. The slab stands in for a series that isn't in the scene."""
        return self.subject if self.state.own_part is None else self.outputs.get(nodes.SLAB)

    @property
    def vertebrae(self) -> dict[int, Vertebra]:
        return dict(zip(self.keys, self.part.vertebrae, strict=True))

    @property
    def spine(self) -> Spine:
        """The slab, with the outlines as they now stand."""
        if (measured := self.state.measured.parts[self.state.part].spine) is None:
            raise InputError(_("There are no outlines, because this scan wasn't assessed."))
        to_slab, vertebrae = measured.slab.midplane.to_slab, nodes.outlined(self.vertebrae).values()
        bodies = tuple(Body(to_slab(v.outline_lps), v.level, v.fit_quality, v.reason) for v in vertebrae)
        return Spine(measured.slab, bodies, self.part.levels_certain, self.part.doubt)

    def key_of(self, level: str) -> int:
        for key, vertebra in self.vertebrae.items():
            if vertebra.level == level:
                return key
        raise InputError(_("No vertebra is named {level}.").format(level=level))

    def index_of(self, key: int) -> int:
        """In the whole study's vertebrae, as decisions count them."""
        if not self.result.series:
            return self.keys.index(key)
        return ct_choices.index_of(self.result, tuple(self.vertebrae[key].centre_lps))

    def corrected_keys(self) -> list[int]:
        outlines = (each for decision in standing(self.state.decisions) for each in decision.each(Outline))
        indices = (vertebra_at(self.part, outline.place) for outline in outlines)
        return [self.keys[index] for index in indices if index is not None]

    def show_series(self, number: int) -> None:
        """Of a study that has only one of its series in the scene."""
        own = self.state.part if self.state.own_part is None else self.state.own_part
        self.commit(
            self.with_pixels(replace(self.state, part=number, own_part=None if number == own else own))
        )

    # Corrections

    def grade(self, key: int, grade: int | None) -> None:
        """Give the reader's grade, or take it back with None."""
        index = self.index_of(key)
        if grade is None:
            self.decide(withdrawn=[index])
        else:
            self.decide(grades={index: grade})

    def add(self, point_ras: Sequence[float]) -> None:
        point = self._side_view.to_slab(np.array(point_ras, float) * FLIP)
        self._outline(None, editing.body_around(self.spine, point, self.volume, self._fitting_model))

    def refit(self, key: int) -> None:
        """Fit an outline again, starting from its corners."""
        slab = self.spine.slab
        corners = slab.midplane.to_slab(self.vertebrae[key].outline_lps[CORNERS])
        self._outline(key, editing.fitted(slab, corners, self.volume, self._fitting_model))

    def make_segments(self, discard_edits: bool = False) -> Node:
        if segments.are_edited(self.node, self.state.segments) and not discard_edits:
            raise EditsWouldBeLost(_("New segments would discard your changes to the last ones."))
        mask = mask_of(self.segmentation) if self.segmentation else None
        if not (self.volume or mask) or not (vertebrae := list(nodes.outlined(self.vertebrae).values())):
            raise InputError(_("Segments need outlines, and the scan that they were found in."))
        node = segments.make(self.node, vertebrae, self.volume, mask)
        self.commit(replace(self.state, segments=segments.census(node)))
        return node

    def export_annotation(self, path: Path) -> None:
        """In the coordinates of the scan's file, which for DICOM include its gaps and tilt."""
        if not self.spine.bodies:
            raise InputError(_("There are no outlines to export."))
        corrected = [v.level for key, v in self.vertebrae.items() if v.level and key in self.corrected_keys()]
        labelled_by = "model, corrected in Slicer" if self.edited else "model"
        annotation = Annotation.of(self.spine, labelled_by, corrected)
        if is_linear(self.subject) or not self.part.scan.series_uid:
            outlines = to_world(self.subject, annotation.outlines_lps * FLIP, inverse=True) * FLIP
            annotation = replace(annotation, outlines_lps=outlines)
        write_annotation(annotation, path)

    def changes_in(self, moved: Moved) -> list[Change]:
        """Outlines that were dragged, deleted, or given another level's name elsewhere in Slicer."""
        changes: list[Change] = []
        for key, vertebra in self._committed.items():
            role, place = nodes.outline_role(key), vertebra_place(self.part, vertebra)
            if role in moved and (points := moved[role]) is not None and len(points) == POINTS:
                outline = self._side_view.midplane.to_lps(self._side_view.to_slab(points * FLIP))
                changes.append(Outline(place, vertebra.level, outline))
            elif role in moved and moved[role] is None:
                changes.append(ct_choices.removal(self.result, self.index_of(key)))
            elif (node := self.outputs.get(role)) and level_named(node.GetName()) not in (
                None,
                vertebra.level,
            ):
                changes.append(ct_choices.renumbering(self.result, {self.index_of(key): node.GetName()}))
        return changes

    def take_in(self, moved: Moved) -> None:
        super().take_in(moved)
        if (course := moved.get(nodes.MIDPLANE)) is not None:
            self._move_midplane(course * FLIP)

    def apply(self, measured: Screening, *more: Decision) -> Screening:
        own_model = self.model if self.state.options.model else None
        return as_read(measured, (*self.state.decisions, *more), own_model)

    # Drawing

    def places(self, result: Screening) -> list[np.ndarray]:
        part = self.state.part if self.is_open else 0
        return [np.nan_to_num(vertebra.centre_lps) * FLIP for vertebra in result.parts[part].vertebrae]

    def draw_outputs(self, editable: bool) -> Collection[str]:
        if editable:
            self._committed = self.vertebrae
        movable = self.state.has_ct and not self.case and not self.result.series
        return nodes.draw(
            self.outputs, self.subject, self.state, self.part, self.keys, self.beside, editable, movable
        )

    def show(self) -> None:
        nodes.show(self.outputs, self.scan, self.state, from_the_side=bool(self.case))

    def go_to(self, key: int) -> None:
        comparison, index = self.result.comparison, None
        if self.beside and comparison and (change := comparison.of(self.index_of(key))):
            index = change.earlier_index if change.earlier_case in (None, comparison.earlier_case) else None
        earlier = None if index is None else self.beside.vertebrae[index]
        nodes.go_to(self.outputs, self.scan, self.state, self.vertebrae[key], earlier)

    def show_over(self, backgrounds: Mapping[str, Node]) -> None:
        super().show_over(backgrounds)
        in_view = bool(Backdrop(self.outputs.get(nodes.SLAB)).views(backgrounds))
        views.show_chart(self.outputs.get(heights.PLOT), in_view and not self.stale)
        for node in self.saved_outputs():
            scan = self.subject if self.subject.IsA("vtkMRMLVolumeNode") else self.outputs.get(nodes.SLAB)
            views.show_only_in(node, [] if self.hidden or self.stale else Backdrop(scan).views(backgrounds))

    def curved_pictures(self) -> list[Node]:
        return [self.outputs.get(role) for role in (nodes.SLAB, nodes.EARLIER)]

    def saved_outputs(self) -> list[Node]:
        return [node] if (node := segments.find(self.node)) else []

    def _holds(self, options: ScreenOptions, mask: tuple[float, ...] | None) -> bool:
        """Whether these are corrected results of the same inputs."""
        if self.stale or self.case:
            return False
        self.follow()
        return (
            self.edited
            and digest(vars(self.state.options)) == digest(vars(options))
            and self.state.mask == mask
        )

    @property
    def _side_view(self) -> SideView:
        return SideView(self.spine.slab.midplane)

    @property
    def _fitting_model(self) -> CtModel:
        if self.state.mask and not self.state.has_ct:
            raise InputError(_("This needs the CT, but only a segmentation was given."))
        return self.model

    def _outline(self, key: int | None, body: Body) -> None:
        points = self.spine.slab.midplane.to_lps(body.outline)
        change = ct_choices.outline(self.result, None if key is None else self.index_of(key), points)
        self.decide(changes=[replace(change, flaw=body.flaw)])

    def _move_midplane(self, course_lps: np.ndarray) -> None:
        state = self.state
        assert self.volume
        measured = editing.along_course(
            state.measured, course_lps, self.volume, self.model, state.options.slab_mm, bool(state.mask)
        )
        assert measured.spine
        midplane, course = measured.spine.slab.midplane, tuple(map(tuple, course_lps.tolist()))
        measured = replace(measured, unseen=state.measured.unseen)
        self.remeasure(
            replace(state, measured=measured, slabs=packed_slabs(measured), course_lps=course),
            "moved the midplane",
            [
                onto_midplane(change, midplane)
                for each in standing(state.decisions)
                for change in each.changes
            ],
        )
