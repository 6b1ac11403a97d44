"""Time each feature through each interface, beside a process that only reads its input. Linux only.

Prints the results of docs/speed.md, as Markdown. The Slicer column needs the environment of
scripts/test-slicer, and the rows of real images need SPINEMETRY_DATA. The inputs take 3 GB.
"""

import argparse
import compileall
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
SLICER_PYTHON = HERE.parent / ".venv-slicer" / "bin" / "python"
COLUMNS = ("Command", "Python", "Slicer's logic", "Reading alone")
ENOUGH_SECONDS = 1.0
"""A cell isn't run again once it has taken this long."""
ENOUGH_FOR_TARGETS = 3.5
COMMANDS = {
    "screen": "screen",
    "forests": "screen --method forest",
    "mask": "screen --segmentation",
    "bodies": "screen --masks",
    "dicom": "screen --dicom",
    "dicom_bodies": "screen --dicom --masks",
    "cobb": "cobb",
    "register": "register",
    "validate": "validate --grades",
}
BRAIN = "brain/BrainProtonDensitySliceBorder20.png brain/BrainProtonDensitySliceR10X13Y17S12.png"


@dataclass(frozen=True)
class Feature:
    title: str
    job: str
    inputs: str
    """Names in `inputs.py`, or paths within SPINEMETRY_DATA."""
    columns: str = "CPSR"
    """The initials of those that apply."""
    into: str = ""
    """A folder of results that the command adds to."""


FEATURES = (
    Feature("Screen 40 slices, T11-L2", "screen", "ct-40"),
    ONE := Feature("Screen 140 slices, T1-L5", "screen", "ct-140"),
    MASKS := Feature("Screen 140 slices with `--masks`", "bodies", "ct-140", "C"),
    DICOM := Feature("Screen 140 slices with `--dicom`", "dicom", "ct-140", "C"),
    BOTH := Feature("Screen 140 slices with both", "dicom_bodies", "ct-140", "C"),
    Feature("Screen 140 slices and compare with a prior", "screen", "ct-140", "C", into="prior"),
    CROWDED := Feature("Screen 140 slices into 10,000 cases", "screen", "ct-140", "C", into="cases-10000"),
    FIVE := Feature("Screen five reconstructions of 140 slices", "screen", "ct-140-five", "CPR"),
    JPEG := Feature("Screen 140 slices, lossless JPEG 2000", "screen", "ct-140-jpeg2000", "CR"),
    Feature("Screen 300 slices", "screen", "ct-300"),
    Feature("Screen 300 slices, gzipped NIfTI", "screen", "ct-300.nii.gz", "CPR"),
    Feature("Screen 300 slices with the forests", "forests", "ct-300", "CPS"),
    BODY := Feature("Screen 3,000 slices, whole body", "screen", "ct-3000", "CR"),
    Feature("Grade a mask of 300 slices", "mask", "mask.nii.gz"),
    REAL := Feature("Real: a chest CT of 133 slices", "screen", "ct/LIDC-IDRI-0001"),
    Feature("Real: a spine CT, gzipped NIfTI", "screen", "ct/verse012.nii.gz", "CPR"),
    Feature("Real: a sagittal slice", "screen", "sagittal/verse004.nii.gz", "CPR"),
    Feature("Real: a mask", "mask", "masks/verse012.nii.gz", "CPR"),
    Feature("Cobb angle, small PNG", "cobb", "film.png"),
    FILM := Feature("Cobb angle, 3000 x 7000 DICOM", "cobb", "film.dcm"),
    Feature("Lateral film, small PNG", "cobb", "lateral.png", "CPR"),
    Feature("Real: a frontal film", "cobb", "radiographs/images/000.jpg", "CPR"),
    Feature("Real: a lateral film", "cobb", "laterals/images/01.jpg", "CPR"),
    Feature("Load and compare two stored CTs", "compare", "prior later", "P"),
    Feature("Validate 200 cases", "validate", "grades-200.csv cases-200", "C"),
    Feature("Register two slices", "register", "fixed-2d.nrrd moving-2d.nrrd"),
    Feature("Register two volumes", "register", "fixed-3d.nrrd moving-3d.nrrd"),
    Feature("Real: register the thesis's brain slices", "register", BRAIN),
    Feature("The same without start-up", "registering", BRAIN, "P"),
    Feature("The same by SimpleITK's mean squares", "mean_squares", BRAIN, "P"),
    Feature("Regrade T1-L5 after a drag", "regrade", "ct-140", "PS"),
    Feature("Remeasure a film after a drag", "remeasure", "film.png", "PS"),
)
TARGETED = (ONE, MASKS, DICOM, BOTH, CROWDED, FIVE, REAL, FILM)
"""Their commands, and their reading, are repeated for longer."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        if self.seconds < 0.05:
            return f"{1000 * self.seconds:.2g} ms"
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


Costs = dict[tuple[Feature, str], Cost]


def targets(costs: Costs) -> Iterator[tuple[str, str, str, str]]:
    """Each compares commands of this run. Those whose rows were left out are passed over."""

    def seconds(feature: Feature, column: str = "C") -> float:
        return costs[feature, column].seconds

    for title, limit, unit, measure in (
        ("140 slices, against reading them", 2, "times", lambda: seconds(ONE) / seconds(ONE, "R")),
        ("A real chest CT, against reading it", 2, "times", lambda: seconds(REAL) / seconds(REAL, "R")),
        ("140 slices", 200, "MB", lambda: costs[ONE, "C"].megabytes),
        ("3,000 slices", 500, "MB", lambda: costs[BODY, "C"].megabytes),
        ("Lossless JPEG 2000, against reading it", 0.5, "times", lambda: seconds(JPEG) / seconds(JPEG, "R")),
        ("Five reconstructions, against one", 1.5, "times", lambda: seconds(FIVE) / seconds(ONE)),
        ("A 3000 x 7000 film", 0.6, "s", lambda: seconds(FILM)),
        ("One new case among 10,000", 2, "s more", lambda: seconds(CROWDED) - seconds(ONE)),
        ("`--masks`", 1, "s more", lambda: seconds(MASKS) - seconds(ONE)),
        ("`--masks` beside `--dicom`", 1, "s more", lambda: seconds(BOTH) - seconds(DICOM)),
    ):
        with suppress(KeyError):
            value, digits = measure(), 0 if unit == "MB" else 2
            yield title, f"{limit} {unit}", f"{value:,.{digits}f} {unit}", "Yes" if value <= limit else "No"


def timed(command: list[str | Path]) -> Cost:
    """The seconds are the command's own if it prints them last. The memory is its largest process's peak."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        last = ["", *(process.stdout or ())][-1]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Cost(float(last) if last[:1].isdigit() else time.perf_counter() - start, usage.ru_maxrss / 1024)


@contextmanager
def output(into: Path | None) -> Iterator[Path]:
    """A new path, or a folder of results that afterwards loses the cases that it gained."""
    if into is None:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "out.tfm")
        return
    before = set(into.iterdir())
    yield into
    for case in filter(Path.is_dir, set(into.iterdir()) - before):
        shutil.rmtree(case)


def cost_of(feature: Feature, column: str, paths: list[Path], into: Path | None, runs: int) -> Cost:
    costs: list[Cost] = []
    start = time.perf_counter()
    enough = ENOUGH_FOR_TARGETS if feature in TARGETED and column in "CR" else ENOUGH_SECONDS
    while len(costs) < runs and time.perf_counter() - start < enough:
        with output(into) as out:
            words = COMMANDS.get(feature.job, "").split()
            command = {
                "C": [sys.executable, "-m", "spinemetry", *words, *paths, "--out", out],
                "P": [sys.executable, HERE / "jobs.py", feature.job, *paths],
                "S": [SLICER_PYTHON, HERE / "slicer_jobs.py", feature.job, *paths],
                "R": [sys.executable, HERE / "jobs.py", "read", *paths],
            }
            costs.append(timed(command[column]))
    return Cost(median(cost.seconds for cost in costs), median(cost.megabytes for cost in costs))


def made(folder: Path, name: str) -> Path:
    if not (folder / name).exists():  # in another process, since children inherit this one's peak memory
        subprocess.run([sys.executable, HERE / "inputs.py", folder, name], check=True)
    return folder / name


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (heading, ["---"] * len(heading), *rows)
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def machine() -> str:
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    processor, cores = named[1] if named else platform.machine(), len(os.sched_getaffinity(0))
    return f"Measured on {cores} cores ({processor}) with Python {platform.python_version()}.\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="run the rows whose title holds this")
    parser.add_argument("--columns", default="CPSR", help="the initials of the columns to fill (CPSR)")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="the median of up to so many (3)")
    parser.add_argument("--inputs", type=Path, metavar="DIR", help="keep the inputs here, for the next time")
    options = parser.parse_args()
    columns = options.columns if SLICER_PYTHON.exists() else options.columns.replace("S", "")
    real = bool(os.environ.get("SPINEMETRY_DATA"))
    features = [each for each in FEATURES if options.only in each.title and (real or "/" not in each.inputs)]
    compileall.compile_dir(HERE.parent / "spinemetry", quiet=1)  # as installing does
    for limit in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        del os.environ[limit]  # a user has none

    costs: Costs = {}
    failures = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.inputs or temporary).resolve()
        for feature in features:
            sys.stderr.write(f"{feature.title}\n")
            paths = [made(folder, name) for name in feature.inputs.split()]
            into = made(folder, feature.into) if feature.into else None
            for column in filter(columns.__contains__, feature.columns):
                try:
                    costs[feature, column] = cost_of(feature, column, paths, into, options.runs)
                except subprocess.CalledProcessError as error:  # the other cells are still worth having
                    failures.append(str(error))
    rows = [(each.title, *(costs.get((each, column[0]), "") for column in COLUMNS)) for each in features]
    rows.append(("`--help`", timed([sys.executable, "-m", "spinemetry", "--help"]), "", "", ""))
    tables = table(("The command", "Target", "Measured", "Met"), targets(costs)), table(("", *COLUMNS), rows)
    sys.stdout.write("\n".join([machine(), *tables]))
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
