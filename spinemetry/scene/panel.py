"""What the three modules' panels share: the input, running with progress and cancel, messages and export."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from spinemetry.errors import InputError
from spinemetry.scene.clicker import Clicker
from spinemetry.scene.record import (
    SUBJECT,
    Cancelled,
    EditsWouldBeLost,
    Record,
    record_nodes,
    subject_of,
)
from spinemetry.scene.result_table import ResultTable
from spinemetry.scene.volumes import Node
from spinemetry.scene.widgets import row_of, selector, text_label

URGENCY_STYLES = {
    "alert": "color: #111; background: #fbe3e1; border: 3px solid #a30f0f",
    "review": "color: #111; background: #fff4d6; border: 2px dashed #7a4d00",
    "clear": "color: #111; background: #e9f6ec; border: 1px solid #17602c",
    "unknown": "color: #111; background: #f2f2f2; border: 2px dotted #444",
}


class Panel(ScriptedLoadableModuleWidget, slicer.util.VTKObservationMixin):
    """A subclass builds its inputs and results, and fills them from a record."""

    logic_class: ClassVar[type]
    record_class: ClassVar[type[Record]]
    input_label: ClassVar[str]
    run_label: ClassVar[str]
    input_is_optional = False
    table: ResultTable

    def __init__(self, parent: Any = None) -> None:
        slicer.util.VTKObservationMixin.__init__(self)
        self.record: Any = None
        self.busy = self.cancelled = self._filled = False
        self.clicker: Clicker | None = None
        self._shown: Node = None
        self._watched: set[tuple[Node, int, Callable]] = set()
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def build_inputs(self, form: Any) -> None:
        """Add any inputs besides the volume."""

    def build_results(self, layout: Any) -> None:
        """Add the widgets that need a result. One must be `self.table`."""
        raise NotImplementedError

    def process(self, discard_edits: bool) -> None:
        raise NotImplementedError

    def fill(self) -> None:
        """Show `self.record` in the widgets."""
        raise NotImplementedError

    def show_views(self) -> None:
        raise NotImplementedError

    def restore_inputs(self) -> None:
        """Set the other inputs as they were for `self.record`."""

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.logic = self.logic_class()
        self.timer = qt.QTimer()
        self.timer.setSingleShot(True)
        self.timer.timeout.connect(lambda: self.catch_up())

        self.inputs, self.results = qt.QWidget(), qt.QWidget()
        self.volume = selector(
            "vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode", optional=self.input_is_optional
        )
        self.run_button = self.button(self.run_label, self.run)
        form = qt.QFormLayout(self.inputs)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow(self.input_label, self.volume)
        form.addRow("", self.button(_("Load the synthetic sample"), self.load_sample))
        self.build_inputs(form)
        form.addRow(self.run_button)

        self.bar, self.cancel_button = qt.QProgressBar(), qt.QPushButton(_("Cancel"))
        self.cancel_button.clicked.connect(lambda: setattr(self, "cancelled", True))
        self.message, self.verdict = text_label(), text_label()
        self.message.setStyleSheet("font-weight: bold")
        self.running = row_of(self.bar, self.cancel_button)
        self.running.visible = self.message.visible = False
        results = qt.QVBoxLayout(self.results)
        results.setContentsMargins(0, 0, 0, 0)
        self.build_results(results)
        results.addWidget(
            row_of(
                self.button(_("Show in the views"), self.show_views),
                self.button(_("Export results..."), self.export),
            )
        )
        self.layout.addWidget(self.inputs)
        self.layout.addWidget(self.running)
        for widget in (self.message, self.verdict):
            self.layout.addWidget(widget)
        self.layout.addWidget(self.results, 1)

        scene = slicer.mrmlScene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            self.addObserver(scene, event, self.catch_up_soon)
        self.addObserver(scene, scene.StartCloseEvent, self.on_close)
        self.addObserver(scene, scene.EndImportEvent, self.on_import)
        self.choose_input()
        self.volume.currentNodeChanged.connect(lambda: self.on_input())
        self.catch_up()

    def enter(self) -> None:
        if self.subject() is None:
            self.choose_input()
        self.catch_up()

    def exit(self) -> None:
        self.stop_clicking()

    def cleanup(self) -> None:
        self.stop_clicking()
        self.removeObservers()
        self.timer.stop()

    def button(self, text: str, action: Callable[[], object], tip: str = "") -> Any:
        button = qt.QPushButton(text)
        button.toolTip = tip
        button.clicked.connect(lambda: self.attempt(action))
        return button

    def attempt(self, action: Callable[[], object]) -> None:
        """Do what the user asked for. If it fails, say why in the panel."""
        if self.busy:
            return
        self.busy, self.cancelled = True, False
        self.say("")
        try:
            self.guarded(action)
        finally:
            self.busy = self.running.visible = False
            self.inputs.enabled = True
        self.catch_up()

    def guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Cancelled:
            self.say(_("Cancelled. Nothing was changed."))
        except InputError as error:
            self.say(str(error))
        except OSError as error:
            self.say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except MemoryError:
            self.say(_("There isn't enough memory. Close other scans and try again."))
        except Exception as error:
            logging.exception("A fault in Spinemetry")
            self.say(_("A fault in Spinemetry: {error}. The error log has the details.").format(error=error))

    def asking(self, action: Callable[[bool], object]) -> None:
        """Do what may discard edits, but only with the user's leave."""
        try:
            action(False)
        except EditsWouldBeLost as error:
            if not slicer.util.confirmOkCancelDisplay(f"{error} {_('Discard them?')}"):
                raise Cancelled from error
            action(True)

    def progress(self, task: str, fraction: float) -> None:
        self.inputs.enabled = self.results.enabled = False
        self.running.visible = True
        self.bar.setFormat(task)
        self.bar.value = round(100 * fraction)
        slicer.app.processEvents()
        if self.cancelled:
            raise Cancelled

    def say(self, text: str) -> None:
        self.message.text, self.message.visible = text, bool(text)

    def announce(self, urgency: str, *lines: str | None) -> None:
        self.verdict.text, self.verdict.visible = "\n".join(filter(None, lines)), True
        if self.verdict.styleSheet != (style := f"{URGENCY_STYLES[urgency]}; padding: 6px"):
            self.verdict.setStyleSheet(style)

    def run(self) -> None:
        self.stop_clicking()
        self.asking(self.process)
        self.record = self.record_class.find(self.subject())
        self.show_views()

    def load_sample(self) -> None:
        self.progress(_("Computing the sample"), 0.0)
        node = self.logic.loadSample()
        self.volume.setCurrentNode(node)
        slicer.util.setSliceViewerLayers(background=node, fit=True)

    def export(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.parent, _("Folder for the results")):
            self.say(_("Wrote {path}").format(path=self.logic.export(self.subject(), Path(folder))))

    def subject(self) -> Node:
        return subject_of(self.volume.currentNode())

    def choose_input(self) -> None:
        """The volume that was chosen when the scene was saved, or else one with results, or else any."""
        nodes = [self.logic.getParameterNode(), *record_nodes(self.record_class.kind)[::-1]]
        subjects = [*(node.GetNodeReference(SUBJECT) for node in nodes), self.subject()]
        subjects.append(slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLScalarVolumeNode"))
        self.choose(next(filter(None, subjects), None))

    def choose(self, subject: Node) -> None:
        self.volume.setCurrentNode(subject)

    def on_input(self) -> None:
        scene = slicer.mrmlScene
        if not (scene.IsBatchProcessing() or scene.IsClosing() or scene.IsImporting()):
            self.stop_clicking()
            self.say("")
            self.logic.getParameterNode().SetNodeReferenceID(
                SUBJECT, self.subject() and self.subject().GetID()
            )
        self.catch_up_soon()

    def on_close(self, *event: object) -> None:
        self.cancelled, self.record = True, None
        self.stop_clicking()
        self.say("")
        self.catch_up_soon()

    def on_import(self, *event: object) -> None:
        self._shown = None
        qt.QTimer.singleShot(0, lambda: self.choose_input())
        self.catch_up_soon()

    def catch_up_soon(self, *event: object) -> None:
        """Not within the scene's own event, when a folder may be half deleted or a scene half loaded."""
        self.timer.start(0)

    def catch_up(self) -> None:
        if self.busy:
            return
        if slicer.mrmlScene.IsBatchProcessing():
            self.timer.start(100)
            return
        self.record, self.run_button.enabled = None, self.subject() is not None
        self._filled = False
        self.guarded(self._open_record)
        self.results.enabled = self._filled
        if not self._filled:
            self.table.fill({})
        self._watch()
        if (clicker := self.clicker) and (point := clicker.take()) is not None:
            self.attempt(lambda: clicker.action(point))

    def _open_record(self) -> None:
        self.record = self.record_class.find(self.subject())
        arrived = self.subject() is not self._shown
        if arrived:
            self.restore_inputs()
        if self.record and self.record.stale:
            self.announce(
                "unknown", _("The volume has been moved or changed since these results. Run it again.")
            )
        elif self.record:
            self.guarded(self.record.follow)
            self.fill()
            self._filled = True
            if arrived and self.parent.isEntered:
                self.show_views()
        else:
            self.verdict.visible = False
        if self.parent.isEntered:
            self._shown = self.subject()

    def _watch(self) -> None:
        wanted: set[tuple[Node, int, Callable]] = set()
        if self.record:
            wanted.add((self.record.node, vtk.vtkCommand.ModifiedEvent, self.on_record))
            wanted.add(
                (
                    self.record.subject,
                    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
                    self.catch_up_soon,
                )
            )
            for role, node in self.record.outputs.items():
                if role in self.record.data.get("drawn", ()):
                    wanted.add((node, node.PointEndInteractionEvent, self.catch_up_soon))
                    if self.key_of_role(role) is not None:  # the midplane is too slow to follow a drag
                        wanted.add((node, vtk.vtkCommand.ModifiedEvent, self.catch_up_soon))
                        wanted.add((node, node.PointStartInteractionEvent, self.on_grab))
                        wanted.add((node, node.PointModifiedEvent, self.on_drag))
        for observation in self._watched - wanted:
            self.removeObserver(*observation)
        for observation in wanted - self._watched:
            self.addObserver(*observation)
        self._watched = wanted

    @staticmethod
    def key_of_role(role: str) -> int | None:
        digits = role.lstrip("abcdefghijklmnopqrstuvwxyz")
        return int(digits) if digits else None

    def on_record(self, *event: object) -> None:
        """The record has changed, here or in another panel or the console."""
        if not self.record or not self._filled:
            self.catch_up_soon()
        elif not self.busy:
            self.guarded(self.fill)

    def on_grab(self, node: Node, event: object) -> None:
        roles = [role for role, output in self.record.outputs.items() if output is node]
        self.table.select(self.key_of_role(roles[0]))

    def on_drag(self, *event: object) -> None:
        if self.record and not (self.busy or self.record.drawing or slicer.mrmlScene.IsBatchProcessing()):
            self.guarded(self.record.follow)

    def click_button(self, text: str, action: Callable[[np.ndarray], object], repeat: bool) -> Any:
        self.clicker = Clicker(text, action, repeat, self.catch_up_soon)
        return self.clicker.button

    def stop_clicking(self) -> None:
        if self.clicker:
            self.clicker.stop()
