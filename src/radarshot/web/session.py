"""The state behind one page. An edit is saved at once; the map and the recognizer follow later."""

import itertools
import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError
from radarshot.io import recipe
from radarshot.methods import resolve
from radarshot.recognition.recognizer import Recognizer
from radarshot.web.dataset import Dataset, compute_digest, compute_echo_ids, get_text_labels, is_recognizer
from radarshot.web.failures import INPUT_ERRORS, process_with_bisection
from radarshot.web.journal import Edit, Journal
from radarshot.web.labels import LabelState
from radarshot.web.projection import Projection
from radarshot.web.retraining import BATCH_SIZE, Trainer
from radarshot.web.worker import Worker

# The read options that determine which numbers of a file form an echo. Labels do not carry over a change.
_SELECTION_OPTIONS = ("key", "echoes_in", "axes")


class Session:
    """The dataset, its labels, its map and its recognizer.

    Args:
        source: The path of data or of a saved recognizer. With None, all echoes are uploaded.
        options: Read options. They override those entered on the page in an earlier run.
        model: A model file or a method name.

    Attributes:
        source_dataset: The echoes of `source`.
        dataset: Those, followed by the echoes of the journal's added files.
        added_file_errors: The error of each added file that does not match the dataset.
        positions: The map coordinates of the first rows of `dataset`, shape (projected_count, 2).
        version: Increases whenever anything that the page shows has changed.
    """

    def __init__(
        self, source: str | None, journal: Journal, options: dict[str, Any], model: str | None
    ) -> None:
        self.source, self.journal, self.model = source, journal, resolve(model)
        self.is_data_source = source is not None and not is_recognizer(source)
        self.options = journal.record.options | options
        self.source_dataset: Dataset | None = None
        self.dataset: Dataset | None = None
        self.added_file_errors: dict[str, Exception] = {}
        self.labels = LabelState()
        self.positions = np.empty((0, 2))
        self.version = self.map_version = 0
        self.loader, self.projector = Worker(self.notify_change), Worker(self.notify_change)
        self.trainer = Trainer(self.notify_change)
        self.lock = threading.RLock()
        self._versions = itertools.count(1)
        self._projection: Projection | None = None
        self._loaded_files: list[str] = []
        self.loader.start(self._load_source(self.options))

    @property
    def query_options(self) -> dict[str, Any]:
        """The options with which `load` reads new echoes."""
        # The options of a data source describe its own files. The recipe has those that apply to others.
        options = {} if self.is_data_source else self.options
        return options | {"like": recipe(self.dataset.echoes) if self.dataset else {}}

    def notify_change(self) -> None:
        self.version = next(self._versions)

    def reload(self, options: dict[str, Any]) -> None:
        """Read the source again with `options` changed. A value of None removes an option."""
        with self.lock:
            self.options = {
                name: value for name, value in (self.options | options).items() if value is not None
            }
            self.journal.update(options={name: value for name, value in options.items() if value is not None})
        self.loader.start(self._load_source(self.options))
        self.notify_change()

    def set_labels(self, labels: dict[str, str | None]) -> None:
        """Set the label of each echo ID in `labels`. None removes the label."""
        with self.lock:
            for echo_id in labels:
                self.find_row(echo_id)  # Raises for an unknown ID.
            self._append_edit(Edit(description=_describe_labels(labels), labels=labels))

    def rename_class(self, old_name: str, new_name: str | None) -> None:
        """Rename a class, merge it into an existing one or, with None, remove its labels."""
        description = f"removed {old_name}" if new_name is None else f"renamed {old_name} to {new_name}"
        self._append_edit(Edit(description=description, renamed_class=(old_name, new_name)))

    def clear_initial_labels(self) -> None:
        """Remove the labels that came with the files, and keep those that the user has changed."""
        with self.lock:
            dataset, labels = self.get_dataset(), self.labels.labels
            rows = np.flatnonzero(labels != dataset.initial_labels).tolist()
            kept = {dataset.ids[row]: self.labels.get_label(row) for row in rows}
            self._append_edit(Edit(description="removed the files' labels", clears_labels=True, labels=kept))

    def add_echoes(
        self, parts: Sequence[tuple[str, Echoes]], label: str | None = None, label_origin: str | None = None
    ) -> None:
        """Add (display name, echoes) pairs to the dataset, with `label` or else with their own labels."""
        with self.lock:
            dataset = self.get_dataset() if self.source else self.dataset
            self._extend_dataset(dataset, [echoes for _, echoes in parts])  # Raises before anything is saved.
            files: dict[str, str] = {}
            labels: dict[str, str | None] = {}
            for display_name, echoes in parts:
                ids = compute_echo_ids(echoes)
                if dataset is None or not dataset.rows_by_id.keys() >= set(ids):
                    files[self.journal.save_echoes(echoes)] = display_name
                own_labels = zip(ids, get_text_labels(echoes).tolist(), strict=True)
                labels |= {echo_id: label or own for echo_id, own in own_labels if label or own}
            description = _describe_labels(labels) if label else f"added {_describe_parts(parts)}"
            self._append_edit(
                Edit(description=description, added_files=files, labels=labels, label_origin=label_origin)
            )

    def remove_file(self, name: str) -> None:
        """Remove an added file from the dataset. It stays on disk, for undo."""
        with self.lock:
            if (display_name := self.journal.list_added_files().get(name)) is None:
                raise InvalidParameterError(f"There is no added file {name!r}. Reload the page.")
            self._append_edit(Edit(description=f"removed {display_name}", removed_files=[name]))

    def undo(self) -> None:
        with self.lock:
            record = self.journal.record
            self._commit(record.edits[:-1], record.undone_edits + record.edits[-1:])

    def redo(self) -> None:
        with self.lock:
            record = self.journal.record
            self._commit(record.edits + record.undone_edits[-1:], record.undone_edits[:-1])

    def dismiss_notice(self, notice_id: str) -> None:
        with self.lock:
            self.journal.update(dismissed_notices=[*self.journal.record.dismissed_notices, notice_id])
        self.notify_change()

    def wait_for_recognizer(self) -> Recognizer:
        """Return the final recognizer for the current labels."""
        self.loader.wait()
        self.trainer.wait()
        if error := self.trainer.error:
            raise InvalidInputError(t"{error}")
        if (recognizer := self.trainer.result.recognizer) is None:
            raise InvalidInputError("No target is enrolled. Label at least one echo of each target.")
        return recognizer

    def find_row(self, echo_id: str) -> int:
        if self.dataset is None or echo_id not in self.dataset.rows_by_id:
            raise InvalidParameterError(f"There is no echo with ID {echo_id!r}. Reload the page.")
        return self.dataset.rows_by_id[echo_id][0]

    def get_dataset(self) -> Dataset:
        if self.dataset is None:
            raise InvalidInputError(f"{self.source or 'The data'} has not been loaded yet.")
        return self.dataset

    def _append_edit(self, edit: Edit) -> None:
        with self.lock:
            self._commit([*self.journal.record.edits, edit], [])

    def _commit(self, edits: list[Edit], undone_edits: list[Edit]) -> None:
        """Save the edits, and update everything that depends on them."""
        source = self.source_dataset
        digest = _compute_source_digest(source, edits) if source else self.journal.record.source_digest
        self.journal.update(edits=edits, undone_edits=undone_edits, source_digest=digest)
        if self.source is None or source is not None:
            self._update_dataset()
        self.labels = LabelState(self.dataset, edits)
        if self.dataset is not None:
            is_unchanged = source is not None and not self._find_changed_rows(source, self.labels).size
            self.trainer.start(self.dataset, self.labels, is_unchanged)
        self.notify_change()

    def _update_dataset(self, is_new_source: bool = False) -> None:
        """Make `dataset` equal to the source plus the journal's added files, and project any new echoes."""
        files, previous = list(self.journal.list_added_files()), self.dataset
        if is_new_source or files[: len(self._loaded_files)] != self._loaded_files:
            previous, self.dataset, self._loaded_files, self.added_file_errors = (
                None,
                self.source_dataset,
                [],
                {},
            )
            self.positions, self._projection = np.empty((0, 2)), None
            self.map_version += 1
            self.trainer.reset()

        def load_files(names: Sequence[str]) -> Dataset | None:
            return self._extend_dataset(self.dataset, [self.journal.load_echoes(name) for name in names])

        new_files, self._loaded_files = files[len(self._loaded_files) :], files
        for dataset in process_with_bisection(load_files, new_files, self.added_file_errors.__setitem__):
            self.dataset = dataset
        if self.dataset is not None and self.dataset is not previous:
            self.projector.start(self._project(self.dataset))

    def _extend_dataset(self, dataset: Dataset | None, parts: Sequence[Echoes]) -> Dataset:
        return (dataset or Dataset.from_echoes(parts[0], self.model)).extend(parts)

    @staticmethod
    def _find_changed_rows(source: Dataset, labels: LabelState) -> np.ndarray:
        """Return the rows whose label is not the source's. The source gives none to an added echo."""
        added_count = len(labels.class_indices) - len(source.ids)
        return np.flatnonzero(labels.labels != np.append(source.initial_labels, [""] * added_count))

    def _load_source(self, options: dict[str, Any]) -> Iterator[str]:
        yield "Reading…"
        source = None if self.source is None else Dataset.load(self.source, options, self.model)
        if source is not None and self.is_data_source:
            self._carry_over_labels(source, options)
        with self.lock:
            self.source_dataset = source
            self._update_dataset(is_new_source=True)
            record = self.journal.record
            self._commit(record.edits + self._create_restoring_edits(), record.undone_edits)

    def _carry_over_labels(self, source: Dataset, options: dict[str, Any]) -> None:
        """Copy each label to the ID that its echo has under new read options, which change its values."""
        assert self.source is not None
        options = json.loads(json.dumps(options, default=lambda path: str(Path(path).resolve())))
        selection, record = (
            json.dumps([options.get(name) for name in _SELECTION_OPTIONS]),
            self.journal.record,
        )
        # A journal of format 1 records only the options that were entered on the page.
        previous_options = record.previous_options.get(selection, record.options)
        is_same_selection = all(
            options.get(name) == previous_options.get(name) for name in _SELECTION_OPTIONS
        )
        new_ids: dict[str, str] = {}
        if previous_options != options and is_same_selection and (record.edits or record.undone_edits):
            with suppress(*INPUT_ERRORS):  # The labels then stay under their previous IDs.
                previous = Dataset.load(self.source, previous_options, self.model)
                new_ids = _match_echo_ids(previous, source)
        with self.lock:
            record = self.journal.record
            self.journal.update(
                edits=[_copy_labels(edit, new_ids) for edit in record.edits],
                undone_edits=[_copy_labels(edit, new_ids) for edit in record.undone_edits],
                previous_options=record.previous_options | {selection: options},
            )

    def _create_restoring_edits(self) -> list[Edit]:
        """Return an edit that restores the source's labels, if it was rewritten and older edits override it.

        The page then asks the user whether to keep that edit or to undo it.
        """
        source, record = self.source_dataset, self.journal.record
        if source is None or record.source_digest in (None, _compute_source_digest(source, record.edits)):
            return []
        dataset = self.get_dataset()
        rows = self._find_changed_rows(source, LabelState(dataset, record.edits))
        initial_labels = dict(zip(source.ids, source.initial_labels.tolist(), strict=True))
        labels = {dataset.ids[row]: initial_labels.get(dataset.ids[row]) or None for row in rows}
        if self.is_data_source:  # Labeling an echo that the data leaves unlabeled is no conflict.
            labels = {echo_id: label for echo_id, label in labels.items() if label}
        if not labels:
            return []
        removed_files = [] if self.is_data_source else list(self.journal.list_added_files())
        description = f"restored the labels of {Path(self.source or '').name}"
        return [
            Edit(description=description, labels=labels, removed_files=removed_files, restores_source=True)
        ]

    def _project(self, dataset: Dataset) -> Iterator[str]:
        yield "Computing the map…"
        echoes, projection, positions = dataset.echoes, self._projection, self.positions
        if projection is None or projection.should_refit(len(echoes)):
            projection, positions = Projection(dataset.model, echoes), np.empty((0, 2))
        for start in range(len(positions), len(echoes), BATCH_SIZE):
            yield f"Computing the map… {start / len(echoes):.0%}"
            positions = np.concatenate([positions, projection.transform(echoes[start : start + BATCH_SIZE])])
            with self.lock:
                if dataset is self.dataset:
                    self._projection, self.positions = projection, positions
                    self.map_version += 1


def _compute_source_digest(source: Dataset, edits: Iterable[Edit]) -> str:
    """Hash what `edits` may override: all of a recognizer, or the data's own labels of the edited echoes."""
    if source.saved_recognizer:
        return compute_digest([source.revision, *source.initial_labels.tolist()])
    ids = {echo_id for edit in edits for echo_id in edit.labels}
    rows = sorted(row for echo_id in ids for row in source.rows_by_id.get(echo_id, ()))
    return compute_digest(source.initial_labels[rows].tolist())


def _match_echo_ids(old: Dataset, new: Dataset) -> dict[str, str]:
    """Map the IDs of `old` to those of the echoes in `new` that have the same file and row."""
    old_sources, new_sources = ([*map(one.echoes.source, range(len(one.ids)))] for one in (old, new))
    if old_sources == new_sources:  # Also correct where sources repeat.
        return dict(zip(old.ids, new.ids, strict=True))
    new_ids = dict(zip(new_sources, new.ids, strict=True))
    return {old.ids[row]: new_ids[source] for row, source in enumerate(old_sources) if source in new_ids}


def _copy_labels(edit: Edit, new_ids: Mapping[str, str]) -> Edit:
    copies = {new_ids[echo_id]: label for echo_id, label in edit.labels.items() if echo_id in new_ids}
    return edit.model_copy(update={"labels": edit.labels | copies})


def _describe_labels(labels: Mapping[str, str | None]) -> str:
    echoes, names = "1 echo" if len(labels) == 1 else f"{len(labels):,} echoes", set(labels.values())
    if names == {None}:
        return f"unlabeled {echoes}"
    return f"labeled {echoes} as {names.pop() if len(names) == 1 else f'{len(names)} targets'}"


def _describe_parts(parts: Sequence[tuple[str, Echoes]]) -> str:
    return parts[0][0] if len(parts) == 1 else f"{len(parts)} files"
