"""Resampling of power profiles along range."""

from functools import lru_cache

import numpy as np

from radarshot.arrays import Array, multiply_matrix, namespace

# Approximate size of each dense block of the resampling matrix.
_WEIGHTS_PER_BLOCK = 2**12


def resample(power: Array, cells: int) -> Array:
    """Resample the last axis to `cells` cells over the same circular range window.

    The kernel is a triangle whose half-width is the coarser cell size. Upsampling therefore interpolates
    linearly, and downsampling averages, so that no scatterer is lost between samples. Cell 0 keeps its
    range, as in an FFT.
    """
    xp, input_count = namespace(power), power.shape[-1]
    if cells == input_count:
        return power
    margin, blocks = _build_banded_matrix(input_count, cells)
    wrapped = xp.concat([power[..., input_count - margin :], power, power[..., :margin]], axis=-1)
    return xp.concat(
        [multiply_matrix(wrapped[..., input_slice], weights) for input_slice, weights in blocks], axis=-1
    )


@lru_cache(maxsize=16)
def _build_banded_matrix(input_count: int, output_count: int) -> tuple[int, list[tuple[slice, np.ndarray]]]:
    """Return the circular padding in cells, and (input slice, weights) for each block of the band."""
    step = input_count / output_count
    half_width = max(step, 1.0)
    margin, column_count = int(np.ceil(half_width)), max(1, round((_WEIGHTS_PER_BLOCK / step) ** 0.5))
    blocks = []
    for first in range(0, output_count, column_count):
        centers = margin + step * np.arange(first, min(first + column_count, output_count))
        input_slice = slice(int(centers[0] - half_width) + 1, int(np.ceil(centers[-1] + half_width)))
        weights = np.maximum(1 - np.abs(np.r_[input_slice][:, None] - centers) / half_width, 0)
        blocks.append((input_slice, weights / weights.sum(0)))
    return margin, blocks
