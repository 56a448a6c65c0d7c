"""Examples that would distort the threshold: empty captures, outliers and wrong labels."""

from dataclasses import replace

import numpy as np

from radarshot.methods import Scorer, Scores
from radarshot.recognition.calibration_set import CalibrationSet, estimate_unknown_score
from radarshot.recognition.cross_validation import GroupFolds, split_by_class
from radarshot.recognition.temperature_scaling import compute_log_probabilities

# The reason codes in a file. A code from 0 is the index of the class that the example resembles.
EMPTY, OUTLIER = -1, -2

# An empty example has at most this fraction of its class's median detection statistic.
_MAX_EMPTY_RATIO = 2 / 3
# Tukey's fence, in interquartile ranges above the upper quartile.
_FENCE = 1.5
# More outliers than one and this fraction are the tail of the distribution, which calibration must keep.
_MAX_OUTLIER_FRACTION = 0.02
# The other examples of a smaller class are too few to contradict one of them.
_MIN_CLASS_SIZE = 4
# The probability of another class from which a label is reported as wrong.
_MIN_CONFIDENCE = 0.75


def find_empty_examples(statistics: np.ndarray, class_indices: np.ndarray, noise_bound: float) -> np.ndarray:
    """Return which examples hold only noise, although most of their class holds a target.

    Args:
        statistics: The detection statistic of each example.
        noise_bound: The statistic that pure noise rarely exceeds.
    """
    class_indices = np.unique(class_indices, return_inverse=True)[1]
    by_class = split_by_class(statistics, class_indices)
    medians = np.array([np.sort(values)[len(values) // 2] for values in by_class])[class_indices]
    return (statistics < np.minimum(noise_bound, _MAX_EMPTY_RATIO * medians)) & (medians > noise_bound)


def screen_examples(
    scorer: Scorer, folds: GroupFolds, held_out: Scores, inverse_temperature: float, empty_rows: np.ndarray
) -> tuple[CalibrationSet, np.ndarray]:
    """Return the examples to calibrate on, and the (support row, reason code) of each suspect one."""
    counts = folds.view_counts - np.bincount(
        folds.class_indices[np.intersect1d(empty_rows, folds.distinct_rows)], minlength=len(folds.view_counts)
    )
    is_valid = ~np.isin(folds.rows, empty_rows)
    # Prefer the examples whose class keeps another view while they are held out.
    masks = (is_valid & (counts[folds.true_classes] > 1), is_valid, ~is_valid)
    held_out = replace(
        held_out, logits=compute_log_probabilities(held_out.logits.astype(float), inverse_temperature)
    )
    indices = np.flatnonzero(next(filter(np.any, masks)))
    examples = CalibrationSet(
        folds, held_out, indices, counts, estimate_unknown_score(scorer, folds, held_out)
    )
    is_suspect, codes = _find_inconsistent_examples(examples)
    is_outlier = is_suspect & (codes == OUTLIER)  # A wrong label leaves the novelty valid.
    rows, codes = (
        np.append(empty_rows, examples.rows[is_suspect]),
        np.append([EMPTY] * len(empty_rows), codes[is_suspect]),
    )
    return replace(examples, indices=examples.indices[~is_outlier]), np.column_stack([rows, codes]).astype(
        int
    )


def _find_inconsistent_examples(examples: CalibrationSet) -> tuple[np.ndarray, np.ndarray]:
    """Return which examples are outliers or mislabeled, and the reason code of each.

    An outlier is beyond Tukey's fence, both among all scores and relative to its class, and is more novel
    than a typical unknown class. A mislabeled example is confidently assigned to another class, and is one
    of few errors in its own.
    """
    classes, log_probabilities = examples.classes, examples.log_probabilities
    class_sizes, scores = np.bincount(classes)[classes], examples.normalize(examples.log_novelty)[1]
    quartiles = np.quantile(scores, [0.25, 0.5, 0.75], weights=1 / class_sizes, method="inverted_cdf")
    lower, median, upper = quartiles
    class_indices = np.unique(classes, return_inverse=True)[1]
    class_medians = np.array(list(map(np.median, split_by_class(scores, classes))))[class_indices]
    is_outlier = scores > upper + _FENCE * (upper - lower) + (class_medians - median).clip(0)
    is_outlier &= examples.log_novelty > examples.unknown_score
    is_outlier &= is_outlier.sum() <= 1 + _MAX_OUTLIER_FRACTION * len(scores)

    predicted = log_probabilities.argmax(1)
    is_error = predicted != classes
    is_rare_error = is_error & (np.bincount(classes, is_error)[classes] <= np.ceil(class_sizes / 10))
    is_mislabeled = is_rare_error & (log_probabilities.max(1) > np.log(_MIN_CONFIDENCE))
    is_suspect = (is_outlier | is_mislabeled) & (class_sizes >= _MIN_CLASS_SIZE)
    return is_suspect, np.where(is_outlier, OUTLIER, predicted)


def describe_reason(code: int, names: np.ndarray) -> str:
    return {EMPTY: "empty", OUTLIER: "unlike its class"}.get(code) or f"resembles {names[code]}"
