"""Arrays with several axes: clips, frames, chirps, channels and samples, in any order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from radarshot.exceptions import AmbiguousInputError, InvalidInputError, Option
from radarshot.io.lazy_arrays import format_shape, read_array
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import ROW_FIELDS, Assumption, RawBlock

# An axis that is longer than this is as likely to count chirps or frames as antennas.
MAX_ANTENNAS = 16
# The four-axis layouts that `to_standard_axes` returns.
FRAME_AXES = ("frames", "channels", "chirps", "samples")
CLIP_AXES = ("clips", "channels", "chirps", "samples")

# Each axis and its synonyms without a final "s", in the standard order.
_SYNONYMS = {
    "clips": "clip",
    "channels": "channel antenna rx tx receiver transmitter polarization polarisation",
    "frames": "frame echo echoe capture trace scan",
    "chirps": "chirp sweep pulse repeat loop",
    "samples": "sample cell bin point range frequency frequencie",
    "iq": "iq",
}
_AXIS_NAMES = {word: name for name, words in _SYNONYMS.items() for word in words.split()}


@dataclass(frozen=True)
class AxisSpec:
    """The parsed option `axes`. Lengths, as in frames,antennas=4,samples=64, also reshape rows to frames."""

    text: str
    names: tuple[str, ...]
    lengths: tuple[int | None, ...]

    @classmethod
    def parse(cls, text: str) -> AxisSpec:
        """Parse a list of axis names, each with an optional length."""
        names: list[str] = []
        lengths: list[int | None] = []
        for item in text.lower().replace(",", " ").split():
            word, _, length = item.partition("=")
            name = _AXIS_NAMES.get(word.removesuffix("s"))
            if name is None or (length and not (length.isdigit() and int(length))):
                raise AmbiguousInputError(
                    t"{item!r} is not an axis. Name each with clips, frames, chirps, antennas, samples or "
                    t"iq, as in {Option('axes', 'frames,antennas,samples')}."
                )
            names.append(name)
            lengths.append(2 if name == "iq" else int(length) if length else None)
        if "samples" not in names or any(names.count(n) > 1 for n in ("samples", "clips", "frames", "iq")):
            raise AmbiguousInputError(
                t"{Option('axes', text)} must name samples once, and clips, frames and iq at most once."
            )
        return cls(text, tuple(names), tuple(lengths))

    @property
    def row_axis(self) -> str:
        """The axis that comes first in a block."""
        return "clips" if "clips" in self.names else "frames"

    @property
    def row_size(self) -> int | None:
        """The element count of one frame or clip, if they are contiguous and all their lengths are given."""
        lengths = self.lengths[1:] if self.names[0] == self.row_axis else (None,)
        return math.prod(length or 0 for length in lengths) or None

    def match_shape(self, stored: Sequence[int]) -> tuple[int, ...] | None:
        """Return the shape in which a stored array has these axes, or None if it cannot have them."""
        candidates = [tuple(stored), tuple(length for length in stored if length != 1)]
        if self.names[-1] == self.row_axis:  # MATLAB drops a trailing axis of length 1.
            candidates.append((*stored, 1))
        for shape in candidates:
            pairs = zip(self.lengths, shape, strict=False)
            if len(shape) == len(self.names) and all(given in (None, length) for given, length in pairs):
                return shape
        # Only tables and flat dumps lose their axes. A deeper array that does not match is an error.
        is_flattened = len(stored) <= 2 and len(stored) < len(self.names)
        quotient, remainder = divmod(math.prod(stored), math.prod(length or 1 for length in self.lengths))
        unknown_count = self.lengths.count(None)
        if is_flattened and not remainder and (unknown_count == 1 or (unknown_count == 0 and quotient == 1)):
            return tuple(length or quotient for length in self.lengths)
        return None

    def apply(self, block: RawBlock) -> RawBlock:
        """Name a block's axes and move `row_axis` first. The values stay on disk if it is first already."""
        array = block.values
        if (shape := self.match_shape(array.shape)) is None:
            raise AmbiguousInputError(
                t"the shape {format_shape(array.shape)} does not match the axes {self.text}. "
                t"Name each axis, as in {Option('axes', ','.join(_suggest_axes(array.shape)))}. To reshape "
                t"rows to frames, give every other length, as in frames,antennas=4,samples=64."
            )
        others = tuple(name for name in self.names if name != self.row_axis)
        if shape != array.shape or self.names[0] != self.row_axis:
            array = read_array(array).reshape(shape)
            has_rows = others != self.names
            array = np.moveaxis(array, self.names.index(self.row_axis), 0) if has_rows else array[None]
        assumptions = block.assumptions & ~Assumption.ECHOES_IN_ROWS
        return block.replace(values=array, axes=(self.row_axis, *others), assumptions=assumptions)


def get_axis_spec(shape: Sequence[int], options: ReadOptions) -> AxisSpec | None:
    """Return the axes that `axes` gives an array, or those of `like` if they match its shape."""
    if options.axes is not None:
        return AxisSpec.parse(options.use("axes"))
    spec = AxisSpec.parse(options.like["axes"]) if "axes" in options.like and not options.echoes_in else None
    if spec is None or (matched := spec.match_shape(shape)) is None:
        return None
    # A file in the standard order is not transposed like the earlier ones if that changes its sample count.
    channels, samples = options.expected_shape
    if options.keeps_slow_time and len(shape) == 4 > len(spec.names) and shape[1::2] == (channels, samples):
        return None  # clips of one channel
    is_standard = tuple(shape[-2:]) == (channels, samples) or shape[-1] == channels * samples
    return None if is_standard and matched[spec.names.index("samples")] != samples else spec


def _suggest_axes(shape: Sequence[int]) -> list[str]:
    """Return the most common axes of an array of this shape."""
    if len(shape) > 2 and shape[-1] == 2:
        return [*_suggest_axes(shape[:-1]), "iq"]
    inner = ["chirps", *["antennas"] * len(shape)][: len(shape) - 2]
    if len(shape) == 3 and shape[1] <= MAX_ANTENNAS:
        inner = ["antennas"]
    elif len(shape) == 3 and shape[2] < shape[1] and shape[2] <= MAX_ANTENNAS:
        return ["frames", "samples", "antennas"]
    elif len(shape) == 4 and shape[1] < shape[2]:
        inner.reverse()
    return ["frames", *inner, "samples"] if len(shape) > 1 else ["samples"]


def infer_clip_axes(block: RawBlock, echo_axis: int | None, options: ReadOptions) -> RawBlock | None:
    """Name the axes of an array as those of clips, or return None if it is not known to hold clips.

    Args:
        block: The array, with the domain and `pulses_per_frame` that its file declares.
        echo_axis: The axis whose length matches the labels or angles, if there is one.
        options: The options of `load`.
    """
    shape, domain = block.values.shape, options.domain or block.domain or options.like.get("domain")
    expected = options.expected_shape if options.keeps_slow_time else (0, 0)
    is_declared = domain == "doppler" or block.pulses_per_frame is not None
    if echo_axis or len(shape) not in (3, 4):
        return None
    if len(shape) == 4:
        # Unlabeled raw FMCW samples are more often one capture: frames × antennas × chirps × samples.
        is_capture = domain == "fmcw" and not block.domain and echo_axis is None
        is_plausible = shape[1] <= MAX_ANTENNAS and shape[1] < shape[2] and shape[3] != 2 and not is_capture
        is_clips = is_declared or is_plausible or expected == (shape[1], shape[3])
        return block.replace(axes=CLIP_AXES) if is_clips else None
    if expected[0] > 1 and shape[1:] != expected and (shape[0], shape[2]) == expected:
        return block.replace(values=read_array(block.values)[None], axes=CLIP_AXES)
    if is_declared or (expected == (1, shape[2]) and shape[1] > 1):
        return block.replace(axes=("clips", "chirps", "samples"))
    return None


def infer_frame_axes(block: RawBlock, echo_axis: int | None, options: ReadOptions) -> RawBlock:
    """Name three axes as frames × channels × samples where that is plausible, and otherwise raise.

    The arguments are those of `infer_clip_axes`.
    """
    shape = block.values.shape
    if len(shape) == 3 and not echo_axis:
        _, channels, samples = shape
        # A file that declares its domain follows radarshot's conventions.
        is_implausible = (channels > MAX_ANTENNAS and not block.domain) or samples < channels >= 8
        # If earlier files had more axes, these may be the chirps of one frame.
        lacks_an_axis = options.like.get("axes", "").count(",") > 2 and echo_axis is None
        if (options.expected_shape == (channels, samples) or not is_implausible) and not lacks_an_axis:
            assumptions = Assumption.ECHOES_IN_ROWS if echo_axis is None else Assumption.NONE
            return block.replace(axes=("frames", "channels", "samples"), assumptions=assumptions)
    names = _suggest_axes(shape)
    if echo_axis == len(shape) - 1:  # MATLAB's order
        names = _suggest_axes(shape[::-1])[::-1]
    elif echo_axis:
        names.insert(echo_axis, names.pop(0))
    frames = ",".join(names)
    raise AmbiguousInputError(
        t"the axes of the {format_shape(shape)} array are ambiguous. Name them, as in "
        t"{Option('axes', frames)} or, if each entry is a clip of a moving target, "
        t"{Option('axes', frames.replace('frames', 'clips'))}."
    )


def check_antenna_column(column: str, antennas: list[str], sample_count: int, options: ReadOptions) -> None:
    """Raise if the rows of a table come from several antennas and no option says how to combine them."""
    distinct = list(dict.fromkeys(antennas))
    if len(distinct) < 2 or options.get("axes") or options.echoes_in:
        return
    is_cyclic = all(antenna == distinct[row % len(distinct)] for row, antenna in enumerate(antennas))
    raise AmbiguousInputError(
        t"the column {column} names {len(distinct)} antennas. To join them as the channels of each frame, "
        t"{'' if is_cyclic else 'first sort the lines by frame and then by antenna, and '}"
        t"set {Option('axes', f'frames,antennas={len(distinct)},samples={sample_count}')}. "
        t"If each is a separate echo, set {Option('axes', 'frames,samples')}."
    )


def reshape_rows_to_frames(blocks: Iterator[RawBlock], options: ReadOptions) -> Iterator[RawBlock]:
    """Reshape the rows of a table or matrix to frames, where the options name their axes."""
    pending: RawBlock | None = None
    spec = None
    for block in blocks:
        is_matrix = not block.axes and not block.is_self_describing and block.values.ndim == 2
        if not is_matrix or not (spec := spec or _get_table_axis_spec(block, options)):
            yield block
            continue
        pending = block if pending is None else _concatenate_rows(pending, block)
        row_count, width = pending.values.shape
        if spec.names == ("frames", "samples") and spec.match_shape(pending.values.shape):
            yield spec.apply(pending)
            pending = None
        elif spec.row_size and spec.row_size % width == 0:
            complete_rows = row_count - row_count % (spec.row_size // width)
            if complete_rows:
                yield _reshape_rows(pending.select_rows(slice(complete_rows)), spec)
            pending = pending.select_rows(slice(complete_rows, None)) if complete_rows < row_count else None
    if pending is not None and spec is not None:
        if spec.row_size and pending.values.size < spec.row_size:
            raise InvalidInputError(
                f"the data ends within a frame of {spec.text}. Check those lengths, or complete the frame."
            )
        yield _reshape_rows(pending, spec)


def _get_table_axis_spec(block: RawBlock, options: ReadOptions) -> AxisSpec | None:
    (channels, samples), width = options.expected_shape, block.values.shape[1]
    if options.axes is None and "axes" in options.like:
        spec = AxisSpec.parse(options.like["axes"])
        if spec.row_size and spec.row_size % width == 0:
            return spec
    if options.axes is None and channels > 1 and not options.echoes_in:
        # Either each row is a frame, or the table is one frame with a row for each antenna.
        is_one_frame = block.values.shape == (channels, samples) and not np.ndim(block.labels)
        if width == channels * samples or is_one_frame:
            return AxisSpec.parse(f"frames,channels={channels},samples={samples}")
    return get_axis_spec(block.values.shape, options)


def _concatenate_rows(first: RawBlock, second: RawBlock) -> RawBlock:
    names = [name for name in ("values", *ROW_FIELDS) if np.ndim(getattr(first, name))]
    return first.replace(**{n: np.concatenate([getattr(first, n), getattr(second, n)]) for n in names})


def _reshape_rows(rows: RawBlock, spec: AxisSpec) -> RawBlock:
    frames = spec.apply(rows)
    frame_count, columns = len(frames.values), dict[str, Any]()
    for name in ROW_FIELDS:
        if np.ndim(column := getattr(rows, name)):
            by_frame = np.reshape(column, (frame_count, -1)) if len(column) % frame_count == 0 else None
            if by_frame is None or (by_frame != by_frame[:, :1]).any():
                raise InvalidInputError(
                    t"the rows of one frame differ in their {name}. Check {Option('axes', spec.text)}."
                )
            columns[name] = by_frame[:, 0]
    return frames.replace(**columns)


def to_standard_axes(block: RawBlock) -> RawBlock:
    """Transpose a block to `CLIP_AXES`, `FRAME_AXES` or, without chirps, frames × [channels ×] samples."""
    if block.axes is None or block.axes == ("frames", "samples"):
        return block
    names, values = block.axes, block.values
    inner = sorted(range(1, len(names)), key=lambda axis: list(_SYNONYMS).index(names[axis]))
    channels, chirps = (
        math.prod(length for length, name in zip(values.shape, names, strict=True) if name == counted)
        for counted in ("channels", "chirps")
    )
    values = values.transpose(0, *inner)
    if "iq" in names:
        if values.dtype.kind == "c":
            raise InvalidInputError(
                "the values are complex already. Name that axis antennas or chirps, not iq."
            )
        values = values[..., 0] + 1j * values[..., 1]
    values = values.reshape(len(values), channels, -1, values.shape[-1])
    if names[0] == "clips":
        pulses_per_frame = chirps if "frames" in names and chirps > 1 else block.pulses_per_frame
        return block.replace(values=values, axes=CLIP_AXES, pulses_per_frame=pulses_per_frame)
    if chirps > 1:
        return block.replace(values=values, axes=FRAME_AXES)
    return block.replace(values=values[:, :, 0] if channels > 1 else values[:, 0, 0], axes=None)
