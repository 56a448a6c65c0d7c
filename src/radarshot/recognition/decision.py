"""The decision stage: calibrated probabilities and novelty from a method's scores, in NumPy or torch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from radarshot.arrays import Array, namespace
from radarshot.dsp.noise import add_receiver_noise
from radarshot.echoes import Echoes
from radarshot.methods import Scorer, Scores
from radarshot.persistence.schema import file_keys
from radarshot.recognition.calibration_set import CalibrationSet
from radarshot.recognition.cross_validation import GroupFolds
from radarshot.recognition.detection import TargetDetector, compute_detection_statistic, fit_noise_bound
from radarshot.recognition.noise_compensation import (
    SNRS,
    NoiseCompensation,
    compute_log_novelty,
    estimate_noise_level,
    make_noisy_copies,
    measure_elasticity,
)
from radarshot.recognition.open_set import NoveltyCalibration
from radarshot.recognition.suspect_examples import find_empty_examples, screen_examples
from radarshot.recognition.temperature_scaling import compute_log_probabilities

# Keeps undetected echoes ranked by novelty. A larger weight would let a few make a whole track unknown.
_TIE_BREAK_WEIGHT = 1e-3
# An undetected echo gets twice the threshold for this rate, so that it is unknown at any usual rate.
_UNDETECTED_RATE = 0.01
# The pure noise that sets the false-alarm rate of the detector: its number of echoes, and their SNR in dB.
_NOISE_COUNT, _NOISE_SNR = 64, -40.0


@file_keys("inverse_temperature", "novelty", "detector", "suspects")
@dataclass(frozen=True, eq=False)
class DecisionRule:
    """Everything that is calibrated on the support set. It does not depend on the false-rejection rate."""

    inverse_temperature: float
    novelty: NoveltyCalibration
    detector: TargetDetector
    suspects: np.ndarray
    """(suspects, 2): the support row and the reason code of each example that appears faulty."""

    def __call__(self, scores: Scores, power: Array) -> Scores:
        """Return log-probabilities and calibrated novelty. `power` is from `compute_power_profiles`."""
        xp, noise_level = namespace(power), estimate_noise_level(power)
        log_probabilities = compute_log_probabilities(scores.logits, self.inverse_temperature)
        novelty = self.novelty.normalize(scores.novelty, log_probabilities, noise_level)
        raised = 2 * self.novelty.compute_threshold(_UNDETECTED_RATE) + _TIE_BREAK_WEIGHT * novelty
        is_undetected = self.detector.is_empty(power, noise_level) | self.detector.is_level_implausible(power)
        return Scores(log_probabilities, xp.where(is_undetected, xp.maximum(novelty, raised), novelty))


def fit_decision_rule(
    scorer: Scorer,
    support: Echoes,
    folds: GroupFolds,
    held_out: Scores,
    inverse_temperature: float,
    compute_power: Callable[[Echoes], np.ndarray],
) -> DecisionRule:
    """Screen the examples, and calibrate the novelty and the detector on the rest and their noisy copies.

    Args:
        held_out: The cross-validated scores of `folds.rows`.
        compute_power: Returns the `compute_power_profiles` of echoes.
    """
    # The labeled examples come first in the support set.
    rng, rows = np.random.default_rng(0), np.arange(len(folds.distinct_rows) + folds.duplicate_count)
    noise = add_receiver_noise(support[np.resize(folds.rows, _NOISE_COUNT)], _NOISE_SNR, rng)
    noise_bound = fit_noise_bound(compute_power(noise), support.axis.properties.is_spectral)
    power = compute_power(support[rows])
    is_empty = find_empty_examples(compute_detection_statistic(power), folds.class_indices[rows], noise_bound)
    if not folds.fold_indices.any():
        # A single example has no other class to be compared with, so its shuffled samples stand in for one.
        example = support[folds.rows]
        held_out = scorer.score(example.with_values(rng.permuted(example.values, axis=-1)))
    examples, suspects = screen_examples(scorer, folds, held_out, inverse_temperature, rows[is_empty])

    noise_levels = estimate_noise_level(power[examples.rows])
    indices, copies = make_noisy_copies(support, examples.rows)
    copy_power, elasticity = compute_power(copies), measure_elasticity(scorer, copies, examples.rows[indices])
    # Row 0 holds the originals, and the other rows their copies at each SNR.
    levels = np.append(noise_levels[indices], estimate_noise_level(copy_power)).reshape(-1, len(indices))
    log_novelty = np.vstack([examples.log_novelty[indices], _score_copies(scorer, copies, examples, indices)])
    compensation = NoiseCompensation.fit(levels, log_novelty, elasticity)

    novelty = NoveltyCalibration.fit(examples, noise_levels, compensation, elasticity, support.gain)
    classes = folds.class_indices[rows[~is_empty]]
    detector = TargetDetector.fit(power[~is_empty], classes, copy_power, levels, noise_bound)
    return DecisionRule(inverse_temperature, novelty, detector, suspects)


def _score_copies(
    scorer: Scorer, copies: Echoes, examples: CalibrationSet, indices: np.ndarray
) -> np.ndarray:
    """Return the held-out log novelty of the copies of `examples.rows[indices]`, shape (SNRs, copies)."""
    folds, rows = examples.folds.fold_indices, np.tile(examples.rows[indices], len(SNRS))
    if not folds.any():
        return np.tile(examples.log_novelty[indices], (len(SNRS), 1))
    if (scores := scorer.score_held_out(copies, folds, rows)) is not None:
        return compute_log_novelty(scores.novelty).reshape(len(SNRS), -1)
    distances = np.where(folds[rows, None] == folds, np.inf, scorer.distances(copies)).min(1)
    return compute_log_novelty(distances).reshape(len(SNRS), -1) + examples.compute_log_factors()[indices]
