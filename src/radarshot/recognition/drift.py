"""A two-sample test of whether echoes come from the enrolled domain, whatever their class proportions.

The null hypothesis is that the mean features of the echoes are a mixture of the class means. The statistic is
a regularized Hotelling T² (Chen et al. 2011) about the nearest mixture. See docs/methods/adaptation.md.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radarshot.recognition.mixture import (
    Groups,
    build_mean_weights,
    compute_group_scales,
    compute_pool_distances,
    fit_mixture_weights,
)
from radarshot.recognition.summary import Row, Summary

# The significance level. The null distribution is approximate, so it is below the tolerated 5%.
SIGNIFICANCE = 0.01
_CERTAIN_P_VALUE = 1e-3
# Fewer echoes cannot show their own covariance; of more, an even sample is tested.
MIN_ECHO_COUNT, MAX_ECHO_COUNT = 8, 100
# The ridge on the echoes' scatter matrix, relative to their total variance.
_RIDGE = 0.3
# The squared offset must exceed this multiple of what a narrow selection of known echoes is expected to have.
_SELECTION_MARGIN = 3.0
# Smaller changes of a level (dB) or of the peak position (cells) are not reported.
_MIN_REPORTED_CHANGE = 1.0


@dataclass(frozen=True)
class Drift(Summary):
    """The result of `Recognizer.check_drift`. It prints as a table."""

    detected: bool
    """Whether the echoes differ from the enrolled ones by more than their class proportions."""
    p_value: float
    """The probability of so large a difference between independent echoes of one domain."""
    echo_count: int
    """The number of echoes that were tested."""
    changes: tuple[str, ...] = ()
    """If drift is detected, the signal properties that lie outside the range of the examples, as text."""

    @property
    def is_certain(self) -> bool:
        """Whether the evidence is strong enough to act on without being asked."""
        return self.detected and self.p_value < _CERTAIN_P_VALUE

    def to_rows(self) -> list[Row]:
        if self.echo_count < MIN_ECHO_COUNT:
            return [("Drift", f"not tested; it takes {MIN_ECHO_COUNT} echoes, not {self.echo_count}")]
        if not self.detected:
            return [("Drift", f"not detected in {self.echo_count} echoes")]
        evidence = "p < 0.0001" if self.p_value < 1e-4 else f"p = {self.p_value:.2g}"
        return [
            (
                "Drift",
                f"{self.echo_count} echoes differ from the enrolled ones ({evidence}); answers may be wrong",
            ),
            ("Changed", "; ".join(self.changes) or "the shape of the echoes"),
            (
                "Next step",
                "for a new site, sensor or day, use `radarshot adapt`; for a new target, enroll it",
            ),
        ]


class Sample(NamedTuple):
    """Echoes as the test sees them."""

    features: Groups
    power: np.ndarray
    """(echoes, cells): their power profiles."""

    @classmethod
    def concatenate(cls, parts: Sequence[Sample]) -> Sample:
        features = {
            name: np.concatenate([part.features[name] for part in parts]) for name in parts[0].features
        }
        return cls(features, np.concatenate([part.power for part in parts]))


def detect_drift(reference: Sample, components: np.ndarray, sample: Sample) -> Drift:
    """Test `sample` against `reference`, whose `components` (such as its classes) are numbered from 0."""
    features, power = sample
    if len(power) < MIN_ECHO_COUNT:
        return Drift(False, 1.0, len(power))
    scales = compute_group_scales(reference.features, features)
    examples, echoes = (
        np.hstack([(groups[name] - features[name].mean(0)) / scale for name, scale in scales.items()])
        for groups in (reference.features, features)
    )
    examples, echoes = examples.astype(float), echoes.astype(float)
    p_value, weights = _test_mixture_mean(examples, components, echoes)
    if p_value >= SIGNIFICANCE or _is_narrow_selection(examples, components, echoes, weights):
        return Drift(False, p_value, len(power))
    return Drift(True, p_value, len(power), _describe_changes(reference.power, power))


def is_embedded(examples: Groups, pool: Groups) -> bool:
    """Return whether a quarter of the `examples` have as close a neighbor in `pool` as its own echoes do."""
    between, within = compute_pool_distances(pool, examples), compute_pool_distances(pool, pool)
    np.fill_diagonal(within, np.inf)
    return bool(np.quantile(between.min(0), 0.25) < np.quantile(within.min(0), 0.75))


def _test_mixture_mean(
    examples: np.ndarray, components: np.ndarray, echoes: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the p-value and the nearest mixture. Both sets of vectors are centered on the echoes' mean."""
    count, mean_weights, counts = len(echoes), build_mean_weights(components), np.bincount(components)
    # Whitening by the echoes' regularized covariance, in the dual form: <a, b> = aᵀb - aᵀXᵀ(XXᵀ + rI)⁻¹Xb.
    scatter, projections = echoes @ echoes.T, examples @ echoes.T
    ridge = _RIDGE * scatter.trace() / count + 1e-12
    inverse = np.linalg.inv(scatter + ridge * np.eye(count))
    means, mean_projections = mean_weights @ examples, mean_weights @ projections
    gram = means @ means.T - mean_projections @ inverse @ mean_projections.T
    squared_norms = np.vecdot(examples, examples) - np.vecdot(projections @ inverse, projections)

    # The echoes took part in the whitening, so their moments are leave-one-out estimates.
    products, retained = ridge * scatter @ inverse, (ridge * inverse.diagonal() - 1 / count).clip(1e-12)
    echo_variance = np.mean(products.diagonal() / retained)
    pair_variance = (products / np.outer(retained, retained))[~np.eye(count, dtype=bool)].var()
    degrees_of_freedom = max(echo_variance**2 / (pair_variance + 1e-300), 1)  # Welch-Satterthwaite

    scatters = (mean_weights @ squared_norms - gram.diagonal()) * counts
    variances = np.where(counts > 1, scatters / (counts - 1).clip(1), echo_variance)
    weights = fit_mixture_weights(gram)
    ratio = max(weights @ gram @ weights, 0) / (
        weights**2 / counts @ variances + echo_variance / count + 1e-9
    )
    # The Wilson-Hilferty approximation of the survival function of χ² / ν.
    spread = 2 / (9 * degrees_of_freedom)
    return math.erfc((math.cbrt(ratio) - 1 + spread) / math.sqrt(2 * spread)) / 2, weights


def _is_narrow_selection(
    examples: np.ndarray, components: np.ndarray, echoes: np.ndarray, weights: np.ndarray
) -> bool:
    """Return whether the echoes may be a few views of known classes, such as the frames of one track.

    By the law of total variance, the variance that a selection lacks is the expected square of its offset.
    """
    counts, means = np.bincount(components), build_mean_weights(components) @ examples
    scatters = np.bincount(components, np.square(examples - means[components]).sum(1))
    # With one example a class, the variance of all examples is an upper bound.
    pooled = scatters.sum() / (counts - 1).sum() if counts.max() > 1 else examples.var(0).sum()
    variances = np.where(counts > 1, scatters / (counts - 1).clip(1), pooled)
    nearest = np.unique((np.vecdot(means, means) - 2 * echoes @ means.T).argmin(1), return_inverse=True)[1]
    residuals = echoes - (build_mean_weights(nearest) @ echoes)[nearest]
    echo_variance = np.square(residuals).sum() / max(len(echoes) - nearest.max() - 1, 1)
    expected = weights**2 @ (variances - echo_variance).clip(0)
    return bool(np.square(weights @ means).sum() < _SELECTION_MARGIN * expected)


def _describe_changes(reference_power: np.ndarray, power: np.ndarray) -> tuple[str, ...]:
    """Describe the properties whose median lies outside the central 90% of the reference."""
    templates = (
        ("the level is {:.0f} dB {}", "higher", "lower"),
        ("the noise and clutter floor is {:.0f} dB {}, relative to the peak", "higher", "lower"),
        ("the peak lies {:.0%} of the axis {}", "later", "earlier"),
    )
    expected, actual = _measure_properties(reference_power), np.median(_measure_properties(power), axis=1)
    lower, median, upper = np.quantile(expected, [0.05, 0.5, 0.95], axis=1)
    changes, units = actual - median, (1, 1, power.shape[1])
    is_reported = ((actual < lower) | (actual > upper)) & (abs(changes) >= _MIN_REPORTED_CHANGE)
    return tuple(
        text.format(abs(change) / unit, increase if change > 0 else decrease)
        for (text, increase, decrease), change, unit, is_shown in zip(
            templates, changes, units, is_reported, strict=True
        )
        if is_shown
    )


def _measure_properties(power: np.ndarray) -> np.ndarray:
    """Return the mean level in dB, the lower quartile relative to the peak in dB, and the peak's cell."""
    levels = 10 * np.log10(np.stack([power.mean(1), np.quantile(power, 0.25, axis=1), power.max(1)]) + 1e-20)
    return np.stack([levels[0], levels[1] - levels[2], power.argmax(1)])
