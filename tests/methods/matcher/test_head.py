"""The gated head, on distances between Gaussian clusters."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

from radarshot.methods import resolve
from radarshot.methods.matcher import head

CLASS_INDICES = np.arange(4).repeat(5)


@pytest.fixture(scope="module")
def weights():
    return resolve("matcher").head_weights


def simulate_distances(separations, class_indices=CLASS_INDICES):
    """Return support and query distances. Each group has the given ratio of class separation to noise."""
    rng, count = np.random.default_rng(0), len(class_indices)
    groups = [
        separation * rng.normal(size=(class_indices.max() + 1, 16))[np.tile(class_indices, 2)]
        + rng.normal(size=(2 * count, 16))
        for separation in separations
    ]
    distances = np.stack([cdist(group, group[:count], "sqeuclidean") for group in groups], 1)
    return np.split(distances.astype(np.float32), 2)


def compute_logits(weights, names, support, queries):
    state = head.fit_head(weights, names, support, CLASS_INDICES)
    return head.compute_scores(weights, state, head.ClassIndex(CLASS_INDICES, support), queries)[0]


@pytest.mark.parametrize("separations", [[2], [2, 0, 0, 0], [1] * 30])
def test_unseen_groups_are_classified_among_uninformative_ones(weights, separations):
    names = [f"unseen_{index}" for index in range(len(separations))]
    logits = compute_logits(weights, names, *simulate_distances(separations))
    np.testing.assert_array_equal(logits.argmax(1), CLASS_INDICES)


def test_logits_are_invariant_to_group_order_and_to_the_scale_of_an_unseen_group(weights):
    names, distances = ["samples", "unseen", "levels"], simulate_distances([1, 0.5, 0])
    changed = [(part * np.float32([[1], [1e4], [1]]))[:, ::-1] for part in distances]
    np.testing.assert_allclose(
        compute_logits(weights, names[::-1], *changed), compute_logits(weights, names, *distances), atol=1e-3
    )


@pytest.mark.parametrize("anchors", [np.arange(20), np.flatnonzero(np.arange(20) % 5 < 3)])
def test_closed_form_holdout_equals_refitted_kernel_ridge(weights, anchors):
    distances, _ = simulate_distances([1, 0.5])
    state = head.fit_head(
        weights, ["a", "b"], distances[anchors][..., anchors], CLASS_INDICES, anchors=anchors
    )
    folds, normalized = np.arange(20) % 3, distances * state.inverse_scale + head.FLOOR
    holdout = head.Holdout(np.float32(folds[:, None] == folds), head.compute_holdout_correction(state, folds))
    actual = head.predict_ridge(state, normalized, holdout)[:, 0]
    kernel = np.exp(-0.5 * np.sqrt(state.group_shares[0, 0] @ normalized))
    for fold in range(3):
        kept, held_out = anchors[folds[anchors] != fold], folds == fold
        regression = KernelRidge(alpha=0.01, kernel="precomputed")
        regression.fit(kernel[kept][:, kept], np.eye(4)[CLASS_INDICES[kept]] - 1 / 4)
        np.testing.assert_allclose(actual[held_out], regression.predict(kernel[held_out][:, kept]), atol=1e-3)


@pytest.mark.parametrize("class_count", [1, 64, 65, 300])
def test_class_sums_equal_a_one_hot_product(class_count):
    rng = np.random.default_rng(0)
    class_indices = rng.permutation(np.r_[:class_count, rng.integers(class_count, size=200)])
    values = rng.random((3, 2, len(class_indices)))
    actual = head.ClassIndex(class_indices, values).sum_by_class(values)
    np.testing.assert_allclose(actual, values @ np.eye(class_count)[class_indices])
