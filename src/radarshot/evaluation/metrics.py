"""Classification, calibration and open-set metrics.

In the open-set metrics, `known` and `unknown` are the novelty scores of queries from enrolled and from
other targets, and `correct` tells for each known query whether its predicted class is the true one.
"""

import numpy as np


def compute_episode_interval(values: np.ndarray) -> float:
    """Return the half-width of the normal 95% confidence interval of a mean; NaN for one value."""
    return float(1.96 * values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else np.nan


def compute_seed_interval(values: np.ndarray) -> float:
    """Return the half-width of Student's 95% confidence interval of a mean; 0 for one value."""
    if len(values) < 2:
        return 0.0
    from scipy.special import stdtrit

    return float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5)


def compute_confusion_matrix(truth: np.ndarray, predicted: np.ndarray, class_count: int) -> np.ndarray:
    """Return counts with a row for each true class and a column for each predicted class."""
    counts = np.bincount((truth * class_count + predicted).ravel(), minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def compute_macro_f1(confusion: np.ndarray) -> float:
    """Return the unweighted mean of the F1 scores of the classes that occur in a confusion matrix."""
    totals = confusion.sum(0) + confusion.sum(1)
    return float(np.mean(2 * confusion.diagonal()[totals > 0] / totals[totals > 0]))


def compute_calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> float:
    """Return the expected calibration error: the mean |confidence − accuracy| over equal-width bins."""
    bin_indices = np.minimum((confidence * bins).astype(int), bins - 1)
    gaps = np.bincount(bin_indices.ravel(), (confidence - correct).ravel())
    return float(np.abs(gaps).sum() / confidence.size)


def compute_auroc(known: np.ndarray, unknown: np.ndarray) -> float:
    """Return the probability that an unknown query is more novel than a known one. Ties count half."""
    return float(_compute_exceedance(known, unknown).mean())


def compute_oscr(known: np.ndarray, unknown: np.ndarray, correct: np.ndarray) -> float:
    """Return the area under the open-set classification rate curve (Dhamija et al., 2018).

    It equals the AUROC, except that a misclassified known query contributes 0.
    """
    return float((_compute_exceedance(known, unknown) * correct).mean())


def _compute_exceedance(known: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """Return, for each known query, the fraction of unknown queries with a higher novelty."""
    ranked = np.sort(unknown)
    doubled_rank = np.searchsorted(ranked, known, "left") + np.searchsorted(ranked, known, "right")
    return 1 - doubled_rank / (2 * len(ranked))


def compute_open_set_curves(
    known: np.ndarray, unknown: np.ndarray, correct: np.ndarray, false_accept_rates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sample the ROC and OSCR curves at the highest thresholds that give `false_accept_rates`.

    Tied scores are interpolated linearly.

    Returns:
        The fraction of known queries accepted (ROC), and accepted and classified correctly (OSCR).
    """
    false_accept_counts = false_accept_rates * len(unknown)
    thresholds = np.append(np.sort(unknown), np.inf)[(false_accept_counts + 1e-9).astype(int)]

    def count_below_and_tied(novelty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, up_to = (np.searchsorted(np.sort(novelty), thresholds, side) for side in ("left", "right"))
        return below, up_to - below

    below, tied = count_below_and_tied(unknown)
    tie_fraction = np.where(false_accept_rates < 1, (false_accept_counts - below) / np.maximum(tied, 1), 1)
    roc, oscr = (
        (below + tie_fraction * tied) / len(known)
        for below, tied in map(count_below_and_tied, (known, known[correct]))
    )
    return roc, oscr


def stability(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Compute the stability metric of the MFCNet paper: the within-class variance of the probabilities.

    Args:
        probabilities: Shape (echo_count, class_count).
        truth: The true class of each echo.

    Returns:
        The variance, averaged over outputs and classes. Lower is better; a constant prediction gives 0.

    Example:
        >>> stability(np.array([[1.0, 0.0], [0.0, 1.0]]), np.array([0, 0]))
        0.25
    """
    return float(np.mean([probabilities[truth == label].var(0).mean() for label in np.unique(truth)]))


def separability(features: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Compute the feature separability of the MFCNet paper (Eq. 24).

    Args:
        features: Shape (echo_count, feature_count).
        truth: The true class of each echo.

    Returns:
        "intra_class", the mean pairwise distance within a class; "inter_class", the mean distance between
        class means divided by the within-class standard deviation; and "separability", their ratio.

    Example:
        >>> separability(np.array([[-1], [1], [5], [7]]), np.array([0, 0, 1, 1]))
        {'intra_class': 2.0, 'inter_class': 6.0, 'separability': 3.0}
    """
    from scipy.spatial.distance import pdist

    classes = [features[truth == label].astype(float) for label in np.unique(truth)]
    intra = float(np.mean([pdist(members).mean() for members in classes if len(members) > 1] or [np.nan]))
    deviation = np.sqrt(np.mean([members.var(0).sum() for members in classes])) or np.nan
    inter = pdist([members.mean(0) for members in classes]).mean() / deviation
    return {"intra_class": intra, "inter_class": float(inter), "separability": float(inter / intra)}
