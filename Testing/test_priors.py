"""Comparing a patient's studies, and linking them in a folder of results."""

import json
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from stored_cases import a_film, first_release_results, stored, table_in
from true_screenings import true_screening, with_changes, without_assessing

import spinemetry
from spinemetry.cases.comparison import AMBIGUOUS, TOO_FEW
from spinemetry.cases.priors import LINKS, earlier_folders, is_identifying, link_in_order
from spinemetry.errors import InputError
from spinemetry.fractures.result import Heights
from spinemetry.reports.comparison_wording import comparison_rule
from spinemetry.reports.results_folder import ResultsFolder
from spinemetry.reports.summary import summary
from spinemetry.simulation.ct import SPINE, synthetic_ct

WEDGE, SLIGHT = ("wedge", 0.32), ("wedge", 0.16)


def scan(date=None, first="T9", last="L3", patient="P1", header=(), **fractures):
    """From the phantom's truth. A loss under 20% passes as normal."""
    screening = true_screening(first, last, spacing=6.0, **fractures)
    info = replace(screening.scan, patient_id=patient, study_date=date, **dict(header))
    return replace(screening, scan=info, spine=None)


def misnamed(screening):
    vertebrae = tuple(replace(v, level=SPINE[SPINE.index(v.level) + 1]) for v in screening.vertebrae)
    return replace(screening, vertebrae=vertebrae, levels_certain=False)


def moved(screening, move):
    vertebrae = (
        replace(v, outline_lps=move(v.outline_lps), centre_lps=move(v.centre_lps))
        for v in screening.vertebrae
    )
    return replace(screening, vertebrae=tuple(vertebrae))


def statuses(earlier, later):
    return {change.level: change.status for change in spinemetry.compare(earlier, later).changes}


def folder_of(out, **results):
    folders = [stored(out, name, result) for name, result in results.items()]
    ResultsFolder(out).refresh()
    return folders


def test_each_vertebra_is_new_worse_unchanged_or_not_comparable():
    earlier = scan(None, "T8", "L3", T10=("wedge", 0.26), L3=WEDGE)
    later = without_assessing(
        scan(None, "T7", "L2", T10=("wedge", 0.45), L1=SLIGHT, L3=WEDGE), "T8", "cement"
    )
    assert list(statuses(earlier, later).items()) == [
        *(("T7", "not_comparable"), ("T8", "not_comparable"), ("T9", "unchanged"), ("T10", "worse")),
        *(("T11", "unchanged"), ("T12", "unchanged"), ("L1", "new"), ("L2", "unchanged")),
        ("L3", "not_comparable"),
    ]
    new = spinemetry.compare(earlier, later).of(6)
    assert (new.height, new.change_mm) == ("anterior", pytest.approx(-0.16 * new.earlier_mm))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.tuples(*[st.floats(-180, 180)] * 3), st.floats(-900, 900), st.integers(0, 2), st.integers(3, 4))
def test_matching_needs_no_names_no_common_position_and_no_unbroken_chain(angles, shift, top, missed):
    earlier = scan(None, "T8", "L4")
    turn = Rotation.from_euler("xyz", angles, degrees=True)
    later = moved(misnamed(earlier), lambda points: turn.apply(np.array(points)) + shift)
    kept = [i for i in range(top, len(earlier.vertebrae)) if i != missed]
    changes = spinemetry.compare(
        earlier, replace(later, vertebrae=tuple(later.vertebrae[i] for i in kept))
    ).changes
    assert [c.earlier_index for c in changes if c.index is not None] == kept
    assert {c.status for c in changes if c.index is not None} == {"unchanged"}


def test_another_persons_spine_is_not_compared():
    comparison = spinemetry.compare(scan(), moved(scan(), lambda points: points * [1, 0.93, 1.06]))
    assert comparison.changes == ()
    assert "one person's" in comparison.reason


def test_scans_that_barely_overlap_are_not_compared():
    assert spinemetry.compare(scan(None, "T5", "T11"), scan(None, "T11", "L4")).reason == TOO_FEW


def test_a_spine_that_repeats_itself_is_ambiguous():
    three = scan(None, "T11", "L1")
    again = moved(three, lambda points: points - np.array([0, 0, 95]))
    comparison = spinemetry.compare(replace(three, vertebrae=three.vertebrae + again.vertebrae), three)
    assert (comparison.changes, comparison.reason) == ((), AMBIGUOUS)


def test_swapped_or_unlike_arguments_are_refused():
    assert "later date" in spinemetry.compare(scan("2025-01-01", L1=WEDGE), scan("2024-01-01")).reason
    with pytest.raises(InputError, match="two CT results or two film results"):
        spinemetry.compare(scan(), a_film())


def with_heights(screening, changes_mm, **fields):
    vertebrae = (
        replace(v, heights_mm=Heights(*(np.array([*vars(v.heights_mm).values()]) + change)), **fields)
        for v, change in zip(screening.vertebrae, changes_mm, strict=True)
    )
    return replace(screening, vertebrae=tuple(vertebrae))


@pytest.mark.parametrize(
    ("changes_mm", "fields", "status"),
    [
        pytest.param([0, 0, 0, -1.6, 0, 0, 0], {}, "new", id="sharp"),
        pytest.param([0, 0, 0, -1.1, 0, 0, 0], {}, "unchanged", id="small"),
        pytest.param([0, 0, 0, (-1.8, -1.3, -0.4), 0, 0, 0], {}, "new", id="wedge"),
        pytest.param([0, 0, 0, (-1.8, 0.2, 0.3), 0, 0, 0], {}, "unchanged", id="one stray height"),
        pytest.param([0, 0, 0, (0, 0, -3.5), 0, 0, 0], {}, "new", id="back wall alone"),
        pytest.param(
            [0, 0, 0, -1.6, 0, 0, 0], {"height_loss_range": (0.0, 0.25)}, "unchanged", id="wide range"
        ),
        pytest.param([0, 0, 0, -5.5, 0, 0, 0], {"height_loss_range": (0.0, 0.9)}, "new", id="usual rule"),
        pytest.param([0.8, -0.9, 0.7, -1.6, 0.9, -0.8, -0.7], {}, "unchanged", id="scatter"),
        pytest.param([-0.8, -0.8, -0.8, -1.6, -0.8, -0.8, -0.8], {}, "unchanged", id="all read lower"),
        pytest.param([-4, -4, -4, -4, -4, -4, 0], {}, "new", id="many at once"),
        pytest.param([0, 0, 0, 4, 0, 0, 0], {}, "not_comparable", id="grown"),
    ],
)
def test_the_threshold_follows_what_the_two_scans_can_tell(changes_mm, fields, status):
    assert statuses(scan(), with_heights(scan(), changes_mm, **fields))["T12"] == status


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.floats(-8, 3)] * 3), min_size=7, max_size=7), st.floats(0.01, 0.9))
def test_a_loss_is_a_measured_fall_past_a_threshold_never_stricter_than_the_usual_rule(changes_mm, doubt):
    earlier = scan()
    later = with_heights(earlier, changes_mm, height_loss_range=(0.0, doubt))
    for change, moves in zip(spinemetry.compare(earlier, later).changes, changes_mm, strict=True):
        before = vars(earlier.vertebrae[change.index].heights_mm)
        assert change.change_mm == pytest.approx(
            dict(zip(before, moves, strict=True))[change.height], abs=1e-9
        )
        assert change.is_loss == (-change.change_mm >= change.threshold_mm)
        assert change.is_loss or all(
            -move < max(0.2 * mm, 4) + 1e-9 for move, mm in zip(moves, before.values(), strict=True)
        )


@cache
def screened(first, last, seed, **fractures):
    levels = SPINE[SPINE.index(first) : SPINE.index(last) + 1]
    return spinemetry.screen(synthetic_ct(levels, fractures, (1.4, 1.4, 1.5), seed).ct)


def test_screened_scans_are_compared_from_their_stored_results(tmp_path):
    earlier = stored(tmp_path, "a", screened("T9", "L2", 0))
    later = stored(tmp_path, "b", screened("T10", "L3", 1, T12=("wedge", 0.18)))
    earlier, later = spinemetry.load(earlier), spinemetry.load(later)
    assert all(vertebra.look for vertebra in earlier.vertebrae)
    judged = [c.status for c in spinemetry.compare(earlier, later).changes if c.change_mm is not None]
    assert judged == ["unchanged", "unchanged", "new", "unchanged", "unchanged"]


def test_looks_tell_strangers_apart_whose_outlines_agree():
    earlier = screened("T9", "L2", 0)
    others = tuple(replace(v, look=v.look[700:-4] + v.look[:700] + v.look[-4:]) for v in earlier.vertebrae)
    rough = moved(replace(earlier, vertebrae=others), lambda points: points * 1.02)
    assert "don't match" in spinemetry.compare(earlier, rough).reason
    assert spinemetry.compare(earlier, moved(earlier, lambda points: points * 1.02)).reason is None


def test_a_damaged_look_leaves_the_outlines_to_speak():
    earlier = screened("T9", "L2", 0)
    later = replace(earlier, vertebrae=tuple(replace(v, look="é?") for v in earlier.vertebrae))
    assert "unchanged" in statuses(earlier, later).values()


def test_results_of_the_first_release_can_be_compared(tmp_path):
    for folder in first_release_results(tmp_path).values():
        result = spinemetry.load(folder)
        assert "unchanged" in {change.status for change in spinemetry.compare(result, result).changes}


def test_a_new_loss_is_flagged_in_a_scan_that_alone_is_cleared_whichever_came_first(tmp_path):
    [later] = folder_of(tmp_path, a=scan("2025-03-10", L1=SLIGHT))
    assert spinemetry.load(later).verdict == "no_fracture_found"
    [earlier] = folder_of(tmp_path, b=scan("2024-03-10"))
    result = spinemetry.load(later)
    assert (result.verdict, spinemetry.load(earlier).verdict) == ("review", "no_fracture_found")
    assert "L1 is new since 2024-03-10 (anterior height down 4.1 mm, 16%)" in summary(result)
    assert "new since 2024-03-10" in (later / "report.html").read_text()
    assert "20% and at least 4 mm" in comparison_rule(result)
    assert table_in(tmp_path / "worklist.csv")[0]["change"] == "L1 new since 2024-03-10"

    spinemetry.decide(later, "AB", dismiss=True)
    assert spinemetry.load(later).verdict == "no_fracture_found"
    assert "new since" not in summary(spinemetry.load(later))


def test_an_unchanged_finding_shows_the_decision_and_sorts_below_a_new_one(tmp_path):
    first, _, third, *_ = folder_of(
        tmp_path,
        first=scan("2023-01-05", L1=WEDGE),
        second=scan("2024-01-05", L1=WEDGE),
        third=scan("2025-01-05", L1=WEDGE),
        before=scan("2024-01-05", patient="P2"),
        slight=scan("2025-01-05", patient="P2", L1=SLIGHT),
    )
    spinemetry.decide(first, "AB", confirm=True)
    assert "L1 is unchanged since 2024-01-05 (confirmed by AB on 20" in summary(spinemetry.load(third))
    assert "confirmed by AB" in (third / "report.html").read_text()
    order = [row["case"] for row in table_in(tmp_path / "worklist.csv")]
    assert order.index("slight") < order.index("third") < order.index("before")


def test_a_dismissal_does_not_outlive_a_loss_of_height(tmp_path):
    scans = (
        scan("2023-01-05", L1=("wedge", 0.22)),
        *(scan(f"{y}-01-05", L1=("wedge", 0.4)) for y in (2024, 2025)),
    )
    first, second, third = folder_of(tmp_path, **dict(zip("abc", scans, strict=True)))
    spinemetry.decide(first, "AB", dismiss=True)
    assert "L1 is new since 2023-01-05" in summary(spinemetry.load(second))
    assert "dismissed" not in summary(spinemetry.load(third))


def test_a_dismissal_made_without_the_earlier_study_does_not_hide_a_new_loss(tmp_path):
    [later] = folder_of(tmp_path, b=scan("2025-01-05", L1=("wedge", 0.22)))
    spinemetry.decide(later, "AB", dismiss=True)
    folder_of(tmp_path, a=scan("2024-01-05"))
    result = spinemetry.load(later)
    assert (result.status, result.verdict) == ("unread", "review") and "L1 is new since" in summary(result)
    spinemetry.decide(later, "AB", dismiss=True)
    assert spinemetry.load(later).status == "dismissed"


def test_a_fracture_that_cost_no_height_is_not_called_an_unchanged_finding(tmp_path):
    broken = replace(with_changes(scan("2025-01-05"), "L1", finding="fracture"), verdict="review")
    _, later = folder_of(tmp_path, a=scan("2024-01-05"), b=broken)
    assert "height of L1 is unchanged since 2024-01-05, but it wasn't flagged" in summary(
        spinemetry.load(later)
    )
    row = ResultsFolder(tmp_path).row("b")
    assert row.novelty == 1 and "not flagged then" in row.change


def test_a_damaged_decision_on_the_earlier_study_does_not_clear_the_later(tmp_path):
    earlier, _ = folder_of(tmp_path, a=scan("2024-01-05"), b=scan("2025-01-05", L1=SLIGHT))
    (earlier / "decisions").mkdir()
    (earlier / "decisions" / "cut.json").write_text("{")
    assert [row.verdict for row in ResultsFolder(tmp_path).refresh()] == ["review", "failed"]


def test_cases_are_compared_by_their_folders_too(tmp_path):
    earlier, later = stored(tmp_path, "a", scan()), stored(tmp_path, "b", scan(L1=SLIGHT))
    assert statuses(str(earlier), later) == statuses(earlier, scan(L1=SLIGHT)) == statuses(scan(), later)
    assert statuses(earlier, later)["L1"] == "new"


def test_a_confirmed_fracture_is_not_lost_to_a_scan_that_would_pass_it(tmp_path):
    first, second = folder_of(tmp_path, a=scan("2024-01-05", L1=SLIGHT), b=scan("2025-01-05", L1=SLIGHT))
    spinemetry.decide(first, "AB", fractures=["L1"])
    assert "No vertebral fracture found" not in summary(spinemetry.load(second))
    assert ResultsFolder(tmp_path).row("b").novelty == 2


def test_a_fracture_that_is_cut_off_has_not_healed(tmp_path):
    _, later = folder_of(tmp_path, a=scan("2024-01-05", L3=WEDGE), b=scan("2025-01-05", "T8", "L1", L3=WEDGE))
    assert "L3 had a fracture in the scan of 2024-01-05, and is not comparable" in summary(
        spinemetry.load(later)
    )


def test_what_the_latest_study_misses_is_sought_in_older_ones(tmp_path):
    *_, latest = folder_of(
        tmp_path, a=scan("2023-01-05"), b=scan("2024-01-05", "T8", "L1"), c=scan("2025-01-05", L3=SLIGHT)
    )
    changes = spinemetry.load(latest).comparison.changes
    assert {(c.level, c.status, c.since) for c in changes} >= {
        ("L1", "unchanged", "2024-01-05"),
        ("L3", "new", "2023-01-05"),
    }


def test_a_certain_numbering_carries_over_and_decisions_use_it(tmp_path):
    _, later = folder_of(tmp_path, a=scan("2024-01-05", "T10"), b=misnamed(scan("2025-01-05", L1=WEDGE)))
    result = spinemetry.load(later)
    assert ([v.level for v in result.vertebrae], result.levels_certain) == (list(SPINE[8:15]), True)
    assert json.loads((later / "result.json").read_text())["vertebrae"][4]["level"] == "L1"
    spinemetry.decide(later, "AB", grades={"L1": 3})
    assert [v.grade == 3 for v in spinemetry.load(later).vertebrae].index(True) == 4


def test_a_readers_numbering_beats_a_certain_one_but_not_a_later_readers(tmp_path):
    earlier, later = folder_of(tmp_path, a=scan("2024-01-05"), b=scan("2025-01-05"))
    spinemetry.decide(earlier, "AB", levels={"T9": "T8"})
    assert spinemetry.load(later).vertebrae[0].level == "T8"
    spinemetry.decide(later, "CD", levels={"T8": "T10"})
    assert spinemetry.load(later).vertebrae[0].level == "T10"


@pytest.mark.parametrize(
    ("earlier", "later", "links"),
    [
        ({}, {}, True),
        ({"patient": "P2"}, {}, False),
        ({"header": {"issuer_of_patient_id": "North"}}, {"header": {"issuer_of_patient_id": "South"}}, False),
        ({"patient": "Anonymous"}, {"patient": "Anonymous"}, False),
        ({"patient": None}, {"patient": None}, False),
        ({"date": None}, {}, False),
        ({"header": {"study_uid": "1.2"}}, {"header": {"study_uid": "1.2"}}, False),
        ({"date": "2025-01-05"}, {}, False),
        (
            {"date": "2025-01-05", "header": {"study_time": "08:00:00"}},
            {"header": {"study_time": "19:00:00"}},
            True,
        ),
    ],
)
def test_studies_are_linked_by_patient_issuer_and_time(tmp_path, earlier, later, links):
    a, b = folder_of(tmp_path, a=scan(**{"date": "2024-01-05", **earlier}), b=scan("2025-01-05", **later))
    assert (earlier_folders(a), earlier_folders(b)) == ((), (a,) * links)


def test_placeholders_identify_nobody():
    placeholders = [
        "",
        " ",
        "0",
        "000-000",
        "ANON",
        "Anonymized",
        "unknown",
        "N/A",
        "-",
        "Patient ID",
        "XXXX",
    ]
    assert not any(map(is_identifying, placeholders))
    assert all(map(is_identifying, ["1", "00123", "ANON0042", "Patient 7", "RX1234", "患者"]))


def test_links_follow_a_removed_case_and_survive_damage(tmp_path):
    a, b, c = folder_of(tmp_path, a=scan("2023-01-05"), b=scan("2024-01-05"), c=scan("2025-01-05"))
    shutil.rmtree(b)
    assert spinemetry.load(c).comparison.since == "2023-01-05"
    for text in ("{", '{"format": 1, "earlier": ["..", "../a", 3]}'):
        (c / LINKS).write_text(text)
        assert spinemetry.load(c).comparison is None
        ResultsFolder(tmp_path).refresh()
        assert earlier_folders(c) == (a,)


def test_films_are_linked_with_films_by_header_or_in_a_given_order(tmp_path):
    def film(degrees, date=None):
        return replace(a_film(degrees), scan=scan(date).scan)

    _, _, later, *undated = folder_of(
        tmp_path,
        a=film(20, "2023-01-05"),
        ct=scan("2024-01-05"),
        b=film(30, "2025-01-05"),
        y=film(20),
        x=film(21),
    )
    assert spinemetry.load(later).comparison.status == "worse"
    link_in_order(undated)
    ResultsFolder(tmp_path).refresh()
    assert spinemetry.load(undated[1]).comparison.status == "unchanged"


def test_real_repeat_scans_are_unchanged_and_strangers_are_refused(data):
    a, b, other = (spinemetry.screen(data / "ct" / name) for name in ("HCC_005-a", "HCC_005-c", "HCC_007-a"))
    judged = [change for change in spinemetry.compare(a, b).changes if change.change_mm is not None]
    assert len(judged) >= 5
    assert {change.status for change in judged} == {"unchanged"}
    assert spinemetry.compare(a, other).changes == ()


def test_a_fracture_added_by_a_reader_does_not_shift_the_comparison(tmp_path):
    _, later = folder_of(tmp_path, a=scan("2024-01-05"), b=scan("2025-01-05", L1=SLIGHT))
    spinemetry.decide(later, "AB", missed={"T7": 2})
    result = spinemetry.load(later)
    [new] = [change for change in result.comparison.changes if change.is_loss]
    assert result.vertebrae[new.index].level == "L1"
