"""The threshold for unknown classes: a normalized conformal quantile of the cross-validated novelty.

docs/methods/threshold.md has the equations. All scores here are logarithms of the novelty.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from radarshot.arrays import Array, namespace
from radarshot.persistence.schema import file_keys
from radarshot.recognition.calibration_set import CalibrationSet, select_offsets
from radarshot.recognition.conformal import ScoreDistribution
from radarshot.recognition.noise_compensation import NoiseCompensation, compute_log_novelty
from radarshot.recognition.summary import Row, Summary
from radarshot.utils.formatting import format_list

# The default fraction of known echoes that may be rejected as unknown.
FALSE_REJECTION = 0.05

# The prior mean excess of the scores' tail, in units of the elasticity.
_PRIOR_TAIL_SCALE = 0.3
# Classes are weighted equally, but the weights of smaller classes than this are trimmed.
_MIN_WEIGHTED_SIZE = 5
# The lowest threshold, as a fraction of the way from the median known score to that of unknown classes.
# By gain mode: at a fixed geometry, the examples of one session hide most of the drift to the next.
_MARGINS = {"ignore": 0.4, "keep": 0.6}
# With one view a class, the default threshold lies above the mean score by a margin that is interpolated in
# the elasticity. Nothing in the examples can calibrate it: it is fitted to simulated and validation episodes.
_ONE_SHOT_ELASTICITIES, _ONE_SHOT_MARGINS = (0.6, 0.9), (0.085, 0.42)
# Added if the views are bursts, whose narrow spread makes a method overrate any other view's novelty.
_BURST_MARGIN = 0.06


@dataclass(frozen=True)
class Threshold(Summary):
    """The rejection threshold of a recognizer. It prints as a table."""

    novelty: float
    """Echoes with a higher novelty are unknown."""
    calibrated: bool
    """Whether there were enough examples to hold the requested false-rejection rate."""
    basis: str
    """How the threshold was set, as text."""
    suspects: dict[str, str] = field(default_factory=dict, hash=False)
    """The source of each example that appears empty, mislabeled or an outlier, and the reason. They stay
    enrolled, but empty examples and outliers do not affect the threshold."""

    def to_rows(self) -> list[Row]:
        suspects = format_list([f"{source} ({reason})" for source, reason in self.suspects.items()], 10)
        return [("Threshold", self.basis), *([("Check these examples", suspects)] if suspects else [])]


@file_keys("noise", "class_offsets", "distribution", "margin_score", "view_counts", "duplicates", "by_group")
@dataclass(frozen=True, eq=False)
class NoveltyCalibration:
    """The distribution of the normalized novelty of known echoes. It gives the threshold for any rate."""

    noise: NoiseCompensation
    class_offsets: np.ndarray
    """(classes,): the typical log novelty of each class, relative to the median class."""
    distribution: ScoreDistribution
    margin_score: float
    """The lowest threshold at the default rate, which leaves room for drift between separated classes."""
    view_counts: np.ndarray
    duplicate_count: int
    by_group: bool

    @classmethod
    def fit(
        cls,
        examples: CalibrationSet,
        noise_levels: np.ndarray,
        noise: NoiseCompensation,
        elasticity: float,
        gain: str,
    ) -> NoveltyCalibration:
        """`noise_levels` are those of `examples.rows`."""
        offsets, scores = examples.normalize(noise(examples.log_novelty, noise_levels))
        if examples.is_one_shot:
            # An exponential distribution whose median is the mean score of the other classes.
            margin = float(np.interp(elasticity, _ONE_SHOT_ELASTICITIES, _ONE_SHOT_MARGINS))
            margin += _BURST_MARGIN if examples.folds.duplicate_count else 0
            tail_scale = margin / math.log(0.5 / FALSE_REJECTION)
            distribution = ScoreDistribution(scores.mean(keepdims=True), np.ones(1), 1.0, tail_scale)
            margin_score = -math.inf
        else:
            weights = 1 / np.bincount(examples.classes)[examples.classes].clip(_MIN_WEIGHTED_SIZE)
            distribution = ScoreDistribution.fit(scores, weights, _PRIOR_TAIL_SCALE * elasticity)
            median = distribution.compute_upper_quantile(0.5)
            margin_score = median + _MARGINS[gain] * (examples.unknown_score - offsets.max() - median)
        counts = examples.view_counts, examples.folds.duplicate_count, examples.folds.by_group
        return cls(noise, offsets, distribution, margin_score, *counts)

    def normalize(self, novelty: Array, log_probabilities: Array, noise_level: Array) -> Array:
        """Return a method's novelty, compensated for noise and relative to that of the probable classes."""
        log_novelty = self.noise(compute_log_novelty(novelty), noise_level)
        return namespace(novelty).exp(log_novelty - select_offsets(log_probabilities, self.class_offsets))

    def compute_threshold(self, false_rejection: float) -> float:
        """Return the novelty that known echoes exceed at this rate. It is continuous and non-increasing."""
        if false_rejection == 0:
            return math.inf
        quantile = self.distribution.compute_upper_quantile(false_rejection)
        return math.exp(quantile + self._compute_margin(false_rejection))

    def compute_track_factors(
        self, threshold: float, lengths: np.ndarray, variances: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Return the factor on each track's geometric mean novelty that keeps the false-rejection rate.

        By the law of total variance, the variance of log novelty within a track has averaged out of its
        mean. A burst of one view has none, and is treated as one echo. The error of the class offset, 1 / k
        of the variance for k views, never averages out.
        """
        scores, log_threshold = self.distribution.scores, math.log(threshold)
        if len(scores) < 2 or not scores.mean() < log_threshold < math.inf:
            return np.ones(len(lengths))
        averaged = np.clip(variances / (scores.var() + 1e-9), 0, 1 - 1 / lengths)
        remaining = 1 - averaged * (1 - 1 / self.view_counts[classes].clip(1))
        track_thresholds = scores.mean() + (log_threshold - scores.mean()) * np.sqrt(remaining)
        return np.exp(log_threshold - np.maximum(track_thresholds, min(self.margin_score, log_threshold)))

    def describe(self, false_rejection: float) -> tuple[bool, str]:
        """Return `Threshold.calibrated` and `Threshold.basis`."""
        if false_rejection == 0:
            return True, "none, as the false-rejection rate is 0."
        count, one_shot_count = len(self.distribution.scores), int(np.sum(self.view_counts < 2))
        rate, required_count = f"{100 * false_rejection:g}%", math.ceil(1 / false_rejection) - 1
        sample = f"{count} enrolled views, held out {'by group' if self.by_group else 'one by one'}"
        if one_shot_count == len(self.view_counts):
            basis = "not calibrated, as each class has only one view; enroll at least two."
        elif self._compute_margin(false_rejection) > 0:
            basis = (
                f"rejects under {rate} of known echoes; it is set between well-separated classes ({sample})."
            )
        elif count >= required_count:
            basis = f"rejects {rate} of known echoes, calibrated on {sample}."
        else:
            basis = f"extrapolated from {sample}; a false-rejection rate of {rate} takes {required_count}."
        if self.duplicate_count:
            basis += f" {self.duplicate_count} more echoes repeat those views."
        if 0 < one_shot_count < len(self.view_counts):
            basis += f" Classes with only one view, and so without calibration: {one_shot_count}."
        return count >= required_count and not one_shot_count, basis

    def _compute_margin(self, false_rejection: float) -> float:
        """Return what the margin adds to the quantile. It fades out from the default rate to twice that."""
        quantile = self.distribution.compute_upper_quantile(false_rejection)
        weight = min(2 - false_rejection / FALSE_REJECTION, 1)
        return max(weight, 0) * max(self.margin_score - quantile, 0)
