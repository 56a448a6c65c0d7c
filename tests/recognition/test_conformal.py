"""The weighted conformal quantile."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radarshot.recognition.conformal import ScoreDistribution


@pytest.mark.parametrize(("count", "rate"), [(10, 0.05), (15, 0.05), (60, 0.05), (60, 0.2), (300, 0.01)])
def test_quantile_is_exceeded_at_the_requested_rate(count, rate):
    samples = np.random.default_rng(0).exponential(size=(1000, count))
    fits = [ScoreDistribution.fit(sample, np.ones(count), 1.0) for sample in samples]
    assert np.mean([np.exp(-fit.compute_upper_quantile(rate)) for fit in fits]) == pytest.approx(
        rate, rel=0.3
    )


def test_equal_weights_give_the_weibull_quantile():
    scores = np.random.default_rng(0).normal(size=39)
    distribution = ScoreDistribution.fit(scores, np.full(39, 0.3), 1.0)
    for rate in (0.03, 0.05, 0.5):
        expected = np.quantile(scores, 1 - rate, method="weibull")
        assert distribution.compute_upper_quantile(rate) == pytest.approx(expected)


def test_weights_balance_a_small_class():
    scores, weights = np.r_[np.zeros(200), np.ones(4)], np.r_[np.full(200, 1 / 200), np.full(4, 1 / 4)]
    assert ScoreDistribution.fit(scores, weights, 1.0).compute_upper_quantile(0.3) == 1


@given(st.integers(1, 40), st.integers(0, 100))
def test_quantile_is_continuous_and_non_increasing(count, seed):
    rng = np.random.default_rng(seed)
    distribution = ScoreDistribution.fit(rng.random(count), rng.uniform(0.5, 1, count), 0.5)
    steps = np.diff([distribution.compute_upper_quantile(rate) for rate in np.geomspace(1e-3, 0.99, 500)])
    assert -0.15 < steps.min() <= steps.max() <= 1e-12
