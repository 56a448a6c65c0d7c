"""Episodic training of the matcher. Torch differentiates the array-API code that NumPy runs at inference."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from radarshot.arrays import Array, asarray_like, make_contiguous
from radarshot.features.encoder import EMBEDDING_SIZE, Encoding, normalize_rows
from radarshot.features.handcrafted import Features
from radarshot.methods.matcher import head
from radarshot.methods.matcher.distances import SHIFTED_GROUP, FeatureScaler, SupportIndex
from radarshot.methods.matcher.extractor import FeatureExtractor
from radarshot.methods.matcher.scorer import compute_aspect_vectors
from radarshot.methods.matcher.task_generators import Task, TaskSize
from radarshot.methods.neural import resolve_device
from radarshot.persistence.atomic import PathLike
from radarshot.preparation import Preparation
from radarshot.training.loop import Losses, optimize
from radarshot.training.muon import Muon

type Weights = dict[str, np.ndarray]

# Task sizes and their relative frequencies.
_TASK_SIZES = {
    TaskSize(3, 20, 12): 4,
    TaskSize(4, 20, 10): 4,
    TaskSize(6, 10, 8): 8,
    TaskSize(10, 6, 6): 4,
    TaskSize(4, 110, 12): 1,
}
# The probability that a feature group of a task is corrupted.
_CORRUPTION_RATE = 0.06
# The probability that a step presents a random subset of the groups as unseen, without their embeddings.
_EMBEDDING_DROPOUT = 0.15
# The probability that a step omits the scene, so that the head also suits an encoder that it has not met.
_SCENE_DROPOUT = 0.15
# The probability that a step omits the recording labels, as many users do.
_RECORDING_DROPOUT = 0.3
_RANKING_LOSS_WEIGHT = 0.4
_SUPPORT_ECHOES_PER_BATCH, _MAX_EPISODES_PER_BATCH = 160, 16


class TrainableWeights(nn.Module):
    """Named weights as torch parameters, with the attributes that the training loop needs."""

    method = "matcher"

    def __init__(self, weights: Weights, settings: Any, device: str | None = None) -> None:
        super().__init__()
        self.settings, self.names = settings, sorted(weights)
        self.losses: list[float] = []
        for name in self.names:
            self.register_parameter(name.replace(".", "_"), nn.Parameter(torch.tensor(weights[name])))
        self.to(resolve_device(device))

    def get_tensors(self) -> dict[str, Tensor]:
        return dict(zip(self.names, self.parameters(), strict=True))

    def optimize(self, losses: Losses, checkpoint: PathLike | None, fingerprint: str) -> Weights:
        """Minimize `losses` with Muon and return the trained weights."""
        optimizer = Muon(self, self.settings.learning_rate, self.settings.weight_decay)
        optimize(self, optimizer, losses, checkpoint=checkpoint, data=fingerprint)
        return {name: value.detach().cpu().numpy() for name, value in self.get_tensors().items()}


class TaskDistances(NamedTuple):
    """The head's inputs for a task: every echo (rows) against every candidate support echo (columns)."""

    size: TaskSize
    group_names: list[str]
    # (echo_count, candidate_count, group_count)
    distances: Array
    # (echo_count, candidate_count)
    aspect_cosines: np.ndarray | None
    # The recording of each echo.
    recordings: np.ndarray | None
    # (echo_count, EMBEDDING_SIZE): `head.SCENE_GROUP`, or zeros if the encoder does not apply.
    scenes: Array


class Episodes(NamedTuple):
    """The head's inputs for a batch of supports with the same shot counts. The first axis is the episode.

    Queries are ordered by class, and the classes beyond those of the support are unknown.
    """

    support_distances: Array
    support_cosines: Array
    same_recording: Array
    query_distances: Array
    query_cosines: Array
    scene: Array


def sample_task_size(rng: np.random.Generator, ways: int | None = None, shots: int | None = None) -> TaskSize:
    """Sample a task size. It has one class more than `ways`, to serve as the unknown class."""
    frequencies = np.array(list(_TASK_SIZES.values()))
    size = list(_TASK_SIZES)[rng.choice(len(frequencies), p=frequencies / frequencies.sum())]
    return TaskSize(
        size.class_count if ways is None else ways + 1, shots or size.support_count, size.query_count
    )


def fit_task_preprocessing(task: Task, extractor: FeatureExtractor) -> Preparation:
    """Fit the preprocessing to the first three candidate support echoes of each class."""
    class_indices, positions = np.divmod(np.arange(len(task.echoes)), task.size.echoes_per_class)
    rows = np.flatnonzero(positions < min(3, task.size.support_count))
    return extractor.fit_preprocessing(task.echoes[rows], class_indices[rows])


def compute_task_distances(
    task: Task, extractor: FeatureExtractor, rng: np.random.Generator | None
) -> TaskDistances:
    """Extract a task's features and compute their distances. With `rng`, some groups are corrupted."""
    echoes, size = task.echoes, task.size
    candidates = np.flatnonzero(np.arange(len(echoes)) % size.echoes_per_class < size.support_count)
    preprocessing = fit_task_preprocessing(task, extractor)
    features = extractor.extract(preprocessing(echoes), preprocessing)
    scaler = FeatureScaler.fit(features)
    scenes = features.get(head.SCENE_GROUP, np.zeros((len(echoes), EMBEDDING_SIZE)))
    if rng is not None:
        features = _corrupt_features(features, task.shape_corruption_rate, rng)
    vectors = scaler.transform(features)
    index = SupportIndex(scaler, vectors[candidates])
    aspects = None if extractor.has_bands else compute_aspect_vectors(echoes)
    cosines = None if aspects is None else aspects @ aspects[candidates].T
    distances = index.compute_distances(vectors).mT
    return TaskDistances(size, index.group_names, distances, cosines, echoes.groups, scenes)


def sample_episodes(task: TaskDistances, shots: np.ndarray, count: int, rng: np.random.Generator) -> Episodes:
    """Sample `count` episodes in which class c has `shots[c]` support echoes."""
    size, class_indices = task.size, np.arange(len(shots)).repeat(shots)
    classes = rng.permuted(np.tile(np.arange(size.class_count), (count, 1)), axis=1)
    shuffled = rng.random((count, len(shots), size.support_count)).argsort()
    positions = shuffled[:, class_indices, np.concatenate([np.arange(shot_count) for shot_count in shots])]
    columns = classes[:, class_indices] * size.support_count + positions
    support_rows = classes[:, class_indices] * size.echoes_per_class + positions
    query_rows = classes[..., None] * size.echoes_per_class + np.arange(
        size.support_count, size.echoes_per_class
    )
    # Opposite aspects and a single recording are equivalent to missing metadata.
    cosines = np.full(task.distances.shape[:2], -1.0) if task.aspect_cosines is None else task.aspect_cosines
    recordings = 0 * support_rows if task.recordings is None else task.recordings[support_rows]
    support, queries = ((rows.reshape(count, -1, 1), columns[:, None]) for rows in (support_rows, query_rows))
    return Episodes(
        make_contiguous(task.distances[support].mT),
        asarray_like(cosines[support], task.distances),
        asarray_like(recordings[..., None] == recordings[:, None], task.distances),
        make_contiguous(task.distances[queries].mT),
        asarray_like(cosines[queries], task.distances),
        asarray_like(task.scenes[support_rows].mean(1), task.distances),
    )


def score_episodes(
    weights: head.Weights, group_names: Sequence[str], shots: np.ndarray, episodes: Episodes
) -> tuple[Array, Array]:
    """Return logits (episode_count, query_count, ways) and novelty (episode_count, query_count)."""
    class_indices, distances = np.arange(len(shots)).repeat(shots), episodes.support_distances
    state = head.fit_head(
        weights,
        group_names,
        distances,
        class_indices,
        episodes.support_cosines,
        episodes.same_recording,
        scene=episodes.scene,
    )
    classes = head.ClassIndex(class_indices, distances)
    return head.compute_scores(weights, state, classes, episodes.query_distances, episodes.query_cosines)[:2]


def compute_episode_loss(
    weights: Mapping[str, Tensor], tasks: Sequence[TaskDistances], rng: np.random.Generator
) -> Tensor:
    """Return the cross-entropy plus the novelty ranking loss, on supports of one, equal or unequal shots.

    `tasks` share their size and groups, and are scored as one batch. Large supports use only the first ones.
    """
    (class_count, max_shots, query_count), group_names = tasks[0].size, tasks[0].group_names
    ways = max(2, class_count - 1)
    shots = (
        np.full(ways, 1),
        np.full(ways, max_shots if rng.random() < 0.35 else min(max_shots, rng.integers(2, 8))),
        np.rint(max_shots ** rng.uniform(-0.1, 1.3, ways).clip(0, 1)).astype(int),
    )[rng.choice(3, p=(0.3, 0.4, 0.3) if max_shots < 50 else (0, 0.2, 0.8))]
    episode_count = int(np.clip(_SUPPORT_ECHOES_PER_BATCH // shots.sum(), 1, _MAX_EPISODES_PER_BATCH))
    tasks = tasks[:episode_count]
    parts = [sample_episodes(task, shots, episode_count // len(tasks), rng) for task in tasks]
    episodes = Episodes(
        *(torch.cat([torch.as_tensor(part) for part in field]) for field in zip(*parts, strict=True))
    )
    if rng.random() < _RECORDING_DROPOUT:
        episodes = episodes._replace(same_recording=torch.ones_like(episodes.same_recording))
    if rng.random() < _SCENE_DROPOUT:
        episodes = episodes._replace(scene=0 * episodes.scene)
    if rng.random() < _EMBEDDING_DROPOUT:
        kept = rng.permutation(len(group_names))[: rng.integers(2, 20)]
        group_names = [""] * len(kept)
        episodes = episodes._replace(
            support_distances=episodes.support_distances[:, :, kept],
            query_distances=episodes.query_distances[:, :, kept],
            scene=0 * episodes.scene,
        )

    logits, novelty = score_episodes(weights, group_names, shots, episodes)
    known_count = ways * query_count
    labels = torch.arange(ways, device=logits.device).repeat_interleave(query_count).repeat(len(logits))
    loss = F.cross_entropy(logits[:, :known_count].flatten(0, 1), labels)
    if ways == class_count:
        return loss
    return loss + compute_ranking_loss(novelty[:, :known_count], novelty[:, known_count:])


def compute_ranking_loss(known_novelty: Tensor, unknown_novelty: Tensor) -> Tensor:
    """Return a pairwise logistic surrogate of 1 - AUROC, over the last axis of both arguments."""
    margins = (known_novelty + 1e-3).log()[..., None] - (unknown_novelty + 1e-3).log()[..., None, :]
    return _RANKING_LOSS_WEIGHT * F.softplus(8 * margins).mean()


def _corrupt_features(features: Features, shape_corruption_rate: float, rng: np.random.Generator) -> Features:
    """Mix some groups with those of other echoes.

    On measured data any group may respond to a nuisance factor, and the shape groups are less reliable than
    in simulation. The gating network must learn to detect that.
    """
    corrupted = dict(features)
    corrupts_shapes = rng.random() < shape_corruption_rate
    permutation = rng.permutation(len(next(iter(features.values()))))
    for name, values in features.items():
        if rng.random() < _CORRUPTION_RATE or (corrupts_shapes and name in Encoding._fields):
            angle = rng.uniform(0.7, 1.5)
            corrupted[name] = math.cos(angle) * values + math.sin(angle) * values[permutation]
    if SHIFTED_GROUP in corrupted:
        corrupted[SHIFTED_GROUP] = normalize_rows(corrupted[SHIFTED_GROUP])
    return corrupted
