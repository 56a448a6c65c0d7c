"""The temperature, the threshold and the detector of an adapted recognizer, fitted in the new domain."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import Echoes
from radarshot.methods import Scores
from radarshot.recognition.adaptation.support import AdaptedSupport
from radarshot.recognition.conformal import ScoreDistribution
from radarshot.recognition.decision import DecisionRule
from radarshot.recognition.detection import TargetDetector, fit_min_statistic
from radarshot.recognition.noise_compensation import compute_log_novelty, estimate_noise_level
from radarshot.recognition.semi_supervised.pseudo_labels import DOUBTFUL
from radarshot.recognition.temperature_scaling import compute_log_probabilities

# More would barely narrow the quantile.
_MAX_CALIBRATION_ECHOES = 300
_TEMPERATURE_GRID = np.geomspace(0.01, 4, 27)
# The detector admits mean powers within this factor of the pool's.
_LEVEL_MARGIN = 10.0


def recalibrate_rule(
    rule: DecisionRule, adapted: AdaptedSupport, compute_power: Callable[[Echoes], np.ndarray]
) -> DecisionRule:
    """Return `rule`, which is that of the examples alone, fitted to the inliers of the pool.

    Args:
        compute_power: Returns the power profiles of echoes, as the adapted scorer preprocesses them.
    """
    support, scorer, guesses, adaptation, pool_classes, confidence = adapted
    statuses, is_enrolled = guesses.verdicts, guesses.verdicts >= 0
    # An enrolled echo is scored without its own track.
    first_pseudo_row = len(support) - int(is_enrolled.sum())
    folds = np.pad(1 + guesses.pool.tracks[is_enrolled], (first_pseudo_row, 0))
    views = sample_evenly(np.flatnonzero(statuses >= DOUBTFUL), _MAX_CALIBRATION_ECHOES)
    enrolled, others = views[is_enrolled[views]], views[~is_enrolled[views]]
    parts = [scorer.score(guesses.pool.echoes[others])] if len(others) else []
    if len(enrolled):
        parts.append(
            cast(Scores, scorer.left_out(folds, first_pseudo_row - 1 + is_enrolled.cumsum()[enrolled]))
        )
    views = np.append(others, enrolled)
    logits, novelty = (
        np.concatenate(arrays, dtype=float)
        for arrays in zip(*((p.logits, p.novelty) for p in parts), strict=True)
    )
    power, classes = compute_power(guesses.pool.echoes[views]), pool_classes[views]

    inverse_temperature = (
        _fit_temperature(logits, confidence) if adaptation.is_aligned else rule.inverse_temperature
    )
    counts = np.bincount(classes, minlength=len(guesses.names))
    calibration = replace(rule.novelty, class_offsets=np.zeros(len(counts)))
    log_probabilities = compute_log_probabilities(logits, inverse_temperature)
    scores = compute_log_novelty(
        calibration.normalize(novelty, log_probabilities, estimate_noise_level(power))
    )
    # Rare classes have fewer neighbors and so a higher novelty. They count more than their share.
    distribution = ScoreDistribution.fit(
        scores, counts[classes] ** -0.5, rule.novelty.distribution.tail_scale
    )
    calibration = replace(calibration, distribution=distribution, margin_score=-np.inf)
    return replace(
        rule,
        inverse_temperature=inverse_temperature,
        novelty=calibration,
        detector=_widen_detector(rule.detector, power, classes),
    )


def describe_threshold(rule: DecisionRule, false_rejection: float) -> tuple[bool, str]:
    """Return `Threshold.calibrated` and `Threshold.basis` for a result of `recalibrate_rule`."""
    count, required_count = len(rule.novelty.distribution.scores), math.ceil(1 / false_rejection) - 1
    rate, sample = f"{100 * false_rejection:g}%", f"{count} unlabeled echoes"
    if count < required_count:
        return False, f"extrapolated from {sample}; a false-rejection rate of {rate} takes {required_count}."
    return True, f"rejects {rate} of known echoes, calibrated on {sample} that appear to be of known classes."


def _fit_temperature(logits: np.ndarray, confidence: float) -> float:
    """Return the inverse temperature at which the answers have the mean probability `confidence`.

    Pseudo-labels agree with each other whether or not they are right, so they must add no confidence.
    """
    means = [np.exp(compute_log_probabilities(logits, factor).max(1)).mean() for factor in _TEMPERATURE_GRID]
    return float(np.interp(confidence, means, _TEMPERATURE_GRID))


def _widen_detector(detector: TargetDetector, power: np.ndarray, class_indices: np.ndarray) -> TargetDetector:
    """Return a detector that also admits echoes with these power profiles."""
    levels = power.mean(1)
    return replace(
        detector,
        min_statistics=np.minimum(detector.min_statistics, fit_min_statistic(power, class_indices)),
        min_power=min(detector.min_power, float(levels.min()) / _LEVEL_MARGIN),
        max_power=max(detector.max_power, float(levels.max()) * _LEVEL_MARGIN),
    )
