"""Real masks that no weight, norm or threshold was fitted to, against radiologists' grades.

The bounds leave room for new norms and probabilities, but not for a fault in tracing or measuring.
"""

from dataclasses import astuple, replace

import numpy as np
import pytest

import spinemetry
from spinemetry.imaging.masks import read_mask
from spinemetry.imaging.tables import grades_by_level, read_table


@pytest.fixture(scope="module")
def results(data):
    rows = [row for row in read_table(data / "scans.csv", "scan", "mask", "use") if row["use"] == "evaluate"]
    return {row["scan"]: spinemetry.screen(segmentation=data / row["mask"]) for row in rows}


@pytest.fixture(scope="module")
def grades(data):
    return grades_by_level(read_table(data / "grades.csv", "scan", "level", "grade"))


@pytest.fixture(scope="module")
def graded(results, grades):
    """The vertebrae to which the radiologists gave any of these grades."""
    vertebrae = {(scan, v.level): v for scan, result in results.items() for v in result.vertebrae}
    return lambda *wanted: [vertebrae[key] for key in grades if key[0] in results and grades[key] in wanted]


def share(outcomes):
    assert len(outcomes) >= 5
    return np.mean(outcomes)


def test_every_graded_vertebra_is_measured(graded):
    assert share([vertebra.assessed for vertebra in graded(0, 1, 2, 3)]) == 1


def test_every_moderate_or_severe_fracture_is_flagged_and_the_severe_measure_so(graded):
    assert share([vertebra.flagged for vertebra in graded(2, 3)]) == 1
    assert {(vertebra.finding, vertebra.grade) for vertebra in graded(3)} == {("fracture", 3)}


def test_sound_bodies_are_seldom_flagged_and_measure_their_usual_hollow(graded):
    assert share([vertebra.flagged for vertebra in graded(0)]) < 0.1
    assert share([vertebra.grade >= 2 for vertebra in graded(0)]) < 0.02
    assert 0.08 < np.median([vertebra.height_loss for vertebra in graded(0)]) < 0.16


def test_mild_fractures_score_above_sound_bodies(graded):
    assert share([mild.score > sound.score for mild in graded(1) for sound in graded(0)]) > 0.85
    assert share([vertebra.flagged for vertebra in graded(1)]) > 0.4


def test_no_fractured_spine_is_cleared_and_no_sound_one_is_alerted(results, grades):
    allowed = {0: {"no_fracture_found", "review"}, 1: {"review", "suspected_fracture"}}
    for scan, result in results.items():
        given = [grades.get((scan, vertebra.level)) for vertebra in result.vertebrae if vertebra.assessed]
        worst = max(grade or 0 for grade in given)
        if worst or None not in given:  # a body without a grade may be fractured
            assert result.verdict in allowed.get(worst, {"suspected_fracture"}), scan


def test_a_mirrored_spine_has_the_same_heights(data, results):
    mask, mirror = read_mask(data / "masks/verse125.nii.gz"), np.array([-1, 1, 1])
    steps = {name: getattr(mask, name) * mirror for name in ("origins", "row_step", "column_step")}
    mirrored = spinemetry.screen(segmentation=replace(mask, **steps))
    ours, theirs = (
        np.array([astuple(vertebra.heights_mm) for vertebra in result.vertebrae if vertebra.assessed])
        for result in (results["verse125"], mirrored)
    )
    assert np.abs(ours - theirs).mean() < 0.3
