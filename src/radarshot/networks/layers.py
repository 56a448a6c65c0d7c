"""Layers that a meta-learner can adapt: twice differentiable, and batched over tasks by `vmap`."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class SupportNorm(nn.Module):
    """Batch normalization with the support set's statistics, frozen for the queries (HRRPGraphNet++ Eq. 26).

    Channels are last. A forward pass updates the statistics only while `is_measuring`, so queries do not
    affect each other.
    """

    mean: Tensor
    variance: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("mean", torch.zeros(channels), persistent=False)
        self.register_buffer("variance", torch.ones(channels), persistent=False)
        self.is_measuring = False

    def forward(self, x: Tensor) -> Tensor:
        if self.is_measuring:
            rows = x.flatten(0, -2)
            self.mean = rows.mean(0)
            self.variance = (rows - self.mean).square().mean(0)
        scale = self.weight * (self.variance + 1e-5).rsqrt()
        return (x * scale).add_(self.bias - self.mean * scale)


def apply_pooled_relu(x: Tensor) -> Tensor:
    """Apply max pooling by 2 and ReLU along the cells of (echoes, cells, channels).

    It multiplies by a constant mask, so that its derivatives need no scatter operation.
    """
    if x.shape[1] < 2:
        return x.relu()
    pairs = (x[:, :-1] if x.shape[1] % 2 else x).unflatten(1, (-1, 2))
    first, second = pairs.detach().unbind(2)
    is_positive = torch.maximum(first, second).sign_().relu_()
    first_mask = (first - second).sign_().relu_().mul_(is_positive)
    return (pairs * torch.stack([first_mask, is_positive - first_mask], 2)).sum(2)


class CellConvolution(nn.Linear):
    """A zero-padded convolution along the cells of (echoes, cells, channels).

    It is one matrix product, which stays fast under `vmap` with per-task weights. It has no bias, because the
    normalization that follows would cancel it.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel: int) -> None:
        super().__init__(in_channels * kernel, out_channels, bias=False)
        self.kernel = kernel

    def forward(self, x: Tensor) -> Tensor:
        cells, half = x.shape[-2], self.kernel // 2
        padded = F.pad(x, (0, 0, half, half))
        return super().forward(torch.cat([padded[:, tap : tap + cells] for tap in range(self.kernel)], -1))


class Dropout(nn.Dropout):
    """Dropout from 16 random bits per element. It is six times as fast as torch's Bernoulli sampling."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p):
            return x
        words = torch.randint(-(2**63), 2**63 - 1, (math.ceil(x.numel() / 4),), device=x.device)
        bits = words.view(torch.int16)[: x.numel()].view(x.shape)
        return x * (bits.to(x.dtype) + (0.5 - self.p) * 2**16).sign_().clamp_min_(0).mul_(1 / (1 - self.p))


def build_static_graph(cells: int, gamma: float = 0.5, delta: int = 5) -> Tensor:
    """HRRPGraphNet++ Eq. 1: A[i, j] = γ / (|i − j| + 1) + (1 − γ) [|i − j| ≤ δ], shape (cells, cells)."""
    distance = (torch.arange(cells)[:, None] - torch.arange(cells)).abs()
    return gamma / (distance + 1) + (1 - gamma) * (distance <= delta)


def measure_footprint(backbone: nn.Module, cells: int) -> tuple[int, int]:
    """Return a backbone's feature count, and the bytes per echo that autograd saves for the backward pass."""

    def measure_pass(echo_count: int) -> tuple[Tensor, int]:
        saved: list[Tensor] = []
        with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: Tensor()):
            features = backbone.eval()(torch.ones(echo_count, cells))
        storages = (tensor.untyped_storage() for tensor in saved)
        return features, sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())

    with torch.inference_mode(False), torch.enable_grad():
        (features, single_bytes), (_, pair_bytes) = measure_pass(1), measure_pass(2)
    return features.shape[1], max(pair_bytes - single_bytes, 4 * cells)
