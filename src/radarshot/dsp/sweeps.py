"""Time-domain transforms, resampling and sub-band envelopes of frequency sweeps."""

import math

import numpy as np
from numpy.typing import ArrayLike

from radarshot.arrays import Array, asarray_like
from radarshot.dsp.extent import (
    compute_circular_offset,
    compute_common_center,
    compute_target_weight,
    target_extent,
)
from radarshot.dsp.fourier import compute_dft, find_fast_length
from radarshot.dsp.profiles import compute_frequency_step, compute_magnitudes
from radarshot.echoes import SPEED_OF_LIGHT, Echoes
from radarshot.exceptions import InputMismatchError, InvalidInputError, InvalidParameterError, Option
from radarshot.utils.limits import check_memory

# Number of Gaussian sub-bands in `compute_band_envelopes`.
BANDS = 12
# Spacing and standard deviation of the sub-bands, in octaves.
_BAND_SPACING, _BAND_WIDTH = 0.4, 0.3
# Range oversampling of the sub-band envelopes.
_CELLS_PER_FREQUENCY = 3


def require_frequency(echoes: Echoes, purpose: str = "This") -> np.ndarray:
    """Return the frequencies in Hz, or raise `InvalidInputError` naming `purpose` if these are not sweeps."""
    if not isinstance(echoes, Echoes) or len(echoes) == 0:
        raise InvalidInputError(
            f"{purpose} needs at least one sweep, as Echoes: radarshot.load(path) returns them."
        )
    if echoes.frequency is None:
        raise InvalidInputError(
            f"{purpose} needs complex frequency sweeps, but these echoes are {echoes.axis.kind}. Give "
            "sweeps with their frequencies."
        )
    return echoes.frequency


def is_wideband(echoes: Echoes) -> bool:
    """Return whether these are sweeps of at least one octave, which can resolve natural resonances."""
    if echoes.frequency is None or echoes.frequency[-1] < 2 * echoes.frequency[0]:
        return False
    # Backscatter vanishes at 0 Hz. A sweep with energy there has offset frequencies, and may be
    # narrowband.
    magnitude = np.abs(echoes.by_channel[:: math.ceil(len(echoes) / 100)]).mean(1)
    return bool(echoes.frequency[0] > 0 or np.median(magnitude[:, 0] / magnitude.mean(1)) < 0.2)


def band_taper(frequency: np.ndarray, first: float, last: float) -> np.ndarray:
    """Evaluate a Hann window centered on 0 Hz, which preserves the low-frequency resonances.

    It falls to zero at `last` Hz, and a sine-squared ramp rises from `first` Hz. `frequency` may be
    complex.
    """
    ramp = np.clip((frequency.real - first) / min(2 * first + 1e-9 * last, (last - first) / 2), 0, 1)
    return np.cos(np.pi / 2 * frequency / last) ** 2 * np.sin(np.pi / 2 * ramp) ** 2


def time_echoes(
    echoes: Echoes, samples: int | None = None, *, delay: ArrayLike = 0.0, taper: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Transform sweeps to analytic time signals, whose real parts are the impulse responses.

    The time window has length 1 / step, and is centered on `delay`. The sweep may start at any frequency.

    Args:
        echoes: Evenly spaced sweeps.
        samples: Output length, at least the frequency count. By default, the Nyquist length of the real
            part.
        delay: Time at the window's center in seconds: a scalar, or one per echo.
        taper: Apply a Hann window centered on 0 Hz.

    Returns:
        Times in seconds relative to `delay`, shape (samples,), and complex signals, shape (echoes, ...,
            samples).

    Raises:
        InvalidInputError: `echoes` are not evenly spaced sweeps.
        InvalidParameterError: `samples` is too small.
    """
    frequency = require_frequency(echoes, "A time echo")
    step = compute_frequency_step(frequency)
    samples = max(round(2 * frequency[-1] / step), len(frequency)) if samples is None else samples
    if samples < len(frequency):
        raise InvalidParameterError(
            f"{len(frequency)} frequencies need at least as many samples, not {samples}."
        )
    check_memory(
        48 * samples * len(echoes) * echoes.channels,
        f"Time echoes of {samples:,} samples",
        "Ask for fewer samples.",
    )
    time = (np.arange(samples) - samples // 2) / (samples * step)
    weights = 2 * step * (band_taper(frequency, frequency[0], frequency[-1]) if taper else 1)
    delay = np.asarray(delay)
    delay = delay[:, None] if echoes.values.ndim == 3 and delay.ndim == 1 else delay
    advanced = echoes.values * weights * _compute_phase_ramp(frequency, delay)
    baseband = np.fft.fftshift(np.fft.ifft(advanced, samples, norm="forward"), axes=-1)
    return time, baseband * np.exp(2j * np.pi * frequency[0] * time)


def compute_mean_delay(values: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """Return each sweep's power-weighted group delay in seconds, within ±1 / (2 · step)."""
    lag_product = values[..., 1:] * values[..., :-1].conj()
    step = np.average(
        np.diff(frequency), weights=np.abs(lag_product).reshape(-1, lag_product.shape[-1]).sum(0) + 1e-30
    )
    return -np.angle(lag_product.sum(-1)) / (2 * np.pi * step)


def echo_span(echoes: Echoes) -> tuple[float, float]:
    """Estimate the delay and duration of a set of sweeps.

    Args:
        echoes: Evenly spaced sweeps.

    Returns:
        The mean delay and the 90th percentile of the echo duration, in seconds.
    """
    step = compute_frequency_step(require_frequency(echoes))
    power = compute_magnitudes(echoes[:: math.ceil(len(echoes) / 1000)]) ** 2
    cells = power.shape[1]
    cell_duration = 1 / (cells * step)
    center = compute_circular_offset(
        cells // 2, np.array(compute_common_center(compute_target_weight(power))), cells
    )
    return float(center * cell_duration), float(np.quantile(target_extent(power)[1], 0.9) * cell_duration)


def resample_sweeps(echoes: Echoes, frequency: ArrayLike, centre: float = 0.0, span: float = 0.0) -> Echoes:
    """Interpolate sweeps onto another frequency grid.

    Args:
        echoes: The sweeps.
        frequency: The new grid in Hz, ascending.
        centre: Expected delay in seconds, as from `echo_span`.
        span: Expected echo duration in seconds, as from `echo_span`. Undersampling cannot be detected
            without it.

    Returns:
        The sweeps at `frequency`.

    Raises:
        InputMismatchError: The sweeps do not cover the new band, or their step is too coarse for `span`.
    """
    source_grid, target_grid = require_frequency(echoes, "Resampling"), np.asarray(frequency, float)
    if target_grid.ndim != 1 or len(target_grid) < 2 or not (np.diff(target_grid) > 0).all():
        raise InvalidParameterError(
            t"{Option('frequency')} must hold at least two frequencies in ascending order; got shape "
            t"{target_grid.shape}."
        )
    if source_grid.shape == target_grid.shape and np.allclose(
        source_grid, target_grid, 0, 1e-6 * np.ptp(target_grid)
    ):
        return echoes
    if max(source_grid[0] - target_grid[0], target_grid[-1] - source_grid[-1]) > 0.02 * np.ptp(target_grid):
        raise InputMismatchError(
            f"These sweeps span {source_grid[0]:g} to {source_grid[-1]:g} Hz, but {target_grid[0]:g} to "
            f"{target_grid[-1]:g} Hz are needed. Sweep that band, or train and enroll on this one."
        )
    step = np.diff(source_grid)[
        (source_grid[1:] > target_grid[0]) & (source_grid[:-1] < target_grid[-1])
    ].max()
    if step * 1.4 * span > 1 and step > 1.01 * np.diff(target_grid).max():
        raise InputMismatchError(
            f"These sweeps step by {step:g} Hz, too coarsely for targets whose echoes span "
            f"{span * SPEED_OF_LIGHT / 2:.3g} m. Sweep in steps of at most {1 / (1.4 * span):.3g} Hz."
        )
    # The delay is ambiguous modulo 1 / step. Simulated targets lie near 0 and measured ones at positive
    # delay: prefer that alias, unless another fits the sweep clearly better.
    delays = centre + ((centre < -span) + np.array([0, -1, 1, 2])) / np.diff(target_grid).mean()
    residual_delays = np.abs(
        [
            compute_mean_delay(echoes.values * _compute_phase_ramp(source_grid, np.array(delay)), source_grid)
            for delay in delays
        ]
    )
    residual_delays[1:] += span / 2 if span else np.inf
    return echoes.replace(
        values=interpolate_sweeps(echoes.values, source_grid, target_grid, delays[residual_delays.argmin(0)]),
        frequency=target_grid,
    )


def interpolate_sweeps(
    values: np.ndarray, source_grid: np.ndarray, target_grid: np.ndarray, center: ArrayLike = 0.0
) -> np.ndarray:
    """Interpolate with a quintic spline, with the group delay removed to minimize phase rotation."""
    from scipy.interpolate import make_interp_spline

    delay = (
        compute_mean_delay(values * _compute_phase_ramp(source_grid, np.asarray(center)), source_grid)
        + center
    )
    spline = make_interp_spline(
        source_grid, values * _compute_phase_ramp(source_grid, delay), min(5, len(source_grid) - 1), axis=-1
    )
    return (
        spline(target_grid.clip(source_grid[0], source_grid[-1])) * _compute_phase_ramp(target_grid, -delay)
    ).astype(values.dtype)


def compute_band_envelopes(values: np.ndarray, frequency: np.ndarray, bands: int = BANDS) -> np.ndarray:
    """Convert sweeps (..., frequencies) to float32 range envelopes (..., 1 + bands, cells).

    Envelope 0 is the full-band range profile, with peak 1. The others, on the same scale, are sub-bands of
    decreasing frequency, which localize resonances in range. Sub-bands below the sweep are zero.
    """
    peak = np.abs(values).max(-1, keepdims=True)
    normalized = (values / np.where(peak > 0, peak, 1)).astype(np.complex64)
    power = compute_band_powers(normalized.real, normalized.imag, frequency, bands)
    return np.sqrt(power / (power[..., :1, :].max(-1, keepdims=True) + 1e-37))


def compute_band_powers(real: Array, imag: Array, frequency: np.ndarray, bands: int = BANDS) -> Array:
    """Compute the unnormalized squares of `compute_band_envelopes` from real and imaginary parts."""
    frequency_count = len(frequency)
    octaves = np.log2(frequency[-1] / frequency.clip(1e-9 * frequency[-1]))
    center_octaves = _BAND_SPACING * (np.arange(bands)[:, None] + 0.6)
    gaussians = np.exp(-0.5 * ((octaves - center_octaves) / _BAND_WIDTH) ** 2)
    edges = np.minimum(1, np.minimum(3 * octaves, 3 * (octaves[0] - octaves)) + 0.1)
    center_frequencies = frequency[-1] * 2**-center_octaves
    areas = (
        np.sqrt(2 * np.pi) * np.log(2) * _BAND_WIDTH * center_frequencies / compute_frequency_step(frequency)
    )
    filters = np.vstack(
        [np.hamming(frequency_count) / np.hamming(frequency_count).sum(), gaussians * edges / areas]
    )
    # Alternating signs put the origin in the middle.
    weights = asarray_like(np.where(filters < 1e-12, 0, filters) * (-1.0) ** np.arange(frequency_count), real)
    cells = find_fast_length(_CELLS_PER_FREQUENCY * frequency_count)
    real, imag = compute_dft(real[..., None, :] * weights, imag[..., None, :] * weights, cells, inverse=True)
    return real * real + imag * imag


def _compute_phase_ramp(frequency: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Return e^(j2πft), which advances a sweep by t = `seconds`."""
    return np.exp(2j * np.pi * frequency * seconds[..., None])
