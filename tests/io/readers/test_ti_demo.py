from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from radarshot.exceptions import AmbiguousInputError, FileFormatError, RadarshotWarning
from radarshot.io import load


@pytest.mark.parametrize(
    ("name", "version", "platform", "factor"),
    [
        ("a.dat", 0x03060000, 0xA6843, 1),
        ("a.bin", 0x03060000, 0xA1843, 1),
        ("a.dat", 0x02010004, 0xA1642, 4),
        ("a.dat", 0x02010004, 0xA1443, 1),
    ],
)
def test_profiles_are_linear_in_each_sdk(write_demo_stream, write_ti_config, name, version, platform, factor):
    expected = write_demo_stream(name, version=version, platform=platform, factor=factor)
    write_ti_config("profile.cfg", transmitters=[1])
    echoes = load(name)
    assert_allclose(echoes.values, expected)
    assert (echoes.cell_size, echoes.gain) == (pytest.approx(0.46843, 1e-4), "keep")
    assert load(name, slow_time="keep").pulse_interval == 0.05


def test_incomplete_packets_are_skipped_with_a_warning(write_demo_stream, monkeypatch):
    monkeypatch.setattr("radarshot.io.readers.ti_demo._SCAN_BYTES", 111)
    expected = write_demo_stream("a.dat")
    data = Path("a.dat").read_bytes()
    Path("a.dat").write_bytes(data[20:300] + data[310:-50])
    with pytest.warns(RadarshotWarning, match="304 bytes"):
        echoes = load("a.dat")
    assert_allclose(echoes.values, expected[[1, 3, 4]])
    assert echoes.cell_size is None


def test_subframes_need_a_selection(write_demo_stream):
    expected = write_demo_stream("a.dat", subframes=2)
    with pytest.raises(AmbiguousInputError, match="sub-frames 0, 1"):
        load("a.dat")
    assert_allclose(load("a.dat", parameter=1).values, expected[1::2])


def test_stream_without_profiles_names_the_setting(write_demo_stream):
    write_demo_stream("a.dat", tlv_type=3)
    with pytest.raises(FileFormatError, match="guiMonitor"):
        load("a.dat")


def test_configuration_of_another_stream_is_rejected(write_demo_stream, write_ti_config):
    write_demo_stream("a.dat")
    path = write_ti_config("a.cfg")
    path.write_text(path.read_text().replace(" 32 ", " 100 "))
    with pytest.raises(FileFormatError, match=r"32 bins.*100 samples"):
        load("a.dat")


def test_measured_stream(reference_data):
    with pytest.warns(RadarshotWarning, match="504 bytes"):
        echoes = load(reference_data / "formats/ti/AWR1642_test_data_SDK_3_6_0.dat")
    assert (echoes.shape, echoes.values.mean(0).argmax()) == ((100, 256), 6)
    assert_allclose(512 * np.log2(echoes.values[0, :4]), [3956, 4231, 3983, 3806])
    assert echoes.cell_size == pytest.approx(0.04357, 1e-3)
