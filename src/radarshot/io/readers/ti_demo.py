"""Range profiles in the serial stream of TI's mmWave SDK demo, as the Demo Visualizer records it."""

import re
import struct
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from radarshot.exceptions import AmbiguousInputError, FileFormatError, Option
from radarshot.io.lazy_arrays import LazyArray
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock
from radarshot.io.readers.binary_records import report_loss
from radarshot.io.readers.ti_config import find_config

_MAGIC = bytes([2, 1, 4, 3, 6, 5, 8, 7])
# Magic word, SDK version, packet size, platform, frame number, CPU time, object count, TLV count, sub-frame.
_HEADER = struct.Struct("<8x2xBBII12xII")
# The type and payload size of a type-length-value (TLV) item.
_TLV_HEADER = struct.Struct("<II")
_RANGE_PROFILE_TYPE = 2
# A range profile is log2 of the magnitude in Q9 fixed point.
_FIXED_POINT_SCALE = 512
# The virtual antennas of an xWR16xx with all of its two transmitters and four receivers.
_DEFAULT_ANTENNA_COUNT = 8
_SCAN_BYTES = 2**20


class _Profile(NamedTuple):
    """The location of one range profile in the file."""

    offset: int
    bin_count: int
    subframe: int
    is_antenna_sum: bool


def read_ti_demo(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read one linear range profile from each complete packet."""
    with path.open("rb") as stream:
        profiles, skipped_size = _index_profiles(stream, path.stat().st_size)
        subframes = sorted({str(profile.subframe) for profile in profiles})
        if len(subframes) > 1:
            selected = options.select_parameters(subframes, subframes[0])
            if options.get("parameter") is None or len(selected) > 1:
                raise AmbiguousInputError(
                    t"the mmWave stream has the sub-frames {', '.join(subframes[:4])}. "
                    t"Select one, as in {Option('parameter', subframes[0])}."
                )
            profiles = [profile for profile in profiles if str(profile.subframe) == selected[0]]
        bin_count, *others = sorted({profile.bin_count for profile in profiles})
        if others:
            raise FileFormatError(
                f"the mmWave stream has profiles of {bin_count} and of {others[0]} bins. "
                "Record each configuration in its own file."
            )
        config = find_config(path, path.stem) if len(subframes) == 1 else None
        # The range FFT is padded to a power of two. Real samples give half as many bins.
        fft_size = 1 << (config.sample_count - 1).bit_length() if config else bin_count
        if config and bin_count not in (fft_size, fft_size if config.is_complex else fft_size // 2):
            raise FileFormatError(
                f"the mmWave stream has profiles of {bin_count} bins, but {config.path} has "
                f"{config.sample_count} samples per chirp. Save its own configuration as {path.stem}.cfg."
            )
        antenna_count = len(config.transmitters) * len(config.receivers) if config else _DEFAULT_ANTENNA_COUNT
        scale = _FIXED_POINT_SCALE * (antenna_count if profiles[0].is_antenna_sum else 1)

        def read_rows(start: int, stop: int) -> np.ndarray:
            levels = np.empty((stop - start, bin_count), "<u2")
            for row, profile in zip(levels, profiles[start:stop], strict=True):
                stream.seek(profile.offset)
                stream.readinto(row.data)
            return np.exp2(levels / scale)

        loss = f"{skipped_size:,} bytes of incomplete packets"
        yield RawBlock(
            values=LazyArray((len(profiles), bin_count), np.dtype(float), read_rows),
            origin=Origin.INSTRUMENT,
            domain="range",
            gain="keep",
            cell_size=config.max_range / fft_size if config else None,
            notes={"configuration": config.path.name if config else "none found, so the cell size is unknown"}
            | (report_loss(path, loss) if skipped_size else {}),
            **(config.block_fields if config else {}),
        )


def _index_profiles(stream: IO[bytes], file_size: int) -> tuple[list[_Profile], int]:
    """Return the range profiles, and the number of bytes outside complete packets."""
    profiles, complete_size = [], 0
    # A packet is complete if it ends before the next one starts, so a gap loses only its own packet.
    for start, end in pairwise(chain(_find_packets(stream), [file_size])):
        if end - start < _HEADER.size:
            continue
        stream.seek(start)
        minor, major, size, platform, tlv_count, subframe = _HEADER.unpack(stream.read(_HEADER.size))
        if not _HEADER.size <= size <= end - start:
            continue
        is_xwr14xx = platform >> 8 & 0xFF == 0x14
        has_subframe = not is_xwr14xx and (major, minor) != (1, 0)
        offset, found = start + _HEADER.size - 4 * (not has_subframe), []
        for _ in range(tlv_count):
            stream.seek(offset)
            tlv_type, payload_size = _TLV_HEADER.unpack(stream.read(_TLV_HEADER.size).ljust(8, b"\0"))
            offset += _TLV_HEADER.size + payload_size
            if offset > start + size:
                break
            if tlv_type == _RANGE_PROFILE_TYPE and payload_size:
                # Before SDK 3, the DSP sums the logarithms over the virtual antennas and does not divide.
                is_sum = major < 3 and not is_xwr14xx
                found = [_Profile(offset - payload_size, payload_size // 2, subframe * has_subframe, is_sum)]
        else:
            profiles += found
            complete_size += size
    if not profiles:
        raise FileFormatError(
            f"the mmWave demo stream has no range profile: {complete_size:,} of its {file_size:,} bytes are "
            "complete packets. Enable the profile (logMagRange in guiMonitor), and record again."
        )
    return profiles, file_size - complete_size


def _find_packets(stream: IO[bytes]) -> Iterator[int]:
    """Yield the offset of each magic word. The caller may move the stream between offsets."""
    offset = stream.seek(0)
    while len(chunk := stream.read(_SCAN_BYTES + len(_MAGIC) - 1)) >= len(_MAGIC):
        yield from (offset + match.start() for match in re.finditer(_MAGIC, chunk))
        offset = stream.seek(offset + _SCAN_BYTES)
