"""Time the reading of 300 uncompressed slices of 512 x 512 with a scanner's full header, or of a given scan.

Usage: python benchmarks/reading_speed.py [SCAN]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
from pydicom.data import get_testdata_file

from spinemetry.imaging.reading import read_volume


def write_series(folder: Path) -> Path:
    dataset = pydicom.dcmread(get_testdata_file("CT_small.dcm"))  # ships with pydicom, and has 258 elements
    pixels = np.random.default_rng(0).integers(0, 2000, (512, 512), np.int16)
    for number in range(300):
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
        dataset.ImagePositionPatient, dataset.InstanceNumber = [0, 0, number], number
        dataset.save_as(folder / f"{number}.dcm")
    return folder


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scan = Path(sys.argv[1]) if sys.argv[1:] else write_series(Path(folder))
        timings = []
        for _ in range(3):
            wall, cpu = time.perf_counter(), time.process_time()
            shape = read_volume(scan).voxels.shape
            timings.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = np.min(timings, axis=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    sys.stdout.write(f"{shape}: best of 3: {wall:.2f} s, {cpu:.2f} s of CPU; peak memory {peak:.0f} MB\n")


if __name__ == "__main__":
    main()
