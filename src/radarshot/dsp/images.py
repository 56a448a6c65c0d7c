"""Resizing and dynamic-range compression of (..., frames, bins) images, in array-API code."""

from functools import lru_cache

import numpy as np

from radarshot.arrays import Array, asarray_like, multiply_matrix, namespace

# The dynamic range that `compress_magnitudes` keeps below the peak: 40 dB.
_RELATIVE_FLOOR = 0.01
_EPSILON = 1e-12


@lru_cache(maxsize=256)
def get_resizing_matrix(old_count: int, new_count: int) -> np.ndarray:
    """Return the (old_count, new_count) weights of linear interpolation with antialiasing."""
    step = old_count / new_count
    offsets = np.arange(old_count)[:, None] + 0.5 - (np.arange(new_count) + 0.5) * step
    weights = np.maximum(0, 1 - np.abs(offsets) / max(step, 1))
    return (weights / weights.sum(0)).astype(np.float32)


def resize_image(image: Array, frame_count: int, bin_count: int) -> Array:
    """Resize the last two axes to (frame_count, bin_count)."""
    if bin_count != image.shape[-1]:
        image = multiply_matrix(image, get_resizing_matrix(image.shape[-1], bin_count))
    if frame_count != image.shape[-2]:
        image = asarray_like(get_resizing_matrix(image.shape[-2], frame_count).T, image) @ image
    return image


def compress_magnitudes(magnitude: Array) -> Array:
    """Map magnitudes m of shape (clips, frames, bins) to log(1 + (m / floor)²), with unit mean square.

    The floor is the geometric mean of the clip, which is near its noise level, plus 1% of its peak. The
    peak is the largest change of any bin over time, so a strong static return saturates and does not push
    the moving target under the floor. The result does not depend on the gain.
    """
    xp = namespace(magnitude)
    shape = (-1, *magnitude.shape[1:])
    maxima = xp.max(magnitude, axis=1)
    changes = maxima - (1 - _RELATIVE_FLOOR) * xp.min(magnitude, axis=1)
    peak = xp.max(changes, axis=1, keepdims=True) + _EPSILON
    flat = xp.minimum(xp.reshape(magnitude, (-1, shape[1] * shape[2])) / peak, asarray_like(1.0, peak))
    ratio = flat * xp.exp(-xp.mean(xp.log(flat + _RELATIVE_FLOOR), axis=1, keepdims=True))
    image = xp.log(1 + ratio * ratio)
    mean_square = xp.vecdot(image, image)[:, None] / image.shape[1]
    return xp.reshape(image / xp.sqrt(mean_square + _EPSILON), shape)
