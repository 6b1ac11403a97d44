import csv

import numpy as np
import pytest
from PIL import Image
from scipy.special import logit

from spinemetry.simulation.radiograph import synthetic_film

pytest.importorskip("sklearn")

from spinemetry.endplates import channels
from spinemetry.endplates.chain import find_chain
from spinemetry.endplates.maps import Maps, View, along
from spinemetry.endplates.model import FilmModel, read_film_model, write_film_model
from spinemetry.endplates.quality import scaled
from spinemetry.endplates.search import find_spine
from spinemetry.errors import InputError
from spinemetry.imaging.radiograph import Radiograph
from spinemetry.measuring import cobb, model_file
from spinemetry.training.films import scenes
from spinemetry.training.films.classifiers import feature_range, fit_classifier, mcnemar, tuned
from spinemetry.training.films.data import CORNERS, LATERAL_CORNERS, read_films, read_laterals
from spinemetry.training.films.examples import Examples, Subject, target_maps
from spinemetry.training.films.fitting import corrected_lines, fitted_networks
from spinemetry.training.films.patches import Patches
from spinemetry.training.films.training_set import TrainingSet


@pytest.fixture(scope="module")
def ends():
    film = synthetic_film()
    return (film.midpoints[:, None] + np.array([np.outer([-30, 30], along(t)) for t in film.tilts])).reshape(
        17, 2, 2, 2
    )


@pytest.fixture
def folder(tmp_path, ends):
    (tmp_path / "radiographs" / "images").mkdir(parents=True)
    Image.fromarray(synthetic_film().pixels).save(tmp_path / "radiographs" / "images" / "a.png")
    (tmp_path / "radiographs" / "films.csv").write_text(
        "image,patient,film,fold,label_faults\na.png,p,f,0,\nb.png,q,g,1,overlap\n"
    )
    with (tmp_path / "radiographs" / "corners.csv").open("w", newline="") as file:
        rows = [["a.png", i, *corners.ravel()] for i, corners in enumerate(ends)]
        csv.writer(file).writerows([["image", "vertebra", *CORNERS], *rows])
    return tmp_path


@pytest.fixture(scope="module")
def lines():
    """Features, tilt errors that grow with the first feature, and patients."""
    features = np.random.default_rng(0).random((200, 4))
    return features, 6 * features[:, 0], np.arange(200) // 10


def test_films_with_label_faults_are_left_out(folder):
    (film,) = read_films(folder)
    assert film.largest_cobb == pytest.approx(np.ptp(synthetic_film().tilts))


def test_tables_from_a_european_spreadsheet_give_the_same_films(folder):
    (clean,) = read_films(folder)
    for name in ("films.csv", "corners.csv"):
        path = folder / "radiographs" / name
        text = path.read_text().replace(",", ";").replace(".", ",").replace(",png", ".png")
        path.write_text(f"Our films\n\n{text}", encoding="utf-8-sig")
    assert read_films(folder)[0].ends == pytest.approx(clean.ends)


def test_lateral_labels_are_read_facing_either_way_with_half_a_sacrum(tmp_path):
    (tmp_path / "laterals").mkdir()
    rows = [["image", "fold", "level", *LATERAL_CORNERS]]
    for image, back, front in (("a.png", 10, 50), ("b.png", 50, 10)):
        rows += [
            [image, 1, "S1", back, 50, front, 70],
            [image, 1, "L5", back, 10, front, 15, back, 40, front, 50],
        ]
    with (tmp_path / "laterals" / "corners.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    right, left = read_laterals(tmp_path)
    assert (right.facing, left.facing, channels.NAMES[right.first], right.line_count) == (
        "right",
        "left",
        "L5",
        3,
    )
    assert right.tilts == pytest.approx(-left.tilts) and right.tilts[1] == pytest.approx(26.57, abs=0.01)


def test_a_naming_patch_is_centred_on_the_vertebra_whose_level_it_gives(ends):
    pixels = np.zeros(synthetic_film().pixels.shape, np.float32)
    x, y = np.round(ends[8].mean(axis=(0, 1))).astype(int)
    pixels[y - 4 : y + 5, x - 4 : x + 5] = 1
    patches = Patches([([Subject(Image.fromarray(pixels), ends, channels.T1, None).trimmed()], 1, 0.1)])
    random = np.random.default_rng(0)
    drawn = [patches(random) for _ in range(200)]
    marked = {channels.NAMES[int(label[1])] for patch, label in drawn if patch[28:36, 28:36].max() > 1.8}
    assert marked == {"T9"}


def test_adapting_a_model_keeps_the_networks_that_the_data_cannot_teach(folder):
    pytest.importorskip("torch")
    shipped = read_film_model(model_file()).without_fold(1)
    adapted = fitted_networks(TrainingSet.read(folder, [0]), 1, shipped, steps=3)
    assert (adapted.lateral_networks, adapted.naming_networks) == (
        shipped.lateral_networks,
        shipped.naming_networks,
    )
    assert 0 < np.abs(adapted.networks[0].weights[3] - shipped.networks[0].weights[3]).max() < 0.01


def test_a_missing_or_damaged_film_is_named(folder):
    (folder / "radiographs" / "images" / "a.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"a\.png"):
        TrainingSet.read(folder, [0])


def test_a_missing_column_is_named(folder):
    (folder / "radiographs" / "films.csv").write_text("image,patient,film\na.png,p,f")
    with pytest.raises(InputError, match="fold"):
        read_films(folder)


@pytest.mark.parametrize("seed", range(6))
def test_labels_follow_the_film_through_augmentation(ends, seed):
    pixels, random = np.zeros(synthetic_film().pixels.shape, np.float32), np.random.default_rng(seed)
    x, y = np.round(ends[8, 0].mean(axis=0)).astype(int)
    pixels[y - 2 : y + 3, x - 2 : x + 3] = 50
    subject = Subject(Image.fromarray(pixels), ends, channels.T1, None).trimmed().part(seed, 17)
    picture, moved = scenes.turned(*scenes.mirrored(subject.picture, subject.ends), random.normal(0, 0.13))
    scene, moved = scenes.uncropped(*scenes.bent(np.asarray(picture), moved, random), random)
    assert channels.NAMES[subject.first + 8 - seed] == "T9"
    assert np.argwhere(scene > 20).mean(axis=0)[::-1] == pytest.approx(moved[8 - seed, 0].mean(axis=0), abs=1)
    assert (moved[:, :, 0, 0] < moved[:, :, 1, 0]).all()


def test_a_perfect_network_would_give_the_labels_back(ends):
    ends = ends * channels.PITCH / scenes.pitch_of(ends)
    values = target_maps(ends, (720, 480)).transpose(2, 0, 1)
    values[: channels.LEVEL] = logit(values[: channels.LEVEL].clip(1e-4, 0.999))
    maps = Maps(View(1, False), np.zeros((720, 480)), values, np.zeros(2), np.ones(2))
    assert find_chain(maps).centres == pytest.approx(ends.mean(axis=(1, 2)), abs=1)
    guess = maps.guess(1, ends[12, 1].mean(axis=0) + 2)
    assert [guess.tilt, *guess.midpoint] == pytest.approx(
        [synthetic_film().tilts[25], *ends[12, 1].mean(axis=0)], abs=0.01
    )


def test_examples_mix_spines_with_pictures_of_none(folder):
    examples, random = Examples([([*map(Subject.of, read_films(folder))], 1)], []), np.random.default_rng(0)
    images, targets = map(np.array, zip(*(examples(random) for _ in range(60)), strict=True))
    assert images.shape == (60, 176, 96, 1) and np.isfinite(targets).all()
    assert 0.5 < (targets[..., channels.CENTRE].max(axis=(1, 2)) > 0.5).mean() < 0.95


def test_the_exported_classifier_scores_as_scikit_learn_does(lines):
    features, errors, patients = lines
    inputs = scaled(features, *feature_range(features))
    expected = tuned("svc", inputs, errors <= 3, patients).decision_function(inputs)
    assert fit_classifier(*lines)(features) == pytest.approx(expected, abs=1e-3)
    assert ((expected >= 0) == (errors <= 3)).mean() > 0.9


def test_a_retrained_classifier_accepts_its_share_and_survives_saving(lines, tmp_path):
    classifier, shipped = fit_classifier(*lines, accept=0.8), read_film_model(model_file())
    write_film_model(
        tmp_path / "own.npz", FilmModel(shipped.networks[:1], {**shipped.classifiers, "thesis": classifier})
    )
    scores = read_film_model(tmp_path / "own.npz").classifiers["thesis"](lines[0])
    assert (scores >= 0).mean() == pytest.approx(0.8, abs=0.01)


def test_too_few_lines_to_train_on_are_refused(lines):
    with pytest.raises(InputError, match="at least 5 patients"):
        fit_classifier(*(column[:30] for column in lines))


def test_a_persons_lines_become_training_rows():
    film = Radiograph(synthetic_film().pixels)
    placed = cobb(film).endplates[10:20]
    rows = corrected_lines(find_spine(film, read_film_model(model_file()).networks), placed, "p", "learned")
    assert rows.features.shape[0] == 10 and np.abs(rows.errors_deg).mean() < 1


def test_mcnemars_statistic_matches_table_4_5():
    svc_right, logistic_right = np.arange(104) >= 8, np.arange(104) >= 10
    assert mcnemar(svc_right, logistic_right) == pytest.approx((0.5, 0.48), abs=0.005)


def test_a_wide_film_is_trimmed_to_the_spines_surroundings(ends):
    picture = Image.new("F", (9000, 9000))
    subject = Subject(picture, ends + 4000, channels.T1, None).trimmed()
    scale = np.ptp(subject.ends[..., 1]) / np.ptp(ends[..., 1])
    assert subject.picture.height < 0.5 * scale * picture.height
    assert ((subject.ends > 0) & (subject.ends < subject.picture.size)).all()
