"""What one new case, or one decision, costs in a folder of many: `python benchmarks/folder.py [CASES]`."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from unittest import mock

import spinemetry
from spinemetry.cases.deciding import record
from spinemetry.cases.priors import Visit
from spinemetry.reports import redrawing
from spinemetry.reports.entry import Entry
from spinemetry.reports.results_folder import ResultsFolder, make_results_folder
from spinemetry.simulation.ct import SPINE, synthetic_ct


def fill(out: Path, example: Path, count: int) -> None:
    """Copies of one case, listed as if they had been screened into the folder, two for each patient."""
    make_results_folder(out)
    for number in range(count):
        (folder := out / f"case-{number}").mkdir()
        for name in ("result.json", "report.html", "images.npz"):
            os.link(example / name, folder / name)
    entry = redrawing.entry_of(example)

    def listed(folder: Path) -> Entry:
        patient, year = divmod(int(folder.name.removeprefix("case-")), 2)
        visit = Visit((f"P{patient}", "", "ct", ""), f"202{year}-01-01", "", "")
        return replace(entry, row=replace(entry.row, case=folder.name), visit=visit)

    with (
        mock.patch.object(redrawing, "entry_of", listed),
        mock.patch.object(os, "fsync"),
    ):
        ResultsFolder(out).refresh()


def timed(name: str, work: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    sys.stdout.write(f"{name}: {wall:.2f} s, of which the processor {cpu:.2f} s\n")


def main(count: int) -> None:
    result = spinemetry.screen(synthetic_ct(SPINE, spacing=(2, 2, 2)).ct)
    result = replace(result, scan=replace(result.scan, patient_id="new", study_date="2025-03-10"))
    with tempfile.TemporaryDirectory() as temporary:
        example = replace(result, scan=replace(result.scan, patient_id=None)).save(Path(temporary, "example"))
        for cases in (0, count):
            fill(out := Path(temporary, f"{cases}"), example, cases)
            timed(f"One new case among {cases:,}", lambda out=out: result.save(out / "new"))
        (folder := ResultsFolder(out)).rows()
        timed("Listing them again", folder.rows)
        timed("Recording a decision", lambda: record(out / "new", "AB", grades={0: 2}))
        timed("Bringing the files up to date", folder.refresh)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
