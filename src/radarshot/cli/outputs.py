"""Protection of the targets and echoes in an output file that a command is about to replace."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from radarshot.echoes import Echoes
from radarshot.exceptions import RadarshotError
from radarshot.io import load
from radarshot.persistence.atomic import build_overwrite_error, has_contents
from radarshot.persistence.file_types import is_file_type
from radarshot.persistence.tensors import read_tensors
from radarshot.recognition.support_set import deserialize_echoes
from radarshot.utils.formatting import format_list


def check_nothing_is_lost(path: Path, replacement: Sequence[Echoes]) -> None:
    """Raise `OutputExistsError` if `path` has a target or an echo that `replacement` lacks.

    Args:
        path: A recognizer or a file of echoes, if it exists.
        replacement: The sets of echoes that the new file will contain.
    """
    if not has_contents(path):
        return
    try:
        existing = _read_stored_echoes(path)
    except RadarshotError as error:
        raise build_overwrite_error(path, "already exists and cannot be read") from error
    if lost_labels := sorted(_list_labels(existing) - _list_labels(replacement)):
        raise build_overwrite_error(path, f"has targets that the new file lacks: {format_list(lost_labels)}")
    if lost_count := len(_hash_echoes(existing) - _hash_echoes(replacement)):
        raise build_overwrite_error(path, f"has {lost_count:,} echoes that the new file lacks")


def _read_stored_echoes(path: Path) -> list[Echoes]:
    if not is_file_type(path, "recogniser"):
        return [load(path)]
    with read_tensors(path, "recogniser") as (header, tensors):
        return [deserialize_echoes(header[key], tensors, key) for key in ("support", "pool") if key in header]


def _list_labels(sets: Sequence[Echoes]) -> set[str]:
    return {str(label) for echoes in sets if echoes.labels is not None for label in np.unique(echoes.labels)}


def _hash_echoes(sets: Sequence[Echoes]) -> set[bytes]:
    """Return a digest of each distinct echo, whatever its channel order and the zero padding of a clip."""
    digests = set()
    for echoes in sets:
        for row, values in enumerate(echoes.by_channel):
            unpadded = values if echoes.pulse_counts is None else values[:, : echoes.pulse_counts[row]]
            # One dtype, as joining a float32 set to a float64 set converts it.
            channels = sorted(channel.astype(np.complex128).tobytes() for channel in unpadded)
            digests.add(hashlib.sha256(b"".join(channels)).digest())
    return digests
