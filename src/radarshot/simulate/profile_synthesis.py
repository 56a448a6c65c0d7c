"""Synthesis of band-limited range profiles from point scatterers."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

_OVERSAMPLING = 4


@dataclass(frozen=True)
class Radar:
    """Parameters of a simulated radar. Lengths are in range cells."""

    cells: int
    resolution: float
    wavelength: float
    # Coefficient of the generalized Hamming window: 1 is rectangular, 0.54 Hamming and 0.5 Hann.
    taper: float = 0.54
    # Equivalent number of incoherently averaged looks; 1 is a single coherent look.
    looks: float = 1.0


def synthesize_profiles(
    radar: Radar,
    ranges: np.ndarray,
    amplitudes: np.ndarray,
    clutter: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return power profiles (..., cells).

    Args:
        radar: The waveform and processing.
        ranges: Scatterer positions in cells from the window's center, shape (..., scatterers).
        amplitudes: Real amplitudes, of the same shape.
        clutter: Mean diffuse power per cell, which gets independent speckle; or None.
        rng: Source of the clutter speckle.
    """
    fine_count = _OVERSAMPLING * radar.cells
    band = fft.fftfreq(radar.cells) * radar.resolution
    window = (np.abs(band) <= 0.5) * (radar.taper + (1 - radar.taper) * np.cos(2 * np.pi * band))
    window = (window / np.sqrt(np.mean(window**2))).astype(np.float32)
    rows = np.arange(ranges[..., 0].size).reshape(*ranges.shape[:-1], 1) * fine_count
    bins = (rows + np.rint((ranges + radar.cells // 2) * _OVERSAMPLING).astype(int) % fine_count).ravel()
    passband_bins = np.rint(fft.fftfreq(radar.cells) * radar.cells).astype(int)

    def compute_spectrum(values: np.ndarray) -> np.ndarray:
        impulses = np.zeros((*ranges.shape[:-1], fine_count), values.dtype)
        np.add.at(impulses.reshape(-1), bins, values.ravel())
        return fft.fft(impulses, overwrite_x=True)[..., passband_bins]

    phase = (-4 * np.pi / radar.wavelength * ranges).astype(np.float32)
    power = (
        np.abs(fft.ifft(window * compute_spectrum(amplitudes * (np.cos(phase) + 1j * np.sin(phase))))) ** 2
    )
    if radar.looks > 1:
        # The multi-look mean is the incoherent sum; one look's residual, scaled by 1/√looks, adds speckle.
        power_response = fft.fft(np.abs(fft.ifft(window)) ** 2)
        mean = np.maximum(fft.ifft(power_response * compute_spectrum(amplitudes**2)).real, 0)
        power = mean + (power - mean) * radar.looks**-0.5
    if clutter is None:
        return power
    noise = rng.standard_normal((2, *power.shape, 2), dtype=np.float32).view(np.complex64)[..., 0]
    speckle = fft.ifft(noise * window, norm="ortho") * 0.5**0.5
    if radar.looks == 1:
        return np.abs(np.sqrt(power) + np.sqrt(clutter) * speckle[0]) ** 2
    return power + clutter * np.exp(speckle[1].real * (2 * np.log1p(0.5 / radar.looks)) ** 0.5)
