"""The inputs of Res-BiLSTM-MFCNet: a Choi-Williams image and a pole sequence for each sweep."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from radarshot.dsp import choi_williams, poles, resample_sweeps, time_echoes
from radarshot.dsp.profiles import compute_frequency_step
from radarshot.dsp.sweeps import compute_mean_delay
from radarshot.echoes import Echoes
from radarshot.methods.base import Settings
from radarshot.methods.mfcnet.network import Inputs

_MAX_POLES = 20
# The number of image pixels in one batch, which bounds the memory.
_PIXELS_PER_BATCH = 2**19


class ImagingSettings(Settings):
    image_size: int = Field(64, ge=16, le=512)
    poles: int = Field(_MAX_POLES, ge=1, le=_MAX_POLES)
    """The maximum number of poles per echo. The most energetic ones are kept."""
    pole_depth: float = Field(55.0, ge=10, le=200)
    """The dynamic range of the pole fit, in dB below the peak. A lower value tolerates more noise."""


@dataclass(frozen=True)
class Imaging:
    """Computes the network's `Inputs`. They are invariant to an echo's gain and delay."""

    settings: ImagingSettings
    frequency: np.ndarray
    """The grid onto which sweeps are resampled, in Hz."""
    span: float
    """The duration of the echoes, in seconds."""
    with_images: bool = True
    with_poles: bool = True

    def __call__(self, echoes: Echoes) -> Inputs:
        values = resample_sweeps(echoes, self.frequency, span=self.span).values.reshape(len(echoes), -1)
        # A symmetric target has the same echo at many aspects: process each distinct echo once.
        values, inverse = np.unique(values, axis=0, return_inverse=True)
        distinct = Echoes(values / np.abs(values).max(1, keepdims=True), frequency=self.frequency)
        parts = (self._compute_images(distinct), *self._extract_poles(distinct))
        return Inputs(*(part[inverse.ravel()] for part in parts))

    def split_batches(self, echoes: Echoes) -> list[Echoes]:
        size = max(8, _PIXELS_PER_BATCH // self.settings.image_size**2)
        return [echoes[start : start + size] for start in range(0, len(echoes), size)]

    def _compute_images(self, echoes: Echoes) -> Tensor:
        """Return the Choi-Williams distribution (Eq. 16) of a time window around each echo."""
        if not self.with_images:
            return torch.zeros(len(echoes), 0, 0)
        frequency, size = self.frequency, self.settings.image_size
        fft_length = 2 * len(frequency)
        sample_interval = 1 / (fft_length * compute_frequency_step(frequency))
        window_length = min(fft_length, size * max(1, round(1.5 * self.span / sample_interval / size)))
        delay = compute_mean_delay(echoes.values, frequency) + window_length * sample_interval / 8
        time, analytic = time_echoes(echoes, fft_length, delay=delay)
        window = slice((fft_length - window_length) // 2, (fft_length + window_length) // 2)
        baseband = analytic[:, window] * np.exp(-2j * np.pi * frequency[0] * time[window])
        images = F.adaptive_avg_pool2d(torch.from_numpy(choi_williams(baseband)), size).clamp(min=0)
        return (images / images.amax((1, 2), keepdim=True) + 1e-4) ** 0.25

    def _extract_poles(self, echoes: Echoes) -> Tensor:
        """Return pole frequencies and energy fractions, shape (2, echoes, poles).

        Frequencies are scaled to −2 at 0 Hz and 6 at the top of the band.
        """
        max_poles = self.settings.poles
        table = np.zeros((2, len(echoes), max_poles), np.float32)
        pole_sets = poles(echoes, depth=self.settings.pole_depth) if self.with_poles else []
        for row, modes in enumerate(pole_sets):
            hertz, energies = modes.s.imag[:max_poles] / (2 * np.pi), modes.energies[:max_poles]
            table[:, row, : len(hertz)] = 8 * hertz / self.frequency[-1] - 2, energies / energies.sum() + 1e-9
        return torch.from_numpy(table)
