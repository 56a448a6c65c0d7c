"""Fine-tuning of the pretrained encoder and head on a user's base classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from radarshot.arrays import select_by_prefix
from radarshot.echoes import Echoes
from radarshot.methods.matcher import task_generators, training
from radarshot.methods.matcher.extractor import FeatureExtractor
from radarshot.methods.matcher.task_generators import TaskGenerator
from radarshot.methods.matcher.training import TrainableWeights, Weights
from radarshot.persistence.atomic import PathLike
from radarshot.training.fingerprint import hash_echoes

# Episode batches per task. The head costs little beside the encoder, so several reduce the variance cheaply.
_LOSSES_PER_TASK = 2


def fine_tune(
    pretrained: Weights, settings: Any, base: Echoes, checkpoint: PathLike | None, device: str | None
) -> tuple[Weights, list[float]]:
    """Return the fine-tuned weights, interpolated with `pretrained` (WiSE-FT), and the loss of each step.

    Each step has three tasks from `base` and a simulated one, which limits forgetting.
    """
    recorded, simulated = _select_generators(base, settings)
    generators = [recorded, recorded, recorded, simulated]
    model = TrainableWeights(pretrained, settings, device)

    def compute_losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
        tensors = model.get_tensors()
        for generator in generators:
            task = generator(rng, training.sample_task_size(rng, settings.ways, settings.shots))
            extractor = FeatureExtractor(select_by_prefix(tensors, "encoder"), settings.cells)
            distances = training.compute_task_distances(task, extractor, rng)
            losses = [
                training.compute_episode_loss(select_by_prefix(tensors, "head"), [distances], rng)
                for _ in range(_LOSSES_PER_TASK)
            ]
            yield sum(losses[1:], losses[0]) / (len(losses) * len(generators))

    tuned = model.optimize(compute_losses, checkpoint, hash_echoes(base))
    blend = np.float32(settings.blend)
    return {name: value + blend * (tuned[name] - value) for name, value in pretrained.items()}, model.losses


def _select_generators(base: Echoes, settings: Any) -> tuple[TaskGenerator, TaskGenerator]:
    """Return a generator of tasks from `base`, and one of simulated tasks of the same kind."""
    can_warp = base.channels == 1 and base.gain == "ignore"
    if settings.domain == "resonance":
        if can_warp:
            return task_generators.build_sweep_generator(
                base, settings.stretch
            ), task_generators.simulate_sweep_task
        return task_generators.build_recorded_generator(base), task_generators.simulate_sweep_task
    if can_warp and base.domain in ("range", "frequency"):
        return task_generators.build_profile_generator(
            base, settings.stretch
        ), task_generators.simulate_profile_task
    return task_generators.build_recorded_generator(base), task_generators.simulate_sensor_task
