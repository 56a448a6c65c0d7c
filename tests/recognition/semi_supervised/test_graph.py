"""The nearest-neighbor graph."""

import numpy as np
from scipy.spatial.distance import cdist

from radarshot.recognition.semi_supervised.graph import Graph


def test_graph_is_invariant_to_scale_and_order():
    rng = np.random.default_rng(0)
    points, order, tracks = rng.normal(size=(40, 3)), rng.permutation(40), np.arange(40)
    weights = Graph.from_distances(cdist(points, points), tracks).weights
    other = Graph.from_distances(1e-6 * cdist(points[order], points[order]), tracks).weights
    assert np.allclose(other, weights[np.ix_(order, order)])
