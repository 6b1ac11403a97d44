"""A task that reads its case for real, but is quick and can be made to misbehave."""

import csv
import errno
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from spinemetry.batch.tasks import ScreenTask


@dataclass(frozen=True)
class QuickTask(ScreenTask):
    """Files are read and reports written by the real code. Only the screening is replaced."""

    log: Path | None = None
    pause_s: float = 0

    def settings(self):
        return self.slab_mm

    def screen(self, case, volume, progress):
        from spinemetry.fractures.result import Screening

        name = Path(case.source).name
        if self.log:
            with self.log.open("a") as log:
                log.write(f"{name}\n")
        if name.startswith("crash"):
            os.kill(os.getpid(), signal.SIGKILL)
        if name.startswith("bug"):
            raise KeyError("oops")
        if name.startswith("full") and Path(f"{self.log}.full").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "report.html")
        time.sleep(1000 if name.startswith("hang") else self.pause_s)
        return Screening("not_assessed", f"{len(volume.voxels)} slices", scan=volume.info)


def worklist(out):
    with (out / "worklist.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def reasons(out):
    """By the name of each row's source."""
    rows = worklist(out)
    named = {Path(row["source"]).name: row["reason"] for row in rows}
    assert len(named) == len(rows)
    return named


def a_nifti(path, frames=3):
    import SimpleITK as sitk

    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.Image(8, 8, frames, sitk.sitkInt16), str(path))
    return path


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
