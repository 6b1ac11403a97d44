"""Small widgets, set up as all the panels want them."""

from typing import Any

import qt
import slicer


def selector(*node_types: str, optional: bool = False) -> Any:
    box = slicer.qMRMLNodeComboBox()
    box.nodeTypes = list(node_types)
    box.showChildNodeTypes = box.addEnabled = box.removeEnabled = False
    box.noneEnabled = optional
    box.setMRMLScene(slicer.mrmlScene)
    return box


def text_label(text: str = "") -> Any:
    """Wrapped, and never taken for HTML: it may hold a file's name."""
    label = qt.QLabel(text)
    label.wordWrap = True
    label.setTextFormat(qt.Qt.PlainText)
    label.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
    return label


def row_of(*widgets: Any) -> Any:
    row = qt.QWidget()
    layout = qt.QHBoxLayout(row)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return row
