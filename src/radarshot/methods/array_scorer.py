"""The base class of scorers written against the array API, which provides batching, saving and export."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from radarshot.arrays import Array, namespace, to_torch
from radarshot.echoes import Echoes
from radarshot.methods.base import QueryBatch, Scorer, Scores
from radarshot.persistence.schema import flatten, unflatten
from radarshot.preparation import restore_preparation

# Samples in a batch. Larger batches outgrow the CPU cache.
_MAX_BATCH_SAMPLES = 2**18


class Comparison(Scores):
    """The `Scores` that `ArrayScorer.compare` returns, which always include `distances`."""

    @classmethod
    def by_nearest(cls, logits: Array, distances: Array) -> Self:
        """Use the distance to the nearest support echo as the novelty."""
        return cls(logits, namespace(distances).min(distances, axis=1), distances)

    def __iter__(self) -> Iterator[Array]:
        return iter((self.logits, self.novelty, self.distances))


class ArrayScorer(Scorer):
    """A scorer that preprocesses queries and passes them to `compare`, which NumPy and torch can both run.

    Args:
        preparation: The `Preparation` or `ClipPreparation`, fitted to the support set.
        fit: The state that `compare` needs: a tree (see `radarshot.arrays`) of the type `Fit`.
    """

    Fit: ClassVar[Any]
    batch_size: int = 256

    def __init__(self, preparation: Any, fit: Any) -> None:
        self.preparation, self.fit = preparation, fit

    @abstractmethod
    def compare(self, queries: Any) -> Comparison:
        """Score what `preparation` returns: NumPy arrays or, for export, tensors of any batch size."""

    def score_batch(self, batch: QueryBatch) -> Scores:
        return self.compare(batch.prepared)

    def score(self, queries: Echoes) -> Scores:
        # The distances of each batch are dropped, as those of all queries could exceed the memory.
        parts = self._map_scores(lambda scores: (scores.logits, scores.novelty), queries)
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))

    def distances(self, queries: Echoes) -> np.ndarray:
        return np.concatenate(list(self._map_scores(lambda scores: scores.distances, queries)))

    def get_batch_size(self, queries: Echoes) -> int:
        sample_count = max(queries.values[:1].size, queries.channels * self.preparation.gate.window)
        return max(1, min(self.batch_size, _MAX_BATCH_SAMPLES // sample_count))

    def map_batches[Result](self, function: Callable[[Echoes], Result], queries: Echoes) -> Iterator[Result]:
        if len(queries) > self.get_batch_size(queries):
            # Only the shape of the whole set can reveal transposed axes.
            self.preparation.validator.check(queries)
        return super().map_batches(function, queries)

    def state(self) -> dict[str, np.ndarray]:
        return flatten({"preparation": self.preparation, "fit": self.fit})

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray], *more: Any) -> Self:
        """Rebuild the scorer that returned `state`. `more` are any further constructor arguments."""
        return cls(restore_preparation(state, "preparation"), unflatten(cls.Fit, state, "fit"), *more)

    def on_torch(self) -> Self:
        """Return a copy whose `compare` takes torch tensors."""
        scorer = copy.copy(self)
        scorer.fit = to_torch(self.fit)
        return scorer

    def _map_scores[Result](self, select: Callable[[Scores], Result], queries: Echoes) -> Iterator[Result]:
        def score_echoes(echoes: Echoes) -> Result:
            return select(self.score_batch(QueryBatch(echoes, self.preparation.validator, self.preparation)))

        return self.map_batches(score_echoes, queries)


class AdaptableScorer(ArrayScorer):
    """A scorer whose support set is a set of feature vectors, which domain adaptation may translate."""

    is_adaptable: bool = True

    @abstractmethod
    def extract_groups(self, echoes: Echoes) -> dict[str, np.ndarray]:
        """Return the feature groups of any number of echoes, each of shape (echoes, features)."""

    @abstractmethod
    def refit(self, support: Echoes, class_indices: np.ndarray, groups: dict[str, np.ndarray]) -> Self:
        """Return a scorer with the same preprocessing that enrolls `support` as if it had these features."""
