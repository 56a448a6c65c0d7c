"""Identification of a stream of batches, in memory that does not grow with the input."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

import numpy as np

from radarshot.echoes import Echoes, strip_row_suffix
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.recognition.accuracy_estimate import ConfusionCounter
from radarshot.recognition.gallery import Gallery
from radarshot.recognition.identification import Identification
from radarshot.recognition.support_set import cast_labels

_TRACK_RULES = ("all", "file", "group", "label")

type LabeledResults = tuple[list[Identification], list[Any]]
"""Identifications, and the true label of each or None."""


def identify_batches(
    gallery: Gallery,
    batches: Iterable[Echoes],
    tracks: str | None = None,
    counter: ConfusionCounter | None = None,
) -> Iterator[list[Identification]]:
    """Yield identifications as soon as they are complete.

    Args:
        tracks: The rule that forms tracks: "all", a number of consecutive echoes, or a shared "file",
            "group" or "label". Echoes of one file or group form separate tracks if their labels differ.
        counter: Accumulates the results on labeled echoes.
    """
    results: Iterator[LabeledResults] = (
        ((gallery.identify(batch), _get_true_labels(gallery, batch)) for batch in batches)
        if tracks is None
        else _identify_tracks(gallery, batches, tracks)
    )
    for identifications, labels in results:
        for identification, label in zip(identifications, labels, strict=True):
            if counter is not None and label is not None:
                counter.add(label, identification.nearest, identification.label is None)
        yield identifications


def assign_track_names(batch: Echoes, rule: str, first_row: int = 0) -> list[str]:
    """Return the track of each echo under a `tracks` rule of `identify_batches`."""
    if length := _parse_track_length(rule):
        return [f"track {row // length}" for row in range(first_row, first_row + len(batch))]
    if rule == "all":
        return ["all"] * len(batch)
    files = [strip_row_suffix(batch.source(row)) for row in range(len(batch))]
    if rule == "file":
        return files
    if (column := batch.labels if rule == "label" else batch.groups) is None:
        raise InvalidParameterError(
            t"These echoes have no {rule}s to name their tracks. "
            t"Use {Option('tracks', 'file')}, {Option('tracks', 'all')} or a number."
        )
    # Echoes without a group fall back to their file.
    return [str(name) or file for name, file in zip(column.tolist(), files, strict=True)]


def _identify_tracks(gallery: Gallery, batches: Iterable[Echoes], rule: str) -> Iterator[LabeledResults]:
    accumulator, length, row_count = gallery.create_track_accumulator(), _parse_track_length(rule), 0
    labels_by_key: dict[Any, Any] = {}

    def finish_tracks(count: int) -> LabeledResults:
        scores, keys = accumulator.pop_oldest(count)
        name_counts = Counter(name for name, _ in keys)
        sources = [name if name_counts[name] == 1 else f"{name} ({label})" for name, label in keys]
        return gallery.decide(scores, sources), [labels_by_key.pop(key) for key in keys]

    for batch in batches:
        names, labels = assign_track_names(batch, rule, row_count), _get_true_labels(gallery, batch)
        keys = list(zip(names, labels if rule in ("file", "group") else repeat(None), strict=False))
        for key, label in zip(keys, labels, strict=True):
            labels_by_key[key] = label if labels_by_key.get(key, label) == label else None
        accumulator.add(gallery.score(batch), keys)
        row_count += len(batch)
        if length and (complete_count := len(accumulator) - bool(row_count % length)):
            yield finish_tracks(complete_count)
    if len(accumulator):
        yield finish_tracks(len(accumulator))


def _parse_track_length(rule: str) -> int:
    """Return the number of echoes in a track, or 0 if the rule is not a number."""
    length = int(rule) if rule.isdecimal() else 0
    if not length and rule not in _TRACK_RULES:
        raise InvalidParameterError(
            t"{Option('tracks')} must be {', '.join(_TRACK_RULES)} or a number of echoes, not {rule!r}."
        )
    return length


def _get_true_labels(gallery: Gallery, batch: Echoes) -> list[Any]:
    if batch.labels is None:
        return [None] * len(batch)
    # Each label is cast alone, since one text label would keep all numeric labels as text.
    distinct, indices = np.unique(batch.labels, return_inverse=True)
    labels = [cast_labels(gallery.names, label).item() for label in distinct[:, None]]
    return [labels[index] for index in indices]
