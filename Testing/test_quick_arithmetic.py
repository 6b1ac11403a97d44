"""The sampling and the convolution that are written for speed give what SciPy gives."""

import weakref

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from spinemetry.imaging.volume import Volume
from spinemetry.landmarks import network
from spinemetry.landmarks.network import Layer, Network, u_net

quick = settings(max_examples=30, deadline=None, derandomize=True)


@quick
@given(
    st.integers(0, 10**6), st.tuples(st.integers(2, 6), st.integers(1, 6), st.integers(1, 6)), st.booleans()
)
def test_sampling_is_trilinear_or_nearest_up_to_the_voxels_outer_faces(seed, shape, strided):
    random = np.random.default_rng(seed)
    voxels = random.integers(-1024, 3000, shape, np.int16)
    origins = np.arange(shape[0])[:, None] * [1.0, 0, 0]
    volume = Volume(np.asfortranarray(voxels) if strided else voxels, origins, *np.eye(3)[1:])
    points = random.uniform(-1, shape, (300, 3))
    inside = ((points >= -0.5) & (points <= np.subtract(shape, 0.5))).all(axis=1)
    for order in (0, 1):
        expected = ndimage.map_coordinates(voxels, points.T, float, order=order, mode="nearest")
        np.testing.assert_allclose(volume.sample(points, 7, order), np.where(inside, expected, 7), atol=0.01)


@quick
@given(st.integers(0, 10**6), st.sampled_from([1, 3, 5]), st.integers(1, 2), st.integers(1, 2))
def test_a_layer_is_a_zero_padded_correlation(seed, size, stride, dilation):
    random = np.random.default_rng(seed)
    images = random.normal(size=(2, *random.integers(1, 12, 2), 3)).astype(np.float32)
    weight, bias = random.normal(size=(size, size, 3, 1)).astype(np.float32), np.float32([0.5])
    spread = np.zeros((1, *[dilation * (size - 1) + 1] * 2, 3))
    spread[0, ::dilation, ::dilation] = weight[..., 0]
    expected = ndimage.correlate(images, spread, mode="constant")[:, ::stride, ::stride, 1:2] + bias
    layer = Network((Layer(1, size, stride, dilation),), (weight,), (bias,))
    np.testing.assert_allclose(layer(images), expected, atol=1e-4)


def test_a_network_gives_the_same_in_any_batches_pieces_and_threads(monkeypatch):
    random = np.random.default_rng(0)
    images, layers = random.normal(size=(5, 23, 9, 2)), u_net([2, 2, 2], 2, first_stride=2)
    weights = [random.normal(size=(layer.size, layer.size, 2, 2)).astype(np.float32) / 4 for layer in layers]
    net = Network(tuple(layers), tuple(weights), (np.ones(2, np.float32),) * len(layers))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    together = net(images)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr(network, "PIXELS_AT_ONCE", 2 * 23 * 9)
    monkeypatch.setattr(network, "MOST_PRODUCTS", 120)
    assert np.ptp(together, axis=0).max() > 0.1
    np.testing.assert_allclose(net(images), together, atol=1e-5)


def test_a_sampled_volume_is_freed_without_waiting_for_the_collector():
    volume = Volume(np.zeros((2, 2, 2), np.int16), np.eye(2, 3, -1), *np.eye(3)[1:])
    voxels = weakref.ref(volume.voxels)
    volume.sample(np.zeros((1, 3)))
    del volume
    assert voxels() is None
