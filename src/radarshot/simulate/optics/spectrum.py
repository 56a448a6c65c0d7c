"""The physical-optics integral over many flat triangles, at many frequencies at once.

Over a triangle with corners at ranges r₀, r₁, r₂, the mean of exp(−2jkr) is −1/(2k²) times its second
divided difference at those ranges: three impulses with frequency-independent weights. The impulses are
gridded with a cubic B-spline, as in a non-uniform FFT, and one Fourier sum over the grid gives the sweep.
"""

from typing import NamedTuple

import numpy as np

from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.simulate.optics.vectors import Vector, add_scaled, compile_inline

# Aliasing is worst for a facet seen face-on, at 2 / 32² = 0.2% of its return.
_BINS_PER_CYCLE = 32
_BLOCK_SIZE = 256
# Minimum separation of corner ranges in bins, which keeps the divided difference finite.
_MIN_SEPARATION = 1e-3


class Impulses(NamedTuple):
    values: np.ndarray  # (channels, bins)
    min_range: float  # the range of the first bin
    step: float


class RangeGrid:
    """Accumulator of impulses between `min_range` and `max_range` meters."""

    def __init__(self, frequency: np.ndarray, min_range: float, max_range: float, channels: int) -> None:
        step = SPEED_OF_LIGHT / (2 * frequency.max() * _BINS_PER_CYCLE)
        blocks = int((max_range - min_range) / step) // _BLOCK_SIZE + 1
        self.impulses = Impulses(np.zeros((channels, blocks * _BLOCK_SIZE)), min_range, step)

        k = 2 * np.pi * frequency / SPEED_OF_LIGHT
        phase_step = 2 * k * step
        # The radiation integral's −jk/2π, the factor −1/(2k²), and deconvolution of the B-spline.
        scale = 1j / (4 * np.pi * k * step**2) / np.sinc(phase_step / (2 * np.pi)) ** 4
        # Factoring the phase into block and bin makes the sum a matrix product, for any list of frequencies.
        self._bin_phasors = np.exp(-1j * np.outer(np.arange(_BLOCK_SIZE), phase_step))
        self._block_phasors = scale * np.exp(
            -2j * np.outer(min_range + np.arange(blocks) * _BLOCK_SIZE * step, k)
        )

    def flush_sweeps(self) -> np.ndarray:
        """Return the accumulated scattering amplitudes (channels, frequencies), and clear the grid."""
        blocks = self.impulses.values.reshape(len(self.impulses.values), -1, _BLOCK_SIZE)
        used = np.flatnonzero(blocks.any(axis=(0, 2)))
        partial = (blocks[:, used] @ self._bin_phasors.view(float)).view(complex)
        blocks[:, used] = 0
        return (partial * self._block_phasors[used]).sum(1)


@compile_inline
def accumulate_triangle(impulses: Impulses, channel: int, round_trips: Vector, weight: float) -> None:
    """Add a triangle, given each corner's round-trip path length and `weight` = area × current."""
    values, start = impulses.values, -impulses.min_range / impulses.step
    bins = add_scaled((start, start, start), round_trips, 1 / (2 * impulses.step))
    low, high = min(bins), max(bins)
    middle = bins[0] + bins[1] + bins[2] - low - high
    lower_gap, upper_gap = max(middle - low, _MIN_SEPARATION), max(high - middle, _MIN_SEPARATION)
    if not (low > 2 and high < values.shape[1] - 3):
        return  # Only a grazing beam's footprint leaves the grid, and it lies outside its facet.
    first, last = (
        weight / (lower_gap * (lower_gap + upper_gap)),
        weight / (upper_gap * (lower_gap + upper_gap)),
    )
    for position, amplitude in (
        (middle - lower_gap, first),
        (middle, -first - last),
        (middle + upper_gap, last),
    ):
        index = int(position)
        t = position - index
        u = 1 - t
        values[channel, index - 1] += amplitude * u**3 / 6
        values[channel, index] += amplitude * (2 / 3 - t * t * (1 - t / 2))
        values[channel, index + 1] += amplitude * (2 / 3 - u * u * (1 - u / 2))
        values[channel, index + 2] += amplitude * t**3 / 6
