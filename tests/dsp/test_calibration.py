import numpy as np
import pytest

from radarshot import Echoes
from radarshot.dsp.calibration import calibrate
from radarshot.exceptions import InputMismatchError, InvalidParameterError

RNG = np.random.default_rng(0)
TARGETS, BACKGROUND = RNG.normal(size=(5, 2, 32)), RNG.normal(size=(1, 2, 32))


def test_background_channels_are_matched_by_name():
    echoes = Echoes(TARGETS + BACKGROUND, domain="time", channel_names=["rx1", "rx2"])
    background = Echoes(BACKGROUND[:, ::-1], domain="time", channel_names=["rx2", "rx1"])
    np.testing.assert_allclose(calibrate(echoes, background=background).values, TARGETS, atol=1e-6)


@pytest.mark.parametrize("changes", [{"range_start": 3.0}, {"sensor": {"receiver_gain": 20}}])
def test_background_with_other_settings_is_rejected_even_if_gain_is_ignored(changes):
    echoes = Echoes(np.abs(TARGETS), cell_size=0.1, range_start=2.0, sensor={"receiver_gain": 10})
    with pytest.raises(InputMismatchError, match="range start|receiver_gain"):
        calibrate(echoes, background=echoes.replace(**changes))


@pytest.mark.parametrize("pulse_counts", [None, [4, 2]])
def test_clip_background_is_averaged_over_its_recorded_pulses(pulse_counts):
    clips = np.random.default_rng(1).normal(size=(3, 2, 6, 32))
    empty_scene = np.tile(BACKGROUND[:, :, None], (2, 1, 4, 1))
    if pulse_counts:
        empty_scene[1, :, 2:] = 0
    background = Echoes(empty_scene, domain="time", pulse_counts=pulse_counts)
    actual = calibrate(Echoes(clips + BACKGROUND[:, :, None], domain="time"), background=background)
    np.testing.assert_allclose(actual.values, clips, atol=1e-6)


def test_gate_is_measured_from_range_start_and_moves_it():
    gated = calibrate(Echoes(TARGETS, domain="time", cell_size=0.1, range_start=2.0), gate=(2.95, 4.0))
    np.testing.assert_array_equal(gated.values, TARGETS[..., 10:21])
    assert gated.range_start == pytest.approx(3.0)


def test_gate_on_spectrograms_is_rejected():
    with pytest.raises(InvalidParameterError, match="needs a range axis"):
        calibrate(Echoes(np.abs(TARGETS)[:, None], domain="doppler"), gate=(1, 2))
