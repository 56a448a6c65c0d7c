import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.exceptions import AmbiguousInputError, InputMismatchError
from radarshot.io import load

ANTENNAS = {"tx_antenna_mask": 0b101, "rx_antenna_mask": 0b0110}


def test_frames_are_the_mean_of_their_sweeps(write_acconeer):
    (expected,) = write_acconeer("a.h5", {}).mean(2)
    echoes = load("a.h5")
    assert_allclose(echoes.values, expected)
    assert (echoes.cell_size, echoes.gain) == (pytest.approx(0.06), "keep")
    assert_allclose(load("a.h5", range_gate=(0.3, 0.6)).values, expected[:, 2:7])
    expected = write_acconeer("a.h5", {}, sensor_count=2).mean(2)
    assert_allclose(load("a.h5").values, expected.swapaxes(0, 1))


def test_slow_time_is_kept_with_its_timing(write_acconeer):
    expected = write_acconeer("a.h5", {})
    clip = load("a.h5", slow_time="keep")
    assert_array_equal(clip.values, expected.reshape(1, 1, 24, 20))
    assert clip.spec.slow_time == (4, 0.001, 0.02, 60.5e9)


def test_subsweeps_with_different_steps_have_no_cell_size(write_acconeer):
    first = {"start_point": 40, "step_length": 8, "num_points": 14}
    (expected,) = write_acconeer(
        "a.h5", first, {"start_point": 150, "step_length": 12, "num_points": 23}
    ).mean(2)
    assert (load("a.h5").shape, load("a.h5").cell_size) == ((6, 37), None)
    second = load("a.h5", parameter=2)
    assert_allclose(second.values, expected[:, 14:])
    assert second.cell_size == pytest.approx(0.03)


def test_loopback_subsweep_is_read_only_on_request(write_acconeer):
    (expected,) = write_acconeer(
        "a.h5", {"start_point": 0, "num_points": 1, "enable_loopback": True}, {}
    ).mean(2)
    assert_allclose(load("a.h5").values, expected[:, 1:])
    assert_allclose(load("a.h5", parameter="1,2").values, expected)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"start_point": 560}, "range start"),
        ({"receiver_gain": 4}, "receiver_gain"),
        ({"profile": 2}, "profile"),
    ],
)
def test_recordings_with_different_settings_are_rejected(write_acconeer, change, name):
    write_acconeer("data/cup.h5", {"profile": 1})
    write_acconeer("data/mug.h5", change)
    with pytest.raises(InputMismatchError, match=name):
        load("data")


def test_a212_antenna_pairs_are_channels(write_acconeer):
    (columns,) = write_acconeer("a.h5", ANTENNAS, ANTENNAS | {"start_point": 560}).mean(2)
    echoes = load("a.h5")
    assert echoes.channel_names == ("TX1-RX2", "TX1-RX3", "TX3-RX2", "TX3-RX3")
    for channel in range(4):
        assert_allclose(echoes.values[:, channel], columns[:, channel::4])
    assert (echoes.axis.start, echoes.cell_size) == pytest.approx((0.2, 0.06))


def test_a212_subsweeps_with_different_antennas_need_a_selection(write_acconeer):
    write_acconeer("a.h5", ANTENNAS, ANTENNAS | {"tx_antenna_mask": 2})
    with pytest.raises(AmbiguousInputError, match="different antennas"):
        load("a.h5")
    assert load("a.h5", parameter=2).channel_names == ("TX2-RX2", "TX2-RX3")


def test_measured_recordings(reference_data):
    pole, waste_bin, reflectors = (
        load(reference_data / f"formats/acconeer/{name}.h5")
        for name in ("parking_pole", "waste-level-empty", "a212_corner_reflectors")
    )
    assert (pole.shape, waste_bin.shape, reflectors.shape) == ((86, 47), (104, 37), (111, 12, 80))
    assert_allclose([pole.axis.start, pole.cell_size], [0.2, 0.06], atol=1e-3)
    assert_array_equal(reflectors.values[0, :2, 0], [-288 - 97j, 552 + 28j])
    assert abs(reflectors.values).mean((0, 1)).argmax() == 50
