"""The figures of the radiograph evaluation, from its rows of lines and films."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from spinemetry.endplates.alignment import SAGITTAL_ANGLES
from spinemetry.endplates.angles import SCOLIOSIS_DEG
from spinemetry.endplates.quality import GOOD_DEG
from spinemetry.intervals import share
from spinemetry.training.films.trials import Trial

Figures = dict[str, Any]

LARGE_ERROR_DEG, WRONG_COBB_DEG, WRONG_SAGITTAL_DEG = 6.0, 10.0, 15.0


def column(rows: Sequence[Trial], name: str) -> np.ndarray:
    """Of the rows that have it."""
    return np.array([row[name] for row in rows if row.get(name) is not None])


def mean(values: np.ndarray) -> float | None:
    return round(float(np.mean(values)), 4) if len(values) else None


def agreement(errors: np.ndarray) -> Figures:
    return {
        "count": len(errors),
        "mean error": mean(np.abs(errors)),
        "bias": mean(errors),
        "within 3 degrees": mean(np.abs(errors) <= GOOD_DEG),
    }


def detection(good: np.ndarray, accepted: np.ndarray) -> Figures:
    """As in the thesis, a positive is a bad line."""
    return {
        "accuracy": mean(good == accepted),
        "sensitivity": mean(~accepted[~good]),
        "specificity": mean(accepted[good]),
    }


def line_figures(rows: Sequence[Trial]) -> Figures:
    errors, accepted = column(rows, "error_deg"), column(rows, "accepted")
    large = np.abs(errors) > LARGE_ERROR_DEG
    return {
        **agreement(errors),
        "side told right": mean(column(rows, "side_right")),
        "accepted": mean(accepted),
        "mean error of the accepted": mean(np.abs(errors[accepted])),
        "errors over 6 degrees": int(large.sum()),
        "of those, flagged": mean(~accepted[large]),
        "at 3 degrees": detection(np.abs(errors) <= GOOD_DEG, accepted),
        "CPU ms an endplate": mean(1000 * column(rows, "cpu_s")),
    }


def film_figures(rows: Sequence[Trial]) -> Figures:
    """Those of each trial that has rows."""
    labelled, others, partial, laterals = (
        [row for row in rows if row["trial"] == trial]
        for trial in ("labelled", "other", "partial", "lateral")
    )
    scoliotic, straight = ([row for row in others if row["scoliotic"] == kind] for kind in (True, False))
    repeats = column(rows, "repeat")
    figures = {
        "largest Cobb angle, no clicks": _angles(labelled),
        "levels on labelled films, taking their first vertebra for T1": _levels(labelled),
        "one film, re-cropped, rescaled and tilted": {
            "called progression": share(np.isin(repeats, ["worse", "new"])),
            **Counter(repeats.tolist()),
        },
        "view told right": {
            "frontal films with a spine found": share(column(labelled + others, "view_right")),
            "lateral films, with the way they face": share(column(laterals, "view_right")),
        },
    }
    if others:
        figures |= {
            "other films, scoliotic, against model labels": _angles(scoliotic),
            "other films, straight": {
                "10 degrees or more": share(column(straight, "cobb_deg") >= SCOLIOSIS_DEG),
                "called scoliosis": share(column(straight, "called_scoliosis")),
            },
            "other films": {"main curve's region as diagnosed": share(column(others, "region_right"))},
            "levels on other films, against model labels": _levels(others),
            "the same, uncropped only": _levels([row for row in others if row.get("uncropped")]),
            "films that end above L4": _verdicts(partial),
        }
    if laterals:
        figures["lateral films, as they are and mirrored"] = _profiles(laterals)
    return figures


def _verdicts(rows: Sequence[Trial]) -> Figures:
    verdicts = column(rows, "verdict")
    others = {verdict: int((verdicts == verdict).sum()) for verdict in ("review", "not_assessed")}
    return {"films": len(rows), "measured": share(verdicts == "measured"), **others}


def _angles(rows: Sequence[Trial]) -> Figures:
    labelled = [row for row in rows if "error_deg" in row]
    errors, measured = column(labelled, "error_deg"), column(labelled, "verdict") == "measured"
    wrong = np.abs(errors) > WRONG_COBB_DEG
    return {
        **_verdicts(rows),
        "all with an angle": agreement(errors[~np.isnan(errors)]),
        "measured without review": agreement(errors[measured]),
        "label within the range": share(column(labelled, "in_range")),
        "off by over 10 degrees": int(wrong.sum()),
        "of those, not sent to review": int((wrong & measured).sum()),
    }


def _levels(rows: Sequence[Trial]) -> Figures:
    rows = [row for row in rows if "levels_right" in row]
    return {
        "right": share(row["levels_right"] for row in rows),
        "certain": share(row["levels_certain"] for row in rows),
        "wrong yet certain": share(row["levels_certain"] and not row["levels_right"] for row in rows),
    }


def _profiles(rows: Sequence[Trial]) -> Figures:
    figures = {**_verdicts(rows), "levels": _levels(rows)}
    for name in SAGITTAL_ANGLES:
        own = [row for row in rows if name.replace("_deg", "_error_deg") in row]
        errors, measured = (
            column(own, name.replace("_deg", "_error_deg")),
            column(own, "verdict") == "measured",
        )
        wrong = np.abs(errors) > WRONG_SAGITTAL_DEG
        figures[name] = {
            **agreement(errors[~np.isnan(errors)]),
            "not given": int(np.isnan(errors).sum()),
            "mean error without review": mean(np.abs(errors[measured])),
            "off by over 15 degrees": int(wrong.sum()),
            "of those, not sent to review": int((wrong & measured).sum()),
        }
    return figures
