"""The current label of each echo: the label that it was loaded with, changed by the user's edits."""

from collections.abc import Sequence

import numpy as np

from radarshot.web.dataset import Dataset
from radarshot.web.journal import Edit

# The class index of an echo without a label.
UNLABELED = -1


class LabelState:
    """The result of applying `edits`, in order, to the initial labels of `dataset`.

    Attributes:
        class_names: Every class so far. A class keeps its index, and hence its color, through all edits.
        class_indices: For each echo, an index into `class_names` or `UNLABELED`.
    """

    def __init__(self, dataset: Dataset | None = None, edits: Sequence[Edit] = ()) -> None:
        initial = dataset.initial_labels if dataset else np.array([], str)
        names = np.unique(initial[initial != ""])
        self.class_names: list[str] = names.tolist()
        self.class_indices = np.where(initial == "", UNLABELED, np.searchsorted(names, initial))
        rows_by_id = dataset.rows_by_id if dataset else {}
        for edit in edits:
            if edit.clears_labels:
                self.class_names.clear()
                self.class_indices[:] = UNLABELED
            if edit.renamed_class and edit.renamed_class[0] in self.class_names:
                self._rename_class(*edit.renamed_class)
            indices = {name: self._register_class(name) for name in dict.fromkeys(edit.labels.values())}
            for echo_id, name in edit.labels.items():
                for row in rows_by_id.get(echo_id, ()):
                    self.class_indices[row] = indices[name]

    @property
    def labels(self) -> np.ndarray:
        """The label of each echo, or "" for none."""
        return np.array([*self.class_names, ""])[self.class_indices]

    def get_label(self, row: int) -> str | None:
        return None if self.class_indices[row] == UNLABELED else self.class_names[self.class_indices[row]]

    def _register_class(self, name: str | None) -> int:
        """Return the index of a class, which is appended if it is new."""
        if name is None:
            return UNLABELED
        if name not in self.class_names:
            self.class_names.append(name)
        return self.class_names.index(name)

    def _rename_class(self, old_name: str, new_name: str | None) -> None:
        index = self.class_names.index(old_name)
        if new_name is None or new_name in self.class_names:
            self.class_indices[self.class_indices == index] = self._register_class(new_name)
        else:
            self.class_names[index] = new_name
