"""A folder of simulated cases with their images, a server over it, and a browser."""

import atexit
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from stored_cases import a_ct, a_film

from spinemetry.cases.images import IMAGES, ct_images_file, series_images
from spinemetry.cases.replacing import store
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.imaging.volume import ScanInfo
from spinemetry.reports.case_files import case_files
from spinemetry.reports.results_folder import ResultsFolder, make_results_folder
from spinemetry.simulation.ct import synthetic_ct

WIDTHS = (390, 820, 1400)
NAME = np.s_[20:60, 10:150]
"""Where `a_picture_of` has a name burned in."""


@cache
def a_volume():
    """That of `a_ct(L1=("wedge", 0.35))`."""
    return synthetic_ct(("T10", "T11", "T12", "L1", "L2", "L3"), {"L1": ("wedge", 0.35)}, (3.0,) * 3).ct


def a_picture_of(film, burned_in=None, **scan):
    """The measurement with a grey film, on which a white name is the only thing brighter than the spine."""
    pixels = np.tile(np.linspace(40, 100, 800, dtype=np.float32)[:, None], (1, 560))
    pixels[NAME] = 255
    info = ScanInfo(**scan)
    return replace(film, scan=info, film=Radiograph(pixels, info=info, burned_in=burned_in))


def add_case(out, name, result, volume=None):
    document, files = case_files(result, f"{name}.nii", case=name)
    if volume:
        files[IMAGES] = ct_images_file([series_images(result.spine, volume)])
    make_results_folder(out)
    store(out / name, document, files, "")
    return out / name


def _fill(out):
    add_case(out, "two", a_ct("P-200", "2025-02-01", T11=("wedge", 0.3), L2=("crush", 0.5)))
    one = a_ct("P-100", "2025-03-10", L1=("wedge", 0.35))
    add_case(out, "one", replace(one, scan=replace(one.scan, age_years=71, sex="F")), a_volume())
    add_case(out, "film", a_picture_of(a_film(), patient_id="P-300", study_date="2025-04-02"))
    add_case(out, "clear", a_ct("P-400", "2024-12-24"))
    ResultsFolder(out).refresh()
    return out


@cache
def _filled():
    place = tempfile.TemporaryDirectory()
    atexit.register(place.cleanup)
    return _fill(Path(place.name))


def a_worklist(out):
    """A new folder with, in the worklist's order: two fractures, one fracture, a film, and a cleared scan."""
    return shutil.copytree(_filled(), out)


@contextmanager
def command(out, reader="AB"):
    """`spinemetry review` as a user starts it, and the address that it prints."""
    arguments = ["-m", "spinemetry", "review", str(out), "--no-browser", "--reader", reader]
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
