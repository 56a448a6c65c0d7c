"""Random short-range sensors, and their output formats.

Ranges are in resolution cells, and frequencies in units of the bandwidth.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from radarshot.dsp.noise import add_noise
from radarshot.echoes import Echoes
from radarshot.simulate.scattering_centers import loguniform

# In Hz. The value is arbitrary, and only scales the frequency axis of sweeps.
_BANDWIDTH = 1e9


@dataclass(frozen=True)
class Sensor:
    domain: str
    frequency: np.ndarray
    # Upper bound on the target range.
    max_range: float
    # Antenna positions, in half wavelengths.
    positions: np.ndarray

    @property
    def antennas(self) -> int:
        return len(self.positions)

    @property
    def carrier(self) -> float:
        return float(self.frequency.mean())

    def compute_point_response(self, ranges: np.ndarray) -> np.ndarray:
        """Return e^(−j2πfr) for a unit scatterer at each range: (...) to (..., frequencies)."""
        angle = (2 * np.pi * (ranges[..., None] * self.frequency)).astype(np.float32)
        return np.cos(angle) - 1j * np.sin(angle)

    def compute_steering(self, bearing: np.ndarray) -> np.ndarray:
        """Return steering vectors × element gains for direction sines: (..., n) to (..., antennas, n)."""
        positions, bearing = self.positions[:, None], bearing[..., None, :]
        return np.exp(1j * np.pi * positions * bearing - (bearing - positions / 8) ** 2).astype(np.complex64)

    def compute_field(self, ranges: np.ndarray, amplitudes: np.ndarray, bearing: np.ndarray) -> np.ndarray:
        """Sum the returns of point scatterers (..., points) to (..., antennas, frequencies)."""
        return (
            self.compute_steering(bearing) * amplitudes[..., None, :].astype(np.float32)
        ) @ self.compute_point_response(ranges)

    def record(self, field: np.ndarray, rng: np.random.Generator) -> Echoes:
        """Add receiver noise to `field` (echoes, antennas, frequencies), and convert it to this domain."""
        field = field.astype(np.complex64) / np.abs(field).mean()
        field = field + (add_noise(np.ones_like(field), rng.uniform(15, 60), rng) - 1)
        gain = "keep" if rng.random() < 0.85 else "ignore"
        if self.domain == "frequency":
            return Echoes(field, frequency=self.frequency * _BANDWIDTH, gain=gain)
        convert = {
            "fmcw": self._to_beat_signal,
            "time": self._to_impulse_response,
            "range": self._to_range_profile,
        }[self.domain]
        return Echoes(convert(field, rng), domain=self.domain, gain=gain)

    def _to_beat_signal(self, field: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        beat = field.conj()  # the mixer makes the beat frequency rise with range
        if rng.random() < 0.25:
            return beat
        offset = rng.choice([0, 3]) * np.abs(beat).max() ** 0.5
        return beat.real + offset * (1 + 0.03 * rng.normal(size=(self.antennas, 1)))

    def _to_impulse_response(self, field: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count = len(self.frequency)
        first = round(self.frequency[0] * count)
        spectrum = np.pad(field * np.hanning(count).astype(np.float32), ((0, 0), (0, 0), (first, 0)))
        samples = 2 * fft.next_fast_len(round(spectrum.shape[-1] * rng.uniform(1, 2)))
        return fft.irfft(spectrum, samples)[..., : samples * 3 // 4]

    def _to_range_profile(self, field: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count, oversampling = len(self.frequency), int(rng.choice([1, 2, 4]))
        profiles = fft.ifft(field * np.hamming(count).astype(np.float32), oversampling * count)
        profiles = profiles[..., : oversampling * round(1.2 * self.max_range + 1)]
        if rng.random() < 0.25:  # only the few cells around the peak are kept
            peak, cells = np.abs(profiles).std(0).sum(0).argmax(), round(loguniform(rng, 1.5, 12))
            profiles = profiles[..., max(0, peak - cells // 2) :][..., :cells]
        if rng.random() < 0.15:
            return profiles
        magnitude = np.abs(profiles)
        if rng.random() < 0.25:  # decibels above a floor, stored as if they were magnitudes
            return np.log1p(magnitude / (magnitude.mean() * loguniform(rng, 0.001, 0.3)))
        return magnitude


def sample_sensor(rng: np.random.Generator, *, long_range: bool, wideband: bool) -> Sensor:
    """Sample a millimeter-wave, ultra-wideband or ground-penetrating radar, or a network analyzer."""
    domain = str(rng.choice(["fmcw", "range", "time", "frequency"], p=(0.36, 0.4, 0.17, 0.07)))
    domain = "frequency" if wideband else domain
    count = int(rng.choice([128, 256] if long_range and domain != "time" else [32, 64, 64, 128]))
    carrier = loguniform(rng, 0.6, 2.5) if domain == "time" else loguniform(rng, 3, 60)
    carrier = loguniform(rng, 0.52, 1.4) if wideband else carrier
    max_range = count * (0.45 if long_range or domain == "time" else loguniform(rng, 0.06, 0.45))
    antennas = rng.choice([1, 2, 3, 4, 8], p=(0.6, 0.1, 0.1, 0.15, 0.05) if count > 64 else None)
    return Sensor(domain, carrier + np.arange(count) / count - 0.5, max_range, rng.uniform(-2, 2, antennas))
