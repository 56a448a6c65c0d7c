"""Bayesian temperature scaling of the logits, fitted to the cross-validated support set."""

import numpy as np

from radarshot.arrays import Array, asarray_like, namespace
from radarshot.recognition.cross_validation import GroupFolds

# The inverse temperatures on which the posterior is evaluated.
_GRID = np.geomspace(0.01, 4, 53)
# The prior on the log inverse temperature is Student's t about 0. Its heavy tail lets clear evidence prevail.
_PRIOR_SCALE, _PRIOR_DEGREES_OF_FREEDOM = 0.3, 3.0
# If the accuracy is this many standard errors below chance, the probabilities are made uniform.
_BELOW_CHANCE_Z = 2.5
# Classes up to this size always keep their full weight.
_SMALL_CLASS_SIZE = 10
# The lowest logit, relative to the highest, in the likelihood. It bounds the influence of one error.
_MIN_FITTED_LOGIT = -50.0
# The same at inference, where it only keeps 0 × -inf from becoming NaN.
_MIN_LOGIT = -1e4


def fit_inverse_temperature(logits: np.ndarray, folds: GroupFolds) -> float:
    """Return the posterior geometric mean of the factor on the logits.

    The prior is centered on 1, so that a few examples change the probabilities little.

    Args:
        logits: (len(folds.rows), classes), cross-validated.
    """
    true_classes, logits = folds.true_classes[folds.is_testable], logits[folds.is_testable]
    count, class_count = logits.shape
    if count == 0 or class_count == 1:
        return 1.0
    chance, correct_count = 1 / class_count, np.sum(logits.argmax(1) == true_classes)
    if correct_count < count * chance - _BELOW_CHANCE_Z * np.sqrt(count * chance * (1 - chance)):
        return 0.0

    logits = subtract_max_logit(logits).clip(_MIN_FITTED_LOGIT).astype(np.float32)
    # Holding out one of a few views weakens a class much, so its errors get less weight, both
    # against the prior and against the other classes.
    weights = (1 - 1 / folds.view_counts[true_classes]) ** 2
    weights *= weights / weights.mean()
    # No class outweighs the median one: a large class is easy, and would make the small ones overconfident.
    class_sizes = np.bincount(folds.true_classes)
    max_size = max(np.median(class_sizes[class_sizes > 0]), _SMALL_CLASS_SIZE)
    weights *= np.minimum(max_size / class_sizes[true_classes], 1)
    factors = _GRID[:, None].astype(np.float32)
    partitions = sum(np.exp(factors * class_logits) for class_logits in logits.T)
    log_likelihood = (_GRID[:, None] * logits[np.arange(count), true_classes] - np.log(partitions)) @ weights
    squared_t = np.square(np.log(_GRID) / _PRIOR_SCALE)
    log_prior = -(_PRIOR_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squared_t / _PRIOR_DEGREES_OF_FREEDOM)
    posterior = np.exp(log_likelihood + log_prior - np.max(log_likelihood + log_prior))
    return float(np.exp(np.average(np.log(_GRID), weights=posterior)))


def compute_log_probabilities(logits: Array, inverse_temperature: float) -> Array:
    """Return log softmax(inverse_temperature × logits) over axis 1."""
    xp, scaled = namespace(logits), inverse_temperature * subtract_max_logit(logits)
    return scaled - xp.log(xp.sum(xp.exp(scaled), axis=1, keepdims=True))


def subtract_max_logit(logits: Array) -> Array:
    """Return finite logits whose maximum in each row is 0."""
    xp = namespace(logits)
    return xp.maximum(logits - xp.max(logits, axis=1, keepdims=True), asarray_like(_MIN_LOGIT, logits))
