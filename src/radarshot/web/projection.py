"""The two-dimensional projection that the map shows."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors

from radarshot.echoes import Echoes
from radarshot.methods import Model

_MAX_LANDMARK_COUNT = 1000
# With fewer distinct echoes, the first two principal components are used instead of t-SNE.
_MIN_TSNE_COUNT = 8
_COMPONENT_COUNT = 40
_NEIGHBOR_COUNT = 4
# The exponent of the inverse-distance weights. A lower one puts points between clusters.
_WEIGHT_EXPONENT = 6
# The standard deviation of the offset that keeps duplicates from hiding each other.
_JITTER = 0.004


class Projection:
    """Landmark t-SNE: embeds a sample of the echoes, and interpolates the others between their neighbors."""

    def __init__(self, model: Model, echoes: Echoes) -> None:
        self._model, self._rng = model, np.random.default_rng(0)
        self._landmarks = echoes[np.sort(self._rng.permutation(len(echoes))[:_MAX_LANDMARK_COUNT])]
        features = model.embed(self._landmarks)
        with np.errstate(invalid="ignore", divide="ignore"):  # Identical echoes have zero variance.
            reduced = PCA(min(_COMPONENT_COUNT, *features.shape), random_state=0).fit_transform(features)
        if len(np.unique(reduced, axis=0)) < _MIN_TSNE_COUNT or reduced.shape[1] < 2:
            positions = np.pad(reduced, [(0, 0), (0, 1)])[:, :2]
        else:
            tsne = TSNE(perplexity=min(30, len(reduced) / 4), max_iter=400, random_state=0)
            positions = tsne.fit_transform(reduced)
        center, span = (positions.max(0) + positions.min(0)) / 2, np.ptp(positions, axis=0)
        self._landmark_positions = 0.5 + (positions - center) / np.where(span > 0, span, 1)

    def should_refit(self, echo_count: int) -> bool:
        """Return whether `echo_count` echoes justify a new projection, which moves every point."""
        return min(echo_count, _MAX_LANDMARK_COUNT) > 1.25 * len(self._landmarks)

    def transform(self, echoes: Echoes) -> np.ndarray:
        """Return positions of shape (echo_count, 2), approximately in [0, 1]."""
        # A model may fit its range gate and scales to its input, so both sets are embedded in one call.
        count = len(self._landmarks)
        features = self._model.embed(Echoes.concatenate([self._landmarks, echoes]))
        search = NearestNeighbors(n_neighbors=min(_NEIGHBOR_COUNT, count)).fit(features[:count])
        distances, neighbors = search.kneighbors(features[count:])
        distances += 1e-12
        weights = (distances[:, :1] / distances) ** _WEIGHT_EXPONENT
        weights /= weights.sum(1, keepdims=True)
        positions = np.einsum("en,enx->ex", weights, self._landmark_positions[neighbors])
        return positions + self._rng.normal(0, _JITTER, positions.shape)
