"""Feature groups on a common scale, and the mixture of classes that is nearest to a set of echoes."""

import numpy as np

from radarshot.dsp.sampling import sample_evenly
from radarshot.recognition.cross_validation import split_by_class

# Arrays of shape (echoes, features), by the name of the feature group.
type Groups = dict[str, np.ndarray]

# `sample_classes` keeps about this many rows in all, but no fewer than the second number of each class.
_MAX_SAMPLE_SIZE, _MIN_CLASS_SIZE = 400, 2
# A group's variance is raised by this fraction of its mean square, which hides float32 rounding errors.
_ROUNDING_VARIANCE = 1e-10


def sample_classes(class_indices: np.ndarray) -> np.ndarray:
    """Return an even sample of the rows of each class, which bounds the cost of pairwise distances."""
    by_class = split_by_class(np.arange(len(class_indices)), class_indices)
    limit = max(_MIN_CLASS_SIZE, _MAX_SAMPLE_SIZE // len(by_class))
    return np.concatenate([sample_evenly(rows, limit) for rows in by_class])


def compute_group_scales(examples: Groups, others: Groups) -> dict[str, float]:
    """Return the RMS distance between two `examples` in each group; for one example, between two `others`."""
    scales = {}
    for name, values in examples.items():
        variance = (values if len(values) > 1 else others[name]).var(0, dtype=float).sum()
        scales[name] = float(2 * variance + _ROUNDING_VARIANCE * np.square(values[0]).sum() + 1e-30) ** 0.5
    return scales


def compute_squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the pairwise squared distances. Rounding can make those of duplicates slightly negative."""
    return np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * (first @ second.T)


def compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    center = first.mean(0)  # Keeps small differences representable in float32.
    return np.sqrt(abs(compute_squared_distances(first - center, second - center)))


def compute_pool_distances(pool: Groups, others: Groups) -> np.ndarray:
    """Return the distances (pool, others), averaged over the groups in units of the pool's spread."""
    scales = compute_group_scales(pool, pool)
    return np.mean([compute_distances(pool[name], others[name]) / scales[name] for name in scales], axis=0)


def build_mean_weights(class_indices: np.ndarray) -> np.ndarray:
    """Return the matrix (classes, echoes) that averages the echoes of each class."""
    membership = np.arange(class_indices.max() + 1)[:, None] == class_indices
    return membership / membership.sum(1, keepdims=True)


def fit_mixture_weights(gram: np.ndarray) -> np.ndarray:
    """Return the probability vector p that minimizes pᵀ · gram · p.

    If `gram` holds the inner products of the class means about a point, p gives the nearest mixture to it.
    This is Wolfe's (1976) minimum-norm-point algorithm, as SciPy takes too long to import for `identify`.
    """
    gram = gram / (gram.diagonal().mean() + 1e-300) + 1e-10 * np.eye(len(gram))
    weights = np.eye(1, len(gram), gram.diagonal().argmin())[0]
    for _ in range(3 * len(gram)):
        gradient, is_active = gram @ weights, weights > 0
        if gradient.min() >= weights @ gradient - 1e-10:
            break
        is_active[gradient.argmin()] = True
        while True:
            solution = np.zeros(len(gram))
            solution[is_active] = np.linalg.solve(gram[is_active][:, is_active], np.ones(is_active.sum()))
            solution /= solution.sum()
            if not (blocking := np.flatnonzero(solution < 0)).size:
                break
            # Move toward the solution until a weight reaches 0, and drop that class.
            steps = weights[blocking] / (weights - solution)[blocking]
            weights = (weights + steps.min() * (solution - weights)).clip(0)
            is_active[blocking[steps.argmin()]] = False
        weights = solution
    return weights
