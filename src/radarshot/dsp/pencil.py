"""Natural resonances (poles) of the late-time response, by the matrix pencil method."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from radarshot.dsp.extent import noise_floor
from radarshot.dsp.sweeps import band_taper, compute_mean_delay, require_frequency, time_echoes
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError

# Upper bounds on the late-time window and on the automatic model order.
_MAX_SAMPLES, _MAX_ORDER = 240, 40
# Lower bound on −σ/ω, which keeps each mode's energy finite.
_MIN_DAMPING_RATIO = 1e-3
# Poles at which the band taper is smaller are out of band, and are discarded.
_MIN_TAPER_GAIN = 0.05
# The late time starts a few guard samples after this fraction of the differentiated echo's energy.
_EARLY_ENERGY_FRACTION, _GUARD_SAMPLES = 0.85, 3


@dataclass(frozen=True)
class Poles:
    """Stable modes r·exp(st), one per conjugate pair, sorted by decreasing energy.

    Attributes:
        s: Poles σ + jω in rad/s, shape (modes,).
        residues: r at the first sample, shape (modes,), or (echoes, modes) for a joint fit.
    """

    s: np.ndarray
    residues: np.ndarray

    @property
    def energies(self) -> np.ndarray:
        """|r|² / (−2σ) of each mode, shape (modes,); summed over the echoes for a joint fit."""
        return np.atleast_2d(np.abs(self.residues) ** 2).sum(0) / (-2 * self.s.real)

    def _select_by_energy(self, mask: np.ndarray) -> Poles:
        order = np.flatnonzero(mask)[np.argsort(-self.energies[mask])]
        return Poles(self.s[order], self.residues[..., order])


def matrix_pencil(signals: np.ndarray, step: float, order: int | None = None, noise: float = 0.0) -> Poles:
    """Fit a sum of damped complex exponentials to real signals, with a pencil parameter of samples / 3.

    Args:
        signals: One signal (samples,), or several with common poles (echoes, samples).
        step: Sampling interval in seconds.
        order: Number of exponentials, two per mode. By default, the number of singular values above the
            noise.
        noise: Standard deviation of the noise, for the default `order`.

    Returns:
        The stable modes of positive frequency.

    Raises:
        InvalidInputError: There are fewer than 6 samples, or fewer than 3 × `order`.
    """
    rows = np.atleast_2d(np.asarray(signals, float))
    if rows.ndim != 2 or rows.shape[1] < 6 or (order or 0) > rows.shape[1] // 3:
        raise InvalidInputError(
            "The matrix pencil needs at least 6 samples per signal and 3 per exponential; got shape "
            f"{np.shape(signals)} and order={order}."
        )
    width = rows.shape[1] // 3 + 1
    hankel = sliding_window_view(rows, width, axis=1).reshape(-1, width)
    power, vectors = np.linalg.eigh(hankel.T @ hankel)
    if order is None:
        # Largest squared singular value of a white-noise matrix, doubled to allow for colored noise.
        noise_eigenvalue = 2 * (noise * (len(hankel) ** 0.5 + width**0.5)) ** 2
        order = min(int((power > max(noise_eigenvalue, 1e-14 * power[-1])).sum()), _MAX_ORDER, width - 1)
    basis = vectors[:, width - order :]
    z = np.linalg.eigvals(np.linalg.lstsq(basis[:-1], basis[1:])[0]).astype(complex)
    z = z[(np.abs(z) < 1.0001) & (np.abs(z) > 1e-6)]
    s = np.log(z)
    s = np.minimum(s.real, -_MIN_DAMPING_RATIO * np.abs(s.imag) - 1e-9) + 1j * s.imag
    residues = np.linalg.lstsq(np.exp(np.arange(rows.shape[1])[:, None] * s), rows.T)[0].T
    return Poles(s / step, residues if np.ndim(signals) == 2 else residues[0])._select_by_energy(z.imag > 0)


def poles(
    echoes: Echoes, *, order: int | None = None, start: float | None = None, depth: float = 140.0
) -> list[Poles]:
    """Estimate the natural resonances of each sweep separately.

    Args:
        echoes: Single-channel sweeps with at least 8 evenly spaced frequencies.
        order: Number of exponentials; see `matrix_pencil`.
        start: Start of the late time in seconds. By default, estimated as the end of the early-time
            response.
        depth: Dynamic range in dB. Anything further below an echo's peak is treated as noise.

    Returns:
        One `Poles` per sweep.

    Raises:
        InvalidInputError: `echoes` are not such sweeps.

    Example:
        >>> from radarshot import simulate
        >>> modes = poles(simulate.shapes()[:1])[0]
        >>> bool((modes.s.real < 0).all())
        True
    """
    downconverted, offset = _downconvert(echoes)
    return [
        _fit_late_time(
            downconverted, offset, late_time, step, order, noise, np.exp(2j * np.pi * offset * first)
        )
        for late_time, first, step, noise in _iterate_late_time(downconverted, start, depth)
    ]


def joint_poles(
    echoes: Echoes, *, order: int | None = None, start: float | None = None, depth: float = 140.0
) -> Poles:
    """Estimate the poles common to sweeps of one target, which is far more robust to noise than `poles`.

    Do not group test echoes by their labels for this: the poles would leak the labels.

    Args:
        echoes: Single-channel sweeps of one target.
        order: See `poles`.
        start: See `poles`.
        depth: See `poles`.

    Returns:
        The common poles, with residues of shape (echoes, modes).
    """
    downconverted, offset = _downconvert(echoes)
    late_time, first, steps, noise = (
        np.array(column) for column in zip(*_iterate_late_time(downconverted, start, depth), strict=True)
    )
    gain = noise * np.exp(2j * np.pi * offset * first)
    return _fit_late_time(
        downconverted, offset, late_time / noise[:, None], steps[0], order, 1.0, gain[:, None]
    )


def _downconvert(echoes: Echoes) -> tuple[Echoes, float]:
    """Shift a high band down into the passband of `band_taper`. Also return the shift in Hz."""
    frequency = require_frequency(echoes, "Finding poles")
    if len(frequency) < 8:
        raise InvalidInputError(f"Finding poles needs at least 8 frequencies, not {len(frequency)}.")
    if echoes.channels > 1:
        raise InvalidInputError(
            f"Finding poles takes one channel, but these sweeps have {echoes.channels}. Select one, as in "
            "echoes.replace(values=echoes.values[:, 0])."
        )
    offset = max(0.0, float(frequency[0] - np.ptp(frequency) / 4))
    return echoes.replace(values=echoes.by_channel[:, 0], frequency=frequency - offset), offset


def _iterate_late_time(
    echoes: Echoes, start: float | None, depth: float
) -> Iterator[tuple[np.ndarray, float, float, float]]:
    """Yield each echo's late-time samples, start time, sampling interval and noise standard deviation."""
    frequency = require_frequency(echoes)
    for first in range(0, len(echoes), 256):
        batch = echoes[first : first + 256]
        delay = compute_mean_delay(batch.values, frequency) if start is None else start
        time, analytic = time_echoes(batch, delay=delay)
        # The band edges cause smooth tails that are not noise. This high-pass filter removes them; its
        # noise power gain is 4.7.
        highpassed = analytic.real - 2 * np.roll(analytic.real, 2, 1) + np.roll(analytic.real, 4, 1)
        noise = np.maximum(
            np.sqrt(noise_floor(highpassed**2) / 4.7), np.abs(analytic).max(1) * 10 ** (-depth / 20)
        )
        starts = np.full(len(batch), len(time) // 2)
        if start is None:
            # Differentiation emphasizes high frequencies, where early-time returns dominate the
            # resonances.
            derivative_power = np.abs(np.diff(analytic)) ** 2
            cumulative = (derivative_power - 6 * noise_floor(derivative_power)[:, None]).clip(0).cumsum(1)
            starts = (cumulative < _EARLY_ENERGY_FRACTION * cumulative[:, -1:]).sum(1) + _GUARD_SAMPLES
        samples = starts[:, None] + np.arange(min(_MAX_SAMPLES, len(time) // 2))
        late_time = np.take_along_axis(analytic.real, samples % len(time), 1)
        step = time[1] - time[0]
        yield from zip(late_time, delay + time[0] + starts * step, repeat(step), noise, strict=False)


def _fit_late_time(
    echoes: Echoes,
    offset: float,
    late_time: np.ndarray,
    step: float,
    order: int | None,
    noise: float,
    gain: np.ndarray,
) -> Poles:
    """Fit the modes, keep those in band, and undo the taper and the downconversion."""
    modes = matrix_pencil(late_time, step, order, noise)
    taper = band_taper(modes.s / (2j * np.pi), *require_frequency(echoes)[[0, -1]])
    in_band = np.abs(taper) > _MIN_TAPER_GAIN
    residues = modes.residues * gain / np.where(in_band, taper, 1)
    return Poles(modes.s + 2j * np.pi * offset, residues)._select_by_energy(in_band)
