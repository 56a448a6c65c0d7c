"""Converts one clip to an image over time, for both matplotlib and the web page."""

import math
from typing import NamedTuple

import numpy as np

from radarshot.dsp.doppler import (
    Coordinates,
    DopplerTransform,
    compute_spectrograms,
    get_pulse_duration,
    is_coherent,
)
from radarshot.echoes import Echoes

_MAX_FRAMES, _MAX_BINS = 1500, 256
_MAX_VALUES_AT_ONCE = 2**20
# Longer clips get the window of a clip of this many pulses, so that a recording's events stay resolved.
_MAX_RESOLVED_PULSES = 2048
# The color scale spans from the floor, the lower quartile, to the peak, within these limits.
_MIN_SPAN_DB, _MAX_SPAN_DB = 20, 50


class Spectrogram(NamedTuple):
    """The moving power of one clip, summed over its channels: over Doppler or, without phase, over range.

    Attributes:
        levels: Shape (bins, frames), linear in dB from 0 at the floor to 1 at `span_db` above it.
        extent: The first and last time, and the lower and upper edge of the bins.
        time_label, bin_label: The quantity and unit of each axis.
    """

    levels: np.ndarray
    span_db: float
    extent: tuple[float, float, float, float]
    time_label: str
    bin_label: str

    @classmethod
    def from_clip(cls, clip: Echoes, typical_length: int = _MAX_RESOLVED_PULSES) -> Spectrogram:
        """Use the window that suits clips of `typical_length` pulses, or this clip if it is shorter."""
        clip = remove_padding(clip)
        power, bins = _compute_power(clip, min(typical_length, _MAX_RESOLVED_PULSES))
        for axis, max_count in enumerate((_MAX_FRAMES, _MAX_BINS)):  # Max pooling keeps short events.
            count = min(power.shape[axis], max_count)
            power = np.maximum.reduceat(power, np.arange(count) * power.shape[axis] // count, axis)
        decibels = 10 * np.log10(np.maximum(power / (power.max() or 1), 10 ** (-_MAX_SPAN_DB / 10)))
        floor_db = float(np.quantile(decibels, 0.25))
        span_db = max(-floor_db, _MIN_SPAN_DB)
        half_bin = np.ptp(bins.values) / (2 * len(bins.values) - 2) if len(bins.values) > 1 else 0.5
        duration = get_pulse_duration(clip)
        return cls(
            ((decibels.T - floor_db) / span_db).clip(0, 1),
            span_db,
            (0, clip.shape[2] * (duration or 1), bins.values[0] - half_bin, bins.values[-1] + half_bin),
            "time (s)" if duration else "time (pulses)",
            f"{bins.name} ({bins.unit})",
        )


def adopt_axes(query: Echoes, support: Echoes) -> Echoes:
    """Return `query` with the axes of the examples that it matches, as a bare array has no units."""
    result = query.with_values(query.values, support.axis)
    for name, value in support.spec.slow_time._asdict().items():
        setattr(result, name, getattr(query, name) or value)
    if result.shape[2] < (result.pulses_per_frame or 1):
        result.pulses_per_frame = None
    return result


def remove_padding(clip: Echoes) -> Echoes:
    """Return one clip at its own length."""
    if clip.pulse_counts is None:
        return clip
    unpadded = clip.with_values(clip.values[:, :, : clip.pulse_counts[0]])
    unpadded.pulse_counts = None
    return unpadded


def _compute_power(clip: Echoes, typical_length: int) -> tuple[np.ndarray, Coordinates]:
    """Return the power (frames, bins), in memory that does not grow with the range-Doppler maps."""
    values, pulse_count = clip.values, clip.shape[2]
    if not is_coherent(clip.domain, np.iscomplexobj(values), clip.axis.samples):
        background = 0.0 if clip.domain == "doppler" else np.median(values, 2, keepdims=True)
        maps = compute_spectrograms(clip.with_values(values - background))
        return maps.power[0].sum(0), maps.bins
    window_length, hop, *_ = DopplerTransform.choose(min(pulse_count, typical_length), clip.pulses_per_frame)
    stride = hop * math.ceil(_MAX_VALUES_AT_ONCE / (window_length * clip.channels * clip.axis.samples))
    powers = []
    for start in range(0, pulse_count - window_length + 1, stride):
        piece = clip.with_values(values[:, :, start : start + stride - hop + window_length])
        maps = compute_spectrograms(piece, window_length, hop)
        powers.append(maps.power[0].sum(0))
    return np.concatenate(powers), maps.bins
