"""Domain adaptation in an episode: `Recognizer.adapt`, or standardization per domain for classifiers."""

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError
from radarshot.methods import Model
from radarshot.methods.baselines.classifier import ClassifierModel, ClassifierScorer
from radarshot.recognition import Gallery
from radarshot.recognition.adaptation import is_adaptable


def can_adapt(model: Model, support: Echoes) -> bool:
    """Return whether `enroll_adapted` supports `model`. `support` is any small support set."""
    return isinstance(model, ClassifierModel) or is_adaptable(Gallery(model, support).scorer)


def enroll_adapted(model: Model, support: Echoes, pool: Echoes, calibrate: bool) -> Gallery:
    """Enroll `support`, and adapt it to the domain of the unlabeled `pool`.

    A classifier is fitted and calibrated on inputs that are standardized over the support set. Its queries
    are standardized with the mean and standard deviation of the pool.

    Raises:
        InvalidInputError: The pool has too few distinct echoes.
    """
    if len(pool) < 2:
        raise InvalidInputError("The pool has fewer than 2 echoes that are no near duplicates of a query.")
    if not isinstance(model, ClassifierModel):
        return Gallery(model, support).adapt(pool)
    source = Gallery(model.with_standardization(), support)
    assert isinstance(source.scorer, ClassifierScorer)
    rule = source.decision_rule if calibrate else None
    return Gallery(source.model, support, scorer=source.scorer.with_query_domain(pool), decision_rule=rule)
