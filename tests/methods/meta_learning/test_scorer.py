"""Cross-validation of the head, against enrolling each training fold again."""

import numpy as np
import pytest

import radarshot as rs
from radarshot.methods.meta_learning import scorer as scorer_module

# Without these, the features of an echo depend on the rest of the support set.
FIXED_PREPROCESSING = {"support_statistics": False, "gate": False, "align": False, "denoise": False}


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("protonet", {}),
        ("cnn", {}),
        ("anil", {"head": "fixed", "rate_scale": 20}),
        ("meta-sgd", {"adapt": "head"}),
    ],
)
def test_left_out_equals_refit_if_only_the_head_adapts(method, settings):
    base, support = (rs.testing.example_echoes(3, views, channels=2, seed=views) for views in (12, 4))
    model = rs.train(base, method, steps=0, cells=16, **FIXED_PREPROCESSING, **settings)
    class_indices, folds = np.arange(3).repeat(4), np.array([0, 1, 2, 2, 0, 3, 3, 4, 1, 5, 5, 5])
    actual = model.enrol(support, class_indices).left_out(folds)
    for is_held_out in (folds == fold for fold in range(6)):
        refit = model.enrol(support[~is_held_out], class_indices[~is_held_out])
        expected = refit.score(support[is_held_out])
        np.testing.assert_allclose(actual.logits[is_held_out], expected.logits, atol=1e-4)
        np.testing.assert_allclose(actual.novelty[is_held_out], expected.novelty, atol=1e-5)


def test_left_out_excludes_class_without_remaining_examples(base):
    scorer = rs.train(base, "maml", steps=0, cells=16).enrol(base[[0, 1, 30]], np.array([0, 0, 1]))
    logits = scorer.left_out(np.arange(3)).logits
    assert np.isfinite(logits).tolist() == [[True, True], [True, True], [True, False]]


@pytest.mark.parametrize(("max_pairs", "expected_count"), [(80, 1), (79, 5)])
def test_calibration_adapts_again_only_with_many_folds(max_pairs, expected_count, base, split, monkeypatch):
    model, calls = rs.train(base, "maml", steps=0, cells=16), []
    enrol = model.enrol
    monkeypatch.setattr(scorer_module, "_MAX_FOLD_CLASS_PAIRS", max_pairs)
    monkeypatch.setattr(model, "enrol", lambda *arguments: calls.append(1) or enrol(*arguments))
    rs.Recognizer(model).fit(split[0]).identify(split[1])
    assert len(calls) == expected_count
