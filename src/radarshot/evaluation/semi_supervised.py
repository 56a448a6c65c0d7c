"""Semi-supervised episodes: a pool of unlabeled echoes, with random or actively selected labels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from radarshot.echoes import Echoes
from radarshot.evaluation.grouping import separate_groups
from radarshot.evaluation.tasks import Task
from radarshot.methods import Model
from radarshot.recognition import Gallery
from radarshot.recognition.semi_supervised import Pool
from radarshot.recognition.semi_supervised.active_learning import suggest
from radarshot.training.episodes import Episode, compute_directions
from radarshot.training.group_split import UNUSED, SupportQueryGroups

# Random labels without a pool; random labels with a pool; labels that `suggest` selects from the pool.
PoolMode = Literal["alone", "pool", "suggested"]

# Appended to the model name in the results.
MODE_SUFFIXES: dict[PoolMode, str] = {"alone": "", "pool": " + pool", "suggested": " + pool, suggested"}


@dataclass(frozen=True)
class PoolSampler:
    """Samples unlabeled echoes of every target of an episode, including the unknown targets.

    Attributes:
        support: The echoes that the pools are sampled from.
        queries: The echoes that `Episode.queries` indexes.
        names: The labels that `Episode.targets` indexes.
        constraints: A pool shares no unit with the queries under any of these. One is always the views.
        aspect_gap: The minimum angle in degrees between a pool echo and its target's queries.
        size: The maximum number of echoes per target.
    """

    support: Echoes
    queries: Echoes
    names: np.ndarray
    constraints: list[SupportQueryGroups]
    aspect_gap: float
    size: int

    @classmethod
    def from_echoes(
        cls,
        queries: Echoes,
        support: Echoes | None,
        split: SupportQueryGroups | None,
        aspect_gap: float,
        size: int,
    ) -> PoolSampler:
        """Build a sampler that obeys the support's constraint `split`, and excludes near duplicates."""
        views, rows = separate_groups(queries, support, "views", 2).split, np.arange(len(queries))
        views = views or SupportQueryGroups(queries, rows, rows, "echo")
        names = np.unique(np.asarray(queries.labels))
        return cls(views.support, queries, names, [views, split] if split else [views], aspect_gap, size)

    def draw(self, episode: Episode | Task, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the pool as rows of `support`, with one array for each target of `episode`."""
        is_eligible = np.ones(len(self.support), bool)
        is_eligible[np.concatenate(episode.support)] = False
        for split in self.constraints:
            is_eligible &= ~np.isin(
                split.support_units, np.append(split.query_units[np.concatenate(episode.queries)], UNUSED)
            )
        pool = []
        for target, query_rows in zip(episode.targets, episode.queries, strict=True):
            rows = np.flatnonzero(is_eligible & (self.support.labels == self.names[target]))
            if self.aspect_gap:
                cosines = (
                    compute_directions(self.support[rows]) @ compute_directions(self.queries[query_rows]).T
                )
                rows = rows[cosines.max(1) <= np.cos(np.radians(self.aspect_gap))]
            pool.append(rng.permutation(rows)[: self.size])
        return pool


def enroll_with_pool(model: Model, echoes: Echoes, label_count: int, ways: int, mode: PoolMode) -> Gallery:
    """Enroll `label_count` of `echoes` with their labels, and the others as an unlabeled pool.

    Args:
        model: The model to enroll with.
        echoes: The support set, then the pool. Labels are class indices; those from `ways` on are unknown.
        label_count: The labeling budget.
        ways: The number of known targets.
        mode: "suggested" labels the echoes that `suggest` selects; "pool" labels the first ones.
    """
    labeled_rows = np.arange(label_count)
    if mode == "suggested":
        known_rows = np.flatnonzero(np.asarray(echoes.labels) < ways)
        labeled_rows = known_rows[suggest(echoes[known_rows], label_count, model=model)]
    gallery, pool_rows = Gallery(model, echoes[labeled_rows]), np.delete(np.arange(len(echoes)), labeled_rows)
    return gallery.with_pool(Pool.of(echoes[pool_rows])) if len(pool_rows) else gallery
