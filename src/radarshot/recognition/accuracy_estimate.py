"""Accuracy: estimated by cross-validating the support set, or counted on labeled queries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from radarshot.recognition.cross_validation import GroupFolds
from radarshot.recognition.summary import Row, Summary
from radarshot.utils.formatting import format_list

# A confusion is reported if it affects this fraction of a class's examples.
_MIN_CONFUSION_RATE = 0.1
# A class needs more examples if it is below both this recall and this number of views.
_MIN_RECALL, _MIN_VIEWS = 0.9, 20
# The two-sided 95% quantile of the normal distribution.
_Z_95 = 1.96


@dataclass(frozen=True, eq=False)
class Expectation(Summary):
    """The accuracy estimated by cross-validating the examples by view or by group. It prints as a table."""

    targets: np.ndarray
    """The class names, in the order of `confusion`."""
    confusion: np.ndarray
    """Counts, shape (true class, predicted class)."""
    views: np.ndarray
    """The number of distinct views of each class."""
    by_group: bool
    one_recording: bool
    """Whether the gain is kept and no class has two groups, so that sensor drift is not measured."""
    effective_count: float
    """The number of independent trials in `accuracy`. The examples of one class and fold count once."""

    @classmethod
    def from_logits(cls, names: np.ndarray, folds: GroupFolds, logits: np.ndarray, gain: str) -> Expectation:
        confusion = np.zeros((len(names), len(names)), int)
        np.add.at(confusion, (folds.true_classes[folds.is_testable], logits[folds.is_testable].argmax(1)), 1)
        tested = folds.rows[folds.is_testable]
        trials = np.unique([folds.class_indices[tested], folds.fold_indices[tested]], axis=1)
        counts = np.unique_counts(trials[0]).counts
        # A mean of K rates, each of n trials, has the variance of one rate of K² / Σ(1 / n) trials.
        effective_count = float(len(counts) ** 2 / np.sum(1 / counts)) if len(counts) else 0.0
        one_recording = gain == "keep" and not folds.by_group
        return cls(names, confusion, folds.view_counts, folds.by_group, one_recording, effective_count)

    @property
    def recall(self) -> dict[Any, float]:
        """The recall of each class that has more than one view."""
        rows = zip(self.targets.tolist(), self.confusion.diagonal(), self.confusion.sum(1), strict=True)
        return {name: float(correct_count / count) for name, correct_count, count in rows if count}

    @property
    def accuracy(self) -> float | None:
        """The mean of `recall`, or None if no class has two views."""
        return float(np.mean(list(self.recall.values()))) if self.recall else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% Wilson score interval of `accuracy`, for conditions that the examples span."""
        if (accuracy := self.accuracy) is None:
            return None
        weight = _Z_95**2 / self.effective_count
        center, half_width = accuracy + weight / 2, (weight * (accuracy * (1 - accuracy) + weight / 4)) ** 0.5
        return max((center - half_width) / (1 + weight), 0.0), min((center + half_width) / (1 + weight), 1.0)

    @property
    def confused(self) -> list[tuple[Any, Any, float]]:
        """(true class, predicted class, rate) for each frequent confusion, by descending rate."""
        return _list_confusions(self.targets, self.confusion, _MIN_CONFUSION_RATE)

    @property
    def needs_examples(self) -> list[Any]:
        """The classes with one view, and those with few views and a low recall."""
        recall, pairs = self.recall, zip(self.targets.tolist(), self.views, strict=True)
        return [
            n for n, count in pairs if count == 1 or (count < _MIN_VIEWS and recall.get(n, 1) < _MIN_RECALL)
        ]

    def to_rows(self) -> list[Row]:
        if len(self.targets) == 1:
            return [("Estimated accuracy", "not applicable to one class")]
        if self.interval is None:
            return [("Estimated accuracy", "not available; it needs two distinct examples of a class")]
        scheme = "leave-one-group-out" if self.by_group else "leave-one-out"
        subset = f" of {len(self.recall)} classes" if len(self.recall) < len(self.targets) else ""
        interval = "95% interval {:.0%} to {:.0%}".format(*self.interval)
        sample = f"{scheme}, {self.confusion.sum()} examples{subset}"
        rows = [
            ("Estimated accuracy", f"{self.accuracy:.0%} ({interval}; {sample})"),
            ("Confusions", _format_confusions(self.confused)),
            ("Need more examples", format_list(self.needs_examples)),
            ("Holds for", _GROUP_SCOPE if self.by_group else _RECORDING_SCOPE),
        ]
        return [(name, value) for name, value in rows if value]


_GROUP_SCOPE = "conditions that the enrolled groups span. Others may give more errors and unknowns."
_RECORDING_SCOPE = (
    "echoes like the examples only. Another site, day or aspect may give more errors and unknowns: "
    "enroll several, as groups."
)


class ConfusionCounter(Summary):
    """Accumulates identifications of labeled queries."""

    def __init__(self, names: np.ndarray) -> None:
        self.names = names
        self._class_indices = {name: index for index, name in enumerate(names.tolist())}
        self.confusion = np.zeros((len(names), len(names)), int)
        self.false_rejection_count = self.unknown_class_count = self.true_rejection_count = 0

    def add(self, label: Any, nearest: Any, is_rejected: bool) -> None:
        if label in self._class_indices:
            self.confusion[self._class_indices[label], self._class_indices[nearest]] += 1
            self.false_rejection_count += is_rejected
        else:
            self.unknown_class_count += 1
            self.true_rejection_count += is_rejected

    def to_rows(self) -> list[Row]:
        count, correct_count = self.confusion.sum(), self.confusion.trace()
        if not count:  # If no label is enrolled, the labels may only name tracks or files.
            return []
        rows = [
            (
                "Accuracy",
                f"{correct_count / count:.1%} (nearest class right in {correct_count:,} of {count:,})",
            ),
            ("Known classes rejected", f"{self.false_rejection_count / count:.1%}"),
        ]
        if confusions := _list_confusions(self.names, self.confusion, 0):
            rows.append(("Confusions", _format_confusions(confusions)))
        if total := self.unknown_class_count:
            rows.append(("Other classes rejected", f"{self.true_rejection_count / total:.1%} of {total:,}"))
        return rows


def _list_confusions(names: np.ndarray, counts: np.ndarray, min_rate: float) -> list[tuple[Any, Any, float]]:
    rates, labels = counts / counts.sum(1, keepdims=True).clip(1), names.tolist()
    np.fill_diagonal(rates, 0)
    pairs = np.argwhere((rates >= min_rate) & (rates > 0))
    confusions = [
        (labels[true], labels[predicted], float(rates[true, predicted])) for true, predicted in pairs
    ]
    return sorted(confusions, key=lambda confusion: -confusion[2])


def _format_confusions(confusions: list[tuple[Any, Any, float]]) -> str:
    return format_list([f"{true} as {predicted} ({rate:.0%})" for true, predicted, rate in confusions])
