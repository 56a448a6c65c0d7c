import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.exceptions import FileFormatError, InputMismatchError
from radarshot.io import load


@pytest.mark.parametrize("path", ["cup", "cup/RadarIfxAvian_00", "cup/RadarIfxAvian_00/radar.npy"])
def test_recording_loads_without_options_or_labels(write_infineon, path):
    frames = write_infineon("cup")
    echoes = load(path)
    assert_allclose(echoes.values, frames.mean(2))
    assert (echoes.domain, echoes.cell_size, echoes.labels) == ("fmcw", pytest.approx(0.029979, 1e-4), None)
    assert echoes.channel_names == ("TX1-RX1", "TX1-RX2", "TX1-RX3")


def test_slow_time_is_kept_with_its_timing(write_infineon):
    frames = write_infineon("cup")
    clip = load("cup", slow_time="keep")
    assert_array_equal(clip.values[0], np.concatenate(frames, 1))
    assert clip.spec.slow_time == (4, 6e-4, 0.08, 60.5e9)


def test_time_division_doubles_the_channels(write_infineon):
    write_infineon("cup", channel_count=4, mimo_mode="tdm", rx_antennas=[1, 3])
    assert load("cup").channel_names == ("TX1-RX1", "TX1-RX3", "TX2-RX1", "TX2-RX3")


def test_different_gain_is_rejected_only_if_gain_is_kept(write_infineon):
    write_infineon("data/cup")
    write_infineon("data/mug", if_gain_dB=33)
    with pytest.raises(InputMismatchError, match="receiver_gain differs: 33"):
        load("data")
    assert len(load("data", gain="ignore")) == 12


def test_configuration_of_another_recording_is_rejected_with_both_shapes(write_infineon):
    write_infineon("cup", num_samples_per_chirp=64)
    with pytest.raises(FileFormatError, match=r"3 × 4 × 64 .* 6 × 3 × 4 × 32"):
        load("cup")


def test_array_of_the_same_name_without_configuration_is_generic(profiles):
    np.save("radar.npy", profiles)
    assert_array_equal(load("radar.npy").values, profiles)


def test_measured_recording(reference_data):
    path = reference_data / "formats/infineon/recording"
    assert_array_equal(load(path, slow_time="keep").values[0, 0, 0, :4], [1760, 1608, 1516, 1452])
    echoes = load(path)
    assert (echoes.shape, echoes.values[0, 0, 0]) == ((32, 3, 64), 1761.625)
    assert echoes.cell_size == pytest.approx(0.027254, 1e-4)
