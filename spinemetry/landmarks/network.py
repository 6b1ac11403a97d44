"""A small convolutional network, held as data and evaluated in NumPy."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spinemetry.landmarks.storage import Arrays

PIXELS_AT_ONCE = 32_768
"""Small images pass through together up to this size, which keeps the work in the processor's cache."""
VALUES_AT_ONCE = 500_000
"""Of the pixels' neighbourhoods, for the same reason. Those of a whole film would take 70 MB."""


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
        return np.concatenate([self._forward(images[i : i + step]) for i in range(0, len(images), step)])

    def _forward(self, images: np.ndarray) -> np.ndarray:
        x = images.astype(np.float32, copy=False)
        outputs: list[np.ndarray] = []
        for layer, weight, bias in zip(self.layers, self.weights, self.biases, strict=True):
            x = _convolve(x, weight, bias, layer)
            if layer.joins is not None:
                skip = outputs[layer.joins]
                x = skip + x.repeat(2, axis=2).repeat(2, axis=1)[:, : skip.shape[1], : skip.shape[2]]
            if len(outputs) < len(self.layers) - 1:
                np.maximum(x, np.zeros(x.shape[2:], np.float32), out=x)  # quicker than against a scalar
            outputs.append(x)
        return x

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
    """Lay each pixel's neighbourhood out as a row, so that convolving a band is one matrix product."""
    count, height, width, channels = x.shape
    kernel, reach = weight.reshape(-1, layer.channels), layer.dilation * (layer.size // 2)
    if reach:
        x, inner = np.zeros((count, height + 2 * reach, width + 2 * reach, channels), np.float32), x
        x[:, reach:-reach, reach:-reach] = inner
    windows = sliding_window_view(x, (2 * reach + 1, 2 * reach + 1), axis=(1, 2))  # type: ignore[call-overload]
    windows = windows[:, :: layer.stride, :: layer.stride, :, :: layer.dilation, :: layer.dilation]
    _, rows, columns = windows.shape[:3]
    out, biases = np.empty((count, rows, columns, layer.channels), np.float32), np.tile(bias, (columns, 1))
    step = max(1, VALUES_AT_ONCE // (count * columns * len(kernel)))
    for top in range(0, rows, step):
        band = windows[:, top : top + step].transpose(0, 1, 2, 4, 5, 3).reshape(-1, len(kernel))
        np.add((band @ kernel).reshape(count, -1, *biases.shape), biases, out=out[:, top : top + step])
    return out
