"""The endplates and angles of one radiograph in the scene."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from slicer.i18n import tr as _

from spinemetry.cases.corrections import corrections_between, line_change
from spinemetry.cases.decisions import Change, Decision, Line, Removal, standing
from spinemetry.cases.places import line_at, line_place
from spinemetry.cases.result_file import Document
from spinemetry.cases.sources import stored_film
from spinemetry.cases.stored_case import StoredCase
from spinemetry.endplates.editing import with_lines
from spinemetry.endplates.levels import place_of
from spinemetry.endplates.result import Endplate, Measurement, Side
from spinemetry.errors import InputError
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.imaging.turns import Turn
from spinemetry.measuring import cobb, with_click
from spinemetry.options import CobbOptions
from spinemetry.progress import Progress, silent
from spinemetry.scene import database, drawing, exporting
from spinemetry.scene.handles import Moved
from spinemetry.scene.modules import Node, record_nodes
from spinemetry.scene.outputs import SUBJECT
from spinemetry.scene.radiograph import nodes, state
from spinemetry.scene.radiograph.film import Film, add_film, film_header, film_of, without_pixels
from spinemetry.scene.radiograph.state import FilmState
from spinemetry.scene.record import NO_PICTURES, STORED_ONLY, Record

CLICKED = "placed a line by a click"


class FilmRecord(Record[FilmState]):
    kind, case_kind, title = "film", "radiograph", _("Endplates")
    state_class, options_class = FilmState, CobbOptions
    role_of = staticmethod(nodes.line_role)
    result: Measurement
    film: Film

    @classmethod
    def run(
        cls,
        node: Node,
        points: "Node | np.ndarray | None" = None,
        *,
        discard_edits: bool = False,
        progress: Progress = silent,
        **keywords: Any,
    ) -> Self:
        """Do as `spinemetry.cobb` does."""
        if node is None:
            raise InputError(_("Choose a radiograph."))
        options, old, header = (
            CobbOptions(**keywords),
            cls.replaceable(node, discard_edits),
            film_header(node),
        )
        if (
            old and old.is_open and not header.info.modality
        ):  # the DICOM file may be on another machine by now
            header = old.state.header
        film = film_of(node, header)
        if hasattr(points, "GetNumberOfControlPoints"):
            points = film.to_pixels(drawing.points_of(points))
        measured = film.as_seen(cobb(film.radiograph, points, **options.keywords(), progress=progress))
        progress(_("Drawing"), 1.0)
        return cls.begin(node, options=options, measured=measured, header=header)

    @classmethod
    def add(
        cls, node: Node, point_ras: Sequence[float], progress: Progress = silent, **keywords: Any
    ) -> None:
        """Fit an endplate at a point, whether or not there are others."""
        point = np.array(point_ras, float)[None]
        if cls.find(node):
            record = cls.of(node)
            record._add(point, CobbOptions(**keywords) if keywords else record.state.options, progress)
            return
        click = film_of(node, film_header(node)).to_pixels(point) if node else None
        record = cls.run(node, click, progress=progress, **keywords)
        if (found := record.state).measured.endplates:
            record.state = replace(found, measured=with_lines(found.measured, ()))
            record.remeasure(found, CLICKED)

    @classmethod
    def from_case(cls, case: StoredCase, part: int | None, progress: Progress) -> Self:
        progress(_("Reading the film"), 0.0)
        film, notice = stored_film(case, database.series_files(case.measured.scan.series_uid)), ""
        if film is None:
            notice = STORED_ONLY if case.measured.film else NO_PICTURES
            corners = [(2, 2), *(line.ends_px.max(axis=0) + 50 for line in case.measured.endplates)]
            blank = np.zeros(np.max(corners, axis=0).astype(int)[::-1], np.uint8)
            film = case.measured.film or Radiograph(blank, case.measured.aspect)
        header = without_pixels(replace(film, turn=Turn()))
        record = cls.begin(add_film(film, case.folder.name), header=header, **exporting.stored_fields(case))
        record.notice = notice
        return record

    def from_format_1(self, stored: Document) -> tuple[FilmState, list[int]]:
        migrated, keys = state.migrated(stored, self.subject)
        return self.with_pixels(migrated), keys

    def with_pixels(self, state: FilmState) -> FilmState:
        self.film = film_of(self.subject, state.header)
        return replace(state, measured=replace(state.measured, film=self.film.radiograph))

    @property
    def lines(self) -> dict[int, Endplate]:
        return dict(zip(self.keys, self.result.endplates, strict=True))

    def key_of(self, vertebra: int | str, side: Side) -> int:
        return self.keys[place_of(self.result.endplates, vertebra, side)]

    @classmethod
    def judged_films(cls) -> list[tuple[Measurement, list[int]]]:
        """Every film of the scene, as retraining takes them."""
        subjects = filter(None, (node.GetNodeReference(SUBJECT) for node in record_nodes(cls.kind)))
        return [(record.result, record.judged()) for record in map(cls.of, subjects)]

    def judged(self) -> list[int]:
        """The positions in the result of the lines that a reader accepted, rejected or dragged."""
        changes = (change for decision in standing(self.state.decisions) for change in decision.each(Line))
        places = (replace(change.place, point=change.ends_px.mean(axis=0)) for change in changes)
        return sorted(
            {index for place in places if (index := line_at(self.result.endplates, place)) is not None}
        )

    def judge(self, key: int, accepted: bool | None) -> None:
        """Put the reader's word on a line in place of the classifier's, or delete it with None."""
        line = self.lines[key]
        if accepted is None:
            self.decide(lines={(line.vertebra, line.side): None})
        else:
            self.decide(changes=[replace(line_change(self.result, line), accepted=accepted)])

    def choose_ends(self, ends: Any) -> None:
        """Measure between these vertebrae or, with None, between those that tilt most."""
        self.decide(end_vertebrae=() if ends is None else ends)

    def changes_in(self, moved: Moved) -> list[Change]:
        changes: list[Change] = []
        result, keys = self._committed
        for key, line in zip(keys, result.endplates, strict=True):
            if (role := nodes.line_role(key)) not in moved:
                continue
            if (ends := moved[role]) is None:
                changes.append(Removal(line_place(line), f"{line.name} {line.side}"))
            elif len(ends) == 2 and np.ptp(ends, axis=0).any():
                ends_px = np.array(sorted(map(tuple, self.film.to_pixels(ends))))
                changes.append(replace(line_change(result, line), ends_px=ends_px, accepted=True))
        return changes

    def apply(self, measured: Measurement, *more: Decision) -> Measurement:
        return self.film.as_seen(super().apply(measured, *more))

    def places(self, result: Measurement) -> np.ndarray:
        return self.film.to_world(np.reshape([line.midpoint for line in result.endplates], (-1, 2)))

    def draw_outputs(self, editable: bool) -> Collection[str]:
        if editable:
            self._committed = self.result, self.keys
        return nodes.draw(self.outputs, self.film, self.result, self.keys, self.beside, editable)

    def show(self) -> None:
        nodes.show(self.outputs, self.film)

    def go_to(self, key: int) -> None:
        nodes.go_to(self.film, self.lines[key])

    def _add(self, point_ras: np.ndarray, options: CobbOptions, progress: Progress) -> None:
        """A fit is the model's work, and joins what was measured. A stored case takes it as a decision."""
        fit = partial(
            with_click, method=options.method, thesis=options.thesis, model=options.model, progress=progress
        )
        click, measured, shown = self.film.to_pixels(point_ras), self.state.measured, self.result.endplates
        if self.case:
            clicked = fit(self.result, click, range(len(shown)))
            self.decide(changes=corrections_between(self.result, clicked))
            return
        present = [line for line in measured.endplates if line_at(shown, line_place(line)) is not None]
        keep = [i for i, line in enumerate(present) if line_at(shown, line_place(line)) in self.judged()]
        measured = fit(with_lines(measured, present), click, keep)

        def removes_it(change: Change) -> bool:
            return isinstance(change, Removal) and line_at(measured.endplates[-1:], change.place) is not None

        changes = [change for decision in standing(self.state.decisions) for change in decision.changes]
        carried = [c for c in changes if not removes_it(c)] if any(map(removes_it, changes)) else None
        self.remeasure(replace(self.state, measured=measured), CLICKED, carried)
