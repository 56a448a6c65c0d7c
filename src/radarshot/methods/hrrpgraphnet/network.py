"""The network of HRRPGraphNet++. Equation numbers are the paper's."""

from collections.abc import Callable
from typing import Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from radarshot.methods.hrrpgraphnet.block_graph import BlockGraph
from radarshot.networks.layers import CellConvolution, Dropout, SupportNorm, build_static_graph

Pooling = Literal["attention", "mean", "max"]

# The number of features per node.
WIDTH = 64
# The negative slope of the leaky ReLUs.
_NEGATIVE_SLOPE = 0.2
# Above this many cells, a CPU computes the attention in blocks.
_MAX_DENSE_CELLS = 192


class HybridGraph(nn.Module):
    """Eq. 3-9: A = λ A_static + (1 − λ) A_attention, normalized as D^(−1/2) A D^(−1/2), for each echo."""

    static: Tensor
    degrees: Tensor
    mix: Tensor

    def __init__(self, cells: int, heads: int, mix: float, learn_mix: bool, normalise_static: bool) -> None:
        super().__init__()
        self.heads, self.learn_mix = heads, learn_mix
        self.query = nn.Linear(WIDTH, WIDTH, bias=False)
        self.key = nn.Linear(WIDTH, WIDTH, bias=False)
        static = build_static_graph(cells)
        self.register_buffer("static", static / static.sum(1, True) if normalise_static else static, False)
        self.register_buffer("degrees", self.static.sum(1, True), persistent=False)
        if learn_mix:
            self.mix = nn.Parameter(torch.tensor(mix))
        else:
            self.register_buffer("mix", torch.tensor(mix), persistent=False)

    @property
    def is_blockwise(self) -> bool:
        needs_dense = self.learn_mix or torch.compiler.is_exporting()
        return self.static.is_cpu and len(self.static) > _MAX_DENSE_CELLS and not needs_dense

    def forward(self, nodes: Tensor, product_count: int) -> Callable[[Tensor], Tensor]:
        """Return the function x ↦ A x for `nodes` (echoes, cells, WIDTH). Call it `product_count` times."""
        depth = WIDTH // self.heads
        query, key = (
            F.linear(nodes, weight).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for weight in (self.query.weight * depth**-0.5, self.key.weight)
        )
        # λ is reflected at 0 and 1, because clamping would zero its gradient outside that range.
        mix = 1 - (1 - self.mix.abs()).abs()
        # Attention rows sum to one, so the degrees are the same for every echo.
        scale = (mix * self.degrees + 1 - mix).rsqrt()
        if self.is_blockwise:
            graph = BlockGraph(query, key, self.static, float(mix), product_count)
            return lambda x: scale * (graph @ (scale * x))
        pair_scale, head_weight = scale * scale.T, (1 - mix) / self.heads
        attention = (query @ key.mT).softmax(-1).sum(1)
        adjacency = torch.addcmul(pair_scale * mix * self.static, attention, pair_scale * head_weight)
        return adjacency.matmul


class GraphLayer(nn.Module):
    """Eq. 12: graph convolution, leaky ReLU, normalization and dropout."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH, bias=False)
        self.finish = nn.Sequential(nn.LeakyReLU(_NEGATIVE_SLOPE), SupportNorm(WIDTH), Dropout(dropout))

    def forward(self, nodes: Tensor, propagate: Callable[[Tensor], Tensor]) -> Tensor:
        return self.finish(propagate(self.linear(nodes)))


class Pool(nn.Module):
    """Attention pooling (Eq. 13-15), or the mean or maximum over cells. The softmax cancels the bias b₂."""

    def __init__(self, reduction: Pooling) -> None:
        super().__init__()
        self.reduction = reduction
        if reduction == "attention":
            self.score = nn.Sequential(
                nn.Linear(WIDTH, WIDTH // 2),
                nn.LeakyReLU(_NEGATIVE_SLOPE),
                nn.Linear(WIDTH // 2, 1, bias=False),
            )

    def forward(self, nodes: Tensor) -> Tensor:
        if self.reduction == "attention":
            return (self.score(nodes).mT.softmax(-1) @ nodes)[:, 0]
        return nodes.mean(1) if self.reduction == "mean" else nodes.amax(1)


class GraphNet(nn.Module):
    """Maps profiles (echoes, cells) to features (echoes, 64).

    Args:
        cells: The profile length, which is the number of nodes.
        layers: The number of graph convolutions. They share one graph.
        heads: The number of attention heads.
        mix: λ in Eq. 8: 0 is the attention graph alone, 1 the static graph alone.
        learn_mix: Whether λ is a parameter.
        normalise_static: Whether the rows of the static graph sum to 1.
        pooling: The reduction over nodes.
        dropout: The dropout probability of the graph layers.
        positions: Whether node features are multiplied by a learned positional encoding. Without it, pooling
            discards the scatterers' positions.
    """

    def __init__(
        self,
        cells: int,
        *,
        layers: int = 3,
        heads: int = 4,
        mix: float = 0.3,
        learn_mix: bool = False,
        normalise_static: bool = False,
        pooling: Pooling = "attention",
        dropout: float = 0.0,
        positions: bool = True,
    ) -> None:
        super().__init__()
        self.extractor = nn.Sequential(
            *(
                nn.Sequential(
                    CellConvolution(in_channels, out_channels, kernel),
                    SupportNorm(out_channels),
                    nn.LeakyReLU(_NEGATIVE_SLOPE),
                )
                for in_channels, out_channels, kernel in ((1, 16, 5), (16, 32, 3), (32, WIDTH, 3))
            )
        )
        self.positions = nn.Parameter(_draw_positional_encoding(cells)) if positions else None
        self.attention = HybridGraph(cells, heads, mix, learn_mix, normalise_static)
        # The order and the number of random draws keep the initial weights paired across ablations.
        pools = {reduction: Pool(reduction) for reduction in get_args(Pooling)}
        self.graph = nn.ModuleList(GraphLayer(dropout) for _ in range(layers))
        self.pooling = pools[pooling]

    @property
    def supports_vmap(self) -> bool:
        return not self.attention.is_blockwise

    def forward(self, profiles: Tensor) -> Tensor:
        nodes = self._embed_nodes(profiles)
        propagate = self.attention(nodes, len(self.graph))
        for layer in self.graph:
            nodes = layer(nodes, propagate)
        return self.pooling(nodes)

    def compute_adjacency(self, profiles: Tensor) -> Tensor:
        """Return the normalized hybrid graph of each profile, shape (echoes, cells, cells)."""
        echo_count, cells = profiles.shape
        return self.attention(self._embed_nodes(profiles), 1)(
            torch.eye(cells).to(profiles).repeat(echo_count, 1, 1)
        )

    def _embed_nodes(self, profiles: Tensor) -> Tensor:
        nodes = self.extractor(profiles[..., None])
        return nodes if self.positions is None else nodes * self.positions


def build_row_normalized_network(cells: int) -> GraphNet:
    return GraphNet(cells, normalise_static=True)


def _draw_positional_encoding(cells: int) -> Tensor:
    """Return the initial positional encoding (cells, WIDTH): cosines of random phase and up to 4 cycles."""
    cycles = 4 * torch.rand(WIDTH) * torch.linspace(0, 1, cells)[:, None]
    return 2**0.5 * torch.cos(2 * torch.pi * (cycles + torch.rand(WIDTH)))
