"""Template matching."""

import numpy as np
import pytest

import radarshot as rs
from radarshot.methods import resolve
from radarshot.simulate.scenes import point_targets
from radarshot.testing import check_minority_recall, example_echoes


def get_class_indices(echoes):
    return np.unique(echoes.labels, return_inverse=True)[1]


def compute_accuracy(model, echoes, step=8):
    support = echoes[::step]
    logits = resolve(model).enrol(support, get_class_indices(support)).score(echoes).logits
    return np.mean(logits.argmax(1) == get_class_indices(echoes))


@pytest.mark.parametrize("views", [20, 200])
def test_template_classifies_a_minority_class(views):
    check_minority_recall(resolve("template"), point_targets(8, views, seed=3), tolerance=0.1)


def test_template_is_robust_to_a_baseline_offset():
    echoes = point_targets(8, 60, seed=3)
    unit = echoes.values / echoes.values.max(1, keepdims=True)
    for faint in (unit + 100, unit**0.01):
        assert (
            compute_accuracy("template", echoes.replace(values=faint), 12)
            > compute_accuracy("template", echoes, 12) - 0.05
        )


@pytest.mark.parametrize(("gain", "factors"), [("keep", [[1, 1], [2, 2]]), ("ignore", [[1, 2], [2, 1]])])
def test_template_separates_classes_by_level_or_ratio_alone(gain, factors):
    one = example_echoes(1, 80)
    values = one.by_channel * np.repeat(factors, 40, 0)[..., None]
    assert compute_accuracy("template", rs.Echoes(values, np.repeat([0, 1], 40), gain=gain)) > 0.95


def test_template_left_out_equals_enrolling_without_the_fold():
    support, folds, model = point_targets(3, 8, seed=4), np.arange(24) % 5, resolve("template:search=false")
    left_out = model.enrol(support, get_class_indices(support)).left_out(folds).normalised()
    held, rest = support[folds == 2], support[folds != 2]
    expected = model.enrol(rest, get_class_indices(rest)).score(held).normalised()
    np.testing.assert_allclose(left_out.logits[folds == 2], expected.logits, atol=1e-4)
    np.testing.assert_allclose(left_out.novelty[folds == 2], expected.novelty, atol=1e-5)
