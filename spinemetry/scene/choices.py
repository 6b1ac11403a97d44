"""A panel's inputs and settings. They are kept in its module's parameter node, and so with the scene."""

import json
from typing import Any

import slicer

from spinemetry.scene.modules import Node, record_nodes
from spinemetry.scene.outputs import SUBJECT, subject_of
from spinemetry.scene.widgets import Setting, selector

IMAGES = ("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")


class PanelChoices:
    def __init__(self, logic: Any, kept: bool) -> None:
        self._logic, self._kept = logic, kept
        self.selectors: dict[str, Any] = {}
        self.settings: dict[str, Setting] = {}
        self.restoring = kept
        """From when a scene starts to load or close. The selectors then change by themselves."""

    def add_selector(self, name: str, tip: str, *node_types: str, optional: bool = True) -> Any:
        self.selectors[name] = selector(tip, *node_types, optional=optional)
        return self.selectors[name]

    def add_setting(self, form: Any, name: str, label: str, setting: Setting) -> None:
        """One that is named like an option of the module's method is passed to it."""
        self.settings[name] = setting
        setting.on_change(self.keep)
        form.addRow(label, setting.widget)

    def set(self, values: dict[str, Any]) -> None:
        for name in values.keys() & self.settings.keys():
            self.settings[name].set(values[name])

    def keep(self) -> None:
        if self.restoring or not self._kept or slicer.mrmlScene.IsBatchProcessing():
            return
        node = self._logic.getParameterNode()
        with slicer.util.NodeModify(node):
            for name, box in self.selectors.items():
                node.SetNodeReferenceID(name, box.currentNode() and box.currentNode().GetID())
            node.SetParameter("settings", json.dumps({name: s.get() for name, s in self.settings.items()}))

    def kept_settings(self) -> dict[str, Any]:
        return json.loads(self._logic.getParameterNode().GetParameter("settings") or "{}")

    def restore_inputs(self) -> bool:
        """Returns whether the scene had any."""
        chosen = {name: self._logic.getParameterNode().GetNodeReference(name) for name in self.selectors}
        for name, box in self.selectors.items():
            if chosen[name] or box.noneEnabled:
                box.setCurrentNode(chosen[name])
        return any(chosen.values())

    def likeliest_input(self) -> Node:
        """The one that a scene of format 1 had chosen, or else an image with results, or else any."""
        holders = [self._logic.getParameterNode(), *record_nodes(self._logic.record_class.kind)[::-1]]
        images = [node for node in slicer.util.getNodesByClass(IMAGES[0]) if node.GetClassName() in IMAGES]
        subjects = [*(node.GetNodeReference(SUBJECT) for node in holders), *map(subject_of, images)]
        return next(filter(None, subjects), None)

    def leave_out_outputs(self) -> None:
        """A slab is no CT, and our segments are no input."""
        nodes = map(slicer.util.getNodesByClass, ("vtkMRMLVolumeNode", "vtkMRMLSegmentationNode"))
        ours = [node.GetID() for group in nodes for node in group if node.GetNodeReference(SUBJECT)]
        for box in self.selectors.values():
            if list(box.sortFilterProxyModel().hiddenNodeIDs) != ours:
                box.sortFilterProxyModel().hiddenNodeIDs = ours
