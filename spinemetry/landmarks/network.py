"""A small convolutional network, held as data and evaluated in NumPy."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from spinemetry.cores import in_threads
from spinemetry.landmarks.storage import Arrays

PIXELS_AT_ONCE = 32_768
"""Small images pass through together up to this size, which keeps the work in the processor's cache."""
MOST_PRODUCTS = 500_000
"""OpenBLAS shares a larger matrix product among threads of its own, which spin while they wait for a core."""


@dataclass(frozen=True)
class Layer:
    """One zero-padded convolution. All but a network's last are followed by a ReLU."""

    channels: int
    size: int = 3
    stride: int = 1
    dilation: int = 1
    joins: int | None = None
    """The earlier layer to whose output this one's is added, after being enlarged to match it."""


def u_net(
    widths: Sequence[int], outputs: int, first_stride: int = 1, rises: int | None = None
) -> list[Layer]:
    """Halve the resolution for each further width, then double it `rises` times, by default all the way."""
    layers = [Layer(widths[0], 5 if first_stride > 1 else 3, first_stride)]
    skips = [0]
    for width in widths[1:]:
        layers += [Layer(width, stride=2), Layer(width)]
        skips.append(len(layers) - 1)
    layers.append(Layer(widths[-1], dilation=2))
    for skip in skips[-2::-1][:rises]:
        layers += [Layer(layers[skip].channels, size=1, joins=skip), Layer(layers[skip].channels)]
    return [*layers, Layer(outputs, size=1)]


@dataclass(frozen=True, eq=False)
class Network:
    """Output pixel (i, j) lies over input pixel (i, j) times the net stride."""

    layers: tuple[Layer, ...]
    weights: tuple[np.ndarray, ...]
    """For each layer, (size, size, channels in, channels out)."""
    biases: tuple[np.ndarray, ...]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Map images (n, rows, columns, channels) to outputs in the same layout."""
        step = max(1, PIXELS_AT_ONCE // prod(images.shape[1:3]))
        batches = [images[first : first + step] for first in range(0, len(images), step)]
        return np.concatenate(list(in_threads(self._forward, batches)))

    def _forward(self, images: np.ndarray) -> np.ndarray:
        x = images.astype(np.float32, copy=False).swapaxes(0, 1)
        outputs: list[np.ndarray] = []
        for layer, weight, bias in zip(self.layers, self.weights, self.biases, strict=True):
            x = _convolve(x, weight, bias, layer)
            if layer.joins is not None:
                skip = outputs[layer.joins]
                x = skip + x.repeat(2, axis=2).repeat(2, axis=0)[: skip.shape[0], :, : skip.shape[2]]
            if len(outputs) < len(self.layers) - 1:
                np.maximum(x, np.zeros(x.shape[1:], np.float32), out=x)  # quicker than against a scalar
            outputs.append(x)
        return x.swapaxes(0, 1)

    def to_arrays(self) -> Arrays:
        arrays = {"layers": np.array(json.dumps([asdict(layer) for layer in self.layers]))}
        for i, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            arrays |= {f"weight{i}": weight.astype(np.float16), f"bias{i}": bias}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Network":
        layers = tuple(Layer(**layer) for layer in json.loads(str(arrays["layers"])))
        weights = tuple(arrays[f"weight{i}"].astype(np.float32) for i in range(len(layers)))
        return cls(layers, weights, tuple(arrays[f"bias{i}"] for i in range(len(layers))))


def _convolve(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, layer: Layer) -> np.ndarray:
    """Convolve (rows, images, columns, channels), by matrix products along each row of the output.

    Each output column gets a copy of the strip of pixels that it sees. A pixel's neighbourhood is then one
    unbroken run of that strip, which the product reads in place.
    """
    if reach := layer.dilation * (layer.size // 2):
        x, inner = np.zeros(np.add(x.shape, [2 * reach, 0, 2 * reach, 0]), np.float32), x
        x[reach:-reach, :, reach:-reach] = inner
        strips = np.ascontiguousarray(_windows(x.transpose(1, 2, 0, 3), 1, layer).swapaxes(2, 3))
        x = np.moveaxis(_windows(strips, 2, layer), 2, 0)
    else:
        x = x[:: layer.stride, :, :: layer.stride]
    rows, count, columns = x.shape[:3]
    x, kernel = x.reshape(rows, count * columns, -1), weight.reshape(-1, layer.channels)
    out, step = np.empty((*x.shape[:2], layer.channels), np.float32), max(1, MOST_PRODUCTS // kernel.size)
    for first in range(0, count * columns, step):
        np.matmul(x[:, first : first + step], kernel, out=out[:, first : first + step])
    out += np.tile(bias, (count * columns, 1))
    return out.reshape(rows, count, columns, -1)


def _windows(x: np.ndarray, axis: int, layer: Layer) -> np.ndarray:
    """A view in which one axis becomes two: the places of the output, and the pixels that each one sees."""
    step, span = x.strides[axis], layer.dilation * (layer.size - 1)
    shape, strides = list(x.shape), list(x.strides)
    shape[axis : axis + 1] = len(range(0, x.shape[axis] - span, layer.stride)), layer.size
    strides[axis : axis + 1] = step * layer.stride, step * layer.dilation
    return as_strided(x, shape, strides, writeable=False)
