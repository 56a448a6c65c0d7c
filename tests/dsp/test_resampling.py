import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from radarshot.dsp.resampling import resample


@given(st.integers(8, 700), st.integers(8, 700))
def test_resampling_preserves_constants_and_every_impulse(old, new):
    np.testing.assert_allclose(resample(np.ones(old), new), 1)
    assert resample(np.eye(old), new).max(1).min() > 0


@given(st.integers(1, 300), st.integers(1, 900))
def test_upsampling_interpolates_and_downsampling_preserves_mean_power(coarse, more):
    rng, fine = np.random.default_rng(0), coarse + more
    power = rng.random(coarse)
    between = np.interp(np.arange(fine) * coarse / fine, np.arange(coarse), power, period=coarse)
    np.testing.assert_allclose(resample(power, fine), between, strict=True)
    power = rng.random((2, 3, coarse * (2 + more % 40)))
    np.testing.assert_allclose(resample(power, coarse).mean(-1), power.mean(-1))
