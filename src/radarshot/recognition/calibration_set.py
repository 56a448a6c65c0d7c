"""The cross-validated examples that calibrate the threshold, and their normalization by class."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radarshot.arrays import Array, asarray_like, namespace
from radarshot.dsp.sampling import sample_evenly
from radarshot.methods import Scorer, Scores
from radarshot.recognition.cross_validation import GroupFolds
from radarshot.recognition.noise_compensation import compute_log_novelty
from radarshot.recognition.temperature_scaling import subtract_max_logit

# A class mean within this many standard errors of the overall mean is taken to equal it.
_STANDARD_ERRORS = 2.0
# A query's offset is the maximum over classes of the class offset plus this multiple of log(p / p_max).
_ODDS_WEIGHT = 0.35
# The examples that are scored as an unknown class.
_UNKNOWN_SAMPLE_COUNT = 40


@dataclass(frozen=True, eq=False)
class CalibrationSet:
    """A selection of the cross-validated examples."""

    folds: GroupFolds
    held_out: Scores
    """The scores of `folds.rows`, with calibrated log-probabilities as logits."""
    indices: np.ndarray
    """The selected positions in `folds.rows`."""
    view_counts: np.ndarray
    """(classes,): the number of views that are not empty."""
    unknown_score: float
    """The result of `estimate_unknown_score`."""

    @property
    def rows(self) -> np.ndarray:
        return self.folds.rows[self.indices]

    @property
    def classes(self) -> np.ndarray:
        return self.folds.true_classes[self.indices]

    @property
    def log_novelty(self) -> np.ndarray:
        return compute_log_novelty(self.held_out.novelty[self.indices].astype(float))

    @property
    def log_probabilities(self) -> np.ndarray:
        return self.held_out.logits[self.indices]

    @property
    def is_one_shot(self) -> bool:
        """Whether no class has two views, so that every example was scored as an unknown class."""
        return bool(self.view_counts[self.classes].max() < 2)

    def normalize(self, log_novelty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset of each class, and the scores that the examples would get as queries."""
        classes, counts = self.classes, self.view_counts
        if self.is_one_shot:
            return np.zeros(len(counts)), log_novelty
        # A query meets all k views of its class, and a held-out example only k - 1. The missing view would
        # bring the example's own class nearer, which helps only as far as no other class is nearer still.
        # A single view counts as two, as its offset would otherwise admit unknown classes.
        size_offsets, held_out_offsets = self._predict_size_offsets(np.stack([counts.clip(2), counts - 1]))
        own, other = self._log_distances
        own_excess = own - np.minimum(own, other)
        log_novelty = log_novelty + np.minimum(own_excess + (size_offsets - held_out_offsets)[classes], 0)
        deviations, jackknife = _fit_class_deviations(
            log_novelty - size_offsets[classes], classes, len(counts)
        )
        offsets = size_offsets + deviations
        offsets -= np.median(offsets)
        scores = log_novelty - select_offsets(self.log_probabilities, offsets)
        return offsets, scores + deviations[classes] - jackknife

    def compute_log_factors(self) -> np.ndarray:
        """Return log(novelty / distance to the nearest example) of each example."""
        return self.log_novelty - np.minimum(*self._log_distances)

    @cached_property
    def _log_distances(self) -> tuple[np.ndarray, np.ndarray]:
        own, other = _compute_nearest_log_distances(self.folds, self.held_out)
        return own[self.indices], other[self.indices]

    def _predict_size_offsets(self, view_counts: np.ndarray) -> np.ndarray:
        """The nearest of k views lies at about the 1 / (k + 1) quantile of the within-class distances."""
        columns = self.folds.distinct_rows
        examples, neighbors = np.nonzero(self.classes[:, None] == self.folds.class_indices[columns])
        distances = self.held_out.distances[self.indices[examples], columns[neighbors]]
        log_distances = compute_log_novelty(distances[np.isfinite(distances)].astype(float))
        return np.quantile(log_distances, 1 / (view_counts.clip(1) + 1))


def estimate_unknown_score(scorer: Scorer, folds: GroupFolds, held_out: Scores) -> float:
    """Return the median log novelty of the examples with their whole class held out; -inf for one class."""
    if len(folds.view_counts) == 1:
        return -math.inf
    scores = scorer.left_out(folds.class_indices, sample_evenly(folds.rows, _UNKNOWN_SAMPLE_COUNT))
    if scores is not None:
        return float(np.median(compute_log_novelty(scores.novelty)))
    _, other = _compute_nearest_log_distances(folds, held_out)
    return float(np.median(other))


def select_offsets(log_probabilities: Array, offsets: np.ndarray) -> Array:
    """Return the offset of each query's most probable class, or the larger offset of a close runner-up."""
    penalties = _ODDS_WEIGHT * subtract_max_logit(log_probabilities)
    return namespace(penalties).max(asarray_like(offsets, penalties) + penalties, axis=1)


def _compute_nearest_log_distances(folds: GroupFolds, held_out: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Return the log distance from each of `folds.rows` to its own class, and to the nearest other class."""
    is_own = folds.true_classes[:, None] == folds.class_indices
    own, other = (np.where(mask, held_out.distances, np.inf).min(1) for mask in (is_own, ~is_own))
    return compute_log_novelty(own.astype(float)), compute_log_novelty(other.astype(float))


def _fit_class_deviations(
    values: np.ndarray, classes: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean deviation of each class, and that of each value's class without it (the jackknife).

    The means are shrunk by the non-negative garrote, which hardly biases a large one. Negative means are
    ignored: a few examples that happen to lie close together would make their class reject its own echoes.
    """
    residuals = values - values.mean()

    def shrink_mean(total: np.ndarray, count: np.ndarray) -> np.ndarray:
        penalty = (_STANDARD_ERRORS * residuals.std()) ** 2 * count
        return total.clip(0) / count.clip(1) * (1 - penalty / (total**2 + 1e-30)).clip(0)

    counts, totals = (np.bincount(classes, weights, class_count) for weights in (None, residuals))
    return shrink_mean(totals, counts), shrink_mean(totals[classes] - residuals, counts[classes] - 1)
