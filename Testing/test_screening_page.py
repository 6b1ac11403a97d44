import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import ImageColor
from true_screenings import true_screening, with_changes, without_assessing, without_levels

from spinemetry.fractures.result import Screening
from spinemetry.imaging.volume import ScanInfo
from spinemetry.reports.screening_page import screening_page
from spinemetry.reports.screening_pictures import SUSPECT, close_up, key_picture, slab_picture
from spinemetry.reports.wording import HEADLINES, summary

NOTHING_FOUND = Screening("not_assessed", "No spine was found.")


@pytest.fixture
def a_fracture():
    return true_screening(L1=("wedge", 0.35))


def body_of(screening, source="scan.nii"):
    """The page's body, parsed strictly, so that stray markup fails."""
    body = re.search("<body>.*</body>", screening_page(screening, source), re.DOTALL)[0]
    return ElementTree.fromstring(re.sub("(<img [^>]*)>", r"\1/>", body))


def text_of(element):
    return " ".join(element.itertext())


def marked(picture):
    """(column, row) of the pixels in a suspect's colour."""
    return np.argwhere((np.asarray(picture) == ImageColor.getrgb(SUSPECT)).all(axis=-1))[:, ::-1]


def test_each_verdict_has_its_own_words_and_sign(a_fracture):
    signs = set()
    for screening in (a_fracture, true_screening("L1", "L2"), true_screening(), NOTHING_FOUND):
        body = body_of(screening)
        assert body.find(".//strong").text == HEADLINES[screening.verdict]
        assert body.find(".//p[@class='paste']").text == summary(screening)
        assert "not a medical device" in text_of(body)
        signs.add(body.find("div/span").text)
    assert len(signs) == 4


def test_the_page_needs_no_other_file(a_fracture):
    html = screening_page(a_fracture, "scan.nii")
    assert re.findall(r'(?:src|href)="(.{11})', html) == ["data:image/"] * 2
    assert "<script" not in html
    assert "url(" not in html


def test_text_from_headers_and_paths_stays_text(a_fracture):
    odd = '<b id="odd">R&D</b>'
    scan = ScanInfo(odd, odd, odd, odd, odd, notes=(odd,))
    screening = replace(without_assessing(a_fracture, "T9", odd), scan=scan, reason=odd, models=(odd,))
    assert odd not in screening_page(screening, odd)
    assert [value.text for value in body_of(screening, odd).iter("dd")] == [odd] * 6


def test_the_table_has_a_row_for_every_vertebra(a_fracture):
    screening = with_changes(without_assessing(a_fracture, "T9", "metal"), "L1", near_grade_boundary=True)
    body = body_of(screening)
    rows = {row[0].text: [text_of(cell) for cell in row[1:]] for row in body.find(".//tbody")}
    assert list(rows) == [vertebra.level for vertebra in screening.vertebrae]
    assert rows["L1"] == [
        "16.7 (25.8)",
        "18.7 (24.7)",
        "28.0 (28.0)",
        "35%",
        "\N{EN DASH}",
        "2* moderate, wedge",
    ]
    assert rows["T9"][-1] == "not assessed"
    assert "Metal." in text_of(body.find(".//ul"))
    assert "Grades are morphometric" in text_of(body)


def test_the_plot_shows_the_height_that_was_lost(a_fracture):
    measured, expected, *_ = body_of(a_fracture).find(".//g[@class='suspect']")
    assert float(measured.get("height")) / float(expected.get("height")) == pytest.approx(0.65, abs=0.01)


def test_every_suspect_has_a_close_up_worst_first():
    body = body_of(true_screening(T10=("wedge", 0.22), T12=("crush", 0.5), L3=("biconcave", 0.3)))
    assert [label.text for label in body.findall(".//div[@class='suspects']//b")] == ["T12", "L3", "T10"]


def test_doubts_reach_the_banner(a_fracture):
    spine = replace(a_fracture.spine, doubt="a vertebra may be missing below L2")
    banner = text_of(body_of(replace(a_fracture, spine=spine, levels_certain=False)).find("div"))
    assert "A vertebra may be missing below L2." in banner
    assert "numbering is uncertain" in banner


def test_a_mask_without_levels_or_attenuation_is_reported(a_fracture):
    screening = without_levels(a_fracture)
    vertebrae = tuple(replace(vertebra, trabecular_hu=None) for vertebra in screening.vertebrae)
    text = text_of(body_of(replace(screening, vertebrae=vertebrae, scan=ScanInfo())))
    assert "#5" in text
    assert "None" not in text
    assert "attenuation" not in text


def test_a_spine_with_nothing_assessed_is_still_shown():
    screening = without_assessing(true_screening("L1", "L1"), "L1", "metal")
    body = body_of(replace(screening, verdict="not_assessed"))
    assert body.find(".//img") is not None
    assert body.find(".//table") is None


def test_the_suspect_is_marked_where_it_lies_on_the_slab(a_fracture):
    picture = slab_picture(a_fracture, a_fracture.spine)
    zoom = picture.height / len(a_fracture.spine.slab.pixels)
    rows, outline = marked(picture)[:, 1] / zoom, a_fracture.spine.bodies[4].outline
    assert (rows.min(), rows.max()) == pytest.approx((outline[:, 1].min(), outline[:, 1].max()), abs=1.5)
    assert not len(marked(slab_picture(true_screening(), true_screening().spine)))


def test_a_close_up_is_centred_on_its_lines_and_its_copy_is_bare(a_fracture):
    picture = close_up(a_fracture.spine.slab, a_fracture.vertebrae[4].height_lines_lps, with_unmarked=True)
    points = marked(picture) / picture.height
    assert points.mean(axis=0) == pytest.approx((0.5, 0.5), abs=0.06)
    assert points[:, 0].max() < 1


def test_the_key_picture_is_the_slab_beside_words(a_fracture):
    slab, key = slab_picture(a_fracture, a_fracture.spine), np.asarray(key_picture(a_fracture))
    assert np.array_equal(key[: slab.height, : slab.width], slab)
    assert key[:, slab.width :].max() == 255
    assert np.asarray(key_picture(NOTHING_FOUND)).max() == 255
