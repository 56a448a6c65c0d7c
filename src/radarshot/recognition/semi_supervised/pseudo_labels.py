"""Pseudo-labels for a pool, and clusters of its outliers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from radarshot.echoes import Echoes
from radarshot.methods import Model, Scorer, Scores
from radarshot.recognition.semi_supervised.clusters import cluster_outliers
from radarshot.recognition.semi_supervised.graph import Graph
from radarshot.recognition.semi_supervised.label_propagation import is_propagation_reliable, propagate_labels
from radarshot.recognition.semi_supervised.pool import Pool
from radarshot.recognition.summary import Row, Summary

# The status of a view without a pseudo-label: low margin, outlier, no target, copy of a labeled echo.
DOUBTFUL, STRANGE, EMPTY, LABELLED = -1, -2, -3, -4
_NO_CLUSTER = -1
_MAX_LISTED_CLUSTERS = 5


@dataclass(frozen=True)
class NewTarget:
    """A cluster of unlabeled echoes that is far from every enrolled class."""

    source: str
    """The source of a typical echo, to inspect and label."""
    rows: np.ndarray
    """The rows of the pool that represent the cluster."""
    echoes: int
    """The number of echoes in the cluster."""


@dataclass(frozen=True, eq=False)
class Guesses(Summary):
    """The pseudo-labels of a pool. It prints as a table."""

    pool: Pool
    names: np.ndarray
    verdicts: np.ndarray
    """(views,): a class index, or DOUBTFUL, STRANGE, EMPTY or LABELLED."""
    leaders: np.ndarray
    """(views,): for each outlier in a cluster, the most connected view of that cluster; otherwise -1."""

    @property
    def rows(self) -> np.ndarray:
        """The rows of the pool that are enrolled with a pseudo-label."""
        return self.pool.rows[self.verdicts >= 0]

    @property
    def labels(self) -> np.ndarray:
        """The pseudo-label of each of `rows`."""
        return self.names[self.verdicts[self.verdicts >= 0]]

    @property
    def new_targets(self) -> list[NewTarget]:
        """Clusters that may be classes that are not enrolled, the largest first."""
        pool, clusters = self.pool, []
        for leader in np.unique(self.leaders[self.leaders != _NO_CLUSTER]):
            members = pool[self.leaders == leader]
            clusters.append(NewTarget(pool.echoes.source(leader), members.rows, int(members.counts.sum())))
        return sorted(clusters, key=lambda cluster: -cluster.echoes)

    def joined_to(self, labelled: Echoes, scorer: Scorer) -> Echoes:
        """Return the labeled echoes, which `scorer` has enrolled, followed by the pseudo-labeled ones."""
        added = self.pool.echoes[self.verdicts >= 0].replace(labels=self.labels)
        if labelled.groups is None:
            added.groups = None
        elif added.groups is None:
            # A held-out group must take its unlabeled echoes with it.
            added.groups = labelled.groups[scorer.distances(added).argmin(1)]
        return Echoes.concatenate([labelled, added])

    def to_rows(self) -> list[Row]:
        counts, has_label = self.pool.counts, self.verdicts >= 0
        if (self.verdicts == LABELLED).all():
            return [("Pseudo-labeled", "none; the unlabeled echoes are all copies of labeled ones")]
        result = (
            f"{counts[has_label].sum():,} of {counts[self.verdicts != LABELLED].sum():,} unlabeled echoes"
        )
        reasons = {STRANGE: "outliers", EMPTY: "empty"}
        if has_label.any():
            reasons[DOUBTFUL] = "ambiguous"
            result += f", enrolled as {has_label.sum():,} distinct ones" * bool((counts[has_label] > 1).any())
        elif DOUBTFUL in self.verdicts:
            result += "; label propagation is unreliable here, and needs more labels, closer views or tracks"
        rows = [("Pseudo-labeled", result)]
        totals = {reason: counts[self.verdicts == status].sum() for status, reason in reasons.items()}
        if excluded := [f"{count:,} {reason}" for reason, count in totals.items() if count]:
            rows.append(("Not enrolled", ", ".join(excluded)))
        clusters = self.new_targets
        for cluster in clusters[:_MAX_LISTED_CLUSTERS]:
            rows.append(("Possible new class", f"{cluster.echoes:,} echoes like {cluster.source}"))
        if len(clusters) > _MAX_LISTED_CLUSTERS:
            rows.append(("Smaller clusters", str(len(clusters) - _MAX_LISTED_CLUSTERS)))
        return rows

    def serialize(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header, tensors = self.pool.serialize()
        return header, tensors | {"guesses.verdicts": self.verdicts, "guesses.leaders": self.leaders}

    @classmethod
    def deserialize(
        cls, header: Mapping[str, Any], tensors: Mapping[str, np.ndarray], names: np.ndarray
    ) -> Guesses:
        return cls(
            Pool.deserialize(header, tensors), names, tensors["guesses.verdicts"], tensors["guesses.leaders"]
        )


def assign_pseudo_labels(
    model: Model,
    labeled: Echoes,
    seed_rows: np.ndarray,
    pool: Pool,
    scores: Scores,
    threshold: float,
    is_empty: np.ndarray,
) -> Guesses:
    """Pseudo-label the views of `pool` for which label propagation is reliable.

    Args:
        seed_rows: The rows of `labeled` to propagate from: distinct views of every class.
        scores: The log-probabilities and novelty of the pool, from the labeled echoes alone.
        threshold: The novelty above which the labeled echoes alone reject an echo.
        is_empty: Which views the detector takes for noise or clutter.
    """
    names, seed_classes = np.unique(np.asarray(labeled.labels)[seed_rows], return_inverse=True)
    (nodes, tracks), seed_count = pool.build_nodes(labeled[seed_rows]), len(seed_rows)
    probabilities = np.concatenate([np.eye(len(names))[seed_classes], np.exp(scores.logits)])
    graph = Graph.from_echoes(model, nodes, probabilities.argmax(1), tracks)
    is_rejected = np.pad(scores.novelty > threshold, (seed_count, 0))
    result = propagate_labels(graph, seed_classes, probabilities, is_rejected)

    # A weak aspect of a target can look empty, but is connected to its stronger aspects.
    is_noise = np.pad(is_empty, (seed_count, 0)) & ~result.is_connected
    is_accepted = result.is_confident & is_propagation_reliable(graph, result, labeled.gain)
    statuses = np.select(
        [is_noise, result.is_outlier, is_accepted], [EMPTY, STRANGE, result.classes], DOUBTFUL
    )
    leaders = np.full(len(pool), _NO_CLUSTER)
    for cluster in cluster_outliers(graph, nodes, seed_count, np.flatnonzero(statuses == STRANGE)):
        leaders[cluster - seed_count] = cluster[0] - seed_count
    statuses = statuses[seed_count:]
    statuses[list(pool.find_copies(labeled))] = LABELLED
    return Guesses(pool, names, statuses, leaders)
