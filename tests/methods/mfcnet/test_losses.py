"""The distances and losses against POT, tslearn and torch."""

import numpy as np
import ot
import pytest
import torch
from scipy.spatial.distance import cdist
from tslearn.metrics import soft_dtw as reference_soft_dtw

from radarshot.methods.mfcnet.losses import compute_distances, compute_soft_dtw, compute_triplet_loss


def test_wasserstein_equals_optimal_transport():
    x = np.random.default_rng(0).normal(size=(4, 30))
    expected = [[ot.emd2([], [], np.abs(a[:, None] - b)) for b in x] for a in x]
    np.testing.assert_allclose(
        compute_distances(torch.tensor(x), torch.tensor(x), "wasserstein"), expected, atol=1e-9
    )


@pytest.mark.parametrize("steps", [1, 6])
def test_soft_dtw_equals_tslearn_and_finite_differences(steps):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 8, steps, 3))
    heights, widths = torch.tensor(rng.integers(1, steps + 1, (2, 8)))
    costs = torch.tensor(np.array([cdist(a, b, "sqeuclidean") for a, b in zip(first, second, strict=True)]))
    expected = [reference_soft_dtw(first[i, : heights[i]], second[i, : widths[i]], 0.7) for i in range(8)]
    np.testing.assert_allclose(compute_soft_dtw(costs, heights, widths, 0.7), expected)
    assert torch.autograd.gradcheck(
        lambda x: compute_soft_dtw(x, heights, widths, 0.7), costs.requires_grad_(), fast_mode=True
    )


def test_triplet_loss_equals_torch():
    x, targets = torch.tensor(np.random.default_rng(0).normal(size=(6, 4))), torch.tensor([0, 0, 0, 1, 1, 2])
    triplets = [
        (a, p, n) for a, p, n in np.ndindex(6, 6, 6) if a != p and targets[a] == targets[p] != targets[n]
    ]
    expected = torch.nn.functional.triplet_margin_loss(*x[torch.tensor(triplets).T], eps=0)
    torch.testing.assert_close(compute_triplet_loss(torch.cdist(x, x), targets[:, None] == targets), expected)
