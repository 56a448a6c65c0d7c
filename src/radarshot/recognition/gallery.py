"""The fitted state of a recognizer, and its inference: validate, preprocess, score, decide."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike

from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option, RadarshotWarning
from radarshot.methods import ArrayScorer, Model, Scorer, Scores
from radarshot.methods.base import QueryBatch
from radarshot.preparation import AnyPreparation, InputValidator, conform_echoes, fit_preparation
from radarshot.recognition import drift, support_set
from radarshot.recognition.accuracy_estimate import Expectation
from radarshot.recognition.adaptation import (
    Adaptation,
    adapt_support,
    check_echo_count,
    describe_threshold,
    is_adaptable,
    recalibrate_rule,
    replace_background,
)
from radarshot.recognition.cross_validation import GroupFolds, cross_validate_support
from radarshot.recognition.decision import DecisionRule, fit_decision_rule
from radarshot.recognition.detection import compute_power_profiles, is_constant_signal
from radarshot.recognition.identification import Identification
from radarshot.recognition.mixture import sample_classes
from radarshot.recognition.noise_compensation import estimate_noise_level
from radarshot.recognition.open_set import FALSE_REJECTION, Threshold
from radarshot.recognition.semi_supervised import Guesses, Pool, assign_pseudo_labels
from radarshot.recognition.semi_supervised.pseudo_labels import DOUBTFUL
from radarshot.recognition.suspect_examples import describe_reason
from radarshot.recognition.temperature_scaling import compute_log_probabilities, fit_inverse_temperature
from radarshot.recognition.trace_cache import Pipeline, TraceCache
from radarshot.recognition.track_fusion import TrackAccumulator, index_tracks


class Gallery:
    """A support set enrolled with a model. It is immutable: `update` and the `with_` methods return new ones.

    Calibration is a pure function of the arguments. It is computed on first use, as `predict` needs none.

    Args:
        support: Labeled echoes, followed by those that `guesses` pseudo-labeled.
        false_rejection: The fraction of known echoes that may be rejected as unknown.
        guesses: The pseudo-labels of a pool; see `with_pool`.
        adaptation: How the examples were adapted to the domain of that pool; see `adapt`.
        columns: The names of the samples, if they came as a data frame.
        scorer: The result of enrolling `support`, if it is already known.
        decision_rule: The result of calibrating `scorer`, if it is already known.
        labeled_only: The gallery without the pool, if it is already known.
    """

    def __init__(
        self,
        model: Model,
        support: Echoes,
        false_rejection: float = FALSE_REJECTION,
        *,
        guesses: Guesses | None = None,
        adaptation: Adaptation | None = None,
        columns: list[str] | None = None,
        scorer: Scorer | None = None,
        decision_rule: DecisionRule | None = None,
        labeled_only: Gallery | None = None,
    ) -> None:
        if not 0 <= false_rejection < 1:
            raise InvalidParameterError(
                t"{Option('false_rejection')} must be a fraction from 0 to below 1, such as 0.05, "
                t"not {false_rejection}."
            )
        if scorer is None:
            support_set.validate_support(support)
        names, class_indices = np.unique(np.asarray(support.labels), return_inverse=True)
        self.names: Final = names
        self.class_indices: Final = class_indices
        self.false_rejection: Final = float(false_rejection)
        self.columns: Final = columns
        self.guesses: Final = guesses
        self.adaptation: Final = adaptation
        self.guessed: Final = np.arange(len(support)) >= len(support) - (len(guesses.rows) if guesses else 0)
        """Which examples are pseudo-labeled. Queries are compared with them, but they calibrate nothing."""
        self.shots: Final = np.bincount(class_indices[~self.guessed])
        # Indexing copies the values, so that the caller may reuse its array.
        self.support: Final = support_set.assign_sources(support[np.arange(len(support))])
        self.model: Final = model if scorer else model.suited_to(support)
        self.scorer: Final = scorer or self.model.enrol(self.support, class_indices)
        self._decision_rule: Final = decision_rule
        self._labeled_only: Final = labeled_only
        self._traces: Final = TraceCache(len(support))

    # Derived galleries

    def update(self, remove: Sequence[Any] = (), add: Echoes | None = None) -> Gallery:
        """Return the gallery without some classes or examples, and then with more examples.

        Args:
            remove: Class names, or the sources of single labeled or unlabeled echoes.
            add: Labeled echoes, which are converted as queries are.
        """
        is_kept, pool = ~self.guessed, self.guesses.pool if self.guesses else None
        for name in remove:
            is_match = self.support.labels == support_set.cast_labels(self.names, np.array([name]))[0]
            is_match = is_match if is_match.any() else support_set.match_source(self.support, str(name))
            if pool and (is_pool_match := support_set.match_source(pool.echoes, str(name))).any():
                pool = pool[~is_pool_match]
            elif not is_match.any():
                names = ", ".join(map(str, self.names))
                raise InvalidParameterError(f"'{name}' is not enrolled. The classes are {names}.")
            is_kept &= ~is_match
        parts = [self.support[is_kept]] if is_kept.any() else []
        if add is not None:
            labels = support_set.conform_labels(self.names, add)
            add = conform_echoes(add, parts[0] if parts else self.support).replace(labels=labels)
            parts.append(support_set.assign_sources(add, enrolled=self.support))
        if not parts:
            raise InvalidInputError("That would remove every example. Enroll a new recognizer instead.")
        support = Echoes.concatenate(parts)
        support_set.validate_support(support, accepted_names=self.names)
        gallery = self._enroll(self.model.suited_to(support), support)
        return self._transfer_pool(gallery, pool)

    def with_pool(self, pool: Pool) -> Gallery:
        """Return the labeled examples together with the echoes of `pool` that get a reliable pseudo-label.

        If the pool is from another domain, the examples are adapted to it or, where the method cannot adapt,
        the pool is left out.
        """
        labeled = self.labeled_only
        pool = pool.conform_to(labeled.support)
        rule, rate = labeled.decision_rule, min(self.false_rejection, FALSE_REJECTION) or FALSE_REJECTION
        is_empty = labeled._find_empty(pool.echoes)
        scores, threshold = labeled.score(pool.echoes), rule.novelty.compute_threshold(rate)
        if labeled._is_other_domain(pool.echoes[~is_empty], scores.novelty[~is_empty]):
            if not is_adaptable(labeled.scorer):
                message = f"{self.model.method} cannot adapt to unlabeled echoes of another domain"
                warnings.warn(f"{message}, so they are left out.", RadarshotWarning, stacklevel=3)
                return labeled
            if (adapted := labeled._adapt_to_pool(pool)).guessed.any():
                return adapted
        guesses = assign_pseudo_labels(
            self.model, labeled.support, labeled.folds.balanced_rows, pool, scores, threshold, is_empty
        )
        if len(guesses.rows) == 0:
            return labeled._replace(guesses=guesses, labeled_only=labeled)
        support = guesses.joined_to(labeled.support, labeled.scorer)
        return self._enroll(self.model, support, guesses=guesses, labeled_only=labeled)

    def adapt(self, unlabeled: Echoes | None, background: Echoes | None = None) -> Gallery:
        """Return the labeled examples adapted to the domain of `unlabeled`, which replaces any pool."""
        labeled = self.labeled_only
        if (examples := replace_background(labeled.support, background, unlabeled)) is not labeled.support:
            labeled = self._enroll(self.model, examples)
        if unlabeled is None:
            return labeled
        check_echo_count(len(unlabeled))
        examples.spec.check_polarizations(unlabeled.spec)
        return labeled._adapt_to_pool(Pool.of(conform_echoes(unlabeled, examples)))

    def with_model(self, model: Model) -> Gallery:
        """Return the same examples and pool, enrolled with another model."""
        support = self.support[~self.guessed]
        gallery = self._enroll(model.suited_to(support), support)
        return self._transfer_pool(gallery, self.guesses.pool if self.guesses else None)

    def with_false_rejection(self, false_rejection: float) -> Gallery:
        """Return the same gallery with the threshold for another false-rejection rate."""
        return self._replace(false_rejection=false_rejection)

    @cached_property
    def labeled_only(self) -> Gallery:
        """The gallery without the pool, whose pseudo-labels would leak into cross-validation."""
        if self.guesses is None:
            return self
        return self._labeled_only or self._enroll(self.model, self.support[~self.guessed])

    def _adapt_to_pool(self, pool: Pool) -> Gallery:
        def find_accepted(echoes: Echoes, inliers: Echoes) -> np.ndarray:
            if self.check_drift(inliers).is_certain:  # The threshold says nothing about another domain.
                return np.zeros(len(echoes), bool)
            return self.score(echoes).novelty <= self.decision_rule.novelty.compute_threshold(FALSE_REJECTION)

        is_empty = self._find_empty(pool.echoes)
        adapted = adapt_support(
            self.model, self.scorer, self.support, self.inverse_temperature, pool, is_empty, find_accepted
        )
        gallery = self._replace(
            support=adapted.support,
            scorer=adapted.scorer,
            guesses=adapted.guesses,
            adaptation=adapted.adaptation,
        )
        rule = recalibrate_rule(self.decision_rule, adapted, gallery._compute_power_profiles)
        return gallery._replace(decision_rule=rule, labeled_only=self)

    def _transfer_pool(self, gallery: Gallery, pool: Pool | None) -> Gallery:
        """Apply `pool` to the labeled examples of `gallery` in the way that it was applied to these."""
        if not pool:
            return gallery
        return (
            gallery._adapt_to_pool(pool.conform_to(gallery.support))
            if self.adaptation
            else gallery.with_pool(pool)
        )

    def _enroll(self, model: Model, support: Echoes, **options: Any) -> Gallery:
        scorer = model.enrol(support, np.unique(np.asarray(support.labels), return_inverse=True)[1])
        return Gallery(model, support, self.false_rejection, columns=self.columns, scorer=scorer, **options)

    def _replace(self, **changes: Any) -> Gallery:
        names = (
            "model",
            "support",
            "false_rejection",
            "guesses",
            "adaptation",
            "columns",
            "scorer",
            "decision_rule",
        )
        return Gallery(**{name: getattr(self, name) for name in names} | changes)

    # Calibration

    @cached_property
    def folds(self) -> GroupFolds:
        return GroupFolds.from_support(self.support, self.class_indices, ~self.guessed)

    @cached_property
    def held_out_scores(self) -> Scores:
        """The cross-validated scores of `folds.rows`, before calibration."""
        return cross_validate_support(self.model, self.scorer, self.support, self.folds)

    @cached_property
    def inverse_temperature(self) -> float:
        if self._decision_rule:
            return self._decision_rule.inverse_temperature
        if self.guessed.any():
            return self.labeled_only.inverse_temperature
        if not self.folds.is_testable.any():
            return 1.0
        return fit_inverse_temperature(self.held_out_scores.logits, self.folds)

    @cached_property
    def decision_rule(self) -> DecisionRule:
        if self._decision_rule:
            return self._decision_rule
        arguments = self.folds, self.held_out_scores, self.inverse_temperature, self._compute_power_profiles
        return fit_decision_rule(self.scorer, self.support, *arguments)

    @cached_property
    def threshold(self) -> Threshold:
        rule, rate = self.decision_rule, self.false_rejection
        # Half of the default rate is reserved for known echoes that a pool's outlier test excluded.
        reserved = min(rate, FALSE_REJECTION) / 2 if self.guessed.any() and not self.adaptation else 0
        suspects = {
            self.support.source(row): describe_reason(code, self.names) for row, code in rule.suspects
        }
        basis = describe_threshold(rule, rate) if self.adaptation and rate else rule.novelty.describe(rate)
        return Threshold(rule.novelty.compute_threshold(rate - reserved), *basis, suspects)

    @cached_property
    def expectation(self) -> Expectation:
        labeled = self.labeled_only
        return Expectation.from_logits(
            self.names, labeled.folds, labeled.held_out_scores.logits, self.support.gain
        )

    @cached_property
    def validator(self) -> InputValidator:
        """Checks queries against the input specification of the examples, and converts them to it."""
        is_own = isinstance(self.scorer, ArrayScorer)
        return self.preparation.validator if is_own else InputValidator.of(self.support)

    @cached_property
    def preparation(self) -> AnyPreparation:
        """The preprocessing that gives the detector its range profiles: the scorer's own, if it has one."""
        if isinstance(self.scorer, ArrayScorer):
            return self.scorer.preparation
        return fit_preparation(self.support, self.class_indices)

    # Drift

    def check_drift(self, *batches: Echoes) -> drift.Drift:
        """Test whether an even sample of each batch comes from the enrolled or the adapted domain."""
        samples = [
            self._describe(batch[sample_evenly(np.arange(len(batch)), drift.MAX_ECHO_COUNT)])
            for batch in batches
            if len(batch)
        ]
        if not samples:
            return drift.Drift(False, 1.0, 0)
        return drift.detect_drift(*self._drift_reference, drift.Sample.concatenate(samples))

    def _is_other_domain(self, pool: Echoes, novelty: np.ndarray) -> bool:
        """Return whether `pool` has drifted, and does not merely add classes or aspects to the examples."""
        least_novel = np.argsort(novelty)[: max(len(pool) // 3, drift.MIN_ECHO_COUNT)]
        if not all(self.check_drift(part).is_certain for part in (pool, pool[least_novel])):
            return False
        sample = self._describe(pool[sample_evenly(np.arange(len(pool)), 2 * drift.MAX_ECHO_COUNT)])
        return not drift.is_embedded(self._drift_reference[0].features, sample.features)

    @cached_property
    def _drift_reference(self) -> tuple[drift.Sample, np.ndarray]:
        """Echoes of the domain that the scorer suits, and their mixture components."""
        is_aligned = self.adaptation and self.adaptation.is_aligned
        sets = [] if is_aligned else [(self.support[~self.guessed], self.class_indices[~self.guessed])]
        if self.adaptation and self.guesses:
            inliers = self.guesses.pool.echoes[self.guesses.verdicts >= DOUBTFUL]
            sets.append((inliers, len(self.names) + self.log_probabilities(inliers).argmax(1)))
        samples, components = [], []
        for echoes, labels in sets:
            rows = sample_classes(labels)
            samples.append(self._describe(echoes[rows]))
            components.append(labels[rows])
        return drift.Sample.concatenate(samples), np.unique_inverse(
            np.concatenate(components)
        ).inverse_indices

    def _describe(self, echoes: Echoes) -> drift.Sample:
        power = self._compute_power_profiles(echoes)
        features = (
            self.scorer.extract_groups(echoes) if is_adaptable(self.scorer) else {"profile": power**0.25}
        )
        return drift.Sample(features, power)

    # Inference

    def log_probabilities(self, queries: Echoes) -> np.ndarray:
        """Return calibrated log-probabilities, shape (queries, classes). This needs no threshold."""
        preparation = self.preparation if isinstance(self.scorer, ArrayScorer) else None
        inverse_temperature = self.inverse_temperature

        def classify_batch(batch: QueryBatch, _: np.ndarray) -> list[np.ndarray]:
            logits = self.scorer.score_batch(batch).logits.astype(float)
            return [compute_log_probabilities(logits, inverse_temperature)]

        parts = [logits for (logits,) in self._run_pipeline(classify_batch, queries, preparation)]
        return np.concatenate([np.empty((0, len(self.names))), *parts])

    def score(self, queries: Echoes) -> Scores:
        """Return calibrated log-probabilities and novelty."""
        parts = [Scores(np.empty((0, len(self.names))), np.empty(0)), *self._iterate_scores(queries)]
        return Scores(np.concatenate([p.logits for p in parts]), np.concatenate([p.novelty for p in parts]))

    def identify(self, queries: Echoes, tracks: ArrayLike | None = None) -> list[Identification]:
        """Return one result for each echo or, given `tracks`, for each track in order of first appearance."""
        if tracks is None:
            results: list[Identification] = []
            for scores in self._iterate_scores(queries):
                rows = range(len(results), len(results) + len(scores.novelty))
                results += self.decide(scores, [queries.source(row) for row in rows])
            return results
        accumulator, (indices, names), start = (
            self.create_track_accumulator(),
            index_tracks(tracks, queries),
            0,
        )
        if len(queries) == 0:
            return []
        for scores in self._iterate_scores(queries):
            accumulator.add(scores, indices[start : (start := start + len(scores.novelty))].tolist())
        scores, keys = accumulator.pop_oldest(len(accumulator))
        return self.decide(scores, [names[index] for index in keys])

    def create_track_accumulator(self) -> TrackAccumulator:
        return TrackAccumulator(self.decision_rule.novelty, self.threshold.novelty)

    def decide(self, scores: Scores, sources: list[str]) -> list[Identification]:
        """Apply the threshold to calibrated scores."""
        nearest, threshold = self.names[scores.logits.argmax(1)].tolist(), self.threshold.novelty
        probabilities = np.exp(scores.logits.max(1)).tolist()
        rows = zip(nearest, probabilities, scores.novelty.tolist(), sources, strict=True)
        return [
            Identification(name if novelty <= threshold else None, probability, novelty, name, source)
            for name, probability, novelty, source in rows
        ]

    def _iterate_scores(self, queries: Echoes) -> Iterator[Scores]:
        rule = self.decision_rule

        def identify_batch(batch: QueryBatch, is_constant: np.ndarray) -> list[np.ndarray]:
            raw = self.scorer.score_batch(batch)
            power = compute_power_profiles(batch.prepared.magnitude, is_constant)
            scores = rule(Scores(raw.logits.astype(float), raw.novelty.astype(float)), power)
            return [scores.logits, scores.novelty]

        return (Scores(*outputs) for outputs in self._run_pipeline(identify_batch, queries, self.preparation))

    def _find_empty(self, echoes: Echoes) -> np.ndarray:
        power = self._compute_power_profiles(echoes)
        return self.decision_rule.detector.is_empty(power, estimate_noise_level(power))

    def _compute_power_profiles(self, echoes: Echoes) -> np.ndarray:
        def compute_batch(batch: Echoes) -> np.ndarray:
            return compute_power_profiles(preparation.compute_magnitude(batch), is_constant_signal(batch))

        preparation = self.preparation
        return np.concatenate(list(self.scorer.map_batches(compute_batch, echoes)))

    def _run_pipeline(
        self, pipeline: Pipeline, queries: Echoes, preparation: AnyPreparation | None
    ) -> Iterator[Sequence[np.ndarray]]:
        validator = self.validator
        if queries.polarization is not None:
            validator.spec.check_polarizations(queries.spec)

        def run_batch(echoes: Echoes) -> Sequence[np.ndarray]:
            batch, is_constant = QueryBatch(echoes, validator, preparation), is_constant_signal(echoes)
            if self.scorer.replayable:
                return self._traces.run(pipeline, batch, is_constant)
            return pipeline(batch, is_constant)

        return self.scorer.map_batches(run_batch, queries) if len(queries) else iter(())
