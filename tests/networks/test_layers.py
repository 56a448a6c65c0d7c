"""The shared layers against their torch equivalents."""

import numpy as np
import pytest
import torch
from torch import nn

from radarshot.networks.layers import Dropout, apply_pooled_relu


def test_pooled_relu_equals_torch_with_ties_and_odd_length():
    x = torch.tensor(np.random.default_rng(0).integers(-2, 3, (4, 9, 5)), dtype=torch.float32)
    assert torch.equal(apply_pooled_relu(x), nn.functional.max_pool1d(x.mT, 2).mT.relu())


@pytest.mark.parametrize("probability", [0.1, 0.7])
def test_dropout_has_expected_rate_and_preserves_mean(probability):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        output = Dropout(probability)(torch.ones(333, 301))
    assert (output == 0).float().mean() == pytest.approx(probability, abs=0.005)
    assert output.mean() == pytest.approx(1, abs=0.02)
