"""What `speed.py` runs in a fresh Python: python benchmarks/jobs.py JOB PATH...

Each job imports what it needs, since imports count. One that times itself prints its seconds.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

DRAG_STEPS = 20


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def read(*paths: str) -> None:
    """Only read the pixels, with the usual library for their format."""
    for path in map(Path, paths):
        if path.is_dir() or path.suffix == ".dcm":
            import pydicom

            files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
            _ = [pydicom.dcmread(file).pixel_array for file in files]
        elif path.suffix in (".png", ".jpg"):
            from PIL import Image

            Image.open(path).load()
        else:
            import SimpleITK as sitk

            sitk.ReadImage(path)


def screen(path: str, **options: Any) -> None:
    import spinemetry

    assert spinemetry.screen(path, **options).verdict != "not_assessed"


def forests(path: str) -> None:
    screen(path, method="forest")


def mask(path: str) -> None:
    import spinemetry

    assert spinemetry.screen(segmentation=path).verdict != "not_assessed"


def cobb(path: str) -> None:
    import spinemetry

    assert spinemetry.cobb(path).endplates


def compare(*folders: str) -> None:
    import spinemetry

    assert spinemetry.compare(*(spinemetry.load(Path(folder, "case")) for folder in folders)).changes


def register(fixed: str, moving: str) -> None:
    import spinemetry

    spinemetry.register(fixed, moving)


def registering(fixed: str, moving: str) -> float:
    from spinemetry import register

    return seconds(register, fixed, moving)


def mean_squares(fixed: str, moving: str) -> float:
    """SimpleITK's registration with the thesis's optimiser settings, and scales that suit these images."""
    import SimpleITK as sitk

    def work() -> None:
        images = [sitk.ReadImage(path, sitk.sitkFloat32) for path in (fixed, moving)]
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMeanSquares()
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(1.0, 1e-4, 500)
        method.SetOptimizerScales([10, 1, 0.01, 0.01])
        method.SetInitialTransform(sitk.CenteredTransformInitializer(*images, sitk.Similarity2DTransform()))
        method.Execute(*images)

    return seconds(work)


def regrade(path: str) -> float:
    from spinemetry import screen
    from spinemetry.cases.applying import as_read
    from spinemetry.cases.deciding import new_decision

    outline = (result := screen(path)).vertebrae[8].outline_lps

    def drag(step: int) -> None:
        as_read(result, [new_decision(result, "AB", outlines={8: outline + (1 + step) / DRAG_STEPS})])

    return median(seconds(drag, step) for step in range(DRAG_STEPS))


def remeasure(path: str) -> float:
    from spinemetry import cobb
    from spinemetry.endplates.angles import moved, with_angles

    first, *rest = (measurement := cobb(path)).endplates

    def drag(step: int) -> None:
        with_angles(measurement, [moved(first, first.ends_px + [[0, 0], [0, step]]), *rest])  # noqa: RUF005

    return median(seconds(drag, step) for step in range(DRAG_STEPS))


def run(jobs: dict[str, Any]) -> None:
    if (taken := jobs[sys.argv[1]](*sys.argv[2:])) is not None:
        sys.stdout.write(f"\n{taken}\n")


if __name__ == "__main__":
    run(globals())
