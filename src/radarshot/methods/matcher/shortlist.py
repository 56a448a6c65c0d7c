"""Approximate nearest neighbors in a large support, by exhaustive search on principal components."""

import numpy as np

from radarshot.arrays import compute_squared_norms
from radarshot.methods.matcher.distances import FeatureScaler

# The groups that change when a target moves in range. They are searched apart from the others.
_POSITIONAL_GROUPS = (
    "feature_map",
    "peak_map",
    "smoothed_profile",
    "wavelet_map",
    "magnitudes",
    "samples",
    "phase_differences",
)
_COMPONENT_COUNT = 32
_NEIGHBOR_COUNT = 128


class Shortlist:
    """Selects the support echoes that can affect a query's nearest-neighbor terms.

    Args:
        vectors: The support's scaled features, (support_count, total_feature_count).
        anchors: The rows from which the principal components are estimated.
    """

    def __init__(self, scaler: FeatureScaler, vectors: np.ndarray, anchors: np.ndarray) -> None:
        centered = vectors[anchors] - vectors[anchors].mean(0)
        # Two rows of column weights, with which every group of a search has unit variance.
        weights = np.zeros((2, vectors.shape[1]), np.float32)
        for name, columns in scaler.slices.items():
            variance = compute_squared_norms(centered[:, columns]).mean()
            weights[int(name in _POSITIONAL_GROUPS), columns] = (variance + 1e-7) ** -0.5
        self.projections = [
            (row * np.linalg.svd(centered * row, full_matrices=False).Vh[:_COMPONENT_COUNT]).T
            for row in weights
            if row.any()
        ]
        self.components = [projection.T @ vectors.T for projection in self.projections]
        self.half_squared_norms = [np.square(components).sum(0) / 2 for components in self.components]

    def select(self, queries: np.ndarray) -> np.ndarray:
        """Return the support rows (query_count, candidate_count) near each query. Rows may repeat."""
        searches = zip(self.projections, self.components, self.half_squared_norms, strict=True)
        costs = (norms - queries @ projection @ components for projection, components, norms in searches)
        return np.hstack([cost.argpartition(_NEIGHBOR_COUNT)[:, :_NEIGHBOR_COUNT] for cost in costs])
