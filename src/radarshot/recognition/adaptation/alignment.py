"""Joint estimation of a domain's feature offset, class proportions and soft labels.

The model is generalized target shift (Zhang et al. 2013): in the new domain, all classes are moved by one
offset and have other proportions. docs/methods/adaptation.md has the equations and the ablation.
"""

from typing import NamedTuple

import numpy as np

from radarshot.recognition.mixture import (
    Groups,
    build_mean_weights,
    compute_group_scales,
    compute_squared_distances,
    fit_mixture_weights,
    sample_classes,
)

# The strength of the prior of equal proportions, relative to the squared offset that no proportions explain.
_PROPORTION_PRIOR = 15.0
_ITERATION_COUNT = 4
_RIDGE = 0.02
# Unbalanced optimal transport: the reciprocal of the entropic regularization, and the exponent of the
# update, which is 1 if the class proportions are a hard constraint.
_TRANSPORT_SHARPNESS, _TRANSPORT_EXPONENT, _TRANSPORT_ITERATION_COUNT = 10.0, 0.8, 20
# Added to each proportion, relative to an equal share, so that no class is ruled out.
_MIN_RELATIVE_PROPORTION = 0.05
# An echo is an outlier beyond this multiple of the median distance to the nearest translated example.
# The second factor applies if the detector finds no target in the echo.
_OUTLIER_FACTOR, _EMPTY_OUTLIER_FACTOR = 2.0, 1.25
# An alternative replaces the default if it leaves less than this fraction of the distance.
_CLEAR_RATIO = 0.85
_NEIGHBOR_COUNT, _MAX_CANDIDATE_CLASSES = 3, 64
# The moved examples alone must close the gap between the means. This bounds the factor on their offset.
_MIN_MOVED_FRACTION = 0.5


class Alignment(NamedTuple):
    examples: Groups
    """The features of the examples, moved to the new domain."""
    probabilities: np.ndarray
    """(pool, classes): the soft labels."""
    is_inlier: np.ndarray
    """(pool,): False for the echoes that are taken to be empty or of an unknown class."""


def align_domains(
    examples: Groups, class_indices: np.ndarray, pool: Groups, is_empty: np.ndarray
) -> Alignment:
    """Alternate between soft labels for `pool` and the offset that moves `examples` onto it.

    Args:
        examples: Features of labeled echoes, with at least one of every class.
        pool: Features of unlabeled echoes of the new domain.
        is_empty: Which of those the detector rejects.
    """
    example_count, rows = len(class_indices), sample_classes(class_indices)
    sample, class_indices = {name: values[rows] for name, values in examples.items()}, class_indices[rows]
    scales, mean_weights = compute_group_scales(sample, pool), build_mean_weights(class_indices)
    centers = {name: values.mean(0) for name, values in sample.items()}
    source, target = (
        [(groups[name] - centers[name]) / scales[name] for name in examples] for groups in (sample, pool)
    )
    within, between = _TranslatedDistances(source, source), _TranslatedDistances(target, source)

    unmoved = between.compute([0 * part[0] for part in source], 0)

    def weight_echoes(distances: np.ndarray) -> np.ndarray:
        """Return Tukey's biweight of each echo's distance to the nearest example. It is 0 for outliers."""
        nearest = distances.min(1) + 1e-6
        cutoff = np.where(is_empty, _EMPTY_OUTLIER_FACTOR, _OUTLIER_FACTOR) * np.median(nearest[~is_empty])
        return (1 - (nearest / cutoff) ** 2).clip(0) ** 2

    def fit_from(prior: np.ndarray) -> tuple[float, Alignment]:
        """Iterate from `prior` proportions. Also return the `_measure_misfit` of the result."""
        weights, proportions, is_moved = 1.0 * is_candidate, prior, np.ones(len(class_indices), bool)
        for _ in range(_ITERATION_COUNT):
            pool_weights, example_weights = (
                np.float32(weights / weights.sum()),
                np.float32(proportions @ mean_weights),
            )
            moved_fraction = max(float(example_weights @ is_moved), _MIN_MOVED_FRACTION)
            pairs = zip(target, source, strict=True)
            offsets = [(pool_weights @ x - example_weights @ s) / moved_fraction for x, s in pairs]
            moved = between.compute(offsets, 1)
            is_moved = ~find_local_examples(unmoved[weights > 0], moved[weights > 0])
            distances = np.where(is_moved, moved, unmoved)
            weights = weight_echoes(distances)
            example_distances = within.compute(offsets, np.float32(is_moved) - is_moved[:, None])
            scores = (example_distances.mean(0) - distances) @ _fit_kernel_ridge(
                example_distances, class_indices
            )
            probabilities = _transport_labels(scores, prior, weights > 0)
            proportions = np.average(probabilities, axis=0, weights=weights)
        multipliers = np.ones(example_count, np.float32)
        multipliers[rows] = is_moved
        items = zip(examples.items(), offsets, strict=True)
        aligned = {
            name: values + np.outer(multipliers, offset * scales[name]) for (name, values), offset in items
        }
        return _measure_misfit(distances[~is_empty]), Alignment(aligned, probabilities, weights > 0)

    is_candidate = (weight_echoes(unmoved) > 0) & ~is_empty
    priors = _estimate_proportions(source, class_indices, [part[is_candidate] for part in target])
    best_misfit, best = fit_from(priors[0])
    for misfit, alignment in map(fit_from, priors[1:]):
        if misfit < _CLEAR_RATIO * best_misfit:
            best_misfit, best = misfit, alignment
    return best


def find_local_examples(unmoved: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Return which examples were recorded in the new domain, and so are nearer to the pool as they are.

    Args:
        unmoved, moved: Distances (pool, examples), before and after the examples are moved to that domain.
    """
    before, after = (np.sort(distances, axis=0)[:_NEIGHBOR_COUNT].mean(0) for distances in (unmoved, moved))
    return before < _CLEAR_RATIO * after


class _TranslatedDistances:
    """Distances |x - (s + m·t)| for any offset t and multiplier m, from one matrix product for each group."""

    def __init__(self, points: list[np.ndarray], examples: list[np.ndarray]) -> None:
        self.groups = [(x, s, compute_squared_distances(x, s)) for x, s in zip(points, examples, strict=True)]

    def compute(self, offsets: list[np.ndarray], multiplier: np.ndarray | float) -> np.ndarray:
        """Return the mean distance over the groups, shape (points, examples)."""
        total = np.zeros_like(self.groups[0][2])
        for (x, s, squared), t in zip(self.groups, offsets, strict=True):
            change = multiplier * (multiplier * (t @ t) + 2 * (s @ t) - 2 * (x @ t)[:, None])
            total += np.sqrt(abs(squared + change))
        return total / len(offsets)


def _estimate_proportions(
    source: list[np.ndarray], class_indices: np.ndarray, target: list[np.ndarray]
) -> list[np.ndarray]:
    """Return three estimates of the class proportions, from which the iteration starts.

    The first is the mixture of classes that matches the means, shrunk toward equal proportions, and the
    second is that mixture itself. The third matches clusters.

    An offset along a difference of class means looks like a change of proportions. The larger the offset in
    the other directions, the more of it is expected there too, and the less the mixture is trusted.
    """
    mean_weights, counts = build_mean_weights(class_indices), np.bincount(class_indices)
    examples, pool = np.hstack(source), np.hstack(target)
    means = mean_weights.astype(np.float32) @ examples
    differences = (means - pool.mean(0)).astype(float)
    gram = differences @ differences.T
    nearest = fit_mixture_weights(gram)
    variance = np.square(examples - means[class_indices]).sum() / max(len(examples) - len(counts), 1)
    sampling_error = variance * (np.sum(nearest**2 / counts) + 1 / len(pool))
    squared_offset = max(nearest @ gram @ nearest - sampling_error, 0)
    shrunk = fit_mixture_weights(gram + _PROPORTION_PRIOR * squared_offset * np.eye(len(gram)))
    return [shrunk, nearest, _match_clusters(means, pool)]


def _match_clusters(means: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Take a central cluster of `pool` for each class in turn, and return the proportions of the best fit.

    This finds any offset if the classes are well separated, however skewed the pool is.
    """
    central = pool[np.square(pool - pool.mean(0)).sum(1).argmin()]
    anchor = pool[np.argsort(np.square(pool - central).sum(1))[:_NEIGHBOR_COUNT]].mean(0)
    relative = pool - anchor
    norms, products = np.vecdot(relative, relative)[:, None], relative @ means.T
    gaps = compute_squared_distances(means, means)

    def compute_distances(index: int) -> np.ndarray:
        """Return |x - (μ + anchor - μ[index])| for each echo x and class mean μ."""
        return np.sqrt(abs(norms + gaps[index] - 2 * (products - products[:, index, None])))

    candidates = np.argsort(np.square(means - anchor).sum(1))[:_MAX_CANDIDATE_CLASSES]
    best = min(candidates, key=lambda index: _measure_misfit(compute_distances(index)))
    return np.bincount(compute_distances(best).argmin(1), minlength=len(means)) / len(pool)


def _measure_misfit(distances: np.ndarray) -> float:
    """Return the geometric mean of each echo's distance to the nearest example. Outliers affect it little."""
    nearest = distances.min(1)
    return float(np.exp(np.log(nearest + 0.01 * nearest.mean() + 1e-20).mean()))


def _fit_kernel_ridge(distances: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Return the dual coefficients (examples, classes) for the centered kernel -|a - b|."""
    kernel = distances.mean(0) + distances.mean(1, keepdims=True) - distances - distances.mean()
    one_hot = np.eye(class_indices.max() + 1)[class_indices]
    coefficients = np.linalg.solve(kernel + _RIDGE * np.eye(len(kernel)), one_hot - one_hot.mean(0))
    return coefficients - coefficients.mean(0)


def _transport_labels(scores: np.ndarray, proportions: np.ndarray, is_inlier: np.ndarray) -> np.ndarray:
    """Return soft labels whose mean over the inliers is drawn toward `proportions` (Chizat et al. 2018)."""
    kernel = np.exp(np.maximum(_TRANSPORT_SHARPNESS * (scores - scores.max(1, keepdims=True)), -50))
    expected, scaling = proportions + _MIN_RELATIVE_PROPORTION / len(proportions), np.ones(len(proportions))
    for _ in range(_TRANSPORT_ITERATION_COUNT):
        plan = kernel * scaling / (kernel @ scaling)[:, None]
        scaling = (scaling * expected / (plan[is_inlier].mean(0) + 1e-9)) ** _TRANSPORT_EXPONENT
    return plan
