import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import ImageColor
from true_screenings import true_screening, with_changes, without_assessing, without_levels

from spinemetry.fractures.bone import rated
from spinemetry.fractures.result import Screening
from spinemetry.imaging.volume import ScanInfo
from spinemetry.reports.screening_page import screening_page
from spinemetry.reports.screening_pictures import SAMPLED, SUSPECT, close_up, key_picture, slab_picture
from spinemetry.reports.summary import summary
from spinemetry.reports.wording import HEADLINES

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


def marked(picture, colour=SUSPECT):
    """(column, row) of the pixels in a colour."""
    return np.argwhere((np.asarray(picture) == ImageColor.getrgb(colour)).all(axis=-1))[:, ::-1]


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
    assert re.findall(r'(?:src|href)="(.{11})', html) == ["data:image/"] * 3
    assert not re.search(r"\b(import|fetch)\b", html)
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
    rows = {row[0].text: ["".join(cell.itertext()) for cell in row[1:]] for row in body.find(".//tbody")}
    assert list(rows) == [vertebra.level for vertebra in screening.vertebrae]
    assert rows["L1"] == [
        "16.7 (25.8)",
        "18.7 (24.7)",
        "28.0 (28.0)",
        "35%*",
        "90%",
        "\N{EN DASH}",
        "fracture, 2, moderate wedge",
    ]
    assert rows["T9"][-1] == "not assessed"
    assert "Metal." in text_of(body.find("ul"))
    assert "Grades are morphometric" in text_of(body)


def test_the_plot_shows_the_height_that_was_lost(a_fracture):
    measured, expected, *_ = body_of(a_fracture).find(".//g[@class='suspect']")
    assert float(measured.get("height")) / float(expected.get("height")) == pytest.approx(0.65, abs=0.01)


def test_every_suspect_has_a_close_up_worst_first():
    body = body_of(true_screening(T10=("wedge", 0.22), T12=("crush", 0.5), L3=("biconcave", 0.3)))
    assert [label.text for label in body.findall(".//figcaption/b")] == ["T12", "L3", "T10"]
    assert [len(figure.findall(".//img")) for figure in body.findall(".//*[@class='close-up']")] == [2] * 3


def test_every_level_that_a_reason_names_has_a_close_up():
    screening = replace(without_assessing(true_screening(), "T9", "metal"), reason="T9: metal; L1-L3 are odd")
    assert {label.text for label in body_of(screening).findall(".//figcaption/b")} == {"T9", "L1", "L2", "L3"}


def test_marks_follow_the_finding_and_say_why(a_fracture):
    deformed = with_changes(true_screening(L1=("wedge", 0.22)), "L1", finding="deformity")
    assert not len(marked(slab_picture(deformed, deformed.spine)))
    signs = {"signs": ("step in the upper endplate",), "score": 0.62, "height_loss_range": (0.08, 0.19)}
    stepped = with_changes(true_screening(), "L2", finding="uncertain", **signs)
    assert len(marked(slab_picture(stepped, stepped.spine)))
    caption = text_of(body_of(stepped).find(".//*[@class='close-up']"))
    for words in ("L2 : uncertain", "Step in the upper endplate", "62%", "8\N{EN DASH}19%"):
        assert words in caption


def test_a_report_says_whose_study_it_is_and_leads_back_only_within_a_worklist(a_fracture):
    scan = ScanInfo(patient_id="P1", study_date="2025-03-10", age_years=71, sex="F")
    assert [value.text for value in body_of(replace(a_fracture, scan=scan)).find("dl").iter("dd")][:4] == [
        "P1",
        "2025-03-10",
        "71",
        "F",
    ]
    assert 'href="../index.html#after=a%23b"' in screening_page(a_fracture, "scan.nii", case="a#b")


def test_low_density_has_its_own_banner_and_its_sampled_region_is_drawn():
    sound = true_screening()
    screening = rated(
        replace(
            sound,
            vertebrae=tuple(replace(v, trabecular_hu=70.0) for v in sound.vertebrae),
            scan=ScanInfo(kvp=120, contrast=False),
        )
    )
    cleared, bone = body_of(screening).findall("div")[:2]
    assert (cleared.get("class"), bone.get("class")) == ("verdict clear", "verdict review")
    assert "Low bone density" in text_of(bone)
    picture = slab_picture(screening, screening.spine)
    rows = marked(picture, SAMPLED)[:, 1] * len(sound.spine.slab.pixels) / picture.height
    crossed = [b.level for b in sound.spine.bodies if (np.abs(rows - b.outline[:, 1].mean()) < 1).any()]
    assert crossed == list(screening.bone.levels)


def test_doubts_reach_the_banner(a_fracture):
    doubt = "a vertebra may be missing below L2"
    banner = text_of(body_of(replace(a_fracture, doubt=doubt, levels_certain=False)).find("div"))
    assert "A vertebra may be missing below L2." in banner
    assert "numbering is uncertain" in banner


def test_a_mask_without_levels_or_attenuation_is_reported(a_fracture):
    screening = without_levels(a_fracture)
    vertebrae = tuple(replace(vertebra, trabecular_hu=None) for vertebra in screening.vertebrae)
    text = text_of(body_of(replace(screening, vertebrae=vertebrae, scan=ScanInfo())))
    assert "#5" in text
    assert "None" not in text
    assert "Bone density" not in text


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
    picture = close_up(a_fracture, 4, marked=True)
    points = marked(picture) / picture.height
    assert points.mean(axis=0) == pytest.approx((0.5, 0.5), abs=0.06)
    assert not len(marked(close_up(a_fracture, 4)))


def test_the_key_picture_is_the_slab_beside_words(a_fracture):
    slab, key = slab_picture(a_fracture, a_fracture.spine), np.asarray(key_picture(a_fracture))
    assert np.array_equal(key[: slab.height, : slab.width], slab)
    assert key[:, slab.width :].max() == 255
    assert np.asarray(key_picture(NOTHING_FOUND)).max() == 255
