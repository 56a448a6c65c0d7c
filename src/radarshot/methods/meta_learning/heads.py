"""Initializers of the linear classifier.

Each maps support features (tasks, echoes, features) and one-hot labels (..., echoes, classes) to weights
(tasks, classes, features + 1). The last column is the bias.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class FixedHead(nn.Module):
    """Meta-learned initial weights (Eq. 16). They fix the number of classes and their order."""

    def __init__(self, feature_count: int, ways: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            F.pad(torch.randn(ways, feature_count) * 0.1 * feature_count**-0.5, (0, 1))
        )

    def forward(self, features: Tensor, membership: Tensor) -> Tensor:
        channels = features.shape[-1] // (self.weight.shape[1] - 1)
        return repeat_for_channels(self.weight, channels).expand(len(features), -1, -1)


class PrototypeHead(nn.Module):
    """The nearest-class-mean classifier as a linear layer: −|z − c|² = 2 c·z − |c|² + const.

    `log_sharpness` is the logarithm of its learned inverse temperature.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(4.0)))

    def forward(self, features: Tensor, membership: Tensor) -> Tensor:
        prototypes = (membership / membership.sum(-2, keepdim=True).clamp(min=1)).mT @ features
        return self.log_sharpness.exp() * torch.cat(
            [2 * prototypes, -prototypes.square().sum(-1, keepdim=True)], -1
        )


def repeat_for_channels(head: Tensor, channels: int) -> Tensor:
    """Repeat the weights for each channel: (..., features + 1) to (..., channels × features + 1)."""
    return torch.cat([*[head[..., :-1]] * channels, head[..., -1:]], -1)
