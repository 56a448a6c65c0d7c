import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score, roc_curve

from radarshot.evaluation import metrics


@given(st.integers(0, 10**6))
def test_macro_f1_and_auroc_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = np.arange(30) % 3, rng.integers(3, size=30)
    assert metrics.compute_macro_f1(metrics.compute_confusion_matrix(truth, predicted, 3)) == pytest.approx(
        f1_score(truth, predicted, average="macro")
    )
    novelty = rng.integers(6, size=30)
    assert metrics.compute_auroc(novelty[truth > 0], novelty[truth == 0]) == pytest.approx(
        roc_auc_score(truth == 0, novelty)
    )


def test_calibration_error_matches_closed_form():
    confidence, correct = np.repeat([0.9, 0.5], 4), np.array([1, 1, 1, 0, 1, 1, 1, 1], bool)
    assert metrics.compute_calibration_error(confidence, correct) == pytest.approx((0.15 + 0.5) / 2)


@given(st.integers(0, 10**6))
def test_open_set_curves_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    known, unknown, correct = rng.normal(size=30), rng.normal(1, size=20), rng.random(30) < 0.7
    accepted = np.arange(21) / 20
    roc, oscr = metrics.compute_open_set_curves(known, unknown, correct, accepted)
    for curve, scores in ((roc, known), (oscr, known[correct])):
        is_known = np.arange(len(scores) + 20) < len(scores)
        false, true, _ = roc_curve(is_known, -np.r_[scores, unknown], drop_intermediate=False)
        expected = [true[false <= rate + 1e-9].max() * len(scores) / 30 for rate in accepted]
        np.testing.assert_allclose(curve, expected)
    assert metrics.compute_oscr(known, unknown, correct) == pytest.approx(oscr[:-1].mean())


@pytest.mark.parametrize("clip_level", [-9, 0, 1])
def test_curve_area_equals_auroc_with_ties(clip_level):
    rng = np.random.default_rng(0)
    known, unknown = rng.normal(size=30).clip(max=clip_level), rng.normal(1, size=20).clip(max=clip_level)
    accepted, correct = np.linspace(0, 1, 2001), rng.random(30) < 0.7
    curves = metrics.compute_open_set_curves(known, unknown, correct, accepted)
    for curve, scores in zip(curves, (known, known[correct]), strict=True):
        area = roc_auc_score(np.arange(len(scores) + 20) >= len(scores), np.r_[scores, unknown])
        assert np.trapezoid(curve, accepted) == pytest.approx(area * len(scores) / 30, abs=1e-3)
