import numpy as np
import pytest

from radarshot import Echoes
from radarshot.preparation import ClipPreparation
from radarshot.preparation.clips import MAX_CLIP_PULSES


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]


def make_chirp(pulse_count, max_frequency=0.4):
    """Return a tone that sweeps from -max_frequency to +max_frequency cycles per pulse."""
    return np.exp(2j * np.pi * np.cumsum(np.linspace(-max_frequency, max_frequency, pulse_count)))


def preprocess(clips, support=None):
    support = clips if support is None else support
    return ClipPreparation.fit(support, np.zeros(len(support), int))(clips).groups[0]


def compute_ridge(image):
    """Return the position of each frame's peak as a fraction of the bins."""
    return image.argmax(1) / image.shape[1]


@pytest.mark.parametrize("gain", [1e-30, 1e30])
def test_image_is_invariant_to_gain_and_static_clutter(gain):
    values = make_chirp(512)[:, None] * [1, 0.5, 0.1] + 0.05 * make_noise(1, 1, 512, 3)
    expected = preprocess(Echoes(values))
    actual = preprocess(Echoes(gain * (values + 100 * make_noise(3, seed=1))))
    np.testing.assert_allclose(actual.image, expected.image, atol=0.01)
    np.testing.assert_allclose(actual.range_image, expected.range_image, atol=0.01)


def test_oversampled_doppler_is_zoomed_to_the_occupied_band():
    values = make_chirp(16384, 0.01)[:, None] + 0.05 * make_noise(1, 1, 16384, 1)
    assert np.ptp(compute_ridge(preprocess(Echoes(values)).image[0])) > 0.15


def test_range_gate_follows_the_target_and_suppresses_empty_cells():
    values = 0.7 * make_noise(2, 1, 512, 400)
    values[0, 0, :, 100] += 2 * make_chirp(512)
    values[1, 0, :, 300] += 2 * make_chirp(512)
    clips = Echoes(values)
    for image in preprocess(clips, support=clips[0]).image:
        assert np.median(np.abs(compute_ridge(image) - np.linspace(0.1, 0.9, len(image)))) < 0.04


def test_wide_spectrogram_is_cropped_without_losing_absolute_doppler():
    values = 0.01 * np.abs(make_noise(2, 1, 40, 800))
    values[0, 0, 10:30, 380:390] = values[1, 0, 10:30, 410:420] = 1
    image = preprocess(Echoes(values, domain="doppler")).image
    assert compute_ridge(image[1])[20] - compute_ridge(image[0])[20] > 0.15


def test_static_background_is_removed_from_magnitude_profiles():
    values = 0.01 * np.abs(make_noise(1, 1, 32, 32)) + np.eye(32)
    expected = preprocess(Echoes(values)).image
    np.testing.assert_allclose(preprocess(Echoes(values + 50 * np.arange(32))).image, expected, atol=1e-2)


def test_angles_follow_the_phase_difference_and_ignore_its_offset():
    phase = np.linspace(-0.6, 0.6, 512)
    signal = np.exp(2j * np.pi * 0.2 * np.arange(512))
    values = np.stack([signal, signal * np.exp(1j * (phase + 2.0))])[None, :, :, None]
    angles = preprocess(Echoes(values, pulses_per_frame=32)).angles[0, :, 0]
    np.testing.assert_allclose(1.3 * angles, np.sin(phase.reshape(-1, 32).mean(1)), atol=0.01)


def test_long_clips_are_averaged_to_a_bounded_frame_count():
    support = Echoes(np.abs(make_noise(1, 1, 1000, 8)))
    assert preprocess(support).image.shape == (1, 250, 8)
    assert preprocess(Echoes(np.abs(make_noise(1, 1, 50_000, 8))), support).image.shape[1] <= 1024


def test_clip_past_the_limit_is_rejected():
    recording = Echoes(np.ones((1, 1, MAX_CLIP_PULSES + 1, 1), np.complex64))
    with pytest.raises(ValueError, match="pulses per clip .* Cut the recording"):
        preprocess(recording)
    with pytest.raises(ValueError, match="pulses per clip"):
        preprocess(recording, support=Echoes(make_noise(1, 1, 64, 1)))
