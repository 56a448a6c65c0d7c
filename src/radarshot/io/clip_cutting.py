"""Apply the options `cut` and `clips`: turn recordings, which may arrive in pieces, into clips."""

import copy
import warnings
from collections.abc import Iterable, Iterator
from string.templatelib import Template

import numpy as np

from radarshot.dsp.events import EventSegmenter, Segmenter, WindowSegmenter, iterate_events
from radarshot.echoes import Echoes, split_clip_source, strip_row_suffix
from radarshot.exceptions import (
    AmbiguousInputError,
    InvalidInputError,
    InvalidParameterError,
    Option,
    RadarshotWarning,
)
from radarshot.io.options import ReadOptions
from radarshot.preparation.clips import MAX_CLIP_PULSES, MAX_CLIP_SAMPLES
from radarshot.utils.limits import check_limit, check_memory

# Lengths relative to the longest enrolled clip. With an inherited `cut`, a query up to the first is one clip.
# With examples that were not cut, a query beyond the second may be a continuous recording.
_MAX_WHOLE_LENGTH = {"events": 1.5, "windows": 1.0}
_MAX_UNCUT_LENGTH = 4
# A class's only example is taken for a continuous recording if it has this many events.
_MIN_REPETITIONS = 3
_CUT_HINT = t"Cut it into clips with {Option('cut', 'events')} or {Option('window')}."


class NoClipsError(InvalidInputError):
    """An input gave no clip: nothing moved, or it is shorter than a window."""


def cut_recordings(batches: Iterable[Echoes], options: ReadOptions) -> Iterator[Echoes]:
    """Yield the clips that each batch completes. Consecutive single rows of one source are one recording."""
    cutter, selector = None, _ClipSelector(options)
    for batch in batches:
        if not batch.is_clip:
            yield batch
            continue
        if cutter and (len(batch) > 1 or batch.source(0) != cutter.source):
            yield from selector.select(cutter.flush())
            cutter = None
        clips: list[Echoes] = []
        for row in range(len(batch)):
            if row or cutter is None:
                clips += cutter.flush() if cutter else []
                cutter = _RecordingCutter(batch.source(row), options)
            clips += cutter.process(batch[row])
        yield from selector.select(clips)
    if cutter:
        yield from selector.select(cutter.flush())


def check_single_clips(examples: Echoes) -> None:
    """Raise if a class's only example is a recording of repeated events, which was not cut."""
    if examples.labels is None or examples.reading.get("slow_time") != "keep" or "cut" in examples.reading:
        return
    longest_row = 0 if examples.pulse_counts is None else int(examples.pulse_counts.argmax())
    _check_limits(examples[longest_row], examples.shape[2])
    _, rows, counts = np.unique(examples.labels, return_index=True, return_counts=True)
    for row in rows[counts == 1]:
        if (event_count := sum(1 for _ in iterate_events(examples[row]))) >= _MIN_REPETITIONS:
            raise AmbiguousInputError(
                t"{examples.source(row)} has {event_count} separate events of motion. Set "
                t"{Option('cut', 'events')} to enroll each as an example, or {Option('cut', 'none')} to "
                t"enroll the recording as one."
            )


def make_no_clips_error(source: object, options: ReadOptions) -> NoClipsError:
    """Return the error for an input that gave no clip at all."""
    if options.clips:
        return NoClipsError(t"{Option('clips', options.clips)} selects no clip of {source}.")
    return NoClipsError(_describe_missing_clips(source, options))


def _describe_missing_clips(source: object, options: ReadOptions) -> Template:
    if window := options.cut_settings.get("window"):
        return t"{source} is shorter than {Option('window', window)}."
    return (
        t"No event was detected in {source}. For weak motion, lower {Option('threshold_db')}; for "
        t"continuous motion, set {Option('window')}; if each file is one clip, set {Option('cut', 'none')}."
    )


def _check_limits(piece: Echoes, pulse_count: int) -> None:
    """Raise if the recording of `piece`, which has `pulse_count` pulses so far, is too large for one clip."""
    source, value_count = piece.source(0), pulse_count * piece.channels * piece.shape[3]
    check_limit(pulse_count, MAX_CLIP_PULSES, f"pulses per clip in {source}", _CUT_HINT)
    check_limit(value_count, MAX_CLIP_SAMPLES, f"values per clip in {source}", _CUT_HINT)


class _RecordingCutter:
    """Cuts the pieces of one recording, or joins them if the recording is one clip."""

    def __init__(self, source: str, options: ReadOptions) -> None:
        self.source, self._options = source, options
        self._pieces: list[Echoes] = []
        self._pulse_count = self._clip_count = 0
        settings = dict(options.cut_settings)
        mode = settings.pop("cut", "none")
        self._segmenter: Segmenter | None = None
        self._max_whole_length = np.inf
        if mode != "none" and split_clip_source(source)[0] == source:  # Saved clips are not cut again.
            if "max_gap" in settings:
                settings["margin"] = min(EventSegmenter().margin, settings["max_gap"])
            self._segmenter = (WindowSegmenter if mode == "windows" else EventSegmenter)(**settings)
            self._max_whole_length = 0 if options.cut else _MAX_WHOLE_LENGTH[mode] * self._enrolled_length

    def process(self, piece: Echoes) -> list[Echoes]:
        """Append a one-row piece, and return the clips that it completes."""
        if piece.pulse_counts is not None:
            piece = piece.replace(values=piece.values[:, :, : piece.pulse_counts[0]], pulse_counts=None)
        self._pieces.append(piece)
        self._pulse_count += piece.shape[2]
        if self._segmenter is None or self._pulse_count <= self._max_whole_length:
            self._check_length(piece)
            return []
        pieces, self._pieces = self._pieces, []
        clips = [event.clip for one in pieces for event in self._segmenter.process(self._annotate(one))]
        self._clip_count += len(clips)
        return clips

    def flush(self) -> list[Echoes]:
        """Return the clips that the end of the recording completes."""
        if len(pieces := self._pieces) > 1:
            return [pieces[0].with_values(np.concatenate([piece.values for piece in pieces], 2))]
        if pieces or self._segmenter is None:
            return pieces
        clips = [event.clip for event in self._segmenter.flush()]
        # Queries without motion are normal, but an example without motion would vanish unnoticed.
        if not (clips or self._clip_count or self._options.like):
            message = _describe_missing_clips(self.source, self._options)
            warnings.warn(RadarshotWarning(message), stacklevel=2)
        return clips

    @property
    def _enrolled_length(self) -> int:
        return self._options.like.get("pulse_count", 0)

    def _check_length(self, piece: Echoes) -> None:
        if not self._enrolled_length:
            size = 2 * self._pulse_count * piece.values[:, :, 0].nbytes
            check_memory(size, f"The recording {self.source}", _CUT_HINT)
            return
        is_recording = strip_row_suffix(self.source) == self.source and not self._options.cut
        if is_recording and self._pulse_count > _MAX_UNCUT_LENGTH * self._enrolled_length:
            raise AmbiguousInputError(
                t"{self.source} is over {_MAX_UNCUT_LENGTH} times as long as any enrolled clip. Set "
                t"{Option('cut', 'events')} for an answer per event, {Option('window')} for one per "
                t"window, or {Option('cut', 'none')} for one per recording."
            )
        _check_limits(piece, self._pulse_count)

    def _annotate(self, piece: Echoes) -> Echoes:
        """Record how the piece is cut. If it has no timing, as on standard input, it takes that of `like`."""
        piece = copy.copy(piece)
        piece.reading = piece.reading | {"slow_time": "keep"} | self._options.cut_settings
        # Overlapping windows share samples, so cross-validation must keep them on one side.
        settings = self._options.cut_settings
        if piece.groups is None and settings.get("hop", np.inf) < settings.get("window", 0):
            piece.groups = np.array([self.source])
        if not (piece.pulse_interval or piece.frame_interval):
            for name, value in self._options.like.get("timing", {}).items():
                setattr(piece, name, getattr(piece, name) or value)
        return piece


class _ClipSelector:
    """Applies the slice `clips` to the clips of each recording."""

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._recording, self._index = options, "", 0
        options.use("clips")

    def select(self, clips: list[Echoes]) -> Iterator[Echoes]:
        """Yield the selected clips as one batch, if there are any."""
        start, stop = self._options.clip_range
        selected = []
        for clip in clips:
            recording = split_clip_source(clip.source(0))[0]
            if self._options.clips and recording == clip.source(0):
                raise InvalidParameterError(
                    t"{Option('clips')} selects among the clips of a recording, but {recording} is one clip. "
                    t"Set {Option('cut', 'events')} or {Option('window')}."
                )
            self._recording, self._index = recording, (self._index + 1) * (recording == self._recording)
            if start <= self._index < stop:
                selected.append(clip)
        if selected:
            yield Echoes.concatenate(selected) if len(selected) > 1 else selected[0]
