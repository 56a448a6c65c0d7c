"""Texture features from an undecimated (à trous) wavelet transform."""

from functools import lru_cache

import numpy as np

from radarshot.arrays import Array, as_indices, get_export_target, multiply_matrix, namespace

_MAX_SCALE_COUNT = 6
_MIN_BIN_COUNT, _MAX_BIN_COUNT, _SAMPLES_PER_BIN = 8, 16, 8
# Coefficients below this fraction of the signal's peak are rounding errors.
_RELATIVE_FLOOR = 1e-5
# Up to this signal length, one matrix product is faster than the filter bank. C code omits it for size.
_MAX_MATRIX_LENGTH = 128


def compute_texture_features(waveform: Array) -> dict[str, Array]:
    """Return shift-invariant feature groups of a waveform (echo_count, channel_count, sample_count)."""
    xp, coefficients = namespace(waveform), transform_wavelet(waveform)
    bin_count = _count_bins(waveform.shape[-1])
    floor = _RELATIVE_FLOOR * xp.max(xp.abs(waveform), axis=(1, 2), keepdims=True)[..., None] + 1e-20
    segment_levels = _average_segments(xp.abs(coefficients))
    band_levels = xp.mean(segment_levels, axis=-1, keepdims=True) + floor
    return {
        "amplitude_quantiles": _compute_quantiles(waveform, 4 * bin_count),
        "wavelet_quantiles": _compute_asinh(_compute_quantiles(coefficients, bin_count) / band_levels),
        "wavelet_levels": xp.log(band_levels),
        "wavelet_sparsity": xp.log(xp.sort(segment_levels, axis=-1) / band_levels + 0.1),
    }


def compute_wavelet_map(log_profile: Array) -> Array:
    """Return the log mean of the positive and of the negative coefficients, per band and range segment."""
    xp, coefficients = namespace(log_profile), transform_wavelet(log_profile)
    absolute, signed = _average_segments(xp.abs(coefficients)), _average_segments(coefficients)
    absolute = absolute + (0.3 * xp.mean(absolute, axis=-1, keepdims=True) + 20 * _RELATIVE_FLOOR)
    return xp.log(xp.concat([absolute + signed, absolute - signed], axis=1))


def transform_wavelet(signal: Array) -> Array:
    """Return the second and the first difference at dyadic scales.

    Args:
        signal: Shape (echo_count, channel_count, sample_count).

    Returns:
        Shape (echo_count, channel_count, 2 * scale_count, sample_count).
    """
    xp, (_, channel_count, sample_count) = namespace(signal), signal.shape
    if sample_count > _MAX_MATRIX_LENGTH or get_export_target(signal) == "c":
        return _apply_filter_bank(signal)
    matrix = _build_filter_matrix(sample_count)
    band_count = matrix.shape[1] // sample_count
    return xp.reshape(multiply_matrix(signal, matrix), (-1, channel_count, band_count, sample_count))


def _count_bins(sample_count: int) -> int:
    """Return the number of quantiles or segments that summarize a signal."""
    return min(max(sample_count // _SAMPLES_PER_BIN, _MIN_BIN_COUNT), _MAX_BIN_COUNT)


def _apply_filter_bank(signal: Array) -> Array:
    xp, sample_count = namespace(signal), signal.shape[-1]
    bands = []
    for scale in range(max(1, min(_MAX_SCALE_COUNT, sample_count.bit_length() - 1))):
        dilation, half = 2**scale, 0.5 * signal
        indices = as_indices(_get_edge_padding_indices(sample_count, dilation), half)
        padded = xp.take(half, indices, axis=half.ndim - 1)
        before, after = padded[..., :sample_count], padded[..., 2 * dilation :]
        detail = half - 0.5 * (before + after)
        bands += [detail, after - before]
        signal = signal - detail
    return xp.stack(bands, axis=-2)


@lru_cache(maxsize=32)
def _get_edge_padding_indices(sample_count: int, padding: int) -> np.ndarray:
    return np.arange(-padding, sample_count + padding).clip(0, sample_count - 1)


@lru_cache(maxsize=4)
def _build_filter_matrix(sample_count: int) -> np.ndarray:
    return _apply_filter_bank(np.eye(sample_count, dtype=np.float32)).reshape(sample_count, -1)


def _compute_quantiles(values: Array, count: int) -> Array:
    xp, ranks = namespace(values), _get_quantile_ranks(values.shape[-1], count)
    return xp.take(xp.sort(values, axis=-1), as_indices(ranks, values), axis=values.ndim - 1)


@lru_cache(maxsize=8)
def _get_quantile_ranks(sample_count: int, count: int) -> np.ndarray:
    return np.rint(np.linspace(0, sample_count - 1, min(count, sample_count))).astype(int)


def _average_segments(values: Array) -> Array:
    """Return the mean over each of `_count_bins` consecutive segments of the last axis."""
    xp, matrix = namespace(values), _build_averaging_matrix(values.shape[-1])
    sample_count, segment_count = matrix.shape
    if sample_count % segment_count:
        return multiply_matrix(values, matrix)
    # Segments of equal length need no multiplication by zeros, which is four times as fast.
    length = sample_count // segment_count
    segments = xp.reshape(values, (-1, *values.shape[1:-1], segment_count, length))
    return multiply_matrix(segments, matrix[:length, :1].copy())[..., 0]


@lru_cache(maxsize=8)
def _build_averaging_matrix(sample_count: int) -> np.ndarray:
    segment_count = min(_count_bins(sample_count), sample_count)
    membership = np.eye(segment_count)[np.arange(sample_count) * segment_count // sample_count]
    return (membership / membership.sum(0)).astype(np.float32)


def _compute_asinh(values: Array) -> Array:
    """Compute asinh; `numpy.arcsinh` is five times as slow on most processors."""
    xp = namespace(values)
    return xp.sign(values) * xp.log(xp.abs(values) + xp.sqrt(values * values + 1))
