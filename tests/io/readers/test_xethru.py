import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.exceptions import AmbiguousInputError, FileFormatError, RadarshotWarning
from radarshot.io import load


@pytest.mark.parametrize("name", ["xethru_baseband_iq_20200101_000000.dat", "renamed.dat"])
def test_baseband_frames_give_their_axis(write_xethru, name):
    expected = write_xethru(name)
    echoes = load(name)
    assert_array_equal(echoes.values, expected)
    assert_allclose([echoes.cell_size, echoes.axis.start], [0.0514, 0.3], 1e-6)


@pytest.mark.parametrize("name", ["xethru_datafloat_20200101_000000.dat", "renamed.dat"])
def test_float_frames_need_their_domain(write_xethru, name):
    expected = write_xethru(name, is_baseband=False)
    with pytest.raises(AmbiguousInputError, match="down-conversion"):
        load(name)
    assert_array_equal(load(name, domain="range").values, expected)
    assert_array_equal(load(name, domain="time").values, np.hstack([expected.real, expected.imag]))


def test_parts_are_one_recording_with_the_frame_rate_of_the_index(write_xethru):
    directory = Path("xethru_recording_20200101_000000_a")
    parts = [write_xethru(directory / f"xethru_baseband_iq_20200101_00{n}000.dat", n) for n in (0, 3)]
    entries = (struct.pack("<BIQQQI", 1, 2, 152, 152 * n, 152 * n + 152, 25 * n) for n in range(6))
    (directory / "xethru_recording_meta.dat").write_bytes(bytes(100) + b"".join(entries))
    clip = load(directory, slow_time="keep")
    assert_array_equal(clip.values, np.concatenate(parts)[None, None])
    assert (clip.pulse_interval, clip.carrier_frequency) == pytest.approx((0.025, 7.29e9))


def test_incomplete_last_frame_is_skipped_with_a_warning(write_xethru):
    expected = write_xethru("a.dat")
    Path("a.dat").write_bytes(Path("a.dat").read_bytes()[:-52])
    with pytest.warns(RadarshotWarning, match="100 of its 152 bytes"):
        assert_array_equal(load("a.dat").values, expected[:5])


def test_misaligned_frames_are_rejected(write_xethru):
    write_xethru("a.dat")
    data = Path("a.dat").read_bytes()
    Path("a.dat").write_bytes(data[:200] + data[208:] + bytes(8))
    with pytest.raises(FileFormatError, match="152 bytes"):
        load("a.dat")


def test_measured_recording(reference_data):
    echoes = load(reference_data / "formats/xethru")
    assert (echoes.shape, abs(echoes.values).mean(0).argmax(), echoes.labels) == ((2920, 26), 11, None)
    expected = [0.0514403, 0.334321, 0.00202458 - 0.0014856j]
    assert_allclose([echoes.cell_size, echoes.axis.start, echoes.values[0, 0]], expected, 1e-5)
