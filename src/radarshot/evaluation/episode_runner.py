"""Runs evaluation episodes on a model, in one process or several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Literal

import joblib
import numpy as np

from radarshot.dsp.noise import add_receiver_noise
from radarshot.echoes import Echoes
from radarshot.evaluation.adaptation import enroll_adapted
from radarshot.evaluation.results import EpisodePredictions, Result
from radarshot.evaluation.semi_supervised import MODE_SUFFIXES, PoolMode, PoolSampler, enroll_with_pool
from radarshot.evaluation.tasks import (
    POOL_NOISE_STREAM,
    POOL_STREAM,
    QUERY_NOISE_STREAM,
    SUPPORT_NOISE_STREAM,
    Task,
)
from radarshot.exceptions import InvalidInputError
from radarshot.jobs import run_first_job_in_process
from radarshot.methods import Model, Scores
from radarshot.methods.matcher.method import Matcher
from radarshot.methods.template import Template
from radarshot.recognition import Gallery
from radarshot.utils.progress import track_progress

# How a row of the results uses unlabeled echoes, and the suffix of its model name.
Mode = PoolMode | Literal["adapted"]
ROW_SUFFIXES: dict[Mode, str] = dict([*MODE_SUFFIXES.items(), ("adapted", " + adapt")])

# Fewer episodes than this do not repay the startup time of a process.
_MIN_EPISODES_PER_PROCESS = 250
# Models that load quickly in a worker process. Neural networks are multithreaded already.
_MULTIPROCESS_MODELS = (Matcher, Template)

# The index of an episode set, and one episode's predictions at each SNR.
type _EpisodeOutput = tuple[int, list[EpisodePredictions]]


@dataclass(frozen=True)
class EpisodeRunner:
    """Enrolls and scores episodes through the same code path as `Recognizer`.

    Attributes:
        support: The echoes that `Task.support` indexes.
        queries: The echoes that `Task.queries` indexes.
        snr_levels: The SNRs of the queries in dB; None adds no noise.
        support_snr: The SNR of the support set in dB, "same" as the queries', or None.
        calibrate: Whether probabilities are calibrated, or the model's own softmax.
        seed: Seeds the noise and the pools, together with the shot count and the episode index.
        pool_sampler: Draws the unlabeled echoes of semi-supervised episodes.
        track_length: The number of echoes that are fused into one prediction.
    """

    support: Echoes
    queries: Echoes
    snr_levels: list[float | None]
    support_snr: float | Literal["same"] | None
    calibrate: bool
    seed: int
    pool_sampler: PoolSampler | None
    track_length: int

    def run(self, name: str, models: list[Model], episode_sets: list[list[Task]], mode: Mode) -> list[Result]:
        """Return a result for each episode set and SNR.

        Args:
            name: The model name in the results.
            models: One model for each training seed.
            episode_sets: Equally long lists of episodes, one for each combination of ways and shots.
            mode: How unlabeled echoes are used.
        """
        results = [
            [Result(name, snr, first.ways, first.shots, [[] for _ in models]) for snr in self.snr_levels]
            for first, *_ in episode_sets
        ]
        for seed_index, model in enumerate(models):
            for set_index, by_snr in self._run_model(name, model, episode_sets, mode):
                for result, predictions in zip(results[set_index], by_snr, strict=True):
                    result.runs[seed_index].append(predictions)
        return list(chain(*results))

    def _run_model(
        self, name: str, model: Model, episode_sets: list[list[Task]], mode: Mode
    ) -> list[_EpisodeOutput]:
        """Split the episodes among processes, as one episode is too small to occupy several threads."""
        episode_count = len(episode_sets[0])
        total = episode_count * len(episode_sets)
        process_count = min(joblib.cpu_count(), total // _MIN_EPISODES_PER_PROCESS)
        if process_count < 2 or type(model) not in _MULTIPROCESS_MODELS:
            outputs = self._iterate_episodes(model, episode_sets, range(episode_count), mode)
            return list(track_progress(outputs, name, total))
        chunks = np.array_split(np.arange(episode_count), process_count)
        jobs = [(model, episode_sets, chunk.tolist(), mode) for chunk in chunks]
        with run_first_job_in_process(self._iterate_episodes, jobs) as (local_outputs, worker_outputs):
            description = f"{name}, on each of {process_count} cores"
            local_count = len(chunks[0]) * len(episode_sets)
            return [*track_progress(local_outputs, description, local_count), *worker_outputs]

    def _iterate_episodes(
        self, model: Model, episode_sets: list[list[Task]], indices: Sequence[int], mode: Mode
    ) -> Iterator[_EpisodeOutput]:
        model = model.for_episodes()
        for (set_index, episodes), index in product(enumerate(episode_sets), indices):
            yield set_index, list(self._run_episode(model, episodes[index], index, mode))

    def _run_episode(self, model: Model, task: Task, index: int, mode: Mode) -> Iterator[EpisodePredictions]:
        """Yield the predictions at each SNR."""

        def add_noise(echoes: Echoes, snr: float | None, stream: int) -> Echoes:
            if snr is None:
                return echoes
            return add_receiver_noise(echoes, snr, task.create_rng(self.seed, index, stream))

        # Class indices follow the sampling order, so a fixed head sees the targets in every permutation.
        rows, class_indices = np.concatenate(task.support), _get_class_indices(task.support)
        label_count = len(rows)
        if self.pool_sampler and mode in ("pool", "suggested"):
            pool_rows = self.pool_sampler.draw(task, task.create_rng(self.seed, index, POOL_STREAM))
            rows = np.concatenate([rows, *pool_rows])
            class_indices = np.append(class_indices, _get_class_indices(pool_rows))
        support, queries = self.support[rows], self._select_unlabeled(task.queries)
        support.labels = class_indices

        galleries: dict[float | None, Gallery] = {}
        for snr in self.snr_levels:
            support_snr, adaptation_error = snr if self.support_snr == "same" else self.support_snr, ""
            # An adapted gallery depends on the noise in its pool, which is that of the queries.
            if support_snr not in galleries or mode == "adapted":
                examples = add_noise(support, support_snr, SUPPORT_NOISE_STREAM)
                if mode == "alone":
                    galleries[support_snr] = Gallery(model, examples)
                elif mode == "adapted":
                    pool = add_noise(self._select_unlabeled(task.pool), snr, POOL_NOISE_STREAM)
                    try:
                        galleries[support_snr] = enroll_adapted(model, examples, pool, self.calibrate)
                    except InvalidInputError as error:
                        galleries[support_snr], adaptation_error = Gallery(model, examples), str(error)
                else:
                    galleries[support_snr] = enroll_with_pool(model, examples, label_count, task.ways, mode)
            predictions = self._predict(
                galleries[support_snr], add_noise(queries, snr, QUERY_NOISE_STREAM), task
            )
            yield replace(predictions, adaptation_error=adaptation_error)

    def _select_unlabeled(self, rows_by_class: list[np.ndarray]) -> Echoes:
        echoes = self.queries[np.concatenate(rows_by_class)]
        echoes.labels = None
        return echoes

    def _predict(self, gallery: Gallery, queries: Echoes, task: Task) -> EpisodePredictions:
        length, is_open_set = self.track_length, len(task.targets) > task.ways
        truth = _get_class_indices(task.queries)[::length]
        if self.calibrate and (is_open_set or length > 1):
            answers = gallery.identify(queries, np.arange(len(queries)) // length if length > 1 else None)
            rows = [(item.nearest, item.probability, item.novelty, item.label is None) for item in answers]
            predicted, confidence, novelty, rejected = map(np.array, zip(*rows, strict=True))
            predictions = EpisodePredictions(task.targets, task.ways, truth, predicted, confidence)
            return replace(predictions, novelty=novelty, rejected=rejected) if is_open_set else predictions
        if self.calibrate:  # Single echoes of a closed set skip the cost of fitting a threshold.
            log_probabilities = gallery.log_probabilities(queries)
        else:
            # The sum of a track's logits differs from that of its log-probabilities only by a constant.
            sums = gallery.scorer.score(queries).logits.reshape(len(truth), length, -1).sum(1)
            log_probabilities = Scores(sums, None).normalised().logits
        predicted, confidence = gallery.names[log_probabilities.argmax(1)], np.exp(log_probabilities.max(1))
        return EpisodePredictions(task.targets, task.ways, truth, predicted, confidence)


def _get_class_indices(rows_by_class: list[np.ndarray]) -> np.ndarray:
    return np.arange(len(rows_by_class)).repeat(list(map(len, rows_by_class)))
