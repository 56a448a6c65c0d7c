"""Grouped cross-validation of the support set, on which all calibration and the accuracy estimate rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radarshot.dsp.duplicates import cluster_near_duplicates
from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import Echoes
from radarshot.methods import Model, Scorer, Scores

# At most this many examples are scored: more would barely narrow a quantile or an accuracy...
_MAX_SCORED = 600
# ...and each scored class gets this many, if it has them.
_MIN_SCORED_PER_CLASS = 3
# Each is compared with the whole support. Beyond this many pairs fewer are scored, down to a minimum.
_MAX_PAIR_COUNT, _MIN_SCORED = 3_000_000, 200
# The number of refits for a scorer that has no closed form.
_REFIT_COUNT = 4


@dataclass(frozen=True)
class GroupFolds:
    """The folds of a support set, and the examples that are scored.

    A view is a cluster of near-duplicate echoes, such as a burst of captures. It counts as one example.
    """

    class_indices: np.ndarray
    """(support,): the class of each example."""
    fold_indices: np.ndarray
    """(support,): the fold of each example."""
    distinct_rows: np.ndarray
    """One labeled example for each view in each fold."""
    duplicate_count: int
    """The number of labeled examples that repeat a view."""
    by_group: bool
    """Whether any class is split by group."""

    @classmethod
    def from_support(cls, support: Echoes, class_indices: np.ndarray, is_labeled: np.ndarray) -> GroupFolds:
        """Split a class by group if it has several, and else by view. Pseudo-labels are not scored."""
        views = cluster_near_duplicates(support)
        folds, by_group = views.copy(), False
        if support.groups is not None:
            groups = np.unique(support.groups, return_inverse=True)[1] + len(support)
            for rows in split_by_class(np.arange(len(support)), class_indices):
                if np.ptp(groups[rows[is_labeled[rows]]]):
                    folds[rows], by_group = _merge_overlapping_groups(groups[rows], views[rows]), True
        folds = np.unique(folds, return_inverse=True)[1]

        labeled = np.flatnonzero(is_labeled)
        distinct = labeled[np.unique((views * len(support) + folds)[labeled], return_index=True)[1]]
        return cls(class_indices, folds, distinct, len(labeled) - len(distinct), by_group)

    @cached_property
    def balanced_rows(self) -> np.ndarray:
        """An even sample of `distinct_rows` that has every class, and no class more often than a limit."""
        limit = max(_MIN_SCORED_PER_CLASS, _MAX_SCORED // len(self.view_counts))
        by_class = split_by_class(self.distinct_rows, self.class_indices[self.distinct_rows])
        return np.concatenate([sample_evenly(rows, limit) for rows in by_class])

    @cached_property
    def rows(self) -> np.ndarray:
        """The examples to score: `balanced_rows` or, of many classes or examples, an even sample of them."""
        limit = np.clip(_MAX_PAIR_COUNT // len(self.class_indices), _MIN_SCORED, _MAX_SCORED)
        if len(self.balanced_rows) <= limit:
            return self.balanced_rows
        candidates = np.flatnonzero(self.view_counts >= min(2, self.view_counts.max()))
        classes = sample_evenly(candidates, limit // _MIN_SCORED_PER_CLASS)
        rows = self.balanced_rows[np.isin(self.class_indices[self.balanced_rows], classes)]
        by_class = split_by_class(rows, self.class_indices[rows])
        return np.concatenate([sample_evenly(class_rows, limit // len(classes)) for class_rows in by_class])

    @cached_property
    def true_classes(self) -> np.ndarray:
        """The class of each of `rows`."""
        return self.class_indices[self.rows]

    @cached_property
    def view_counts(self) -> np.ndarray:
        """(classes,): the number of views. A class with several views also has several folds."""
        return np.bincount(self.class_indices[self.distinct_rows], minlength=self.class_indices.max() + 1)

    @cached_property
    def is_testable(self) -> np.ndarray:
        """Whether the class of each of `rows` is still enrolled when that row's fold is held out."""
        return self.view_counts[self.true_classes] > 1


def split_by_class(values: np.ndarray, class_indices: np.ndarray) -> list[np.ndarray]:
    """Return the values of each class that has any, in their original order."""
    counts = np.unique(class_indices, return_counts=True)[1]
    return np.split(values[np.argsort(class_indices, kind="stable")], counts.cumsum()[:-1])


def cross_validate_support(model: Model, scorer: Scorer, support: Echoes, folds: GroupFolds) -> Scores:
    """Return the scores and distances of `folds.rows`, each with its fold held out."""
    if not folds.fold_indices.any():
        return Scores(np.zeros((1, 1)), np.full(1, np.inf), np.full((1, len(support)), np.inf))
    if (closed_form := scorer.left_out(folds.fold_indices, folds.rows)) is not None:
        return closed_form
    classes = folds.class_indices
    logits = np.zeros((len(folds.rows), len(folds.view_counts)))
    splits = _assign_splits(folds)
    for split in np.unique(splits[folds.rows[folds.is_testable]]):
        is_kept_whole = np.bincount(classes, splits != split) == 0
        is_train, is_test = (splits != split) | is_kept_whole[classes], splits[folds.rows] == split
        scores = model.enrol(support[is_train], classes[is_train]).score(support[folds.rows[is_test]])
        # A class that could not be split would be tested on its own training examples.
        logits[is_test] = np.where(is_kept_whole[folds.true_classes[is_test], None], 0, scores.logits)
    is_same_fold = folds.fold_indices[folds.rows, None] == folds.fold_indices
    distances = np.where(is_same_fold, np.inf, scorer.distances(support[folds.rows]))
    return Scores(logits, distances.min(1), distances)


def _assign_splits(folds: GroupFolds) -> np.ndarray:
    """Deal the folds to the refits round-robin, class by class, so that no split holds a whole class."""
    first_row_of_class = np.unique(folds.class_indices, return_index=True)[1][folds.class_indices]
    by_class = folds.fold_indices[np.argsort(first_row_of_class, kind="stable")]
    first_positions = np.unique(by_class, return_index=True)[1]
    return (np.argsort(np.argsort(first_positions)) % _REFIT_COUNT)[folds.fold_indices]


def _merge_overlapping_groups(groups: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Merge the groups of one class that share a view, unless only one group would remain."""
    merged = groups.copy()
    pairs = np.unique(np.column_stack([views, groups]), axis=0)
    distinct_views, group_counts = np.unique(pairs[:, 0], return_counts=True)
    for view in distinct_views[group_counts > 1]:
        overlapping = merged[views == view]
        merged[np.isin(merged, overlapping)] = overlapping.min()
    return merged if np.ptp(merged) else groups
