"""Target detection, independent of the method: whether an echo holds more than noise and clutter."""

import math
from dataclasses import dataclass

import numpy as np

from radarshot.arrays import Array, asarray_like, namespace
from radarshot.dsp.profiles import has_adc_offset
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError
from radarshot.persistence.schema import file_keys
from radarshot.recognition.cross_validation import split_by_class
from radarshot.recognition.noise_compensation import (
    MIN_CELLS,
    estimate_noise_level,
    interpolate,
    select_resolved_levels,
)

# The statistic of pure noise exceeds this multiple of its mean in about 1% of echoes. The profiles of a
# spectral domain are oversampled, so they have fewer independent cells and a heavier tail.
_CFAR_FACTOR, _SPECTRAL_CFAR_FACTOR = 1.38, 1.52
# Spiky clutter needs up to this multiple of that bound. It is used as far as it misses at most this fraction
# of the noisiest copies.
_MAX_BOUND_RATIO, _MISS_RATE = 1.15, 0.15
# The threshold lies this many standard deviations below the mean statistic of the noisy copies.
_SIGMA_COUNT = 3.0
# The statistic of clutter seldom exceeds this times the fourth root of the cell count.
_CLUTTER_FACTOR = 2.0
# The margin below the weakest example is this fraction, divided by the root of the example count.
_MARGIN = 0.45
# The margin below any single example.
_MIN_MARGIN = 0.03
# This fraction of a class's examples may be empty by accident.
_EMPTY_FRACTION = 0.05
# A floor on the standard deviation, relative to the mean, that hides rounding errors.
_ROUNDING_ERROR = 1e-5
# With gain="keep", an echo is unknown if its power is this many dB outside the range of the examples.
_LEVEL_MARGIN_DB = 20.0


@file_keys("noise_levels", "min_statistics", "min_power", "max_power")
@dataclass(frozen=True, eq=False)
class TargetDetector:
    """The limits within which an echo may be an enrolled target."""

    noise_levels: np.ndarray
    min_statistics: np.ndarray
    """At each of `noise_levels`, the `compute_detection_statistic` below which an echo is empty."""
    min_power: float
    max_power: float
    """The range of plausible mean powers. With gain="ignore", every echo has the same."""

    @classmethod
    def fit(
        cls,
        power: np.ndarray,
        class_indices: np.ndarray,
        copy_power: np.ndarray,
        noise_levels: np.ndarray,
        noise_bound: float,
    ) -> TargetDetector:
        """Set limits that admit the examples and, as far as pure noise stays out, their noisy copies.

        Args:
            power: (examples, cells), from `compute_power_profiles`.
            copy_power: The same of the noisy copies, SNR by SNR.
            noise_levels: (1 + SNRs, copies), of the originals and then of those copies.
            noise_bound: From `fit_noise_bound`.
        """
        clean_limit = fit_min_statistic(power, class_indices)
        statistics = compute_detection_statistic(copy_power).reshape(len(noise_levels) - 1, -1)
        cfar_limit = np.clip(
            np.quantile(statistics[-1], _MISS_RATE), noise_bound, _MAX_BOUND_RATIO * noise_bound
        )
        example_levels, example_statistics = estimate_noise_level(power), compute_detection_statistic(power)
        by_class = split_by_class(example_statistics, class_indices)
        if min(map(np.median, by_class)) < noise_bound:  # A class that is itself noise must be admitted.
            cfar_limit = min((clean_limit + min(map(np.min, by_class))) / 2, cfar_limit)
        # Weaker noise keeps the clean threshold, as far as its copies pass. Pure noise meets the last one.
        noisy_limits = np.minimum(statistics.mean(1) - _SIGMA_COUNT * statistics.std(1), clean_limit)
        noisy_limits = np.append(
            np.maximum(noisy_limits, np.minimum(statistics.min(1), cfar_limit))[:-1], cfar_limit
        )
        rows, levels = select_resolved_levels(noise_levels), power.mean(1).astype(float)
        margin = 10 ** (_LEVEL_MARGIN_DB / 10)
        limits = levels.min() / margin, levels.max() * margin
        knots, thresholds = noise_levels[rows].mean(1), np.append(clean_limit, noisy_limits)[rows]
        # No example may be empty, so each lowers the thresholds on both sides of its noise level.
        for index, knot in enumerate(knots):
            is_near = np.interp(example_levels, knots, knots == knot) > 0
            weakest = example_statistics.min(where=is_near, initial=np.inf)
            thresholds[index] = min(thresholds[index], (1 - _MIN_MARGIN) * weakest)
        return cls(knots, thresholds, *limits)

    def is_empty(self, power: Array, noise_level: Array) -> Array:
        if power.shape[1] < MIN_CELLS:
            return power[:, 0] < 0
        thresholds = interpolate(noise_level, self.noise_levels, self.min_statistics)
        return compute_detection_statistic(power) < thresholds

    def is_level_implausible(self, power: Array) -> Array:
        level = namespace(power).mean(power, axis=1)
        return (level < self.min_power) | (level > self.max_power)


def compute_power_profiles(magnitude: Array, is_constant: Array) -> Array:
    """Average `Prepared.magnitude` over channels in power, to (echoes, cells). Constant input is flat."""
    xp, power = namespace(magnitude), magnitude * magnitude
    power = power[:, 0] if power.shape[1] == 1 else xp.mean(power, axis=1)
    return xp.where(is_constant[:, None], xp.mean(power, axis=1, keepdims=True), power)


def compute_detection_statistic(power: Array) -> Array:
    """Return the multiscale scan statistic of each power profile, shape (echoes,).

    It is the largest z-score of a boxcar sum of 1, 2, 4... cells, up to half the window. It is invariant to
    gain and nearly so to a baseline. Noise gives about 3, and a flat profile 0.
    """
    xp, cell_count = namespace(power), power.shape[1]
    compressed = power ** (1 / 6)  # The cube root of the magnitude makes spiky clutter nearly normal.
    mean = xp.mean(compressed, axis=1, keepdims=True)
    sums = compressed - mean
    deviation = xp.sqrt(xp.mean(sums * sums, axis=1)) + _ROUNDING_ERROR * mean[:, 0] + 1e-30
    maxima, standard_errors, width = [xp.max(sums, axis=1)], [1.0], 1
    while 4 * width <= cell_count:
        sums, width = sums[:, :-width] + sums[:, width:], 2 * width
        maxima.append(xp.max(sums, axis=1))
        standard_errors.append(math.sqrt(width * (1 - width / cell_count)))
    return xp.max(xp.stack(maxima, axis=1) / asarray_like(standard_errors, sums), axis=1) / deviation


def fit_noise_bound(noise_power: np.ndarray, is_spectral: bool) -> float:
    """Return the constant false-alarm rate (CFAR) threshold, given power profiles of pure noise."""
    if noise_power.shape[1] < MIN_CELLS:
        return 0.0
    factor = _SPECTRAL_CFAR_FACTOR if is_spectral else _CFAR_FACTOR
    return factor * float(compute_detection_statistic(noise_power).mean())


def fit_min_statistic(power: np.ndarray, class_indices: np.ndarray) -> float:
    """Return the detection threshold: the clutter level, lowered to below the weakest class."""
    if power.shape[1] < MIN_CELLS:
        return 0.0
    by_class = split_by_class(compute_detection_statistic(power), class_indices)
    weakest = min(np.quantile(statistics, _EMPTY_FRACTION, method="lower") for statistics in by_class)
    margin = _MARGIN / math.sqrt(np.clip(len(power), 3, 1 / _EMPTY_FRACTION))
    return float(min((1 - margin) * weakest, _CLUTTER_FACTOR * power.shape[1] ** 0.25))


def is_constant_signal(echoes: Echoes) -> np.ndarray:
    """Return whether each echo is a disconnected input: equal samples or, in a clip, equal pulses."""
    values = echoes.by_channel
    return (values == values[:, :, :1]).all(tuple(range(1, values.ndim)))


def check_has_signal(support: Echoes) -> None:
    """Raise `InvalidInputError` if removing the ADC offset would leave every example zero."""
    if has_adc_offset(support.domain, np.iscomplexobj(support.values)) and is_constant_signal(support).all():
        axis = "slow-time" if support.is_clip else "last"
        raise InvalidInputError(
            f"Every example is constant along the {axis} axis of {support.shape}, so none holds a signal. "
            "Check that the sensor was on, and that the samples come last."
        )
