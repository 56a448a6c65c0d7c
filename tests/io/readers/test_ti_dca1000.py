import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.exceptions import AmbiguousInputError, FileFormatError, RadarshotWarning
from radarshot.io import load, load_batches

FRAME_SIZE = 4 * 2 * 4 * 32 * 4


def to_averages(values):
    return values.mean(1).reshape(len(values), -1, 32)


def add_packet_headers(data, size=1456):
    payloads = [data[start : start + size] for start in range(0, len(data), size)]
    return [struct.pack("<IIIH", n + 1, len(part), n * size, 0) + part for n, part in enumerate(payloads)]


@pytest.mark.parametrize("config_name", ["radar.cfg", "a.mmwave.json"])
@pytest.mark.parametrize(("is_complex", "swap"), [(1, 0), (1, 1), (0, 1)])
@pytest.mark.parametrize(
    ("receivers", "lanes"), [(15, None), (3, None), (15, [0, 1, 2, 3]), (5, [0, 2])], ids=str
)
def test_word_order(write_capture, write_ti_config, config_name, is_complex, swap, receivers, lanes):
    settings = {"is_complex": is_complex, "swap": swap}
    values = write_capture("a.bin", shape=(6, 4, 2, receivers.bit_count()), lanes=lanes, **settings)
    write_ti_config(
        config_name,
        receivers=receivers,
        interleave=int(bool(lanes)),
        lanes=receivers if lanes else 3,
        **settings,
    )
    assert_allclose(load("a.bin").values, to_averages(values))
    clip = load("a.bin", slow_time="keep")
    assert_array_equal(clip.values[0], values.reshape(24, -1, 32).swapaxes(0, 1))


def test_both_configuration_formats_give_one_specification(write_capture, write_ti_config):
    clips = []
    for name in ("a/radar.cfg", "b/radar.mmwave.json"):
        write_capture(write_ti_config(name).with_name("adc_data.bin"))
        clips.append(load(Path(name).parent, slow_time="keep"))
    assert clips[0].spec == clips[1].spec
    assert clips[0].cell_size == pytest.approx(299_792_458 * 5e6 / (2 * 50e12 * 32))
    assert clips[0].spec.slow_time == pytest.approx((4, 200e-6, 0.05, 77.41e9))
    assert clips[0].channel_names[3:5] == ("TX1-RX4", "TX3-RX1")
    assert (clips[0].sensor["receiver_gain"], clips[0].sensor["slope"]) == ("30", "5e+13")


def test_repeated_transmitter_sequence_counts_as_loops(write_capture, write_ti_config):
    write_ti_config("a.cfg", transmitters=(1, 4, 1, 4))
    assert_allclose(to_averages(write_capture("a.bin", shape=(6, 8, 2, 4))), load("a.bin").values)


def test_twelve_bit_samples_are_sign_extended(write_capture, write_ti_config):
    values = write_capture("a.bin")
    write_ti_config("a.cfg", bits=0)
    (np.fromfile("a.bin", "<i2") & 0xFFF).tofile("a.bin")
    assert_allclose(load("a.bin").values, to_averages(values))


def test_offset_binary_is_rejected(write_capture, write_ti_config):
    write_capture("a.bin")
    write_ti_config("a.cfg")
    (np.fromfile("a.bin", "<u2") ^ 0x8000).tofile("a.bin")
    with pytest.raises(FileFormatError, match="offset binary"):
        load("a.bin")


def test_moving_target_is_not_averaged_by_default(write_capture, write_ti_config):
    write_capture("a.bin", shape=(6, 16, 2, 4), doppler_bin=2)
    write_ti_config("a.cfg", transmitters=(1, 4) * 4)
    with pytest.raises(AmbiguousInputError, match="moving target"):
        load("a.bin")
    assert len(load("a.bin", slow_time="average")) == 6


@pytest.mark.parametrize("has_headers", [False, True])
@pytest.mark.parametrize("path", [".", "adc_data_Raw_0.bin"])
def test_parts_that_split_a_frame_are_joined(write_capture, write_ti_config, path, has_headers):
    values = write_capture("whole")
    write_ti_config("a.cfg")
    data = Path("whole").read_bytes()
    if has_headers:
        packets = add_packet_headers(data)
        packets[3:5] = packets[4], packets[3]
        data = b"".join(packets)
    for number, start in enumerate(range(0, len(data), 2000)):
        Path(f"adc_data_Raw_{number}.bin").write_bytes(data[start : start + 2000])
    Path("adc_data_Raw_LogFile.csv").write_text("Start record configuration : \n")
    assert_allclose(load(path).values, to_averages(values))
    Path("adc_data_Raw_0.bin").unlink()
    with pytest.raises(FileFormatError, match="earlier part"):
        load("adc_data_Raw_1.bin")


def test_lost_and_truncated_packets_lose_only_their_frames(write_capture, write_ti_config):
    values = write_capture("a.bin")
    write_ti_config("a.cfg")
    packets = add_packet_headers(Path("a.bin").read_bytes())
    Path("a.bin").write_bytes(b"".join(packets[:4] + packets[5:])[:-9])
    with pytest.warns(RadarshotWarning, match="2 of 6 frames"):
        assert_allclose(load("a.bin").values, to_averages(values)[[0, 2, 3, 4]])


def test_endless_capture_that_stops_after_a_packet_loses_its_last_frame(write_capture, write_ti_config):
    values = write_capture("a.bin")
    write_ti_config("a.cfg", frames=0)
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[: 15 * 1456])
    with pytest.warns(RadarshotWarning, match="1,360 of its 4,096 bytes"):
        assert_allclose(load("a.bin").values, to_averages(values)[:5])


@pytest.mark.parametrize(
    ("size", "settings"),
    [(24_000, {}), (24_000, {"frames": 0}), (5 * FRAME_SIZE, {}), (24_576, {"receivers": 3})],
)
def test_size_mismatch_names_both_sizes(write_capture, write_ti_config, size, settings):
    write_capture("a.bin")
    write_ti_config("a.cfg", **settings)
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[:size])
    with pytest.raises(FileFormatError, match=rf"{size:,} bytes.*a\.cfg describes .* of (4,096|2,048) bytes"):
        load("a.bin")


def test_configuration_is_chosen_by_name_and_then_by_distance(write_capture, write_ti_config):
    values = write_capture("data/cup/a.bin")
    with pytest.raises(FileFormatError, match=r"Put the sensor's \.cfg"):
        load("data")
    write_ti_config("data/radar.cfg")
    assert_allclose(load("data").values, to_averages(values))
    write_ti_config("data/other.cfg", swap=0)
    with pytest.raises(FileFormatError, match=r"different configurations: other\.cfg, radar\.cfg"):
        load("data")
    shutil.copy("data/radar.cfg", "data/a.cfg")
    assert_allclose(load("data").values, to_averages(values))


@pytest.mark.parametrize(
    ("line", "error_pattern"),
    [
        ("lvdsStreamCfg -1 1 1 0", "adds headers"),
        ("advFrameCfg 2 0 0 1 0", "advanced frames"),
        ("profileCfg 1 77 40 5 60 0 0 20 1 32 5000 0 0 30\nchirpCfg 1 1 1 0 0 0 0 4", "several profiles"),
    ],
)
def test_unsupported_configuration_is_named(write_capture, write_ti_config, line, error_pattern):
    write_capture("a.bin")
    path = write_ti_config("a.cfg")
    path.write_text(f"{path.read_text()}\n{line}")
    with pytest.raises(FileFormatError, match=error_pattern):
        load("a.bin")


def test_batches_equal_the_whole_capture(write_capture, write_ti_config, monkeypatch):
    values = write_capture("a.bin")
    write_ti_config("a.cfg")
    monkeypatch.setattr("radarshot.io.raw_block.BATCH_VALUES", 512)
    monkeypatch.setattr("radarshot.io.readers.ti_dca1000._CHUNK_BYTES", FRAME_SIZE)
    batches = [batch.values for batch in load_batches("a.bin")]
    assert len(batches) == 3
    assert_allclose(np.concatenate(batches), to_averages(values))


def test_measured_frame(reference_data):
    shutil.copy(reference_data / "formats/ti/one_frame_payload.bin", "a.bin")
    commands = "channelCfg 1 1 0\nadcbufCfg -1 0 1 1 1\nprofileCfg 0 77 7 7 57 0 0 70 1 256 5209 0 0 30\n"
    Path("a.cfg").write_text(commands + "chirpCfg 0 0 0 0 0 0 0 1\nframeCfg 0 0 16 1 100 1 0")
    chirps = load("a.bin", slow_time="keep").values[0, 0]
    assert_array_equal(chirps.ravel()[[4065, 3293, 415]], [223 + 120j, -90 - 615j, -88 + 193j])
    assert abs(np.fft.fft(chirps)).mean(0).argmax() == 59
