"""Time `spinemetry cobb`, as a whole process, on a film enlarged to a 3000 x 7000 DICOM with margins.

Usage: python benchmarks/radiograph_speed.py FILM
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image, ImageOps


def write_film(source: str, path: Path) -> None:
    film = ImageOps.pad(ImageOps.contain(Image.open(source).convert("L"), (3000, 4600)), (3000, 4600))
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.DigitalXRayImageStorageForPresentation, "DX"
    dataset.set_pixel_data(
        16 * np.pad(np.asarray(film, np.uint16), [(1200, 1200), (0, 0)]), "MONOCHROME2", 12
    )
    dataset.save_as(path, enforce_file_format=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_film(sys.argv[1], film := Path(folder, "film.dcm"))
        for run in range(3):
            began, before = time.perf_counter(), sum(os.times()[2:4])
            subprocess.run(
                ["spinemetry", "cobb", film, "--out", Path(folder, str(run))], check=True, capture_output=True
            )
            sys.stdout.write(
                f"{time.perf_counter() - began:.2f} s, CPU {sum(os.times()[2:4]) - before:.2f} s\n"
            )


if __name__ == "__main__":
    main()
