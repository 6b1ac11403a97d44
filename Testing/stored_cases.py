"""Cases in a folder of results, stored from the phantoms' truth."""

import csv
import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from true_screenings import true_screening

from spinemetry.cases.replacing import store
from spinemetry.cases.result_file import result_document
from spinemetry.endplates.angles import tilt_of, with_angles
from spinemetry.endplates.result import SIDES, Endplate, Measurement
from spinemetry.reports.results_folder import make_results_folder


def a_ct(patient_id="P1", study_date="2025-03-10", **fractures):
    screening = true_screening("T10", "L3", **fractures)
    return replace(screening, scan=replace(screening.scan, patient_id=patient_id, study_date=study_date))


@cache
def a_film(degrees=30.0, first=0):
    """One curve over ten vertebrae, less those above the `first`."""
    lines = []
    for number, tilt in list(enumerate(np.radians(np.linspace(-degrees / 2, degrees / 2, 20))))[2 * first :]:
        middle = np.array([200 + 90 * np.cos(tilt), 100 + 50 * (number // 2) + 38 * (number % 2)])
        ends = middle + np.outer([-30, 30], [np.cos(tilt), np.sin(tilt)])
        lines.append(Endplate(number // 2 - first, SIDES[number % 2], ends, tilt_of(ends), True, quality=1.0))
    return with_angles(Measurement("measured", None), lines)


def stored(out, name, result):
    """Without images, which only pictures need."""
    make_results_folder(out)
    store(out / name, result_document(result, f"{name}.nii"), {"report.html": "As measured"}, "")
    return out / name


def table_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def first_release_results(out):
    """A CT and a film as they were measured, a CT edited by hand, and a CT and a film corrected in Slicer."""
    with zipfile.ZipFile(Path(__file__).parent / "stored" / "results-format-1.zip") as archive:
        archive.extractall(out)
    return {folder.name.rpartition("-")[0]: folder for folder in out.iterdir() if folder.is_dir()}
