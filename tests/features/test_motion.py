import numpy as np
import pytest

from radarshot import Echoes
from radarshot.features.motion import compute_modulation_spectrum, extract_motion_features
from radarshot.features.motion_encoder import (
    CONVOLUTIONS,
    PROJECTIONS,
    MotionEncoder,
    compute_segment_weights,
)
from radarshot.preparation import ClipPreparation


def make_weights():
    rng = np.random.default_rng(0)
    shapes = {f"{name}.weight": shape for name, shape in PROJECTIONS.items()}
    for name, layer in CONVOLUTIONS.items():
        shapes[f"{name}.weight"] = (np.prod(layer.kernel) * layer.input_count, layer.output_count)
        shapes[f"{name}.bias"] = (layer.output_count,)
    return {name: rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for name, shape in shapes.items()}


def test_modulation_spectrum_is_invariant_to_circular_shifts():
    image = np.random.default_rng(0).random((2, 50, 23), np.float32)
    shifted = np.roll(image, (7, 5), (1, 2))
    np.testing.assert_allclose(
        compute_modulation_spectrum(shifted), compute_modulation_spectrum(image), atol=1e-3
    )


@pytest.mark.parametrize(("slope_sign", "column"), [(1, 1), (-1, 7)])
def test_plane_wave_has_its_power_in_the_band_of_its_frequency_and_slope(slope_sign, column):
    frames, bins = np.ogrid[:40, :30]
    wave = 2 * np.cos(2 * np.pi * (0.1 * frames + slope_sign * 0.2 * bins))
    power = np.exp(compute_modulation_spectrum(wave[None])).reshape(9, 11)
    assert np.unravel_index(power.argmax(), power.shape) == (3, column)
    assert power.max() == pytest.approx(1, rel=1e-3)


def test_segments_are_invariant_to_onset_and_tempo():
    def compute_segment_means(onset, length):
        activity, signal = np.full((1, 200), 1e-9), np.zeros(200)
        activity[0, onset : onset + length] = 1
        signal[onset : onset + length] = (np.arange(length) + 0.5) / length
        return compute_segment_weights(activity, 4)[0] @ signal

    np.testing.assert_allclose(compute_segment_means(10, 40), compute_segment_means(90, 100), atol=1e-3)


def test_features_do_not_depend_on_padding_or_on_other_clips():
    values = np.random.default_rng(0).normal(size=(4, 2, 400, 3, 2)) @ [1, 1j]
    lengths = [400, 250, 400, 9]
    clips = Echoes.concatenate([Echoes(clip[None, :, :n]) for clip, n in zip(values, lengths, strict=True)])
    preparation, weights = ClipPreparation.fit(clips, np.zeros(4, int)), make_weights()
    together = extract_motion_features(preparation(clips), weights)
    for row, length in enumerate(lengths):
        alone = extract_motion_features(preparation(Echoes(values[row : row + 1, :, :length])), weights)
        for name, group in together.items():
            np.testing.assert_allclose(alone[name][0], group[row], atol=2e-3, err_msg=name)


@pytest.mark.parametrize(
    ("domain", "shape"), [("fmcw", (2, 2, 256, 160)), ("doppler", (2, 3, 30, 20)), ("range", (2, 1, 600, 90))]
)
def test_torch_gives_the_features_of_numpy(domain, shape):
    torch = pytest.importorskip("torch")
    values, weights = np.random.default_rng(0).random(shape, np.float32), make_weights()
    values[:, :, ::3, 10] += 5
    preparation = ClipPreparation.fit(Echoes(values, domain=domain), np.zeros(2, int))
    expected = extract_motion_features(preparation.apply(values), weights)
    tensors = {name: torch.tensor(weight) for name, weight in weights.items()}
    for name, group in extract_motion_features(preparation.apply(torch.tensor(values)), tensors).items():
        np.testing.assert_allclose(group, expected[name], atol=2e-3, err_msg=name)


def test_exported_weights_reproduce_the_trained_network():
    torch = pytest.importorskip("torch")
    from radarshot.methods.matcher.motion_pretraining import TrainableMotionEncoder
    from radarshot.methods.matcher.motion_tasks import simulate_motion_task
    from radarshot.methods.training_settings import TrainingSettings

    images = simulate_motion_task(np.random.default_rng(0), 3, 2).reshape(6, 80, 32)
    network = TrainableMotionEncoder(TrainingSettings(steps=1, learning_rate=1))
    with torch.no_grad():
        network.encode(torch.tensor(images))  # Updates the statistics of batch normalization.
        expected = network.eval().encode(torch.tensor(images))
    for name, group in MotionEncoder(network.export_weights()).encode(images).items():
        np.testing.assert_allclose(group, expected[name], atol=1e-5)
