"""The slow-time axis: average the chirps of each frame, or keep chirps and frames as a recording."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from radarshot.dsp.sampling import sample_evenly
from radarshot.exceptions import AmbiguousInputError, InvalidParameterError, Option
from radarshot.io.axis_order import CLIP_AXES, FRAME_AXES
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import ROW_FIELDS, Assumption, Origin, RawBlock
from radarshot.utils.limits import check_memory

# The axes of a piece of a continuous recording. The first has length 1.
RECORDING_AXES = ("recording", "channels", "chirps", "samples")

# The fields that tell one recording in a file from the next.
_RECORDING_FIELDS = ("labels", "groups", "polarization")
# A Doppler peak is a detection if it is this power ratio (25 dB) above the lower quartile of its range cell.
_DETECTION_THRESHOLD = 300
# The number of array elements of each batch that are searched for motion.
SEARCHED_VALUES = 2**18


def resolve_slow_time(blocks: Iterator[RawBlock], options: ReadOptions) -> Iterator[RawBlock]:
    """Apply the option `slow_time` to the consecutive blocks of one file.

    All pieces of one recording have the same source: the file for its first recording, and otherwise the
    row of the recording's first frame.
    """
    previous_key, source = None, ""
    for block in blocks:
        has_chirps = block.axes == FRAME_AXES
        # Clips, and the rows of a spectrogram, have a time axis that cannot be averaged.
        if block.axes == CLIP_AXES or (block.domain == "doppler" and not has_chirps):
            if options.slow_time == "average":
                raise InvalidParameterError(t"the file holds clips. Remove {Option('slow_time', 'average')}.")
        elif not options.keeps_slow_time:
            yield _average_chirps(block, options) if has_chirps else block
            continue
        if options.frame_rate:
            block = block.replace(frame_interval=1 / options.use("frame_rate"))
        if block.axes == CLIP_AXES or (block.origin is Origin.NATIVE and not options.slow_time):
            yield block
        elif has_chirps and np.ndim(block.labels):
            # Frames that are labeled one by one may be shuffled, so each is a clip.
            yield block.replace(axes=CLIP_AXES, pulses_per_frame=block.values.shape[2])
        else:
            for frames in _split_recordings(block):
                piece = _to_recording(frames)
                key = [piece.variable_name, *(getattr(piece, name) for name in _RECORDING_FIELDS)]
                if key != previous_key:
                    previous_key, source = key, frames.sources[0].removesuffix(" row 0")
                yield piece.replace(sources=source)


def join_recordings(blocks: Iterator[RawBlock]) -> Iterator[RawBlock]:
    """Concatenate the consecutive pieces of each recording along slow time."""
    for source, group in groupby(blocks, lambda block: block.axes == RECORDING_AXES and block.sources):
        if not source:
            yield from group
            continue
        pieces, size = [], 0
        for piece in group:
            size += 2 * piece.values.size * max(piece.values.itemsize, 8)
            check_memory(size, f"The recording {source}", "Split it, or use load_batches.")
            pieces.append(piece.values)
        yield piece.replace(values=np.concatenate(pieces, 2) if len(pieces) > 1 else pieces[0])


def _average_chirps(block: RawBlock, options: ReadOptions) -> RawBlock:
    """Average each frame's chirps coherently. By default, raise if that cancels a moving target."""
    if needs_motion_check(options):
        check_static_scene(block)
    values = block.values.mean(2)
    averaged = block.replace(values=values if values.shape[1] > 1 else values[:, 0], axes=None)
    return add_averaging_note(averaged, block.values.shape[2])


def needs_motion_check(options: ReadOptions) -> bool:
    """Return False if `slow_time`, or earlier echoes such as a recognizer's examples, settle the question."""
    return options.slow_time is None and not options.like


def add_averaging_note(block: RawBlock, chirp_count: int) -> RawBlock:
    """Record that each of the block's frames is the mean of `chirp_count` chirps."""
    return block.add_notes({"chirps": f"{chirp_count} per frame, averaged"})


def check_static_scene(block: RawBlock) -> None:
    """Raise if a block on `FRAME_AXES` has a moving target."""
    if (frame := _find_moving_target(block)) is not None:
        raise AmbiguousInputError(
            t"frame {block.sources[frame].rpartition(' ')[2]} has a moving target, which averaging its "
            t"{block.values.shape[2]} chirps would cancel. To recognize motion, set "
            t"{Option('slow_time', 'keep')} if each file is one clip, {Option('cut', 'events')} if it "
            t"repeats a gesture, or {Option('window')} if the motion is continuous. To keep only the static "
            t"returns, set {Option('slow_time', 'average')}."
        )


def _find_moving_target(block: RawBlock) -> int | None:
    """Return a frame in which a range cell has a Doppler peak above both its static return and the noise."""
    frame_count = max(SEARCHED_VALUES // block.values[0].size, 1)
    frames = sample_evenly(np.arange(len(block.values)), frame_count)
    values = block.values[frames]
    values = values.astype(np.result_type(values, np.float32))
    if not np.isfinite(values).all():
        return None
    if block.domain == "fmcw" or block.frequency is not None:
        # The beat signal's bin 0 is the converter's offset.
        transform = np.fft.fft if values.dtype.kind == "c" else np.fft.rfft
        values = transform(values)[..., block.domain == "fmcw" :]
    static = values.mean(2, keepdims=True)
    window = np.hanning(values.shape[2] + 2)[1:-1, None].astype(np.float32)
    doppler_power = abs(np.fft.fft((values - static) * (window / window.sum()), axis=2)[:, :, 1:]) ** 2
    if not doppler_power.size:
        return None
    noise = np.quantile(doppler_power, 0.25, axis=(0, 2), method="higher")
    # The median over the cells guards against a low estimate from few chirps, and the last term against
    # rounding errors in noise-free data.
    noise = np.maximum(noise, max(np.median(noise), 1e-12 * abs(static).max() ** 2))
    threshold = np.maximum(_DETECTION_THRESHOLD * noise, abs(static[:, :, 0]) ** 2)
    is_moving = (doppler_power.max(2) > threshold).any((1, 2))
    return int(frames[is_moving.argmax()]) if is_moving.any() else None


def _split_recordings(block: RawBlock) -> Iterator[RawBlock]:
    """Split a block of frames wherever the label, group or polarization changes."""
    columns = [np.asarray(column) for name in _RECORDING_FIELDS if np.ndim(column := getattr(block, name))]
    changes = {int(row) + 1 for column in columns for row in np.flatnonzero(column[1:] != column[:-1])}
    for start, stop in pairwise([0, *sorted(changes), len(block.values)]):
        yield block.select_rows(slice(start, stop))


def _to_recording(block: RawBlock) -> RawBlock:
    """Convert frames to one echo of shape (1, channels, frames × chirps, samples)."""
    frames, timing = block.values, dict[str, Any]()
    if block.axes == FRAME_AXES:
        timing["pulses_per_frame"] = frames.shape[2]
    else:
        frames = frames.reshape(len(frames), -1, 1, frames.shape[-1])
        timing["pulses_per_frame"] = block.pulses_per_frame
        if block.frame_interval and not block.pulses_per_frame:  # one pulse per frame, so there are no gaps
            timing |= {"pulse_interval": block.frame_interval, "frame_interval": None}
    first_row = {
        name: np.ravel(value)[:1].tolist()[0]
        for name in ROW_FIELDS
        if name != "sources" and (value := getattr(block, name)) is not None
    }
    return block.replace(
        values=frames.swapaxes(0, 1).reshape(1, frames.shape[1], -1, frames.shape[-1]),
        axes=RECORDING_AXES,
        assumptions=Assumption.NONE,
        reading={**block.reading, "slow_time": "keep"},
        **timing,
        **first_row,
    )
