"""The baselines' backbones, from profiles (echoes, cells) to features. Activations are channels-last."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from radarshot.networks.layers import CellConvolution, SupportNorm, apply_pooled_relu, build_static_graph

# The number of hidden channels.
_WIDTH = 64
# The number of range segments. Node features are averaged per segment, because a global mean would discard
# the scatterers' positions.
_SEGMENT_COUNT = 16


class ConvNet(nn.Module):
    """Blocks of convolution, normalization, ReLU and max pooling by 2."""

    def __init__(self, channels: tuple[int, ...], kernels: tuple[int, ...]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(CellConvolution(*widths, kernel), SupportNorm(widths[1]))
            for widths, kernel in zip(pairwise((1, *channels)), kernels, strict=True)
        )

    def forward(self, profiles: Tensor) -> Tensor:
        x = profiles[..., None]
        for block in self.blocks:
            x = apply_pooled_relu(block(x))
        return x


class LstmNet(nn.Module):
    """Two bidirectional LSTM layers of 128 units. Each time step is one range segment."""

    supports_vmap = False  # `nn.LSTM` has no batching rule.

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.segment_length = math.ceil(cells / _SEGMENT_COUNT)
        self.norm = SupportNorm(self.segment_length)
        self.lstm = nn.LSTM(self.segment_length, 128, 2, batch_first=True, bidirectional=True)

    def forward(self, profiles: Tensor) -> Tensor:
        segments = F.pad(profiles, (0, -profiles.shape[1] % self.segment_length)).unflatten(
            1, (-1, self.segment_length)
        )
        with torch.backends.cudnn.flags(enabled=False):  # cuDNN's LSTM has no second derivatives.
            return self.lstm(self.norm(segments))[0]


class StaticGraphNet(nn.Module):
    """Two GCN layers on the static graph or, with `heads`, two GAT layers on its band of neighbors."""

    graph: Tensor

    def __init__(self, cells: int, heads: int = 0) -> None:
        super().__init__()
        graph = build_static_graph(cells)
        scale = graph.sum(1).rsqrt()
        adjacency = torch.where(graph > 0.5, 0.0, -1e4) if heads else scale[:, None] * graph * scale
        self.register_buffer("graph", adjacency, persistent=False)
        self.linear = nn.ModuleList([CellConvolution(1, _WIDTH, 5), nn.Linear(_WIDTH, _WIDTH, bias=False)])
        self.norms = nn.ModuleList(SupportNorm(_WIDTH) for _ in self.linear)
        self.scores = nn.Parameter(torch.randn(2, heads, _WIDTH // heads, 2) / 4) if heads else None

    def forward(self, profiles: Tensor) -> Tensor:
        nodes = profiles[..., None]
        for layer, (linear, norm) in enumerate(zip(self.linear, self.norms, strict=True)):
            nodes = linear(nodes)
            nodes = (
                self.graph @ nodes
                if self.scores is None
                else self._apply_attention(nodes, self.scores[layer])
            )
            nodes = norm(nodes).relu()
        return F.adaptive_avg_pool1d(nodes.mT, _SEGMENT_COUNT)

    def _apply_attention(self, nodes: Tensor, scores: Tensor) -> Tensor:
        """Apply additive attention. `scores` is (heads, depth, 2), and `self.graph` is an additive mask."""
        values = nodes.unflatten(-1, (len(scores), -1)).transpose(1, 2)
        node_score, neighbor_score = (values @ scores).split(1, -1)
        weights = (F.leaky_relu(node_score + neighbor_score.mT, 0.2) + self.graph).softmax(-1)
        return (weights @ values).transpose(1, 2).flatten(2)


class AmplitudeGraphNet(nn.Module):
    """HRRPGraphNet: one graph layer with adjacency xᵢxⱼ / (|i − j| + 1), and one feature per cell."""

    proximity: Tensor

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.register_buffer("proximity", build_static_graph(cells, gamma=1), persistent=False)
        self.extractor = nn.Sequential(CellConvolution(1, 16, 3), SupportNorm(16), nn.LeakyReLU(0.2))
        self.neighbours, self.itself = nn.Linear(16, 32, bias=False), nn.Linear(16, 32)
        self.score = nn.Linear(cells, 1, bias=False)

    def forward(self, profiles: Tensor) -> Tensor:
        amplitude = profiles[..., None]
        nodes = self.extractor(amplitude)
        nodes = self.neighbours(amplitude * (self.proximity @ (amplitude * nodes))) + self.itself(nodes)
        return (self.score(nodes.mT).softmax(1) * nodes.mT).sum(1)


def build_conv4(cells: int) -> ConvNet:
    return ConvNet((_WIDTH,) * 4, (3,) * 4)


def build_cnn(cells: int) -> ConvNet:
    return ConvNet((32, 64, 128, 128), (7, 5, 3, 3))


def build_gat(cells: int) -> StaticGraphNet:
    return StaticGraphNet(cells, heads=4)
