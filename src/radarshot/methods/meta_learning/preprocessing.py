"""Network inputs: echoes of any domain to gated, compressed magnitudes, (echoes, channels, cells)."""

import math

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from radarshot.arrays import Array, namespace
from radarshot.dsp.extent import noise_floor
from radarshot.dsp.profiles import compute_magnitudes
from radarshot.dsp.range_gate import RangeGate, count_informative_cells, fit_gate, has_range_drift
from radarshot.echoes import Echoes
from radarshot.methods.base import Settings
from radarshot.preparation import Preparation, Prepared

# A window of up to this many cells is not gated: the shadow and the clutter around a target are informative.
_MIN_GATE_WIDTH = 128
# The gate width, as a multiple of the longest support target.
_GATE_MARGIN = 1.3
# The same for base targets. It is larger because a novel target may be longer than all of them.
_BASE_GATE_MARGIN = 1.8
# The automatic input length is a multiple of the step within these bounds.
_MIN_CELLS, _DEFAULT_CELLS, _MAX_CELLS, _CELL_STEP = 32, 64, 96, 16
# The size of the sample from which the gate width and the input length are estimated.
_SIZE_SAMPLE_COUNT = 2000
# The noise subtraction's factor, and its floor as a fraction of each cell's power. Over-subtraction needs
# `power_offset`, without which compression amplifies the gaps that it leaves.
_OVER_SUBTRACTION, _PLAIN_SUBTRACTION = (1.5, 0.01), (1.0, 0.1)


class ProfileSettings(Settings):
    """The preprocessing settings of the neural profile methods."""

    cells: int | None = Field(None, ge=8, le=4096)
    """The network's input length. By default the smallest, from 32 to 96, that keeps the profiles' detail."""
    gate: bool = True
    """Whether to crop each profile to a range gate around the target."""
    least_gate: PositiveInt | None = None
    """The minimum gate width, in cells of the window. By default it exceeds the longest base target, so that
    all support sets are resampled to one scale.
    """
    align: bool | None = None
    """Whether to center each profile on its target. By default, only if the support drifts in range."""
    exponent: PositiveFloat = 0.5
    """Magnitudes are raised to this power."""
    power_offset: NonNegativeFloat = 0.01
    """Added to each cell's power, relative to the mean, so that the network ignores detail that noise would
    hide. Ignored with `gain="keep"`.
    """
    denoise: bool = True
    """Whether to lower a query's noise floor to the support's highest. Ignored with `gain="keep"`."""


class ProfilePreprocessor:
    """Fits a `Preparation` to a support set, and converts its output to network inputs."""

    def __init__(self, settings: ProfileSettings) -> None:
        self.settings, self.cells = settings, settings.cells or _DEFAULT_CELLS

    def estimate_sizes(self, base: Echoes) -> dict[str, int]:
        """Return the settings `least_gate` and `cells`, with unset values estimated from `base`."""
        sample = base[:: math.ceil(len(base) / _SIZE_SAMPLE_COUNT)]
        magnitude = compute_magnitudes(sample)
        width = self._fit_gate(magnitude, np.asarray(sample.labels), _BASE_GATE_MARGIN).width
        informative_cells = math.ceil(count_informative_cells(magnitude, width) / _CELL_STEP) * _CELL_STEP
        return {
            "least_gate": self.settings.least_gate or max(width, _MIN_GATE_WIDTH),
            "cells": self.settings.cells or int(np.clip(informative_cells, _MIN_CELLS, _MAX_CELLS)),
        }

    def fit(self, support: Echoes, targets: np.ndarray) -> Preparation:
        """Fit the range gate to the support echoes, whose class indices are `targets`."""
        magnitude = compute_magnitudes(support)
        gate = self._fit_gate(magnitude, targets)
        align = has_range_drift(magnitude) if self.settings.align is None else self.settings.align
        return Preparation.with_gate(support, gate.without_slack() if align else gate, self.cells)

    def compute_gated_magnitudes(self, preparation: Preparation, echoes: Prepared) -> Array:
        """Return the gated magnitudes (echoes, channels, cells), times the RMS level if the gain is kept."""
        if preparation.validator.gain != "keep":
            return echoes.gated
        return echoes.gated * echoes.rms[..., None]

    def estimate_max_floor(self, preparation: Preparation, support: Prepared) -> float | None:
        """Return the highest noise power of the support, or None if queries are not denoised."""
        if not self.settings.denoise or preparation.validator.gain == "keep":
            return None
        return float(noise_floor(support.profile**2).max())

    def compute_inputs(self, preparation: Preparation, echoes: Prepared, floor: float | None = None) -> Array:
        """Return the network inputs (echoes, channels, cells), with noise above `floor` subtracted."""
        magnitude = self.compute_gated_magnitudes(preparation, echoes)
        if floor is not None:
            parameters = _OVER_SUBTRACTION if self.settings.power_offset else _PLAIN_SUBTRACTION
            magnitude = _subtract_noise(magnitude, echoes.profile, floor, *parameters)
        return self.compress(preparation, magnitude)

    def compress(self, preparation: Preparation, magnitude: Array) -> Array:
        """Apply the settings `power_offset` and `exponent` to non-negative magnitudes."""
        offset = 0 if preparation.validator.gain == "keep" else self.settings.power_offset
        return ((magnitude**2 + offset) ** 0.5 if offset else magnitude) ** self.settings.exponent

    def transform_episode(self, support: Echoes, targets: np.ndarray, echoes: Echoes) -> np.ndarray:
        """Return the network inputs of `echoes` under the preprocessing fitted to `support`."""
        preparation = self.fit(support, targets)
        floor = self.estimate_max_floor(preparation, preparation(support))
        return self.compute_inputs(preparation, preparation(echoes), floor)

    def _fit_gate(
        self, magnitude: np.ndarray, targets: np.ndarray, margin: float = _GATE_MARGIN
    ) -> RangeGate:
        settings, window = self.settings, magnitude.shape[1]
        min_width = (
            max(settings.cells or 0, settings.least_gate or _MIN_GATE_WIDTH) if settings.gate else window
        )
        return fit_gate(magnitude, targets, min_width=min_width, margin=margin)


def _subtract_noise(gated: Array, profile: Array, floor: float, factor: float, min_fraction: float) -> Array:
    """Subtract the noise power in excess of `floor`, and renormalize to unit mean power.

    Compression amplifies a raised noise floor, and the frozen normalization statistics do not compensate.
    """
    xp, power = namespace(gated), gated**2
    excess = xp.clip(noise_floor(profile**2) - floor, min=0)[:, None, None]
    power = xp.maximum(power - factor * excess, min_fraction * power)
    return xp.sqrt(power / (xp.mean(power, axis=(1, 2), keepdims=True) + 1e-20))
