"""Conversion of echoes in any domain to range profiles."""

import numpy as np

from radarshot.arrays import Array, asarray_like, namespace, roll_last_axis
from radarshot.dsp.fourier import compute_dft
from radarshot.echoes import SPEED_OF_LIGHT, Axis, Echoes
from radarshot.echoes.axis import DOMAINS
from radarshot.exceptions import InvalidInputError, InvalidParameterError

# Range cells per input sample. Taking the magnitude doubles the bandwidth, so 2 avoids aliasing.
_OVERSAMPLING = 2


def compute_frequency_step(frequency: np.ndarray) -> float:
    """Return the step of an evenly spaced sweep in Hz, or raise `InvalidInputError`."""
    if len(frequency) < 2:
        raise InvalidInputError("One frequency cannot give a range profile. Sweep a band.")
    if not is_evenly_spaced(frequency):
        raise InvalidInputError(
            "A range profile needs evenly spaced frequencies, but the steps range from "
            f"{np.diff(frequency).min():g} to {np.diff(frequency).max():g} Hz. Export a linear sweep."
        )
    return float(frequency[-1] - frequency[0]) / (len(frequency) - 1)


def is_evenly_spaced(frequency: np.ndarray) -> bool:
    """Return whether every frequency is within 1% of a step of a uniform grid."""
    uniform_grid, step = np.linspace(frequency[0], frequency[-1], len(frequency), retstep=True)
    return bool(np.abs(frequency - uniform_grid).max() <= step / 100)


def range_profiles(echoes: Echoes, cells: int | None = None, *, taper: bool = True) -> Echoes:
    """Convert echoes to complex range profiles, per channel. Profiles and spectrograms pass through.

    Sweeps give a window of c / (2 · step) meters with the origin at cell `cells // 2`; range increases
    with the cell index, and a point scatterer of amplitude S peaks at |S|. FMCW frames have their DC
    offset removed and start at range 0; real ones give only the non-redundant first half of the cells.
    Impulse responses give their analytic signal, whose magnitude is the envelope.

    Args:
        echoes: Echoes in any domain.
        cells: Transform length for sweeps and FMCW frames. By default, twice the sample count.
        taper: Reduce sidelobes with a window: Hamming for sweeps, Hann for FMCW frames.

    Returns:
        Echoes with `domain="range"`.

    Raises:
        InvalidInputError: A sweep is not evenly spaced.
        InvalidParameterError: `cells` is less than the sample count.

    Example:
        >>> sweep = Echoes(np.ones((1, 64), complex), frequency=np.linspace(9e9, 10e9, 64))
        >>> int(np.abs(range_profiles(sweep).values).argmax())
        64
    """
    if not (echoes.axis.properties.is_spectral or echoes.axis.properties.is_signed):
        return echoes
    cell_size = compute_cell_size(echoes.axis, cells)
    real, imag = compute_profile_parts(*split_complex(echoes.values), echoes.domain, cells, taper=taper)
    return echoes.replace(values=real + 1j * imag, domain="range", frequency=None, cell_size=cell_size)


def compute_cell_size(axis: Axis, cells: int | None = None) -> float | None:
    """Return the cell size of `range_profiles` in meters, or None if it is unknown."""
    cells = cells or _OVERSAMPLING * axis.samples
    if axis.frequency is not None:
        return SPEED_OF_LIGHT / (2 * compute_frequency_step(axis.frequency) * cells)
    if axis.properties.is_spectral and axis.cell_size is not None:
        return axis.cell_size * axis.samples / cells
    return axis.cell_size


def compute_profile_parts(
    real: Array, imag: Array | None, domain: str, cells: int | None = None, *, taper: bool = True
) -> tuple[Array, Array]:
    """Compute `range_profiles` on real and imaginary parts (..., samples). `imag` is None for real input."""
    sample_count, properties = real.shape[-1], DOMAINS[domain]
    if not properties.is_spectral:
        is_real_signal = properties.is_signed and imag is None
        return _compute_analytic_signal(remove_offset(real)) if is_real_signal else (real, imag)
    cells = _OVERSAMPLING * sample_count if cells is None else cells
    if cells < sample_count:
        raise InvalidParameterError(
            f"{sample_count} {properties.sample_name} need at least {sample_count} cells, not {cells}."
        )
    # Hann sidelobes decay with range, so transmitter leakage does not mask distant FMCW targets.
    window = np.hanning(sample_count + 2)[1:-1] if properties.is_signed else np.hamming(sample_count)
    window = window if taper else np.ones(sample_count)
    weights = asarray_like(window / window.sum(), real)
    if not properties.is_signed:
        real, imag = compute_dft(real * weights, imag * weights, cells, inverse=True)
        return roll_last_axis(real, cells // 2), roll_last_axis(imag, cells // 2)
    if imag is not None:
        return compute_dft(remove_offset(real) * weights, remove_offset(imag) * weights, cells)
    real, imag = compute_dft(remove_offset(real) * (2 * weights), None, cells)
    positive_count = (cells + 1) // 2
    return real[..., :positive_count], imag[..., :positive_count]


def compute_magnitudes(echoes: Echoes) -> np.ndarray:
    """Return peak-normalized float32 range magnitudes (echoes, cells), with channels summed in power."""
    magnitude = _normalize_peak(compute_channel_magnitudes(echoes))
    if echoes.channels > 1:
        magnitude = _normalize_peak(np.linalg.norm(magnitude, axis=1, keepdims=True))
    return magnitude[:, 0].astype(np.float32, copy=False)


def compute_channel_magnitudes(echoes: Echoes) -> np.ndarray:
    """Return unnormalized range magnitudes (echoes, channels, cells)."""
    if echoes.frequency is not None:
        compute_frequency_step(echoes.frequency)
    real, imag = compute_profile_parts(*split_complex(echoes.by_channel), echoes.domain)
    return real if imag is None else np.abs(real + 1j * imag)  # three times as fast as hypot


def split_complex(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the real and imaginary parts; the latter is None for real values."""
    return (values.real, values.imag) if np.iscomplexobj(values) else (values, None)


def has_adc_offset(domain: str, is_complex: bool) -> bool:
    """Return whether the samples come directly from an ADC, and so may have a DC offset."""
    return DOMAINS[domain].is_signed and (DOMAINS[domain].is_spectral or not is_complex)


def remove_offset(samples: Array) -> Array:
    """Subtract the mean along the last axis."""
    return samples - namespace(samples).mean(samples, axis=-1, keepdims=True)


def _compute_analytic_signal(signal: Array) -> tuple[Array, Array]:
    sample_count = signal.shape[-1]
    hilbert_filter = asarray_like(
        np.sign(np.fft.fftfreq(sample_count)) * (2 * np.arange(sample_count) != sample_count) / sample_count,
        signal,
    )
    real, imag = compute_dft(signal, None, sample_count)
    return signal, compute_dft(real * hilbert_filter, imag * hilbert_filter, sample_count, inverse=True)[1]


def _normalize_peak(magnitude: np.ndarray) -> np.ndarray:
    peak = magnitude.max((1, 2), keepdims=True)
    is_zero = peak == 0  # a constant frame, after offset removal
    return (magnitude + is_zero) / (peak + is_zero)
