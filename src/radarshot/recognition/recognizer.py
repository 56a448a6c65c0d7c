"""The scikit-learn estimator."""

import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from radarshot.echoes import Echoes
from radarshot.exceptions import InputMismatchError, InvalidInputError, InvalidParameterError, Option
from radarshot.methods import Model, resolve
from radarshot.persistence.atomic import PathLike
from radarshot.recognition.accuracy_estimate import Expectation
from radarshot.recognition.adaptation import Adaptation
from radarshot.recognition.drift import Drift
from radarshot.recognition.gallery import Gallery
from radarshot.recognition.gallery_file import load_gallery, save_gallery
from radarshot.recognition.identification import Identification
from radarshot.recognition.open_set import FALSE_REJECTION, Threshold
from radarshot.recognition.semi_supervised import Guesses, Pool
from radarshot.recognition.support_set import cast_labels, wrap_array

# Guards the compare-and-swap of any recognizer's state. It is no attribute, as a lock cannot be copied.
_STATE_LOCK = threading.Lock()


class _State(NamedTuple):
    """All fitted state. It is replaced as a whole, so that concurrent calls each see one consistent value."""

    gallery: Gallery
    model: Any
    """The `model` parameter with which `gallery` was enrolled."""


class Recognizer(ClassifierMixin, BaseEstimator):
    """An open-set classifier of radar targets that needs a few labeled echoes of each.

    `X` is `Echoes`, or an array or data frame of shape (echoes, [channels,] samples). `fit` reads an array as
    range profiles: linear magnitudes or complex I/Q. Every other method reads it as raw values of the
    enrolled domain and gain. A parameter that is changed after `fit` takes effect on the next call. One
    thread may call `add` or `remove` while others predict.

    Args:
        model: A `Model`, its file, a scikit-learn or aeon classifier, or the name of a method that needs no
            training. The default is the pretrained `matcher`.
        false_rejection: The fraction of known echoes that `identify` may reject as unknown.

    Example:
        >>> echoes = rs.simulate.point_targets(3, 20)
        >>> recognizer = rs.Recognizer().fit(echoes[::4])
        >>> recognizer.identify(echoes[1])[0].nearest
        'target-1'
    """

    def __init__(
        self, model: Model | PathLike | None = None, false_rejection: float = FALSE_REJECTION
    ) -> None:
        self.model = model
        self.false_rejection = false_rejection

    def fit(
        self,
        X: Echoes | ArrayLike,
        y: ArrayLike | None = None,
        *,
        unlabeled: Echoes | ArrayLike | None = None,
        tracks: ArrayLike | None = None,
    ) -> Self:
        """Enroll the examples, replacing any earlier ones.

        Args:
            X: The examples.
            y: The class of each. Labeled `Echoes` need none.
            unlabeled: Unlabeled echoes of any classes, for graph label propagation. Those with a confident
                pseudo-label are added to the support set and listed in `guesses_`. If they are from another
                domain than the examples, the recognizer is adapted to it, as by `adapt`.
            tracks: The track of each unlabeled echo, if known.

        Raises:
            ValueError: Labels are missing or differ only in case or spacing, or a limit is exceeded.
        """
        if tracks is not None and unlabeled is None:
            raise InvalidParameterError(
                t"{Option('tracks')} names the tracks of unlabeled echoes, and needs {Option('unlabeled')}."
            )
        support = _attach_labels(X if isinstance(X, Echoes) else Echoes(_to_array(X)), y)
        self._check_columns(X, reset=True)
        columns = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        gallery = Gallery(resolve(self.model), support, self.false_rejection, columns=columns)
        if unlabeled is not None and np.shape(unlabeled)[:1] != (0,):
            gallery = gallery.with_pool(Pool.of(self._to_echoes(unlabeled, gallery), tracks))
        self._state = _State(gallery, self.model)
        return self

    def add(self, X: Echoes | ArrayLike, y: ArrayLike | None = None) -> Self:
        """Enroll more examples, of enrolled or new classes.

        Args:
            X: Echoes with the input specification of the enrolled ones. They are converted as queries are.
            y: The class of each. Labeled `Echoes` need none.
        """
        self._update(lambda gallery: gallery.update(add=_attach_labels(self._to_echoes(X, gallery), y)))
        return self

    def remove(self, *names: Any) -> Self:
        """Remove classes by label, or single examples by source ("row 3" for those given as an array)."""
        if any(map(np.ndim, names)):
            raise InvalidParameterError("Pass each name to remove separately, or a list as remove(*names).")
        self._update(lambda gallery: gallery.update(remove=names))
        return self

    def adapt(
        self, unlabeled: Echoes | ArrayLike | None, background: Echoes | ArrayLike | None = None
    ) -> Self:
        """Adapt to a new site, day or sensor, or from simulation to measurement.

        The examples are aligned with the new domain, confidently classified echoes are enrolled, and the
        probabilities and the threshold are calibrated again. Each call starts from the labeled examples, and
        replaces any earlier unlabeled echoes. `add` and `remove` adapt again.

        Args:
            unlabeled: Echoes of the new domain, in any class proportions. Any labels are ignored. With None,
                only the background is replaced.
            background: Raw echoes of the new domain's empty scene. Their mean is subtracted from raw echoes,
                `unlabeled` included, until it is replaced again.

        Raises:
            ValueError: The method is neither `matcher` nor `template`, there are fewer than 8 distinct
                echoes, or they do not match the input specification of the examples.

        Example:
            >>> echoes = rs.simulate.point_targets(3, 40)
            >>> recognizer = rs.Recognizer().fit(echoes[::8]).adapt(echoes.values[1::2] + 0.2)
            >>> recognizer.adaptation_.echo_count
            60
        """

        def adapt_gallery(gallery: Gallery) -> Gallery:
            pool = None if unlabeled is None else self._to_echoes(unlabeled, gallery)
            if background is None or isinstance(background, Echoes):
                return gallery.adapt(pool, background)
            values = np.asarray(background)
            is_one_echo = values.ndim == 1 or (
                values.shape[0] == gallery.support.channels > 1 and values.ndim == 2
            )
            return gallery.adapt(pool, wrap_array(values[None] if is_one_echo else values, gallery.support))

        self._update(adapt_gallery)
        return self

    def check_drift(self, echoes: Echoes | ArrayLike) -> Drift:
        """Test whether `echoes` differ from the enrolled ones by more than their class proportions.

        Args:
            echoes: Unlabeled queries; about 50 are enough. Of more than 100, an even sample is tested.

        Returns:
            A `Drift`, whose `detected` says whether to `adapt`. It prints what changed.
        """
        gallery = self.gallery_
        return gallery.check_drift(self._to_echoes(echoes, gallery))

    def predict(self, X: Echoes | ArrayLike) -> np.ndarray:
        """Return the most probable enrolled class of each echo. `identify` also rejects unknown classes."""
        return self._predict(self.gallery_, X)

    def predict_proba(self, X: Echoes | ArrayLike) -> np.ndarray:
        """Return calibrated probabilities, shape (echoes, classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Echoes | ArrayLike) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        gallery = self.gallery_
        return gallery.log_probabilities(self._to_echoes(X, gallery))

    def identify(self, X: Echoes | ArrayLike, tracks: ArrayLike | None = None) -> list[Identification]:
        """Classify each echo, or reject it as unknown.

        Args:
            X: The queries.
            tracks: The track of each echo. The echoes of a track are fused into one result.

        Returns:
            One `Identification` for each echo, or for each track in order of first appearance. Its `label`
            is None for an unknown class.

        Raises:
            ValueError: The queries do not match the input specification of the examples.
        """
        gallery = self.gallery_
        return gallery.identify(self._to_echoes(X, gallery), tracks)

    def score(self, X: Echoes | ArrayLike, y: ArrayLike | None = None, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`. Labeled `Echoes` need no `y`."""
        gallery = self.gallery_
        if y is None and isinstance(X, Echoes) and X.labels is not None:
            y = cast_labels(gallery.names, X.labels)
        return accuracy_score(y, self._predict(gallery, X), sample_weight=sample_weight)

    @property
    def gallery_(self) -> Gallery:
        """The immutable fitted state, for the current parameters."""
        state = vars(self).get("_state")
        if state and state.model is self.model and state.gallery.false_rejection == self.false_rejection:
            return state.gallery
        return self._update(lambda gallery: gallery)

    @property
    def classes_(self) -> np.ndarray:
        """The enrolled class names, sorted."""
        return self.gallery_.names

    @property
    def n_features_in_(self) -> int:
        """The length of the examples' second axis, as scikit-learn defines it."""
        return self.gallery_.support.shape[1]

    @property
    def threshold_(self) -> Threshold:
        """The novelty above which an echo is unknown, and how it was calibrated."""
        return self.gallery_.threshold

    @property
    def expectation_(self) -> Expectation:
        """The cross-validated accuracy, the confusions, and the classes that need more examples."""
        return self.gallery_.expectation

    @property
    def guesses_(self) -> Guesses | None:
        """The pseudo-labels and the possible new classes among the unlabeled echoes, if any were given."""
        return self.gallery_.guesses

    @property
    def adaptation_(self) -> Adaptation | None:
        """The estimated class proportions and what was matched, if the recognizer is adapted."""
        return self.gallery_.adaptation

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a .safetensors file. An existing file of another type is replaced only with `overwrite`."""
        save_gallery(self.gallery_, path, overwrite=overwrite)

    @classmethod
    def load(cls, path: PathLike, false_rejection: float | None = None) -> Self:
        """Load a saved recognizer, with its saved false-rejection rate unless another is given."""
        gallery = load_gallery(path, false_rejection)
        recognizer = cls(gallery.model, gallery.false_rejection)
        recognizer._state = _State(gallery, gallery.model)
        if gallery.columns is not None:
            recognizer.feature_names_in_ = np.array(gallery.columns, object)
        return recognizer

    def export(
        self,
        path: PathLike,
        *,
        numeric: bool = False,
        batch_size: int | None = None,
        pulse_count: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the whole computation, from raw echoes to decisions, for use without Python.

        Args:
            path: An ONNX file or, with the suffix ".c", C99 source, with its header beside it.
            numeric: Make every ONNX output float32, with the class index for `nearest`, as OpenCV needs.
            batch_size: Fix the number of echoes per call of the ONNX file. By default it is dynamic.
            pulse_count: The slow-time length of the input, for clips. By default the examples' median.
            overwrite: Also replace files that are not exports.

        Raises:
            ValueError: The method cannot be exported, or an output file may not be replaced.
        """
        from radarshot.export import export_gallery

        export_gallery(self.gallery_, path, numeric, batch_size, pulse_count, overwrite)

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.three_d_array = True
        # The data of the estimator checks has two features, and the gain of a profile is ignored.
        tags.classifier_tags.poor_score = True
        return tags

    def _update(self, transform: Callable[[Gallery], Gallery]) -> Gallery:
        """Apply changed parameters and `transform` to the state. Retry if another thread replaced it."""
        check_is_fitted(self)
        while True:
            state, model, rate = self._state, self.model, self.false_rejection
            gallery = state.gallery
            if rate != gallery.false_rejection:
                gallery = gallery.with_false_rejection(rate)
            if model is not state.model and model != state.model:
                gallery = gallery.with_model(resolve(model))
            gallery = transform(gallery)
            with _STATE_LOCK:
                if self._state is state:
                    self._state = _State(gallery, model)
                    return gallery

    def _predict(self, gallery: Gallery, X: Echoes | ArrayLike) -> np.ndarray:
        return gallery.names[gallery.log_probabilities(self._to_echoes(X, gallery)).argmax(1)]

    def _check_columns(self, X: Any, reset: bool) -> None:
        validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)

    def _to_echoes(self, X: Echoes | ArrayLike, gallery: Gallery) -> Echoes:
        """Read an array or a data frame as raw values of the enrolled domain and gain."""
        if isinstance(X, Echoes):
            return X
        if hasattr(X, "columns"):
            self._check_columns(X, reset=False)
        values, support = _to_array(X), gallery.support
        if values.shape[1:] == support.shape[1:]:
            return wrap_array(values, support)
        # An array of another shape may still hold the uncropped frames of an enrolled range gate.
        try:
            echoes = wrap_array(values, support)
            gallery.validator.check(echoes)
        except ValueError as error:
            if values.ndim != 2 or support.values.ndim != 2:
                raise
            # scikit-learn's estimator checks require the wording of the first sentence.
            raise InputMismatchError(
                t"X has {values.shape[1]} features, but Recognizer is expecting {support.shape[1]} "
                t"features as input. {error}"
            ) from None
        return echoes


def _attach_labels(echoes: Echoes, y: ArrayLike | None) -> Echoes:
    if y is None and echoes.labels is None:
        raise InvalidInputError(
            "Enrolling requires y to be passed, but the target y is None. Label the echoes."
        )
    if y is not None:
        # `Echoes` converts a list itself: scikit-learn would turn a NaN among text into the class "nan".
        is_flat_list = isinstance(y, list) and np.ndim(y) == 1
        echoes = echoes.replace(labels=y if is_flat_list else column_or_1d(y, warn=True))
        # scikit-learn warns that one example a class "could be a regression problem".
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            check_classification_targets(echoes.labels)
    return echoes


def _to_array(X: ArrayLike) -> np.ndarray:
    """`Echoes` validates the values, so only non-numeric input goes through scikit-learn's slower check."""
    values = np.asarray(X)
    if values.dtype.kind == "c" or (values.dtype.kind in "fiu" and values.ndim > 1 and values.size):
        return values
    return check_array(X, dtype=(np.float64, np.float32), ensure_all_finite=False, allow_nd=True)
