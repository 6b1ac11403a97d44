from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from true_screenings import true_screening, with_changes, without_assessing, without_levels

from spinemetry.fractures.grading import genant_grade
from spinemetry.fractures.result import Heights, Screening
from spinemetry.fractures.verdict import verdict_on
from spinemetry.reports.summary import summary
from spinemetry.reports.wording import labels, level_runs, loss_text, rounded_loss
from spinemetry.simulation.ct import SPINE


def test_a_fracture_is_named_with_its_severity_a_next_step_and_the_levels_covered():
    assert summary(true_screening(T12=("wedge", 0.31))) == (
        "Suspected vertebral fracture, T12, moderate (31% anterior height loss, wedge). "
        "If confirmed, consider referral to the fracture liaison service. "
        "Levels assessed: T9-L5. Not assessed: T1-T8 (not in view or not found)."
    )


def with_findings(**changes):
    screening = true_screening()
    for level, (finding, loss, *signs) in changes.items():
        fields = {"finding": finding, "height_loss": loss, "grade": genant_grade(loss), "signs": tuple(signs)}
        screening = with_changes(screening, level, **fields)
    verdict, reason = verdict_on(screening.vertebrae, None)
    return replace(screening, verdict=verdict, reason=reason)


def test_a_grouped_body_below_grade_1_does_not_read_as_mild():
    text = summary(with_findings(T9=("uncertain", 0.23), T10=("uncertain", 0.21), L1=("uncertain", 0.1)))
    assert "also mild at T10, and below grade 1 at L1." in text


def test_the_worst_finding_leads_and_the_rest_are_grouped():
    losses = {"T9": 0.3, "T10": 0.22, "T12": 0.5, "L1": 0.35, "L2": 0.45, "L3": 0.3}
    assert summary(with_findings(**{level: ("fracture", loss) for level, loss in losses.items()})).startswith(
        "Suspected vertebral fracture, T12, severe (50% anterior height loss); "
        "also severe at L2, and moderate at T9, L1 and L3. "
        "Possible vertebral fracture, T10, mild (22% anterior height loss). If confirmed"
    )


def test_a_shape_is_given_with_the_loss_of_the_height_that_it_is_named_for():
    heights = {"heights_mm": Heights(14, 13.4, 20), "expected_heights_mm": Heights(20, 20, 20)}
    screening = with_changes(true_screening(T12=("wedge", 0.33)), "T12", height_lost="middle", **heights)
    assert "(33% middle and 30% anterior height loss, wedge)" in summary(screening)


def test_each_kind_of_finding_is_given_with_its_signs():
    screening = with_findings(
        T9=("deformity", 0.22, "osteophytes"),
        T11=("uncertain", 0.21, "dense band"),
        L1=("fracture", 0.15, "endplate step", "dense band"),
    )
    assert summary(screening).startswith(
        "Possible vertebral fracture, L1, below grade 1 "
        "(15% anterior height loss; endplate step, dense band). "
        "Uncertain finding, T11, mild (21% anterior height loss; dense band). "
        "Deformity that is probably no fracture, T9, mild (22% anterior height loss; osteophytes). "
        "Review of the images is advised."
    )


def test_a_cleared_scan_names_its_deformity_and_advises_no_referral():
    text = summary(with_findings(T9=("deformity", 0.22, "Schmorl node")))
    assert text.startswith("No vertebral fracture found. Deformity that is probably no fracture, T9, mild")
    assert "Levels assessed: T9-L5" in text and "referral" not in text


def test_a_cut_off_body_that_looks_broken_is_a_possible_fracture():
    screening = with_changes(
        without_assessing(true_screening(), "T9", "cut off"), "T9", signs=("dense band",)
    )
    assert summary(screening).startswith(
        "Possible vertebral fracture, T9, not graded (not measured; dense band)"
    )


@settings(derandomize=True)
@given(
    st.floats(0, 0.9) | st.sampled_from([0.1951, 0.1999, 0.2, 0.25, 0.2501, 0.4, 0.4001]), st.integers(2, 3)
)
def test_a_rounded_loss_never_contradicts_its_grade(loss, decimals):
    shown = rounded_loss(loss, decimals)
    assert genant_grade(shown) == genant_grade(loss) and abs(shown - loss) <= 10**-decimals + 1e-12


@pytest.mark.parametrize(("loss", "text"), [(0.197, "19%"), (0.25, "25%"), (0.252, "26%"), (0.404, "41%")])
def test_a_loss_near_a_boundary_is_rounded_into_its_own_grade(loss, text):
    assert loss_text(with_findings(T9=("fracture", loss)).vertebrae[0]) == text


def test_a_mild_fracture_alone_asks_for_review():
    text = summary(true_screening(T10=("wedge", 0.22)))
    assert text.startswith("Possible vertebral fracture, T10")
    assert "Review of the images is advised." in text


def test_a_clear_scan_names_what_it_does_not_cover():
    assert summary(without_assessing(true_screening(), "T9", "Cut off by the scan's edge.")) == (
        "No vertebral fracture found. Levels assessed: T10-L5. "
        "Not assessed: T9 (cut off by the scan's edge); T1-T8 (not in view or not found)."
    )


def test_a_review_for_an_unmeasured_body_does_not_read_as_clear():
    screening = without_assessing(true_screening(), "L2", "metal")
    text = summary(replace(screening, verdict="review", reason="L2 could not be measured"))
    assert text.startswith("Vertebral fracture is not excluded. L2 could not be measured.")
    assert "Levels assessed: T9-L1, L3-L5. Not assessed: L2 (metal);" in text


def test_an_unassessed_scan_gives_the_reason():
    assert summary(Screening("not_assessed", "no spine was found")) == (
        "The spine was not assessed for vertebral fracture. No spine was found. "
        "Levels assessed: none. Not assessed: T1-L5 (no vertebra was outlined)."
    )


def test_a_level_missing_from_the_middle_is_named():
    screening = true_screening()
    text = summary(replace(screening, vertebrae=tuple(v for v in screening.vertebrae if v.level != "L1")))
    assert "Levels assessed: T9-T12, L2-L5. Not assessed: T1-T8, L1 (" in text


def test_doubt_about_the_numbering_is_stated():
    screening = replace(true_screening(), levels_certain=False)
    assert summary(screening).endswith("The numbering of the levels is uncertain.")
    assert labels(screening)[0] == "T9?"


def test_unknown_levels_are_counted_from_the_top():
    screening = without_levels(true_screening(T12=("wedge", 0.31)))
    assert "fracture, vertebra 4 from the top, moderate" in summary(screening)
    assert "Levels assessed: 9 vertebrae of unknown level." in summary(screening)
    assert labels(screening)[3] == "#4"


@settings(derandomize=True)
@given(st.sets(st.sampled_from(SPINE), min_size=1))
def test_runs_of_levels_cover_exactly_the_levels_given(chosen):
    levels = [level for level in SPINE if level in chosen]
    runs = [run.split("-") for run in level_runs(levels).split(", ")]
    assert [
        level for run in runs for level in SPINE[SPINE.index(run[0]) : SPINE.index(run[-1]) + 1]
    ] == levels


def test_an_extra_vertebra_belongs_to_the_run():
    assert level_runs(["T12", "T13", "L1"]) == "T12-L1"
    assert level_runs(["L4", "L5", "L6"]) == "L4-L6"
