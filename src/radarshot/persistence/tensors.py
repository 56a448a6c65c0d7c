"""Files of models and recognizers: safetensors with a versioned JSON header. Loading executes no code."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from radarshot.exceptions import FileFormatError, InputNotFoundError
from radarshot.persistence.atomic import PathLike, write_atomically
from radarshot.persistence.file_types import FileType, describe_file_type
from radarshot.persistence.migrations import FORMAT_VERSION, migrate

_CREATING_COMMANDS = {"model": "train", "recogniser": "enroll"}


def write_tensors(
    path: PathLike,
    file_type: FileType,
    header: Mapping[str, Any],
    tensors: Mapping[str, Any],
    overwrite: bool = False,
) -> None:
    """Write `tensors` and a JSON `header` atomically, with the format version and a checksum."""
    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    envelope = {
        "format_version": FORMAT_VERSION,
        "kind": file_type,
        "digest": _compute_digest(header, arrays),
    }
    with write_atomically(path, file_type, overwrite) as temporary_path:
        temporary_path.write_bytes(save(arrays, {"radarshot": json.dumps(envelope | dict(header))}))


@contextmanager
def read_tensors(
    path: PathLike, file_type: FileType
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Yield the header and the tensors, migrated to the current format.

    A `ValueError` in the block is raised again with the path in its message.
    """
    name, command = describe_file_type(file_type), _CREATING_COMMANDS.get(file_type)
    hint = f"Create one with `radarshot {command}`." if command else "Remove it."
    if not Path(path).is_file():
        raise InputNotFoundError(f"The {name} file {path} does not exist. {hint}")
    try:
        with safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {}).get("radarshot", "{}"))
            tensors = {key: file.get_tensor(key) for key in file.keys()} if header else {}  # noqa: SIM118
    except SafetensorError, json.JSONDecodeError:
        header = {}
    version, actual_type = header.pop("format_version", None), header.pop("kind", None)
    if not isinstance(version, int) or actual_type is None:
        raise FileFormatError(f"{path} is damaged, or is not a radarshot {name}. {hint}")
    if version > FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has format version {version}, but this release reads up to {FORMAT_VERSION}. "
            "Upgrade radarshot."
        )
    if actual_type != file_type:
        raise FileFormatError(f"{path} contains a {describe_file_type(actual_type)}, not a {name}. {hint}")
    if header.pop("digest", None) != _compute_digest(header, tensors):
        raise FileFormatError(f"{path} is damaged: its contents do not match its checksum. {hint}")
    # The checksum matches, so any other exception is a bug and keeps its traceback.
    try:
        migrate(file_type, version, header, tensors)
        yield header, tensors
    except ValueError as error:
        raise FileFormatError(t"Cannot open {path}: {error}") from error


def _compute_digest(header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> str:
    """safetensors has no checksum, and a flipped bit in a weight would silently change the answers."""
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode())
        digest.update(np.ascontiguousarray(tensor).data)
    return digest.hexdigest()
