"""Time `spinemetry screen`, whole process, on a phantom saved as uncompressed 512 x 512 DICOM slices.

Usage: python benchmarks/screening_speed.py [SLICES ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pydicom
from pydicom.data import get_testdata_file
from pydicom.uid import generate_uid

from spinemetry.imaging.phantom import SPINE, synthetic_ct

PIXEL_MM = 0.75


def write_series(folder: Path, slices: int) -> None:
    """The whole spine from T1 to the pelvis, whatever the number of slices."""
    ct = synthetic_ct(SPINE).ct
    low, high = ct.bounds()
    first = (low + high) / 2 - 256 * PIXEL_MM
    plane = first[:2] + PIXEL_MM * np.moveaxis(np.indices((512, 512))[::-1], 0, -1)
    dataset = pydicom.dcmread(get_testdata_file("CT_small.dcm"))
    dataset.PixelSpacing, dataset.RescaleIntercept, dataset.SliceThickness = [PIXEL_MM] * 2, 0, None
    folder.mkdir()
    for number, z in enumerate(np.linspace(low[2], high[2], slices)):
        pixels = ct.sample(np.dstack([plane, np.full((512, 512), z)]))
        dataset.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 16)
        dataset.ImagePositionPatient = [round(float(value), 3) for value in (*first[:2], z)]
        dataset.SOPInstanceUID = generate_uid()
        dataset.save_as(folder / f"{number}.dcm")


def timed(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak memory in MB of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "spinemetry", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("screening failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    for slices in [int(count) for count in sys.argv[1:]] or [140, 300]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            with ProcessPoolExecutor(1) as apart:  # children inherit this process's peak memory
                apart.submit(write_series, folder / "scan", slices).result()
            for method in ("network", "forest"):
                runs = [
                    timed("screen", folder / "scan", "--method", method, "--out", folder / f"{method}{i}")
                    for i in range(3)
                ]
                seconds, peak = np.median(runs, axis=0)
                sys.stdout.write(f"{slices} slices, {method}: median of 3: {seconds:.2f} s, {peak:.0f} MB\n")


if __name__ == "__main__":
    main()
