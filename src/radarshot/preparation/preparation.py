"""Preprocessing: from raw values to gated range profiles, in real arithmetic that export can trace."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from radarshot.arrays import Array, asarray_like, namespace
from radarshot.dsp.profiles import (
    compute_channel_magnitudes,
    compute_magnitudes,
    compute_profile_parts,
    has_adc_offset,
    remove_offset,
    split_complex,
)
from radarshot.dsp.range_gate import RangeGate, crop_to_gate, fit_gate, locate_gate, resample_normalized
from radarshot.dsp.sweeps import compute_band_envelopes, compute_band_powers, require_frequency
from radarshot.echoes import DOMAINS, Echoes
from radarshot.persistence.schema import file_keys
from radarshot.preparation.validation import InputValidator

# A kept level is clipped to this factor above or below the enrolled level, so that no square overflows.
_MAX_RELATIVE_GAIN = 1e6
_MIN_POWER = 1e-20
# The width of the range gate relative to the longest target.
_GATE_MARGIN = 1.4


class Prepared(NamedTuple):
    """Preprocessed echoes, in float32.

    The first five fields share one scale. With gain="ignore", each echo has unit mean power over all its
    channels. With gain="keep", the median enrolled echo has.
    """

    magnitude: Array
    """(echoes, channels, window): the whole range profiles."""
    real: Array | None
    imag: Array | None
    """(echoes, channels, window): their real and imaginary parts, if phase is informative."""
    samples: Array | None
    """(echoes, channels, samples): the signed samples of impulse responses or FMCW frames, without any
    ADC offset. I/Q has twice the channels: every I, then every Q."""
    level: Array
    """(echoes, channels): the natural logarithm of each channel's RMS magnitude."""
    profile: Array
    """(echoes, cells): the channels summed in power, gated, resampled and of unit mean power."""
    gated: Array
    """(echoes, channels, cells): each channel alone, in the gate and on the scale of `profile`."""
    bands: Array | None
    """(echoes, 1 + BANDS, cells): `profile`, then those of successively lower bands, if requested."""
    inside: Array | None
    """(echoes, width): the cells in each echo's gate, for `crop_to_gate`; None if it is the whole window."""
    outside: Array
    """(echoes,): the fraction of each target that lies outside the gate."""

    @property
    def rms(self) -> Array:
        """(echoes, 1): the RMS magnitude over all channels."""
        xp = namespace(self.level)
        return xp.sqrt(xp.mean(xp.exp(2 * self.level), axis=1, keepdims=True))


class _Profiles(NamedTuple):
    """Whole range profiles. `magnitude` includes `scale`; the others are relative to the peak sample."""

    magnitude: Array
    samples: list[Array]
    real: Array
    imag: Array | None
    power: Array
    channel_power: Array
    scale: Array


@file_keys("validator", "gate", "cells", "bands", "reference_level")
@dataclass(frozen=True)
class Preparation:
    """Preprocessing fitted to the enrolled echoes. Call it on `Echoes` to get `Prepared`."""

    validator: InputValidator
    gate: RangeGate
    cells: int
    bands: bool
    reference_level: float
    """The median RMS magnitude of the enrolled echoes, if the gain is kept."""

    @classmethod
    def fit(cls, support: Echoes, targets: np.ndarray, cells: int = 128, bands: bool = False) -> Self:
        """Fit a range gate somewhat wider than the longest target, whose output has `cells` cells."""
        if bands:
            frequency = require_frequency(support, "The resonance domain")
            magnitude = np.linalg.norm(
                compute_band_envelopes(support.by_channel, frequency, bands=0), axis=(1, 2)
            )
        else:
            magnitude = compute_magnitudes(support)
        return cls.with_gate(
            support, fit_gate(magnitude, targets, min_width=cells, margin=_GATE_MARGIN), cells, bands
        )

    @classmethod
    def with_gate(cls, support: Echoes, gate: RangeGate, cells: int, bands: bool = False) -> Self:
        level = _compute_reference_level(support) if support.gain == "keep" else 1.0
        return cls(InputValidator.of(support), gate, cells, bands, level)

    def __call__(self, queries: Echoes) -> Prepared:
        if self.bands:
            require_frequency(queries, "A recognizer enrolled on wideband sweeps")
        return self.preprocess(self.validator.validate_and_resample(queries))

    def compute_magnitude(self, queries: Echoes) -> np.ndarray:
        """Return `Prepared.magnitude` alone, without the cost of the gate and the bands."""
        validated = self.validator.validate_and_resample(queries)
        return self._compute_profiles(*split_complex(validated.by_channel), validated.domain).magnitude

    def preprocess(self, validated: Echoes) -> Prepared:
        """Preprocess echoes that the validator has accepted."""
        return self.apply(*split_complex(validated.by_channel), validated.domain)

    def apply(self, real: Array, imag: Array | None = None, domain: str | None = None) -> Prepared:
        """Preprocess validated values (echoes, channels, samples), as NumPy arrays or torch tensors."""
        xp, validator = namespace(real), self.validator
        domain = domain or validator.axis.domain
        magnitude, raw, real, imag, power, channel_power, scale = self._compute_profiles(real, imag, domain)
        layers = self._stack_layers(power, raw)
        inside, outside = locate_gate(layers[:, 0], self.gate)
        gated = resample_normalized(crop_to_gate(layers, inside), self.cells)
        return Prepared(
            magnitude=magnitude,
            real=scale * real if validator.coherent else None,
            imag=scale * imag if validator.coherent else None,
            samples=scale * xp.concat(raw, axis=1) if DOMAINS[domain].is_signed else None,
            level=xp.log(scale * xp.sqrt(channel_power))[..., 0],
            profile=gated[:, 0],
            gated=gated[:, -validator.channels :] if validator.channels > 1 else gated[:, :1],
            bands=(gated[:, : -validator.channels] if validator.channels > 1 else gated)
            if self.bands
            else None,
            inside=inside,
            outside=outside,
        )

    def _compute_profiles(self, real: Array, imag: Array | None, domain: str) -> _Profiles:
        xp = namespace(real)
        parts = [real] if imag is None else [real, imag]
        raw, peak = _normalize_peak(parts, offset=has_adc_offset(domain, imag is not None))
        real, imag = compute_profile_parts(raw[0], raw[1] if len(raw) == 2 else None, domain)
        power = real * real if imag is None else real * real + imag * imag
        channel_power = xp.mean(power, axis=2, keepdims=True) + _MIN_POWER
        if self.validator.gain == "keep":
            relative = xp.minimum(peak / self.reference_level, asarray_like(_MAX_RELATIVE_GAIN, peak))
            scale = xp.astype(xp.maximum(relative, asarray_like(1 / _MAX_RELATIVE_GAIN, peak)), xp.float32)
        else:
            scale = 1 / xp.sqrt(xp.mean(channel_power, axis=1, keepdims=True))
        magnitude = scale * (real if imag is None else xp.sqrt(power))
        return _Profiles(magnitude, raw, real, imag, power, channel_power, scale)

    def _stack_layers(self, power: Array, raw: list[Array]) -> Array:
        """Stack the power profiles to gate: the channel mean, any bands, and each channel if several."""
        xp = namespace(power)
        if self.bands:
            assert self.validator.axis.frequency is not None
            by_band = compute_band_powers(raw[0], raw[1], self.validator.axis.frequency)
        else:
            by_band = power[:, :, None]
        if self.validator.channels == 1:
            return by_band[:, 0]
        return xp.concat([xp.mean(by_band, axis=1), by_band[:, :, 0]], axis=1)


def _normalize_peak(parts: list[Array], offset: bool) -> tuple[list[Array], Array]:
    """Return the parts divided by their peak, and that peak. float32 could not hold every raw gain."""
    xp = namespace(parts[0])
    parts = [remove_offset(part) for part in parts] if offset else parts
    magnitude = xp.abs(parts[0]) if len(parts) == 1 else xp.maximum(xp.abs(parts[0]), xp.abs(parts[1]))
    peak = xp.max(magnitude, axis=(1, 2), keepdims=True)
    divisor = peak + xp.astype(peak == 0, peak.dtype)
    return [xp.astype(part / divisor, xp.float32, copy=False) for part in parts], peak


def _compute_reference_level(support: Echoes) -> float:
    magnitude = compute_channel_magnitudes(support).astype(float)
    peak = magnitude.max() or 1.0  # Normalize, so that no square overflows or underflows.
    return float(peak * np.median(np.sqrt(np.mean((magnitude / peak) ** 2, axis=(1, 2))))) or 1.0
