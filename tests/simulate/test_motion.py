import numpy as np
import pytest

from radarshot.dsp import compute_spectrograms
from radarshot.simulate import moving_targets
from radarshot.simulate.kinematics import PART_COUNT, ParameterSampler, Trajectories, simulate_rotor
from radarshot.simulate.motion import MOTION_SCENES, compute_returns


@pytest.mark.parametrize("scene", MOTION_SCENES)
def test_scenes_are_repeatable_and_rarely_alias(scene):
    clips = moving_targets(scene, count=8, clips=1, seed=3, snr_db=80)
    assert len(set(clips.labels)) == len(clips) == 8
    np.testing.assert_array_equal(clips.values, moving_targets(scene, 8, 1, seed=3, snr_db=80).values)
    maps = compute_spectrograms(clips)
    spectra = maps.power.sum((1, 2))
    assert maps.bins.unit == "m/s"
    assert np.median(spectra[:, [0, 1, -1]].sum(1) / spectra.sum(1)) < 0.01


def test_rod_equals_the_sum_of_point_scatterers_along_it():
    extents = np.linspace(-0.3, 0.3, 41, dtype=np.float32) * np.ones((1, 1, PART_COUNT, 1), np.float32)
    sampler = ParameterSampler(np.random.default_rng(0), 1, 1)
    real, imag = compute_returns(
        sampler, Trajectories(extents / 2, np.ones(1), extents), 100, tip_amplitude=0
    )
    expected = 2 * np.exp(-100j * extents[0, 0, 0, :, None] * (np.arange(2000) + 0.5) / 2000).mean(1)
    actual = (real + 1j * imag)[0, 0, 0]
    np.testing.assert_allclose(actual * 2 / actual[20], expected, atol=1e-3)


def test_rotor_tip_speeds_are_in_the_stated_range():
    time = np.linspace(0, 0.2, 4000, dtype=np.float32)
    tips = simulate_rotor(ParameterSampler(np.random.default_rng(0), 20, 1, variability=0), time).extents
    speeds = np.abs(np.gradient(tips[:, 0, 2], time[1], axis=1)).max(1)
    assert 19.9 < speeds.min() < speeds.max() < 60.1


def test_invalid_parameters_are_rejected():
    with pytest.raises(ValueError, match="gaits, activities"):
        moving_targets("boats")
    with pytest.raises(ValueError, match="at least 1"):
        moving_targets(clips=0)
