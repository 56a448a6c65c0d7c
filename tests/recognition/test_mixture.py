import numpy as np
import pytest
from scipy.optimize import minimize

from radarshot.recognition.mixture import fit_mixture_weights


@pytest.mark.parametrize("seed", range(5))
def test_mixture_weights_match_a_general_constrained_solver(seed):
    means = np.random.default_rng(seed).normal(0.5, size=(5, 8))
    gram = means @ means.T
    constraint = {"type": "eq", "fun": lambda p: p.sum() - 1}
    expected = minimize(
        lambda p: p @ gram @ p, np.full(5, 0.2), bounds=[(0, 1)] * 5, constraints=constraint, tol=1e-12
    ).x
    np.testing.assert_allclose(fit_mixture_weights(gram), expected, atol=1e-4)


def test_mixture_weights_recover_an_exact_mixture():
    means, weights = np.random.default_rng(0).normal(size=(4, 30)), np.array([0.7, 0, 0.1, 0.2])
    differences = means - weights @ means
    np.testing.assert_allclose(fit_mixture_weights(differences @ differences.T), weights, atol=1e-6)
