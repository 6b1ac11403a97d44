"""Time each feature through each interface, beside a process that only reads its input. Linux only.

Prints the table of docs/speed.md. The Slicer column needs the environment that scripts/test-slicer makes, and
the brain's rows need SPINEMETRY_DATA. The simulated inputs take 2 GB.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
SLICER_PYTHON = HERE.parent / ".venv-slicer" / "bin" / "python"
COMMANDS = {
    "screen": ["screen"],
    "forests": ["screen", "--method", "forest"],
    "mask": ["screen", "--segmentation"],
    "cobb": ["cobb"],
    "register": ["register"],
}
BRAIN = "brain/BrainProtonDensitySliceBorder20.png", "brain/BrainProtonDensitySliceR10X13Y17S12.png"


@dataclass(frozen=True)
class Feature:
    title: str
    job: str
    inputs: tuple[str, ...]
    in_slicer: bool = True


FEATURES = (
    Feature("Screen 40 slices, T11-L2", "screen", ("ct-40",)),
    Feature("Screen 140 slices, T1-L5", "screen", ("ct-140",)),
    Feature("Screen 300 slices", "screen", ("ct-300",)),
    Feature("Screen 3,000 slices, whole body", "screen", ("ct-3000",)),
    Feature("Screen 140 slices, lossless JPEG 2000", "screen", ("ct-140-jpeg2000",)),
    Feature("Screen 300 slices, gzipped NIfTI", "screen", ("ct-300.nii.gz",)),
    Feature("Screen 300 slices with the forests", "forests", ("ct-300",)),
    Feature("Grade a mask of 300 slices", "mask", ("mask.nii.gz",)),
    Feature("Cobb angle, small PNG", "cobb", ("film.png",)),
    Feature("Cobb angle, 3000 x 7000 DICOM", "cobb", ("film.dcm",)),
    Feature("Register two slices", "register", ("fixed-2d.nrrd", "moving-2d.nrrd")),
    Feature("Register two volumes", "register", ("fixed-3d.nrrd", "moving-3d.nrrd")),
    Feature("Register the thesis's brain slices", "register", BRAIN),
    Feature("The same without start-up", "registering", BRAIN, in_slicer=False),
    Feature("The same by SimpleITK's mean squares", "mean_squares", BRAIN, in_slicer=False),
    Feature("Regrade T1-L5 after a drag", "regrade", ("ct-140",)),
    Feature("Remeasure a film after a drag", "remeasure", ("film.png",)),
)


def timed(command: list[str | Path], folder: str) -> tuple[float, float]:
    """Seconds, the command's own if it prints them last, and the peak MB of its largest process."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
        last = ["", *(process.stdout or ())][-1]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    return float(last) if last[:1].isdigit() else time.perf_counter() - start, usage.ru_maxrss / 1024


def cell(command: list[str | Path] | None, runs: int) -> str:
    if command is None:
        return ""
    results = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            results.append(timed(command, folder))
    seconds, peak = (median(column) for column in zip(*results, strict=True))
    return f"{seconds:.2f} s, {peak:,.0f} MB" if seconds >= 0.05 else f"{1000 * seconds:.2g} ms"


def commands_for(feature: Feature, paths: list[Path]) -> list[list[str | Path] | None]:
    """For the command line, the Python API, Slicer's logic, and reading alone."""
    words, jobs = COMMANDS.get(feature.job), HERE / "jobs.py"
    in_slicer = feature.in_slicer and SLICER_PYTHON.exists()
    return [
        [sys.executable, "-m", "spinemetry", *words, *paths, "--out", "out.tfm"] if words else None,
        [sys.executable, jobs, feature.job, *paths],
        [SLICER_PYTHON, HERE / "slicer_jobs.py", feature.job, *paths] if in_slicer else None,
        [sys.executable, jobs, "read", *paths] if words else None,
    ]


def paths_of(feature: Feature, folder: Path) -> list[Path]:
    if feature.inputs == BRAIN:
        data = os.environ.get("SPINEMETRY_DATA")
        return [Path(data, name).resolve() for name in BRAIN] if data else []
    for name in feature.inputs:  # in another process, since children inherit this one's peak memory
        subprocess.run([sys.executable, HERE / "inputs.py", folder / name], check=True)
    return [folder / name for name in feature.inputs]


def row(*cells: str) -> None:
    sys.stdout.write(f"| {' | '.join(cells)} |\n")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="run the rows whose title holds this")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="give the median of so many (3)")
    parser.add_argument("--inputs", type=Path, metavar="DIR", help="keep the inputs here, for the next time")
    options = parser.parse_args()
    row("", "Command", "Python", "Slicer's logic", "Reading alone")
    row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.inputs or temporary).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for feature in FEATURES:
            if options.only in feature.title and (paths := paths_of(feature, folder)):
                row(feature.title, *(cell(command, options.runs) for command in commands_for(feature, paths)))
    row("`--help`", cell([sys.executable, "-m", "spinemetry", "--help"], options.runs), "", "", "")


if __name__ == "__main__":
    main()
