"""Statistics of a support set: the inputs of the head's gating network and its per-class terms.

Distances have shape (..., support_count, group_count, support_count), and `one_hot` has shape
(support_count, class_count). Averages give every class the same weight, whatever its shot count.
A sample is one support echo, and a group is a feature group.
"""

import numpy as np

from radarshot.arrays import Array, asarray_like, namespace

TINY = 1e-30
GROUP_STATISTIC_COUNT, CLASS_COVARIATE_COUNT = 9, 3

# Two samples within about this angle, in radians, have a similar aspect.
_SIMILAR_ASPECT_WIDTH = float(np.radians(8))
# Samples within about this normalized squared distance are near-duplicates.
_DUPLICATE_RADIUS = 0.05
# Sizes are clipped to the range that training covers.
_MAX_SHOTS, _MAX_WAYS = 110, 12
_MAX_EXPONENT = 40.0


def compute_mean_distance(distances: Array, one_hot: Array) -> Array:
    """Return each group's mean over pairs of distinct samples, (..., 1, group_count, 1); 0 without a pair."""
    xp, sample_weights = namespace(distances), _get_sample_weights(one_hot)
    pair_weights = sample_weights[:, None] * sample_weights * asarray_like(1 - np.eye(len(one_hot)), one_hot)
    return xp.sum(distances @ pair_weights[..., None], axis=-3, keepdims=True) / (xp.sum(pair_weights) + TINY)


def compute_group_statistics(
    normalized: Array, one_hot: Array, aspect_cosines: Array | None, same_recording: Array | None
) -> Array:
    """Return (..., 1, group_count, GROUP_STATISTIC_COUNT): six contrasts, the support's size, and a 1.

    A contrast compares each sample's soft-minimum log distance to two sets of samples. It is shrunk toward 0
    where few samples have both sets.
    """
    xp = namespace(normalized)
    zeros = xp.zeros_like(normalized[..., 0, :])
    same_class = one_hot @ one_hot.T + zeros
    positives, negatives = same_class - asarray_like(np.eye(len(one_hot)), one_hot), 1 - same_class
    across = zeros if same_recording is None else 1 - same_recording
    aligned = (
        zeros if aspect_cosines is None else compute_aspect_kernel(aspect_cosines, _SIMILAR_ASPECT_WIDTH)
    )
    sets = [positives, negatives, positives * across, negatives * across, negatives * (1 - across)]
    masks = xp.stack([*sets, positives * aligned], axis=-1)
    counts = xp.sum(masks, axis=-2, keepdims=True)
    log_similarity = xp.log(xp.square(1 / (normalized + 0.01)) @ masks / (counts + 1e-3) + 1e-4) / 2
    presence = counts / (counts + 0.1)

    # Indices 0 to 5 are the sets above.
    # Index 6 is a reference at the mean distance. The contrasts are: own class and other classes against the
    # reference; own against other classes, overall and across recordings; other classes within against across
    # recordings; and own class at similar against all aspects.
    log_similarity = xp.concat([log_similarity, xp.zeros_like(log_similarity[..., :1])], axis=-1)
    presence = xp.concat([presence, xp.ones_like(presence[..., :1])], axis=-1)
    first, second = [0, 1, 0, 2, 4, 5], [6, 6, 1, 3, 3, 0]
    weights = presence[..., first] * presence[..., second] * _get_sample_weights(one_hot)[:, None, None]
    differences = 2 * xp.tanh((log_similarity[..., first] - log_similarity[..., second]) / 2)
    contrasts = xp.sum(weights * differences, axis=-3) / (xp.sum(weights, axis=-3) + 0.3)

    log_shots = xp.mean(xp.log(xp.clip(xp.sum(one_hot, axis=0), max=_MAX_SHOTS)))
    constants = asarray_like([np.log(np.clip(one_hot.shape[1], 2, _MAX_WAYS)) - 1.5, 1], one_hot)
    column = xp.zeros_like(contrasts[..., :1])
    return xp.concat([contrasts, column + log_shots / 2, column + constants], axis=-1)[..., None, :, :]


def compute_class_covariates(joint: Array, one_hot: Array | None, shots: np.ndarray) -> Array:
    """Return each class's log spread, log fraction of distinct samples and log shot count, centered.

    Args:
        joint: Normalized squared distances between the anchors, (..., anchor_count, anchor_count).
        one_hot: The anchors' classes, or None if some class has no anchor. Only the shot count is then used.
        shots: The sample count of each class in the whole support.

    Returns:
        Shape (..., 1, CLASS_COVARIATE_COUNT, class_count).
    """
    xp, shots = namespace(joint), asarray_like(shots.clip(max=3 * _MAX_SHOTS), joint)
    spread = distinct = xp.ones_like(shots)
    if one_hot is not None:
        same_class, counts = one_hot @ one_hot.T, xp.sum(one_hot, axis=0)
        scatter = xp.sum(joint * same_class, axis=-1) @ one_hot / counts
        # One pseudo-sample at the pooled spread regularizes small classes.
        pooled = (xp.sum(scatter, axis=-1, keepdims=True) + 0.05) / (xp.sum(counts - 1) + 0.1)
        spread = (scatter + pooled) / counts
        multiplicity = xp.sum(same_class / xp.square(1 + joint / _DUPLICATE_RADIUS), axis=-1)
        distinct = (1 / multiplicity) @ one_hot / counts
    covariates = xp.log(xp.stack([spread, distinct, shots + xp.zeros_like(spread)], axis=-2))
    return (covariates - xp.mean(covariates, axis=-1, keepdims=True))[..., None, :, :]


def compute_aspect_kernel(cosines: Array, width: Array | float) -> Array:
    """Return the von Mises-Fisher kernel exp((cos θ - 1) / width²), with `width` in radians."""
    return compute_decay((1 - cosines) / width**2)


def compute_decay(values: Array) -> Array:
    """Return exp(-values), bounded away from the subnormal numbers on which a CPU is slow."""
    xp = namespace(values)
    return xp.exp(-xp.minimum(values, asarray_like(_MAX_EXPONENT, values)))


def _get_sample_weights(one_hot: Array) -> Array:
    return one_hot @ (1 / namespace(one_hot).sum(one_hot, axis=0))
