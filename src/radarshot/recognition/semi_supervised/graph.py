"""A nearest-neighbor graph of echoes, and a Gaussian Markov random field on it.

Adjacent aspects of a target are similar, so its views form a chain, along which the field varies little. The
posterior mean propagates labels, and the posterior variance selects the next echo to label.
"""

from dataclasses import dataclass

import numpy as np

from radarshot.echoes import Echoes
from radarshot.methods import Model

# The observation noise of a label, where the variance across a typical node's edges is 1.
LABEL_VARIANCE = 0.05

_NEIGHBOR_COUNT = 14
# The size of the neighborhoods whose overlap gives the shared-nearest-neighbor similarity.
_SHARED_NEIGHBOR_COUNT = 7
# The distance to this neighbor is a node's local scale.
_LOCAL_SCALE_RANK = 4
# An edge that is longer than the local scale decays with this power of their ratio.
_DECAY_EXPONENT = 14.0
# The total weight of a node's edges within its track, relative to that of its other edges.
_TRACK_WEIGHT = 20.0


@dataclass(frozen=True, eq=False)
class Graph:
    weights: np.ndarray
    """(nodes, nodes): symmetric edge weights. The mean degree is 1, apart from track edges."""
    neighbors: np.ndarray
    """(nodes, neighbors): the nearest other nodes, in order."""
    is_same_track: np.ndarray
    """(nodes, nodes)"""

    @classmethod
    def from_echoes(cls, model: Model, echoes: Echoes, classes: np.ndarray, tracks: np.ndarray) -> Graph:
        """Use the distances of `model`. `classes` may be approximate: they only weight its features."""
        scorer = (model if model.memo else model.for_episodes()).enrol(echoes, classes)
        return cls.from_distances(scorer.distances(echoes), tracks)

    @classmethod
    def from_distances(cls, distances: np.ndarray, tracks: np.ndarray) -> Graph:
        """Build the graph from a (nodes, nodes) matrix in any unit."""
        count, rows = len(distances), np.arange(len(distances))[:, None]
        distances = (distances + distances.T).clip(1e-7 * distances.max() + 1e-30)
        np.fill_diagonal(distances, np.inf)
        order = np.argsort(distances, axis=1)
        ranks = np.empty_like(order)
        ranks[rows, order] = np.arange(1, count + 1)
        neighbors = order[:, : min(_NEIGHBOR_COUNT, count - 1)]

        # An edge is strong if its ends share their neighbors, and each ranks the other high.
        neighborhoods = np.column_stack([rows, neighbors[:, :_SHARED_NEIGHBOR_COUNT]])
        shared_counts = (neighborhoods[:, None, :, None] == neighborhoods[neighbors][:, :, None]).sum((2, 3))
        overlap = (shared_counts + 1) / (neighborhoods.shape[1] + 1)
        mutual_rank_weight = (ranks[rows, neighbors] * ranks[neighbors, rows]) ** -0.5
        # The smaller local scale counts, as all neighbors of an isolated node may be of a denser class.
        scales = distances[rows[:, 0], neighbors[:, :_LOCAL_SCALE_RANK][:, -1]]
        relative_lengths = distances[rows, neighbors] / np.minimum(scales[:, None], scales[neighbors])

        weights = np.zeros((count, count))
        weights[rows, neighbors] = (
            overlap**1.5 * mutual_rank_weight * relative_lengths.clip(1) ** -_DECAY_EXPONENT
        )
        weights = np.maximum(weights, weights.T)
        is_same_track = tracks[:, None] == tracks
        weights = weights / weights.sum(1).mean() + _TRACK_WEIGHT * is_same_track / is_same_track.sum(1)
        np.fill_diagonal(weights, 0)
        return cls(weights, neighbors, is_same_track)

    def find_components(self, min_weight: float, nodes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the connected component of each of `nodes`, by tracks and edges of at least `min_weight`."""
        from scipy.sparse.csgraph import connected_components

        adjacency = (self.weights >= min_weight) | self.is_same_track
        return connected_components(adjacency[nodes][:, nodes], directed=False)[1]

    def compute_precision(self, prior_precision: float, labeled_count: int) -> np.ndarray:
        """Return the posterior precision matrix, given observations at the first `labeled_count` nodes.

        It is the graph Laplacian plus a diagonal. A label fades over about 1 / `prior_precision` steps.
        """
        is_observed = np.arange(len(self.weights)) < labeled_count
        return np.diag(self.weights.sum(1) + prior_precision + is_observed / LABEL_VARIANCE) - self.weights

    def compute_mean(
        self, prior_precision: float, prior_mean: np.ndarray, observed: np.ndarray
    ) -> np.ndarray:
        """Return the posterior mean (nodes, fields), given the values `observed` at the first nodes."""
        information = prior_precision * prior_mean
        information[: len(observed)] += observed / LABEL_VARIANCE
        return np.linalg.solve(self.compute_precision(prior_precision, len(observed)), information)
