"""Feature groups that need no training.

No single representation suits every radar: the level separates liquids, the phase separates thin stacks, and
the profile separates aircraft. An echo therefore yields every group that its domain supports.
"""

import math

from radarshot.arrays import Array, namespace, roll_last_axis
from radarshot.dsp.correlation import normalize_profiles
from radarshot.dsp.fourier import compute_dft
from radarshot.dsp.resampling import resample
from radarshot.features.wavelet import compute_texture_features, compute_wavelet_map
from radarshot.preparation import Prepared

# Feature groups by name, each of shape (echo_count, feature_count).
type Features = dict[str, Array]

# The groups that scale with the receiver gain.
AMPLITUDE_GROUPS = ("amplitude_quantiles", "magnitudes", "samples", "spectrum")

_MIN_TEXTURE_LENGTH, _MIN_SHAPE_LENGTH = 8, 24
# Longer profiles are resampled. Channels share a total length, but each keeps a minimum.
_MAX_PROFILE_LENGTH, _MAX_TOTAL_LENGTH, _MIN_RESAMPLED_LENGTH = 512, 2048, 128
# The offset inside logarithms, relative to the mean magnitude.
_LOG_OFFSET = 0.01


def has_texture(echoes: Prepared) -> bool:
    """Return whether the profiles have enough range cells to carry more than levels."""
    return echoes.magnitude.shape[-1] >= _MIN_TEXTURE_LENGTH


def has_shape(echoes: Prepared) -> bool:
    """Return whether the profiles have enough range cells for the encoder to add anything."""
    return echoes.magnitude.shape[-1] >= _MIN_SHAPE_LENGTH


def compute_handcrafted_features(echoes: Prepared, domain: str, gain: str) -> Features:
    """Return the handcrafted groups that `domain`, `gain` and the channel count support."""
    xp, (_, channel_count, cell_count) = namespace(echoes.magnitude), echoes.magnitude.shape
    magnitude = echoes.magnitude
    max_length = min(max(_MAX_TOTAL_LENGTH // channel_count, _MIN_RESAMPLED_LENGTH), _MAX_PROFILE_LENGTH)
    if cell_count > max_length:
        magnitude = xp.sqrt(resample(magnitude * magnitude, max_length))
    compressed = xp.sqrt(magnitude)
    features: Features = {}
    if has_texture(echoes):
        features |= compute_texture_features(compressed if echoes.samples is None else echoes.samples)
        offset = _LOG_OFFSET * xp.mean(magnitude, axis=(1, 2), keepdims=True) + 1e-20
        features["wavelet_map"] = compute_wavelet_map(xp.log(magnitude + offset))
    if has_shape(echoes):
        features["smoothed_profile"] = _compute_smoothed_profile(echoes.profile)
    if gain == "keep" or channel_count > 1:
        features |= {"magnitudes": compressed, "levels": echoes.level}
    elif not has_shape(echoes):
        features["magnitudes"] = compressed
    if echoes.real is not None and echoes.imag is not None:
        parts = echoes.real, echoes.imag
        features["samples"] = xp.concat(parts, axis=1) if echoes.samples is None else echoes.samples
        if channel_count > 1:
            step = 2 if domain == "fmcw" and cell_count > max_length else 1  # Its profiles are oversampled.
            features["phase_differences"] = _compute_phase_differences(*(part[..., ::step] for part in parts))
        if domain in ("time", "frequency"):
            real, imag = compute_dft(*parts, cell_count)
            features["spectrum"] = xp.sqrt(xp.sqrt((real * real + imag * imag) / cell_count))
    return {name: xp.reshape(values, (-1, math.prod(values.shape[1:]))) for name, values in features.items()}


def _compute_smoothed_profile(profile: Array) -> Array:
    """Return a correlation template, which keeps detail that the encoder's groups lose in noise."""
    compressed = namespace(profile).sqrt(profile)
    for _ in range(2):  # A binomial filter with a standard deviation of one cell.
        compressed = compressed / 2 + (roll_last_axis(compressed, 1) + roll_last_axis(compressed, -1)) / 4
    return normalize_profiles(compressed, 1)


def _compute_phase_differences(real: Array, imag: Array) -> Array:
    """Multiply each channel by its neighbor's conjugate, which cancels their common propagation phase."""
    xp = namespace(real)
    in_phase = real[:, 1:] * real[:, :-1] + imag[:, 1:] * imag[:, :-1]
    quadrature = imag[:, 1:] * real[:, :-1] - real[:, 1:] * imag[:, :-1]
    magnitude = xp.sqrt(in_phase * in_phase + quadrature * quadrature)
    mean_magnitude = xp.mean(magnitude, axis=-1, keepdims=True)
    scale = xp.sqrt((magnitude + 1e-3 * mean_magnitude) * mean_magnitude + 1e-30)
    return xp.concat([in_phase / scale, quadrature / scale], axis=1)
