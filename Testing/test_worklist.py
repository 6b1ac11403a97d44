"""The worklist puts the worst first, and keeps users' text as text."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from stored_cases import a_ct, a_film
from true_screenings import true_screening, with_changes

from spinemetry.cases.applying import as_read
from spinemetry.cases.deciding import new_decision
from spinemetry.cases.result_file import result_document
from spinemetry.cases.stored_case import StoredCase
from spinemetry.endplates.angles import with_angles
from spinemetry.endplates.result import Endplate, Measurement
from spinemetry.reports.case_row import case_row
from spinemetry.reports.index_page import index_page
from spinemetry.reports.liaison import Month, monthly_audit, referrals
from spinemetry.reports.measurement_tables import table_heading, table_lines
from spinemetry.reports.worklist import Row, worklist_csv, worst_first

WEDGE = ("wedge", 0.35)


def row_for(name, measured, **choices):
    decisions = (new_decision(measured, "AB", **choices),) if choices else ()
    document = result_document(measured, name)
    return case_row(
        StoredCase(Path(name), document, False, measured, decisions, as_read(measured, decisions))
    )


def a_ct_row(name, loss, **choices):
    return row_for(name, true_screening("T12", "L2", L1=("wedge", loss)), **choices)


def a_film_row(name, degrees):
    return row_for(name, a_film(degrees))


def test_a_result_becomes_plain_json_without_its_pictures():
    screening = true_screening("T12", "L2", L1=("wedge", 0.35))
    screening = replace(screening, vertebrae=(replace(screening.vertebrae[1], trabecular_hu=float("nan")),))
    document = json.loads(json.dumps(result_document(screening, "ct.nii"), allow_nan=False))
    [vertebra] = document["vertebrae"]
    assert (vertebra["level"], vertebra["grade"], vertebra["trabecular_hu"]) == ("L1", 2, None)
    assert list(vertebra["heights_mm"]) == ["anterior", "middle", "posterior"]
    assert len(vertebra["outline_lps"]) == 33 and document["models"] == ["truth"] and "spine" not in document


def test_the_worst_come_first_and_failures_before_the_healthy():
    rows = [
        a_ct_row("severe", 0.5),
        a_ct_row("moderate", 0.35),
        a_ct_row("settled", 0.5, confirm=True),
        a_ct_row("mild", 0.22),
        Row("failed", "failed", "failed"),
        a_film_row("large", 41),
        a_film_row("small", 12),
        Row("porous", "z", "no_fracture_found", bone="low", bone_notes="low density (81 HU)"),
        Row("odd", "y", "no_fracture_found", bone_notes="T9 dense"),
        a_ct_row("normal", 0.05),
    ]
    assert worst_first(rows[::-1]) == rows
    assert rows[1].finding == "L1 moderate (35% anterior height loss, wedge)"
    assert (rows[1].levels_assessed, rows[5].finding) == ("T12 L1 L2", "Cobb 41°")


def test_a_row_keeps_the_doubts_that_its_report_shows():
    assert "numbering" in row_for("ct", replace(a_ct(), levels_certain=False)).doubts
    row = row_for("film", a_film(), lines={(0, "upper"): False})
    assert row.finding == "Cobb 30° (doubtful)" and "doubtful endplate" in row.reason + row.doubts


def test_each_patient_with_a_confirmed_fracture_is_listed_once_and_unnamed_ones_apart():
    rows = [
        row_for("old", a_ct("P1", "2024-01-05", T12=WEDGE), confirm=True, referred=True),
        row_for("referred", a_ct("P2", T12=WEDGE), confirm=True, referred=True),
        row_for("new", a_ct("P1", T12=WEDGE), grades={"T12": 2, "L2": 1}),
        row_for("unread", a_ct("P3", T12=WEDGE)),
        row_for("dismissed", a_ct("P4", T12=WEDGE), dismiss=True),
        *(row_for(name, a_ct(None, T12=WEDGE), confirm=True) for name in ("x", "y")),
        row_for("film", a_film(), confirm=True),
    ]
    listed = {referral.case: referral for referral in referrals(rows)}
    assert {case: referral.status for case, referral in listed.items()} == {
        **dict.fromkeys(("new", "x", "y"), "confirmed"),
        "referred": "referred",
    }
    assert (listed["new"].fractures, listed["new"].other_cases) == ("T12 moderate; L2 mild", "old")


def test_the_audit_counts_alerts_as_they_were_measured():
    rows = [
        row_for("referred", a_ct(T12=WEDGE), confirm=True, referred=True),
        row_for("dismissed", a_ct(T12=WEDGE), dismiss=True),
        row_for("unread", a_ct(T12=WEDGE)),
        row_for("missed", a_ct(), grades={"L1": 2}),
        row_for("clear", a_ct()),
        row_for("earlier", a_ct(study_date="2025-02-28")),
        row_for("film", a_film()),
        Row("damaged", "damaged", "failed", kind="ct"),
    ]
    assert monthly_audit(rows) == [
        Month(
            "2025-03", 5, 0, alerted=3, confirmed=2, dismissed=1, referred=1, unread=1, share_confirmed=1 / 3
        ),
        Month("2025-02", 1, 0, 0, 0, 0, 0, 0, None),
        Month(
            "",
            screened=0,
            failed=1,
            alerted=0,
            confirmed=0,
            dismissed=0,
            referred=0,
            unread=0,
            share_confirmed=None,
        ),
        Month("All", 6, 1, 3, 2, 1, 1, 1, 1 / 3),
    ]


def table_of(name, result):
    text = table_heading(name) + table_lines(row_for("case", result), result)[name]
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))


def test_each_vertebra_has_a_row_with_its_own_reason_and_heights():
    screening = replace(true_screening("T12", "L2", L1=("wedge", 0.35)), reason="of the scan")
    rows = table_of("all-vertebrae.csv", screening)
    assert [(r["level"], r["grade"], r["reason"]) for r in rows] == [
        ("T12", "0", ""),
        ("L1", "2", ""),
        ("L2", "0", ""),
    ]
    assert float(rows[1]["anterior_mm"]) == pytest.approx(screening.vertebrae[1].heights_mm.anterior)


def test_a_vertebras_row_has_its_finding_and_its_doubt():
    changes = {"near_grade_boundary": True, "signs": ("step", "band"), "height_loss_range": (0.3, 0.4)}
    row = table_of("all-vertebrae.csv", with_changes(a_ct(T12=WEDGE), "T12", **changes))[2]
    columns = ("near_grade_boundary", "finding", "signs", "height_lost", "height_loss_high", "study_date")
    assert [row[name] for name in columns] == [
        "True",
        "fracture",
        "step; band",
        "anterior",
        "0.4",
        "2025-03-10",
    ]


def test_each_line_and_angle_has_a_row():
    lines = [
        Endplate(vertebra, side, np.array([[0, y], [40, y + 1]]), tilt, True)
        for vertebra, side, y, tilt in [(0, "upper", 0, -9.0), (0, "lower", 20, -5.0), (1, "lower", 50, 6.0)]
    ]
    measurement = with_angles(Measurement("measured", None), lines)
    assert [(r["tilt_deg"], r["right_y"]) for r in table_of("all-endplates.csv", measurement)][1] == (
        "-5.0",
        "21",
    )
    angles = [
        (r["kind"], r["angle_deg"], r["lower_vertebra"]) for r in table_of("all-angles.csv", measurement)
    ]
    assert angles == [("cobb", "15.0", "1"), ("vertebral", "4.0", "0")]


def cell_for(patient_id):
    [row] = csv.DictReader(io.StringIO(worklist_csv([Row("c", "s", "review", patient_id=patient_id)])))
    return row["patient_id"]


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "00123", "12345678901234567", "12E4", "3-4", "MAR1"]
)
def test_text_that_a_spreadsheet_would_run_or_convert_is_marked_as_text(text):
    assert cell_for(text) == f"'{text}"


def test_a_formula_cannot_start_with_a_wide_sign():
    assert cell_for("\N{FULLWIDTH EQUALS SIGN}1+1").startswith("'")


def test_a_formula_cannot_start_after_a_semicolon_or_a_line_break():
    assert cell_for("a;=1\r\n=2") == "a;'=1  =2"


@pytest.mark.parametrize("text", ["1234567", "LIDC-IDRI-0001", "Ørsted, 北京", 'a "b"', "1.2.840.10008"])
def test_other_text_is_left_as_it_is(text):
    assert cell_for(text) == text


def test_text_cannot_become_markup_in_the_index():
    markup = '"><img src=x>'
    html = index_page([Row(*[markup] * 7, levels_assessed=markup)])
    assert "<img" not in html and "&lt;img src=x&gt;" in html
