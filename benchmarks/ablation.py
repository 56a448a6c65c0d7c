"""Paired ablation of the matcher on simulated validation episodes: python benchmarks/ablation.py WORK

A head is trained from random weights without each part, on the shipped encoder. Feature groups are removed
from the shipped head without retraining. Every row meets the same episodes, of targets that no stage of
pretraining uses. Simulated tasks and finished rows are cached in the directory WORK.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np

from radarshot.arrays import asarray_like, select_by_prefix
from radarshot.methods import resolve
from radarshot.methods.matcher import pretraining, training
from radarshot.methods.matcher.method import Matcher
from radarshot.methods.matcher.task_generators import TaskSize
from radarshot.methods.matcher.training import TaskDistances, Weights

# The first target seed of the shipped head. Its targets are new to the encoder.
TRAINING_SEED = 1100
VALIDATION_SEED, VALIDATION_TASK_COUNT, VALIDATION_SIZE = 50, 200, TaskSize(5, 20, 8)
# The shots of the four enrolled classes, and the number of such episodes per task.
EPISODES = {(1, 1, 1, 1): 8, (5, 5, 5, 5): 3, (1, 3, 8, 20): 2}
# A gate with this bias is closed.
CLOSED = -30.0
# Each part is removed by overwriting weights: (name prefix, index, value).
PARTS = {
    "group embeddings": [("embedding", np.s_[:], 0)],
    "support statistics": [("support.input.weight", np.s_[:6], 0)],
    "query statistics": [("query.input.weight", np.s_[:], 0)],
    "scene": [("support.scene.weight", np.s_[:], 0)],
    "nearest neighbor per group": [("group_gate.bias", 0, CLOSED)],
    "joint nearest neighbor": [("joint_gate.bias", 0, CLOSED)],
    "kernel ridge regression": [("joint_gate.bias", 1, CLOSED)],
    "aspect terms": [
        ("joint_gate.weight", np.s_[:, 2:8], 0),
        ("joint_gate.bias", np.s_[2:5], CLOSED),
        ("joint_gate.bias", np.s_[5:8], 0),
    ],
    "class covariates": [("joint_gate", np.s_[..., 8:], 0)],
    "novelty factor": [("novelty_gate", np.s_[:], 0)],
}


def simulate_validation_tasks(model: Matcher) -> list[TaskDistances]:
    rng, generator = (
        np.random.default_rng(VALIDATION_SEED),
        pretraining.build_task_generator("profiles", VALIDATION_SEED),
    )
    tasks = (generator(rng, VALIDATION_SIZE) for _ in range(VALIDATION_TASK_COUNT))
    return [training.compute_task_distances(task, model.extractor, None) for task in tasks]


def remove_part(weights: Weights, part: str) -> Weights:
    weights = dict(weights)
    for prefix, index, value in PARTS.get(part, []):
        for name in [name for name in weights if name.startswith(prefix)]:
            mask = np.zeros(weights[name].shape)
            mask[index] = 1
            mask = asarray_like(mask, weights[name])
            weights[name] = weights[name] * (1 - mask) + value * mask
    return weights


def remove_group(task: TaskDistances, name: str) -> TaskDistances:
    kept = [index for index, other in enumerate(task.group_names) if other != name] or [0]
    return task._replace(
        group_names=[task.group_names[index] for index in kept], distances=task.distances[..., kept]
    )


def evaluate_head(weights: Weights, tasks: list[TaskDistances]) -> np.ndarray:
    """Return each task's accuracy for each entry of `EPISODES`, and its AUROC at five shots, in percent."""
    results = []
    for seed, task in enumerate(tasks):
        rng, labels = np.random.default_rng(seed), np.arange(4).repeat(task.size.query_count)
        row, known_count = [], len(labels)
        for shots, count in EPISODES.items():
            episodes = training.sample_episodes(task, np.array(shots), count, rng)
            logits, novelty = training.score_episodes(weights, task.group_names, np.array(shots), episodes)
            row.append(np.mean(logits[:, :known_count].argmax(-1) == labels))
            if shots[0] == 5:
                auroc = np.mean(novelty[:, :known_count, None] < novelty[:, None, known_count:])
        results.append([*row, auroc])
    return 100 * np.array(results)


def evaluate_without_part(
    part: str, step_count: int, training_tasks: list[TaskDistances], validation_tasks: list[TaskDistances]
) -> np.ndarray:
    compute_loss = training.compute_episode_loss
    stage = pretraining.HEAD_STAGES["profiles"]._replace(step_count=step_count)
    with patch.object(
        training,
        "compute_episode_loss",
        lambda weights, *rest: compute_loss(remove_part(weights, part), *rest),
    ):
        weights = pretraining.train_head(training_tasks, stage, seed=int(part == "nothing, another seed"))
    return evaluate_head(remove_part(weights, part), validation_tasks)


def print_row(title: str, results: np.ndarray, reference: np.ndarray | None = None) -> None:
    """Print means or, given `reference`, paired differences with their 95% intervals."""
    if reference is None:
        cells = [f"{mean:.1f}" for mean in results.mean(0)]
    else:
        differences = (results - reference).T
        cells = [f"{row.mean():+.1f} ± {1.96 * row.std() / len(row) ** 0.5:.1f}" for row in differences]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main(work_directory: Path, step_count: int) -> None:
    cache, model = joblib.Memory(work_directory, verbose=0).cache, resolve("matcher")
    encoder_weights = select_by_prefix(model.weights(), "encoder")
    training_tasks = cache(pretraining.simulate_head_tasks)(
        "profiles", encoder_weights, pretraining.HEAD_STAGES["profiles"]._replace(job_count=2), TRAINING_SEED
    )
    validation_tasks = cache(simulate_validation_tasks, ignore=["model"])(model)
    evaluate = cache(evaluate_without_part, ignore=["training_tasks", "validation_tasks"])

    print("| Without | 1 shot | 5 shots | Unequal shots | AUROC |\n| --- | --- | --- | --- | --- |")
    print_row("nothing", reference := evaluate("nothing", step_count, training_tasks, validation_tasks))
    for part in ("nothing, another seed", *PARTS):
        print_row(part, evaluate(part, step_count, training_tasks, validation_tasks), reference)
    print_row("nothing (shipped head)", reference := evaluate_head(model.head_weights, validation_tasks))
    for name in sorted({name for task in validation_tasks for name in task.group_names}):
        rows = [row for row, task in enumerate(validation_tasks) if name in task.group_names]
        results = evaluate_head(model.head_weights, [remove_group(task, name) for task in validation_tasks])
        print_row(f"`{name}` ({len(rows)} tasks)", results[rows], reference[rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=250, help="Training steps of each ablated head.")
    arguments = parser.parse_args()
    main(arguments.work, arguments.steps)
