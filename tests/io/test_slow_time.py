from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.echoes import Echoes
from radarshot.exceptions import AmbiguousInputError
from radarshot.io import load, load_batches, load_with_pool, recipe, save


def test_chirps_are_averaged_batch_by_batch(frames, monkeypatch):
    monkeypatch.setattr("radarshot.io.raw_block.BATCH_VALUES", 5 * 2 * 4 * 64)
    np.save("a.npy", np.stack([frames + 1, frames - 1], 1))
    batches = list(load_batches("a.npy", domain="fmcw", axes="frames,chirps,antennas,samples"))
    assert [len(batch) for batch in batches] == [5, 5, 2]
    assert_allclose(Echoes.concatenate(batches).values, frames, atol=1e-12)


CAPTURE = {"domain": "fmcw", "axes": "frames,chirps,antennas,samples"}


def simulate_capture(doppler_bins, frame_count=12, seed=0):
    """Return frames × 16 chirps × 2 antennas × 64 samples: strong clutter, a weak target, and noise."""
    time, chirp = np.arange(64) / 64, np.arange(16)[:, None, None] / 16
    chirps = (
        2048
        + 500 * np.cos(2 * np.pi * 3 * time)
        + 20 * np.cos(2 * np.pi * (20 * time + doppler_bins * chirp))
    )
    return chirps + np.random.default_rng(seed).normal(0, 2, (frame_count, 16, 2, 64))


def to_recording(capture):
    return np.stack([np.concatenate(capture[:, :, antenna]) for antenna in range(2)])[None]


@pytest.mark.parametrize("doppler_bins", [0.8, 1, -3.4, 8])
def test_averaging_a_moving_target_is_ambiguous(load_with_hint, doppler_bins):
    np.save("a.npy", capture := simulate_capture(doppler_bins))
    assert_array_equal(load_with_hint("a.npy", "moving target", **CAPTURE).values, to_recording(capture))
    assert_allclose(load_with_hint("a.npy", "moving target", -1, **CAPTURE).values, capture.mean(1))


@pytest.mark.parametrize("seed", range(10))
def test_static_scene_with_phase_noise_is_averaged(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.choice([1, 40]), rng.choice([2, 4, 16, 64]), 64)
    drift = np.exp(0.02j * rng.normal(size=(*shape[:2], 1)).cumsum(1))
    capture = 1000 * (abs(np.arange(64) - 30) < 4) * drift + rng.normal(size=(*shape, 2)) @ [1, 1j]
    np.save("a.npy", capture)
    assert_allclose(load("a.npy", axes="frames,chirps,samples").values, capture.mean(1))


def test_queries_like_static_examples_are_averaged():
    np.save("static.npy", simulate_capture(0))
    np.save("moving.npy", simulate_capture(2))
    assert load("moving.npy", like=recipe(load("static.npy", **CAPTURE))).shape == (12, 2, 64)


@pytest.mark.parametrize("path", ["data/wave.npy", "data"])
def test_recording_is_streamed_in_consecutive_pieces(monkeypatch, path):
    monkeypatch.setattr("radarshot.io.raw_block.BATCH_VALUES", 5 * 16 * 2 * 64)
    Path("data").mkdir()
    np.save("data/wave.npy", capture := simulate_capture(2))
    whole = load(path, slow_time="keep", **CAPTURE)
    assert_array_equal(whole.values, to_recording(capture))
    (query,) = load_batches(path, like=recipe(whole))
    assert_array_equal(query.values, whole.values)
    pieces = list(load_batches(path, slow_time="keep", **CAPTURE))
    assert [piece.shape[2] for piece in pieces] == [80, 80, 32]
    assert {(piece.source(0), piece.pulses_per_frame) for piece in pieces} == {(whole.source(0), 16)}
    assert_array_equal(np.concatenate([piece.values for piece in pieces], 2), whole.values)
    assert load_with_pool(None, path, like=recipe(whole))[1].shape == whole.shape


def test_recordings_of_different_lengths_are_zero_padded():
    Path("data").mkdir()
    np.save("data/push.npy", short := simulate_capture(2, 3))
    np.save("data/wave.npy", simulate_capture(-2, 5))
    echoes = load("data", slow_time="keep", **CAPTURE)
    assert (echoes.labels.tolist(), echoes.pulse_counts.tolist()) == (["push", "wave"], [48, 80])
    assert_array_equal(echoes.values[:1], np.pad(to_recording(short), [(0, 0), (0, 0), (0, 32), (0, 0)]))
    save(echoes, "clips.h5")
    saved = load("clips.h5")
    assert_array_equal(saved.values, echoes.values)
    assert (saved.spec, saved.pulse_counts.tolist()) == (echoes.spec, [48, 80])


def test_sequence_of_profiles_is_split_where_its_label_changes(profiles):
    pd.DataFrame(profiles).assign(label=["walk"] * 5 + ["run"] * 7).to_csv("a.csv", index=False)
    echoes = load("a.csv", slow_time="keep")
    assert (echoes.labels.tolist(), echoes.pulse_counts.tolist()) == (["walk", "run"], [5, 7])
    assert (echoes.sources.tolist(), echoes.pulses_per_frame) == (["a.csv", "a.csv row 5"], None)
    assert_array_equal(echoes.values[1, 0], profiles[5:])


def test_individually_labeled_frames_are_one_clip_each(labels):
    np.savez("a.npz", x=(capture := simulate_capture(2)), label=labels)
    assert_array_equal(load("a.npz", slow_time="keep", **CAPTURE).values, capture.swapaxes(1, 2))


@pytest.mark.parametrize(
    "metadata", [{}, {"domain": "doppler"}, {"pulses_per_frame": 4, "pulse_interval": 1e-3}]
)
@pytest.mark.parametrize("shape", [(12, 1, 24, 6), (12, 3, 24, 6), (12, 1, 24, 1), (1, 1, 24, 6)])
def test_four_axis_arrays_load_as_clips(labels, shape, metadata):
    clips = np.random.default_rng(0).random(shape)
    np.savez("a.npz", x=clips, label=labels[: len(clips)], **metadata)
    echoes = load("a.npz")
    assert_array_equal(echoes.values, clips)
    assert {name: getattr(echoes, name) for name in metadata} == metadata
    np.save("one.npy", clips[0])
    assert_array_equal(load("one.npy", like=recipe(echoes)).values, clips[:1])
    with pytest.raises(ValueError, match="holds clips"):
        load("a.npz", slow_time="average")


def test_clips_axis_joins_frames_and_chirps():
    captures = [simulate_capture(2, 3, seed) for seed in range(4)]
    np.save("a.npy", captures)
    echoes = load("a.npy", domain="fmcw", axes="clips,frames,chirps,antennas,samples")
    assert_array_equal(echoes.values, np.concatenate([to_recording(capture) for capture in captures]))
    assert echoes.pulses_per_frame == 16


def test_spectrogram_matrix_is_one_clip(profiles, load_with_hint):
    np.savetxt("a.csv", 20 * np.log10(profiles), delimiter=",")
    assert_allclose(load_with_hint("a.csv", "negative", domain="doppler").values, profiles[None, None])


def test_reference_motion_sets_load_as_stored(reference_data):
    for name in ("a121_gestures", "soli_gestures"):
        with np.load(path := reference_data / f"motion/{name}.npz") as data:
            echoes = load(path)
            assert_array_equal(echoes.values, data["x"])
            assert (echoes.domain, echoes.pulses_per_frame) == (data["domain"], data.get("pulses_per_frame"))
    with pytest.raises(AmbiguousInputError, match="moving target"):
        load(reference_data / "formats/acconeer/a121_tap_in.h5")
