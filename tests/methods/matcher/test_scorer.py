"""Distances per feature group, cross-validation and supports of many classes."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import radarshot as rs
from radarshot.methods import resolve
from radarshot.methods.matcher.distances import ALIGNED_GROUP, SHIFT_STEP, SHIFTED_GROUP

CLASS_INDICES = np.arange(4).repeat(5)


@pytest.fixture(scope="module")
def scorer(split):
    return resolve("matcher").enrol(split[0], CLASS_INDICES)


def test_group_distances_equal_scipy_distances(scorer):
    vectors, slices = scorer.fit.vectors, scorer.fit.scaler.slices
    actual = dict(
        zip(scorer.index.group_names, scorer.index.compute_distances(vectors).swapaxes(0, 1), strict=True)
    )
    for name, columns in slices.items():
        np.testing.assert_allclose(actual[name], cdist(*[vectors[:, columns]] * 2, "sqeuclidean"), atol=1e-4)
    maps = vectors[:, slices[SHIFTED_GROUP]]
    shifts = range(0, maps.shape[1], SHIFT_STEP)
    expected = np.min([cdist(maps, np.roll(maps, shift, 1), "sqeuclidean") for shift in shifts], 0)
    np.testing.assert_allclose(actual[ALIGNED_GROUP], expected, atol=1e-4)


def test_cross_validation_masks_the_fold_and_a_class_without_other_samples(scorer):
    folds = np.maximum(np.arange(20), 4)  # The first class is one fold.
    scores = scorer.left_out(folds)
    np.testing.assert_array_equal(np.isinf(scores.distances), folds[:, None] == folds)
    np.testing.assert_array_equal(np.isinf(scores.logits), np.outer(folds == 4, [True, False, False, False]))
    assert np.isfinite(scores.novelty).all()


def test_more_classes_than_anchors_are_classified_with_bounded_state():
    rng = np.random.default_rng(0)
    prototypes, class_indices = rng.uniform(1, 9, (400, 3, 2)), np.arange(400).repeat(2)
    support, queries = (
        rs.Echoes(prototypes[indices] + 0.02 * rng.normal(size=(len(indices), 3, 2)), gain="keep")
        for indices in (class_indices, np.arange(400))
    )
    scorer = resolve("matcher").enrol(support, class_indices)
    assert len(scorer.fit.head.anchors) <= 320
    np.testing.assert_array_equal(scorer.score(queries).logits.argmax(1), np.arange(400))
    held_out = scorer.left_out(np.arange(800), np.arange(0, 800, 7))
    np.testing.assert_array_equal(held_out.logits.argmax(1), class_indices[::7])
