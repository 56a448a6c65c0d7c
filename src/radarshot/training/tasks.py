"""Batches of augmented training episodes, preprocessed as at enrollment."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from radarshot.dsp.noise import add_noise
from radarshot.dsp.profiles import range_profiles
from radarshot.echoes import Echoes
from radarshot.training.augmentation import warp_profiles
from radarshot.training.episodes import EpisodeSampler, get_class_indices

# Maps the support, its class indices and some echoes to the network inputs of those echoes.
Preprocess = Callable[[Echoes, np.ndarray, Echoes], np.ndarray]

# The SNR range of the noisy training queries, in dB.
_SNR_RANGE_DB = (0, 25)
# The minimum magnitude relative to the peak, so that no cropped profile is all zeros.
_MIN_MAGNITUDE = 1e-12


class TaskSettings(Protocol):
    """The fields of `LearnerSettings` that sampling reads."""

    @property
    def seed(self) -> int: ...
    @property
    def ways(self) -> int: ...
    @property
    def shots(self) -> int: ...
    @property
    def queries(self) -> int: ...
    @property
    def stretch(self) -> float: ...
    @property
    def noisy_share(self) -> float: ...


class TaskBatch(NamedTuple):
    support: Tensor
    """Shape (tasks, ways, shots, channels, cells)."""
    queries: Tensor
    """Shape (tasks, ways, queries, channels, cells)."""
    targets: Tensor
    """The base class index of each way, shape (tasks, ways)."""

    def split(self, size: int, rank: int = 0, world_size: int = 1) -> list[TaskBatch]:
        """Return the tasks of process `rank`, in batches of `size` tasks."""
        parts = zip(*(column[rank::world_size].split(size) for column in self), strict=True)
        return [TaskBatch(*part) for part in parts if len(part[0])]


class TaskSampler:
    """Draws task batches. A tenth of each class's echoes is held out as validation queries.

    Args:
        base: The labeled training echoes.
        settings: The episode size and the augmentation.
        preprocess: Computes the network inputs.
        reference: A tensor with the dtype and the device of the batches.
    """

    def __init__(
        self, base: Echoes, settings: TaskSettings, preprocess: Preprocess, reference: Tensor
    ) -> None:
        shape = (settings.ways, settings.shots, settings.queries)
        full_sampler = EpisodeSampler(base, *shape, spare=1)
        rng = np.random.default_rng([settings.seed, 0, 2])
        self.held_out = [
            rng.choice(rows, max(1, len(rows) // 10), replace=False) for rows in full_sampler.rows
        ]
        self.rows = np.setdiff1d(np.arange(len(base)), np.concatenate(self.held_out))
        self.sampler = EpisodeSampler(base[self.rows], *shape)
        self.settings, self.preprocess, self.reference, self.gain = settings, preprocess, reference, base.gain
        magnitude = np.abs(range_profiles(base).by_channel)
        peak = magnitude.max() if base.gain == "keep" else magnitude.max((1, 2), keepdims=True)
        self.magnitude = (magnitude / peak).astype(np.float32).clip(_MIN_MAGNITUDE)

    def draw(self, rng: np.random.Generator, count: int, held_out: bool = False) -> TaskBatch:
        """Return `count` tasks. With `held_out`, their queries are validation echoes."""
        inputs, targets = zip(*(self._draw_task(rng, held_out) for _ in range(count)), strict=True)
        profiles, shots = torch.tensor(np.array(inputs)).to(self.reference), self.sampler.shots
        class_indices = torch.tensor(np.array(targets), device=profiles.device)
        return TaskBatch(profiles[:, :, :shots], profiles[:, :, shots:], class_indices)

    def _draw_task(self, rng: np.random.Generator, held_out: bool) -> tuple[np.ndarray, np.ndarray]:
        episode = self.sampler.draw(rng)
        queries = self.rows[episode.queries]
        if held_out:
            count = queries.shape[1]
            queries = np.array([rng.choice(self.held_out[target], count) for target in episode.targets])
        magnitude = self._augment(self.magnitude[np.hstack([self.rows[episode.support], queries])], rng)
        support = Echoes(np.concatenate(magnitude[:, : self.sampler.shots]), gain=self.gain)
        echoes = Echoes(np.concatenate(magnitude), gain=self.gain)
        profiles = self.preprocess(support, get_class_indices(episode.support), echoes)
        return profiles.reshape(*magnitude.shape[:3], -1), episode.targets

    def _augment(self, magnitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Warp and add noise to (ways, views, channels, window). Channels share the warp and the SNR."""
        ways, views, _, window = shape = magnitude.shape
        if self.settings.stretch:
            magnitude = warp_profiles(magnitude.reshape(ways, -1, window), rng, self.settings.stretch)
        magnitude = magnitude.reshape(ways, views, -1)
        noisy = rng.random((ways, views)) < self.settings.noisy_share
        noisy[:, : self.sampler.shots] = False
        if noisy.any():
            magnitude[noisy] = add_noise(magnitude[noisy], rng.uniform(*_SNR_RANGE_DB, (noisy.sum(), 1)), rng)
        return magnitude.reshape(shape)
