"""Outlines on disk: a Slicer markups file with one closed curve for each body, named by its level."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinemetry.errors import InputError
from spinemetry.imaging.levels import LABELS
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

    @classmethod
    def of(cls, spine: Spine, labelled_by: str) -> "Annotation":
        outlines = spine.slab.midplane.to_lps(np.array([body.outline for body in spine.bodies]))
        levels = tuple(body.level or "" for body in spine.bodies)
        return cls(outlines, levels, tuple(b.flaw for b in spine.bodies), spine.levels_certain, labelled_by)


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
    }
    document = {"@schema": SCHEMA, "spinemetry": about, "markups": curves}
    path.write_text(json.dumps(document, separators=(",", ":")) + "\n", encoding="utf-8")


def read_annotation(path: Path) -> Annotation:
    document = _read_markups(path)
    about = document.get("spinemetry", {})
    if about.get("format", FORMAT) > FORMAT:
        raise InputError(f"{path}: annotation format {about['format']} needs a newer Spinemetry")
    bodies = []
    for curve in document["markups"]:
        outline = _positions(path, curve)
        if len(outline) != POINTS:
            raise InputError(f"{path}: a curve has {len(outline)} points, but an outline has {POINTS}")
        first = curve["controlPoints"][0]
        if first.get("label") not in LABELS:
            raise InputError(f"{path}: a curve's first point is labelled {first.get('label')!r}, not a level")
        bodies.append((outline, first["label"], first.get("description") or None))
    outlines, levels, flaws = zip(*sorted(bodies, key=lambda body: -body[0][:, 2].mean()), strict=True)
    certain, labeller = about.get("levels_certain", True), about.get("labelled_by", "unknown")
    return Annotation(np.array(outlines), levels, flaws, certain, labeller)


def read_points(path: Path) -> np.ndarray:
    """Every point of a markups file, in LPS."""
    return np.concatenate([_positions(path, markup) for markup in _read_markups(path)["markups"]])


def _read_markups(path: Path) -> dict:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: not a Slicer markups file (.mrk.json): {error}") from error
    if (
        not isinstance(document, dict)
        or not isinstance(document.get("markups"), list)
        or not document["markups"]
    ):
        raise InputError(f"{path}: holds no Slicer markups")
    return document


def _positions(path: Path, markup: dict) -> np.ndarray:
    try:
        placed = [p for p in markup["controlPoints"] if p.get("positionStatus", "defined") == "defined"]
        positions = np.array([point["position"] for point in placed], float).reshape(len(placed), 3)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: a markup has no readable points") from error
    if not np.isfinite(positions).all():
        raise InputError(f"{path}: a point's position is not a number")
    return positions * [-1, -1, 1] if markup.get("coordinateSystem") == "RAS" else positions
