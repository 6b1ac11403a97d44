"""The panels of Vertebra Localisation and Fracture Screening."""

from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from spinemetry import editing
from spinemetry.imaging.levels import LEVELS
from spinemetry.reports import wording
from spinemetry.reports.screening_page import URGENCIES
from spinemetry.scene import drawing, spine_nodes
from spinemetry.scene.panel import Panel
from spinemetry.scene.result_table import ResultTable
from spinemetry.scene.spine_record import SpineRecord
from spinemetry.scene.volumes import Node
from spinemetry.scene.widgets import row_of, selector, text_label

HEADLINES = {
    "suspected_fracture": _("Suspected vertebral fracture"),
    "review": _("Needs review"),
    "no_fracture_found": _("No vertebral fracture found"),
    "not_assessed": _("Not assessed"),
}
UNCERTAIN = _("The numbering is uncertain: count the levels before reporting.")
OUTLINED, ASSESSED = _("Outlined: {levels}."), _("Levels assessed: {levels}.")
CORRECTED, UNGRADED = _("corrected"), _("only helps to name the levels")
OVERRULED = _("By measurement alone: {verdict}.")


class _SpinePanel(Panel):
    record_class = SpineRecord
    input_label = _("CT:")

    def make_table(self, headings: list[str]) -> Any:
        self.table = ResultTable(headings, lambda key: drawing.jump_to(self.record.centre_of(key)))
        return self.table.widget

    def edit(self, correction: Any, *arguments: object) -> None:
        """Apply a correction to the chosen vertebra."""
        self.record.commit(correction(self.record.outlined, self.table.required(), *arguments))


class LocalisationPanel(_SpinePanel):
    run_label = _("Find the vertebrae")

    def build_results(self, layout: Any) -> None:
        self.level = qt.QComboBox()
        self.level.addItems([*LEVELS[: LEVELS.index("L1")], "T13", *LEVELS[LEVELS.index("L1") :]])
        self.level.currentText = "L1"
        add = self.click_button(
            _("Add with a click"), lambda point: self.logic.addVertebra(self.subject(), point), False
        )
        delete = self.button(_("Delete"), lambda: self.edit(editing.deleted))
        refit = self.button(
            _("Refit"), lambda: self.edit(editing.refitted), _("Fit the outline again from its corners.")
        )
        rename = self.button(
            _("Rename to"),
            lambda: self.edit(editing.renamed, self.level.currentText),
            _("The other levels follow."),
        )
        segments = self.button(
            _("Make segments"),
            lambda: self.asking(lambda discard: self.logic.makeSegments(self.subject(), discard)),
        )
        layout.addWidget(self.make_table([_("Level"), _("Outline")]))
        layout.addWidget(
            text_label(_("Drag the outlines in the yellow view, and the midplane in the green one."))
        )
        layout.addWidget(row_of(add, delete, refit))
        layout.addWidget(row_of(rename, self.level))
        layout.addWidget(row_of(segments, self.button(_("Export annotations..."), self.export_annotations)))

    def process(self, discard_edits: bool) -> None:
        self.logic.process(self.subject(), discardEdits=discard_edits, progress=self.progress)

    def show_views(self) -> None:
        spine_nodes.show(self.record)

    def fill(self) -> None:
        draft, result = self.record.draft, self.record.measured
        if draft is None:
            self.announce("unknown", HEADLINES["not_assessed"], wording.sentence(result.reason))
            self.table.fill({})
            return
        vertebrae, rows = dict(zip(draft.screened_keys, result.vertebrae, strict=True)), {}
        for key, body in draft.bodies.items():
            remark = vertebrae[key].reason if key in vertebrae else UNGRADED
            rows[key] = [body.level, remark or (CORRECTED if key in draft.by_hand else "")]
        self.table.fill(rows)
        doubts = [
            result.spine.doubt and wording.sentence(result.spine.doubt),
            None if result.levels_certain else UNCERTAIN,
        ]
        levels = wording.level_runs([vertebra.level for vertebra in result.vertebrae])
        self.announce("review" if any(doubts) else "unknown", OUTLINED.format(levels=levels), *doubts)

    def export_annotations(self) -> None:
        name = Path(self.record.data["source"]).name.removesuffix(".gz").rpartition(".")[0] or "outlines"
        if path := qt.QFileDialog.getSaveFileName(
            self.parent, _("Annotations"), f"{name}.mrk.json", "*.mrk.json"
        ):
            self.logic.exportAnnotations(self.subject(), path)
            self.say(_("Wrote {path}").format(path=path))


class ScreeningPanel(_SpinePanel):
    run_label = _("Screen for fractures")
    input_is_optional = True

    def build_inputs(self, form: Any) -> None:
        self.segmentation = selector("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode", optional=True)
        self.segmentation.toolTip = _("Optional: measure these vertebrae instead of finding them.")
        self.segmentation.currentNodeChanged.connect(lambda: self.on_input())
        form.addRow(_("Segmentation:"), self.segmentation)

    def build_results(self, layout: Any) -> None:
        self.grade = qt.QComboBox()
        self.grade.addItems([_("0, no fracture"), _("1, mild"), _("2, moderate"), _("3, severe")])
        overrule = self.button(
            _("Overrule as"), lambda: self.edit(editing.with_opinion, self.grade.currentIndex)
        )
        undo = self.button(
            _("Take back"), lambda: self.edit(editing.with_opinion, None), _("Remove your grade.")
        )
        layout.addWidget(self.make_table(list(spine_nodes.HEADINGS)))
        layout.addWidget(
            text_label(_("Drag a point in the yellow view to regrade. * is close to another grade."))
        )
        layout.addWidget(row_of(self.button(_("Confirm"), self.confirm), overrule, self.grade, undo))

    def subject(self) -> Node:
        return super().subject() or self.segmentation.currentNode()

    def choose(self, subject: Node) -> None:
        is_mask = subject and (
            subject.IsA("vtkMRMLSegmentationNode") or subject.IsA("vtkMRMLLabelMapVolumeNode")
        )
        (self.segmentation if is_mask else self.volume).setCurrentNode(subject)

    def restore_inputs(self) -> None:
        """One patient's segmentation must not stay chosen for the next one's CT."""
        was_a_ct = self._shown is not None and self._shown is not self.segmentation.currentNode()
        if self.volume.currentNode() and (was_a_ct or not self.segmentation.currentNode()):
            self.segmentation.setCurrentNode(self.record and self.record.segmentation)

    def process(self, discard_edits: bool) -> None:
        volume, segmentation = self.volume.currentNode(), self.segmentation.currentNode()
        self.logic.process(volume, segmentation, discardEdits=discard_edits, progress=self.progress)

    def show_views(self) -> None:
        spine_nodes.show(self.record, with_plot=True)

    def confirm(self) -> None:
        grades = dict(zip(self.table.keys, self.record.measured.vertebrae, strict=True))
        self.edit(editing.with_opinion, grades[self.table.required()].grade or 0)

    def fill(self) -> None:
        record = self.record
        if not record.data["with_grades"]:
            self.announce("unknown", _("The vertebrae are outlined, and ready to be screened."))
            self.table.fill({})
            return
        result, measured = record.result, record.measured
        rows = map(spine_nodes.table_row, wording.labels(measured), measured.vertebrae, record.reader_grades)
        colours = [spine_nodes.GRADE_COLOURS[v.grade] if v.grade else None for v in result.vertebrae]
        self.table.fill(
            dict(zip(record.draft.screened_keys if record.draft else (), rows, strict=True)), colours
        )
        self.announce(
            URGENCIES[result.verdict],
            HEADLINES[result.verdict],
            "; ".join(wording.findings(result, (1, 2, 3))),
            result.reason and wording.sentence(result.reason),
            ASSESSED.format(levels=wording.assessed_levels(result)),
            UNCERTAIN if wording.numbering_in_doubt(result) else None,
            OVERRULED.format(verdict=HEADLINES[measured.verdict])
            if measured.verdict != result.verdict
            else None,
        )
