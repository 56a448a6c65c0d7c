"""The matcher's classifier: a nearest-neighbor classifier per feature group, mixed by a gating network.

The gating network is shared by all groups and is equivariant to their order (Deep Sets, Zaheer et al. 2017),
so it accepts any number of groups, including unseen ones. docs/methods/matcher.md has the equations.

Squared distances have shape (..., query_count, group_count, support_count). Leading axes are independent
supports with the same class indices; only training uses them. A sample is one support echo, and a group is a
feature group. The anchors are the samples that the head is fitted to: all, or a subset of a large support.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from radarshot.arrays import (
    NUMPY,
    Array,
    as_indices,
    asarray_like,
    make_contiguous,
    multiply_matrix,
    namespace,
)
from radarshot.features.encoder import EMBEDDING_SIZE, apply_relu
from radarshot.methods.matcher import statistics
from radarshot.methods.matcher.statistics import TINY, compute_aspect_kernel, compute_decay
from radarshot.persistence.schema import file_keys

type Weights = Mapping[str, Array]

# The encoder's group on which the gating is conditioned, and the name of the layer that reads it.
SCENE_GROUP, SCENE_WEIGHT = "embedding", "support.scene.weight"

_HIDDEN_SIZE = 32
_QUERY_STATISTIC_COUNT = 3
# The widths of the aspect kernels, in radians.
_ASPECT_WIDTHS = np.radians([2.5, 8.0, 25.0])
# The joint terms with a positive weight: nearest neighbor, ridge regression and a match per aspect width.
_POSITIVE_TERM_COUNT = 2 + len(_ASPECT_WIDTHS)
# The others are the coverage per aspect width and the class covariates.
_JOINT_TERM_COUNT = _POSITIVE_TERM_COUNT + len(_ASPECT_WIDTHS) + statistics.CLASS_COVARIATE_COUNT
_RIDGE = 0.01
_MIN_SCALE = 1e-7
# Added to the normalized squared distances, which bounds their reciprocals.
FLOOR = 3e-4
# The normalized squared distance that is added for held-out samples.
_HOLDOUT_DISTANCE = 1e4
_CLASSES_PER_BLOCK = 64


@file_keys("inverse_scale", "context", "shares", "covariates", "anchors", "inverse_kernel", "dual")
class HeadState(NamedTuple):
    """The head fitted to a support. Axes of length 1 broadcast over the queries."""

    # (..., 1, group_count, 1): the reciprocal of the mean squared distance within the support.
    inverse_scale: Array
    # (..., 1, group_count, hidden_size): the support's part of the gating network's input.
    group_context: Array
    # (..., 1, 2, group_count): the weights of the groups in the kernel's distance and in the novelty.
    group_shares: Array
    # (..., 1, covariate_count, class_count)
    class_covariates: Array
    # The support indices that the ridge regression was fitted to.
    anchors: Array
    # (..., anchor_count, anchor_count) and (..., anchor_count, class_count)
    inverse_kernel: Array
    dual_coefficients: Array


class Holdout(NamedTuple):
    """Support samples that are excluded for each query of a cross-validation."""

    # (query_count, support_count): 1 for the samples of the query's fold.
    mask: Array
    # The result of `compute_holdout_correction`.
    ridge_correction: Array


class ClassIndex:
    """Sums over the samples of each class. Block-diagonal products keep the cost linear in the support."""

    def __init__(self, class_indices: np.ndarray, reference: Array) -> None:
        """Create constants in the array library and on the device of `reference`."""
        block_indices, offsets = np.divmod(class_indices, _CLASSES_PER_BLOCK)
        self.blocks = []
        for block in range(block_indices.max() + 1):
            columns = np.flatnonzero(block_indices == block)
            one_hot = np.eye(offsets[columns].max() + 1)[offsets[columns]]
            self.blocks.append((as_indices(columns, reference), asarray_like(one_hot, reference)))

    def sum_by_class(self, values: Array) -> Array:
        """Reduce (..., support_count) to (..., class_count)."""
        if len(self.blocks) == 1:
            return multiply_matrix(values, self.blocks[0][1])
        sums = [multiply_matrix(_take_columns(values, columns), one_hot) for columns, one_hot in self.blocks]
        return namespace(values).concat(sums, axis=-1)


def initialize_weights(rng: np.random.Generator, group_names: Iterable[str]) -> dict[str, np.ndarray]:
    """Return the float32 weights of an untrained head, which weights all groups equally."""
    input_sizes = {"support.input": statistics.GROUP_STATISTIC_COUNT, "query.input": _QUERY_STATISTIC_COUNT}
    input_sizes |= dict.fromkeys(
        ["support.local", "support.pooled", "query.local", "query.pooled"], _HIDDEN_SIZE
    )
    weights = {
        f"{layer}.weight": rng.normal(size=(size, _HIDDEN_SIZE)) * size**-0.5
        for layer, size in input_sizes.items()
    }
    weights[SCENE_WEIGHT] = np.zeros((EMBEDDING_SIZE, _HIDDEN_SIZE))
    weights |= {f"embedding.{name}": np.zeros((2, _HIDDEN_SIZE)) for name in group_names}
    # The outputs are: the kernel weight and the novelty weight of a group; its a and w; the weight of each
    # joint term; and the novelty factor's weights for those terms and the confidence, and its bias.
    output_biases: dict[str, Sequence[float]] = {
        "support.output": [0, 0],
        "group_gate": [0, 0],
        "joint_gate": [0, 1, -1, -1, -1] + [0] * (_JOINT_TERM_COUNT - _POSITIVE_TERM_COUNT),
        "novelty_gate": [0] * (_JOINT_TERM_COUNT + 2),
    }
    for layer, bias in output_biases.items():
        weights |= {f"{layer}.weight": np.zeros((_HIDDEN_SIZE, len(bias))), f"{layer}.bias": np.array(bias)}
    return {name: value.astype(np.float32) for name, value in weights.items()}


def fit_head(
    weights: Weights,
    group_names: Sequence[str],
    distances: Array,
    class_indices: np.ndarray,
    aspect_cosines: Array | None = None,
    same_recording: Array | None = None,
    anchors: np.ndarray | None = None,
    scene: Array | None = None,
) -> HeadState:
    """Fit the head to a support, in closed form.

    Args:
        weights: Named as by `initialize_weights`.
        group_names: A group without an embedding in `weights` is gated by its statistics alone.
        distances: Squared distances between the anchors, (..., anchor_count, group_count, anchor_count).
        class_indices: The class of each support sample.
        aspect_cosines: The cosines between the anchors' aspects, (..., anchor_count, anchor_count).
        same_recording: 1 for pairs of anchors from one recording, in the same shape.
        anchors: The support indices that `distances` covers; by default all. If they omit a class, the
            ridge regression and the covariates that need anchors are zero for all classes.
        scene: The mean of the support's `SCENE_GROUP`, (..., EMBEDDING_SIZE). With one shot, it is the
            only evidence of which groups suit the radar.
    """
    xp, shots = namespace(distances), np.bincount(class_indices)
    anchors = np.arange(len(class_indices)) if anchors is None else anchors
    _, anchor_classes, anchor_shots = np.unique(
        class_indices[anchors], return_inverse=True, return_counts=True
    )
    one_hot = asarray_like(np.eye(len(anchor_shots))[anchor_classes], distances)
    scale = statistics.compute_mean_distance(distances, one_hot) + _MIN_SCALE
    normalized = distances / scale

    inputs = statistics.compute_group_statistics(normalized, one_hot, aspect_cosines, same_recording)
    no_embedding = xp.zeros_like(weights["support.input.weight"][:2])
    embeddings = xp.stack([weights.get(f"embedding.{name}", no_embedding) for name in group_names])
    # The logarithm of the scale, saturated at 20 and shifted to order 1.
    log_scale = xp.log(1e-4 + scale / (1 + scale / 20)) / 3 + 0.5
    context = inputs @ weights["support.input.weight"] + embeddings[:, 0] + log_scale * embeddings[:, 1]
    if scene is not None:
        context = context + (xp.tanh(scene / 4) @ weights[SCENE_WEIGHT] / 2)[..., None, None, :]
    hidden = _apply_deep_set(weights, "support", context + 0)  # A copy, as the input is overwritten.
    shares = _apply_softmax(make_contiguous(_apply_output(weights, "support.output", hidden).mT))

    joint = (shares[..., :1, :] @ normalized)[..., 0, :]
    kernel = _compute_kernel(joint + FLOOR)
    # A ridge proportional to the class size gives every class the same total weight.
    ridges = _RIDGE * anchor_shots[anchor_classes] / np.exp(np.log(anchor_shots).mean())
    diagonal = asarray_like(ridges, kernel) + _compute_diagonal_loading(kernel)
    inverse_kernel = xp.linalg.inv(kernel + diagonal[..., None] * asarray_like(np.eye(len(anchors)), kernel))
    covers_classes = len(anchor_shots) == len(shots)
    targets = one_hot - 1 / len(shots) if covers_classes else np.zeros((len(anchors), len(shots)), np.float32)
    covariates = statistics.compute_class_covariates(joint, one_hot if covers_classes else None, shots)
    return HeadState(
        1 / scale,
        context,
        shares,
        covariates,
        as_indices(anchors, kernel),
        inverse_kernel,
        inverse_kernel @ targets,
    )


def compute_holdout_correction(state: HeadState, folds: np.ndarray) -> np.ndarray:
    """Return the ridge regression's leave-one-fold-out residuals, (anchor_count, class_count)."""
    anchor_folds = folds[state.anchors]
    same_fold = anchor_folds[:, None] == anchor_folds
    return np.linalg.solve(state.inverse_kernel * same_fold, state.dual_coefficients)


def compute_scores(
    weights: Weights,
    state: HeadState,
    classes: ClassIndex,
    distances: Array,
    aspect_cosines: Array | None = None,
    holdout: Holdout | None = None,
) -> tuple[Array, Array, Array]:
    """Score queries.

    Args:
        weights: Those that `state` was fitted with.
        state: The result of `fit_head`.
        classes: The classes of the support samples.
        distances: Squared distances, (..., query_count, group_count, support_count).
        aspect_cosines: The cosines between query and support aspects, (..., query_count, support_count).
        holdout: The samples to exclude for each query.

    Returns:
        Logits (..., query_count, class_count), novelty (..., query_count), and the distance to each support
        sample (..., query_count, support_count), which is 0 for a copy and about 1 for a typical pair.
    """
    xp = namespace(distances)
    normalized = distances * state.inverse_scale + FLOOR
    ridge = predict_ridge(state, normalized, holdout)
    if holdout is not None:
        normalized = normalized + _HOLDOUT_DISTANCE * holdout.mask[:, None]

    # A soft nearest neighbor per group.
    nearest = xp.log(classes.sum_by_class(xp.square(xp.square(xp.square(1 / normalized)))) + TINY) / 8
    # The gating inputs per group: its best score, its mean similarity to the classes (`overall`), and its
    # score for the classes that all groups together favor (`consensus`).
    overall = xp.log(xp.mean(xp.exp(nearest), axis=-1))
    consensus = (nearest @ _apply_softmax(2 * xp.mean(nearest, axis=-2))[..., None])[..., 0]
    inputs = xp.stack([xp.max(nearest, axis=-1), overall, consensus], axis=-1)
    inputs = multiply_matrix(3 * xp.tanh(inputs / 3), weights["query.input.weight"]) + state.group_context
    hidden = _apply_deep_set(weights, "query", inputs)
    gates = _apply_output(weights, "group_gate", hidden).mT
    logits = xp.exp(gates[..., :1, :]) @ nearest / gates.shape[-1]

    # Terms of the joint distance, which requires all groups to match the same sample.
    joint = _apply_softmax(gates[..., 1:, :]) @ normalized
    joint_nearest = xp.log(classes.sum_by_class(xp.square(1 / (joint * joint * joint))) + TINY) / 6
    best = xp.max(joint_nearest, axis=-1, keepdims=True)
    aspect_terms = _compute_aspect_terms(joint, best, classes, aspect_cosines, holdout)
    covariates = state.class_covariates + xp.zeros_like(ridge)
    terms = xp.concat([joint_nearest - best, ridge, aspect_terms + xp.zeros_like(ridge), covariates], axis=-2)
    pooled = xp.mean(hidden, axis=-2, keepdims=True)
    gates = _apply_output(weights, "joint_gate", pooled)
    gates = xp.concat([xp.exp(gates[..., :_POSITIVE_TERM_COUNT]), gates[..., _POSITIVE_TERM_COUNT:]], axis=-1)
    logits = (logits + gates @ terms)[..., 0, :]

    shares = state.group_shares[..., 1:, :]
    sample_distances = xp.abs(shares @ xp.sqrt(normalized) - FLOOR**0.5)[..., 0, :]
    novelty = xp.min(sample_distances, axis=-1) * _compute_novelty_factor(weights, pooled, terms, logits)
    return logits, novelty, sample_distances


def predict_ridge(state: HeadState, normalized: Array, holdout: Holdout | None) -> Array:
    """Return the kernel ridge regression's predictions, (..., query_count, 1, class_count)."""
    kernel = _compute_kernel(
        _take_columns((state.group_shares[..., :1, :] @ normalized)[..., 0, :], state.anchors)
    )
    predictions = kernel @ state.dual_coefficients
    if holdout is not None:
        influence = (kernel @ state.inverse_kernel) * _take_columns(holdout.mask, state.anchors)
        predictions = predictions - influence @ holdout.ridge_correction
    return predictions[..., None, :]


def _compute_aspect_terms(
    joint: Array, best: Array, classes: ClassIndex, aspect_cosines: Array | None, holdout: Holdout | None
) -> Array:
    """Return each class's mean match near the query's aspect, and its coverage of that aspect.

    The result broadcasts to (..., query_count, 2 * width_count, class_count). It is 0 without aspects.
    """
    xp = namespace(joint)
    if aspect_cosines is None:
        return asarray_like(np.zeros((2 * len(_ASPECT_WIDTHS), 1)), joint)
    window = compute_aspect_kernel(aspect_cosines[..., None, :], asarray_like(_ASPECT_WIDTHS[:, None], joint))
    if holdout is not None:
        window = window * (1 - holdout.mask[:, None])
    match = xp.clip(-xp.log(joint) - best, min=-3) + 0.5
    counts = classes.sum_by_class(window)
    return xp.concat(
        [3 * classes.sum_by_class(window * match) / (counts + 0.5), counts / (counts + 0.5)], axis=-2
    )


def _compute_novelty_factor(weights: Weights, pooled: Array, terms: Array, logits: Array) -> Array:
    """Return the ratio of the novelty to the nearest sample's distance, between 1/e and e."""
    xp, probabilities = namespace(logits), _apply_softmax(logits)
    confidence = xp.max(probabilities, axis=-1, keepdims=True)
    evidence = xp.concat([(terms @ probabilities[..., None])[..., 0], confidence], axis=-1)
    gates = _apply_output(weights, "novelty_gate", pooled)[..., 0, :]
    return xp.exp(xp.tanh(xp.vecdot(gates[..., :-1], evidence) + gates[..., -1]))


def _apply_deep_set(weights: Weights, network: str, inputs: Array) -> Array:
    """Apply a permutation-equivariant layer to (..., groups, hidden). NumPy `inputs` are overwritten."""
    hidden = apply_relu(inputs)
    mean = namespace(hidden).mean(hidden, axis=-2, keepdims=True)
    pooled = multiply_matrix(mean, weights[f"{network}.pooled.weight"])
    return apply_relu(multiply_matrix(hidden, weights[f"{network}.local.weight"]) + pooled)


def _apply_output(weights: Weights, layer: str, hidden: Array) -> Array:
    """Apply a linear layer. The divisor keeps Adam's first steps from saturating the exponential gates."""
    return multiply_matrix(hidden, weights[f"{layer}.weight"] / 4) + weights[f"{layer}.bias"]


def _apply_softmax(values: Array) -> Array:
    xp = namespace(values)
    exponentials = compute_decay(xp.max(values, axis=-1, keepdims=True) - values)
    return exponentials / xp.sum(exponentials, axis=-1, keepdims=True)


def _compute_kernel(squared_distances: Array) -> Array:
    """Return the Laplacian kernel exp(-d / 2)."""
    return compute_decay(0.5 * namespace(squared_distances).sqrt(squared_distances))


def _compute_diagonal_loading(kernel: Array) -> Array:
    """Return a diagonal term that makes `kernel` positive definite: a shift search is not Euclidean."""
    xp = namespace(kernel)
    return 2 * xp.clip(-xp.linalg.eigvalsh(kernel if xp is NUMPY else kernel.detach())[..., :1], min=0)


def _take_columns(values: Array, columns: Array) -> Array:
    """Select along the last axis. `columns` is ascending if it selects all."""
    if len(columns) == values.shape[-1]:
        return values
    return namespace(values).take(values, columns, axis=values.ndim - 1)
