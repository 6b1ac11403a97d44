from dataclasses import replace

import numpy as np
import pytest
from ct_shapes import SCREENED, usual_spine
from hypothesis import given, settings
from hypothesis import strategies as st

from spinemetry.ct_model import load_model
from spinemetry.ct_stages import screening_of
from spinemetry.fractures.grading import fracture_shape, genant_grade
from spinemetry.fractures.paper_score import Whitening, height_ratios
from spinemetry.localisation.checks import with_flaws
from spinemetry.localisation.spine import CUT_OFF

quick = settings(max_examples=25, derandomize=True, deadline=None)


def a_spine(*arguments, **kept):
    return usual_spine(load_model().networks.norms, *arguments, **kept)


def graded(spine):
    return screening_of(with_flaws(spine, None), None, load_model())


def grades(spine):
    return {v.level: (v.grade, v.shape) for v in graded(spine).vertebrae if v.grade}


def with_flaw(spine, index, flaw):
    return replace(
        spine, bodies=tuple(replace(b, flaw=flaw) if i == index else b for i, b in enumerate(spine.bodies))
    )


@pytest.mark.parametrize(
    ("loss", "grade"), [(0.199, 0), (0.2, 1), (0.25, 1), (0.251, 2), (0.4, 2), (0.401, 3)]
)
def test_grades_follow_genants_bands(loss, grade):
    assert genant_grade(loss) == grade


@quick
@given(st.floats(0.8, 1.25))
def test_a_usual_spine_of_any_size_is_cleared(size):
    assert graded(a_spine(size=size)).verdict == "no_fracture_found"


@quick
@given(
    st.sampled_from(SCREENED),
    st.sampled_from([("wedge", (0.68, 0.8, 1)), ("biconcave", (1, 0.72, 1)), ("crush", (0.7, 0.72, 0.7))]),
)
def test_each_shape_is_found_at_any_level_and_nowhere_else(level, fracture):
    shape, kept = fracture
    assert grades(a_spine(**{level: kept})) == {level: (2, shape)}


@quick
@given(st.tuples(*[st.floats(0, 0.7)] * 3))
def test_a_wedge_has_lost_about_the_stated_height_at_its_front(losses):
    if genant_grade(max(losses)) and fracture_shape(np.array(losses)) == "wedge":
        assert losses[0] > max(losses) - 0.05
        assert genant_grade(losses[0]) == genant_grade(max(losses))


def test_a_run_of_crushed_neighbours_is_found_whole():
    run = ("T11", "T12", "L1", "L2")
    assert grades(a_spine(**dict.fromkeys(run, 0.72))) == dict.fromkeys(run, (2, "crush"))


def test_a_scan_in_which_every_body_is_crushed_is_not_cleared():
    levels = ["T12", "L1", "L2"]
    assert graded(a_spine(levels, **dict.fromkeys(levels, 0.55))).verdict == "suspected_fracture"


def test_a_mild_loss_is_for_review():
    result = graded(a_spine(L1=(0.78, 0.85, 1)))
    assert (result.verdict, result.reason) == ("review", "L1 may be fractured")


def test_two_sound_bodies_clear_nothing_but_a_fracture_among_them_is_reported():
    assert graded(a_spine(["L1", "L2"])).verdict == "review"
    assert graded(a_spine(["L1", "L2"], L1=(0.6, 0.7, 1))).verdict == "suspected_fracture"


def test_an_unmeasured_whole_body_needs_review_and_a_cut_off_one_does_not():
    assert graded(with_flaw(a_spine(), 0, CUT_OFF)).verdict == "no_fracture_found"
    result = graded(with_flaw(a_spine(), 5, "metal"))
    assert (result.verdict, result.reason, result.vertebrae[5].heights_mm) == ("review", "T6: metal", None)


def test_a_body_missing_from_the_middle_is_never_passed_over():
    spine = a_spine(T8=0.3)
    result = graded(replace(spine, bodies=spine.bodies[:7] + spine.bodies[8:]))
    assert result.verdict == "review"
    assert "between T7 and T9" in result.reason
    assert not result.levels_certain


def test_the_papers_crush_ratio_uses_the_tallest_of_the_four_nearest():
    heights = np.repeat([[40.0], [22], [24], [12], [20], [21], [50]], 3, axis=1)
    assert height_ratios(heights)[3] == pytest.approx([1, 1, 0.5])


def test_whitening_sees_the_normal_majority_only():
    random = np.random.default_rng(0)
    normal = 0.9 + random.normal(size=(4000, 3)) @ [[0.05, 0.03, 0], [0, 0.03, 0], [0, 0.01, 0.04]]
    whitening = Whitening.learn(np.r_[normal, random.uniform(0.2, 0.6, (100, 3))])
    assert np.cov(whitening(normal).T) == pytest.approx(np.eye(3), abs=0.2)
