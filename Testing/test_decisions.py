"""What readers decide about a CT or a film, and how it holds when the case is measured again."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stored_cases import a_ct, a_film
from true_screenings import true_screening, with_changes, without_assessing

from spinemetry.cases.applying import as_read
from spinemetry.cases.corrections import corrections_between
from spinemetry.cases.deciding import new_decision
from spinemetry.cases.decision_files import decision_document, decision_from
from spinemetry.cases.decisions import StatedVerdict
from spinemetry.cases.numbering import counted, with_one_more
from spinemetry.cases.result_file import result_document
from spinemetry.errors import InputError
from spinemetry.fractures.bone_result import Marrow
from spinemetry.fractures.grading import genant_grade
from spinemetry.fractures.result import Screening
from spinemetry.fractures.signs import SIGNS
from spinemetry.fractures.verdict import verdict_on
from spinemetry.localisation.outline import UPPER_ENDPLATE
from spinemetry.localisation.spine import CUT_OFF
from spinemetry.reports.summary import summary
from spinemetry.reports.wording import headline
from spinemetry.simulation.ct import SPINE
from spinemetry.studies import merged

WEDGE, MILD = ("wedge", 0.35), ("wedge", 0.22)


def decided(result, reader="AB", **choices):
    """Each decision goes through its stored form."""
    decision = decision_from(decision_document(new_decision(result, reader, **choices)))
    return as_read(result.measured or result, [*result.decisions, decision])


def redone(result, measured):
    return as_read(measured, result.decisions)


def at(result, level):
    [vertebra] = [vertebra for vertebra in result.vertebrae if vertebra.level == level]
    return vertebra


def levels(result):
    return " ".join(vertebra.level for vertebra in result.vertebrae)


def without(result, level):
    return replace(result, vertebrae=tuple(v for v in result.vertebrae if v.level != level), spine=None)


def read_as(scan, **losses):
    """The same bodies, as another model might measure them."""
    for level, loss in losses.items():
        grade = genant_grade(loss)
        scan = with_changes(
            scan, level, height_loss=loss, grade=grade, finding="fracture" if grade else "normal"
        )
    return replace(scan, verdict=verdict_on(scan.vertebrae, None)[0])


def pressed(vertebra, mm=10):
    outline = vertebra.outline_lps.copy()
    outline[UPPER_ENDPLATE, 2] -= np.linspace(mm, 0, len(UPPER_ENDPLATE))
    return outline


def test_a_readers_grade_stands_beside_the_measured_one():
    result = decided(a_ct(T12=WEDGE), grades={"T12": 3}, note="Acute")
    body = at(result, "T12")
    assert (body.grade, body.measured_grade, body.height_loss, body.reader) == (3, 2, 0.35, "AB")
    assert (result.status, at(result.measured, "T12").grade) == ("confirmed", 2)
    assert result.scan.notes[-1].endswith("T12 is a fracture of grade 3 (measured grade 2). Note: Acute")


@pytest.mark.parametrize("fracture", [WEDGE, MILD])
def test_a_confirmed_fracture_is_no_longer_suspected(fracture):
    result = decided(a_ct(T12=fracture), confirm=True)
    text = f"{headline(result)} {summary(result)}".lower()
    assert "vertebral fracture, t12" in text and "consider referral" in text
    assert not any(word in text for word in ("suspected", "possible", "if confirmed", "may be", "review"))
    assert "has been referred" in summary(decided(result, "Nurse", referred=True))


@pytest.mark.parametrize("choices", [{"grades": {"T12": 0}}, {"not_fractures": "t12"}, {"dismiss": True}])
def test_dismissing_the_only_finding_clears_the_scan(choices):
    result = decided(a_ct(T12=WEDGE), **choices)
    assert (result.verdict, result.status) == ("no_fracture_found", "dismissed")
    assert at(result, "T12").finding == ("normal" if "grades" in choices else "deformity")


def test_a_case_stays_unread_until_every_finding_is_dismissed_or_one_is_confirmed():
    result = decided(a_ct(T12=WEDGE, L2=MILD), grades={"T12": 0})
    assert (result.status, result.verdict) == ("unread", "review")
    assert decided(result, grades={"L2": 0}).status == "dismissed"
    assert decided(a_ct(T12=WEDGE, L2=MILD), grades={"T12": 2}).status == "confirmed"


def test_confirming_leaves_an_uncertain_finding_open_beside_a_fracture():
    result = decided(with_changes(a_ct(T12=WEDGE), "L2", finding="uncertain"), confirm=True)
    assert at(result, "T12").confirmed and at(result, "L2").flagged


def test_dismissing_one_vertebra_keeps_the_doubt_about_the_others():
    scan = replace(a_ct(T12=WEDGE), doubt="the spine above T10 is in view, but wasn't found")
    result = decided(scan, grades={"T12": 0})
    assert (result.verdict, result.reason) == ("review", scan.doubt)
    assert decided(scan, dismiss=True).verdict == "no_fracture_found"


def test_a_fracture_counts_where_nothing_was_measured_or_outlined():
    unmeasured = decided(without_assessing(a_ct(), "L1", "metal"), grades={"L1": 3})
    assert "L1, severe (not measured)" in summary(unmeasured) and unmeasured.status == "confirmed"
    lost = decided(without(a_ct(), "L1"), missed={"L1": 2})
    assert levels(lost) == levels(a_ct()) and lost.verdict == "suspected_fracture"
    assert at(redone(lost, a_ct()), "L1").confirmed and levels(redone(lost, a_ct())) == levels(a_ct())
    nothing = decided(Screening("not_assessed", "no spine was found"), missed={"T7": 2})
    assert (nothing.status, levels(nothing)) == ("confirmed", "T7")
    assert decided(nothing, dismiss=True).status == "dismissed"


def test_a_fracture_without_an_outline_is_renumbered_and_found_again_by_its_level():
    lower = true_screening("L1", "L3")
    result = decided(lower, missed={"T9": 2})
    assert levels(decided(result, levels={"L1": "L2"})) == "T10 L2 L3 L4"
    found = replace(lower.vertebrae[0], level="T9", centre_lps=result.vertebrae[0].centre_lps + 15)
    again = redone(result, replace(lower, vertebrae=(found, *lower.vertebrae), spine=None))
    assert levels(again) == "T9 L1 L2 L3" and again.vertebrae[0].confirmed


def named_lower(scan, steps):
    vertebrae = (replace(v, level=SPINE[SPINE.index(v.level) + steps]) for v in scan.vertebrae)
    return replace(scan, vertebrae=tuple(vertebrae), spine=None)


def test_a_fracture_without_an_outline_does_not_land_on_a_body_that_takes_its_name():
    again = redone(decided(a_ct(), missed={"T9": 2}), named_lower(a_ct(), -1))
    assert levels(again) == "T8 T9 T10 T11 T12 L1 L2" and at(again, "T8").confirmed
    again = decided(again, grades={"T9": 0})
    assert [v.level for v in again.vertebrae if v.confirmed] == ["T8"]
    regraded = redone(decided(again, grades={"T8": 3}), a_ct())
    assert [(v.level, v.grade) for v in regraded.vertebrae if v.confirmed] == [("T9", 3)]
    assert not any(v.confirmed for v in decided(again, withdrawn=["T8"]).vertebrae)


def test_a_decision_follows_its_vertebra_when_a_rerun_names_it_otherwise():
    result, scan = decided(a_ct(T12=WEDGE), confirm=True), a_ct(T12=WEDGE)
    shifted = [replace(v, centre_lps=v.centre_lps + 2) for v in named_lower(scan, -1).vertebrae]
    again = redone(result, replace(scan, vertebrae=tuple(shifted[1:]), spine=None))
    assert [v.level for v in again.vertebrae if v.confirmed] == ["T11"] and again.status == "confirmed"


def test_a_confirmed_fracture_outlasts_a_rerun_that_misses_it():
    result = decided(a_ct(T12=WEDGE), confirm=True)
    for measured in (
        read_as(result.measured, T12=0.1),
        without(result.measured, "T12"),
        Screening("not_assessed", "no spine was found"),
    ):
        again = redone(result, measured)
        assert (again.status, at(again, "T12").grade) == ("confirmed", 2)


def test_coordinates_mean_nothing_in_another_frame_of_reference():
    def in_frame(uid):
        return replace(scan := a_ct(T12=WEDGE), scan=replace(scan.scan, frame_of_reference_uid=uid))

    assert redone(decided(in_frame("1.2"), grades={"T12": 0}), in_frame("1.3")).status == "unread"


@pytest.mark.parametrize("choices", [{"confirm": True, "referred": True}, {"dismiss": True}])
def test_a_new_finding_makes_a_case_unread_again(choices):
    result = decided(a_ct(T12=WEDGE), **choices)
    assert redone(result, read_as(result.measured, T12=0.41)).status == result.status
    again = redone(result, read_as(result.measured, L2=0.3))
    assert (again.status, again.verdict, at(again, "T12").reader) == ("unread", "suspected_fracture", "AB")


def test_a_dismissed_body_that_now_measures_far_lower_is_a_new_finding():
    result = decided(a_ct(T12=MILD), dismiss=True)
    assert redone(result, read_as(result.measured, T12=0.5)).status == "unread"


def test_a_denial_of_an_unmeasured_body_does_not_cover_what_it_then_measures():
    cut_off = with_changes(without_assessing(a_ct(), "T10", CUT_OFF), "T10", signs=("dense band",))
    again = redone(decided(cut_off, dismiss=True), a_ct(T10=WEDGE))
    assert (again.status, again.verdict) == ("unread", "suspected_fracture")


def test_a_lapsed_denial_reopens_a_case_that_has_a_confirmed_fracture_too():
    result = decided(a_ct(T12=WEDGE, L2=MILD), grades={"T12": 2, "L2": 0})
    assert redone(result, read_as(result.measured, L2=0.5)).status == "unread"


@pytest.mark.parametrize("choices", [{"dismiss": True}, {"grades": {"T12": 0}}])
def test_a_dismissal_does_not_cover_a_series_that_came_later(choices):
    def series(uid, scan):
        return replace(scan, scan=replace(scan.scan, series_uid=uid), spine=None)

    first = series("1", a_ct(T12=WEDGE))
    upper = replace(first, vertebrae=first.vertebrae[:4])
    lower = series("2", without_assessing(replace(first, vertebrae=first.vertebrae[3:]), "L2", "metal"))
    again = redone(decided(upper, **choices), merged([upper, lower]))
    assert (again.status, again.verdict) == ("unread", "review")
    assert decided(again, dismiss=True).verdict == "no_fracture_found"


def test_a_word_on_a_sound_body_does_not_settle_a_doubt_elsewhere():
    scan = replace(without_assessing(a_ct(), "L2", "metal"), verdict="review")
    assert decided(scan, grades={"T12": 0}).status == "unread"
    assert "a reader's word" in summary(decided(scan, dismiss=True))
    assert "a reader's word" not in summary(decided(a_ct(T12=WEDGE), dismiss=True))


def test_a_typed_verdict_does_not_hide_a_new_finding():
    result = decided(a_ct(), changes=[StatedVerdict("not_assessed")])
    assert (result.verdict, redone(result, a_ct(T12=WEDGE)).verdict) == ("not_assessed", "suspected_fracture")


def test_undoing_takes_back_the_readers_own_last_decision_and_can_be_undone():
    result = decided(decided(a_ct(T12=WEDGE), grades={"T12": 3}), "CD", grades={"L2": 1})
    undone = decided(result, "ab", undo=True)
    assert [(v.level, v.grade) for v in undone.vertebrae if v.reader] == [("L2", 1)]
    assert at(decided(undone, undo=undone.decisions[-1].id), "T12").grade == 3
    assert at(decided(result, withdrawn=["T12"]), "T12").grade == 2


def test_the_later_decision_prevails_though_its_clock_is_behind():
    first = decided(a_ct(T12=WEDGE), confirm=True)
    second = replace(new_decision(first, "CD", dismiss=True), time="2001-01-01T00:00:00+00:00")
    assert as_read(first.measured, [second, *first.decisions]).status == "dismissed"


def test_a_renumbering_regrades_and_keeps_opinions_on_their_bodies():
    result = decided(decided(a_ct(T12=WEDGE), grades={"T12": 3}), levels={"T12": "T9"})
    assert levels(result) == "T7 T8 T9 T10 T11 T12" and at(result, "T9").confirmed
    assert [body.level for body in result.spine.bodies] == levels(result).split()
    expected = [at(r, level).expected_heights_mm for r, level in ((result, "T12"), (result.measured, "L3"))]
    assert expected[0].anterior / expected[0].posterior < expected[1].anterior / expected[1].posterior


def test_a_renumbering_counts_on_to_vertebrae_that_only_a_rerun_finds():
    result = decided(without(a_ct(), "T10"), levels={"T11": "T9"})
    assert levels(redone(result, a_ct())) == "T8 T9 T10 T11 T12 L1"


def test_a_body_found_between_two_that_were_numbered_as_neighbours_gets_its_own_name():
    result = decided(without(a_ct(), "T12"), levels={"T11": "T11", "L1": "T12"})
    again = redone(result, a_ct())
    assert (levels(again), again.levels_certain) == (levels(a_ct()), False)


def test_decisions_reach_each_series_of_a_study():
    scan = a_ct(L1=WEDGE)
    halves = [replace(scan, vertebrae=scan.vertebrae[part], spine=None) for part in (slice(4), slice(2, 6))]
    result = decided(decided(merged(halves), confirm=True), levels={"L3": "L2"})
    assert [levels(part) for part in (result, *result.series)] == [
        "T9 T10 T11 T12 L1 L2",
        "T9 T10 T11 T12",
        "T11 T12 L1 L2",
    ]
    assert all(at(part, "T12").confirmed for part in (result, *result.series))


def test_a_renumbering_that_turns_the_sacrum_into_a_vertebra_is_a_doubt():
    result = decided(true_screening("L1", "L5"), levels={"L5": "L4"})
    assert result.verdict == "review" and "L5 may have been taken for part of the sacrum" in result.reason


def test_a_renumbering_never_drops_a_finding_into_the_sacrum():
    assert levels(decided(true_screening("L2", "L5"), levels={"L2": "L3"})) == "L3 L4 L5"
    result = decided(true_screening("L2", "L5", L5=WEDGE), levels={"L2": "L3"})
    assert result.verdict == "suspected_fracture"


@settings(derandomize=True, max_examples=50)
@given(st.sets(st.sampled_from(SPINE[2:-2]), min_size=1), st.integers(-2, 2), st.data())
def test_counting_from_any_vertebra_shifts_every_level_alike(chosen, shift, data):
    old = [level for level in SPINE if level in chosen or (level == "T12" and {"T11", "L1"} <= chosen)]
    new, index = [SPINE[SPINE.index(level) + shift] for level in old], data.draw(st.integers(0, len(old) - 1))
    assert counted(old, {index: new[index]}) == new


@pytest.mark.parametrize(
    ("index", "names"), [(0, "T11 T12 L2 L3"), (1, "T12 L1 L2 L3"), (2, "T12 L2 L3 L4"), (3, "T12 L2 L3 L4")]
)
def test_an_added_vertebra_shifts_others_only_if_no_name_is_free(index, names):
    assert with_one_more(["T12", "L2", "L3"], index) == names.split()


def test_an_extra_vertebra_can_be_named():
    assert levels(decided(a_ct(), levels={"T12": "T12", "L1": "T13"})) == "T10 T11 T12 T13 L1 L2"


def test_a_dragged_outline_is_measured_and_ends_an_agreement_with_its_old_grade():
    result = decided(a_ct(), grades={"L1": 0})
    result = decided(result, outlines={"L1": pressed(at(result, "L1"))})
    assert at(result, "L1").flagged and (result.verdict, result.status) == ("suspected_fracture", "unread")
    on_slab = result.spine.slab.midplane.to_lps(result.spine.bodies[3].outline)
    assert on_slab == pytest.approx(at(result, "L1").outline_lps, abs=0.01)


def test_a_confirmed_fracture_stays_confirmed_when_a_drag_changes_its_grade():
    result = decided(a_ct(T12=WEDGE), confirm=True, referred=True)
    result = decided(result, outlines={"T12": pressed(at(result, "T12"), 6)})
    assert (result.status, at(result, "T12").grade) == ("referred", 3)


@pytest.mark.parametrize(("odds", "mm", "kept"), [(-4.0, 1, True), (-4.0, 8, False), (4.0, 8, True)])
def test_a_drag_keeps_a_pictures_warnings_but_not_its_reassurance(odds, mm, kept):
    scan = with_changes(a_ct(), "L1", sign_odds=(odds,) * len(SIGNS), marrow=Marrow("dense", 283, 150))
    body = at(decided(scan, outlines={"L1": pressed(at(scan, "L1"), mm)}), "L1")
    assert body.marrow and (body.sign_odds is not None) == kept


def test_deleting_a_vertebra_leaves_a_doubt_that_adding_it_lifts():
    scan = a_ct(T12=WEDGE)
    gapped = decided(decided(scan, confirm=True), removed=["T12"])
    assert (levels(gapped), gapped.verdict) == ("T10 T11 L1 L2 L3", "review")
    gapped = decided(scan, removed=["L1"])
    assert "missing between T12 and L2" in gapped.reason
    whole = decided(gapped, outlines={None: at(scan, "L1").outline_lps})
    assert (levels(whole), whole.doubt) == (levels(scan), None)


def test_corrections_made_elsewhere_can_be_told_and_replayed():
    scan = a_ct()
    corrected = decided(scan, outlines={"L1": pressed(at(scan, "L1"))}, removed=["T10"])
    corrected = decided(corrected, levels={"L1": "L2"})
    replayed = decided(scan, changes=corrections_between(scan, corrected))
    assert result_document(replayed, "")["vertebrae"] == result_document(corrected, "")["vertebrae"]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"grades": {"T3": 2}}, "no vertebra T3; this case has T10"),
        ({"grades": {"X9": 2}}, "not a level"),
        ({"missed": {"T13": 2}}, "would lie where L1 does"),
        ({"grades": {"T12": 4}}, "A grade is"),
        ({"grades": {"T12": True}}, "A grade is"),
        ({"grades": ["T12"]}, "pairs each vertebra"),
        ({"levels": {"T11": "L2", "T12": "T3"}}, "would lie above"),
        ({"outlines": {"T12": [1, 2]}}, "33 by 3"),
        ({"end_vertebrae": (1, 2)}, "takes no end_vertebrae"),
        ({"confirm": True, "dismiss": True}, "at once"),
        ({"referred": True}, "confirmed finding"),
        ({"undo": True}, "no decision to undo"),
        ({"reader": " ", "confirm": True}, "reader's name"),
        ({}, "Nothing was decided"),
    ],
)
def test_nonsense_is_refused(choices, message):
    with pytest.raises(InputError, match=message):
        decided(a_ct(T12=WEDGE), **choices)


def ends(result):
    return [(curve.upper_vertebra, curve.lower_vertebra) for curve in result.curves]


def test_a_films_angles_follow_chosen_ends_and_a_moved_line():
    result = decided(a_film(), end_vertebrae=(2, 7))
    level = result.endplates[4].midpoint + np.array([[-30, 0], [30, 0]])
    result = decided(result, lines={(2, "upper"): level})
    assert result.curves[0].cobb_deg == pytest.approx(result.endplates[15].tilt_deg)
    assert (ends(result), result.status) == ([(2, 7)], "unread")
    assert ends(decided(result, end_vertebrae=())) == [(0, 9)]


def test_a_films_decisions_hold_their_lines_when_a_rerun_counts_from_another_vertebra():
    result = decided(a_film(), end_vertebrae=(2, 7), levels={2: "T5"}, lines={(4, "lower"): False})
    again = redone(result, a_film(first=1))
    assert ends(again) == [(1, 6)] and again.curves[0].upper_level == "T5"
    assert [(line.vertebra, line.side) for line in again.endplates if not line.accepted] == [(3, "lower")]


def test_a_moved_line_outlasts_a_rerun_that_misses_it():
    result = decided(
        a_film(), lines={(0, "lower"): a_film().endplates[1].ends_px + np.array([[0, 3], [0, 0]])}
    )
    again = redone(result, a_film(first=1))
    assert [(line.vertebra, line.side) for line in again.endplates[:2]] == [(0, "lower"), (1, "upper")]
    assert again.endplates[0].tilt_deg == pytest.approx(result.endplates[1].tilt_deg)


def test_accepting_a_film_settles_its_doubted_lines_until_a_rerun_moves_its_angle():
    doubted = decided(a_film(), lines={(0, "upper"): False})
    accepted = decided(doubted, confirm=True)
    assert (doubted.verdict, accepted.verdict, accepted.status) == ("review", "measured", "confirmed")
    plain = decided(a_film(), confirm=True)
    assert [redone(plain, a_film(degrees)).status for degrees in (32, 40)] == ["confirmed", "unread"]


def test_a_dismissed_film_has_no_angles_until_it_is_accepted():
    dismissed = decided(a_film(), dismiss=True)
    assert (dismissed.verdict, dismissed.status, dismissed.curves) == ("not_assessed", "dismissed", ())
    assert decided(dismissed, confirm=True).curves[0].cobb_deg == pytest.approx(30)
