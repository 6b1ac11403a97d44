import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

import spinemetry
from spinemetry.cli import main
from spinemetry.registration.alignment import Comparison, Grid, register, translation_surface
from spinemetry.registration.files import read_grid
from spinemetry.registration.measures import (
    CombinedFuzzyJaccard,
    MeanSquaredError,
    compare,
    edgeness,
    fuzzy_jaccard,
)
from spinemetry.registration.optimiser import GradientDescent, differences_of
from spinemetry.registration.transforms import shifting

quick = settings(derandomize=True, max_examples=40, deadline=None)
shapes = st.sampled_from([(5, 6), (3, 4, 5)])
three_sets = shapes.flatmap(lambda shape: arrays(float, (3, *shape), elements=st.floats(0, 1, width=16)))


@quick
@given(three_sets, st.floats(0, 1))
def test_the_combined_index_is_bounded_reflexive_and_symmetric(sets, alpha):
    a, b, _ = sets
    measure = CombinedFuzzyJaccard(alpha)
    assert 0 <= compare(measure, a, b) <= 1 + 1e-9
    assert compare(measure, a, a) == pytest.approx(1)
    assert compare(measure, a, b) == compare(measure, b, a)


@quick
@given(three_sets, st.floats(0, 1))
def test_of_three_nested_sets_the_outer_two_are_least_alike(sets, alpha):
    a, b, c = (np.stack([layer.ravel(), layer.ravel() ** 2]) for layer in np.sort(sets, axis=0))
    for index in (fuzzy_jaccard, CombinedFuzzyJaccard(alpha).value):
        assert index(a, c) <= min(index(a, b), index(b, c)) + 1e-9


@pytest.mark.parametrize(
    ("reference", "image", "index"),
    [
        ([0, 5, 50, 50, 70, 0], [0, 5, 50, 50, 70, 0], 1.0),
        ([0, 5, 50, 50, 70, 0], [0, 0, 5, 50, 50, 70], 0.43),
        ([0, 5, 50, 50, 70, 0], [0, 0, 5, 150, 150, 170], 0.24),
        ([41, 192, 193, 0, 180, 255], [41, 192, 192, 0, 180, 255], 1.0),
        ([41, 192, 193, 0, 180, 255], [0, 85, 241, 255, 162, 93], 0.46),
        ([41, 192, 193, 0, 180, 255], [0, 81, 250, 255, 107, 31], 0.35),
    ],
)
def test_the_index_reproduces_tables_3_1_and_3_2(reference, image, index):
    assert fuzzy_jaccard(np.divide(reference, 255), np.divide(image, 255)) == pytest.approx(index, abs=0.006)


def test_edgeness_peaks_on_a_step_in_either_polarity():
    step = np.repeat([[0] * 5 + [100] + [200] * 5], 4, axis=0).astype(np.uint8)
    assert edgeness(step, 1.0)[2].argmax() == 5
    assert edgeness(step, 1.0) == pytest.approx(edgeness(255 - step, 1.0), abs=1e-3)


def test_squared_error_does_not_wrap_round_in_bytes():
    assert compare(MeanSquaredError(), np.zeros((2, 2), np.uint8), np.full((2, 2), 200, np.uint8)) == 40_000


def test_the_descent_finds_the_bottom_of_a_bowl():
    bottom = GradientDescent().minimise(
        differences_of(lambda p: (p[0] - 7) ** 2 + 3 * (p[1] + 2) ** 2), np.zeros(2)
    )
    assert bottom == pytest.approx([7, -2], abs=0.05)


@pytest.mark.parametrize("measure", [CombinedFuzzyJaccard(0.7), MeanSquaredError()])
def test_a_measures_slopes_are_its_costs_derivative(measure):
    a, b = np.random.default_rng(0).random((2, 2, 30))
    numerical = differences_of(lambda values: measure.cost(a, values.reshape(b.shape)))(b.ravel(), 1e-6)
    assert measure.slopes(a, b).ravel() == pytest.approx(numerical, abs=1e-6)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_transforms_gradient_is_the_derivative_by_its_steps(dimensions):
    points, slopes, (centre, shift, *_) = np.random.default_rng(0).normal(size=(3, 9, dimensions))
    transform = shifting(centre, shift)
    numerical = differences_of(lambda step: (transform.stepped(step, 0.7, 3)(points) * slopes).sum())
    expected = numerical(np.zeros(transform.parameter_count("similarity")), 1e-6)
    assert transform.gradient(transform(points).T, slopes.T, 0.7, 3) == pytest.approx(expected, abs=1e-6)


def blobs(*shape):
    inside = np.pad(np.ones(np.array(shape) // 2), [(n // 4, n // 4) for n in shape])
    noise = ndimage.gaussian_filter(np.random.default_rng(1).random(shape), 2)
    return ndimage.gaussian_filter(inside * (1 + (noise > np.median(noise))), 1).astype(np.float32)


@pytest.mark.parametrize(
    ("shape", "truth", "options"),
    [
        ((64, 80), sitk.Similarity2DTransform(1.1, 0.15, (4, -3), (40, 30)), []),
        (
            (64, 80),
            sitk.Euler2DTransform((40, 30), -0.2, (5, 2)),
            ["--transform", "rigid", "--metric", "mse"],
        ),
        ((24, 28, 32), sitk.Similarity3DTransform(0.95, (0, 0.6, 0.8), 0.12, (2, -1, 1), (20, 10, 20)), []),
    ],
)
def test_register_writes_the_transform_from_fixed_to_moving(tmp_path, shape, truth, options):
    fixed = sitk.GetImageFromArray(blobs(*shape))
    fixed.SetSpacing((1.0, 1.2, 1.5)[: len(shape)])
    fixed.SetOrigin((3, -5, 2)[: len(shape)])
    files = [str(tmp_path / name) for name in ("fixed.nrrd", "moving.nrrd", "out.tfm")]
    sitk.WriteImage(fixed, files[0])
    sitk.WriteImage(sitk.Resample(fixed, truth.GetInverse()), files[1])
    assert main(["register", *files[:2], "--out", files[2], *options]) == 0
    for share in (0.3, 0.7):
        point = fixed.TransformContinuousIndexToPhysicalPoint([share * n for n in fixed.GetSize()])
        assert sitk.ReadTransform(files[2]).TransformPoint(point) == pytest.approx(
            truth.TransformPoint(point), abs=0.4
        )


def test_the_python_function_takes_images_and_gives_an_itk_transform():
    fixed, truth = sitk.GetImageFromArray(blobs(64, 80)), sitk.Euler2DTransform((40, 30), 0.1, (3, -2))
    found = spinemetry.register(fixed, sitk.Resample(fixed, truth.GetInverse()), transform="rigid")
    assert found.TransformPoint((25, 40)) == pytest.approx(truth.TransformPoint((25, 40)), abs=0.3)
    with pytest.raises(ValueError, match="metric"):
        spinemetry.register(fixed, fixed, metric="mi")


def a_head(tones):
    """Rings of five tissues, with two hollows that lie off the centre."""
    y, x = np.indices((200, 180)) - np.array([100, 90])[:, None, None]
    tissues = np.digitize(np.hypot(x / 48, y / 62), [0.65, 0.8, 0.9, 1.0]) + 1
    tissues[(np.hypot(x - 10, (y + 12) / 2) < 6) | (np.hypot((x + 14) / 1.5, y - 18) < 6)] = 0
    return sitk.GetImageFromArray(ndimage.gaussian_filter(np.float32(tones)[tissues], 0.8))


@pytest.mark.parametrize(("degrees", "shift"), [(20, (-21, 21)), (-20, (30, 0))])
def test_two_modalities_are_aligned_from_a_far_start(degrees, shift):
    truth = sitk.Similarity2DTransform(1.0, np.radians(degrees), shift, (90, 100))
    moving = sitk.Resample(a_head([240, 160, 200, 230, 120, 0]), truth.GetInverse())
    found = spinemetry.register(a_head([30, 150, 100, 20, 220, 0]), moving)
    for point in [(45, 100), (90, 40), (130, 130)]:
        assert found.TransformPoint(point) == pytest.approx(truth.TransformPoint(point), abs=0.5)


def test_a_coronal_slice_and_a_nifti_beside_its_namesake_are_read_as_they_are(tmp_path):
    for name, pixels in {"x.nii": blobs(32, 32)[::-1], "x.nii.gz": blobs(32, 32)}.items():
        coronal = sitk.GetImageFromArray(pixels[None])
        coronal.SetDirection((1, 0, 0, 0, 0, 1, 0, -1, 0))
        sitk.WriteImage(coronal, tmp_path / name)
    assert (read_grid(tmp_path / "x.nii.gz").pixels == blobs(32, 32)).all()


def test_the_surface_over_translations_peaks_at_the_true_shift():
    image = blobs(40, 40)
    comparison = Comparison(Grid.of(image), Grid.of(np.roll(image, (1, -2), (0, 1))), CombinedFuzzyJaccard())
    surface = translation_surface(comparison, shifting(np.zeros(2), np.zeros(2)), reach=3)
    assert np.unravel_index(surface.argmax(), surface.shape) == (3 + 1, 3 - 2)


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, pixels in {"a": blobs(32, 32), "solid": blobs(8, 8, 8), "blank": np.zeros((9, 9))}.items():
        sitk.WriteImage(sitk.GetImageFromArray(pixels), f"{name}.nrrd")
    (tmp_path / "text.png").write_text("not a picture")
    return tmp_path


def test_register_plots_the_surface(images):
    pytest.importorskip("matplotlib")
    assert main(["register", "a.nrrd", "a.nrrd", "--out", "t.tfm", "--plot", "surface.png"]) == 0
    assert (images / "surface.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["solid.nrrd"], 1, "is 3D"),
        (["blank.nrrd"], 1, "nothing to align"),
        (["text.png"], 1, "damaged"),
        (["absent.png"], 1, "no such file"),
        (["a.nrrd", "--alpha", "2"], 2, "--alpha"),
        (["a.nrrd", "--sigma", "nan"], 2, "--sigma"),
    ],
)
def test_register_names_what_is_wrong(images, capsys, words, status, cause):
    assert main(["register", "a.nrrd", *words, "--out", "t.tfm"]) == status
    assert cause in capsys.readouterr().err
    assert not (images / "t.tfm").exists()


@pytest.mark.parametrize(
    ("fixed", "measure", "limit_px"),
    [
        ("BrainProtonDensitySliceBorder20", CombinedFuzzyJaccard(0.5), 0.5),
        ("BrainProtonDensitySliceBorder20", MeanSquaredError(), 0.5),
        ("BrainT1SliceBorder20", CombinedFuzzyJaccard(0.75), 0.5),
        ("BrainT1SliceBorder20", CombinedFuzzyJaccard(0.5), 0.5),
    ],
)
def test_tables_3_3_and_3_4_are_reproduced(data, fixed, measure, limit_px):
    grid = read_grid(data / "brain" / f"{fixed}.png")
    transform, _ = register(
        grid, read_grid(data / "brain" / "BrainProtonDensitySliceR10X13Y17S12.png"), measure
    )
    truth = sitk.Similarity2DTransform(0.833, np.radians(-10), (96.9 - 110, 116.1 - 128), (110, 128))
    head = np.argwhere(grid.pixels > 40)[::20, ::-1].astype(float)
    errors = np.linalg.norm(transform(head) - [truth.TransformPoint(point) for point in head], axis=1)
    assert errors.max() < limit_px
