"""A module's panel, handled as a user would: by the words on its buttons and in its table."""

from importlib import import_module

import qt
import slicer

from harness.standins import ModuleFrame, qMRMLNodeComboBox


def settle():
    """Let timers that are due run, and those that they start."""
    for _ in range(4):
        slicer.app.processEvents()


class OpenPanel:
    def __init__(self, module):
        self.frame = ModuleFrame()
        self.widget = getattr(import_module(module), f"{module}Widget")(self.frame)
        self.widget.setup()
        self.logic = self.widget.logic
        self.frame.resize(430, 720)
        self.frame.show()
        self.enter()

    def enter(self):
        self.frame.isEntered = True
        self.widget.enter()
        settle()

    def leave(self):
        self.frame.isEntered = False
        self.widget.exit()

    def close(self):
        self.widget.cleanup()
        for selector in self.frame.findChildren(qMRMLNodeComboBox):
            selector.leave_scene()
        self.frame.close()

    def button(self, text):
        [button] = [b for b in self.frame.findChildren(qt.QPushButton) if b.text == text]
        return button

    def press(self, text, *answers):
        """The answers are for the dialogs that it opens."""
        settle()
        assert self.button(text).enabled, f"{text} is disabled"
        slicer.app.answers.extend(answers)
        self.button(text).click()
        settle()
        assert not slicer.app.answers, "a dialog wasn't shown"

    def choose(self, node):
        self.widget.volume.setCurrentNode(node)
        settle()

    def pick(self, box, text):
        assert box.findText(text) >= 0
        box.currentText = text
        box.activated.emit(box.currentIndex)
        settle()

    def choose_row(self, first_cell):
        self.widget.table.widget.selectRow(list(self.rows).index(first_cell))
        settle()

    @property
    def rows(self):
        """The other cells by the first, without its question mark."""
        table = self.widget.table.widget
        rows = ([table.item(r, c).text() for c in range(table.columnCount)] for r in range(table.rowCount))
        return {first.rstrip(" ?"): rest for first, *rest in rows}

    @property
    def verdict(self):
        return self.widget.verdict.text if self.widget.verdict.visible else ""

    @property
    def message(self):
        return self.widget.message.text
