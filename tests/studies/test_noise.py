from unittest.mock import patch

import numpy as np
import pytest
import torch

import radarshot as rs
from radarshot.preparation import Preparation
from radarshot.studies import noise as noise_module
from radarshot.studies.noise import sample_real_noise


def test_authors_noise_is_zero_mean_at_0_db(novel):
    preparation = Preparation.fit(novel, novel.labels, cells=128)
    prepared = preparation(novel)
    noise = sample_real_noise(prepared, prepared.gated, np.random.default_rng(0))
    assert (noise.mean(), noise.var()) == pytest.approx((0, np.mean(prepared.gated**2)), abs=0.03)


def test_weak_real_noise_leaves_the_logits_of_sparse_profiles_nearly_unchanged(split):
    support, queries = (part.replace(values=part.values**4) for part in split)
    scorer = rs.train(support, "cnn", steps=0, shots=1, queries=1).enrol(support, np.arange(20) // 5)
    with patch.object(noise_module, "SNR_LEVELS", (200, 60)), torch.no_grad():
        (_, clean), (_, noisy) = noise_module.score_with_authors_noise(
            scorer, queries, np.random.default_rng(0)
        )
    np.testing.assert_allclose(noisy, clean, atol=0.02)
