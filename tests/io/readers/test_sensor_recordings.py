"""What holds for the recordings of every sensor: directory layouts, the commands, and corrupt files."""

import io
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from radarshot.cli import app
from radarshot.exceptions import AmbiguousInputError, RadarshotError
from radarshot.io import load
from radarshot.web.uploads import read_queries

SENSORS = (
    "infineon",
    "cfg",
    "json",
    "packets",
    "demo",
    "xethru",
    "DZT",
    "DT1",
    "rd3",
    "a111",
    "a121",
    "a212",
)


@pytest.fixture
def write_recording(request):
    """Write 6 frames into a directory, under the names that the sensor's software uses."""

    def write_files(sensor, directory, peak=5):
        def call_writer(name, file_name, *arguments):
            return request.getfixturevalue(name)(Path(directory, file_name), *arguments)

        if sensor == "infineon":
            call_writer("write_infineon", "", peak)
        elif sensor in ("cfg", "json", "packets"):
            call_writer("write_ti_config", "a.mmwave.json" if sensor == "json" else "a.cfg")
            call_writer("write_capture", "adc_data_Raw_0.bin", peak)
            Path(directory, "adc_data_LogFile.txt").write_text("API:ChannelConfig,7,15,0,")
            if sensor == "packets":
                path = Path(directory, "adc_data_Raw_0.bin")
                payloads = np.fromfile(path, "<u2").reshape(24, 512)
                np.array(
                    [[n + 1, 0, 1024, 0, 1024 * n, 0, 0, *payloads[n]] for n in range(24)], "<u2"
                ).tofile(path)
        elif sensor == "demo":
            call_writer("write_demo_stream", "xwr68xx_processed_stream_2024_01_01T10_00_00_000.dat", peak)
        elif sensor == "xethru":
            call_writer(
                "write_xethru",
                "xethru_recording_20200101_000000_a/xethru_baseband_iq_20200101_000000.dat",
                peak,
            )
        elif sensor == "a111":
            noise = np.random.default_rng(peak).integers(100, 120, (6, 1, 32))
            call_writer("write_a111", "a.npz", "envelope", noise + 500 * (np.arange(32) == peak))
        elif sensor in ("a121", "a212"):
            call_writer(
                "write_acconeer",
                "a.h5",
                {"tx_antenna_mask": 3, "rx_antenna_mask": 3} if sensor == "a212" else {},
            )
        else:
            call_writer("write_radargram", f"LINE01.{sensor}", 4 * peak)

    return write_files


@pytest.mark.parametrize("sensor", SENSORS)
def test_tree_has_one_class_per_directory_and_no_unread_files(write_recording, sensor):
    write_recording(sensor, "data/cup")
    write_recording(sensor, "data/mug", 9)
    echoes = load("data")
    assert echoes.labels.tolist() == ["cup"] * 6 + ["mug"] * 6
    assert "files not read" not in echoes.notes
    assert load("data", slow_time="keep").labels.tolist() == ["cup", "mug"]


@pytest.mark.parametrize("sensor", ["infineon", "cfg", "xethru"])
def test_numbered_recording_directories_are_not_classes(write_recording, sensor):
    for directory in ("cup/take20240101-100000", "cup/take_2", "mug"):
        write_recording(sensor, f"data/{directory}")
    assert load("data").labels.tolist() == ["cup"] * 12 + ["mug"] * 6


def test_timestamp_of_a_recording_is_not_part_of_its_label(write_infineon):
    for name in ("T72_20240101-100000", "T72_20240101-110000", "bmp20240101-120000"):
        write_infineon(f"data/set/{name}")
    assert load("data").labels.tolist() == ["T72"] * 12 + ["bmp"] * 6


def test_two_named_levels_are_ambiguous_and_the_suggested_pattern_resolves_them(write_infineon):
    for directory in ("hall/cup", "hall/mug", "office/cup"):
        write_infineon(f"data/{directory}")
    with pytest.raises(AmbiguousInputError) as caught:
        load("data")
    for pattern in (caught.value.options[0].value, "*/{label}/*/radar"):
        assert load("data", pattern=pattern).labels[::6].tolist() == ["cup", "mug", "cup"]


def test_copies_and_other_sensors_are_not_read(write_recording, write_capture, write_radargram):
    write_recording("infineon", "a")
    Path("a/CamIntelRealSense_00").mkdir()
    np.save("a/CamIntelRealSense_00/depth.npy", np.ones((4, 4)))
    write_recording("cfg", "b")
    write_capture("b/adc_data.bin")
    write_radargram("c/line.rd3")
    write_radargram("c/line.rd7")
    assert [len(load(directory)) for directory in "abc"] == [6, 6, 6]


@pytest.mark.parametrize("sensor", ["infineon", "cfg", "DT1"])
def test_page_reads_an_uploaded_recording_without_errors_for_its_sidecars(write_recording, sensor):
    write_recording(sensor, "cup")
    files = [(path.as_posix(), io.BytesIO(path.read_bytes())) for path in Path("cup").rglob("*.*")]
    result = read_queries(files, {})
    assert ([len(echoes) for _, echoes in result.parts], result.errors) == ([6], {})


def test_unrelated_binary_file_beside_other_formats_is_listed_as_unread(profiles):
    np.save("a.npy", profiles)
    Path("firmware.bin").write_bytes(bytes(64))
    assert load(".").notes["files not read"] == "firmware.bin"


@pytest.mark.parametrize("sensor", [s for s in SENSORS if s not in ("json", "packets", "a121", "a212")])
def test_commands_need_no_options(write_recording, sensor):
    write_recording(sensor, "data/cup")
    write_recording(sensor, "data/mug", 9)
    write_recording(sensor, "query", 9)
    for command in (
        "inspect data",
        "enroll data -o a.safetensors --model template",
        "identify a.safetensors query",
    ):
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0
    assert result.output.count("mug") >= 5


@pytest.mark.filterwarnings("ignore::radarshot.exceptions.RadarshotWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("sensor", SENSORS)
def test_corrupt_files_load_or_raise_a_clear_error_in_bounded_time_and_memory(write_recording, sensor):
    write_recording(sensor, "data")
    load("data")
    originals = {path: path.read_bytes() for path in sorted(Path("data").rglob("*")) if path.is_file()}
    paths = [path for path in originals if path.name != "meta.json" and path.suffix not in (".csv", ".txt")]
    pieces = [
        b"",
        b"\0" * 4,
        b"\xff" * 4,
        b"\xff\xff\xff\x7f",
        b"\x80",
        b"0",
        b"-",
        b"999999999",
        b"1e999",
        b"\n",
    ]
    rng = np.random.default_rng(0)
    tracemalloc.start()
    try:
        for _ in range(60):
            path = paths[rng.integers(len(paths))]
            data = originals[path]
            start = rng.integers(rng.choice([min(len(data), 64), len(data)]))
            piece = pieces[rng.integers(len(pieces))]
            end = rng.choice([start + len(piece), start + 1, len(data)], p=[0.7, 0.2, 0.1])
            path.write_bytes(data[:start] + piece + data[end:])
            start_time = time.process_time()
            try:
                message = "." if np.isfinite(load("data").values).all() else "The values are not finite"
            except RadarshotError as error:
                message = str(error).partition(" To skip invalid files")[0]
            # What NumPy or Python raises by accident is not a sentence.
            assert message.endswith("."), message
            assert time.process_time() - start_time < 10
            path.write_bytes(data)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
