"""The range-profile encoder."""

import numpy as np

from radarshot.features.encoder import STRIDE, Encoder, initialize_weights


def test_circular_shift_moves_the_maps_and_preserves_the_embeddings():
    rng, shift = np.random.default_rng(0), 5 * STRIDE
    encoder, profiles = Encoder(initialize_weights(rng), 128), rng.rayleigh(size=(3, 128)).astype(np.float32)
    original, shifted = encoder(profiles), encoder(np.roll(profiles, shift, 1))
    expected = original._replace(
        feature_map=np.roll(original.feature_map, 2 * shift, 1), peak_map=np.roll(original.peak_map, shift, 1)
    )
    for actual_group, expected_group in zip(shifted, expected, strict=True):
        np.testing.assert_allclose(actual_group, expected_group, atol=1e-4)
