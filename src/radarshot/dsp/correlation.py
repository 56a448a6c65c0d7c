"""Correlation of range profiles or feature maps, at zero lag or over all circular shifts."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from radarshot.arrays import Array, asarray_like, compute_squared_norms, make_contiguous, namespace


def normalize_profiles(magnitude: Array, exponent: float) -> Array:
    """Raise (..., cells) to `exponent`, center and L2-normalize, so that dot products are correlations."""
    xp = namespace(magnitude)
    compressed = magnitude**exponent
    centered = compressed - xp.mean(compressed, axis=-1, keepdims=True)
    return centered / xp.sqrt(compute_squared_norms(centered) + 1e-8)


def compute_soft_nearest(similarity: Array, membership: Array, inverse_temperature: Array | float) -> Array:
    """Compute a per-class soft maximum (log-sum-exp) of the similarities.

    Args:
        similarity: Shape (..., queries, support).
        membership: One-hot classes of the support samples, shape (support, classes).
        inverse_temperature: Factor on the similarities.

    Returns:
        Logits relative to each query's most similar sample, shape (..., queries, classes).
    """
    xp = namespace(similarity)
    logits = inverse_temperature * (similarity - xp.max(similarity, axis=-1, keepdims=True))
    return xp.log(xp.exp(xp.maximum(logits, asarray_like(-60.0, similarity))) @ membership)


def build_sliding_templates(support: Array) -> Array:
    """Precompute the spectra of feature maps (support, cells, features) for `match_over_shifts`."""
    return make_contiguous(_compute_spectra(support, _build_dft_matrices(support.shape[1]).forward).mT)


def match_over_shifts(queries: Array, templates: Array) -> Array:
    """Return the maximum circular cross-correlation, (queries, cells, features) to (queries, support).

    The DFTs are matrix products, which are faster than an FFT at these sizes and are supported by ONNX.
    The correlations at lags ±τ are even(τ) ± odd(τ), so only non-negative lags are computed.
    """
    xp, matrices = namespace(queries), _build_dft_matrices(queries.shape[1])
    bin_count, _, support_count = templates.shape
    cross_spectrum = xp.reshape(
        _compute_spectra(queries, matrices.forward_quadrature) @ templates, (bin_count, 2, -1)
    )
    even, odd = (asarray_like(matrices.inverse[part], queries) @ cross_spectrum[:, part] for part in range(2))
    even += xp.abs(odd)
    return xp.reshape(xp.max(even, axis=0), (-1, support_count))


class _DftMatrices(NamedTuple):
    # (bins, 1, 2, cells): cosine and sine coefficients of each frequency bin.
    forward: np.ndarray
    # (bins, 2, 2, cells): the same coefficients, and their 90° phase rotation.
    forward_quadrature: np.ndarray
    # (2, lags, bins): maps a cross spectrum's real part to even(τ), and its imaginary part to odd(τ).
    inverse: np.ndarray


def _compute_spectra(maps: Array, transform: np.ndarray) -> Array:
    """Transform (maps, cells, features) to (bins, rotations × maps, 2 × features)."""
    xp, (_, cell_count, feature_count) = namespace(maps), maps.shape
    flattened = xp.reshape(xp.permute_dims(maps, (1, 0, 2)), (cell_count, -1))
    parts = asarray_like(transform.reshape(-1, cell_count), maps) @ flattened
    by_map = xp.permute_dims(xp.reshape(parts, (*transform.shape[:3], -1, feature_count)), (0, 1, 3, 2, 4))
    return xp.reshape(by_map, (len(transform), -1, 2 * feature_count))


@lru_cache(maxsize=4)
def _build_dft_matrices(cell_count: int) -> _DftMatrices:
    bins = np.arange(cell_count // 2 + 1)
    angle = 2 * np.pi * np.outer(bins, np.arange(cell_count)) / cell_count
    cosine, sine = np.cos(angle).astype(np.float32), np.sin(angle).astype(np.float32)
    in_phase, quadrature = np.stack([cosine, sine], 1), np.stack([-sine, cosine], 1)
    # Every bin except DC and Nyquist also accounts for its negative frequency.
    multiplicity = np.where((bins == 0) | (2 * bins == cell_count), 1, 2).astype(np.float32)
    inverse = np.stack([cosine, sine])[..., : len(bins)] * multiplicity / cell_count
    return _DftMatrices(in_phase[:, None], np.stack([in_phase, quadrature], 1), inverse)
