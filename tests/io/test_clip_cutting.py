import io
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.echoes import Echoes, split_clip_source
from radarshot.exceptions import LimitExceededError, RadarshotWarning
from radarshot.io import load, load_batches, load_with_pool, recipe, save

ONSETS = (2.0, 5.0, 9.0, 13.0)
CAPTURE = {"axes": "frames,chirps,samples", "frame_rate": 25}


def simulate_frames(onsets=ONSETS, seconds=16, seed=0):
    """Return 25 frames a second of 8 pulses × 4 cells: clutter, noise, and 0.8 s of motion at each onset."""
    time = np.arange(25 * seconds)[:, None, None] / 25
    is_moving = sum((time >= onset) & (time < onset + 0.8) for onset in onsets)
    target = is_moving * np.exp(0.5j * np.pi * np.arange(8))[:, None] * [0, 5, 5, 0]
    return 100 + target + np.random.default_rng(seed).normal(0, 0.1, (len(time), 8, 4, 2)) @ [1, 1j]


def get_times(clips):
    return [split_clip_source(source)[1] for source in clips.sources]


def set_standard_input(monkeypatch, rows, chunk_bytes):
    np.savetxt(data := io.BytesIO(), rows, "%.6g", ",")
    monkeypatch.setattr("radarshot.io.readers.text.CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data.getvalue()))))


@pytest.fixture
def examples():
    np.save("a.npy", simulate_frames())
    return load("a.npy", cut="events", **CAPTURE)


@pytest.mark.parametrize("frames_per_batch", [7, 1000])
def test_each_event_is_one_clip_of_the_recording(monkeypatch, frames_per_batch):
    monkeypatch.setattr("radarshot.io.raw_block.BATCH_VALUES", 32 * frames_per_batch)
    np.save("a.npy", frames := simulate_frames())
    clips = load("a.npy", cut="events", **CAPTURE)
    assert_allclose(get_times(clips), np.subtract(ONSETS, 0.2), atol=0.05)
    for values, time, count in zip(clips.values, get_times(clips), [clips.shape[2]] * 4, strict=True):
        assert_array_equal(values[0], frames[round(25 * time) :].reshape(-1, 4)[:count])


def test_directory_labels_and_selects_the_clips_of_each_recording():
    Path("data").mkdir()
    np.save("data/pull.npy", simulate_frames())
    np.save("data/push.npy", simulate_frames(ONSETS[1:]))
    labeled, pool = load_with_pool("data", "data", cut="events", clips=":2", **CAPTURE)
    assert labeled.labels.tolist() == ["pull", "pull", "push", "push"]
    assert len(pool) == 7
    assert load("data", like=recipe(labeled), clips="3:", **CAPTURE).labels.tolist() == ["pull"]
    with pytest.raises(ValueError, match="selects no clip"):
        load("data", cut="events", clips="4:", **CAPTURE)


def test_overlapping_windows_form_one_group(examples):
    windows = load("a.npy", window=4, **CAPTURE)
    assert (get_times(windows), windows.groups) == ([0, 4, 8, 12], None)
    overlapping = load("a.npy", like=recipe(windows), hop=3, **CAPTURE)
    assert (get_times(overlapping), set(overlapping.groups)) == ([0, 3, 6, 9, 12], {"a.npy"})


def test_recording_without_motion_warns_as_an_example_and_is_silent_as_a_query(examples):
    np.save("still.npy", simulate_frames(()))
    assert list(load_batches("still.npy", like=recipe(examples), **CAPTURE)) == []
    with pytest.warns(RadarshotWarning, match="still.npy"), pytest.raises(ValueError, match="No event"):
        load("still.npy", cut="events", **CAPTURE)


def test_stored_clips_are_not_cut_again(examples):
    save(examples, "clips.h5")
    np.savez("clips.npz", x=examples.values, pulses_per_frame=8)
    assert_array_equal(load("clips.h5", cut="events", clips="1:").values, examples.values[1:])
    assert_array_equal(load("clips.npz", like=recipe(examples)).values, examples.values)


def test_long_query_of_uncut_examples_is_ambiguous(load_with_hint, monkeypatch):
    np.save("one.npy", simulate_frames([0.5], 2))
    np.save("a.npy", simulate_frames())
    like = recipe(load("one.npy", slow_time="keep", **CAPTURE))
    assert len(load_with_hint("a.npy", "4 times as long", like=like, **CAPTURE)) == 4
    assert load("a.npy", like=like, cut="none", **CAPTURE).shape == (1, 1, 3200, 4)
    monkeypatch.setattr("radarshot.io.clip_cutting.MAX_CLIP_PULSES", 1000)
    with pytest.raises(LimitExceededError, match="pulses per clip"):
        load("a.npy", like=like, cut="none", **CAPTURE)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_standard_input_takes_the_timing_of_the_examples(monkeypatch, noise):
    """Without noise, the rows between events are all zeros, as a sensor with a threshold gives them."""
    rows = np.random.default_rng(0).rayleigh(noise, (400, 16))
    for start in (100, 250):
        rows[np.arange(start, start + 16), np.arange(16)] += 1
    np.savez("a.npz", x=rows, domain="doppler")
    examples = load("a.npz", cut="events", frame_rate=20)
    set_standard_input(monkeypatch, rows, 300)
    clips = Echoes.concatenate(list(load_batches("-", like=recipe(examples))))
    assert_allclose(get_times(clips), [4.8, 12.3], atol=0.1)
    assert_allclose(clips.values, examples.values, rtol=1e-5)


def test_background_is_read_as_static_echoes(examples):
    np.save("empty.npy", simulate_frames((), 2))
    clips = load("a.npy", cut="events", max_gap=0.1, background="empty.npy", **CAPTURE)
    assert len(clips) == 4
    assert abs(clips.values[..., 0]).max() < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cut": "windows"}, "needs `window`"),
        ({"hop": 1}, 'needs cut="windows"'),
        ({"window": 1, "max_gap": 1}, 'needs cut="events"'),
        ({"window": -1}, "must be positive"),
        ({"window": 99}, "shorter than window=99"),
        ({"cut": "events", "slow_time": "average"}, "not both"),
        ({"cut": "events", "clips": "5"}, "must be a slice"),
        ({"slow_time": "keep", "clips": ":5"}, "is one clip"),
        ({"slow_time": "keep", "frame_rate": 0}, "must be positive"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*shorter than")
def test_invalid_options_are_rejected(examples, options, message):
    with pytest.raises(ValueError, match=message):
        load("a.npy", **CAPTURE | options)
