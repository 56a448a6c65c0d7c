"""Synthetic queries on which an export is compared with Python, and the measure of their difference."""

from typing import NamedTuple

import numpy as np

from radarshot.echoes import Calibration
from radarshot.export.pipeline import Pipeline

_PROBE_COUNT = 64
# Keeps the log-odds finite in float32.
_MIN_PROBABILITY = 1e-30


class Results(NamedTuple):
    """The outputs of `radarshot_identify` for each of a set of echoes."""

    class_indices: np.ndarray
    """-1 for an unknown class."""
    probabilities: np.ndarray
    novelty: np.ndarray

    def compute_error(self, expected: Results, threshold: float) -> float:
        """Return the larger of the mean probability error and the mean novelty error.

        The first is a quarter of the error in the log-odds of the two likeliest classes: the probability
        error that an echo on their boundary would have. The second is relative to the threshold or, above
        it, to the novelty. Decisions differ on a fraction of the echoes that is of the order of this error.
        """
        is_finite = np.isfinite(expected.novelty)
        actual_novelty, novelty = self.novelty[is_finite], expected.novelty[is_finite]
        scale = np.maximum(novelty, threshold) + 1e-12
        novelty_error = np.sum(np.abs(actual_novelty - novelty) / scale) / len(is_finite)
        log_ratios = np.log(
            (self.probabilities + _MIN_PROBABILITY) / (expected.probabilities + _MIN_PROBABILITY)
        )
        likeliest = np.argsort(expected.probabilities, axis=1)[:, -2:]
        log_odds_error = np.ptp(np.take_along_axis(log_ratios, likeliest, 1), axis=1).mean()
        return float(np.maximum(novelty_error, log_odds_error / 4))


def create_probes(pipeline: Pipeline, seed: int) -> np.ndarray:
    """Return raw float32 inputs that mix random pairs of examples, and so span the decision boundaries."""
    support, rng = pipeline.gallery.support, np.random.default_rng(seed)

    def get_example(row: int) -> np.ndarray:
        example = support.by_channel[row]
        if not support.is_clip:
            return example
        length = example.shape[1] if support.pulse_counts is None else support.pulse_counts[row]
        return example[:, np.arange(pipeline.echo_shape[1]) % length]

    pairs, weights = rng.integers(len(support), size=(_PROBE_COUNT, 2)), rng.uniform(0.1, 0.5, _PROBE_COUNT)
    mixtures = [
        (1 - weight) * get_example(first) + weight * get_example(second)
        for (first, second), weight in zip(pairs, weights, strict=True)
    ]
    # Perturbations of -80 to -20 dB separate the probes from the examples even if there is only one.
    levels = 10 ** rng.uniform(-4, -1, _PROBE_COUNT)
    values = np.stack(
        [x * rng.lognormal(0, level, x.shape) for x, level in zip(mixtures, levels, strict=True)]
    )
    if pipeline.calibration is not None:
        values = _invert_calibration(values, pipeline.calibration)
    if pipeline.is_iq:
        values = np.stack([values.real, values.imag], -1)
    elif np.iscomplexobj(values):
        values = values.real if pipeline.validator.axis.properties.is_signed else np.abs(values)
    return values.reshape(-1, *pipeline.input_shape).astype(np.float32)


def _invert_calibration(values: np.ndarray, calibration: Calibration) -> np.ndarray:
    """Return raw values that are calibrated to about `values`. A gate passes gated values unchanged."""

    def align(constant: np.ndarray) -> np.ndarray:
        return constant[:, None] if values.ndim == 4 and constant.ndim == 2 else constant

    if calibration.factor is not None:
        gain = align(calibration.factor * (1 if calibration.taper is None else calibration.taper))
        values = values / np.where(gain == 0, 1, gain)
    if calibration.kept is not None:
        start, stop = calibration.kept
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(start, calibration.samples - stop)])
    return values if calibration.background is None else values + align(calibration.background)
