"""The blockwise graph's custom derivatives."""

import torch

from radarshot.methods.hrrpgraphnet import block_graph


def test_block_graph_passes_second_order_gradcheck():
    generator = torch.Generator().manual_seed(0)
    query, key, static, nodes = (
        3 * torch.rand(shape, generator=generator, dtype=torch.float64)
        for shape in [(2, 2, 5, 2)] * 2 + [(5, 5), (2, 5, 4)]
    )

    def compute_gradients(*inputs):
        graph = block_graph.BlockGraph(*inputs[:2], static, 0.3, 2)
        return torch.autograd.grad((graph @ (graph @ inputs[2]).sin()).cos().sum(), inputs, create_graph=True)

    assert torch.autograd.gradcheck(
        compute_gradients, [x.requires_grad_() for x in (query, key, nodes)], atol=1e-4
    )
