"""Ground-penetrating radar profiles from GSSI, Sensors & Software and MALÅ: one impulse response a trace."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from radarshot.echoes.axis import SPEED_OF_LIGHT
from radarshot.exceptions import FileFormatError
from radarshot.io.lazy_arrays import LazyArray, map_rows, translate_parser_errors
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock, check_size
from radarshot.io.readers.binary_records import SplitFile
from radarshot.io.recording_layout import find_sibling

# The fields of GSSI's header that are read, with their types and byte offsets. Each channel has a header.
_DZT_FIELDS = {
    "data_offset": ("<u2", 2),
    "sample_count": ("<u2", 4),
    "bit_count": ("<u2", 6),
    "traces_per_second": ("<f4", 10),
    "traces_per_meter": ("<f4", 14),
    "window_ns": ("<f4", 26),
    "channel_count": ("<u2", 52),
    "antenna": ("S14", 98),
}
_DZT_HEADER = np.dtype(_DZT_FIELDS)  # type: ignore[call-overload]
_DZT_HEADER_BYTES = 1024
_DZT_SAMPLE_TYPES = {8: "u1", 16: "<u2", 32: "<i4"}
# A .DT1 trace starts with 32 floats, of which the sixth is the size of a sample.
_DT1_HEADER = np.dtype({"sample_size": ("<f4", 20), "end": ("<f4", 124)})  # type: ignore[call-overload]


def read_gssi(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read a .DZT file. Its channels alternate trace by trace."""
    file = SplitFile([path])
    header = file.read_record(_DZT_HEADER)
    offset, sample_count, bit_count, channel_count = (
        int(header[name]) for name in ("data_offset", "sample_count", "bit_count", "channel_count")
    )
    if bit_count not in _DZT_SAMPLE_TYPES or not 1 <= channel_count <= 8:
        raise FileFormatError(
            f"not a valid GSSI file: its header declares {channel_count} channels of {bit_count}-bit samples."
        )
    names = [str(number + 1) for number in range(channel_count)]
    selected = options.select_parameters(names, ",".join(names)) if channel_count > 1 else names
    indices = [names.index(name) for name in selected]
    headers = [file.read_record(_DZT_HEADER, index * _DZT_HEADER_BYTES) for index in indices]
    windows = [float(channel["window_ns"]) or float(header["window_ns"]) for channel in headers]

    def center_samples(traces: np.ndarray) -> np.ndarray:
        values = traces["samples"][:, indices].astype(float if bit_count == 32 else np.float32)
        if bit_count < 32:
            values -= 2 ** (bit_count - 1)
        values[..., :2] = 0  # The first two samples are a trace counter and a marker.
        return values

    trace_type = np.dtype([("samples", _DZT_SAMPLE_TYPES[bit_count], (channel_count, sample_count))])
    offset = _DZT_HEADER_BYTES * (offset if offset < _DZT_HEADER_BYTES else channel_count)
    is_timed = header["traces_per_meter"] == 0 and header["traces_per_second"] > 0
    yield _build_block(
        _open_traces(file, trace_type, center_samples, offset=offset),
        # The channels of a dual-frequency antenna have different windows.
        windows[0] / sample_count if len(set(windows)) == 1 else None,
        axes=("frames", "channels", "samples"),
        channel_names=tuple(selected) if channel_count > 1 else None,
        sensor={
            "antenna": ", ".join(h["antenna"].partition(b"\0")[0].decode("latin-1").strip() for h in headers),
            "time_window": ", ".join(f"{window:g} ns" for window in windows),
        },
        frame_interval=1 / float(header["traces_per_second"]) if is_timed else None,
    )


def read_sensors_and_software(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read a .DT1 file, as its .HD file describes it."""
    file, header = SplitFile([path]), _read_text_header(path, ".HD", "=")
    # The trace headers also have a time window, but not always the right one.
    with translate_parser_errors(".HD file"):
        sample_count, trace_count = int(header["NUMBER OF PTS/TRC"]), int(header.get("NUMBER OF TRACES", 0))
        interval_ns = float(header["TOTAL TIME WINDOW"]) / sample_count
        settings = {"antenna": "NOMINAL FREQUENCY", "transmit_power": "PULSER VOLTAGE (V)"}
        sensor = {name: float(header[key]) for name, key in settings.items() if header.get(key)}
    check_size(1, max(sample_count, 0))
    sample_type = "<f4" if file.read_record(_DT1_HEADER)["sample_size"] == 4 else "<i2"
    trace_type = np.dtype([("header", _DT1_HEADER), ("samples", sample_type, (sample_count,))])
    traces = _open_traces(file, trace_type, lambda rows: rows["samples"].astype(np.float32), trace_count)
    yield _build_block(traces, interval_ns, sensor=sensor)


def read_mala(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read a .rd3 (16-bit) or .rd7 (32-bit) file, as its .rad file describes it."""
    header = _read_text_header(path, ".rad", ":")
    with translate_parser_errors(".rad file"):
        sample_count, trace_count = int(header["SAMPLES"]), int(header.get("LAST TRACE", 0))
        # FREQUENCY is the sample rate in MHz. TIMEWINDOW does not always equal SAMPLES / FREQUENCY.
        interval_ns = 1000 / float(header["FREQUENCY"])
        trace_interval = float(header.get("TIME INTERVAL", 0)) if header.get("TIME FLAG") == "1" else 0
    check_size(1, max(sample_count, 0))
    trace_type = np.dtype([("samples", "<i4" if path.suffix.lower() == ".rd7" else "<i2", (sample_count,))])
    file = SplitFile([path])
    # LAST TRACE may be an index from 0.
    trace_count += file.size == (trace_count + 1) * trace_type.itemsize
    yield _build_block(
        _open_traces(file, trace_type, lambda rows: rows["samples"], trace_count),
        interval_ns,
        sensor={"antenna": header["ANTENNAS"]} if "ANTENNAS" in header else None,
        frame_interval=trace_interval or None,
    )


def _read_text_header(path: Path, suffix: str, separator: str) -> dict[str, str]:
    """Return the keys and values in the header file that accompanies a data file."""
    if (header_path := find_sibling(path, suffix)) is None:
        raise FileFormatError(f"its header file {path.stem}{suffix} is missing. Copy it beside the data.")
    lines = (line.partition(separator) for line in re.split(r"[\r\n]+", header_path.read_text("latin-1")))
    return {key.strip().removeprefix("ï»¿"): value.strip() for key, _, value in lines}


def _open_traces(
    file: SplitFile,
    trace_type: np.dtype,
    get_samples: Callable[[np.ndarray], np.ndarray],
    trace_count: int = 0,
    offset: int = 0,
) -> LazyArray:
    """Return the samples of all traces. Raise unless the file holds `trace_count` of them (0: any count)."""
    size, trace_size = max(file.size - offset, 0), trace_type.itemsize
    if not size or not trace_size or size % trace_size or trace_count not in (0, size // trace_size):
        raise FileFormatError(
            f"the file has {file.size:,} bytes, {size:,} of them data, but its header describes "
            f"{trace_count or 'whole'} traces of {trace_size:,} bytes. The file is truncated, or the header "
            "belongs to another profile."
        )
    return map_rows(get_samples, file.open_records(trace_type, offset))


def _build_block(traces: LazyArray, sample_interval_ns: float | None, **fields: Any) -> RawBlock:
    """Return impulse responses whose cell size is that in vacuum, as the soil's permittivity is unknown."""
    cell_size = None if sample_interval_ns is None else SPEED_OF_LIGHT * sample_interval_ns * 1e-9 / 2
    if cell_size is not None and not 0 < cell_size < np.inf:
        raise FileFormatError(f"the header gives a sample interval of {sample_interval_ns:g} ns. Restore it.")
    return RawBlock(values=traces, origin=Origin.INSTRUMENT, domain="time", cell_size=cell_size, **fields)
