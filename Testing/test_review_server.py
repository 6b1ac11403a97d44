"""The reading page's server: whom it answers, what it serves, and what it makes of wrong requests."""

import json
import re
import shutil
import socket
from dataclasses import replace
from html import unescape

import pytest
from reading_room import a_picture_of, a_worklist, add_case
from stored_cases import a_ct, a_film, first_release_results, stored

import spinemetry
from spinemetry.cases.replacing import store
from spinemetry.cli import main
from spinemetry.endplates.editing import with_level
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.reports.case_files import case_files
from spinemetry.reports.results_folder import ResultsFolder
from spinemetry.reports.worklist import Row
from spinemetry.review.listing import CaseList
from spinemetry.review.query import Query
from spinemetry.review.server import create_app, create_server
from spinemetry.studies import merged

OWN = "http://127.0.0.1:8123"


class Visitor:
    def __init__(self, out):
        self.app = create_app(CaseList(out), "AB", lambda: None)
        self.root = f"/{self.app.config['TOKEN']}/"

    def open(self, path, **options):
        path = path if path.startswith("/") else self.root + path
        return self.app.test_client().open(path, base_url=OWN, **options)

    def text(self, path):
        response = self.open(path)
        assert response.status_code == 200, response.text
        return response.text

    def decide(self, case, headers=None, **sent):
        return self.open(
            f"case/{case}/decisions", method="POST", json={"reader": "AB", **sent}, headers=headers
        )


@pytest.fixture
def a_folder(tmp_path):
    return a_worklist(tmp_path / "out")


@pytest.fixture
def a_visitor(a_folder):
    return Visitor(a_folder)


def panes(html):
    return re.findall(r'<figure class="pane" id="([^"]+)"', html)


@pytest.mark.parametrize("path", ["/", "/referrals.csv", "/static/case.js", "/wrong/", "/é/case/one/"])
def test_nothing_is_served_without_the_token(a_folder, path):
    visitor = Visitor(a_folder)
    response = visitor.open(path)
    assert response.status_code == 403
    assert visitor.root.strip("/") not in response.text + str(response.headers)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:8123"},
        {"Host": "127.0.0.1:9"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(a_folder, a_visitor, headers):
    assert a_visitor.open("", headers=headers).status_code == 403
    assert a_visitor.decide("one", headers, action="confirm_all").status_code == 403
    assert spinemetry.load(a_folder / "one").decisions == ()


def test_the_browsers_ticket_works_once(a_visitor):
    ticket = f"/{a_visitor.app.config['TICKET']}"
    assert a_visitor.open(ticket).location == a_visitor.root
    assert a_visitor.open(ticket).status_code == 403


def test_it_listens_on_loopback_and_names_a_port_in_use(a_visitor):
    server = create_server(a_visitor.app)
    assert server.socket.getsockname()[0] == "127.0.0.1"
    server.task_dispatcher.shutdown()
    server.close()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use"):
        create_server(a_visitor.app, taken.getsockname()[1])


def test_nothing_outside_the_folder_is_served(a_folder, tmp_path):
    outside = add_case(tmp_path / "other", "secret", a_ct("SECRET"))
    shutil.copy(outside / "result.json", tmp_path)
    (a_folder / "linked").symlink_to(outside)
    (a_folder / "two" / "images.npz").unlink()
    (a_folder / "two" / "images.npz").symlink_to(outside / "images.npz")
    visitor = Visitor(a_folder)
    paths = ["case/../", "case/%2e%2e/", "case/..%2fother%2fsecret/", "case/linked/", "case/%00/"]
    for path in [*paths, "case/two/pixels/0-slab", "case/one/result.json", "static/../server.py"]:
        assert visitor.open(path).status_code in (403, 404), path
    assert "SECRET" not in visitor.text("")


def test_pages_leave_nothing_in_the_cache_and_run_only_their_own_scripts(a_visitor):
    for path in ("", "case/one/", "case/one/pixels/0-coronal", "case/film/report", "referrals.csv"):
        headers = a_visitor.open(path).headers
        assert headers["Cache-Control"] == "no-store"
        assert re.search(r"script-src 'self'( 'sha256-\S+')?;", headers["Content-Security-Policy"])


def test_text_from_headers_names_and_readers_stays_text(a_folder):
    odd = '"><img src=x> #?%'
    ct = a_ct(odd, L1=("wedge", 0.35))
    add_case(a_folder, odd, replace(ct, scan=replace(ct.scan, accession_number=odd, sex=odd, notes=(odd,))))
    spinemetry.decide(a_folder / odd, odd, confirm=True, note=odd)
    visitor = Visitor(a_folder)
    link = unescape(re.search('<td><a href="([^"]+)"', visitor.text("referrals"))[1])
    for path in (
        "",
        f"?find={odd[:13]}&first={odd[:13]}&sort={odd[:13]}",
        "referrals",
        link,
        f"{link}report",
    ):
        assert "<img src=x" not in visitor.text(path)


@pytest.mark.parametrize(
    ("case", "sent", "message"),
    [
        ("one", {"action": "explode", "target": "L1"}, "no decision"),
        ("one", {"action": "grade", "target": "1,2", "grade": 1}, "no decision"),
        ("one", {"action": "grade", "target": "L1", "grade": 7}, "A grade is"),
        ("one", {"action": "rename", "target": "L1", "level": ""}, "not a level"),
        ("one", {"action": "confirm_all", "reader": " "}, "reader's name"),
        ("one", {"action": "confirm_all", "version": "old"}, "measured again"),
        ("one", {"action": "undo"}, "no decision to undo"),
        ("clear", {"action": "refer"}, "confirmed"),
        ("film", {"action": "move", "target": "0-upper", "ends": [[1, 1], [1, 1]]}, "lie apart"),
        ("film", {"action": "set_ends", "upper": "3", "lower": "3"}, "must differ"),
    ],
)
def test_a_wrong_decision_is_refused_with_its_cause(a_folder, a_visitor, case, sent, message):
    response = a_visitor.decide(case, **sent)
    assert (response.status_code, message in response.text) == (400, True), response.text
    assert spinemetry.load(a_folder / case).decisions == ()


def test_dismissing_a_finding_twice_leaves_the_doubt_about_the_rest_of_the_spine(tmp_path):
    doubt = {"doubt": "a vertebra may be missing", "reason": "a vertebra may be missing"}
    add_case(tmp_path, "found", replace(a_ct("A1", L1=("wedge", 0.35)), **doubt))
    add_case(tmp_path, "doubted", replace(a_ct("B2"), verdict="review", **doubt))
    visitor = Visitor(tmp_path)
    for case in ("found", "found", "doubted"):
        assert visitor.decide(case, action="dismiss", target="L1").status_code == 200
    assert [spinemetry.load(tmp_path / case).verdict for case in ("found", "doubted")] == [
        "review",
        "no_fracture_found",
    ]


def test_a_folder_without_results_is_named(a_folder, tmp_path, capsys):
    for folder in (tmp_path / "missing", a_folder / "one"):
        assert main(["review", str(folder), "--no-browser"]) == 1
        assert str(folder) in (message := capsys.readouterr().err)
    assert "the folder above it" in message


def test_cases_of_the_first_release_open_and_keep_their_pictures_when_decided(tmp_path):
    cases = first_release_results(tmp_path)
    visitor = Visitor(tmp_path)
    for folder in cases.values():
        report = folder / "report.html"
        pictures = set(re.findall('data:image/jpeg[^"]+', report.read_text() if report.exists() else ""))
        assert bool(pictures) == folder.name.startswith("ct-edited")
        spinemetry.decide(folder, "AB", note="seen")
        for html in (visitor.text(f"case/{folder.name}/"), report.read_text()):
            assert set(re.findall('data:image/jpeg[^"]+', html)) == pictures


def test_a_case_without_a_spine_or_with_damaged_images_can_still_be_decided(a_folder):
    stored(a_folder, "none", Screening("not_assessed", "no spine was found"))
    (a_folder / "one" / "images.npz").write_bytes(b"PK")
    visitor = Visitor(a_folder)
    assert "images.npz: damaged" in visitor.text("case/one/")
    assert visitor.decide("none", action="add_missed", missed="T7", grade="2").status_code == 200
    assert "T7" in visitor.text("case/none/") and "T7" in visitor.text("case/none/report")


def test_each_series_of_a_study_has_its_views(tmp_path):
    parts = [a_ct(), a_ct(L1=("wedge", 0.35))]
    parts = [
        replace(p, scan=replace(p.scan, frame_of_reference_uid=f"1.{n}", series_number=n))
        for n, p in enumerate(parts, 1)
    ]
    add_case(tmp_path, "study", merged(parts))
    visitor = Visitor(tmp_path)
    html = visitor.text("case/study/")
    assert panes(html) == ["whole-0", "main-0", "whole-1", "main-1"]
    targets = re.findall(r'id="item-\d+"[^>]* data-for="([^"]+)"', html)
    assert len(set(targets)) == 12
    first = json.loads(unescape(re.search('data-settings="([^"]+)"', html)[1]))["first"]
    visitor.decide("study", action="confirm", target=first)
    assert [(v.level, v.series) for v in spinemetry.load(tmp_path / "study").vertebrae if v.reader] == [
        ("L1", 1)
    ]
    assert visitor.text("case/study/report").count("The spine from the side") == 2


def test_earlier_studies_are_listed_and_shown_side_by_side(tmp_path):
    for name, day, degrees in (("a", "2023-01-05", 20), ("b", "2024-02-06", 30), ("c", "2024-09-07", 45)):
        add_case(
            tmp_path,
            name,
            a_picture_of(with_level(a_film(degrees), 0, "T4"), patient_id="P-7", study_date=day),
        )
    ResultsFolder(tmp_path).refresh()
    visitor = Visitor(tmp_path)
    assert re.findall(r'case/(\w)/" title', visitor.text("?first=2024-09-01")) == ["b", "a"]
    assert panes(visitor.text("case/c/")) == ["whole", "main", "earlier"]
    for html in (visitor.text("case/c/"), (tmp_path / "c" / "report.html").read_text()):
        (x0, y0), (x1, y1), (x2, y2) = (
            map(float, at) for at in re.findall(r'cx="(\S+)" cy="(\S+)" r=', html)
        )
        assert (x1 - x0) / (x2 - x0) == pytest.approx(397 / 611, abs=0.01)
        assert (y1 - y0) / (y2 - y0) == pytest.approx(10 / 25, abs=0.01)


def test_an_earlier_scan_is_shown_beside_the_later_one_at_the_same_vertebra(tmp_path):
    add_case(tmp_path, "before", a_ct("P-8", "2024-01-05"))
    add_case(tmp_path, "after", a_ct("P-8", "2025-01-05", L1=("wedge", 0.35)))
    ResultsFolder(tmp_path).refresh()
    html = Visitor(tmp_path).text("case/after/")
    assert panes(html) == ["whole-0", "main-0", "earlier-0-0"]
    first = json.loads(unescape(re.search('data-settings="([^"]+)"', html)[1]))["first"]
    assert re.findall(f'data-for="{first}" data-centre.*?>(L\\d)<', html) == ["L1"] * 3
    report = (tmp_path / "after" / "report.html").read_text()
    assert "new since 2024-01-05" in report and report.count('<figure class="pair">') == 1


def test_a_source_that_is_no_valid_text_is_still_listed(a_folder):
    store(a_folder / "odd", *case_files(a_ct(), "caf\udce9.nii"), "")
    assert all("caf?.nii" in Visitor(a_folder).text(path) for path in ("", "case/odd/", "case/odd/report"))


def test_a_query_selects_and_orders_rows():
    rows = [
        Row("a", "a", "suspected_fracture", patient_id="12", study_date="2025-03-10", status="confirmed"),
        Row("b", "b", "review", patient_id="123", study_date="2025-01-31"),
        Row("c", "c", "no_fracture_found"),
    ]

    def cases(**arguments):
        query = Query.of(arguments)
        return "".join(row.case for row in query.ordered(filter(query.admits, rows)))

    assert (cases(), cases(sort="-"), cases(sort="date"), cases(sort="status")) == (
        "abc",
        "cba",
        "cba",
        "bca",
    )
    assert (cases(find=" 12\t"), cases(patient="12"), cases(find="12 03-10")) == ("ab", "a", "a")
    assert (cases(first="2025-01-31"), cases(last="2025-01-31")) == ("ab", "b")
    assert (cases(status="unread"), cases(verdict="review")) == ("bc", "b")
    assert [Query().awaits_reading(row) for row in rows] == [False, True, False]
    assert Query(verdict="no_fracture_found").awaits_reading(rows[2])
