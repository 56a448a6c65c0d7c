"""The echoes on the map, with their identifiers and the labels that they were loaded with."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from radarshot.echoes import Echoes, strip_row_suffix
from radarshot.io import load
from radarshot.methods import Model
from radarshot.persistence.file_types import is_file_type
from radarshot.preparation import conform_echoes
from radarshot.recognition.recognizer import Recognizer

FILE_NAMES, DIRECTORY_NAMES = "file names", "directory names"


@dataclass(frozen=True, eq=False)
class Dataset:
    """An immutable set of echoes.

    Attributes:
        echoes: The echoes, without labels.
        ids: The identifier of each echo, from `compute_echo_ids`.
        initial_labels: The label that each echo was loaded with, as text, or "" for none.
        model: The model that embeds and classifies the echoes.
        saved_recognizer: The recognizer whose examples these are, if they came from one.
        label_origin: `FILE_NAMES` or `DIRECTORY_NAMES` if the reader derived the labels from paths.
    """

    echoes: Echoes
    ids: list[str]
    initial_labels: np.ndarray
    model: Model
    saved_recognizer: Recognizer | None = None
    label_origin: str | None = None

    @classmethod
    def load(cls, source: str, options: dict[str, Any], model: Model) -> Dataset:
        """Load data, or the labeled and unlabeled examples of a saved recognizer."""
        if is_recognizer(source):
            recognizer = Recognizer.load(source)
            gallery = recognizer.gallery_
            dataset = cls.from_echoes(gallery.support[~gallery.guessed], gallery.model)
            pools = [recognizer.guesses_.pool.echoes] if recognizer.guesses_ else []
            return replace(dataset, saved_recognizer=recognizer).extend(pools)
        echoes = load(source, **options)
        origin = find_label_origin(echoes, options) if Path(source).is_dir() else None
        if origin == FILE_NAMES and has_uninformative_labels(echoes):
            echoes = echoes.replace(labels=None)
        return replace(cls.from_echoes(echoes, model), label_origin=origin)

    @classmethod
    def from_echoes(cls, echoes: Echoes, model: Model) -> Dataset:
        ids, labels = compute_echo_ids(echoes), get_text_labels(echoes)
        return cls(echoes.replace(labels=None), ids, labels, model.suited_to(echoes))

    @cached_property
    def rows_by_id(self) -> dict[str, list[int]]:
        """The rows of each identifier. Identical echoes share one."""
        rows: dict[str, list[int]] = {}
        for row, echo_id in enumerate(self.ids):
            rows.setdefault(echo_id, []).append(row)
        return rows

    @cached_property
    def revision(self) -> str:
        """A hash of `ids`, which changes whenever a row refers to another echo."""
        return compute_digest(self.ids)

    def extend(self, parts: Sequence[Echoes]) -> Dataset:
        """Return a dataset that also has the new echoes of `parts`, converted to this input specification.

        Their identifiers are computed before the conversion, so they do not depend on this dataset.
        """
        echoes, ids, labels = [self.echoes], list(self.ids), [self.initial_labels]
        known_ids = set(ids)
        for part in parts:
            part_ids = compute_echo_ids(part)
            if rows := [row for row, echo_id in enumerate(part_ids) if echo_id not in known_ids]:
                echoes.append(conform_echoes(part[rows], self.echoes).replace(labels=None))
                labels.append(get_text_labels(part[rows]))
                ids += [part_ids[row] for row in rows]
                known_ids.update(part_ids)
        if len(echoes) == 1:
            return self
        return replace(
            self, echoes=Echoes.concatenate(echoes), ids=ids, initial_labels=np.concatenate(labels)
        )


def is_recognizer(source: str) -> bool:
    path = Path(source)
    return path.suffix == ".safetensors" or (path.is_file() and is_file_type(path, "recogniser"))


def compute_echo_ids(echoes: Echoes) -> list[str]:
    """Hash each echo's values, so that its label survives when files are added, removed or renamed."""
    rows = list(echoes.values)
    if echoes.pulse_counts is not None:  # The padding of a clip depends on the others.
        rows = [row[:, :count] for row, count in zip(rows, echoes.pulse_counts, strict=True)]
    return [hashlib.blake2b(row.astype(np.complex64).tobytes(), digest_size=8).hexdigest() for row in rows]


def compute_digest(texts: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(texts).encode(errors="replace"), digest_size=8).hexdigest()


def get_text_labels(echoes: Echoes) -> np.ndarray:
    return np.full(len(echoes), "") if echoes.labels is None else echoes.labels.astype(str)


def find_label_origin(echoes: Echoes, options: dict[str, Any]) -> str | None:
    """Return which part of the paths labeled a directory's `echoes`, or None if their paths did not."""
    if echoes.labels is None or "pattern" in options or "label_file" in options:
        return None
    path = Path(strip_row_suffix(echoes.source(0)))
    with suppress(ValueError):
        # This pattern takes nothing from the path, so any label is stored in the file.
        if load(path, **options | {"pattern": "*"}).labels is not None:
            return None
    return FILE_NAMES if str(echoes.labels[0]) in path.stem else DIRECTORY_NAMES


def has_uninformative_labels(echoes: Echoes) -> bool:
    """Return whether the labels are all equal or all distinct, as those from serial file names are."""
    return len(np.unique(get_text_labels(echoes))) in (1, len(echoes))
