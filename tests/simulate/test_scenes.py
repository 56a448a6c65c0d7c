import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import radarshot as rs
from radarshot.simulate.profile_synthesis import Radar, synthesize_profiles
from radarshot.simulate.scenes import simulate_random_scene


def test_scatterers_add_coherently_in_one_look_and_in_power_in_many():
    def compute_peak_power(gap, looks):
        radar = Radar(cells=64, resolution=2, wavelength=0.01, looks=looks)
        ranges = np.array([[10, 10 + gap]])
        power = synthesize_profiles(
            radar, ranges, np.ones((1, 2), np.float32), None, np.random.default_rng(0)
        )[0]
        return power[42]

    assert compute_peak_power(0.0025, 1) < 1e-4 * compute_peak_power(0.005, 1)
    assert compute_peak_power(0.0025, 1e12) == pytest.approx(compute_peak_power(0.005, 1) / 2, rel=1e-3)


@given(st.integers(0, 2**32))
def test_random_scenes_are_valid_echoes(seed):
    scene, azimuth = simulate_random_scene(np.random.default_rng(seed), 3, 4)
    assert len(rs.Echoes(scene.reshape(12, -1), azimuth=azimuth.ravel())) == 12
