"""Classifiers that are fitted to the support set alone: `pca-svm`, and scikit-learn or aeon estimators."""

import copy
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from radarshot.echoes import Echoes
from radarshot.exceptions import InputMismatchError, InvalidParameterError
from radarshot.methods.base import Model, Scorer, Scores, Settings
from radarshot.methods.template import TemplateScorer, TemplateSettings
from radarshot.preparation import conform_echoes

# The logit of the predicted class, for an estimator that returns only labels.
_HARD_LABEL_LOGIT = 5.0


class ClassifierModel(Model):
    """A method that fits a general-purpose classifier to each support set."""

    needs_training = False
    standardizes: bool = False
    """Whether each input of the classifier is standardized over the support set."""

    def with_standardization(self) -> Self:
        """Return a copy that standardizes the classifier's inputs."""
        model = copy.copy(self)
        model.standardizes = True
        return model


class PcaSvmSettings(Settings):
    cells: int = Field(128, ge=8, le=4096)
    """The maximum number of range cells."""
    exponent: PositiveFloat = 0.3
    """Magnitudes are raised to this power."""
    components: PositiveInt = 30
    """The maximum number of principal components."""
    penalty: PositiveFloat = 10.0
    """The SVM's C."""


class PcaSvm(ClassifierModel):
    """PCA and an RBF SVM. Drifting profiles are centered, because an SVM cannot search over shifts."""

    method = "pca-svm"
    Settings = PcaSvmSettings

    def enrol(self, support: Echoes, targets: np.ndarray) -> Scorer:
        from sklearn.decomposition import PCA
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import SVC

        settings = self.settings
        template_settings = TemplateSettings(cells=settings.cells, exponent=settings.exponent)
        templates = TemplateScorer.from_support(template_settings, support, targets, center=True)
        components = min(settings.components, len(support) - 1, templates.fit.groups[0].examples.shape[1])
        svm = SVC(C=settings.penalty, tol=1e-7, class_weight="balanced")
        estimator = make_pipeline(PCA(components, svd_solver="full"), svm)
        inputs = partial(_extract_template_features, templates)
        return ClassifierScorer(estimator, inputs, templates, support, targets, self.standardizes)


class EstimatorModel(ClassifierModel):
    """Wraps an unfitted estimator. It receives the loaded values, normalized if `gain="ignore"`."""

    Settings = Settings

    def __init__(self, estimator: Any) -> None:
        super().__init__(Settings())
        self.estimator = estimator
        self.method = type(estimator).__name__  # type: ignore[misc]

    def enrol(self, support: Echoes, targets: np.ndarray) -> Scorer:
        from sklearn.base import clone

        templates = TemplateScorer.from_support(TemplateSettings(), support, targets)
        inputs = partial(_extract_raw_values, support, flat=not _is_aeon_estimator(self.estimator))
        return ClassifierScorer(clone(self.estimator), inputs, templates, support, targets, self.standardizes)

    def serialize(self) -> Any:
        raise InvalidParameterError(
            f"a {self.method} cannot be saved without pickle. Save the echoes, and enroll them again."
        )


class ClassifierScorer(Scorer):
    """Takes the logits from an estimator, and the novelty from the template method."""

    def __init__(
        self,
        estimator: Any,
        extract_inputs: Callable[[Echoes], np.ndarray],
        templates: TemplateScorer,
        support: Echoes,
        targets: np.ndarray,
        standardizes: bool,
    ) -> None:
        self.extract_inputs, self.templates, self.class_count = extract_inputs, templates, targets.max() + 1
        examples = extract_inputs(support)
        self.standardize = _fit_standardization(examples) if standardizes else np.asarray
        is_fittable = self.class_count > 1 and np.ptp(examples, axis=0).any()
        with warnings.catch_warnings():
            # With one example per class, scikit-learn warns that the labels may be regression targets.
            warnings.filterwarnings("ignore", "The number of unique classes")
            self.estimator = estimator.fit(self.standardize(examples), targets) if is_fittable else None

    def with_query_domain(self, echoes: Echoes) -> Self:
        """Return a copy that standardizes queries with the statistics of `echoes`, not of the support set."""
        scorer = copy.copy(self)
        scorer.standardize = _fit_standardization(self.extract_inputs(echoes))
        return scorer

    def score(self, queries: Echoes) -> Scores:
        scores = self.templates.score(queries)
        if self.estimator is None:
            return scores
        return Scores(self._compute_logits(self.standardize(self.extract_inputs(queries))), scores.novelty)

    def distances(self, queries: Echoes) -> np.ndarray:
        return self.templates.distances(queries)

    def _compute_logits(self, inputs: np.ndarray) -> np.ndarray:
        estimator: Any = self.estimator
        if hasattr(estimator, "predict_proba"):
            return np.log(estimator.predict_proba(inputs) + 1e-12)
        is_one_vs_rest = getattr(estimator, "decision_function_shape", "ovr") == "ovr"
        if hasattr(estimator, "decision_function") and is_one_vs_rest:
            margins = 2 * estimator.decision_function(inputs)
            return np.column_stack([-margins, margins]) if self.class_count == 2 else margins
        return _HARD_LABEL_LOGIT * np.eye(self.class_count)[estimator.predict(inputs)]


def _fit_standardization(inputs: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return the map that gives each element of `inputs` zero mean and unit variance along the first axis."""
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(inputs.reshape(len(inputs), -1))
    return lambda values: scaler.transform(values.reshape(len(values), -1)).reshape(values.shape)


def _is_aeon_estimator(estimator: Any) -> bool:
    """Return whether the estimator, or its pipeline's first step, takes (cases, channels, samples)."""
    if any(base_type.__module__.startswith("aeon.") for base_type in type(estimator).__mro__):
        return True
    return hasattr(estimator, "steps") and _is_aeon_estimator(estimator.steps[0][1])


def _extract_template_features(templates: TemplateScorer, echoes: Echoes) -> np.ndarray:
    return np.hstack(templates.extract_features(templates.preparation(echoes)), dtype=float)


def _extract_raw_values(support: Echoes, echoes: Echoes, flat: bool) -> np.ndarray:
    """Return the values (echoes, channels, samples) on the support's axis, flattened if `flat`.

    Imaginary parts are appended as further channels.
    """
    values = (echoes if echoes is support else conform_echoes(echoes, support)).by_channel
    if np.iscomplexobj(support.values):
        if not np.iscomplexobj(values):
            raise InputMismatchError(
                "the classifier was fitted to complex I/Q values, but the queries are magnitudes or have "
                "another cell size. Pass I/Q values on the enrolled axis, or enroll magnitudes."
            )
        values = np.concatenate([values.real, values.imag], 1)
    if support.gain == "ignore":
        values = values / np.abs(values).max((1, 2), keepdims=True)
        values = values / np.sqrt(np.mean(values**2, axis=(1, 2), keepdims=True))
    return (values.reshape(len(values), -1) if flat else values).astype(float)
