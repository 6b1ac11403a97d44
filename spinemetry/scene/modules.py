"""What the three modules' descriptions and logics share."""

from pathlib import Path
from typing import Any, ClassVar

from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from spinemetry.scene.record import Record
from spinemetry.scene.volumes import Node


def describe(module: Any, title: str, help_text: str) -> None:
    module.title = title
    module.categories = [translate("qSlicerAbstractCoreModule", "Spine")]
    module.dependencies = ["Markups", "Plots", "Segmentations", "Tables"]
    module.contributors = ["The Spinemetry authors"]
    module.helpText = help_text
    module.acknowledgementText = _(
        "Spinemetry is research software and not a medical device. "
        "A qualified reader must check every result against the images."
    )


class Logic(ScriptedLoadableModuleLogic):
    record_class: ClassVar[type[Record]]
    _latest: Any = None
    """Held, so that the next call needn't read the volume again."""

    def record(self, volumeNode: Node) -> Any:
        self._latest = self.record_class.of(volumeNode)
        return self._latest

    def result(self, volumeNode: Node) -> Any:
        """The result as it now stands, with the user's corrections."""
        return self.record(volumeNode).result

    def export(self, volumeNode: Node, folder: Path | str) -> Path:
        """Write the results as the command line's `--out` does. Returns the report's path."""
        return self.record(volumeNode).export(Path(folder))
