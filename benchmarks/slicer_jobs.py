"""The jobs of `jobs.py` through the modules, on Slicer's libraries, timed once the images are loaded."""

import sys
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import slicer
from jobs import DRAG_STEPS, run, seconds

sys.path.append(str(Path(__file__).parent.parent / "Testing" / "slicer"))
from harness.application import CHECKOUT, MODULES, start

start(CHECKOUT / module for module in MODULES)
from harness.user import OpenPanel, settle  # noqa: E402

from EndplateRegistration import EndplateRegistrationLogic  # noqa: E402
from FractureScreening import FractureScreeningLogic  # noqa: E402
from spinemetry.imaging.masks import read_mask  # noqa: E402
from spinemetry.imaging.radiograph import read_radiograph  # noqa: E402
from spinemetry.imaging.reading import read_volume  # noqa: E402
from spinemetry.scene.volumes import add_mask, add_volume  # noqa: E402


def loaded(path: str) -> Any:
    if Path(path).is_dir():
        return add_volume(read_volume(path), "CT")
    if Path(path).stem == "film" or path.endswith(".png"):  # without the application, Slicer can't read PNG
        return slicer.util.addVolumeFromArray(read_radiograph(path).pixels[None], np.diag([-1.0, -1, 1, 1]))
    return slicer.modules.volumes.logic().AddArchetypeVolume(path, "Image", 0)


def screen(path: str) -> float:
    return seconds(FractureScreeningLogic().process, loaded(path))


def forests(path: str) -> float:
    return seconds(lambda node: FractureScreeningLogic().process(node, method="forest"), loaded(path))


def mask(path: str) -> float:
    return seconds(FractureScreeningLogic().process, None, add_mask(read_mask(path), "Mask"))


def cobb(path: str) -> float:
    return seconds(EndplateRegistrationLogic().process, loaded(path))


def register(fixed: str, moving: str) -> float:
    return seconds(EndplateRegistrationLogic().register, loaded(fixed), loaded(moving))


def _drag(path: str, module: str, button: str, kind: str, direction: tuple[int, int, int]) -> float:
    """From moving a point of a markup until the open panel shows the new result."""
    loaded(path)
    OpenPanel(module).press(button)
    markup = slicer.mrmlScene.GetNthNodeByClass(8, kind)

    def drag() -> None:
        place = markup.GetNthControlPointPosition(1)
        markup.SetNthControlPointPosition(1, *(x + 0.2 * dx for x, dx in zip(place, direction, strict=True)))
        settle()

    return median(seconds(drag) for _ in range(DRAG_STEPS))


def regrade(path: str) -> float:
    return _drag(
        path, "FractureScreening", "Screen for fractures", "vtkMRMLMarkupsClosedCurveNode", (0, 0, -1)
    )


def remeasure(path: str) -> float:
    return _drag(path, "EndplateRegistration", "Measure automatically", "vtkMRMLMarkupsLineNode", (0, 1, 0))


if __name__ == "__main__":
    run(globals())
