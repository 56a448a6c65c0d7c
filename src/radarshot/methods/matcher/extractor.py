"""From echoes to feature groups."""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np

from radarshot.arrays import Array, asarray_like, to_torch
from radarshot.echoes import Echoes
from radarshot.features.encoder import Encoder
from radarshot.features.handcrafted import Features, compute_handcrafted_features, has_shape
from radarshot.methods.base import QueryBatch
from radarshot.methods.embedding_cache import EmbeddingCache
from radarshot.preparation import AnyPreparation, Preparation
from radarshot.utils.parallel import map_parallel, split_batches
from radarshot.utils.progress import track_progress

# Smaller batches are bound by the interpreter lock; larger ones exceed the CPU cache.
_MAX_BATCH_ECHOES, _MAX_BATCH_VALUES = 128, 2**17
_BATCHES_PER_PROGRESS_UPDATE = 24


class FeatureExtractor:
    """Computes the encoder's and the handcrafted feature groups.

    Args:
        weights: The encoder's weights, as NumPy arrays or tensors.
        cell_count: The length to which gated profiles are resampled.
    """

    def __init__(self, weights: Mapping[str, Array], cell_count: int) -> None:
        self.encoder, self.cell_count = Encoder(weights, cell_count), cell_count
        # Whether the encoder also takes subband profiles, as the one for wideband sweeps does.
        self.has_bands = "bands.stem.weight" in weights
        self.cache: EmbeddingCache | None = None

    def with_cache(self, cache: EmbeddingCache | None) -> FeatureExtractor:
        """Return a copy that stores each echo's features in `cache`."""
        extractor = copy.copy(self)
        extractor.cache = cache
        return extractor

    def to_torch(self) -> FeatureExtractor:
        """Return a copy whose weights are tensors."""
        return FeatureExtractor(to_torch(dict(self.encoder.weights)), self.cell_count)

    def fit_preprocessing(self, support: Echoes, class_indices: np.ndarray) -> Any:
        """Fit the range gate and the reference level to the support."""
        preprocessing = Preparation.fit(support, class_indices, self.cell_count, bands=self.has_bands)
        # Distances do not depend on the reference level. Rounding it lets similar supports share the cache.
        return replace(
            preprocessing, reference_level=float(16 ** np.round(np.log2(preprocessing.reference_level) / 4))
        )

    def extract(self, echoes: Any, preprocessing: Any) -> Features:
        """Return the feature groups of one preprocessed batch, in the array library of the weights."""
        weight, validator = self.encoder.circulants[0], preprocessing.validator
        handcrafted = compute_handcrafted_features(echoes, validator.axis.domain, validator.gain)
        features = {name: asarray_like(values, weight) for name, values in handcrafted.items()}
        if not has_shape(echoes):
            return features
        bands = None if echoes.bands is None else asarray_like(echoes.bands[:, 1:], weight)
        return self.encoder(asarray_like(echoes.profile, weight), bands)._asdict() | features

    def get_cache_key(self, preprocessing: Any) -> Hashable:
        """Return the fitted parameters of `preprocessing` on which the features' values depend."""
        return preprocessing.gate, preprocessing.reference_level

    def extract_batch(self, batch: QueryBatch) -> Features:
        """Return the feature groups of a query batch, from the cache if there is one."""
        assert batch.preparation is not None
        if self.cache is None:
            return self.extract(batch.prepared, batch.preparation)
        return self.extract_all(batch.raw, batch.preparation)

    def extract_all(self, echoes: Echoes, preprocessing: AnyPreparation) -> Features:
        """Preprocess any number of echoes and return their feature groups, in NumPy."""

        def extract_rows(batch: Echoes) -> Features:
            return self.extract(preprocessing(batch), preprocessing)

        def extract_uncached(subset: Echoes) -> Features:
            batch_size = max(1, min(_MAX_BATCH_ECHOES, _MAX_BATCH_VALUES // subset.values[0].size))
            if len(subset) <= batch_size:
                return extract_rows(subset)
            batches = split_batches(len(subset), batch_size)
            parts = map_with_progress(lambda rows: extract_rows(subset[rows]), batches, "Extracting features")
            return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

        if self.cache is None:
            return extract_uncached(echoes)
        validator = preprocessing.validator
        echoes = validator.validate_and_resample(echoes)
        shape_key = (validator.axis, validator.channels, validator.gain, validator.coherent, self.has_bands)
        value_key = (self.get_cache_key(preprocessing), echoes.axis)
        return self.cache(echoes.values, lambda rows: extract_uncached(echoes[rows]), shape_key, value_key)


def map_with_progress[Result](
    function: Callable[[slice], Result], batches: list[slice], description: str
) -> list[Result]:
    """Apply `function` to each batch on all threads, with a progress bar."""
    chunks = list(batched(batches, _BATCHES_PER_PROGRESS_UPDATE, strict=False))
    return [
        result for chunk in track_progress(chunks, description) for result in map_parallel(function, chunk)
    ]
