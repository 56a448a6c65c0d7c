"""Pretraining from random weights and simulation alone.

The encoder is trained first, with a contrastive loss. The head is then trained on the frozen encoder's
distances, for targets that the encoder has not seen.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import torch

from radarshot.arrays import select_by_prefix
from radarshot.echoes import Echoes
from radarshot.features import encoder
from radarshot.features.handcrafted import has_texture
from radarshot.jobs import run_jobs
from radarshot.methods.matcher import contrastive, head, task_generators, training
from radarshot.methods.matcher.extractor import FeatureExtractor
from radarshot.methods.matcher.method import Domain, Matcher, MatcherSettings
from radarshot.methods.matcher.task_generators import TaskGenerator
from radarshot.methods.matcher.training import TaskDistances, TrainableWeights, Weights
from radarshot.persistence.schema import flatten
from radarshot.simulate.random_bodies import bodies
from radarshot.simulate.targets import airframes, vehicles


class Stage(NamedTuple):
    """The size of one training stage. Each job solves its own targets and samples tasks from them."""

    step_count: int
    tasks_per_step: int
    job_count: int
    tasks_per_job: int
    learning_rate: float


ENCODER_STAGES = {"profiles": Stage(25_000, 4, 128, 200, 4e-3), "resonance": Stage(8000, 4, 20, 500, 6e-3)}
HEAD_STAGES = {"profiles": Stage(6000, 48, 8, 700, 3e-2), "resonance": Stage(2000, 48, 6, 700, 2e-2)}

_CELL_COUNT = 128
# The targets that one job solves.
_BODY_COUNT, _MESH_COUNT = 30, 16
# The head's tasks are batched by size and groups, and a step mixes this many batches.
_HEAD_BATCHES_PER_STEP = 3
_POLARIZATIONS = ("HH", "HV", "VV")
# Lower target seeds, such as that of `simulate airframes`, are reserved for validation and tests.
_FIRST_TARGET_SEED = 100
# Each pretraining seed uses the target seeds of one block: the encoder its first half, the head its second.
_SEED_BLOCK_SIZE = 2000


def pretrain(
    domain: Domain,
    steps: int | None = None,
    seed: int = 0,
    work_directory: Path | None = None,
    encoder_weights: Weights | None = None,
) -> Matcher:
    """Train a matcher on simulated tasks.

    Args:
        domain: Selects the simulators and the encoder's inputs.
        steps: Optimizer steps of each stage. Fewer than the default also simulate fewer tasks.
        seed: Seeds the initialization, the targets and the tasks.
        work_directory: Holds checkpoints, from which an interrupted run resumes.
        encoder_weights: Skip the first stage, and train a head for this encoder.
    """
    first_seed = _FIRST_TARGET_SEED + _SEED_BLOCK_SIZE * seed
    if encoder_weights is None:
        stage = _resize_stage(ENCODER_STAGES[domain], steps)
        jobs = [(domain, first_seed + index, stage.tasks_per_job) for index in range(stage.job_count)]
        inputs = run_jobs(
            _simulate_inputs, jobs, "Simulating", checkpoint=work_directory and work_directory / "tasks"
        )
        checkpoint = work_directory and work_directory / "encoder.safetensors"
        encoder_weights = train_encoder(np.concatenate(inputs), stage, seed, checkpoint)
    stage = _resize_stage(HEAD_STAGES[domain], steps)
    tasks = simulate_head_tasks(domain, encoder_weights, stage, first_seed + _SEED_BLOCK_SIZE // 2)
    head_weights = train_head(tasks, stage, seed, work_directory and work_directory / "head.safetensors")
    weights = flatten({"encoder": encoder_weights, "head": head_weights})
    return Matcher.rebuilt(MatcherSettings(domain=domain, seed=seed), [], weights)


def train_encoder(inputs: np.ndarray, stage: Stage, seed: int, checkpoint: Path | None = None) -> Weights:
    """Train an encoder from random weights on the inputs of `compute_contrastive_loss`, on a GPU if any."""
    rng, has_bands = np.random.default_rng(seed), inputs.shape[-2] > 1
    weights = {
        "encoder": encoder.initialize_weights(rng, has_bands),
        "gate": contrastive.initialize_gate(rng),
    }
    model = TrainableWeights(flatten(weights), _build_settings(stage, seed))
    tasks = torch.as_tensor(inputs, device=next(model.parameters()).device)

    def compute_losses(step: int, rng: np.random.Generator) -> Iterator[torch.Tensor]:
        batch = tasks[rng.integers(len(tasks), size=stage.tasks_per_step)].float()
        yield contrastive.compute_contrastive_loss(model.get_tensors(), batch)

    return select_by_prefix(model.optimize(compute_losses, checkpoint, str(inputs.shape)), "encoder")


def train_head(
    tasks: Sequence[TaskDistances], stage: Stage, seed: int, checkpoint: Path | None = None
) -> Weights:
    """Train a head from random weights. Its operations are too small to gain from a GPU."""
    group_names = {name for task in tasks for name in task.group_names}
    weights = head.initialize_weights(np.random.default_rng(seed), group_names)
    model = TrainableWeights(weights, _build_settings(stage, seed), "cpu")
    buckets = defaultdict(list)
    for task in tasks:
        buckets[task.size, *task.group_names].append(task)

    def compute_losses(step: int, rng: np.random.Generator) -> Iterator[torch.Tensor]:
        for index in rng.integers(len(tasks), size=_HEAD_BATCHES_PER_STEP):
            bucket = buckets[tasks[index].size, *tasks[index].group_names]
            batch = [
                bucket[row]
                for row in rng.permutation(len(bucket))[: stage.tasks_per_step // _HEAD_BATCHES_PER_STEP]
            ]
            yield training.compute_episode_loss(model.get_tensors(), batch, rng) / _HEAD_BATCHES_PER_STEP

    return model.optimize(compute_losses, checkpoint, joblib.hash(tasks[0].distances))


def simulate_head_tasks(
    domain: Domain, encoder_weights: Weights, stage: Stage, first_seed: int
) -> list[TaskDistances]:
    """Return the distances of `stage`'s tasks, with randomly corrupted groups."""
    jobs = [
        (domain, first_seed + index, stage.tasks_per_job, encoder_weights) for index in range(stage.job_count)
    ]
    return list(chain.from_iterable(run_jobs(_simulate_distances, jobs, "Simulating")))  # type: ignore[type-var]


def build_task_generator(
    domain: Domain, seed: int, sensor_weight: float = 0.5, azimuth_count: int = 48
) -> TaskGenerator:
    """Solve the targets of `seed`, and return a mixture of their tasks and procedurally simulated ones."""
    with joblib.parallel_config("sequential"):  # The caller's jobs occupy the cores.
        solved = _solve_bodies(seed) if domain == "resonance" else _solve_meshes(seed, azimuth_count)
    if domain == "resonance":
        procedural = {task_generators.simulate_sweep_task: 1.0, task_generators.simulate_analyzer_task: 1.0}
        return task_generators.mix_generators(
            {task_generators.build_body_generator(solved): 6.0} | procedural
        )
    hh, vv = (solved[_POLARIZATIONS.index(name) :: len(_POLARIZATIONS)] for name in ("HH", "VV"))
    polarimetric = hh.replace(
        values=solved.values.reshape(len(hh), len(_POLARIZATIONS), -1), polarization=None
    )
    return task_generators.mix_generators(
        {
            task_generators.simulate_profile_task: 0.42,
            task_generators.simulate_sensor_task: sensor_weight,
            task_generators.build_profile_generator(hh, 0.025): 0.17,
            task_generators.build_profile_generator(vv, 0.025): 0.08,
            task_generators.build_recorded_generator(polarimetric): 0.04,
        }
    )


def _solve_bodies(seed: int) -> Echoes:
    frequency, elevation = np.linspace(0, 4e9, 161)[1:], np.arange(90, -91, -3)
    return bodies(_BODY_COUNT, seed, elevation, frequency=frequency, polarization=("VV", "HH"))


def _solve_meshes(seed: int, azimuth_count: int) -> Echoes:
    """Solve airframes or, for every fourth seed, vehicles by physical optics."""
    rng = np.random.default_rng(seed)
    simulate, elevation = (
        (vehicles, rng.uniform(10, 30)) if seed % 4 == 3 else (airframes, rng.uniform(-15, 20))
    )
    azimuth = np.sort(rng.uniform(0, rng.choice([60, 60, 90, 120, 180]), azimuth_count))
    # Coarse rays and facets preserve the scatterers' positions at a quarter of the cost.
    return simulate(
        _MESH_COUNT, seed, azimuth, elevation, density=0.3, sag=0.004, polarization=_POLARIZATIONS
    )


def _simulate_inputs(domain: Domain, seed: int, task_count: int) -> np.ndarray:
    """Return float16 inputs of `compute_contrastive_loss`."""
    rng, size = np.random.default_rng(seed), contrastive.TASK_SIZE
    # The encoder sees neither levels nor phases, on which many sensor tasks depend.
    # It memorizes a hundred targets, so the solver's time goes to many targets at few aspects.
    generator = build_task_generator(domain, seed, sensor_weight=0.15, azimuth_count=size.echoes_per_class)
    extractor = FeatureExtractor(encoder.initialize_weights(rng, domain == "resonance"), _CELL_COUNT)
    inputs: list[np.ndarray] = []
    while len(inputs) < task_count:
        task = generator(rng, size)
        echoes = training.fit_task_preprocessing(task, extractor)(task.echoes)
        if task.size == size and has_texture(echoes):
            inputs.append((echoes.profile if echoes.bands is None else echoes.bands).astype(np.float16))
    return np.reshape(inputs, (task_count, size.class_count, size.echoes_per_class, -1, _CELL_COUNT))


def _simulate_distances(
    domain: Domain, seed: int, task_count: int, encoder_weights: Weights
) -> list[TaskDistances]:
    rng, generator = np.random.default_rng(seed), build_task_generator(domain, seed)
    extractor = FeatureExtractor(encoder_weights, _CELL_COUNT)
    tasks = (generator(rng, training.sample_task_size(rng)) for _ in range(task_count))
    return [training.compute_task_distances(task, extractor, rng) for task in tasks]


def _resize_stage(stage: Stage, step_count: int | None) -> Stage:
    """Set the step count, and simulate no more tasks than those steps can use."""
    if step_count is None:
        return stage
    task_count = max(1, step_count * stage.tasks_per_step)
    job_count = min(stage.job_count, math.ceil(task_count / stage.tasks_per_job))
    return stage._replace(
        step_count=step_count, job_count=job_count, tasks_per_job=min(stage.tasks_per_job, task_count)
    )


def _build_settings(stage: Stage, seed: int) -> MatcherSettings:
    return MatcherSettings(
        steps=stage.step_count, learning_rate=stage.learning_rate, weight_decay=0.03, warm_up=0.02, seed=seed
    )
