"""Selects the support set, the queries and the adaptation pool of each evaluation episode."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from radarshot.dsp.duplicates import cluster_near_duplicates
from radarshot.echoes import Echoes
from radarshot.evaluation.grouping import Separation
from radarshot.exceptions import InvalidInputError, Option
from radarshot.training.episodes import Episode, EpisodeSampler
from radarshot.training.group_split import UNUSED, SupportQueryGroups

# The number of support echoes per target; "all" in a full split.
Shots = int | Literal["all"]

# The last entry of the seed sequence of each random stream of an episode.
QUERY_NOISE_STREAM, SUPPORT_NOISE_STREAM, POOL_STREAM, ADAPTATION_STREAM, POOL_NOISE_STREAM = range(1, 6)


@dataclass(frozen=True)
class Task:
    """The rows of one episode, as one array for each target. Unknown targets are last, and have no support.

    Attributes:
        targets: The index in `Protocol.targets` of each target.
        shots: The requested number of support echoes per target.
        support: Rows of the support set.
        queries: Rows of the query set. With tracks, consecutive rows form one track.
        pool: Rows of the query set that serve as unlabeled echoes for adaptation; empty without it.
    """

    targets: np.ndarray
    shots: Shots
    support: list[np.ndarray]
    queries: list[np.ndarray]
    pool: list[np.ndarray]

    @property
    def ways(self) -> int:
        return len(self.support)

    def create_rng(self, seed: int, index: int, stream: int) -> np.random.Generator:
        """Return a random stream of episode `index`, which is the same for every model and process."""
        return np.random.default_rng([seed, 0 if self.shots == "all" else self.shots, index, stream])

    def select_session(self, ways: int) -> Task:
        """Return the task with only its first `ways` enrolled targets, and its unknown targets."""
        targets, queries, pool = (
            [*items[:ways], *items[self.ways :]] for items in (self.targets, self.queries, self.pool)
        )
        return Task(np.array(targets), self.shots, self.support[:ways], queries, pool)


@dataclass(frozen=True)
class TaskSampler:
    """Samples tasks. Undocumented attributes repeat the arguments of `evaluate`.

    Attributes:
        names: The labels that `Task.targets` indexes.
        separation: The units that never supply both support and queries.
    """

    novel: Echoes
    support: Echoes | None
    names: np.ndarray
    separation: Separation
    episodes: int
    queries: int
    unknown: int
    aspect_gap: float
    track_length: int
    adapt: int
    seed: int

    @property
    def crosses_groups(self) -> bool:
        """Whether each episode enrolls from a single group, and queries a single other one."""
        return bool(self.adapt) and self.support is None and self.separation.kept_apart == "groups"

    def sample(self, way_counts: list[int], shot_counts: list[Shots], incremental: bool) -> list[list[Task]]:
        """Return a list of tasks for each combination of `way_counts` and `shot_counts`, in that order."""
        views = cluster_near_duplicates(self.novel) if self.adapt else None
        task_sets = {}
        for ways, shots in product([max(way_counts)] if incremental else way_counts, shot_counts):
            tasks = [self._build_full_split()] if shots == "all" else self._sample_episodes(ways, shots)
            if views is not None:
                tasks = [self._reserve_pool(task, index, views) for index, task in enumerate(tasks)]
            tasks = list(map(self._trim_to_tracks, tasks))
            for session_ways in way_counts if incremental else [ways]:
                task_sets[session_ways, shots] = [task.select_session(session_ways) for task in tasks]
        return [task_sets[key] for key in product(way_counts, shot_counts)]

    def _build_full_split(self) -> Task:
        """Order the targets: those of both sets, those of the support only, and then the unknown ones."""
        support, queries = (
            [np.flatnonzero(echoes.labels == name) for name in self.names]
            for echoes in (self.support or self.novel, self.novel)
        )
        order = sorted(range(len(self.names)), key=lambda i: (not len(support[i]), not len(queries[i])))
        enrolled = [support[index] for index in order if len(support[index])]
        targets = np.array(order[: len(enrolled) + self.unknown])
        return Task(targets, "all", enrolled, [queries[index] for index in targets], [])

    def _sample_episodes(self, ways: int, shots: int) -> list[Task]:
        if self.crosses_groups:
            episodes = self._sample_across_groups(ways, shots)
        else:
            sampler = self._build_sampler(self.novel, ways, shots, self.separation.split)
            episodes = sampler.draw_episodes(self.episodes, self.seed)
        return [Task(item.targets, shots, list(item.support), list(item.queries), []) for item in episodes]

    def _build_sampler(
        self, echoes: Echoes, ways: int, shots: int, split: SupportQueryGroups | None
    ) -> EpisodeSampler:
        count = self.queries * self.track_length + self.adapt
        return EpisodeSampler(echoes, ways, shots, count, self.aspect_gap, unknown=self.unknown, split=split)

    def _sample_across_groups(self, ways: int, shots: int) -> list[Episode]:
        """Draw each episode from a random ordered pair of groups that has enough echoes of enough targets."""
        assert self.separation.split is not None
        groups = self.separation.split.query_units
        classes = np.searchsorted(self.names, np.asarray(self.novel.labels))
        counts = np.zeros((groups.max() + 1, len(self.names)), int)
        np.add.at(counts, (groups[groups != UNUSED], classes[groups != UNUSED]), 1)
        # The pool may take two thirds of a target's echoes, and the rest must fill a track.
        min_query_count = min(3 * self.track_length, self.track_length + self.adapt)
        can_enroll, can_query = counts >= shots, counts >= min_query_count
        sources = np.flatnonzero(can_enroll.sum(1) >= ways)
        destinations = np.flatnonzero(can_query.sum(1) >= ways + self.unknown)
        shared_counts = can_enroll[sources].astype(float) @ can_query[destinations].T
        pairs = np.argwhere((shared_counts >= ways) & (sources[:, None] != destinations))
        if len(pairs) == 0:
            raise InvalidInputError(
                t"{Option('adapt')} enrolls from one group and queries another, but no two groups share "
                t"{ways + self.unknown} targets with {shots} and {min_query_count} echoes each. Reduce "
                t"{Option('ways')} or {Option('shots')}, or give the enrolled domain as {Option('support')}."
            )
        episodes = []
        for index in range(self.episodes):
            rng = np.random.default_rng([self.seed, shots, index])
            first, second = pairs[rng.integers(len(pairs))]
            source, destination = sources[first], destinations[second]
            support_rows = np.flatnonzero((groups == source) & can_enroll[source, classes])
            query_rows = np.flatnonzero((groups == destination) & can_query[destination, classes])
            split = SupportQueryGroups(
                self.novel[support_rows], groups[support_rows], groups[query_rows], "group"
            )
            episode = self._build_sampler(self.novel[query_rows], ways, shots, split).draw(rng)
            targets = np.flatnonzero(can_query[destination])[episode.targets]
            episodes.append(Episode(targets, support_rows[episode.support], query_rows[episode.queries]))
        return episodes

    def _reserve_pool(self, task: Task, index: int, views: np.ndarray) -> Task:
        """Move up to `adapt` queries of each target to the pool. A third stay, unless fewer were requested.

        Whole views go to either side, so that the pool has no near duplicate of a query.
        """
        rng, queries, pool = task.create_rng(self.seed, index, ADAPTATION_STREAM), [], []
        for rows in task.queries:
            requested_count = len(rows) if task.shots == "all" else self.queries * self.track_length
            count = max(len(rows) - self.adapt, min(requested_count, -(-len(rows) // 3)))
            view_indices = np.unique(views[rows], return_inverse=True)[1]
            order = np.argsort(rng.permutation(len(rows))[view_indices], kind="stable")
            queries.append(rows[np.sort(order[:count])])
            pool.append(rows[~np.isin(view_indices, view_indices[order[:count]])])
        return replace(task, queries=queries, pool=pool)

    def _trim_to_tracks(self, task: Task) -> Task:
        """Drop the queries that remain after each target's last complete track."""
        for target, rows in zip(task.targets, task.queries, strict=True):
            if 0 < len(rows) < self.track_length:
                raise InvalidInputError(
                    t"target '{self.names[target]}' has {len(rows)} queries in an episode, too few for "
                    t"{Option('track_length', self.track_length)}. Add echoes, or shorten the tracks."
                )
        queries = [rows[: len(rows) - len(rows) % self.track_length] for rows in task.queries]
        return replace(task, queries=queries)
