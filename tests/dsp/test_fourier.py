import numpy as np
import pytest

from radarshot.dsp.fourier import compute_dft


@pytest.mark.parametrize(("count", "size"), [(16, 40), (201, 402), (300, 300)])
@pytest.mark.parametrize("inverse", [False, True])
def test_dft_equals_the_direct_sum(count, size, inverse):
    real, imag = np.random.default_rng(0).normal(size=(2, 5, 3, count)).astype(np.float32)
    waves = np.exp((2j if inverse else -2j) * np.pi * np.outer(np.arange(count), np.arange(size)) / size)
    for parts, signal in (((real, imag), real + 1j * imag), ((real, None), real)):
        actual = compute_dft(*parts, size, inverse=inverse)
        assert actual[0].dtype == np.float32
        np.testing.assert_allclose(actual[0] + 1j * actual[1], signal @ waves, atol=1e-4)
