import numpy as np

from radarshot.dsp.mie import mie_backscatter


def test_mie_series_against_tabulated_cross_sections():
    amplitude = mie_backscatter(1, np.array([1, 2, 10]) * 299_792_458 / (2 * np.pi))
    np.testing.assert_allclose(4 * np.abs(amplitude) ** 2, [3.637567, 1.008143, 0.929230], 1e-6)


def test_mie_series_against_the_table(reference_data):
    ka, real, imag, _ = np.loadtxt(reference_data / "scattering/sphere_mie.csv", delimiter=",", skiprows=2).T
    np.testing.assert_allclose(
        mie_backscatter(2, ka * 299_792_458 / (4 * np.pi)), 2 * (real + 1j * imag), 1e-7
    )


def test_mie_series_has_the_rayleigh_and_optical_limits():
    ka = np.array([0, 1e-8, 1e-3, 1000])
    limits = [0, 1.5e-16, 1.5e-6, -0.5 * np.exp(2000j)]
    np.testing.assert_allclose(mie_backscatter(1, ka * 299_792_458 / (2 * np.pi)), limits, 1e-3)
