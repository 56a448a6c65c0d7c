"""The encoder's pretraining loss: neighborhood components analysis among the related classes of a task.

All tasks of a batch have one size, so the loss is a few large tensor operations and suits a GPU.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from radarshot.arrays import select_by_prefix
from radarshot.features.encoder import Encoder, Encoding
from radarshot.methods.matcher.distances import SHIFT_STEP
from radarshot.methods.matcher.task_generators import TaskSize
from radarshot.methods.matcher.training import compute_ranking_loss

TASK_SIZE = TaskSize(class_count=8, support_count=10, query_count=6)

# The candidate support echoes of a task are partitioned into supports of each of these shot counts.
_SHOT_COUNTS = (1, 5)
# The encoder's groups and the shift-aligned feature map.
_GROUP_COUNT = len(Encoding._fields) + 1
_GATE_SIZE = 32
_DISTANCE_FLOOR = 3e-3


def initialize_gate(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return the weights of an auxiliary gate, which lets the groups specialize and is then discarded."""
    input_size = 2 * _GROUP_COUNT + 2
    weights = {
        "input": rng.normal(size=(input_size, _GATE_SIZE)) * 0.5 * input_size**-0.5,
        "output": np.zeros((_GATE_SIZE, 2 * _GROUP_COUNT)),
        "novelty": np.zeros(_GROUP_COUNT),
        "temperature": np.zeros((_GROUP_COUNT, len(_SHOT_COUNTS))),
    }
    return {name: value.astype(np.float32) for name, value in weights.items()}


def compute_contrastive_loss(weights: Mapping[str, Tensor], inputs: Tensor) -> Tensor:
    """Return the cross-entropy of all groups together, that of each group alone, and the ranking loss.

    Args:
        weights: Named "encoder.*" and "gate.*".
        inputs: Shape (task_count, class_count, echoes_per_class, layer_count, cell_count). The first layer is
            the profile, and any others are its subbands.
    """
    flat = inputs.flatten(0, 2)
    encoder = Encoder(select_by_prefix(weights, "encoder"), flat.shape[-1])
    encoding = encoder(flat[:, 0], flat[:, 1:] if flat.shape[1] > 1 else None)
    distances, log_scales = _compute_distances([group.unflatten(0, inputs.shape[:3]) for group in encoding])
    losses = [
        _compute_loss(select_by_prefix(weights, "gate"), distances, log_scales, shots)
        for shots in _SHOT_COUNTS
    ]
    return torch.stack(losses).mean()


def _compute_distances(groups: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return normalized squared distances (groups, tasks, queries, support) and their log scales."""
    distances, scales = [], []
    for index, group in enumerate(groups):
        support, queries = (part.flatten(1, 2) for part in group.split(TASK_SIZE[1:], dim=2))
        scale = 2 * support.var(1).sum(-1) + 1e-4
        squared_norms = queries.square().sum(-1)[..., None] + support.square().sum(-1)[:, None]
        products = [queries @ support.mT] + ([_correlate_best_shift(queries, support)] if index == 0 else [])
        distances += [(squared_norms - 2 * product).abs() / scale[:, None, None] for product in products]
        scales += [scale] * len(products)
    return torch.stack(distances) + _DISTANCE_FLOOR, torch.stack(scales).log()


def _correlate_best_shift(queries: Tensor, support: Tensor) -> Tensor:
    """Return the largest dot product over all circular shifts, shape (tasks, queries, support)."""
    spectra = [torch.fft.rfft(maps.unflatten(-1, (-1, SHIFT_STEP)), dim=-2) for maps in (queries, support)]
    cross_spectra = torch.einsum("tqfc,tsfc->tqsf", spectra[0], spectra[1].conj())
    return torch.fft.irfft(cross_spectra).max(-1).values


def _compute_loss(gate: Mapping[str, Tensor], distances: Tensor, log_scales: Tensor, shots: int) -> Tensor:
    # (tasks, episodes, queries, groups, classes, shots)
    distances = distances.unflatten(-1, (TASK_SIZE.class_count, -1, shots)).permute(1, 4, 2, 0, 3, 5)
    log_similarity = -distances.log()
    nearest, average = (8 * log_similarity).logsumexp(-1) / 8, log_similarity.logsumexp(-1)
    best = nearest.amax(-1)
    ones = torch.ones_like(best[..., :1])
    statistics = [best, ones * log_scales.T[:, None, None] / 2, ones, ones * math.log(shots)]
    gates = ((torch.cat(statistics, -1).detach() @ gate["input"]).tanh() @ gate["output"] / 4 - 1).exp()
    logits = (gates[..., None] * torch.cat([nearest, average], -2)).sum(-2)
    class_indices = torch.arange(TASK_SIZE.class_count, device=logits.device)
    is_true_class = class_indices.repeat_interleave(TASK_SIZE.query_count)[:, None] == class_indices
    cross_entropy = -(logits.log_softmax(-1) * is_true_class).sum(-1).mean()

    # Deep supervision: every group must also classify alone. Standardizing each query's logits gives the
    # noisy queries, whose distances differ little, the same gradient as the clean ones.
    deviations = (nearest.var(-1, keepdim=True).mean(1, keepdim=True) + 1e-3).sqrt()
    inverse_temperatures = 1.5 * (4 * gate["temperature"][:, _SHOT_COUNTS.index(shots), None]).exp()
    group_logits = nearest / deviations * inverse_temperatures
    cross_entropy -= (group_logits.log_softmax(-1) * is_true_class[:, None]).sum(-1).mean()

    # Every query also serves as an unknown one, against the support without its own class.
    class_distances = (distances.sqrt() * gate["novelty"].softmax(0)[:, None, None]).sum(-3).amin(-1)
    unknown_novelty = class_distances.masked_fill(is_true_class, math.inf).amin(-1)
    return cross_entropy + compute_ranking_loss(class_distances.amin(-1), unknown_novelty)
