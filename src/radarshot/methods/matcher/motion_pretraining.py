"""Pretraining of the motion encoder from random weights, on simulation alone.

The loss is the supervised contrastive loss (SupCon) of each feature group: the clips of one simulated class
are positives, and all other clips of the batch are negatives.
"""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from radarshot.features.motion_encoder import CONVOLUTIONS, PROJECTIONS, MotionEncoder
from radarshot.methods.matcher.method import Matcher, MatcherSettings
from radarshot.methods.matcher.motion_tasks import simulate_motion_task
from radarshot.methods.training_settings import TrainingSettings
from radarshot.persistence.schema import flatten
from radarshot.training.loop import optimize
from radarshot.training.muon import Muon

DEFAULT_STEPS = 8000
_TASKS_PER_STEP, _CLASS_COUNT, _CLIP_COUNT = 3, 12, 3
# Simulation costs as much as training, so each task serves about six times, in four reflections. A step
# draws from a sliding window of task indices that advances by one every second step.
_TASK_WINDOW, _STEPS_PER_TASK = 400, 2
_INVERSE_TEMPERATURE = 10.0


class TrainableMotionEncoder(nn.Module, MotionEncoder):
    """The encoder with torch's convolutions and batch normalization."""

    method = "the motion encoder"

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__()
        self.settings, rng = settings, np.random.default_rng(settings.seed)
        shapes = PROJECTIONS | {
            name: (layer.kernel[0] * layer.kernel[1] * layer.input_count, layer.output_count)
            for name, layer in CONVOLUTIONS.items()
        }
        self.matrices = nn.ParameterDict(
            {
                f"{name}_weight": torch.tensor(
                    rng.normal(0, (3 * shape[0]) ** -0.5, shape).astype(np.float32)
                )
                for name, shape in shapes.items()
            }
        )
        self.weights = {
            name: self.matrices[name.replace(".", "_")] for name in map("{}.weight".format, shapes)
        }
        self.norms = nn.ModuleDict({name: nn.BatchNorm2d(shapes[name][1]) for name in CONVOLUTIONS})

    def convolve(self, maps: Tensor, name: str) -> Tensor:
        layer = CONVOLUTIONS[name]
        kernel = self.weights[f"{name}.weight"].T.unflatten(1, (*layer.kernel, -1)).permute(0, 3, 1, 2)
        outputs = functional.conv2d(
            maps.permute(0, 3, 1, 2), kernel, None, layer.stride, layer.padding, layer.dilation
        )
        return self.norms[name](outputs).relu_().permute(0, 2, 3, 1)

    @torch.no_grad()
    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the weights of `MotionEncoder`, with batch normalization folded into the convolutions."""
        weights = dict(self.weights)
        for name in CONVOLUTIONS:
            state = self.norms[name].state_dict()
            scale = state["weight"] / (state["running_var"] + 1e-5).sqrt()
            weights[f"{name}.weight"] = weights[f"{name}.weight"] * scale
            weights[f"{name}.bias"] = state["bias"] - state["running_mean"] * scale
        return {name: weight.detach().numpy() for name, weight in weights.items()}


def pretrain_motion(steps: int | None = None, seed: int = 0, work_directory: Path | None = None) -> Matcher:
    """Return a matcher for clips: a new encoder with the shipped head. `work_directory` holds checkpoints."""
    settings = TrainingSettings(
        steps=DEFAULT_STEPS if steps is None else steps, seed=seed, learning_rate=6e-3, warm_up=0.02
    )
    encoder = TrainableMotionEncoder(settings)
    class_indices = torch.arange(_TASKS_PER_STEP * _CLASS_COUNT).repeat_interleave(_CLIP_COUNT)
    diagonal = torch.eye(len(class_indices), dtype=torch.bool)
    positives = (class_indices[:, None] == class_indices) & ~diagonal

    @lru_cache(maxsize=2 * _TASK_WINDOW)
    def get_task(index: int) -> np.ndarray:
        return simulate_motion_task(np.random.default_rng([seed, 1, index]), _CLASS_COUNT, _CLIP_COUNT)

    def compute_losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
        indices = step // _STEPS_PER_TASK + rng.choice(_TASK_WINDOW, _TASKS_PER_STEP, replace=False)
        tasks = [get_task(index)[..., :: rng.choice([-1, 1]), :: rng.choice([-1, 1])] for index in indices]
        groups = encoder.encode(torch.tensor(np.concatenate(tasks)).flatten(0, 1)).values()
        logits = _INVERSE_TEMPERATURE * torch.stack([vectors @ vectors.T for vectors in groups])
        yield -logits.masked_fill(diagonal, -1e4).log_softmax(2)[:, positives].mean()

    if work_directory:
        work_directory.mkdir(exist_ok=True)
    checkpoint = work_directory and work_directory / "encoder.safetensors"
    optimize(encoder, Muon(encoder, settings.learning_rate, 0.1), compute_losses, checkpoint=checkpoint)
    weights = flatten({"encoder": encoder.export_weights()})
    return Matcher.rebuilt(MatcherSettings(domain="motion", seed=seed), [], weights)
