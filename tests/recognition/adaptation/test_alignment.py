import numpy as np
import pytest

from radarshot.recognition.adaptation.alignment import align_domains

MEANS = np.random.default_rng(0).normal(size=(5, 40))
OFFSET = np.random.default_rng(1).normal(size=40)


def draw(counts, offset=0.0, seed=0):
    classes = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(scale=0.3, size=(len(classes), 40))
    return (MEANS[classes] + offset + noise).astype(np.float32), classes


def align(examples, classes, pool):
    return align_domains({"x": examples}, classes, {"x": pool}, np.zeros(len(pool), bool))


@pytest.mark.parametrize("counts", [(30, 30, 30, 30), (60, 6, 6, 6), (40, 40, 0, 4)])
@pytest.mark.parametrize("size", [0, 1])
def test_offset_and_labels_are_recovered_in_any_proportions(counts, size):
    (examples, classes), (pool, expected) = draw([5] * 4), draw(counts, size * OFFSET, seed=2)
    alignment = align(examples, classes, pool)
    assert np.mean(alignment.probabilities.argmax(1) == expected) > 0.97
    error = (alignment.examples["x"] - examples).mean(0) - size * OFFSET
    assert np.linalg.norm(error) < 0.25 * np.linalg.norm(OFFSET)


def test_unknown_class_is_an_outlier_and_does_not_bias_the_offset():
    (examples, classes), (pool, true_classes) = draw([5] * 4), draw([20, 20, 20, 20, 40], OFFSET, seed=2)
    alignment = align(examples, classes, pool)
    np.testing.assert_array_equal(alignment.is_inlier, true_classes < 4)
    assert np.linalg.norm((alignment.examples["x"] - examples).mean(0) - OFFSET) < 0.2 * np.linalg.norm(
        OFFSET
    )


def test_examples_of_the_new_domain_are_not_moved():
    (old, old_classes), (new, new_classes) = draw([5] * 4), draw([2, 2], OFFSET, seed=3)
    examples = np.concatenate([old, new])
    moved = align(examples, np.append(old_classes, new_classes), draw([30] * 4, OFFSET, seed=2)[0]).examples[
        "x"
    ]
    np.testing.assert_array_equal(moved[len(old) :], new)
    assert np.linalg.norm((moved[: len(old)] - old).mean(0) - OFFSET) < 0.2 * np.linalg.norm(OFFSET)


def test_large_support_set_is_moved_whole_by_the_offset_of_a_sample():
    examples, classes = draw([10_000] * 4)
    moved = align(examples, classes, draw([30] * 4, OFFSET, seed=2)[0]).examples["x"]
    assert np.linalg.norm(moved - examples - OFFSET, axis=1).max() < 0.2 * np.linalg.norm(OFFSET)
