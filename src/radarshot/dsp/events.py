"""Cutting continuous recordings into clips, by fixed windows or by detected events, in constant memory."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from radarshot.dsp.doppler import compute_stacked_profiles, get_pulse_duration, is_coherent, require_clips
from radarshot.dsp.images import get_resizing_matrix
from radarshot.dsp.profiles import split_complex
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option

# Up to 64 groups of range cells or Doppler bins have their own noise floor. The ratios to those floors are
# averaged in up to 8 bands.
_MAX_CELL_GROUPS, _MAX_BANDS = 64, 8
# The duration of a detection step without bursts, and the one assumed if a recording has no timing.
_STEP_SECONDS = 0.04
# The moving average spans this duration, and enough values of a band that noise stays under the threshold.
_SMOOTHING_SECONDS, _MIN_SMOOTHED_VALUES = 0.15, 20
# The noise floor is this quantile of the recent power, so it holds while targets move up to 80% of the time.
_FLOOR_QUANTILE = 0.2
_HISTORY_SECONDS, _WARM_UP_SECONDS, _FLOOR_UPDATE_SECONDS = 30.0, 3.0, 1.0
# Thresholded data has no noise, so the floor is at least this fraction of the recent peak.
_MIN_RELATIVE_FLOOR = 1e-5
# Coherent steps of this many pulses and seconds also lose their linear trend, which rejects the tremor of a
# resting hand. In a shorter step, a whole gesture is nearly linear.
_MIN_DETRENDED_LENGTH, _MIN_DETRENDED_SECONDS = 8, 0.01
_MAX_VALUES_AT_ONCE = 2**20


class Event(NamedTuple):
    """A clip that was cut from a recording."""

    clip: Echoes
    """One clip, with the recording's metadata. Its source names the recording and the time."""
    start: int
    stop: int
    """Slow-time indices in the recording: the clip is `values[:, :, start:stop]`."""
    time: float | None
    """Seconds from the start of the recording to `start`, or None if its timing is unknown."""


class Segmenter(ABC):
    """Cuts one recording that arrives in chunks. The events do not depend on the sizes of the chunks."""

    def __init__(self) -> None:
        self._recording: Echoes | None = None
        self._buffer: np.ndarray = np.empty(0)
        self._buffer_start = 0

    def process(self, chunk: Echoes) -> list[Event]:
        """Append `chunk`, of shape (1, channels, slow time, samples), and return the completed events."""
        require_clips(chunk)
        if len(chunk) != 1:
            raise InvalidInputError(f"A chunk must be one row of one recording, not {len(chunk)} rows.")
        values = chunk.values[:, :, : None if chunk.pulse_counts is None else chunk.pulse_counts[0]]
        if self._recording is None:
            self._configure(chunk)
            self._recording, self._buffer = chunk.with_values(values[:, :, :0].copy()), values
        else:
            values = chunk.with_values(values).align_to(self._recording.spec).values
            self._buffer = np.concatenate([self._buffer, values], axis=2)
        events = self._cut_events(is_final=False)
        discarded = min(self._get_first_needed_index(), self._buffer_stop) - self._buffer_start
        self._buffer = self._buffer[:, :, max(discarded, 0) :].copy()
        self._buffer_start += max(discarded, 0)
        return events

    def flush(self) -> list[Event]:
        """Return the events that the end of the recording completes, and prepare for a new recording."""
        events = [] if self._recording is None else self._cut_events(is_final=True)
        self._recording, self._buffer, self._buffer_start = None, np.empty(0), 0
        return events

    @abstractmethod
    def _configure(self, recording: Echoes) -> None:
        """Reset the state, and convert the settings to slow-time indices of `recording`."""

    @abstractmethod
    def _find_spans(self, is_final: bool) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each event that the buffer completes."""

    @abstractmethod
    def _get_first_needed_index(self) -> int:
        """Return the earliest slow-time index that a future event can contain."""

    @property
    def _buffer_stop(self) -> int:
        return self._buffer_start + self._buffer.shape[2]

    def _get_values(self, start: int, stop: int) -> np.ndarray:
        return self._buffer[:, :, start - self._buffer_start : stop - self._buffer_start]

    def _cut_events(self, is_final: bool) -> list[Event]:
        assert self._recording is not None
        recording, events = self._recording, []
        duration = get_pulse_duration(recording)
        for start, stop in self._find_spans(is_final):
            if (values := self._get_values(start, stop)).any():
                time = None if duration is None else start * duration
                source = f"{recording.source(0)} at " + (
                    f"pulse {start}" if time is None else f"{time:.2f} s"
                )
                events.append(
                    Event(recording.replace(values=values.copy(), sources=source), start, stop, time)
                )
        return events


class WindowSegmenter(Segmenter):
    """Cuts windows of a fixed length, for continuous motion such as a rotor's.

    Args:
        window: The length in seconds. If the recording has no timing, it is in slow-time indices.
        hop: The interval between the starts of windows, in the same unit. By default `window`.
    """

    def __init__(self, window: float, hop: float | None = None) -> None:
        super().__init__()
        self.window, self.hop = window, window if hop is None else hop
        _check_positive(window=self.window, hop=self.hop)

    def _configure(self, recording: Echoes) -> None:
        burst_length = recording.pulses_per_frame or 1
        burst_duration = burst_length * (get_pulse_duration(recording) or 1)
        self._length = burst_length * max(1, round(self.window / burst_duration))
        self._stride = burst_length * max(1, round(self.hop / burst_duration))
        self._next_start = 0

    def _find_spans(self, is_final: bool) -> Iterator[tuple[int, int]]:
        while self._next_start + self._length <= self._buffer_stop:
            yield self._next_start, self._next_start + self._length
            self._next_start += self._stride

    def _get_first_needed_index(self) -> int:
        return self._next_start


class EventSegmenter(Segmenter):
    """Cuts a clip around each burst of motion, and nothing while the scene is static.

    It is an order-statistic CFAR detector. The motion power of a cell is its variance over a short step of
    slow time, smoothed over 0.15 s. It is divided by the cell's noise floor, the 20th percentile of the last
    30 s, and a step is detected if that ratio exceeds `threshold_db` in any eighth of the cells. The first
    events are returned after 3 s, when the floor is known. A recording without timing is taken to have 25
    steps a second.

    Args:
        threshold_db: The motion power above the noise floor that detects an event.
        min_duration: Seconds above the threshold that an event needs. One step alone is a glitch.
        max_duration: Seconds after which a longer event is cut, and a new one begins.
        max_gap: Seconds of stillness that end an event. Shorter pauses belong to it.
        margin: Seconds kept before and after the motion, at most `max_gap`.

    Example:
        >>> segmenter = EventSegmenter()
        >>> for chunk in chunks:  # doctest: +SKIP
        ...     for event in segmenter.process(chunk):
        ...         print(event.time, recognizer.predict(event.clip))
    """

    def __init__(
        self,
        threshold_db: float = 8.0,
        min_duration: float = 0.03,
        max_duration: float = 10.0,
        max_gap: float = 0.4,
        margin: float = 0.2,
    ) -> None:
        super().__init__()
        _check_positive(
            threshold_db=threshold_db, min_duration=min_duration, max_duration=max_duration, max_gap=max_gap
        )
        if not 0 <= margin <= max_gap or min_duration > max_duration:
            raise InvalidParameterError(
                t"{Option('margin', margin)} must be between 0 and {Option('max_gap', max_gap)}, and "
                t"{Option('min_duration', min_duration)} at most {Option('max_duration', max_duration)}."
            )
        self.threshold_db, self.min_duration, self.max_duration = threshold_db, min_duration, max_duration
        self.max_gap, self.margin = max_gap, margin

    def _configure(self, recording: Echoes) -> None:
        self._domain, self._step_length = recording.domain, _choose_step_length(recording)
        pulse_duration = get_pulse_duration(recording)
        self._step_seconds = self._step_length * pulse_duration if pulse_duration else _STEP_SECONDS
        coherent_seconds = self._step_length * (recording.pulse_interval or math.inf)
        self._removes_trend = (
            self._step_length >= _MIN_DETRENDED_LENGTH and coherent_seconds >= _MIN_DETRENDED_SECONDS
        )
        band_size = recording.channels * max(1, recording.axis.samples // _MAX_BANDS) * self._step_length
        smoothing_count = max(
            3, self._count_steps(_SMOOTHING_SECONDS), math.ceil(_MIN_SMOOTHED_VALUES / band_size)
        )
        self._recent: deque[np.ndarray] = deque(maxlen=smoothing_count)
        self._history: deque[np.ndarray] = deque(maxlen=max(30, self._count_steps(_HISTORY_SECONDS)))
        self._floor = np.ones(1)
        self._measured_count = self._decided_count = 0
        # The open event: its first step or None, the step after its last active one, and its detections.
        self._first_step: int | None = None
        self._stop_step = self._detection_count = 0

    def _find_spans(self, is_final: bool) -> Iterator[tuple[int, int]]:
        warm_up_count = max(10, self._count_steps(_WARM_UP_SECONDS))
        for power in self._iterate_step_powers():
            self._recent.append(power)
            self._history.append(np.mean(self._recent, axis=0))
            self._measured_count += 1
            if self._measured_count >= warm_up_count:
                yield from self._decide_steps()
        if is_final:
            yield from self._decide_steps()
            yield from self._close_event()

    def _get_first_needed_index(self) -> int:
        return self._compute_start(self._decided_count if self._first_step is None else self._first_step)

    def _iterate_step_powers(self) -> Iterator[np.ndarray]:
        step_length, step_count = self._step_length, self._buffer_stop // self._step_length
        batch_size = max(
            1, _MAX_VALUES_AT_ONCE // (step_length * self._buffer.shape[1] * self._buffer.shape[3])
        )
        for first in range(self._measured_count, step_count, batch_size):
            values = self._get_values(first * step_length, min(first + batch_size, step_count) * step_length)
            yield from _compute_motion_power(values[0], self._domain, step_length, self._removes_trend)

    def _decide_steps(self) -> Iterator[tuple[int, int]]:
        for step in range(self._decided_count, self._measured_count):
            if step % self._count_steps(_FLOOR_UPDATE_SECONDS) == 0:
                history = np.array(self._history)
                self._floor = np.quantile(history, _FLOOR_QUANTILE, axis=0)
                self._floor += _MIN_RELATIVE_FLOOR * history.max() + np.finfo(float).tiny
            ratios = self._history[step - self._measured_count] / self._floor
            level = (ratios @ get_resizing_matrix(len(ratios), min(len(ratios), _MAX_BANDS))).max()
            self._decided_count = step + 1
            if level > 10 ** (self.threshold_db / 10):
                self._first_step = step if self._first_step is None else self._first_step
                self._stop_step = step + 1
                self._detection_count += 1
            if self._first_step is not None and (
                step + 1 - self._stop_step >= self._count_steps(self.max_gap)
                or step + 1 - self._first_step >= self._count_steps(self.max_duration)
            ):
                yield from self._close_event()

    def _close_event(self) -> Iterator[tuple[int, int]]:
        min_count = max(2, self._count_steps(self.min_duration)) + self._smoothing_delay
        if self._first_step is not None and self._detection_count >= min_count:
            stop_step = min(self._stop_step + self._margin_count - self._smoothing_delay, self._decided_count)
            yield (
                self._compute_start(self._first_step),
                max(stop_step, self._first_step + 1) * self._step_length,
            )
        self._first_step, self._detection_count = None, 0

    def _compute_start(self, first_step: int) -> int:
        return max(0, first_step - self._margin_count) * self._step_length

    @property
    def _margin_count(self) -> int:
        return round(self.margin / self._step_seconds)

    @property
    def _smoothing_delay(self) -> int:
        """The steps by which the moving average prolongs an event."""
        return len(self._recent) - 1

    def _count_steps(self, seconds: float) -> int:
        return max(1, round(seconds / self._step_seconds))


def iterate_events(recordings: Echoes, segmenter: Segmenter | None = None) -> Iterator[Event]:
    """Yield the events of each row of `recordings`, by default with `EventSegmenter()`."""
    segmenter = segmenter or EventSegmenter()
    for row in range(len(recordings)):
        recording = recordings[row]
        recording.sources = np.array([recordings.source(row)], object)
        yield from segmenter.process(recording) + segmenter.flush()


def cut_clips(recordings: Echoes, segmenter: Segmenter | None = None) -> Echoes:
    """Return the clips of `iterate_events` as one set. Each keeps the label and group of its recording.

    Raises:
        ValueError: There is no event.

    Example:
        >>> recording = Echoes(np.ones((1, 1, 1000, 8)), ["idle"], pulse_interval=0.01)
        >>> cut_clips(recording, WindowSegmenter(2.0, hop=1.0)).shape
        (9, 1, 200, 8)
    """
    clips = [event.clip for event in iterate_events(recordings, segmenter)]
    if clips:
        return Echoes.concatenate(clips)
    if isinstance(segmenter, WindowSegmenter):
        raise InvalidInputError(
            t"{recordings.source(0)} is shorter than {Option('window', segmenter.window)}."
        )
    raise InvalidInputError(
        t"No event was detected in {recordings.source(0)}. For continuous motion set {Option('window')}; "
        t"for weak motion, lower {Option('threshold_db')}."
    )


def _choose_step_length(recording: Echoes) -> int:
    """Return the pulses of a detection step: a burst, a spectrogram frame, or enough for a variance."""
    if (recording.pulses_per_frame or 1) > 1 or recording.domain == "doppler":
        return recording.pulses_per_frame or 1
    min_length = 4 if recording.axis.samples > 1 else 16
    duration = get_pulse_duration(recording)
    return max(min_length, round(_STEP_SECONDS / duration)) if duration else min_length


def _compute_motion_power(
    values: np.ndarray, domain: str, step_length: int, removes_trend: bool
) -> np.ndarray:
    """Return the motion power (steps, cell groups) of values (channels, pulses, samples)."""
    values = values.astype(np.result_type(values, float))
    if is_coherent(domain, np.iscomplexobj(values), values.shape[-1]):
        profiles = compute_stacked_profiles(*split_complex(values), domain)
        values = profiles[:, :, 0] + 1j * profiles[:, :, 1]
    steps = values.reshape(len(values), -1, step_length, values.shape[-1])
    power = np.square(steps).mean(2) if domain == "doppler" else steps.var(2)
    if np.iscomplexobj(steps) and removes_trend:
        ramp = np.linspace(-1, 1, step_length)
        power = np.maximum(power - np.abs(ramp @ steps) ** 2 / (step_length * ramp @ ramp), 0)
    power = power.sum(0)
    group_count = min(_MAX_CELL_GROUPS, power.shape[1])
    return np.add.reduceat(power, np.arange(group_count) * power.shape[1] // group_count, axis=1)


def _check_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 < value < math.inf:
            raise InvalidParameterError(t"{Option(name)} must be positive and finite, not {value}.")
