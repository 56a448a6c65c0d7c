"""From clips to feature groups."""

from collections.abc import Hashable, Mapping

import numpy as np

from radarshot.arrays import Array, to_torch
from radarshot.echoes import Echoes
from radarshot.features.handcrafted import Features
from radarshot.features.motion import extract_motion_features
from radarshot.methods.matcher.extractor import FeatureExtractor
from radarshot.preparation import ClipPreparation, PreparedClips


class MotionExtractor(FeatureExtractor):
    """Computes the feature groups of clips, given the weights of `MotionEncoder`."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights, self.has_bands, self.cache = weights, False, None

    def to_torch(self) -> MotionExtractor:
        return MotionExtractor(to_torch(dict(self.weights)))

    def fit_preprocessing(self, support: Echoes, class_indices: np.ndarray) -> ClipPreparation:
        return ClipPreparation.fit(support, class_indices)

    def extract(self, echoes: PreparedClips, preprocessing: ClipPreparation) -> Features:
        return extract_motion_features(echoes, self.weights)

    def get_cache_key(self, preprocessing: ClipPreparation) -> Hashable:
        return preprocessing.gate, preprocessing.transform, preprocessing.pulse_count
