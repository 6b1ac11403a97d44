"""What is kept of a scan or a film: small, true to its values and places, and without a burned-in name."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading_room import NAME, a_picture_of, a_volume
from stored_cases import a_ct, a_film

from spinemetry.cases.film_picture import film_picture
from spinemetry.cases.images import (
    IMAGES,
    ct_images_file,
    film_picture_file,
    read_ct_images,
    read_film_picture,
    series_images,
)
from spinemetry.cases.slices import HU_OF_CODE, codes_of
from spinemetry.endplates.result import Measurement
from spinemetry.errors import InputError
from spinemetry.reports.cobb_key_picture import key_picture
from spinemetry.reports.cobb_page import cobb_page


def kept(folder, series):
    (folder / IMAGES).write_bytes(ct_images_file(series))
    return read_ct_images(folder)


def test_a_byte_holds_hu_to_three_units_in_soft_tissue_and_one_percent_in_bone():
    hu = np.arange(-1024, 3072.0)
    assert (np.abs(HU_OF_CODE[codes_of(hu)] - hu) <= 3.5 + 0.01 * np.abs(hu)).all()


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize("axis", range(3))
def test_each_stored_pixel_lies_where_it_says_however_many_series_share_the_room(tmp_path, axis, count):
    spine, volume = a_ct().spine, a_volume()
    places = volume.positions(np.indices(volume.voxels.shape).reshape(3, -1).T)
    centre = a_ct().vertebrae[3].centre_lps
    ramp = replace(volume, voxels=20 * (places - centre)[:, axis].reshape(volume.voxels.shape))
    images = kept(tmp_path, [series_images(spine, ramp)] * count)[-1]
    plane, (column, row) = images.slab.midplane, spine.slab.midplane.to_slab(centre)

    x, y = np.round(((column, row) - images.sagittal.corner) / images.sagittal.pixel_mm).astype(int)
    point = plane.to_lps(
        images.sagittal.corner + np.array([x, y]) * images.sagittal.pixel_mm, images.sagittal.offsets_mm[8]
    )
    assert images.sagittal.hu[8, y, x] == pytest.approx(20 * (point - centre)[axis], abs=5)
    x = round((6 - images.coronal.corner[0]) / images.coronal.pixel_mm)
    assert images.coronal.hu[3, y, x] / 20 == pytest.approx([6, 6, 0][axis], abs=2)


def test_not_even_noise_in_many_series_takes_two_megabytes(tmp_path):
    volume = a_volume()
    noise = np.random.default_rng(0).uniform(-1024, 3071, volume.voxels.shape)
    series = [series_images(a_ct().spine, replace(volume, voxels=noise))] * 15
    assert kept(tmp_path, [*series, None])[-1] is None
    assert 1e6 < (tmp_path / IMAGES).stat().st_size < 2e6


def test_a_cleared_scan_keeps_its_slab_alone_and_the_file_is_the_same_each_time(tmp_path):
    spine = a_ct().spine
    [images] = kept(tmp_path, [series_images(spine)])
    assert images.sagittal is None and images.slab.pixels == pytest.approx(spine.slab.pixels, abs=0.5)
    assert ct_images_file([series_images(spine)]) == (tmp_path / IMAGES).read_bytes()


def test_a_missing_file_is_no_images_and_a_damaged_one_is_named(tmp_path):
    assert (read_ct_images(tmp_path), read_film_picture(tmp_path)) == ((), None)
    whole = ct_images_file([series_images(a_ct().spine)])
    for content in (b"", b"text", whole[:2000], whole[:500] + bytes(100) + whole[600:]):
        (tmp_path / IMAGES).write_bytes(content)
        with pytest.raises(InputError, match=r"images\.npz: damaged"):
            read_ct_images(tmp_path)


@pytest.mark.parametrize("burned_in", [None, True])
def test_no_picture_depends_on_what_lies_away_from_the_spine(burned_in):
    named = a_picture_of(a_film(), burned_in)
    pixels = named.film.pixels.copy()
    pixels[NAME] = pixels[:, :170] = pixels[:, 400:] = pixels[:70] = pixels[620:] = 0
    other = replace(named, film=replace(named.film, pixels=pixels))
    assert cobb_page(named, "film") == cobb_page(other, "film")
    assert key_picture(named) == key_picture(other)
    assert film_picture_file(film_picture(named)) == film_picture_file(film_picture(other))


def test_a_lateral_films_band_shows_the_sacrum_but_not_the_films_edge():
    film = a_picture_of(a_film())
    *lines, last = film.endplates
    lateral = replace(film, view="lateral", endplates=(*lines, replace(last, level="S1")))
    width = np.linalg.norm(last.ends_px[1] - last.ends_px[0])
    assert film_picture(film).box[1, 1] < last.midpoint[1] + 0.6 * width
    assert last.midpoint[1] + width < film_picture(lateral).box[1, 1] < 0.94 * film.film.size[1]


def test_a_film_without_a_spine_is_shown_only_if_its_header_rules_out_text():
    nothing = Measurement("not_assessed", "No spine.")
    assert film_picture(a_picture_of(nothing)) is None
    assert "data:image" not in cobb_page(a_picture_of(nothing), "film")
    assert film_picture(a_picture_of(nothing, burned_in=False)).box.tolist() == [[0, 0], [560, 800]]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0.5, 2), st.integers(260, 320), st.integers(150, 500))
def test_a_point_of_the_film_is_found_on_its_picture_and_back(aspect, x, y):
    measurement = a_picture_of(a_film())
    pixels = np.tile(np.linspace(0, 1, 560, dtype=np.float32), (800, 1))
    pixels[y - 2 : y + 3, x - 2 : x + 3] = -1
    picture = film_picture(replace(measurement, film=replace(measurement.film, pixels=pixels, aspect=aspect)))
    at = picture.to_picture(np.array([x, y]))
    assert picture.pixels[int(at[1]), int(at[0])] == 0 < picture.pixels[int(at[1]) + 30, int(at[0])]
    assert picture.to_film(at) == pytest.approx([x, y])
