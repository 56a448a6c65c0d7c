"""Sorting by elementwise minima and maxima, which ONNX Runtime runs three times as fast as its TopK."""

from collections.abc import Iterator

import numpy as np

from radarshot.arrays import Array

# The network makes O(log² n) passes over the data, so TopK is faster on longer rows.
MAX_NETWORK_LENGTH = 512


def sort_with_network(values: Array, axis: int) -> Array:
    """Sort along `axis`. Each layer of comparators acts on all the other axes at once."""
    values = np.moveaxis(values, axis, 0)
    length = len(values)
    # The rows stay where the last layer put them; `row_indices` is the row that holds each wire.
    rows, row_indices = values.reshape(length, -1), np.arange(length)
    for lower, upper in _iterate_layers(length):
        unchanged = np.setdiff1d(np.arange(length), [lower, upper])
        first, second = rows[row_indices[lower]], rows[row_indices[upper]]
        rows = np.concatenate(
            [np.minimum(first, second), np.maximum(first, second), rows[row_indices[unchanged]]]
        )
        row_indices = np.argsort(np.r_[lower, upper, unchanged])
    return np.moveaxis(rows[row_indices].reshape(values.shape), 0, axis)


def _iterate_layers(length: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the wires that each layer of Batcher's merge exchange compares (Knuth, Algorithm 5.2.2M)."""
    powers = [2**exponent for exponent in reversed(range((length - 1).bit_length()))]
    for count, bit in enumerate(powers):
        for distance, masked in [(bit, 0), *((power - bit, bit) for power in powers[:count])]:
            lower = np.flatnonzero(np.arange(length - distance) & bit == masked)
            yield lower, lower + distance
