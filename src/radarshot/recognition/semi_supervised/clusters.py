"""Clusters among the outliers of a pool, which may be new classes."""

import numpy as np

from radarshot.dsp.duplicates import compute_range_signatures, compute_squared_distances, is_noise_difference
from radarshot.echoes import Echoes
from radarshot.recognition.semi_supervised.graph import Graph

_MIN_EDGE_WEIGHT = 0.01
_MIN_CLUSTER_VIEWS = 5
# The same for noisy bursts, each of which noise can split into two views.
_MIN_NOISY_CLUSTER_VIEWS = 10
# Noise cannot explain a cluster whose spacing is below this fraction of its distance to the labeled echoes...
_NEGLIGIBLE_NOISE_RATIO = 0.1
# ...or whose roughness is below this multiple of theirs, on which the threshold was calibrated.
_MIN_ROUGHNESS_RATIO = 1.3


def cluster_outliers(
    graph: Graph, nodes: Echoes, labeled_count: int, outliers: np.ndarray
) -> list[np.ndarray]:
    """Return the connected sets of `outliers`, each with its node of highest degree first.

    Args:
        nodes: The echoes of `graph`, of which the first `labeled_count` are labeled.
    """
    outliers = outliers[np.argsort(-graph.weights[np.ix_(outliers, outliers)].sum(1))]
    components = graph.find_components(_MIN_EDGE_WEIGHT, outliers)
    large_components = np.flatnonzero(np.bincount(components) >= _MIN_CLUSTER_VIEWS)
    clusters = [outliers[components == component] for component in large_components]
    if nodes.is_clip:
        return clusters
    signatures = compute_range_signatures(nodes).astype(float)
    return [rows for rows in clusters if not _is_noisy_bursts(signatures[rows], signatures[:labeled_count])]


def _is_noisy_bursts(signatures: np.ndarray, labeled: np.ndarray) -> bool:
    """Return whether these are repeated captures of a few views, in enough noise to look like outliers."""
    distances = compute_squared_distances(signatures, signatures)
    np.fill_diagonal(distances, np.inf)
    distance_to_labeled = np.median(compute_squared_distances(signatures, labeled).min(1))
    if np.median(distances.min(1)) < _NEGLIGIBLE_NOISE_RATIO * distance_to_labeled:
        return False
    is_uniform, is_white = is_noise_difference(signatures, signatures[distances.argmin(1)])
    return bool(
        np.mean(is_uniform & is_white) > 0.5
        and _compute_roughness(signatures) > _MIN_ROUGHNESS_RATIO * _compute_roughness(labeled)
        and _count_views(signatures) < _MIN_NOISY_CLUSTER_VIEWS
    )


def _compute_roughness(signatures: np.ndarray) -> float:
    """Return the median absolute second difference along range."""
    return float(np.median(np.abs(np.diff(signatures, 2))))


def _count_views(signatures: np.ndarray) -> int:
    """Count greedily, taking captures whose difference is white as one view."""
    count = 0
    while len(signatures):
        _, is_white = is_noise_difference(signatures[1:], signatures[:1])
        signatures, count = signatures[1:][~is_white], count + 1
    return count
