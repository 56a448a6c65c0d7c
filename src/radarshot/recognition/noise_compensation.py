"""Compensation of the novelty for each query's noise level, fitted to noisy copies of the examples."""

from dataclasses import dataclass

import numpy as np

from radarshot.arrays import Array, asarray_like, namespace
from radarshot.dsp.noise import add_receiver_noise
from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import Echoes
from radarshot.methods import Scorer
from radarshot.persistence.schema import file_keys

# The SNRs of the copies in dB. Noisier queries get the compensation of the last.
SNRS = (30.0, 20.0, 10.0, 0.0)
_COPIES_PER_SNR = 20
# The copies that measure the elasticity.
_ELASTICITY_COPIES = 6
# The elasticity of a distance is 1, and that of a squared distance 2. Saturation lowers it.
_MIN_ELASTICITY, _MAX_ELASTICITY = 0.1, 2.0
# The standard deviation that is added to that of the log novelty, in units of the elasticity.
_PRIOR_DEVIATION = 0.05
_MAX_SCALE_RATIO = 3.0
# Shorter profiles have too few cells to separate noise from signal.
MIN_CELLS = 32
# Second differences below this fraction of the RMS magnitude count as noiseless.
_MIN_ROUGHNESS = 1e-3
_MIN_NOVELTY = 1e-9


def make_noisy_copies(support: Echoes, rows: np.ndarray) -> tuple[np.ndarray, Echoes]:
    """Return an even sample of positions in `rows`, and those examples at each of `SNRS` in turn."""
    indices = np.resize(sample_evenly(np.arange(len(rows)), _COPIES_PER_SNR), _COPIES_PER_SNR)
    originals, rng = support[rows[indices]], np.random.default_rng(0)
    values = np.concatenate([add_receiver_noise(originals, snr, rng).values for snr in SNRS])
    return indices, support[np.tile(rows[indices], len(SNRS))].with_values(values)


def measure_elasticity(scorer: Scorer, copies: Echoes, rows: np.ndarray) -> float:
    """Return d log(distance) / d log(noise amplitude) of `copies` to their originals, `rows`.

    It is the unit in which priors on the log novelty are stated, so that they suit any method.
    """
    columns = sample_evenly(np.arange(len(rows)), _ELASTICITY_COPIES)
    selected = np.arange(len(copies)).reshape(len(SNRS), -1)[-2:, columns].ravel()
    distances = scorer.distances(copies[selected])[np.arange(len(selected)), np.tile(rows[columns], 2)]
    weak, strong = compute_log_novelty(distances).reshape(2, -1)
    slope = np.mean(strong - weak) / (np.log(10) * (SNRS[-2] - SNRS[-1]) / 20)
    return float(np.clip(slope, _MIN_ELASTICITY, _MAX_ELASTICITY))


def estimate_noise_level(power: Array) -> Array:
    """Return the mean log second difference of each magnitude profile, relative to its RMS.

    Differences cancel the smooth part of a profile, and the logarithm discounts the peaks of scatterers. In
    white noise the result rises by log(10) for every 20 dB of SNR lost.
    """
    xp = namespace(power)
    if power.shape[1] < MIN_CELLS:
        return 0 * power[:, 0]
    magnitude = xp.sqrt(power / (xp.mean(power, axis=1, keepdims=True) + 1e-30))
    curvature = magnitude[:, 2:] + magnitude[:, :-2] - 2 * magnitude[:, 1:-1]
    return xp.mean(xp.log(xp.abs(curvature) + _MIN_ROUGHNESS), axis=1)


def compute_log_novelty(novelty: Array) -> Array:
    xp = namespace(novelty)
    return xp.log(xp.maximum(novelty, asarray_like(_MIN_NOVELTY, novelty)))


def interpolate(x: Array, knots: np.ndarray, values: np.ndarray) -> Array:
    """`np.interp` of `x` (echoes,) in the array API. `values` is (knots,) or (knots, functions)."""
    xp = namespace(x)
    widths = np.diff(knots).astype(float)
    slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 0)
    # An outer product, since OpenCV fuses a broadcast multiplication wrongly.
    ramps = x[:, None] @ asarray_like(slopes[None], x) - asarray_like(slopes * knots[:-1], x)
    ramps = xp.minimum(xp.maximum(ramps, asarray_like(0.0, x)), asarray_like(1.0, x))
    steps = asarray_like(np.diff(values, axis=0).reshape(len(values) - 1, -1), x)
    return xp.reshape(ramps @ steps, (-1, *values.shape[1:])) + asarray_like(np.array(values[0]), x)


def select_resolved_levels(noise_levels: np.ndarray) -> np.ndarray:
    """Return, for each row of noise levels (clean, then each SNR), the row whose statistics it uses.

    That is its own if its mean is a standard deviation above the last such row, and otherwise that row's:
    noise that is weaker than the examples' own cannot be measured.
    """
    selected = [0]
    for index, levels in enumerate(noise_levels[1:], 1):
        is_resolved = levels.mean() - levels.std() > noise_levels[selected[-1]].mean() + 1e-6
        selected.append(index if is_resolved else selected[-1])
    return np.array(selected)


@file_keys("noise_levels", "means", "gains")
@dataclass(frozen=True, eq=False)
class NoiseCompensation:
    """A location-scale map from the log novelty at any noise level to that at the examples' own."""

    noise_levels: np.ndarray
    """(knots,): the mean `estimate_noise_level` of the examples, and then of their copies at each SNR."""
    means: np.ndarray
    """(knots,): the mean log novelty."""
    scale_ratios: np.ndarray
    """(knots,): the standard deviation of the examples' log novelty, over that of the copies."""

    @classmethod
    def fit(cls, noise_levels: np.ndarray, log_novelty: np.ndarray, elasticity: float) -> NoiseCompensation:
        """Both arrays are (1 + SNRs, copies), with the originals first."""
        rows = select_resolved_levels(noise_levels)
        noise_levels, log_novelty = noise_levels[rows], log_novelty[rows]
        knots, means = noise_levels.mean(1), log_novelty.mean(1)
        residuals = log_novelty - np.interp(noise_levels, knots, means)
        deviations = np.hypot(residuals.std(1), _PRIOR_DEVIATION * elasticity)
        return cls(knots, means, (deviations[0] / deviations).clip(1 / _MAX_SCALE_RATIO, _MAX_SCALE_RATIO))

    def __call__(self, log_novelty: Array, noise_level: Array) -> Array:
        local = interpolate(noise_level, self.noise_levels, np.column_stack([self.means, self.scale_ratios]))
        return float(self.means[0]) + (log_novelty - local[:, 0]) * local[:, 1]
