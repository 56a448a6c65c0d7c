"""Raw ADC captures of TI's mmWave sensors through a DCA1000 board. TI's SWRA581 describes the layout."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from radarshot.dsp.sampling import sample_evenly
from radarshot.exceptions import FileFormatError
from radarshot.io.axis_order import FRAME_AXES
from radarshot.io.lazy_arrays import LazyArray, format_shape
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock
from radarshot.io.readers.binary_records import SplitFile, name_antenna_pairs, report_loss
from radarshot.io.readers.ti_config import TiConfig, find_config
from radarshot.io.recording_layout import get_recording_stem, is_later_part, list_parts
from radarshot.io.slow_time import SEARCHED_VALUES, add_averaging_note, check_static_scene, needs_motion_check

# Older capture software keeps this header before the payload of each UDP packet.
_PACKET_HEADER = np.dtype([("sequence", "<u4"), ("size", "<u4"), ("offset", "<u4"), ("offset_high", "<u2")])
# The payload of a full packet.
_PAYLOAD_BYTES = 1456
# The most that fits into an Ethernet frame.
_MAX_PAYLOAD_BYTES = 1472
# Frames are decoded in chunks of this size, which stay in the processor's cache.
_CHUNK_BYTES = 2**20
# The search for motion covers one frame in this many, in at least this many groups of `SEARCHED_VALUES`.
_SEARCH_STRIDE = 128
_MIN_SEARCHES = 16

# Returns the bytes of frames `start` to `stop`.
type _FrameReader = Callable[[int, int], np.ndarray]


def read_dca1000(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read a capture as frames × loops × antenna pairs × samples."""
    stem = get_recording_stem(path)
    if (config := find_config(path, stem)) is None:
        raise FileFormatError(
            "a binary DCA1000 capture does not store its own layout. Put the sensor's .cfg file, or the "
            ".mmwave.json file that mmWave Studio exports, beside it."
        )
    if not config.has_only_samples or not config.lanes:
        raise FileFormatError(
            f"{config.path} enables no lane, or adds headers or chirp parameters to the samples. Capture ADC "
            "data only, as with lvdsStreamCfg -1 0 1 0."
        )
    file = SplitFile(list_parts(path))
    if is_later_part(file.paths[0]):
        raise FileFormatError(
            f"an earlier part of this capture is missing. Copy all from {stem}_Raw_0.bin on."
        )
    frame_size = 2 * math.prod(_get_word_shape(config)) * len(config.transmitters) * config.loop_count
    open_frames = _open_packets if _has_packet_headers(file) else _open_payload
    frame_count, read_frames, loss = open_frames(file, frame_size, config)
    if config.bit_count == 16 and np.median(abs(read_frames(0, 1).view("<i2").astype(int))) > 0.8 * 2**15:
        raise FileFormatError(
            "the samples lie at full scale: they are saturated, or offset binary from a TSW1400 board, whose "
            "layout differs. Convert the capture to .npy."
        )
    names = name_antenna_pairs(config.transmitters, config.receivers)
    word_order = _compute_word_order(config)
    block = RawBlock(
        values=_decode_frames(read_frames, frame_count, word_order, config, average=False),
        origin=Origin.INSTRUMENT,
        axes=("frames", "chirps", "channels", "samples"),
        domain="fmcw",
        cell_size=config.max_range / config.sample_count,
        channel_names=names,
        pulse_interval=config.loop_interval,
        notes={"configuration": config.path.name} | (report_loss(path, loss) if loss else {}),
        **config.block_fields,
    )
    if options.keeps_slow_time or config.loop_count == 1:
        yield block
        return
    # Averaging the integer words before they are decoded is several times faster than the general path.
    if needs_motion_check(options):
        _check_sampled_frames(block)
    averages = _decode_frames(read_frames, frame_count, word_order, config, average=True)
    yield add_averaging_note(block.replace(values=averages), config.loop_count)


def _get_word_shape(config: TiConfig) -> tuple[int, int]:
    """Return the number of sample slots of one chirp, and the number of words in each."""
    slots_per_sample = 4 if _has_idle_lanes(config) else len(config.receivers)
    return config.sample_count * slots_per_sample, 1 + config.is_complex


def _has_idle_lanes(config: TiConfig) -> bool:
    """Return whether each receiver has its own lane of four, in which case unused lanes hold zeros."""
    return config.is_interleaved and len(config.lanes) == len(config.receivers) < 4


def _compute_word_order(config: TiConfig) -> np.ndarray:
    """Return the index in a chirp of each word, with shape (receivers, samples, 1 or 2 for I and Q)."""
    slot_count, word_count = _get_word_shape(config)
    lane_count = 4 if _has_idle_lanes(config) else len(config.lanes)
    if slot_count % lane_count:
        raise FileFormatError(f"{slot_count} samples per chirp do not divide among {lane_count} lanes.")
    # All lanes send their I, and then all send their Q.
    order = np.arange(slot_count * word_count).reshape(-1, word_count, lane_count).swapaxes(1, 2)
    if _has_idle_lanes(config):
        order = order[:, np.subtract(config.lanes, 1)]
    if config.is_interleaved:
        order = order.reshape(config.sample_count, -1, word_count).swapaxes(0, 1)
    return order.reshape(-1, config.sample_count, word_count)[..., :: -1 if config.is_q_first else 1]


def _decode_frames(
    read_frames: _FrameReader, frame_count: int, word_order: np.ndarray, config: TiConfig, *, average: bool
) -> LazyArray:
    """Return frames × loops × antenna pairs × samples. With `average`, the mean is the only loop."""
    dtype = np.dtype(np.complex64 if config.is_complex else np.float32)
    chirp_count, chirp_size = len(config.transmitters), math.prod(_get_word_shape(config))
    loop_count, channel_count = 1 if average else config.loop_count, chirp_count * len(word_order)
    chunk_frames = max(_CHUNK_BYTES // (2 * chirp_size * chirp_count * config.loop_count), 1)
    indices, unused_bits = word_order.ravel(), 16 - config.bit_count

    def read_rows(start: int, stop: int) -> np.ndarray:
        # In memory the channel varies slowest, as it does in a recording, which then needs no copy.
        frames = np.empty((channel_count, stop - start, loop_count, config.sample_count), dtype)
        frames = frames.transpose(1, 2, 0, 3)
        for first in range(start, stop, chunk_frames):
            words = read_frames(first, min(first + chunk_frames, stop)).view("<i2")
            if unused_bits:  # sign extension
                words = words << unused_bits >> unused_bits
            words = words.reshape(-1, config.loop_count, chirp_count, chirp_size)
            if average:
                words = words.sum(1, np.int32, keepdims=True) / config.loop_count
            output = frames[first - start :][: len(words)].view(np.float32)
            output[...] = words.take(indices, -1, mode="wrap").reshape(output.shape)
        return frames

    return LazyArray((frame_count, loop_count, channel_count, config.sample_count), dtype, read_rows)


def _check_sampled_frames(block: RawBlock) -> None:
    """Search evenly spaced frames for a moving target, which averaging would cancel."""
    frame_count = block.values.shape[0]
    search_frames = max(SEARCHED_VALUES * frame_count // block.values.size, 1)
    frames = sample_evenly(
        np.arange(frame_count), max(frame_count // _SEARCH_STRIDE, _MIN_SEARCHES * search_frames)
    )
    for rows in np.array_split(frames, math.ceil(len(frames) / search_frames)):
        values = np.concatenate([block.values[row : row + 1] for row in rows]).swapaxes(1, 2)
        check_static_scene(block.replace(values=values, axes=FRAME_AXES, sources=list(map(str, rows))))


def _open_payload(file: SplitFile, frame_size: int, config: TiConfig) -> tuple[int, _FrameReader, str]:
    """Return the frame count of a headerless capture, its reader, and a description of any skipped data."""
    frame_count, remainder = divmod(file.size, frame_size)
    # An endless capture is stopped after any packet, which need not end a frame.
    is_stopped = config.frame_count == 0 and file.size % _PAYLOAD_BYTES == 0
    if not frame_count or (remainder and not is_stopped) or config.frame_count not in (0, frame_count):
        raise _build_size_error(file.size, frame_size, config)
    loss = f"the last frame, which has {remainder:,} of its {frame_size:,} bytes" if remainder else ""
    return frame_count, lambda start, stop: file.read(start * frame_size, stop * frame_size), loss


def _has_packet_headers(file: SplitFile) -> bool:
    """Return whether the file starts with a header whose byte offset matches its sequence number."""
    if file.size < _PACKET_HEADER.itemsize:
        return False
    sequence, size, offset, offset_high = file.read_record(_PACKET_HEADER).item()
    return 256 <= size <= _MAX_PAYLOAD_BYTES and offset + (offset_high << 32) == (sequence - 1) * size


def _open_packets(file: SplitFile, frame_size: int, config: TiConfig) -> tuple[int, _FrameReader, str]:
    """Like `_open_payload`, for packets with headers. They are sorted, and incomplete frames are skipped."""
    header_size, payload_size = _PACKET_HEADER.itemsize, int(file.read_record(_PACKET_HEADER)["size"])
    stride = header_size + payload_size

    def read_packets(start: int, stop: int) -> np.ndarray:
        data = file.read(start * stride, min(stop * stride, file.size))
        return np.pad(data, (0, -len(data) % stride)).reshape(-1, stride)

    packet_count, step = math.ceil((file.size - header_size) / stride), _CHUNK_BYTES // stride
    chunks = (read_packets(n, min(n + step, packet_count)) for n in range(0, packet_count, step))
    headers = np.concatenate([chunk[:, :header_size].copy() for chunk in chunks] or [np.zeros(0)])
    headers = headers.view(_PACKET_HEADER).ravel()
    numbers, positions = np.unique(headers["sequence"].astype(int) - 1, return_index=True)
    if not packet_count or (headers["size"][:-1] != payload_size).any() or numbers[-1] > 100 * packet_count:
        raise FileFormatError(
            f"the headers of its {packet_count:,} packets of {payload_size:,} bytes are corrupt."
        )
    # Only the last packet in the file may be short.
    shortfall = packet_count * stride - file.size
    if shortfall > 0 and positions[-1] != packet_count - 1:
        numbers, positions = numbers[positions < packet_count - 1], positions[positions < packet_count - 1]
        shortfall = 0
    size = int(numbers[-1] + 1) * payload_size - max(shortfall, 0)
    if size < frame_size or size > (config.frame_count or math.inf) * frame_size:
        raise _build_size_error(size, frame_size, config)
    offsets = np.arange(size // frame_size) * frame_size
    first_packets, last_packets = offsets // payload_size, (offsets + frame_size - 1) // payload_size
    lower, upper = np.searchsorted(numbers, [first_packets, last_packets + 1])
    complete = np.flatnonzero(upper - lower == last_packets - first_packets + 1)
    expected_count = config.frame_count or math.ceil(size / frame_size)
    if not len(complete):
        raise FileFormatError(f"each of its {expected_count:,} frames lacks a packet. Capture again.")

    def read_frame(frame: int) -> np.ndarray:
        rows = positions[lower[frame] : upper[frame]]
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        payload = np.concatenate([read_packets(run[0], run[-1] + 1)[:, header_size:] for run in runs])
        return payload.ravel()[offsets[frame] % payload_size :][:frame_size]

    lost_count = expected_count - len(complete)
    loss = f"{lost_count:,} of {expected_count:,} frames, which lack packets" if lost_count else ""
    return len(complete), lambda start, stop: np.concatenate([*map(read_frame, complete[start:stop])]), loss


def _build_size_error(size: int, frame_size: int, config: TiConfig) -> FileFormatError:
    shape = (config.loop_count, len(config.transmitters), len(config.receivers), config.sample_count)
    return FileFormatError(
        f"the capture has {size:,} bytes, or {size / frame_size:.6g} frames, but {config.path} describes "
        f"{config.frame_count or 'whole'} frames of {frame_size:,} bytes ({format_shape(shape)}: loops × "
        f"transmitters × receivers × {'complex' if config.is_complex else 'real'} samples). The file is "
        "truncated, or the configuration belongs to another capture."
    )
