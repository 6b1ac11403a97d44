"""The panels of Vertebra Localisation and Fracture Screening."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from spinemetry.errors import InputError
from spinemetry.fractures.result import Vertebra
from spinemetry.fractures.verdict import further_reason
from spinemetry.imaging.levels import HEAD_TO_FOOT
from spinemetry.options import ScreenOptions
from spinemetry.reports import wording
from spinemetry.reports.bone_wording import bone_summary
from spinemetry.reports.comparison_wording import change_text, comparison_summary
from spinemetry.reports.screening_page import URGENCIES
from spinemetry.reports.vertebra_marks import probability_text, range_text
from spinemetry.scene.ct import heights, nodes
from spinemetry.scene.drawing import Colour
from spinemetry.scene.modules import Node
from spinemetry.scene.panel import Panel
from spinemetry.scene.result_table import ResultTable
from spinemetry.scene.volumes import dicom_file_of, file_of
from spinemetry.scene.widgets import Choice, ModelFile, Number, combo, row_of, set_text, text_label

HEADLINES = {
    "suspected_fracture": _("Suspected vertebral fracture"),
    "review": _("Needs review"),
    "no_fracture_found": _("No vertebral fracture found"),
    "not_assessed": _("Not assessed"),
}
UNCERTAIN = _("The numbering is uncertain: count the levels before reporting.")


class _CtPanel(Panel):
    input_label = _("CT:")

    def build_settings(self, form: Any) -> None:
        methods = {"network": _("Networks"), "forest": _("Forests (Bromiley)")}
        slab = Number(
            _("How far the slab reaches to each side of the midplane."), 0.5, 20, 0.5, ScreenOptions.slab_mm
        )
        self.choices.add_setting(
            form, "method", _("Method:"), Choice(_("How the vertebrae are found."), methods)
        )
        self.choices.add_setting(form, "model", _("Model file:"), ModelFile())
        self.choices.add_setting(form, "slab_mm", _("Half slab (mm):"), slab)

    def level_row(self) -> Any:
        self.level = combo(_("The true level of the chosen vertebra."), HEAD_TO_FOOT)
        self.level.currentText = "L1"
        rename = self.actions.button(
            _("Rename to"),
            lambda: self.record.decide(levels={self.index(): self.level.currentText}),
            _("Name the chosen vertebra. The other levels follow."),
        )
        return row_of(rename, self.level)

    def index(self) -> int:
        return self.record.index_of(self.table.required())


class LocalisationPanel(_CtPanel):
    run_label, run_tip = _("Find the vertebrae"), _("Outline and name each vertebral body.")

    def build_results(self, form: Any) -> None:
        button = self.actions.button
        self.table = ResultTable([_("Level"), _("Outline")], self.go_to)
        add = self.click_button(
            _("Add with a click"),
            _("Then click the middle of a body that was missed."),
            lambda point: self.record.add(point),
            False,
        )
        delete = button(
            _("Delete"), lambda: self.record.decide(removed=[self.index()]), _("Remove the chosen outline.")
        )
        refit = button(
            _("Refit"),
            lambda: self.record.refit(self.table.required()),
            _("Fit the outline again from its corners."),
        )
        segments = button(
            _("Make segments"),
            lambda: self.actions.asking(self.record.make_segments),
            _("Make a segment of each body, without its arch."),
        )
        export = button(
            _("Export annotations..."),
            self.export_annotations,
            _("Write the outlines to a file for training."),
        )
        form.addRow(self.table.widget)
        form.addRow(text_label(_("Drag the outlines in the yellow view, and the midplane in the green one.")))
        for row in (row_of(add, delete, refit), self.level_row(), row_of(segments, export)):
            form.addRow(row)

    def process(self, discard_edits: bool) -> None:
        self.logic.process(
            self.subject(), discardEdits=discard_edits, progress=self.actions.progress, **self.options()
        )

    def fill(self) -> None:
        part, corrected = self.record.part, self.record.corrected_keys()
        self.table.fill(
            {
                key: [v.level or "?", v.reason or _("corrected") * (key in corrected)]
                for key, v in self.record.vertebrae.items()
            }
        )
        if not part.vertebrae:
            self.announce("unknown", HEADLINES["not_assessed"], part.reason and wording.sentence(part.reason))
            return
        doubts = [part.doubt and wording.sentence(part.doubt), None if part.levels_certain else UNCERTAIN]
        levels = wording.level_runs([vertebra.level for vertebra in part.vertebrae])
        self.announce(
            "review" if any(doubts) else "unknown", _("Outlined: {levels}.").format(levels=levels), *doubts
        )

    def export_annotations(self) -> None:
        """A DICOM file's name is no name for the scan."""
        file = None if dicom_file_of(self.subject()) else file_of(self.subject())
        name = Path(file.name.removesuffix(".gz")).stem if file else "outlines"
        if path := qt.QFileDialog.getSaveFileName(
            self.widget, _("Annotations"), f"{name}.mrk.json", "*.mrk.json"
        ):
            self.logic.exportAnnotations(self.subject(), path)
            self.actions.say(_("Wrote {path}").format(path=path))


class ScreeningPanel(_CtPanel):
    run_label, run_tip = _("Screen for fractures"), _("Find, measure and judge each vertebral body.")
    input_is_optional = reads_cases = True

    def build_inputs(self, form: Any) -> None:
        tip = _("Optional: measure these vertebrae instead of finding them.")
        self.segmentation = self.choices.add_selector(
            "segmentation", tip, "vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"
        )
        form.addRow(_("Segmentation:"), self.segmentation)
        self.add_earlier_selector(form, _("Earlier CT:"))

    def build_results(self, form: Any) -> None:
        button = self.decision_button
        self.table, self.details = ResultTable(heights.HEADINGS, self._on_row), text_label()
        grades = [_("0, no fracture"), _("1, mild"), _("2, moderate"), _("3, severe")]
        self.grade = combo(_("Your grade for the chosen vertebra. The keys 0 to 3 give it at once."), grades)
        overrule = button(
            _("Overrule as"),
            lambda: self._grade(self.grade.currentIndex),
            _("Give the chosen vertebra this grade."),
        )
        for grade in range(4):
            self.actions.key(str(grade), partial(self._press_grade, grade, overrule))
        vertebra = row_of(
            button(
                _("Confirm"), self._confirm, _("Agree with the chosen vertebra's finding and grade."), "C"
            ),
            button(
                _("Dismiss"),
                lambda: self.record.decide(not_fractures=[self.index()]),
                _("The chosen vertebra is not fractured."),
                "D",
            ),
            button(_("Take back"), lambda: self._grade(None), _("Remove your word on the chosen vertebra.")),
        )
        scan = row_of(
            button(
                _("Confirm all"),
                lambda: self.record.decide(confirm=True),
                _("Confirm every fracture that was found."),
                "Shift+C",
            ),
            button(
                _("No fracture"),
                lambda: self.record.decide(dismiss=True),
                _("This scan shows no fracture."),
                "Shift+D",
            ),
        )
        self.series = combo(_("This study needed several series. Choose the one to show."))
        self.series.activated.connect(lambda: self.actions.attempt(self._on_series))
        self.series.visible = False
        form.addRow(self.series)
        form.addRow(self.table.widget)
        form.addRow(self.details)
        form.addRow(_("Vertebra:"), vertebra)
        form.addRow("", row_of(overrule, self.grade))
        form.addRow("", self.level_row())
        form.addRow(_("Scan:"), scan)

    def subject(self) -> Node:
        return super().subject() or self.segmentation.currentNode()

    def choose(self, subject: Node) -> None:
        is_mask = subject and (
            subject.IsA("vtkMRMLSegmentationNode") or subject.IsA("vtkMRMLLabelMapVolumeNode")
        )
        (self.segmentation if is_mask else self.volume).setCurrentNode(subject)

    def on_arrival(self, former: Node) -> None:
        """One patient's segmentation must not stay chosen for the next one's CT."""
        chosen = self.segmentation.currentNode()
        was_another_ct = former not in (None, chosen, self.subject())
        if self.volume.currentNode() and (was_another_ct or not chosen):
            self.segmentation.setCurrentNode(self.record and self.record.segmentation)

    def process(self, discard_edits: bool) -> None:
        inputs = self.volume.currentNode(), self.segmentation.currentNode()
        self.logic.process(
            *inputs, discardEdits=discard_edits, progress=self.actions.progress, **self.options()
        )

    def first_key(self) -> int | None:
        """The gravest finding that awaits a reader's word, or else the gravest that has it."""
        found = {key: v for key, v in self.record.vertebrae.items() if v.flagged or v.confirmed}
        return min(found, key=lambda key: (not found[key].flagged, wording.gravity(found[key])), default=None)

    def fill(self) -> None:
        record = self.record
        self.series.clear()
        self.series.addItems([part.scan.series_name for part in record.result.series])
        self.series.currentIndex, self.series.visible = record.state.part, bool(record.result.series)
        if not record.state.with_grades:
            self.announce("unknown", _("The vertebrae are outlined, and ready to be screened."))
            self.table.fill({})
            return
        result, vertebrae = record.result, record.part.vertebrae
        rows = map(heights.table_row, wording.labels(record.part), vertebrae)
        self.table.fill(
            dict(zip(record.keys, rows, strict=True)), [_colour(vertebra) for vertebra in vertebrae]
        )
        self._describe()
        measured, confirmed = record.state.measured.verdict, any(v.confirmed for v in result.vertebrae)
        overruled = measured != result.verdict and any(v.reader for v in result.vertebrae)
        headline = _("Confirmed vertebral fracture") if confirmed else HEADLINES[result.verdict]
        findings = wording.finding_sentences(result)
        self.announce(
            "alert" if confirmed else URGENCIES[result.verdict],
            None if findings and findings[0].startswith(headline) else headline,
            *findings,
            (reason := further_reason(result)) and wording.sentence(reason),
            *comparison_summary(result),
            *bone_summary(result),
            _("Levels assessed: {levels}.").format(levels=wording.assessed_levels(result)),
            UNCERTAIN if wording.numbering_in_doubt(result) else None,
            _("By measurement alone: {verdict}.").format(verdict=HEADLINES[measured]) if overruled else None,
        )

    def _on_series(self) -> None:
        if self.worklist and self.record.case:
            self.worklist.open_series(self.series.currentIndex)
        else:
            self.record.show_series(self.series.currentIndex)
            self.table.select(self.first_key())
            self.shown = None

    def _on_row(self, key: int) -> None:
        self.go_to(key)
        self._describe()

    def _describe(self) -> None:
        if (vertebra := self.record.vertebrae.get(self.table.chosen)) is None:
            set_text(
                self.details, _("Drag a point in the yellow view to regrade. * is close to another grade.")
            )
            return
        facts = [vertebra.reason or (wording.deformity(vertebra) if vertebra.assessed else "")]
        if vertebra.height_loss_range:
            facts.append(_("range of the loss {range}").format(range=range_text(vertebra)))
        if chance := probability_text(vertebra):
            facts.append(_("probability of a fracture {chance}").format(chance=chance))
        if (comparison := self.record.result.comparison) and (change := comparison.of(self.index())):
            facts.append(change_text(change))
        set_text(self.details, f"{vertebra.level or '?'}: {'; '.join(filter(None, facts))}.")

    def _grade(self, grade: int | None) -> None:
        self.record.grade(self.table.required(), grade)

    def _press_grade(self, grade: int, overrule: Any) -> None:
        self.grade.currentIndex = grade
        overrule.click()

    def _confirm(self) -> None:
        vertebra = self.record.vertebrae[self.table.required()]
        if vertebra.flagged or vertebra.confirmed:
            self.record.decide(fractures=[self.index()])
        elif vertebra.assessed:
            self.record.decide(not_fractures=[self.index()], grades={self.index(): vertebra.grade or 0})
        else:
            raise InputError(_("That vertebra wasn't measured. Give it a grade instead."))


def _colour(vertebra: Vertebra) -> Colour | None:
    """A fracture has its grade's, and a doubt that of a mild one."""
    return nodes.GRADE_COLOURS[vertebra.grade or 1] if vertebra.flagged or vertebra.confirmed else None
