import itertools
import tracemalloc

import numpy as np
import pytest

from radarshot import Echoes, load
from radarshot.dsp import EventSegmenter, WindowSegmenter, cut_clips, iterate_events

# Slow-time indices per second, samples, and the arguments of `Echoes`.
SENSORS = {
    "bursts": (320, 6, {"pulses_per_frame": 16, "pulse_interval": 1e-3, "frame_interval": 0.05}),
    "cw": (500, 1, {"pulse_interval": 2e-3}),
    "fmcw": (320, 16, {"domain": "fmcw", "pulses_per_frame": 16, "frame_interval": 0.05}),
    "profiles": (40, 24, {"pulse_interval": 0.025}),
    "spectrogram": (25, 32, {"domain": "doppler", "frame_interval": 0.04}),
}
ONSETS = (0.8, 4.0, 6.5, 11.2)


def make_recording(sensor, onsets=ONSETS, duration=12.0, seed=0):
    """Return noise and strong clutter, with a moving target for 0.8 s from each onset."""
    rate, sample_count, options = SENSORS[sensor]
    rng, time = np.random.default_rng(seed), np.arange(round(rate * duration)) / rate
    noise = rng.normal(size=(len(time), sample_count, 2)) @ [1, 1j]
    is_moving = sum((onset <= time) & (time < onset + 0.8) for onset in onsets)
    target = (20 * is_moving * np.exp(1.3j * np.arange(len(time))))[:, None]
    samples = np.arange(sample_count)
    if sensor == "profiles":  # Magnitudes show motion only as fluctuation.
        target = target * np.cos(np.arange(len(time)))[:, None]
    if sensor == "fmcw":
        values = (target * np.exp(1.5j * samples) + noise).real + 100 * np.cos(samples)
    else:
        values = target * (samples == sample_count // 3) + noise + 100 * (samples % 8 == 0)
    return Echoes((abs(values) if sensor in ("profiles", "spectrogram") else values)[None, None], **options)


@pytest.mark.parametrize("sensor", SENSORS)
def test_each_event_is_reported_once_with_its_time(sensor):
    events = list(iterate_events(make_recording(sensor)))
    np.testing.assert_allclose([event.time for event in events], np.array(ONSETS) - 0.2, atol=0.11)
    stops = [event.stop / SENSORS[sensor][0] for event in events]
    np.testing.assert_allclose(stops, np.minimum(np.array(ONSETS) + 1.0, 12), atol=0.11)


@pytest.mark.parametrize("sensor", SENSORS)
def test_static_scene_gives_no_event(sensor):
    recording = make_recording(sensor, (), duration=240)
    assert not list(iterate_events(recording))
    with pytest.raises(ValueError, match="No event was detected"):
        cut_clips(recording.replace(values=recording.values[:, :, :640]))


def test_noise_free_static_scene_and_single_frame_glitch_give_no_event():
    assert not list(iterate_events(Echoes(np.full((1, 1, 4000, 16), 0.3), pulse_interval=0.01)))
    recording = make_recording("bursts", ())
    recording.values[:, :, 1600:1608] = 0
    assert not list(iterate_events(recording))


@pytest.mark.parametrize(
    "segmenter", [EventSegmenter(), WindowSegmenter(1.0, 0.3), WindowSegmenter(0.5, 2.0)]
)
@pytest.mark.parametrize("sensor", ["cw", "spectrogram"])
def test_events_do_not_depend_on_chunk_sizes(sensor, segmenter):
    recording = make_recording(sensor)
    expected = list(iterate_events(recording, segmenter))
    boundaries = np.unique(np.random.default_rng(1).integers(1, recording.shape[2], 150))
    chunks = [recording.replace(values=values) for values in np.split(recording.values, boundaries, axis=2)]
    actual = [*itertools.chain.from_iterable(map(segmenter.process, chunks)), *segmenter.flush()]
    assert [event[1:] for event in actual] == [event[1:] for event in expected] != []
    for event in actual:
        np.testing.assert_array_equal(event.clip.values, recording.values[:, :, event.start : event.stop])


def test_memory_is_constant_while_streaming():
    chunk, segmenter = make_recording("bursts"), EventSegmenter()
    sizes = []
    tracemalloc.start()
    for _ in range(12):
        segmenter.process(chunk)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[3] < chunk.values.nbytes / 10


def test_long_event_is_split_at_max_duration():
    recording = make_recording("cw", np.arange(4, 9, 0.8))
    lengths = [
        event.stop - event.start for event in iterate_events(recording, EventSegmenter(max_duration=2))
    ]
    assert len(lengths) == 3
    assert max(lengths) <= 2.2 * 500


def test_clips_keep_label_group_and_timing_of_their_recording():
    first = make_recording("bursts").replace(labels=["push"], groups="monday", sources="a.h5")
    second = make_recording("bursts", (5.0,), duration=8).replace(
        labels=["pull"], groups="friday", sources="b.h5"
    )
    clips = cut_clips(Echoes.concatenate([first, second]))
    assert clips.labels.tolist() == ["push"] * 4 + ["pull"]
    assert clips.groups.tolist() == ["monday"] * 4 + ["friday"]
    assert (clips.source(4), clips.pulses_per_frame) == ("b.h5 at 4.80 s", 16)


def test_windows_are_whole_bursts():
    events = list(iterate_events(make_recording("bursts", duration=3), WindowSegmenter(1.01, hop=0.5)))
    assert [event[1:3] for event in events] == [(start, start + 320) for start in range(0, 641, 160)]


def test_invalid_settings_and_mismatched_chunks_are_rejected():
    with pytest.raises(ValueError, match="`window` must be positive"):
        WindowSegmenter(0)
    with pytest.raises(ValueError, match="shorter than window=20"):
        cut_clips(make_recording("cw"), WindowSegmenter(20))
    segmenter = EventSegmenter()
    segmenter.process(make_recording("bursts"))
    with pytest.raises(ValueError, match="differs"):
        segmenter.process(make_recording("cw"))


@pytest.mark.parametrize(("pulse_interval", "event_count"), [(1e-3, 0), (1e-4, 1)])
def test_slow_drift_within_a_burst_counts_only_if_the_burst_is_short(pulse_interval, event_count):
    recording = make_recording("bursts", ()).replace(pulse_interval=pulse_interval)
    recording.values[0, 0, 1600:1920, 2] += 100 * np.exp(0.02j * np.tile(np.arange(16), 20))
    assert len(list(iterate_events(recording))) == event_count


@pytest.mark.parametrize(("name", "event_count"), [("a121_tap_in", 22), ("a121_tap_out", 32)])
def test_each_measured_tap_is_one_event(reference_data, name, event_count):
    recording = load(reference_data / "formats" / "acconeer" / f"{name}.h5", slow_time="keep")
    durations = [
        (event.stop - event.start) / 16 * recording.frame_interval for event in iterate_events(recording)
    ]
    assert len(durations) == event_count
    assert 0.6 < min(durations) < max(durations) < 1.2
