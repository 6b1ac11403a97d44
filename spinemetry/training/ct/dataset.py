"""Find the scans of a data set, and what is known of each."""

import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spinemetry.errors import InputError
from spinemetry.imaging.files import is_clutter, is_volume_file
from spinemetry.imaging.levels import HEAD_TO_FOOT
from spinemetry.imaging.mask_pairs import pair_masks
from spinemetry.imaging.tables import grades_by_level, read_table
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.annotations import Annotation, read_annotation
from spinemetry.localisation.from_mask import spine_of_mask
from spinemetry.localisation.outline import body_centre
from spinemetry.localisation.spine import SAME_BODY_MM

FOLDS = 4
OWN_ANNOTATIONS = Path(__file__).parents[3] / "annotations"
CHECKSUMS = OWN_ANNOTATIONS / "checksums.csv"
"""Of the scans that our annotations were drawn on. Another scan may well have the same name."""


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
    """The labelled scans of a folder with a `scans.csv`, or of scans and masks that are named alike."""
    for folder in filter(None, (data, annotations)):
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
    scans = _listed(data) if (data / "scans.csv").exists() else _paired(data)
    scans = [replace(scan, annotation=annotation_file(scan, data, annotations)) for scan in scans]
    if not (scans := [scan for scan in scans if scan.mask or scan.annotation or scan.shows_no_spine]):
        raise InputError(f"{data}: found no scan with a mask or an annotation")
    return scans


def _listed(data: Path) -> list[Scan]:
    scans: dict[str, Scan] = {}
    folds: dict[str, int] = {}
    for row in read_table(data / "scans.csv", "scan", "ct"):
        name = row.text("scan")
        subject = row["subject"] if row.has("subject") else name
        ct, mask = (data / row[kind].replace("\\", "/") if row.has(kind) else None for kind in ("ct", "mask"))
        fold = row.whole_number("fold") if row.has("fold") else folds.get(subject, _fold_of(subject))
        use = row["use"].lower() if row.has("use") else "train"
        if use not in ("train", "evaluate"):
            raise InputError(f"{row.place}: use must be train or evaluate, not {use[:20]!r}")
        if folds.setdefault(subject, fold) != fold:
            raise InputError(f"{row.place}: {subject} is in two folds, so it would be tested on itself")
        maker = row["mask_by"] if row.has("mask_by") else "people"
        scan = Scan(name, subject, fold, ct, mask, mask_by=maker, trainable=use == "train")
        if scans.setdefault(name, scan) != scan:
            raise InputError(f"{row.place}: {name} is listed twice, differently")
    return list(scans.values())


def _paired(data: Path) -> list[Scan]:
    """VerSe or TotalSegmentator as published, or any other layout that `screen` pairs."""
    scans = []
    for pair in pair_masks(path for path in sorted(data.rglob("*")) if is_volume_file(path.name)):
        if pair.scan:
            stem = re.sub(r"(_ct)?\.\w+(\.gz)?$", "", pair.scan.name)
            name = pair.scan.parent.name if stem == "ct" else stem
            subject = name.split("_")[0] if "verse" in name or name.startswith("sub-") else name
            maker = "model, reviewed by people" if pair.mask and pair.mask.is_dir() else "people"
            scans.append(Scan(name, subject, _fold_of(subject), pair.scan, pair.mask, mask_by=maker))
    return scans


def annotation_file(scan: Scan, data: Path, annotations: Path | None) -> Path | None:
    """The user's annotation of the scan or, unless they named a folder, ours if it is the scan we drew on."""
    name = f"{scan.name}.mrk.json"
    if (theirs := (annotations or data / "annotations") / name).exists():
        return theirs
    ours = OWN_ANNOTATIONS / name
    return ours if not annotations and ours.exists() and _is_ours(scan) else None


def _is_ours(scan: Scan) -> bool:
    known = {row["scan"]: row["sha256"] for row in read_table(CHECKSUMS, "scan", "sha256")}
    source = scan.ct or scan.mask
    return bool(source and scan.name in known and checksum(source) == known[scan.name])


def checksum(scan: Path) -> str | None:
    """The SHA-256 of a scan's file, or of the first in its folder."""
    files = sorted(scan.rglob("*")) if scan.is_dir() else [scan]
    if not (first := next((file for file in files if file.is_file() and not is_clutter(file.name)), None)):
        return None
    with first.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _fold_of(subject: str) -> int:
    return zlib.crc32(subject.encode()) % FOLDS


def annotation_of(scan: Scan, mask: Volume | None) -> tuple[Annotation, np.ndarray]:
    """The scan's annotation joined with the mask's other sound bodies, and which bodies are the mask's."""
    drawn = read_annotation(scan.annotation) if scan.annotation else None
    bodies = (
        [(*body, False) for body in zip(drawn.outlines_lps, drawn.levels, drawn.flaws, strict=True)]
        if drawn
        else []
    )
    taken = [(body_centre(outline), level) for outline, level, *_ in bodies]
    if spine := mask and spine_of_mask(mask):
        for body in spine.bodies:
            outline = spine.slab.midplane.to_lps(body.outline)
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
    certain = drawn.levels_certain if drawn else bool(spine and spine.levels_certain)
    labeller = drawn.labelled_by if drawn else scan.mask_by
    corrected = drawn.corrected if drawn else ()
    return Annotation(np.array(outlines), levels, flaws, certain, labeller, corrected), np.array(masked)


def read_grades(data: Path) -> dict[tuple[str, str], int]:
    """Radiologists' Genant grades by scan and level, from `grades.csv` if there is one."""
    path = data / "grades.csv"
    return grades_by_level(read_table(path, "scan", "level", "grade") if path.exists() else [])


def read_centres(data: Path) -> list[tuple[Sequence[str], np.ndarray]]:
    """Each spine's levels and body centres, head to foot, from `centres.csv` if there is one."""
    path = data / "centres.csv"
    centres: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for row in read_table(path, "scan", "level", "x", "y", "z") if path.exists() else []:
        scan, level, centre = row.text("scan"), row.level(), [row.number(axis) for axis in "xyz"]
        if centres[scan].setdefault(level, centre) != centre:
            raise InputError(f"{row.place}: {level} of {scan} has another centre further up")
    spines = ((sorted(spine, key=HEAD_TO_FOOT.index), spine) for spine in centres.values() if len(spine) > 2)
    return [(levels, np.array([spine[level] for level in levels])) for levels, spine in spines]
