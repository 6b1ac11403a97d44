"""Levels, alignment, a reader's edits and the wording, on lines without pixels."""

from dataclasses import replace

import numpy as np
import pytest
from drawn_films import a_film, a_lateral, curve_tilts
from hypothesis import given, settings
from hypothesis import strategies as st

from spinemetry.endplates import editing
from spinemetry.endplates.alignment import sagittal_lines
from spinemetry.endplates.angles import tilt_of, with_angles
from spinemetry.endplates.levels import region_of
from spinemetry.endplates.result import Measurement
from spinemetry.errors import InputError
from spinemetry.reports.cobb_marks import drawing
from spinemetry.reports.cobb_wording import facts, headline, remarks, sentence

quick = settings(derandomize=True, max_examples=30, deadline=None)
DOUBLE = a_film(curve_tilts(48, lumbar=30))


def test_each_curve_has_its_levels_region_and_range():
    main, lesser = DOUBLE.curves[:2]
    assert (main.upper_level, main.apex_level, main.lower_level, main.region) == (
        "T5",
        "T8",
        "T12",
        "thoracic",
    )
    assert (lesser.lower_level, lesser.region, lesser.convex_side) == ("L4", "lumbar", "image left")
    assert main.range_deg[0] < main.cobb_deg == 48 < main.range_deg[1]


def test_the_region_is_that_of_the_apex():
    regions = [region_of(level) for level in ("T2", "T11", "T12", "T13", "L1", "L2")]
    assert regions == ["thoracic"] * 2 + ["thoracolumbar"] * 3 + ["lumbar"]


@quick
@given(st.floats(-15, 15))
def test_tilting_the_whole_film_leaves_the_apex_where_it_is(tilt):
    film = a_film(np.interp(np.arange(34), [0, 8, 21, 33], [0, -24, 24, 0]) + tilt)
    assert film.curves[0].apex_level == "T8"


def test_the_sentence_can_go_in_a_letter():
    result = editing.with_patient_side(a_film(curve_tilts(48), pixel_mm=0.5), "right")
    assert sentence(editing.with_end_vertebrae(result, ("T5", "T12"))).startswith(
        "Scoliosis with a right thoracic curve of 48° (range 42° to 54°) from T5 to T12, apex T8; "
        "T1 tilt 0°; coronal balance "
    )
    assert headline(result) == "Cobb angle 48°, right thoracic, T5 to T12"


def test_each_lesser_curve_has_a_sentence_of_its_own():
    main, lesser = sentence(DOUBLE).split(". ")[:2]
    assert "48°" in main and "27°" not in main and lesser.startswith("There is also a lumbar curve of 27°")


def test_a_doubtful_line_that_could_give_a_larger_angle_is_named_until_it_is_judged():
    def doubted(place):
        lines = list(DOUBLE.endplates)
        lines[place] = replace(lines[place], accepted=False, error_deg=6.0)
        return editing.with_lines(DOUBLE, lines)

    near, far = doubted(10), doubted(2)
    assert (near.verdict, far.verdict) == ("review", "measured") and "T6 upper" in near.reason
    assert editing.with_judgement(near, "T6", "upper", True).verdict == "measured"
    assert editing.with_end_vertebrae(near, ("T5", "T12")).verdict == "measured"


def test_a_spine_with_many_doubtful_lines_is_for_review():
    lines = [replace(line, accepted=not 5 <= line.vertebra <= 10) for line in DOUBLE.endplates]
    assert editing.with_lines(DOUBLE, lines).reason == "12 of the 34 endplates are doubtful."


@pytest.mark.parametrize("facing", ["left", "right"])
def test_no_label_lies_at_the_pictures_edge(facing):
    drawn = drawing(a_lateral(facing), None)
    corner, size = np.reshape(drawn.box, (2, 2))
    places = np.array([mark.points for mark in drawn.marks if mark.words]) - corner
    assert np.minimum(places, size - places).min() > 0.8 * drawn.body


def test_without_the_patients_side_it_is_the_images():
    assert "convex to the image's right" in sentence(DOUBLE) and "right thoracic" not in sentence(DOUBLE)
    assert "the image's" in remarks(DOUBLE)[0]


@pytest.mark.parametrize(
    ("degrees", "start"), [(6, "No curve of 10°"), (10, "Borderline"), (14, "Borderline")]
)
def test_an_angle_near_the_threshold_is_not_called_scoliosis(degrees, start):
    said = sentence(a_film(curve_tilts(degrees)))
    assert said.startswith(start) and "scoliosis" not in said.lower()


def test_a_film_that_ends_early_gives_what_is_in_view_and_says_what_is_not():
    result = a_film(curve_tilts(6)[:28])
    assert (result.verdict, result.curves[0].cobb_deg) == ("review", 6) and "L3 to L5" in result.reason
    assert "L3 to L5 not measured" in sentence(result) and "No curve" not in sentence(result)


def test_a_position_other_than_standing_is_in_the_sentence():
    assert "taken in a brace" in sentence(replace(DOUBLE, position="in brace"))
    assert "taken" not in sentence(replace(DOUBLE, position="standing"))


@quick
@given(st.floats(-10, 10), st.floats(0.1, 1))
def test_a_leaning_spine_is_out_of_balance_by_its_length_times_the_sine(tilt, pixel_mm):
    coronal = a_film(np.full(34, tilt), pixel_mm=pixel_mm).coronal
    length = 17 * 25 + 16 * 8 + 22
    assert coronal.t1_tilt_deg == tilt
    assert coronal.balance_mm == pytest.approx(length * np.sin(np.radians(tilt)) * pixel_mm, abs=1e-6)


def test_no_length_is_given_without_a_pixel_size():
    assert DOUBLE.coronal.balance_mm is None and a_lateral().sagittal.sva_mm is None


def test_a_lateral_gives_the_same_values_whichever_way_it_faces():
    right, left = (a_lateral(facing, pixel_mm=1.0) for facing in ("right", "left"))
    for result in (right, left):
        found = result.sagittal
        assert (found.kyphosis_deg, found.lordosis_deg, found.sacral_slope_deg) == (40, 55, 38)
        assert (result.verdict, result.curves) == ("measured", ())
    c7, sacrum = (
        np.mean([line.midpoint[0] for line in right.endplates[:2]]),
        right.endplates[-1].ends_px[0, 0],
    )
    assert left.sagittal.sva_mm == pytest.approx(right.sagittal.sva_mm) == c7 - sacrum
    assert [wedge.wedge_deg for wedge in left.wedges] == [wedge.wedge_deg for wedge in right.wedges]
    assert "kyphosis (T4 to T12) 40°" in sentence(right) and facts(left)["Sacral slope"] == "38°"


def test_a_doubtful_line_marks_the_lateral_angles_that_rest_on_it_until_it_is_dragged():
    doubted = editing.with_judgement(a_lateral(), "S1", "upper", False)
    assert (doubted.verdict, doubted.sagittal.doubtful) == ("review", ("lordosis_deg", "sacral_slope_deg"))
    assert sagittal_lines(doubted)["lordosis_deg"] == (26, 36)
    dragged = editing.with_line(doubted, "s1", "upper", [[0, 0], [10, 10]])
    assert (dragged.verdict, dragged.sagittal.lordosis_deg) == ("measured", 62)


def test_a_lateral_with_uncertain_levels_is_for_review_until_one_is_named():
    unsure = a_lateral(levels_certain=False)
    assert (unsure.verdict, editing.with_level(unsure, 18, "S1").verdict) == ("review", "measured")


def test_naming_one_vertebra_renames_all_and_shows_what_is_missing():
    result = editing.with_level(replace(DOUBLE, levels_certain=False), "T1", "c7")
    assert (result.curves[0].upper_level, result.levels_certain) == ("T4", True)
    assert result.levels_in_view == ("C7", "L4") and "L5 not measured" in sentence(result)


def test_a_film_may_lack_only_t1_and_only_if_its_curve_starts_lower():
    tilts = curve_tilts(48, 10)
    films = a_film(tilts[2:], "T2"), a_film(np.linspace(-20, 20, 32), "T2"), a_film(tilts[:32])
    assert [film.verdict for film in films] == ["measured", "review", "review"]


def test_a_sixth_lumbar_vertebra_can_be_named():
    assert editing.with_level(DOUBLE, 16, "L6").levels_in_view == ("T2", "L6")


@pytest.mark.parametrize("ends", [("T6", "T11"), (5, 10), ("5", " t11"), [("T11", "T6")], np.array([5, 10])])
def test_end_vertebrae_are_given_by_name_or_number(ends):
    result = editing.with_end_vertebrae(DOUBLE, ends)
    assert result.end_vertebrae == ((5, 10),) and len(result.curves) == 1


def test_chosen_ends_outlast_other_edits_but_not_their_own_line():
    chosen = editing.with_patient_side(editing.with_end_vertebrae(DOUBLE, (5, 10)), "left")
    assert editing.without_line(chosen, 2, "upper").end_vertebrae == ((5, 10),)
    without = editing.without_line(chosen, 5, "upper")
    assert (without.end_vertebrae, without.curves[0].cobb_deg) == ((), 48)
    restored = editing.with_line(without, 5, "upper", DOUBLE.endplates[10].ends_px)
    assert [(line.level, line.side) for line in restored.endplates] == [
        (e.level, e.side) for e in DOUBLE.endplates
    ]


@pytest.mark.parametrize(
    ("edit", "arguments", "cause"),
    [
        (editing.with_end_vertebrae, [("C3", "T5")], "T1 to L5"),
        (editing.with_end_vertebrae, [("T5",)], "in pairs"),
        (editing.with_level, [0, "T14"], "not a level"),
        (editing.with_level, [0, "L4"], "beyond"),
        (editing.with_line, [0, "upper", [[1, 1], [1, 1]]], "apart"),
        (editing.with_line, [0, "upper", [[1, 1], [np.nan, 2]]], "numbers"),
        (editing.with_line, [0, "top", [[1, 1], [2, 2]]], "'upper' or 'lower'"),
        (editing.with_patient_side, ["L"], "'left' or 'right'"),
    ],
)
def test_an_edit_that_makes_no_sense_is_refused(edit, arguments, cause):
    with pytest.raises(InputError, match=cause):
        edit(DOUBLE, *arguments)


def test_a_result_of_the_first_format_keeps_its_side_ends_and_pixel_shape_through_edits():
    lines = [replace(line, tilt_deg=tilt_of(line.ends_px, 2.0), level=None) for line in DOUBLE.endplates]
    then = with_angles(Measurement("measured", None, patient_side_on_right="left"), lines, (5, 10))
    now = editing.from_format_1(Measurement(then.verdict, then.reason, then.endplates, then.curves))
    assert (now.aspect, now.patient_side_on_right, now.end_vertebrae) == (2.0, "left", ((5, 10),))
    assert "from vertebra 5 to 10" in sentence(now)
