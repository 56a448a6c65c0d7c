"""Slow-time processing of clips: clutter removal, range-Doppler maps, spectrograms and cadence.

Positive Doppler means approaching, under the usual conventions: a pulse's phase is −4π r / λ, and an FMCW
beat signal's is +4π r / λ. A sensor with I and Q swapped gives the mirror image.
"""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from radarshot.arrays import Array, as_indices, asarray_like, multiply_matrix, namespace
from radarshot.dsp.profiles import compute_cell_size, compute_profile_parts, split_complex
from radarshot.echoes import DOMAINS, SPEED_OF_LIGHT, Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option
from radarshot.persistence.schema import file_keys
from radarshot.utils.limits import check_memory

# Short windows are zero-padded to this many Doppler bins.
_MIN_BIN_COUNT = 32
# Up to this many samples, one matrix product is faster than a window and an FFT.
_MAX_MATRIX_SAMPLES = 128
# The default hop aims at this many frames, within an overlap of 50-75%.
_PREFERRED_FRAME_COUNT = 96


class Coordinates(NamedTuple):
    """The values along one axis of a result, with its name and unit, such as "velocity" and "m/s"."""

    values: np.ndarray
    name: str
    unit: str


class TimeMaps(NamedTuple):
    """Power over time and Doppler or range, of shape (clips, channels, time, bins)."""

    power: np.ndarray
    time: Coordinates
    bins: Coordinates


class RangeDopplerMaps(NamedTuple):
    """Power of shape (clips, channels, time, range, doppler)."""

    power: np.ndarray
    time: Coordinates
    range: Coordinates
    doppler: Coordinates


class CadenceDiagrams(NamedTuple):
    """Amplitudes of shape (clips, channels, cadence, bins)."""

    amplitude: np.ndarray
    cadence: Coordinates
    bins: Coordinates


@file_keys("window_length", "hop", "band", "removes_clutter")
class DopplerTransform(NamedTuple):
    """A Hann-windowed short-time Fourier transform along slow time. A tone of amplitude A peaks at A."""

    window_length: int
    hop: int
    band: float = 1.0
    """The fraction of the unambiguous band, about zero Doppler, that the bins cover."""
    removes_clutter: bool = True
    """Whether each window's mean is subtracted first."""

    @classmethod
    def choose(cls, pulse_count: int, pulses_per_frame: int | None, band: float = 1.0) -> Self:
        """Return one window per burst or, without bursts, one that gives about as many frames as bins."""
        if pulses_per_frame and pulses_per_frame > 1:
            return cls(pulses_per_frame, pulses_per_frame, band)
        window_length = min(pulse_count, 2 ** round(np.log2(2 * pulse_count / band) / 2))
        hop = np.clip(pulse_count // _PREFERRED_FRAME_COUNT, window_length // 4, window_length // 2)
        return cls(window_length, max(1, int(hop)), band)

    @property
    def frequencies(self) -> np.ndarray:
        """The Doppler frequency of each bin in cycles per pulse, ascending."""
        count = max(_MIN_BIN_COUNT, round(self.band * self.window_length))
        return self.band * (np.arange(count) - count // 2) / count

    def apply(self, profiles: Array) -> Array:
        """Transform (clips, channels, pulses, 2, cells) to (clips, channels, 2, bins, frames, cells).

        The axes of length 2 hold the real and imaginary parts.
        """
        xp, (_, channel_count, pulse_count, _, cell_count) = namespace(profiles), profiles.shape
        starts = np.arange(0, max(1, pulse_count - self.window_length + 1), self.hop)
        if self.hop != self.window_length or pulse_count % self.hop:
            # A clip that is shorter than the window repeats its last pulse.
            indices = np.minimum(starts[:, None] + np.arange(self.window_length), pulse_count - 1).ravel()
            profiles = xp.take(profiles, as_indices(indices, profiles), axis=2)
        windows = xp.reshape(profiles, (-1, len(starts), 2 * self.window_length, cell_count))
        columns = xp.reshape(
            xp.permute_dims(windows, (0, 2, 1, 3)), (-1, windows.shape[2], len(starts) * cell_count)
        )
        matrix = asarray_like(_build_doppler_matrix(self), profiles)
        return xp.reshape(
            matrix @ columns, (-1, channel_count, 2, matrix.shape[0] // 2, len(starts), cell_count)
        )


def is_coherent(domain: str, is_complex: bool, sample_count: int) -> bool:
    """Return whether slow time carries phase. A single real cell is taken to be the mixer of a CW radar."""
    return domain != "doppler" and (is_complex or DOMAINS[domain].is_signed or sample_count == 1)


def compute_stacked_profiles(real: Array, imag: Array | None, domain: str) -> Array:
    """Return the range profiles of coherent values (..., samples) as real and imaginary (..., 2, cells)."""
    xp, sample_count = namespace(real), real.shape[-1]
    if sample_count == 1 or (imag is not None and not DOMAINS[domain].is_spectral):
        return xp.stack([real, 0 * real if imag is None else imag], axis=-2)
    if sample_count > _MAX_MATRIX_SAMPLES:
        return _transform_fast_time(real, imag, domain)
    samples = real if imag is None else xp.concat([real, imag], axis=-1)
    profiles = multiply_matrix(samples, _build_range_matrix(domain, sample_count, imag is not None))
    return xp.reshape(profiles, (-1, *real.shape[1:-1], 2, profiles.shape[-1] // 2))


def get_pulse_duration(clips: Echoes) -> float | None:
    """Return the mean seconds per slow-time index, gaps between bursts included, or None if unknown."""
    if clips.pulses_per_frame and clips.frame_interval:
        return clips.frame_interval / clips.pulses_per_frame
    return clips.pulse_interval or clips.frame_interval


def remove_clutter(clips: Echoes) -> np.ndarray:
    """Return the values of `clips` without their static returns: the mean of each burst, or of each clip."""
    require_clips(clips)
    values, counts = clips.values, clips.pulse_counts
    if clips.pulses_per_frame and clips.pulses_per_frame > 1:
        bursts = values.reshape(*values.shape[:2], -1, clips.pulses_per_frame, values.shape[3])
        return (bursts - bursts.mean(3, keepdims=True)).reshape(values.shape)
    is_valid = True if counts is None else np.arange(values.shape[2])[:, None] < counts[:, None, None, None]
    return (values - values.mean(2, keepdims=True, where=is_valid)) * is_valid


def compute_range_doppler_maps(
    clips: Echoes, window_length: int | None = None, hop: int | None = None, *, keep_clutter: bool = False
) -> RangeDopplerMaps:
    """Compute a range-Doppler map for each window of slow time.

    Args:
        clips: Coherent clips: complex values, or raw samples.
        window_length: Pulses per window. By default one burst or, without bursts, about √(2 · pulses).
        hop: Pulses between windows. By default one burst, or a quarter to a half of the default window.
        keep_clutter: Do not subtract each window's mean.

    Returns:
        The power, in which a scatterer of amplitude A peaks at A², and 0 after the end of a shorter clip.
        Time is in seconds, range in meters and Doppler in m/s, where `clips` records what that takes.

    Raises:
        ValueError: The clips are magnitudes, or the window does not fit them.
    """
    require_clips(clips)
    if not is_coherent(clips.domain, np.iscomplexobj(clips.values), clips.axis.samples):
        raise InvalidInputError(
            f"Doppler processing needs phase, but these {clips.axis.kind} are magnitudes."
        )
    transform = _resolve_transform(clips, window_length, hop)._replace(removes_clutter=not keep_clutter)
    starts = np.arange(0, clips.shape[2] - transform.window_length + 1, transform.hop)
    size = clips.values[:, :, 0].size * len(starts) * max(transform.window_length, _MIN_BIN_COUNT)
    check_memory(48 * size, "These range-Doppler maps", "Pass fewer or shorter clips.")
    spectra = transform.apply(compute_stacked_profiles(*split_complex(clips.values), clips.domain))
    power = np.moveaxis(np.square(spectra).sum(2), 2, 4)
    if clips.pulse_counts is not None:
        power *= (starts + transform.window_length <= clips.pulse_counts[:, None])[:, None, :, None, None]
    time = _get_time_coordinates(clips, starts + (transform.window_length - 1) / 2)
    doppler = _get_doppler_coordinates(clips, transform.frequencies)
    return RangeDopplerMaps(power, time, _get_range_coordinates(clips, power.shape[3]), doppler)


def compute_spectrograms(
    clips: Echoes, window_length: int | None = None, hop: int | None = None, *, keep_clutter: bool = False
) -> TimeMaps:
    """Compute the micro-Doppler spectrograms: `compute_range_doppler_maps`, summed over range.

    Clips without phase are returned as power: ready-made spectrograms over their bins, and magnitude
    profiles over range.

    Example:
        >>> tone = np.exp(2j * np.pi * 125 * np.arange(512) / 1000).reshape(1, 1, 512, 1)
        >>> maps = compute_spectrograms(Echoes(tone, pulse_interval=1e-3, carrier_frequency=24e9))
        >>> f"{maps.bins.values[maps.power[0, 0, 0].argmax()]:.2f} {maps.bins.unit}"
        '0.78 m/s'
    """
    require_clips(clips)
    if is_coherent(clips.domain, np.iscomplexobj(clips.values), clips.axis.samples):
        maps = compute_range_doppler_maps(clips, window_length, hop, keep_clutter=keep_clutter)
        return TimeMaps(maps.power.sum(3), maps.time, maps.doppler)
    time, bin_count = _get_time_coordinates(clips, np.arange(clips.shape[2])), clips.axis.samples
    if clips.domain == "doppler":
        return TimeMaps(clips.values**2, time, Coordinates(np.arange(bin_count), "Doppler", "bins"))
    return TimeMaps(clips.values**2, time, _get_range_coordinates(clips, bin_count))


def compute_cadence(maps: TimeMaps) -> CadenceDiagrams:
    """Compute cadence-velocity diagrams: the amplitude spectrum over time of each bin's magnitude.

    A magnitude that varies as a · cos(2π f t) gives a peak of a at the cadence f, such as a step rate.
    """
    magnitude, time = np.sqrt(maps.power), maps.time
    frame_count = len(time.values)
    if frame_count < 2:
        raise InvalidInputError(f"Cadence needs at least 2 frames, not {frame_count}.")
    amplitude = np.abs(np.fft.rfft(magnitude - magnitude.mean(2, keepdims=True), axis=2)) * 2 / frame_count
    cadence = np.fft.rfftfreq(frame_count, time.values[1] - time.values[0])
    unit = "Hz" if time.unit == "s" else "cycles per pulse"
    return CadenceDiagrams(amplitude, Coordinates(cadence, "cadence", unit), maps.bins)


@lru_cache(maxsize=16)
def _build_doppler_matrix(transform: DopplerTransform) -> np.ndarray:
    """Return the map from a window's interleaved real and imaginary parts to its stacked spectrum."""
    window = np.hanning(transform.window_length + 2)[1:-1]
    phase = -2 * np.pi * np.outer(transform.frequencies, np.arange(transform.window_length))
    matrix = window / window.sum() * np.exp(1j * phase)
    if transform.removes_clutter:
        matrix -= matrix.mean(1, keepdims=True)
    interleaved = np.stack([matrix, 1j * matrix], axis=2).reshape(len(matrix), -1)
    return np.vstack([interleaved.real, interleaved.imag])


def _transform_fast_time(real: Array, imag: Array | None, domain: str) -> Array:
    real, imag = compute_profile_parts(real, imag, domain, real.shape[-1])
    return namespace(real).stack([real, -imag if domain == "fmcw" else imag], axis=-2)


@lru_cache(maxsize=8)
def _build_range_matrix(domain: str, sample_count: int, is_complex: bool) -> np.ndarray:
    """Return `_transform_fast_time`, which is linear, as a matrix: its responses to unit impulses."""
    impulses = np.eye(2 * sample_count if is_complex else sample_count)
    imag = impulses[:, sample_count:] if is_complex else None
    return _transform_fast_time(impulses[:, :sample_count], imag, domain).reshape(len(impulses), -1)


def require_clips(clips: Echoes) -> None:
    """Raise `InvalidInputError` unless the echoes have a slow-time axis."""
    if not clips.is_clip:
        raise InvalidInputError(
            t"Echoes of shape {clips.shape} have no slow-time axis. Load them with {Option('slow_time')}, "
            t"or pass values of shape (clips, channels, slow time, samples)."
        )


def _resolve_transform(clips: Echoes, window_length: int | None, hop: int | None) -> DopplerTransform:
    pulse_count, burst_length = clips.shape[2], clips.pulses_per_frame or 1
    default = DopplerTransform.choose(pulse_count, burst_length)
    window_length = default.window_length if window_length is None else window_length
    hop = default.hop if hop is None else hop
    max_length = burst_length if burst_length > 1 else pulse_count
    if not 1 <= window_length <= max_length or hop < 1 or hop % burst_length:
        raise InvalidParameterError(
            f"window_length must be between 1 and {max_length}, and hop a positive multiple of "
            f"{burst_length}, not {window_length} and {hop}."
        )
    return DopplerTransform(window_length, hop)


def _get_time_coordinates(clips: Echoes, pulse_indices: np.ndarray) -> Coordinates:
    if duration := get_pulse_duration(clips):
        frames, offsets = np.divmod(pulse_indices, burst_length := clips.pulses_per_frame or 1)
        times = frames * burst_length * duration + offsets * (clips.pulse_interval or duration)
        return Coordinates(times, "time", "s")
    return Coordinates(pulse_indices, "time", "pulses")


def _get_range_coordinates(clips: Echoes, cell_count: int) -> Coordinates:
    if clips.axis.samples > 1 and (cell_size := compute_cell_size(clips.axis, clips.axis.samples)):
        origin = cell_count // 2 if clips.frequency is not None else 0
        return Coordinates(
            (clips.range_start or 0) + cell_size * (np.arange(cell_count) - origin), "range", "m"
        )
    return Coordinates(np.arange(cell_count), "range", "cells")


def _get_doppler_coordinates(clips: Echoes, cycles_per_pulse: np.ndarray) -> Coordinates:
    interval = clips.pulse_interval if (clips.pulses_per_frame or 1) > 1 else get_pulse_duration(clips)
    carrier = clips.carrier_frequency or (None if clips.frequency is None else clips.frequency.mean())
    if not interval:
        return Coordinates(cycles_per_pulse, "Doppler", "cycles per pulse")
    if not carrier:
        return Coordinates(cycles_per_pulse / interval, "Doppler", "Hz")
    return Coordinates(cycles_per_pulse / interval * SPEED_OF_LIGHT / (2 * carrier), "velocity", "m/s")
