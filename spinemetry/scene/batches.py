"""Batches inside Slicer: in its own process, over its DICOM database too, with a scene for each case."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from spinemetry.batch.cases import Case, Part, digest, stamp_of
from spinemetry.batch.pool import Failure
from spinemetry.batch.results import PREVIOUS
from spinemetry.batch.tasks import CobbTask, Output, ScreenTask
from spinemetry.endplates.result import Measurement
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.imaging.masks import read_mask
from spinemetry.imaging.points import read_points
from spinemetry.imaging.radiograph import read_radiograph
from spinemetry.imaging.volume import Volume
from spinemetry.progress import Progress, silent
from spinemetry.scene.film_record import FilmRecord
from spinemetry.scene.record import Record
from spinemetry.scene.spine_nodes import dress_ct
from spinemetry.scene.spine_record import SpineRecord
from spinemetry.scene.volumes import add_mask, add_volume

SCENE = "scene.mrb"
MODALITY = "0008,0060"
FILM_MODALITIES = ("CR", "DX", "RG")


class ThisProcess:
    """A `Runner` without workers. Only this process has a scene."""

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


@dataclass(frozen=True)
class _WithScene:
    """Mixed into a task: each case starts with an empty scene, which is saved beside its result."""

    out: Path = Path()

    def settings(self) -> object:
        return super().settings(), SCENE  # type: ignore[misc]

    def run(self, case: Case, progress: Progress) -> Output:
        slicer.mrmlScene.Clear(0)
        document, files = super().run(case, progress)  # type: ignore[misc]
        return document, files | _saved_scene(self.out / case.name)


@dataclass(frozen=True)
class ScreenWithScene(_WithScene, ScreenTask):
    def screen(self, case: Case, volume: Volume | None, progress: Progress) -> Screening:
        ct = volume and add_volume(volume, "CT")
        if ct:
            dress_ct(ct)
        mask = self.segmentation and add_mask(read_mask(self.segmentation), "Segmentation")
        info = volume.info if volume else None
        record = SpineRecord.run(ct, mask, with_grades=True, info=info, progress=progress, **self.options)
        _file_under(record, case, self.settings())
        return record.result


@dataclass(frozen=True)
class CobbWithScene(_WithScene, CobbTask):
    def measure(self, case: Case, path: Path, progress: Progress) -> Measurement:
        film, points = read_radiograph(path), self.points and read_points(self.points, path)
        pixels = film.pixels if film.pixels.itemsize <= 4 else film.pixels.astype(np.float32)
        node = slicer.util.addVolumeFromArray(pixels[None], np.diag([-1, -film.aspect, 1, 1]), "Radiograph")
        header = {name: getattr(film, name) for name in ("patient_side_on_right", "lateral", "info")}
        record = FilmRecord.run(node, points, header=header, progress=progress, **self.options)
        _file_under(record, case, self.settings())
        return record.result


def _file_under(record: Record, case: Case, settings: object) -> None:
    """So that an export from the reviewed scene takes the place of the batch's result."""
    with record.redrawing():
        record.data |= {
            "source": case.source,
            "case": case.name,
            "fingerprint": digest(digest(settings), case.stamp),
        }


def _saved_scene(folder: Path) -> dict[str, str | bytes]:
    """Nothing for an input that gave no volume. An earlier scene that someone has saved over is kept."""
    earlier, result = folder / SCENE, folder / PREVIOUS
    if earlier.exists() and (not result.exists() or earlier.stat().st_mtime_ns > result.stat().st_mtime_ns):
        earlier.rename(earlier.with_stem(f"scene-edited-{earlier.stat().st_mtime_ns}"))
    earlier.unlink(missing_ok=True)
    if not slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLScriptedModuleNode"):
        return {}
    with tempfile.TemporaryDirectory() as temporary:
        path = Path(temporary) / SCENE
        if not slicer.mrmlScene.WriteToMRB(str(path)):
            raise OSError("its scene couldn't be saved")
        return {SCENE: path.read_bytes()}


def database_cases(films: bool) -> list[Case]:
    """A case for each radiograph in Slicer's DICOM database, or for each study that has a CT."""
    database = getattr(slicer, "dicomDatabase", None)
    if not database or not database.isOpen:
        raise InputError(
            "Slicer has no DICOM database yet: open its DICOM module once, and import some studies"
        )
    cases = []
    for study in (study for patient in database.patients() for study in database.studiesForPatient(patient)):
        files = []
        for series in map(database.filesForSeries, database.seriesForStudy(study)):
            if series and _is_wanted(database.fileValue(series[0], MODALITY), films):
                files += sorted(map(Path, series))
        groups = [[file] for file in files] if films else [files]
        cases += [_case_of(group, study) for group in groups if group]
    if not cases:
        raise InputError(f"Slicer's DICOM database holds no {'radiograph' if films else 'CT'}")
    return cases


def _is_wanted(modality: str, films: bool) -> bool:
    """A series whose files are gone has no modality. It is kept, so that it is listed as failed."""
    return not modality or modality in (FILM_MODALITIES if films else ("CT",))


def _case_of(files: Sequence[Path], study: str) -> Case:
    folders = defaultdict(list)
    for file in files:
        folders[file.parent].append(file.name)
    place = os.path.commonpath([file for file in files if file.anchor == files[0].anchor])
    parts = tuple(Part.of(folder, names) for folder, names in folders.items())
    # The database names its folders after UIDs, which must not reach the names of ours.
    return Case(place, "database", parts, digest(study, place), stamp_of(files))
