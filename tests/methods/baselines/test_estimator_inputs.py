"""The input that a scikit-learn or aeon classifier receives."""

import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import KNeighborsClassifier

from radarshot.methods import resolve
from radarshot.testing import example_echoes


def get_class_indices(echoes):
    return np.unique(echoes.labels, return_inverse=True)[1]


FRAMES = example_echoes(2, 5, domain="fmcw", channels=3)


def test_a_users_classifier_gets_the_echoes_as_loaded():
    echoes = example_echoes(domain="fmcw", channels=2, iq=True)
    flat, targets = (
        np.hstack([echoes.values.real, echoes.values.imag]).reshape(160, -1),
        get_class_indices(echoes),
    )
    peer = KNeighborsClassifier(8, weights="distance")
    scores = resolve(peer).enrol(echoes[::8], targets[::8]).score(echoes[1::8])
    expected = peer.fit(flat[::8], targets[::8]).predict_proba(flat[1::8])
    np.testing.assert_allclose(np.exp(scores.logits), expected, atol=1e-9)


@pytest.mark.parametrize("model", ["template", "pca-svm", KNeighborsClassifier(1)])
def test_scorer_survives_pickling(model):
    scorer = resolve(model).enrol(FRAMES, get_class_indices(FRAMES))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(scorer)).score(FRAMES).logits, scorer.score(FRAMES).logits
    )


def test_a_classifier_from_aeon_gets_a_channel_axis():
    class Shapes(ClassifierMixin, BaseEstimator):
        __module__ = "aeon.classification"

        def fit(self, x, y):
            self.shape_ = x.shape
            return self

    assert resolve(Shapes()).enrol(FRAMES, get_class_indices(FRAMES)).estimator.shape_ == (10, 3, 64)
