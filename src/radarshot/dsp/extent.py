"""Noise floor, centroid and extent of a target in a range profile.

The range window is circular, as after an inverse FFT. Inputs are powers or weights of shape (..., cells).
Functions annotated with `Array` also accept torch tensors, for export.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from radarshot.arrays import NUMPY, Array, asarray_like, namespace

# Half-overlapping segments over which the noise floor is estimated.
_SEGMENT_COUNT = 16
# Minimum number of profiles for which a BLAS product is used.
_MIN_BLAS_ROWS = 200


def noise_floor(power: Array) -> Array:
    """Estimate the noise power: the mean of the range segments within 4 dB of the weakest one.

    Args:
        power: |profile|², shape (..., cells).

    Returns:
        Noise power per cell, shape (...).
    """
    segment_means = _project(power, _build_segment_weights(power.shape[-1]))
    xp = namespace(power)
    is_noise = xp.astype(
        segment_means <= 2.5 * xp.min(segment_means, axis=-1, keepdims=True), segment_means.dtype
    )
    return xp.sum(segment_means * is_noise, axis=-1) / xp.sum(is_noise, axis=-1)


def compute_target_weight(power: Array) -> Array:
    """Return a soft detection mask in [0, 1): target, as against noise or sidelobes. Shape (..., cells)."""
    xp = namespace(power)
    floor, peak = noise_floor(power)[..., None] ** 0.5, xp.max(power, axis=-1, keepdims=True) ** 0.5
    # A threshold of 3 × floor rejects single-look noise; a weak target in averaged clutter needs less.
    threshold = xp.minimum(3 * floor + 0.01 * peak, 0.7 * floor + 0.3 * peak)
    excess = (power**0.5 - threshold).clip(0, None) ** 2
    # Saturate, so that one specular return or clutter patch cannot dominate the centroid.
    return excess / (excess + (2 * floor + 0.05 * peak) ** 2)


def compute_centroid(weight: Array) -> Array:
    """Return the circular mean position of `weight`, shape (...), in [−cells/2, cells/2]."""
    cells = weight.shape[-1]
    sums = _project(weight, _build_unit_circle(cells))
    return namespace(weight).atan2(sums[..., 0], sums[..., 1] + 1e-12) * (cells / (2 * np.pi))


def compute_common_center(weight: np.ndarray) -> float:
    """Return the circular mean position of many profiles in [0, cells), each weighted equally."""
    normalized = weight / (weight.sum(-1, keepdims=True) + 1e-12)
    return float(compute_centroid(normalized.reshape(-1, weight.shape[-1]).sum(0))) % weight.shape[-1]


def compute_circular_offset(center: float, cell: np.ndarray, cells: int) -> np.ndarray:
    """Return `cell - center`, wrapped to [−cells/2, cells/2)."""
    return (cell - center + cells / 2) % cells - cells / 2


def target_extent(power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Locate the interval between the 1% and 99% quantiles of each profile's soft detection mask.

    Args:
        power: |profile|², shape (..., cells).

    Returns:
        The first cell and the length in cells, each of shape (...). An interval may wrap past the last
            cell.
    """
    cells = power.shape[-1]
    weight = compute_target_weight(power) + 1e-12  # a flat profile fills its window
    opposite = np.round(compute_centroid(weight) + cells / 2).astype(int)
    rotations = sliding_window_view(np.concatenate([weight, weight], -1), cells, -1)
    cumulative = rotations[*np.indices(opposite.shape), opposite % cells].cumsum(-1)
    first, last = ((cumulative < quantile * cumulative[..., -1:]).sum(-1) for quantile in (0.01, 0.99))
    return (opposite + first) % cells, last - first + 1


@lru_cache(maxsize=8)
def _build_segment_weights(cells: int) -> np.ndarray:
    """Return the (segments, cells) matrix that averages segments of 1/8 of the window."""
    length = max(1, 2 * cells // _SEGMENT_COUNT)
    starts = np.arange(_SEGMENT_COUNT) * cells // _SEGMENT_COUNT
    return ((np.arange(cells) - starts[:, None]) % cells < length) / length


@lru_cache(maxsize=8)
def _build_unit_circle(cells: int) -> np.ndarray:
    angle = 2 * np.pi * np.arange(cells) / cells
    return np.stack([np.sin(angle), np.cos(angle)])


def _project(array: Array, rows: np.ndarray) -> Array:
    """Compute array @ rowsᵀ."""
    if namespace(array) is NUMPY and array.size < _MIN_BLAS_ROWS * array.shape[-1]:
        # Avoid BLAS on small inputs: its threads would busy-wait on the cores that torch needs.
        return np.vecdot(array[..., None, :], asarray_like(rows, array))
    return array @ asarray_like(rows.T, array)
