"""Label propagation as Gaussian process regression on the graph, and a test of its reliability."""

from typing import NamedTuple

import numpy as np

from radarshot.recognition.semi_supervised.graph import Graph

# The prior precision of the class scores: small enough for a label to cross a gap in a chain of views.
_LABEL_PRIOR_PRECISION = 1e-4
# The weight of the supervised probabilities as the prior mean, which decides where no label reaches.
_PRIOR_MEAN_WEIGHT = 0.3
# The weight of a node's own supervised probabilities, which breaks ties.
_TIE_BREAK_WEIGHT = 0.05
_MIN_MARGIN = 0.1

# The prior precision with which supervised rejections are smoothed over the graph.
_OUTLIER_PRIOR_PRECISION = 0.01
# A node is an outlier above this smoothed rejection rate...
_OUTLIER_REJECTION_RATE = 0.25
# ...unless a path of edges of at least this weight connects it to a label.
_STRONG_EDGE_WEIGHT = 0.08

# Separation is the mean margin, less this weight times the disagreement among this many neighbors.
_DISAGREEMENT_WEIGHT, _DISAGREEMENT_NEIGHBORS = 4.0, 6
# By gain mode. At a fixed geometry views form no chains, and a clean cluster may be only one site.
_MIN_SEPARATION = {"ignore": 0.275, "keep": 0.5}


class Propagation(NamedTuple):
    """The result of label propagation. Each field has shape (nodes,)."""

    classes: np.ndarray
    margin: np.ndarray
    """The lead of that class over the next: about 1 beside a label, and 0 for a tie."""
    is_connected: np.ndarray
    """Whether strong edges or tracks lead to a label."""
    is_outlier: np.ndarray

    @property
    def is_confident(self) -> np.ndarray:
        return self.margin > _MIN_MARGIN


def propagate_labels(
    graph: Graph, seed_classes: np.ndarray, probabilities: np.ndarray, is_rejected: np.ndarray
) -> Propagation:
    """Infer the class of every node, given that the first nodes have `seed_classes`.

    Args:
        probabilities: (nodes, classes), from the labeled echoes alone.
        is_rejected: (nodes,), whether the labeled echoes alone reject each as unknown.
    """
    (node_count, class_count), seed_count = probabilities.shape, len(seed_classes)
    components = graph.find_components(_STRONG_EDGE_WEIGHT)
    is_connected = np.isin(components, components[:seed_count])
    rates = graph.compute_mean(_OUTLIER_PRIOR_PRECISION, is_rejected[:, None], np.zeros((seed_count, 1)))
    is_outlier = (rates[:, 0] > _OUTLIER_REJECTION_RATE) & ~is_connected
    if class_count == 1:
        return Propagation(np.zeros(node_count, int), np.ones(node_count), is_connected, is_outlier)

    centered, observed = probabilities - 1 / class_count, np.eye(class_count)[seed_classes] - 1 / class_count
    scores = graph.compute_mean(_LABEL_PRIOR_PRECISION, _PRIOR_MEAN_WEIGHT * centered, observed)
    # Subtract each class's mean score over the inliers, to remove the bias toward seeds of high degree.
    scores = scores - scores[~is_outlier].mean(0) + _TIE_BREAK_WEIGHT * centered
    second, best = np.sort(scores, axis=1)[:, -2:].T
    classes = np.append(seed_classes, scores[seed_count:].argmax(1))
    return Propagation(classes, best - second, is_connected, is_outlier)


def is_propagation_reliable(graph: Graph, result: Propagation, gain: str) -> bool:
    """Return whether the inferred classes partition the graph cleanly.

    Between sparse views, edges join similar aspects of different targets. Margins are then small, neighbors
    disagree, and even the most confident pseudo-labels lower the accuracy.
    """
    is_inlier = ~result.is_outlier
    disagrees = result.classes[graph.neighbors[:, :_DISAGREEMENT_NEIGHBORS]] != result.classes[:, None]
    separation = result.margin[is_inlier].mean() - _DISAGREEMENT_WEIGHT * disagrees[is_inlier].mean()
    return bool(separation > _MIN_SEPARATION[gain])
