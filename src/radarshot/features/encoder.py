"""A circular convolutional encoder of range profiles.

A circular shift of the input by a multiple of `STRIDE` cells shifts the two maps and leaves the two
embeddings unchanged.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from radarshot.arrays import (
    NUMPY,
    Array,
    as_indices,
    asarray_like,
    compute_squared_norms,
    namespace,
    roll_last_axis,
)
from radarshot.dsp.correlation import normalize_profiles
from radarshot.dsp.sweeps import BANDS

# Range cells per token.
STRIDE = 4
EMBEDDING_SIZE = 32

_WIDTH, _BLOCK_COUNT, _POOLED_WIDTH = 48, 3, 96
_FILTER_TAP_COUNT = 32
# A profile whose ratio of maximum to minimum is lower has its baseline subtracted to reach this ratio.
_MIN_CONTRAST = 5.0
# A profile with a smaller range is constant, so that normalization does not amplify its rounding errors.
_ROUNDING_ERROR = 1e-5


class Encoding(NamedTuple):
    """The encoder's feature groups. The field names are the group names."""

    # (echo_count, 2 * cell_count), unit norm: two features per range cell.
    feature_map: Array
    # (echo_count, cell_count), unit norm: emphasizes the strong scatterers, which survive at low SNR.
    peak_map: Array
    # (echo_count, EMBEDDING_SIZE): pooled over range.
    embedding: Array
    # (echo_count, EMBEDDING_SIZE), unit norm: pooled over range.
    unit_embedding: Array


class Encoder:
    """Residual blocks of a depthwise circular convolution followed by a pointwise MLP.

    Activations have shape (channel_count, echo_count, token_count), so each layer is one matrix product.

    Args:
        weights: NumPy arrays or tensors, named as by `initialize_weights`. They determine the width, the
            block count and which layers have a bias.
        cell_count: Length of the input profiles, a multiple of `STRIDE`.
    """

    def __init__(self, weights: Mapping[str, Array], cell_count: int) -> None:
        self.weights = weights
        filter_names = sorted(name for name in weights if name.endswith(".filters"))
        self.circulants = [_build_circulants(weights[name], cell_count // STRIDE) for name in filter_names]

    def __call__(self, profiles: Array, bands: Array | None = None) -> Encoding:
        """Encode a batch.

        Args:
            profiles: Magnitudes of unit mean power, shape (echo_count, cell_count).
            bands: Subband envelopes of wideband sweeps, shape (echo_count, BANDS, cell_count).
        """
        xp, cell_count = namespace(profiles), profiles.shape[1]
        profiles = _subtract_baseline(profiles)
        inputs = xp.stack([profiles / 2, 2 * xp.sqrt(profiles) - 1.5, xp.log(profiles + 0.02) / 1.5 + 0.4])
        # Each token covers its own cells and half of each neighbor's.
        patches = _split_patches(roll_last_axis(inputs, STRIDE // 2), STRIDE)
        tokens = self._apply_pointwise("stem", xp.concat([patches, roll_last_axis(patches, -1)]))
        band_tokens, band_summary = (None, 0) if bands is None else self._encode_bands(bands)
        if band_tokens is not None:
            tokens = tokens + band_tokens
        for block, circulant in enumerate(self.circulants):
            hidden = apply_relu(self._apply_pointwise(f"blocks.{block}.expand", tokens @ circulant))
            tokens = tokens + self._apply_pointwise(f"blocks.{block}.contract", hidden)

        # The network learns residuals on two power-law compressions of the profile.
        residuals = xp.permute_dims(self._apply_pointwise("to_cells", tokens), (1, 2, 0))
        residuals = xp.reshape(residuals, (-1, cell_count, 3)) * cell_count**-0.5
        feature_map = xp.stack(
            [residuals[..., 0] + normalize_profiles(profiles, 0.3), residuals[..., 1]], axis=-1
        )
        peak_map = residuals[..., 2] + normalize_profiles(profiles, 0.7)

        averaging = asarray_like(np.full(cell_count // STRIDE, STRIDE / cell_count), tokens)
        pooled = apply_relu(self._apply_pointwise("to_pooled", tokens)) @ averaging
        embeddings = self._project_pooled(pooled.T + band_summary)
        return Encoding(
            feature_map=normalize_rows(xp.reshape(feature_map, (-1, 2 * cell_count))),
            peak_map=normalize_rows(peak_map),
            embedding=embeddings[:, :EMBEDDING_SIZE],
            unit_embedding=normalize_rows(embeddings[:, EMBEDDING_SIZE : 2 * EMBEDDING_SIZE]),
        )

    def _encode_bands(self, bands: Array) -> tuple[Array, Array]:
        """Return the subbands' additive contributions to the tokens and to the pooled features."""
        xp = namespace(bands)
        bands = bands[..., ::2]  # The envelopes are oversampled.
        levels = xp.sqrt(xp.mean(bands * bands, axis=-1, keepdims=True))
        mean_level = xp.mean(levels, axis=1, keepdims=True) + 1e-6
        inputs = [xp.log(bands / mean_level + 0.02) + 1, bands / (levels + 0.02 * mean_level) - 0.7]
        patches = _split_patches(xp.permute_dims(xp.concat(inputs, axis=1), (1, 0, 2)), STRIDE // 2)
        spectrum = xp.log(levels / mean_level + 0.01)[..., 0]
        hidden = xp.concat([spectrum + 0.5, 3 * (spectrum[:, 1:] - spectrum[:, :-1])], axis=1)
        for layer in ("bands.spectrum.0", "bands.spectrum.2"):
            hidden = _apply_gelu(self._apply_linear(layer, hidden))
        return self._apply_pointwise("bands.stem", patches), self._apply_linear("bands.spectrum.4", hidden)

    def _project_pooled(self, pooled: Array) -> Array:
        """Apply layer normalization and a two-layer MLP."""
        xp = namespace(pooled)
        centered = pooled - xp.mean(pooled, axis=1, keepdims=True)
        normalized = centered / xp.sqrt(xp.mean(centered * centered, axis=1, keepdims=True) + 1e-5)
        normalized = normalized * self.weights["summary.0.weight"] + self.weights["summary.0.bias"]
        return self._apply_linear("summary.3", _apply_gelu(self._apply_linear("summary.1", normalized)))

    def _apply_pointwise(self, layer: str, x: Array) -> Array:
        """Apply a linear layer along the first axis."""
        xp, weight = namespace(x), self.weights[f"{layer}.weight"]
        output = weight @ xp.reshape(x, (x.shape[0], -1))
        if f"{layer}.bias" in self.weights:
            output += self.weights[f"{layer}.bias"]
        return xp.reshape(output, (weight.shape[0], -1, x.shape[-1]))

    def _apply_linear(self, layer: str, x: Array) -> Array:
        return x @ self.weights[f"{layer}.weight"].T + self.weights[f"{layer}.bias"]


def initialize_weights(rng: np.random.Generator, has_bands: bool = False) -> dict[str, np.ndarray]:
    """Return random float32 encoder weights, with the subband layers if `has_bands`."""
    # Input size, output size and initialization gain of each layer.
    layers = {
        "stem": (6 * STRIDE, _WIDTH, 1.0),
        "to_cells": (_WIDTH, 3 * STRIDE, 0.2),
        "to_pooled": (_WIDTH, _POOLED_WIDTH, 1.0),
        "summary.1": (_POOLED_WIDTH, 2 * _POOLED_WIDTH, 0.6),
        "summary.3": (2 * _POOLED_WIDTH, 2 * EMBEDDING_SIZE, 0.6),
    }
    weights = {
        # A bias costs a quarter of its layer's time, so three constant channels replace those of the blocks.
        "stem.bias": (np.arange(_WIDTH)[:, None] >= _WIDTH - 3).astype(float),
        "summary.0.weight": np.ones(_POOLED_WIDTH),
        "summary.0.bias": np.zeros(_POOLED_WIDTH),
    }
    lags = np.minimum(np.arange(_FILTER_TAP_COUNT), _FILTER_TAP_COUNT - np.arange(_FILTER_TAP_COUNT))
    envelopes = np.exp(-lags / np.logspace(1, -0.7, _WIDTH)[:, None])
    for block in range(_BLOCK_COUNT):
        weights[f"blocks.{block}.filters"] = normalize_rows(rng.normal(size=envelopes.shape) * envelopes)
        layers[f"blocks.{block}.expand"] = (_WIDTH, 2 * _WIDTH, 1.0)
        layers[f"blocks.{block}.contract"] = (2 * _WIDTH, _WIDTH, _BLOCK_COUNT**-0.5)
    if has_bands:
        layers["bands.stem"] = (BANDS * STRIDE, _WIDTH, 0.3)
        for index, input_size in ((0, 2 * BANDS - 1), (2, _POOLED_WIDTH), (4, _POOLED_WIDTH)):
            layers[f"bands.spectrum.{index}"] = (input_size, _POOLED_WIDTH, 0.6)
    for layer, (input_size, output_size, gain) in layers.items():
        weights[f"{layer}.weight"] = rng.normal(size=(output_size, input_size)) * gain * input_size**-0.5
        if layer.startswith(("summary", "bands.spectrum")):
            weights[f"{layer}.bias"] = np.zeros(output_size)
    return {name: value.astype(np.float32) for name, value in weights.items()}


def normalize_rows(vectors: Array) -> Array:
    """Scale to unit Euclidean norm along the last axis."""
    return vectors / namespace(vectors).sqrt(compute_squared_norms(vectors) + 1e-12)


def apply_relu(x: Array) -> Array:
    """Return max(x, 0). A NumPy array is overwritten."""
    return x.clip(0, np.inf, out=x) if namespace(x) is NUMPY else x.relu()


def _apply_gelu(x: Array) -> Array:
    return x / 2 * (1 + namespace(x).tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def _subtract_baseline(profiles: Array) -> Array:
    """Raise the contrast to at least `_MIN_CONTRAST`, and restore unit mean power."""
    xp = namespace(profiles)
    minimum, maximum = xp.min(profiles, axis=1, keepdims=True), xp.max(profiles, axis=1, keepdims=True)
    # The factor 1.001 limits the gain of the subtraction.
    baseline = apply_relu(_MIN_CONTRAST * minimum - 1.001 * maximum) / (_MIN_CONTRAST - 1)
    residual = xp.where(maximum - minimum > _ROUNDING_ERROR, profiles - baseline, maximum)
    return residual / xp.sqrt(xp.mean(residual * residual, axis=1, keepdims=True) + 1e-20)


def _build_circulants(filters: Array, token_count: int) -> Array:
    """Convert filters (channel_count, tap_count) to matrices (channel_count, token_count, token_count)."""
    xp, positions = namespace(filters), np.arange(token_count)
    lags = (positions[:, None] - positions + token_count // 2) % token_count - token_count // 2
    taps = xp.take(filters, as_indices(lags.ravel() % _FILTER_TAP_COUNT, filters), axis=1)
    in_range = asarray_like(np.abs(lags) <= _FILTER_TAP_COUNT // 2, filters)
    return xp.reshape(taps, (-1, token_count, token_count)) * in_range


def _split_patches(x: Array, size: int) -> Array:
    """Reshape (channels, echoes, cells) to (channels * size, echoes, cells / size)."""
    xp, (channel_count, _, cell_count) = namespace(x), x.shape
    patches = xp.permute_dims(xp.reshape(x, (channel_count, -1, cell_count // size, size)), (0, 3, 1, 2))
    return xp.reshape(patches, (channel_count * size, -1, cell_count // size))
