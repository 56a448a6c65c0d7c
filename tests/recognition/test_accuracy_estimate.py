import numpy as np
import pytest
from scipy.stats import binomtest

import radarshot as rs


def test_interval_is_the_wilson_interval_of_the_held_out_examples(novel):
    expectation = rs.Recognizer("template").fit(novel[::10]).expectation_
    expected = binomtest(int(expectation.confusion.trace()), 16).proportion_ci(method="wilson")
    assert expectation.interval == pytest.approx(tuple(expected), abs=1e-3)
    assert f"95% interval {expected.low:.0%} to {expected.high:.0%}" in str(expectation)


def test_examples_of_one_group_count_as_one_trial(novel):
    grouped = novel.replace(groups=np.arange(len(novel)) % 2)
    assert rs.Recognizer("template").fit(grouped).expectation_.effective_count == 8


@pytest.mark.parametrize("gain", ["ignore", "keep"])
def test_estimate_states_its_scope_with_any_gain(split, gain):
    expectation = rs.Recognizer("template").fit(split[0].replace(gain=gain)).expectation_
    assert "echoes like the examples only" in str(expectation)


def test_one_example_a_class_has_no_interval(novel):
    assert rs.Recognizer("template").fit(novel[::40]).expectation_.interval is None
