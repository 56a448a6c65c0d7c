"""Data-parallel training under `torchrun`. In a single process, the averages are identities."""

import atexit
import os
from collections.abc import Iterable

import torch
from torch import Tensor, distributed


def get_rank() -> int:
    return int(os.environ.get("RANK", 0)) if get_world_size() > 1 else 0


def get_world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def average(value: Tensor) -> Tensor:
    """Return the mean over all processes. It is reduced on the CPU, so processes can share a GPU."""
    if get_world_size() == 1:
        return value
    _initialize_process_group()
    total = value.to("cpu", copy=True)
    distributed.all_reduce(total)
    return total.to(value.device) / get_world_size()


def average_gradients(parameters: Iterable[Tensor]) -> None:
    """Replace each gradient by its mean over all processes, in one reduction."""
    if get_world_size() > 1:
        weights = [weight for weight in parameters if weight.requires_grad]
        gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
        averaged = average(torch.cat([gradient.flatten() for gradient in gradients]))
        for weight, gradient in zip(
            weights, averaged.split([weight.numel() for weight in weights]), strict=True
        ):
            weight.grad = gradient.view_as(weight)


def broadcast_bytes(data: bytes) -> bytes:
    """Return the `data` of rank 0. The other processes may not share its file system."""
    _initialize_process_group()
    size = torch.tensor(len(data))
    distributed.broadcast(size, 0)
    buffer = bytearray(data.ljust(int(size) + 1))
    distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
    return bytes(buffer[:-1])


def _initialize_process_group() -> None:
    if not distributed.is_initialized():
        distributed.init_process_group("gloo")
        atexit.register(distributed.destroy_process_group)
