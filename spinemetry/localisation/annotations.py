"""Outlines on disk: a Slicer markups file with one closed curve for each body, named by its level."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinemetry.errors import InputError
from spinemetry.imaging.levels import LABELS
from spinemetry.imaging.markups import MAX_BYTES, markups_in
from spinemetry.imaging.tables import read_text
from spinemetry.localisation.outline import POINTS
from spinemetry.localisation.spine import Spine

FORMAT = 1
SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


@dataclass(frozen=True, eq=False)
class Annotation:
    """Every body whose centre is in view, head to foot, down to the sacrum's first."""

    outlines_lps: np.ndarray
    """(bodies, 33, 3)."""
    levels: tuple[str, ...]
    flaws: tuple[str | None, ...]
    """Why an outline is only a rough one, if it is."""
    levels_certain: bool
    labelled_by: str
    corrected: tuple[str, ...] = ()
    """The levels whose outlines a reader drew or moved. A model's other outlines are its own opinion."""

    @classmethod
    def of(cls, spine: Spine, labelled_by: str, corrected: Sequence[str] = ()) -> "Annotation":
        outlines = spine.slab.midplane.to_lps(np.array([body.outline for body in spine.bodies]))
        levels = tuple(body.level or "" for body in spine.bodies)
        flaws = tuple(body.flaw for body in spine.bodies)
        return cls(outlines, levels, flaws, spine.levels_certain, labelled_by, tuple(corrected))


def write_annotation(annotation: Annotation, path: Path) -> None:
    curves = []
    for outline, level, flaw in zip(
        annotation.outlines_lps, annotation.levels, annotation.flaws, strict=True
    ):
        points: list[dict] = [{"label": "", "position": point} for point in outline.round(2).tolist()]
        points[0] |= {"label": level, "description": flaw or ""}
        curves.append(
            {"type": "ClosedCurve", "name": level, "coordinateSystem": "LPS", "controlPoints": points}
        )
    about = {
        "format": FORMAT,
        "labelled_by": annotation.labelled_by,
        "levels_certain": annotation.levels_certain,
        "corrected": annotation.corrected,
    }
    document = {"@schema": SCHEMA, "spinemetry": about, "markups": curves}
    path.write_text(json.dumps(document, separators=(",", ":")) + "\n", encoding="utf-8")


def read_annotation(path: Path) -> Annotation:
    text = read_text(path, MAX_BYTES)
    curves = markups_in(text, path)
    about = json.loads(text).get("spinemetry", {}) if text.lstrip().startswith("{") else {}
    if about.get("format", FORMAT) > FORMAT:
        raise InputError(f"{path}: annotation format {about['format']} needs a newer Spinemetry")
    bodies = []
    for curve in curves:
        if (count := len(curve.positions_lps)) != POINTS:
            raise InputError(f"{path}: a curve has {count} points, but an outline has {POINTS}")
        if curve.labels[0] not in LABELS:
            raise InputError(f"{path}: a curve's first point is labelled {curve.labels[0]!r}, not a level")
        bodies.append((curve.positions_lps, curve.labels[0], curve.descriptions[0] or None))
    outlines, levels, flaws = zip(*sorted(bodies, key=lambda body: -body[0][:, 2].mean()), strict=True)
    certain, labeller = about.get("levels_certain", True), about.get("labelled_by", "unknown")
    corrected = tuple(level for level in levels if level in about.get("corrected", ()))
    return Annotation(np.array(outlines), levels, flaws, certain, labeller, corrected)
