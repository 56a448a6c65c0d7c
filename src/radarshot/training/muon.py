"""The Muon optimizer: momentum, orthogonalized by Newton-Schulz iteration."""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.93
# A matrix with fewer rows or columns than this is updated by Adam.
_MIN_MATRIX_SIZE = 24


class Muon(torch.optim.AdamW):
    """Muon for the large weight matrices of `model`, and Adam for its other parameters.

    `torch.optim.Muon` accepts only matrices and computes in bfloat16, which most CPUs emulate slowly.

    Args:
        model: The module to optimize.
        learning_rate: The rate of both update rules.
        weight_decay: The decoupled weight decay of the large matrices.
    """

    def __init__(self, model: nn.Module, learning_rate: float, weight_decay: float) -> None:
        parameters = dict(model.named_parameters())
        matrix_names = {
            name
            for name, value in parameters.items()
            if name.endswith("weight") and value.ndim == 2 and min(value.shape) >= _MIN_MATRIX_SIZE
        }
        groups = [
            {"params": [value for name, value in parameters.items() if (name in matrix_names) == is_matrix]}
            for is_matrix in (True, False)
        ]
        super().__init__(groups, learning_rate, betas=(0.9, 0.99), weight_decay=0)
        self.weight_decay = weight_decay

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            state.setdefault("step", torch.zeros(()))
            momentum = state.setdefault("momentum", torch.zeros_like(weight)).lerp_(
                weight.grad, 1 - _MOMENTUM
            )
            direction = _orthogonalize(weight.grad.lerp(momentum, _MOMENTUM))
            # Match the RMS of an Adam update, so that both rules share one learning rate.
            weight.mul_(1 - group["lr"] * self.weight_decay).sub_(
                direction, alpha=0.2 * group["lr"] * max(weight.shape) ** 0.5
            )
            weight.grad = None
        super().step()


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Approximate U Vᵀ of the matrix's SVD by five quintic Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.7750 * gram) @ x
    return x
