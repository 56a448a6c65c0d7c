import numpy as np
import pytest

from radarshot import dsp


@pytest.mark.parametrize(("count", "sigma"), [(32, 1.0), (21, 0.3), (2, 1.0)])
def test_choi_williams_equals_the_direct_sum(count, sigma):
    x, t = np.random.default_rng(0).normal(size=2 * count).view(complex), np.arange(count)
    expected = np.zeros((count, count), complex) + np.abs(x) ** 2
    for m in (m for m in range(-count, count) if m):
        u = t[abs(m) : count - abs(m)]
        kernel = np.sqrt(sigma / (16 * np.pi * m**2)) * np.exp(-sigma * (u - t[:, None]) ** 2 / (16 * m**2))
        expected += np.exp(-2j * np.pi * t[:, None] * m / count) * (kernel @ (x[u + m] * x[u - m].conj()))
    image = dsp.choi_williams([[x, 2 * x]], sigma)[0]
    np.testing.assert_allclose(image, [expected.real, 4 * expected.real], atol=1e-5 * np.abs(expected).max())


def test_chirp_mean_frequency_equals_its_instantaneous_frequency():
    t = np.arange(256)
    image = dsp.choi_williams(np.exp(2j * np.pi * (0.1 * t + 0.0004 * t**2)))
    mean = np.angle(np.exp(2j * np.pi * t / 256) @ image) % (2 * np.pi) / (4 * np.pi)
    np.testing.assert_allclose(mean[20:-20], 0.1 + 0.0008 * t[20:-20], atol=1e-5)
