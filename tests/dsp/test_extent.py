import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radarshot.dsp import noise_floor, target_extent


def make_box_profile(cells, first, length):
    return ((np.arange(cells) - first) % cells < length) + 1e-3


def test_noise_floor_excludes_the_target():
    power = (
        np.random.default_rng(0).exponential(2.0, (50, 1000)) + 100 * make_box_profile(1000, 900, 300).round()
    )
    assert noise_floor(power).mean() == pytest.approx(2, rel=0.05)


@given(st.integers(0, 499), st.integers(1, 49))
def test_extent_is_exact_at_any_circular_shift(first, length):
    assert target_extent(make_box_profile(500, first, length) ** 2) == (first, length)
