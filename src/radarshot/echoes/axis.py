"""The last axis of an echo: its domain and its sampling grid."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radarshot.exceptions import InvalidParameterError, Option
from radarshot.persistence.schema import file_keys

SPEED_OF_LIGHT = 299_792_458.0

# Grids that agree to this relative tolerance are equal. It allows for storage in float32.
GRID_TOLERANCE = 1e-6


class DomainProperties(NamedTuple):
    """A row of `DOMAINS`."""

    description: str
    """The name of such echoes in messages."""
    sample_name: str
    """The name of their samples in messages."""
    is_signed: bool
    """The values are raw receiver samples, which may be negative and keep their gain by default."""
    is_spectral: bool
    """The range profile is a Fourier transform of the samples."""
    has_phase: bool | None
    """Whether the values must be complex (True) or real (False). None allows both."""


DOMAINS = {
    "range": DomainProperties("range profiles", "cells", False, False, None),
    "frequency": DomainProperties("sweeps", "frequencies", False, True, True),
    "time": DomainProperties("impulse responses", "samples", True, False, None),
    "fmcw": DomainProperties("FMCW frames", "samples", True, True, None),
    "doppler": DomainProperties("spectrograms", "Doppler bins", False, False, False),
}


@file_keys("domain", "samples", "frequency", "cell_size", "start")
@dataclass(frozen=True, eq=False)
class Axis:
    """The sampling grid of an echo. Equality ignores `start`, which `InputSpec` compares where it matters.

    Args:
        domain: A key of `DOMAINS`.
        samples: The number of samples.
        frequency: For sweeps, the frequency of each sample in Hz, ascending.
        cell_size: The range in meters that one sample spans or, for FMCW frames, one bin of their FFT.
        start: The range of the first sample in meters.
    """

    domain: str
    samples: int
    frequency: np.ndarray | None = None
    cell_size: float | None = None
    start: float | None = None

    def __post_init__(self) -> None:
        if self.domain not in DOMAINS:
            raise InvalidParameterError(
                t"{Option('domain')} must be one of {', '.join(DOMAINS)}, not {self.domain!r}."
            )
        if self.cell_size is not None and not 0 < self.cell_size < np.inf:
            raise InvalidParameterError(
                t"{Option('cell_size')} must be a positive length in meters, not {self.cell_size}."
            )
        if self.start is not None and not np.isfinite(self.start):
            raise InvalidParameterError(f"range_start must be a finite range in meters, not {self.start}.")
        if self.frequency is not None:
            self._check_frequency(self.frequency)
        elif self.domain == "frequency":
            raise InvalidParameterError(
                "Sweeps need their frequencies. Set frequency= in Hz, one per sample."
            )

    def _check_frequency(self, frequency: np.ndarray) -> None:
        if self.domain != "frequency":
            raise InvalidParameterError(
                t"Only sweeps have frequencies. Omit frequency or {Option('domain', self.domain)}."
            )
        if self.cell_size is not None:
            raise InvalidParameterError(
                t"Set frequency for sweeps or {Option('cell_size')} for range profiles, not both."
            )
        if len(frequency) != self.samples:
            raise InvalidParameterError(
                f"The sweeps have {self.samples} samples, but {len(frequency)} frequencies."
            )
        if not (np.isfinite(frequency).all() and frequency[0] >= 0 and (np.diff(frequency) > 0).all()):
            raise InvalidParameterError(
                "Frequencies must be in Hz, ascending and distinct. Sort the samples by frequency."
            )

    @property
    def properties(self) -> DomainProperties:
        return DOMAINS[self.domain]

    @property
    def kind(self) -> str:
        """The name of echoes on this axis, such as "range profiles"."""
        return self.properties.description

    def __len__(self) -> int:
        return self.samples

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Axis) or (self.domain, self.samples) != (other.domain, other.samples):
            return False
        return _is_close(self.frequency, other.frequency) and _is_close(self.cell_size, other.cell_size)

    def __hash__(self) -> int:
        return hash((self.domain, self.samples))

    def __str__(self) -> str:
        count = f"{self.samples} {self.properties.sample_name}"
        if self.frequency is not None:
            return f"{count} from {self.frequency[0]:g} to {self.frequency[-1]:g} Hz"
        return count + (f" of {self.cell_size:g} m" if self.cell_size else "")


def _is_close(first: np.ndarray | float | None, second: np.ndarray | float | None) -> bool:
    if first is None or second is None or first is second:
        return first is second
    return bool(np.all(np.abs(first - second) <= GRID_TOLERANCE * second))
