"""Recordings of Novelda's XeThru X4 impulse radar, from XeThru Explorer or ModuleConnector."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from radarshot.exceptions import AmbiguousInputError, FileFormatError, Option
from radarshot.io.lazy_arrays import LazyArray, map_rows
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock, check_size
from radarshot.io.readers.binary_records import SplitFile, report_loss
from radarshot.io.recording_layout import list_parts

# The frame headers. `count` is the number of complex bins, or of floats. Lengths are in meters.
_BASEBAND_HEADER = np.dtype(
    [("counter", "<u4"), ("count", "<u4")]
    + [(name, "<f4") for name in ("bin_length", "sample_rate", "carrier_frequency", "range_offset")]
)
_FLOAT_HEADER = np.dtype([("content_id", "<u4"), ("counter", "<u4"), ("count", "<u4")])
# The chip samples at 23.328 GHz, and decimates by 8 to baseband. Its maker rounds c to 3e8 m/s.
_RF_CELL_SIZE = 3e8 / (2 * 23.328e9)
_DECIMATION = 8
# The timestamps in this many bytes of the recorder's index give the frame rate.
_INDEX_BYTES = 2**15


def read_baseband(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read xethru_baseband_iq_*.dat as complex range profiles."""
    header, samples, fields = _open_frames(path, _BASEBAND_HEADER, floats_per_count=2)
    yield RawBlock(
        values=map_rows(_combine_halves, samples),
        domain="range",
        cell_size=float(header["bin_length"]),
        range_start=float(header["range_offset"]),
        sensor={"carrier_frequency": header["carrier_frequency"]},
        carrier_frequency=float(header["carrier_frequency"]),
        **fields,
    )


def read_floats(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read xethru_datafloat_*.dat, which does not say whether the chip's down-conversion was on."""
    _, samples, fields = _open_frames(path, _FLOAT_HEADER, floats_per_count=1)
    # An odd number of floats cannot be I and Q.
    domain = "time" if samples.shape[1] % 2 else options.get("domain")
    if domain == "time":
        yield RawBlock(values=samples, domain=domain, cell_size=_RF_CELL_SIZE, **fields)
    elif domain == "range":
        values = map_rows(_combine_halves, samples)
        yield RawBlock(values=values, domain=domain, cell_size=_RF_CELL_SIZE * _DECIMATION, **fields)
    else:
        raise AmbiguousInputError(
            t"a XeThru datafloat file does not say what its {samples.shape[1]} floats per frame are. Set "
            t"{Option('domain', 'time')} for RF samples or, if down-conversion was on, "
            t"{Option('domain', 'range')} for I and Q."
        )


def _open_frames(
    path: Path, header_type: np.dtype, floats_per_count: int
) -> tuple[np.void, LazyArray, dict[str, Any]]:
    """Return the first frame's header, the floats of all frames, and the common fields of `RawBlock`."""
    file = SplitFile(list_parts(path))
    header = file.read_record(header_type)
    float_count = int(header["count"]) * floats_per_count
    frame_size = header_type.itemsize + 4 * float_count
    if frame_size > file.size:
        raise FileFormatError(
            f"the file has {file.size:,} bytes, but its first XeThru frame needs {frame_size:,}."
        )
    check_size(file.size // frame_size, float_count)
    settings = [name for name in header_type.names or () if name not in ("counter", "content_id")]

    def get_samples(frames: np.ndarray) -> np.ndarray:
        if any((frames["header"][name] != header[name]).any() for name in settings):
            raise FileFormatError(
                f"not all XeThru frames have the {frame_size:,} bytes and the range of the first. "
                "The file is corrupt, or the settings changed. Record it again."
            )
        return frames["samples"]

    frames = file.open_records(np.dtype([("header", header_type), ("samples", "<f4", (float_count,))]))
    loss = f"the last frame, which has {file.size % frame_size:,} of its {frame_size:,} bytes"
    fields = {
        "origin": Origin.INSTRUMENT,
        "gain": "keep",
        "frame_interval": _read_frame_interval(path.with_name("xethru_recording_meta.dat"), frame_size),
        "notes": report_loss(path, loss) if file.size % frame_size else {},
    }
    return header, map_rows(get_samples, frames), fields


def _combine_halves(samples: np.ndarray) -> np.ndarray:
    """Convert rows of all I and then all Q to complex numbers."""
    return np.stack(np.split(samples, 2, 1), -1).view(np.complex64)[..., 0]


def _read_frame_interval(index_path: Path, frame_size: int) -> float | None:
    """Return the mean seconds between frames, from the recorder's index file if there is one."""
    if not index_path.is_file():
        return None
    # An entry is the byte 1, a data type, the frame's size, a file number, two offsets and a time in ms.
    entry = rb"\x01.{4}" + re.escape(struct.pack("<I", frame_size)) + rb".{20}(.{4})"
    with index_path.open("rb") as stream:
        times = np.frombuffer(b"".join(re.findall(entry, stream.read(_INDEX_BYTES), re.DOTALL)), "<u4")
    intervals = np.diff(times.astype(int))
    return float(intervals.mean()) / 1000 if intervals.any() and intervals.min() >= 0 else None
