"""The matcher with a support set enrolled: features, then distances per group, then the head."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from radarshot.arrays import Array, to_torch
from radarshot.dsp.sampling import compute_lines_of_sight, sample_evenly
from radarshot.echoes import Echoes
from radarshot.features.handcrafted import Features
from radarshot.methods.array_scorer import AdaptableScorer, Comparison
from radarshot.methods.base import LeftOut, QueryBatch, Scores
from radarshot.methods.matcher import head
from radarshot.methods.matcher.distances import FeatureScaler, SupportIndex
from radarshot.methods.matcher.extractor import FeatureExtractor, map_with_progress
from radarshot.methods.matcher.shortlist import Shortlist
from radarshot.persistence.schema import file_keys
from radarshot.preparation import AnyPreparation, Prepared
from radarshot.utils.limits import check_memory
from radarshot.utils.parallel import map_parallel, split_batches

# Fitting the head is cubic in the sample count, so it uses a subset (the anchors) of a larger support.
_MAX_ANCHOR_COUNT = 320
# Query-support pairs in a batch: the number that fits the CPU cache, and the limit per thread.
_CACHED_PAIR_COUNT, _MAX_PAIR_COUNT = 2**15, 2**18
# In a larger support, a query is compared only with its shortlist and the anchors.
_MAX_EXHAUSTIVE_COUNT = 5000
# If the two best logits are closer, the omitted echoes could swap them, so all are compared after all.
_MIN_SHORTLIST_MARGIN = 0.25
# Enrollment holds this many copies of the support's features.
_FEATURE_COPY_COUNT = 4


@file_keys("scaler", "vectors", "class_indices", "aspects", "head")
class MatcherState(NamedTuple):
    """The result of enrollment."""

    scaler: FeatureScaler
    # The support's scaled features, (support_count, total_feature_count).
    vectors: Array
    class_indices: Array
    # Unit vectors toward the radar, (support_count, 3), if the support's aspect angles vary.
    aspects: Array | None
    head: head.HeadState


class MatcherScorer(AdaptableScorer):
    """Scores queries against an enrolled support set. `enroll` creates one."""

    Fit = MatcherState
    fit: MatcherState

    def __init__(
        self,
        preparation: AnyPreparation,
        fit: MatcherState,
        extractor: FeatureExtractor,
        head_weights: head.Weights,
    ) -> None:
        super().__init__(preparation, fit)
        self.extractor, self.head_weights = extractor, head_weights
        self.index = SupportIndex(fit.scaler, fit.vectors)
        self.classes = head.ClassIndex(fit.class_indices, fit.vectors)
        self.batch_size = _compute_batch_size(len(fit.vectors))
        self.threaded = self.replayable = extractor.cache is None
        # The distances within the support, if enrollment computed all of them.
        self._support_distances: np.ndarray | None = None

    @classmethod
    def enroll(
        cls,
        extractor: FeatureExtractor,
        head_weights: head.Weights,
        support: Echoes,
        class_indices: np.ndarray,
    ) -> Self:
        """Extract the support's features and fit the head, in closed form."""
        preparation = extractor.fit_preprocessing(support, class_indices)
        if len(support) > _MAX_ANCHOR_COUNT:
            echo_bytes = sum(
                group.nbytes for group in extractor.extract_all(support[:1], preparation).values()
            )
            hint = "Enroll a subset that spans the aspect angles."
            check_memory(_FEATURE_COPY_COUNT * echo_bytes * len(support), "Enrolling", hint)
        features = extractor.extract_all(support, preparation)
        return cls._from_features(extractor, head_weights, preparation, support, class_indices, features)

    def extract_groups(self, echoes: Echoes) -> Features:
        return self.extractor.extract_all(echoes, self.preparation)

    def refit(self, support: Echoes, class_indices: np.ndarray, groups: Features) -> Self:
        arguments = self.preparation, support, class_indices, groups
        return self._from_features(self.extractor, self.head_weights, *arguments)

    @classmethod
    def _from_features(
        cls,
        extractor: FeatureExtractor,
        head_weights: head.Weights,
        preparation: AnyPreparation,
        support: Echoes,
        class_indices: np.ndarray,
        features: Features,
    ) -> Self:
        scaler = FeatureScaler.fit(features)
        vectors = scaler.transform(features)
        aspects = None if extractor.has_bands else compute_aspect_vectors(support)
        if aspects is not None and not np.ptp(aspects, axis=0).any():
            aspects = None

        anchors = _select_anchors(class_indices)
        index, recordings = SupportIndex(scaler, anchor_vectors := vectors[anchors]), support.groups
        batches = split_batches(len(anchors), _compute_batch_size(len(anchors)))
        distances = np.concatenate(
            map_parallel(lambda rows: index.compute_distances(anchor_vectors[rows]), batches)
        )
        head_state = head.fit_head(
            head_weights,
            index.group_names,
            distances,
            class_indices,
            aspect_cosines=None if aspects is None else aspects[anchors] @ aspects[anchors].T,
            same_recording=None
            if recordings is None
            else (recordings[anchors, None] == recordings[anchors]).astype(np.float32),
            anchors=anchors,
            scene=features[head.SCENE_GROUP].mean(0) if head.SCENE_GROUP in features else None,
        )
        state = MatcherState(scaler, vectors, class_indices, aspects, head_state)
        scorer = cls(preparation, state, extractor, head_weights)
        if len(anchors) == len(support):
            scorer._support_distances = distances
        return scorer

    def compare(self, queries: Prepared) -> Comparison:
        return self.score_features(self.extractor.extract(queries, self.preparation))

    def score_batch(self, batch: QueryBatch) -> Scores:
        aspects = None if self.fit.aspects is None else compute_aspect_vectors(batch.raw)
        features = self.extractor.extract_batch(batch)
        # The aspect terms also depend on the echoes that do not match, which a shortlist omits.
        if len(self.fit.vectors) <= _MAX_EXHAUSTIVE_COUNT or aspects is not None:
            return self.score_features(features, aspects)
        vectors = self.fit.scaler.transform(features)
        parts = map(self._score_candidates, vectors[:, None], self._shortlist.select(vectors), strict=True)
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))

    def distances(self, queries: Echoes) -> np.ndarray:
        def compute_batch(echoes: Echoes) -> np.ndarray:
            return self.score_features(self.extract_groups(echoes)).distances

        return np.concatenate(list(self.map_batches(compute_batch, queries)))

    def score_features(self, features: Features, aspects: np.ndarray | None = None) -> Comparison:
        """Score the feature groups of a batch, given the queries' `compute_aspect_vectors` if any."""
        return self._score_distances(
            self.index.compute_distances(self.fit.scaler.transform(features)), aspects
        )

    def left_out(self, folds: np.ndarray, rows: np.ndarray | None = None) -> LeftOut:
        rows, cached = np.arange(len(folds)) if rows is None else rows, self._support_distances
        if cached is not None:
            return self._score_without_folds(lambda batch: cached[rows[batch]], folds, rows)
        vectors = self.fit.vectors
        return self._score_without_folds(
            lambda batch: self.index.compute_distances(vectors[rows[batch]]), folds, rows
        )

    def score_held_out(self, queries: Echoes, folds: np.ndarray, rows: np.ndarray) -> LeftOut:
        """Score `queries[i]`, a perturbed copy of support echo `rows[i]`, without that echo's fold."""
        vectors = self.fit.scaler.transform(
            self.extractor.with_cache(None).extract_all(queries, self.preparation)
        )
        return self._score_without_folds(
            lambda batch: self.index.compute_distances(vectors[batch]), folds, rows
        )

    def on_torch(self) -> Self:
        scorer = copy.copy(self)
        scorer.fit, scorer.head_weights = to_torch((self.fit, self.head_weights))
        scorer.extractor = self.extractor.to_torch()
        scorer.index = SupportIndex(scorer.fit.scaler, scorer.fit.vectors)
        scorer.classes = head.ClassIndex(self.fit.class_indices, scorer.fit.vectors)
        return scorer

    @cached_property
    def _shortlist(self) -> Shortlist:
        return Shortlist(self.fit.scaler, self.fit.vectors, self.fit.head.anchors)

    def _score_candidates(self, query: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits and the novelty of one query against `candidates` and the anchors."""
        fit = self.fit
        rows = np.union1d(candidates, fit.head.anchors)
        classes, class_indices = np.unique(fit.class_indices[rows], return_inverse=True)
        state = fit.head._replace(
            anchors=np.searchsorted(rows, fit.head.anchors),
            class_covariates=fit.head.class_covariates[..., classes],
            dual_coefficients=fit.head.dual_coefficients[:, classes],
        )
        distances = SupportIndex(fit.scaler, fit.vectors[rows]).compute_distances(query)
        present_logits, novelty, _ = head.compute_scores(
            self.head_weights, state, head.ClassIndex(class_indices, query), distances
        )
        # A class without a candidate is no nearer than the farthest one that has.
        logits = np.full((1, fit.head.class_covariates.shape[-1]), present_logits.min())
        logits[:, classes] = present_logits
        if np.sum(logits > logits.max() - _MIN_SHORTLIST_MARGIN) > 1:
            exact = self._score_distances(self.index.compute_distances(query), None)
            return exact.logits, exact.novelty
        return logits, novelty

    def _score_without_folds(
        self, compute_distances: Callable[[slice], np.ndarray], folds: np.ndarray, rows: np.ndarray
    ) -> LeftOut:
        """Score one query per entry of `rows`, with that support echo's aspect and without its fold."""
        aspects, ridge_correction = self.fit.aspects, head.compute_holdout_correction(self.fit.head, folds)

        def score_rows(batch: slice) -> tuple[np.ndarray, ...]:
            is_held_out = folds[rows[batch], None] == folds
            holdout = head.Holdout(is_held_out.astype(np.float32), ridge_correction)
            batch_aspects = None if aspects is None else aspects[rows[batch]]
            scores = self._score_distances(compute_distances(batch), batch_aspects, holdout)
            has_samples = self.classes.sum_by_class(1 - holdout.mask) > 0
            return (
                np.where(has_samples, scores.logits, -np.inf),
                np.where(has_samples.any(1), scores.novelty, np.inf),
                np.where(is_held_out, np.inf, scores.distances),
            )

        parts = map_with_progress(score_rows, split_batches(len(rows), self.batch_size), "Cross-validating")
        return LeftOut(*map(np.concatenate, zip(*parts, strict=True)))

    def _score_distances(
        self, distances: Array, aspects: np.ndarray | None, holdout: head.Holdout | None = None
    ) -> Comparison:
        fit = self.fit
        cosines = None if aspects is None or fit.aspects is None else aspects @ fit.aspects.T
        return Comparison(
            *head.compute_scores(self.head_weights, fit.head, self.classes, distances, cosines, holdout)
        )


def compute_aspect_vectors(echoes: Echoes) -> np.ndarray | None:
    """Return unit vectors toward the radar, (echo_count, 3), with zeros where the azimuth is missing."""
    if echoes.azimuth is None:
        return None
    vectors = compute_lines_of_sight(echoes.azimuth, echoes.elevation)
    return np.where(np.isfinite(echoes.azimuth)[:, None], vectors, 0).astype(np.float32)


def _select_anchors(class_indices: np.ndarray) -> np.ndarray:
    """Return at most `_MAX_ANCHOR_COUNT` rows, evenly spaced within each class and equally many per class.

    If that leaves fewer than two per class, the anchors come from a subset of the classes.
    """
    if len(class_indices) <= _MAX_ANCHOR_COUNT:
        return np.arange(len(class_indices))
    shots = np.bincount(class_indices)
    class_rows = np.split(np.argsort(class_indices, kind="stable"), shots.cumsum()[:-1])
    classes = sample_evenly(np.arange(len(shots)), _MAX_ANCHOR_COUNT // 2)
    totals = np.minimum(shots[classes], np.arange(1, _MAX_ANCHOR_COUNT + 1)[:, None]).sum(1)
    max_shots = int(np.sum(totals <= _MAX_ANCHOR_COUNT))
    return np.concatenate([sample_evenly(class_rows[index], max_shots) for index in classes])


def _compute_batch_size(support_count: int) -> int:
    min_size = min(16, _MAX_PAIR_COUNT // support_count + 1)  # Each batch reads the whole support.
    return min(max(_CACHED_PAIR_COUNT // support_count, min_size), 128)
