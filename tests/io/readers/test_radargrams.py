from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from radarshot.exceptions import FileFormatError
from radarshot.io import load

CELL_SIZE_PER_NS = 0.149896229


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *[("a.DZT", {"bits": bits}) for bits in (8, 16, 32)],
        ("a.DZT", {"bits": 32, "offset_field": 128}),
        ("a.DZT", {"windows": (32, 32)}),
        *[("a.DT1", {"bits": bits}) for bits in (16, 32)],
        ("a.rd3", {}),
        ("a.rd7", {}),
    ],
    ids=str,
)
def test_traces_are_signed_impulse_responses(write_radargram, name, settings):
    expected = write_radargram(name, **settings)
    echoes = load(name)
    assert_array_equal(echoes.values, expected.squeeze())
    assert (echoes.domain, echoes.cell_size) == ("time", pytest.approx(0.5 * CELL_SIZE_PER_NS))
    clip = load(name, slow_time="keep")
    assert (clip.shape[2], clip.pulse_interval) == (6, None if name == "a.DT1" else 0.02)


def test_last_trace_may_be_an_index_from_zero(write_radargram):
    write_radargram("a.rd3")
    Path("a.rad").write_text(Path("a.rad").read_text().replace("TRACE:6", "TRACE:5"))
    assert len(load("a.rd3")) == 6


def test_channels_with_different_windows_have_a_cell_size_only_alone(write_radargram):
    expected = write_radargram("a.DZT", windows=(32, 64))
    assert load("a.DZT").cell_size is None
    second = load("a.DZT", parameter=2)
    assert_array_equal(second.values, expected[:, 1])
    assert second.cell_size == pytest.approx(CELL_SIZE_PER_NS)


@pytest.mark.parametrize(
    ("name", "lost_size"), [("a.DZT", 10), ("a.DT1", 256), ("a.rd3", 10), ("a.rd3", 128)]
)
def test_truncated_file_names_the_sizes(write_radargram, name, lost_size):
    write_radargram(name)
    size = Path(name).write_bytes(Path(name).read_bytes()[:-lost_size])
    with pytest.raises(FileFormatError, match=f"has {size:,} bytes.* traces of (128|256) bytes"):
        load(name)


@pytest.mark.parametrize(("name", "header_name"), [("a.DT1", "a.HD"), ("a.rd3", "a.rad")])
def test_missing_header_file_is_named(write_radargram, name, header_name):
    write_radargram(name)
    with pytest.raises(FileFormatError, match="only describes a recording"):
        load(header_name)
    Path(header_name).unlink()
    with pytest.raises(FileFormatError, match=f"{header_name} is missing"):
        load(name)


@pytest.mark.parametrize(
    ("name", "shape", "first_samples", "interval_ns"),
    [
        ("FILE____032.DZT", (1040, 512), [0, 0, -1, -1], 48 / 512),
        ("XLINE00.DT1", (164, 1900), [-13703, -15897, -20736, -25264], 0.4),
        ("ten_col.rd3", (10, 512), [2062, 2052, 2051, 2048], 0.41217),
    ],
)
def test_measured_profiles(reference_data, name, shape, first_samples, interval_ns):
    echoes = load(reference_data / "formats/gpr" / name)
    assert (echoes.shape, echoes.values[0, :4].tolist()) == (shape, first_samples)
    assert echoes.cell_size == pytest.approx(interval_ns * CELL_SIZE_PER_NS, 1e-4)
