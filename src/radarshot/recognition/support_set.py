"""The examples of a recognizer: validation, labels, sources and their form in a file."""

import copy
import re
import unicodedata
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from radarshot.echoes import Echoes
from radarshot.echoes.serialization import deserialize_metadata, serialize_metadata
from radarshot.exceptions import InvalidInputError, Option
from radarshot.persistence.schema import flatten, unflatten
from radarshot.recognition.detection import check_has_signal
from radarshot.utils.limits import MAX_ENROLLED, MAX_TARGETS, check_limit

# File keys, which are also arguments of `Echoes`: those stored as tensors, and those stored as JSON lists.
_TENSOR_KEYS = ("values", "frequency", "azimuth", "elevation")
_LIST_KEYS = ("labels", "groups", "polarization")


def validate_support(support: Echoes, accepted_names: np.ndarray | None = None) -> None:
    """Raise `ValueError` if `support` cannot be enrolled.

    Args:
        accepted_names: Class names that are already enrolled, and so are known to be distinct classes.
    """
    names = np.unique(_require_labels(support))
    if len(support) == 0:
        raise InvalidInputError("There are no echoes to enroll. Select at least one.")
    check_limit(len(names), MAX_TARGETS, "targets", "Check that the labels name targets, not echoes.")
    check_limit(len(support), MAX_ENROLLED, "echoes to enroll", "Enroll a sample that spans the aspects.")
    check_has_signal(support)
    if are_text(names):
        _check_spellings(names.tolist(), set() if accepted_names is None else set(accepted_names.tolist()))


def wrap_array(values: np.ndarray, reference: Echoes) -> Echoes:
    """Return raw `values` as echoes with the domain, gain, frequencies and burst length of `reference`."""
    return Echoes(
        values,
        domain=reference.domain,
        gain=reference.gain,
        frequency=reference.frequency if values.shape[-1:] == (reference.axis.samples,) else None,
        pulses_per_frame=reference.pulses_per_frame if values.ndim == 4 else None,
    )


def conform_labels(names: np.ndarray, echoes: Echoes) -> np.ndarray:
    """Return the labels of `echoes` in the type of the enrolled `names`."""
    labels = cast_labels(names, _require_labels(echoes))
    if are_text(labels) != are_text(names):
        label_type = "names" if are_text(names) else "numbers"
        raise InvalidInputError(f"The new echoes need labels like the enrolled ones, which are {label_type}.")
    return labels


def are_text(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "U"


def cast_labels(names: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `labels` as text if `names` are text, and otherwise as numbers where they parse."""
    if are_text(labels) == are_text(names):
        return labels
    if are_text(names):
        is_integral = labels.dtype.kind == "f" and (labels == labels.round()).all()
        return (labels.astype(int) if is_integral else labels).astype(str)
    if names.dtype.kind == "b":  # NumPy casts any text but "" to True.
        return labels == "True" if np.isin(labels, ("True", "False")).all() else labels
    try:
        return labels.astype(int if names.dtype.kind in "iu" else names.dtype)
    except ValueError, OverflowError:
        return labels


def assign_sources(echoes: Echoes, enrolled: Echoes | None = None) -> Echoes:
    """Give echoes without a source a permanent one, "row N", numbered on from those in `enrolled`."""
    if echoes.sources is not None:
        return echoes
    sources = "" if enrolled is None else "\n".join(np.asarray(enrolled.sources))
    first_row = 1 + max(map(int, re.findall(r"^row (\d+)$", sources, re.MULTILINE)), default=-1)
    named = copy.copy(echoes)
    named.sources = np.array([f"row {first_row + row}" for row in range(len(echoes))], object)
    return named


def match_source(echoes: Echoes, source: str) -> np.ndarray:
    """Return which echoes have this source or else, as saved files shorten paths, its longest suffix."""
    path, sources = PurePath(source), np.asarray(echoes.sources)
    if (sources == source).any() or not path.is_absolute():
        return sources == source
    matches = (sources == _get_path_suffix(path, depth) for depth in range(len(path.parts) - 1, 0, -1))
    return next((is_match for is_match in matches if is_match.any()), sources == source)


def serialize_echoes(echoes: Echoes, prefix: str = "support") -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return a header and tensors that contain no absolute path."""
    header: dict[str, Any] = {key: getattr(echoes, key) for key in ("domain", "gain", "cell_size", "reading")}
    header |= {key: column.tolist() for key in _LIST_KEYS if (column := getattr(echoes, key)) is not None}
    header["sources"] = _shorten_paths(np.asarray(echoes.sources).tolist())
    if echoes.groups is not None and are_text(echoes.groups):
        header["groups"] = _shorten_paths(header["groups"])
    header["notes"] = dict(zip(echoes.notes, _shorten_paths(list(echoes.notes.values())), strict=True))
    header["metadata"] = serialize_metadata(echoes)
    return header, flatten({key: getattr(echoes, key) for key in _TENSOR_KEYS}, prefix)


def deserialize_echoes(
    header: Mapping[str, Any], tensors: Mapping[str, np.ndarray], prefix: str = "support"
) -> Echoes:
    """Invert `serialize_echoes`."""
    arrays = {key: unflatten(np.ndarray | None, tensors, f"{prefix}.{key}") for key in _TENSOR_KEYS}
    arguments = {key: value for key, value in header.items() if key != "metadata"}
    return Echoes(**arrays, **arguments, **deserialize_metadata(header["metadata"]))


def _require_labels(echoes: Echoes) -> np.ndarray:
    if echoes.labels is None:
        raise InvalidInputError(
            t"Enrolling needs labels. Put each class in its own directory, name the variable that holds the "
            t"labels with {Option('label_key', 'NAME')}, or name each file's class after the file with "
            t"{Option('pattern', '{label}')}."
        )
    return echoes.labels


def _check_spellings(names: list[str], accepted_names: set[str]) -> None:
    """Reject two names that differ only in case, whitespace, word separators or Unicode normalization."""
    first_spellings: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name not in accepted_names):
        # A separator is significant between digits ("1-12" and "11-2") and at the start ("-1").
        text = unicodedata.normalize("NFKC", name).casefold().strip()
        key = re.sub(r"(?<=[^\W\d_])[\s_-]+(?=\w)|(?<=\d)[\s_-]+(?=[^\W\d_])", "", text)
        if (other := first_spellings.setdefault(key, name)) != name and name not in accepted_names:
            raise InvalidInputError(
                f"The labels {other!r} and {name!r} differ only in case or spacing. Spell them identically "
                "if they are one class, or rename one if they are two."
            )


def _shorten_paths(names: list[str]) -> list[str]:
    """Cut absolute paths to the fewest trailing parts that keep all names distinct."""
    paths = {name: path for name in set(names) if (path := PurePath(name)).is_absolute()}
    other_names, suffixes = set(names) - paths.keys(), {}
    for depth in range(1, max((len(path.parts) for path in paths.values()), default=0)):
        suffixes = {name: _get_path_suffix(path, depth) for name, path in paths.items()}
        if len(set(suffixes.values()) - other_names) == len(paths):
            break
    return [suffixes.get(name, name) for name in names]


def _get_path_suffix(path: PurePath, depth: int) -> str:
    return "/".join(path.parts[1:][-depth:])
