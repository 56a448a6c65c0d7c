"""Subsampling of large pools."""

import numpy as np
import pytest

import radarshot as rs
from radarshot.recognition.semi_supervised import Pool
from radarshot.recognition.semi_supervised.subsampling import subsample_echoes
from radarshot.simulate.scenes import point_targets

VIEW_COUNT = 90


@pytest.fixture(scope="module")
def profiles():
    return point_targets(4, VIEW_COUNT).replace(azimuth=None)


def test_subsampling_keeps_a_rare_target_among_noise_and_repeats(profiles):
    rng = np.random.default_rng(0)
    repeats = profiles.values[0] * rng.uniform(0.98, 1.02, (6000, 128))
    echoes = rs.Echoes(
        np.concatenate(
            [profiles.values[VIEW_COUNT : 2 * VIEW_COUNT], repeats, rng.rayleigh(size=(3000, 128))]
        )
    )
    rows, counts = subsample_echoes(echoes, 200)
    assert len(rows) == 200 and counts.sum() == len(echoes)
    assert np.sum(rows < VIEW_COUNT) > 3 * 200 * VIEW_COUNT / len(echoes)
    assert Pool.of(rs.Echoes(np.ones((1500, 8)))).counts.tolist() == [1500]
