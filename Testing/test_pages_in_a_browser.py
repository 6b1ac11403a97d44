"""The reading page and the static pages, in Chromium."""

import csv
import io
import shutil
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from reading_room import WIDTHS, a_worklist, add_case, chromium, command
from stored_cases import a_ct, table_in
from waitress import wasyncore

import spinemetry
from spinemetry.reports.results_folder import ResultsFolder
from spinemetry.review.listing import CaseList
from spinemetry.review.server import create_app, create_server

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def a_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def new_page(a_browser):
    """Each is another reader's. None may meet an error in a script, or ask another computer for anything."""
    contexts, errors, asked = [], [], []

    def opened(address):
        contexts.append(a_browser.new_context(viewport={"width": 1400, "height": 900}))
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address)
        return ready(page)

    yield opened
    for context in contexts:
        context.close()
    assert errors == []
    assert [url for url in asked if not url.startswith(("http://127.0.0.1:", "file:", "data:"))] == []


@contextmanager
def served(out):
    """In a thread, which starts sooner than the command."""
    app = create_app(CaseList(out), "AB", lambda: None)
    server = create_server(app)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.effective_port}/{app.config['TOKEN']}/"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(server._map))
        thread.join()


@pytest.fixture
def a_folder(tmp_path):
    return a_worklist(tmp_path / "out")


@pytest.fixture
def address(a_folder):
    with served(a_folder) as address:
        yield address


def ready(page):
    if "/case/" in page.url and not page.url.endswith("report"):
        page.wait_for_selector("body[data-ready]")
    return page


def press(page, keys, saved):
    for key in keys.split():
        page.keyboard.press(key)
    expect(page.locator("#message")).to_contain_text(saved)


def arrives_at(page, case):
    page.wait_for_url(f"**/case/{case}/*")
    return ready(page)


def grey(page, selector="#main-0"):
    return np.asarray(Image.open(io.BytesIO(page.locator(selector).screenshot())).convert("L"), float)


def test_a_list_is_read_with_three_keys(a_folder, address, new_page):
    page = new_page(address)
    page.keyboard.press("n")
    expect(arrives_at(page, "two").locator("#chosen .chosen")).to_contain_text("L2")
    for key in "cdn":  # without waiting, as a quick reader types
        page.keyboard.press(key)
    arrives_at(page, "one").keyboard.press("d")
    page.keyboard.press("n")
    arrives_at(page, "film").keyboard.press("c")
    page.keyboard.press("n")
    expect(page.locator("#counts")).to_contain_text("0 to read")

    statuses = {row.case: row.status for row in ResultsFolder(a_folder).rows()}
    assert statuses == {"two": "confirmed", "one": "dismissed", "film": "confirmed", "clear": "unread"}
    read = {v.level: v.confirmed for v in spinemetry.load(a_folder / "two").vertebrae if v.reader == "AB"}
    assert read == {"T11": False, "L2": True}


def test_a_case_fetched_ahead_is_updated_and_one_can_go_back(a_folder, address, new_page):
    page = new_page(address)
    with page.expect_response("**/case/one/pixels/0-sagittal"):
        page.goto(f"{address}case/two/")
    spinemetry.decide(a_folder / "one", "EF", note="asked the surgeon")
    press(ready(page), "c", "Saved")
    page.keyboard.press("n")
    expect(arrives_at(page, "one").locator("#decisions")).to_contain_text("asked the surgeon")
    assert "P-200" not in page.content() and grey(page).std() > 20
    page.keyboard.press("p")
    expect(page.locator("#about")).to_contain_text("P-200")
    press(ready(page), "u", "undid")
    assert [spinemetry.load(a_folder / case).status for case in ("one", "two")] == ["unread"] * 2


def test_a_decision_outlasts_a_reload_and_can_be_undone(a_folder, address, new_page):
    page = new_page(f"{address}case/one/")
    page.keyboard.press("t")
    page.keyboard.type("<b>cold</b> & dense")  # these letters are keys outside the field
    press(page, "Enter 3", "L1 is a fracture of grade 3")
    page.reload()
    expect(ready(page).locator("#status")).to_have_text("Confirmed")
    expect(page.locator("#decisions")).to_contain_text("<b>cold</b> & dense")
    assert "uspected" not in page.locator(".paste").inner_text() + page.locator("#banner").inner_text()
    press(page, "Control+z", "undid")
    expect(page.locator("#status")).to_have_text("Unread")
    result = spinemetry.load(a_folder / "one")
    assert (result.status, result.vertebrae[3].grade, len(result.decisions)) == ("unread", 2, 2)


def test_a_key_on_a_body_without_a_finding_decides_nothing_and_stays(a_folder, address, new_page):
    page = new_page(f"{address}case/one/")
    press(page, "ArrowUp d n", "Not saved: T12 has no finding")
    press(page, "f c", "L1 is a fracture")
    assert len(spinemetry.load(a_folder / "one").decisions) == 1


def test_levels_are_corrected_and_a_missed_fracture_is_added(a_folder, address, new_page):
    page = new_page(f"{address}case/one/")
    page.get_by_label("This vertebra is").select_option("T12")
    page.get_by_role("button", name="Renumber").click()
    expect(page.locator("#chosen .chosen")).to_contain_text("T12: fracture")
    page.get_by_label("Missed fracture at").select_option("L4")
    page.get_by_role("button", name="Add").click()
    expect(page.locator("#items")).to_contain_text("L4 confirmed")
    assert [v.level for v in spinemetry.load(a_folder / "one").vertebrae if v.finding == "fracture"] == [
        "T12",
        "L4",
    ]


def test_two_readers_at_once_lose_nothing(a_folder, address, new_page):
    with served(a_folder) as other_address:
        first, second = new_page(f"{address}case/two/"), new_page(f"{other_address}case/two/")
        second.get_by_label("Reader").fill("Çağla")
        second.keyboard.press("Enter")
        second.keyboard.press("f")
        first.keyboard.press("c")
        press(second, "d", "T11 is not a fracture")
        expect(first.locator("#message")).to_contain_text("L2 is a fracture")
        second.reload()
        expect(ready(second).locator("#decisions li")).to_have_count(2)
        press(second, "u", "undid Çağla")
        spinemetry.decide(a_folder / "one", "EF", dismiss=True)
        first.keyboard.press("n")
        arrives_at(first, "film")
    assert {v.level: v.reader for v in spinemetry.load(a_folder / "two").vertebrae if v.reader} == {
        "L2": "AB"
    }


def test_a_killed_server_keeps_what_was_saved_and_the_page_says_what_was_not(a_folder, new_page):
    with command(a_folder) as (process, address):
        page = new_page(f"{address}case/two/")
        press(page, "c", "Saved")
        process.kill()
        process.wait()
        press(page, "c", "Not saved")
        press(page, "n", "press the key again")
        assert "/case/two/" in page.url
    with command(a_folder) as (process, address):
        expect(new_page(f"{address}case/two/").locator("#decisions li")).to_have_count(1)
    assert process.returncode == 0
    assert [row["patient_id"] for row in table_in(a_folder / "referrals.csv")] == ["P-200"]
    assert "Confirmed vertebral fracture" in (a_folder / "two" / "report.html").read_text()


def test_the_views_scroll_zoom_window_and_hide_their_lines(address, new_page):
    page = new_page(f"{address}case/one/")
    start = grey(page)
    rows, columns = start.shape
    marrow = start[rows // 2 - 12 : rows // 2 + 12, columns // 2 - 60 : columns // 2 - 30]
    assert np.median(marrow) == pytest.approx(255 * (135 + 300) / 1200, abs=20)
    seen = [start]
    for key in ("l", "ArrowRight", "+", "w"):
        page.keyboard.press(key)
        seen.append(grey(page))
        assert not np.array_equal(*seen[-2:]), key
    expect(page.locator("#main-0 .slice")).to_have_text("3 mm left")
    page.keyboard.press(",")
    expect(page.locator("#coronal-0 .slice")).to_have_text("6 mm in front")
    page.keyboard.press("r")
    page.keyboard.press("l")
    assert np.array_equal(grey(page), start)
    page.locator("#main-0").hover()
    page.mouse.wheel(0, -100)
    expect(page.locator("#main-0 .slice")).to_have_text("3 mm right")
    expect(page.locator("#main-0 .value")).to_contain_text("HU")


def test_a_films_close_view_is_windowed_to_the_chosen_line(address, new_page):
    page = new_page(f"{address}case/film/")
    fitted = page.locator("#level").input_value(), page.locator("#width").input_value()
    page.keyboard.press("w")
    expect(page.locator("#width")).to_have_value("256")
    assert fitted != ("128", "256")
    page.keyboard.press("w")
    expect(page.locator("#level")).to_have_value(fitted[0])


def test_a_dragged_line_takes_its_angle_along(a_folder, address, new_page):
    page = new_page(f"{address}case/film/")
    before = spinemetry.load(a_folder / "film").endplates[0]
    left, right = (end.bounding_box() for end in page.locator("#main .line.chosen circle").all())
    x, y = right["x"] + right["width"] / 2, right["y"] + right["height"] / 2
    across = right["x"] - left["x"]
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, y - across * (np.tan(np.radians(25)) - np.tan(np.radians(15))), steps=3)
    expect(page.locator("#whole .angle").first).to_have_text("40°")
    page.mouse.up()
    expect(page.locator("#banner")).to_contain_text("Cobb angle 40°")
    after = spinemetry.load(a_folder / "film").endplates[0]
    assert after.ends_px[0] == pytest.approx(before.ends_px[0], abs=0.05)
    assert after.tilt_deg == pytest.approx(-25, abs=0.3)

    page.keyboard.down("ArrowRight")
    page.keyboard.down("ArrowRight")
    page.keyboard.up("ArrowRight")
    expect(page.locator("#banner")).to_contain_text("Cobb angle 39°")
    page.get_by_label("Measure from").select_option("3")
    page.get_by_role("button", name="Only this curve").click()
    expect(page.locator("#banner")).to_contain_text("3 to 9")


def test_the_worklist_finds_filters_and_sorts_and_keeps_that_after_back(address, new_page):
    page = new_page(address)
    patients = page.locator("tbody td:nth-child(3)")
    page.get_by_role("link", name="Study date").press("Enter")
    expect(patients).to_contain_text(["P-300", "P-100", "P-200", "P-400"])
    page.get_by_label("From").fill("2025-03-01")
    expect(patients).to_have_count(2)
    page.get_by_role("heading").click()
    page.keyboard.press("/")
    page.keyboard.insert_text(" p-100 ")
    expect(page.locator("h1")).to_contain_text("1 of 4 cases")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    arrives_at(page, "one").go_back()
    expect(page.locator("#find")).to_have_value("p-100")
    expect(patients).to_contain_text(["P-100"])
    expect(patients).to_have_count(1)


def test_the_nurse_refers_and_exports_and_the_audit_counts(a_folder, address, new_page):
    spinemetry.decide(a_folder / "one", "CD", confirm=True)
    spinemetry.decide(a_folder / "two", "CD", dismiss=True)
    page = new_page(f"{address}audit")
    page.get_by_role("link", name="Referrals").press("Enter")
    page.wait_for_url("**/referrals")
    page.get_by_role("button", name="Mark referred").press("Enter")
    expect(page.locator("h1")).to_contain_text("0 waiting")
    press(page, "Enter", "undid")
    press(page, "Enter", "Saved: AB")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").press("Enter")
    [row] = csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8-sig")))
    assert (row["patient_id"], row["status"]) == ("P-100", "referred")
    page.get_by_role("link", name="Audit").press("Enter")
    expect(page.locator("tbody tr:first-child td")).to_have_text(
        ["2025-03", "1", "0", "1", "1", "0", "1", "0", "100%"]
    )
    expect(page.locator("tbody tr:last-child td")).to_have_text(
        ["All", "3", "0", "2", "1", "1", "1", "0", "50%"]
    )


def test_the_static_filter_holds_after_back_and_in_print_and_leads_onwards(a_folder, new_page):
    page = new_page((a_folder / "index.html").as_uri())
    page.get_by_role("searchbox").fill(" suspected ")
    page.get_by_role("link", name="Suspected fracture").first.press("Enter")
    page.get_by_role("link", name="Next case").press("Enter")
    page.wait_for_url("**/one/report.html")
    page.go_back()
    page.wait_for_url("**/two/report.html")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value(" suspected ")
    expect(page.locator("section tr:visible")).to_have_count(2)
    page.emulate_media(media="print")
    expect(page.locator("h1")).to_have_text("Worklist: 2 of 4 cases, worst first, matching “suspected”")
    expect(page.locator(".counts")).to_be_hidden()


def test_a_static_report_copies_its_text_and_a_film_zooms_and_hides_its_lines(a_folder, new_page):
    page = new_page((a_folder / "film" / "report.html").as_uri())
    page.get_by_role("button", name="Copy").press("Enter")
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").press("Control+v")
    expect(page.locator("textarea")).to_have_value(page.locator(".paste").inner_text())
    width = page.locator("#film image").bounding_box()["width"]
    page.get_by_role("button", name="Zoom in").press("Enter")
    assert page.locator("#film image").bounding_box()["width"] == pytest.approx(1.5 * width, rel=0.01)
    page.get_by_role("button", name="Hide lines").press("Enter")
    expect(page.locator(".marks")).to_be_hidden()


FAULTS_OF_LAYOUT = """() => {
  const shown = selector => [...document.querySelectorAll(selector)].filter(e => e.checkVisibility());
  const beyond = e => e.getBoundingClientRect().right > innerWidth + 1;
  const lines = e => e.getBoundingClientRect().height / parseFloat(getComputedStyle(e).lineHeight);
  return [
    ...shown("td, th, button, input, select, img, p, .pane").filter(beyond).map(e => `cut: ${e.outerHTML}`),
    ...shown(".cases td a").filter(e => lines(e) > 3).map(e => `squeezed: ${e.outerHTML}`),
    ...shown(".close-up img, [data-role=main]").filter(e => e.clientWidth < 160).map(e => "small"),
    ...shown("button, a, input, select").filter(e => e.tabIndex < 0).map(e => `no keyboard: ${e.outerHTML}`),
    ...(document.documentElement.scrollWidth > innerWidth ? ["scrolls sideways"] : []),
  ].map(fault => fault.slice(0, 120));
}"""


def test_every_page_fits_a_phone_a_tablet_and_a_desk(a_folder, new_page):
    five = dict.fromkeys(("T10", "T11", "T12", "L1", "L2"), ("biconcave", 0.3))
    add_case(a_folder, "five", a_ct("X" * 64, **five))
    spinemetry.decide(a_folder / "five", "AB", fractures=["L1"], note="long" * 50)
    with served(a_folder) as address:
        page = new_page(address)
        pages = [
            address + name for name in ("", "referrals", "audit", "case/five/", "case/one/", "case/film/")
        ]
        pages += [
            (a_folder / name).as_uri() for name in ("index.html", "five/report.html", "film/report.html")
        ]
        for url in pages:
            page.goto(url)
            for width in WIDTHS:
                ready(page).set_viewport_size({"width": width, "height": 900})
                assert page.evaluate(FAULTS_OF_LAYOUT) == [], (url, width)
