"""Episodic training and enrollment of a backbone with an adaptation rule."""

import copy
import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.methods.meta_learning.adaptation import Adaptation, Fraction
from radarshot.methods.meta_learning.backbones import Backbone
from radarshot.methods.meta_learning.heads import FixedHead
from radarshot.methods.meta_learning.preprocessing import ProfilePreprocessor, ProfileSettings
from radarshot.methods.meta_learning.scorer import AdaptedNetwork, NetworkFit
from radarshot.methods.neural import NeuralModel
from radarshot.methods.training_settings import TrainingSettings
from radarshot.persistence.atomic import PathLike
from radarshot.persistence.schema import unflatten
from radarshot.preparation import Preparation
from radarshot.training import distributed
from radarshot.training.fingerprint import hash_echoes
from radarshot.training.inner_loop import HEAD, AdaptedState, InnerLoop
from radarshot.training.loop import optimize
from radarshot.training.tasks import TaskBatch, TaskSampler
from radarshot.utils.limits import check_memory

# The size of the validation set, in batches of `tasks` episodes.
_VALIDATION_BATCHES = 6
# The maximum number of tasks in one `vmap` call.
_MAX_VMAP_TASKS = 24
# Without a support set, normalization statistics come from a sample of this many echoes.
_STATISTICS_SAMPLE_COUNT = 64
# The working set of one forward pass, in bytes. On a CPU, a batch that exceeds the cache is slower than its
# chunks.
_CPU_CACHE_BYTES, _GPU_CACHE_BYTES = 4e7, 3e8
# The learning-rate factor of log-parameters, which must change by several units in a few hundred updates.
_LOG_PARAMETER_RATE_FACTOR = 10

# The experimental setup of the HRRPGraphNet++ paper, which its baselines share.
PAPER = {
    "cells": 1000,
    "gate": False,
    "align": False,
    "exponent": 1.0,
    "power_offset": 0.0,
    "denoise": False,
    "stretch": 0.0,
    "noisy_share": 0.0,
    "shots": 5,
    "queries": 15,
    "learning_rate": 4e-4,
    "weight_decay": 1e-2,
    "warm_up": 0.0,
    "clip": None,
}


class LearnerSettings(TrainingSettings, ProfileSettings):
    """The settings of episodic training."""

    steps: int = Field(300, ge=0)
    learning_rate: PositiveFloat = 1e-3
    patience: PositiveInt | None = 100
    """Early stopping: the number of updates without a lower validation loss."""
    ways: int = Field(3, ge=2)
    shots: PositiveInt = 3
    queries: PositiveInt = 8
    tasks: PositiveInt = 4
    """The number of episodes in one update."""
    stretch: NonNegativeFloat = 0.2
    """The strength of the shape augmentation; see `warp_profiles`."""
    noisy_share: Fraction = 0.5
    """The fraction of the training queries that get receiver noise."""
    support_statistics: bool = True
    """Whether normalization uses the support's mean and variance, or is only an affine map."""


class Learner(NeuralModel):
    """The base class of the neural profile methods. A subclass selects the backbone and the adaptation."""

    settings: LearnerSettings

    def __init__(self, settings: LearnerSettings) -> None:
        super().__init__(settings)
        self.preprocessor = ProfilePreprocessor(settings)
        self.cells = self.preprocessor.cells
        self.backbone = self.build_backbone()
        self.adaptation = self.build_adaptation()

    @abstractmethod
    def build_backbone(self) -> Backbone:
        """Return the feature extractor for profiles of `self.cells` cells."""

    @abstractmethod
    def build_adaptation(self) -> Adaptation:
        """Return the adaptation rule for `self.backbone`."""

    @classmethod
    def initial(cls, settings: Any, base: Echoes | None = None) -> Self:
        if base is not None:
            settings = settings.model_copy(update=ProfilePreprocessor(settings).estimate_sizes(base))
        model = cls.seeded(settings)
        model.backbone.check_batch_independence()
        return model

    def fit(self, base: Echoes, checkpoint: PathLike | None = None) -> None:
        settings = self.settings
        tasks = TaskSampler(base, settings, self.preprocessor.transform_episode, self._weight)
        self.base_targets = [str(name) for name in tasks.sampler.names]
        if settings.steps == 0:
            return
        self._check_memory(
            self._count_retained_passes() * base.channels, "Reduce the settings cells or shots."
        )

        def iterate_losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            batch = tasks.draw(rng, settings.tasks)
            for chunk in batch.split(
                self.count_parallel_tasks(base.channels), distributed.get_rank(), distributed.get_world_size()
            ):
                yield self.compute_training_loss(chunk, step) * (
                    distributed.get_world_size() / settings.tasks
                )

        rng = np.random.default_rng([settings.seed, 0, 1])
        validation_batch = tasks.draw(rng, _VALIDATION_BATCHES * settings.tasks, held_out=True)

        def validate() -> float:
            return sum(
                map(
                    self._compute_validation_loss,
                    validation_batch.split(self._count_vmap_tasks(base.channels)),
                )
            )

        optimize(
            self,
            self._build_optimizer(),
            iterate_losses,
            validate=validate,
            patience=settings.patience,
            checkpoint=checkpoint,
            data=hash_echoes(base),
        )

    def count_parallel_tasks(self, channels: int = 1) -> int:
        """Return the number of tasks in one training pass."""
        return self._count_vmap_tasks(channels)

    def compute_training_loss(self, batch: TaskBatch, step: int) -> Tensor:
        """Return the loss of update `step`, summed over the tasks of `batch`."""
        return self.compute_meta_loss(batch.support, batch.queries, second_order=True)

    def compute_meta_loss(self, support: Tensor, queries: Tensor, *, second_order: bool) -> Tensor:
        """Return the multi-step query loss (Eq. 24), summed over the tasks.

        Args:
            support: Shape (tasks, ways, shots, channels, cells).
            queries: Shape (tasks, ways, queries, channels, cells).
            second_order: Whether the loss is differentiated through the inner gradients.
        """
        states = zip(self.adaptation.loss_weights, self._adapt_tasks(support, second_order), strict=True)
        losses = [weight * self._compute_query_loss(state, queries) for weight, state in states if weight]
        return torch.stack(losses).sum()

    @torch.inference_mode(False)
    @torch.enable_grad()
    def enrol(self, support: Echoes, targets: np.ndarray) -> AdaptedNetwork:
        self._check_memory(3 * len(support) * support.channels, "Enroll fewer echoes, or use matcher.")
        preparation = self.preprocessor.fit(support, targets)
        prepared = preparation(support)
        inputs = self.preprocessor.compute_inputs(preparation, prepared)
        # Gradient steps amplify rounding errors, so echoes and classes are put in a canonical order.
        order = np.lexsort(inputs.reshape(len(inputs), -1).T)
        head_rows = self._assign_head_rows(targets[order])
        profiles = torch.tensor(inputs[order]).to(self._weight)
        membership = F.one_hot(torch.tensor(head_rows[targets[order]])).to(profiles)
        # The loop swaps its backbone's parameters, and other threads may use the model: adapt a copy.
        loop = self.build_inner_loop(copy.deepcopy(self.backbone).eval())
        features = []
        for state in self.adaptation.iterate_states(loop, profiles[None], membership, second_order=False):
            features.append(state.support_features[0, order.argsort()].detach().cpu())
        tensors = {name: value.detach().cpu().numpy() for name, value in state.tensors.items()}
        examples = F.normalize(features[-1], dim=-1).numpy()
        head = tensors.pop(HEAD)[0, head_rows]
        floor = self.preprocessor.estimate_max_floor(preparation, prepared)
        initial = features[0].numpy().reshape(len(support), support.channels, -1)
        fit = NetworkFit(tensors, head, examples, floor, initial, prepared.outside, targets)
        return self._build_scorer(preparation, fit)

    def restored(
        self, support: Echoes, targets: np.ndarray, state: Mapping[str, np.ndarray]
    ) -> AdaptedNetwork:
        return self._build_scorer(
            unflatten(Preparation, state, "preparation"), unflatten(NetworkFit, state, "fit")
        )

    @torch.no_grad()
    def embed(self, echoes: Echoes) -> np.ndarray:
        """Return the unadapted features. The gate and the normalization are fitted to `echoes`."""
        backbone, profiles = self.prepare_unadapted(echoes)
        batches = profiles.split(self._get_batch_size(echoes.channels))
        return torch.cat([backbone(batch) for batch in batches]).cpu().numpy()

    @torch.no_grad()
    def prepare_unadapted(self, echoes: Echoes) -> tuple[Backbone, Tensor]:
        """Return the unadapted backbone, normalized by a sample of `echoes`, and their network inputs."""
        inputs = self.preprocessor.transform_episode(echoes, np.zeros(len(echoes), int), echoes)
        profiles = torch.tensor(inputs).to(self._weight)
        sample = profiles[:: math.ceil(len(profiles) / _STATISTICS_SAMPLE_COUNT)]
        return self.backbone.copy_frozen(self.build_inner_loop().start(sample[None]).statistics), profiles

    def build_inner_loop(self, backbone: Backbone | None = None) -> InnerLoop:
        return InnerLoop(self.backbone if backbone is None else backbone, self.settings.support_statistics)

    @property
    def _weight(self) -> Tensor:
        """A parameter, as the reference for the device and the dtype."""
        return next(self.parameters())

    def _build_scorer(self, preparation: Preparation, fit: NetworkFit) -> AdaptedNetwork:
        batch_size = self._get_batch_size(preparation.validator.channels)
        return AdaptedNetwork(preparation, fit, self.preprocessor, self.backbone, self.adaptation, batch_size)

    def _assign_head_rows(self, targets: np.ndarray) -> np.ndarray:
        """Return each class's row of the head: its index if the head is fixed, else by first occurrence."""
        classes, first_indices = np.unique(targets, return_index=True)
        if not isinstance(self.adaptation.head, FixedHead):
            return first_indices.argsort().argsort()
        if len(classes) != self.settings.ways:
            raise InvalidParameterError(
                t"the model has a fixed head for {self.settings.ways} targets, and cannot enroll "
                t"{len(classes)}. Train with {Option('ways', len(classes))} or the setting head='prototypes'."
            )
        return classes

    def _build_optimizer(self) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        parameters = dict(self.named_parameters())
        log_parameters = [parameters.pop(name) for name in list(parameters) if _is_log_parameter(name)]
        groups: list[dict[str, Any]] = [
            {"params": list(parameters.values())},
            {"params": log_parameters, "lr": _LOG_PARAMETER_RATE_FACTOR * rate, "weight_decay": 0},
        ]
        return torch.optim.Adam(groups, rate, weight_decay=self.settings.weight_decay)

    def _adapt_tasks(self, support: Tensor, second_order: bool) -> Iterator[AdaptedState]:
        membership = F.one_hot(_get_class_indices(support), support.shape[1]).to(support)
        return self.adaptation.iterate_states(
            self.build_inner_loop(), support.flatten(1, 2), membership, second_order
        )

    def _compute_query_loss(self, state: AdaptedState, queries: Tensor) -> Tensor:
        tasks, ways, query_count, channels, _ = queries.shape
        chunk_count = math.ceil(tasks * ways * query_count / self._get_batch_size(channels))
        batch_size = math.ceil(ways * query_count / chunk_count)
        return self.build_inner_loop().compute_query_loss(
            state, queries.flatten(1, 2), _get_class_indices(queries), batch_size
        )

    @torch.enable_grad()
    def _compute_validation_loss(self, batch: TaskBatch) -> float:
        """Return the query loss after the last adaptation step, summed over the tasks."""
        state = _get_final_state(self._adapt_tasks(batch.support, second_order=False))
        with torch.no_grad():
            return float(self._compute_query_loss(state, batch.queries))

    def _get_batch_size(self, channels: int) -> int:
        """Return the number of echoes whose activations fit in the cache."""
        cache = _CPU_CACHE_BYTES if self._weight.is_cpu else _GPU_CACHE_BYTES
        return max(1, int(cache / (channels * self.backbone.bytes_per_profile)))

    def _count_vmap_tasks(self, channels: int) -> int:
        if not self.backbone.supports_vmap:
            return 1
        task_count = _MAX_VMAP_TASKS * self._get_batch_size(channels) // self._count_retained_passes()
        return max(1, min(task_count, _MAX_VMAP_TASKS))

    def _count_retained_passes(self) -> int:
        """Return the number of single-echo forward passes whose activations a second-order task retains."""
        return self.settings.ways * self.settings.shots * (1 + 3 * self.adaptation.backbone_steps)

    def _check_memory(self, pass_count: int, hint: str) -> None:
        size = pass_count * self.backbone.bytes_per_profile
        check_memory(size, f"{self.method} on {self.cells} cells", hint)


def _is_log_parameter(name: str) -> bool:
    return name.startswith("adaptation.") and ".log_" in name


def _get_class_indices(episodes: Tensor) -> Tensor:
    """Return the class index of each echo of a task, for a tensor (tasks, ways, echoes, ...)."""
    return torch.arange(episodes.shape[1], device=episodes.device).repeat_interleave(episodes.shape[2])


def _get_final_state(states: Iterator[AdaptedState]) -> AdaptedState:
    return deque(states, maxlen=1)[0]
