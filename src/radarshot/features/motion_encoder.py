"""A small convolutional encoder of Doppler-time and range-time images, in array-API code.

Three 2-D convolutions find local patterns, and two 1-D convolutions over time combine them. The result is
pooled over time, so the encoder takes any number of frames.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from radarshot.arrays import (
    Array,
    as_indices,
    asarray_like,
    compute_squared_norms,
    multiply_matrix,
    namespace,
)

# The size of a typical input image. Other frame counts must be multiples of PATCH_FRAMES, from two patches.
FRAME_COUNT, BIN_COUNT = 80, 32
PATCH_FRAMES, _PATCH_BINS = 4, 2
_SEGMENT_COUNT = 4


class Convolution(NamedTuple):
    """A layer's geometry. Pairs are (time, bins)."""

    input_count: int
    output_count: int
    kernel: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)
    dilation: tuple[int, int] = (1, 1)


# Each has a "weight" of shape (kernel frames * kernel bins * input_count, output_count) and a "bias".
CONVOLUTIONS = {
    "stem": Convolution(12, 16, (2, 2)),
    "spatial1": Convolution(16, 32, (3, 3), stride=(2, 2), padding=(1, 1)),
    "spatial2": Convolution(32, 40, (3, 3), stride=(1, 2), padding=(1, 1)),
    "temporal1": Convolution(40, 96, (3, 4), padding=(1, 0)),
    "temporal2": Convolution(96, 96, (3, 1), padding=(2, 0), dilation=(2, 1)),
}
# The shapes of the linear layers' weights.
PROJECTIONS = {"attention": (96, 1), "embedding": (192, 64), "sequence": (96, 32)}


class MotionEncoder:
    """The encoder with given weights, as NumPy arrays or tensors."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights = weights

    def encode(self, image: Array) -> dict[str, Array]:
        """Map compressed images (clips, frames, BIN_COUNT) to two feature groups of unit norm.

        "embedding" projects the mean and the maximum over time. "sequence" keeps the order of events: it
        pools consecutive segments that hold equal parts of a learned attention.
        """
        xp = namespace(image)
        maps = _split_into_patches(image)
        for name in ("stem", "spatial1", "spatial2", "temporal1"):
            maps = self.convolve(maps, name)
        steps = (maps + self.convolve(maps, "temporal2"))[:, :, 0]
        logits = self._project(steps, "attention")[..., 0]
        attention = logits + xp.sqrt(logits * logits + 1)  # squareplus: positive, and cannot overflow
        mean = (attention[:, None] @ steps)[:, 0] / xp.sum(attention, axis=1, keepdims=True)
        embedding = self._project(xp.concat([mean, xp.max(steps, axis=1)], axis=1), "embedding")
        sequence = self._project(compute_segment_weights(attention, _SEGMENT_COUNT) @ steps, "sequence")
        return {"embedding": normalize_rows(embedding), "sequence": normalize_rows(sequence)}

    def convolve(self, maps: Array, name: str) -> Array:
        """Apply a convolution and a ReLU to (clips, frames, bins, channels), as one matrix product."""
        xp, layer = namespace(maps), CONVOLUTIONS[name]
        _, frame_count, bin_count, channel_count = maps.shape
        indices = _get_window_indices(layer, frame_count, bin_count)
        positions = xp.reshape(maps, (-1, frame_count * bin_count, channel_count))
        if any(layer.padding):
            positions = xp.concat([positions, 0 * positions[:, :1]], axis=1)
        windows = xp.take(positions, as_indices(indices.ravel(), maps), axis=1)
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        # NumPy broadcasts the bias faster over a whole frame than over each position.
        bias = xp.concat([bias] * indices.shape[1])
        products = xp.reshape(xp.reshape(windows, (-1, weight.shape[0])) @ weight, (-1, bias.shape[0]))
        outputs = xp.maximum(products, -bias) + bias
        return xp.reshape(outputs, (-1, *indices.shape[:2], layer.output_count))

    def _project(self, values: Array, name: str) -> Array:
        return multiply_matrix(values, self.weights[f"{name}.weight"])


def compute_segment_weights(activity: Array, segment_count: int) -> Array:
    """Return (clips, segment_count, frames) weights that average consecutive segments of equal activity.

    The segments are Gaussian windows on the normalized cumulative sum of the positive `activity`, of shape
    (clips, frames). This time axis is invariant to onset, to tempo and to pauses.
    """
    xp, frame_count = namespace(activity), activity.shape[1]
    fractions = activity / xp.sum(activity, axis=1, keepdims=True)
    progress = multiply_matrix(fractions, _get_midpoint_sum_matrix(frame_count))
    offsets = segment_count * progress[:, None] - asarray_like(
        np.arange(segment_count)[:, None] + 0.5, activity
    )
    weights = fractions[:, None] * xp.exp(-1.25 * offsets * offsets)
    return weights / (xp.sum(weights, axis=2, keepdims=True) + 1e-20)


def normalize_rows(values: Array) -> Array:
    """Flatten all axes but the first, and scale each row to unit norm."""
    xp = namespace(values)
    rows = xp.reshape(values, (-1, int(np.prod(values.shape[1:]))))
    return rows / xp.sqrt(compute_squared_norms(rows) + 1e-12)


def _split_into_patches(image: Array) -> Array:
    """Return (clips, patch rows, patch columns, 12): 8 pixels, their 2 means over time and 2 coordinates."""
    xp, frame_count = namespace(image), image.shape[1]
    mean, coordinate = xp.mean(image, axis=1, keepdims=True), np.linspace(-1, 1, BIN_COUNT // _PATCH_BINS)
    coordinates = 0 * mean + asarray_like(np.stack([coordinate, coordinate**2], axis=1).ravel(), image)
    values = xp.reshape(xp.concat([image, mean, coordinates], axis=1), (-1, (frame_count + 2) * BIN_COUNT))
    indices = _get_patch_indices(frame_count)
    return xp.reshape(xp.take(values, as_indices(indices.ravel(), image), axis=1), (-1, *indices.shape))


@lru_cache(maxsize=128)
def _get_patch_indices(frame_count: int) -> np.ndarray:
    """Return the flat index of each patch value in an image with rows of means and coordinates appended."""
    frames = np.arange(frame_count).reshape(-1, PATCH_FRAMES)
    rows = np.hstack([frames, np.broadcast_to([frame_count, frame_count + 1], (len(frames), 2))])
    indices = BIN_COUNT * rows[:, None, :, None] + np.arange(BIN_COUNT).reshape(-1, 1, _PATCH_BINS)
    return indices.reshape(*indices.shape[:2], -1)


@lru_cache(maxsize=256)
def _get_window_indices(layer: Convolution, frame_count: int, bin_count: int) -> np.ndarray:
    """Return the flat input position of each (output frame, output bin, tap). Padding is one past the end."""
    positions = np.arange(frame_count * bin_count).reshape(frame_count, bin_count)
    padded = np.pad(
        positions, [(padding, padding) for padding in layer.padding], constant_values=positions.size
    )
    extent = [(size - 1) * dilation + 1 for size, dilation in zip(layer.kernel, layer.dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, extent)
    return windows[tuple(slice(None, None, step) for step in (*layer.stride, *layer.dilation))].copy()


@lru_cache(maxsize=64)
def _get_midpoint_sum_matrix(count: int) -> np.ndarray:
    return np.triu(np.ones((count, count), np.float32)) - np.eye(count, dtype=np.float32) / 2
