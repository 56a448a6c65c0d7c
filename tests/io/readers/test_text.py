import io
import os

import pytest
from numpy.testing import assert_array_equal

from radarshot.echoes import Echoes
from radarshot.exceptions import FileFormatError, InvalidInputError
from radarshot.io import load, load_batches


def test_standard_input_yields_rows_as_they_arrive(monkeypatch):
    reading, writing = os.pipe()
    # Waiting for more than was sent then ends the stream, and fails the test rather than hanging it.
    os.set_blocking(reading, False)
    with os.fdopen(reading, "rb") as source, os.fdopen(writing, "wb", buffering=0) as sensor:
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(source))
        batches = load_batches("-")
        sensor.write(b"c0,c1,c2\n0.5,0.25,2\n0.1,0.")
        assert next(batches).values.tolist() == [[0.5, 0.25, 2]]
        sensor.write(b"7,0.3\n")
        second = next(batches)
        assert (second.values.tolist(), second.source(0)) == ([[0.1, 0.7, 0.3]], "standard input row 1")
        sensor.write(b"0.2,0.4,0.1")
        sensor.close()
        assert [batch.values.tolist() for batch in batches] == [[[0.2, 0.4, 0.1]]]


def set_standard_input(monkeypatch, rows, invalid_line, index):
    lines = [",".join(map(str, row)).encode() for row in rows]
    lines.insert(index, invalid_line)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(b"\n".join(lines)))))


INVALID_LINES = {
    "text": b"ERROR: sensor timeout",
    "short": b"0.1,0.2,0.3",
    "open quote": b'"0.1,0.2',
    "undecodable": b"\xff\xfe" + b",0.5" * 63,
    "NaN": b"nan" + b",0.5" * 63,
    "zeros": b"0" + b",0" * 63,
    "negative": b"0.5," * 32 + b"-1" + b",0.5" * 31,
}


@pytest.mark.parametrize("index", [1, 5, 12])
@pytest.mark.parametrize("defect", INVALID_LINES)
def test_invalid_line_does_not_discard_valid_lines(monkeypatch, profiles, defect, index):
    set_standard_input(monkeypatch, profiles, INVALID_LINES[defect], index)
    errors = []
    echoes = Echoes.concatenate(list(load_batches("-", on_error=errors.append)))
    assert_array_equal(echoes.values, profiles)
    assert echoes.sources.tolist() == [f"standard input row {row}" for row in range(13) if row != index]
    assert [f"line {index + 1}" in str(error) or f"row {index}" in str(error) for error in errors] == [True]


def test_invalid_line_warns_at_once_and_raises_at_the_end(monkeypatch, profiles):
    set_standard_input(monkeypatch, profiles, b"ERROR", 5)
    batches = []
    with (
        pytest.warns(UserWarning, match="line 6"),
        pytest.raises(InvalidInputError, match="skipped: 1.*line 6"),
    ):
        batches.extend(load_batches("-"))
    assert sum(map(len, batches)) == 12


def test_invalid_line_ends_a_stream_of_multiline_frames(monkeypatch, frames):
    set_standard_input(monkeypatch, frames.reshape(-1, 64), b"0.1,0.2", 10)
    batches = []
    with pytest.raises(InvalidInputError, match="line 11"):
        batches.extend(load_batches("-", domain="fmcw", axes="frames,antennas=4,samples=64"))
    assert_array_equal(Echoes.concatenate(batches).values, frames[:2])


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", "<i2", "<u2", "<i4", "u1"])
@pytest.mark.parametrize("suffix", ["dat", "csv", "s2p"])
def test_binary_data_is_not_reported_as_an_encoding_error(profiles, dtype, suffix):
    (200 * profiles).astype(dtype).tofile(f"a.{suffix}")
    with pytest.raises(FileFormatError, match="binary") as caught:
        load(f"a.{suffix}")
    assert not caught.value.options
