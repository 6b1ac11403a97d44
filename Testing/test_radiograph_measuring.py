import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from spinemetry.endplates import channels, checking
from spinemetry.endplates.editing import with_level
from spinemetry.endplates.line_model import REGION, STRIP, Fit, LearnedFit, Line, ThesisFit, line_image
from spinemetry.endplates.maps import Maps, View, along, below, with_mean_tilts, with_turned_readings
from spinemetry.endplates.model import FilmModel, read_film_model, write_film_model
from spinemetry.endplates.quality import thesis_features
from spinemetry.endplates.search import find_spine
from spinemetry.endplates.starts import starts_for
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.landmarks.pose import pixel_grid
from spinemetry.measuring import cobb, model_file, with_click
from spinemetry.simulation.ct import SPINE
from spinemetry.simulation.radiograph import synthetic_film, synthetic_lateral
from spinemetry.training.films.data import read_films, read_laterals, read_other_films, rough_clicks


@pytest.fixture(scope="module")
def film():
    return synthetic_film()


@pytest.fixture(scope="module")
def measured(film):
    return cobb(film.pixels)


@pytest.fixture(scope="module")
def spine(film):
    return find_spine(Radiograph(film.pixels), read_film_model(model_file()))


def tilt_errors(film, measurement, to_film=lambda points: points):
    """Of each line, from the true tilt at its height."""
    heights = [to_film(line.ends_px.mean(axis=0))[1] for line in measurement.endplates]
    return np.abs(
        [line.tilt_deg for line in measurement.endplates]
        - np.interp(heights, film.midpoints[:, 1], film.tilts)
    )


def test_a_simulated_curve_is_found_without_clicks(film, measured):
    assert len(measured.endplates) >= 30
    assert tilt_errors(film, measured).mean() < 2
    assert measured.curves[0].cobb_deg == pytest.approx(np.ptp(film.tilts), abs=6)
    assert measured.curves[0].convex_side == "image right"
    assert measured.models[0].startswith("radiograph-")


def test_polarity_depth_size_and_margins_do_not_matter(film):
    large = np.asarray(Image.fromarray(film.pixels).resize(2 * np.array(film.pixels.shape[::-1])), np.uint16)
    result = cobb(60_000 - 16 * np.pad(large, [(900, 1200), (500, 100)]))
    assert len(result.endplates) >= 30
    assert tilt_errors(film, result, lambda point: (point - [500, 900]) / 2).mean() < 2


def test_pixels_that_are_not_square_give_the_same_tilts(film):
    result = cobb(Radiograph(film.pixels.repeat(2, axis=1), aspect=2.0))
    assert tilt_errors(film, result).mean() < 2


def test_points_keep_their_order_and_nearly_all_get_their_sides(film):
    order = np.random.default_rng(0).permutation(np.arange(14, 32))
    lines = cobb(film.pixels, film.midpoints[order] + [3, 1]).endplates
    assert ([line.side == "lower" for line in lines] != order % 2).sum() <= 2
    assert np.abs([line.tilt_deg for line in lines] - film.tilts[order]).mean() < 2


def test_points_are_numbered_from_the_highest_counting_the_vertebrae_between(spine):
    found = starts_for(spine)
    points = spine.maps.to_film(np.array([found[i].point for i in (29, 18, 19, 20)]))
    places = [(start.vertebra, start.side) for start in starts_for(spine, points)]
    assert places == [(5, 1), (0, 0), (0, 1), (1, 0)]


def test_two_points_from_a_file_give_one_angle(film, tmp_path):
    np.savetxt(tmp_path / "points.csv", film.midpoints[[10, 29]], delimiter=",", header="x,y", comments="")
    (curve,) = cobb(film.pixels, tmp_path / "points.csv").curves
    assert curve.cobb_deg == pytest.approx(film.tilts[29] - film.tilts[10], abs=4)


def test_a_point_off_the_spine_is_rejected(film):
    result = cobb(film.pixels, film.midpoints[[10, 29]] + [[0, 0], [130, 0]])
    assert (result.verdict, result.endplates[1].accepted) == ("review", False)


def test_the_thesis_method_measures_from_the_same_points(film):
    result = cobb(film.pixels, film.midpoints[22:32], method="thesis")
    assert result.method == "thesis"
    assert np.median(tilt_errors(film, result)) < 5


def test_part_of_a_spine_is_for_review(film):
    result = cobb(film.pixels[len(film.pixels) // 3 :])
    assert result.verdict == "review" and "Out of view or not made out: T1 to T" in result.reason


@pytest.mark.parametrize("margin", [0, 150])
def test_a_film_that_ends_in_the_lumbar_spine_is_for_review(film, margin):
    result = cobb(np.pad(film.pixels[: int(film.midpoints[29, 1])], [(0, margin), (0, 0)]))
    assert result.verdict == "review" and "to L5" in result.reason and result.curves


def test_the_levels_are_named(film, measured):
    for line in measured.endplates:
        nearest = np.linalg.norm(film.midpoints[line.side == "lower" :: 2] - line.midpoint, axis=1).argmin()
        assert line.level == SPINE[nearest]


def test_clicks_are_named_and_keep_a_readers_level(film):
    result = cobb(film.pixels, film.midpoints[[10, 29]])
    assert [line.level for line in result.endplates] == ["T6", "L3"]
    result = with_click(with_level(result, "T6", "T7"), film.midpoints[6])
    assert [(line.vertebra, line.level) for line in result.endplates] == [(2, "T7"), (11, "L4"), (0, "T5")]


@pytest.mark.parametrize("facing", ["right", "left"])
def test_a_simulated_lateral_is_told_and_measured_facing_either_way(facing):
    lateral = synthetic_lateral()
    result = cobb(lateral.pixels[:, :: 1 if facing == "right" else -1])
    assert (result.view, result.facing, result.curves) == ("lateral", facing, ())
    assert result.sagittal.kyphosis_deg == pytest.approx(lateral.tilts[6] - lateral.tilts[23], abs=8)
    assert result.sagittal.sacral_slope_deg == pytest.approx(36, abs=10)


def test_a_model_of_the_first_format_measures_frontal_films_without_levels(film, tmp_path):
    shipped = read_film_model(model_file())
    write_film_model(tmp_path / "old.npz", FilmModel(shipped.networks[:1], shipped.classifiers))
    result = cobb(film.pixels, model=tmp_path / "old.npz")
    assert result.curves[0].cobb_deg == pytest.approx(np.ptp(film.tilts), abs=6)
    assert {line.level for line in result.endplates} == {None}
    assert "only frontal" in cobb(Radiograph(film.pixels, view="lateral"), model=tmp_path / "old.npz").reason


@pytest.mark.parametrize(
    "pixels",
    [
        np.zeros((600, 200)),
        np.random.default_rng(0).random((600, 200)),
        np.arange(4).reshape(2, 2),
        np.eye(3, 9000),
    ],
    ids=["blank", "noise", "tiny", "strip"],
)
def test_a_picture_without_a_spine_is_not_assessed(pixels):
    result = cobb(pixels)
    assert (result.verdict, result.endplates, result.curves) == ("not_assessed", (), ())


def test_a_film_that_its_header_wrongly_calls_a_lateral_is_not_measured(film):
    assert cobb(Radiograph(film.pixels, view="lateral")).verdict != "measured"


def bar(tilt, midpoint, shape=(400, 400)):
    offsets = np.moveaxis(np.indices(shape)[::-1], 0, -1) - midpoint
    return line_image(offsets @ np.stack([along(tilt), below(tilt)]).T)


def test_points_on_an_unrecognised_picture_get_lines_to_review():
    result = cobb(bar(-6, (200, 100)) + bar(5, (200, 300)), [(202, 101), (199, 299)])
    assert result.verdict == "review" and not any(line.accepted for line in result.endplates)
    assert result.curves[0].cobb_deg == pytest.approx(11, abs=1)


def test_tilts_read_at_other_scales_are_averaged_at_the_same_place_on_the_film():
    def reading(zoom, excess, rows=40):
        """Every channel holds x + 2y of the film, and `excess` more."""
        cells = pixel_grid((round(rows * zoom), round(40 * zoom)))
        image = np.empty(np.multiply(cells.shape[:2], channels.STRIDE))
        maps = Maps(View(zoom, False), image, np.empty(0), np.array([30, 50]), np.full(2, zoom))
        field = maps.to_film(channels.STRIDE * cells) @ [1, 2] + excess
        return replace(maps, values=np.stack([field] * channels.OUTPUTS))

    first = reading(1.0, 0)
    change = (with_mean_tilts(first, [reading(0.8, 3), reading(1.2, 6)]).values - first.values)[:, 1:-1, 1:-1]
    for side in (channels.UPPER, channels.LOWER):
        assert change[side][channels.TILT] == pytest.approx(3)
        assert not change[side][channels.OFFSET].any()
    half = (with_mean_tilts(first, [reading(1.0, 4, rows=20)]).values - first.values)[channels.UPPER]
    assert half[channels.TILT, :20] == pytest.approx(2) and not half[channels.TILT, 20:].any()


@pytest.mark.parametrize("turn", [-20, 20])
def test_a_turned_reading_gives_the_tilts_and_midpoints_of_the_upright_film(spine, turn):
    blind = replace(spine.maps, values=np.full_like(spine.maps.values, -20))
    turned = with_turned_readings(blind, read_film_model(model_file()).networks[0], [turn])
    pairs = [
        [maps.guess(start.side, start.point + np.array([4, 0])) for maps in (spine.maps, turned)]
        for start in starts_for(spine)
    ]
    assert np.median([abs(a.tilt - b.tilt) for a, b in pairs]) < 3
    assert np.median([np.linalg.norm(a.midpoint - b.midpoint) for a, b in pairs]) < 2


def test_the_thesis_registration_turns_the_model_onto_a_line():
    line = ThesisFit().register(bar(12, (200, 200)), Line(np.array([203.0, 198.0]), 5, 80))
    assert line.tilt == pytest.approx(12, abs=0.5)
    assert (line.midpoint - 200) @ below(12) == pytest.approx(0, abs=0.5)


def test_the_prior_holds_the_learned_registration_back():
    membership = np.exp(-0.5 * (STRIP @ below(6) / 3.5) ** 2)
    prior = Line(np.zeros(2), 0, 80)
    free, held = (LearnedFit(stiffness=k).register(membership, prior)[0].tilt for k in (0, 0.01))
    assert free == pytest.approx(6, abs=0.3)
    assert 1 < held < 5


@pytest.mark.parametrize(("error", "level", "share"), [(1, "T8", 0.04), (5, "T8", 0.5), (5, "S1", 0)])
def test_the_neighbours_count_where_an_endplate_is_unclear_but_not_at_the_sacrum(spine, error, level, share):
    values, start = spine.maps.values.copy(), starts_for(spine)[20]
    values[channels.UPPER][channels.TILT], values[channels.UPPER][channels.LOG_ERROR] = 0, np.log(error)
    fit = LearnedFit(stiffness=10)(
        replace(spine.maps, values=values), replace(start, neighbours=10, level=level)
    )
    assert fit.line.tilt == pytest.approx(10 * share, abs=0.2)


def test_the_thesis_features_are_higher_on_an_edge_than_beside_it():
    on, beside = (thesis_features(REGION[..., 1] > y, line_image(REGION)) for y in (0, 9))
    assert on[0] > 0.5 > beside[0] and on[1] > 0.9 > beside[1]


@pytest.mark.parametrize(
    ("attempts", "tilt", "accepted"),
    [
        ([(1, 1), (2, 1)], 1, True),
        ([(1, -1), (2, 1)], 2, True),
        ([(1, -1), (2, -1)], 1, False),
        ([(66, 1)], 66, False),
    ],
    ids=["first accepted", "second accepted", "neither", "steep"],
)
def test_a_rejected_line_is_tried_again_and_then_marked(spine, monkeypatch, attempts, tilt, accepted):
    start = starts_for(spine)[20]
    fits = [Fit(Line(start.point, tilt, 40), np.array([score]), 2.0) for tilt, score in attempts]
    monkeypatch.setitem(checking.ATTEMPTS, "learned", [lambda *_, fit=fit: fit for fit in fits])
    line = checking.fit_endplate(spine.maps, start, "learned", lambda features: features[0])
    assert (line.tilt_deg, line.accepted, line.reason is None) == (tilt, accepted, accepted)


def test_progress_can_cancel(film):
    def cancel(task, fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cobb(film.pixels, progress=cancel)


def test_measuring_imports_no_training_library():
    code = "import sys, spinemetry.measuring; assert not {'torch', 'sklearn', 'matplotlib'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_real_films_are_measured_by_networks_that_never_saw_them(data):
    model, cobb_errors, line_errors = read_film_model(model_file()), [], []
    for film in [film for film in read_films(data) if film.fold in model.provenance["folds"]][5::25]:
        unseen = model.without_fold(film.fold)
        cobb_errors.append(cobb(film.path, model=unseen).curves[0].cobb_deg - film.largest_cobb)
        lines = cobb(film.path, rough_clicks(film), model=unseen).endplates
        line_errors += list([line.tilt_deg for line in lines] - film.tilts.ravel())
    assert np.abs(cobb_errors).mean() < 4.5 and np.abs(line_errors).mean() < 2.7


def test_a_real_spine_is_followed_through_a_curve_of_over_90_degrees_and_goes_to_review(data):
    film = read_films(data)[179]
    result = cobb(film.path, model=read_film_model(model_file()).without_fold(film.fold))
    assert result.verdict == "review"
    assert result.curves[0].cobb_deg == pytest.approx(film.largest_cobb, abs=15) and film.largest_cobb > 90


@pytest.mark.parametrize("number", [14, 15, 22])
def test_a_real_lateral_whose_sacrum_is_hard_to_find_is_right_or_has_uncertain_levels(data, number):
    film = read_laterals(data)[number]
    result = cobb(film.path, model=read_film_model(model_file()).without_fold(film.fold))
    right = result.sagittal.sacral_slope_deg == pytest.approx(film.tilts[-1, 0], abs=10)
    assert right or (result.verdict == "review" and not result.levels_certain)


def test_real_films_without_their_lumbar_spine_are_not_measured(data):
    for film in read_other_films(data):
        if film.path.stem in ("j031", "j141", "j216", "j218"):
            pixels = np.asarray(Image.open(film.path).convert("L"))
            result = cobb(
                pixels[: int(0.55 * len(pixels))], model=read_film_model(model_file()).without_fold(film.fold)
            )
            assert result.verdict == "review" and "L5" in result.reason
