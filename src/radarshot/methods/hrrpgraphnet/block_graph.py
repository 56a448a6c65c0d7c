"""The hybrid adjacency matrix and its first two derivatives, computed in cache-sized blocks.

Autograd would store each head's (cells, cells) attention weights, and several such tensors for their
gradients. This module stores only the adjacency matrix A. The backward passes recompute the heads block by
block, and keep the gradient of A in low-rank form: Σ g xᵀ over the products y = A x, where g = ∂L/∂y.

Notation: S = q kᵀ is a head's scores, P = softmax(S), and D = ∂L/∂P.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

# The number of attention weights in one block, over all heads.
_BLOCK_SIZE = 2**20
# Scores are scaled to base 2, because exp2 is twice as fast as exp.
_LOG2_E = 1 / math.log(2)


class BlockGraph:
    """A = mix · static + (1 − mix) · mean over heads of softmax(query keyᵀ). Use it as `graph @ nodes`.

    Args:
        query: Shape (echoes, heads, cells, depth).
        key: The same shape.
        static: Shape (cells, cells).
        mix: λ, the weight of the static graph.
        product_count: The number of products with the matrix.
    """

    def __init__(self, query: Tensor, key: Tensor, static: Tensor, mix: float, product_count: int) -> None:
        self.matrix, *self.placeholders = _BuildAdjacency.apply(
            query.contiguous(), key.contiguous(), static, mix, product_count
        )

    def __matmul__(self, nodes: Tensor) -> Tensor:
        placeholders, self.placeholders = self.placeholders[:4], self.placeholders[4:]
        return _Propagate.apply(nodes, self.matrix, *placeholders)


class _Propagate(Function):
    """Computes matrix @ nodes.

    `left` and `right` are zero-stride placeholders. Their gradients are the factors g and x of the matrix's
    gradient, which autograd passes to `_BuildAdjacency.backward`. `spare` is the pair for the second order.
    """

    @staticmethod
    def forward(
        ctx: Any, nodes: Tensor, matrix: Tensor, left: Tensor, right: Tensor, *spare: Tensor
    ) -> Tensor:
        ctx.save_for_backward(nodes, matrix, *spare)
        ctx.is_exhausted = not spare
        return matrix @ nodes

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        nodes, matrix, *spare = ctx.saved_tensors
        if not torch.is_grad_enabled():
            grad_nodes = matrix.mT @ gradient
        elif ctx.is_exhausted:  # Autograd would sum the factors of two products.
            raise RuntimeError("BlockGraph supports only one backward pass with create_graph=True.")
        else:
            ctx.is_exhausted, grad_nodes = True, _Propagate.apply(gradient, matrix.mT, *spare[::-1])
        return grad_nodes, None, gradient, nodes, *(None for _ in spare)


class _BuildAdjacency(Function):
    """Returns the adjacency matrix, and four placeholders for each `_Propagate` call."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, static: Tensor, mix: float, product_count: int
    ) -> tuple[Tensor, ...]:
        echoes, heads, cells, depth = query.shape
        ctx.head_weight = (1 - mix) / heads
        # NumPy allocates huge pages, which avoids most of the page faults of a new tensor.
        matrix = torch.from_numpy(np.empty((echoes, cells, cells), query.detach().numpy().dtype))
        log_sums, scaled, weighted_static = (
            query.new_empty(echoes, heads, cells, 1),
            query * _LOG2_E,
            mix * static,
        )
        for batch, rows, (weights,) in _iterate_blocks(query, 1):
            torch.matmul(scaled[batch, :, rows], key[batch].mT, out=weights)
            row_max = weights.amax(-1, keepdim=True)
            row_sum = weights.sub_(row_max).exp2_().sum(-1, keepdim=True)
            torch.add(row_max, row_sum.log2(), out=log_sums[batch, :, rows])
            mixed, out = weighted_static[rows], matrix[batch, rows]
            for head, head_weight in zip(
                weights.unbind(1), (ctx.head_weight / row_sum).unbind(1), strict=True
            ):
                mixed = torch.addcmul(mixed, head, head_weight, out=out)
        ctx.save_for_backward(query, key, log_sums)
        ctx.mark_non_differentiable(matrix)
        ctx.set_materialize_grads(False)
        shape = (echoes, cells, heads * depth)
        return matrix, *(query.new_empty_strided(shape, (0, 0, 0)) for _ in range(4 * product_count))

    @staticmethod
    def backward(ctx: Any, _: None, *factors: Tensor | None) -> tuple[Tensor | None, ...]:
        left, right = (
            torch.cat([factor for factor in factors[side::2] if factor is not None], -1) for side in (0, 1)
        )
        grad_query, grad_key = _AdjacencyGradient.apply(*ctx.saved_tensors, left, right)
        return ctx.head_weight * grad_query, ctx.head_weight * grad_key, None, None, None


class _AdjacencyGradient(Function):
    """Computes the gradients of query and key from D = left rightᵀ, which all heads share."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, log_sums: Tensor, left: Tensor, right: Tensor
    ) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(query, key, log_sums, left, right)
        grad_query, grad_key = torch.empty_like(query), torch.zeros_like(key)
        for batch, rows, p, (grad_s,) in _iterate_softmax_blocks(query, key, log_sums, 1):
            _apply_softmax_jacobian(p, (left[batch, rows] @ right[batch].mT)[:, None], grad_s)
            grad_query[batch, :, rows] = grad_s @ key[batch]
            grad_key[batch] += grad_s.mT @ query[batch, :, rows]
        return grad_query, grad_key

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, tangent_query: Tensor, tangent_key: Tensor) -> tuple[Tensor | None, ...]:
        query, key, log_sums, left, right = ctx.saved_tensors
        grad_query, grad_key = torch.empty_like(query), torch.zeros_like(key)
        grad_left, grad_right = torch.empty_like(left), torch.zeros_like(right)
        queries, keys = torch.cat([tangent_query, query], -1), torch.cat([key, tangent_key], -1)
        tangent_query, tangent_key = tangent_query.contiguous(), tangent_key.contiguous()
        for batch, rows, p, (grad_s, tangent_p, centered) in _iterate_softmax_blocks(query, key, log_sums, 3):
            d = (left[batch, rows] @ right[batch].mT)[:, None]
            # The directional derivative of P along (tangent_query, tangent_key).
            _apply_softmax_jacobian(
                p, torch.matmul(queries[batch, :, rows], keys[batch].mT, out=tangent_p), tangent_p
            )
            grad_d = tangent_p.sum(1)
            grad_left[batch, rows] = grad_d @ right[batch]
            grad_right[batch].baddbmm_(grad_d.mT, left[batch, rows])
            # The directional derivative of ∂L/∂S = P (D − Σ P D).
            weighted = tangent_p.mul_(torch.sub(d, _apply_softmax_jacobian(p, d, grad_s), out=centered))
            tangent_grad_s = weighted.addcmul_(p, weighted.sum(-1, keepdim=True), value=-1)
            grad_query[batch, :, rows] = tangent_grad_s @ key[batch] + grad_s @ tangent_key[batch]
            grad_key[batch] += (
                tangent_grad_s.mT @ query[batch, :, rows] + grad_s.mT @ tangent_query[batch, :, rows]
            )
        return grad_query, grad_key, None, grad_left, grad_right


def _apply_softmax_jacobian(p: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """Write the softmax's Jacobian-vector product P (x − Σ P x) to `out`, and return Σ P x."""
    mean = torch.mul(p, x, out=out).sum(-1, keepdim=True)
    out.addcmul_(p, mean, value=-1)
    return mean


def _iterate_softmax_blocks(
    query: Tensor, key: Tensor, log_sums: Tensor, buffer_count: int
) -> Iterator[tuple[slice, slice, Tensor, list[Tensor]]]:
    """Yield each block's echo slice, row slice, recomputed P, and `buffer_count` work buffers."""
    # An extra column makes the matrix product subtract each row's log-sum-exp.
    query, key = torch.cat([query * _LOG2_E, log_sums], -1), F.pad(key, (0, 1), value=-1.0)
    for batch, rows, (p, *buffers) in _iterate_blocks(query, 1 + buffer_count):
        yield batch, rows, torch.matmul(query[batch, :, rows], key[batch].mT, out=p).exp2_(), buffers


def _iterate_blocks(query: Tensor, buffer_count: int) -> Iterator[tuple[slice, slice, list[Tensor]]]:
    """Yield each block's echo slice, row slice and work buffers (echoes, heads, rows, cells).

    A block is several whole echoes, or some rows of one echo.
    """
    echoes, heads, cells, _ = query.shape
    weights_per_echo = heads * cells**2
    batch_size = max(1, _BLOCK_SIZE // weights_per_echo)
    row_count = math.ceil(cells / math.ceil(weights_per_echo / _BLOCK_SIZE))
    workspace = query.new_empty(buffer_count, min(batch_size, echoes) * heads * row_count * cells)
    for echo, row in product(range(0, echoes, batch_size), range(0, cells, row_count)):
        shape = (min(batch_size, echoes - echo), heads, min(row_count, cells - row), cells)
        views = workspace[:, : math.prod(shape)].unflatten(1, shape)
        yield slice(echo, echo + batch_size), slice(row, row + row_count), list(views)
