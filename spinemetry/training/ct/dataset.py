"""Find the scans of a data set, and what is known of each."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from spinemetry.errors import InputError
from spinemetry.imaging.levels import LABELS
from spinemetry.imaging.tables import read_table
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.annotations import Annotation, read_annotation
from spinemetry.localisation.from_mask import bodies_in_mask
from spinemetry.localisation.outline import body_centre

FOLDS = 4
OWN_ANNOTATIONS = Path(__file__).parents[3] / "annotations"
SAME_BODY_MM = 10.0


@dataclass(frozen=True)
class Scan:
    name: str
    subject: str
    fold: int
    ct: Path | None
    mask: Path | None
    annotation: Path | None = None
    mask_by: str = "people"
    trainable: bool = True

    @property
    def shows_no_spine(self) -> bool:
        return self.name.startswith("no-spine")


def find_scans(data: Path, annotations: Path | None = None) -> list[Scan]:
    """The labelled scans of a folder with a `scans.csv`, or of VerSe or TotalSegmentator as published."""
    if not data.is_dir():
        raise InputError(f"{data}: no such folder")
    if (data / "scans.csv").exists():
        scans = _listed(data, [annotations] if annotations else [data / "annotations", OWN_ANNOTATIONS])
    else:
        scans = _verse(data) + _totalsegmentator(data)
    if not (scans := [scan for scan in scans if scan.mask or scan.annotation or scan.shows_no_spine]):
        raise InputError(f"{data}: found no scan with a mask or an annotation")
    return scans


def _listed(data: Path, folders: list[Path]) -> list[Scan]:
    scans = []
    for row in read_table(data / "scans.csv", "scan", "ct"):
        name, subject = row["scan"], row.get("subject") or row["scan"]
        ct, mask = (data / row[column] if row.get(column) else None for column in ("ct", "mask"))
        annotation = next((path for f in folders if (path := f / f"{name}.mrk.json").exists()), None)
        fold = row.number("fold") if row.get("fold") else _fold_of(subject)
        trainable = row.get("use", "").lower() != "evaluate"
        scans.append(
            Scan(name, subject, int(fold), ct, mask, annotation, row.get("mask_by") or "people", trainable)
        )
    return scans


def _verse(data: Path) -> list[Scan]:
    """Its BIDS layout (`NAME_ct` with `NAME_seg-vert_msk`), or its first (`NAME` with `NAME_seg`)."""
    files = {
        path.name.removesuffix(".gz").removesuffix(".nii"): path for path in sorted(data.rglob("*.nii*"))
    }
    scans = []
    for stem, mask in files.items():
        name = re.sub(r"_seg(-vert_msk)?$", "", stem)
        if name != stem and (ct := files.get(f"{name}_ct") or files.get(name)):
            subject = name.split("_")[0]
            scans.append(Scan(name, subject, _fold_of(subject), ct, mask))
    return scans


def _totalsegmentator(data: Path) -> list[Scan]:
    folders = [ct.parent for ct in sorted(data.rglob("ct.nii.gz")) if (ct.parent / "segmentations").is_dir()]
    return [
        Scan(
            f.name,
            f.name,
            _fold_of(f.name),
            f / "ct.nii.gz",
            f / "segmentations",
            mask_by="model, reviewed by people",
        )
        for f in folders
    ]


def _fold_of(subject: str) -> int:
    return zlib.crc32(subject.encode()) % FOLDS


def annotation_of(scan: Scan, mask: Volume | None) -> tuple[Annotation, np.ndarray]:
    """The scan's annotation joined with the mask's other bodies, and which bodies are the mask's."""
    drawn = read_annotation(scan.annotation) if scan.annotation else None
    bodies = (
        [(*body, False) for body in zip(drawn.outlines_lps, drawn.levels, drawn.flaws, strict=True)]
        if drawn
        else []
    )
    taken = [(body_centre(outline), level) for outline, level, *_ in bodies]
    if mask is not None and (found := bodies_in_mask(mask)):
        for body in found[1]:
            outline = found[0].to_lps(body.outline)
            clashes = (
                level == body.level or np.linalg.norm(c - body_centre(outline)) < SAME_BODY_MM
                for c, level in taken
            )
            if body.level and not body.flaw and not any(clashes):
                bodies.append((outline, body.level, None, True))
    if len(bodies) < 2:
        raise InputError(f"{scan.annotation or scan.mask}: fewer than two whole bodies are outlined")
    outlines, levels, flaws, masked = zip(
        *sorted(bodies, key=lambda body: -body[0][:, 2].mean()), strict=True
    )
    certain, labeller = (drawn.levels_certain, drawn.labelled_by) if drawn else (True, scan.mask_by)
    return Annotation(np.array(outlines), levels, flaws, certain, labeller), np.array(masked)


def read_grades(data: Path) -> dict[tuple[str, str], int]:
    """Radiologists' Genant grades by scan and level, from `grades.csv` if there is one."""
    path = data / "grades.csv"
    rows = read_table(path, "scan", "level", "grade") if path.exists() else []
    graded = [row for row in rows if row["level"].upper() in LABELS]
    return {(row["scan"], row["level"].upper()): int(row.number("grade")) for row in graded}


def read_centres(data: Path) -> list[tuple[Sequence[str], np.ndarray]]:
    """Each spine's levels and body centres, from `centres.csv` if there is one."""
    path = data / "centres.csv"
    spines: list[tuple[Sequence[str], np.ndarray]] = []
    rows = read_table(path, "scan", "level", "x", "y", "z") if path.exists() else []
    for _, group in groupby(rows, lambda row: row["scan"]):
        bodies = [row for row in group if row["level"].upper() in LABELS]
        if len(bodies) > 2:
            centres = np.array([[row.number(axis) for axis in "xyz"] for row in bodies])
            spines.append(([row["level"].upper() for row in bodies], centres))
    return spines
