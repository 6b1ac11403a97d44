"""What the three modules' panels share: inputs and settings that are kept, and showing a record."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import qt
import slicer
import vtk
from slicer.i18n import tr as _

from spinemetry.errors import InputError
from spinemetry.scene import layout, registry, views
from spinemetry.scene.actions import Actions
from spinemetry.scene.choices import IMAGES, PanelChoices
from spinemetry.scene.clicker import Clicker
from spinemetry.scene.modules import Node
from spinemetry.scene.outputs import subject_of
from spinemetry.scene.record import EARLIER, STALE
from spinemetry.scene.result_table import ResultTable
from spinemetry.scene.widgets import row_of, section, set_text, text_label
from spinemetry.scene.worklist_section import WorklistSection

URGENCY_STYLES = {
    "alert": "color: #111; background: #fbe3e1; border: 3px solid #a30f0f",
    "review": "color: #111; background: #fff4d6; border: 2px dashed #7a4d00",
    "clear": "color: #111; background: #e9f6ec; border: 1px solid #17602c",
    "measured": "color: #111; background: #e8f0fa; border: 1px solid #1d4f91",
    "unknown": "color: #111; background: #f2f2f2; border: 2px dotted #444",
}


class Panel(slicer.util.VTKObservationMixin):
    """A subclass builds its inputs, settings and results, and fills them from a record."""

    input_label: ClassVar[str]
    run_label: ClassVar[str]
    run_tip: ClassVar[str]
    input_is_optional = reads_cases = False
    table: ResultTable

    def __init__(self, logic: Any, keeps_choices: bool = True) -> None:
        """A self-test's panel doesn't keep its choices, and so starts from the defaults."""
        slicer.util.VTKObservationMixin.__init__(self)
        self.logic, self.widget = logic, qt.QWidget()
        self.actions = Actions(self.widget, self.catch_up)
        self.catch_up_soon = registry.Soon(self.catch_up)
        self._show_soon = registry.Soon(lambda: self.show_views() if self._filled else None)
        self.record: Any = None
        self.clicker: Clicker | None = None
        self.choices = PanelChoices(logic, keeps_choices)
        self.entered = self._filled = False
        self._record_observer = slicer.util.VTKObservationMixin()
        self.shown: Node = None
        """The input for which the views were last set."""
        self._seen: tuple[Node, object] = None, None
        self._build()
        scene = slicer.mrmlScene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            self.addObserver(scene, event, self.catch_up_soon)
        self.addObserver(scene, scene.StartCloseEvent, self._on_close)
        self.addObserver(scene, scene.StartImportEvent, self._on_import)
        self.catch_up()

    # What each module provides

    def build_inputs(self, form: Any) -> None:
        """Add any inputs besides the volume."""

    def build_settings(self, form: Any) -> None:
        raise NotImplementedError

    def build_results(self, form: Any) -> None:
        """Add the widgets that need a result. One must be `self.table`."""
        raise NotImplementedError

    def more_sections(self) -> list[Any]:
        return []

    def process(self, discard_edits: bool) -> None:
        raise NotImplementedError

    def fill(self) -> None:
        """Show `self.record` in the widgets."""
        raise NotImplementedError

    def first_key(self) -> int | None:
        """The row to which a case opens."""
        return None

    def on_arrival(self, former: Node) -> None:
        """The input, or its record, has changed."""

    # Slicer's calls

    def enter(self) -> None:
        self.entered = True
        self.catch_up()

    def exit(self) -> None:
        self.entered = False
        self.stop_clicking()

    def cleanup(self) -> None:
        self.exit()
        self.removeObservers()
        self._record_observer.removeObservers()
        self.catch_up_soon.stop()
        self._show_soon.stop()

    # Building

    def _build(self) -> None:
        button = self.actions.button
        self.volume = self.choices.add_selector(
            "input", _("The image to work on."), *IMAGES, optional=self.input_is_optional
        )
        self.run_button = button(self.run_label, self.run, self.run_tip)
        sample = button(
            _("Load the synthetic sample"), self.load_sample, _("Add a simulated image to try this on.")
        )
        self.inputs, form = section(_("Input"))
        form.addRow(self.input_label, self.volume)
        self.build_inputs(form)
        form.addRow(row_of(sample, self.run_button))
        settings, form = section(_("Settings"), collapsed=True)
        self.build_settings(form)
        self.results, form = section(_("Results"))
        self.build_results(form)
        self._build_common_results(form)
        self.worklist = WorklistSection(self) if self.reads_cases else None
        self.notice, self.verdict, more = text_label(), text_label(), self.more_sections()

        column, first = qt.QVBoxLayout(self.widget), [self.worklist.widget] if self.worklist else []
        column.setContentsMargins(0, 0, 0, 0)
        passing = [self.actions.running, self.actions.message, self.notice, self.verdict]
        for widget in (*first, self.inputs, settings, *passing, self.results, *more):
            column.addWidget(widget, 100 * (widget is self.results))
        column.addStretch(1)
        for widget in passing:
            widget.visible = False
        self.actions.locked = [*first, self.inputs, settings, self.results, *more]
        for box in self.choices.selectors.values():
            box.currentNodeChanged.connect(lambda: self._on_input())

    def _build_common_results(self, form: Any) -> None:
        button = self.actions.button
        self.overlay = button(
            _("Lines"),
            lambda: self.record.set_hidden(not self.overlay.checked),
            _("Show or hide all that is drawn."),
            "L",
        )
        self.overlay.checkable = True
        undo = button(
            _("Undo"), lambda: self.record.undo(), _("Take back your last correction or decision."), "U"
        )
        toggles = [undo, self.overlay]
        if self.reads_cases:
            self.beside = button(
                _("Earlier study"),
                lambda: self.record.show_earlier(self.beside.checked),
                _("Show the patient's earlier study in the green view."),
                "E",
            )
            self.beside.checkable = True
            toggles.append(self.beside)
        form.addRow(row_of(*toggles))
        show = button(
            _("Show in the views"),
            lambda: self.show_views(again=True),
            _("Put the image and its results in this module's layout."),
        )
        export = button(
            _("Export results..."),
            self.export,
            _("Write the report and the tables into a folder of results."),
        )
        form.addRow(row_of(show, export))

    def add_earlier_selector(self, form: Any, label: str) -> None:
        box = self.choices.add_selector(
            "earlier",
            _("Optional: an earlier image of this patient that has results, to compare with."),
            *IMAGES,
        )
        box.currentNodeChanged.connect(lambda: self._on_earlier())
        form.addRow(label, box)

    def click_button(self, text: str, tip: str, action: Callable[[np.ndarray], object], repeat: bool) -> Any:
        self.clicker = Clicker(text, tip, action, repeat, self.catch_up_soon)
        return self.clicker.button

    def decision_button(self, text: str, action: Callable[[], object], tip: str, key: str = "") -> Any:
        return self.actions.button(text, lambda: self.decide(action), tip, key)

    # What the user does

    def options(self) -> dict[str, Any]:
        names = vars(self.logic.record_class.options_class())
        return {name: setting.get() for name, setting in self.choices.settings.items() if name in names}

    def subject(self) -> Node:
        return subject_of(self.volume.currentNode())

    def choose(self, subject: Node) -> None:
        self.volume.setCurrentNode(subject)

    def run(self) -> None:
        self.stop_clicking()
        self.actions.asking(self.process)
        self.shown = None

    def load_sample(self) -> None:
        self.actions.progress(_("Computing the sample"), 0.0)
        self.choose(node := self.logic.loadSample())
        slicer.util.setSliceViewerLayers(background=node, fit=True)

    def export(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.widget, _("Folder for the results")):
            self.actions.say(_("Wrote {path}").format(path=self.logic.export(self.subject(), Path(folder))))

    def decide(self, action: Callable[[], object]) -> None:
        """Never on an image that the reader can't see: the views may show another patient."""
        if not self._is_in_view():
            self.show_views()
            raise InputError(_("The views showed another image. Look at this one, and then decide."))
        action()

    def go_to(self, key: int) -> None:
        if not self._is_in_view():
            self.show_views()
        self.record.go_to(key)

    def show_views(self, again: bool = False) -> None:
        if layout.switch(again):  # the views get their sizes only in the event loop
            self._show_soon()
        self.record.show()
        if self.record.case and self.table.chosen is None:
            self.table.select(self.first_key())
            self.fill()
        if self.table.chosen is not None:
            self.record.go_to(self.table.chosen)

    def stop_clicking(self) -> None:
        if self.clicker:
            self.clicker.stop()

    def announce(self, urgency: str, *lines: str | None) -> None:
        set_text(self.verdict, *lines)
        if self.verdict.styleSheet != (style := f"{URGENCY_STYLES[urgency]}; padding: 6px"):
            self.verdict.setStyleSheet(style)

    # Keeping up with the scene

    def catch_up(self) -> None:
        if self.actions.busy:
            return
        choices, settings = self.choices, {}
        choices.leave_out_outputs()
        if choices.restoring:
            if not choices.restore_inputs():
                self.choose(choices.likeliest_input())
            self._seen, settings = (self.subject(), None), choices.kept_settings()
        self._record_observer.removeObservers()
        self.record, self._filled = None, False
        self.actions.guarded(self._open_record)
        choices.set(settings)
        choices.restoring = False
        choices.keep()
        self.run_button.enabled, self.results.enabled = self.subject() is not None, self._filled
        if not self._filled:
            self.table.fill({})
        if self.record:
            self._record_observer.addObserver(self.record.node, vtk.vtkCommand.ModifiedEvent, self._on_record)
        if self.worklist:
            self.worklist.fill(self.record if self._filled else None)
        if (clicker := self.clicker) and (point := clicker.take()) is not None:
            self.actions.attempt(lambda: clicker.action(point))

    def _open_record(self) -> None:
        subject = self.subject()
        self.verdict.visible = self.notice.visible = False
        record = self.record = self.logic.record_class.find(subject)
        usable = record is not None and not record.stale
        if usable:
            if record.is_open:  # a change that is refused must not hide the results
                self.actions.guarded(record.follow)
            else:
                record.follow()
        former, seen = self._seen[0], (subject, record.state.options if usable else None)
        if seen != self._seen:
            self._seen = seen
            self._arrive(former, usable)
        if usable:
            self._fill()
            self._filled = True
            if self.entered and subject is not self.shown:
                self.show_views()
        elif record:
            self.announce("unknown", STALE)
        if self.entered:
            self.shown = subject if usable else None

    def _arrive(self, former: Node, usable: bool) -> None:
        """Settings, and the image to compare with, become those of the results."""
        self.table.select(None)
        if usable and not self.record.case:
            self.choices.set(vars(self.record.state.options))
        self.on_arrival(former)
        if box := self.choices.selectors.get("earlier"):
            box.setCurrentNode(self.record and self.record.node.GetNodeReference(EARLIER))

    def _fill(self) -> None:
        record = self.record
        if record.problem:
            self.actions.say(record.problem)
            record.problem = ""
        self.overlay.checked = not record.hidden
        if self.reads_cases:
            self.beside.enabled, self.beside.checked = bool(record.result.priors), bool(record.beside)
        if record.handles.grabbed:
            self.table.select(
                next((key for key in record.keys if record.role_of(key) == record.handles.grabbed), None)
            )
        set_text(self.notice, *record.notices())
        self.fill()

    def _on_record(self, *event: object) -> None:
        """The record has changed, here or in another panel or the console. A drag shows at once."""
        if self._filled and not self.actions.busy and not self.record.stale:
            self.actions.guarded(self._fill)
        if not self.record.handles.grabbed:
            self.catch_up_soon()

    def _on_earlier(self) -> None:
        earlier = self.choices.selectors["earlier"].currentNode()
        if (
            self._filled
            and not self.choices.restoring
            and earlier is not self.record.node.GetNodeReference(EARLIER)
        ):
            self.actions.attempt(lambda: self.record.compare_with(earlier))

    def _is_in_view(self) -> bool:
        shown = views.backgrounds().values()
        own = [self.record.subject, *self.record.curved_pictures()[:1]]
        return not shown or any(picture and picture in shown for picture in own)

    def _on_input(self) -> None:
        if not self.choices.restoring and not self.actions.busy:
            self.stop_clicking()
        self.catch_up_soon()

    def _on_close(self, *event: object) -> None:
        self.actions.cancelled = True
        self.actions.say("")
        self._on_import()

    def _on_import(self, *event: object) -> None:
        self.stop_clicking()
        self.choices.restoring, self._filled, self.shown = True, False, None
        self.catch_up_soon()
