"""The wavelet transform against SciPy's filters."""

import numpy as np
import pytest
from scipy.ndimage import correlate1d

from radarshot.features.wavelet import transform_wavelet


@pytest.mark.parametrize("sample_count", [9, 64, 300])
def test_matrix_and_filter_bank_equal_scipy_correlation(sample_count):
    approximation = np.random.default_rng(0).normal(size=(3, 2, sample_count))
    actual = transform_wavelet(approximation)
    for scale in range(actual.shape[2] // 2):
        filters = np.zeros((2, 2 * 2**scale + 1))
        filters[:, :: 2**scale] = (0.25, 0.5, 0.25), (-0.5, 0, 0.5)
        smoothed, slope = (correlate1d(approximation, taps, mode="nearest") for taps in filters)
        np.testing.assert_allclose(actual[:, :, 2 * scale], approximation - smoothed, atol=1e-6)
        np.testing.assert_allclose(actual[:, :, 2 * scale + 1], slope, atol=1e-6)
        approximation = smoothed
