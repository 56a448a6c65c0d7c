"""Fitting a range gate to support profiles, and cropping profiles to it."""

import math
from dataclasses import dataclass

import numpy as np

from radarshot.arrays import NUMPY, Array, as_indices, get_export_target, namespace
from radarshot.dsp.extent import compute_centroid, compute_common_center, compute_target_weight, target_extent
from radarshot.dsp.resampling import resample
from radarshot.persistence.schema import file_keys

# Added to powers to avoid division by zero.
_EPSILON = 1e-20


@file_keys("window", "centre", "width", "slack")
@dataclass(frozen=True)
class RangeGate:
    """The interval of a circular range window that contains the targets, in cells.

    All echoes share one width, which preserves differences in target length.

    Attributes:
        window: Length of the range window.
        center: Default center of the gate.
        width: Length of the gate.
        slack: If an echo's centroid is further than this from the center, its gate is centered on the
            centroid. Infinite if the gate is the whole window.
    """

    window: int
    center: int
    width: int
    slack: float

    def without_slack(self) -> RangeGate:
        """Return this gate, centered on every echo's centroid."""
        return RangeGate(self.window, self.center, self.width, 0.0)


def fit_gate(magnitude: np.ndarray, class_indices: np.ndarray, *, min_width: int, margin: float) -> RangeGate:
    """Fit a gate to magnitudes (echoes, cells): `margin` × the longest target, and `min_width` or more.

    The window bounds the width. The width is quantized in factors of √2 and the center in steps of width /
    8, so that similar support sets get the same gate.
    """
    window = magnitude.shape[-1]
    if window <= min_width:
        return RangeGate(window, window // 2, window, np.inf)
    power = magnitude**2
    weight = compute_target_weight(power)
    first, length = target_extent(power)
    centroid_offset = (compute_centroid(weight) - first) % window
    half_extents = np.maximum(centroid_offset, length - centroid_offset)
    # Use each class's 75th percentile, as one echo may have strong clutter far from its target.
    half_extent = max(
        np.sort(class_values)[3 * len(class_values) // 4]
        for class_values in (
            half_extents[class_indices == class_index] for class_index in np.unique(class_indices)
        )
    )
    octaves = np.floor(2 * np.log2(window / max(2 * margin * half_extent, 1))) / 2
    width = min(window, max(min_width, round(window / 2**octaves)))
    if width == window:
        return RangeGate(window, window // 2, window, np.inf)
    step = max(1, width // 8)
    center = round(compute_common_center(weight) / step)
    return RangeGate(
        window, center * step % window, width, max(step, (width / 2 - half_extent) // step * step)
    )


def locate_gate(power: Array, gate: RangeGate) -> tuple[Array | None, Array]:
    """Return the gate's cell indices (echoes, width), None for all, and the target fraction outside it."""
    xp = namespace(power)
    if math.isinf(gate.slack):
        return None, xp.zeros_like(power[:, 0])
    weight = compute_target_weight(power + _EPSILON)
    indices = _compute_gate_indices(gate, compute_centroid(weight))
    weight = weight + 1e-9  # a flat profile fills its window, however its sums round
    total_weight = xp.sum(weight, axis=1)
    return indices, (
        total_weight - xp.sum(crop_to_gate(weight[:, None], indices), axis=(1, 2))
    ) / total_weight


def crop_to_gate(channels: Array, indices: Array | None) -> Array:
    """Crop (echoes, channels, window) to (echoes, channels, width), at `indices` from `locate_gate`."""
    if indices is None:
        return channels
    xp = namespace(channels)
    if get_export_target(channels):
        return xp.take_along_axis(channels, indices[:, None], axis=2)
    if xp is NUMPY:
        starts = np.arange(0, channels.size, channels.shape[2]).reshape(len(channels), -1, 1)
        return channels.ravel().take(starts + indices[:, None])
    # torch's take_along_axis fixes the number of echoes when it is traced.
    return channels.gather(2, indices[:, None].expand(-1, channels.shape[1], -1))


def resample_normalized(power: Array, cells: int) -> Array:
    """Convert power (echoes, channels, width) to magnitudes of `cells` cells; channel 0 has unit power."""
    xp, power = namespace(power), resample(power, cells)
    return xp.sqrt(power / (xp.mean(power[:, :1], axis=2, keepdims=True) + _EPSILON))


def _compute_gate_indices(gate: RangeGate, centroid: Array) -> Array:
    xp = namespace(centroid)
    offset = centroid - gate.center
    offset = offset - gate.window * xp.round(offset / gate.window)
    offset = xp.where(xp.abs(offset) > gate.slack, offset, xp.zeros_like(offset))
    shift = xp.astype(xp.round(offset), xp.int64)
    # Add two windows, as ONNX runtimes disagree on the remainder of a negative number.
    first = 2 * gate.window + gate.center - gate.width // 2
    return (shift[:, None] + as_indices(first + np.arange(gate.width), centroid)) % gate.window


def has_range_drift(magnitude: np.ndarray) -> bool:
    """Detect range misalignment from the median lag between a profile and its best-correlated neighbor."""
    cells = min(magnitude.shape[-1], 128)
    profiles = resample(magnitude[:: math.ceil(len(magnitude) / 96)] ** 2, cells) ** 0.25
    if len(profiles) < 2:
        return False
    profiles -= profiles.mean(-1, keepdims=True)
    spectra = np.fft.rfft(profiles / (np.linalg.norm(profiles, axis=-1, keepdims=True) + 1e-12))
    probes = np.arange(0, len(profiles), math.ceil(len(profiles) / 24))
    correlation = np.fft.irfft(spectra[probes, None] * spectra.conj(), cells)
    correlation[np.arange(len(probes)), probes] = -1
    lag = correlation.reshape(len(probes), -1).argmax(-1) % cells
    # With few profiles the best match is poor, and has a small lag even without drift.
    return bool(np.median(np.minimum(lag, cells - lag)) > (1.6 + 26 / len(profiles)) * cells / 128)


def count_informative_cells(magnitude: np.ndarray, width: int) -> int:
    """Return the Nyquist sample count over `width` cells for 95% of the profiles' variance."""
    spectrum = np.abs(np.fft.rfft(magnitude / np.linalg.norm(magnitude, axis=-1, keepdims=True)))[:, 1:] ** 2
    total = spectrum.mean(0).cumsum()
    cycles = 1 + np.searchsorted(total, 0.95 * total[-1]) if total.size else 1
    return int(np.ceil(2 * cycles * width / magnitude.shape[-1]))
