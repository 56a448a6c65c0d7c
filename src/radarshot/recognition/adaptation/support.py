"""An adapted support set: the examples, moved to the new domain, and pseudo-labeled echoes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeGuard, cast

import numpy as np

from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError
from radarshot.methods import Model, Scorer
from radarshot.methods.array_scorer import AdaptableScorer
from radarshot.recognition.adaptation.alignment import Alignment, align_domains
from radarshot.recognition.adaptation.signal_matching import match_signals
from radarshot.recognition.drift import MIN_ECHO_COUNT
from radarshot.recognition.semi_supervised import Guesses, Pool
from radarshot.recognition.semi_supervised.pseudo_labels import DOUBTFUL, EMPTY, STRANGE
from radarshot.recognition.summary import Row, Summary
from radarshot.recognition.temperature_scaling import compute_log_probabilities
from radarshot.utils.formatting import format_list

# An echo is enrolled if its soft label has this probability, or is in the more confident half of its class.
_SUFFICIENT_CONFIDENCE = 0.8
# At most this many echoes decide whether the alignment is used.
_MAX_VALIDATION_ECHOES = 200


@dataclass(frozen=True)
class Adaptation(Summary):
    """The result of `Recognizer.adapt`. It prints as a table."""

    echo_count: int
    """The number of unlabeled echoes."""
    outlier_count: int
    """How many of them are taken to be empty or of unknown classes."""
    enrolled_count: int
    """How many are enrolled with a pseudo-label."""
    proportions: dict[str, float]
    """The estimated fraction of each class among those that are no outliers."""
    is_aligned: bool
    """False if the examples do better as they are, so that only the threshold has changed."""
    signal_match: str
    """How the examples' signals were matched to the new domain; empty if they were not."""

    def to_rows(self) -> list[Row]:
        proportions = [f"{name} {fraction:.0%}" for name, fraction in self.proportions.items()]
        counts = f"{self.enrolled_count:,} pseudo-labeled, {self.outlier_count:,} outliers"
        rows = [
            ("Adapted to", f"{self.echo_count:,} unlabeled echoes ({counts})"),
            ("Examples", "aligned with them" if self.is_aligned else "unchanged, as aligning gains nothing"),
            ("Signal matching", self.signal_match),
            ("Estimated proportions", format_list(proportions, 12)),
        ]
        return [(name, value) for name, value in rows if value]


class AdaptedSupport(NamedTuple):
    support: Echoes
    """The examples as they were recorded, and then the pseudo-labeled echoes."""
    scorer: AdaptableScorer
    guesses: Guesses
    adaptation: Adaptation
    pool_classes: np.ndarray
    """(views,): the most probable class of each view of the pool, even if it is not enrolled."""
    confidence: float
    """The mean probability of the answers on the pool, before any pseudo-label is enrolled."""


def is_adaptable(scorer: Scorer) -> TypeGuard[AdaptableScorer]:
    return isinstance(scorer, AdaptableScorer) and scorer.is_adaptable


def check_echo_count(count: int) -> None:
    if count < MIN_ECHO_COUNT:
        raise InvalidInputError(
            f"Adapting takes at least {MIN_ECHO_COUNT} distinct unlabeled echoes that hold a target, but "
            f"these have {count}. Record more targets, positions or angles."
        )


def adapt_support(
    model: Model,
    scorer: Scorer,
    examples: Echoes,
    inverse_temperature: float,
    pool: Pool,
    is_empty: np.ndarray,
    find_accepted: Callable[[Echoes, Echoes], np.ndarray],
) -> AdaptedSupport:
    """Move the features of `examples` to the domain of `pool`, and enroll its confident pseudo-labels.

    Only the support set changes, so queries are scored as in any other recognizer.

    Args:
        scorer: The result of enrolling `examples` with `model`, calibrated by `inverse_temperature`.
        is_empty: Which views of `pool` the detector rejects.
        find_accepted: Given outliers and inliers, returns which outliers the unadapted recognizer accepts.
    """
    if not is_adaptable(scorer):
        raise InvalidParameterError(
            f"{model.method} cannot adapt to another domain. Enroll with matcher, or with template without "
            "class_means."
        )
    check_echo_count(int(np.sum(~is_empty)))
    names, class_indices = np.unique(np.asarray(examples.labels), return_inverse=True)
    matched, aligned = examples, scorer
    if match := match_signals(examples, class_indices, pool.echoes[~is_empty], scorer.extract_groups):
        # Enrolling fits the range gate and the preprocessing to the matched examples.
        aligned = cast(AdaptableScorer, model.enrol(matched := match.examples, class_indices))
    pool_features = aligned.extract_groups(pool.echoes)
    alignment = align_domains(aligned.extract_groups(matched), class_indices, pool_features, is_empty)
    aligned = aligned.refit(matched, class_indices, alignment.examples)

    # A method may be robust to a change, such as noise, and then loses more by aligning than it gains.
    sample = pool.echoes[sample_evenly(np.flatnonzero(alignment.is_inlier), _MAX_VALIDATION_ECHOES)]
    before, after = (
        np.exp(compute_log_probabilities(one.score(sample).logits.astype(float), inverse_temperature))
        for one in (scorer, aligned)
    )
    is_aligned = _compute_mutual_information(after) >= _compute_mutual_information(before)

    pool_classes, is_enrolled = alignment.probabilities.argmax(1), _select_confident(alignment) & is_aligned
    # A class that is wider than the others has many apparent outliers, which the threshold must still admit.
    is_inlier = alignment.is_inlier.copy()
    if not is_inlier.all():
        is_inlier[~is_inlier] = find_accepted(pool.echoes[~is_inlier], sample)
    statuses = np.select([is_enrolled, is_inlier, is_empty], [pool_classes, DOUBTFUL, EMPTY], STRANGE)
    guesses, support = Guesses(pool, names, statuses, np.full(len(pool), -1)), examples
    if is_aligned:
        support = guesses.joined_to(examples, aligned)
        features = {
            name: np.concatenate([values, pool_features[name][is_enrolled]])
            for name, values in alignment.examples.items()
        }
        scorer = aligned.refit(support, np.append(class_indices, pool_classes[is_enrolled]), features)
    fractions = np.average(alignment.probabilities, axis=0, weights=pool.counts * is_inlier)
    adaptation = Adaptation(
        int(pool.counts.sum()),
        int(pool.counts[~is_inlier].sum()),
        int(pool.counts[is_enrolled].sum()),
        dict(zip(map(str, names), fractions.tolist(), strict=True)),
        is_aligned,
        match.description if match and is_aligned else "",
    )
    return AdaptedSupport(support, scorer, guesses, adaptation, pool_classes, float(after.max(1).mean()))


def _compute_mutual_information(probabilities: np.ndarray) -> float:
    """Return the mutual information between echoes and answers: high if those are confident and diverse."""
    ratios = (probabilities + 1e-12) / (probabilities.mean(0) + 1e-12)
    return float(np.sum(probabilities * np.log(ratios)) / len(probabilities))


def _select_confident(alignment: Alignment) -> np.ndarray:
    """Select echoes with a threshold for each class (Zou et al. 2018), so that hard classes get some too."""
    classes, confidence = alignment.probabilities.argmax(1), alignment.probabilities.max(1)
    thresholds = np.full(alignment.probabilities.shape[1], _SUFFICIENT_CONFIDENCE)
    for index in np.unique(classes[alignment.is_inlier]):
        median = np.median(confidence[alignment.is_inlier & (classes == index)])
        thresholds[index] = min(median, _SUFFICIENT_CONFIDENCE)
    return alignment.is_inlier & (confidence >= thresholds[classes])
