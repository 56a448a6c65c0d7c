"""Background refitting after each edit: the recognizer, its predictions, and the echoes to label next."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from radarshot.echoes import Echoes
from radarshot.methods import Model
from radarshot.recognition import FALSE_REJECTION, Identification
from radarshot.recognition.recognizer import Recognizer
from radarshot.recognition.semi_supervised.active_learning import suggest
from radarshot.web.dataset import Dataset
from radarshot.web.labels import UNLABELED, LabelState
from radarshot.web.worker import Worker

# More labeled echoes are subsampled to this count, so that each refit stays fast.
MAX_SUPPORT_COUNT = 2000
# The number of echoes between two progress updates.
BATCH_SIZE = 2048
_SUGGESTION_COUNT = 6


@dataclass(frozen=True)
class TrainingResult:
    """The latest output of a `Trainer`.

    Attributes:
        predictions: The answer for each unlabeled row that has been classified.
        suggestions: The unlabeled rows whose labels would help most, the best first.
        version: Increases with every update.
    """

    recognizer: Recognizer | None = None
    predictions: dict[int, Identification] = field(default_factory=dict)
    suggestions: list[int] = field(default_factory=list)
    version: int = 0


class _TrainingTask:
    """A dataset, split by one state of its labels into a support set and unlabeled rows."""

    def __init__(self, dataset: Dataset, labels: LabelState, is_unchanged: bool) -> None:
        self.echoes, self.model, saved = dataset.echoes, dataset.model, dataset.saved_recognizer
        self.saved_recognizer = saved if is_unchanged else None
        self.false_rejection = saved.false_rejection if saved else FALSE_REJECTION
        self.unlabeled_rows = np.flatnonzero(labels.class_indices == UNLABELED)
        # A random order fills a large map evenly. All tasks share it, so cached features are reused.
        shuffled_rows = np.random.default_rng(0).permutation(len(self.echoes))
        self.prediction_order = shuffled_rows[labels.class_indices[shuffled_rows] == UNLABELED]
        self.has_final_recognizer = self.saved_recognizer is not None
        rows = _sample_balanced_rows(labels.class_indices)
        self.support = self.echoes[rows].replace(labels=labels.labels[rows]) if len(rows) else None

    def fit(self, model: Model, unlabeled: Echoes | None = None) -> Recognizer:
        assert self.support is not None
        return Recognizer(model, self.false_rejection).fit(self.support, unlabeled=unlabeled)


class Trainer:
    """Refits twice after each edit: first supervised, which is fast, and then semi-supervised."""

    def __init__(self, on_progress: Callable[[], None]) -> None:
        self.result = TrainingResult()
        self._supervised_worker, self._semi_supervised_worker = Worker(on_progress), Worker(on_progress)
        self._task: _TrainingTask | None = None
        self._caching_models: list[Model] = []

    @property
    def status(self) -> str | None:
        return self._supervised_worker.status or self._semi_supervised_worker.status

    @property
    def error(self) -> Exception | None:
        return self._supervised_worker.error or self._semi_supervised_worker.error

    def reset(self) -> None:
        """Discard the result, whose row numbers belong to the previous dataset."""
        self._task, self.result = None, TrainingResult(version=self.result.version + 1)

    def start(self, dataset: Dataset, labels: LabelState, is_unchanged: bool) -> None:
        """Refit. If `is_unchanged`, the labeled echoes are the source's, and a saved recognizer is kept."""
        if self._task is None or self._task.model is not dataset.model:
            # A feature cache is not thread-safe, so each worker has its own copy of the model.
            self._caching_models = [dataset.model.for_episodes() for _ in range(2)]
        self._task = _TrainingTask(dataset, labels, is_unchanged)
        self._semi_supervised_worker.cancel()
        self._supervised_worker.start(self._run_supervised(self._task, *self._caching_models))

    def wait(self, for_predictions: bool = False) -> None:
        """Block until the recognizer is final or, with `for_predictions`, until all work is done."""
        while self.status and (for_predictions or not (self._task and self._task.has_final_recognizer)):
            time.sleep(0.01)

    def _run_supervised(self, task: _TrainingTask, caching_model: Model, next_model: Model) -> Iterator[str]:
        if task.saved_recognizer:
            self._publish(task, recognizer=task.saved_recognizer)
        yield "Enrolling…"
        first_rows = task.prediction_order[:BATCH_SIZE]
        if task.support is None:
            self._publish(task, recognizer=None, predictions={})
            # Fills the cache, so that the first label is as fast as the others.
            caching_model.embed(task.echoes[first_rows])
        else:
            recognizer = task.saved_recognizer or task.fit(task.model)
            self._publish(task, recognizer=_warm_up(recognizer))
            yield "Predicting…"
            # A saved recognizer may have enrolled these very echoes, with pseudo-labels.
            if len(first_rows) and (task.saved_recognizer or len(first_rows) > len(task.support)):
                recognizer = task.fit(caching_model)
            self._predict(task, first_rows, recognizer)
        if len(first_rows) and task is self._task:
            self._semi_supervised_worker.start(self._run_semi_supervised(task, next_model))

    def _run_semi_supervised(self, task: _TrainingTask, caching_model: Model) -> Iterator[str]:
        yield "Selecting suggestions…"
        pool = task.echoes[task.unlabeled_rows]
        suggested = suggest(pool, min(_SUGGESTION_COUNT, len(pool)), task.support, model=caching_model)
        self._publish(task, suggestions=task.unlabeled_rows[suggested].tolist())
        if task.support is None:
            return
        if (recognizer := task.saved_recognizer) is None:
            yield "Propagating labels…"
            recognizer = task.fit(task.model, pool)
            self._publish(task, recognizer=_warm_up(recognizer))
            task.has_final_recognizer = True
        supervised = task.fit(caching_model) if recognizer.gallery_.guessed.any() else None
        first_index = 0 if supervised or task.saved_recognizer else BATCH_SIZE
        for start in range(first_index, len(pool), BATCH_SIZE):
            yield f"Refining predictions… {start / len(pool):.0%}"
            self._predict(task, task.prediction_order[start : start + BATCH_SIZE], recognizer, supervised)

    def _predict(
        self,
        task: _TrainingTask,
        rows: np.ndarray,
        recognizer: Recognizer,
        supervised: Recognizer | None = None,
    ) -> None:
        """Publish the answers of `recognizer` for `rows`, with probabilities from `supervised` if given.

        A semi-supervised recognizer has enrolled these echoes or their neighbors under pseudo-labels, so
        its probabilities are close to 1 even where a pseudo-label is wrong. The supervised recognizer has
        seen none of them, and is calibrated by cross-validation.
        """
        if not len(rows):
            return
        echoes = task.echoes[rows]
        answers = recognizer.identify(echoes)
        if supervised is not None:
            columns = {str(name): column for column, name in enumerate(supervised.classes_)}
            answers = [
                replace(answer, probability=float(probabilities[columns[str(answer.nearest)]]))
                for answer, probabilities in zip(answers, supervised.predict_proba(echoes), strict=True)
            ]
        self._publish(
            task, predictions=self.result.predictions | dict(zip(rows.tolist(), answers, strict=True))
        )

    def _publish(self, task: _TrainingTask, **changes: Any) -> None:
        if task is self._task:
            self.result = replace(self.result, version=self.result.version + 1, **changes)


def _warm_up(recognizer: Recognizer) -> Recognizer:
    """Evaluate the lazy attributes, so that no request waits for them."""
    _ = recognizer.threshold_, recognizer.expectation_
    return recognizer


def _sample_balanced_rows(class_indices: np.ndarray) -> np.ndarray:
    """Return at most `MAX_SUPPORT_COUNT` labeled rows, subsampling the largest classes first."""
    classes = np.unique(class_indices[class_indices != UNLABELED])
    rows_by_class = sorted((np.flatnonzero(class_indices == index) for index in classes), key=len)
    selected_rows, remaining_count = [np.empty(0, int)], MAX_SUPPORT_COUNT
    for index, rows in enumerate(rows_by_class):
        count = min(len(rows), max(1, remaining_count // (len(classes) - index)))
        selected_rows.append(rows[np.linspace(0, len(rows) - 1, count).round().astype(int)])
        remaining_count -= count
    return np.sort(np.concatenate(selected_rows))
