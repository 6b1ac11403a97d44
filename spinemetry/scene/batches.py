"""Batches inside Slicer: in its own process, over its DICOM database too, with a scene for each case."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from spinemetry.batch.cases import Case, Part, stamp_of
from spinemetry.batch.pool import Failure
from spinemetry.cases.plain_data import to_plain
from spinemetry.cases.result_file import FILE_MODE, digest, set_mode, write_whole
from spinemetry.cases.stored_case import open_case
from spinemetry.errors import InputError
from spinemetry.options import Options
from spinemetry.progress import Progress, silent
from spinemetry.reports.results_folder import ResultsFolder
from spinemetry.scene import database
from spinemetry.scene.ct.record import CtRecord
from spinemetry.scene.radiograph.record import FilmRecord
from spinemetry.scene.record import Record
from spinemetry.scene.state import LEFT_OUT

SCENE = "scene.mrb"
_STAMP = ".scene-stamp"
"""Says which result a scene was made from, and when it was written."""


class ThisProcess:
    """A `Runner` without workers, which can't be started from inside Slicer."""

    def map(
        self, function: Callable[[Any, Progress], Any], items: Iterable, progress: Progress = silent
    ) -> Iterator[tuple[Any, Any]]:
        for item in items:
            try:
                outcome = function(item, progress)
            except Exception as error:
                outcome = Failure.of(error)
            yield item, outcome

    def close(self) -> None:
        pass


def save_scene(folder: Path, options: Options) -> None:
    """Of a stored case, unless it has one of this result. An earlier one that someone saved over is kept."""
    case, path, stamp = open_case(folder, pictures=True, priors=False), folder / SCENE, folder / _STAMP
    result = digest(to_plain(case.measured, LEFT_OUT), vars(options))
    made_from, written = stamp.read_text().split() if stamp.exists() else ("", "")
    if path.exists():
        if made_from == result:
            return
        if (changed := str(path.stat().st_mtime_ns)) != written:
            path.rename(path.with_stem(f"scene-edited-{changed}"))
    slicer.mrmlScene.Clear(0)
    record: Record = (CtRecord if case.kind == "ct" else FilmRecord).from_case(case, None, silent)
    record.commit(replace(record.state, options=options))
    if not slicer.mrmlScene.WriteToMRB(str(path)):
        raise InputError(_("{path} couldn't be saved.").format(path=path))
    set_mode(path, FILE_MODE)
    write_whole(stamp, f"{result} {path.stat().st_mtime_ns}")


def database_cases(films: bool, out: Path) -> list[Case]:
    """A case for each radiograph in Slicer's DICOM database, or for each study that has a CT."""
    if (index := database.open_database()) is None:
        raise InputError(
            _("Slicer has no DICOM database yet. Open its DICOM module, and import some studies.")
        )
    cases = []
    for study in (study for patient in index.patients() for study in index.studiesForPatient(patient)):
        files = [file for series in database.study_files(study, films) for file in series]
        groups = [[file] for file in files] if films else [files]
        cases += [_case_of(group, study, films) for group in groups if group]
    if not cases:
        raise InputError(
            _("Slicer's DICOM database holds no radiograph.")
            if films
            else _("Slicer's DICOM database holds no CT.")
        )
    if films or not out.is_dir():
        return cases
    # A study keeps its case when it gains a series in another folder.
    rows = (row for row in ResultsFolder(out).rows() if row.kind == "ct" and row.case.startswith("database-"))
    names = {frozenset([row.study_uid]): row.case for row in rows}
    return [replace(case, folder=names.get(case.uids, "")) for case in cases]


def _case_of(files: Sequence[Path], study: str, is_film: bool) -> Case:
    folders = defaultdict(list)
    for file in files:
        folders[file.parent].append(file.name)
    place = os.path.commonpath([file for file in files if file.anchor == files[0].anchor])
    parts = tuple(Part.of(folder, names) for folder, names in folders.items())
    uids = frozenset(() if is_film else [study])
    # The database names its folders after UIDs, which must not reach the names of ours.
    return Case(place, "database", parts, digest(study, place), stamp_of(files), uids=uids)
