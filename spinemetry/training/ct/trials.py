"""Screen one held-out scan, as it is and in altered copies, and note what happened to each body."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from spinemetry.ct_model import CtModel
from spinemetry.ct_stages import locate, screening_of
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.imaging.levels import is_screened
from spinemetry.imaging.masks import read_mask
from spinemetry.imaging.reading import read_volume
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.annotations import Annotation
from spinemetry.localisation.checks import with_flaws
from spinemetry.localisation.outline import LOWER_BACK, body_centre
from spinemetry.localisation.slab import PIXEL_MM, head_to_foot_mm
from spinemetry.localisation.spine import SAME_BODY_MM
from spinemetry.screening import screen
from spinemetry.training.ct import copies
from spinemetry.training.ct.collapse import SHAPES
from spinemetry.training.ct.dataset import Scan, annotation_of
from spinemetry.training.ct.forests import stage_errors
from spinemetry.training.ct.pictures import is_picture

SIMULATED_LOSSES = ((1, 0.20, 0.25), (2, 0.25, 0.40), (2, 0.25, 0.40), (3, 0.40, 0.70))
THICK_MM = 5.0
NARROW_MM = 20.0
UNSEEN = ("cut off", "off the midline")
"""A body whose annotation says so can't be judged from the image."""

Trial = dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Case:
    """An image with its truth, and what else is known of each body."""

    ct: Volume
    truth: Annotation
    known: list[dict]

    def noting(self, index: int, **notes: object) -> "_Case":
        return replace(
            self, known=[body | (notes if i == index else {}) for i, body in enumerate(self.known)]
        )


def trials_of(
    scan: Scan, models: Mapping[str, CtModel], grades: Mapping[str, int], seed: int
) -> Iterator[Trial]:
    """Each has a `kind`: "mask", "real", "picture", "limb", "manual" (from the true corners), or a copy's."""
    about: Trial = {"scan": scan.name, "subject": scan.subject}
    mask = read_mask(scan.mask) if scan.mask else None
    if mask and grades:
        result = screen(segmentation=mask, model=next(iter(models.values())))
        by_level = {vertebra.level: vertebra for vertebra in result.vertebrae}
        bodies = [{"level": level, "grade": grades[level], **_found(by_level.get(level))} for level in grades]
        yield about | {"kind": "mask", "method": "mask", "trainable": scan.trainable, "bodies": bodies}
    if scan.ct is None:
        return
    ct = read_volume(scan.ct)
    about["slice_mm"] = max(ct.slice_step_mm, *np.linalg.norm([ct.row_step, ct.column_step], axis=1))
    if scan.shows_no_spine:
        for method, model in models.items():
            yield about | {"kind": "limb", "method": method, "verdict": screen(ct, model=model).verdict}
        return

    case = _case_of(scan, ct, mask, grades)
    about["levels_known"] = case.truth.levels_certain
    if is_picture(scan):
        if "network" in models:
            yield about | {"kind": "picture", "method": "network"} | _on_picture(case, models["network"])
        return
    for method, model in models.items():
        yield from (about | {"method": method} | trial for trial in _on_scan(case, model))
    for kind, copy in _copies(case, np.random.default_rng([seed, zlib.crc32(scan.name.encode())])):
        for method, model in models.items():
            if method == "network" or kind == "simulated":
                yield about | {"kind": kind, "method": method} | _compared(screen(copy.ct, model=model), copy)


def trial_as_it_is(scan: Scan, model: CtModel, grades: Mapping[str, int]) -> Trial:
    """One outlined CT, without copies."""
    assert scan.ct
    case = _case_of(scan, read_volume(scan.ct), read_mask(scan.mask) if scan.mask else None, grades)
    about = {"scan": scan.name, "subject": scan.subject, "levels_known": case.truth.levels_certain}
    return about | _compared(screen(case.ct, model=model), case)


def _case_of(scan: Scan, ct: Volume, mask: Volume | None, grades: Mapping[str, int]) -> _Case:
    truth, masked = annotation_of(scan, mask)
    known = [
        {
            "grade": grades.get(level),
            "by_people": bool(scan.mask_by == "people" if from_mask else level in truth.corrected),
        }
        for level, from_mask in zip(truth.levels, masked, strict=True)
    ]
    return _Case(ct, truth, known)


def _on_picture(case: _Case, model: CtModel) -> Trial:
    """One slice shows no ribs, so a body near its middle is named, as a user would do with `--anchor`."""
    result = screen(case.ct, model=model)
    unaided, matches = _compared(result, case), _matches(result, case.truth)
    if named := [i for i in matches if is_screened(case.truth.levels[i])]:
        middle = named[len(named) // 2]
        anchor = result.vertebrae.index(matches[middle]), case.truth.levels[middle]
        result = screen(case.ct, model=model, anchor=anchor)
    return _compared(result, case) | {"levels_right": unaided["levels_right"]}


def _on_scan(case: _Case, model: CtModel) -> Iterator[Trial]:
    ct, truth = case.ct, case.truth
    stages = {"stages": stage_errors(ct, truth, model.forests)} if model.forests else {}
    yield {"kind": "real"} | stages | _compared(screen(ct, model=model), case)
    corners = truth.outlines_lps[:, LOWER_BACK]
    corners = corners[ct.contains(corners) & ~np.isin(truth.levels, ["C2", "S1"])]
    if model.forests and len(corners) > 1 and (spine := locate(ct, model, corners_lps=corners)):
        yield {"kind": "manual"} | _compared(screening_of(with_flaws(spine, ct), ct, model), case)


def _copies(case: _Case, random: np.random.Generator) -> Iterator[tuple[str, _Case]]:
    """Each simulated fracture comes alone, and one of the moderate ones is also thickened and cut short."""
    is_thin = head_to_foot_mm(case.ct) <= copies.THIN_MM
    truth, ct = case.truth, copies.about_the_spine(case.ct, case.truth)
    case = replace(case, ct=ct)
    yield "upturned", replace(case, ct=copies.upturned(ct))
    yield "narrow", replace(case, ct=copies.narrowed(ct, truth, NARROW_MM))
    for _ in range(0 if not is_thin else 5 if any(body["grade"] for body in case.known) else 1):
        yield "thick", replace(case, ct=copies.thickened(ct, THICK_MM, random))
    if is_thin:
        coarser = copies.thickened(ct, random.uniform(ct.slice_step_mm, 4), random)
        yield "degraded", replace(case, ct=copies.with_another_kernel(coarser, random))
    if not (intact := [i for i in _whole(truth, ct) if not truth.flaws[i] and not case.known[i]["grade"]]):
        return
    for number, (grade, least, most) in enumerate(SIMULATED_LOSSES):
        i, shape, loss = int(random.choice(intact)), SHAPES[random.integers(3)], random.uniform(least, most)
        broken = _Case(*copies.with_fracture(ct, truth, i, shape, loss, random), case.known)
        broken = broken.noting(i, made=grade, loss=loss, shape=shape)
        yield "simulated", broken
        if number == 1 and is_thin:
            yield "thick simulated", replace(broken, ct=copies.thickened(broken.ct, THICK_MM, random))
        if number == 1:
            share = random.uniform(0.1, 0.4)
            yield "cut simulated", replace(broken, ct=copies.cut_short(broken.ct, broken.truth, i, share))
            yield "cut", replace(case, ct=copies.cut_short(ct, truth, i, share))
    if inner := [i for i in intact if i - 1 in intact and i + 1 in intact]:
        for i in random.choice(inner, 2).tolist():
            yield "pressed", replace(case, ct=copies.pressed(ct, truth, i, random.uniform(0.15, 0.25)))


def _whole(truth: Annotation, ct: Volume) -> list[int]:
    """The thoracic and lumbar bodies that lie wholly in the scan."""
    return [
        i
        for i, (outline, level, flaw) in enumerate(
            zip(truth.outlines_lps, truth.levels, truth.flaws, strict=True)
        )
        if is_screened(level) and not (flaw or "").startswith(UNSEEN) and ct.contains(outline).all()
    ]


def _matches(result: Screening, truth: Annotation) -> dict[int, Vertebra]:
    """The vertebra found for each of the true bodies."""
    centres, matches = body_centre(truth.outlines_lps), dict[int, Vertebra]()
    for vertebra in result.vertebrae:
        distances = np.linalg.norm(centres - vertebra.centre_lps, axis=1)
        if distances.min() <= SAME_BODY_MM:
            matches.setdefault(int(distances.argmin()), vertebra)
    return matches


def _compared(result: Screening, case: _Case) -> Trial:
    truth, known, matches = case.truth, case.known, _matches(result, case.truth)
    bodies = []
    for i in _whole(truth, case.ct):
        body = {"level": truth.levels[i], "rough": bool(truth.flaws[i]), **known[i], **_found(matches.get(i))}
        if body["found"] and result.spine:
            found, true = result.spine.slab.midplane.to_slab(
                np.array([matches[i].outline_lps, truth.outlines_lps[i]])
            )
            body["point_to_curve"] = float(distances_to_outline(found, true).mean() * PIXEL_MM)
            body["point_to_point"] = float(np.linalg.norm(found - true, axis=1).mean() * PIXEL_MM)
        bodies.append(body)
    assessed = [vertebra for vertebra in result.vertebrae if vertebra.assessed]
    return {
        "verdict": result.verdict,
        "reason": result.reason,
        "certain": result.levels_certain,
        "levels_right": bool(matches) and all(v.level == truth.levels[i] for i, v in matches.items()),
        "findings": len(assessed),
        "unreal": len(assessed)
        - sum(v.assessed and is_screened(truth.levels[i]) for i, v in matches.items()),
        "broken": any(body["grade"] for body in known),
        "made": max(body.get("made", 0) for body in known),
        "score": max((v.score or 0 for v in assessed), default=None),
        "paper_score": max((v.paper_score or 0 for v in assessed), default=None),
        "bodies": bodies,
    }


def _found(vertebra: Vertebra | None) -> dict[str, Any]:
    if vertebra is None or vertebra.heights_mm is None:
        return {"found": False, "why": vertebra.reason if vertebra else "not detected"}
    names = ("finding", "signs", "score", "height_loss", "height_loss_range", "paper_score", "fit_quality")
    measures = {name: getattr(vertebra, name) for name in names}
    heights = list(asdict(vertebra.heights_mm).values())
    return {
        "found": True,
        "called": vertebra.grade,
        "called_shape": vertebra.shape,
        "heights": heights,
        **measures,
    }


def distances_to_outline(points: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """From each point to the closed polygon."""
    sides, offsets = np.roll(outline, -1, axis=0) - outline, points[:, None] - outline
    along = np.clip((offsets * sides).sum(axis=-1) / np.maximum((sides**2).sum(axis=-1), 1e-9), 0, 1)
    return np.linalg.norm(offsets - along[..., None] * sides, axis=-1).min(axis=1)
