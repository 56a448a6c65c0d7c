"""Baselines that are fitted to the support set alone."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

import radarshot as rs


@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), LinearSVC(), SVC(decision_function_shape="ovo")]
)
def test_user_estimator_is_evaluated_but_cannot_be_saved(classifier, novel, tmp_path):
    row = rs.evaluate(novel, classifier, shots=5, episodes=5).rows()[0]
    assert row["model"] == type(classifier).__name__
    assert row["accuracy"] > 0.6
    assert not hasattr(classifier, "coef_")
    with pytest.raises(ValueError, match="cannot be saved"):
        rs.Recognizer(classifier).fit(novel[::8]).save(tmp_path / "targets")


def test_class_mean_template_equals_correlation_with_class_means(split):
    def standardize(x):
        x = x - x.mean(-1, keepdims=True)
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    support, queries = split
    expected = (
        standardize(queries.values) @ standardize(standardize(support.values).reshape(4, 5, -1).mean(1)).T
    )
    model = rs.methods.resolve("template:class_means=true,exponent=1,search=false")
    logits = model.enrol(support, np.arange(4).repeat(5)).score(queries).logits
    np.testing.assert_allclose(np.diff(logits), 30 * np.diff(expected), atol=1e-3)
