"""Episodic accuracy and F1 under the papers' protocol: unconstrained random episodes, uncalibrated."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from radarshot.echoes import Echoes
from radarshot.evaluation.metrics import compute_confusion_matrix, compute_macro_f1
from radarshot.methods import Model
from radarshot.studies.spec import Metrics
from radarshot.training.episodes import EpisodeSampler, get_class_indices
from radarshot.utils.progress import track_progress

_QUERY_COUNT = 15

# Takes a scorer and clean queries. Yields a metric name and the logits for each perturbation of the queries.
Perturbation = Callable[[Any, Echoes, np.random.Generator], Iterator[tuple[str, np.ndarray]]]


def evaluate_episodes(
    model: Model,
    novel: Echoes,
    ways: int,
    shots: int,
    episode_count: int,
    seed: int,
    perturbations: Sequence[Perturbation] = (),
) -> Metrics:
    """Return per-episode metrics; the clean ones are "K-shot" and "K-shot F1". `seed` fixes the episodes."""
    model, sampler = model.suited_to(novel).for_episodes(), EpisodeSampler(novel, ways, shots, _QUERY_COUNT)
    metrics = defaultdict(list)
    for index in track_progress(range(episode_count), f"{model.method}, {shots}-shot"):
        rng = np.random.default_rng([seed, shots, index])
        episode = sampler.draw(rng)
        scorer = model.enrol(novel[episode.support.ravel()], get_class_indices(episode.support))
        queries, truth = novel[episode.queries.ravel()], get_class_indices(episode.queries)
        logits_by_name = {f"{shots}-shot": scorer.score(queries).logits}
        for perturbation in perturbations:
            logits_by_name.update(perturbation(scorer, queries, rng))
        for name, logits in logits_by_name.items():
            predicted = logits.argmax(1)
            metrics[name].append(np.mean(predicted == truth))
            metrics[f"{name} F1"].append(compute_macro_f1(compute_confusion_matrix(truth, predicted, ways)))
    return {name: np.array(values) for name, values in metrics.items()} | {"chance": np.array(1 / ways)}
