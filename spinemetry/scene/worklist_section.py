"""The part of a reading module's panel that steps through a folder of results."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import qt
from slicer.i18n import tr as _

from spinemetry.scene.modules import Node
from spinemetry.scene.record import READER, reader
from spinemetry.scene.widgets import row_of, section, set_text, text_label

if TYPE_CHECKING:
    from spinemetry.scene.panel import Panel

STATUSES = {
    "unread": _("unread"),
    "confirmed": _("confirmed"),
    "dismissed": _("dismissed"),
    "referred": _("referred"),
}


class WorklistSection:
    def __init__(self, panel: "Panel") -> None:
        self._panel, button = panel, panel.actions.button
        self._counted: object = None
        self.reader = qt.QLineEdit(reader())
        self.reader.toolTip = _("Your name or initials, which each decision records.")
        self.reader.textEdited.connect(lambda: qt.QSettings().setValue(READER, self.reader.text))
        choose = button(
            _("Open a results folder..."), self._open, _("Read the unread cases of a batch, worst first.")
        )
        self._steps = row_of(
            button(
                _("Previous"),
                lambda: self._step(self._worklist.previous),
                _("Go back to the last case."),
                "P",
            ),
            button(_("Next unread"), self._next, _("Put the next unread case in place of this one."), "N"),
        )
        self.label = text_label()
        self.widget, form = section(_("Worklist"))
        form.addRow(_("Reader:"), row_of(self.reader, choose))
        for widget in (self._steps, self.label):
            form.addRow(widget)

    @property
    def _worklist(self) -> Any:
        return self._panel.logic.worklist

    def fill(self, record: Any) -> None:
        case, worklist = record and record.case, self._worklist
        self._steps.visible = self._steps.enabled = worklist is not None
        if not self.reader.focus:  # the other module's panel may have changed it
            self.reader.text = reader()
        if worklist and self._counted is not (state := case and record.state):
            self._counted = state
            self._panel.actions.guarded(worklist.rows)
        count = worklist and _("{unread} of {total} cases are unread.").format(
            unread=worklist.unread, total=worklist.total
        )
        set_text(self.label, count, case and _about(record))

    def _open(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.widget, _("Folder of results")):
            self._panel.logic.openWorklist(folder)
            self._next()

    def _next(self) -> None:
        if self._step(self._worklist.next) is None:
            self._panel.actions.say(_("No other case is unread."))

    def open_series(self, number: int) -> None:
        self._step(lambda progress: self._worklist.open(number, progress))

    def _step(self, step: Callable[[Any], Node]) -> Node:
        self._panel.stop_clicking()
        if volume := step(self._panel.actions.progress):
            self._panel.choose(volume)
            self._panel.inputs.collapsed = True
        return volume


def _about(record: Any) -> str:
    scan = record.result.scan
    age = None if scan.age_years is None else _("{years} years").format(years=scan.age_years)
    who = ", ".join(
        filter(None, [scan.patient_id or record.case.folder.name, age, scan.sex, scan.study_date])
    )
    return _("This case: {who}; {status}.").format(who=who, status=STATUSES[record.result.status])
